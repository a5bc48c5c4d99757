//! Charges the runs in sacct's output. One thread reads and prices them while another writes.

mod pricing;
mod repair;
mod summary;

use std::io::BufRead;
use std::ops::ControlFlow;
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub use repair::follows_resize;
pub use summary::Summary;

use super::sacct::{self, Row, Unreadable};
use crate::billing::Charge;
use crate::job::{Outcome, Run, Shown, spelling};
use crate::ledger::{self, LOCK_TIMEOUT, Ledger, Posted, WriteMode, Writer};
use crate::policy::Policy;
use pricing::{Priced, PricedRow, Pricer};

/// Rows go from thread to thread in chunks, and into the ledger in batches.
/// The controller and the readers can use the ledger between two batches. A batch also limits the memory.
const ROWS_PER_CHUNK: usize = 1024;
const CHUNKS_PER_BATCH: usize = 64;
/// Rows with very long texts make a shorter chunk.
const TEXT_BYTES_PER_CHUNK: usize = 1 << 20;

/// SQLite has no queue for its lock, and a process that waits for it tries again every 100 ms. So a long import pauses
/// now and then, for a little longer than that.
const WORK_BETWEEN_PAUSES: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(110);

/// What an import reports to its caller about one row.
pub enum ImportEvent<'a> {
    SetAside {
        line: usize,
        cause: &'a str,
    },
    /// The run is new, or has replaced an estimate.
    Charged {
        run: &'a Run,
    },
    /// The ledger already had the run, as `stored`.
    Known {
        run: &'a Run,
        outcome: &'a Outcome,
        has_lost_time: bool,
        stored: &'a Charge,
    },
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
    pub mode: WriteMode,
    /// This counts only the batches that have been committed.
    pub summary: Summary,
    /// The number of times that this import has raised the ledger's revision.
    own_revisions: i64,
    /// `ledger` is an empty stand-in, and the policy's ledger is still to be created.
    must_create: bool,
    created: Option<Ledger>,
}

type Chunk = Result<Vec<(usize, Priced)>, Unreadable>;

impl<'a> Import<'a> {
    pub fn new(policy: &'a Policy, ledger: &'a Ledger, mode: WriteMode) -> Self {
        Self { policy, ledger, mode, summary: Summary::default(), own_revisions: 0, must_create: false, created: None }
    }

    /// Imports into a ledger that does not exist yet. An empty ledger would show every budget as unspent, so it is created
    /// only when there is a run to enter, or when the whole file has proved good. Until then `stand_in` is used.
    pub fn into_new_ledger(policy: &'a Policy, stand_in: &'a Ledger) -> Self {
        Self { must_create: true, ..Self::new(policy, stand_in, WriteMode::Commit) }
    }

    fn create_ledger(&mut self) -> ledger::Result<()> {
        if std::mem::take(&mut self.must_create) {
            self.created.insert(Ledger::open_or_create(&self.policy.ledger, LOCK_TIMEOUT)?).enlarge_cache()?;
        }
        Ok(())
    }

