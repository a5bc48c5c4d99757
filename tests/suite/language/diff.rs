//! `bursar check --diff`.

use super::{SACCT, run};
use crate::support::workspace::Workspace;
use crate::support::{grant, policy};

const TABLES: &str = r#"
[partition.p]
rate = "cpus"
[partition.q]
rate = "2 * cpus"
[[rule]]
name = "first"
when = "cpus > 100"
reject = "too large"
[[rule]]
name = "second"
default.requeue = false
"#;

/// The grant lasts 960 months, so a month's quota is 10.
fn old() -> String {
    policy("", &[TABLES, &grant("a", "default", 9600.0), &grant("b", "default", 9600.0)].concat())
}

/// The lines before the summary.
fn changes(workspace: &Workspace, new: &str) -> Vec<String> {
    workspace.write("old.toml", old());
    workspace.write("bursar.toml", new);
    let said = workspace.bursar("check --diff old.toml").ok();
    said.lines().take_while(|line| !line.contains(" is valid: ")).map(String::from).collect()
}

#[test]
fn comments_and_layout_are_no_change() {
    let new = old().replace("[partition.p]\nrate = \"cpus\"", "# The same.\n[partition]\np = { rate = 'cpus' }");
    assert_eq!(changes(&Workspace::new(""), &new), ["Nothing has changed."]);
}

#[test]
fn a_changed_grant_names_its_account_and_no_other() {
    let new = policy(
        "",
        &[TABLES, &grant("a", "default", 19_200.0), &grant("b", "default", 9600.0), &grant("c", "default", 5.0)]
            .concat(),
    );
    assert_eq!(
        changes(&Workspace::new(""), &new),
        [
            "a: in pool default: grants 9600 from 2020-01-01 to 2099-12-31 -> 19200 from 2020-01-01 to 2099-12-31; \
             available 9600 -> 19200; quota 10 -> 20",
            "c: in pool default: gains 5 from 2020-01-01 to 2099-12-31",
        ]
    );
}

#[test]
fn settings_and_rules_are_compared_key_by_key() {
    let first = "[[rule]]\nname = \"first\"\nwhen = \"cpus > 100\"\nreject = \"too large\"\n";
    let new =
        format!("warnings = true\n{}{}[qos.high]\nfactor = 2", old().replace(first, ""), first.replace("100", "64"));
    assert_eq!(
        changes(&Workspace::new(""), &new),
        [
            "policy: qos high is new",
            "policy: rule \"first\": when \"cpus > 100\" -> \"cpus > 64\"",
            "policy: warnings: unset -> true",
            "policy: the rules are in another order",
        ]
    );
}

#[test]
fn recent_runs_are_priced_and_judged_under_both_policies() {
    let workspace = Workspace::new(&old());
    let start = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(72)).strftime("%FT%T").to_string();
    let job = |id, payer, cpus| run(id, payer, &start, 3600, &format!("2:00:00|COMPLETED|cpu={cpus},node=1|"));
    workspace
        .import(&[SACCT.into(), job(1, "a|p|normal", 8), job(2, "a|p|normal", 80), job(3, "b|q|normal", 4)].concat())
        .exits(0);
    let dearer = changes(&workspace, &old().replace("rate = \"cpus\"", "rate = \"3 * cpus\""));
    assert_eq!(dearer[1..], ["a: its 2 runs of the last 30 days would cost 264 core-hours, not 88"]);
    let stricter = changes(&workspace, &old().replace("cpus > 100", "cpus > 64"));
    assert_eq!(stricter[1..], ["a: of its 2 runs of the last 30 days, 1 would be refused"]);
    let rerouted = changes(&workspace, &old().replace("default.requeue = false", "set.partition = 'p'"));
    assert_eq!(rerouted[1..], ["b: of its 1 run of the last 30 days, 1 would be given another partition or QOS"]);
    assert_eq!(workspace.bursar("check --json --diff old.toml").json()["changes"][1]["account"], "b");
}

#[test]
fn an_old_policy_that_cannot_be_read_is_named() {
    let workspace = Workspace::new(&old());
    workspace.bursar("check --diff gone.toml").exits(2).says("gone.toml");
}
