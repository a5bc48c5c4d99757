//! Use, summed by any of account, user, pool, month and day.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Error, Records, Report, Window};
use crate::billing::Amount;
use crate::job::Name;
use crate::ledger::{DayTotal, Sums};
use crate::policy::Policy;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// What to sum by
    #[arg(long, value_delimiter = ',', default_value = "account", ignore_case = true)]
    pub by: Vec<By>,
    /// Only this account, with its aliases and its children
    #[arg(long, short = 'A')]
    pub account: Option<String>,
    /// Only this user
    #[arg(long, short)]
    pub user: Option<String>,
    /// Only this pool
    #[arg(long)]
    pub pool: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub window: Window,
    /// As of another moment; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    Account,
    User,
    Pool,
    Month,
    Day,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub key: BTreeMap<By, Name>,
    /// Those that ended.
    pub runs: i64,
    /// With what running jobs have accrued.
    pub charged: Amount,
    pub refunded: Amount,
    pub adjusted: Amount,
    pub used: Amount,
    /// The part of `used` that is this cluster's.
    pub used_locally: Amount,
}

impl By {
    fn of(self, total: &DayTotal, policy: &Policy) -> Name {
        match self {
            Self::Account => policy.accounts.canonical(&total.payer.account).into(),
            Self::User => total.payer.user.clone(),
            Self::Pool => total.payer.pool.clone(),
            Self::Month => total.day.strftime("%Y-%m").to_string().into(),
            Self::Day => total.day.to_string().into(),
        }
    }
}

pub fn report(records: Records<'_>, query: &Query) -> Result<Report<Vec<Row>>, Error> {
    let (policy, days) = (records.policy, query.window.days()?);
    let account = query.account.as_deref().map(|typed| records.account(typed)).transpose()?;
    let accounts = account.map(|account| policy.accounts.descendants(&account));
    let pool = query.pool.as_deref().map(|typed| records.pool(typed)).transpose()?;
    let view = records.ledger.view(policy, records.moment(query.at.as_deref())?, accounts.as_deref())?;
    let is_wanted = |total: &&DayTotal| {
        days.contains(&total.day)
            && query.user.as_ref().is_none_or(|user| total.payer.user == user)
            && pool.as_ref().is_none_or(|pool| total.payer.pool == pool)
    };
    let used = |sums: Sums| sums.charged - sums.refunded + sums.adjusted;
    let mut groups: BTreeMap<Vec<Name>, (Sums, Amount)> = BTreeMap::new();
    for total in view.totals.iter().filter(is_wanted) {
        let sums = if policy.since.is_some_and(|since| total.day < since) {
            Sums { adjusted: total.sums.adjusted, ..Sums::default() }
        } else {
            total.sums
        };
        if sums != Sums::default() {
            let (all, local) = groups.entry(query.by.iter().map(|by| by.of(total, policy)).collect()).or_default();
            *all += sums;
            *local += if total.origin.is_empty() { used(sums) } else { Amount::ZERO };
        }
    }
    let row = |(key, (sums, used_locally)): (Vec<Name>, (Sums, Amount))| {
        let Sums { charged, refunded, adjusted, runs } = sums;
        Row {
            key: query.by.iter().copied().zip(key).collect(),
            runs,
            charged,
            refunded,
            adjusted,
            used: used(sums),
            used_locally,
        }
    };
    Ok(records.report(groups.into_iter().map(row).collect(), Some(&view)))
}
