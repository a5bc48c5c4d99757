//! Parking as tables. Each job is `ACCOUNT/USER COST`, then any of `held`, `requeued`, `overridden`, `unfunded`,
//! `nodes=N` and `with=ID` for a component. Jobs have an hour's limit, and are numbered from 1 in their turn.

use std::sync::Arc;

use jiff::civil::date;

use super::*;
use crate::billing::Payer;
use crate::books::FundsHold;
use crate::policy::Policy;

const GRANTS: &str = "
    partition.'*' = { pool = 'cpu', rate = 'cpus' }
    grant = [
        { account = 'a', pool = 'cpu', start = 2026-01-01, end = 2026-12-31, budget = 100 },
        { account = 'b', pool = 'cpu', start = 2026-01-01, end = 2026-12-31, budget = 100 },
        { account = 'uni', pool = 'cpu', start = 2026-01-01, end = 2026-12-31, budget = 150 },
        { account = 'past', pool = 'cpu', start = 2025-01-01, end = 2025-12-31, budget = 100 },
        { account = 'future', pool = 'cpu', start = 2027-01-01, end = 2027-12-31, budget = 100 },
    ]";

fn reasons(settings: &str, funds_known: bool, rows: &[&str]) -> Vec<String> {
    let mut books = Books::new(Arc::new(Policy::of(&format!("unit = 'units'\n{settings}\n{GRANTS}"))));
    let (mut payers, mut jobs) = (Vec::new(), Vec::new());
    for (row, id) in rows.iter().zip(1..) {
        let words: Vec<&str> = row.split([' ', '/']).collect();
        let number = |key: &str| words.iter().find_map(|word| word.strip_prefix(key)?.parse::<u32>().ok());
        let payer = Payer { account: words[0].into(), pool: "cpu".into(), user: words[1].into() };
        let job = QueuedJob {
            id,
            turn: if words.contains(&"requeued") { Turn::REQUEUED } else { Turn::submitted_at(100 + i64::from(id)) },
            leader: number("with=").and_then(NonZeroU32::new),
            nodes: number("nodes=").unwrap_or(1),
            minutes: 60,
            least_charged_minutes: number("least=").unwrap_or(1),
            costs: [Cost::new(payers.len(), words[2].parse::<f64>().unwrap().into())].into(),
            is_funded: !words.contains(&"unfunded"),
            has_slurm_hold: words.contains(&"held"),
            is_unstoppable: words.contains(&"overridden"),
        };
        if job.is_funded {
            books.hold(&payer, FundsHold::one(job.costs[0].amount()), Some(id));
        }
        payers.push(HoldKey { payer, later_day: None });
        jobs.push(job);
    }
    let plan = ParkingPlan::new(&books, payers.iter(), date(2026, 6, 1), funds_known);
    let mut candidates = plan.candidates(jobs.iter().map(|job| (job, !job.is_funded)));
    let parks = plan.decide(&mut candidates);
    let mut reasons = vec![String::new(); rows.len()];
    for (job, park) in candidates.iter().zip(parks) {
        reasons[job.id as usize - 1] = park.map(|park| park.reason(books.policy())).unwrap_or_default();
    }
    reasons
}

#[track_caller]
fn check(settings: &str, table: &[(&str, &str)]) {
    let (rows, expected): (Vec<&str>, Vec<&str>) = table.iter().copied().unzip();
    assert_eq!(reasons(settings, true, &rows), expected);
}

const SHORT: &str = "waiting for funds of a";

#[test]
fn jobs_are_funded_in_turn_and_one_that_does_not_fit_is_passed_over() {
    check("", &[("a/ann 60", ""), ("a/ann 50", SHORT), ("a/bob 40", ""), ("a/bob 1", SHORT), ("b/ann 100", "")]);
    check("", &[("a/ann 60 unfunded", ""), ("a/ann 60", SHORT)]);
    check("", &[("a/ann 60", SHORT), ("a/ann 60 requeued", "")]);
    check("", &[("a/ann 60 held", ""), ("a/ann 60", SHORT)]);
}

