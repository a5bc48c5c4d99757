//! Repairs the rows that Slurm is known to record wrongly, by what the ledger has of the same job.

use super::pricing::{Priced, Pricer};
use crate::billing::{Charge, Source};
use crate::history::sacct::Ended;
use crate::job::{Run, UnixTime};
use crate::ledger::{self, Ledger, Writer};

/// Says whether the row must be seen beside the ledger before it is priced.
pub fn may_need_repair(Ended { run, outcome, has_lost_time, .. }: &Ended) -> bool {
    // The row after a resize has the time of the resize as Submit.
    let may_follow_resize = run.submitted == Some(run.key.start);
    may_follow_resize || outcome.state == "RESIZING" || run.partition.contains(',') || *has_lost_time
}

/// Says whether the ledger has a run of the same job that a resize ended when `run` began.
pub fn follows_resize(ledger: &Ledger, run: &Run) -> ledger::Result<bool> {
    let before = ledger.run_before(run)?;
    Ok(before.is_some_and(|before| before.outcome.state == "RESIZING" && before.outcome.end == run.key.start))
}

pub fn repair_and_price(
    ledger: &Ledger,
    writer: &Writer<'_>,
    pricer: &Pricer<'_>,
    mut row: Ended,
) -> ledger::Result<Priced> {
    let mut stored = writer.stored(&row.run, row.run.key.start)?;
    if stored.is_none()
        && row.outcome.state == "RESIZING"
        && let Some(start) = real_start(ledger, pricer, &row)?
    {
        row.start_at(start);
        stored = writer.stored(&row.run, start)?;
    }
    if let Some(stored) = &stored {
        let partition = &stored.priced.run.partition;
        if row.run.partition.split(',').any(|listed| listed == partition) {
            row.run.partition = partition.clone();
        }
        // Even an estimate is better than a row without its time.
        if row.has_lost_time || stored.source != Source::Estimate {
            return Ok(Priced::Known { row: Box::new(row), stored: Box::new(stored.clone()) });
        }
    }
    if let Some(requeued) = requeue_within(ledger, &row, stored.as_ref())? {
        row.outcome.seconds = row.outcome.seconds.min(requeued.abs_diff(row.run.key.start));
        (row.outcome.end, row.outcome.state) = (requeued, "REQUEUED".into());
    }
    Ok(pricer.price(row))
}

/// When Slurm 26.05 resizes a job's memory, it overwrites the row's Start with the time at which the job became
/// eligible. This finds the start that the controller saw.
fn real_start(
    ledger: &Ledger,
    pricer: &Pricer<'_>,
    Ended { run, outcome, .. }: &Ended,
) -> ledger::Result<Option<UnixTime>> {
    let is_within = |other: &Run| (run.key.start..outcome.end).contains(&other.key.start);
    let is_same_submission = |other: &Run| run.submitted.is_none() || other.submitted == run.submitted;
    let ended =
        ledger.run_after(run)?.filter(|after| after.source == Source::Estimate || after.outcome.end == outcome.end);
    let seen = ended.iter().map(|after| &after.priced.run).chain(pricer.started_runs(run).map(|open| &open.run));
    Ok(seen.filter(|other| is_within(other) && is_same_submission(other)).map(|other| other.key.start).min())
}

/// Slurm 22.05 makes no new row when it requeues a job that has been resized. The row after the resize gets the job's
/// last end, so it includes the wait and the later runs. This finds the time of the requeue.
fn requeue_within(
    ledger: &Ledger,
    Ended { run, outcome, .. }: &Ended,
    estimate: Option<&Charge>,
) -> ledger::Result<Option<UnixTime>> {
    if !follows_resize(ledger, run)? {
        return Ok(None);
    }
    let seen = estimate.filter(|estimate| estimate.outcome.state == "REQUEUED").map(|estimate| estimate.outcome.end);
    let resubmitted = ledger.run_after(run)?.and_then(|after| after.priced.run.submitted);
    Ok(seen.into_iter().chain(resubmitted).filter(|time| (run.key.start + 1..outcome.end).contains(time)).min())
}
