//! Sums the use by any of account, user, pool, month and day.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Error, Listing, Paging, Records, Report, Viewer, Window};
use crate::billing::Amount;
use crate::job::Name;
use crate::ledger::{DayTotal, Sums};
use crate::policy::Policy;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// What to sum by
    #[arg(long, value_delimiter = ',', default_value = "account", ignore_case = true)]
    #[serde(serialize_with = "write_list", deserialize_with = "read_list")]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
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
    #[serde(flatten, deserialize_with = "read_key")]
    pub key: BTreeMap<By, Name>,
    /// The number of runs that ended.
    pub runs: i64,
    /// This includes what running jobs have used so far.
    pub charged: Amount,
    pub refunded: Amount,
    pub adjusted: Amount,
    pub used: Amount,
    /// The part of `used` that is this cluster's.
    pub used_locally: Amount,
}

fn write_list<S: Serializer>(list: &[By], out: S) -> Result<S::Ok, S::Error> {
    let words: Vec<String> = list.iter().filter_map(|by| Some(by.to_possible_value()?.get_name().into())).collect();
    out.serialize_str(&words.join(","))
}

fn read_list<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<By>, D::Error> {
    let list: Result<_, _> = String::deserialize(source)?.split(',').map(|word| By::from_str(word, true)).collect();
    list.map_err(|_| serde::de::Error::custom("`by` takes account, user, pool, month or day, with commas between"))
}

/// A newer server may send more fields.
fn read_key<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeMap<By, Name>, D::Error> {
    let fields = BTreeMap::<String, serde_json::Value>::deserialize(source)?;
    Ok(fields
        .iter()
        .filter_map(|(name, value)| Some((By::from_str(name, false).ok()?, value.as_str()?.into())))
        .collect())
}

impl By {
    fn of(self, total: &DayTotal, policy: &Policy, viewer: &Viewer) -> Name {
        match self {
            Self::Account => viewer.account_shown(policy, &total.payer.account),
            Self::User => viewer.user_shown(policy, &total.payer),
            Self::Pool => total.payer.pool.clone(),
            Self::Month => total.day.strftime("%Y-%m").to_string().into(),
            Self::Day => total.day.to_string().into(),
        }
    }
}

impl Query {
    /// Lists each column of `by` once. If none is named, the use is summed by account.
    pub fn columns(&self) -> Vec<By> {
        let mut named = BTreeSet::new();
        let columns: Vec<By> = self.by.iter().copied().filter(|by| named.insert(*by)).collect();
        if columns.is_empty() { vec![By::Account] } else { columns }
    }
}

impl Listing for Query {
    const ROUTE: &str = "report";
    type Row = Row;

    fn page(&self, records: Records<'_>, viewer: &Viewer, paging: &Paging) -> Result<Report<Vec<Row>>, Error> {
        let columns = self.columns();
        paging.select_page(report(records, viewer, self, &columns)?, |row| {
            columns.iter().map(|by| &row.key[by]).collect()
        })
    }
}

fn report(records: Records<'_>, viewer: &Viewer, query: &Query, columns: &[By]) -> Result<Report<Vec<Row>>, Error> {
    let (policy, days) = (records.policy, query.window.days()?);
    let account = query.account.as_deref().map(|typed| viewer.account(records, typed)).transpose()?;
    if let Some(user) = &query.user {
        viewer.may_ask_about(records, user, account.as_deref())?;
    }
    let accounts = match account {
        Some(account) => Some([account].into()),
        None => viewer.accounts(records)?,
    };
    let pool = query.pool.as_deref().map(|typed| records.pool(typed)).transpose()?;
    let view = records.view_of_use(query.at.as_deref(), accounts.as_ref())?;
    let is_wanted = |DayTotal { payer, day, .. }: &&DayTotal| {
        days.contains(day)
            && query
                .user
                .as_ref()
                .is_none_or(|user| payer.user == user && viewer.sees_entries(policy, &payer.account, user))
            && pool.as_ref().is_none_or(|pool| payer.pool == pool)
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
            let (all, local) =
                groups.entry(columns.iter().map(|by| by.of(total, policy, viewer)).collect()).or_default();
            *all += sums;
            *local += if total.origin.is_empty() { used(sums) } else { Amount::ZERO };
        }
    }
    let row = |(key, (sums, used_locally)): (Vec<Name>, (Sums, Amount))| {
        let Sums { charged, refunded, adjusted, runs } = sums;
        Row {
            key: columns.iter().copied().zip(key).collect(),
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