#[test]
fn a_job_outside_its_grant_is_parked_with_the_date() {
    check(
        "",
        &[
            ("past/ann 1", "the grant of past expired on 2025-12-31"),
            ("future/ann 1", "the grant of future starts on 2027-01-01"),
            ("nobody/ann 1", "its account has no grant for this partition"),
        ],
    );
}

#[test]
fn a_job_that_can_never_fit_is_told_what_it_needs_and_which_limit_fits() {
    let too_dear = |step: &str| format!("{SHORT}: it needs 240 units and less is left; {step}");
    check("", &[("a/ann 240", &too_dear("TimeLimit=0:25:00 fits"))]);
    check("", &[("a/ann 58", ""), ("a/ann 240", &too_dear("TimeLimit=0:10:00 fits"))]);
    check("", &[("a/ann 99", ""), ("a/ann 240", &too_dear("no time limit fits"))]);
    check("", &[("a/ann 240 least=30", &too_dear("no time limit fits"))]);
}

#[test]
fn a_job_must_fit_its_cap_and_its_parent() {
    check(
        "account.a = { parent = 'uni', caps = { bob = 30 } }\naccount.b.parent = 'uni'",
        &[
            ("a/bob 20", ""),
            ("a/bob 20", "waiting for funds within your cap in a"),
            ("b/ann 90", ""),
            ("a/ann 50", "waiting for funds of uni"),
            ("a/ann 40", ""),
        ],
    );
}

#[test]
fn only_an_enforced_grant_parks_and_an_override_passes_everything() {
    check("account.a.mode = 'pace'\naccount.past.mode = 'shadow'", &[("a/ann 500", ""), ("past/ann 500", "")]);
    check(
        "account.a = { mode = 'pace', parent = 'uni' }",
        &[("a/ann 120", ""), ("a/ann 120", "waiting for funds of uni")],
    );
    check("", &[("a/ann 500 overridden", ""), ("past/ann 1 overridden", ""), ("a/ann 1", SHORT)]);
}

#[test]
fn the_components_of_a_heterogeneous_job_are_funded_together() {
    check("", &[("a/ann 60 with=1", SHORT), ("a/ann 60 with=1", SHORT), ("a/ann 100", "")]);
}

#[test]
fn throttles_count_jobs_and_nodes_but_not_jobs_that_are_held_or_unfunded() {
    let by_user = "throttled to 2 jobs queued per user";
    check(
        "throttle = [{ per = 'user', queued_jobs = 2 }]",
        &[
            ("a/ann 60", ""),
            ("a/ann 1 held", ""),
            ("a/ann 60", SHORT),
            ("b/ann 1", ""),
            ("b/ann 1", by_user),
            ("b/bob 1", ""),
        ],
    );
    let by_account = "throttled to 4 nodes queued per account";
    check(
        "throttle = [{ per = 'account', queued_nodes = 4 }]",
        &[("a/ann 1 nodes=9", ""), ("a/bob 1", by_account), ("b/bob 1 nodes=4", "")],
    );
}

#[test]
fn a_users_throttled_jobs_leave_the_accounts_places_to_others_in_either_order_of_the_tables() {
    let (user, account) = ("{ per = 'user', queued_jobs = 1 }", "{ per = 'account', queued_jobs = 2 }");
    let (by_user, by_account) = ("throttled to 1 job queued per user", "throttled to 2 jobs queued per account");
    for tables in [[user, account], [account, user]] {
        check(
            &format!("throttle = [{}]", tables.join(", ")),
            &[("a/ann 1", ""), ("a/ann 1", by_user), ("a/ann 1", by_user), ("a/bob 1", ""), ("a/cy 1", by_account)],
        );
    }
}

#[test]
fn while_the_ledger_is_unreadable_only_dates_park_and_nothing_is_released() {
    let expired = "the grant of past expired on 2025-12-31";
    assert_eq!(reasons("", false, &["a/ann 500", "a/ann 1 unfunded", "past/ann 1"]), ["", SHORT, expired]);
}
