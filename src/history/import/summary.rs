//! What an import came to.

use std::collections::BTreeSet;

use serde::Serialize;

use super::pricing::Report;
use crate::billing::{Amount, Charge, PricedRun, part_within};
use crate::job::{Name, UnixTime};
use crate::ledger::Posted;
use crate::policy::{AccountId, Policy};

const MOST_NAMES: usize = 10;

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
    #[serde(skip)]
    pub warnings: Warnings,
}

/// Names in the added runs that hint at a mistake: the first few of each kind.
#[derive(Clone, Debug, Default)]
pub struct Warnings {
    /// They bill generic resources, of which the rows told nothing.
    pub blind_partitions: BTreeSet<Name>,
    pub unlisted_accounts: BTreeSet<Name>,
    pub other_clusters: BTreeSet<Name>,
}

impl Summary {
    pub(super) fn count(&mut self, policy: &Policy, own_cluster: &str, report: &Report, posted: &Posted) {
        let Charge { priced: PricedRun { run, terms, .. }, outcome, amount, .. } = &report.charge;
        let since = policy.since.map_or(UnixTime::MIN, |day| policy.calendar.start_of(day));
        let counted = |amount: Amount| part_within(amount, (run.key.start, outcome.end), (since, UnixTime::MAX));
        match posted {
            Posted::Known(_) => self.known += 1,
            Posted::Mended(estimate) => {
                self.mended += 1;
                self.charged += counted(*amount) - counted(*estimate);
            }
            Posted::Added => {
                self.added += 1;
                self.charged += counted(*amount);
                self.before_since += u64::from(outcome.end <= since);
                let (accounts, cluster, warnings) = (&policy.accounts, &run.key.cluster, &mut self.warnings);
                let is_unlisted =
                    !terms.free && !accounts.admits_unlisted && accounts.id(&run.account) == AccountId::UNLISTED;
                for (names, name, applies) in [
                    (&mut warnings.blind_partitions, &run.partition, report.is_blind),
                    (&mut warnings.unlisted_accounts, &run.account, is_unlisted),
                    (&mut warnings.other_clusters, cluster, !cluster.is_empty() && cluster != own_cluster),
                ] {
                    names.extend((applies && names.len() < MOST_NAMES).then(|| name.clone()));
                }
            }
        }
    }
}
