//! Who may see what. Members see their accounts' totals and their own entries; managers see their accounts whole.

use std::collections::BTreeSet;

use super::{Error, Records};
use crate::billing::Payer;
use crate::job::{Name, Shown, folded};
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

    /// Nothing stands for all.
    pub fn accounts(&self, policy: &Policy) -> Option<BTreeSet<Name>> {
        let Self::User { member_of, .. } = self else { return None };
        let named = policy.accounts.names().map(|(name, _)| name);
        let managed =
            named.filter(|name| self.manages(policy, name)).map(|name| policy.accounts.canonical(name).into());
        Some(managed.chain(member_of.iter().cloned()).collect())
    }

    /// The account's own name. A stranger does not learn whether it exists, or what is spelt like it.
    pub fn account(&self, records: Records<'_>, typed: &str) -> Result<Name, Error> {
        let name = folded(typed);
        match self {
            Self::Admin => records.account(typed),
            _ if self.sees(records.policy, &name) => Ok(records.policy.accounts.canonical(&name).into()),
            _ => Err(Error::Forbidden(format!(
                "you are not a member or a manager of an account called {}",
                Shown(typed)
            ))),
        }
    }

    /// The balance of a parent is also for those whose jobs its grant pays for or limits.
    pub fn account_or_funder(&self, records: Records<'_>, typed: &str) -> Result<Name, Error> {
        self.account(records, typed).or_else(|error| {
            let (policy, name) = (records.policy, folded(typed));
            let (accounts, own) = (&policy.accounts, self.accounts(policy).unwrap_or_default());
            let mut above = own.iter().flat_map(|own| accounts.lineage(accounts.id(own))).map(|id| accounts.get(id));
            let funder = above.find(|parent| !parent.grants.is_empty() && parent.name == accounts.canonical(&name));
            funder.map(|parent| parent.name.clone()).ok_or(error)
        })
    }

    /// Whether a query may single out `user`, in `account` or in any.
    pub fn may_ask_about(&self, policy: &Policy, user: &str, account: Option<&str>) -> Result<(), Error> {
        let is_manager = || match account {
            Some(account) => self.manages(policy, account),
            None => self.accounts(policy).is_none_or(|own| own.iter().any(|account| self.manages(policy, account))),
        };
        if self.is(user) || is_manager() {
            return Ok(());
        }
        Err(Error::Forbidden(format!("only an account's managers may ask about another user, such as {}", Shown(user))))
    }

    /// A child that is not the viewer's counts as the parent that is.
    pub fn account_shown(&self, policy: &Policy, account: &str) -> Name {
        let accounts = &policy.accounts;
        let above = accounts.lineage(accounts.id(account)).skip(1).map(|id| accounts.get(id).name.as_str());
        [accounts.canonical(account)]
            .into_iter()
            .chain(above)
            .find(|name| self.sees(policy, name))
            .unwrap_or(OTHERS)
            .into()
    }

    /// An entry of the account's own has no user.
    pub fn user_shown(&self, policy: &Policy, Payer { account, user, .. }: &Payer) -> Name {
        if user.is_empty() || self.sees_entries(policy, account, user) { user.clone() } else { OTHERS.into() }
    }
}
