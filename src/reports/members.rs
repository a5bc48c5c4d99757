//! What each member of an account has used of its grants, holds, and can still spend.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::payments::{PaidPeriods, extent_of_periods, periods_to_show};
use super::viewer::OTHERS;
use super::{Error, Listing, Paging, Records, Report, Viewer};
use crate::billing::Amount;
use crate::books::{Books, Spender};
use crate::job::Name;
use crate::ledger::View;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// Only these accounts, with commas between them. The members of their children count too
    #[arg(long, short = 'A')]
    pub account: Option<String>,
    /// Only this pool
    #[arg(long)]
    pub pool: Option<String>,
    /// As of another moment; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub account: Name,
    pub pool: Name,
    /// It is empty for adjustments and reservations, and `(others)` for the members whom the viewer may not see.
    pub user: Name,
    /// The days of the live grants, or else of those that ended last.
    pub start: Date,
    pub end: Date,
    /// What those grants have paid.
    pub used: Amount,
    pub held: Amount,
    pub cap: Option<Amount>,
    /// A cap counts all use since the live grants began, even what an earlier grant paid.
    pub cap_used: Option<Amount>,
    /// What a new job of theirs could cost, under every cap and grant.
    pub left: Option<Amount>,
}

/// Each member of an account or of its children, with the accounts among those in which they can submit.
type Members<'a> = BTreeMap<&'a Name, Vec<&'a str>>;

/// A member of a child spends through that child, and so under its grants and caps too.
fn most_to_spend(books: &Books, member: Spender<'_>, members: &Members<'_>, today: Date) -> Option<Amount> {
    let own = members.get(&Name::from(member.user)).filter(|own| !own.is_empty());
    let Some(own) = own else { return books.spendable(member, today) };
    let spender =
        |account| Spender { user: member.user, ..Spender::account(&books.policy().accounts, account, member.pool) };
    own.iter().filter_map(|account| books.spendable(spender(account), today)).max()
}

fn rows_in_pool(view: &View, books: &Books, who: Spender<'_>, members: &Members<'_>, viewer: &Viewer) -> Vec<Row> {
    let (policy, today) = (&view.policy, view.moment.day);
    let Some(key) = books.chain_keys(who).next() else { return Vec::new() };
    let periods =
        PaidPeriods::new(view, books, &key, periods_to_show(books.budget(&key).shares(today, policy.pacing).0, today));
    let is_manager = viewer.manages(policy, who.account);
    let mut sums: BTreeMap<Name, (Amount, Amount)> = BTreeMap::new();
    sums.extend(
        members.keys().filter(|user| is_manager || viewer.is(user)).map(|user| ((*user).clone(), Default::default())),
    );
    for (total, paid) in periods.paid.iter().filter(|(total, _)| total.counts_for(who.account, policy)) {
        sums.entry(viewer.user_shown(&total.payer.user, is_manager)).or_default().0 += *paid;
    }
    for row in view.holds.iter().filter(|row| policy.accounts.counts_for(&row.payer.account, who.account)) {
        if books.chain_keys(books.spender(&row.payer)).any(|own| own == key) {
            sums.entry(viewer.user_shown(&row.payer.user, is_manager)).or_default().1 += row.hold.amount;
        }
    }
    let (start, end) = periods.days().into_inner();
    let row = |(user, (used, held)): (Name, (Amount, Amount))| {
        let member = Some(Spender { user: &user, ..who }).filter(|_| !user.is_empty() && user != OTHERS);
        let caps = member.into_iter().flat_map(|member| books.chain(member)).filter(|budget| budget.cap.is_some());
        let cap = caps
            .min_by_key(|cap| books.available(cap, today))
            .map(|cap| books.standing(cap, today))
            .filter(|_| end >= today);
        let left = member.and_then(|member| most_to_spend(books, member, members, today));
        let (cap, cap_used) = cap.map(|cap| (cap.budget, cap.used)).unzip();
        Row { account: who.account.into(), pool: who.pool.into(), user, start, end, used, held, cap, cap_used, left }
    };
    sums.into_iter().map(row).collect()
}

impl Listing for Query {
    const ROUTE: &str = "members";
    type Row = Row;

    fn page(&self, records: Records<'_>, viewer: &Viewer, paging: &Paging) -> Result<Report<Vec<Row>>, Error> {
        let accounts = match viewer.named_accounts(records, self.account.as_deref())? {
            Some(named) => named,
            None => viewer.accounts(records)?.ok_or(Error::NoAccountGiven)?,
        };
        let policy = records.policy;
        let pools = self
            .pool
            .as_deref()
            .map_or_else(|| Ok(policy.tariffs.pools()), |typed| records.pool(typed).map(|pool| vec![pool]))?;
        let at = records.moment(self.at.as_deref())?;
        let today = records.day(at);
        let view = records.view(at, Some(&accounts), extent_of_periods(policy, &accounts, today, today))?;
        let (books, memberships, mut rows) = (view.books(), records.memberships(&view)?, Vec::new());
        for account in &accounts {
            let mut members = Members::new();
            for (own, user) in memberships.iter().filter(|(own, _)| policy.accounts.counts_for(own, account)) {
                members.entry(user).or_default().push(policy.accounts.canonical(own));
            }
            let caps = policy.accounts.get(policy.accounts.id(account)).caps.iter().map(|cap| &cap.user);
            for user in caps.filter(|user| *user != crate::policy::UserCap::EVERYBODY) {
                members.entry(user).or_default();
            }
            for pool in &pools {
                rows.extend(rows_in_pool(
                    &view,
                    &books,
                    Spender::account(&policy.accounts, account, pool),
                    &members,
                    viewer,
                ));
            }
        }
        rows.sort_by(|one, other| (&one.account, &one.pool).cmp(&(&other.account, &other.pool)));
        paging.select_page(records.report(rows, Some(&view)), |row| vec![&row.account, &row.pool])
    }
}
