//! The monthly quotas that a policy's grants promise, as a need for hardware.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::civil::Date;

use super::model::{Factor, Model};
use crate::billing::Amount;
use crate::books::{Books, Budget, Spender};
use crate::input::file_name;
use crate::job::{Name, Shown, folded};
use crate::policy::Policy;

/// The grants of one pool.
pub struct Quotas {
    books: Books,
    pub pool: Name,
    pub cpu_factor: f64,
}

fn is_core_hours(unit: &str) -> bool {
    let letters: String = folded(unit).chars().filter(|letter| letter.is_alphanumeric()).collect();
    let time = letters.trim_start_matches("cpu").trim_start_matches("core");
    time.len() < letters.len() && ["h", "hr", "hrs", "hour", "hours"].contains(&time.trim_start_matches('s'))
}

impl Quotas {
    pub fn new(model: &Model, policy: Arc<Policy>, accounts: &BTreeSet<Name>) -> Result<Self, String> {
        let grants = model.grants.as_deref();
        let pools = policy.tariffs.pools();
        let pool = match (grants.and_then(|grants| grants.pool.as_deref()), &pools[..]) {
            (_, []) => return Err("no partition of the policy draws on a grant".into()),
            (Some(pool), _) if pools.contains(&folded(pool)) => folded(pool),
            (Some(pool), _) => {
                return Err(format!("the policy has no pool {}; it has {}", Shown(pool), pools.join(", ")));
            }
            (None, [only]) => only.clone(),
            (None, _) => return Err(format!("[grants] needs the `pool` of this hardware: {}", pools.join(" or "))),
        };
        let cpu_factor = grants.and_then(|grants| grants.cpu_factor);
        if cpu_factor.is_none() && !is_core_hours(policy.unit_of(&pool)) {
            return Err(format!(
                "the policy counts in {}, so [grants] needs a `cpu_factor`: the cores that deliver one of them in an hour",
                Shown(policy.unit_of(&pool))
            ));
        }
        let cpu_factor = Factor::or_one(cpu_factor);
        let mut books = Books::new(policy);
        for name in accounts {
            books.open_account(name);
        }
        Ok(Self { books, pool, cpu_factor })
    }

    /// A page may be passed on, so the policy's file is named without its folder.
    pub fn policy_name(&self) -> String {
        file_name(&self.books.policy().path)
    }

    pub fn unit(&self) -> &str {
        self.books.policy().unit_of(&self.pool)
    }

    /// A child spends its parent's grant as well as its own, so only the topmost grants add up.
    pub fn promised(&self, days: &RangeInclusive<Date>) -> Amount {
        let is_topmost = |budget: &&Budget| self.books.chain(Spender::owner_of(budget)).nth(1).is_none();
        let budgets = self.books.account_budgets().map(|(_, budget)| budget);
        let own = budgets.filter(|budget| budget.pool == self.pool).filter(is_topmost);
        own.map(|budget| budget.promised(days)).sum()
    }

    /// Returns the capacity that the quotas of `days` would keep busy.
    pub fn average_need(&self, days: &RangeInclusive<Date>) -> f64 {
        let hours = days.end().duration_since(*days.start()).as_hours() + 24;
        self.promised(days).units() / hours as f64 * self.cpu_factor
    }
}
