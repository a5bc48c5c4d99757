//! What one idle node offers a job, before Slurm chooses among the nodes. This follows `_can_job_run_on_node`.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::demand::{Demand, GresDemand, Memory, has_core_spec};
use super::sockets::BySocket;
use crate::job::{ANY_TASKS_PER_CORE, Count, Grain, NodeShape, is_gres_of, spelling};

/// Stands for a figure that is not known, and so limits nothing.
pub const PLENTY: u64 = 1 << 48;

#[derive(Clone)]
pub struct Capacity<'a> {
    pub shape: &'a NodeShape,
    /// The cores that the job may have, and the threads of each that it uses.
    pub cores: BySocket,
    pub threads_used: u64,
    pub cpus: u64,
    /// There is one for each GRES of the job.
    pub gres: SmallVec<[NodeGres; 1]>,
    /// The node is taken to hold the job, whatever it has.
    pub is_enlarged: bool,
}

/// What a node has of one GRES that the job asks for.
#[derive(Clone)]
pub struct NodeGres {
    pub count: u64,
    /// The most that the request, the node's CPUs and its memory allow.
    pub most: u64,
    /// It is empty unless gres.conf binds the GRES to sockets.
    pub by_socket: BySocket,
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

    /// Notes the sockets of the specialised cores, from a list of CPUs such as `CpuSpecList`.
    pub fn specialise(&mut self, cpus: &str) {
        let (threads, last) = (self.threads(), self.all_cores() - 1);
        let ranges = spelling::cpu_ranges(cpus).map(|cpus| cpus.start() / threads..=last.min(cpus.end() / threads));
        let mut counts = BySocket::even(self.socket_count(), 0);
        for core in ranges.flatten().collect::<BTreeSet<u64>>() {
            counts[(core / self.cores_per_socket()) as usize] += 1;
        }
        self.specialised_by_socket = if counts.total() > 0 { counts[..].into() } else { Box::default() };
    }

    /// A node that no controller has described may have GPUs of any type.
    pub(super) fn gres_count(&self, name: &str) -> u64 {
        match self.nodes.is_empty() {
            true if self.cpus == 0 => PLENTY,
            true => self.gres.could_give(name),
            false => self.gres.count(name),
        }
    }

    /// The GPUs are taken to lie evenly on their sockets, in the order of the node's list.
    fn gpus_by_socket(&self, wanted: &str) -> BySocket {
        let each = self.gres.count("gpu").div_ceil(self.gpu_sockets());
        let on_socket = |at: u64| if at < 64 && self.gpu_socket_mask >> at & 1 == 1 { each } else { 0 };
        let mut places: BySocket = (0..self.socket_count()).map(on_socket).collect();
        let mut found = BySocket::even(self.socket_count(), 0);
        for (name, count) in self.gres.iter().filter(|(name, _)| is_gres_of(name, "gpu")) {
            let taken = places.in_order(count);
            places = places.without(&taken);
            if is_gres_of(name, wanted) {
                found = found.with(&taken);
            }
        }
        found
    }
}

