//! Finds who gains and who loses when one policy replaces another.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::figures::{Account, Figures};
use crate::billing::Amount;
use crate::job::Name;

#[derive(Serialize)]
pub struct Comparison {
    /// The file of the policy that is replaced. `total` has the figures under that policy.
    pub policy: String,
    #[serde(flatten)]
    pub total: Figures,
    /// The accounts for which anything differs, from the one that loses most to the one that gains most.
    pub accounts: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Gains,
    Loses,
}

#[derive(Serialize)]
pub struct Change {
    pub account: Name,
    pub effect: Effect,
    pub before: Figures,
    pub after: Figures,
}

/// What an account gains by the change. The fields are compared in their order. Jobs that run come first, because an
/// account whose jobs are refused also pays less.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Advantage {
    more_jobs: i64,
    saved: Amount,
    more_priority: i64,
}

fn advantage(before: &Figures, after: &Figures) -> Advantage {
    Advantage {
        more_jobs: after.ran() as i64 - before.ran() as i64,
        saved: before.charged - after.charged,
        more_priority: i64::from(after.mean_site_factor) - i64::from(before.mean_site_factor),
    }
}

impl Comparison {
    /// `policy`, `total` and `before` are those of the policy that is replaced.
    pub fn new(policy: String, total: Figures, before: &[Account], after: &[Account]) -> Self {
        let [before, after] = [before, after]
            .map(|rows| rows.iter().map(|row| (&row.account, row.figures)).collect::<BTreeMap<&Name, Figures>>());
        // A rule or an alias may move jobs to an account that the other replay lacks.
        let names: BTreeSet<&Name> = before.keys().chain(after.keys()).copied().collect();
        let mut accounts = Vec::new();
        for account in names {
            let [before, after] = [&before, &after].map(|figures| figures.get(account).copied().unwrap_or_default());
            let effect = match advantage(&before, &after).cmp(&Advantage::default()) {
                Ordering::Greater => Effect::Gains,
                Ordering::Less => Effect::Loses,
                Ordering::Equal => continue,
            };
            accounts.push(Change { account: account.clone(), effect, before, after });
        }
        accounts.sort_by_key(|change| advantage(&change.before, &change.after));
        Self { policy, total, accounts }
    }

    pub fn count(&self, effect: Effect) -> usize {
        self.accounts.iter().filter(|change| change.effect == effect).count()
    }
}
