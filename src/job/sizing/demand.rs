//! A request as the scheduler sees it, once sbatch and the controller have derived what it leaves out.
//!
//! The steps follow Slurm's own, in their order. Each can be repeated without harm, since a request that comes from
//! sbatch or from a job's record has been through some of them already.

use super::SizingContext;
use crate::job::{
    Behaviour, Count, Grain, GresCounts, Name, Partition, Submission, Text, folded, is_gres_of, spelling,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    PerNode(u64),
    PerCpu(u64),
    WholeNode,
}

/// What is asked of one generic resource. A count of 0 was not given.
#[derive(Clone, Default)]
pub struct GresDemand {
    pub name: Name,
    pub per_job: u64,
    pub per_node: u64,
    pub per_socket: u64,
    pub per_task: u64,
}

impl GresDemand {
    pub fn is_gpu(&self) -> bool {
        is_gres_of(&self.name, "gpu")
    }
}

pub struct Demand<'a> {
    pub job: &'a Submission<'a>,
    pub partition: &'a Partition,
    pub behaviour: Behaviour,
    /// No release gives fewer nodes than this. `min_nodes` may be more, where releases differ.
    pub fewest_nodes: u64,
    pub min_nodes: u64,
    pub max_nodes: Option<u64>,
    /// The nodes that Slurm may give beyond those that were asked for.
    extra_nodes: u64,
    pub tasks: Option<u64>,
    pub tasks_per_node: Option<u64>,
    pub cpus_per_task: u64,
    pub min_cpus: u64,
    pub min_cpus_per_node: u64,
    pub memory: Memory,
    pub gres: Vec<GresDemand>,
    /// It is 0 if the job has no GPUs, or if they come without CPUs.
    pub cpus_per_gpu: u64,
    pub mb_per_gpu: u64,
    pub is_exclusive: bool,
    pub overcommits: bool,
}

/// Of two entries for one name, the last counts.
fn read_gres(job: &Submission<'_>) -> Vec<GresDemand> {
    let mut all: Vec<GresDemand> = Vec::new();
    for &field in Text::GRES {
        let Some(list) = job[field].as_deref() else { continue };
        for (name, count) in spelling::gres(list).take(GresCounts::MOST_NAMES) {
            let at = all.iter().position(|known| known.name.eq_ignore_ascii_case(name)).unwrap_or_else(|| {
                all.push(GresDemand { name: folded(name), ..GresDemand::default() });
                all.len() - 1
            });
            match field {
                Text::GresPerJob => all[at].per_job = count,
                Text::GresPerNode => all[at].per_node = count,
                Text::GresPerSocket => all[at].per_socket = count,
                _ => all[at].per_task = count,
            }
        }
    }
    all.retain(|gres| [gres.per_job, gres.per_node, gres.per_socket, gres.per_task] != [0; 4]);
    all
}

pub fn memory(job: &Submission<'_>, partition: &Partition) -> Memory {
    let asked = (job[Count::MemoryPerNode], job[Count::MemoryPerCpu]);
    let (per_node, per_cpu) =
        if asked == (None, None) { (partition.default_mb_per_node, partition.default_mb_per_cpu) } else { asked };
    match (per_node, per_cpu) {
        (Some(megabytes @ 1..), _) => Memory::PerNode(megabytes),
        (None, Some(megabytes @ 1..)) => Memory::PerCpu(megabytes),
        _ => Memory::WholeNode,
    }
}