impl Demand<'_> {
    /// `--hint=multithread` sets no limit, in place of the site's one task to a core.
    pub fn tasks_per_core(&self) -> Option<u64> {
        let limit = self.given(Count::TasksPerCore).or(self.partition.one_task_per_core.then_some(1));
        limit.filter(|tasks| *tasks < ANY_TASKS_PER_CORE)
    }

    /// The job's own limit on the threads that it uses of each core.
    fn thread_limit(&self) -> Option<u64> {
        let by_tasks = self.tasks_per_core().map(|tasks| self.cpus_of(tasks));
        [by_tasks, self.given(Count::ThreadsPerCore)].into_iter().flatten().min()
    }

    /// The site's one task to a core gives way to the CPUs that come with GPUs.
    fn uses_all_threads(&self) -> bool {
        self.partition.one_task_per_core && self.gpu_cpus_per_node() > 0
    }

    fn threads_used(&self, shape: &NodeShape) -> u64 {
        self.thread_limit().filter(|_| !self.uses_all_threads()).unwrap_or(PLENTY).min(shape.threads())
    }

    /// With one task to a core, no two tasks share a core.
    fn keeps_tasks_apart(&self, threads_used: u64) -> bool {
        self.tasks_per_core() == Some(1) && self.cpus_per_task > threads_used
    }

    /// The cores that hold `cpus`.
    pub fn cores_for(&self, cpus: u64, threads_used: u64) -> u64 {
        if self.keeps_tasks_apart(threads_used) {
            let whole_tasks = (cpus / self.cpus_per_task).saturating_mul(self.cpus_per_task.div_ceil(threads_used));
            whole_tasks + (cpus % self.cpus_per_task).div_ceil(threads_used)
        } else {
            cpus.div_ceil(threads_used)
        }
    }

    /// The CPUs that `cores` hold.
    fn cpus_in(&self, cores: u64, threads_used: u64) -> u64 {
        if self.keeps_tasks_apart(threads_used) && !self.uses_all_threads() {
            let task_cores = self.cpus_per_task.div_ceil(threads_used);
            self.cpus_of(cores / task_cores).saturating_add(cores % task_cores * threads_used)
        } else {
            cores.saturating_mul(threads_used)
        }
    }

    /// The node's cores without the specialised ones. The job may have its own number of those. Slurm then takes the
    /// node's first, and any more from each socket in turn, from the last.
    pub fn free_cores(&self, shape: &NodeShape) -> BySocket {
        let by_threads = self.job[Count::ThreadSpec].filter(|_| shape.threads() == 1);
        let own = self.job[Count::CoreSpec].or(by_threads).filter(|_| self.partition.allows_core_spec);
        let all = BySocket::even(shape.socket_count(), shape.cores_per_socket());
        if own.is_none() && shape.specialised_by_socket.is_empty() {
            return all;
        }
        let of_node: BySocket = (0..all.len()).map(|at| *shape.specialised_by_socket.get(at).unwrap_or(&0)).collect();
        let from_last = |count: u64| all.in_turn(count).reversed();
        let kept = match own.unwrap_or(of_node.total()) {
            count if count <= of_node.total() => of_node.in_order(count),
            count if of_node == from_last(of_node.total()) => from_last(count),
            count => of_node.with(&from_last(count - of_node.total())),
        };
        all.without(&kept.at_most(shape.cores_per_socket()))
    }

    /// Older releases lose a CPU of a one-node job with GRES, if the node's free CPUs end within a core.
    fn may_lose_a_cpu(&self) -> bool {
        let takes_part_of_one_node =
            self.max_nodes == Some(1) && !self.is_exclusive && self.partition.grain != Grain::Node;
        takes_part_of_one_node && !self.gres.is_empty() && !self.behaviour.gives_gpus_their_cpus
    }

    /// The tasks that the job must be able to run on one node.
    fn least_tasks_on_node(&self) -> u64 {
        let all = self.tasks.filter(|_| self.max_nodes == Some(1) && !self.overcommits);
        self.tasks_per_node.or(all).unwrap_or(1)
    }

    /// Follows `_socks_per_node`: the sockets that the job's tasks need on each node, if Slurm can tell.
    fn sockets_for_tasks(&self) -> Option<u64> {
        let tasks = self.tasks.unwrap_or(0);
        if self.cpus_of(tasks).max(self.min_cpus) / self.min_nodes <= 1 {
            return Some(1);
        }
        self.tasks_per_socket.map(|each| (tasks / self.min_nodes).div_ceil(each))
    }
}

impl<'a> Capacity<'a> {
    /// The node, enlarged if need be, so that a job has a size even if no node can hold it.
    pub fn at_least_enough(demand: &Demand<'_>, shape: &'a NodeShape) -> Self {
        let (cores, threads_used) = (demand.free_cores(shape), demand.threads_used(shape));
        let least = demand.min_cpus_per_node.max(demand.gpu_cpus_per_node()).max(demand.cpus_per_task);
        let cpus = demand.cpus_of(cores.total().saturating_mul(threads_used) / demand.cpus_per_task).max(least);
        let enough = |gres: &GresDemand| NodeGres {
            count: shape.gres_count(&gres.name).max(demand.least_on_node(gres)),
            most: PLENTY,
            by_socket: BySocket::default(),
        };
        Self { shape, cores, threads_used, cpus, gres: demand.gres.iter().map(enough).collect(), is_enlarged: true }
    }

