//! Why no placement at all could hold a job.
//!
//! These bounds are generous on purpose. They leave out threads, sockets and the rest that releases treat differently,
//! so that what Slurm would run is never refused.

use super::SizingContext;
use super::demand::{Demand, Memory, given_per_gpu};
use crate::job::{Count, Grain, GresCounts, NodeShape, Resources, Text};

#[derive(Clone, Debug, PartialEq)]
pub enum Unfit {
    /// The least that each of the job's nodes must give, which no node has.
    Node(Resources),
    /// The job needs more nodes than `--nodes` lets it have.
    Packing {
        needed: u64,
        asked: u64,
    },
    TooManyNodes {
        needed: u64,
        limit: u64,
    },
    TooFewNodes {
        asked: u64,
        limit: u64,
    },
    /// The partition has too few nodes that could serve.
    Capacity {
        needed: u64,
        suitable: u64,
    },
    /// The nodes that could serve have too few CPUs between them.
    Cpus {
        needed: u64,
        all: u64,
    },
}

/// The partition's limits on the number of nodes, which hold whatever nodes it has.
pub fn node_limits(demand: &Demand<'_>, context: &SizingContext<'_>, needed: u64) -> Option<Unfit> {
    let partition = demand.partition;
    match (demand.max_nodes, partition.max_nodes) {
        (_, Some(limit)) if needed > limit && !context.lifts_max_nodes => Some(Unfit::TooManyNodes { needed, limit }),
        (Some(asked), _) if asked < partition.min_nodes && !context.lifts_min_nodes => {
            Some(Unfit::TooFewNodes { asked, limit: partition.min_nodes })
        }
        _ => None,
    }
}

pub fn unfit(demand: &Demand<'_>, context: &SizingContext<'_>) -> Option<Unfit> {
    let (partition, least) = (demand.partition, least_per_node(demand));
    let fewest = demand.fewest_nodes;
    if partition.may_grow || partition.shapes.is_empty() {
        return node_limits(demand, context, fewest);
    }
    let all_cpus = |shape: &NodeShape| shape.cpus + shape.specialised_cpus;
    let cpus = |shape: &NodeShape| all_cpus(shape).min(partition.max_cpus_per_node.unwrap_or(u64::MAX));
    // Slurm may start a job whose --mincpus is above `MaxCPUsPerNode`.
    let asked_cpus = demand.job.own_min_cpus().unwrap_or(1);
    let can_serve = |shape: &&NodeShape| {
        cpus(shape) >= least.cpus
            && all_cpus(shape) >= asked_cpus
            && shape.memory_mb >= least.memory_mb
            && least.gres.iter().all(|(name, count)| shape.gres.could_give(name) >= count)
    };
    let suitable = || partition.shapes.iter().filter(can_serve);
    let most = |figure: &dyn Fn(&NodeShape) -> u64| suitable().map(figure).max().unwrap_or(0).max(1);
    let count = suitable().map(|shape| shape.count).fold(0, u64::saturating_add);
    if count == 0 {
        return Some(Unfit::Node(Resources { cpus: least.cpus.max(asked_cpus), ..least }));
    }

    let tasks = demand.tasks.unwrap_or(0);
    let task_cpus = if demand.overcommits { 0 } else { tasks.saturating_mul(cpus_per_task(demand)) };
    let needed_cpus = task_cpus.max(gpu_cpus(demand, least.gpus().saturating_mul(fewest)));
    let mut needed = fewest.max(needed_cpus.div_ceil(most(&cpus)));
    if !demand.overcommits {
        needed = needed.max(tasks.div_ceil(most(&|shape| cpus(shape) / cpus_per_task(demand))));
    }
    if let Some(each) = demand.job[Count::MemoryPerCpu].filter(|_| !partition.ignores_memory) {
        needed = needed.max(each.saturating_mul(needed_cpus).div_ceil(most(&|shape| shape.memory_mb)));
    }
    // Slurm may start such a job on fewer nodes than hold it.
    let is_short_of_cpus = partition.grain == Grain::Node && demand.job.flag(Count::Contiguous);
    let mut to_pack = if is_short_of_cpus { fewest } else { needed };
    for gres in &demand.gres {
        let nodes = gres.per_job.div_ceil(most(&|shape| shape.gres.could_give(&gres.name)));
        needed = needed.max(nodes);
        if !suitable().any(|shape| demand.may_be_short_of(gres, shape)) {
            to_pack = to_pack.max(nodes);
        }
    }
    let all = suitable().map(|shape| cpus(shape).saturating_mul(shape.count)).fold(0, u64::saturating_add);
    node_limits(demand, context, to_pack).or(match demand.given(Count::MaxNodes) {
        _ if needed > count => Some(Unfit::Capacity { needed, suitable: count }),
        Some(asked) if to_pack > asked => Some(Unfit::Packing { needed, asked }),
        _ if needed_cpus > all => Some(Unfit::Cpus { needed: needed_cpus, all }),
        _ => None,
    })
}

fn cpus_per_task(demand: &Demand<'_>) -> u64 {
    demand.given(Count::CpusPerTask).unwrap_or(1)
}

fn gpu_cpus(demand: &Demand<'_>, gpus: u64) -> u64 {
    gpus.saturating_mul(given_per_gpu(demand.job, Text::CpusPerGres).unwrap_or(0))
}

fn least_per_node(demand: &Demand<'_>) -> Resources {
    // Beside fewer --ntasks, --ntasks-per-node is only a maximum.
    let tasks = demand.tasks_per_node.filter(|each| demand.tasks >= Some(*each)).unwrap_or(1);
    let mut gres = GresCounts::default();
    for asked in &demand.gres {
        gres.raise(&asked.name, asked.per_node.max(asked.per_socket).max(asked.per_task.saturating_mul(tasks)).max(1));
    }
    let task_cpus = if demand.overcommits { 1 } else { tasks.saturating_mul(cpus_per_task(demand)) };
    let gpus = gres.count("gpu");
    let cpus = task_cpus.max(gpu_cpus(demand, gpus));
    let memory_mb = match demand.memory {
        _ if demand.partition.ignores_memory => 0,
        _ if demand.mb_per_gpu > 0 && !demand.gives_memory() => demand.mb_per_gpu.saturating_mul(gpus),
        Memory::PerNode(megabytes) => megabytes,
        Memory::PerCpu(each) => demand.job[Count::MemoryPerCpu].unwrap_or(each).saturating_mul(task_cpus),
        Memory::WholeNode => 0,
    };
    Resources { nodes: 1, cpus, memory_mb, gres }
}
