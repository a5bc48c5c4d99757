//! What one idle node offers a job. This follows `_can_job_run_on_node` and what it calls.

use super::demand::{Demand, GresDemand, Memory};
use crate::job::{Count, Grain, NodeShape, Text};

/// Stands for a figure that is not known, and so limits nothing.
const PLENTY: u64 = 1 << 48;

/// Slurm first tries to keep a job's CPUs beside its GPUs. If that fails, it tries again with any CPUs.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    First,
    Second,
}

#[derive(Clone, Copy)]
pub struct Capacity<'a> {
    pub shape: &'a NodeShape,
    /// The cores that jobs may have, and the threads of each that this job uses.
    pub cores: u64,
    pub threads_used: u64,
    /// The sockets that the job's cores may lie on.
    pub sockets: u64,
    pub cpus: u64,
    /// `--mincpus` can take the job past the limits on `cpus`, but not past the cores that Slurm keeps for it.
    pub kept_cores: u64,
    /// The CPUs that count towards the job's need. They are fewer if the node's GRES limits its tasks.
    pub counted_cpus: u64,
    /// Slurm gives these CPUs even if the node's tasks do not need them.
    pub least_cpus: u64,
    /// Older releases count towards the job's need only the CPUs that come with the node's GPUs.
    pub most_counted_cpus: u64,
    pub most_tasks: u64,
    pub most_gpus: u64,
}

impl NodeShape {
    pub(super) fn threads(&self) -> u64 {
        self.threads_per_core.max(1)
    }

    pub(super) fn socket_count(&self) -> u64 {
        self.sockets.max(1)
    }

    /// With the specialised cores.
    pub(super) fn all_cores(&self) -> u64 {
        if self.cpus == 0 { PLENTY } else { (self.cpus + self.specialised_cpus).div_ceil(self.threads()) }
    }

    pub(super) fn cores_per_socket(&self) -> u64 {
        self.all_cores().div_ceil(self.socket_count())
    }

    /// A node that no controller has described may have GPUs of any type.
    pub(super) fn gres_count(&self, name: &str) -> u64 {
        match self.nodes.is_empty() {
            true if self.cpus == 0 => PLENTY,
            true => self.gres.could_give(name),
            false => self.gres.count(name),
        }
    }
}

impl Demand<'_> {
    /// `--hint=multithread` sets no limit, in place of the site's one task to a core.
    pub fn tasks_per_core(&self) -> Option<u64> {
        let limit = self.given(Count::TasksPerCore).or(self.partition.one_task_per_core.then_some(1));
        limit.filter(|tasks| *tasks < u16::MAX.into())
    }

    fn threads_used(&self, shape: &NodeShape) -> u64 {
        if self.partition.one_task_per_core && self.cpus_per_gpu > 0 {
            return shape.threads();
        }
        let limits = [self.tasks_per_core().map(|tasks| self.cpus_of(tasks)), self.given(Count::ThreadsPerCore)];
        limits.into_iter().flatten().fold(shape.threads(), u64::min)
    }

    /// The cores that hold `cpus`. With one task to a core, no two tasks share a core.
    pub fn cores_for(&self, cpus: u64, threads_used: u64) -> u64 {
        if self.tasks_per_core() == Some(1) && self.cpus_per_task > threads_used {
            let whole_tasks = (cpus / self.cpus_per_task).saturating_mul(self.cpus_per_task.div_ceil(threads_used));
            whole_tasks + (cpus % self.cpus_per_task).div_ceil(threads_used)
        } else {
            cpus.div_ceil(threads_used)
        }
    }

    /// The job may have its own number of specialised cores in place of the node's.
    fn specialised_cores(&self, shape: &NodeShape) -> u64 {
        let by_threads = self.job[Count::ThreadSpec].filter(|_| shape.threads() == 1);
        let own = self.job[Count::CoreSpec].or(by_threads).filter(|_| self.partition.allows_core_spec);
        own.unwrap_or(shape.specialised_cores)
    }

    /// Follows `_estimate_cpus_per_gres`: if the tasks and the GPUs of a job divide evenly, each GPU gets its share of CPUs.
    pub fn estimated_cpus_per_gpu(&self) -> Option<u64> {
        let is_estimated = self.behaviour.gives_gpus_their_cpus && self.cpus_per_gpu == 0;
        let gpus = self.gpus().map(|gres| gres.per_job).find(|count| is_estimated && *count > 0)?;
        let tasks = self.tasks.filter(|tasks| tasks.is_multiple_of(gpus) || gpus.is_multiple_of(*tasks))?;
        self.cpus_of(tasks).is_multiple_of(gpus).then(|| self.cpus_of(tasks) / gpus)
    }

    /// The tasks that the job must be able to run on one node.
    fn least_tasks_on_node(&self) -> u64 {
        let all = self.tasks.filter(|_| self.max_nodes == Some(1) && !self.overcommits);
        self.tasks_per_node.or(all).unwrap_or(1)
    }
}

