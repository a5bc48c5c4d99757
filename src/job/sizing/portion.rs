//! What a node gives a job as Slurm takes it. Slurm first keeps the cores that the node's tasks and GRES could use, and
//! then counts the node's CPUs, tasks and GRES against what the job still needs.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::capacity::{Capacity, NodeGres, PLENTY};
use super::demand::{Demand, GresDemand};
use super::sockets::BySocket;
use crate::job::{Count, Grain, NodeShape};

/// Slurm first tries to keep a job's CPUs beside its GPUs. If that fails, it tries again with any CPUs.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    First,
    Second,
}

/// A count for each GRES of the job.
pub type GresAmounts = SmallVec<[u64; 2]>;

/// What the nodes that were taken so far count for.
#[derive(Clone)]
pub struct Progress {
    pub nodes: u64,
    pub cpus: u64,
    tasks: u64,
    gres: GresAmounts,
}

#[derive(Clone, PartialEq)]
pub struct Portion {
    pub cores: BySocket,
    /// The most CPUs that the job may use.
    pub offered_cpus: u64,
    /// The CPUs that count towards the job's need. They are fewer if the node's GRES limits its tasks.
    pub counted_cpus: u64,
    /// Slurm gives these CPUs even if the node's tasks do not need them.
    pub least_cpus: u64,
    /// Slurm has lowered the node's CPUs to those that it offers, and does not raise them for another pass.
    pub is_cut: bool,
    pub most_tasks: u64,
    counted_tasks: u64,
    pub gres: GresAmounts,
}

impl Progress {
    pub fn none(demand: &Demand<'_>) -> Self {
        Self { nodes: 0, cpus: 0, tasks: 0, gres: SmallVec::from_elem(0, demand.gres.len()) }
    }

    pub fn with(&self, portion: &Portion, nodes: u64) -> Self {
        let more = |sum: u64, each: u64| sum.saturating_add(each.saturating_mul(nodes));
        Self {
            nodes: self.nodes + nodes,
            cpus: more(self.cpus, portion.counted_cpus),
            tasks: more(self.tasks, portion.counted_tasks),
            gres: self.gres.iter().zip(&portion.gres).map(|(sum, each)| more(*sum, *each)).collect(),
        }
    }

    pub fn has_cpus_and_gres(&self, demand: &Demand<'_>) -> bool {
        self.cpus >= demand.min_cpus && demand.gres.iter().zip(&self.gres).all(|(gres, taken)| *taken >= gres.per_job)
    }

    /// The nodes that must follow the next one.
    fn nodes_to_follow(&self, demand: &Demand<'_>) -> u64 {
        demand.min_nodes.saturating_sub(self.nodes + 1)
    }
}

/// The tasks that Slurm plans for on one node.
#[derive(Clone, Copy)]
struct TaskRange {
    least: u64,
    most: u64,
}

impl Demand<'_> {
    /// Follows `_estimate_cpus_per_gres`: if the tasks and the GPUs of a job divide evenly, each GPU gets its share of CPUs.
    pub fn estimated_cpus_for_each(&self, gres: &GresDemand) -> Option<u64> {
        let is_estimated = self.behaviour.gives_gpus_their_cpus && gres.per_job > 0 && !gres.is_shared();
        let tasks = self.tasks.filter(|_| is_estimated && self.cpus_for_each(gres) == 0)?;
        let divides = tasks.is_multiple_of(gres.per_job) || gres.per_job.is_multiple_of(tasks);
        (divides && self.cpus_of(tasks).is_multiple_of(gres.per_job)).then(|| self.cpus_of(tasks) / gres.per_job)
    }

    /// For GRES, Slurm keeps the site's one task to a core even with `--hint=multithread`.
    pub fn tasks_per_core_for_gres(&self) -> Option<u64> {
        self.tasks_per_core().or(self.partition.one_task_per_core.then_some(1))
    }

    /// Follows `eval_nodes_select_cores`.
    fn planned_tasks(&self, shape: &NodeShape, cpus: u64) -> Option<TaskRange> {
        let is_late = self.behaviour.keeps_task_count;
        let exactly = |tasks: u64| TaskRange { least: tasks, most: tasks };
        let for_each = |tasks: u64, places: u64| TaskRange { least: tasks, most: tasks.saturating_mul(places) };
        let is_fixed = self.recorded_max_nodes() == Some(self.min_nodes);
        let mut range = if let Some(tasks) = self.tasks_per_node {
            exactly(tasks)
        } else if let Some(tasks) = self.tasks_per_socket {
            for_each(tasks, shape.socket_count())
        } else if let Some(tasks) = self.tasks_per_core_for_gres() {
            for_each(tasks, shape.all_cores() - shape.specialised_cpus / shape.threads())
        } else {
            match (self.tasks, self.given(Count::TasksPerGpu)) {
                (Some(tasks), Some(_)) if is_fixed || !is_late => exactly((tasks / self.min_nodes).max(1)),
                (Some(tasks), Some(each)) => TaskRange { least: each, most: tasks },
                (Some(tasks), None) if self.max_nodes == Some(1) => exactly(tasks),
                (Some(tasks), None) if tasks == 1 || (is_fixed && tasks == self.min_nodes) => exactly(1),
                _ => TaskRange { least: 1, most: PLENTY },
            }
        };
        if !self.overcommits {
            range.most = range.most.min(Some(cpus / self.cpus_per_task).filter(|most| *most >= range.least)?);
        }
        if self.behaviour.plans_only_own_tasks {
            range.most = range.most.min(self.tasks.unwrap_or(PLENTY));
        }
        Some(range)
    }
}

