//! What imported runs cost, and which grants pay. Each expected figure is worked out by hand.

use super::{HEADER, charge, column, granted, plain_workspace, run, used, workspace};
use crate::support::workspace::Workspace;
use crate::support::{TARIFFS, assert_near, dated_grant, number, policy};

fn year(budget: f64) -> String {
    granted("a", "2026-01-01", "2026-12-31", budget)
}

fn on(partition: &str, job: u32, end: &str, tres: &str) -> String {
    format!("{job}|a|ann|{partition}|2026-06-01T00:00:00|2026-06-01T{end}|COMPLETED|{tres}\n")
}

#[test]
fn short_jobs_add_up() {
    let workspace = plain_workspace();
    charge(&workspace, &(1..=120).map(|job| on("p", job, "00:00:30", "cpu=1")).collect::<Vec<_>>());
    assert_eq!(workspace.figure("a", "used"), 1.0);
}

#[test]
fn a_rate_need_not_be_whole() {
    let workspace = workspace(
        "",
        &format!(
            "[partition.half]\nrate = '0.5'\n[partition.node]\nnode = {{ cpus = 32, memory = '512000M' }}\n{}",
            year(100.0)
        ),
    );
    charge(&workspace, &[on("half", 1, "10:00:00", "cpu=1"), on("node", 2, "01:00:00", "cpu=1,mem=20000M,node=1")]);
    assert_eq!(column(&workspace, "statement -A a", "amount"), [1.25, 5.0]);
}

#[test]
fn gpus_of_two_types_add_up_and_a_type_beside_the_total_counts_once() {
    let workspace = workspace("", &format!("[partition.g]\nrate = 'gpus'\n{}", year(100.0)));
    let allocations =
        ["gres/gpu:a100=1,gres/gpu:v100=1", "gres/gpu=2,gres/gpu:a100=2", "gres/gpu:a100=1,gres/gpu=2,gres/gpumem=80G"];
    charge(
        &workspace,
        &(1..)
            .zip(allocations)
            .map(|(job, gres)| on("g", job, "01:00:00", &format!("cpu=1,{gres}")))
            .collect::<Vec<_>>(),
    );
    assert_eq!(column(&workspace, "statement -A a", "amount"), [2.0; 3]);
}

#[test]
fn a_grants_last_second_is_inside_and_the_next_is_not() {
    let workspace = workspace(
        "",
        &(granted("a", "2026-01-01", "2026-05-31", 100.0) + &granted("a", "2026-06-01", "2026-12-31", 100.0)),
    );
    charge(&workspace, &[run("1", "a", "05-31T23:59:59", "06-01T00:00:02", 3600)]);
    assert_eq!(column(&workspace, "balance", "used"), [1.0, 2.0]);
    let status = |at: &str| workspace.balance(&format!("--at {at}"))["status"].clone();
    assert_eq!(
        [status("2026-05-31T23:59:59"), status("2026-05-31"), status("2026-06-01T00:00:00")],
        ["live", "live", "expired"]
    );
    assert_eq!([status("2026-05-31T21:59:59Z"), status("2026-05-31T22:00:00Z")], ["live", "expired"]);
}

#[test]
fn months_are_those_of_the_sites_zone() {
    let workspace = plain_workspace();
    // The second run also begins at 00:30 on 1 July in Rome.
    charge(
        &workspace,
        &[run("1", "a", "07-01T00:30", "07-01T01:30", 4), "2|a|ann|p|1782858600|1782862200|FAILED|cpu=2\n".into()],
    );
    assert_eq!((used(&workspace, "--month 2026-06"), used(&workspace, "--month 2026-07")), (0.0, 6.0));
}

#[test]
fn a_run_is_split_at_midnight_and_at_a_months_end() {
    let workspace = plain_workspace();
    charge(&workspace, &[run("1", "a", "06-29T21:00", "07-01T02:00", 2)]);
    assert_eq!(column(&workspace, "report --by day", "used"), [6.0, 48.0, 4.0]);
    assert_eq!(column(&workspace, "report --by month", "runs"), [0.0, 1.0]);
    assert_eq!(column(&workspace, "statement -A a --month 2026-06", "amount"), [54.0]);
    assert_eq!(number(&workspace.balance("-A a --at 2026-07-15"), "quota_used"), 4.0);
}

