//! From the many ways to ask for CPUs, memory and GPUs to the totals that Slurm will allocate.

use super::{Count, Grain, GresCounts, NodeShape, Partition, Resources, Submission, Text, spelling};

/// A request's totals on one partition.
#[derive(Clone, Debug, Default)]
pub struct Sizing {
    pub resources: Resources,
    pub tasks: u64,
    /// Set only where no placement at all could hold the job.
    pub unfit: Option<Box<Unfit>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unfit {
    /// The least that each of its nodes must give, which no node has.
    Node(Resources),
    /// It needs more nodes than `--nodes` lets it have.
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
}

#[derive(Clone, Copy)]
enum Memory {
    PerNode(u64),
    PerCpu(u64),
    PerGpu(u64),
    WholeNode,
}

/// A request with the partition's defaults, in the terms that sizing needs.
struct Demand<'a> {
    job: &'a Submission<'a>,
    partition: &'a Partition,
    per_job: GresCounts,
    per_node: GresCounts,
    per_task: GresCounts,
    cpus_per_task: u64,
    cpus_per_gpu: u64,
    memory: Memory,
}

impl Sizing {
    /// The top of a node range, or without one the fewest nodes that fit.
    pub fn of(job: &Submission<'_>, partition: &Partition, lifts_node_limits: bool) -> Self {
        let demand = Demand::new(job, partition);
        let least = demand.least_per_node();
        let holds_least = |shape: &NodeShape| {
            shape.cpus >= least.cpus
                && shape.memory_mb >= least.memory_mb
                && least.gres.iter().all(|(name, count)| shape.gres.could_give(name) >= count)
                && demand.per_job.iter().all(|(name, count)| count == 0 || shape.gres.could_give(name) > 0)
        };
        let suitable = largest(partition.shapes.iter().filter(|shape| holds_least(shape)));
        let no_node_will_do = suitable.count == 0 && !partition.shapes.is_empty();
        let shape = if no_node_will_do { largest(partition.shapes.iter()) } else { suitable };

        let (min_nodes, max_nodes) =
            if lifts_node_limits { (0, None) } else { (partition.min_nodes, partition.max_nodes) };
        let asked = demand.count(Count::MaxNodes);
        let needed = demand.fewest_nodes(&shape);
        let unfit = match (asked, max_nodes) {
            _ if no_node_will_do => {
                let mut least = least;
                demand.per_job.iter().for_each(|(name, count)| least.gres.raise(name, count.min(1)));
                Some(Unfit::Node(least))
            }
            (Some(asked), _) if needed > asked => Some(Unfit::Packing { needed, asked }),
            (Some(asked), _) if asked < min_nodes => Some(Unfit::TooFewNodes { asked, limit: min_nodes }),
            (_, Some(limit)) if needed > limit => Some(Unfit::TooManyNodes { needed, limit }),
            _ if shape.count > 0 && needed > shape.count => Some(Unfit::Capacity { needed, suitable: shape.count }),
            _ => None,
        };

        let ceilings = [max_nodes, demand.count(Count::Tasks), (shape.count > 0).then_some(shape.count)];
        let top = ceilings.into_iter().flatten().fold(asked.unwrap_or(0), u64::min);
        let nodes = top.max(needed).max(min_nodes);
        let (resources, tasks) = demand.totals(nodes, &shape);
        Self { resources, tasks, unfit: unfit.map(Box::new) }
    }
}

/// One node with the most of everything: too generous to refuse wrongly, and the worst case for cost.
fn largest<'a>(shapes: impl Iterator<Item = &'a NodeShape>) -> NodeShape {
    let mut most = NodeShape::default();
    for shape in shapes {
        most.count = most.count.saturating_add(shape.count);
        most.cpus = most.cpus.max(shape.cpus);
        most.threads_per_core = most.threads_per_core.max(shape.threads_per_core);
        most.sockets = most.sockets.max(shape.sockets);
        most.memory_mb = most.memory_mb.max(shape.memory_mb);
        shape.gres.iter().for_each(|(name, count)| most.gres.raise(name, count));
    }
    most
}