impl<'a> Capacity<'a> {
    /// The node, enlarged if need be, so that a job has a size even if no node can hold it.
    pub fn at_least_enough(demand: &Demand<'_>, shape: &'a NodeShape) -> Self {
        let threads_used = demand.threads_used(shape);
        let cores = shape.all_cores().saturating_sub(demand.specialised_cores(shape));
        let least = demand.min_cpus_per_node.max(demand.gpu_cpus_per_node()).max(demand.cpus_per_task);
        let cpus = (cores * threads_used / demand.cpus_per_task * demand.cpus_per_task).max(least);
        Self {
            shape,
            cores,
            threads_used,
            sockets: shape.socket_count(),
            cpus,
            kept_cores: PLENTY,
            counted_cpus: cpus,
            least_cpus: 0,
            most_counted_cpus: PLENTY,
            most_tasks: PLENTY,
            most_gpus: PLENTY,
        }
    }

    /// `None` means that Slurm would not put the job on such a node.
    pub fn of(demand: &Demand<'_>, shape: &'a NodeShape, pass: Pass) -> Option<Self> {
        let mut node = Self::at_least_enough(demand, shape);
        let is_described = !shape.nodes.is_empty();
        if is_described && !node.has_the_hardware(demand) {
            return None;
        }
        node.cpus = match demand.partition.grain {
            Grain::Node => node.cpus_under_linear(demand)?,
            _ => node.usable_cpus(demand)?,
        };
        if node.cpus < demand.cpus_of(demand.least_tasks_on_node()) {
            return None;
        }
        if !demand.partition.ignores_memory && shape.memory_mb > 0 {
            node.limit_by_memory(demand)?;
        }
        if pass == Pass::First && shape.gpu_sockets > 0 && demand.partition.grain != Grain::Node {
            node.limit_to_gpu_sockets(demand)?;
        }
        node.counted_cpus = node.cpus;
        if !demand.gres.is_empty() {
            node.limit_by_gres(demand, pass)?;
        }
        (node.counted_cpus > 0).then_some(node)
    }

    fn has_the_hardware(&self, demand: &Demand<'_>) -> bool {
        let shape = self.shape;
        let needs = [
            (Count::SocketsPerNode, shape.sockets),
            (Count::CoresPerSocket, shape.cores_per_socket()),
            (Count::DiskPerNode, shape.disk_mb),
        ];
        let threads = demand.given(Count::ThreadsPerCore).filter(|_| demand.tasks_per_core().is_none());
        needs.into_iter().all(|(field, has)| demand.job[field] <= Some(has)) && threads <= Some(shape.threads())
    }

    fn cpus_under_linear(&self, demand: &Demand<'_>) -> Option<u64> {
        // Slurm takes --ntasks-per-core at its word, whatever threads the cores have.
        let each = demand.tasks_per_core().map_or(0, |tasks| demand.cpus_of(tasks)).max(self.shape.threads());
        let all = self.shape.all_cores().saturating_mul(each);
        (all >= demand.min_cpus_per_node)
            .then(|| demand.tasks_per_node.map_or(all, |tasks| all.min(demand.cpus_of(tasks))))
    }