    /// `None` means that Slurm would not put the job on such a node.
    pub fn of(demand: &Demand<'_>, shape: &'a NodeShape) -> Option<Self> {
        let (cores, threads_used) = (demand.free_cores(shape), demand.threads_used(shape));
        let mut node = Self { shape, cores, threads_used, cpus: 0, gres: SmallVec::new(), is_enlarged: false };
        let is_described = !shape.nodes.is_empty();
        if is_described && !node.has_the_hardware(demand) {
            return None;
        }
        if demand.partition.grain == Grain::Node {
            node.cpus = node.cpus_under_linear(demand)?;
        } else {
            if demand.job.flag(Count::EnforcesBinding) && !demand.behaviour.binds_on_every_socket {
                node.limit_bound_sockets(demand);
            }
            node.limit_cores(demand, is_described)?;
            node.cpus = node.usable_cpus(demand)?;
        }
        for gres in &demand.gres {
            node.gres.push(node.usable_gres(demand, gres)?);
        }
        if let Some(megabytes) = node.memory_mb(demand) {
            node.limit_by_memory(demand, megabytes)?;
        }
        (node.cpus > 0).then_some(node)
    }

    /// A node that loses a CPU of the job while it is idle may take the job once others have some of its cores.
    /// This is what it then offers. `None` means that it loses no CPU.
    pub fn partly_used(&self, demand: &Demand<'_>) -> Option<Self> {
        let threads = self.shape.threads();
        if !demand.may_lose_a_cpu() || self.cpus.is_multiple_of(threads) {
            return None;
        }
        // These CPUs end with both a core and a task.
        let cpus = self.cpus - self.cpus % demand.cpus_of(threads);
        (cpus > 0).then(|| Self { cpus, ..self.clone() })
    }

    /// `None` means that memory limits nothing.
    fn memory_mb(&self, demand: &Demand<'_>) -> Option<u64> {
        Some(self.shape.memory_mb).filter(|megabytes| *megabytes > 0 && !demand.partition.ignores_memory)
    }

    fn has_the_hardware(&self, demand: &Demand<'_>) -> bool {
        let shape = self.shape;
        let needs = [
            (Count::SocketsPerNode, shape.sockets),
            (Count::CoresPerSocket, shape.cores_per_socket()),
            (Count::DiskPerNode, shape.disk_mb),
        ];
        // select/linear goes by `ThreadsPerCore`, which is more than the shape's threads where a site counts cores as CPUs.
        let needs_threads = demand.tasks_per_core().is_none() && demand.partition.grain != Grain::Node;
        let threads = demand.given(Count::ThreadsPerCore).filter(|_| needs_threads);
        needs.into_iter().all(|(field, has)| demand.job[field] <= Some(has)) && threads <= Some(shape.threads())
    }

    fn cpus_under_linear(&self, demand: &Demand<'_>) -> Option<u64> {
        // Slurm takes --ntasks-per-core at its word, whatever threads the cores have.
        let each = demand.tasks_per_core().map_or(0, |tasks| demand.cpus_of(tasks)).max(self.shape.threads());
        let all = self.shape.all_cores().saturating_mul(each);
        (all >= demand.min_cpus_per_node)
            .then(|| demand.tasks_per_node.map_or(all, |tasks| all.min(demand.cpus_of(tasks))))
    }