/// How many nodes give `wanted`, at `each` a node. An unknown capacity, 0, limits nothing.
fn nodes_for(wanted: u64, each: u64) -> u64 {
    if each == 0 { 1 } else { wanted.div_ceil(each) }
}

impl<'a> Demand<'a> {
    fn new(job: &'a Submission<'a>, partition: &'a Partition) -> Self {
        let listed = |field: Text| job[field].as_deref().map(GresCounts::parse).unwrap_or_default();
        let per_gpu =
            |field: Text| job[field].as_deref().and_then(|list| spelling::gres(list).map(|(_, count)| count).max());
        let (per_job, mut per_node, per_task) =
            (listed(Text::GresPerJob), listed(Text::GresPerNode), listed(Text::GresPerTask));
        for (name, count) in listed(Text::GresPerSocket).iter() {
            per_node.raise(name, count.saturating_mul(job[Count::SocketsPerNode].unwrap_or(1)));
        }
        let has_gpus =
            job.flag(Count::TasksPerGpu) || [&per_job, &per_node, &per_task].iter().any(|gres| gres.count("gpu") > 0);
        let memory = match (job[Count::MemoryPerNode], job[Count::MemoryPerCpu]) {
            (Some(0), _) | (_, Some(0)) => Memory::WholeNode,
            (Some(megabytes), _) => Memory::PerNode(megabytes),
            (_, Some(megabytes)) => Memory::PerCpu(megabytes),
            (None, None) => {
                let for_gpus = per_gpu(Text::MemoryPerGres).or(partition.default_mb_per_gpu).filter(|_| has_gpus);
                (for_gpus.map(Memory::PerGpu))
                    .or(partition.default_mb_per_cpu.map(Memory::PerCpu))
                    .or(partition.default_mb_per_node.map(Memory::PerNode))
                    .unwrap_or(Memory::WholeNode)
            }
        };
        let default_cpus_per_gpu = partition.default_cpus_per_gpu.filter(|_| job[Count::CpusPerTask].is_none());
        Self {
            job,
            partition,
            per_job,
            per_node,
            per_task,
            cpus_per_task: job[Count::CpusPerTask].unwrap_or(1).max(1),
            cpus_per_gpu: per_gpu(Text::CpusPerGres).or(default_cpus_per_gpu).unwrap_or(0),
            memory: if partition.ignores_memory { Memory::PerNode(0) } else { memory },
        }
    }

    fn count(&self, field: Count) -> Option<u64> {
        self.job[field].filter(|count| *count > 0)
    }

    fn cpus_for(&self, tasks: u64, gpus: u64) -> u64 {
        let for_tasks = if self.job.flag(Count::Overcommit) { 1 } else { tasks.saturating_mul(self.cpus_per_task) };
        for_tasks.max(gpus.saturating_mul(self.cpus_per_gpu))
    }

    /// `whole_node` is what `--mem=0` stands for.
    fn memory_for(&self, nodes: u64, cpus: u64, gpus: u64, whole_node: u64) -> u64 {
        match self.memory {
            Memory::PerNode(megabytes) => megabytes.saturating_mul(nodes),
            Memory::PerCpu(megabytes) => megabytes.saturating_mul(cpus),
            Memory::PerGpu(megabytes) => megabytes.saturating_mul(gpus),
            Memory::WholeNode => whole_node.saturating_mul(nodes),
        }
    }

    fn least_per_node(&self) -> Resources {
        // Beside --ntasks, --ntasks-per-node is only a maximum.
        let tasks = self.count(Count::TasksPerNode).filter(|_| self.count(Count::Tasks).is_none()).unwrap_or(1);
        let mut gres = self.per_node.clone();
        self.per_task.iter().for_each(|(name, count)| gres.raise(name, count.saturating_mul(tasks)));
        let gpus = gres.count("gpu").max(self.per_job.count("gpu").min(1));
        let cpus = self.cpus_for(tasks, gpus).max(self.count(Count::MinCpusPerNode).unwrap_or(1));
        Resources { nodes: 1, cpus, memory_mb: self.memory_for(1, cpus, gpus, 0), gres }
    }

