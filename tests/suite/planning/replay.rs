//! What a policy does to a trace. Each expected figure is hand arithmetic.

use serde_json::{Value, json};

use super::{account, figures, page_text, totals};
use crate::support::workspace::Workspace;
use crate::support::{dated_grant, number, policy};

pub const TARIFF: &str = "[partition.main]\nrate = 'cpus'\n";

pub fn year(account: &str, budget: f64) -> String {
    dated_grant(account, "default", "2026-01-01", "2026-12-31", budget)
}

/// Each job has its account, its CPUs, its limit in hours, and the times in 2026 of its submission, start and end.
pub fn workspace(settings: &str, tables: &str, jobs: &[(&str, u32, u32, [&str; 3])]) -> Workspace {
    let workspace = Workspace::new(&policy(settings, &format!("{TARIFF}{tables}")));
    let rows = jobs.iter().enumerate().map(|(id, (account, cpus, hours, times))| {
        let times = times.map(|time| format!("2026-{time}:00:00")).join("|");
        format!("{}|{account}|ann|main|cpu={cpus},node=1|{hours}:00:00|{times}|COMPLETED\n", id + 1)
    });
    let header = "JobID|Account|User|Partition|AllocTRES|Timelimit|Submit|Start|End|State\n";
    workspace.write("jobs.txt", rows.fold(header.to_owned(), |text, row| text + &row));
    workspace
}

fn replay(workspace: &Workspace) -> Value {
    workspace.bursar("replay --json jobs.txt").exits(0).json()
}

/// The budget is 100. For the first job 80 are held, and it uses 20. The second is submitted while the first is queued,
/// and the third when the first ends.
const CROWD: [(&str, u32, u32, [&str; 3]); 3] = [
    ("a", 10, 8, ["03-01T00", "03-01T02", "03-01T04"]),
    ("a", 10, 3, ["03-01T01", "03-01T05", "03-01T06"]),
    ("a", 10, 5, ["03-01T04", "03-01T07", "03-01T08"]),
];

#[test]
fn a_job_holds_its_whole_limit_until_it_ends_whatever_the_order_of_the_rows() {
    for jobs in [CROWD, [CROWD[2], CROWD[1], CROWD[0]]] {
        let workspace = workspace("", &year("a", 100.0), &jobs);
        let replay = replay(&workspace);
        assert_eq!(totals(&replay), [3.0, 2.0, 1.0, 0.0, 30.0]);
        assert_eq!(replay["refusals"][0]["reason"], "exhausted");
        workspace.bursar("replay jobs.txt").says("it may cost 30 core-hours and 20 are available").says("no scheduler");
        assert!(!workspace.path("ledger").exists());
    }
}

#[test]
fn a_parked_job_runs_only_if_it_is_funded_by_its_recorded_start() {
    let too_soon = ("a", 10, 3, ["03-01T01", "03-01T03", "03-01T04"]);
    let replay = replay(&workspace("short_of_funds = 'park'", &year("a", 100.0), &[CROWD[0], CROWD[1], too_soon]));
    assert_eq!(figures(&replay, ["accepted", "rejected", "parked", "charged"]), [3.0, 0.0, 1.0, 30.0]);
    let loss = &replay["losses"][0];
    assert_eq!(
        json!([loss["kind"], loss["reason"], loss["would_cost"]["amount"]]),
        json!(["parked", "exhausted", 10.0])
    );
}

#[test]
fn a_queued_job_does_not_outlive_its_grant_but_a_running_one_does() {
    let jobs = [
        ("a", 1, 48, ["03-31T00", "03-31T12", "04-01T12"]),
        ("a", 1, 1, ["03-31T00", "04-01T00", "04-01T01"]),
        ("a", 1, 1, ["04-01T00", "04-01T00", "04-01T01"]),
        ("a", 1, 1, ["02-28T23", "03-01T00", "03-01T01"]),
        ("b", 1, 1, ["03-15T00", "03-15T00", "03-15T01"]),
    ];
    let replay = replay(&workspace("", &dated_grant("a", "default", "2026-03-01", "2026-03-31", 1000.0), &jobs));
    assert_eq!(figures(&replay, ["accepted", "parked", "charged"]), [2.0, 1.0, 24.0]);
    assert_eq!(
        replay["days"],
        json!({
            "2026-02-28": { "charged": 0.0, "rejected": { "not_started": 1 } },
            "2026-03-15": { "charged": 0.0, "rejected": { "no_grant": 1 } },
            "2026-03-31": { "charged": 12.0, "rejected": {} },
            "2026-04-01": { "charged": 12.0, "rejected": { "expired": 1 } },
        })
    );
}

