//! A request as the scheduler sees it, once sbatch and the controller have derived what it leaves out.
//!
//! The steps follow Slurm's own, in their order. Each can be repeated without harm, since a request that comes from
//! sbatch or from a job's record has been through some of them already.

use super::SizingContext;
use crate::job::{
    Behaviour, Count, Grain, GresCounts, Name, NodeShape, Partition, Submission, Text, folded, gres_kind, is_gres_of,
    spelling,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    PerNode(u64),
    PerCpu(u64),
    WholeNode,
}

/// With LLN, Slurm cuts down all the nodes that it compares for the job's first node. This is what they keep.
#[derive(Clone, Copy, PartialEq)]
pub enum FirstCut {
    /// Each has no more CPUs than the first node gave.
    Cpus,
    /// Each has only the cores that it had as Slurm looked for the first node.
    Cores,
}

/// What is asked of one generic resource. A count of 0 was not given.
#[derive(Clone, Default)]
pub struct GresDemand {
    pub name: Name,
    pub per_job: u64,
    pub per_node: u64,
    pub per_socket: u64,
    pub per_task: u64,
    /// The highest count for each node that was given, even if a later one replaced it.
    highest_per_node: u64,
}

impl GresDemand {
    pub fn is_gpu(&self) -> bool {
        is_gres_of(&self.name, "gpu")
    }

    pub fn is_shared(&self) -> bool {
        is_shared(&self.name)
    }

    /// The nodes that hold the count for the whole job, if all are of the kind that gives the least.
    fn most_nodes_needed(&self, shapes: &[NodeShape]) -> u64 {
        let for_whole_tasks = |has: u64| has - has % self.per_task.max(1);
        let given = shapes.iter().map(|shape| for_whole_tasks(shape.gres_count(&self.name)));
        given.filter(|count| *count > 0).min().map_or(0, |least| self.per_job.div_ceil(least))
    }
}

/// Shards and MPS are parts of the node's GPUs.
pub fn is_shared(name: &str) -> bool {
    matches!(gres_kind(name), "shard" | "mps")
}

#[derive(Clone)]
pub struct Demand<'a> {
    pub job: &'a Submission<'a>,
    pub partition: &'a Partition,
    pub behaviour: Behaviour,
    /// No release gives fewer nodes than this. `min_nodes` may be more, where releases differ.
    pub fewest_nodes: u64,
    pub min_nodes: u64,
    pub max_nodes: Option<u64>,
    /// The latest releases have a way of their own for a job that may have only one node.
    pub is_tried_on_one_node: bool,
    /// The nodes that Slurm may give beyond those that were asked for.
    pub extra_nodes: u64,
    pub tasks: Option<u64>,
    pub tasks_per_node: Option<u64>,
    pub tasks_per_socket: Option<u64>,
    pub cpus_per_task: u64,
    /// The job gave `cpus_per_task`, or it follows from `--cpus-per-gpu`. `DefCpuPerGPU` then does not apply.
    has_cpus_per_task: bool,
    pub min_cpus: u64,
    pub min_cpus_per_node: u64,
    /// `MaxMemPerCPU` has raised `min_cpus_per_node`.
    pub has_cpus_for_memory: bool,
    pub memory: Memory,
    /// It is what `memory` was before the memory of the GPUs replaced it.
    pub memory_without_gpus: Memory,
    pub gres: Vec<GresDemand>,
    /// It is 0 if the job has no GPUs, or if they come without CPUs.
    pub cpus_per_gpu: u64,
    /// It is the value of `--cpus-per-gpu`, or 0.
    pub given_cpus_per_gpu: u64,
    /// Slurm works out the job's least CPUs by this. It keeps the default of the first partition that it tries.
    pub least_cpus_per_gpu: u64,
    pub mb_per_gpu: u64,
    /// Where whole sockets are allocated, the job may have one that has a specialised core.
    pub takes_broken_sockets: bool,
    pub first_cut: Option<FirstCut>,
    /// With LLN, the first node of each kind counts for no more CPUs than this.
    pub first_counted_cpus: Option<u64>,
    /// Slurm has picked this many nodes for a constraint's counts, and takes them as if the job had named them.
    pub picked_nodes: u64,
    /// The nodes that Slurm takes first come last in the node table, and so get their tasks last.
    pub deals_in_reverse: bool,
    /// The nodes get their tasks one at a time, whatever threads they have.
    pub deals_evenly: bool,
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
                Text::GresPerNode => {
                    (all[at].per_node, all[at].highest_per_node) = (count, count.max(all[at].highest_per_node))
                }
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

