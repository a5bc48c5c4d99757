//! Prices the runs that sacct lists.

use foldhash::HashMap;

use crate::billing::{Amount, Charge, PricedRun, Source};
use crate::history::sacct::{Ended, Row};
use crate::input::suggestion;
use crate::job::{Cluster, Name, Outcome, Run, Shown, UnixTime};
use crate::ledger::{self, Ledger};
use crate::policy::Policy;

pub struct PricedRow {
    pub charge: Charge,
    pub other_start: Option<UnixTime>,
    pub lacks_billed_gres: bool,
    /// The controller saw the run start, but did not see it end.
    pub was_open: bool,
}

#[expect(clippy::large_enum_variant, reason = "most rows are runs, and a box would cost each an allocation")]
pub enum Priced {
    Run(PricedRow),
    Unpriced { run: Box<Run>, outcome: Outcome, cause: String },
    Other(Row),
}

pub struct Pricer<'a> {
    policy: &'a Policy,
    cluster: Option<Cluster>,
    /// The runs that the controller saw start. They keep the terms that were stored then.
    started: HashMap<(Name, UnixTime), PricedRun>,
}

impl<'a> Pricer<'a> {
    pub fn new(policy: &'a Policy, ledger: &Ledger) -> ledger::Result<Self> {
        let open = ledger.open_runs()?.into_iter().map(|(_, open)| open.priced);
        let started = open.chain(ledger.estimates()?.into_iter().map(|charge| charge.priced));
        let started = started.map(|priced| ((priced.run.job().clone(), priced.run.key.start), priced)).collect();
        Ok(Self { policy, cluster: ledger.cluster()?, started })
    }

    pub fn price(&self, Ended { run, job, outcome, other_start, lacks_gres_column, .. }: Ended) -> Priced {
        let tariffs = &self.policy.tariffs;
        let known = (!self.started.is_empty()).then(|| self.started.get(&(run.job().clone(), run.key.start))).flatten();
        let known = known.filter(|known| known.run.account == run.account);
        let tariff = tariffs.partition(&run.partition);
        let priced = match (known, tariff) {
            (Some(known), _) => known.clone(),
            (None, Some(_)) => {
                PricedRun::new(self.policy, self.cluster.as_ref(), run, &job).expect("the partition has a tariff")
            }
            (None, None) => {
                let hint = suggestion(&run.partition, tariffs.partitions.iter().map(|tariff| tariff.name.as_str()));
                let cause = format!("partition `{}` has no tariff in the policy{hint}", Shown(&run.partition));
                return Priced::Unpriced { run: Box::new(run), outcome, cause };
            }
        };
        let bills_gres =
            || tariff.and_then(|tariff| tariff.node.as_ref()).is_some_and(|node| node.gres.iter().next().is_some());
        let lacks_billed_gres = lacks_gres_column && known.is_none() && bills_gres();
        match priced.close(self.policy, &job, outcome, Source::Import) {
            charge if charge.amount < Amount::MOST => {
                Priced::Run(PricedRow { charge, other_start, lacks_billed_gres, was_open: known.is_some() })
            }
            _ => Priced::Other(Row::Bad("it would cost over 1e12 units".into())),
        }
    }
}
