//! The totals of an import.

use std::collections::BTreeSet;

use serde::Serialize;

use super::pricing::PricedRow;
use crate::billing::{Amount, Charge, PricedRun, UnitSums, part_within};
use crate::job::Name;
use crate::policy::Policy;

const MOST_NAMES: usize = 10;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub added: u64,
    /// Estimates that were replaced.
    #[serde(rename = "mended")]
    pub replaced_estimates: u64,
    /// Runs that the ledger had already.
    pub known: u64,
    pub steps: u64,
    pub unfinished: u64,
    pub never_ran: u64,
    pub set_aside: u64,
    /// The amount that was added to the books.
    pub charged: UnitSums,
    /// The number of added runs that ended before `[ledger] since`.
    pub before_since: u64,
    #[serde(skip)]
    pub warnings: Warnings,
}

/// Names in the added runs that the admin should be warned of. Only the first few of each kind are kept.
#[derive(Clone, Debug, Default)]
pub struct Warnings {
    /// These partitions bill generic resources, and the rows did not say how many the runs had.
    pub partitions_without_gres: BTreeSet<Name>,
    pub partitions_without_billing: BTreeSet<Name>,
    pub partitions_with_zero_billing: BTreeSet<Name>,
    pub qos_without_usage_factor: BTreeSet<Name>,
    pub unlisted_accounts: BTreeSet<Name>,
    pub other_clusters: BTreeSet<Name>,
}

impl Summary {
    pub(super) fn count_replacement(&mut self, policy: &Policy, charge: &Charge, estimate: Amount) {
        let counted = |amount: Amount| part_within(amount, &charge.time(), &policy.charged_time());
        self.replaced_estimates += 1;
        self.charged.add(policy.unit_of(&charge.priced.terms.pool), counted(charge.amount) - counted(estimate));
    }

    pub(super) fn count_added(&mut self, policy: &Policy, own_cluster: &str, row: &PricedRow) {
        let Charge { priced: PricedRun { run, terms, .. }, outcome, .. } = &row.charge;
        let charged_time = policy.charged_time();
        self.added += 1;
        if !terms.free {
            self.charged.add(policy.unit_of(&terms.pool), row.charge.part_within(&charged_time));
        }
        self.before_since += u64::from(outcome.end <= charged_time.start);
        let (accounts, cluster, warnings) = (&policy.accounts, &run.key.cluster, &mut self.warnings);
        let is_unlisted = !terms.free && !accounts.admits_unlisted && !accounts.is_listed(&run.account);
        for (names, name, applies) in [
            (&mut warnings.partitions_without_gres, &run.partition, row.lacks_billed_gres),
            (&mut warnings.partitions_without_billing, &run.partition, row.guesses.has_no_billing),
            (&mut warnings.partitions_with_zero_billing, &run.partition, row.guesses.has_zero_billing),
            (&mut warnings.qos_without_usage_factor, &run.qos, row.guesses.has_no_usage_factor && !terms.free),
            (&mut warnings.unlisted_accounts, &run.account, is_unlisted),
            (&mut warnings.other_clusters, cluster, !cluster.is_empty() && cluster != own_cluster),
        ] {
            if applies && names.len() < MOST_NAMES {
                names.insert(name.clone());
            }
        }
    }
}
