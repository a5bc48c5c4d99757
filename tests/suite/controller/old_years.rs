//! The controller has earlier months only as sums, and must still follow edits of old grants and late entries.

use rusqlite::Connection;

use super::cpu_policy;
use crate::support::stub::{Stub, unix_time};

const DEAR: &str = "-t 60 -n101";

fn starting_on(day: &str) -> String {
    cpu_policy("on_error = 'reject'\naccount.a.caps.user2 = 1", 100.0).replace("2020-01-01", day)
}

fn enter(stub: &mut Stub, day: &str, amount: u32) {
    stub.bursar(&format!("adjust -A a --amount {amount} --date {day} --reason test")).exits(0);
    stub.tick(1);
}

#[track_caller]
fn has_available(stub: &mut Stub, due: u32) {
    let refusal = stub.refusal(DEAR);
    assert!(refusal.contains(&format!(" {due} are available")), "{refusal}");
    assert_eq!(stub.figure("a", "available"), f64::from(due));
}

#[test]
fn in_the_stub_late_entries_and_edits_of_old_dates_count_at_once_and_in_later_months() {
    let mut stub = Stub::start(&starting_on("2020-01-01"));
    for (day, amount) in [("2024-03-10", 30), ("2024-03-20", 20), ("2026-05-31", 5), ("2026-06-01", 1)] {
        enter(&mut stub, day, amount);
    }
    has_available(&mut stub, 44);
    stub.set_policy(&starting_on("2024-03-15"));
    has_available(&mut stub, 74);
    enter(&mut stub, "2024-03-14", 8);
    enter(&mut stub, "2024-03-15", 4);
    has_available(&mut stub, 70);

    stub.tick(unix_time("2026-07-01T00:00:01Z") - stub.now);
    enter(&mut stub, "2026-06-01", 2);
    has_available(&mut stub, 68);
    stub.kill();
    stub.boot();
    has_available(&mut stub, 68);
}

#[test]
fn in_the_stub_an_edit_of_old_dates_under_a_locked_ledger_never_gives_wrong_figures() {
    let mut stub = Stub::start(&starting_on("2020-01-01"));
    enter(&mut stub, "2024-03-10", 30);
    enter(&mut stub, "2024-03-20", 20);
    let other = Connection::open(stub.path("ledger/ledger.db")).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();

    stub.set_policy(&starting_on("2020-01-01").replace("budget = 100", "budget = 90"));
    assert!(stub.refusal(DEAR).contains(" 40 are available"), "a new budget needs no new sums");
    stub.set_policy(&starting_on("2024-03-15"));
    assert!(stub.refusal(DEAR).contains(" 40 are available"), "the lock may yet be brief");
    stub.tick(5);
    let refusal = stub.refusal("-t 1");
    assert!(!refusal.contains("available") && stub.log().contains("`on_error` decides on funds"), "{refusal}");

    drop(other);
    stub.tick(1);
    has_available(&mut stub, 80);
}
