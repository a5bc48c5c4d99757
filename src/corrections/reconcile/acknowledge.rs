//! Acknowledges differences, so that they no longer make reconciling fail.

use super::difference::{Difference, Status};
use crate::calendar::Calendar;
use crate::corrections::Error;
use crate::ledger::{Acknowledgement, Ledger, Signature, WriteMode};

/// This word stands for every job.
const ALL: &str = "all";

/// Acknowledges the unexplained differences of `jobs`, all or none. It returns their number.
pub fn acknowledge(
    ledger: &Ledger,
    calendar: &Calendar,
    differences: &mut [Difference],
    jobs: &[String],
    Signature { by, at, reason }: &Signature,
    mode: WriteMode,
) -> Result<u64, Error> {
    let is_meant = |difference: &Difference, job: &str| job == ALL || difference.stored.priced.run.is_called(job);
    if let Some(job) = jobs.iter().find(|job| *job != ALL && !differences.iter().any(|one| is_meant(one, job))) {
        return Err(Error::NoDifference { job: job.clone() });
    }
    let (writer, mut count) = (ledger.write(calendar)?, 0);
    for difference in differences {
        if matches!(difference.status, Status::Unexplained) && jobs.iter().any(|job| is_meant(difference, job)) {
            let figures = difference.figures.to_json();
            let acknowledgement = Acknowledgement { figures, by: by.clone(), at: *at, reason: reason.clone() };
            writer.acknowledge(&difference.stored.priced.run.key, acknowledgement.clone())?;
            difference.status = match mode {
                WriteMode::Commit => Status::Acknowledged(acknowledgement),
                WriteMode::DryRun => Status::WouldBeAcknowledged(acknowledgement),
            };
            count += 1;
        }
    }
    writer.finish(mode)?;
    Ok(count)
}
