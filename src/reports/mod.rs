//! Answers from the policy and the ledger, as data. How they are shown is the caller's business.

pub mod balance;
pub mod diff;
pub mod examples;
pub mod outlook;
mod paging;
pub mod quote;
pub mod saldo;
pub mod statement;
pub mod status;
pub mod totals;
mod viewer;
mod window;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use paging::{Listing, Paging};
pub use viewer::Viewer;
pub use window::Window;

use crate::job::{Name, Shown, folded};
use crate::ledger::{self, Ledger, View};
use crate::policy::{AccountId, Moment, Policy, suggestion};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The question cannot be understood.
    #[error("{0}")]
    Query(String),
    /// It names something that neither the policy nor the ledger has.
    #[error("{0}")]
    Unknown(String),
    /// It asks about what is not the viewer's to see.
    #[error("{0}")]
    Forbidden(String),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
}

/// An answer, with what its reader should know.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report<T> {
    pub data: T,
    pub unit: String,
    /// Such as that the figures are stale.
    pub notes: Vec<String>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

/// What every report is made from.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub policy: &'a Arc<Policy>,
    pub ledger: &'a Ledger,
}

impl Records<'_> {
    pub fn moment(&self, at: Option<&str>) -> Result<Option<Moment>, Error> {
        at.map(|text| self.policy.calendar.parse(text, true)).transpose().map_err(Error::Query)
    }

    /// The books as far as they bear on `accounts`, or whole.
    pub fn view(&self, at: Option<&str>, accounts: Option<&BTreeSet<Name>>) -> Result<View, Error> {
        let mut families = accounts.map(|_| BTreeSet::new());
        for account in accounts.into_iter().flatten() {
            if let Some(names) = families.as_mut().filter(|names| !names.contains(account)) {
                match family(self.policy, account) {
                    Some(family) => names.extend(family),
                    None => families = None,
                }
            }
        }
        let names: Option<Vec<Name>> = families.map(Vec::from_iter);
        Ok(self.ledger.view(self.policy, self.moment(at)?, names.as_deref())?)
    }

    /// The account's own name. One that is nowhere known is more likely mistyped than idle.
    pub fn account(&self, typed: &str) -> Result<Name, Error> {
        let (accounts, name) = (&self.policy.accounts, folded(typed));
        let is_known = accounts.id(&name) != AccountId::UNLISTED
            || self.ledger.accounts()?.contains(&name)
            || self.ledger.roster()?.associations.iter().any(|association| association.account == name);
        match is_known {
            true => Ok(accounts.canonical(&name).into()),
            false => Err(Error::Unknown(format!(
                "there is no account {}{}",
                Shown(typed),
                suggestion(typed, accounts.names().map(|(name, _)| name.as_str()))
            ))),
        }
    }

    pub fn pool(&self, typed: &str) -> Result<Name, Error> {
        let pools = self.policy.tariffs.pools();
        Some(folded(typed))
            .filter(|pool| pools.contains(pool) || pools.is_empty())
            .ok_or_else(|| Error::Query(format!("there is no pool {}; there is {}", Shown(typed), pools.join(", "))))
    }

    pub fn report<T>(&self, data: T, view: Option<&View>) -> Report<T> {
        Report { data, unit: self.policy.unit.clone(), notes: view.map(staleness).unwrap_or_default(), next: None }
    }
}

/// The names whose use bears on the books of `account`: all below its highest funder. Nothing, if any name may.
fn family(policy: &Policy, account: &str) -> Option<Vec<Name>> {
    let accounts = &policy.accounts;
    let funders =
        accounts.lineage(accounts.id(account)).map(|id| accounts.get(id)).filter(|above| !above.grants.is_empty());
    let head = funders.last().map_or(account, |funder| &funder.name);
    let takes_unlisted = accounts.lineage(AccountId::UNLISTED).skip(1).any(|id| id == accounts.id(head));
    (!takes_unlisted).then(|| accounts.descendants(head))
}

/// Which of a view's figures are out of date.
pub fn staleness(View { policy, controller, peers, .. }: &View) -> Vec<String> {
    let (calendar, now) = (&policy.calendar, policy.calendar.now().time);
    let silent = controller.iter().filter(|status| status.is_stale(now)).map(|status| {
        format!(
            "the controller was last heard from at {}, so holds and running jobs are stale",
            calendar.written(status.heartbeat)
        )
    });
    let mut notes: Vec<String> = silent.collect();
    if let Some(sharing) = &policy.services.sharing {
        let why = if peers.is_cut_off { "; the shared database cannot be used" } else { "" };
        let stale = peers.list.iter().filter(|peer| !sharing.is_retired(&peer.name) && peers.is_stale(peer, now));
        notes.extend(stale.map(|peer| {
            format!(
                "the figures of cluster {} are stale: they are from {}{why}",
                peer.name,
                calendar.written(peer.heard)
            )
        }));
        notes.extend(peers.list.is_empty().then(|| {
            format!("the figures may be stale: grants are shared, but no other cluster has been heard from{why}")
        }));
    }
    notes
}