    /// The tasks, CPUs and generic resources that the job uses on `nodes` nodes.
    fn used(&self, nodes: u64) -> (u64, u64, GresCounts) {
        let mut gres = self.per_job.clone();
        self.per_node.iter().for_each(|(name, count)| gres.raise(name, count.saturating_mul(nodes)));
        let tasks = (self.count(Count::Tasks))
            .or_else(|| Some(self.count(Count::TasksPerNode)?.saturating_mul(nodes)))
            .or_else(|| Some(self.count(Count::TasksPerGpu)?.saturating_mul(gres.count("gpu"))))
            .or_else(|| gres.count("gpu").checked_div(self.per_task.count("gpu")))
            .unwrap_or(0)
            .max(nodes);
        self.per_task.iter().for_each(|(name, count)| gres.raise(name, count.saturating_mul(tasks)));
        if let Some(each) = self.count(Count::TasksPerGpu).filter(|_| gres.count("gpu") == 0) {
            gres.raise("gpu", tasks.div_ceil(each));
        }
        let floor = self.count(Count::MinCpusPerNode).unwrap_or(1).saturating_mul(nodes);
        let cpus = self.cpus_for(tasks, gres.count("gpu")).max(floor).max(self.count(Count::MinCpus).unwrap_or(1));
        (tasks, cpus, gres)
    }

    fn fewest_nodes(&self, shape: &NodeShape) -> u64 {
        let given = self.count(Count::MinNodes).unwrap_or(1);
        let (tasks, cpus, gres) = self.used(given);
        let mut tasks_each = if self.job.flag(Count::Overcommit) { 0 } else { shape.cpus / self.cpus_per_task };
        if let Some(most) = self.count(Count::TasksPerNode) {
            tasks_each = if tasks_each == 0 { most } else { most.min(tasks_each) };
        }
        let for_gres = gres.iter().map(|(name, count)| nodes_for(count, shape.gres.could_give(name)));
        let for_task_gres = self
            .per_task
            .iter()
            .map(|(name, count)| nodes_for(tasks, shape.gres.could_give(name).checked_div(count).unwrap_or(0)));
        let memory = self.memory_for(given, cpus, gres.count("gpu"), 0);
        let for_rest = [nodes_for(tasks, tasks_each), nodes_for(cpus, shape.cpus), nodes_for(memory, shape.memory_mb)];
        for_gres.chain(for_task_gres).chain(for_rest).fold(given, u64::max)
    }

