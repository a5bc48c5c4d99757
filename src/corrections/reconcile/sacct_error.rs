//! Recognises the differences that come from the way in which Slurm keeps its rows.

use std::fmt;

use serde::Serialize;

use super::difference::{DifferentField, Field};
use crate::billing::{Charge, Source};
use crate::history::follows_resize;
use crate::job::{Outcome, Run};
use crate::ledger::{self, Ledger};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SacctError {
    SecondEnd,
    SecondStart,
    SizeAfterResize,
    RequeueAfterResize,
    ResizeWhileSuspended,
}

impl fmt::Display for SacctError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::SecondEnd => "Slurm ended the run a second time, after a crash or a requeue",
            Self::SecondStart => "Slurm forgot the run, and gave its row to the job's next start",
            Self::SizeAfterResize => "Slurm wrote the size after a resize into the row before it",
            Self::RequeueAfterResize => "Slurm keeps one row for all that follows a resize and a requeue",
            Self::ResizeWhileSuspended => "Slurm loses the time of a job that is resized while it is suspended",
        })
    }
}

/// What sacct has of a run that the ledger has too.
pub struct Listed {
    pub run: Run,
    pub outcome: Outcome,
    pub has_lost_time: bool,
}

/// Finds the error that explains every one of `fields`.
pub fn of_row(
    ledger: &Ledger,
    stored: &Charge,
    row: &Listed,
    fields: &[DifferentField],
) -> ledger::Result<Option<SacctError>> {
    let are_only = |allowed: &[Field]| fields.iter().all(|different| allowed.contains(&different.field));
    if !are_only(&[Field::Seconds, Field::Cpus, Field::Gpus]) {
        return Ok(None);
    }
    let (run, state) = (&stored.priced.run, stored.outcome.state.as_str());
    let (size, listed_size) = (&run.resources, &row.run.resources);
    let is_smaller = listed_size.cpus <= size.cpus && listed_size.gpus() <= size.gpus();
    let may_have_later_size = state == "RESIZING" && row.outcome.state == "RESIZING" && is_smaller;
    let goes_on = state != "RESIZING" && row.outcome.end > stored.outcome.end;
    let was_requeued = ["REQUEUED", "PREEMPTED", "NODE_FAIL"].contains(&state);
    let is_longer = row.outcome.seconds > stored.outcome.seconds;
    Ok(if row.has_lost_time && (may_have_later_size || are_only(&[Field::Seconds])) {
        Some(SacctError::ResizeWhileSuspended)
    } else if may_have_later_size && are_only(&[Field::Cpus, Field::Gpus]) {
        Some(SacctError::SizeAfterResize)
    } else if goes_on && was_requeued && follows_resize(ledger, run)? {
        Some(SacctError::RequeueAfterResize)
    } else if goes_on && is_longer && stored.source == Source::Controller && are_only(&[Field::Seconds]) {
        Some(SacctError::SecondEnd)
    } else {
        None
    })
}

/// Says whether `run` followed a resize and then a requeue, on a release that makes no row for such a run.
pub fn is_requeued_after_resize(ledger: &Ledger, run: &Run) -> ledger::Result<bool> {
    // The releases that give each run a SLUID give it a row too.
    let Some(submitted) = run.submitted.filter(|_| run.sluid.is_none()) else { return Ok(false) };
    let mut earlier = ledger.run_before(run)?;
    while let Some(Charge { priced, outcome, .. }) = earlier {
        if outcome.state == "RESIZING" && outcome.end <= submitted {
            return Ok(true);
        }
        earlier = ledger.run_before(&priced.run)?;
    }
    Ok(false)
}