#[test]
fn a_run_across_a_clock_change_is_charged_for_the_time_that_passed() {
    let workspace = plain_workspace();
    charge(
        &workspace,
        &[run("1", "a", "03-28T23:00", "03-30T01:00", 1), run("2", "a", "10-24T23:00", "10-26T01:00", 1)],
    );
    assert_eq!(column(&workspace, "report --by day", "used"), [1.0, 23.0, 1.0, 1.0, 25.0, 1.0]);
}

#[test]
fn in_the_hour_that_comes_twice_the_time_run_tells_which_is_meant() {
    let workspace = plain_workspace();
    let rows = "JobID|Account|Partition|Start|End|ElapsedRaw|AllocCPUS\n\
                1|a|p|2026-10-25T02:40:00|2026-10-25T02:10:00|1800|2\n\
                2|a|p|2026-10-25T02:30:00|2026-10-25T04:30:00|7200|2\n\
                3|a|p|2026-10-25T02:30:00|2026-10-25T05:00:00|12600|2\n";
    workspace.import(rows).exits(0);
    let starts: Vec<_> = workspace.statement("a").iter().map(|row| row["start"].clone()).collect();
    assert_eq!(starts, ["2026-10-25T02:40:00+02:00", "2026-10-25T02:30:00+01:00", "2026-10-25T02:30:00+02:00"]);
    assert_eq!(used(&workspace, ""), 1.0 + 4.0 + 7.0);

    // Nothing shows which of the two times this run means, so it is recognised by either.
    workspace
        .import(&format!("{HEADER}4|a|ann|p|2026-10-25T02:10:00+01:00|2026-10-25T02:40:00+01:00|FAILED|cpu=2\n"))
        .exits(0);
    charge(&workspace, &[run("4", "a", "10-25T02:10", "10-25T02:40", 2)]);
    assert_eq!(used(&workspace, ""), 13.0);
}

#[test]
fn a_job_submitted_just_before_the_clocks_go_back_is_not_taken_for_a_resized_one() {
    let workspace = plain_workspace();
    let rows = "JobID|Account|Partition|Submit|Start|End|ElapsedRaw|AllocCPUS\n\
                1|a|p|2026-10-25T02:50:00|2026-10-25T02:10:00|2026-10-25T02:55:00|2700|4\n";
    workspace.import(rows).exits(0).says("Charged 3 core-hours");
    assert_eq!(workspace.statement("a")[0]["start"], "2026-10-25T02:10:00+01:00");
}

#[test]
fn only_this_months_use_counts_against_the_quota() {
    let workspace = plain_workspace();
    charge(
        &workspace,
        &[run("1", "a", "02-10T00:00", "02-10T09:00", 100), run("2", "a", "06-10T00:00", "06-10T10:00", 1)],
    );
    let june = workspace.balance("-A a --at 2026-06-30");
    assert_eq!(
        ["used", "quota", "quota_used", "site_factor"].map(|field| number(&june, field)),
        [910.0, 100.0, 10.0, 9000.0]
    );
}

#[test]
fn a_new_month_or_a_top_up_restores_the_site_factor() {
    let workspace = workspace("", &year(1200.0));
    charge(&workspace, &[run("1", "a", "06-10T00:00", "06-10T01:00", 100)]);
    let factor = |at: &str| number(&workspace.balance(&format!("--at {at}")), "site_factor");
    assert_eq!((factor("2026-06-30"), factor("2026-07-01T00:00")), (0.0, 10_000.0));
    workspace.write("bursar.toml", workspace.read("bursar.toml") + &granted("a", "2026-06-01", "2026-07-31", 600.0));
    assert_eq!(factor("2026-06-30"), 7500.0);
}

