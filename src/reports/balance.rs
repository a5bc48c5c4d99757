//! The balance report, which has a row for each grant.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize};

use super::prospect::Prospects;
use super::{Error, Listing, Paging, Records, Report, Viewer};
use crate::billing::{Amount, Payer};
use crate::books::{Books, Budget, Grants, Spender};
use crate::calendar::Moment;
use crate::job::Name;
use crate::ledger::{DayTotal, HoldRow, View};
use crate::policy::{AccountId, Every, Mode, Policy};

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Only these accounts, with commas between them
    #[arg(long, short = 'A')]
    pub account: Option<String>,
    /// Only this user's accounts, with any cap that they have
    #[arg(long, short)]
    pub user: Option<String>,
    /// Only this pool
    #[arg(long)]
    pub pool: Option<String>,
    /// As of another moment; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// Only the grants that are live
    #[arg(long, num_args = 0, default_missing_value = "true")]
    #[serde(deserialize_with = "read_flag")]
    pub live: Option<bool>,
}

/// In a query that is part of another, every parameter arrives as text.
fn read_flag<'de, D: Deserializer<'de>>(source: D) -> Result<Option<bool>, D::Error> {
    String::deserialize(source)?.parse().map(Some).map_err(|_| serde::de::Error::custom("`live` takes true or false"))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Live,
    NotStarted,
    Expired,
    /// The row is for use that no grant covers. It has no dates.
    #[default]
    Ungranted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub account: Name,
    pub pool: Name,
    /// For a grant with `every`, the dates and the figures are those of its current period.
    pub start: Option<Date>,
    pub end: Option<Date>,
    pub status: Status,
    /// This includes `carried` and `moved`.
    pub budget: Amount,
    pub overdraft: Amount,
    pub used: Amount,
    pub held: Amount,
    pub available: Amount,
    /// This grant's part of the period's quota. `quota_used` is what the grant has paid in the period.
    pub quota: Amount,
    pub quota_used: Amount,
    /// The quota of all the account's grants in the pool. The site factor follows from it and `account_quota_used`.
    pub account_quota: Amount,
    pub account_quota_used: Amount,
    pub site_factor: u32,
    /// The cap of the user who was asked about.
    pub cap: Option<Cap>,
    /// The parent that has the least available, if that is less than the account's live grants have.
    pub limited_by: Option<ParentLimit>,
    #[serde(flatten)]
    pub grant: GrantDetails,
}

/// An older server sends none of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GrantDetails {
    pub id: Option<Name>,
    pub note: Option<String>,
    pub every: Option<Every>,
    /// The first and the last day of all the grant's periods.
    pub grant_start: Option<Date>,
    pub grant_end: Option<Date>,
    /// What the period before has left to this one.
    pub carried: Amount,
    /// It is a copy of a grant for `account = "*"`.
    pub is_default: bool,
    /// What transfers have added to the period, which is negative if they have taken more.
    pub moved: Amount,
    /// The reason, while the account or one above it is suspended.
    pub suspended: Option<String>,
    pub mode: Mode,
    /// What an ended grant has left, which can no longer be spent.
    pub lapsed: Amount,
    /// This and the following are only for a live grant. They are of all the account's grants in the pool, under its parents
    /// and the cap of the user who was asked about.
    pub spendable: Option<Amount>,
    pub runs_out: Option<Date>,
    /// The forecast in words, such as "runs out on 2026-09-30".
    pub forecast: Option<String>,
    /// What the jobs use in a day.
    pub pace: Option<Amount>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParentLimit {
    pub account: Name,
    pub available: Amount,
}

