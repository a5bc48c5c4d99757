//! The policy and the ledger that every report is made from.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::civil::Date;

use super::error::Error;
use super::prospect::days_of_pace;
use super::report::{Report, staleness};
use crate::books::{Extent, Grants};
use crate::calendar::{BareDate, Moment};
use crate::input::nearest;
use crate::job::{Name, folded};
use crate::ledger::{self, Ledger, View};
use crate::policy::{AccountId, Policy, UserCap, check_account_name};

#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub policy: &'a Arc<Policy>,
    pub ledger: &'a Ledger,
}

impl Records<'_> {
    /// Reads the option `--at`.
    pub fn moment(&self, at: Option<&str>) -> Result<Option<Moment>, Error> {
        Ok(at.map(|text| self.policy.calendar.parse(text, BareDate::EndOfDay)).transpose()?)
    }

    /// The day of `at`, or today.
    pub fn day(&self, at: Option<Moment>) -> Date {
        at.unwrap_or_else(|| self.policy.calendar.now()).day
    }

    /// Reads enough for the balances and the forecasts of `accounts`. `None` means every account.
    pub fn balances(&self, at: Option<&str>, accounts: Option<&BTreeSet<Name>>, grants: Grants) -> Result<View, Error> {
        let at = self.moment(at)?;
        Ok(self.view(at, accounts, Extent::from(*days_of_pace(self.day(at)).start(), grants))?)
    }

    /// Reads the use of `accounts` and of those that are or have been below them. If the extent has grants, it also reads
    /// all that shares a grant with them.
    pub fn view(&self, at: Option<Moment>, accounts: Option<&BTreeSet<Name>>, extent: Extent) -> ledger::Result<View> {
        let top = |account: &Name| match extent.grants {
            Grants::None => account.clone(),
            Grants::Live | Grants::All => self.policy.accounts.highest_funder(account).into(),
        };
        let names =
            accounts.map(|accounts| self.ledger.names_counting_for(self.policy, &accounts.iter().map(top).collect()));
        self.ledger.view(self.policy, at, names.transpose()?.as_deref(), extent)
    }

    /// Returns the account's own name for a name or an alias. A name that is known nowhere is probably mistyped, so it
    /// is an error and not an account without use.
    pub fn account(&self, typed: &str) -> Result<Name, Error> {
        let (accounts, name) = (&self.policy.accounts, folded(typed));
        let has_default_grants = accounts.get(AccountId::UNLISTED).has_default_grants;
        let is_known = accounts.is_listed(&name)
            || self.ledger.accounts()?.contains(&name)
            || self.ledger.roster()?.associations.iter().any(|association| association.account == name);
        // Without a list of Slurm's accounts, any name may be one that has the default grants.
        let may_be_known =
            has_default_grants && check_account_name(typed).is_ok() && !self.ledger.has_associations()?;
        if !is_known && !may_be_known {
            let nearest = nearest(typed, accounts.names().map(Name::as_str)).map(Name::from);
            return Err(Error::UnknownAccount { typed: typed.into(), nearest });
        }
        Ok(accounts.canonical(&name).into())
    }

    pub fn pool(&self, typed: &str) -> Result<Name, Error> {
        let (known, pool) = (self.policy.tariffs.pools(), folded(typed));
        if !known.is_empty() && !known.contains(&pool) {
            return Err(Error::UnknownPool { typed: typed.into(), known });
        }
        Ok(pool)
    }

    /// Wraps `data` in a report, with a note for each figure of `view` that is out of date.
    pub fn report<T>(&self, data: T, view: Option<&View>) -> Report<T> {
        let policy = self.policy;
        let unit = policy.common_unit().unwrap_or(&policy.site_unit);
        let units = policy.tariffs.pools().into_iter().map(|pool| (pool.clone(), policy.unit_of(&pool).to_owned()));
        let units = units.filter(|(_, own)| own != unit).collect();
        Report { data, unit: unit.into(), units, notes: view.map(staleness).unwrap_or_default(), next: None }
    }

    /// Lists each account of the view with each user who has ever used it, or holds funds in it.
    fn spenders(&self, view: &View) -> ledger::Result<BTreeSet<(Name, Name)>> {
        let payers = view.totals.iter().map(|total| &total.payer).chain(view.holds.iter().map(|row| &row.payer));
        let mut all: BTreeSet<(Name, Name)> = payers.map(|payer| (payer.account.clone(), payer.user.clone())).collect();
        for account in view.accounts.clone().map_or_else(|| self.ledger.accounts(), Ok)? {
            all.extend(
                self.ledger.users_of(&account, view.moment.day)?.into_iter().map(|user| (account.clone(), user)),
            );
        }
        Ok(all)
    }

    /// Lists each account with each of its members. Without Slurm's associations, those are the users who have used it,
    /// or whom it names.
    pub fn memberships(&self, view: &View) -> Result<BTreeSet<(Name, Name)>, Error> {
        let associations = self.ledger.roster()?.associations;
        if !associations.is_empty() {
            return Ok(associations.into_iter().map(|one| (folded(&one.account), one.user)).collect());
        }
        let spenders = self.spenders(view)?;
        let mut all: BTreeSet<(&Name, &Name)> = spenders.iter().map(|(account, user)| (account, user)).collect();
        for (_, account) in self.policy.accounts.iter().skip(1) {
            all.extend(
                account
                    .managers
                    .iter()
                    .chain(account.caps.iter().map(|cap| &cap.user))
                    .map(|user| (&account.name, user)),
            );
        }
        let is_one_user = |(_, user): &(&Name, &Name)| !user.is_empty() && *user != UserCap::EVERYBODY;
        Ok(all.into_iter().filter(is_one_user).map(|(account, user)| (account.clone(), user.clone())).collect())
    }
}