    /// Follows `_allocate_sc`.
    fn usable_cpus(&mut self, demand: &Demand<'_>) -> Option<u64> {
        let (shape, partition, threads) = (self.shape, demand.partition, self.threads_used);
        let (mut sockets, mut cores) = (shape.socket_count(), self.cores);
        if partition.grain == Grain::Socket && demand.job[Count::CoreSpec].is_none() {
            // Slurm takes the specialised cores from each socket in turn, and such a socket is no longer whole.
            sockets = sockets.saturating_sub(demand.specialised_cores(shape));
            cores = sockets * shape.cores_per_socket();
        }
        if let Some(most) = partition.max_cpus_per_socket {
            cores = cores.min(sockets.saturating_mul(most / shape.threads()));
        }
        let most = partition.max_cpus_per_node.unwrap_or(PLENTY);
        if cores * threads < demand.min_cpus_per_node || (demand.is_exclusive && cores * shape.threads() > most) {
            return None;
        }
        let tasks_per_socket = demand.given(Count::TasksPerSocket);
        if let Some(tasks) = tasks_per_socket {
            cores = cores.min(sockets.saturating_mul(demand.cpus_of(tasks).div_ceil(threads)));
        }
        let each = demand.cpus_per_task;
        let task_cores = demand.cores_for(each, threads);
        let mut cpus = match demand.tasks_per_core() {
            Some(1) if each > threads => cores / task_cores * each + cores % task_cores * threads,
            _ => cores * threads,
        };
        if demand.behaviour.offers_whole_tasks && demand.gres.is_empty() {
            let by_sockets = tasks_per_socket.map(|tasks| tasks.saturating_mul(sockets));
            let by_node = demand.tasks_per_node.filter(|_| !demand.is_exclusive);
            let tasks = [by_sockets, by_node].into_iter().flatten().fold(cpus / each, u64::min);
            cpus = (tasks * each).max(demand.min_cpus_per_node.min(cpus));
            if by_node.is_some() && by_sockets.is_none() && partition.max_cpus_per_socket.is_none() {
                self.sockets = demand.cores_for(cpus, threads).div_ceil(shape.cores_per_socket());
            }
        }
        if partition.allows_core_spec && shape.threads() > 1 {
            let spare = (shape.all_cores() * shape.threads()).saturating_sub(cpus);
            cpus = cpus.saturating_sub(demand.job[Count::ThreadSpec].filter(|kept| *kept > spare).unwrap_or(0));
        }
        Some(cpus.min(most))
    }

    fn limit_by_memory(&mut self, demand: &Demand<'_>) -> Option<()> {
        let (shape, grain) = (self.shape, demand.partition.grain);
        let each = match demand.memory {
            Memory::PerCpu(megabytes) => megabytes,
            Memory::PerNode(megabytes) => return (megabytes <= shape.memory_mb).then_some(()),
            Memory::WholeNode => return Some(()),
        };
        let affordable = shape.memory_mb / each;
        if grain == Grain::Node {
            return (affordable >= shape.cpus).then_some(());
        }
        if self.cpus > affordable && demand.is_exclusive {
            return None;
        }
        if grain != Grain::Cpu && demand.tasks_per_core() == Some(1) && demand.cpus_per_task == 1 {
            self.cpus = self.cpus.min(affordable / shape.threads());
        } else if self.cpus > affordable {
            let has_thread_limit = demand.tasks_per_core().or(demand.given(Count::ThreadsPerCore)).is_some();
            let step = match grain {
                Grain::Cpu => 1,
                Grain::Socket if !has_thread_limit => shape.cores_per_socket() * shape.threads(),
                _ => self.threads_used,
            };
            self.cpus = self.cpus.saturating_sub((self.cpus - affordable).next_multiple_of(step));
        }
        self.cpus -= self.cpus % demand.cpus_per_task;
        (self.cpus >= demand.tasks_per_node.unwrap_or(1)).then_some(())
    }

