//! The first page: the list of the user's projects, with a search for those who have many.

use std::cmp::Reverse;

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::response::Html;
use jiff::civil::Date;

use super::lines::{Figures, Line, address, is_named, link};
use super::{Frame, Page, Parameters, grouped, with_whole_days};
use crate::books::Grants;
use crate::job::folded;
use crate::reports::staleness;
use crate::server::caller::Caller;
use crate::server::failure::Failure;
use crate::server::reading::read_as;
use crate::server::state::Shared;

const LINES_ON_PAGE: usize = 50;
/// With no more lines than this, the page has no search.
const FEW_LINES: usize = 10;
const FILTERS: [(&str, &str); 4] =
    [("", "all"), ("live", "with a live grant"), ("short", "short of funds or time"), ("none", "without a live grant")];
const ORDERS: [(&str, &str); 4] =
    [("", "name"), ("used", "most used"), ("available", "least available"), ("end", "first to run out or end")];

#[derive(Template)]
#[template(path = "projects.html")]
struct Projects<'a> {
    frame: Frame,
    asked: &'a Parameters,
    lines: Vec<Line<'a>>,
    all: usize,
    found: usize,
    next: Option<String>,
}

fn choose(lines: &mut Vec<Line<'_>>, asked: &Parameters) {
    let search = folded(asked.get("search"));
    lines.retain(|line| {
        line.account.contains(search.as_str())
            && match asked.get("show") {
                "live" => line.live().is_some(),
                "short" => line.funds.as_ref().is_some_and(|funds| funds.prospect.is_bad),
                "none" => line.live().is_none(),
                _ => true,
            }
    });
    let stops_on = |line: &Line<'_>| line.funds.as_ref()?.prospect.runs_out.or(line.live()?.last_day());
    match asked.get("order") {
        "used" => lines.sort_by_key(|line| Reverse(line.live().map(|funds| funds.spent_percent() as i64))),
        "available" => lines.sort_by_key(|line| Reverse(line.live().map(|funds| -funds.available()))),
        "end" => lines.sort_by_key(|line| stops_on(line).unwrap_or(Date::MAX)),
        _ => {}
    }
}

pub async fn page(State(server): State<Shared>, caller: Result<Caller, Failure>, RawQuery(query): RawQuery) -> Page {
    let (caller, asked) = (caller?, Parameters::of(query));
    let page = read_as(&server, caller.clone(), move |records, viewer| {
        let (policy, accounts) = (records.policy, viewer.accounts(records)?);
        let view = records.balances(None, accounts.as_ref(), Grants::Live)?;
        let listed = || {
            policy.accounts.iter().skip(1).map(|(_, account)| &account.name).chain(&view.unlisted).cloned().collect()
        };
        let (books, accounts) = (view.books(), accounts.unwrap_or_else(listed));
        let figures = Figures::new(&view, &books);
        let mut lines: Vec<Line<'_>> =
            accounts.iter().flat_map(|account| figures.lines_of(account, viewer.name().unwrap_or(""))).collect();
        let all = lines.len();
        choose(&mut lines, &asked);
        let (found, skipped) = (lines.len(), asked.number("skip").unwrap_or(0));
        let shown = skipped.saturating_add(LINES_ON_PAGE);
        let kept = ["search", "show", "order"].map(|name| (name, asked.get(name)));
        let next =
            (shown < found).then(|| address("./", &[&kept[..], &[("skip", shown.to_string().as_str())]].concat()));
        let lines = lines.into_iter().skip(skipped).take(LINES_ON_PAGE).collect();
        Ok(Projects { frame: Frame::new(&caller, policy, staleness(&view)), asked: &asked, lines, all, found, next }
            .to_string())
    });
    Ok(Html(page.await?))
}
