//! Funds between a job's acceptance and its first reading. None is spent twice, and none is held for a job that does
//! not exist.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::{cpu_policy, gpu_policy};
use crate::support::cluster::{ALL_ROLES, Cluster, Setup};
use crate::support::settles_at;

fn without_nodes(policy: &str, conf: &str) -> Cluster {
    Cluster::start_with(policy, &Setup { conf: &format!("{ALL_ROLES}{conf}"), with_nodes: false, ..Setup::default() })
}

#[test]
fn of_simultaneous_plain_and_heterogeneous_jobs_of_60_against_100_one_is_accepted() {
    for conf in ["", "SlurmctldParameters=enable_rpc_queue"] {
        let cluster = without_nodes(&gpu_policy(100.0, 0.0), conf);
        cluster.write("job.sh", "#!/bin/sh\n");
        let kinds = ["-p booster -n30 -t 120", "-p booster -n30 -t 120 : -p serial -t 120"];
        for _ in 0..10 {
            let accepted = thread::scope(|scope| {
                let submit = |options| cluster.run("user1", &format!("sbatch {options} job.sh")).code == 0;
                let runs: Vec<_> = kinds.iter().cycle().take(8).map(|kind| scope.spawn(move || submit(kind))).collect();
                runs.into_iter().filter_map(|run| run.join().unwrap().then_some(())).count()
            });
            assert_eq!(accepted, 1, "{conf}");
            cluster.root("scancel -u user1");
        }
    }
}

#[test]
fn on_a_busy_controller_a_job_that_slurm_refused_holds_nothing_against_the_corrected_one() {
    let cluster = without_nodes(&gpu_policy(100.0, 0.0), "");
    let is_done = AtomicBool::new(false);
    let refused = thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    cluster.run("user2", "sh -c 'for round in 1 2 3 4; do squeue & sinfo & done; wait'");
                }
            });
        }
        let attempt = |_: &u32| {
            let is_refused_by_slurm = cluster.sbatch("-p booster -n30 -t 120 -L nothing").code != 0;
            let is_accepted = cluster.sbatch("-p booster -n30 -t 120").code == 0;
            cluster.run("root", "scancel -u user1");
            !(is_refused_by_slurm && is_accepted)
        };
        let refused = (0..20).filter(attempt).count();
        is_done.store(true, Ordering::Relaxed);
        refused
    });
    assert_eq!(refused, 0);
}

#[test]
fn in_a_long_queue_cancelled_array_tasks_free_a_parents_funds_at_once() {
    let cluster = without_nodes(&cpu_policy("account.b.parent = 'a'", 100.0), "MaxArraySize=3000");
    // An update gives each task a record of its own.
    let filler = cluster.submit("-p serial -t 1 --array=0-2100 --begin=now+1day");
    cluster.root(&format!("scontrol update job {filler}_[1-2100] Comment=split"));
    for _ in 0..3 {
        let array = cluster.submit("-A b -t 60 -n10 --array=0-9 --begin=now+1day");
        settles_at(100.0, || cluster.figure("a", "held"));
        let line = format!("scancel {array}_[1-9] && sbatch -A b -t 60 -n90 --begin=now+1day --wrap true");
        cluster.run("user1", &format!("sh -c '{line}'")).exits(0);
        cluster.root("scancel -A b");
    }
}

#[test]
#[ignore = "Debian 12 has no scrontab; `make test` runs this where there is one"]
fn an_edited_crontab_takes_the_funds_of_the_old_one() {
    let cluster = without_nodes(&cpu_policy("", 100.0), "ScronParameters=enable");
    let install = |entries: &[(u32, u32)]| {
        let entry = |(hour, cpus): &(u32, u32)| format!("#SCRON -t 60 -n{cpus}\n0 {hour} 1 1 * true\n");
        cluster.write("crontab", entries.iter().map(entry).collect::<String>());
        cluster.run("user1", "sh -c 'scrontab <crontab'");
        let mut cpus: Vec<u32> = cluster.root("squeue -h -o %C").lines().map(|count| count.parse().unwrap()).collect();
        cpus.sort();
        cpus
    };
    assert_eq!(install(&[(3, 60)]), [60]);
    assert_eq!(install(&[(4, 61)]), [61]);
    settles_at(61.0, || cluster.figure("a", "held"));
    assert_eq!(install(&[(5, 40), (6, 50)]), [40, 50]);
    assert_eq!(install(&[(5, 30), (6, 30), (7, 45)]), [40, 50]);
}
