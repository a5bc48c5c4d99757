//! The plugin in the stub and in a real controller.

mod admission;
mod audit;
mod claims;
mod faults;
mod following;
pub mod host;
mod kinds;
mod life;
mod limits;
mod model;
mod old_years;
mod pacing;
mod restarts;
mod safety;
pub mod scenario;
mod trimming;
mod twins;
mod updates;

use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::cluster::Cluster;
use crate::support::{TARIFFS, dated_grant, eventually, grant, number, policy, settles_at};

/// A grant in the pool `gpu` for the year that the stub's clock starts in.
fn this_year(account: &str, budget: f64) -> String {
    dated_grant(account, "gpu", "2026-01-01", "2026-12-31", budget)
}

/// A CPU costs 1 an hour everywhere but in the free partition, and account `a` has `budget`.
fn cpu_policy(settings: &str, budget: f64) -> String {
    let tariffs = "[partition.'*']\npool = 'cpu'\nrate = 'cpus'\n[partition.serial]\nfree = true\n";
    policy(settings, &(tariffs.to_owned() + &grant("a", "cpu", budget)))
}

/// The test cluster's tariffs, and what the accounts `a` and `b` have in the pool `gpu`.
fn gpu_policy(budget_of_a: f64, budget_of_b: f64) -> String {
    policy("", &(TARIFFS.to_owned() + &grant("a", "gpu", budget_of_a) + &grant("b", "gpu", budget_of_b)))
}

/// These lines for sacctmgr give users the roles and the QOS that they have in the stub.
pub const ROLES: [&str; 4] = [
    "add qos low",
    "modify account root set QOS+=low",
    "add coordinator account=a names=user2",
    "modify user user3 set AdminLevel=Operator",
];

/// `BURSAR_SEEDS` asks for another number of them.
fn seeds(usual_count: u8) -> std::ops::Range<u8> {
    0..std::env::var("BURSAR_SEEDS").map_or(usual_count, |count| count.parse().unwrap())
}

fn seeded(seed: u8) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32])
}

/// Under [`cpu_policy`], once all has ended: each of at least `least` runs has sacct's seconds and CPUs, and nothing is held.
#[track_caller]
fn assert_books_match_sacct(cluster: &Cluster, least: usize) {
    cluster.await_empty_queue();
    eventually(|| {
        let rows = cluster.sacct("-A a", "JobID,AllocCPUS,ElapsedRaw,Partition,NodeList,Submit,Start");
        let paid = rows.iter().filter(|row| row[3] != "serial" && row[4] != "None assigned");
        let run_of = |row: &Vec<String>| {
            // After a resize, a row may keep the first Start; its Submit is then the time of the resize.
            let [elapsed, submit, start] = [2, 5, 6].map(|field| row[field].parse::<u64>().unwrap());
            format!("{} {} {}", row[0], row[1], elapsed - submit.saturating_sub(start))
        };
        let mut expected: Vec<String> = paid.map(run_of).collect();
        let runs = cluster.statement("a");
        let paid = runs.iter().filter(|run| run["partition"] != "serial").map(|run| {
            let (rate, seconds) = (number(run, "rate"), number(run, "seconds"));
            assert!((number(run, "amount") - rate * seconds / 3600.0).abs() < 1e-6, "{run}");
            format!("{} {rate} {seconds}", run["job"].as_str().unwrap())
        });
        let mut extra: Vec<String> = paid.collect();
        let count = extra.len();
        extra.retain(|run| expected.iter().position(|row| row == run).map(|at| expected.remove(at)).is_none());
        match count >= least && extra.is_empty() && expected.is_empty() {
            true => Ok(()),
            false => Err(format!("of {count} runs, only the ledger has {extra:?} and only sacct has {expected:?}")),
        }
    });
    settles_at(0.0, || cluster.figure("a", "held"));
}
