//! Reads, in one transaction, what has changed in the ledger since the bookkeeper last looked.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::civil::Date;

use super::usage::Usage;
use crate::books::{Extent, Grants, Spans};
use crate::job::{AccountTree, Name};
use crate::ledger::{self, DayTotal, HoldRow, Ledger};
use crate::policy::Policy;
use crate::policy::decisions::Decisions;

/// Makes the policy in force from the ledger's decisions, and from its tree of accounts if it has been opened anew.
pub type InForce<'a> = &'a mut dyn FnMut(&Arc<Decisions>, Option<AccountTree>) -> Arc<Policy>;

#[derive(Clone, Copy)]
pub struct Versions {
    /// A restore changes it.
    generation: i64,
    /// Each change of the totals raises it.
    revision: i64,
    /// Any write by another process changes it.
    data: i64,
}

/// The usage has this month by the day. Before that, it has the sums that the live grants of this policy need.
pub struct Basis {
    policy: Arc<Policy>,
    extent: Extent,
}

impl Basis {
    /// It is false if the clock has been set back.
    pub fn has_reached(&self, today: Date) -> bool {
        self.extent.first_day() <= today
    }

    /// Lists those of `accounts` for which `policy` needs other sums.
    pub fn outdated_under<'a>(
        &self,
        policy: &Arc<Policy>,
        accounts: impl Iterator<Item = &'a Name>,
    ) -> impl Iterator<Item = &'a Name> {
        let accounts = Some(accounts).filter(|_| !Arc::ptr_eq(&self.policy, policy)).into_iter().flatten();
        accounts.filter(|name| Spans::of(&self.policy, name, self.extent) != Spans::of(policy, name, self.extent))
    }

    fn totals_of(&self, ledger: &Ledger, account: &Name) -> ledger::Result<Vec<DayTotal>> {
        ledger.totals_of(&self.policy, account, self.extent)
    }
}

/// What the bookkeeper has read before.
pub struct Known<'a> {
    /// `None` means that this ledger has not been read yet.
    pub versions: Option<Versions>,
    pub basis: Option<&'a Basis>,
    pub usage: &'a Usage,
    pub decisions: &'a Arc<Decisions>,
}

/// All is read before any of it is kept, so that a failure leaves the usage as the books know it.
pub struct News {
    pub versions: Versions,
    pub basis: Basis,
    pub totals: Totals,
    /// `None` means that they have not changed.
    pub holds: Option<Vec<HoldRow>>,
    pub decisions: Arc<Decisions>,
}

pub enum Totals {
    /// All is also read again in each new month, so that the days do not pile up.
    Whole { usage: Usage, is_reopened: bool },
    /// An account whose earlier sums have changed comes with all its totals.
    Changed { days: Vec<DayTotal>, accounts: Vec<(Name, Vec<DayTotal>)> },
}

impl News {
    pub fn read(ledger: &Ledger, known: &Known<'_>, today: Date, in_force: InForce<'_>) -> ledger::Result<Self> {
        let now =
            Versions { generation: ledger.generation()?, revision: ledger.revision()?, data: ledger.data_version()? };
        let before =
            known.versions.filter(|before| before.generation == now.generation && before.revision <= now.revision);
        let decisions = ledger.decisions(known.decisions)?;
        let tree = before.is_none().then(|| ledger.account_tree()).transpose()?;
        let basis = Basis { policy: in_force(&decisions, tree), extent: Extent::from(today, Grants::Live) };

        let Some((before, old_basis)) = before.zip(known.basis).filter(|(_, old)| old.extent == basis.extent) else {
            let mut usage = Usage::default();
            for account in ledger.accounts()? {
                let totals = basis.totals_of(ledger, &account)?;
                usage.set_account(account, &totals);
            }
            let totals = Totals::Whole { usage, is_reopened: before.is_none() };
            return Ok(Self { versions: now, basis, totals, holds: Some(ledger.holds()?), decisions });
        };
        let mut outdated: BTreeSet<Name> =
            old_basis.outdated_under(&basis.policy, known.usage.accounts()).cloned().collect();
        let mut days = Vec::new();
        if before.revision < now.revision {
            ledger.totals_after(before.revision, |total| match total.day < basis.extent.first_day() {
                true => _ = outdated.insert(total.payer.account),
                false => days.push(total),
            })?;
        }
        days.retain(|total| !outdated.contains(&total.payer.account));
        let with_totals = |account: Name| basis.totals_of(ledger, &account).map(|totals| (account, totals));
        let accounts = outdated.into_iter().map(with_totals).collect::<ledger::Result<_>>()?;
        let holds = (before.data != now.data).then(|| ledger.holds()).transpose()?;
        Ok(Self { versions: now, basis, totals: Totals::Changed { days, accounts }, holds, decisions })
    }
}
