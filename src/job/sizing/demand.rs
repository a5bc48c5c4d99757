//! What a request needs on a given number of nodes, and how many nodes it needs.

use crate::job::{Count, Grain, GresCounts, NodeShape, Partition, Resources, Submission, Text, spelling};

#[derive(Clone, Copy)]
enum Memory {
    PerNode(u64),
    PerCpu(u64),
    PerGpu(u64),
    WholeNode,
}

/// A request with the partition's defaults, in the terms that sizing needs.
pub struct Demand<'a> {
    job: &'a Submission<'a>,
    partition: &'a Partition,
    per_job: GresCounts,
    per_node: GresCounts,
    per_task: GresCounts,
    cpus_per_task: u64,
    cpus_per_gpu: u64,
    memory: Memory,
}

/// What a job's tasks use on some number of nodes, before Slurm rounds it up.
pub struct Use {
    nodes: u64,
    tasks: u64,
    pub cpus: u64,
    gres: GresCounts,
}

/// How many nodes give `wanted`, at `each` a node. An unknown capacity, 0, limits nothing.
fn nodes_for(wanted: u64, each: u64) -> u64 {
    if each == 0 { 1 } else { wanted.div_ceil(each) }
}

#[inline(never)]
fn most_per_gpu(list: &str) -> Option<u64> {
    spelling::gres(list).map(|(_, count)| count).max()
}

