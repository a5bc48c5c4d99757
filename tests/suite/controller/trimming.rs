//! `on_overspend = "trim"`.

use proptest::prelude::RngExt;

use super::{cpu_policy, gpu_policy, seeded, seeds};
use crate::support::cluster::Cluster;
use crate::support::stub::Stub;
use crate::support::{assert_near, settles_at, wait_for};

const TRIM: &str = "on_overspend = 'trim'";

/// The job gets `factor` times the CPUs that it asked for.
fn start(stub: &mut Stub, job: i64, factor: i64) -> i64 {
    let started = stub.ask(&format!("start {job} {factor}")).result;
    stub.tick(0);
    started
}

fn minutes(stub: &mut Stub, job: i64) -> i64 {
    stub.ask(&format!("limit {job}")).result
}

fn adjust(stub: &mut Stub, amount: i64) {
    stub.bursar(&format!("adjust -A a --amount={amount} --reason test")).exits(0);
    stub.tick(0);
}

#[test]
fn in_the_stub_a_job_that_starts_too_dear_is_cut_to_its_funds_and_gets_the_time_back() {
    let mut stub = Stub::start(&cpu_policy(TRIM, 100.0));
    let (job, queued) = (stub.submit("-t 300 -n10"), stub.submit("-t 60 -n20"));
    start(&mut stub, job, 4);
    // The queued job keeps its 20, and 80 pay for two hours of 40 CPUs.
    let limit = stub.ask(&format!("limit {job}"));
    assert!(limit.result == 120 && limit.message.contains("cut from 5:00:00 to 2:00:00"), "{limit:?}");
    assert_eq!(stub.ask(&format!("show {queued}")).message, "None");
    assert!(stub.log().contains(&format!("trim job={job} limit=\"2:00:00\" asked=\"5:00:00\"")), "{}", stub.log());

    adjust(&mut stub, 10);
    assert_eq!((minutes(&mut stub, job), stub.figure("a", "available")), (120, 10.0));
    stub.stop();
    stub.boot();
    adjust(&mut stub, -30);
    assert_eq!(minutes(&mut stub, job), 180);
    adjust(&mut stub, -500);
    let limit = stub.ask(&format!("limit {job}"));
    assert_eq!((limit.result, limit.message.as_str()), (300, ""));
}

#[test]
fn in_the_stub_a_trimmed_job_has_ten_minutes_and_its_whole_limit_after_a_requeue() {
    let mut stub = Stub::start(&cpu_policy(TRIM, 2.0));
    let job = stub.submit("-t 120 -n1");
    stub.tick(1);
    stub.ask(&format!("start {job} 100"));
    stub.tick(90);
    assert_eq!(minutes(&mut stub, job), 12);
    stub.ask(&format!("requeue {job}"));
    stub.tick(1);
    stub.tick(1);
    assert_eq!(minutes(&mut stub, job), 120);
    assert!(stub.ask(&format!("show {job}")).message.contains("it needs 2 core-hours"));
}

#[test]
fn in_the_stub_a_job_that_costs_no_more_than_was_held_is_never_trimmed() {
    for is_seen_queued in [true, false] {
        let mut stub = Stub::start(&cpu_policy(TRIM, 100.0));
        let (single, array) = (stub.submit("-t 60 -n40"), stub.submit("-t 60 -n20 --array=1-3"));
        if is_seen_queued {
            stub.tick(1);
        }
        let jobs = [single, array, array, array].map(|job| stub.ask(&format!("start {job}")).result);
        adjust(&mut stub, 500);
        assert_eq!(jobs.map(|job| minutes(&mut stub, job)), [60; 4]);
    }
}

#[test]
fn in_the_stub_a_job_keeps_what_was_held_for_it_while_its_nodes_boot() {
    let mut stub = Stub::start(&cpu_policy(TRIM, 100.0));
    let job = stub.submit("-t 60 -n100");
    stub.ask(&format!("boot {job}"));
    stub.tick(1);
    adjust(&mut stub, 10);
    stub.refusal("-t 60 -n80");
    start(&mut stub, job, 1);
    assert_eq!(minutes(&mut stub, job), 60);
}

#[test]
fn in_the_stub_an_arrays_tasks_keep_their_funds_when_its_own_record_ends_at_once() {
    let mut stub = Stub::start(&cpu_policy(TRIM, 100.0));
    let array = stub.submit("-t 60 -n25 --array=1-4");
    stub.tick(1);
    let tasks = [array; 4].map(|job| stub.ask(&format!("start {job}")).result);
    stub.ask(&format!("end {array}"));
    assert!(stub.refusal("-t 60 -n26").contains("25 are available"));
    adjust(&mut stub, 500);
    assert_eq!(minutes(&mut stub, tasks[0]), 60);
}

#[test]
fn in_the_stub_only_an_enforced_grant_trims_and_only_when_the_policy_says_so() {
    for settings in ["", "on_overspend = 'trim'\nmode = 'shadow'", "on_overspend = 'trim'\nmode = 'pace'"] {
        let mut stub = Stub::start(&cpu_policy(settings, 100.0));
        let job = stub.submit("-t 300 -n10");
        start(&mut stub, job, 4);
        assert_eq!(minutes(&mut stub, job), 300, "{settings}");
        assert_near(stub.figure("a", "available"), -100.0);
    }
}

