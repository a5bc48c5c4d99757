//! Charges the runs in sacct's output. One thread reads and prices them while another writes.

mod pricing;
mod summary;

use std::io::BufRead;
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub use summary::Summary;

use super::sacct::{self, Row, Unreadable};
use crate::billing::Charge;
use crate::job::{Outcome, Run, Shown, spelling};
use crate::ledger::{self, Ledger, Posted, Writer};
use crate::policy::Policy;
use pricing::{Priced, Pricer, Report};

/// Rows go from thread to thread in parcels, and into the ledger in batches.
/// The controller and readers get their turn between batches, and a batch bounds the memory.
const PARCEL: usize = 1024;
const PARCELS_IN_A_BATCH: usize = 64;

/// SQLite keeps no queue for its lock, and those who wait try every 100 ms. So a long import rests a little longer than that.
const STINT: Duration = Duration::from_secs(3);
const REST: Duration = Duration::from_millis(110);

/// A row that an import has something to say of.
pub enum Finding<'a> {
    SetAside { line: usize, cause: &'a str },
    Posted { run: &'a Run, outcome: &'a Outcome, posted: &'a Posted },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
}

pub struct Import<'a> {
    pub policy: &'a Policy,
    pub ledger: &'a Ledger,
    pub dry_run: bool,
    /// Of what has been committed.
    pub summary: Summary,
}

type Parcel = Result<Vec<(usize, Priced)>, Unreadable>;

impl Import<'_> {
    pub fn run(&mut self, text: impl BufRead + Send, mut note: impl FnMut(Finding<'_>)) -> Result<(), Error> {
        let pricer = Pricer::new(self.policy, self.ledger)?;
        let calendar = &self.policy.calendar;
        // The first import is the large one, and has nothing to overlap.
        let may_overlap = self.ledger.revision()? > 0;
        self.ledger.enlarge_cache()?;
        std::thread::scope(|scope| {
            let (sender, parcels) = mpsc::sync_channel::<Parcel>(PARCELS_IN_A_BATCH);
            scope.spawn(move || {
                let mut parcel = Vec::new();
                let read = sacct::read(text, calendar, |line, row| {
                    parcel.push((
                        line,
                        if let Row::Ended(ended) = row { pricer.price(*ended) } else { Priced::Other(row) },
                    ));
                    let is_unwanted = parcel.len() == PARCEL
                        && sender.send(Ok(std::mem::replace(&mut parcel, Vec::with_capacity(PARCEL)))).is_err();
                    if is_unwanted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
                // The writer has stopped if this fails, and has its own error to tell.
                let _ = sender.send(read.map(|()| parcel));
            });
            let mut rested = Instant::now();
            loop {
                // A whole batch is at hand before the ledger is locked, so a slow pipe keeps nobody waiting.
                let batch = parcels.iter().take(PARCELS_IN_A_BATCH).collect::<Result<Vec<_>, Unreadable>>()?;
                if batch.is_empty() {
                    return Ok(());
                }
                if rested.elapsed() > STINT {
                    std::thread::sleep(REST);
                    rested = Instant::now();
                }
                self.write(batch.into_iter().flatten(), may_overlap, &mut note)?;
            }
        })
    }

    fn write(
        &mut self,
        rows: impl Iterator<Item = (usize, Priced)>,
        may_overlap: bool,
        note: &mut impl FnMut(Finding<'_>),
    ) -> Result<(), Error> {
        let mut writer = self.ledger.write(&self.policy.calendar)?;
        let mut summary = self.summary.clone();
        let mut set_aside = Vec::new();
        for (line, row) in rows {
            match row {
                Priced::Run(report) => {
                    let run = &report.charge.priced.run;
                    if writer.cluster_name().is_empty() && !run.key.cluster.is_empty() {
                        writer.name_cluster(&run.key.cluster)?;
                    }
                    match post(&writer, &report, may_overlap)? {
                        Ok(posted) => {
                            summary.count(self.policy, writer.cluster_name(), &report, &posted);
                            note(Finding::Posted { run, outcome: &report.charge.outcome, posted: &posted });
                        }
                        Err(stored) => set_aside.push((line, clash(self.policy, line, &report.charge, &stored)?)),
                    }
                }
                // A partition may have been retired since its runs were charged.
                Priced::Unpriced { run, outcome, cause } => match writer.stored(&run, run.key.start)? {
                    Some(stored) => {
                        summary.known += 1;
                        note(Finding::Posted {
                            run: &run,
                            outcome: &outcome,
                            posted: &Posted::Known(Box::new(stored)),
                        });
                    }
                    None => set_aside.push((line, format!("job {}: {cause}", Shown(run.job())))),
                },
                Priced::Other(Row::Bad(cause)) => set_aside.push((line, cause)),
                Priced::Other(Row::Step) => summary.steps += 1,
                Priced::Other(Row::Unfinished) => summary.unfinished += 1,
                Priced::Other(_) => summary.never_ran += 1,
            }
        }
        if self.dry_run {
            drop(writer)
        } else {
            writer.commit()?
        }
        summary.set_aside += set_aside.len() as u64;
        self.summary = summary;
        // Only now, so that a pager on standard error cannot keep the ledger locked.
        set_aside.iter().for_each(|(line, cause)| note(Finding::SetAside { line: *line, cause }));
        Ok(())
    }
}

/// The inner error is a stored run of the same job over the same time, which began at another moment.
fn post(writer: &Writer<'_>, report: &Report, may_overlap: bool) -> ledger::Result<Result<Posted, Charge>> {
    let (charge, run) = (&report.charge, &report.charge.priced.run);
    if let Some(twin) = report.other_start.map(|start| writer.stored(run, start)).transpose()?.flatten() {
        return Ok(Ok(Posted::Known(Box::new(twin))));
    }
    if may_overlap
        && let Some(other) = writer.overlapping(charge)?
        && writer.stored(run, run.key.start)?.is_none()
    {
        return Ok(Err(other));
    }
    let posted = writer.post(charge)?;
    if report.was_open {
        writer.close_open_run(run)?;
    }
    Ok(Ok(posted))
}

/// Why a row that overlaps a stored run is set aside. If the whole file is shifted, its short runs would overlap nothing
/// and be charged twice, so that ends the import.
fn clash(policy: &Policy, line: usize, reported: &Charge, stored: &Charge) -> Result<String, Unreadable> {
    /// Time zones differ by multiples of this.
    const QUARTER_HOUR: i64 = 900;
    let (job, start) = (Shown(reported.priced.run.job()), stored.priced.run.key.start);
    let (shift, written) = (reported.priced.run.key.start - start, policy.calendar.written(start));
    if shift % QUARTER_HOUR == 0 && reported.outcome.end - stored.outcome.end == shift {
        let cause = format!(
            "the ledger has this run of job {job} from {written}, {} {}, so the times are probably in another zone than \
             the policy's; make the file with SLURM_TIME_FORMAT=%s",
            spelling::clock(shift.unsigned_abs()),
            if shift > 0 { "earlier" } else { "later" }
        );
        return Err(Unreadable { line, cause });
    }
    Ok(format!("job {job}: it overlaps the run from {written} that the ledger has of it; was sacct given --truncate?"))
}
