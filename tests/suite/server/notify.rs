//! Mail, through a sendmail that keeps what it is given.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::day;
use crate::support::workspace::Workspace;
use crate::support::{Said, TARIFFS, dated_grant, grant, policy, wait_for};

const SENDMAIL: &str = "#!/bin/sh\nPATH=/usr/bin:/bin\n\
                        if grep -qsxF -e \"$4\" unreachable; then echo 'no route' >&2; exit 75; fi\n\
                        { echo \"sendmail $*\"; cat; } >>mail\n";

fn write_policy(workspace: &Workspace, tables: &str) {
    let notify = "[notify]\nsendmail = './sendmail'\nfrom = 'bursar@example.org'\ndomain = 'example.org'\n\
                  addresses = { bob = 'robert@example.net' }\n";
    workspace.write("bursar.toml", policy("", &format!("{notify}{TARIFFS}{tables}")));
}

fn workspace(tables: &str) -> Workspace {
    let workspace = Workspace::new("");
    write_policy(&workspace, tables);
    workspace.write("sendmail", SENDMAIL);
    fs::set_permissions(workspace.path("sendmail"), Permissions::from_mode(0o755)).unwrap();
    workspace
}

fn spend(workspace: &Workspace, account: &str, amount: f64) {
    workspace.bursar(&format!("adjust -A {account} --pool cpu --amount {amount} --reason 'use of {amount}'")).exits(0);
}

/// The subjects of the mail that a run of `bursar notify` sends.
fn notify(workspace: &Workspace) -> Vec<String> {
    workspace.write("mail", "");
    workspace.bursar("notify").exits(0);
    workspace.read("mail").lines().filter_map(|line| Some(line.strip_prefix("Subject: ")?.to_owned())).collect()
}

#[test]
fn each_threshold_is_mailed_once_and_a_top_up_starts_afresh() {
    let tables = grant("a", "cpu", 1000.0) + "[account.a]\nmanagers = ['ann']\n";
    let workspace = workspace(&tables);
    spend(&workspace, "a", 799.0);
    assert!(notify(&workspace).is_empty());
    spend(&workspace, "a", 1.0);
    workspace.bursar("notify --dry-run").says("would mail ann@example.org: a has reached 80%");
    assert_eq!(notify(&workspace), ["a has reached 80% of its budget in pool cpu"]);
    let mail = workspace.read("mail");
    assert!(mail.starts_with("sendmail -i -f bursar@example.org ann@example.org\nFrom: bursar@example.org\nTo: ann@"));
    assert!(mail.lines().any(|line| line.split_whitespace().eq(["available", "200", "core-hours"])), "{mail}");
    assert!(notify(&workspace).is_empty());

    spend(&workspace, "a", 200.0);
    assert_eq!(notify(&workspace), ["a has reached 100% of its budget in pool cpu"]);
    spend(&workspace, "a", -40.0);
    assert!(notify(&workspace).is_empty(), "95% is old news after 100%");
    write_policy(&workspace, &(tables + &grant("a", "cpu", 500.0)));
    assert!(notify(&workspace).is_empty());
    spend(&workspace, "a", 240.0);
    assert_eq!(notify(&workspace), ["a has reached 80% of its budget in pool cpu"]);
}

#[test]
fn a_grant_near_its_end_is_mailed_once_to_the_nearest_managers() {
    let ending = |account, days| dated_grant(account, "cpu", "2020-01-01", &day(days).to_string(), 100.0);
    let grants = [ending("soon", 30), ending("later", 32), ending("over", -1), ending("trial", 5)].concat();
    let children =
        ["soon", "later", "over", "trial"].map(|name| format!("[account.{name}]\nparent = 'uni'\n")).concat();
    let tables = format!("{grants}[account.uni]\nmanagers = ['bob']\n{children}mode = 'shadow'\n");
    let workspace = workspace(&tables);
    spend(&workspace, "soon", 10.0);
    assert_eq!(notify(&workspace), [format!("The grant of soon in pool cpu ends on {}", day(30))]);
    assert!(
        ["To: robert@example.net", "It has 90 core-hours unspent"]
            .iter()
            .all(|part| workspace.read("mail").contains(part))
    );
    assert!(notify(&workspace).is_empty());
    write_policy(&workspace, &tables.replace(&day(30).to_string(), &day(6).to_string()));
    assert_eq!(notify(&workspace), [format!("The grant of soon in pool cpu ends on {}", day(6))]);
}

