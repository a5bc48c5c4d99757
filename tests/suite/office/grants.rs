//! Grants, caps and suspensions that the ledger keeps, from the command line.

use serde_json::json;

use super::{charge, decide, granted, history, lines, run, site};
use crate::support::stub::Stub;
use crate::support::{grant, policy};

const LIVE: &str = "--start 2020-01-01 --end 2099-12-31";

#[test]
fn a_grant_is_added_changed_and_removed_and_the_history_has_each_step() {
    let site = site("");
    site.bursar(&format!("grant add -A a {LIVE} --budget 50100")).exits(2).says("--reason");
    site.bursar(&format!("grant add -A a {LIVE} --budget 50100 --dry-run")).exits(0).says("Would enter 1 decision");
    assert!(!site.path("ledger").exists());

    decide(&site, &format!("grant add -A A {LIVE} --budget 50100 --id first"));
    decide(&site, "grant change first --budget 5010000");
    decide(&site, "grant change first --top-up 5 --end 2098-12-31");
    assert_eq!(site.figure("a", "budget"), 5_010_005.0);
    site.bursar(&format!("grant add -A b {LIVE} --budget 1 --id first --reason r")).exits(1).says("a already has");
    site.bursar("grant change frist --budget 1 --reason r").exits(1).says("did you mean `first`");
    site.bursar("grant change first --end 2019-01-01 --reason r").exits(1).says("before it starts");

    decide(&site, &format!("grant add -A b {LIVE} --budget 1"));
    decide(&site, "grant remove b-2020");
    charge(&site, &[run(1, "a", "ann", "2026-01-05", 7)]);
    site.bursar("grant remove first --reason r").exits(1).says("has paid for something");

    let rows = history(&site);
    assert_eq!(
        lines(&rows, &["what", "account"]),
        ["grant add a", "grant change a", "grant change a", "grant add b", "grant remove b"]
    );
    assert_eq!([&rows[1]["before"]["budget"], &rows[1]["after"]["budget"]], [50_100.0, 5_010_000.0]);
    assert_eq!(lines(&rows[1..2], &["change", "reason"]), ["first: budget from 50100 to 5010000 agreed"]);
    assert_eq!(site.bursar("history -A b --json").rows().len(), 2);
    assert_eq!(lines(&site.bursar("grant list --json").rows(), &["id", "source"]), ["first ledger"]);
}

#[test]
fn a_grant_of_the_policy_is_changed_only_there() {
    let site = site(&(granted("a", "2020-01-01", "2099-12-31", 100.0) + "id = 'old'\n"));
    let line = site.read("bursar.toml").lines().position(|line| line == "[[grant]]").unwrap() + 1;
    site.write("call.csv", "id,account,start,end,budget\nold,a,2020-01-01,2099-12-31,5\n");
    for command in ["grant change old --budget 5", "grant remove old", "grant apply call.csv"] {
        site.bursar(&format!("{command} --reason r")).exits(1).says(&format!("bursar.toml:{line}"));
    }
    decide(&site, &format!("grant add -A a {LIVE} --budget 20"));
    assert_eq!(site.bursar("quote --json -A a -p p -n120 -t 60").exits(0).json()["cost"], 120.0);
}

#[test]
fn a_sheet_is_applied_whole_or_not_at_all_and_repeating_it_changes_nothing() {
    let site = site("");
    let sheet = |second: &str| {
        format!(
            "\u{feff}Call 7\r\n\r\nID;Project;Start;End;Budget\r\ng1;a;01.01.2020;31.12.2099;1.000,5\r\n{second}\r\n"
        )
    };
    for (second, cause) in [
        ("g2;b;01.01.2020;31.12.2099;lots", "call.csv:5"),
        ("g1;b;01.01.2020;31.12.2099;5", "has the id `g1` too"),
        (";b;01.01.2020;31.12.2099;5", "has no `id`"),
    ] {
        site.write("call.csv", sheet(second));
        site.bursar("grant apply call.csv --reason r").exits(1).says(cause);
        assert!(!site.path("ledger").exists());
    }
    site.write("call.csv", sheet("g2;b;01.01.2020;31.12.2099;5"));
    decide(&site, "grant apply call.csv");
    site.bursar("grant apply call.csv --reason r").exits(0).says("Nothing changes");
    assert_eq!([site.figure("a", "budget"), site.figure("b", "budget")], [1000.5, 5.0]);

    let second = json!({"id": "g2", "account": "b", "start": "2020-01-01", "end": "2099-12-31", "budget": 6});
    site.write("call.json", format!("[\n{second},\n{{\"id\": \"g3\", \"acount\": \"c\"}}]"));
    site.bursar("grant apply call.json --reason r").exits(1).says("call.json:3").says("acount");
    site.write("call.json", json!([second]).to_string());
    decide(&site, "grant apply call.json");
    assert_eq!(lines(&history(&site), &["what", "grant"]), ["grant add g1", "grant add g2", "grant change g2"]);
}

