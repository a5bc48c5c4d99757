//! The rows that a real Slurm records wrongly. Each release has its own errors, and the books must be right on all.

use serde_json::Value;

use super::real_slurm::let_run;
use crate::support::cluster::{ALL_ROLES, Cluster, Setup};
use crate::support::stub::unix_time;
use crate::support::{grant, number, policy, settles_at, wait_for};

/// A CPU costs 1 a second on booster and 2 on dcgp. A list of partitions would be free by `*`.
const TARIFFS: &str =
    "[partition.booster]\nrate = 'cpus * 3600'\n[partition.dcgp]\nrate = 'cpus * 7200'\n[partition.'*']\nfree = true\n";

#[derive(Debug, PartialEq)]
struct Charged {
    start: i64,
    seconds: i64,
    cost_per_second: f64,
}

fn charged(cluster: &Cluster, job: &str) -> Vec<Charged> {
    let read = |run: &Value| Charged {
        start: unix_time(run["start"].as_str().unwrap()),
        seconds: number(run, "seconds") as i64,
        cost_per_second: number(run, "rate") / 3600.0,
    };
    let mut runs: Vec<Charged> = cluster.statement("a").iter().filter(|run| run["job"] == job).map(read).collect();
    runs.sort_by_key(|run| run.start);
    runs
}

fn start_of(cluster: &Cluster, job: &str) -> i64 {
    cluster.root(&format!("env SLURM_TIME_FORMAT=%s squeue -h -t all -j {job} -o %S")).parse().unwrap()
}

fn run_for_a_second(cluster: &Cluster, job: &str) {
    wait_for("a second", || cluster.queued(job, "%M").as_str() > "0:00");
}

fn let_time_pass(cluster: &Cluster) {
    cluster.await_state(&cluster.submit("-t 1 -p serial --wrap 'sleep 2'"), "COMPLETED");
}

/// Returns the causes of sacct's own errors for each job. No other difference may be left.
#[track_caller]
fn reconcile(cluster: &Cluster) -> (Value, impl Fn(&str) -> Vec<String> + use<>) {
    let found = cluster.bursar_inside("reconcile --json").exits(0).json();
    assert_eq!(found["differences"], Value::Array(Vec::new()));
    let errors = found["sacct_errors"].as_array().unwrap().clone();
    let causes = move |job: &str| {
        errors.iter().filter(|error| error["job"] == job).map(|error| error["cause"].as_str().unwrap().into()).collect()
    };
    (found, causes)
}

#[test]
fn resized_and_requeued_jobs_are_charged_once_and_leave_no_difference_even_after_a_restore() {
    // Slurm resizes the memory only of a job with an extern step, and the end of that step overwrites a row's size.
    let setup = Setup { conf: &format!("{ALL_ROLES}PrologFlags=Contain"), ..Setup::default() };
    let cluster = Cluster::start_with(&policy("", &(TARIFFS.to_owned() + &grant("a", "default", 1e9))), &setup);
    let submit = |options: &str| cluster.submit(&format!("-t 5 {options}"));
    let change = |line: String| drop(cluster.root(&format!("scontrol {line}")));
    let blocker = submit("-w c1 -n112");
    let waiting = submit("-w c1 -n2 --mem=4G");
    let [shrunk, rerun, cancelled, paused, frozen] = [(); 5].map(|()| submit("-p booster -N2 -n2"));
    let_run(&cluster, &frozen);
    let_time_pass(&cluster);
    cluster.root(&format!("scancel {blocker}"));
    let_run(&cluster, &waiting);
    let waited_until = start_of(&cluster, &waiting);
    cluster.root("bursar backup running.db");

    // 22.05 tells accounting of new jobs every five seconds, so at least one of these is requeued before that.
    let listed = [(); 2].map(|()| {
        let job = submit("-p dcgp,booster --gres=gpu:1");
        run_for_a_second(&cluster, &job);
        change(format!("requeuehold {job}"));
        job
    });
    change(format!("suspend {frozen}"));
    for job in [&shrunk, &rerun, &cancelled, &paused, &frozen] {
        change(format!("update job={job} NumNodes=1"));
    }
    let resizes_memory = cluster.release() >= 2605;
    if resizes_memory {
        change(format!("update job={waiting} MinMemoryNode=2000"));
    }
    change(format!("suspend {paused}"));
    let_time_pass(&cluster);
    cluster.root("bursar backup resized.db");
    change(format!("resume {paused},{frozen}"));
    change(format!("update job={paused} TimeLimit=4"));
    change(format!("requeue {rerun},{cancelled}"));
    [&rerun, &cancelled].into_iter().for_each(|job| cluster.await_state(job, "PENDING"));
    let_time_pass(&cluster);
    change(format!("update job={rerun} StartTime=now"));
    run_for_a_second(&cluster, &rerun);
    let rerun_from = start_of(&cluster, &rerun);
    cluster.root("scancel -u user1");
    cluster.await_empty_queue();
    settles_at(0.0, || cluster.figure("a", "held"));
    // Accounting has the other jobs once it lists this one, which is the fourth on serial.
    submit("-p serial --wrap 'sleep 1'");
    settles_at([["c2"]; 4], || cluster.sacct("-r serial", "NodeList"));

    let (found, causes) = reconcile(&cluster);
    assert_eq!(number(&found, "charged"), 0.0, "{found}");
    assert!(causes(&frozen).contains(&"resize_while_suspended".into()), "{found}");
    if cluster.release() == 2205 {
        assert_eq!(causes(&cancelled), ["requeue_after_resize"]);
    }
    if cluster.release() == 2605 {
        assert_eq!(causes(&shrunk), ["size_after_resize"]);
        assert!(cluster.sacct(&format!("-j {waiting}"), "Start")[0][0].parse::<i64>().unwrap() < waited_until);
    }
    let check = || {
        let runs = charged(&cluster, &waiting);
        assert_eq!((runs[0].start, runs.len()), (waited_until, 1 + usize::from(resizes_memory)), "{runs:?}");
        let costs = |job: &str| charged(&cluster, job).iter().map(|run| run.cost_per_second).collect::<Vec<f64>>();
        assert_eq!(costs(&shrunk), [2.0, 1.0]);
        listed.iter().for_each(|job| assert_eq!(costs(job), [1.0]));
        // The job waited for at least two seconds after its requeue.
        let runs = charged(&cluster, &rerun);
        let [_, resized, again] = &runs[..] else { panic!("{runs:?}") };
        assert!(again.start == rerun_from && resized.start + resized.seconds <= rerun_from - 2, "{runs:?}");
        charged(&cluster, &paused)
    };
    let of_paused = check();

    for backup in ["resized.db", "running.db"] {
        cluster.root(&format!("bursar restore {backup}"));
        wait_for("the controller's last runs", || charged(&cluster, &rerun).iter().any(|run| run.start == rerun_from));
        assert!(number(&reconcile(&cluster).0, "mended") > 0.0);
        assert_eq!(check(), of_paused, "{backup}");
        // Only this backup has the run between the resize and the requeue.
        if backup == "resized.db" {
            let runs = charged(&cluster, &cancelled);
            assert!(runs[1].start + runs[1].seconds <= rerun_from - 2, "{runs:?}");
        }
        let (again, _) = reconcile(&cluster);
        assert_eq!([&again["added"], &again["mended"]], [0, 0], "{backup}: {again}");
    }
}