impl ParentLimit {
    pub fn of(books: &Books, budget: &Budget, today: Date) -> Option<Self> {
        let available = |budget: &Budget| books.available(budget, today);
        let chain = books.chain(Spender::owner_of(budget));
        let tightest = chain.filter(|above| above.mode == Mode::Enforce).min_by_key(|above| available(above))?;
        let account = tightest.owner.clone();
        (budget.mode != Mode::Shadow && available(tightest) < available(budget))
            .then(|| Self { account, available: available(tightest) })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cap {
    pub limit: Amount,
    pub used: Amount,
    pub held: Amount,
}

/// Lists the accounts that Slurm, the policy or the ledger connects with `user`.
fn accounts_of(
    Records { policy, ledger }: Records<'_>,
    user: &str,
    at: Option<Moment>,
) -> Result<BTreeSet<Name>, Error> {
    let accounts = &policy.accounts;
    // Past use counts only if Slurm's associations are not known, because a user may have left a project.
    let own: Vec<Name> = match ledger.has_associations()? {
        true => ledger.roster_of(user)?.associations.into_iter().map(|association| association.account).collect(),
        false => ledger.accounts_used_by(user, at.map_or(Date::MAX, |moment| moment.day))?,
    };
    let named = accounts.iter().filter(|(_, account)| {
        account.managers.iter().chain(account.caps.iter().map(|cap| &cap.user)).any(|name| name == user)
    });
    Ok(own.iter().chain(named.map(|(_, account)| &account.name)).map(|name| accounts.canonical(name).into()).collect())
}

fn budget_rows(books: &Books, prospects: &Prospects<'_>, budget: &Budget, today: Date, user: &str) -> Vec<Row> {
    let (policy, standing) = (books.policy(), books.standing(budget, today));
    let owner = Spender::owner_of(budget);
    let cap = books.chain(Spender { user, ..owner }).find(|own| own.cap.is_some()).map(|own| {
        let funding = books.funding(own, today, None);
        Cap { limit: funding.standing.budget, used: funding.standing.used, held: funding.held.amount }
    });
    let blank = Row { account: budget.owner.clone(), pool: budget.pool.clone(), ..Row::default() };
    let limited_by = ParentLimit::of(books, budget, today);
    let (prospect, spendable) =
        (prospects.of(Spender { user, ..owner }), books.spendable(Spender { user, ..owner }, today));
    let (shares, ungranted) = budget.shares(today, policy.pacing);
    let rows = shares.iter().map(|share| Row {
        start: Some(share.period.start),
        end: Some(share.period.end),
        status: if share.covers(today) {
            Status::Live
        } else if today < share.period.start {
            Status::NotStarted
        } else {
            Status::Expired
        },
        budget: share.budget,
        overdraft: share.overdraft,
        used: share.used,
        held: share.held,
        available: share.available(),
        quota: share.quota,
        quota_used: share.quota_used,
        account_quota: standing.quota,
        account_quota_used: standing.quota_used,
        site_factor: books.site_factor(owner, today),
        cap: cap.clone().filter(|_| share.covers(today)),
        limited_by: limited_by.clone().filter(|_| share.covers(today)),
        grant: GrantDetails {
            id: share.grant.id.clone(),
            note: share.grant.note.clone(),
            every: share.grant.every,
            grant_start: Some(share.grant.start),
            grant_end: Some(share.grant.end),
            carried: share.carried,
            is_default: share.grant.is_default(),
            moved: share.moved(),
            suspended: policy.accounts.get(budget.account).suspension.as_ref().map(|found| found.reason.clone()),
            mode: budget.mode,
            lapsed: if share.period.end < today { (share.budget - share.used).max(Amount::ZERO) } else { Amount::ZERO },
            spendable: spendable.filter(|_| share.covers(today)),
            runs_out: prospect.runs_out.filter(|_| share.covers(today)),
            forecast: share.covers(today).then(|| prospect.words.clone()),
            pace: share.covers(today).then_some(prospect.pace),
        },
        ..blank.clone()
    });
    let mut rows: Vec<Row> = rows.collect();
    if ungranted != Amount::ZERO {
        rows.push(Row { used: ungranted, available: -ungranted, ..blank });
    }
    rows
}

/// Makes a row for each account and pool that has use, but no grant of its own or of a parent.
fn ungranted_rows(books: &Books, view: &View) -> impl Iterator<Item = Row> {
    let accounts = &view.policy.accounts;
    let has_no_grant = |payer: &Payer| books.chain(books.spender(payer).without_user()).next().is_none();
    let mut rows: BTreeMap<(&str, &Name), Row> = BTreeMap::new();
    let ungranted = view.totals.iter().filter(|total| books.budgets_at(&total.payer, total.moment()).next().is_none());
    for DayTotal { payer, day, sums, .. } in ungranted {
        rows.entry((accounts.canonical(&payer.account), &payer.pool)).or_default().used +=
            sums.used().counted(*day, &view.policy);
    }
    for HoldRow { payer, hold, .. } in view.holds.iter().filter(|row| has_no_grant(&row.payer)) {
        rows.entry((accounts.canonical(&payer.account), &payer.pool)).or_default().held += hold.amount;
    }
    rows.retain(|_, row| row.used != Amount::ZERO || row.held != Amount::ZERO);
    rows.into_iter().map(|((account, pool), row)| Row {
        account: account.into(),
        pool: pool.clone(),
        available: -row.used - row.held,
        ..row
    })
}

/// Adds to `accounts` the parents that fund them. In a pool where an account has no grant, its parent's is shown.
pub fn with_funders(policy: &Policy, accounts: &BTreeSet<Name>) -> BTreeSet<Name> {
    let mut shown = accounts.clone();
    for name in accounts {
        let mut pools = BTreeSet::new();
        for (id, account) in policy.accounts.funders(policy.accounts.id(name)) {
            let known = pools.len();
            pools.extend(account.grants.iter().map(|grant| &grant.pool));
            if pools.len() > known && id != AccountId::UNLISTED {
                shown.insert(account.name.clone());
            }
        }
    }
    shown
}

/// Makes the rows of `accounts`. `None` means every account. The cap of `user` counts only where `viewer` may see it.
pub fn rows(view: &View, accounts: Option<&BTreeSet<Name>>, user: &str, viewer: &Viewer) -> Vec<Row> {
    let books = view.books();
    let prospects = Prospects::new(view, &books);
    let user_in = |budget: &Budget| if viewer.sees_entries(&view.policy, &budget.owner, user) { user } else { "" };
    let shown = accounts.map(|accounts| with_funders(&view.policy, accounts));
    let is_shown = |name: &Name| shown.as_ref().is_none_or(|shown| shown.contains(name));
    let budgets = books.account_budgets().map(|(_, budget)| budget).filter(|budget| is_shown(&budget.owner));
    let granted = budgets.flat_map(|budget| budget_rows(&books, &prospects, budget, view.moment.day, user_in(budget)));
    let mut rows: Vec<Row> = granted.chain(ungranted_rows(&books, view).filter(|row| is_shown(&row.account))).collect();
    rows.sort_by_cached_key(|row| (row.account.clone(), row.pool.clone(), row.start.unwrap_or(Date::MAX), row.end));
    rows
}

/// Reads the view that the query needs, and lists the accounts that it asks about. `None` means every account.
pub fn scope(records: Records<'_>, viewer: &Viewer, query: &Query) -> Result<(View, Option<BTreeSet<Name>>), Error> {
    let (policy, at) = (records.policy, query.at.as_deref());
    let each = |list: &str| -> Result<BTreeSet<Name>, Error> {
        super::items(list).map(|typed| viewer.account_or_funder(records, typed)).collect()
    };
    let named: Option<BTreeSet<Name>> = query.account.as_deref().map(each).transpose()?;
    let other = query.user.as_deref().filter(|user| !viewer.is(user));
    if let Some(user) = other {
        viewer.may_ask_about_in(records, user, named.as_ref())?;
    }
    let accounts = match (named, other) {
        (None, Some(user)) => {
            let theirs = accounts_of(records, user, records.moment(at)?)?;
            Some(theirs.into_iter().filter(|account| viewer.manages(policy, account)).collect())
        }
        (None, None) => viewer.accounts(records)?,
        (named, _) => named,
    };
    let grants = if query.live == Some(true) { Grants::Live } else { Grants::All };
    Ok((records.balances(at, accounts.as_ref(), grants)?, accounts))
}

/// Says what `user` can spend in each of `accounts` where a cap leaves them less than the account has.
pub fn cap_notes(view: &View, accounts: Option<&BTreeSet<Name>>, user: &str, viewer: &Viewer) -> Vec<String> {
    let (policy, today, mut notes) = (&view.policy, view.moment.day, Vec::new());
    let Some(accounts) = accounts.filter(|_| !user.is_empty()) else { return notes };
    let books = view.books();
    for account in accounts.iter().filter(|account| viewer.sees_entries(policy, account, user)) {
        for pool in &policy.tariffs.pools() {
            let who = Spender { user, ..Spender::account(&policy.accounts, account, pool) };
            if let Some(own) =
                books.spendable(who, today).filter(|own| Some(*own) < books.spendable(who.without_user(), today))
            {
                let (own, in_pool) = (own.in_unit(policy.unit_of(pool)), super::in_pool(pool));
                notes.push(format!("because of a cap, {user} can spend only {own} in {account}{in_pool}"));
            }
        }
    }
    notes
}

impl Listing for Query {
    const ROUTE: &str = "balance";
    type Row = Row;

    fn page(&self, records: Records<'_>, viewer: &Viewer, paging: &Paging) -> Result<Report<Vec<Row>>, Error> {
        let pool = self.pool.as_deref().map(|typed| records.pool(typed)).transpose()?;
        let (view, accounts) = scope(records, viewer, self)?;
        let user = self.user.as_deref().or(viewer.name()).unwrap_or("");
        let mut rows = rows(&view, accounts.as_ref(), user, viewer);
        rows.retain(|row| {
            pool.as_ref().is_none_or(|pool| row.pool == pool) && (self.live != Some(true) || row.status == Status::Live)
        });
        let mut report = records.report(rows, Some(&view));
        report.notes.extend(cap_notes(&view, accounts.as_ref(), user, viewer));
        paging.select_page(report, |row| vec![&row.account, &row.pool])
    }
}
