//! Tests `reconcile` with a script in place of sacct.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{HEADER, charge, counts, plain_workspace, run, used};
use crate::support::Said;
use crate::support::stub::unix_time;
use crate::support::workspace::Workspace;

fn reconcile(workspace: &Workspace, rows: &[String], status: u8, options: &str) -> Said {
    let header = if rows.first().is_some_and(|row| row.starts_with("JobID")) { "" } else { HEADER };
    workspace.write("rows", header.to_owned() + &rows.concat());
    // The script is copied into place, because a file cannot be run while a child of another test still has it open for
    // writing.
    workspace.write("script", format!("#!/bin/sh\n/bin/cat rows\nexit {status}\n"));
    fs::set_permissions(workspace.path("script"), Permissions::from_mode(0o755)).unwrap();
    Said::by(std::process::Command::new("cp").args([workspace.path("script"), workspace.path("sacct")])).exits(0);
    Said::by(workspace.command(&format!("reconcile --since 2026-01-01 {options}")).env("PATH", workspace.path("")))
}

#[test]
fn missing_runs_are_added_and_other_differences_only_reported() {
    let workspace = plain_workspace();
    charge(&workspace, &[run("1", "a", "01-01T09:00", "01-01T10:00", 4)]);
    let rows = [run("1", "b", "01-01T09:00", "01-01T11:00", 4), run("2", "a", "01-01T09:00", "01-01T10:00", 1)];
    let said = reconcile(&workspace, &rows, 0, "--dry-run").exits(1).says("Would charge 1 core-hour ");
    said.says("job 1 from 2026-01-01T09:00:00+01:00: seconds: the ledger has 3600, sacct 7200; account: the ledger has a, sacct b");
    assert_eq!(used(&workspace, ""), 4.0);

    let found = reconcile(&workspace, &rows, 0, "--json").exits(1).json();
    assert_eq!((counts(&found).as_str(), &found["differences"][0]["job"]), ("added 1, known 1", &"1".into()));
    assert_eq!(used(&workspace, "-A a"), 5.0);
    reconcile(&workspace, &rows[1..], 0, "").exits(0).says("The ledger agrees with sacct on 1 run.");
}

#[test]
fn a_run_of_the_controllers_that_sacct_lacks_is_reported_and_kept() {
    let workspace = plain_workspace();
    charge(
        &workspace,
        &[run("1", "a", "01-01T09:00", "01-01T10:00", 4), run("2", "a", "01-01T09:00", "01-01T10:00", 1)],
    );
    let ledger = rusqlite::Connection::open(workspace.path("ledger/ledger.db")).unwrap();
    ledger.execute("UPDATE runs SET source = 0 WHERE job = '1'", []).unwrap();
    let said = reconcile(&workspace, &[], 0, "").exits(1).says("Differences left as they are: 1.");
    said.says("job 1 from 2026-01-01T09:00:00+01:00: sacct has no such run; it was charged 4");
    assert_eq!(used(&workspace, ""), 5.0);
}

#[test]
fn an_acknowledged_difference_passes_until_its_figures_change() {
    let workspace = plain_workspace();
    let rows = |cpus: u64| ["1_1", "1_2", "2"].map(|job| run(job, "a", "01-01T09:00", "01-01T10:00", cpus));
    charge(&workspace, &rows(4));
    let lists = |options: &str, cpus: u64, code: i32| {
        let found = reconcile(&workspace, &rows(cpus), 0, &format!("--json {options}")).exits(code).json();
        ["differences", "acknowledged"].map(|list| found[list].as_array().unwrap().len())
    };
    reconcile(&workspace, &rows(5), 0, "").exits(1).says("--acknowledge JOB");
    reconcile(&workspace, &rows(5), 0, "--acknowledge 1").exits(2).says("--reason");
    reconcile(&workspace, &rows(5), 0, "--acknowledge 1 --reason ' '").exits(2).says("a reason has");
    reconcile(&workspace, &rows(5), 0, "--acknowledge 1,3 --reason x").exits(1).says("job 3 has no difference");
    let dry_run = "--acknowledge all --reason x --dry-run";
    let said = reconcile(&workspace, &rows(5), 0, dry_run).exits(0).says("Would acknowledge 3").says("(would be ackn");
    assert!(!said.out.contains("Acknowledged") && !said.out.contains("(acknowledged"), "{}", said.out);
    assert_eq!(reconcile(&workspace, &rows(5), 0, &format!("{dry_run} --json")).json()["dry_run"], true);
    assert_eq!(lists("", 5, 1), [3, 0]);

    workspace.set_variable("SUDO_USER", "eva");
    let before = jiff::Timestamp::now().as_second();
    assert_eq!(lists("--acknowledge 1 --reason 'ticket 7'", 5, 1), [1, 2]);
    assert_eq!(lists("--acknowledge all --reason other", 5, 0), [0, 3]);
    let first = &reconcile(&workspace, &rows(5), 0, "--json").exits(0).json()["acknowledged"][0];
    assert_eq!([&first["job"], &first["by"], &first["reason"]], ["1_1", "eva", "ticket 7"]);
    assert!(unix_time(first["at"].as_str().unwrap()) >= before);
    reconcile(&workspace, &rows(5), 0, "").exits(0).says("sacct 5 (acknowledged by eva at ");

    assert_eq!(lists("", 6, 1), [3, 0]);
    assert_eq!(used(&workspace, ""), 12.0);
}

