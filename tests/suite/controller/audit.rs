//! The ledger's snapshot and the audit. Every other test in the stub also fails if the audit finds anything.

use rusqlite::Connection;

use super::cpu_policy;
use crate::support::stub::Stub;

fn parked_jobs(stub: &Stub) -> usize {
    stub.bursar("status --json").json()["parked"].as_array().unwrap().len()
}

#[test]
fn in_the_stub_a_job_that_a_policy_edit_releases_leaves_the_list_of_parked_jobs() {
    let mut stub = Stub::start(&cpu_policy("", 100.0));
    let job = stub.submit("-t 60 -n50");
    stub.set_policy(&cpu_policy("", 10.0));
    assert_eq!(parked_jobs(&stub), 1);
    stub.set_policy(&cpu_policy("", 100.0));
    assert_eq!((parked_jobs(&stub), stub.ask(&format!("show {job}")).message.as_str()), (0, "None"));
}

#[test]
fn in_the_stub_the_audit_logs_counts_and_repairs_a_wrong_snapshot() {
    let mut stub = Stub::start(&cpu_policy("", 100.0));
    stub.expects_repairs = true;
    let running = stub.submit("-t 1200 -n1");
    stub.ask(&format!("start {running}"));
    stub.submit("-t 60 -n10");
    stub.submit("-t 60 -n50");
    stub.set_policy(&cpu_policy("", 40.0));
    let figures = |stub: &Stub| (parked_jobs(stub), (stub.figure("a", "available") * 1e3).round());
    let damages = [
        ("DELETE FROM parks", "of job 3"),
        ("INSERT INTO parks VALUES (99, 'a', 'user1', 'waiting')", "of job 99"),
        ("UPDATE holds SET held = 1", "other holds"),
        ("DELETE FROM open_runs", "of job 1"),
    ];
    for (repairs, (damage, named)) in (1..).zip(damages) {
        assert_eq!(figures(&stub), (1, 10_000.0));
        Connection::open(stub.path("ledger/ledger.db")).unwrap().execute(damage, []).unwrap();
        assert_ne!(figures(&stub), (1, 10_000.0));
        // After a repair, the next audit waits for ten minutes.
        stub.tick(600);
        stub.tick(1);
        let log = stub.log();
        let found: Vec<&str> = log.lines().filter(|line| line.contains("the audit found")).collect();
        assert!(found.len() == repairs && found[repairs - 1].contains(named), "{log}");
        assert_eq!(stub.bursar("status --json").json()["controller"]["audit_repairs"], repairs);
    }
    assert_eq!(figures(&stub), (1, 10_000.0));
    stub.bursar("status").says("4 differences");
}