#[test]
fn the_site_factor_falls_as_a_run_accrues_and_returns_with_the_month() {
    // The quota is 12000 / 12, and the first run uses 240 a day.
    let jobs = [("a", 10, 99, ["03-28T00", "03-28T00", "03-30T12"]), ("a", 1, 1, ["04-02T00", "04-02T00", "04-02T01"])];
    let replay = replay(&workspace("", &year("a", 12_000.0), &jobs));
    assert_eq!(
        account(&replay, "a")["site_factor"]["default"],
        json!({ "2026-03-28": 7600, "2026-03-29": 5200, "2026-03-30": 4000, "2026-04-01": 10000, "2026-04-02": 9990 })
    );
}

#[test]
fn rules_refuse_reroute_and_cut_short() {
    let rules = "
        [partition.big]\nrate = '2 * cpus'
        [[rule]]\nname = 'too wide'\nwhen = 'cpus > 100'\nreject = '{cpus} is too many'
        [[rule]]\nname = 'wide'\nwhen = 'cpus > 10'\nset = { partition = 'big' }
        [[rule]]\nname = 'brief'\nclamp = { time_limit = { max = '3h' } }\n";
    let times = ["03-01T00", "03-01T00", "03-01T05"];
    let jobs = [("a", 101, 9, times), ("b", 102, 9, times), ("a", 20, 9, times), ("b", 1, 9, times)];
    let replay = replay(&workspace("", &(year("a", 1e6) + &year("b", 1e6) + rules), &jobs));
    assert_eq!(["a", "b"].map(|name| number(account(&replay, name), "charged")), [120.0, 3.0]);
    assert_eq!(
        replay["refusals"][1],
        json!({ "reason": "rule", "rule": "too wide", "account": "b", "jobs": 1, "message": "102 is too many" })
    );
}

#[test]
fn a_rule_sees_what_running_jobs_have_spent_that_day() {
    let rule = "[[rule]]\nname = 'spent'\nwhen = 'quota_spent >= 1'\nreject = 'wait'\n";
    let short = |hour| ("a", 1, 1, [hour, "03-02T00", "03-02T01"]);
    let jobs = [("a", 10, 20, ["03-01T00", "03-01T00", "03-01T20"]), short("03-01T09"), short("03-01T10")];
    assert_eq!(totals(&replay(&workspace("", &(year("a", 1200.0) + rule), &jobs))), [3.0, 2.0, 1.0, 0.0, 201.0]);
}

#[test]
fn each_discount_is_credited_with_what_it_took_off() {
    let discounts = "
        [[discount]]\nname = 'wide'\nwhen = 'cpus >= 10'\nfactor = 0.5
        [[discount]]\nname = 'accurate'\nwhen = 'elapsed >= 0.75 * time_limit'\nfactor = 0.75\n";
    let times = ["03-01T00", "03-01T00", "03-01T08"];
    let replay = replay(&workspace("", &(year("a", 1e6) + discounts), &[("a", 10, 8, times), ("a", 1, 8, times)]));
    assert_eq!(figures(&replay, ["charged", "discounted"]), [36.0, 52.0]);
    assert_eq!(
        replay["discounts"],
        json!([{ "name": "accurate", "runs": 2, "amount": 12.0 }, { "name": "wide", "runs": 1, "amount": 40.0 }])
    );
}

#[test]
fn a_site_in_shadow_is_replayed_as_live_but_an_account_in_shadow_is_never_refused() {
    let workspace = workspace("mode = 'shadow'", &year("a", 100.0), &CROWD);
    assert_eq!(totals(&replay(&workspace)), [3.0, 2.0, 1.0, 0.0, 30.0]);
    workspace.bursar("replay jobs.txt").says("as if it were enforced");
    workspace.write("bursar.toml", policy("", &format!("{TARIFF}[account.a]\nmode = 'shadow'\n{}", year("a", 1.0))));
    assert_eq!(totals(&replay(&workspace)), [3.0, 3.0, 0.0, 0.0, 40.0]);
}

