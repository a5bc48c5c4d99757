//! Reservations that are charged. A CPU node costs 112 an hour, and a GPU node 32 in another pool.

use serde_json::{Value, json};

use super::figures;
use crate::support::cluster::Cluster;
use crate::support::stub::{Stub, unix_time};
use crate::support::{TARIFFS, assert_near, eventually, grant, number, policy, settles_at, sum};

const HOUR: i64 = 3600;
/// The stub's nodes, as its `reserve` takes them.
const C1: &str = "0100";
const C1_AND_C2: &str = "1100";

fn charging(grants: &str) -> String {
    policy("reservations.charge = true\nnotify.copy = ['office@example.org']", &format!("{TARIFFS}{grants}"))
}

/// The hours are counted from the stub's first moment.
fn reserve(stub: &mut Stub, name: &str, nodes: &str, hours: std::ops::Range<i64>, flag: &str) {
    let [start, end] = [hours.start, hours.end].map(|hours| unix_time(Stub::FIRST_MOMENT) + hours * HOUR);
    let (name, account) = name.split_once(" for ").unwrap_or((name, "a"));
    stub.ask(&format!("reserve {name} {account} {nodes} {start} {end} {flag}"));
}

fn used_and_held(stub: &mut Stub, seconds: i64) -> [f64; 2] {
    stub.tick(0);
    stub.tick(seconds);
    figures(&stub.balance("-A a --pool cpu"), ["used", "held"])
}

/// The stub keeps no reservation, so `meanwhile` makes those that a real controller would still have.
fn crash_for(stub: &mut Stub, seconds: i64, meanwhile: impl FnOnce(&mut Stub)) {
    stub.ask("save");
    stub.kill();
    stub.now += seconds;
    stub.launch();
    stub.set_clock(stub.now);
    meanwhile(stub);
    for command in ["load", "lead", "round"] {
        stub.ask(command);
    }
}

#[test]
fn in_the_stub_a_reservation_holds_its_cost_and_is_charged_through_each_change() {
    let mut stub = Stub::start(&charging(&grant("a", "cpu", 10_000.0)));
    reserve(&mut stub, "r", C1, 1..5, "");
    assert_eq!(used_and_held(&mut stub, 0), [0.0, 448.0]);
    assert_eq!(used_and_held(&mut stub, 2 * HOUR), [112.0, 336.0]);
    reserve(&mut stub, "r", C1_AND_C2, 1..5, "");
    assert_eq!(used_and_held(&mut stub, HOUR), [336.0, 448.0]);
    reserve(&mut stub, "r", C1_AND_C2, 1..9, "");
    assert_eq!(used_and_held(&mut stub, HOUR), [560.0, 1120.0]);
    // It keeps the rate that it started with.
    stub.set_policy(&charging(&grant("a", "cpu", 10_000.0)).replace("cpus = 112,", "cpus = 500,"));
    assert_eq!(used_and_held(&mut stub, HOUR), [784.0, 896.0]);
    stub.ask("unreserve r");
    assert_eq!(used_and_held(&mut stub, HOUR), [784.0, 0.0]);
    let runs: Vec<Value> = stub.statement("a").iter().map(|run| json!([run["job"], run["amount"]])).collect();
    assert_eq!(json!(runs), json!([["reservation:r", 112.0], ["reservation:r", 672.0]]));
    stub.bursar("refund reservation:r --reason outage").exits(0);
    assert_eq!(used_and_held(&mut stub, 0), [0.0, 0.0]);
}

#[test]
fn in_the_stub_only_a_reservation_for_one_account_is_charged_and_only_from_when_the_policy_asks() {
    let grants = grant("a", "cpu", 10_000.0) + &grant("a", "gpu", 10_000.0);
    let mut stub = Stub::start(&charging(&grants).replace("charge = true", "charge = false"));
    reserve(&mut stub, "shared for a,b", C1, 0..9, "");
    reserve(&mut stub, "repair", C1, 0..9, "MAINT");
    reserve(&mut stub, "mixed", "1011", 0..3, "");
    assert_eq!(used_and_held(&mut stub, HOUR), [0.0, 0.0]);
    stub.set_policy(&charging(&grants));
    // c2 is in the free partition too, which does not make it free.
    assert_eq!(used_and_held(&mut stub, 3 * HOUR), [224.0, 0.0]);
    assert_eq!(number(&stub.balance("-A a --pool gpu"), "used"), 128.0);
    stub.bursar("reprice --from 2026-06-10 --to 2026-06-10 --reason none").exits(0);
    stub.bursar("refund reservation:mixed --reason outage").exits(0);
    assert_eq!(sum(&stub.bursar("balance --json").rows(), "used"), 0.0);
}