impl<'a> Demand<'a> {
    pub fn new(job: &'a Submission<'a>, context: &SizingContext<'a>) -> Self {
        let (partition, given) = (context.partition, |field: Count| job[field].filter(|count| *count > 0));
        let has_core_spec = partition.allows_core_spec && job[Count::CoreSpec].or(job[Count::ThreadSpec]).is_some();
        let mut demand = Self {
            job,
            partition,
            behaviour: context.behaviour,
            min_nodes: given(Count::MinNodes).unwrap_or(1).max(context.choice.named),
            max_nodes: given(Count::MaxNodes),
            fewest_nodes: 0,
            extra_nodes: 0,
            tasks: given(Count::Tasks),
            tasks_per_node: given(Count::TasksPerNode),
            cpus_per_task: given(Count::CpusPerTask).unwrap_or(1),
            min_cpus: 0,
            min_cpus_per_node: given(Count::MinCpusPerNode).unwrap_or(1),
            memory: memory(job, partition),
            gres: read_gres(job),
            cpus_per_gpu: 0,
            mb_per_gpu: 0,
            is_exclusive: job.flag(Count::Exclusive) || partition.exclusive || has_core_spec,
            overcommits: job.flag(Count::Overcommit),
        };
        demand.min_cpus = given(Count::MinCpus).unwrap_or_else(|| demand.min_cpus_by_sbatch());
        let has_gres = !demand.gres.is_empty() || job.flag(Count::TasksPerGpu);
        if has_gres {
            demand.derive_from_gres();
        }
        demand.derive_from_tasks();
        demand.fewest_nodes = demand.min_nodes;
        // Before 26.05, a QOS that lifts MinNodes does so only for a job that asks for fewer nodes.
        if !context.lifts_min_nodes || demand.max_nodes.is_none_or(|most| most >= partition.min_nodes) {
            demand.min_nodes = demand.min_nodes.max(partition.min_nodes);
        }
        if has_gres && demand.behaviour.counts_cpus_of_gpus {
            demand.count_cpus_of_gres();
        }
        if let Some(most) = partition.max_mb_per_cpu.filter(|most| *most > 0) {
            demand.add_cpus_for_memory(most, context.shapes.first().map_or(0, |shape| shape.memory_mb));
        }
        if demand.gpus().next().is_some() && partition.grain != Grain::Node {
            demand.take_gpu_defaults();
        }
        demand.settle_node_range(context);
        demand
    }

    pub fn given(&self, field: Count) -> Option<u64> {
        self.job[field].filter(|count| *count > 0)
    }

    pub fn gpus(&self) -> impl Iterator<Item = &GresDemand> {
        self.gres.iter().filter(|gres| gres.is_gpu())
    }

    /// The value of `--cpus-per-gpu` or `--mem-per-gpu`.
    pub fn given_per_gpu(&self, field: Text) -> Option<u64> {
        spelling::gres(self.job[field].as_deref()?).map(|(_, count)| count).max().filter(|count| *count > 0)
    }

    fn sum_of_gpus(&self, count: impl Fn(&GresDemand) -> u64) -> u64 {
        self.gpus().map(count).fold(0, u64::saturating_add)
    }

    /// What each node must have of `gres`.
    pub fn least_on_node(&self, gres: &GresDemand) -> u64 {
        let for_sockets = gres.per_socket.saturating_mul(self.given(Count::SocketsPerNode).unwrap_or(1));
        let for_tasks = gres.per_task.saturating_mul(self.tasks_per_node.unwrap_or(1));
        gres.per_node.max(for_sockets).max(for_tasks).max(1)
    }

    /// What the job has of `gres` on so many nodes.
    pub fn total_on(&self, gres: &GresDemand, nodes: u64) -> u64 {
        let each = if gres.per_job > 0 { gres.per_node.max(1) } else { self.least_on_node(gres) };
        each.saturating_mul(nodes).max(gres.per_job)
    }

    pub fn gpus_on(&self, nodes: u64) -> u64 {
        self.sum_of_gpus(|gres| self.total_on(gres, nodes))
    }

    /// The CPUs that come with the GPUs that each node must have.
    pub fn gpu_cpus_per_node(&self) -> u64 {
        self.cpus_per_gpu.saturating_mul(self.sum_of_gpus(|gres| self.least_on_node(gres)))
    }

    pub fn cpus_of(&self, tasks: u64) -> u64 {
        tasks.saturating_mul(self.cpus_per_task)
    }

    fn min_cpus_by_sbatch(&self) -> u64 {
        let is_range = self.max_nodes > Some(self.min_nodes);
        let implied = if is_range { 1 } else { self.min_nodes.saturating_mul(self.tasks_per_node.unwrap_or(1)) };
        if self.overcommits { self.min_nodes } else { self.cpus_of(self.tasks.unwrap_or(implied)) }
    }

