//! The commands and the server use the controller's policy and ledger, or say why they do not.

use std::fs;

use super::running::{Running, SERVER_TABLE};
use crate::support::stub::Stub;
use crate::support::{TARIFFS, grant, policy, settles_at, sum, wait_for};

const GONE: &str = "grants.d: this folder is gone";

fn with_folder() -> String {
    policy("include = ['grants.d/*.toml']", &format!("{SERVER_TABLE}{TARIFFS}{}", grant("a", "cpu", 1.0)))
}

/// Account `a` has 1 in the main file, and 200 in the folder.
fn controller() -> Stub {
    let mut stub = Stub::prepare(&with_folder());
    stub.write("grants.d/more.toml", grant("a", "cpu", 200.0));
    stub.boot();
    stub.notice_files();
    stub
}

fn remove_folder(stub: &mut Stub) {
    fs::remove_dir_all(stub.path("grants.d")).unwrap();
    stub.notice_files();
}

fn served_budget(server: &Running) -> f64 {
    sum(server.get("boss", "/api/v1/balance").json()["data"].as_array().unwrap(), "budget")
}

#[test]
fn in_the_stub_commands_keep_the_grants_of_a_folder_that_has_vanished() {
    let mut stub = controller();
    remove_folder(&mut stub);
    let job = "-A a -p dcgp -n100 -t 60";
    stub.bursar(&format!("quote {job}")).exits(0).says(GONE).says("using the last good policy");
    stub.bursar("export runs").exits(0).says("using the last good policy");
    stub.submit(job);
    // The policy is recognised however its path is spelt.
    for option in ["", "--policy state/../bursar.toml"] {
        assert_eq!(sum(&stub.bursar(&format!("balance --json {option}")).says(GONE).rows(), "budget"), 201.0);
    }
    // Without Slurm's commands, `doctor` checks only the files.
    stub.set_variable("PATH", &stub.path("bin").to_string_lossy());
    for line in ["check", "status", "doctor", "adjust -A a --amount 1 --reason x"] {
        stub.bursar(line).exits(1).says(GONE);
    }

    stub.set_policy(&with_folder().replace("include = ['grants.d/*.toml']", ""));
    assert_eq!(sum(&stub.bursar("balance --json").rows(), "budget"), 1.0);
    stub.bursar("check").exits(0);
}

#[test]
fn in_the_stub_a_command_without_the_saved_copy_learns_of_the_vanished_folder_from_the_ledger() {
    let mut stub = controller();
    remove_folder(&mut stub);
    fs::remove_file(stub.path("state/bursar.policy")).unwrap();
    assert_eq!(stub.bursar("balance").exits(1).says(GONE).out, "");
}

#[test]
fn in_the_stub_the_server_keeps_the_grants_of_a_folder_that_has_vanished() {
    let mut stub = controller();
    let server = Running::start(&stub);
    remove_folder(&mut stub);
    wait_for("the server's note", || server.get("boss", "/api/v1/balance").text.contains("using the last good policy"));
    assert_eq!(served_budget(&server), 201.0);

    drop(server);
    let restarted = Running::start(&stub);
    assert_eq!(served_budget(&restarted), 201.0);
    stub.write("grants.d/more.toml", grant("a", "cpu", 300.0));
    settles_at(301.0, || served_budget(&restarted));
}

#[test]
fn in_the_stub_notify_warns_once_of_a_ledger_that_is_not_the_controllers() {
    let mut stub = controller();
    stub.kill();
    fs::remove_file(stub.path("ledger/ledger.db")).unwrap();
    stub.bursar("adjust -A a --amount 1 --reason new").exits(0);
    assert_eq!(stub.bursar("notify --dry-run").exits(0).err.matches("not the controller's books").count(), 1);
}