#[test]
fn a_months_quota_is_the_sum_of_the_grants_that_touch_it() {
    // The quota is 100 for five and a half months, and then 200 for six and a half.
    let workspace = workspace(
        "",
        &(granted("a", "2026-01-01", "2026-06-15", 550.0) + &granted("a", "2026-06-16", "2026-12-31", 1300.0)),
    );
    charge(&workspace, &[run("1", "a", "06-10T00:00", "06-10T01:00", 30)]);
    let balance = |field| column(&workspace, "balance --at 2026-06-20", field);
    assert_eq!((balance("quota"), balance("account_quota")), (vec![50.0, 100.0], vec![150.0; 2]));
    assert_eq!(balance("site_factor"), [8000.0; 2]);
}

#[test]
fn billions_of_hours_do_not_overflow() {
    let workspace = workspace(
        "",
        &(granted("a", "2026-06-01", "2026-06-30", 5e9) + &granted("b", "2026-01-01", "2026-12-31", 3e10)),
    );
    charge(
        &workspace,
        &[
            run("1", "a", "06-01T00:00", "06-05T04:00", 10_000_000),
            run("2", "b", "06-01T00:00", "06-09T08:00", 100_000_000),
        ],
    );
    let balance = |field| column(&workspace, "balance --at 2026-06-30", field);
    assert_eq!(
        [balance("used"), balance("available"), balance("site_factor")],
        [[1e9, 2e10], [4e9, 1e10], [8000.0, 0.0]]
    );
    workspace.bursar("saldo -b --at 2026-06-30").says(" 20000000000 ");
}

#[test]
fn the_grant_that_ends_first_pays_first_in_any_order_of_import() {
    let rows = [
        run("1", "a", "02-01T00:00", "02-01T01:00", 30),
        run("2", "a", "05-01T00:00", "05-01T01:00", 80),
        run("3", "a", "08-01T00:00", "08-01T01:00", 5),
    ];
    for order in [[0, 1, 2], [2, 1, 0]] {
        let workspace = workspace("", &(year(1000.0) + &granted("a", "2026-04-01", "2026-06-30", 50.0)));
        for at in order.iter() {
            charge(&workspace, &rows[*at..=*at]);
        }
        assert_eq!(column(&workspace, "balance", "used"), [30.0 + 30.0 + 5.0, 50.0]);
    }
}

#[test]
fn use_outside_every_grant_goes_to_the_last_that_ended_or_is_ungranted() {
    let workspace = workspace("", &granted("a", "2026-03-01", "2026-03-31", 10.0));
    charge(
        &workspace,
        &[run("1", "a", "02-01T00:00", "02-01T01:00", 3), run("2", "a", "04-01T00:00", "04-01T01:00", 14)],
    );
    assert_eq!(column(&workspace, "balance", "available"), [-4.0, -3.0]);
    assert_eq!(workspace.bursar("balance --json").rows()[1]["status"], "ungranted");

    workspace.write("bursar.toml", workspace.read("bursar.toml").replace("2026-03-01", "2026-02-01"));
    assert_eq!(column(&workspace, "balance", "used"), [17.0]);
}

#[test]
fn an_overdraft_can_be_spent_but_earns_no_quota() {
    let workspace = workspace("", &(year(1200.0) + "overdraft = 50\n"));
    charge(&workspace, &[run("1", "a", "02-01T00:00", "02-01T01:00", 1210)]);
    let row = workspace.balance("--at 2026-06-01");
    assert_eq!(["available", "quota"].map(|field| number(&row, field)), [40.0, 100.0]);
    workspace.bursar("quote --at 2026-06-01 -A a -p p -n40 -t 60").exits(0);
    workspace.bursar("quote --at 2026-06-01 -A a -p p -n41 -t 60").exits(1);
}

#[test]
fn each_pool_has_its_own_books() {
    let grants = ["cpu", "gpu"].map(|pool| dated_grant("a", pool, "2026-01-01", "2026-12-31", 100.0)).concat();
    let workspace = Workspace::new(&policy("", &(TARIFFS.to_owned() + &grants)));
    charge(
        &workspace,
        &[
            on("booster", 1, "04:00:00", "cpu=1,gres/gpu=4"),
            on("dcgp", 2, "02:00:00", "cpu=3"),
            on("serial", 3, "02:00:00", "cpu=1"),
        ],
    );
    assert_eq!(column(&workspace, "balance", "available"), [94.0, -28.0]);
    assert_eq!(used(&workspace, "--pool GPU"), 128.0);
    workspace.bursar("quote --at 2026-06-02 -A a -p dcgp -t 60").exits(0);
    workspace.bursar("quote --at 2026-06-02 -A a -p booster -t 60").exits(1);
}