/// The value of `--cpus-per-gpu` or `--mem-per-gpu`.
pub fn given_per_gpu(job: &Submission<'_>, field: Text) -> Option<u64> {
    spelling::gres(job[field].as_deref()?).map(|(_, count)| count).max().filter(|count| *count > 0)
}

pub fn has_core_spec(job: &Submission<'_>, partition: &Partition) -> bool {
    partition.allows_core_spec && job[Count::CoreSpec].or(job[Count::ThreadSpec]).is_some()
}

impl<'a> Demand<'a> {
    pub fn new(job: &'a Submission<'a>, context: &SizingContext<'a>) -> Self {
        let (partition, given) = (context.partition, |field: Count| job[field].filter(|count| *count > 0));
        let mut demand = Self {
            job,
            partition,
            behaviour: context.behaviour,
            min_nodes: given(Count::MinNodes).unwrap_or(1).max(context.choice.named),
            max_nodes: given(Count::MaxNodes),
            is_tried_on_one_node: false,
            fewest_nodes: 0,
            extra_nodes: 0,
            tasks: given(Count::Tasks),
            tasks_per_node: given(Count::TasksPerNode),
            tasks_per_socket: given(Count::TasksPerSocket),
            cpus_per_task: given(Count::CpusPerTask).unwrap_or(1),
            has_cpus_per_task: job.flag(Count::CpusPerTask),
            min_cpus: 0,
            min_cpus_per_node: given(Count::MinCpusPerNode).unwrap_or(1),
            memory: memory(job, partition),
            memory_without_gpus: Memory::WholeNode,
            gres: read_gres(job),
            cpus_per_gpu: 0,
            given_cpus_per_gpu: 0,
            least_cpus_per_gpu: 0,
            mb_per_gpu: 0,
            has_cpus_for_memory: false,
            takes_broken_sockets: false,
            first_cut: None,
            first_counted_cpus: None,
            picked_nodes: 0,
            deals_in_reverse: false,
            deals_evenly: false,
            is_exclusive: job.flag(Count::Exclusive) || partition.exclusive || has_core_spec(job, partition),
            overcommits: job.flag(Count::Overcommit),
        };
        demand.min_cpus = given(Count::MinCpus).unwrap_or_else(|| demand.min_cpus_by_sbatch());
        let has_gres = !demand.gres.is_empty() || job.flag(Count::TasksPerGpu);
        if has_gres {
            demand.derive_from_gres();
        }
        demand.derive_from_tasks();
        // At submission, Slurm raises the job to the lowest MinNodes of its partitions, and then reads its GRES again.
        let least = context.list.iter().map(|other| other.min_nodes).min().unwrap_or(partition.min_nodes);
        if least > demand.min_nodes && demand.max_nodes.is_none_or(|most| most >= least) && !context.keeps_min_nodes {
            demand.min_nodes = least;
            if has_gres {
                demand.gres = read_gres(job);
                demand.derive_from_gres();
            }
        }
        demand.fewest_nodes = demand.min_nodes;
        if has_gres && demand.behaviour.counts_cpus_of_gpus {
            demand.count_cpus_of_gres();
        }
        if let Some(most) = partition.max_mb_per_cpu.filter(|most| *most > 0) {
            demand.add_cpus_for_memory(most, context.shapes.first().map_or(0, |shape| shape.memory_mb));
        }
        if demand.gpus().next().is_some() && partition.grain != Grain::Node {
            demand.take_gpu_defaults();
        }
        if demand.overcommits && demand.min_cpus == demand.min_nodes && partition.grain != Grain::Node {
            let layout = [Count::ThreadsPerCore, Count::CoresPerSocket, Count::SocketsPerNode];
            demand.min_cpus = layout.into_iter().filter_map(given).fold(demand.min_cpus, u64::saturating_mul);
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

    /// The GPUs by which Slurm derives tasks and CPUs at submission. Of two counts for each node, it takes the higher.
    fn gpus_counted(&self) -> u64 {
        let nodes = self.min_nodes;
        self.sum_of_gpus(|gres| self.total_on(gres, nodes).max(gres.highest_per_node.saturating_mul(nodes)))
    }

    /// Follows `gres_select_util_job_min_cpu_node`: the CPUs that come with the GPUs that each node must have.
    pub fn gpu_cpus_per_node(&self) -> u64 {
        let on_node = |gres: &GresDemand| match (gres.per_node, gres.per_socket, gres.per_task, self.tasks_per_node) {
            (0, 0, 1.., None) => 0,
            _ => self.least_on_node(gres),
        };
        self.least_cpus_per_gpu.saturating_mul(self.sum_of_gpus(on_node))
    }

    /// Follows `eval_nodes_get_rem_max_cpus`: the CPUs that Slurm shares out among the nodes.
    pub fn cpus_to_find(&self, wanted_nodes: u64) -> u64 {
        let nodes = if self.has_gres_per_job() { self.min_nodes } else { wanted_nodes };
        let for_job = self.least_cpus_per_gpu.saturating_mul(self.gpus_on(self.fewest_nodes));
        self.min_cpus.max(self.gpu_cpus_per_node().saturating_mul(nodes)).max(for_job)
    }

    pub fn has_gres_per_job(&self) -> bool {
        self.gres.iter().any(|gres| gres.per_job > 0)
    }

    /// The value of `--cpus-per-gpu` for a GPU, or else 0.
    pub fn given_cpus_for_each(&self, gres: &GresDemand) -> u64 {
        if gres.is_gpu() { self.given_cpus_per_gpu } else { 0 }
    }

    /// Whether `--cpus-per-gpu` or `DefCpuPerGPU` applies to `gres`. `--ntasks-per-gpu` overrides the default.
    pub fn has_own_cpus_for(&self, gres: &GresDemand) -> bool {
        gres.is_gpu() && self.cpus_per_gpu > 0 && (self.given_cpus_per_gpu > 0 || !self.job.flag(Count::TasksPerGpu))
    }

    /// The CPUs that go with each one of `gres`, or 0.
    pub fn cpus_for_each(&self, gres: &GresDemand) -> u64 {
        if self.has_own_cpus_for(gres) {
            self.cpus_per_gpu
        } else {
            self.cpus_of(self.job[Count::TasksPerGpu].unwrap_or(0))
        }
    }

    /// The memory that goes with each one of `gres`, or 0.
    pub fn mb_for_each(&self, gres: &GresDemand) -> u64 {
        if gres.is_gpu() { self.mb_per_gpu } else { 0 }
    }

    /// What so many tasks use of `gres`, if its count goes by tasks.
    pub fn gres_for_tasks(&self, gres: &GresDemand, tasks: u64) -> Option<u64> {
        match gres.per_task {
            0 => self.given(Count::TasksPerGpu).map(|each| tasks / each),
            each => Some(tasks.saturating_mul(each)),
        }
    }

    /// With `--overcommit`, Slurm finds CPUs only for a node's first tasks, unless each task has resources of its own.
    pub fn places_every_task(&self) -> bool {
        let lists_cpus = self.behaviour.keeps_task_count && self.job.flag(Count::CpusPerTask);
        !self.overcommits || lists_cpus || self.gres.iter().any(|gres| gres.per_task > 0)
    }

    /// For a job on one node, Slurm may add up the GRES of all the nodes that it tries. It notices later, unless
    /// the GRES has no type.
    pub fn may_be_short_of(&self, gres: &GresDemand, shape: &NodeShape) -> bool {
        let has_no_type = shape.gres.iter().any(|(name, _)| name == gres.name && !name.contains(':'));
        self.is_tried_on_one_node && has_no_type
    }

    pub fn gives_memory(&self) -> bool {
        self.job[Count::MemoryPerNode].or(self.job[Count::MemoryPerCpu]).is_some()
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
            self.tasks = Some(self.gpus_counted().saturating_mul(each));
        }
        let cpus_per_gpu = given_per_gpu(self.job, Text::CpusPerGres);
        for gres in &mut self.gres {
            if let Some(nodes @ 1..) = gres.per_job.checked_div(gres.per_node) {
                (self.min_nodes, self.max_nodes) = (nodes, Some(nodes));
            }
            if let Some(tasks @ 1..) = gres.per_node.checked_div(gres.per_task) {
                self.tasks_per_node.get_or_insert(tasks);
            }
            if let Some(tasks @ 1..) = gres.per_socket.checked_div(gres.per_task) {
                self.tasks_per_socket.get_or_insert(tasks);
            }
            if gres.per_task > 0 {
                let by_nodes = self.min_nodes.saturating_mul(self.tasks_per_node.unwrap_or(1));
                let implied = if gres.per_job > 0 { gres.per_job.div_ceil(gres.per_task) } else { by_nodes };
                gres.per_job = self.tasks.get_or_insert(implied).saturating_mul(gres.per_task);
                // Slurm misses this step for a GPU with a type.
                if let Some(each) = cpus_per_gpu.filter(|_| gres.name == "gpu") {
                    self.cpus_per_task = self.cpus_per_task.max(each.saturating_mul(gres.per_task));
                    self.has_cpus_per_task = true;
                }
            }
            if gres.per_job > 0 && !self.job.flag(Count::Submitted) {
                self.max_nodes = self.max_nodes.map(|most| most.min(gres.per_job));
            }
        }
        if self.gpus().next().is_some() {
            self.given_cpus_per_gpu = cpus_per_gpu.unwrap_or(0);
            self.cpus_per_gpu = self.given_cpus_per_gpu;
        }
    }

    /// Follows `validate_job_create_req` and `_copy_job_desc_to_job_record`.
    fn derive_from_tasks(&mut self) {
        self.tasks = self.tasks.or(self.tasks_per_node.map(|each| each.saturating_mul(self.min_nodes)));
        self.min_cpus_per_node = self.min_cpus_per_node.max(self.cpus_per_task);
        if let Some(tasks) = self.tasks.filter(|_| !self.overcommits) {
            // Tasks that follow from GPUs are not new, even if a record has more of them than CPUs.
            let may_be_new = self.behaviour.adds_cpus_for_new_tasks && !self.job.flag(Count::TasksPerGpu);
            let is_settled = self.job.flag(Count::Submitted) && !may_be_new;
            if tasks > self.min_cpus && !is_settled {
                self.min_cpus = self.cpus_of(tasks);
            }
            if tasks > 1 {
                self.min_cpus_per_node = self.min_cpus_per_node.max(self.cpus_of(self.tasks_per_node.unwrap_or(1)));
            }
        }
    }

    fn count_cpus_of_gres(&mut self) {
        self.min_cpus = self.min_cpus.max(self.cpus_per_gpu.saturating_mul(self.gpus_counted()));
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
        (self.min_cpus_per_node, self.has_cpus_for_memory) = (cpus, true);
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
                None => (self.min_cpus_per_node, self.has_cpus_for_memory) = (self.cpus_per_task, true),
            }
        }
    }

    /// Follows `_set_gpu_defaults`.
    fn take_gpu_defaults(&mut self) {
        self.mb_per_gpu =
            given_per_gpu(self.job, Text::MemoryPerGres).or(self.partition.default_mb_per_gpu).unwrap_or(0);
        if let Some(default) = self.partition.default_cpus_per_gpu.filter(|_| !self.has_cpus_per_task) {
            // The default widens the tasks even of a job that gives --cpus-per-gpu.
            let gpus_per_task = self.gpus().map(|gres| gres.per_task).max().unwrap_or(0);
            self.cpus_per_task = self.cpus_per_task.max(default.saturating_mul(gpus_per_task));
            if self.cpus_per_gpu == 0 {
                self.cpus_per_gpu = default;
            }
        }
        self.least_cpus_per_gpu = self.cpus_per_gpu;
        // The memory of the GPUs replaces any other default.
        if self.mb_per_gpu > 0 && !self.gives_memory() {
            self.memory_without_gpus = std::mem::replace(&mut self.memory, Memory::WholeNode);
        }
    }

    /// The latest releases give a job without `--nodes` a limit of one node for each task.
    pub fn recorded_max_nodes(&self) -> Option<u64> {
        self.max_nodes.or(self.tasks.filter(|_| self.behaviour.tries_single_nodes))
    }

    /// Follows `get_node_cnts`: a QOS lifts `MaxNodes` only for a job that has a limit of its own.
    fn partition_max_nodes(&self, context: &SizingContext<'_>) -> Option<u64> {
        self.partition.max_nodes.filter(|_| !context.lifts_max_nodes || self.recorded_max_nodes().is_none())
    }

    fn settle_node_range(&mut self, context: &SizingContext<'_>) {
        if !context.lifts_min_nodes {
            self.min_nodes = self.min_nodes.max(self.partition.min_nodes);
        }
        self.is_tried_on_one_node = self.behaviour.tries_single_nodes
            && self.partition.grain != Grain::Node
            && [self.recorded_max_nodes(), self.partition_max_nodes(context)].contains(&Some(1));
        if self.job.flag(Count::Spread) {
            self.max_nodes = self.max_nodes.or(self.tasks);
            if self.behaviour.spreads_over_weights && !self.is_tried_on_one_node {
                self.extra_nodes = self.nodes_added_by_spreading(context);
            }
        }
        // select/linear adds no nodes for --ntasks-per-node.
        let may_add_nodes = self.partition.grain != Grain::Node && self.max_nodes != Some(1);
        if let (Some(tasks), Some(each)) = (self.tasks, self.tasks_per_node.filter(|_| may_add_nodes)) {
            // Slurm may ignore --ntasks-per-node for a job that it tries on one node, or that has GRES for the whole job.
            if (self.max_nodes.is_none() || self.min_nodes > 1) && !self.has_gres_per_job() {
                self.fewest_nodes = self.fewest_nodes.max(tasks.div_ceil(each));
            }
            self.min_nodes = self.min_nodes.max(tasks.div_ceil(each));
        }
        // The nodes for each count of a constraint, and the named ones, may or may not be the same nodes.
        if context.choice.counted > 0 && self.max_nodes.is_none() {
            let picked = (context.choice.counted + context.choice.named).saturating_sub(self.min_nodes);
            self.extra_nodes = self.extra_nodes.saturating_add(picked);
            // Slurm picks the nodes of a count with one CPU each, so each may give the GPUs of one task only.
            let most = self.gres.iter().map(|gres| self.nodes_beside_counts(gres, context)).max().unwrap_or(0);
            let most = most.max(self.most_nodes_of_counts(context));
            self.extra_nodes = self.extra_nodes.max(most.saturating_sub(self.min_nodes));
        }
    }

    /// Later releases take a node of each scheduling weight for a `--spread-job`, even if it has enough.
    fn nodes_added_by_spreading(&self, context: &SizingContext<'_>) -> u64 {
        let choice = context.choice;
        let weights: u64 = context.shapes.iter().map(|shape| shape.weights).sum();
        // The first weight has a node that the job needs, unless the job has named all of those.
        let has_named_all = choice.named >= self.min_nodes && self.max_nodes.is_none_or(|most| most > choice.named);
        let by_weights = if has_named_all { weights } else { weights.saturating_sub(1) };
        if !self.has_gres_per_job() && choice.counted == 0 {
            return by_weights;
        }
        // Slurm counts GRES only after it has stopped adding nodes, and it adds more for each count of a constraint.
        // The nodes of further weights take it past its own limit.
        let all = context.shapes.iter().map(|shape| shape.count).fold(0, u64::saturating_add);
        self.max_nodes.filter(|_| by_weights == 0).unwrap_or(all).saturating_sub(self.min_nodes)
    }

    /// Slurm picks the nodes of each count as if they alone had to have the GRES of the whole job. So several counts may
    /// bring this many nodes.
    pub fn most_nodes_of_counts(&self, context: &SizingContext<'_>) -> u64 {
        let choice = context.choice;
        if choice.counts < 2 {
            return 0;
        }
        let for_gres = self.gres.iter().map(|gres| gres.most_nodes_needed(context.shapes)).max().unwrap_or(0);
        // Each count has at least one node already.
        let added = for_gres.saturating_sub(1).saturating_mul(choice.counts);
        let allowed = context.shapes.iter().map(|shape| choice.allowed_of(shape)).fold(0, u64::saturating_add);
        added.saturating_add(choice.counted + choice.named).min(allowed)
    }

    /// The nodes that may be needed for `gres` if those of a constraint's counts each serve one task.
    /// Older releases do that only where sockets are allocated. In later ones, the other nodes may give as little.
    fn nodes_beside_counts(&self, gres: &GresDemand, context: &SizingContext<'_>) -> u64 {
        let (for_task, counted) = (gres.per_task.max(1), context.choice.counted);
        let tasks = gres.per_job / for_task;
        if self.gres_for_tasks(gres, 1).is_none() && self.given_cpus_for_each(gres) == 0 {
            return 0;
        }
        if self.behaviour.keeps_task_count {
            return tasks;
        }
        if self.partition.grain != Grain::Socket || self.is_exclusive {
            return 0;
        }
        let on_nodes = context.shapes.iter().map(|shape| shape.gres_count(&gres.name) / for_task);
        let fewest = on_nodes.filter(|tasks| *tasks > 0).min();
        fewest.map_or(0, |each| counted.saturating_add(tasks.saturating_sub(counted).div_ceil(each)))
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
        let by_partition = self.partition_max_nodes(context);
        let most = [self.max_nodes, by_tasks, by_partition].into_iter().flatten().fold(u64::from(u32::MAX), u64::min);
        most.max(self.min_nodes).saturating_add(self.extra_nodes)
    }
}
