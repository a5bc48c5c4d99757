//! Requests that were once priced wrongly or refused. Each test has partitions of its own on one shared controller.

use std::sync::{Arc, Mutex, Weak};

use super::cloud::{self, Allocation};
use crate::support::cluster::{ALL_ROLES, Cluster, Setup};
use crate::support::stub::Stub;
use crate::support::{Said, TARIFFS, eventually, grant, policy, settles_at};

const USUAL_NODE: &str = "NodeName=DEFAULT CPUs=32 Sockets=1 CoresPerSocket=32 RealMemory=128000\n";

/// A partition's name and settings, then the name and hardware of each kind of its nodes.
const PARTITIONS: &[(&str, &[(&str, &str)])] = &[
    ("plain Default=YES MaxTime=60", &[("plain[1-8]", "")]),
    ("a100 MaxTime=7-0", &[("a100n1", "Gres=gpu:a100:4")]),
    ("both", &[("ga1", "Gres=gpu:a100:4 Features=fast"), ("gl1", "Gres=gpu:l40s:4 Features=thrifty")]),
    ("choice", &[("ca1", "Gres=gpu:a100:4 Features=quick"), ("cl1", "Gres=gpu:l40s:4 Features=slow")]),
    ("fat OverSubscribe=EXCLUSIVE", &[("thin[1-3]", ""), ("fat1", "RealMemory=256000")]),
    ("all MaxMemPerCPU=4000 DefMemPerCPU=4000", &[("all1", "")]),
    ("ratio MaxMemPerCPU=10240", &[("ratio1", "")]),
    ("pergpu MaxMemPerCPU=2730 DefMemPerCPU=2730 DefCpuPerGPU=3", &[("pergpu1", "Gres=gpu:l40s:4")]),
    ("twice", &[("twice1", "Gres=gpu:l40s:4")]),
    ("spec", &[("spec1", "CoreSpecCount=4")]),
    ("hourly QOS=hour", &[("hourly1", "")]),
    ("endless", &[("endless1", "")]),
    ("deadline", &[("deadline1", "")]),
    ("least", &[("least[1-2]", "")]),
    ("edits", &[("edits[1-2]", "")]),
    ("kept", &[("ka1", "Gres=gpu:a100:4"), ("kl1", "Gres=gpu:l40s:4")]),
];

const DYNAMIC: &str = "NodeSet=coming Feature=coming\nPartitionName=coming Nodes=coming\n\
                       NodeSet=growing Feature=growing\nPartitionName=growing Nodes=growing\n";

const TABLES: &str = r#"
[partition.'*']
rate = 'cpus + 60 * gres("gpu:a100") + 20 * gres("gpu:l40s")'
[partition.fat]
node = { cpus = 128, memory = "128000M" }
[partition.coming]
node = { cpus = 64 }
[qos.debug]
factor = 4
[qos.prepaid]
factor = 0
[account.child]
mode = "pace"
parent = "small"
[[rule]]
when = 'qos == "debug" && time_limit > 30m'
reject = "debug is for short jobs"
[[rule]]
when = 'comment == "echo"'
warn = "seen: {gpus} GPUs of type '{gpu_type}'"
[[rule]]
when = 'comment == "add a type"'
append.gres = "gpu:a100:1"
"#;

fn start() -> Cluster {
    let (mut nodes, mut gres) = ([USUAL_NODE, DYNAMIC].concat(), String::new());
    for (partition, kinds) in PARTITIONS {
        for (names, hardware) in *kinds {
            nodes += &format!("NodeName={names} State=CLOUD NodeAddr=127.0.0.1 {hardware}\n");
            if let Some(model) = hardware.split(':').nth(1) {
                gres += &format!("NodeName={names} Name=gpu Type={model} File=GPUS[0-3]\n");
            }
        }
        let names: Vec<&str> = kinds.iter().map(|(names, _)| *names).collect();
        nodes += &format!("PartitionName={partition} Nodes={}\n", names.join(","));
    }
    let grants =
        [("rich", 1e6), ("poor", 0.001), ("small", 1000.0), ("tight", 100.0), ("spent", 0.0), ("editor", 100.0)];
    let grants: String = grants.iter().map(|(account, budget)| grant(account, "default", *budget)).collect();
    let setup = Setup {
        conf: &cloud::conf("AllowSpecResourcesUsage=yes\nMaxNodeCount=64\nTreeWidth=65533"),
        nodes: &nodes,
        gres: &gres,
        accounts: "rich,poor,small,tight,spent,child,editor",
        accounting: &[
            "add qos hour MaxWall=60",
            "add qos day MaxWall=1440 Flags=OverPartQOS",
            "add qos long Flags=PartitionTimeLimit",
            "add qos debug,prepaid,closed",
            "modify cluster test set QOS=normal,day,long,debug,prepaid DefaultQOS=normal",
            "modify user user3 set AdminLevel=Operator",
        ],
        with_nodes: false,
    };
    let cluster = Cluster::start_with(&policy("", &(grants + TABLES)), &setup);
    cluster.await_ledger();
    cluster
}

