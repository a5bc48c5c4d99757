//! A parked job is its unparked twin, waiting. Each job of account `a` has a twin in `b`, whose grant never expires.
//! Whatever happens to both while the first is parked, real Slurm must show them alike once it is released.
//!
//! A limit of Slurm's own keeps the twins from starting, and the jobs of `a` too unless its grant has expired. So a
//! job that slips through its park really starts.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use proptest::prelude::RngExt;

use super::{ROLES, cpu_policy, seeded, seeds};
use crate::support::cluster::{ALL_ROLES, Cluster, Setup};
use crate::support::{eventually, grant, settles_at, wait_for};

const COMPARED: [&str; 12] = [
    "JobName",
    "JobState",
    "Priority",
    "Nice",
    "QOS",
    "Dependency",
    "Restarts",
    "TimeLimit",
    "NumCPUs",
    "Reservation",
    "Comment",
    "SystemComment",
];
/// Slurm works out every other reason afresh in each cycle.
const LASTING_REASONS: [&str; 6] =
    ["JobHeld", "Reservation_", "job_requeued", "InvalidQOS", "DependencyNever", "bursar"];

struct Twins {
    cluster: Cluster,
    pairs: Vec<[String; 2]>,
}

fn policy(last_day_of_a: &str) -> String {
    cpu_policy("", 1e9).replace("2099-12-31", last_day_of_a) + &grant("b", "cpu", 1e9)
}

impl Twins {
    /// user1 owns the jobs, user2 is a coordinator of both accounts, user3 an operator, and user4 a stranger.
    fn start(conf: &str, accounting: &[&str]) -> Self {
        let roles = ["add coordinator account=b names=user2"];
        let (conf, accounting) = (&format!("{ALL_ROLES}{conf}"), &[&ROLES, &roles[..], accounting].concat());
        let cluster = Cluster::start_with(&policy("2099-12-31"), &Setup { conf, accounting, ..Setup::default() });
        cluster.write("passwd", cluster.read("passwd") + "user4:x:61004:61004::/tmp:/bin/sh\n");
        cluster.write("group", cluster.read("group") + "user4:x:61004:\n");
        Self { cluster, pairs: Vec::new() }
    }

    fn add(&mut self, options: &str) -> [String; 2] {
        let pair = ["a", "b"].map(|account| self.cluster.submit(&format!("-A {account} -t 600 {options}")));
        self.pairs.push(pair.clone());
        pair
    }

    /// Keeps any further job of the account from starting, or lets them start.
    fn limit(&self, account: &str, is_limited: bool) {
        let (jobs, shown) = if is_limited { ("0", "GrpJobs=0(") } else { ("-1", "GrpJobs=N(") };
        self.cluster.run("root", &format!("sacctmgr -i modify account {account} set GrpJobs={jobs}"));
        wait_for("the limit", || {
            let cached = self.cluster.root(&format!("scontrol -o show assoc_mgr accounts={account} flags=assoc"));
            cached.lines().any(|line| line.contains("UserName= ") && line.contains(shown))
        });
    }

    fn park(&self) {
        self.cluster.set_policy(&policy("2020-12-31"));
        self.await_parks();
        self.limit("a", false);
    }

    fn await_parks(&self) {
        settles_at("", || {
            let pending = self.cluster.root("squeue -h -A a -t pending -o '%Q %i %r'");
            pending.lines().filter(|job| !job.starts_with("0 ")).collect::<Vec<&str>>().join("; ")
        });
    }

    fn fields(&self, job: &str) -> BTreeMap<String, String> {
        let shown = self.cluster.root(&format!("scontrol -o show job {job}"));
        let pairs = shown.split(' ').filter_map(|word| word.split_once('='));
        // A running job keeps the site factor that its grant had when Slurm last worked out its priority.
        let is_paced = |key: &str, value: &str| key == "Priority" && value != "0" && shown.contains("JobState=RUNNING");
        let is_compared = |(key, value): &(&str, &str)| {
            (COMPARED.contains(key) && !is_paced(key, value))
                || (*key == "Reason" && LASTING_REASONS.iter().any(|reason| value.starts_with(reason)))
        };
        pairs.filter(is_compared).map(|(key, value)| (key.into(), value.into())).collect()
    }

