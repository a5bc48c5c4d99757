//! Requests in the corners of Slurm's scheduler, which the generator once found to be priced wrongly or refused.
//! Each has nodes and partitions of its own, and the figure that a real controller gave.

use std::fmt::Write;

use super::cloud::{self, LAST_JOB};
use crate::support::built::slurm_release;
use crate::support::cluster::{Cluster, Setup};
use crate::support::{grant, policy};

/// The price of an hour. Every job here is for one hour.
const RATE: &str =
    "[partition.'*']\nrate = 'cpus + memory / 1000M + 100 * gpus + 100 * gres(\"shard\") + 1000 * nodes'\n";

struct Corner {
    name: &'static str,
    /// The release on which Slurm gave `got`. On any other, the price need only cover what the job gets.
    release: u32,
    /// There are four nodes with this hardware. A second line gives four more, without GPUs.
    hardware: &'static str,
    /// The settings of each of the job's partitions.
    partitions: &'static [&'static str],
    options: &'static str,
    /// The job's CPUs, megabytes, GPUs or shards, and nodes.
    got: [u32; 4],
    /// The price is a bound, and may be higher than the cost of `got`.
    is_upper_bound: bool,
}

const TWO_SOCKETS: &str = "CPUs=16 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4,shard:16";
const FOUR_THREADS: &str = "CPUs=64 Sockets=2 CoresPerSocket=8 ThreadsPerCore=4 RealMemory=64000 Gres=gpu:a100:4";
const FOUR_SOCKETS: &str = "CPUs=48 Sockets=4 CoresPerSocket=6 ThreadsPerCore=2 RealMemory=96000 Gres=gpu:a100:4";
/// gres.conf binds two of these GPUs to each socket.
const BOUND: &str = "CPUs=16 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:l40s:4";
const UNTYPED: &str = "CPUs=16 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:4";