/// The controller ends with the last test that uses it.
fn shared() -> Arc<Cluster> {
    static RUNNING: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    let mut running = RUNNING.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let cluster = running.upgrade().unwrap_or_else(|| Arc::new(start()));
    *running = Arc::downgrade(&cluster);
    cluster
}

fn quote(cluster: &Cluster, options: &str) -> Said {
    cluster.run("user1", &format!("bursar quote {options}"))
}

/// The controller's price, which an account with no funds learns from its refusal.
#[track_caller]
fn price_at_submission(cluster: &Cluster, options: &str) -> f64 {
    let said = cluster.sbatch(&format!("-A poor {options}")).exits(1);
    cloud::cost_in(&said.err).unwrap_or_else(|| panic!("no price in: {}", said.err))
}

#[track_caller]
fn assert_price(cluster: &Cluster, options: &str, expected: f64) {
    assert_eq!(price_at_submission(cluster, options), expected, "{options}");
    settles_at(Some(expected), || quote(cluster, &format!("--json {options}")).json()["cost"].as_f64());
}

/// What Slurm gives the job, which is then cancelled.
#[track_caller]
fn allocation(cluster: &Cluster, options: &str) -> Allocation {
    let name = options.replace(' ', "_");
    allocation_of(cluster, &cluster.submit(&format!("-J {name} {options}")), &name)
}

#[track_caller]
fn allocation_of(cluster: &Cluster, job: &str, name: &str) -> Allocation {
    let got = eventually(|| cloud::allocations(cluster).remove(name).ok_or_else(|| cluster.queued(job, "%T %r")));
    cluster.root(&format!("scancel {job}"));
    got
}

#[test]
fn an_untyped_gpu_is_priced_as_the_type_that_it_can_get() {
    let cluster = shared();
    // 72 hours of one CPU and four GPUs at 60.
    for partition in ["a100", "both"] {
        assert_price(&cluster, &format!("-p {partition} --gres=gpu:4 -t 3-0"), 72.0 * 241.0);
        cluster.sbatch(&format!("-A small -p {partition} --gres=gpu:4 -t 3-0")).exits(1).says("cannot afford");
    }
    assert_eq!(allocation(&cluster, "-p a100 --gres=gpu:4 -t 3-0").count("gres/gpu:a100"), 4.0);
}

#[test]
fn all_of_a_nodes_memory_brings_the_cpus_that_max_mem_per_cpu_asks_for() {
    let (cluster, options) = (shared(), "-p all --mem=0 -t 600");
    assert_price(&cluster, options, 320.0);
    assert_eq!(allocation(&cluster, options).count("cpu"), 32.0);
}

#[test]
fn memory_per_cpu_above_the_limit_multiplies_the_cpus_of_each_task() {
    let (cluster, options) = (shared(), "-p ratio -n4 --mem-per-cpu=12G -t 60");
    assert_price(&cluster, options, 8.0);
    assert_eq!(allocation(&cluster, options).count("cpu"), 8.0);
}

#[test]
fn memory_per_gpu_brings_no_cpus() {
    let (cluster, options) = (shared(), "-p pergpu --gres=gpu:1 --mem-per-gpu=64G -t 60");
    assert_price(&cluster, options, 3.0 + 20.0);
    assert_eq!(allocation(&cluster, options).count("cpu"), 3.0);
}

#[test]
fn a_qos_that_overrides_the_partitions_gives_the_default_time() {
    let cluster = shared();
    for (qos, hours) in [("day", 24.0), ("normal", 1.0)] {
        assert_price(&cluster, &format!("-p hourly -q {qos}"), hours);
        assert_eq!(allocation(&cluster, &format!("-p hourly -q {qos}")).minutes, Some(60.0 * hours));
    }
}