#[test]
fn in_the_stub_a_refund_leaves_a_reservation_whose_name_begins_alike() {
    let mut stub = Stub::start(&charging(&(grant("a", "cpu", 10_000.0) + &grant("a", "gpu", 10_000.0))));
    // Each has nodes of two partitions, and so has two runs.
    reserve(&mut stub, "course", "1010", 0..1, "");
    reserve(&mut stub, "course_2", "0101", 0..2, "");
    let used = |stub: &Stub| sum(&stub.bursar("balance --json").rows(), "used");
    used_and_held(&mut stub, 3 * HOUR);
    assert_eq!(used(&stub), 3.0 * (32.0 + 112.0));
    stub.bursar("refund reservation:course --reason outage").exits(0);
    assert_eq!(used(&stub), 2.0 * (32.0 + 112.0));
    stub.bursar("refund reservation:course_2 --reason outage").exits(0);
    assert_eq!(used(&stub), 0.0);
}

#[test]
fn in_the_stub_jobs_inside_cost_nothing_and_run_though_the_reservation_took_the_last_unit() {
    let mut stub = Stub::start(&charging(&(grant("a", "cpu", 448.0) + &grant("b", "cpu", 100.0))));
    let queued = stub.submit("-t 60");
    reserve(&mut stub, "r", C1, 0..4, "");
    reserve(&mut stub, "loose for b", "1000", 9..9, "FLEX");
    assert_eq!(used_and_held(&mut stub, 0), [0.0, 448.0]);
    assert!(stub.ask(&format!("show {queued}")).message.contains("waiting for funds"));
    assert!(stub.refusal("-t 60").contains("held 448 by reservations"));
    let (inside, stranger) =
        (stub.submit("--reservation=r -n100 -t 120"), stub.submit("--reservation=r -A b -n10 -t 60"));
    // Its job may run elsewhere, so it needs funds.
    assert!(stub.refusal("--reservation=loose -A b -n100 -t 60").contains("cannot afford"));
    for event in ["start", "end"] {
        for job in [inside, stranger] {
            stub.ask(&format!("{event} {job}"));
        }
        used_and_held(&mut stub, HOUR);
    }
    assert_eq!((used_and_held(&mut stub, 0), stub.figure("b", "used")), ([224.0, 224.0], 10.0));
    assert_eq!(stub.statement("a")[0]["explanation"], "paid for by reservation r");

    // The controller has missed these two, of which the second began after the reservation.
    used_and_held(&mut stub, 4 * HOUR);
    let rows = "JobID|Account|User|Partition|Start|End|AllocTRES|Reservation\n\
                90|a|user1|dcgp|2026-06-10T14:00:00|2026-06-10T15:00:00|cpu=5,node=1|r\n\
                91|a|user1|dcgp|2026-06-10T16:30:00|2026-06-10T17:30:00|cpu=7,node=1|r\n";
    stub.import(rows).exits(0);
    stub.bursar("reprice --from 2026-06-10 --to 2026-06-10 --reason none").exits(0);
    assert_eq!(used_and_held(&mut stub, 0), [455.0, 0.0]);
}

