//! The short way for the commonest jobs: tasks, CPUs, memory and perhaps GPUs, on a part of one node.
//!
//! It gives what the search would give, and keeps the hook quick.

use super::SizingContext;
use super::dearest::{Dearest, Price};
use super::demand::{Memory, given_per_gpu, memory};
use crate::job::{
    ANY_TASKS_PER_CORE, Count, Grain, NodeShape, Partition, Resources, Submission, Text, is_gres_of, spelling,
};

/// The counts that only the search understands.
const UNUSUAL: [Count; 12] = [
    Count::TasksPerNode,
    Count::TasksPerSocket,
    Count::TasksPerGpu,
    Count::ThreadsPerCore,
    Count::SocketsPerNode,
    Count::CoresPerSocket,
    Count::DiskPerNode,
    Count::PlaneSize,
    Count::Exclusive,
    Count::Overcommit,
    Count::Spread,
    Count::EnforcesBinding,
];

fn is_plain_job(job: &Submission<'_>) -> bool {
    job[Count::MinNodes].max(job[Count::MaxNodes]) <= Some(1)
        && job[Count::CoreSpec].or(job[Count::ThreadSpec]).is_none()
        && matches!(job[Count::TasksPerCore], None | Some(0 | ANY_TASKS_PER_CORE))
        && !UNUSUAL.iter().any(|field| job.flag(*field))
        && [Text::GresPerJob, Text::GresPerSocket, Text::GresPerTask].iter().all(|field| job[*field].is_none())
}

fn is_plain_partition(partition: &Partition) -> bool {
    matches!(partition.grain, Grain::Cpu | Grain::Core)
        && partition.min_nodes <= 1
        && partition.max_nodes != Some(0)
        && partition.max_cpus_per_node.or(partition.max_cpus_per_socket).is_none()
        && !(partition.exclusive || partition.one_task_per_core || partition.ignores_memory)
}

/// What the job needs of its one node, whatever kind that is.
struct Need {
    cpus: u64,
    memory: Memory,
    grain: Grain,
}

impl Need {
    fn of(job: &Submission<'_>, partition: &Partition) -> Option<Self> {
        let given = |field: Count| job[field].unwrap_or(0).max(1);
        let cpus_per_task = given(Count::CpusPerTask);
        let cpus = cpus_per_task.checked_mul(given(Count::Tasks))?;
        let (memory, most_per_cpu) = (memory(job, partition), partition.max_mb_per_cpu.unwrap_or(u64::MAX));
        let brings_no_cpus = match memory {
            Memory::PerCpu(each) => each <= most_per_cpu,
            Memory::PerNode(all) => all <= most_per_cpu.saturating_mul(cpus_per_task),
            Memory::WholeNode => partition.max_mb_per_cpu.is_none(),
        };
        let is_by_tasks =
            job[Count::MinCpus].is_none_or(|least| least == cpus) && given(Count::MinCpusPerNode) <= cpus_per_task;
        (brings_no_cpus && is_by_tasks).then_some(Self { cpus, memory, grain: partition.grain })
    }

    /// Adds the CPUs and the memory that come with GPUs.
    fn add_gpus(&mut self, gpus: u64, job: &Submission<'_>, partition: &Partition) -> Option<()> {
        let by_default = partition.default_cpus_per_gpu.filter(|_| !job.flag(Count::CpusPerTask));
        if let Some(each @ 1..) = given_per_gpu(job, Text::CpusPerGres).or(by_default) {
            // Releases share such CPUs out among several tasks, or among threads, in different ways.
            self.cpus = each.checked_mul(gpus).filter(|_| self.cpus == 1 && self.grain == Grain::Core)?;
        }
        if let Some(each @ 1..) = given_per_gpu(job, Text::MemoryPerGres).or(partition.default_mb_per_gpu) {
            let has_own = job[Count::MemoryPerNode].or(job[Count::MemoryPerCpu]).is_some();
            self.memory = Memory::PerNode(each.checked_mul(gpus).filter(|_| !has_own)?);
        }
        Some(())
    }