#[test]
fn an_unlimited_job_of_a_paced_account_is_refused_under_an_enforced_parent() {
    let cluster = shared();
    cluster.sbatch("-A child -p endless").exits(1).says("has no time limit");
    assert_eq!(allocation(&cluster, "-A child -p endless -t 5").minutes, Some(5.0));
}

#[test]
fn a_deadline_bounds_a_job_without_a_time_limit() {
    let cluster = shared();
    for options in ["-p deadline --deadline=now+2hours", "-p deadline --deadline=now+2hours -t 0"] {
        assert_price(&cluster, options, 2.0);
        let job = cluster.submit(&format!("--hold {options}"));
        // Without a least time, Slurm would give the job no limit in the last minute before its deadline.
        cluster.run("root", &format!("scontrol show job {job}")).exits(0).says("TimeMin=00:01:00");
        cluster.root(&format!("scancel {job}"));
        assert!(matches!(allocation(&cluster, options).minutes, Some(110.0..=120.0)), "{options}");
    }
}

#[test]
fn a_least_time_above_the_limit_is_priced_since_slurm_raises_the_limit_to_it() {
    let (cluster, options) = (shared(), "-p least -q long -t 1 --time-min=180");
    // Only the backfill scheduler raises the limit, so the job is put behind one that waits for a busy node.
    let ahead = ["-N1", "-N2"].map(|nodes| cluster.submit(&format!("-p least --exclusive -t 1-0 {nodes}")));
    assert_eq!(allocation(&cluster, options).minutes, Some(180.0));
    cluster.root(&format!("scancel {} {}", ahead[1], ahead[0]));
    assert_price(&cluster, options, 3.0);
}

/// Slurm takes a list from 24.11. Earlier releases refuse it, but only after the hook has judged it.
#[test]
fn each_qos_of_a_list_is_priced_and_judged_by_the_rules() {
    let cluster = shared();
    for list in ["debug,normal", "normal,debug"] {
        cluster.sbatch(&format!("-q {list} -t 60")).exits(1).says("debug is for short jobs");
        assert_price(&cluster, &format!("-q {list} -t 30"), 0.5 * 4.0);
    }
    cluster.sbatch("-A tight -q debug,normal -n 60 -t 30").exits(1).says("With --qos=normal it fits, at 30 ");
}

#[test]
fn a_partition_without_nodes_is_priced_by_its_tariffs_node_until_one_comes() {
    let (cluster, options) = (shared(), "-p coming -N1 --exclusive -t 60");
    assert_price(&cluster, options, 64.0);
    cluster
        .root("scontrol create NodeName=new1 State=CLOUD NodeAddr=127.0.0.1 CPUs=96 CoresPerSocket=96 RealMemory=1000 Features=coming");
    assert_price(&cluster, options, 96.0);
}

#[test]
fn a_job_larger_than_a_partition_of_dynamic_nodes_is_queued() {
    let cluster = shared();
    cluster
        .root("scontrol create NodeName=grown1 State=CLOUD NodeAddr=127.0.0.1 CPUs=8 CoresPerSocket=8 RealMemory=1000 Features=growing");
    assert_price(&cluster, "-p growing -N3 --exclusive -t 60", 24.0);
    let said = cluster.sbatch("-p growing -N3 --exclusive -t 60");
    if cluster.release() == 2411 {
        // This release refuses the job itself, so bursar must only add nothing.
        let own_refusal = "sbatch: error: Batch job submission failed: Requested node configuration is not available";
        assert_eq!(said.err.trim(), own_refusal);
    } else {
        assert_eq!(cluster.queued(&said.ok(), "%T"), "PENDING");
    }
    cluster.sbatch("-p plain -N9 -t 60").exits(1).says("has only 8 that could serve");
}

/// slurmrestd sends such a request. sbatch always adds a number of nodes.
#[test]
fn named_nodes_without_a_number_of_nodes_are_all_priced() {
    let mut stub = Stub::start(&policy("", &[TARIFFS, &grant("a", "cpu", 200.0)].concat()));
    assert!(stub.refusal("-w c[1-2] --exclusive -t 60").contains("may cost 224 "));
}

