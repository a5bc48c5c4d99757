//! Mail, through a sendmail that keeps what it is given.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::day;
use crate::support::office::Office;
use crate::support::{TARIFFS, dated_grant, grant, policy};

const SENDMAIL: &str = "#!/bin/sh\nPATH=/usr/bin:/bin\n\
                        if grep -qsxF -e \"$4\" unreachable; then echo 'no route' >&2; exit 75; fi\n\
                        { echo \"sendmail $*\"; cat; } >>mail\n";

fn write_policy(office: &Office, tables: &str) {
    let notify = "[notify]\nsendmail = './sendmail'\nfrom = 'bursar@example.org'\ndomain = 'example.org'\n\
                  addresses = { bob = 'robert@example.net' }\n";
    office.write("bursar.toml", policy("", &format!("{notify}{TARIFFS}{tables}")));
}

fn office(tables: &str) -> Office {
    let office = Office::new("");
    write_policy(&office, tables);
    office.write("sendmail", SENDMAIL);
    fs::set_permissions(office.path("sendmail"), Permissions::from_mode(0o755)).unwrap();
    office
}

fn spend(office: &Office, account: &str, amount: f64) {
    office.bursar(&format!("adjust -A {account} --pool cpu --amount {amount} --reason 'use of {amount}'")).exits(0);
}

/// The subjects of the mail that a run of `bursar notify` sends.
fn notify(office: &Office) -> Vec<String> {
    office.write("mail", "");
    office.bursar("notify").exits(0);
    office.read("mail").lines().filter_map(|line| Some(line.strip_prefix("Subject: ")?.to_owned())).collect()
}

#[test]
fn each_threshold_is_mailed_once_and_a_top_up_starts_afresh() {
    let tables = grant("a", "cpu", 1000.0) + "[account.a]\nmanagers = ['ann']\n";
    let office = office(&tables);
    spend(&office, "a", 799.0);
    assert!(notify(&office).is_empty());
    spend(&office, "a", 1.0);
    office.bursar("notify --dry-run").says("would mail ann@example.org: a has reached 80%");
    assert_eq!(notify(&office), ["a has reached 80% of its budget in pool cpu"]);
    let mail = office.read("mail");
    assert!(mail.starts_with("sendmail -i -f bursar@example.org ann@example.org\nFrom: bursar@example.org\nTo: ann@"));
    assert!(mail.lines().any(|line| line.split_whitespace().eq(["available", "200", "core-hours"])), "{mail}");
    assert!(notify(&office).is_empty());

    spend(&office, "a", 200.0);
    assert_eq!(notify(&office), ["a has reached 100% of its budget in pool cpu"]);
    spend(&office, "a", -40.0);
    assert!(notify(&office).is_empty(), "95% is old news after 100%");
    write_policy(&office, &(tables + &grant("a", "cpu", 500.0)));
    assert!(notify(&office).is_empty());
    spend(&office, "a", 240.0);
    assert_eq!(notify(&office), ["a has reached 80% of its budget in pool cpu"]);
}

#[test]
fn a_grant_near_its_end_is_mailed_once_to_the_nearest_managers() {
    let ending = |account, days| dated_grant(account, "cpu", "2020-01-01", &day(days).to_string(), 100.0);
    let grants = [ending("soon", 30), ending("later", 32), ending("over", -1), ending("trial", 5)].concat();
    let children =
        ["soon", "later", "over", "trial"].map(|name| format!("[account.{name}]\nparent = 'uni'\n")).concat();
    let tables = format!("{grants}[account.uni]\nmanagers = ['bob']\n{children}mode = 'shadow'\n");
    let office = office(&tables);
    spend(&office, "soon", 10.0);
    assert_eq!(notify(&office), [format!("The grant of soon in pool cpu ends on {}", day(30))]);
    assert!(
        ["To: robert@example.net", "It has 90 core-hours unspent"]
            .iter()
            .all(|part| office.read("mail").contains(part))
    );
    assert!(notify(&office).is_empty());
    write_policy(&office, &tables.replace(&day(30).to_string(), &day(6).to_string()));
    assert_eq!(notify(&office), [format!("The grant of soon in pool cpu ends on {}", day(6))]);
}

#[test]
fn mail_that_nobody_would_get_is_pointed_out() {
    let office = office(&grant("a", "cpu", 100.0));
    spend(&office, "a", 96.0);
    office.bursar("notify").exits(0).says("nobody gets the mail that is due for 1 account, such as a");
}

#[test]
fn mail_that_fails_is_tried_again_for_that_manager_alone() {
    let managers = "[account.a]\nmanagers = ['ann', 'bob', \"x\\nBcc: y\", '-oQ/tmp']\n";
    let office = office(&(grant("a", "cpu", 100.0) + managers));
    spend(&office, "a", 96.0);
    office.write("unreachable", "ann@example.org\n");
    office
        .bursar("notify")
        .exits(1)
        .says("cannot mail ann@example.org about a")
        .says("no route")
        .says("is no mail address");
    office.write("unreachable", "");
    office.bursar("notify").exits(1);
    let mail = office.read("mail");
    let recipients: Vec<&str> = mail.lines().filter_map(|line| line.strip_prefix("To: ")).collect();
    assert_eq!(recipients, ["robert@example.net", "ann@example.org"]);
}
