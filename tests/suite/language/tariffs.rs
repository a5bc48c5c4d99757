//! Minimums, factors, discounts and waivers, from a run to its line in the statement.

use serde_json::Value;

use super::{SACCT, run};
use crate::support::workspace::Workspace;
use crate::support::{grant, number, policy, repository};

fn charged(workspace: &Workspace, account: &str, runs: &[String]) -> Vec<Value> {
    workspace.import(&(SACCT.to_owned() + &runs.concat())).exits(0);
    let mut rows = workspace.statement(account);
    rows.sort_by_key(|row| row["job"].to_string());
    rows
}

fn amounts(rows: &[Value]) -> Vec<f64> {
    rows.iter().map(|row| number(row, "amount")).collect()
}

fn blue_waters() -> Workspace {
    let include = repository("conf/blue-waters/bursar.toml");
    Workspace::new(&format!("version = 1\nledger.path = 'ledger.db'\ninclude = ['{}']", include.display()))
}

#[test]
fn blue_waters_discounts_three_hours_of_four_and_not_a_second_less() {
    let job = |id, seconds| {
        run(id, "proj_a|compute|normal", "2016-11-14T08:00", seconds, "4:00:00|COMPLETED|cpu=3600,node=3600|")
    };
    // 3600 nodes cost a node-hour a second.
    let rows = charged(&blue_waters(), "proj_a", &[job(1, 10_800), job(2, 10_799)]);
    assert_eq!(amounts(&rows), [8100.0, 10_799.0]);
    assert_eq!(rows[0]["explanation"], "3600 an hour x 3:00:00 x 0.75 (accurate wall time)");
}

#[test]
fn blue_waters_discounts_compound_with_the_queue_and_end_on_their_day() {
    let job = |id, start| run(id, "proj_a|compute|high", start, 3600, "1:00:00|TIMEOUT|cpu=512,node=16|SchedBackfill");
    let rows = charged(&blue_waters(), "proj_a", &[job(1, "2017-03-27T23:59:59"), job(2, "2017-03-28T00:00")]);
    assert_eq!(amounts(&rows), [18.0, 32.0]);
    assert_eq!(rows[0]["explanation"], "16 an hour x 1:00:00 x 2 (QOS) x 0.75 (accurate wall time) x 0.75 (backfill)");
}

#[test]
fn a_waived_node_failure_costs_nothing_despite_the_minimums() {
    let tables = "[partition.p]\nrate = 'cpus'\nminimum_time = '15m'\nminimum_charge = 2\n\
                  [[discount]]\nname = 'node failure'\nwhen = 'state == \"node_fail\"'\nfactor = 0\n";
    let workspace = Workspace::new(&policy("", &(tables.to_owned() + &grant("a", "default", 100.0))));
    let job = |id, rest| run(id, "a|p|normal", "2026-06-01T08:00", 60, rest);
    let runs = [job(1, "1:00:00|NODE_FAIL|cpu=40|"), job(2, "1:00:00|FAILED|cpu=40|"), job(3, "1:00:00|FAILED|cpu=4|")];
    let rows = charged(&workspace, "a", &runs);
    assert_eq!(amounts(&rows), [0.0, 10.0, 2.0]);
    assert_eq!(rows[2]["explanation"], "4 an hour x 0:15:00 (the minimum), raised to the minimum of 2");
}

#[test]
fn a_tariff_changes_on_a_date_and_an_edit_does_not_rewrite_the_past() {
    let tariff = |rate: &str| policy("timezone = 'Europe/Rome'", &format!("[partition.p]\nrate = '{rate}'"));
    let workspace = Workspace::new(&tariff("cpus * if(date < 2026-07-01, 1, 2)"));
    let job = |id, start| run(id, "a|p|normal", start, 7200, "4:00:00|COMPLETED|cpu=4|");
    let runs = [job(1, "2026-06-30T23:30"), job(2, "2026-07-01T00:30")];
    assert_eq!(amounts(&charged(&workspace, "a", &runs)), [8.0, 16.0]);
    workspace.write("bursar.toml", tariff("100"));
    assert_eq!(amounts(&charged(&workspace, "a", &runs)), [8.0, 16.0]);
}

#[test]
fn a_free_qos_needs_no_grant_and_a_factor_of_zero_does() {
    let tables =
        "[partition.p]\nrate = 'cpus'\n[qos.Open]\nfree = true\n[qos.scavenge]\nfactor = 0\n[qos.'*']\nfactor = 3\n";
    let workspace = Workspace::new(&policy("", &(tables.to_owned() + &grant("a", "default", 100.0))));
    let cost =
        |options: &str| number(&workspace.bursar(&format!("quote --json -t 60 {options}")).exits(0).json(), "cost");
    assert_eq!(["-A b -q open", "-A a -q scavenge", "-A a -q other"].map(cost), [0.0, 0.0, 3.0]);
    workspace.bursar("quote -A b -q scavenge -t 60").exits(1).says("no grant");
}

#[test]
fn olcf_charges_a_reservation_with_no_job() {
    let workspace = Workspace::new(&policy(
        "unit = 'node-hours'",
        &format!("[partition.p]\nrate = 'nodes'\n{}", grant("a", "default", 20_000.0)),
    ));
    let whole = workspace.bursar("quote --json -A a -N2000 -t 8:00:00").json();
    workspace.bursar(&format!("adjust -A a --amount {} --reason reservation", whole["cost"])).exits(0);
    assert_eq!(workspace.figure("a", "used"), 16_000.0);
}