    pub fn run(&mut self, text: impl BufRead + Send, mut on_event: impl FnMut(ImportEvent<'_>)) -> Result<(), Error> {
        let pricer = &Pricer::new(self.policy, self.ledger)?;
        // A ledger without runs can repair nothing, and its first import is the one that must be quick.
        let can_repair = self.ledger.revision()? > 0 || pricer.has_started_runs();
        let calendar = &self.policy.calendar;

        self.ledger.enlarge_cache()?;
        std::thread::scope(|scope| {
            let (sender, chunks) = mpsc::sync_channel::<Chunk>(CHUNKS_PER_BATCH);
            scope.spawn(move || {
                let (mut chunk, mut text_bytes) = (Vec::new(), 0);
                let read = sacct::read(text, calendar, |line, row| {
                    if let Row::Ended(ended) = &row {
                        text_bytes += ended.text_bytes();
                    }
                    let priced = match row {
                        Row::Ended(ended) if !(can_repair && repair::may_need_repair(&ended)) => pricer.price(*ended),
                        row => Priced::Other(row),
                    };
                    chunk.push((line, priced));
                    if chunk.len() < ROWS_PER_CHUNK && text_bytes < TEXT_BYTES_PER_CHUNK {
                        return ControlFlow::Continue(());
                    }
                    text_bytes = 0;
                    let is_unwanted =
                        sender.send(Ok(std::mem::replace(&mut chunk, Vec::with_capacity(ROWS_PER_CHUNK)))).is_err();
                    if is_unwanted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
                // If this fails, the writer has stopped, and it reports its own error.
                let _ = sender.send(read.map(|()| chunk));
            });
            let mut last_pause = Instant::now();
            loop {
                // A whole batch is read before the ledger is locked, so that a slow pipe keeps nobody waiting.
                let batch = chunks.iter().take(CHUNKS_PER_BATCH).collect::<Result<Vec<_>, Unreadable>>()?;
                let is_good_to_the_end = batch.is_empty() && self.summary.set_aside == 0;
                if is_good_to_the_end || batch.iter().flatten().any(|(_, row)| matches!(row, Priced::Run(_))) {
                    self.create_ledger()?;
                }
                if batch.is_empty() {
                    return Ok(());
                }
                if last_pause.elapsed() > WORK_BETWEEN_PAUSES {
                    std::thread::sleep(PAUSE);
                    last_pause = Instant::now();
                }
                self.write(pricer, batch.into_iter().flatten(), &mut on_event)?;
            }
        })
    }

    fn write(
        &mut self,
        pricer: &Pricer<'_>,
        rows: impl Iterator<Item = (usize, Priced)>,
        on_event: &mut impl FnMut(ImportEvent<'_>),
    ) -> Result<(), Error> {
        let ledger = self.created.as_ref().unwrap_or(self.ledger);
        let mut writer = ledger.write(&self.policy.calendar)?;
        // The first import is the large one. While nobody else has written, there is no stored run to overlap.
        let may_overlap = ledger.revision()? > self.own_revisions;
        let mut summary = self.summary.clone();
        let mut set_aside = Vec::new();
        for (line, row) in rows {
            let row = match row {
                Priced::Other(Row::Ended(ended)) => repair::repair_and_price(ledger, &writer, pricer, *ended)?,
                row => row,
            };
            let mut report_known = |run: &Run, outcome: &Outcome, has_lost_time: bool, stored: &Charge| {
                summary.known += 1;
                on_event(ImportEvent::Known { run, outcome, has_lost_time, stored });
            };
            match row {
                Priced::Known { row, stored } => report_known(&row.run, &row.outcome, row.has_lost_time, &stored),
                Priced::Run(row) => {
                    let run = &row.charge.priced.run;
                    if writer.cluster_name().is_empty() && !run.key.cluster.is_empty() {
                        writer.name_cluster(&run.key.cluster)?;
                    }
                    match post(&writer, &row, may_overlap)? {
                        Ok(Posted::Known(stored)) => report_known(run, &row.charge.outcome, false, &stored),
                        Ok(Posted::ReplacedEstimate(estimate)) => {
                            summary.count_replacement(self.policy, &row.charge, estimate);
                            on_event(ImportEvent::Charged { run });
                        }
                        Ok(Posted::Added) => {
                            summary.count_added(self.policy, writer.cluster_name(), &row);
                            on_event(ImportEvent::Charged { run });
                        }
                        Err(stored) => {
                            set_aside.push((line, explain_overlap(self.policy, line, &row.charge, &stored)?))
                        }
                    }
                }
                // The partition's tariff may have been removed since this run was charged.
                Priced::Unpriced { run, outcome, cause } => match writer.stored(&run, run.key.start)? {
                    Some(stored) => report_known(&run, &outcome, false, &stored),
                    None => set_aside.push((line, format!("job {}: {cause}", Shown(run.job())))),
                },
                Priced::Other(Row::Bad(cause)) => set_aside.push((line, cause)),
                Priced::Other(Row::Step) => summary.steps += 1,
                Priced::Other(Row::Unfinished) => summary.unfinished += 1,
                Priced::Other(_) => summary.never_ran += 1,
            }
        }
        writer.finish(self.mode)?;
        if self.mode == WriteMode::Commit && summary.added > self.summary.added {
            self.own_revisions += 1;
        }
        summary.set_aside += set_aside.len() as u64;
        self.summary = summary;
        // These are reported after the commit, so that a pager on standard error cannot keep the ledger locked.
        for (line, cause) in &set_aside {
            on_event(ImportEvent::SetAside { line: *line, cause });
        }
        Ok(())
    }
}

/// Posts a run. If it overlaps a stored run of the same job that has another start, that run is the inner error.
fn post(writer: &Writer<'_>, row: &PricedRow, may_overlap: bool) -> ledger::Result<Result<Posted, Charge>> {
    let (charge, run) = (&row.charge, &row.charge.priced.run);
    if let Some(same_run) = row.other_start.map(|start| writer.stored(run, start)).transpose()?.flatten() {
        return Ok(Ok(Posted::Known(Box::new(same_run))));
    }
    if may_overlap
        && let Some(other) = writer.overlapping(charge)?
        && writer.stored(run, run.key.start)?.is_none()
    {
        return Ok(Err(other));
    }
    let posted = writer.post(charge)?;
    if row.was_open {
        writer.close_open_run(run)?;
    }
    Ok(Ok(posted))
}

/// Explains why a row that overlaps a stored run is set aside. If the row is the stored run in another time zone, the
/// import ends. The file's short runs would overlap nothing, and would be charged twice.
fn explain_overlap(policy: &Policy, line: usize, reported: &Charge, stored: &Charge) -> Result<String, Unreadable> {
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
