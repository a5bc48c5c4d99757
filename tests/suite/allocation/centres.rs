//! The ways to allocate that docs/centres.md shows, each with the policy that stands there.

use std::fs;

use serde_json::json;

use super::spend;
use crate::support::cluster::{Cluster, NODES, Setup};
use crate::support::workspace::Workspace;
use crate::support::{number, repository, settles_at, sum};

fn policy_of(centre: &str) -> String {
    let page = fs::read_to_string(repository("docs/centres.md")).unwrap();
    let (_, section) = page.split_once(&format!("\n### {centre}\n")).unwrap();
    let block = section.split("```").nth(1).unwrap();
    block.replace("toml\nversion = 1\n", "version = 1\ntimezone = 'UTC'\nledger.path = 'ledger/ledger.db'\n")
}

fn without_slurm(centre: &str) -> Workspace {
    let workspace = Workspace::new(&policy_of(centre).replace("ledger/ledger.db", "ledger.db"));
    assert_eq!(workspace.bursar("check").exits(0).err, "");
    workspace
}

/// The grant is made to last, so that it is live whenever the test runs.
fn on_slurm(centre: &str, setup: &Setup<'_>) -> Cluster {
    let cluster = Cluster::start_with(&policy_of(centre).replace("end = 2026", "end = 2099"), setup);
    cluster.await_ledger();
    assert_eq!(cluster.bursar("check").exits(0).err, "");
    cluster
}

#[track_caller]
fn assert_ran_for_nothing(cluster: &Cluster, account: &str, job: &str) {
    let amount = || cluster.statement(account).iter().find(|run| run["job"] == job).map(|run| number(run, "amount"));
    settles_at(Some(0.0), amount);
}

#[test]
fn nersc_opens_overrun_to_spent_projects_and_charges_reservations_on_a_real_controller() {
    let accounting = ["add qos overrun", "modify account root set QOS+=overrun"];
    let cluster = on_slurm("NERSC", &Setup { accounts: "m1234", accounting: &accounting, ..Setup::default() });
    let flexible = "-t 60 --time-min=10";
    let waiting = cluster.submit(&format!("{flexible} --begin=now+1hour"));

    // Two nodes for 50 hours hold all the funds, but have not spent them.
    cluster
        .root("scontrol create reservation ReservationName=r Accounts=m1234 Nodes=b[1-2] StartTime=now Duration=3000");
    let total = |rows: Vec<serde_json::Value>| (sum(&rows, "used") + sum(&rows, "held")).round();
    settles_at(100.0, || total(cluster.bursar("balance --json").rows()));
    cluster.sbatch(&format!("-q overrun {flexible}")).exits(1).says("overrun is for projects that have spent");
    cluster.sbatch(flexible).exits(1).says("by reservations");
    let inside = cluster.submit("-p booster --reservation=r -t 60 --wrap 'sleep 1'");
    assert_ran_for_nothing(&cluster, "m1234", &inside);
    assert_eq!(cluster.queued(&waiting, "%q"), "normal");
    cluster.root("scontrol delete ReservationName=r");

    cluster.bursar("adjust -A m1234 --amount 100 --reason spent").exits(0);
    settles_at("overrun".to_owned(), || cluster.queued(&waiting, "%q"));
    cluster.sbatch("-t 60").exits(1).says("exhausted");
    cluster.sbatch("-q overrun -t 60").exits(1).says("needs --time-min");
    let asked = cluster.submit(&format!("-q overrun {flexible} --wrap 'sleep 1'"));
    assert_ran_for_nothing(&cluster, "m1234", &asked);
    cluster.bursar("adjust -A m1234 --amount=-50 --reason top-up").exits(0);
    settles_at("normal".to_owned(), || cluster.queued(&waiting, "%q"));
}

#[test]
fn arizona_gives_each_group_a_monthly_allowance_and_then_windfall_on_a_real_controller() {
    let nodes = format!("{NODES}PartitionName=windfall Nodes=c[1-2] MaxTime=24:00:00 DefMemPerCPU=4000\n");
    let cluster = on_slurm("University of Arizona", &Setup { nodes: &nodes, ..Setup::default() });
    cluster.bursar("adjust -A a --amount 149990 --reason spent").exits(0);
    let later = "-n11 -t 60 --begin=now+5minutes";
    let is_moved = |account: &str| cluster.sbatch(&format!("-A {account} {later}")).exits(0).err.contains("moved to");
    settles_at(true, || is_moved("a"));
    // A job that was accepted before the controller read the adjustment holds funds until a pass moves it.
    settles_at("", || cluster.root("squeue -h -A a -p dcgp -o %i"));
    assert!(!is_moved("b"));
    let (paid, moved) = (cluster.submit(&later.replace("11", "10")), cluster.submit(later));
    assert_eq!([&paid, &moved].map(|job| cluster.queued(job, "%P")), ["dcgp", "windfall"]);
    let priority = |job: &str| cluster.queued(job, "%Q").parse::<u32>().unwrap();
    assert!(priority(&moved) < priority(&cluster.submit(&format!("-A c {later}"))));
    assert_ran_for_nothing(&cluster, "a", &cluster.submit("-n11 -t 60 --wrap 'sleep 1'"));
}

#[test]
fn arizona_rolls_nothing_over() {
    let workspace = without_slurm("University of Arizona");
    spend(&workspace, "-A a", "03-31", 1);
    let available = |day| number(&workspace.balance(&format!("-A a --at 2026-{day}")), "available");
    assert_eq!(["03-31", "04-01"].map(available), [149_999.0, 150_000.0]);
}

#[test]
fn cambridge_keeps_what_a_quarter_leaves_until_the_agreement_ends() {
    let workspace = without_slurm("Cambridge CSD3");
    spend(&workspace, "-A smith-sl1", "05-01", 30_000);
    let rows = ["2026-04-30", "2026-05-01", "2026-08-01", "2027-01-31"].map(|day| {
        let row = workspace.balance(&format!("-A smith-sl1 --at {day}"));
        json!([row["start"], row["available"]])
    });
    let expected = json!([
        ["2026-02-01", 100_000.0],
        ["2026-05-01", 170_000.0],
        ["2026-08-01", 270_000.0],
        ["2026-11-01", 370_000.0]
    ]);
    assert_eq!(json!(rows), expected);
    workspace.bursar("quote --at 2027-02-01 -A smith-sl1 -t 1").exits(1).says("expired");
}

#[test]
fn michigan_caps_each_student_of_a_course_but_not_the_teacher() {
    let workspace = without_slurm("University of Michigan");
    spend(&workspace, "-A stats507_class -u ann", "09-01", 60);
    // Each CPU costs a cent.
    for (user, most) in [("ann", 91), ("bob", 6091), ("teacher", 176_730)] {
        for (cpus, code) in [(most, 0), (most + 1, 1)] {
            workspace
                .bursar(&format!("quote --at 2026-10-01 --user {user} -A stats507_class -n{cpus} -t 60"))
                .exits(code);
        }
    }
}