    fn totals(&self, nodes: u64, shape: &NodeShape) -> (Resources, u64) {
        let (tasks, used_cpus, mut gres) = self.used(nodes);
        let threads = shape.threads_per_core.max(1);
        let spare_threads = match self.count(Count::ThreadsPerCore) {
            Some(used) => (threads / used).max(1),
            None if self.partition.one_task_per_core && self.cpus_per_task == 1 => threads,
            None => 1,
        };
        let mut cpus = used_cpus.saturating_mul(spare_threads);
        if let Some(most) = self.partition.max_mb_per_cpu {
            // Slurm adds CPUs until the memory for each is within the limit.
            cpus = cpus.max(nodes_for(self.memory_for(nodes, used_cpus, gres.count("gpu"), 0), most));
        }
        let grain = match if self.job.flag(Count::Exclusive) { Grain::Node } else { self.partition.grain } {
            Grain::Cpu => 1,
            Grain::Core => threads,
            Grain::Socket => shape.cpus / shape.sockets.max(1),
            Grain::Node => {
                shape.gres.iter().for_each(|(name, count)| gres.raise(name, count.saturating_mul(nodes)));
                shape.cpus
            }
        }
        .max(1);
        let grains = cpus.div_ceil(grain).max((cpus / nodes).div_ceil(grain).saturating_mul(nodes));
        let allocated = grains.saturating_mul(grain);
        let with_memory = match self.memory {
            Memory::PerCpu(each) if self.partition.max_mb_per_cpu.is_some_and(|most| each > most) => used_cpus,
            _ if self.count(Count::ThreadsPerCore).is_some() => allocated / spare_threads,
            _ => allocated,
        };
        let mut memory_mb = self.memory_for(nodes, with_memory, gres.count("gpu"), shape.memory_mb);
        if with_memory > used_cpus && shape.memory_mb > 0 {
            memory_mb = memory_mb.min(shape.memory_mb.saturating_mul(nodes));
        }
        (Resources { nodes, cpus: allocated, memory_mb, gres }, tasks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::sbatch;

    fn booster() -> Partition {
        let gres = GresCounts::parse("gpu:a100:4");
        let shape = NodeShape { count: 4, cpus: 32, threads_per_core: 1, sockets: 1, memory_mb: 512_000, gres };
        Partition { default_mb_per_cpu: Some(16_000), grain: Grain::Core, shapes: vec![shape], ..Partition::default() }
    }

    fn size(options: &str, partition: &Partition) -> Sizing {
        Sizing::of(&sbatch::from_line(options).unwrap()[0], partition, false)
    }

    #[test]
    fn requests_get_what_an_idle_slurm_was_seen_to_allocate() {
        let seen = [
            ("", [1, 1, 16_000, 0]),
            ("-n4", [1, 4, 64_000, 0]),
            ("-c4", [1, 4, 64_000, 0]),
            ("-N2", [2, 2, 32_000, 0]),
            ("-N1-2 -n2", [2, 2, 32_000, 0]),
            ("--exclusive -n1", [1, 32, 512_000, 4]),
            ("--mem=0", [1, 1, 512_000, 0]),
            ("--mem=256000 -n1", [1, 1, 256_000, 0]),
            ("--gpus=6", [2, 2, 32_000, 6]),
            ("--gpus-per-task=1 -n2", [1, 2, 32_000, 2]),
            ("--ntasks-per-node=8 -N2", [2, 16, 256_000, 0]),
            ("--cpus-per-gpu=8 --gres=gpu:2", [1, 16, 256_000, 2]),
            ("-n40", [2, 40, 640_000, 0]),
            ("-N2 --ntasks-per-node=4 -c2", [2, 16, 256_000, 0]),
        ];
        for (options, expected) in seen {
            let Sizing { resources: got, unfit, .. } = size(options, &booster());
            assert_eq!(([got.nodes, got.cpus, got.memory_mb, got.gpus()], unfit), (expected, None), "{options}");
        }
    }

    #[test]
    fn a_shape_is_unfit_only_where_no_placement_holds_it() {
        for options in
            ["-c33", "--mem=512001", "--gres=gpu:5", "--gres=gpu:v100:1", "--gpus=v100:1", "--mem-per-cpu=300G -c2"]
        {
            assert!(matches!(size(options, &booster()).unfit.as_deref(), Some(Unfit::Node(_))), "{options}");
        }
        assert_eq!(size("-N1 -n33", &booster()).unfit.as_deref(), Some(&Unfit::Packing { needed: 2, asked: 1 }));
        assert_eq!(size("-n5 -c17", &booster()).unfit.as_deref(), Some(&Unfit::Capacity { needed: 5, suitable: 4 }));
        for options in ["-N1 -n100 -O", "-N1-9", "-n4 --ntasks-per-node=64", "-n4 --mem-per-cpu=300G", "--gpus=16"] {
            assert_eq!(size(options, &booster()).unfit, None, "{options}");
        }
    }

    #[test]
    fn hardware_threads_come_in_whole_cores() {
        let mut partition = booster();
        partition.shapes[0].threads_per_core = 2;
        for (options, cpus) in
            [("-n1", 2), ("-n3", 4), ("-N2", 4), ("-n4 --threads-per-core=1", 8), ("-n4 --hint=nomultithread", 8)]
        {
            assert_eq!(size(options, &partition).resources.cpus, cpus, "{options}");
        }
    }
}