    /// Follows `gres_job_state_validate`.
    fn derive_from_gres(&mut self) {
        if let Some(each) = self.given(Count::TasksPerGpu) {
            if self.gpus().next().is_none() {
                let per_job @ 1.. = self.tasks.map_or(self.min_nodes, |tasks| tasks / each) else { return };
                self.gres.push(GresDemand { name: "gpu".into(), per_job, ..GresDemand::default() });
            }
            self.tasks = Some(self.gpus_on(self.min_nodes).saturating_mul(each));
        }
        let cpus_per_gpu = self.given_per_gpu(Text::CpusPerGres);
        for gres in &mut self.gres {
            if let Some(nodes @ 1..) = gres.per_job.checked_div(gres.per_node) {
                (self.min_nodes, self.max_nodes) = (nodes, Some(nodes));
            }
            if let Some(tasks @ 1..) = gres.per_node.checked_div(gres.per_task) {
                self.tasks_per_node.get_or_insert(tasks);
            }
            if gres.per_task > 0 {
                let by_nodes = self.min_nodes.saturating_mul(self.tasks_per_node.unwrap_or(1));
                let implied = if gres.per_job > 0 { gres.per_job.div_ceil(gres.per_task) } else { by_nodes };
                gres.per_job = self.tasks.get_or_insert(implied).saturating_mul(gres.per_task);
                // Slurm misses this step for a GPU with a type.
                if let Some(each) = cpus_per_gpu.filter(|_| gres.name == "gpu") {
                    self.cpus_per_task = self.cpus_per_task.max(each.saturating_mul(gres.per_task));
                }
            }
            if gres.per_job > 0 {
                self.max_nodes = self.max_nodes.map(|most| most.min(gres.per_job));
            }
        }
        if self.gpus().next().is_some() {
            self.cpus_per_gpu = cpus_per_gpu.unwrap_or(0);
        }
    }

    /// Follows `validate_job_create_req` and `_copy_job_desc_to_job_record`.
    fn derive_from_tasks(&mut self) {
        self.tasks = self.tasks.or(self.tasks_per_node.map(|each| each.saturating_mul(self.min_nodes)));
        self.min_cpus_per_node = self.min_cpus_per_node.max(self.cpus_per_task);
        if let Some(tasks) = self.tasks.filter(|_| !self.overcommits) {
            if tasks > self.min_cpus {
                self.min_cpus = self.cpus_of(tasks);
            }
            if tasks > 1 {
                self.min_cpus_per_node = self.min_cpus_per_node.max(self.cpus_of(self.tasks_per_node.unwrap_or(1)));
            }
        }
    }

    fn count_cpus_of_gres(&mut self) {
        self.min_cpus = self.min_cpus.max(self.cpus_per_gpu.saturating_mul(self.gpus_on(self.min_nodes)));
        if self.job.flag(Count::CpusPerTask) {
            self.min_cpus = self.min_cpus.max(self.cpus_of(self.tasks.unwrap_or(0)));
        }
    }

    /// Follows `_valid_pn_min_mem`: Slurm adds CPUs until the memory of each is within `MaxMemPerCPU`.
    /// It takes `--mem=0` for the memory of the partition's first node.
    fn add_cpus_for_memory(&mut self, most_per_cpu: u64, first_node_mb: u64) {
        let megabytes = match self.memory {
            Memory::PerCpu(megabytes) => return self.split_memory_per_cpu(megabytes, most_per_cpu),
            Memory::PerNode(megabytes) => megabytes,
            Memory::WholeNode => first_node_mb,
        };
        let cpus = megabytes.div_ceil(most_per_cpu);
        if cpus <= self.min_cpus_per_node {
            return;
        }
        self.min_cpus_per_node = cpus;
        if let Some(tasks) = self.tasks_per_node {
            self.cpus_per_task = cpus.div_ceil(tasks);
        }
        if !self.behaviour.widens_tasks_for_memory {
            return;
        }
        self.min_cpus = self.min_cpus.max(cpus);
        match (self.tasks_per_node, self.tasks) {
            (Some(tasks), _) => self.min_cpus_per_node = self.cpus_of(tasks),
            (None, Some(tasks)) => {
                self.cpus_per_task = cpus.saturating_mul(self.min_nodes).div_ceil(tasks);
                self.min_cpus_per_node = self.cpus_of(tasks) / self.min_nodes;
                self.min_cpus = self.min_cpus_per_node;
            }
            (None, None) => self.cpus_per_task = cpus,
        }
    }

