//! The balance file that Open OnDemand reads, with what each user can spend in each project.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Error, Records, Report, Viewer};
use crate::billing::Amount;
use crate::books::{Grants, Spender};
use crate::job::{Name, UnixTime};

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Only this pool; needed if the pools have different units
    #[arg(long)]
    pub pool: Option<String>,
}

impl Query {
    pub const ROUTE: &str = "export/ondemand";
}

#[derive(Serialize, Deserialize)]
pub struct BalanceFile {
    version: u32,
    timestamp: UnixTime,
    config: Config,
    balances: Vec<Balance>,
}

#[derive(Serialize, Deserialize)]
struct Config {
    unit: String,
    project_type: String,
}

#[derive(Serialize, Deserialize)]
struct Balance {
    user: Name,
    project: Name,
    value: Amount,
}

pub fn report(records: Records<'_>, viewer: &Viewer, query: &Query) -> Result<Report<BalanceFile>, Error> {
    let policy = records.policy;
    let (pools, unit) = match query.pool.as_deref().map(|typed| records.pool(typed)).transpose()? {
        Some(pool) => (vec![pool.clone()], policy.unit_of(&pool)),
        None => {
            let unit = policy.common_unit().ok_or_else(|| Error::PoolNeeded { known: policy.tariffs.pools() })?;
            (policy.tariffs.pools(), unit)
        }
    };
    let view = records.balances(None, viewer.accounts(records)?.as_ref(), Grants::Live)?;
    let memberships: BTreeSet<(Name, Name)> = records.memberships(&view)?;
    let (books, mut balances) = (view.books(), Vec::new());
    for (project, user) in memberships.into_iter().filter(|(account, user)| viewer.sees_entries(policy, account, user))
    {
        let in_pool = |pool: &Name| {
            books.spendable(
                Spender { user: &user, ..Spender::account(&policy.accounts, &project, pool) },
                view.moment.day,
            )
        };
        if let Some(value) = pools.iter().filter_map(in_pool).reduce(|one, other| one + other) {
            balances.push(Balance { user, project, value: value.rounded() });
        }
    }
    let config = Config { unit: unit.into(), project_type: "project".into() };
    Ok(records.report(BalanceFile { version: 1, timestamp: view.moment.time, config, balances }, Some(&view)))
}