#[test]
fn last_years_jobs_can_be_moved_under_next_years_grants() {
    let workspace = workspace("", &dated_grant("a", "default", "2027-01-01", "2027-12-31", 1000.0), &CROWD);
    assert_eq!(number(&replay(&workspace), "rejected"), 3.0);
    let moved = workspace.bursar("replay --json --start 2027-07-01 jobs.txt").exits(0).json();
    assert_eq!((totals(&moved), &moved["last_day"]), ([3.0, 3.0, 0.0, 0.0, 40.0], &json!("2027-07-01")));
}

#[test]
fn moved_jobs_keep_their_time_of_day_across_a_clock_change() {
    // Rome's clocks go forward on 29 March and back on 25 October.
    let workspace = workspace("timezone = 'Europe/Rome'", &year("a", 1000.0), &[]);
    let header = workspace.read("jobs.txt");
    let job = |id: u32, [submit, start, end]: [&str; 3]| {
        format!("{id}|a|ann|main|cpu=6,node=1|1:00:00|2026-{submit}:00|2026-{start}:00|2026-{end}:00|COMPLETED\n")
    };
    let jobs = [
        job(1, ["03-20T12:00", "03-20T12:00", "03-20T12:10"]),
        job(2, ["03-28T12:00", "03-30T00:10", "03-30T00:30"]),
        job(3, ["04-01T00:10", "04-01T00:10", "04-01T00:40"]),
        job(4, ["04-02T23:10", "04-02T23:10", "04-02T23:50"]),
    ];
    workspace.write("jobs.txt", header + &jobs.concat());
    let cases = [
        ("01-01", "01-01=1.0 01-11=2.0 01-13=3.0 01-14=4.0"),
        ("10-20", "10-20=1.0 10-30=2.0 11-01=3.0 11-02=4.0"),
        ("03-01", "03-01=1.0 03-11=2.0 03-13=3.0 03-14=4.0"),
    ];
    for (start, expected) in cases {
        let replay = workspace.bursar(&format!("replay --json jobs.txt --start 2026-{start}")).exits(0).json();
        let days =
            replay["days"].as_object().unwrap().iter().map(|(day, own)| format!("{}={}", &day[5..], own["charged"]));
        assert_eq!(days.collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn lost_jobs_are_priced_by_account_reason_and_pool() {
    let tables = "
        [partition.big]\npool = 'big'\nrate = '2 * cpus'
        [[rule]]\nname = 'wide'\nwhen = 'cpus > 10'\nset = { partition = 'big' }
        [[rule]]\nname = 'too wide'\nwhen = 'cpus > 100'\nreject = 'no'\n";
    let times = ["03-01T00", "03-01T00", "03-01T02"];
    let jobs =
        [("a", 1, 9, times), ("a", 10, 20, times), ("a", 20, 9, times), ("a", 300, 9, times), ("b", 20, 9, times)];
    let grants = year("a", 100.0) + &dated_grant("b", "big", "2026-01-01", "2026-12-31", 1000.0);
    let workspace = workspace("", &(grants + tables), &jobs);
    // A job is priced for the two hours that it ran, and not for its limit.
    page_text(&workspace, "replay jobs.txt")
        .says("a refused (exhausted) 1 20 core-hours in default")
        .says("a refused (no_grant) 1 80 core-hours in big")
        .says("a refused by rule \"too wide\" 1 1,200 core-hours in big")
        .says("Charged in big 80 core-hours Charged in default 2 core-hours");
    let replay = replay(&workspace);
    assert_eq!(
        replay["losses"][0],
        json!({
            "account": "a", "kind": "refused", "reason": "exhausted", "rule": null, "jobs": 1,
            "would_cost": { "pool": "default", "unit": "core-hours", "amount": 20.0 },
        })
    );
    assert_eq!(account(&replay, "b")["pools"], json!({ "big": 80.0 }));
}

#[test]
fn a_job_that_overran_its_own_limit_is_not_cut_by_a_higher_one() {
    let rule = "[[rule]]\nclamp = { time_limit = { min = '2h' } }\n";
    let replay =
        replay(&workspace("", &(year("a", 100.0) + rule), &[("a", 1, 1, ["03-01T00", "03-01T00", "03-01T03"])]));
    assert_eq!(figures(&replay, ["cut", "charged"]), [0.0, 3.0]);
}

#[test]
fn the_page_needs_no_other_file_and_keeps_names_as_text() {
    let jobs = [CROWD[0], ("<script>", 1, 1, CROWD[0].3)];
    let workspace = workspace("", &year("a", 100.0), &jobs);
    workspace.write("old.toml", policy("", &format!("{TARIFF}[account.'*']\nmode = 'pace'")));
    workspace.bursar("replay jobs.txt --html page.html --dry-run").exits(0).says("would write page.html");
    assert!(!workspace.path("page.html").exists());
    workspace.bursar("replay jobs.txt --html old.toml").exits(1).says("is not an HTML page");
    workspace.bursar("replay jobs.txt --html page.html").exits(0);
    workspace.bursar("replay jobs.txt --against old.toml --html page.html").exits(0);
    let page = workspace.read("page.html");
    for part in ["&#60;script&#62;", "<title>charged, 2026-03-01: 20</title>", "Site factor", "loses", "no scheduler"] {
        assert!(page.contains(part), "no `{part}` in {page}");
    }
    assert_eq!(["<script", "src=", "href=", "url(", "@import"].iter().find(|part| page.contains(**part)), None);
}

/// Three jobs of one CPU are submitted together. Each asks for an hour, and runs for it.
fn billed_workspace(tables: &str, billing: u32) -> Workspace {
    let workspace = Workspace::new(&policy("", &format!("{tables}\n{}", year("a", 100.0))));
    let row =
        |id| format!("{id}|a|main|high|billing={billing},cpu=1|1:00:00|2026-03-01T00:00|2026-03-01T01:00|COMPLETED\n");
    let header = "JobID|Account|Partition|QOS|AllocTRES|Timelimit|Start|End|State\n";
    workspace.write("jobs.txt", header.to_owned() + &[1, 2, 3].map(row).concat());
    workspace
}

#[test]
fn the_verdict_and_the_hold_go_by_the_recorded_billing_as_the_charge_does() {
    for (billing, expected) in [(500, [3.0, 0.0, 3.0, 0.0, 0.0]), (40, [3.0, 2.0, 1.0, 0.0, 80.0])] {
        assert_eq!(totals(&replay(&billed_workspace("partition.main.rate = 'billing'", billing))), expected);
    }
}

#[test]
fn what_a_trace_lacks_of_a_price_comes_from_the_ledger_or_gets_a_note() {
    let tables = "partition.main.rate = 'billing * usage_factor * if(preemptible, 2, 1)'";
    let workspace = billed_workspace(tables, 10);
    assert_eq!(totals(&replay(&workspace)), [3.0, 3.0, 0.0, 0.0, 30.0]);
    workspace.bursar("replay jobs.txt").says("3 jobs had a QOS that no controller").says("which jobs can be preempted");

    workspace.import("JobID|Account|Partition|Start|End|AllocTRES\n").exits(0);
    let cluster = json!({"qos": [{"name": "high", "usage_factor": 3.0}], "preemptible_qos": ["high"]});
    let ledger = rusqlite::Connection::open(workspace.path("ledger/ledger.db")).unwrap();
    ledger.execute("INSERT INTO meta VALUES ('cluster', ?)", [cluster.to_string()]).unwrap();
    assert_eq!(totals(&replay(&workspace)), [3.0, 1.0, 2.0, 0.0, 60.0]);
    assert!(!workspace.bursar("replay jobs.txt").ok().contains("controller"));

    let routed = billed_workspace("partition.'*'.rate = 'billing'\nrule = [{ set.partition = 'other' }]", 500);
    assert_eq!(totals(&replay(&routed)), [3.0, 3.0, 0.0, 0.0, 3.0]);
    routed.bursar("replay jobs.txt").says("another partition than it ran on, the number of CPUs stands for `billing`");
}
