//! The writes of the office and of project leaders, and the figures that an auditor or a funder gets.

mod closing;
mod clusters;
mod exports;
mod forms;
mod grants;
mod live;
mod money;
mod on_request;
pub mod roles;
mod transfers;

use serde_json::Value;

use crate::server::running::SERVER_TABLE;
use crate::support::workspace::Workspace;
use crate::support::{dated_grant, policy};

const HEADER: &str = "JobID|Account|User|Partition|Start|End|State|AllocTRES\n";

/// On the partition `p`, a CPU costs 1 an hour. `desk` is the office, and managers have every right.
fn site_policy(settings: &str, tables: &str) -> String {
    let server = format!("{SERVER_TABLE}office = ['desk']\nmanagers_may = ['caps', 'transfer']\n");
    policy(settings, &format!("{server}[partition.p]\nrate = 'cpus'\n{tables}"))
}

fn site(tables: &str) -> Workspace {
    Workspace::new(&site_policy("", tables))
}

fn granted(account: &str, start: &str, end: &str, budget: f64) -> String {
    dated_grant(account, "default", start, end, budget)
}

/// Makes a row under [`HEADER`] for a run of an hour, which costs its CPUs.
fn run(job: u32, account: &str, user: &str, day: &str, cpus: u64) -> String {
    format!("{job}|{account}|{user}|p|{day}T10:00:00|{day}T11:00:00|COMPLETED|cpu={cpus}\n")
}

#[track_caller]
fn charge(workspace: &Workspace, rows: &[String]) {
    workspace.import(&(HEADER.to_owned() + &rows.concat())).exits(0);
}

/// Runs a command that writes, with a reason.
#[track_caller]
fn decide(workspace: &Workspace, line: &str) {
    workspace.bursar(&format!("{line} --reason agreed")).exits(0);
}

#[track_caller]
fn history(workspace: &Workspace) -> Vec<Value> {
    workspace.bursar("history --json").rows()
}

/// Gives these fields of each row as one text.
pub fn lines(rows: &[Value], fields: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    rows.iter().map(|row| fields.iter().map(|field| text(&row[field])).collect::<Vec<String>>().join(" ")).collect()
}
