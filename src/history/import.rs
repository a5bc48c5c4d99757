//! Charges the runs in sacct's output. One thread reads and prices them while another writes.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::ops::ControlFlow;
use std::sync::mpsc;

use foldhash::HashMap;
use serde::Serialize;

use super::sacct::{self, Ended, Row, Unreadable};
use crate::billing::{Amount, Charge, PricedRun, Source, part_within};
use crate::job::{Cluster, Name, Shown, UnixTime};
use crate::ledger::{self, Ledger, Posted};
use crate::policy::{Policy, suggestion};

/// Rows go from thread to thread in parcels, and into the ledger in batches.
/// The controller and readers get their turn between batches, and a batch bounds the memory.
const PARCEL: usize = 1024;
const PARCELS_IN_A_BATCH: usize = 64;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub added: u64,
    /// Estimates that were replaced.
    pub mended: u64,
    /// Runs that the ledger had already.
    pub known: u64,
    pub steps: u64,
    pub unfinished: u64,
    pub never_ran: u64,
    pub set_aside: u64,
    /// What the books gained.
    pub charged: Amount,
    /// Of the added runs, those that ended before `[ledger] since`.
    pub before_since: u64,
    /// Partitions that bill generic resources, of which the rows told nothing.
    pub blind_partitions: BTreeSet<Name>,
}

/// A row that an import has something to say of.
pub enum Finding<'a> {
    SetAside { line: usize, cause: &'a str },
    Posted { reported: &'a Charge, posted: &'a Posted },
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

#[expect(clippy::large_enum_variant, reason = "most rows are runs, and a box would cost each an allocation")]
enum Priced {
    Run { charge: Charge, other_start: Option<UnixTime>, is_blind: bool },
    Other(Row),
}

struct Pricer<'a> {
    policy: &'a Policy,
    cluster: Option<Cluster>,
    /// The runs that the controller saw start. Their terms were fixed then.
    started: HashMap<(Name, UnixTime), PricedRun>,
}

impl Pricer<'_> {
    fn price(&self, Ended { run, job, outcome, other_start, blind_to_gres, .. }: Ended) -> Priced {
        let tariffs = &self.policy.tariffs;
        let is_blind = blind_to_gres
            && tariffs
                .partition(&run.partition)
                .and_then(|tariff| tariff.node.as_ref())
                .is_some_and(|node| node.gres.iter().next().is_some());
        let known = (!self.started.is_empty()).then(|| self.started.get(&(run.job().clone(), run.key.start))).flatten();
        let priced = match known.filter(|known| known.run.account == run.account) {
            Some(known) => Ok(known.clone()),
            None => PricedRun::new(self.policy, self.cluster.as_ref(), run, &job),
        };
        let cause = match priced.map(|priced| priced.close(self.policy, &job, outcome, Source::Import)) {
            Ok(charge) if charge.amount < Amount::MOST => return Priced::Run { charge, other_start, is_blind },
            Ok(_) => "it would cost over 1e12 units".into(),
            Err(partition) => {
                let hint = suggestion(&partition, tariffs.partitions.iter().map(|tariff| tariff.name.as_str()));
                format!("partition `{}` has no tariff in the policy{hint}", Shown(&partition))
            }
        };
        Priced::Other(Row::Bad(cause))
    }
}

type Parcel = Result<Vec<(usize, Priced)>, Unreadable>;

impl Import<'_> {
    pub fn run(&mut self, text: impl BufRead + Send, mut note: impl FnMut(Finding<'_>)) -> Result<(), Error> {
        let open = self.ledger.open_runs()?.into_iter().map(|(_, open)| open.priced);
        let started = open.chain(self.ledger.estimates()?.into_iter().map(|charge| charge.priced));
        let started = started.map(|priced| ((priced.run.job().clone(), priced.run.key.start), priced)).collect();
        let pricer = Pricer { policy: self.policy, cluster: self.ledger.cluster()?, started };
        self.ledger.enlarge_cache()?;
        std::thread::scope(|scope| {
            let (sender, parcels) = mpsc::sync_channel::<Parcel>(PARCELS_IN_A_BATCH);
            scope.spawn(move || {
                let mut parcel = Vec::new();
                let read = sacct::read(text, &pricer.policy.calendar, |line, row| {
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
            loop {
                // A whole batch is at hand before the ledger is locked, so a slow pipe keeps nobody waiting.
                let batch = parcels.iter().take(PARCELS_IN_A_BATCH).collect::<Result<Vec<_>, Unreadable>>()?;
                if batch.is_empty() {
                    return Ok(());
                }
                self.write(batch.into_iter().flatten(), &mut note)?;
            }
        })
    }

    fn write(
        &mut self,
        rows: impl Iterator<Item = (usize, Priced)>,
        note: &mut impl FnMut(Finding<'_>),
    ) -> Result<(), ledger::Error> {
        let calendar = &self.policy.calendar;
        let since = self.policy.since.map_or(UnixTime::MIN, |day| calendar.start_of(day));
        let mut writer = self.ledger.write(calendar)?;
        let mut summary = self.summary.clone();
        for (line, row) in rows {
            let (charge, other_start, is_blind) = match row {
                Priced::Run { charge, other_start, is_blind } => (charge, other_start, is_blind),
                Priced::Other(row) => {
                    *match row {
                        Row::Step => &mut summary.steps,
                        Row::Unfinished => &mut summary.unfinished,
                        Row::Bad(cause) => {
                            note(Finding::SetAside { line, cause: &cause });
                            &mut summary.set_aside
                        }
                        _ => &mut summary.never_ran,
                    } += 1;
                    continue;
                }
            };
            let run = &charge.priced.run;
            if writer.cluster_name().is_empty() && !run.key.cluster.is_empty() {
                writer.name_cluster(&run.key.cluster)?;
            }
            let twin = other_start.map(|start| writer.stored(run, start)).transpose()?.flatten();
            let posted = twin.map_or_else(|| writer.post(&charge), |stored| Ok(Posted::Known(Box::new(stored))))?;
            let counted =
                |amount: Amount| part_within(amount, (run.key.start, charge.outcome.end), (since, UnixTime::MAX));
            match &posted {
                Posted::Added => {
                    summary.added += 1;
                    summary.charged += counted(charge.amount);
                    summary.before_since += u64::from(charge.outcome.end <= since);
                    summary.blind_partitions.extend(is_blind.then(|| run.partition.clone()));
                }
                Posted::Mended(estimate) => {
                    summary.mended += 1;
                    summary.charged += counted(charge.amount) - counted(*estimate);
                }
                Posted::Known(_) => summary.known += 1,
            }
            note(Finding::Posted { reported: &charge, posted: &posted });
        }
        if !self.dry_run {
            writer.commit()?;
        }
        self.summary = summary;
        Ok(())
    }
}
