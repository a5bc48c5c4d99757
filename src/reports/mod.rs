//! Answers from the policy and the ledger, as data. How they are shown is the caller's business.

pub mod balance;
pub mod diff;
pub mod examples;
pub mod quote;
pub mod saldo;
pub mod statement;
pub mod status;
pub mod totals;
mod window;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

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

    /// The books as far as they bear on `account`, or whole.
    pub fn view(&self, at: Option<&str>, account: Option<&str>) -> Result<View, Error> {
        let family = account.and_then(|account| self.policy.accounts.family(account));
        Ok(self.ledger.view(self.policy, self.moment(at)?, family.as_deref())?)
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
        let calendar = &self.policy.calendar;
        let silent =
            view.and_then(|view| view.controller.as_ref()).filter(|status| status.is_stale(calendar.now().time));
        let notes = silent.map(|status| {
            format!(
                "the controller was last heard from at {}, so holds and running jobs are stale",
                calendar.written(status.heartbeat)
            )
        });
        Report { data, unit: self.policy.unit.clone(), notes: notes.into_iter().collect() }
    }
}
