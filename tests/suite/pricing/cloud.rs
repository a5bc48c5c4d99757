//! A real controller whose nodes are in the cloud and never boot. It allocates jobs on any hardware, and runs nothing.

use std::collections::HashMap;

use crate::support::cluster::{ALL_ROLES, Cluster};
use crate::support::eventually;

/// The node of the job called `last`, which has the lowest priority.
pub const LAST_JOB: &str = "NodeName=last State=CLOUD NodeAddr=127.0.0.1 RealMemory=1000\n\
                        PartitionName=last Nodes=last PriorityTier=0 DefMemPerCPU=1 MaxMemPerCPU=1000 Default=YES\n";

/// Lines of slurm.conf. Each node also needs `State=CLOUD`.
pub fn conf(settings: &str) -> String {
    // Slurm does not start with both shards and select/linear.
    let gres_types = if settings.contains("select/linear") { "gpu" } else { "gpu,shard" };
    format!(
        "{ALL_ROLES}ResumeProgram=/bin/true\nSuspendProgram=/bin/true\nSuspendTime=36000\nResumeTimeout=36000\nResumeRate=0\n\
         AccountingStorageEnforce=associations,limits,qos,nojobs\n\
         GresTypes={gres_types}\nAccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:l40s,gres/shard\n\
         SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1,default_queue_depth=1000\n\
         {settings}"
    )
}

/// What Slurm gave a job.
#[derive(Clone, Debug)]
pub struct Allocation {
    pub partition: String,
    pub qos: String,
    /// `None` is no limit.
    pub minutes: Option<f64>,
    pub tres: String,
}

impl Allocation {
    /// One figure of AllocTRES. Memory is in megabytes.
    pub fn count(&self, name: &str) -> f64 {
        let value = self.tres.split(',').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')).unwrap_or("0");
        let digits = value.trim_end_matches(['M', 'G', 'T']);
        let scale = match &value[digits.len()..] {
            "G" => 1024.0,
            "T" => 1024.0 * 1024.0,
            _ => 1.0,
        };
        digits.parse::<f64>().unwrap() * scale
    }
}

/// squeue writes a limit as `[[DAYS-]HOURS:]MINUTES:SECONDS`.
fn minutes(limit: &str) -> Option<f64> {
    let parts = limit.rsplit(['-', ':']).skip(1).zip([1.0, 60.0, 1440.0]);
    // The backfill scheduler writes a year for no limit.
    (limit != "UNLIMITED" && limit != "365-00:00:00")
        .then(|| parts.map(|(part, unit)| part.parse::<f64>().unwrap() * unit).sum())
}

/// The jobs that have nodes, by name.
pub fn allocations(cluster: &Cluster) -> HashMap<String, Allocation> {
    let rows = cluster.root("squeue -h -t CF,R -O Name:|,Partition:|,QOS:|,TimeLimit:|,tres-alloc:|");
    let read = |row: &str| {
        let [name, partition, qos, limit, tres, ..] = row.split('|').collect::<Vec<_>>()[..] else {
            panic!("squeue printed {row}")
        };
        let (partition, qos, tres) = (partition.into(), qos.into(), tres.into());
        (name.into(), Allocation { partition, qos, minutes: minutes(limit), tres })
    };
    rows.lines().map(read).collect()
}

/// Once the job called `last` has its node, the scheduler has tried all the others.
pub fn allocations_after_last_job(cluster: &Cluster) -> HashMap<String, Allocation> {
    eventually(|| Some(allocations(cluster)).filter(|all| all.contains_key("last")).ok_or("the last job".into()))
}

/// The figure in "it may cost 1,234.5 core-hours".
pub fn cost_in(message: &str) -> Option<f64> {
    message.split_once("may cost ")?.1.split(' ').next()?.replace(',', "").parse().ok()
}

/// slurmctld 24.11.7 crashes in its own code on `--spread-job` with `--gpus`.
pub fn survives_spread_jobs(release: u32) -> bool {
    release != 2411
}
