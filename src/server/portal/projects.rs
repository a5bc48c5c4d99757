//! A user's projects, and the page of each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::response::Html;
use jiff::ToSpan;
use jiff::civil::Date;

use super::{Frame, Page, grouped, parameter};
use crate::billing::Amount;
use crate::books::{Term, period};
use crate::chart::{Chart, Ranking};
use crate::job::Name;
use crate::ledger::{ParkedJob, View};
use crate::policy::{DEFAULT_POOL, Period, Policy};
use crate::reports::balance::{self, Status};
use crate::reports::outlook::{Outlook, PACE_DAYS, outlooks};
use crate::reports::{Viewer, staleness};
use crate::server::caller::Caller;
use crate::server::failure::Failure;
use crate::server::reading::read_as;
use crate::server::state::Shared;

const MOST_SPENDERS: usize = 15;
const MOST_PARKED: usize = 200;

/// A row of a table of projects.
pub struct Line<'a> {
    pub account: &'a str,
    /// Its own, or that of the parent that funds it.
    pub funds: Option<&'a Outlook>,
}

/// What lies ahead of a grant.
pub struct Prospect {
    pub words: &'static str,
    pub day: Option<Date>,
    pub is_bad: bool,
}

pub fn prospect(outlook: &Outlook) -> Prospect {
    let (words, day, is_bad) = match (outlook.standing.term, outlook.runs_out()) {
        (Term::NotStarted(start), _) => ("starts on", Some(start), false),
        (Term::Ended(end), _) => ("ended on", Some(end), true),
        _ if outlook.standing.unspent() <= Amount::ZERO => ("nothing is left", None, true),
        (_, Some(day)) => ("runs out on", Some(day), true),
        (Term::Live(end), None) => ("lasts to its end,", Some(end), false),
    };
    Prospect { words, day, is_bad }
}

/// The link to an account's page.
pub fn address(account: &str) -> String {
    format!("project?{}", serde_urlencoded::to_string([("account", account)]).unwrap_or_default())
}

pub fn is_named(pool: &str) -> bool {
    pool != DEFAULT_POOL
}

/// In each pool, the nearest along its parents. `all` is sorted.
fn funds_of<'a>(all: &'a [Outlook], policy: &Policy, account: &str) -> Vec<&'a Outlook> {
    let mut by_pool = BTreeMap::new();
    for id in policy.accounts.lineage(policy.accounts.id(account)) {
        let name = &policy.accounts.get(id).name;
        let own = all[all.partition_point(|one| one.account < *name)..].iter().take_while(|one| one.account == *name);
        own.for_each(|one| _ = by_pool.entry(&one.pool).or_insert(one));
    }
    by_pool.into_values().collect()
}

#[derive(Template)]
#[template(path = "projects.html")]
struct Projects<'a> {
    frame: Frame,
    lines: Vec<Line<'a>>,
}

pub async fn list(State(server): State<Shared>, caller: Result<Caller, Failure>) -> Page {
    let caller = caller?;
    let page = read_as(&server, caller.clone(), move |records, viewer| {
        let (policy, accounts) = (records.policy, viewer.accounts(records)?);
        let view = records.view(None, accounts.as_ref())?;
        let listed = || policy.accounts.iter().skip(1).map(|(_, account)| account.name.clone()).collect();
        let (all, accounts, mut lines) = (outlooks(&view), accounts.unwrap_or_else(listed), Vec::new());
        for account in &accounts {
            let funds = funds_of(&all, policy, account);
            lines.extend(funds.is_empty().then_some(Line { account, funds: None }));
            lines.extend(funds.into_iter().map(|one| Line { account, funds: Some(one) }));
        }
        Ok(Projects { frame: Frame::new(&caller, policy, staleness(&view)), lines }.to_string())
    });
    Ok(Html(page.await?))
}

/// What pays for a project in one pool.
struct Section<'a> {
    funds: &'a Outlook,
    burn_down: Chart,
    spenders: Ranking,
}

#[derive(Template)]
#[template(path = "project.html")]
struct Project<'a> {
    frame: Frame,
    account: &'a str,
    sections: Vec<Section<'a>>,
    /// Such as "this month".
    period: String,
    weight: u32,
    grants: Vec<balance::Row>,
    is_manager: bool,
    /// Each with its name, if Slurm has told it.
    parked: Vec<(ParkedJob, &'a str)>,
    parked_count: usize,
}