    /// Of the sockets that have the job's GPUs, Slurm drops those with the fewest until the tasks need all that are left.
    /// It does so only for GPUs that are counted for the whole job.
    fn limit_bound_sockets(&mut self, demand: &Demand<'_>) {
        let Some(needed) = demand.sockets_for_tasks().filter(|_| self.shape.gpu_sockets() > 0) else { return };
        for gres in demand.gpus().filter(|gres| gres.per_job > 0 && gres.per_socket == 0) {
            let gpus = self.shape.gpus_by_socket(&gres.name);
            let mut sockets: SmallVec<[usize; 4]> = (0..gpus.len()).filter(|at| gpus[*at] > 0).collect();
            sockets.sort_by_key(|at| gpus[*at]);
            for at in sockets.into_iter().rev().skip(needed as usize) {
                self.cores[at] = 0;
            }
        }
    }

    /// Follows the first half of `_allocate_sc`, which leaves out the sockets and cores that the job may not have.
    fn limit_cores(&mut self, demand: &Demand<'_>, is_described: bool) -> Option<()> {
        let (shape, partition) = (self.shape, demand.partition);
        let needs_whole_sockets =
            partition.grain == Grain::Socket && !has_core_spec(demand.job, partition) && !demand.takes_broken_sockets;
        let by_partition = partition.max_cpus_per_socket.map_or(PLENTY, |cpus| cpus / shape.threads());
        for cores in self.cores.iter_mut() {
            let is_left_out = needs_whole_sockets && *cores < shape.cores_per_socket();
            *cores = if is_left_out { 0 } else { by_partition.min(*cores) };
        }
        let is_over_limit = partition.max_cpus_per_node.is_some_and(|most| self.cores.total() * shape.threads() > most);
        if demand.is_exclusive && is_over_limit {
            return None;
        }
        if !is_described {
            return Some(());
        }
        for cores in self.cores.iter_mut().filter(|cores| Some(**cores) < demand.job[Count::CoresPerSocket]) {
            *cores = 0;
        }
        let has_threads = demand.tasks_per_socket <= Some(shape.cores_per_socket() * shape.threads());
        (has_threads && self.cores.used_sockets() >= demand.given(Count::SocketsPerNode).unwrap_or(1)).then_some(())
    }

    /// Follows the second half of `_allocate_sc`, which keeps the cores of the CPUs that it offers.
    fn usable_cpus(&mut self, demand: &Demand<'_>) -> Option<u64> {
        let (shape, partition, threads, each) = (self.shape, demand.partition, self.threads_used, demand.cpus_per_task);
        let tasks_per_socket = demand.tasks_per_socket;
        let mut cpus = self.cores.total().saturating_mul(threads);
        let in_socket = |cores: &u64| cores.saturating_mul(threads).min(tasks_per_socket.unwrap_or(PLENTY));
        let mut tasks = self.cores.iter().map(in_socket).fold(0, u64::saturating_add);
        if cpus < demand.min_cpus_per_node {
            return None;
        }
        if !demand.is_exclusive {
            tasks = tasks.min(demand.tasks_per_node.unwrap_or(tasks));
        }
        if demand.behaviour.offers_whole_tasks && demand.gres.is_empty() {
            if demand.keeps_tasks_apart(threads) {
                cpus = demand.cpus_of(self.cores.total() / each.div_ceil(threads));
            } else {
                tasks = tasks.min(cpus / each);
                cpus = demand.cpus_of(tasks);
            }
            if demand.has_cpus_for_memory {
                cpus = cpus.max(demand.min_cpus_per_node);
            }
        }
        if cpus < demand.min_cpus_per_node || (Some(tasks) < demand.tasks_per_node && !demand.overcommits) {
            return None;
        }
        let cores_in_socket = tasks_per_socket.map_or(PLENTY, |tasks| demand.cpus_of(tasks).div_ceil(threads));
        self.cores = self.cores.at_most(cores_in_socket).in_order(demand.cores_for(cpus, threads));
        cpus = cpus.min(demand.cpus_in(self.cores.total(), threads));
        if partition.allows_core_spec && shape.cpus > 0 {
            let spare = (shape.cpus + shape.specialised_cpus).saturating_sub(cpus);
            cpus = cpus.saturating_sub(demand.job[Count::ThreadSpec].filter(|kept| *kept > spare).unwrap_or(0));
        }
        cpus = cpus.min(partition.max_cpus_per_node.unwrap_or(PLENTY));
        (cpus >= demand.cpus_of(demand.least_tasks_on_node())).then_some(cpus)
    }

