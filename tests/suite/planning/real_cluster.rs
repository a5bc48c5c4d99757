//! The replay against the plugin, on a real Slurm.

use super::account;
use crate::support::cluster::{ALL_ROLES, Cluster, Setup};
use crate::support::{TARIFFS, assert_near, grant, number, policy, settles_at, sum, wait_for};

const TERMS: &str = "
[qos.high]
factor = 2
[[discount]]
name = 'could be preempted'
when = 'preemptible'
factor = 0.5
[[discount]]
name = 'ended well'
when = 'state == \"COMPLETED\"'
factor = 0.75
[[rule]]
name = 'GPU jobs go to booster'
when = 'gpus > 0 && !given(partition)'
set = { partition = 'booster' }
";

#[test]
fn replaying_a_clusters_sacct_output_gives_the_charges_that_the_plugin_posted() {
    let accounts = ["a", "b", "c"];
    let grants = accounts.map(|name| grant(name, "gpu", 1e4) + &grant(name, "cpu", 1e4)).concat();
    let conf = format!("{ALL_ROLES}PreemptType=preempt/qos\nPreemptMode=CANCEL\n");
    let accounting = ["add qos cheap", "add qos high preempt=cheap", "modify user user1 set qos=normal,high,cheap"];
    let setup = Setup { conf: &conf, accounting: &accounting, ..Setup::default() };
    let cluster = Cluster::start_with(&policy("", &format!("{TARIFFS}{TERMS}{grants}")), &setup);

    let brief = [
        "-A a --gres=gpu:3 -n2",
        "-A a -n1 --mem=256000",
        "-A b -n4 -q high",
        "-A b -n6 -q cheap",
        "-A b -n2 --array=1-2",
        "-A b -p serial",
    ];
    for options in brief.iter() {
        cluster.submit(&format!("{options} -t 10 --wrap 'sleep 2'"));
    }
    let [shrunk, requeued] =
        ["-N2 -n8", "-p booster --exclusive"].map(|own| cluster.submit(&format!("-A c -t 10 {own}")));
    let await_a_second = |job: &str| {
        cluster.await_state(job, "RUNNING");
        let began = cluster.queued(job, "%M");
        wait_for("a second of running", || cluster.queued(job, "%M") != began);
    };
    await_a_second(&requeued);
    cluster.root(&format!("scontrol requeuehold {requeued}"));
    await_a_second(&shrunk);
    cluster.root(&format!("scontrol update JobId={shrunk} NumNodes=1"));
    await_a_second(&shrunk);
    cluster.root(&format!("scancel {shrunk} {requeued}"));
    cluster.await_empty_queue();

    // There are seven brief runs, two runs of the job that was shrunk, and one of the job that was requeued.
    settles_at(10, || accounts.iter().map(|name| cluster.statement(name).len()).sum::<usize>());
    let format = "JobID,JobIDRaw,Account,User,Partition,QOS,Submit,Start,End,ElapsedRaw,Timelimit,State,AllocTRES";
    let replay = || {
        cluster.write("jobs.txt", cluster.root(&format!("sacct -aDP --noconvert -S 2020-01-01 -o {format}")));
        cluster.bursar("replay --json jobs.txt").exits(0).json()
    };
    settles_at(10.0, || number(&replay(), "accepted"));
    let replay = replay();
    for name in accounts {
        let posted = sum(&cluster.statement(name), "amount");
        assert!(posted > 0.0);
        assert_near(number(account(&replay, name), "charged"), posted);
    }
    assert_eq!(replay["rejected"], 0);
    assert_eq!([&replay["discounts"][0]["runs"], &replay["discounts"][1]["runs"]], [1, 6]);
}