/// Narrows a node to the cores that suit the job's GRES. This follows `gres_filter_sock_core`.
struct GresFilter<'a> {
    demand: &'a Demand<'a>,
    node: &'a Capacity<'a>,
    progress: &'a Progress,
    pass: Pass,
    tasks: TaskRange,
    cores: BySocket,
    cpus: u64,
    least_cores: Option<u64>,
}

/// The sockets that Slurm chose for one GRES, and how many of it they give.
struct Chosen {
    /// Each count is 1 or 0.
    sockets: BySocket,
    count: u64,
}

impl GresFilter<'_> {
    fn is_late(&self) -> bool {
        self.demand.behaviour.gives_gpus_their_cpus
    }

    fn is_bound(&self) -> bool {
        self.demand.job.flag(Count::EnforcesBinding)
    }

    /// The threads of a core that tasks may use.
    fn task_threads(&self) -> u64 {
        self.demand.given(Count::ThreadsPerCore).unwrap_or(PLENTY).min(self.node.shape.threads())
    }

    /// The threads of a core that count as CPUs here.
    fn threads(&self) -> u64 {
        if self.is_late() { self.task_threads() } else { self.node.shape.threads() }
    }

    /// Older releases lower the CPUs by whole cores.
    fn keep(&mut self, cores: BySocket) {
        let excess = self.cpus.saturating_sub(cores.total().saturating_mul(self.threads()));
        if cores != self.cores {
            let step = if self.is_late() { 1 } else { self.threads() };
            (self.cores, self.cpus) = (cores, self.cpus.saturating_sub(excess.next_multiple_of(step)));
        }
    }

    /// The most that the job has use for. Later releases keep one back for each node that must follow.
    fn most_wanted(&self, gres: &GresDemand, has: &NodeGres, taken: u64) -> Option<u64> {
        let for_sockets = gres.per_socket.saturating_mul(self.demand.given(Count::SocketsPerNode).unwrap_or(1));
        let mut rest = gres.per_job.saturating_sub(taken);
        if self.is_late() && gres.per_job > 0 {
            rest = match rest {
                0 if gres.per_node > 0 => gres.per_node,
                0 => for_sockets.max(gres.per_task).max(1),
                _ => rest.checked_sub(self.progress.nodes_to_follow(self.demand)).unwrap_or(PLENTY),
            };
            if gres.per_task > 0 && self.tasks.most < PLENTY {
                rest = Some(rest).filter(|rest| *rest >= gres.per_task.saturating_mul(self.tasks.least))?;
                rest = rest.min(gres.per_task.saturating_mul(self.tasks.most));
            }
        }
        let most = if rest > 0 && has.most < PLENTY { rest.min(has.most) } else { has.most };
        (most >= gres.per_node.max(for_sockets)).then_some(most)
    }

    /// Slurm takes the sockets with the most cores, until their GRES is enough.
    fn choose_sockets(&mut self, gres: &GresDemand, has: &NodeGres, most: u64, cpus_for_each: u64) -> Chosen {
        let is_strict = self.is_bound() || self.pass == Pass::First;
        if has.by_socket.is_empty() {
            let sockets = self.cores.iter().map(|cores| u64::from(*cores > 0 || !is_strict)).collect();
            // Older releases plan tasks for all the GPUs, even if the node has memory for fewer.
            return Chosen { sockets, count: self.node.shape.gres_count(&gres.name) };
        }
        let least_cores = self.demand.cpus_of(self.tasks.least).div_ceil(self.threads());
        let enough = if gres.per_node > 0 { most.min(gres.per_node) } else { most };
        let mut order: SmallVec<[usize; 4]> = (0..self.cores.len()).collect();
        order.sort_by_key(|at| Reverse(self.cores[*at]));
        let mut chosen = Chosen { sockets: self.cores.at_most(0), count: 0 };
        for at in order {
            let by_cpus = (self.cores[at] * self.threads()).checked_div(cpus_for_each).filter(|_| is_strict);
            let count = has.by_socket[at].min(by_cpus.unwrap_or(PLENTY));
            if count < gres.per_socket.max(1) && self.pass == Pass::First {
                let mut cores = self.cores.clone();
                cores[at] -= cores[at].min(self.cores.total().saturating_sub(least_cores));
                self.keep(cores);
            }
            if is_strict && self.cores[at] == 0 {
                continue;
            }
            chosen.sockets[at] = u64::from(chosen.count < enough && (count > 0 || !self.is_late()));
            chosen.count += count;
        }
        if is_strict {
            self.keep(
                self.cores.iter().zip(chosen.sockets.iter()).map(|(cores, is_chosen)| cores * is_chosen).collect(),
            );
        }
        chosen
    }

    /// Lowers the tasks to what `count` of the GRES can serve. Returns how many of it those tasks use.
    fn limit_tasks(&mut self, gres: &GresDemand, mut count: u64, cpus_for_each: u64) -> u64 {
        let (demand, least) = (self.demand, self.tasks.least);
        let mut most = self.tasks.most;
        if self.is_late() && cpus_for_each > 0 {
            let cpus = cpus_for_each.saturating_mul(count);
            let is_short = cpus < demand.cpus_of(least).max(demand.min_cpus_per_node);
            most = if is_short { least } else { most.min(cpus / demand.cpus_per_task) };
        }
        most = most.min(count.checked_div(gres.per_task).unwrap_or(PLENTY));
        if self.is_late() && gres.per_task > 0 && gres.per_node == 0 {
            count = most * gres.per_task;
        }
        if let Some(each) = demand.given(Count::TasksPerGpu).filter(|_| self.is_late()) {
            let served = count.min(most / each);
            most = served * each;
            count = if gres.per_node > 0 { count } else { served };
        }
        self.tasks.most = if most < PLENTY { most - most % least } else { most };
        count
    }

    /// Lowers the tasks to what the cores can hold. Returns the cores that they need.
    fn cores_for_tasks(&mut self) -> u64 {
        let (demand, threads) = (self.demand, self.task_threads());
        let each = match demand.tasks_per_core_for_gres() {
            Some(1) => demand.cpus_per_task.div_ceil(threads).saturating_mul(threads),
            _ => demand.cpus_per_task,
        };
        let fitting = self.cores.total().saturating_mul(threads) / each;
        self.tasks.most = self.tasks.most.min(fitting.max(self.tasks.least - 1));
        let cpus = self.tasks.most.saturating_mul(each);
        // Slurm does not turn the CPUs into cores if too few tasks are left.
        if self.tasks.most < self.tasks.least { cpus } else { cpus.div_ceil(threads) }
    }

    /// Slurm drops the cores of the other sockets first, and then those of the fullest chosen socket.
    fn keep_needed_cores(&mut self, needed: u64, chosen: &BySocket) {
        let near: BySocket = self.cores.iter().zip(chosen.iter()).map(|(cores, is_chosen)| cores * is_chosen).collect();
        let far = self.cores.without(&near);
        let far = far.without(&far.in_order(self.cores.total() - needed));
        let near = near.reversed().in_turn(needed).reversed();
        self.keep(near.with(&far));
    }

    /// Returns how many of the GRES the node can give.
    fn apply(&mut self, gres: &GresDemand, has: &NodeGres, taken: u64) -> Option<u64> {
        let demand = self.demand;
        let most = self.most_wanted(gres, has, taken)?;
        let estimate = demand.estimated_cpus_for_each(gres).filter(|_| self.pass == Pass::First);
        let cpus_for_each = estimate.unwrap_or(demand.cpus_for_each(gres));
        let chosen = self.choose_sockets(gres, has, most, cpus_for_each);
        let mut count = chosen.count.min(self.cpus.checked_div(cpus_for_each).unwrap_or(PLENTY));
        if self.is_late() || cpus_for_each > 0 {
            count = count.min(most);
        }
        if self.is_late() && gres.per_node > 0 {
            count = count.min(gres.per_node);
        }
        if count < gres.per_node.max(gres.per_task).max(1) {
            return None;
        }
        count = self.limit_tasks(gres, count, cpus_for_each);
        if self.tasks.most < PLENTY {
            let planned = self.tasks.most;
            let mut needed = self.cores_for_tasks();
            if self.is_late() && gres.per_node == 0 && self.tasks.most < planned {
                let for_tasks = demand.gres_for_tasks(gres, self.tasks.most);
                count = count.min(for_tasks.unwrap_or(count));
            }
            let asked = [
                gres.per_node,
                gres.per_socket.saturating_mul(chosen.sockets.total()),
                gres.per_task.saturating_mul(self.tasks.most),
                count,
            ];
            let cpus = asked.into_iter().find(|count| *count > 0).unwrap_or(1).saturating_mul(cpus_for_each);
            if self.is_late() && cpus > 0 {
                self.tasks.most = self.tasks.most.min(cpus);
            }
            needed = needed.max(cpus.div_ceil(self.threads()));
            if self.is_bound() {
                needed = needed.max(chosen.sockets.total());
            }
            let lacks_cpus = self.is_bound() && needed.saturating_mul(self.task_threads()) > self.cpus;
            if self.tasks.most == 0 || needed > self.cores.total() || lacks_cpus {
                return None;
            }
            if demand.partition.grain != Grain::Socket || !self.is_late() {
                self.keep_needed_cores(needed, &chosen.sockets);
            }
            if self.is_bound() || (self.is_late() && demand.has_own_cpus_for(gres)) {
                self.least_cores = Some(self.least_cores.unwrap_or(needed).min(needed));
            }
        }
        let by_cpus = self.cpus.checked_div(cpus_for_each).unwrap_or(PLENTY);
        let count = if self.is_late() && self.tasks.most < PLENTY { count } else { has.count };
        Some(count.min(by_cpus)).filter(|count| *count >= gres.per_node.max(gres.per_task))
    }
}

