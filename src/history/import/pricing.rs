//! Prices the runs that sacct lists.

use std::ops::Range;

use foldhash::HashMap;

use crate::billing::{Amount, Charge, PricedRun, Source};
use crate::history::sacct::{Ended, Row};
use crate::input::suggestion;
use crate::job::{Cluster, Name, Outcome, Run, Shown, Text, UnixTime};
use crate::ledger::{self, Ledger};
use crate::policy::Policy;

pub struct PricedRow {
    pub charge: Charge,
    pub other_start: Option<UnixTime>,
    pub lacks_billed_gres: bool,
    pub guesses: Guesses,
    /// The controller saw the run start, but did not see it end.
    pub was_open: bool,
}

/// Figures of Slurm's that the policy uses, and that may be wrong for a run.
#[derive(Clone, Copy, Default)]
pub struct Guesses {
    /// The row has no AllocTRES, so its billing is worked out.
    pub has_no_billing: bool,
    /// The row's AllocTRES has no billing, which means 0, although the partition is not free today.
    pub has_zero_billing: bool,
    /// No controller has described the run's QOS, so its usage factor is taken as 1.
    pub has_no_usage_factor: bool,
}

#[expect(clippy::large_enum_variant, reason = "most rows are runs, and a box would cost each an allocation")]
pub enum Priced {
    Run(PricedRow),
    Unpriced {
        run: Box<Run>,
        outcome: Outcome,
        cause: String,
    },
    /// The ledger has the run, so the row needs no price.
    Known {
        row: Box<Ended>,
        stored: Box<Charge>,
    },
    Other(Row),
}

pub struct Pricer<'a> {
    policy: &'a Policy,
    cluster: Option<Cluster>,
    /// The runs that the controller saw start. They keep the terms that were stored then.
    started: HashMap<Name, Vec<PricedRun>>,
    /// Each time in which a reservation was charged, with the account that paid, by the reservation's name.
    reserved: HashMap<Name, Vec<(Range<UnixTime>, Name)>>,
}

impl<'a> Pricer<'a> {
    pub fn new(policy: &'a Policy, ledger: &Ledger) -> ledger::Result<Self> {
        let open = ledger.open_runs()?.into_iter().map(|(_, open)| open.priced);
        let mut started: HashMap<Name, Vec<PricedRun>> = HashMap::default();
        for priced in open.chain(ledger.estimates()?.into_iter().map(|charge| charge.priced)) {
            started.entry(priced.run.job().clone()).or_default().push(priced);
        }
        let mut reserved: HashMap<Name, Vec<(Range<UnixTime>, Name)>> = HashMap::default();
        for charge in ledger.reservation_runs()? {
            let (time, run) = (charge.time(), charge.priced.run);
            reserved.entry(run.key.job[Run::RESERVATION_PREFIX.len()..].into()).or_default().push((time, run.account));
        }
        for open in ledger.open_reservations()?.list.into_iter().filter(|open| !open.parts.is_empty()) {
            reserved.entry(open.name).or_default().push((open.since..open.booking.end, open.booking.account));
        }
        Ok(Self { policy, cluster: ledger.cluster()?, started, reserved })
    }

    /// Whether the reservation was charged for the account when the run started. sacct does not say whether a job in
    /// a flexible reservation stayed on its nodes.
    fn was_paid_by(&self, reservation: &str, run: &Run) -> bool {
        let mut times = self.reserved.get(reservation).into_iter().flatten();
        times.any(|(time, payer)| time.contains(&run.key.start) && self.policy.accounts.counts_for(&run.account, payer))
    }

    fn guesses(&self, run: &Run) -> Guesses {
        let (needs, cluster) = (self.policy.needs, self.cluster.as_ref());
        Guesses {
            has_no_billing: needs.billing && run.billing.is_none(),
            has_zero_billing: needs.billing
                && run.billing == Some(0)
                && cluster.and_then(|cluster| cluster.billing(run, "")) != Some(0),
            has_no_usage_factor: needs.usage_factor
                && cluster.and_then(|cluster| cluster.usage_factor(&run.qos)).is_none(),
        }
    }

    pub fn has_started_runs(&self) -> bool {
        !self.started.is_empty()
    }

