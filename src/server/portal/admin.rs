//! The admins' page, which is an overview of the whole site.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Html;
use jiff::ToSpan;
use jiff::civil::Date;

use super::lines::{Line, is_named, link};
use super::{Frame, Page, grouped, with_whole_days};
use crate::books::Grants;
use crate::chart::{Chart, Ranking};
use crate::ledger::{ControllerStatus, VerdictCount, VerdictKey};
use crate::reports::balance::{self, Status};
use crate::reports::outlook::{Outlook, outlooks};
use crate::reports::staleness;
use crate::server::caller::Caller;
use crate::server::failure::Failure;
use crate::server::reading::read_as;
use crate::server::state::Shared;

/// The page looks this many days ahead, and this many back.
const DAYS: i32 = 30;
const NEAR_LIMIT_PERCENT: f64 = 90.0;
const MOST_REFUSALS: usize = 20;
/// Each list shows this many of its most urgent projects.
const MOST_LINES: usize = 30;

#[derive(Template)]
#[template(path = "admin.html")]
struct Dashboard<'a> {
    frame: Frame,
    controller: Option<&'a ControllerStatus>,
    heard_seconds_ago: i64,
    policy_errors: Vec<String>,
    parked: usize,
    near_limit: Vec<Line<'a>>,
    near_end: Vec<Line<'a>>,
    ungranted: Vec<balance::Row>,
    /// The jobs that were accepted, and parked at once.
    parked_at_once: u64,
    by_day: Chart,
    by_reason: Ranking,
    refusals: Vec<VerdictCount>,
    passes: Chart<i32>,
}

fn hook_microseconds(status: &ControllerStatus) -> f64 {
    status.hook_seconds * 1e6 / status.hook_calls.max(1) as f64
}

fn reason_words(VerdictCount { key, .. }: &VerdictCount) -> String {
    let rule = if key.rule.is_empty() { String::new() } else { format!(" \"{}\"", key.rule) };
    format!("{}{rule}{}", key.reason.replace('_', " "), if key.enforced { "" } else { " (shadow)" })
}

fn by_reason(refusals: &[VerdictCount]) -> Ranking {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for refusal in refusals {
        *counts.entry(reason_words(refusal)).or_default() += refusal.count;
    }
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_by_key(|(_, count)| Reverse(*count));
    let title = format!("Refusals by reason, last {DAYS} days");
    Ranking::new(&title, "jobs", ranked.into_iter().map(|(reason, count)| (reason, count as f64)))
}

fn by_day(counts: &[(Date, bool, u64)], first_day: Date) -> Chart {
    let series = |is_enforced: bool| {
        let own: BTreeMap<Date, u64> =
            counts.iter().filter(|count| count.1 == is_enforced).map(|(day, _, jobs)| (*day, *jobs)).collect();
        let days = first_day.series(1.day()).take(if own.is_empty() { 0 } else { DAYS as usize });
        days.map(move |day| (day, own.get(&day).copied().unwrap_or(0) as f64))
    };
    Chart::new("Refusals by day", "jobs").bars("refused", series(true)).bars("in shadow mode", series(false))
}

fn most_urgent<T>(all: &[T]) -> &[T] {
    &all[..all.len().min(MOST_LINES)]
}

fn lines<'a, K: Ord>(chosen: impl Iterator<Item = &'a Outlook>, order: impl Fn(&Outlook) -> K) -> Vec<Line<'a>> {
    let mut chosen: Vec<&Outlook> = chosen.collect();
    chosen.sort_by_key(|one| order(one));
    chosen.into_iter().map(Line::of).collect()
}

pub async fn page(State(server): State<Shared>, caller: Result<Caller, Failure>) -> Page {
    let caller = caller?;
    let passes = server.pass_seconds();
    let own_errors = server.policy_errors();
    let page = read_as(&server, caller.clone(), move |records, viewer| {
        if viewer.name().is_some() {
            return Err(Failure::new(StatusCode::FORBIDDEN, "this page is for admins"));
        }
        let view = records.balances(None, None, Grants::All)?;
        let (all, now) = (outlooks(&view), view.moment);
        let soon = now.day.saturating_add(DAYS.days());
        let live = || all.iter().filter(|one| one.live_days().is_some());
        let is_near_limit = |one: &&Outlook| {
            let is_taken = one.available().units() <= (1.0 - NEAR_LIMIT_PERCENT / 100.0) * one.standing.budget.units();
            one.spent_percent() >= NEAR_LIMIT_PERCENT
                || is_taken
                || one.prospect.runs_out.is_some_and(|day| day <= soon)
        };
        let end = Outlook::last_day;
        let first_day = now.day.saturating_sub((DAYS - 1).days());
        let mut refusals = records.ledger.verdicts(first_day)?;
        let parked_at_once = refusals
            .iter()
            .filter(|verdict| verdict.key.reason == VerdictKey::PARKED)
            .map(|verdict| verdict.count)
            .sum();
        refusals.retain(|verdict| verdict.key.is_refusal());
        let mut ungranted = balance::rows(&view, None, "", viewer);
        ungranted.retain(|row| row.status == Status::Ungranted);
        ungranted.sort_by_key(|row| Reverse(row.used + row.held));
        let passes = passes.iter().map(|(minute, seconds)| ((minute - now.time / 60) as i32, seconds * 1e3));
        let controller = view.controller.as_ref();
        let page = Dashboard {
            frame: Frame::new(&caller, records.policy, staleness(&view)),
            controller,
            heard_seconds_ago: controller.map_or(0, |status| now.time - status.heartbeat),
            policy_errors: controller
                .map(|status| status.policy_problems.clone())
                .filter(|own| !own.is_empty())
                .unwrap_or(own_errors),
            parked: records.ledger.parked_jobs()?.len(),
            near_limit: lines(live().filter(is_near_limit), |one| {
                (one.available().0 * 1000).checked_div(one.standing.budget.0)
            }),
            near_end: lines(live().filter(|one| end(one) <= Some(soon)), end),
            ungranted,
            parked_at_once,
            by_day: by_day(&records.ledger.refusals_by_day(first_day)?, first_day),
            by_reason: by_reason(&refusals),
            refusals: refusals.into_iter().take(MOST_REFUSALS).collect(),
            passes: Chart::new("Pass time, by minutes before now", "ms").bars("slowest seen", passes),
        };
        Ok(page.to_string())
    });
    Ok(Html(page.await?))
}