impl Portion {
    /// All that the node could give. `None` means that Slurm would pass over it.
    pub fn most_of(demand: &Demand<'_>, node: &Capacity<'_>, progress: &Progress, pass: Pass) -> Option<Self> {
        Self::within(node.cpus, demand, node, progress, pass)
    }

    /// All that the node could give with so many of its CPUs.
    pub fn within(
        cpus: u64,
        demand: &Demand<'_>,
        node: &Capacity<'_>,
        progress: &Progress,
        pass: Pass,
    ) -> Option<Self> {
        let mut portion = Self {
            cores: node.cores.clone(),
            offered_cpus: cpus,
            counted_cpus: cpus,
            least_cpus: 0,
            is_cut: false,
            most_tasks: PLENTY,
            counted_tasks: 0,
            gres: node.gres.iter().map(|has| has.count).collect(),
        };
        if node.is_enlarged || demand.partition.grain == Grain::Node {
            return Some(portion);
        }
        let tasks = demand.planned_tasks(node.shape, cpus)?;
        if demand.gres.is_empty() {
            return Some(portion);
        }
        let cores = portion.cores;
        let mut filter = GresFilter { demand, node, progress, pass, tasks, cores, cpus, least_cores: None };
        for (at, gres) in demand.gres.iter().enumerate() {
            portion.gres[at] = filter.apply(gres, &node.gres[at], progress.gres[at])?;
        }
        let least_cores = filter.least_cores.unwrap_or(0);
        portion.counted_cpus = filter.cpus;
        let has_own_cpus = demand.gres.iter().any(|gres| demand.has_own_cpus_for(gres));
        if !has_own_cpus && (demand.cpus_per_task > 1 || !demand.partition.one_task_per_core) {
            let for_cores = if filter.is_late() { least_cores.saturating_mul(filter.threads()) } else { 0 };
            portion.counted_cpus = filter.cpus.min(demand.cpus_of(filter.tasks.most).max(for_cores));
        }
        portion.least_cpus = least_cores.saturating_mul(node.threads_used);
        (portion.most_tasks, portion.cores) = (filter.tasks.most, filter.cores);
        (portion.counted_cpus > 0).then_some(portion)
    }