#[test]
fn in_the_stub_repeats_and_downtime_end_in_the_right_sum() {
    let mut stub = Stub::start(&charging(&grant("a", "cpu", 10_000.0)));
    // The first moment is Wednesday noon.
    reserve(&mut stub, "office", C1, 1..3, "WEEKDAY");
    reserve(&mut stub, "once", "1000", 30..31, "");
    assert_eq!(used_and_held(&mut stub, 2 * HOUR), [112.0, 224.0]);
    assert_eq!(used_and_held(&mut stub, 2 * HOUR), [224.0, 336.0]);
    reserve(&mut stub, "office", C1, 25..27, "WEEKDAY");
    assert_eq!(used_and_held(&mut stub, 0), [224.0, 336.0]);
    // By Monday at two, Thursday, Friday, `once` and half of Monday have passed. Slurm has dropped `once`.
    crash_for(&mut stub, (5 * 24 - 2) * HOUR, |stub| reserve(stub, "office", C1, 25..27, "WEEKDAY"));
    assert_eq!(used_and_held(&mut stub, 0), [896.0, 112.0]);
    for first in [49, 121] {
        reserve(&mut stub, "office", C1, first..first + 2, "WEEKDAY");
        assert_eq!(used_and_held(&mut stub, 0), [896.0, 112.0]);
    }
    // It was deleted just before this crash.
    crash_for(&mut stub, 24 * HOUR, |_| {});
    assert_eq!(used_and_held(&mut stub, 0), [896.0, 0.0]);
}

#[test]
fn in_the_stub_each_period_pays_for_its_own_part_and_a_shortage_is_reported_once() {
    let monthly = grant("a", "cpu", 2000.0) + "every = 'month'\n";
    let mut stub = Stub::start(&charging(&monthly));
    // It has the last 10 hours of June, and 20 of July.
    reserve(&mut stub, "r", C1, 482..512, "");
    assert_eq!(used_and_held(&mut stub, 0), [0.0, 1120.0]);
    stub.submit("-n110 -t 8:00:00");
    stub.tick(0);
    let status = stub.bursar("status --json").json();
    assert_eq!(figures(&status["reservations"][0], ["held", "short"]), [3360.0, 240.0]);
    stub.bursar("status").says("holds 3360, and its grant CANNOT PAY 240 of that");
    let letters = stub.bursar("notify --dry-run --json").rows();
    assert_eq!(
        json!([letters.len(), letters[0]["kind"], letters[0]["subject"]]),
        json!([1, "reservation", "a cannot pay for reservation r in pool cpu"])
    );
    assert_eq!(used_and_held(&mut stub, 502 * HOUR), [1120.0, 1120.0]);
    assert_eq!(number(&stub.balance("-A a --at 2026-06-30"), "used"), 1120.0);
    assert_eq!(stub.statement("a").len(), 1);
}

#[test]
fn a_real_controller_parks_a_job_that_outlives_its_reservation_in_the_queue_and_cannot_pay() {
    let cluster = Cluster::start(&charging(&grant("a", "cpu", 100.0)));
    cluster.await_ledger();
    cluster.root(
        "scontrol create reservation ReservationName=r Accounts=a Nodes=c1 StartTime=now EndTime=now+50 \
         Flags=NO_HOLD_JOBS_AFTER_END",
    );
    let job = cluster.submit("--reservation=r -n100 -t 10:00:00 --begin=now+1hour");
    settles_at(true, || cluster.queued(&job, "%r").starts_with("bursar"));
    // Slurm could start the job as soon as the reservation has ended, so the park must come first.
    assert!(cluster.root("scontrol show reservation r").contains("State=ACTIVE"));
}

