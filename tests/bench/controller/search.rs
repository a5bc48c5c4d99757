//! Jobs on several nodes of many kinds, whose dearest placement takes the longest to find.

use super::rig::{MIXED_TARIFF, Rig, policy_with};
use super::timed;
use crate::measure::{Target, quantile, report, seconds};
use crate::support::cluster::Setup;

/// The sockets, the cores of each and their threads.
const KINDS: [[u32; 3]; 6] = [[2, 16, 2], [4, 8, 1], [2, 8, 2], [2, 32, 1], [2, 24, 1], [2, 12, 2]];
const PARTITIONS: [(&str, &str); 3] = [
    ("mixed", "Default=YES"),
    ("spread", "LLN=YES DefCpuPerGPU=2 DefMemPerGPU=1000"),
    ("whole", "OverSubscribe=EXCLUSIVE DefCpuPerGPU=4"),
];
const REQUESTS: [(&str, &str); 3] = [
    ("two GPU nodes of six kinds", "-N2 --gres=gpu:1"),
    ("eight of them", "-N8 -n32 --gres=gpu:2"),
    ("a request that uses up the search", "-p mixed,spread,whole -N2-8 -n32 --gpus=8 -C [kind0*1&kind1*1]"),
];

/// The lines of slurm.conf and of gres.conf. Each node has two GPUs on each of its first two sockets.
fn nodes_and_gres() -> (String, String) {
    let (mut nodes, mut gres) = (String::new(), String::new());
    for (at, [sockets, cores, threads]) in KINDS.into_iter().enumerate() {
        let (names, model) = (format!("NodeName=k{at}n[1-20]"), ["a100", "l40s"][at % 2]);
        nodes += &format!(
            "{names} NodeAddr=127.0.0.1 Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={threads} \
             RealMemory=256000 Gres=gpu:{model}:4 Features=kind{at} State=CLOUD\n"
        );
        for (files, first) in [("0-1", 0), ("2-3", cores)] {
            gres += &format!("{names} Name=gpu Type={model} File=GPUS[{files}] Cores={first}-{}\n", first + cores - 1);
        }
    }
    for (name, settings) in PARTITIONS {
        nodes += &format!("PartitionName={name} Nodes=ALL MaxTime=600 {settings}\n");
    }
    (nodes, gres)
}

pub fn run() {
    const JOBS: usize = 20;
    let (nodes, gres) = nodes_and_gres();
    let tariffs: String = PARTITIONS.iter().map(|(name, _)| MIXED_TARIFF.replace("mixed", name)).collect();
    let start = |policy: &str, plugin: &str| {
        let power = "ResumeProgram=/bin/true\nSuspendProgram=/bin/true\nSuspendTime=36000";
        let conf = &format!("{}\n{power}", timed(plugin));
        Rig::start_on(&Setup { conf, nodes: &nodes, gres: &gres, ..Setup::default() }, policy, "")
    };
    let (ours, bare) = (start(&policy_with(2000, &tariffs), "bursar,"), start("", ""));
    for (work, options) in REQUESTS {
        let line = format!("sbatch -A p1 -t 60 --begin=now+7days {options} --wrap true");
        let submit = |rig: &Rig| (0..JOBS).for_each(|_| _ = rig.0.run("user1", &line).ok());
        let round = |_| {
            submit(&ours);
            (quantile(&ours.laps("stopwatch"), 0.5) / 1e3, seconds(|| submit(&bare)) * 1e3 / JOBS as f64)
        };
        let rounds: Vec<(f64, f64)> = (0..5).map(round).collect();
        report(&format!("job_submit of {work} against a whole sbatch with no filter"), "ms", &rounds, Target::None);
    }
}