    /// What the node gives a job that is after `wanted_nodes`, and has come as far as `progress`.
    pub fn as_taken(
        &self,
        demand: &Demand<'_>,
        node: &Capacity<'_>,
        progress: &Progress,
        wanted_nodes: u64,
    ) -> Option<Self> {
        let mut portion = self.clone();
        if demand.partition.grain == Grain::Node {
            return Some(portion);
        }
        let all_cpus = demand.cpus_to_find(wanted_nodes);
        let spreads_evenly = demand.job.flag(Count::Spread) && demand.behaviour.spreads_over_weights;
        if !demand.is_exclusive && !spreads_evenly {
            portion.leave_cpus_for_others(demand, node, progress, all_cpus);
        }
        if demand.has_gres_per_job() && !node.is_enlarged {
            portion.count_gres(demand, progress, all_cpus)?;
        }
        if !demand.gres.is_empty() && !node.is_enlarged && !demand.is_tried_on_one_node {
            portion.offered_cpus = portion.offered_cpus.min(portion.cores.total().saturating_mul(node.shape.threads()));
        }
        Some(portion)
    }

    /// Follows `eval_nodes_cpus_to_use`: a node gives all that the job still needs, less a core for each node that must follow.
    fn leave_cpus_for_others(&mut self, demand: &Demand<'_>, node: &Capacity<'_>, progress: &Progress, all_cpus: u64) {
        let cores = if demand.partition.grain == Grain::Socket { node.shape.cores_per_socket() } else { 1 };
        let kept_back = progress.nodes_to_follow(demand).saturating_mul(cores * node.threads_used);
        let rest = all_cpus.saturating_sub(progress.cpus).saturating_sub(kept_back);
        if self.counted_cpus > rest {
            let has_least = demand.behaviour.gives_gpus_their_cpus && self.least_cpus > 0;
            let for_gres = if has_least { self.least_cpus } else { demand.gpu_cpus_per_node() };
            self.counted_cpus = rest.max(demand.min_cpus_per_node).max(for_gres);
            (self.offered_cpus, self.is_cut) = (self.counted_cpus, true);
        }
    }

