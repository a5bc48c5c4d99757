//! Reconciling: it imports the runs that sacct has and the ledger lacks, and finds every other difference.

mod acknowledge;
mod difference;
mod sacct_error;

use std::io;
use std::process::ExitStatus;

use foldhash::HashMap;
use smallvec::SmallVec;

pub use acknowledge::acknowledge;
pub use difference::{Difference, Status};
pub use sacct_error::SacctError;

use crate::billing::{Charge, Source};
use crate::history::{self, Import, ImportError, ImportEvent, sacct};
use crate::job::{Name, Run, UnixTime};
use crate::ledger::{self, Ledger};
use difference::{DifferentField, Figures, different_fields};
use sacct_error::Listed;

/// slurmdbd may not know yet of a run that ended less than this long ago.
const LAG_SECONDS: i64 = 60;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--since must be in the past")]
    SinceIsNotPast,
    #[error("cannot run sacct; where it is not installed, give its output to `bursar import`")]
    CannotRunSacct(#[source] io::Error),
    #[error("cannot read sacct")]
    CannotReadSacct(#[source] io::Error),
    #[error("sacct failed ({0})")]
    SacctFailed(ExitStatus),
    #[error(transparent)]
    Import(#[from] ImportError),
}

struct RowTimes {
    submitted: Option<UnixTime>,
    start: UnixTime,
}

/// What sacct's rows have shown.
#[derive(Default)]
struct Comparison {
    /// Each job's rows, by its raw id.
    listed: HashMap<Name, SmallVec<[RowTimes; 1]>>,
    different: Vec<(Charge, Listed, Vec<DifferentField>)>,
}

/// Compares the runs that ended from `since` on. `set_aside` gets the line and the cause of each of sacct's rows that
/// cannot be charged. Even after an error, the summary of `import` says what was charged.
pub fn reconcile(
    import: &mut Import<'_>,
    since: UnixTime,
    mut set_aside: impl FnMut(usize, &str),
) -> Result<Vec<Difference>, Error> {
    let now = import.policy.calendar.now().time;
    if since >= now {
        return Err(Error::SinceIsNotPast);
    }
    let mut child = sacct::command(since).spawn().map_err(Error::CannotRunSacct)?;
    let rows = child.stdout.take().expect("sacct's output is piped");
    let mut comparison = Comparison::default();
    let imported = history::text(rows).map_err(Error::CannotReadSacct).and_then(|text| {
        Ok(import.run(text, |event| match event {
            ImportEvent::SetAside { line, cause } => set_aside(line, cause),
            ImportEvent::Charged { run } => comparison.list(run),
            ImportEvent::Known { run, outcome, has_lost_time, stored } => {
                comparison.list(run);
                let fields = different_fields(stored, run, outcome);
                if !fields.is_empty() {
                    let row = Listed { run: run.clone(), outcome: outcome.clone(), has_lost_time };
                    comparison.different.push((stored.clone(), row, fields));
                }
            }
        })?)
    });
    let status = child.wait().map_err(Error::CannotReadSacct)?;
    // An import that fails closes the pipe, and sacct then dies of a signal. The import's error is the real cause.
    let was_cut_short = status.code().is_none() && imported.is_err();
    if !status.success() && !was_cut_short {
        return Err(Error::SacctFailed(status));
    }
    imported?;
    Ok(comparison.differences(import.ledger, since, now - LAG_SECONDS).map_err(ImportError::Ledger)?)
}

fn difference(
    ledger: &Ledger,
    stored: Charge,
    figures: Figures,
    error: Option<SacctError>,
) -> ledger::Result<Difference> {
    let mut acknowledgements = ledger.acknowledgements(&stored.priced.run.key)?;
    let status = match (error, acknowledgements.pop_if(|latest| latest.figures == figures.to_json())) {
        (Some(error), _) => Status::SacctError(error),
        (None, Some(acknowledgement)) => Status::Acknowledged(acknowledgement),
        (None, None) => Status::Unexplained,
    };
    Ok(Difference { stored, figures, status })
}

impl Comparison {
    fn list(&mut self, run: &Run) {
        self.listed
            .entry(run.key.job.clone())
            .or_default()
            .push(RowTimes { submitted: run.submitted, start: run.key.start });
    }

    /// Lists the rows that differ, and then the runs that ended before `until` and have no row.
    fn differences(mut self, ledger: &Ledger, since: UnixTime, until: UnixTime) -> ledger::Result<Vec<Difference>> {
        let mut differences = Vec::new();
        for (stored, row, fields) in std::mem::take(&mut self.different) {
            let error = sacct_error::of_row(ledger, &stored, &row, &fields)?;
            differences.push(difference(ledger, stored, Figures::Fields(fields), error)?);
        }
        for account in ledger.accounts()? {
            for charge in ledger.runs_of(&account, since, until)? {
                let is_expected = !charge.priced.run.is_reservation()
                    && charge.source != Source::Import
                    && charge.outcome.end < until
                    && charge.outcome.seconds > 0;
                if is_expected {
                    differences.extend(self.missing_row(ledger, charge)?);
                }
            }
        }
        Ok(differences)
    }

    fn missing_row(&self, ledger: &Ledger, charge: Charge) -> ledger::Result<Option<Difference>> {
        let run = &charge.priced.run;
        let rows = self.listed.get(&run.key.job).map_or(&[][..], |rows| rows);
        if rows.iter().any(|row| row.start == run.key.start) {
            return Ok(None);
        }
        // Slurm has one row for each job id and time of submission.
        let has_taken_row = |row: &RowTimes| {
            row.start >= charge.outcome.end && row.submitted.is_some() && row.submitted == run.submitted
        };
        let error = if rows.iter().any(has_taken_row) {
            Some(SacctError::SecondStart)
        } else {
            sacct_error::is_requeued_after_resize(ledger, run)?.then_some(SacctError::RequeueAfterResize)
        };
        let figures = Figures::NotInSacct { charged: charge.amount };
        difference(ledger, charge, figures, error).map(Some)
    }
}