const BY_CORE: &[Corner] = &[
    Corner {
        name: "a plane with CPUs for each GPU takes a second node",
        release: 2205,
        hardware: TWO_SOCKETS,
        partitions: &["LLN=YES"],
        options: "-n8 -m plane=2 --gpus=1 --cpus-per-gpu=6 --mem=3000",
        got: [8, 6000, 1, 2],
        is_upper_bound: true,
    },
    Corner {
        name: "a plane with GPUs takes cores of every socket",
        release: 2205,
        hardware: FOUR_SOCKETS,
        partitions: &["SelectTypeParameters=CR_Socket_Memory"],
        options: "-N1 -n11 -m plane=2 --gres=gpu:4 --mem=1000",
        got: [48, 1000, 4, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "CPUs that are added for memory bring more GPUs for each task",
        release: 2205,
        hardware: TWO_SOCKETS,
        partitions: &["MaxMemPerCPU=2000"],
        options: "-n1 -c2 --gpus-per-task=1 --mem=8000",
        got: [2, 8000, 2, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "an odd task with shards and two tasks to a core takes another node",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &[""],
        options: "-n7 --ntasks-per-core=2 --gres=shard:1 --mem=1000",
        got: [7, 2000, 2, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "the DefMemPerGPU of one partition takes the default memory from the next",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &["DefMemPerGPU=4000 MaxCPUsPerNode=2 PriorityTier=2", "DefMemPerCPU=500"],
        options: "-N1 -c4 --gres=gpu:2",
        got: [4, 64_000, 2, 1],
        is_upper_bound: true,
    },
    Corner {
        name: "a job on one node starts with fewer GPUs than it asks for",
        release: 2605,
        hardware: UNTYPED,
        partitions: &[""],
        options: "-N1 --gpus=8 --mem=1000",
        got: [1, 1000, 4, 1],
        is_upper_bound: true,
    },
    Corner {
        name: "so does a job that MaxNodes keeps to one node",
        release: 2605,
        hardware: UNTYPED,
        partitions: &["MaxNodes=1"],
        options: "--gpus=8 --mem=1000",
        got: [1, 1000, 4, 1],
        is_upper_bound: true,
    },
    Corner {
        name: "a QOS lifts MaxNodes for a job whose tasks need more of the dearer nodes",
        release: 2605,
        hardware: "CPUs=64 Sockets=2 CoresPerSocket=32 RealMemory=64000 Weight=9\nCPUs=16 Sockets=2 CoresPerSocket=8 RealMemory=64000",
        partitions: &["MaxNodes=2"],
        options: "-n60 --qos=wide --mem=1000",
        got: [60, 4000, 0, 4],
        is_upper_bound: false,
    },
    Corner {
        name: "enforced binding keeps the cores of more tasks than the job has",
        release: 2411,
        hardware: BOUND,
        partitions: &[""],
        options: "-n1 -c2 --ntasks-per-socket=1 --gres=gpu:3 --gres-flags=enforce-binding --mem=1000",
        got: [4, 1000, 3, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "fewer tasks than --ntasks-per-node get only their own CPUs",
        release: 2411,
        hardware: TWO_SOCKETS,
        partitions: &[""],
        options: "-n4 --ntasks-per-node=7 --mem=1000",
        got: [4, 1000, 0, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "a node without a task keeps all its sockets",
        release: 2205,
        hardware: TWO_SOCKETS,
        partitions: &["MinNodes=3 SelectTypeParameters=CR_Socket_Memory"],
        options: "-n1 --overcommit -m block:block --mem=1000",
        got: [40, 3000, 0, 3],
        is_upper_bound: false,
    },
    Corner {
        name: "enforced binding needs no core of a socket that has only specialised ones",
        release: 2205,
        hardware: "CPUs=12 Sockets=12 CoresPerSocket=1 RealMemory=24000 CpuSpecList=0 Gres=gpu:a100:4\nCPUs=8 RealMemory=8000",
        partitions: &[""],
        options: "--exclusive -n4 --ntasks-per-node=2 --gpus-per-task=2 --gres-flags=enforce-binding --mem=1000",
        got: [22, 2000, 8, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "a node gives GPUs to more tasks than DefMemPerGPU has memory for",
        release: 2205,
        hardware: TWO_SOCKETS,
        partitions: &["MaxMemPerCPU=2000 DefMemPerGPU=32000"],
        options: "-n4 --gpus-per-task=1 --mem=6000",
        got: [6, 12_000, 6, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "enforced binding takes a core of each socket",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &[""],
        options: "-n1 --gres=gpu:2 --gres-flags=enforce-binding --mem=1000",
        got: [2, 1000, 2, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "GPUs for each socket go by the sockets that the job uses",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &[""],
        options: "-c1 --gpus-per-socket=1 --sockets-per-node=2 --mem=1000",
        got: [1, 1000, 1, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "a spread job with GPUs takes every node",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &[""],
        options: "--spread-job --gpus=4 --mem=1000",
        got: [4, 4000, 4, 4],
        is_upper_bound: false,
    },
    Corner {
        name: "MinNodes multiplies the tasks for each GPU",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &["MinNodes=2"],
        options: "-c1 --gres=gpu:4 --ntasks-per-gpu=2 --mem=1000",
        got: [16, 2000, 8, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "a QOS lifts MinNodes",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &["MinNodes=2"],
        options: "-q wide -c6 --mem=1000",
        got: [6, 1000, 0, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "a contiguous list of nodes is not filled up",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &[""],
        options: "-w NODE1,NODE3 --contiguous -c3 --mem=1000",
        got: [6, 2000, 0, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "MinNodes takes a job beyond the nodes that its GPUs for each task need",
        release: 2205,
        hardware: "CPUs=14 Sockets=1 CoresPerSocket=14 RealMemory=64000 Gres=gpu:4",
        partitions: &["MinNodes=2"],
        options: "-n3 --gpus-per-task=1 --gres=gpu:2 --mem=1000",
        got: [4, 2000, 4, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "each node of a spread job gives all the GPUs that the job asks for",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &[""],
        options: "--spread-job --gpus=2 --mem=1000",
        got: [4, 4000, 8, 4],
        is_upper_bound: false,
    },
    Corner {
        name: "a plane leaves a node without tasks, and the job has all its sockets",
        release: 2205,
        hardware: "CPUs=16 Sockets=4 CoresPerSocket=4 RealMemory=64000",
        partitions: &["SelectTypeParameters=CR_Socket_Memory"],
        options: "-N1-4 -n4 -m plane=2 --mem=1000",
        got: [28, 4000, 0, 4],
        is_upper_bound: false,
    },
    Corner {
        name: "a job with far more nodes than GPUs gets all their GPUs",
        release: 2205,
        hardware: UNTYPED,
        partitions: &["DefCpuPerGPU=16"],
        options: "-n64 --gpus=1 --mem=1000",
        got: [64, 4000, 16, 4],
        is_upper_bound: false,
    },
    Corner {
        name: "a job with GPUs for the whole job ignores the nodes that its tasks need",
        release: 2205,
        hardware: FOUR_SOCKETS,
        partitions: &["MaxNodes=3 DefCpuPerGPU=4"],
        options: "-n7 --ntasks-per-node=2 --gpus=4 --mem=1000",
        got: [10, 1000, 4, 1],
        is_upper_bound: true,
    },
    Corner {
        name: "of two counts of GPUs for each node, the higher gives the tasks",
        release: 2205,
        hardware: FOUR_THREADS,
        partitions: &[""],
        options: "-n1 --gpus-per-node=a100:4 --gres=gpu:a100:2 --ntasks-per-gpu=2 --mem=1000",
        got: [8, 1000, 2, 1],
        is_upper_bound: true,
    },
    Corner {
        name: "enforced binding leaves one task the GPUs of one socket on each node",
        release: 2205,
        hardware: BOUND,
        partitions: &[""],
        options: "--gpus=3 --gres-flags=enforce-binding --mem=1000",
        got: [2, 2000, 3, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "DefCpuPerGPU does not widen tasks whose CPUs follow from their GPUs",
        release: 2205,
        hardware: TWO_SOCKETS,
        partitions: &["DefCpuPerGPU=4"],
        options: "-n2 --gpus-per-task=1 --cpus-per-gpu=1 --mem=1000",
        got: [2, 1000, 2, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "memory for each GPU goes by more tasks than the node has GPUs for",
        release: 2205,
        hardware: "CPUs=48 Sockets=2 CoresPerSocket=6 ThreadsPerCore=4 RealMemory=960000 Gres=gpu:4",
        partitions: &["MaxMemPerCPU=20000"],
        options: "-N3 -n3 --gpus-per-task=2 --mem-per-gpu=100000",
        got: [12, 2_400_000, 0, 3],
        is_upper_bound: true,
    },
    Corner {
        name: "the nodes of a count in a constraint give the GPUs of one task each",
        release: 2205,
        hardware: "CPUs=16 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4 Features=big",
        partitions: &["SelectTypeParameters=CR_Socket_Memory"],
        options: "-n4 --gpus-per-task=2 --constraint=big*1 --mem=1000",
        got: [32, 3000, 8, 3],
        is_upper_bound: false,
    },
    Corner {
        name: "the nodes of a count in a constraint give all their GPUs where cores are allocated",
        release: 2205,
        hardware: "CPUs=16 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4 Features=new",
        partitions: &[""],
        options: "-n7 -c2 --gpus-per-task=1 --constraint=new*2 --mem=1000",
        got: [14, 2000, 7, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "the nodes of each count in a constraint have the GPUs of all the tasks",
        release: 2205,
        hardware: "CPUs=16 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4 Features=east,fast",
        partitions: &["OverSubscribe=EXCLUSIVE"],
        options: "-n5 --gpus-per-task=1 --constraint=[east*1&fast*1] --mem=1000",
        got: [64, 4000, 16, 4],
        is_upper_bound: false,
    },
    Corner {
        name: "the nodes of each count in a constraint have the GPUs of the whole job",
        release: 2605,
        hardware: "CPUs=16 Sockets=2 CoresPerSocket=8 RealMemory=64000 Gres=gpu:a100:4 Features=west,slow",
        partitions: &["SelectTypeParameters=CR_Socket_Memory"],
        options: "--gpus=8 -c6 --constraint=[west*1&slow*1] --mem=1000",
        got: [32, 4000, 8, 4],
        is_upper_bound: true,
    },
    Corner {
        name: "the nodes of a count in a constraint share the job's CPUs",
        release: 2205,
        hardware: "CPUs=56 Sockets=2 CoresPerSocket=14 ThreadsPerCore=2 RealMemory=112000 Gres=gpu:a100:4 Features=wide",
        partitions: &["SelectTypeParameters=CR_Socket_Memory DefCpuPerGPU=1"],
        options: "--ntasks-per-socket=1 --gpus-per-node=3 --constraint=wide*2 --mem=1000",
        got: [112, 2000, 6, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "the later nodes of an overcommitted spread job give all their GPUs",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &[""],
        options: "--spread-job --overcommit --gpus=a100:1 --mem=1000",
        got: [4, 4000, 13, 4],
        is_upper_bound: false,
    },
    Corner {
        name: "with LLN, each node gives no more CPUs than the first",
        release: 2205,
        hardware: "CPUs=32 Sockets=2 CoresPerSocket=16 RealMemory=64000",
        partitions: &["SelectTypeParameters=CR_Socket_Memory LLN=YES MinNodes=2"],
        options: "-n3 -c6 --mem=1000",
        got: [48, 3000, 0, 3],
        is_upper_bound: false,
    },
    Corner {
        name: "with LLN, a node's cores for one GPU lie on two sockets",
        release: 2205,
        hardware: BOUND,
        partitions: &["SelectTypeParameters=CR_Socket_Memory LLN=YES"],
        options: "-N3 --ntasks-per-gpu=2 --cpus-per-gpu=3 --gres-flags=enforce-binding --mem=1000",
        got: [40, 3000, 3, 3],
        is_upper_bound: true,
    },
    Corner {
        name: "enforced binding leaves GPUs for each node on all their sockets",
        release: 2205,
        hardware: BOUND,
        partitions: &[""],
        options: "-N2 -n2 --gres=gpu:3 --gres-flags=enforce-binding --mem=1000",
        got: [4, 2000, 6, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "a named node that is last in the node table gets its tasks last",
        release: 2205,
        hardware: FOUR_THREADS,
        partitions: &[""],
        options: "-N1-3 --gres=gpu:3 --cpus-per-gpu=3 -w NODE4 --mem=1000",
        got: [36, 3000, 9, 3],
        is_upper_bound: false,
    },
    Corner {
        name: "a job whose --mincpus is above MaxCPUsPerNode starts",
        release: 2605,
        hardware: "CPUs=28 Sockets=2 CoresPerSocket=14 ThreadsPerCore=4 RealMemory=56000 Gres=gpu:4",
        partitions: &["MaxCPUsPerNode=6 LLN=YES"],
        options: "-N2 --spread-job -c6 --mincpus=10 --ntasks-per-core=1 --threads-per-core=1 --gpus=2 --mem=1000",
        got: [12, 2000, 2, 2],
        is_upper_bound: true,
    },
];

const BY_CPU: &[Corner] = &[
    Corner {
        name: "an overcommitted job with threads for each core gets a second CPU",
        release: 2205,
        hardware: FOUR_THREADS,
        partitions: &[""],
        options: "-N2 -n61 --overcommit --threads-per-core=4 --mem=1000",
        got: [4, 2000, 0, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "an overcommitted job without a number of tasks gets a second CPU",
        release: 2605,
        hardware: FOUR_THREADS,
        partitions: &[""],
        options: "--overcommit --threads-per-core=4 --mem=1000",
        got: [2, 1000, 0, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "DefCpuPerGPU widens the tasks of a job that has its own CPUs for each GPU",
        release: 2605,
        hardware: TWO_SOCKETS,
        partitions: &["DefCpuPerGPU=4"],
        options: "-n2 --gpus-per-task=a100:1 --cpus-per-gpu=2 --mem=1000",
        got: [8, 2000, 2, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "a job on one node keeps more CPUs than its GPUs bring",
        release: 2605,
        hardware: FOUR_THREADS,
        partitions: &["DefCpuPerGPU=4"],
        options: "-N1 --mincpus=16 --gres=gpu:1 --mem=1000",
        got: [16, 1000, 1, 1],
        is_upper_bound: false,
    },
    Corner {
        name: "the least loaded node is counted with the CPUs of a smaller one",
        release: 2605,
        hardware: "CPUs=28 Sockets=2 CoresPerSocket=14 RealMemory=56000\nCPUs=8 Sockets=2 CoresPerSocket=4 RealMemory=16000",
        partitions: &["LLN=YES"],
        options: "-n17 --mem=0",
        got: [17, 112_000, 0, 2],
        is_upper_bound: true,
    },
    Corner {
        name: "the nodes of a count in a constraint are taken as named nodes are",
        release: 2205,
        hardware: "CPUs=32 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=121600 Gres=gpu:l40s:4 Features=big",
        partitions: &["DefCpuPerGPU=3"],
        options: "--gpus=l40s:4 --mem-per-cpu=13000 --constraint=big*2 --ntasks-per-node=3",
        got: [11, 143_000, 4, 2],
        is_upper_bound: false,
    },
];

const LINEAR: &[Corner] = &[
    Corner {
        name: "a job starts with more tasks than its nodes may have",
        release: 2205,
        hardware: "CPUs=32 Sockets=2 CoresPerSocket=16 RealMemory=64000",
        partitions: &["MaxMemPerCPU=2000"],
        options: "-n38 --ntasks-per-node=3 --mem=24000",
        got: [128, 96_000, 0, 4],
        is_upper_bound: false,
    },
    Corner {
        name: "a contiguous job starts on too few nodes",
        release: 2605,
        hardware: "CPUs=12 Sockets=2 CoresPerSocket=6 RealMemory=24000",
        partitions: &[""],
        options: "-N1 --contiguous -n7 -c3 --mem=1000",
        got: [12, 1000, 0, 1],
        is_upper_bound: true,
    },
    Corner {
        name: "a node whose cores count as CPUs takes a job that asks for threads",
        release: 2605,
        hardware: "CPUs=32 Sockets=2 CoresPerSocket=16 ThreadsPerCore=4 RealMemory=256000\n\
                   CPUs=32 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=64000 Weight=5",
        partitions: &[""],
        options: "-N2 --threads-per-core=2 --mem=0",
        got: [64, 512_000, 0, 2],
        is_upper_bound: false,
    },
    Corner {
        name: "an overcommitted job has only the node that it names, whatever its tasks for each node",
        release: 2605,
        hardware: "CPUs=12 Sockets=2 CoresPerSocket=6 RealMemory=24000",
        partitions: &[""],
        options: "-n2 --ntasks-per-node=1 -c4 --overcommit -w NODE2 --mem=1000",
        got: [12, 1000, 0, 1],
        is_upper_bound: false,
    },
];

fn start(selection: &str, corners: &[&Corner]) -> Cluster {
    let (mut nodes, mut gres) = (LAST_JOB.to_owned(), String::new());
    for (at, corner) in corners.iter().enumerate() {
        let names = format!("c{at}n[1-4]");
        let kinds = [names.clone(), format!("c{at}s[1-4]")];
        for (names, hardware) in kinds.iter().zip(corner.hardware.lines()) {
            writeln!(nodes, "NodeName={names} State=CLOUD NodeAddr=127.0.0.1 {hardware}").unwrap();
        }
        let all = kinds[..corner.hardware.lines().count()].join(",");
        for (index, settings) in corner.partitions.iter().enumerate() {
            writeln!(nodes, "PartitionName=c{at}p{index} Nodes={all} {settings}").unwrap();
        }
        for (entry, line) in [
            ("gpu:a100", "gpu Type=a100 File=GPUS[0-3]"),
            ("gpu:l40s", "gpu Type=l40s File=GPUS[0-1] Cores=0-7"),
            ("gpu:l40s", "gpu Type=l40s File=GPUS[2-3] Cores=8-15"),
            ("gpu:4", "gpu File=GPUS[0-3]"),
            ("shard", "shard Count=16"),
        ] {
            if corner.hardware.contains(entry) {
                writeln!(gres, "NodeName={names} Name={line}").unwrap();
            }
        }
    }
    let setup = Setup {
        conf: &cloud::conf(selection),
        nodes: &nodes,
        gres: &gres,
        accounts: "rich,poor",
        accounting: &[
            "add qos wide Flags=PartitionMinNodes,PartitionMaxNodes",
            "modify cluster test set QOS=normal,wide DefaultQOS=normal",
        ],
        with_nodes: false,
    };
    let grants = grant("rich", "default", 1e9) + &grant("poor", "default", 0.001);
    let cluster = Cluster::start_with(&policy("", &(grants + RATE)), &setup);
    cluster.await_ledger();
    cluster
}

fn check(selection: &str, corners: &[Corner]) {
    let can_run =
        |corner: &&Corner| cloud::survives_spread_jobs(slurm_release()) || !corner.options.contains("--spread-job");
    let corners: &[&Corner] = &corners.iter().filter(can_run).collect::<Vec<&Corner>>();
    let cluster = start(selection, corners);
    let submit = |(at, corner): (usize, &&Corner)| {
        let partitions: Vec<String> = (0..corner.partitions.len()).map(|index| format!("c{at}p{index}")).collect();
        let own = corner.options.replace("NODE", &format!("c{at}n"));
        let options = format!("-J {at} -t 60 -p {} {own}", partitions.join(","));
        let price = cloud::cost_in(&cluster.sbatch(&format!("-A poor {options}")).err);
        (price, cluster.sbatch(&options).err)
    };
    let answers: Vec<(Option<f64>, String)> = corners.iter().enumerate().map(submit).collect();
    cluster.submit("-J last -t 1 --nice=1000000");
    let allocations = cloud::allocations_after_last_job(&cluster);

    let mut faults = Vec::new();
    for (at, (corner, (price, refusal))) in corners.iter().zip(answers).enumerate() {
        let is_seen_here = corner.release == cluster.release();
        let Some(got) = allocations.get(&at.to_string()) else {
            if is_seen_here {
                faults.push(format!("{}: it did not start. {refusal}", corner.name));
            }
            continue;
        };
        let figures =
            [got.count("cpu"), got.count("mem"), got.count("gres/gpu") + got.count("gres/shard"), got.count("node")];
        let cost = figures[0] + figures[1] / 1000.0 + 100.0 * figures[2] + 1000.0 * figures[3];
        let is_priced = if is_seen_here && !corner.is_upper_bound { price == Some(cost) } else { price >= Some(cost) };
        if !is_priced || (is_seen_here && figures != corner.got.map(f64::from)) {
            faults
                .push(format!("{}: it got {}, which costs {cost}, and the price is {price:?}", corner.name, got.tres));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn corners_of_allocation_by_core_are_priced_as_slurm_allocates_them() {
    check("SelectTypeParameters=CR_Core_Memory", BY_CORE);
}

#[test]
fn corners_of_allocation_by_cpu_are_priced_as_slurm_allocates_them() {
    check("SelectTypeParameters=CR_CPU_Memory", BY_CPU);
}

#[test]
fn corners_of_select_linear_are_priced_as_slurm_allocates_them() {
    check("SelectType=select/linear\nSelectTypeParameters=CR_Memory", LINEAR);
}