fn burn_down(funds: &Outlook, view: &View) -> Chart {
    let (today, chart) = (view.moment.day, Chart::new("Budget left", &view.policy.unit));
    let Some((first, last)) = funds.days() else { return chart };
    let after = |day: Date| day.saturating_add(1.day());
    // What a day used is drawn from its start to the next day's.
    let mut left = BTreeMap::from([(first, funds.standing.budget)]);
    for (day, remainder) in funds.burn_down(view) {
        let before = left.last_key_value().map_or(remainder, |(_, before)| *before);
        left.extend([(day, before), (after(day), remainder)]);
    }
    let now = funds.standing.budget - funds.standing.used;
    left.insert(after(today), now);
    let corners = funds.live().flat_map(|grant| [grant.start, after(grant.end)]);
    let end = after(funds.runs_out().unwrap_or(last));
    let then = (now - funds.pace.times((end - after(today)).get_days() as u64)).max(-funds.standing.overdraft);
    let is_heading = funds.pace > Amount::ZERO && funds.standing.unspent() > Amount::ZERO;
    let forecast = [(after(today), now), (end, then)].into_iter().filter(|_| is_heading);
    chart
        .line("left", left.into_iter().map(|(day, amount)| (day, amount.units())))
        .guide("at this pace", forecast.map(|(day, amount)| (day, amount.units())))
        .guide("spent evenly", corners.map(|day| (day, funds.even_remainder(day).units())))
}

/// In `account` and its children, since the live grants began.
fn spenders(funds: &Outlook, account: &str, view: &View, viewer: &Viewer) -> Ranking {
    let (policy, first) = (&view.policy, funds.days().map(|(first, _)| first));
    let mut sums: BTreeMap<Name, Amount> = BTreeMap::new();
    for total in view.totals.iter().filter(|total| total.payer.pool == funds.pool && Some(total.day) >= first) {
        if policy.accounts.counts_for(&total.payer.account, account) {
            let name = Some(viewer.user_shown(policy, &total.payer)).filter(|name| !name.is_empty());
            *sums.entry(name.unwrap_or("(adjustments)".into())).or_default() +=
                total.sums.used().counted(total.day, policy);
        }
    }
    let mut ranked: Vec<(Name, Amount)> = sums.into_iter().filter(|(_, sum)| *sum != Amount::ZERO).collect();
    ranked.sort_by_key(|(_, sum)| Reverse(*sum));
    if ranked.len() > MOST_SPENDERS + 1 {
        let rest = ranked.split_off(MOST_SPENDERS);
        ranked.push((format!("({} more)", rest.len()).into(), rest.iter().map(|(_, sum)| *sum).sum()));
    }
    Ranking::new("Who spent what", &policy.unit, ranked.into_iter().map(|(name, sum)| (name, sum.units())))
}

fn period_words(view: &View) -> String {
    match (view.policy.pacing.period, period(view.moment.day, view.policy.pacing.period)) {
        (Period::Month, _) => "this month".into(),
        (_, Some(days)) => format!("to {}", days.end()),
        (_, None) => "of the grant".into(),
    }
}

pub async fn one(State(server): State<Shared>, caller: Result<Caller, Failure>, RawQuery(query): RawQuery) -> Page {
    let (caller, typed) = (caller?, parameter(query, "account"));
    let (account, parked) = read_as(&server, caller.clone(), move |records, viewer| {
        let (policy, account) = (records.policy, viewer.account(records, &typed)?);
        let mut parked = records.ledger.parked_jobs()?;
        parked.retain(|job| {
            policy.accounts.counts_for(&job.account, &account) && viewer.sees_entries(policy, &job.account, &job.user)
        });
        Ok((account, parked))
    })
    .await?;
    // Only their names come from Slurm, and the page is whole without them.
    let queue = if parked.is_empty() { None } else { server.slurm_queue.latest().await.ok() };
    let page = read_as(&server, caller.clone(), move |records, viewer| {
        let policy = records.policy;
        let only = BTreeSet::from([account.clone()]);
        let view = records.view(None, Some(&only))?;
        let all = outlooks(&view);
        let section = |funds| Section {
            funds,
            burn_down: burn_down(funds, &view),
            spenders: spenders(funds, &account, &view, viewer),
        };
        let named = |job: ParkedJob| {
            let name = queue.as_ref().and_then(|queue| queue.job_names.get(&job.job)).map_or("", String::as_str);
            (job, name)
        };
        let page = Project {
            frame: Frame::new(&caller, policy, staleness(&view)),
            account: &account,
            sections: funds_of(&all, policy, &account).into_iter().map(section).collect(),
            period: period_words(&view),
            weight: policy.pacing.weight,
            grants: balance::rows(&view, Some(&only), &caller.user.name),
            is_manager: viewer.manages(policy, &account),
            parked_count: parked.len(),
            parked: parked.into_iter().take(MOST_PARKED).map(named).collect(),
        };
        Ok(page.to_string())
    });
    Ok(Html(page.await?))
}