#[test]
fn a_write_that_is_repeated_with_its_key_is_made_once() {
    let site = site("");
    decide(&site, &format!("grant add -A a {LIVE} --budget 100 --id g"));
    let top_up = |amount| site.bursar(&format!("grant change g --top-up {amount} --reason r --idempotency-key k1"));
    top_up(10).exits(0);
    top_up(10).exits(0).says("has not been done again");
    top_up(11).exits(1).says("was used for another request");
    assert_eq!(site.figure("a", "budget"), 110.0);
}

#[test]
fn a_restore_lists_the_decisions_that_it_loses() {
    let site = site("");
    decide(&site, &format!("grant add -A a {LIVE} --budget 100 --id g"));
    site.bursar("backup then.db").exits(0);
    decide(&site, "grant change g --budget 7");
    site.bursar("restore then.db --dry-run").exits(0).says("g: budget from 100 to 7");
    assert_eq!(site.bursar("restore then.db --json").json()["lost_decisions"].as_array().unwrap().len(), 1);
    assert_eq!(site.figure("a", "budget"), 100.0);
}

const TARIFF: &str = "[partition.dcgp]\nrate = 'cpus'\n[partition.serial]\nfree = true\n";

#[test]
fn the_stub_refuses_and_parks_the_paid_jobs_of_a_suspended_family() {
    let mut stub =
        Stub::start(&policy("", &format!("{TARIFF}[account.b]\nparent = 'a'\n{}", grant("a", "default", 100.0))));
    let job = stub.submit("-A b -p dcgp -t 60");
    stub.bursar("suspend -A a --reason 'report is late {x} %s'").exits(0);
    stub.tick(1);
    assert!(stub.refusal("-A b -p dcgp -t 60").contains("a, which b belongs to, is suspended: report is late {x} %s."));
    stub.submit("-A b -p serial -t 60");
    stub.tick(1);
    let parked = stub.bursar("status --json").json()["parked"].clone();
    assert!(parked[0]["job"] == job && parked[0]["reason"].as_str().unwrap().contains("suspended"), "{parked}");
    assert_eq!(lines(&[stub.balance("-A a")], &["end", "held", "suspended"]), ["2099-12-31 0.0 report is late {x} %s"]);

    stub.kill();
    stub.boot();
    stub.refusal("-A a -p dcgp -t 60");
    decide(&stub, "resume -A a");
    stub.tick(1);
    stub.submit("-A b -p dcgp -t 60");
}

#[test]
fn the_stub_records_each_edit_of_the_policys_grants_and_caps() {
    let written = |budget, cap| {
        policy("", &format!("{TARIFF}[account.a]\ncaps = {{ ann = {cap} }}\n{}", grant("a", "default", budget)))
    };
    let mut stub = Stub::start(&written(50_100.0, 5));
    stub.set_policy(&written(5_010_000.0, 5));
    // An edit that is made while the controller is down is recorded too.
    stub.kill();
    stub.write("bursar.toml", written(5_010_000.0, 6));
    stub.boot();
    stub.tick(1);
    let rows = history(&stub);
    assert_eq!(
        lines(&rows, &["what", "change"])[1..],
        ["policy grant change budget from 50100 to 5010000", "policy cap cap of ann from 5 to 6"]
    );
    let owner = nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap().name;
    assert_eq!(lines(&rows[1..2], &["by", "file"]), [format!("{owner} {}", stub.path("bursar.toml").display())]);
}

#[test]
fn without_its_ledger_the_stub_leaves_an_account_without_a_grant_in_the_policy_to_on_error() {
    for (on_error, is_admitted) in [("admit", true), ("reject", false)] {
        let mut stub = Stub::start(&policy(&format!("on_error = '{on_error}'"), TARIFF));
        decide(&stub, &format!("grant add -A a {LIVE} --budget 100"));
        stub.tick(1);
        stub.submit("-A a -p dcgp -t 60");
        stub.stop();
        stub.write("ledger/ledger.db", "damaged");
        stub.boot();
        stub.tick(1);
        assert_eq!(stub.ask("submit user1 -A a -p dcgp -t 60").error == 0, is_admitted, "{on_error}");
        assert!(!stub.log().contains("park"), "{}", stub.log());
    }
}