#[test]
fn an_exclusive_job_on_nodes_with_different_gpus_has_the_gpus_of_one_node() {
    let cluster = shared();
    assert_price(&cluster, "-p both --exclusive -t 60", 32.0 + 4.0 * 60.0);
    assert_price(&cluster, "-p both --exclusive -N2 -t 60", 64.0 + 4.0 * 60.0 + 4.0 * 20.0);
    for options in ["-p both --exclusive", "-p a100 --gres=gpu:4"] {
        cluster.sbatch(&format!("{options} -H -t 1 --comment=echo")).exits(0).says("seen: 4 GPUs of type ''");
    }
    assert_eq!(allocation(&cluster, "-p both --exclusive -t 60").count("gres/gpu"), 4.0);
}

#[test]
fn a_job_is_priced_on_no_more_large_nodes_than_there_are() {
    let cluster = shared();
    // The tariff's node has the memory of a thin one, so a thin node costs 128 and the fat one 256.
    let prices = [("-N4", 640.0), ("-N2", 384.0), ("-w thin2", 128.0), ("-N2 -x fat1", 256.0), ("--mem=200G", 204.8)];
    for (options, price) in prices {
        assert_price(&cluster, &format!("-p fat -t 60 {options}"), price);
    }
    assert_eq!(allocation(&cluster, "-p fat -t 60 -N4").count("mem"), 5.0 * 128_000.0);
}

#[test]
fn a_reservation_narrows_the_nodes_that_are_priced() {
    let cluster = shared();
    cluster
        .root("scontrol create reservation=mine StartTime=now Duration=1-0 Users=user1 Nodes=kl1 PartitionName=kept");
    assert_price(&cluster, "--reservation=mine --gres=gpu:4 -t 60", 81.0);
    assert_eq!(allocation(&cluster, "--reservation=mine --gres=gpu:4 -t 60").count("gres/gpu:l40s"), 4.0);
}

#[test]
fn of_two_requests_for_one_gres_the_last_counts() {
    let (cluster, options) = (shared(), "-p twice --gres=gpu:4,gpu:3 -t 60");
    assert_price(&cluster, options, 61.0);
    assert_eq!(allocation(&cluster, options).count("gres/gpu"), 3.0);
    // The latest sbatch refuses the two options together, so only `quote` is asked.
    assert_eq!(quote(&cluster, "--json -p twice --gres=gpu:4 --gpus-per-node=2 -t 60").exits(0).json()["gpus"], 4);
}

#[test]
fn a_job_may_take_the_cores_that_are_kept_for_the_system() {
    let cluster = shared();
    let got = allocation(&cluster, "-p spec -n32 --core-spec=0 -t 60");
    assert_price(&cluster, "-p spec -n32 --core-spec=0 -t 60", got.count("cpu"));
}

#[test]
fn root_and_operators_may_give_a_pending_job_more_than_max_time_if_it_is_funded() {
    let cluster = shared();
    let job = cluster.submit("-A small -H -n 10 -t 10");
    let extend =
        |user: &str, minutes: u64| cluster.run(user, &format!("scontrol update job {job} TimeLimit={minutes}"));
    extend("user1", 120).exits(1);
    extend("root", 120).exits(0);
    extend("user3", 180).exits(0);
    extend("root", 6001).exits(1);
    cluster.run("user1", &format!("scontrol update job {job} Name=renamed")).exits(0);
    assert_eq!(cluster.queued(&job, "%l %j"), "3:00:00 renamed");
    cluster.root(&format!("scancel {job}"));
}

#[test]
fn a_job_whose_size_is_updated_holds_what_its_twin_is_allocated() {
    let cluster = shared();
    // CPUsPerTask alone leaves the job's CPUs as they were, and later releases cannot then place its tasks.
    for change in ["NumCPUs=8", "NumTasks=6", "MinCPUsNode=7", "NumNodes=2", "CPUsPerTask=5 NumCPUs=15"] {
        let name = change.replace(' ', "_");
        let [job, twin] = ["editor", "rich"].map(|account| {
            let job = cluster.submit(&format!("-A {account} -J {name} -p edits --hold -n3 -t 60"));
            cluster.run("user1", &format!("scontrol update job {job} {change}")).exits(0);
            job
        });
        cluster.root(&format!("scontrol release {twin}"));
        let cpus = allocation_of(&cluster, &twin, &name).count("cpu");
        settles_at((change, cpus), || (change, cluster.figure("editor", "held")));
        cluster.root(&format!("scancel {job}"));
        settles_at(0.0, || cluster.figure("editor", "held"));
    }
}