    /// The runs of the same job as `run` whose start the controller saw, but not their end.
    pub fn started_runs<'s>(&'s self, run: &Run) -> impl Iterator<Item = &'s PricedRun> {
        self.started.get(run.job()).into_iter().flatten().filter(|known| known.run.account == run.account)
    }

    fn started_run(&self, run: &Run) -> Option<&PricedRun> {
        self.started_runs(run).find(|known| known.run.key.start == run.key.start)
    }

    pub fn price(&self, row: Ended) -> Priced {
        if row.run.partition.contains(',') { self.price_on_list(row) } else { self.price_on_partition(row) }
    }

    /// The partitions of the row's list that the run may have been on. Nodes may have left a partition since then, so
    /// if no partition has them, each is possible.
    fn possible_partitions<'r>(&'r self, Ended { run, nodes, .. }: &'r Ended) -> Vec<&'r str> {
        if let Some(known) = self.started_run(run) {
            return vec![&known.run.partition];
        }
        let cluster = self.cluster.as_ref().filter(|own| run.key.cluster.is_empty() || run.key.cluster == own.name);
        let nodes = cluster.zip(nodes.as_ref()).and_then(|(cluster, nodes)| cluster.node_names.find(nodes));
        let has_nodes = |name: &&str| {
            // A partition that has been removed may have had any node.
            cluster.and_then(|cluster| cluster.partition(name)).zip(nodes.as_ref()).is_none_or(|(partition, nodes)| {
                partition.shapes.iter().map(|shape| shape.nodes.count_common(nodes)).sum::<u64>() == nodes.len()
            })
        };
        let with_nodes: Vec<&str> = run.partition.split(',').filter(has_nodes).collect();
        if with_nodes.is_empty() { run.partition.split(',').collect() } else { with_nodes }
    }

    /// If a job is requeued before accounting has heard of its start, its row has the partitions that it asked for.
    fn price_on_list(&self, row: Ended) -> Priced {
        let possible = self.possible_partitions(&row);
        let mut prices = possible.iter().map(|partition| {
            let mut row = row.clone();
            row.run.partition = (*partition).into();
            self.price_on_partition(row)
        });
        let cost = |priced: &Priced| match priced {
            Priced::Run(PricedRow { charge, .. }) => Some((charge.priced.terms.pool.clone(), charge.amount)),
            _ => None,
        };
        let first = prices.next().expect("a list has a partition");
        if prices.all(|other| cost(&other) == cost(&first)) {
            return first;
        }
        let cause = format!(
            "sacct does not say on which of the partitions `{}` it ran, and their prices differ; import the row with one \
             of them as Partition",
            Shown(&possible.join(","))
        );
        Priced::Unpriced { run: Box::new(row.run), outcome: row.outcome, cause }
    }

    fn price_on_partition(&self, Ended { mut run, job, outcome, other_start, lacks_gres_column, .. }: Ended) -> Priced {
        let (tariffs, known) = (&self.policy.tariffs, self.started_run(&run));
        let tariff = tariffs.partition(&run.partition);
        // A file may have been cut down to what the tariffs need, so a missing figure is kept as 0 only if they need it.
        run.billing = run.billing.filter(|billing| *billing > 0 || self.policy.needs.billing);
        let is_paid = known.is_none() && tariff.is_some_and(|tariff| !tariff.free);
        let guesses = if is_paid { self.guesses(&run) } else { Guesses::default() };
        let priced = match (known, tariff) {
            (Some(known), _) => known.clone(),
            (None, Some(_)) => {
                let mut priced =
                    PricedRun::new(self.policy, self.cluster.as_ref(), run, &job).expect("the partition has a tariff");
                if let Some(name) = job[Text::Reservation]
                    .as_deref()
                    .filter(|name| !priced.terms.free && self.was_paid_by(name, &priced.run))
                {
                    priced.terms.leave_to_reservation(name);
                }
                priced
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
                Priced::Run(PricedRow { charge, other_start, lacks_billed_gres, guesses, was_open: known.is_some() })
            }
            _ => Priced::Other(Row::Bad("it would cost over 1e12 units".into())),
        }
    }
}