    fn split_memory_per_cpu(&mut self, megabytes: u64, most_per_cpu: u64) {
        if megabytes > most_per_cpu {
            let ratio = megabytes.div_ceil(most_per_cpu);
            self.cpus_per_task = self.cpus_per_task.saturating_mul(ratio);
            self.memory = Memory::PerCpu(megabytes.div_ceil(ratio));
            match self.tasks {
                Some(tasks) => self.min_cpus = self.cpus_of(tasks),
                None => self.min_cpus_per_node = self.cpus_per_task,
            }
        }
    }

    /// Follows `_set_gpu_defaults`.
    fn take_gpu_defaults(&mut self) {
        self.mb_per_gpu = self.given_per_gpu(Text::MemoryPerGres).or(self.partition.default_mb_per_gpu).unwrap_or(0);
        if self.cpus_per_gpu == 0 && !self.job.flag(Count::CpusPerTask) {
            self.cpus_per_gpu = self.partition.default_cpus_per_gpu.unwrap_or(0);
            let gpus_per_task = self.gpus().map(|gres| gres.per_task).max().unwrap_or(0);
            self.cpus_per_task = self.cpus_per_task.max(self.cpus_per_gpu.saturating_mul(gpus_per_task));
        }
    }

    fn settle_node_range(&mut self, context: &SizingContext<'_>) {
        if self.job.flag(Count::Spread) {
            self.max_nodes = self.max_nodes.or(self.tasks);
            if self.behaviour.spreads_over_weights {
                self.extra_nodes = context.shapes.iter().map(|shape| shape.weights).sum::<u64>().saturating_sub(1);
            }
        }
        let may_add_nodes = self.max_nodes.is_none_or(|most| most > 1 && self.partition.grain != Grain::Node);
        if let (Some(tasks), Some(each)) = (self.tasks, self.tasks_per_node.filter(|_| may_add_nodes)) {
            // Slurm may ignore --ntasks-per-node for a job that it tries on one node.
            if self.max_nodes.is_none() || self.min_nodes > 1 {
                self.fewest_nodes = self.fewest_nodes.max(tasks.div_ceil(each));
            }
            self.min_nodes = self.min_nodes.max(tasks.div_ceil(each));
        }
        // The nodes for each count of a constraint, and the named ones, may or may not be the same nodes.
        if context.choice.counted > 0 && self.max_nodes.is_none() {
            self.extra_nodes += (context.choice.counted + context.choice.named).saturating_sub(self.min_nodes);
        }
    }

    /// The job takes this many nodes if it can, even if fewer would do.
    pub fn wanted_nodes(&self, context: &SizingContext<'_>) -> u64 {
        let by_gres = self.gres.iter().map(|gres| gres.per_job).filter(|count| *count > 0).min();
        let top = self.max_nodes.unwrap_or(0).min(by_gres.unwrap_or(u64::MAX)).max(self.min_nodes);
        top.saturating_add(self.extra_nodes).min(self.most_nodes(context))
    }

    /// The most nodes that Slurm would give. Each must have a task.
    pub fn most_nodes(&self, context: &SizingContext<'_>) -> u64 {
        let by_tasks = self.tasks.filter(|_| self.tasks_per_node.is_none());
        let by_partition = self.partition.max_nodes.filter(|_| !context.lifts_max_nodes);
        let most = [self.max_nodes, by_tasks, by_partition].into_iter().flatten().fold(u64::from(u32::MAX), u64::min);
        most.max(self.min_nodes).saturating_add(self.extra_nodes)
    }
}
