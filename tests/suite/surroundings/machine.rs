//! The machine's time zone, and what a loss of power leaves of the ledger.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::sandbox::Sandbox;
use crate::support::workspace::Workspace;
use crate::support::{Said, TARIFFS, command_path, grant, policy};

fn site() -> Workspace {
    Workspace::new(&policy("", &format!("{TARIFFS}{}", grant("a", "cpu", 100.0))))
}

#[test]
fn without_a_timezone_days_are_the_machines_whatever_the_users_tz_is() {
    // These zones are 26 hours apart, so the machine's day differs from at least one of theirs.
    for zone in ["Pacific/Kiritimati", "Etc/GMT+12"] {
        let site = site();
        site.write("bursar.toml", site.read("bursar.toml").replace("timezone = 'UTC'", ""));
        site.set_variable("TZ", zone);
        let header = "JobIDRaw|Account|User|Partition|Start|End|State|AllocTRES";
        site.import(&format!("{header}\n1|a|ann|dcgp|1767265200|1767265260|COMPLETED|cpu=60,mem=1G,node=1\n")).exits(0);
        let day = Said::by(Command::new("date").args(["-d", "@1767265200", "+%F"]).env_remove("TZ")).ok();
        assert_eq!(site.bursar("report --by day --json").rows()[0]["day"], day, "{zone}");
    }
}

#[test]
fn a_machine_without_tzdata_is_told_so() {
    let site = Workspace::new(&policy("timezone = 'Europe/Rome'", ""));
    let sandbox = Sandbox::new(&site.path(""));
    sandbox.run("root", "mount -t tmpfs none /usr/share/zoneinfo").ok();
    sandbox.run("root", &format!("{:?} check", command_path())).exits(1).says("install the package tzdata");
}

#[test]
fn a_commit_syncs_the_folder_after_it_removes_the_journal() {
    let site = site();
    let adjust = "adjust -A a --amount 1 --reason r";
    site.bursar(adjust).exits(0);
    let line = format!("strace -fy -o calls -e trace=unlink,unlinkat,fsync,fdatasync {:?} {adjust}", command_path());
    Sandbox::new(&site.path("")).run("root", &line).exits(0);
    let calls = site.read("calls");
    let (_, later) = calls.rsplit_once("ledger.db-journal\"").expect("the journal is removed");
    assert!(later.lines().any(|call| call.contains("sync(") && call.contains("/ledger>")), "{calls}");
}

#[test]
fn a_reader_who_cannot_undo_an_interrupted_write_is_told_who_can() {
    let site = site();
    site.bursar("adjust -A a --amount 7 --reason r").exits(0);
    fs::set_permissions(site.path(""), Permissions::from_mode(0o755)).unwrap();
    fs::copy(command_path(), site.path("bursar")).unwrap();
    // With so small a cache, the write reaches the file before the crash.
    site.write(
        "crash.sql",
        "PRAGMA cache_size = 1;\nBEGIN;\nDELETE FROM totals;\nINSERT INTO meta VALUES ('x', zeroblob(1000000));\n.system kill -9 $PPID\n",
    );
    let sandbox = Sandbox::new(&site.path(""));
    sandbox.run("root", "sh -c 'sqlite3 ledger/ledger.db <crash.sql'");
    sandbox.run("user1", "./bursar balance").exits(2).says("a write to it was cut short").says("run `bursar status`");
    site.bursar("status");
    assert_eq!(sandbox.run("user1", "./bursar balance --json").rows()[0]["used"], 7.0);
}