#[test]
fn in_the_stub_a_limit_that_its_owner_lowered_after_a_trim_stays() {
    let mut stub = Stub::start(&cpu_policy(TRIM, 100.0));
    let job = stub.submit("-t 300 -n10");
    start(&mut stub, job, 4);
    assert_eq!(stub.ask(&format!("update user1 {job} TimeLimit=30")).error, 0);
    adjust(&mut stub, -500);
    assert_eq!(minutes(&mut stub, job), 30);
}

/// Jobs start at up to eight times their price, and run to their limits. Amounts are CPU-minutes.
#[test]
fn in_the_stub_no_history_overdraws_a_grant_by_more_than_ten_minutes_of_its_running_jobs() {
    struct Running {
        id: i64,
        since: i64,
    }
    let mut trims = 0;
    for seed in seeds(6) {
        let (mut random, mut stub) = (seeded(seed), Stub::start(&cpu_policy(TRIM, 300.0)));
        let (mut queued, mut running) = (Vec::new(), Vec::<Running>::new());
        let mut balance = 300.0 * 60.0;
        for _ in 0..120 {
            let mut grace = 0;
            for _ in 0..random.random_range(0..4) {
                let (cpus, minutes) = (random.random_range(1..12), random.random_range(20..300));
                let reply = stub.ask(&format!("submit user1 -n{cpus} -t {minutes}"));
                if reply.error == 0 {
                    queued.push((reply.result, cpus));
                }
            }
            for (id, asked) in std::mem::take(&mut queued) {
                if random.random_ratio(1, 3) || stub.ask(&format!("show {id}")).message != "None" {
                    queued.push((id, asked));
                    continue;
                }
                let factor = [1, 1, 2, 8][random.random_range(0..4)];
                stub.ask(&format!("start {id} {factor}"));
                running.push(Running { id, since: stub.now });
                grace += if factor > 1 { 10 * asked * factor } else { 0 };
            }
            let top_up = if random.random_ratio(1, 6) { random.random_range(20..200) } else { 0 };
            if top_up > 0 {
                stub.bursar(&format!("adjust -A a --amount=-{top_up} --reason test")).exits(0);
            }
            stub.tick(0);
            // A grant may go below zero only in a step in which a job starts too dear, and by no more than its grace.
            let now = stub.figure("a", "available") * 60.0;
            assert!(now >= f64::min(balance, 0.0) - grace as f64 - 1e-3, "seed {seed}: from {balance} to {now}");
            balance = now;

            let ends: Vec<i64> = running.iter().map(|job| job.since + 60 * minutes(&mut stub, job.id)).collect();
            let next = ends.iter().copied().fold(stub.now + 60 * random.random_range(1..40), i64::min);
            stub.set_clock(next);
            let mut ends = ends.into_iter();
            for job in running.extract_if(.., |_| ends.next() == Some(next)) {
                stub.ask(&format!("end {} COMPLETED", job.id));
            }
            stub.tick(0);
        }
        trims += stub.log().matches(": trim job").count();
    }
    assert!(trims > 10, "only {trims} jobs were trimmed");
}

/// On idle nodes, `-n2 --mem=256000` gets half of one node's memory. With one CPU free on each, it gets half of both.
#[test]
fn a_job_that_a_busy_cluster_spreads_is_trimmed_and_slurm_shows_why() {
    let cluster = Cluster::start(&format!("{TRIM}\n{}", gpu_policy(80.0, 1000.0)));
    for node in ["b1", "b2"] {
        cluster.await_state(&cluster.submit(&format!("-A b -p booster -t 60 -n31 --mem=1G -w {node}")), "RUNNING");
    }
    let job = cluster.submit("-p booster -t 4:00:00 -n2 --mem=256000");
    let shown = || cluster.run("user1", &format!("scontrol show job {job}")).ok();
    let minutes_to_end = || {
        let times = cluster.root(&format!("env SLURM_TIME_FORMAT=%s squeue -h -j {job} -o '%S %e'"));
        let [start, end] = [0, 1].map(|at| times.split(' ').nth(at).unwrap().parse::<i64>().unwrap());
        (end - start) / 60
    };
    // 80 pay for 32 an hour for two and a half hours.
    settles_at("RUNNING 2 2:30:00", || cluster.queued(&job, "%T %D %l"));
    assert_eq!(minutes_to_end(), 150);
    assert!(shown().contains("SystemComment=bursar: the time limit was cut from 4:00:00 to 2:30:00"), "{}", shown());
    settles_at(0.0, || cluster.figure("a", "available").round());

    cluster.stop_controller("TERM");
    cluster.start_controller();
    cluster.bursar("adjust -A a --amount=-16 --reason test").exits(0);
    settles_at("3:00:00", || cluster.queued(&job, "%l"));
    assert_eq!(minutes_to_end(), 180);
    cluster.root(&format!("scancel {job}"));
    wait_for("sacct's comment", || {
        cluster
            .run("user1", &format!("sacct -XnP -j {job} -o AdminComment"))
            .out
            .contains("cut from 4:00:00 to 3:00:00")
    });
}
