//! How a job falls on idle nodes that are taken in a given order. This follows `eval_nodes` and `dist_tasks`.
//!
//! Nodes that get the same are handled together, so the work does not grow with the size of the job.

use smallvec::SmallVec;

use super::capacity::Capacity;
use super::demand::Demand;
use crate::job::{Count, Grain};

/// Nodes of one kind that the job may take.
#[derive(Clone, Copy)]
pub struct Supply<'a> {
    pub node: Capacity<'a>,
    pub count: u64,
}

/// Nodes of one kind that each get the same.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub node: &'a Capacity<'a>,
    pub nodes: u64,
    /// The most CPUs that the job may use on each.
    offered_cpus: u64,
    pub tasks: u64,
}

pub struct Layout<'a> {
    demand: &'a Demand<'a>,
    pub shares: SmallVec<[Share<'a>; 4]>,
    pub nodes: u64,
    counted_cpus: u64,
}

/// What the next node is asked for.
#[derive(Clone, Copy, PartialEq)]
struct Portion {
    offered_cpus: u64,
    counted_cpus: u64,
}

/// How many nodes a job is after.
#[derive(Clone, Copy)]
pub struct NodeCount {
    /// The job takes this many if it can, even if fewer would do.
    pub wanted: u64,
    pub most: u64,
}

/// The last number from `first` to `last` that passes `test`. The first passes, and none passes after one has failed.
pub fn last_passing(mut first: u64, mut last: u64, mut test: impl FnMut(u64) -> bool) -> u64 {
    while first < last {
        let middle = last - (last - first) / 2;
        if test(middle) {
            first = middle;
        } else {
            last = middle - 1;
        }
    }
    first
}

impl Share<'_> {
    /// The CPUs that the job uses on each node, before Slurm rounds them up to cores or sockets.
    pub fn cpus(&self, demand: &Demand<'_>) -> u64 {
        let for_tasks = demand.cpus_of(self.tasks);
        // Later releases give each task all its CPUs, except a node's first task and the tasks of a plane.
        let is_whole = demand.behaviour.keeps_task_count && self.tasks > 1 && !demand.job.flag(Count::PlaneSize);
        let most = if is_whole { self.offered_cpus.max(for_tasks) } else { self.offered_cpus };
        for_tasks.max(self.node.least_cpus).min(most)
    }
}

impl<'a> Layout<'a> {
    /// Takes nodes from each supply in turn. `None` means that they cannot hold the job.
    pub fn new(
        demand: &'a Demand<'a>,
        count: NodeCount,
        supplies: impl IntoIterator<Item = (&'a Capacity<'a>, u64)>,
    ) -> Option<Self> {
        let mut layout = Self { demand, shares: SmallVec::new(), nodes: 0, counted_cpus: 0 };
        for (node, available) in supplies {
            layout.take(node, available, count);
        }
        let is_enough = layout.nodes >= demand.min_nodes
            && layout.counted_cpus >= demand.min_cpus
            && layout.shares.first().is_some_and(|share| layout.nodes_for_gres(share.node) == 0);
        is_enough.then(|| layout.with_tasks())
    }

    /// How many more nodes like `node` give the GRES that is asked for the whole job.
    fn nodes_for_gres(&self, node: &Capacity<'_>) -> u64 {
        let demand = self.demand;
        let needed = demand.gres.iter().filter(|gres| gres.per_job > 0).map(|gres| {
            let taken = self.shares.iter().map(|share| share.node.gres(demand, gres).saturating_mul(share.nodes));
            gres.per_job.saturating_sub(taken.fold(0, u64::saturating_add)).div_ceil(node.gres(demand, gres))
        });
        needed.max().unwrap_or(0)
    }

    fn take(&mut self, node: &'a Capacity<'a>, mut available: u64, count: NodeCount) {
        let demand = self.demand;
        let at_least = count.wanted.max(self.nodes.saturating_add(self.nodes_for_gres(node)));
        let is_needed = |nodes: u64, cpus: u64| nodes < count.most && (nodes < at_least || cpus < demand.min_cpus);
        while available > 0 && is_needed(self.nodes, self.counted_cpus) {
            let portion = self.portion(node, self.nodes, self.counted_cpus, count);
            let cpus_after = |taken: u64| self.counted_cpus.saturating_add(portion.counted_cpus.saturating_mul(taken));
            let nodes = last_passing(1, available.min(count.most - self.nodes), |taken| {
                let (nodes, cpus) = (self.nodes + taken - 1, cpus_after(taken - 1));
                is_needed(nodes, cpus) && self.portion(node, nodes, cpus, count) == portion
            });
            self.counted_cpus = cpus_after(nodes);
            self.nodes += nodes;
            available -= nodes;
            self.shares.push(Share { node, nodes, offered_cpus: portion.offered_cpus, tasks: 0 });
        }
    }

