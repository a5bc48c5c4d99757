//! Sums the use by any of account, user, pool, grant, month, day, state, partition and QOS.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use compact_str::format_compact;
use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::lines::{Detail, lines};
use super::{Error, Listing, Paging, Records, Report, Viewer, Window};
use crate::billing::{Amount, Money, UnitSums};
use crate::books::{Extent, Grants};
use crate::job::{Name, folded};
use crate::ledger::{Figures, Heading, LineKey, Lines, Sums, View};
use crate::policy::Policy;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// What to sum by
    #[arg(long, value_delimiter = ',', default_value = "account", ignore_case = true)]
    #[serde(serialize_with = "write_list", deserialize_with = "read_list")]
    pub by: Vec<By>,
    /// Only these accounts, with commas between them. Their aliases and children count too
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
    Grant,
    Month,
    Day,
    State,
    Partition,
    Qos,
}

/// Adjustments and other clusters' use have no state, partition or QOS here.
const NO_RUN: &str = "(other)";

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
    /// An older server sends none.
    #[serde(default)]
    pub unit: Name,
    /// What `used` costs, where its pool has a price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub money: Option<Money>,
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    pub currency: Name,
}

fn write_list<S: Serializer>(list: &[By], out: S) -> Result<S::Ok, S::Error> {
    let words: Vec<String> = list.iter().filter_map(|by| Some(by.to_possible_value()?.get_name().into())).collect();
    out.serialize_str(&words.join(","))
}

fn read_list<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<By>, D::Error> {
    let list: Result<_, _> = String::deserialize(source)?.split(',').map(|word| By::from_str(word, true)).collect();
    list.map_err(|_| {
        serde::de::Error::custom(
            "`by` takes account, user, pool, grant, month, day, state, partition or qos, with commas between",
        )
    })
}

/// A newer server may send more fields.
fn read_key<'de, D: Deserializer<'de>>(source: D) -> Result<BTreeMap<By, Name>, D::Error> {
    let fields = BTreeMap::<String, serde_json::Value>::deserialize(source)?;
    Ok(fields
        .iter()
        .filter_map(|(name, value)| Some((By::from_str(name, false).ok()?, value.as_str()?.into())))
        .collect())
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
        let (lines, view) = self.lines(records, viewer)?;
        let mut columns = self.columns();
        let units: BTreeSet<&String> = lines.iter().map(|(heading, _)| &heading.unit).collect();
        if units.len() > 1 && !columns.contains(&By::Pool) {
            columns.push(By::Pool);
        }
        let rows = sum_up(lines.iter(), &columns, records.policy, viewer);
        paging.select_page(records.report(rows, view.as_ref()), |row| columns.iter().map(|by| &row.key[by]).collect())
    }
}

type Headed = Vec<(Heading, Lines)>;

impl Query {
    /// Reads the lines that the query asks for. The view is read only if some of its days are open.
    pub fn lines(&self, records: Records<'_>, viewer: &Viewer) -> Result<(Headed, Option<View>), Error> {
        let (Records { policy, ledger }, at) = (records, records.moment(self.at.as_deref())?);
        let asked = self.window.days(&policy.calendar)?;
        let (first_day, last_day) = (*asked.start(), at.map_or(*asked.end(), |at| at.day.min(*asked.end())));
        let first_open_day = policy.decisions().closed.map_or(Date::MIN, |closed| closed.first_open_day);
        let closed = if first_day < first_open_day { ledger.closed_headings()? } else { Vec::new() };

        // A closed month knows an account by the name that it had then, even if the policy no longer does.
        let is_old_name = |name: &Name| closed.iter().any(|(_, old)| old.accounts.contains(name));
        let (mut named, mut old_names) = (BTreeSet::new(), BTreeSet::new());
        for typed in self.account.iter().flat_map(|list| super::items(list)) {
            let old_name = Some(folded(typed)).filter(is_old_name);
            let account = match (viewer.account(records, typed), &old_name) {
                (Err(Error::UnknownAccount { .. }), Some(name)) => name.clone(),
                (account, _) => account?,
            };
            let is_alias = |name: &&Name| policy.accounts.canonical(name) == account;
            match old_name {
                Some(name) => _ = old_names.insert(name),
                None => old_names.extend(policy.accounts.names().filter(is_alias).cloned()),
            }
            named.insert(account);
        }
        let named = Some(named).filter(|named| !named.is_empty());
        if let Some(user) = &self.user {
            viewer.may_ask_about_in(records, user, named.as_ref())?;
        }
        let old_accounts = named.is_some().then_some(old_names);
        let accounts = named.map_or_else(|| viewer.accounts(records), |named| Ok(Some(named)))?;
        let old_pool = self.pool.as_deref().map(folded).filter(|pool| closed.iter().any(|(_, old)| old.pool == pool));
        let pool = old_pool.map(Ok).or(self.pool.as_deref().map(|typed| records.pool(typed))).transpose()?;
        let is_wanted = |heading: &Heading, accounts: Option<&BTreeSet<Name>>| {
            pool.as_ref().is_none_or(|pool| heading.pool == pool)
                && accounts.is_none_or(|wanted| heading.accounts.iter().any(|account| wanted.contains(account)))
        };

        let mut all = Vec::new();
        for (id, heading) in
            closed.into_iter().filter(|(_, old)| is_wanted(old, old_accounts.as_ref().or(accounts.as_ref())))
        {
            let closed_days = first_day..=last_day.min(first_open_day.saturating_sub(1.day()));
            all.push((heading, ledger.closed_lines(id, &closed_days)?));
        }
        let (open_days, by_grant) = (first_day.max(first_open_day)..=last_day, self.by.contains(&By::Grant));
        let grants = if by_grant { Grants::Live } else { Grants::None };
        let extent = Extent::from(*open_days.start(), grants).up_to(last_day.last_of_month());
        let view = (!open_days.is_empty()).then(|| records.view(at, accounts.as_ref(), extent)).transpose()?;
        if let Some(view) = &view {
            let by_kind = self.by.iter().any(|by| matches!(by, By::State | By::Partition | By::Qos));
            let open = lines(view, ledger, &open_days, Detail { by_grant, by_kind })?;
            all.extend(open.into_iter().filter(|(heading, _)| is_wanted(heading, accounts.as_ref())));
        }
        if let Some(user) = &self.user {
            for (heading, lines) in &mut all {
                let may_see = viewer.is(user) || is_manager(viewer, policy, heading);
                lines.retain(|key, _| key.user == user && may_see);
            }
        }
        all.retain(|(_, lines)| !lines.is_empty());
        Ok((all, view))
    }
}

