//! Who may see what. Members see their accounts' totals and their own entries; managers see their accounts whole.

use std::collections::BTreeSet;

use super::{Error, Records};
use crate::billing::Payer;
use crate::job::{Name, folded};
use crate::policy::Policy;

/// Stands for the users whom a member may not tell apart.
const OTHERS: &str = "(others)";

pub enum Viewer {
    /// Also whoever can read the ledger's file.
    Admin,
    User {
        name: Name,
        /// The accounts of their associations, by their own names and not by aliases.
        member_of: BTreeSet<Name>,
    },
}

impl Viewer {
    /// An admin asks as nobody in particular.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Admin => None,
            Self::User { name, .. } => Some(name),
        }
    }

    pub fn is(&self, user: &str) -> bool {
        self.name() == Some(user)
    }

    /// A parent's manager manages its children.
    pub fn manages(&self, policy: &Policy, account: &str) -> bool {
        let Self::User { name, .. } = self else { return true };
        let accounts = &policy.accounts;
        accounts.lineage(accounts.id(account)).any(|id| accounts.get(id).managers.contains(name))
    }

    fn sees(&self, policy: &Policy, account: &str) -> bool {
        matches!(self, Self::User { member_of, .. } if member_of.contains(policy.accounts.canonical(account)))
            || self.manages(policy, account)
    }

    pub fn sees_entries(&self, policy: &Policy, account: &str, user: &str) -> bool {
        self.is(user) || self.manages(policy, account)
    }

    /// Lists the accounts that the viewer is a member or a manager of. `None` means every account.
    pub fn accounts(&self, Records { policy, ledger }: Records<'_>) -> Result<Option<BTreeSet<Name>>, Error> {
        let Self::User { member_of, .. } = self else { return Ok(None) };
        let managed = policy.accounts.names().filter(|name| self.manages(policy, name));
        let mut accounts: BTreeSet<Name> = managed.map(|name| policy.accounts.canonical(name).into()).collect();
        if self.manages(policy, "*") {
            accounts.extend(ledger.accounts_in_use()?.into_iter().filter(|name| !policy.accounts.is_listed(name)));
        }
        accounts.extend(member_of.iter().cloned());
        Ok(Some(accounts))
    }

    /// The account's own name. A stranger does not learn whether it exists, or what is spelt like it.
    pub fn account(&self, records: Records<'_>, typed: &str) -> Result<Name, Error> {
        let name = folded(typed);
        match self {
            Self::Admin => records.account(typed),
            _ if self.sees(records.policy, &name) => Ok(records.policy.accounts.canonical(&name).into()),
            _ => Err(Error::NotMember { typed: typed.into() }),
        }
    }

    /// The balance of a parent is also for those whose jobs its grant pays for or limits.
    pub fn account_or_funder(&self, records: Records<'_>, typed: &str) -> Result<Name, Error> {
        self.account(records, typed).or_else(|error| {
            let (accounts, name) = (&records.policy.accounts, folded(typed));
            let funder = accounts.get(accounts.id(&name));
            let own = self.accounts(records)?.unwrap_or_default();
            let funds_viewer = !funder.grants.is_empty() && own.iter().any(|own| accounts.counts_for(own, &name));
            if funds_viewer { Ok(funder.name.clone()) } else { Err(error) }
        })
    }

    /// Whether a query may single out `user`, in `account` or in any.
    pub fn may_ask_about(&self, records: Records<'_>, user: &str, account: Option<&str>) -> Result<(), Error> {
        if self.is(user) {
            return Ok(());
        }
        let manages = |account: &str| self.manages(records.policy, account);
        let is_manager = match account {
            Some(account) => manages(account),
            None => self.accounts(records)?.is_none_or(|own| own.iter().any(|account| manages(account))),
        };
        if is_manager { Ok(()) } else { Err(Error::NotManager { user: user.into() }) }
    }

    /// A child that is not the viewer's counts as the parent that is.
    pub fn account_shown(&self, policy: &Policy, account: &str) -> Name {
        policy.accounts.counted_in(account).find(|name| self.sees(policy, name)).unwrap_or(OTHERS).into()
    }

    /// An entry of the account's own has no user.
    pub fn user_shown(&self, policy: &Policy, Payer { account, user, .. }: &Payer) -> Name {
        if user.is_empty() || self.sees_entries(policy, account, user) { user.clone() } else { OTHERS.into() }
    }
}