#[test]
fn aliases_and_children_count_for_their_account() {
    let workspace =
        workspace("", &format!("[account.a]\naliases = ['old']\n[account.kid]\nparent = 'a'\n{}", year(100.0)));
    charge(
        &workspace,
        &[run("1", "OLD", "06-01T00:00", "06-01T01:00", 1), run("2", "kid", "06-01T00:00", "06-01T02:00", 1)],
    );
    assert_eq!(column(&workspace, "balance", "used"), [3.0]);
    assert_eq!(column(&workspace, "statement -A a", "amount"), [1.0, 2.0]);
}

#[test]
fn time_before_since_is_free_and_an_opening_balance_stands_for_it() {
    let workspace = workspace("ledger.since = 2026-06-01", &year(1200.0));
    let rows = [
        HEADER.into(),
        run("1", "a", "05-01T00:00", "05-01T09:00", 10),
        run("2", "a", "05-31T22:00", "06-01T03:00", 2),
    ];
    workspace.import(&rows.concat()).exits(0).says("Charged 6 core-hours").says("before `since` and so free: 1");
    workspace.bursar("adjust -A a --amount 500 --date 2026-05-31 --reason opening").exits(0);
    let row = workspace.balance("--at 2026-06-30");
    assert_eq!((number(&row, "used"), number(&row, "quota_used"), used(&workspace, "")), (506.0, 6.0, 506.0));
    assert_eq!(column(&workspace, "statement -A a", "amount"), [500.0, 6.0]);

    workspace
        .bursar("refund --from 2026-05-01 --to 2026-06-30 --reason outage")
        .says("Refunded 6 core-hours for 1 run");
    assert_eq!(used(&workspace, ""), 500.0);
}

#[test]
fn moving_since_needs_no_new_import() {
    let workspace = workspace("ledger.since = 2026-06-01", &year(1200.0));
    charge(&workspace, &[run("1", "a", "05-01T00:00", "05-01T09:00", 10)]);
    workspace.write("bursar.toml", workspace.read("bursar.toml").replace("since = 2026-06-01", "since = 2026-05-01"));
    assert_eq!(workspace.figure("a", "used"), 90.0);
}

#[test]
fn every_report_agrees_on_a_moment_in_the_middle_of_a_run() {
    let workspace = plain_workspace();
    charge(
        &workspace,
        &[run("1", "a", "05-31T22:00", "06-01T18:00", 36), run("2", "a", "06-01T13:00", "06-02T01:00", 1)],
    );
    for (at, expected) in
        [("2026-05-31T21:00", 0.0), ("2026-05-31", 72.0), ("2026-06-01T12:00", 504.0), ("2026-06-01", 731.0)]
    {
        for (report, field) in
            [("balance -A a", "used"), ("report", "used"), ("statement -A a", "amount"), ("saldo -b", "consumed")]
        {
            assert_near(column(&workspace, &format!("{report} --at {at}"), field).iter().sum(), expected);
        }
    }
    workspace.bursar("balance --at yesterday").exits(2).says("2026-06-30");
}

#[test]
fn editing_a_tariff_does_not_rewrite_the_past() {
    let workspace = plain_workspace();
    let rows = [run("1", "a", "06-01T00:00", "06-01T01:00", 4), run("2", "a", "06-02T00:00", "06-02T01:00", 4)];
    charge(&workspace, &rows[..1]);
    workspace.write("bursar.toml", workspace.read("bursar.toml").replace("'cpus'", "'3 * cpus'"));
    charge(&workspace, &rows);
    assert_eq!(column(&workspace, "statement -A a", "amount"), [4.0, 12.0]);
}