/// Slurm's own records of the reservation are the expected sum.
#[test]
fn a_real_controller_charges_what_slurm_records_of_a_reservation_and_not_the_jobs_inside() {
    let cluster =
        Cluster::start(&charging(&(grant("a", "cpu", 112.0) + &grant("b", "cpu", 1000.0) + &grant("c", "gpu", 100.0))));
    cluster.await_ledger();
    cluster.root("scontrol create reservation ReservationName=r Accounts=a Nodes=c1 StartTime=now Duration=60");
    cluster.root(
        "scontrol create reservation ReservationName=fix Accounts=a Nodes=b1 StartTime=now Duration=60 Flags=MAINT",
    );
    cluster.root("scontrol create reservation ReservationName=both Accounts=a,b Nodes=b2 StartTime=now Duration=60");
    let total = || {
        let rows = cluster.bursar("balance --json -A a").rows();
        ((sum(&rows, "used") + sum(&rows, "held")) * 1000.0).round() / 1000.0
    };
    settles_at(112.0, total);
    cluster.sbatch("-t 1").exits(1).says("by reservations");
    cluster.sbatch("--reservation=r -n100 -t 30 --wait --wrap 'sleep 2'").exits(0);
    cluster.stop_controller("KILL");
    cluster.start_controller();
    cluster.root("scontrol update ReservationName=r Nodes=c[1-2]");
    settles_at(true, || total() > 220.0);
    cluster.bursar("status").says("CANNOT PAY");
    cluster.await_empty_queue();
    cluster.root("scontrol delete ReservationName=r");

    let runs = eventually(|| {
        let runs = cluster.statement("a");
        if runs.len() == 3 && cluster.figure("a", "held") == 0.0 { Ok(runs) } else { Err(format!("{runs:?}")) }
    });
    assert_eq!(json!([runs[0]["amount"], runs[0]["explanation"]]), json!([0.0, "paid for by reservation r"]));
    let recorded = eventually(|| {
        let rows = cluster.root(
            "env SLURM_TIME_FORMAT=%s sacctmgr -nP show reservation name=r start=2020-01-01 format=Start,End,TRES",
        );
        let numbers = |row: &str| row.split(['|', '=']).filter_map(|cell| cell.parse().ok()).collect::<Vec<f64>>();
        let mut all: Vec<Vec<f64>> = rows.lines().map(numbers).collect();
        all.sort_by(|one, other| one[0].total_cmp(&other[0]));
        if all.len() == 2 && all[1][1] - all[1][0] < 600.0 { Ok(all) } else { Err(rows) }
    });
    assert_eq!(figures(&runs[1], ["rate", "seconds"]), [recorded[0][2], recorded[0][1] - recorded[0][0]]);
    // A deletion is noticed by the next pass, which may be slow on a busy machine.
    let late = number(&runs[2], "seconds") - (recorded[1][1] - recorded[1][0]);
    assert!(runs[2]["rate"] == recorded[1][2] && (0.0..10.0).contains(&late), "{} against {recorded:?}", runs[2]);
    cluster.bursar_inside("reconcile").exits(0);

    // A job of a flexible reservation is free only on its nodes.
    cluster.root(
        "scontrol create reservation ReservationName=flex Accounts=b Nodes=c1 StartTime=now Duration=60 Flags=FLEX",
    );
    for (node, rate) in [("c1", 0.0), ("c2", 2.0)] {
        let job = cluster.submit(&format!("-A b --reservation=flex -w {node} -n2 -t 1 --wait --wrap 'sleep 1'"));
        settles_at(Some(rate), || {
            cluster.statement("b").iter().find(|run| run["job"] == job).map(|run| number(run, "rate"))
        });
    }
    cluster.root("scontrol delete ReservationName=flex");

    // A job that lists several is paid for by the one that it gets.
    for node in ["c1", "c2"] {
        cluster.root(&format!(
            "scontrol create reservation ReservationName={node} Accounts=b Nodes={node} StartTime=now Duration=60"
        ));
    }
    let job = cluster.submit("-A b --reservation=c1,c2 -w c2 -n2 -t 1 --wait --wrap 'sleep 1'");
    let explanation =
        || cluster.statement("b").iter().find(|run| run["job"] == job).map(|run| run["explanation"].clone());
    settles_at(Some(json!("paid for by reservation c2")), explanation);
    for node in ["c1", "c2"] {
        cluster.root(&format!("scontrol delete ReservationName={node}"));
    }

    // Some cores of a node cost what a job with those would.
    cluster.root("scontrol create reservation ReservationName=cores Accounts=b Nodes=c2 CoreCnt=8 StartTime=now+1hour Duration=120 Flags=DAILY");
    settles_at(16.0, || cluster.figure("b", "held"));
    assert_near(number(&cluster.bursar("status --json").json()["reservations"][0], "short"), 0.0);

    // Two of a node's four GPUs cost half of its 32 an hour. Older releases cannot reserve them.
    if cluster.release() >= 2311 {
        cluster.root(
            "scontrol create reservation ReservationName=gpus Accounts=c PartitionName=booster \
             TRES=cpu=2,gres/gpu=2 NodeCnt=1 StartTime=now+1day Duration=60",
        );
        settles_at(16.0, || sum(&cluster.bursar("balance --json -A c").rows(), "held"));
    }
}