fn is_manager(viewer: &Viewer, policy: &Policy, heading: &Heading) -> bool {
    heading.accounts.iter().any(|account| viewer.manages(policy, account))
}

/// Lines in unlike units or currencies are never in one row, even if a pool's unit has changed since a closed month.
pub fn sum_up<'a>(
    all: impl Iterator<Item = &'a (Heading, Lines)> + Clone,
    columns: &[By],
    policy: &Policy,
    viewer: &Viewer,
) -> Vec<Row> {
    let mut groups: BTreeMap<(Vec<Name>, &str, Option<&str>), Figures> = BTreeMap::new();
    let priced = || all.clone().filter(|(_, lines)| lines.values().any(|figures| figures.money.is_some()));
    let usual_currency = priced().find_map(|(heading, _)| heading.currency.as_deref());
    for (heading, lines) in all {
        let (account, is_manager) =
            (viewer.account_shown(policy, &heading.accounts), is_manager(viewer, policy, heading));
        for (LineKey { user, day, kind }, figures) in lines {
            let of_run = |name: &Name| if name.is_empty() { NO_RUN.into() } else { name.clone() };
            let value = |by: &By| match by {
                By::Account => account.clone(),
                By::User => viewer.user_shown(user, is_manager),
                By::Pool => heading.pool.clone(),
                By::Grant => heading.grant.clone(),
                By::Month => format_compact!("{}", day.strftime("%Y-%m")),
                By::Day => format_compact!("{day}"),
                By::State => of_run(&kind.state),
                By::Partition => of_run(&kind.partition),
                By::Qos => of_run(&kind.qos),
            };
            let currency = heading.currency.as_deref().filter(|_| figures.money.is_some()).or(usual_currency);
            *groups.entry((columns.iter().map(value).collect(), &heading.unit, currency)).or_default() += *figures;
        }
    }
    let row = |((key, unit, currency), figures): ((Vec<Name>, &str, Option<&str>), Figures)| {
        let Figures { sums: sums @ Sums { charged, refunded, adjusted, runs }, used_locally, money } = figures;
        Row {
            key: columns.iter().copied().zip(key).collect(),
            runs,
            charged,
            refunded,
            adjusted,
            used: sums.net(),
            used_locally,
            unit: unit.into(),
            money,
            currency: currency.filter(|_| money.is_some()).unwrap_or("").into(),
        }
    };
    groups.into_iter().map(row).collect()
}

/// Says what the rows add up to, such as "12 core-hours and 3 GPU-hours, which cost 4.20 EUR".
pub fn total_in_words(report: &Report<Vec<Row>>) -> String {
    let unit_of = |row: &'_ Row| if row.unit.is_empty() { report.unit.clone() } else { row.unit.to_string() };
    let (mut used, mut money) = (UnitSums::default(), BTreeMap::<&Name, Money>::new());
    for row in &report.data {
        used.add(&unit_of(row), row.used);
        if let Some(own) = row.money {
            let sum = money.entry(&row.currency).or_default();
            *sum = *sum + own;
        }
    }
    let sums: Vec<String> = money.iter().map(|(currency, sum)| format!("{sum} {currency}").trim_end().into()).collect();
    let cost = if sums.is_empty() { String::new() } else { format!(", which cost {}", sums.join(" and ")) };
    used.shown(&report.unit) + &cost
}