    /// Slurm takes sockets until their GPUs are enough for the job.
    fn limit_to_gpu_sockets(&mut self, demand: &Demand<'_>) -> Option<()> {
        let shape = self.shape;
        let by_tasks =
            demand.given(Count::TasksPerSocket).map(|tasks| demand.cpus_of(tasks).div_ceil(self.threads_used));
        let cpus_in_socket = shape.cores_per_socket().min(by_tasks.unwrap_or(PLENTY)) * shape.threads();
        let by_cpus = cpus_in_socket.checked_div(demand.cpus_per_gpu).unwrap_or(PLENTY);
        let gpus_in_socket = shape.gres.count("gpu").div_ceil(shape.gpu_sockets).min(by_cpus).max(1);
        let wanted = demand.gpus().map(|gres| if gres.per_node > 0 { gres.per_node } else { gres.per_job });
        let sockets = match wanted.fold(0, u64::saturating_add) {
            0 => shape.gpu_sockets,
            gpus => gpus.div_ceil(gpus_in_socket).min(shape.gpu_sockets),
        };
        (self.sockets, self.cpus) = (sockets, self.cpus.min(sockets * cpus_in_socket));
        (self.cpus >= demand.cpus_of(demand.least_tasks_on_node())).then_some(())
    }

    /// The most of `gres` that the job can take on this node.
    pub fn gres(&self, demand: &Demand<'_>, gres: &GresDemand) -> u64 {
        if gres.per_node > 0 {
            return gres.per_node;
        }
        let mut count = self.shape.gres_count(&gres.name);
        if gres.is_gpu() {
            count = count.min(self.most_gpus);
        }
        if let Some(tasks) = count.checked_div(gres.per_task) {
            count = tasks.min(self.most_tasks) * gres.per_task;
        }
        count.max(demand.least_on_node(gres))
    }

    /// The tasks that Slurm plans for on one node, before it looks at the node's GRES. This follows `_select_cores`.
    fn planned_tasks(&self, demand: &Demand<'_>) -> u64 {
        let per_socket =
            demand.given(Count::TasksPerSocket).map(|tasks| tasks.saturating_mul(self.shape.socket_count()));
        let per_core = demand.tasks_per_core().map(|tasks| tasks.saturating_mul(self.cores));
        let most_nodes = demand.max_nodes.or(demand.tasks.filter(|_| demand.behaviour.keeps_task_count));
        let is_fixed = most_nodes == Some(demand.min_nodes);
        let by_count = match demand.tasks {
            Some(tasks) if demand.job.flag(Count::TasksPerGpu) && (is_fixed || !demand.behaviour.keeps_task_count) => {
                Some((tasks / demand.min_nodes).max(1))
            }
            Some(tasks) if demand.max_nodes == Some(1) => Some(tasks),
            Some(tasks) if tasks == 1 || (is_fixed && tasks == demand.min_nodes) => Some(1),
            _ => None,
        };
        let mut tasks = demand.tasks_per_node.or(per_socket).or(per_core).or(by_count).unwrap_or(PLENTY);
        if !demand.overcommits {
            tasks = tasks.min(self.cpus / demand.cpus_per_task);
        }
        if demand.behaviour.keeps_task_count {
            tasks = tasks.min(demand.tasks.unwrap_or(PLENTY));
        }
        tasks
    }

