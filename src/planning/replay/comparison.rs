//! Who gains and who loses when one policy takes the place of another.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Figures, Replay};
use crate::billing::Amount;
use crate::job::Name;

#[derive(Serialize)]
pub struct Comparison {
    /// The file of the policy that is replaced, and its totals.
    pub policy: String,
    #[serde(flatten)]
    pub total: Figures,
    /// Those for whom anything differs, from the greatest loser to the greatest gainer.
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

/// Jobs that run count first, since an account whose jobs are refused also pays less. Then price, then priority.
fn advantage(before: &Figures, after: &Figures) -> (i64, Amount, i64) {
    (
        after.ran() as i64 - before.ran() as i64,
        before.charged - after.charged,
        i64::from(after.mean_site_factor) - i64::from(before.mean_site_factor),
    )
}

impl Comparison {
    pub fn new(policy: String, before: &Replay, after: &Replay) -> Self {
        // A rule or an alias may move jobs to an account that the other replay lacks.
        let mut pairs: BTreeMap<&Name, [Figures; 2]> = BTreeMap::new();
        for (side, replay) in [before, after].into_iter().enumerate() {
            replay.accounts.iter().for_each(|row| pairs.entry(&row.account).or_default()[side] = row.figures);
        }
        let change = |(account, [before, after]): (&Name, [Figures; 2])| {
            let effect = match advantage(&before, &after).cmp(&Default::default()) {
                Ordering::Greater => Effect::Gains,
                Ordering::Less => Effect::Loses,
                Ordering::Equal => return None,
            };
            Some(Change { account: account.clone(), effect, before, after })
        };
        let mut accounts: Vec<Change> = pairs.into_iter().filter_map(change).collect();
        accounts.sort_by_key(|change| advantage(&change.before, &change.after));
        Self { policy, total: before.total, accounts }
    }

    pub fn count(&self, effect: Effect) -> usize {
        self.accounts.iter().filter(|change| change.effect == effect).count()
    }
}