/// Each row is `job|submit|start|end|state|CPUs`, with its times in hours of one day.
fn rows_in_hours(rows: &str) -> Vec<String> {
    let row = |row: &str| {
        let [job, submit, start, end, state, cpus] = row.split('|').collect::<Vec<&str>>()[..] else { panic!("{row}") };
        let [submit, start, end] = [submit, start, end].map(|hour| format!("2026-01-01T{hour:0>2}:00"));
        format!("{job}|a|ann|p|{submit}|{start}|{end}|{state}|cpu={cpus}\n")
    };
    let header = "JobID|Account|User|Partition|Submit|Start|End|State|AllocTRES\n".to_owned();
    [header].into_iter().chain(rows.split_whitespace().map(row)).collect()
}

#[test]
fn only_the_errors_that_slurm_is_known_to_make_are_put_down_to_sacct() {
    let resized = "1|1|2|3|RESIZING|8 1|1|3|4|REQUEUED|4 1|4|6|7|COMPLETED|8";
    for (in_ledger, in_sacct, causes, unexplained) in [
        ("1|1|2|3|FAILED|4", "1|1|2|5|CANCELLED|4", "second_end", 0),
        ("1|1|2|4|FAILED|4", "1|1|2|3|FAILED|4", "", 1),
        ("1|1|2|3|FAILED|4", "1|1|2|5|FAILED|3", "", 1),
        ("1|1|2|3|RESIZING|4", "1|1|2|5|FAILED|4", "", 1),
        ("1|1|2|3|FAILED|4 1|1|4|5|FAILED|4", "1|1|4|5|FAILED|4", "second_start", 0),
        ("1|1|2|3|FAILED|4 1|3|4|5|FAILED|4", "1|3|4|5|FAILED|4", "", 1),
        ("1|1|2|3|RESIZING|8", "1|1|2|3|RESIZING|4", "size_after_resize", 0),
        ("1|1|2|3|RESIZING|4", "1|1|2|3|RESIZING|8", "", 1),
        ("1|1|2|3|FAILED|8", "1|1|2|3|FAILED|4", "", 1),
        ("1|1|2|3|RESIZING|8", "1|1|1|3|RESIZING|8", "", 0),
        (resized, "1|1|2|3|RESIZING|8 1|3|2|7|COMPLETED|8", "requeue_after_resize requeue_after_resize", 0),
        (resized, "1|1|2|3|RESIZING|8 1|4|6|7|COMPLETED|8", "", 1),
    ] {
        let workspace = plain_workspace();
        workspace.import(&rows_in_hours(in_ledger).concat()).exits(0);
        let ledger = rusqlite::Connection::open(workspace.path("ledger/ledger.db")).unwrap();
        ledger.execute("UPDATE runs SET source = 0", []).unwrap();
        let found = reconcile(&workspace, &rows_in_hours(in_sacct), 0, "--json").exits(unexplained).json();
        let errors = found["sacct_errors"].as_array().unwrap();
        let got: Vec<&str> = errors.iter().map(|error| error["cause"].as_str().unwrap()).collect();
        assert_eq!((got.join(" ").as_str(), &found["added"]), (causes, &0.into()), "{in_ledger} against {in_sacct}");
    }
}

#[test]
fn a_list_of_partitions_is_charged_only_if_its_price_is_certain() {
    let workspace = super::workspace("", "[partition.q]\nrate = 'cpus'\n[partition.'*']\nfree = true\n");
    let row = |job: &str, partitions: &str| run(job, "a", "01-01T09:00", "01-01T10:00", 4).replace("|p|", partitions);
    charge(&workspace, &[row("1", "|p|")]);
    let said = reconcile(&workspace, &[row("1", "|r,p|"), row("2", "|q,p|"), row("3", "|p,r|")], 0, "").exits(1);
    said.says("job 3: sacct does not say on which of the partitions `p,r`").says("Differences left as they are: 0.");
    assert_eq!(used(&workspace, ""), 8.0);
}

#[test]
fn without_a_working_sacct_or_a_ledger_it_cannot_run() {
    let workspace = plain_workspace();
    reconcile(&workspace, &[], 0, "").exits(2).says("no such file");
    charge(&workspace, &[]);
    reconcile(&workspace, &[], 1, "").exits(2).says("sacct failed");
    Said::by(workspace.command("reconcile").env("PATH", workspace.path("none"))).exits(2).says("cannot run sacct");
    workspace.bursar("reconcile --since 2999-01-01").exits(2).says("in the past");
}