    /// `None` means that the job is near the limits of the node, where Slurm rounds in several ways.
    fn on(&self, shape: &NodeShape) -> Option<Resources> {
        let cpus =
            if self.grain == Grain::Core { self.cpus.checked_next_multiple_of(shape.threads())? } else { self.cpus };
        let with_spare = cpus.checked_add(shape.threads()).filter(|all| *all <= shape.cpus)?;
        let memory_mb = match self.memory {
            Memory::PerCpu(each) if each.checked_mul(with_spare)? <= shape.memory_mb => each * cpus,
            Memory::PerNode(all) if all <= shape.memory_mb => all,
            Memory::WholeNode => shape.memory_mb,
            _ => return None,
        };
        (shape.count > 0 && shape.specialised_by_socket.is_empty()).then(|| Resources {
            nodes: 1,
            cpus,
            memory_mb,
            ..Resources::default()
        })
    }
}

/// `None` means that the job needs the search.
pub fn totals(job: &Submission<'_>, context: &SizingContext<'_>, price: Price<'_>) -> Option<Resources> {
    let partition = context.partition;
    if !context.choice.is_open() || context.list.len() > 1 || !is_plain_partition(partition) || !is_plain_job(job) {
        return None;
    }
    let need = Need::of(job, partition)?;
    match (context.shapes, &job[Text::GresPerNode]) {
        ([shape], None) => need.on(shape),
        _ => on_dearest_kind(need, job, context, price),
    }
}