    /// Follows `_cpus_to_use`: a node gives all that the job still needs, less a core for each node that must follow.
    fn portion(&self, node: &Capacity<'_>, nodes_taken: u64, cpus_taken: u64, count: NodeCount) -> Portion {
        let demand = self.demand;
        let all = Portion { offered_cpus: node.cpus, counted_cpus: node.counted_cpus.min(node.most_counted_cpus) };
        let spreads_evenly = demand.job.flag(Count::Spread) && demand.behaviour.spreads_over_weights;
        if demand.is_exclusive || demand.partition.grain == Grain::Node || spreads_evenly {
            return all;
        }
        let (mut total, mut least) = (demand.min_cpus, demand.min_cpus_per_node);
        if demand.cpus_per_gpu > 0 {
            total = total.max(demand.cpus_per_gpu.saturating_mul(demand.gpus_on(count.wanted)));
            least = least.max(demand.gpu_cpus_per_node());
        }
        let cores = if demand.partition.grain == Grain::Socket { node.shape.cores_per_socket() } else { 1 };
        let kept_back = demand.min_nodes.saturating_sub(nodes_taken + 1).saturating_mul(cores * node.threads_used);
        let rest = total.saturating_sub(cpus_taken).saturating_sub(kept_back);
        if node.counted_cpus <= rest {
            return all;
        }
        if demand.behaviour.gives_gpus_their_cpus {
            least = least.max(node.least_cpus);
        }
        let cpus = rest.max(least);
        Portion {
            offered_cpus: cpus.min(node.kept_cores.saturating_mul(node.shape.threads())),
            counted_cpus: cpus.min(node.most_counted_cpus),
        }
    }

    /// The tasks that Slurm finds CPUs for. They can be more or fewer than the job will run.
    fn tasks_to_place(&self) -> u64 {
        let (demand, nodes) = (self.demand, self.nodes);
        let by_nodes = demand.tasks_per_node.map(|each| each.saturating_mul(nodes));
        if let Some(tasks) = by_nodes.or(demand.tasks).filter(|_| demand.behaviour.keeps_task_count) {
            return tasks;
        }
        if let Some(tasks) = by_nodes.filter(|_| demand.cpus_per_task > 1) {
            return tasks;
        }
        let for_each_gpu = demand.cpus_per_gpu.max(demand.given(Count::TasksPerGpu).unwrap_or(0));
        let needs = [
            by_nodes.unwrap_or(0),
            demand.min_cpus,
            demand.min_cpus_per_node.saturating_mul(nodes),
            for_each_gpu.saturating_mul(demand.gpus_on(nodes)),
        ];
        let tasks = needs.into_iter().fold(nodes, u64::max) / demand.cpus_per_task;
        demand.tasks.filter(|_| demand.overcommits).unwrap_or(tasks)
    }

    /// Each node gets one task. Then the nodes take turns, a core's worth of tasks at a time.
    fn with_tasks(mut self) -> Self {
        let demand = self.demand;
        let mut left = self.tasks_to_place().saturating_sub(self.nodes);
        for share in &mut self.shares {
            share.tasks = 1;
        }
        if left == 0 {
            return self;
        }
        // Tasks go to the nodes in the order of the node table.
        self.shares.sort_by_key(|share| share.node.shape.nodes.first());
        let each = demand.cpus_per_task;
        let room = |share: &Share<'_>| {
            let most = (share.offered_cpus / each).min(share.node.most_tasks);
            most.min(demand.tasks_per_node.unwrap_or(most)).saturating_sub(share.tasks)
        };
        let plane = demand.given(Count::PlaneSize);
        let turn = |share: &Share<'_>| plane.unwrap_or((share.node.shape.threads() / each).max(1));
        let second = |share: &Share<'_>| plane.map_or(u64::from(share.node.shape.threads() > each), |size| size - 1);
        left = self.deal(left, |share| second(share).min(room(share)));
        // Later releases list --cpus-per-task among the resources of each task, and then place every task.
        let has_task_resources =
            demand.job.flag(Count::CpusPerTask) || demand.gres.iter().any(|gres| gres.per_task > 0);
        if demand.overcommits && !has_task_resources {
            return self;
        }
        left = self.deal_in_turns(left, turn, room);
        // Slurm places the remaining tasks too, on CPUs that were offered but do not make up a whole task.
        self.deal_in_turns(left, turn, |share| share.offered_cpus.div_ceil(each).saturating_sub(share.tasks));
        self
    }

    fn deal_in_turns(
        &mut self,
        mut left: u64,
        turn: impl Fn(&Share<'_>) -> u64,
        room: impl Fn(&Share<'_>) -> u64,
    ) -> u64 {
        while left > 0 {
            let open = self.shares.iter().filter(|share| room(share) > 0);
            let one_round = open.map(|share| turn(share).saturating_mul(share.nodes)).fold(0, u64::saturating_add);
            let Some(rounds) = left.checked_div(one_round) else { break };
            left = self.deal(left, |share| turn(share).saturating_mul(rounds.max(1)).min(room(share)));
        }
        left
    }

    /// Gives each node in order the tasks that `wanted` says, while they last. Returns how many are left.
    fn deal(&mut self, mut left: u64, wanted: impl Fn(&Share<'_>) -> u64) -> u64 {
        let mut at = 0;
        while left > 0 && at < self.shares.len() {
            let share = self.shares[at];
            let each = wanted(&share).min(left);
            if let Some(served) = left.checked_div(each).map(|nodes| nodes.min(share.nodes)) {
                if served < share.nodes {
                    self.shares.insert(at + 1, Share { nodes: share.nodes - served, ..share });
                }
                self.shares[at] = Share { nodes: served, tasks: share.tasks + each, ..share };
                left -= served * each;
            }
            at += 1;
        }
        left
    }
}