    #[track_caller]
    fn release_and_compare(&self) {
        self.limit("a", true);
        self.cluster.set_policy(&policy("2099-12-31"));
        for [job, twin] in &self.pairs {
            eventually(|| {
                let (own, twins) = (self.fields(job), self.fields(twin));
                if own == twins { Ok(()) } else { Err(format!("job {job} has {own:?}, and its twin {twins:?}")) }
            });
        }
        settles_at(0, || self.cluster.bursar("status --json").json()["parked"].as_array().unwrap().len());
        assert!(!self.cluster.log().contains("the audit found"));
    }
}

#[test]
fn a_park_outlasts_whatever_frees_its_reason_and_yields_to_slurms_own_holds() {
    let accounting = [
        "add qos doomed",
        "add qos strict flags=DenyOnLimit",
        "modify user user1 set qos=normal,doomed,strict defaultqos=normal",
    ];
    let mut twins = Twins::start("", &accounting);
    let first = twins.cluster.submit("-A c -p serial -t 60");
    twins.cluster.root("scontrol create reservation reservationname=r users=user1 nodes=c1 starttime=now duration=700");
    twins.limit("a", true);
    twins.limit("b", true);
    twins.add(&format!("-d afterok:{first}"));
    let [killed, _] = twins.add(&format!("-d afterok:{first} --kill-on-invalid-dep=yes"));
    let [without_qos, _] = twins.add("-q doomed");
    twins.add("-q strict");
    let [reserved, _] = twins.add("--reservation=r");
    twins.park();

    let cluster = &twins.cluster;
    cluster.root(&format!("scancel {first}"));
    // Later releases delete no QOS that a job has, but a user can still lose it.
    if cluster.run("root", "sacctmgr -i delete qos doomed").code != 0 {
        cluster.root("sacctmgr -i modify user user1 set qos-=doomed");
    }
    cluster.root("sacctmgr -i modify qos strict set MaxWall=60");
    cluster.root("scontrol update reservationname=r endtime=now+2");
    // Slurm looks at the dependencies of held jobs once a minute.
    let started = Instant::now();
    while cluster.queued(&killed, "%T") != "CANCELLED" && started.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(500));
    }
    cluster.await_state(&killed, "CANCELLED");
    cluster.await_state(&reserved, "RESV_DEL_HOLD");
    wait_for("the reason", || cluster.queued(&without_qos, "%r").starts_with("bursar: the grant of a expired"));
    twins.pairs.retain(|[job, _]| *job != killed);
    twins.release_and_compare();
    settles_at("PENDING InvalidQOS", || twins.cluster.queued(&without_qos, "%T %r"));
}

#[test]
fn a_job_that_is_requeued_in_the_controllers_prolog_is_parked_and_released() {
    let mut twins = Twins::start("", &[]);
    let cluster = &twins.cluster;
    cluster
        .write("prolog", format!("#!/bin/sh\nwhile [ ! -e {} ]; do sleep 0.2; done\n", cluster.path("go").display()));
    cluster.root("chmod +x prolog");
    cluster.write(
        "slurm.conf",
        format!("PrologSlurmctld={}\n{}", cluster.path("prolog").display(), cluster.read("slurm.conf")),
    );
    cluster.stop_controller("TERM");
    cluster.start_controller();
    let pair = twins.add("");
    for job in &pair {
        twins.cluster.await_state(job, "CONFIGURING");
    }
    twins.limit("b", true);
    twins.park();
    twins.cluster.root(&format!("scontrol requeue {}", pair.join(",")));
    wait_for("Slurm's own reason", || twins.cluster.queued(&pair[1], "%r") == "Cleaning");
    twins.await_parks();
    twins.cluster.write("go", "");
    wait_for("the reason", || twins.cluster.queued(&pair[0], "%r").starts_with("bursar: the grant of a expired"));
    twins.release_and_compare();
}