#[inline(never)]
fn on_dearest_kind(
    mut need: Need,
    job: &Submission<'_>,
    context: &SizingContext<'_>,
    price: Price<'_>,
) -> Option<Resources> {
    let mut entries = spelling::gres(job.text(Text::GresPerNode));
    let gpus = entries.next();
    if let Some((name, count)) = gpus {
        let is_folded = !name.bytes().any(|letter| letter.is_ascii_uppercase());
        if count == 0 || !is_gres_of(name, "gpu") || !is_folded || entries.next().is_some() {
            return None;
        }
        need.add_gpus(count, job, context.partition)?;
    }
    let mut dearest = Dearest::by(price);
    for shape in context.shapes {
        let Some((wanted, count)) = gpus else {
            dearest.consider(need.on(shape)?);
            continue;
        };
        let mut types = shape.gres.iter().filter(|(name, _)| is_gres_of(name, wanted));
        let only_type = types.next();
        if shape.nodes.is_empty() || types.next().is_some() {
            return None;
        }
        if let Some((name, _)) = only_type.filter(|(_, has)| *has >= count) {
            let mut resources = need.on(shape)?;
            // Slurm keeps the CPUs on the sockets of bound GPUs, so any one socket must be enough, with a core to spare.
            if shape.gpu_sockets() > 0 && resources.cpus + shape.threads() > shape.cpus / shape.socket_count() {
                return None;
            }
            // Older releases may keep too few cores for tasks that end within a core.
            if job[Count::CpusPerTask].is_some_and(|each| each > 1 && !each.is_multiple_of(shape.threads())) {
                return None;
            }
            resources.gres.add(name, count);
            dearest.consider(resources);
        }
    }
    dearest.resources
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Behaviour, GresCounts, Sizing};

    fn any_partition(random: &mut fastrand::Rng) -> Partition {
        let mut rarely = || random.u8(..12) == 0;
        let [exclusive, one_task_per_core, ignores_memory, allows_core_spec, has_limit] = [(); 5].map(|()| rarely());
        let shape = |first: u32| NodeShape {
            count: 2,
            cpus: 8 << random.u64(..4),
            threads_per_core: 1 << random.u64(..3),
            sockets: 2,
            memory_mb: 8000 << random.u64(..4),
            gres: GresCounts::parse(
                ["", "gpu:4", "gpu:a100:4", "gpu:l40s:2,shard:8", "gpu:a100:1,gpu:l40s:4"][random.usize(..5)],
            ),
            gpu_socket_mask: random.u64(..4),
            nodes: std::iter::once(first..first + 2).filter(|_| random.u8(..8) > 0).collect(),
            ..NodeShape::default()
        };
        let mut shapes: Vec<NodeShape> = [0, 2, 4].map(shape).into();
        shapes.truncate(random.usize(1..=3));
        Partition {
            grain: [Grain::Cpu, Grain::Core, Grain::Core, Grain::Socket, Grain::Node][random.usize(..5)],
            default_mb_per_cpu: Some(random.u64(..2000)),
            max_mb_per_cpu: random.bool().then(|| random.u64(..4000)),
            max_cpus_per_node: has_limit.then_some(6),
            default_cpus_per_gpu: (random.u8(..3) == 0).then(|| random.u64(..5)),
            default_mb_per_gpu: (random.u8(..3) == 0).then(|| random.u64(..9000)),
            takes_least_loaded: random.bool(),
            shapes,
            exclusive,
            one_task_per_core,
            ignores_memory,
            allows_core_spec,
            ..Partition::default()
        }
    }

    #[test]
    fn the_record_of_a_common_job_takes_the_short_way() {
        let shape = NodeShape { count: 1, cpus: 8, memory_mb: 8000, ..NodeShape::default() };
        let partition = Partition { grain: Grain::Core, shapes: vec![shape], ..Partition::default() };
        let context = SizingContext { partition: &partition, shapes: &partition.shapes, ..Default::default() };
        // These are the counts that 22.05 records for a job that asks for nothing.
        let mut job = Submission::default();
        for field in [Count::Submitted, Count::MinCpus, Count::MinCpusPerNode, Count::Requeue] {
            job[field] = Some(1);
        }
        job[Count::TasksPerCore] = Some(65_535);
        let got = totals(&job, &context, &|all| all.cpus.into()).unwrap();
        assert_eq!([got.nodes, got.cpus, got.memory_mb], [1, 1, 8000]);
    }

    #[test]
    fn the_short_way_gives_what_the_search_gives() {
        let (mut random, mut taken, mut taken_with_gpus) = (fastrand::Rng::with_seed(3), 0, 0);
        let price = |all: &Resources| i128::from(all.cpus + all.memory_mb / 1000 + 9 * all.gres.count("gpu:a100"));
        let oldest = serde_json::to_string(&Behaviour::LATEST).unwrap().replace("true", "false");
        let behaviours = [Behaviour::LATEST, serde_json::from_str(&oldest).unwrap()];
        for _ in 0..60_000 {
            let (partition, mut job) = (any_partition(&mut random), Submission::default());
            for &field in Count::ALL {
                let is_common = matches!(field, Count::Tasks | Count::CpusPerTask);
                let most = if matches!(field, Count::MemoryPerNode | Count::MemoryPerCpu) { 9000 } else { 8 };
                job[field] = (random.u8(..if is_common { 2 } else { 20 }) == 0).then(|| random.u64(..most));
            }
            if random.bool() {
                job[Count::Submitted] = Some(1);
                job[Count::TasksPerCore] = Some(ANY_TASKS_PER_CORE);
            }
            let gres = ["gpu", "gpu:2", "gpu:4", "gpu:a100:1", "gpu:L40S:2", "gpu:0", "shard:1", "gpu:1,gpu:3"];
            job[Text::GresPerNode] = gres.get(random.usize(..12)).map(|text| (*text).into());
            job[Text::CpusPerGres] = (random.u8(..6) == 0).then(|| format!("gpu:{}", random.u8(..5)).into());
            job[Text::MemoryPerGres] = (random.u8(..6) == 0).then(|| format!("gpu:{}", random.u16(..9000)).into());
            let behaviour = behaviours[random.usize(..2)];
            let context =
                SizingContext { partition: &partition, shapes: &partition.shapes, behaviour, ..Default::default() };
            if let Some(resources) = totals(&job, &context, &price) {
                let [short, long] = [Sizing::of, Sizing::search].map(|size| size(&job, &context, &price));
                assert_eq!(format!("{short:?}"), format!("{long:?}"), "{job:?} on {partition:?}");
                taken += 1;
                taken_with_gpus += resources.gpus().min(1);
            }
        }
        assert!(taken > 2000 && taken_with_gpus > 500, "{taken}, {taken_with_gpus}");
    }
}
