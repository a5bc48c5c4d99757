//! Import and `reconcile` on what a real sacct prints.

use std::fs;

use super::used;
use crate::support::cluster::{Cluster, Setup, WITHOUT_JOBCOMP};
use crate::support::workspace::Workspace;
use crate::support::{Said, assert_near, grant, number, policy, settles_at, sum, wait_for};

/// Each CPU costs 1 a second. The zone is not the one that the cluster's commands run in.
fn tariffs() -> String {
    policy(
        "timezone = 'Asia/Kolkata'",
        &format!("[partition.'*']\nrate = 'cpus * 3600'\nminimum_charge = 0.5\n{}", grant("a", "default", 1e9)),
    )
}

/// Waits until the job has run for a second, and the ledger knows that it is running.
pub fn let_run(cluster: &Cluster, job: &str) {
    wait_for("a second", || cluster.queued(job, "%M").as_str() > "0:00");
    wait_for("its open run", || cluster.bursar(&format!("refund {job} --reason x")).err.contains("still running"));
}

/// Runs a job of each kind that sacct shows in its own way.
fn run_workload(cluster: &Cluster) {
    let submit = |options: &str| cluster.submit(&format!("-t 5 {options}"));
    cluster.write("job.sh", "#!/bin/sh\nsrun sleep 1\n");
    cluster.run("user1", "sbatch -o /dev/null -D /tmp -t 5 -n2 : -n3 job.sh").exits(0);
    submit("--array=1-3 -n2 --wrap 'sleep 1'");
    submit("-p booster --gres=gpu:2 -J 'a|b\n2|c' --wrap 'sleep 1; exit 3'");
    cluster
        .run("user1", r#"sh -c 'sbatch -o /dev/null -D /tmp -t 5 -J "$(printf "caf\\351")" --wrap "sleep 1"'"#)
        .exits(0);
    let [held, requeued, resized, suspended] = ["--hold", "-n4", "-N2 -n2 -p booster", "-n5"].map(submit);
    for job in [&requeued, &resized, &suspended] {
        let_run(cluster, job);
    }
    for change in
        [format!("requeue {requeued}"), format!("update job={resized} NumNodes=1"), format!("suspend {suspended}")]
    {
        cluster.root(&format!("scontrol {change}"));
    }
    cluster.await_state(&requeued, "PENDING");
    let clock = submit("--wrap 'sleep 2'");
    cluster.await_state(&clock, "COMPLETED");
    cluster.root(&format!("scancel {held} {requeued} {resized} {suspended}"));
    cluster.await_empty_queue();
}

/// slurmdbd learns of a run a few seconds late.
fn await_sacct(cluster: &Cluster, runs: usize) {
    settles_at(runs, || cluster.sacct("", "ElapsedRaw").iter().filter(|row| row[0] != "0").count());
}

/// Sums CPUs times seconds, from sacct's own figures. A row after a resize may count from the job's first start.
fn cpu_seconds(cluster: &Cluster) -> f64 {
    let rows = cluster.root("env SLURM_TIME_FORMAT=%s sacct -aXDnP -S 2020-01-01 -o AllocCPUS,ElapsedRaw,Submit,End");
    let rows = rows
        .lines()
        .filter(|row| !row.ends_with("Unknown"))
        .map(|row| row.split('|').map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>());
    rows.map(|row| row[0] * row[1].min(row[3] - row[2])).sum()
}

fn import_into(workspace: &Workspace, cluster: &Cluster, sacct: &str) -> Said {
    let output = cluster.sandbox.command("root", &format!("env {sacct}")).output().unwrap();
    workspace.write("rows", &output.stdout);
    workspace.bursar("import --json rows").exits(0)
}

#[test]
fn every_form_of_sacct_gives_the_same_runs_and_reconcile_mends_what_the_controller_missed() {
    let cluster = Cluster::start_with(&tariffs(), &Setup { conf: WITHOUT_JOBCOMP, ..Setup::default() });
    run_workload(&cluster);
    let runs = 12;
    await_sacct(&cluster, runs);
    let expected = cpu_seconds(&cluster);

    let advice = Workspace::new(&tariffs()).import("").exits(2).err;
    let forms = [
        &advice.split_once("with: ").unwrap().1.replace("DATE", "2020-01-01"),
        "TZ=Asia/Kolkata sacct -aDp -S 2020-01-01 -o JobName,JobID,Account,Partition,Submit,Start,End,Elapsed,State,AllocTRES,SubmitLine",
        "TZ=Asia/Kolkata sacct -aDP -S 2020-01-01 -o ALL",
        "TZ=Asia/Kolkata sacct -aDP -S 2020-01-01 --delimiter=, -o JobID,Account,Partition,Submit,Start,End,Elapsed,ReqTRES,AllocTRES,Flags,NodeList",
        "sacct -aD -S 2020-01-01 --json",
    ];
    let shared = Workspace::new(&tariffs());
    for form in forms {
        let own = Workspace::new(&tariffs());
        let summary = import_into(&own, &cluster, form).json();
        assert_eq!((&summary["added"], number(&summary, "charged")), (&runs.into(), expected), "{form}: {summary}");
        import_into(&shared, &cluster, form);
        assert_eq!(used(&shared, ""), expected, "{form}");
    }

    // Without jobcomp, the controller could only estimate the runs that a requeue and a resize ended.
    let reconcile = || cluster.run("root", "bursar reconcile --json").exits(0).json();
    settles_at(0.0, || cluster.figure("a", "held"));
    assert_eq!(reconcile()["mended"], 2);
    let again = reconcile();
    assert_eq!([&again["known"], &again["added"], &again["mended"]], [runs, 0, 0]);
    assert_near(sum(&cluster.statement("a"), "amount"), expected);

    cluster.root("sacctmgr -i modify account a set RawUsage=0");
    assert_near(cluster.figure("a", "used"), expected);

    // The running controller follows corrections.
    let can_submit = || cluster.sbatch("--test-only -t 5").code == 0;
    for (amount, is_accepted) in [("1e9", false), ("-1e9", true)] {
        cluster.root(&format!("bursar adjust -A a --amount={amount} --reason x"));
        settles_at(is_accepted, can_submit);
    }

    // This makes a snapshot that still shows a run as open, as when the controller died before it could write the end.
    let last = cluster.submit("-t 5 -n7");
    let_run(&cluster, &last);
    cluster.root("sqlite3 -cmd '.timeout 20000' ledger/ledger.db '.backup before.db'");
    cluster.root(&format!("scancel {last}"));
    await_sacct(&cluster, runs + 1);
    cluster.stop_controller("TERM");
    fs::copy(cluster.path("before.db"), cluster.path("ledger/ledger.db")).unwrap();

    assert_eq!(reconcile()["added"], 1);
    assert_eq!((cluster.figure("a", "used"), cluster.figure("a", "held")), (cpu_seconds(&cluster), 0.0));
}

#[test]
fn reconcile_prices_a_run_that_the_controller_never_saw_by_its_comment_and_wckey() {
    let cluster =
        Cluster::start_with(&tariffs(), &Setup { conf: "AccountingStoreFlags=job_comment", ..Setup::default() });
    cluster.sbatch("-A a -t 5 --wckey=key --comment='a|b\nc' --wrap 'sleep 1'").exits(0);
    cluster.await_empty_queue();
    await_sacct(&cluster, 1);
    let discount = "[[discount]]\nwhen = 'wckey == \"key\" && matches(comment, \"^a.b\\nc$\")'\nfactor = 0.5\n";
    cluster.write("other.toml", tariffs().replace("ledger/ledger.db", "other.db") + discount);
    cluster.write("empty", "JobID|Account|Partition|Start|End|AllocTRES\n");
    cluster.root("bursar --policy other.toml import empty");
    let summary = cluster.run("root", "bursar --policy other.toml reconcile --json").exits(0).json();
    assert_near(number(&summary, "charged"), cpu_seconds(&cluster) / 2.0);
}