#[test]
fn parked_jobs_give_up_their_slots_for_accruing_age() {
    let twins = Twins::start("", &["modify qos normal set MaxJobsAccruePerUser=2"]);
    let cluster = &twins.cluster;
    let accrues = |job: &str| !cluster.root(&format!("scontrol show job {job}")).contains("AccrueTime=Unknown");
    twins.limit("a", true);
    twins.limit("b", true);
    let parked = [0, 1].map(|_| cluster.submit("-A a -t 60"));
    wait_for("two jobs that accrue", || parked.iter().all(|job| accrues(job)));
    let funded = cluster.submit("-A b -t 60");
    assert!(!accrues(&funded));
    twins.park();
    wait_for("the funded job's age", || accrues(&funded));
}

/// `BURSAR_SEEDS` says how many histories are tried.
#[test]
fn random_updates_by_every_kind_of_caller_leave_a_parked_job_like_its_twin() {
    const CALLERS: [&str; 7] = ["user1", "user1", "user2", "user3", "user4", "root", "root"];
    const COMMANDS: [&str; 18] = [
        "hold JOB",
        "uhold JOB",
        "release JOB",
        "release JOB",
        "release JOB",
        "requeue JOB",
        "requeuehold JOB",
        "requeuehold State=SpecialExit JOB",
        "update job JOB StartTime=now",
        "update job JOB TimeLimit=N",
        "update job JOB NumCPUs=1",
        "update job JOB Comment=N Name=N",
        "update job JOB Nice=N",
        "update job JOB Priority=N00",
        "update job JOB Priority=N StartTime=now",
        "update job JOB Priority=0 Partition=nowhere",
        "update job JOB Priority=0 TimeMin=9999",
        "update job JOB TimeLimit=N OverSubscribe=yes",
    ];
    // An expired grant has no site factor, and a user may only lower a priority. This keeps both twins above any N00.
    let mut twins = Twins::start("PriorityWeightPartition=100000", &[]);
    for seed in seeds(1) {
        let mut random = seeded(seed);
        twins.limit("a", false);
        twins.limit("b", false);
        for job in (0..3).flat_map(|_| twins.add("")).collect::<Vec<String>>() {
            twins.cluster.await_state(&job, "RUNNING");
        }
        twins.limit("a", true);
        twins.limit("b", true);
        for options in ["", "", "-n2", "--hold", "--nice=5", "--begin=now+1day"] {
            twins.add(options);
        }
        twins.park();
        let starts = |twins: &Twins| {
            ["Allocate JobId", "Started JobId"].map(|scheduled| twins.cluster.log().matches(scheduled).count())
        };
        let starts_before = starts(&twins);
        for step in 0..120 {
            let [job, twin] = &twins.pairs[random.random_range(0..twins.pairs.len())];
            let caller = CALLERS[random.random_range(0..CALLERS.len())];
            let number = random.random_range(30..600).to_string();
            let command = COMMANDS[random.random_range(0..COMMANDS.len())].replace("=N", &format!("={number}"));
            let run = |id: &str| twins.cluster.run(caller, &format!("scontrol {}", command.replace("JOB", id)));
            let said = run(job);
            println!("seed {seed}: {caller} {command} on {job}: {}", said.err.trim());
            // What bursar refuses for the grant's sake is not done to the twin either.
            if !said.err.contains("accounting/QOS policy") {
                assert_eq!(run(twin).code, said.code);
            }
            if command.starts_with("requeue") {
                settles_at("", || twins.cluster.root("squeue -h -t completing"));
            }
            if step == 60 {
                twins.cluster.stop_controller("TERM");
                twins.cluster.start_controller();
            }
        }
        twins.await_parks();
        assert_eq!(starts(&twins), starts_before, "a job of an expired grant has started");
        twins.release_and_compare();
        twins.cluster.root("scancel -u user1");
        twins.cluster.await_empty_queue();
        twins.pairs.clear();
    }
}