    /// Follows `gres_select_filter_remove_unusable`.
    fn usable_gres(&self, demand: &Demand<'_>, gres: &GresDemand) -> Option<NodeGres> {
        let shape = self.shape;
        let mut found = NodeGres { count: shape.gres_count(&gres.name), most: PLENTY, by_socket: BySocket::default() };
        if demand.partition.grain == Grain::Node {
            return (found.count >= demand.least_on_node(gres)).then_some(found);
        }
        if shape.gpu_sockets() > 0 && gres.is_gpu() {
            found.by_socket = shape.gpus_by_socket(&gres.name);
            if demand.job.flag(Count::EnforcesBinding) {
                let if_near = |(count, cores): (&u64, &u64)| if *cores > 0 { *count } else { 0 };
                found.by_socket = found.by_socket.iter().zip(self.cores.iter()).map(if_near).collect();
                found.count = found.by_socket.total();
            }
            if gres.per_socket > 0 {
                let exactly = |count: &u64| if *count < gres.per_socket { 0 } else { gres.per_socket };
                found.by_socket = found.by_socket.iter().map(exactly).collect();
                found.count = found.by_socket.total();
            }
        }
        let least = [
            if demand.is_exclusive && shape.cpus > 0 { found.count } else { 0 },
            gres.per_node,
            gres.per_socket.saturating_mul(demand.sockets_for_tasks().unwrap_or(1)),
            gres.per_task.saturating_mul(demand.tasks_per_node.unwrap_or(1)),
        ];
        if let Some(by_memory) = self.memory_mb(demand).and_then(|all| all.checked_div(demand.mb_for_each(gres))) {
            (found.count, found.most) = (found.count.min(by_memory), by_memory);
        }
        if !demand.is_exclusive {
            let asked = [gres.per_node, gres.per_job].into_iter().find(|count| *count > 0);
            found.most = found.most.min(asked.unwrap_or(PLENTY));
        }
        if let Some(by_cpus) = self.cpus.checked_div(demand.cpus_for_each(gres)) {
            if by_cpus < gres.per_node.max(gres.per_socket).max(gres.per_task).max(1) {
                return None;
            }
            if !demand.is_exclusive || !demand.job.flag(Count::TasksPerGpu) {
                found.most =
                    found.most.min(self.cores.total().saturating_mul(shape.threads()) / demand.cpus_for_each(gres));
            }
        }
        (found.count.min(found.most) >= least.into_iter().fold(1, u64::max)).then_some(found)
    }

    fn limit_by_memory(&mut self, demand: &Demand<'_>, megabytes: u64) -> Option<()> {
        let (shape, grain) = (self.shape, demand.partition.grain);
        let each = match demand.memory {
            Memory::PerCpu(each) => each,
            Memory::PerNode(asked) => return (asked <= megabytes).then_some(()),
            Memory::WholeNode => return Some(()),
        };
        let affordable = megabytes / each;
        if grain == Grain::Node {
            return (affordable >= shape.cpus).then_some(());
        }
        if self.cpus > affordable && demand.is_exclusive {
            return None;
        }
        if grain != Grain::Cpu && demand.tasks_per_core() == Some(1) && demand.cpus_per_task == 1 {
            self.cpus = self.cpus.min(affordable / shape.threads());
        } else if self.cpus > affordable {
            let step = match (grain, demand.thread_limit()) {
                (Grain::Cpu, _) => 1,
                (Grain::Socket, None) => shape.cores_per_socket() * shape.threads(),
                (_, limit) => limit.unwrap_or(PLENTY).min(shape.threads()),
            };
            self.cpus = self.cpus.saturating_sub((self.cpus - affordable).next_multiple_of(step));
        }
        self.cpus -= self.cpus % demand.cpus_per_task;
        (self.cpus >= demand.tasks_per_node.unwrap_or(1)).then_some(())
    }
}