    /// Follows `gres_select_filter_remove_unusable` and `gres_filter_sock_core`.
    fn limit_by_gres(&mut self, demand: &Demand<'_>, pass: Pass) -> Option<()> {
        let shape = self.shape;
        let tasks_per_gpu = demand.given(Count::TasksPerGpu);
        let cpus_per_gpu = match tasks_per_gpu {
            Some(tasks) if demand.given_per_gpu(Text::CpusPerGres).is_none() => demand.cpus_of(tasks),
            _ => demand.estimated_cpus_per_gpu().filter(|_| pass == Pass::First).unwrap_or(demand.cpus_per_gpu),
        };
        let by_memory = shape.memory_mb.checked_div(demand.mb_per_gpu);
        let by_memory = by_memory.filter(|_| !demand.partition.ignores_memory && shape.memory_mb > 0);
        self.most_gpus = [self.cpus.checked_div(cpus_per_gpu), by_memory].into_iter().flatten().fold(PLENTY, u64::min);
        let mut tasks = self.planned_tasks(demand);
        let mut gpus: u64 = 0;
        for gres in &demand.gres {
            let has = shape.gres_count(&gres.name).min(if gres.is_gpu() { self.most_gpus } else { PLENTY });
            if has < demand.least_on_node(gres) {
                return None;
            }
            if let Some(most) = has.checked_div(gres.per_task) {
                tasks = tasks.min(most);
                self.most_tasks = self.most_tasks.min(tasks);
            }
            if gres.is_gpu() {
                let usable = match (gres.per_job, gres.per_node) {
                    (0, 0) => gres.per_socket.saturating_mul(self.sockets).min(has),
                    (0, per_node) => per_node,
                    // Later releases keep a GPU back for each of the job's other nodes.
                    (per_job, _) if demand.behaviour.gives_gpus_their_cpus => {
                        let for_others = gres.per_task.max(1).saturating_mul(demand.min_nodes - 1);
                        self.gres(demand, gres).min(per_job.saturating_sub(for_others).max(demand.least_on_node(gres)))
                    }
                    (per_job, _) => self.gres(demand, gres).min(per_job),
                };
                gpus = gpus.saturating_add(usable);
            }
        }
        if let Some(each) = demand.given_per_gpu(Text::CpusPerGres).filter(|_| !demand.behaviour.gives_gpus_their_cpus)
        {
            let for_job = demand.gpus().filter(|gres| gres.per_job > 0);
            let most = for_job.map(|gres| shape.gres_count(&gres.name).min(self.most_gpus).saturating_mul(each)).max();
            self.most_counted_cpus = most.unwrap_or(PLENTY);
        }
        if demand.partition.grain != Grain::Node {
            self.keep_cpus_near_gres(demand, tasks, gpus.saturating_mul(cpus_per_gpu), tasks_per_gpu.is_some());
        }
        Some(())
    }

    /// Slurm keeps only the cores that the planned tasks, or the GPUs, could need.
    fn keep_cpus_near_gres(&mut self, demand: &Demand<'_>, mut tasks: u64, gpu_cpus: u64, by_tasks: bool) {
        let (behaviour, threads) = (demand.behaviour, self.threads_used);
        let has_cpus_per_gpu = demand.cpus_per_gpu > 0 && (!by_tasks || demand.job[Text::CpusPerGres].is_some());
        if behaviour.gives_gpus_their_cpus && gpu_cpus > 0 {
            let by_layout = demand.given(Count::TasksPerSocket).or(demand.tasks_per_core());
            let least = demand.tasks_per_node.or(by_layout).unwrap_or(demand.least_tasks_on_node());
            // With a count for each socket, Slurm plans tasks for all of the node's GPUs.
            let for_all_gpus = self.shape.gres_count("gpu").min(self.most_gpus).saturating_mul(demand.cpus_per_gpu);
            let is_by_socket = demand.gpus().any(|gres| gres.per_socket > 0 && gres.per_node == 0 && gres.per_job == 0);
            let for_tasks = if is_by_socket { for_all_gpus.max(gpu_cpus) } else { gpu_cpus };
            let is_short = for_tasks < demand.cpus_of(least).max(demand.min_cpus_per_node);
            tasks = if is_short { least } else { tasks.min(for_tasks / demand.cpus_per_task) };
        }
        let in_core = demand.given(Count::ThreadsPerCore).unwrap_or(PLENTY).min(self.shape.threads());
        let task_cores = match demand.tasks_per_core() {
            Some(1) => tasks.saturating_mul(demand.cpus_per_task.div_ceil(in_core)),
            _ => demand.cpus_of(tasks).div_ceil(in_core),
        };
        let cores = task_cores.max(gpu_cpus.div_ceil(in_core));
        if demand.partition.grain != Grain::Socket || !behaviour.gives_gpus_their_cpus {
            self.kept_cores = cores;
            let each = if behaviour.gives_gpus_their_cpus { in_core } else { self.shape.threads() };
            self.cpus = self.cpus.min(cores.saturating_mul(each));
        }
        self.counted_cpus = self.cpus;
        if !has_cpus_per_gpu {
            self.counted_cpus = self.cpus.min(demand.cpus_of(tasks));
        }
        if demand.job.flag(Count::EnforcesBinding) || (has_cpus_per_gpu && behaviour.gives_gpus_their_cpus) {
            self.least_cpus = self.cpus.min(cores.saturating_mul(threads));
        }
        if behaviour.keeps_task_count {
            self.most_tasks = self.most_tasks.min(tasks);
        }
    }
}
