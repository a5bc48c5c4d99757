//! The page of one project: its funds, who spent them, and the jobs that hold them or are parked.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::response::Html;
use jiff::civil::Date;

use super::charts::{burn_down, ranking};
use super::lines::{Figures, Funds, address, is_named, job_link, link};
use super::{Frame, Page, Parameters, grouped, with_whole_days};
use crate::billing::Amount;
use crate::books::{Books, period};
use crate::chart::{Chart, Ranking};
use crate::job::Name;
use crate::ledger::{DayTotal, View};
use crate::policy::{Mode, Period};
use crate::reports::balance::{self, Status};
use crate::reports::payments::{PaidPeriods, extent_of_periods, periods_to_show};
use crate::reports::{Listing, Paging, Viewer, jobs, staleness};
use crate::server::caller::Caller;
use crate::server::failure::Failure;
use crate::server::reading::read_as;
use crate::server::state::Shared;

const MOST_HOLDERS: usize = 5;
const MOST_PARKED: usize = 20;

/// Some periods of a project's grants in one pool, with their charts.
struct Section<'a> {
    funds: Funds<'a>,
    is_live: bool,
    has_begun: bool,
    first: Date,
    last: Date,
    budget: Amount,
    used: Amount,
    burn_down: Chart,
    rankings: Vec<Ranking>,
    /// The page of the period before, for a grant with `every`.
    earlier: Option<String>,
}

#[derive(Template)]
#[template(path = "project.html")]
struct Project<'a> {
    frame: Frame,
    account: &'a str,
    sections: Vec<Section<'a>>,
    /// The period of the quota in words, such as "this month".
    period: String,
    weight: u32,
    children: Vec<&'a Name>,
    grants: Vec<balance::Row>,
    is_manager: bool,
    holders: Vec<&'a jobs::Row>,
    parked: Vec<&'a jobs::Row>,
    parked_count: usize,
}

fn period_link(account: &str, day: &Date) -> String {
    address("project", &[("account", account), ("day", &day.to_string())])
}

impl<'a> Section<'a> {
    fn new(funds: Funds<'a>, account: &str, day: Date, view: &View, books: &Books, viewer: &Viewer) -> Self {
        let (policy, today, outlook) = (&view.policy, view.moment.day, funds.outlook);
        let shares = periods_to_show(books.budget(&outlook.budget).shares(day, policy.pacing).0, day);
        let periods = PaidPeriods::new(view, books, &outlook.budget, shares);
        let (unit, (first, last)) = (policy.unit_of(&outlook.pool), periods.days().into_inner());
        let is_live = day == today && outlook.live_days().is_some();
        let of_nobody = if policy.charges_reservations { "(reservations, adjustments)" } else { "(adjustments)" };
        let user = |total: &DayTotal| match viewer
            .user_shown(&total.payer.user, viewer.manages(policy, &total.payer.account))
        {
            _ if !total.counts_for(account, policy) => "(other projects)".into(),
            user if user.is_empty() => of_nobody.into(),
            user => user,
        };
        // This is the account just below the one whose grants these are.
        let child = |total: &DayTotal| {
            let lineage: Vec<Name> =
                policy.accounts.counted_in_at(&total.payer.account, total.moment()).map(Name::from).collect();
            let at = lineage.iter().position(|name| *name == outlook.account).unwrap_or(0).saturating_sub(1);
            viewer.account_shown(policy, &lineage[at..=at])
        };
        let mut rankings = vec![ranking("Who spent what", &periods, unit, user)];
        if outlook.account == account && periods.paid.iter().any(|(total, _)| child(total) != outlook.account) {
            rankings.push(ranking("By project", &periods, unit, child));
        }
        let renewed =
            periods.shares.iter().filter(|share| share.period.number > 0).map(|share| share.period.start).max();
        Self {
            is_live,
            has_begun: first <= today,
            first,
            last,
            budget: periods.sum(|share| share.budget),
            used: periods.sum(|share| share.used),
            burn_down: burn_down(&periods, unit, today, is_live.then_some(&outlook.prospect)),
            rankings,
            earlier: renewed.and_then(|start| start.yesterday().ok()).map(|day| period_link(account, &day)),
            funds,
        }
    }

    fn download(&self, what: &str, account: &str) -> String {
        let [from, to] = [self.first, self.last].map(|day| day.to_string());
        address(
            "download",
            &[("what", what), ("account", account), ("pool", &self.funds.outlook.pool), ("from", &from), ("to", &to)],
        )
    }
}

fn period_words(view: &View) -> String {
    match (view.policy.pacing.period, period(view.moment.day, view.policy.pacing.period)) {
        (Period::Month, _) => "this month".into(),
        (_, Some(days)) => format!("to {}", days.end()),
        (_, None) => "of the grant".into(),
    }
}

pub async fn page(State(server): State<Shared>, caller: Result<Caller, Failure>, RawQuery(query): RawQuery) -> Page {
    let (caller, asked) = (caller?, Parameters::of(query));
    let page = read_as(&server, caller.clone(), move |records, viewer| {
        let (policy, account) = (records.policy, viewer.account(records, asked.get("account"))?);
        let (only, user) = (BTreeSet::from([account.clone()]), viewer.name().unwrap_or(""));
        let (today, asked_moment) = (policy.calendar.now().day, records.moment(asked.given("day").as_deref())?);
        let shown_day = |today: Date| asked_moment.map_or(today, |moment| moment.day.min(today));
        let view = records.view(None, Some(&only), extent_of_periods(policy, &only, shown_day(today), today))?;
        let day = shown_day(view.moment.day);
        let (books, accounts) = (view.books(), &policy.accounts);
        let figures = Figures::new(&view, &books);
        let query = jobs::Query { account: Some(account.to_string()), ..jobs::Query::default() };
        let live = query.page(records, viewer, &Paging::ALL)?.data;
        let mut holders: Vec<&jobs::Row> = live.iter().filter(|row| row.held > Amount::ZERO).collect();
        holders.sort_by_key(|row| Reverse(row.held));
        holders.truncate(MOST_HOLDERS);
        let parked = || live.iter().filter(|row| row.parked);
        let id = accounts.id(&account);
        let children =
            accounts.iter().skip(1).filter(|(_, child)| child.parent == Some(id)).map(|(_, child)| &child.name);
        let page = Project {
            frame: Frame::new(&caller, policy, staleness(&view)).of_account(policy, &account),
            account: &account,
            sections: figures
                .funds_of(&account, user)
                .into_iter()
                .map(|funds| Section::new(funds, &account, day, &view, &books, viewer))
                .collect(),
            period: period_words(&view),
            weight: policy.pacing.weight,
            children: BTreeSet::from_iter(children)
                .into_iter()
                .filter(|child| viewer.account(records, child).is_ok())
                .collect(),
            grants: balance::rows(&view, Some(&only), user, viewer),
            is_manager: viewer.manages(policy, &account),
            holders,
            parked: parked().take(MOST_PARKED).collect(),
            parked_count: parked().count(),
        };
        Ok(page.to_string())
    });
    Ok(Html(page.await?))
}