impl<'a> Demand<'a> {
    pub fn new(job: &'a Submission<'a>, partition: &'a Partition) -> Self {
        let listed = |field: Text| job[field].as_deref().map_or_else(GresCounts::default, GresCounts::parse);
        let per_gpu = |field: Text| job[field].as_deref().and_then(most_per_gpu);
        let (per_job, mut per_node, per_task) =
            (listed(Text::GresPerJob), listed(Text::GresPerNode), listed(Text::GresPerTask));
        per_node.raise_to(&listed(Text::GresPerSocket), job[Count::SocketsPerNode].unwrap_or(1));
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
            cpus_per_gpu: per_gpu(Text::CpusPerGres).or(default_cpus_per_gpu).filter(|_| has_gpus).unwrap_or(0),
            memory: if partition.ignores_memory { Memory::PerNode(0) } else { memory },
        }
    }

    pub fn count(&self, field: Count) -> Option<u64> {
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

    pub fn least_per_node(&self) -> Resources {
        // Beside --ntasks, --ntasks-per-node is only a maximum.
        let tasks = self.count(Count::TasksPerNode).filter(|_| self.count(Count::Tasks).is_none()).unwrap_or(1);
        let mut gres = self.per_node.clone();
        gres.raise_to(&self.per_task, tasks);
        let gpus = gres.count("gpu").max(self.per_job.count("gpu").min(1));
        let cpus = self.cpus_for(tasks, gpus).max(self.count(Count::MinCpusPerNode).unwrap_or(1));
        Resources { nodes: 1, cpus, memory_mb: self.memory_for(1, cpus, gpus, 0), gres }
    }

    /// Whether `shape` has the `least` that each of the job's nodes must.
    #[inline]
    pub fn fits(&self, least: &Resources, shape: &NodeShape) -> bool {
        let needs_gres = !least.gres.is_empty() || !self.per_job.is_empty();
        shape.cpus >= least.cpus && shape.memory_mb >= least.memory_mb && (!needs_gres || self.has_gres(least, shape))
    }

    #[inline(never)]
    fn has_gres(&self, least: &Resources, shape: &NodeShape) -> bool {
        least.gres.iter().all(|(name, count)| shape.gres.could_give(name) >= count)
            && self.per_job.iter().all(|(name, count)| count == 0 || shape.gres.could_give(name) > 0)
    }

    /// `least`, with one of each resource that is asked for the job as a whole.
    #[cold]
    pub fn with_any_of_each(&self, least: &Resources) -> Resources {
        let mut least = least.clone();
        self.per_job.iter().for_each(|(name, count)| least.gres.raise(name, count.min(1)));
        least
    }

    #[inline(never)]
    fn used(&self, nodes: u64) -> Use {
        let mut gres = self.per_job.clone();
        gres.raise_to(&self.per_node, nodes);
        let tasks = (self.count(Count::Tasks))
            .or_else(|| Some(self.count(Count::TasksPerNode)?.saturating_mul(nodes)))
            .or_else(|| Some(self.count(Count::TasksPerGpu)?.saturating_mul(gres.count("gpu"))))
            .or_else(|| gres.count("gpu").checked_div(self.per_task.count("gpu")))
            .unwrap_or(0)
            .max(nodes);
        gres.raise_to(&self.per_task, tasks);
        if let Some(each) = self.count(Count::TasksPerGpu).filter(|_| gres.count("gpu") == 0) {
            gres.raise("gpu", tasks.div_ceil(each));
        }
        let floor = self.count(Count::MinCpusPerNode).unwrap_or(1).saturating_mul(nodes);
        let cpus = self.cpus_for(tasks, gres.count("gpu")).max(floor).max(self.count(Count::MinCpus).unwrap_or(1));
        Use { nodes, tasks, cpus, gres }
    }

    /// No placement takes fewer. With it comes the use on the nodes that were asked for.
    pub fn fewest_nodes(&self, shape: &NodeShape) -> (u64, Use) {
        let used = self.used(self.count(Count::MinNodes).unwrap_or(1));
        let mut tasks_each = if self.job.flag(Count::Overcommit) { 0 } else { shape.cpus / self.cpus_per_task };
        if let Some(most) = self.count(Count::TasksPerNode) {
            tasks_each = if tasks_each == 0 { most } else { most.min(tasks_each) };
        }
        let for_gres = if used.gres.is_empty() { 0 } else { self.nodes_for_gres(&used, shape) };
        let memory = self.memory_for(used.nodes, used.cpus, used.gres.count("gpu"), 0);
        let for_rest =
            [nodes_for(used.tasks, tasks_each), nodes_for(used.cpus, shape.cpus), nodes_for(memory, shape.memory_mb)];
        (for_rest.into_iter().fold(used.nodes.max(for_gres), u64::max), used)
    }

    #[inline(never)]
    fn nodes_for_gres(&self, used: &Use, shape: &NodeShape) -> u64 {
        let for_all = used.gres.iter().map(|(name, count)| nodes_for(count, shape.gres.could_give(name)));
        let tasks_each = |name, count| shape.gres.could_give(name).checked_div(count).unwrap_or(0);
        let for_tasks = self.per_task.iter().map(|(name, count)| nodes_for(used.tasks, tasks_each(name, count)));
        // A count for each socket says nothing certain of a node.
        let per_job = self.per_job.iter().filter(|_| self.job[Text::GresPerSocket].is_none());
        let for_job = per_job.map(|(name, count)| nodes_for(count, self.per_node.count(name)));
        for_all.chain(for_tasks).chain(for_job).max().unwrap_or(0)
    }

    /// Each node must have a task, and one of the GPUs that are asked for the job as a whole.
    pub fn most_nodes(&self) -> Option<u64> {
        let gpus = Some(self.per_job.count("gpu")).filter(|gpus| *gpus > 0);
        self.count(Count::Tasks).into_iter().chain(gpus).min()
    }

    /// What the options that thin tasks out come to. Releases differ in how strictly they follow them, so this refuses nothing.
    pub fn nodes_as_laid_out(&self, used: &Use, shape: &NodeShape) -> u64 {
        let per_socket = self.count(Count::TasksPerSocket).unwrap_or(0).saturating_mul(shape.sockets);
        let tasks_each = if self.job.flag(Count::Spread) { 1 } else { per_socket };
        nodes_for(used.tasks, tasks_each)
            .max(nodes_for(used.cpus.saturating_mul(self.spare_threads(shape)), shape.cpus))
    }

    /// How many CPUs are allocated for each that is used.
    fn spare_threads(&self, shape: &NodeShape) -> u64 {
        let tasks_per_core = match self.partition.one_task_per_core {
            // CPUs that come with GPUs may be any threads.
            true if self.cpus_per_gpu > 0 => None,
            true => self.count(Count::TasksPerCore).or(Some(1)),
            false => self.count(Count::TasksPerCore),
        };
        let used =
            self.count(Count::ThreadsPerCore).or(tasks_per_core.map(|tasks| tasks.saturating_mul(self.cpus_per_task)));
        used.map_or(1, |used| (shape.threads_per_core / used).max(1))
    }

    /// What is allocated on `nodes` nodes, and the tasks. `known` is the use on any number of them.
    pub fn totals(&self, nodes: u64, known: Use, shape: &NodeShape) -> (Resources, u64) {
        let Use { tasks, cpus: used_cpus, mut gres, .. } = if known.nodes == nodes { known } else { self.used(nodes) };
        let (threads, spare_threads) = (shape.threads_per_core.max(1), self.spare_threads(shape));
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
                gres.raise_to(&shape.gres, nodes);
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