#[test]
fn decisions_that_were_made_before_an_account_was_renamed_can_still_be_changed() {
    let site = site("");
    site.write("call.csv", "id,account,start,end,budget\ng,old,2020-01-01,2099-12-31,100\n");
    decide(&site, "grant apply call.csv");
    decide(&site, "cap -A old -u ann 10");
    charge(&site, &[run(1, "old", "ann", "2026-01-05", 7)]);
    site.write("bursar.toml", site.read("bursar.toml") + "[account.new]\naliases = ['old']\n");

    site.bursar("grant apply call.csv --reason r").exits(0).says("Nothing changes");
    site.write("call.csv", site.read("call.csv").replace("old", "new").replace(",100", ",200"));
    decide(&site, "grant apply call.csv");
    assert_eq!(site.figure("new", "budget"), 200.0);
    decide(&site, "cap -A new -u ann 20");
    assert_eq!(site.balance("-A new -u ann")["cap"]["limit"], 20.0);
    site.bursar("cap -A new -u * 5 --dry-run").exits(0).says("a cap of their own: ann");
    decide(&site, "cap -A new -u ann none");
    assert!(site.balance("-A new -u ann")["cap"].is_null());
}

#[test]
fn a_grant_that_has_moved_to_the_policy_is_changed_there_and_can_leave_the_ledger() {
    let site = site("");
    decide(&site, &format!("grant add -A a {LIVE} --budget 100 --id g"));
    charge(&site, &[run(1, "a", "ann", "2026-01-05", 7)]);
    site.write(
        "bursar.toml",
        site.read("bursar.toml") + &granted("a", "2020-01-01", "2099-12-31", 50.0) + "id = 'g'\n",
    );
    site.bursar("grant change g --top-up 5 --reason r").exits(1).says("is in the policy");
    decide(&site, "grant remove g");
    assert_eq!(site.figure("a", "available"), 43.0);
}

#[test]
fn a_sheet_moves_only_grants_that_have_paid_nothing_to_another_account() {
    let site = site("");
    let sheet = |one, two| {
        format!("id,account,start,end,budget\ng,{one},2020-01-01,2099-12-31,1\nh,{two},2020-01-01,2099-12-31,2\n")
    };
    site.write("call.csv", sheet("a", "b"));
    decide(&site, "grant apply call.csv");
    charge(&site, &[run(1, "b", "ann", "2026-01-05", 1)]);
    site.write("call.csv", sheet("c", "d"));
    site.bursar("grant apply call.csv --reason r").exits(1).says("call.csv:3: the grant `h` has paid for something");
    site.write("call.csv", sheet("c", "b"));
    decide(&site, "grant apply call.csv");
    assert_eq!(lines(&site.bursar("grant list --json").rows(), &["id", "account"]), ["h b", "g c"]);
}

#[test]
fn top_ups_add_up_as_on_paper() {
    let site = site("");
    decide(&site, &format!("grant add -A a {LIVE} --budget 0.1 --id g"));
    decide(&site, "grant change g --top-up 0.2");
    assert_eq!(history(&site)[1]["change"], "g: budget from 0.1 to 0.3");
}

#[test]
fn a_second_suspension_gives_its_own_reason() {
    let site = site(&granted("a", "2020-01-01", "2099-12-31", 1.0));
    for reason in ["revoked", "misuse", "misuse"] {
        site.bursar(&format!("suspend -A a --reason {reason}")).exits(0);
    }
    assert_eq!(site.balance("-A a")["suspended"], "misuse");
    assert_eq!(lines(&history(&site), &["before", "reason"]), ["active revoked", "suspended misuse"]);
}

#[test]
fn a_restore_does_not_bring_back_a_token_that_was_revoked() {
    let site = site("");
    for line in ["token add kept", "token add leaked", "backup then.db", "token revoke leaked", "restore then.db"] {
        site.bursar(line).exits(0);
    }
    assert_eq!(lines(&site.bursar("token list --json").rows(), &["name", "status"]), ["kept valid", "leaked revoked"]);
}

#[test]
fn the_list_of_grants_can_be_edited_and_applied() {
    let site = site("");
    let terms = "--budget 1234.567 --every month --carry-over 50% --overdraft 10 --note=-agreed";
    decide(&site, &format!("grant add -A a {LIVE} {terms} --id g"));
    for (format, budget) in [("csv", "2000.125"), ("json", "3000.5")] {
        let (list, old) =
            (site.bursar(&format!("grant list --{format}")).ok(), site.bursar("grant list --json").rows());
        let old = old[0]["budget"].to_string();
        site.write("list", list.replace(&old, budget));
        decide(&site, "grant apply list");
        assert_eq!(history(&site).last().unwrap()["change"], format!("g: budget from {old} to {budget}"));
    }
    site.write("list", site.read("list").replace("\"g\"", "\"g\\n2\""));
    let said = site.bursar("grant apply list --reason r").exits(1);
    assert_eq!(said.err.matches("an `id` is one line").count(), 1, "{}", said.err);
}

#[test]
fn names_that_begin_like_a_formula_come_back_from_the_list_as_they_were() {
    let site = site("");
    for id in ["-g", "+g", "=g", "@g"] {
        decide(&site, &format!("grant add --account=-1 {LIVE} --budget 1 --id={id}"));
    }
    site.write("list.csv", site.bursar("grant list --csv").says("'=g").ok());
    site.bursar("grant apply list.csv --reason r").exits(0).says("Nothing changes");
}
