//! The books from the command's side: import, reconcile, corrections, and the reports that read them.

mod books;
mod corrections;
mod formats;
mod import;
mod real_slurm;
mod reconcile;
mod reports;
mod reprice;
mod sheets;
mod wrong_rows;

use serde_json::Value;

use crate::support::workspace::Workspace;
use crate::support::{dated_grant, number, policy, sum};

const HEADER: &str = "JobID|Account|User|Partition|Start|End|State|AllocTRES\n";

/// Makes a site in Rome's time zone, with a partition `p` on which a CPU costs 1 an hour.
fn workspace(settings: &str, tables: &str) -> Workspace {
    Workspace::new(&policy(
        &format!("timezone = 'Europe/Rome'\n{settings}"),
        &format!("[partition.p]\nrate = 'cpus'\n{tables}"),
    ))
}

fn granted(account: &str, start: &str, end: &str, budget: f64) -> String {
    dated_grant(account, "default", start, end, budget)
}

/// Makes a site at which the accounts `a` and `b` each have 1200 for 2026.
fn plain_workspace() -> Workspace {
    workspace(
        "",
        &(granted("a", "2026-01-01", "2026-12-31", 1200.0) + &granted("b", "2026-01-01", "2026-12-31", 1200.0)),
    )
}

/// Makes a row under [`HEADER`] for a run of ann's on `p`. The times are in 2026, such as `06-01T10:00`.
fn run(job: &str, account: &str, start: &str, end: &str, cpus: u64) -> String {
    format!("{job}|{account}|ann|p|2026-{start}|2026-{end}|COMPLETED|cpu={cpus}\n")
}

#[track_caller]
fn charge(workspace: &Workspace, rows: &[String]) {
    workspace.import(&(HEADER.to_owned() + &rows.concat())).exits(0);
}

/// Sums the use that `bursar report OPTIONS` shows.
#[track_caller]
fn used(workspace: &Workspace, options: &str) -> f64 {
    sum(&workspace.bursar(&format!("report --json {options}")).rows(), "used")
}

/// One field of each row that a report prints.
#[track_caller]
fn column(workspace: &Workspace, line: &str, field: &str) -> Vec<f64> {
    workspace.bursar(&format!("{line} --json")).rows().iter().map(|row| number(row, field)).collect()
}

/// The counts of an import's JSON that are not 0.
fn counts(summary: &Value) -> String {
    let names = ["added", "mended", "known", "steps", "unfinished", "never_ran", "set_aside"];
    let counts = names.iter().filter(|name| summary[name] != 0).map(|name| format!("{name} {}", summary[name]));
    counts.collect::<Vec<String>>().join(", ")
}