    /// Follows `gres_sched_add`, for GRES that is asked for the whole job.
    fn count_gres(&mut self, demand: &Demand<'_>, progress: &Progress, all_cpus: u64) -> Option<()> {
        let is_late = demand.behaviour.keeps_task_count;
        let least_cpus = if is_late { self.count_tasks(demand, progress, all_cpus)? } else { 0 };
        let mut gres_cpus = 0;
        for (at, gres) in demand.gres.iter().enumerate().filter(|(_, gres)| gres.per_job > 0) {
            let each = demand.given_cpus_for_each(gres);
            let count = self.gres[at].min(self.counted_cpus.checked_div(each).unwrap_or(PLENTY));
            gres_cpus = gres_cpus.max(count * each);
            let goes_by_tasks = gres.per_task > 0 || demand.job.flag(Count::TasksPerGpu);
            self.gres[at] = match gres.per_job.saturating_sub(progress.gres[at]) {
                rest @ 1.. if is_late && !goes_by_tasks => count.min(rest).max(gres.per_node).max(1),
                _ => count,
            };
        }
        if gres_cpus > least_cpus {
            self.counted_cpus = gres_cpus;
        }
        if is_late {
            (self.offered_cpus, self.is_cut) = (self.counted_cpus, true);
        }
        Some(())
    }

    /// Follows `eval_nodes_gres`, which leaves a task for each node that must follow. Returns the CPUs that the node's tasks need.
    fn count_tasks(&mut self, demand: &Demand<'_>, progress: &Progress, all_cpus: u64) -> Option<u64> {
        let all_tasks = match demand.tasks_per_node {
            _ if demand.overcommits || demand.cpus_per_task == 1 => all_cpus,
            Some(each) => each.saturating_mul(demand.max_nodes.or(demand.tasks).unwrap_or(PLENTY)),
            None => all_cpus / demand.cpus_per_task,
        };
        let for_others = progress.tasks.saturating_add(progress.nodes_to_follow(demand));
        let mut tasks = all_tasks.checked_sub(for_others).unwrap_or(PLENTY);
        if !demand.overcommits {
            tasks = tasks.min(self.counted_cpus / demand.cpus_per_task);
        }
        let plane = demand.given(Count::PlaneSize).filter(|_| demand.places_every_task());
        tasks = tasks.max(1).min(plane.unwrap_or(PLENTY));
        if tasks < self.most_tasks {
            let is_reduced = |gres: &GresDemand| gres.per_node == 0 && demand.partition.grain != Grain::Socket;
            for (at, gres) in demand.gres.iter().enumerate().filter(|(_, gres)| is_reduced(gres)) {
                let Some(count) = demand.gres_for_tasks(gres, tasks) else { continue };
                self.gres[at] = self.gres[at].min(count);
                if gres.per_task == 0 {
                    tasks = count * demand.given(Count::TasksPerGpu).unwrap_or(1);
                }
            }
            self.most_tasks = tasks;
        }
        self.counted_tasks = self.most_tasks;
        let cpus = demand.cpus_of(if demand.overcommits { 1 } else { self.most_tasks }).max(demand.min_cpus_per_node);
        (self.most_tasks > 0 && self.counted_cpus >= cpus).then_some(cpus)
    }
}
