//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};

use super::caller::{authorization, knows_secret};
use super::failure::Failure;
use super::reading::read_as_admin;
use super::state::Shared;
use crate::books::Grants;
use crate::ledger::{ControllerStatus, View};
use crate::reports::outlook::{Outlook, outlooks};
use crate::reports::{self, Records};

/// The name of a gauge, its help text, and the function that finds its value.
type Gauge<T> = (&'static str, &'static str, fn(&T) -> f64);

const BALANCES: [Gauge<Outlook>; 7] = [
    ("budget_units", "The budget of the live grants, in the pool's unit", |one| one.standing.budget.units()),
    ("used_units", "What the live grants have paid", |one| one.standing.used.units()),
    ("held_units", "What queued and running jobs can still cost", |one| one.held.units()),
    ("available_units", "Budget and overdraft, less used and held", |one| one.available().units()),
    ("quota_units", "The quota of this period", |one| one.standing.quota.units()),
    ("quota_used_units", "What was used in this period", |one| one.standing.quota_used.units()),
    ("site_factor", "What pacing adds to the priority of the account's jobs", |one| one.site_factor.into()),
];

const CONTROLLER: [Gauge<ControllerStatus>; 4] = [
    ("pass_seconds", "The time of the last pass over the queue", |status| status.pass_seconds),
    ("longest_lock_seconds", "The longest time for which Slurm's job lock was kept", |status| {
        status.longest_lock_seconds
    }),
    ("jobs", "The jobs that the controller has", |status| status.jobs as f64),
    ("held_back_accounts", "The accounts that a held-back edit would leave without a live grant", |status| {
        status.held_back.as_ref().map_or(0.0, |edit| edit.lost.losing_accounts as f64)
    }),
];

#[derive(Default)]
struct Exposition(String);

/// The suffix that follows a metric's name, such as its labels, and the value.
type Sample = (String, f64);

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> String {
    let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("{{{}}}", pairs.map(|(name, value)| format!("{name}=\"{}\"", escaped(value))).join(","))
}

fn unlabelled(value: f64) -> [Sample; 1] {
    [(String::new(), value)]
}

impl Exposition {
    fn family(&mut self, kind: &str, name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) {
        self.0 += &format!("# HELP bursar_{name} {help}.\n# TYPE bursar_{name} {kind}\n");
        self.0.extend(samples.into_iter().map(|(suffix, value)| format!("bursar_{name}{suffix} {value}\n")));
    }

    fn gauge(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) {
        self.family("gauge", name, help, samples);
    }

    fn balances(&mut self, view: &View) {
        let all = outlooks(view);
        let live = || all.iter().filter_map(|one| Some((one, *one.live_days()?.end())));
        let of = |one: &Outlook| labels([("account", &one.account), ("pool", &one.pool)]);
        for (name, help, value) in BALANCES {
            self.gauge(name, help, live().map(|(one, _)| (of(one), value(one))));
        }
        let ends = live().map(|(one, end)| (of(one), view.policy.calendar.end_of(end) as f64));
        self.gauge("grant_end_timestamp_seconds", "When the last of the live grants ends", ends);
    }

    fn controller(&mut self, status: &ControllerStatus, view: &View) {
        let age = (view.moment.time - status.heartbeat) as f64;
        self.gauge("snapshot_age_seconds", "The time since the controller was heard from", unlabelled(age));
        for (name, help, value) in CONTROLLER {
            self.gauge(name, help, unlabelled(value(status)));
        }
        let calls = [("_sum".into(), status.hook_seconds), ("_count".into(), status.hook_calls as f64)];
        self.family("summary", "hook_seconds", "The time of job_submit", calls);
        self.family("counter", "panics_total", "Panics caught in the controller", unlabelled(status.panics as f64));
        let repairs = unlabelled(status.audit_repairs as f64);
        self.family("counter", "audit_repairs_total", "Differences that the controller's audit has repaired", repairs);
    }

    fn sharing(&mut self, view: &View, cannot_publish: bool) {
        let Some(sharing) = &view.policy.services.sharing else { return };
        self.gauge(
            "sharing_up",
            "Whether the shared database can be used",
            unlabelled((!view.peers.is_cut_off && !cannot_publish).into()),
        );
        let peers = view.peers.list.iter().filter(|peer| !sharing.is_retired(&peer.name));
        let ages = peers.map(|peer| (labels([("peer", &peer.name)]), (view.moment.time - peer.heard) as f64));
        self.gauge("peer_age_seconds", "The age of another cluster's figures", ages);
    }
}

fn exposition(records: Records<'_>, own_errors: usize, cannot_publish: bool) -> Result<String, reports::Error> {
    let ledger = records.ledger;
    let (view, mut text) = (records.balances(None, None, Grants::Live)?, Exposition::default());
    text.balances(&view);
    if let Some(status) = &view.controller {
        text.controller(status, &view);
    }
    text.sharing(&view, cannot_publish);
    let mut verdicts: BTreeMap<String, f64> = BTreeMap::new();
    for (reason, is_enforced, count) in ledger.verdict_totals()? {
        let reason = if reason.is_empty() { "accepted" } else { &reason };
        let mode = if is_enforced { "enforce" } else { "shadow" };
        *verdicts.entry(labels([("reason", reason), ("mode", mode)])).or_default() += count as f64;
    }
    text.family("counter", "verdicts_total", "Jobs accepted, parked, or refused for a reason", verdicts);
    text.gauge("parked_jobs", "The jobs that are kept from starting", unlabelled(ledger.parked_jobs()?.len() as f64));
    let errors = view.controller.map_or(0, |status| status.policy_problems.len()).max(own_errors);
    text.gauge("policy_errors", "Errors that keep an edited policy from coming into force", unlabelled(errors as f64));
    Ok(text.0)
}

pub async fn scrape(State(server): State<Shared>, headers: HeaderMap) -> Result<Response, Failure> {
    let token_file = server.policy().services.server.metrics_token_file.clone();
    if !token_file.is_some_and(|file| knows_secret(authorization(&headers, "Bearer"), &file)) {
        let mut refusal = Failure::unauthorized("this needs the token of [server] metrics_token_file").into_response();
        refusal.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        return Ok(refusal);
    }
    let (own_errors, cannot_publish) = (server.policy_errors().len(), server.cannot_publish.load(Ordering::Relaxed));
    let text = read_as_admin(&server, move |records| Ok(exposition(records, own_errors, cannot_publish)?)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