#[test]
fn mail_that_nobody_would_get_is_pointed_out() {
    let workspace = workspace(&grant("a", "cpu", 100.0));
    spend(&workspace, "a", 96.0);
    workspace.bursar("notify").exits(0).says("no recipient for the notices of 1 account, such as a");
}

#[test]
fn mail_that_fails_is_tried_again_for_that_manager_alone() {
    let managers = "[account.a]\nmanagers = ['ann', 'bob', \"x\\nBcc: y\", '-oQ/tmp']\n";
    let workspace = workspace(&(grant("a", "cpu", 100.0) + managers));
    spend(&workspace, "a", 96.0);
    workspace.write("unreachable", "ann@example.org\n");
    workspace
        .bursar("notify")
        .exits(1)
        .says("cannot mail ann@example.org about a")
        .says("no route")
        .says("is no mail address");
    workspace.write("unreachable", "");
    workspace.bursar("notify").exits(1);
    let mail = workspace.read("mail");
    let recipients: Vec<&str> = mail.lines().filter_map(|line| line.strip_prefix("To: ")).collect();
    assert_eq!(recipients, ["robert@example.net", "ann@example.org"]);
}

#[test]
fn managers_get_one_statement_of_last_month_if_the_site_asks_for_that() {
    let workspace =
        workspace(&(grant("a", "cpu", 1000.0) + "[account.a]\nmanagers = ['ann']\n[pool.cpu]\nprice = 0.5\n"));
    let last_month = day(0).first_of_month().yesterday().unwrap();
    workspace.import(&super::history([("a", "bob", last_month, 30), ("a", "bob", day(0), 5)])).exits(0);
    assert!(notify(&workspace).is_empty());
    let asked = workspace.read("bursar.toml").replace("[notify]", "currency = 'EUR'\n[notify]\nstatements = true");
    workspace.write("bursar.toml", asked);
    assert_eq!(notify(&workspace), [format!("The statement of a for {}", last_month.strftime("%B %Y"))]);
    assert!(
        workspace.read("mail").contains("It used 30 core-hours, which cost 15.00 EUR"),
        "{}",
        workspace.read("mail")
    );
    assert!(notify(&workspace).is_empty());
}

fn write_program(workspace: &Workspace, name: &str, commands: &str) {
    workspace.write(name, format!("#!/bin/sh\n{commands}\n"));
    fs::set_permissions(workspace.path(name), Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_hung_sendmail_is_stopped_and_its_mail_goes_with_the_next_run() {
    let workspace = workspace(&(grant("a", "cpu", 100.0) + "[account.a]\nmanagers = ['u1', 'u2', 'u3', 'u4']\n"));
    spend(&workspace, "a", 96.0);
    // The real `timeout` runs, with less patience.
    write_program(&workspace, "bin/timeout", "shift 2; exec /usr/bin/timeout --kill-after=0.2 0.3 \"$@\"");
    write_program(&workspace, "sendmail", "[ $4 = u1@example.org ] || trap '' TERM; sleep 600");
    let said = Said::by(workspace.command("notify").env("PATH", workspace.path("bin")));
    let said = said.exits(1).says("left for the next run");
    assert_eq!(said.err.matches("had not finished after 120 seconds").count(), 3, "{}", said.err);

    fs::remove_file(workspace.path("sendmail")).unwrap();
    workspace.bursar("notify").exits(1).says("cannot run").says("No such file");
    write_program(&workspace, "sendmail", SENDMAIL);
    assert_eq!(notify(&workspace).len(), 4);
}

#[test]
fn a_child_that_delivers_the_mail_is_neither_awaited_nor_stopped() {
    let workspace = workspace(&(grant("a", "cpu", 100.0) + "[account.a]\nmanagers = ['ann']\n"));
    spend(&workspace, "a", 96.0);
    write_program(
        &workspace,
        "sendmail",
        "cat >spool; (timeout 60 sh -c 'until [ -e go ]; do sleep 0.1; done' && mv spool mail) &",
    );
    workspace.bursar("notify").exits(0);
    workspace.write("go", "");
    wait_for("the mail is delivered", || workspace.path("mail").exists());
    assert!(workspace.read("mail").contains("Subject: a has reached 95%"));
}