#[test]
fn a_job_that_costs_nothing_is_told_that_it_still_needs_a_budget() {
    let said = shared().sbatch("-A spent -q prepaid -t 5").exits(1);
    assert!(!said.says("spent has exhausted its budget").says("even if it costs nothing").err.contains("may cost"));
}

#[test]
fn a_refusal_names_the_option_that_makes_the_job_affordable() {
    let cluster = shared();
    let cases = [
        ("-p choice --gres=gpu:4 -t 60", "--gres=gpu:l40s:4", 81),
        ("-p choice --gpus=3 -t 60", "--gpus=l40s:3", 61),
        ("-p choice --exclusive -t 30", "--constraint=slow", 56),
        ("-p fat -t 30", "--exclude=fat1", 64),
        ("-p a100,twice --gres=gpu:4 -t 60", "--partition=twice", 81),
        ("-p plain -N2-8 --exclusive -t 60", "--nodes=2", 64),
    ];
    for (options, better, cost) in cases {
        let advice = format!("With {better} it fits, at {cost} ");
        cluster.sbatch(&format!("-A tight {options}")).exits(1).says(&advice);
        quote(&cluster, &format!("-A tight {options}")).exits(1).says(&advice);
        quote(&cluster, &format!("-A tight {options} {better}")).exits(0);
    }
    assert!(!cluster.sbatch("-A tight -p choice --gres=gpu:4 -t 600").exits(1).err.contains("With --"));
}

#[test]
fn quote_takes_the_options_of_later_releases_and_of_srun() {
    let cluster = shared();
    for line in ["--external", "--resources=power:2", "--mem-update=10@5", "srun --pty --x11 bash", "salloc --x11=all"]
    {
        assert_eq!(quote(&cluster, &format!("--json {line}")).exits(0).json()["cost"], 1.0, "{line}");
    }
}

#[test]
fn quote_reads_more_named_nodes_than_are_asked_for_as_slurm_does() {
    let (cluster, options) = (shared(), "-N1 -w plain[1-8] --exclusive -t 60");
    if cluster.release() >= 2302 {
        assert_price(&cluster, options, 32.0);
        assert_eq!(allocation(&cluster, options).count("node"), 1.0);
    } else {
        assert_ne!(cluster.sbatch(options).code, 0);
        quote(&cluster, options).exits(1).says("names more nodes than");
    }
}

#[test]
fn quote_refuses_what_slurm_refuses_after_the_hook() {
    let cluster = shared();
    let cases = [
        ("-q nonesuch", "there is no QOS called nonesuch"),
        ("-q closed", "user1 may not use QOS closed in account rich"),
        ("--reservation=nonesuch", "there is no reservation called nonesuch"),
        ("-C nonesuch", "no node has the feature nonesuch"),
        ("-x plain9", "--exclude names a node that does not exist"),
        ("-p a100 --gpus=1 --comment='add a type'", "gpu both with a type and without one"),
    ];
    for (options, cause) in cases {
        assert_ne!(cluster.sbatch(&format!("-H -t 5 {options}")).code, 0, "{options}");
        quote(&cluster, &format!("-t 5 {options}")).exits(1).says(cause);
    }
    quote(&cluster, "-t 5").exits(0).says("what quote does not know");
}

/// The nodes here are real, since a node that never registers might hide its GPUs.
#[test]
fn select_linear_is_priced_without_the_gpus_that_it_does_not_record() {
    let tables = "[partition.'*']\nrate = 'cpus + 10 * gpus'\n[[rule]]\nwarn = 'seen: {gpus} GPUs'\n";
    let grants = grant("a", "default", 1000.0) + &grant("poor", "default", 0.001);
    let conf = format!("{ALL_ROLES}SelectType=select/linear\nSelectTypeParameters=CR_Memory");
    let setup = Setup { conf: &conf, accounts: "a,poor", ..Setup::default() };
    let (cluster, options) =
        (Cluster::start_with(&policy("", &(grants + tables)), &setup), "-p booster --gres=gpu:2 -t 60");
    let got = allocation(&cluster, options);
    assert_price(&cluster, options, got.count("cpu") + 10.0 * got.count("gres/gpu"));
    cluster.sbatch(options).exits(0).says("seen: 4 GPUs");
}
