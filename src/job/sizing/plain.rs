//! The short way for the commonest job: tasks, CPUs and memory on a part of one node, where all nodes are alike.
//!
//! It gives what the search would give, and keeps the hook quick.

use super::SizingContext;
use super::demand::{Memory, memory};
use crate::job::{Count, Grain, Partition, Resources, Submission, Text};

/// The counts that only the search understands.
const UNUSUAL: [Count; 12] = [
    Count::TasksPerNode,
    Count::TasksPerSocket,
    Count::TasksPerCore,
    Count::TasksPerGpu,
    Count::ThreadsPerCore,
    Count::SocketsPerNode,
    Count::CoresPerSocket,
    Count::DiskPerNode,
    Count::PlaneSize,
    Count::Exclusive,
    Count::Overcommit,
    Count::Spread,
];

fn is_plain_job(job: &Submission<'_>) -> bool {
    job[Count::MinNodes].max(job[Count::MaxNodes]) <= Some(1)
        && job[Count::CoreSpec].or(job[Count::ThreadSpec]).is_none()
        && !UNUSUAL.iter().any(|field| job.flag(*field))
        && Text::GRES.iter().all(|field| job[*field].is_none())
}

fn is_plain_partition(partition: &Partition) -> bool {
    matches!(partition.grain, Grain::Cpu | Grain::Core)
        && partition.min_nodes <= 1
        && partition.max_nodes != Some(0)
        && partition.max_cpus_per_node.or(partition.max_cpus_per_socket).is_none()
        && !(partition.exclusive || partition.one_task_per_core || partition.ignores_memory)
}

/// `None` means that the job needs the search.
pub fn totals(job: &Submission<'_>, context: &SizingContext<'_>) -> Option<Resources> {
    let (partition, [shape]) = (context.partition, context.shapes) else { return None };
    let has_any_node = context.choice.is_open() && shape.count > 0 && shape.specialised_cores == 0;
    if !has_any_node || context.may_turn_exclusive || !is_plain_partition(partition) || !is_plain_job(job) {
        return None;
    }
    let given = |field: Count| job[field].unwrap_or(0).max(1);
    let cpus_per_task = given(Count::CpusPerTask);
    let used = cpus_per_task.checked_mul(given(Count::Tasks))?;
    if job[Count::MinCpus].is_some_and(|least| least != used) || given(Count::MinCpusPerNode) > cpus_per_task {
        return None;
    }
    let cpus = if partition.grain == Grain::Core { used.checked_next_multiple_of(shape.threads())? } else { used };
    // Slurm rounds in several ways near the limits of a node, so the job must leave a core and its memory.
    let with_spare = cpus.checked_add(shape.threads()).filter(|all| *all <= shape.cpus)?;
    let most_per_cpu = partition.max_mb_per_cpu.unwrap_or(u64::MAX);
    let memory_mb = match memory(job, partition) {
        Memory::PerCpu(each) if each <= most_per_cpu && each.checked_mul(with_spare)? <= shape.memory_mb => each * cpus,
        Memory::PerNode(all) if all <= most_per_cpu.saturating_mul(cpus_per_task).min(shape.memory_mb) => all,
        _ => return None,
    };
    Some(Resources { nodes: 1, cpus, memory_mb, ..Resources::default() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Behaviour, NodeShape, Sizing};

    fn any_partition(random: &mut fastrand::Rng) -> Partition {
        let mut rarely = || random.u8(..12) == 0;
        let [exclusive, one_task_per_core, ignores_memory, allows_core_spec, has_limit] = [(); 5].map(|()| rarely());
        let shape = NodeShape {
            count: 2,
            cpus: 8 << random.u64(..4),
            threads_per_core: 1 << random.u64(..3),
            sockets: 2,
            memory_mb: 8000 << random.u64(..4),
            nodes: std::iter::once(0..2).filter(|_| random.bool()).collect(),
            ..NodeShape::default()
        };
        Partition {
            grain: [Grain::Cpu, Grain::Core, Grain::Core, Grain::Socket, Grain::Node][random.usize(..5)],
            default_mb_per_cpu: Some(random.u64(..2000)),
            max_mb_per_cpu: random.bool().then(|| random.u64(..4000)),
            max_cpus_per_node: has_limit.then_some(6),
            shapes: vec![shape],
            exclusive,
            one_task_per_core,
            ignores_memory,
            allows_core_spec,
            ..Partition::default()
        }
    }

    #[test]
    fn the_short_way_gives_what_the_search_gives() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(3), 0);
        let oldest = serde_json::to_string(&Behaviour::LATEST).unwrap().replace("true", "false");
        let behaviours = [Behaviour::LATEST, serde_json::from_str(&oldest).unwrap()];
        for _ in 0..20_000 {
            let (partition, mut job) = (any_partition(&mut random), Submission::default());
            for &field in Count::ALL {
                let is_common = matches!(field, Count::Tasks | Count::CpusPerTask);
                let most = if matches!(field, Count::MemoryPerNode | Count::MemoryPerCpu) { 9000 } else { 8 };
                job[field] = (random.u8(..if is_common { 2 } else { 20 }) == 0).then(|| random.u64(..most));
            }
            let behaviour = behaviours[random.usize(..2)];
            let context =
                SizingContext { partition: &partition, shapes: &partition.shapes, behaviour, ..Default::default() };
            if totals(&job, &context).is_some() {
                let [short, long] = [Sizing::of, Sizing::search].map(|size| size(&job, &context, &|_| 0));
                assert_eq!(format!("{short:?}"), format!("{long:?}"), "{job:?} on {partition:?}");
                taken += 1;
            }
        }
        assert!(taken > 1000, "{taken}");
    }
}
