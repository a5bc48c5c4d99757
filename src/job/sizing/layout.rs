//! How a job falls on idle nodes that are taken in a given order. This follows `eval_nodes` and `dist_tasks`.
//!
//! Nodes that get the same are handled together, so the work does not grow with the size of the job.

use std::ptr;

use smallvec::SmallVec;

use super::capacity::{Capacity, PLENTY};
use super::demand::{Demand, FirstCut};
use super::portion::{Pass, Portion, Progress};
use crate::job::{Count, Grain};

/// No real request splits its nodes into this many groups. The bound keeps the work of a hook short.
const MOST_SHARES: usize = 1024;

/// Nodes of one kind that the job may take.
#[derive(Clone, Copy)]
pub struct Supply<'a> {
    pub node: &'a Capacity<'a>,
    pub count: u64,
    /// Each has this many CPUs for the job.
    pub cpus: u64,
}

impl<'a> Supply<'a> {
    pub fn of(node: &'a Capacity<'a>, count: u64) -> Self {
        Self { node, count, cpus: node.cpus }
    }
}

/// Nodes of one kind that each get the same.
#[derive(Clone)]
pub struct Share<'a> {
    pub node: &'a Capacity<'a>,
    pub nodes: u64,
    pub portion: Portion,
    pub tasks: u64,
}

pub struct Layout<'a> {
    demand: &'a Demand<'a>,
    pub shares: SmallVec<[Share<'a>; 2]>,
    pub nodes: u64,
}

/// The nodes could not hold the job. These were taken, and have the CPUs that Slurm has cut them down to.
pub struct Shortage<'a>(Vec<Supply<'a>>);

/// How many nodes a job is after, and in which pass.
#[derive(Clone, Copy)]
pub struct Goal {
    /// The job takes this many if it can, even if fewer would do.
    pub wanted: u64,
    pub most: u64,
    pub pass: Pass,
}

impl Goal {
    fn needs_node(&self, demand: &Demand<'_>, progress: &Progress) -> bool {
        progress.nodes < self.most && (progress.nodes < self.wanted || !progress.has_cpus_and_gres(demand))
    }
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

impl<'a> Shortage<'a> {
    /// The named nodes and the others, with the CPUs that a second pass finds. `None` means that no node was cut down.
    pub fn leaves(&self, named: &[Supply<'a>], others: &[Supply<'a>]) -> Option<[Vec<Supply<'a>>; 2]> {
        let mut taken = self.0.iter().peekable();
        let as_left = |supplies: &[Supply<'a>]| {
            let mut left = Vec::new();
            for mut rest in supplies.iter().copied() {
                while let Some(some) = taken.next_if(|some| ptr::eq(some.node, rest.node) && some.count <= rest.count) {
                    left.push(*some);
                    rest.count -= some.count;
                }
                left.push(rest);
            }
            left
        };
        self.0.iter().any(|some| some.cpus != some.node.cpus).then(|| [named, others].map(as_left))
    }
}

impl Share<'_> {
    /// The CPUs that the job uses on each node, before Slurm rounds them up to cores or sockets.
    pub fn cpus(&self, demand: &Demand<'_>) -> u64 {
        let (for_tasks, offered) = (demand.cpus_of(self.tasks), self.portion.offered_cpus);
        // Later releases give each task all its CPUs, except a node's first task and the tasks of a plane.
        let is_whole = demand.behaviour.keeps_task_count && self.tasks > 1 && !demand.job.flag(Count::PlaneSize);
        let most = if is_whole { offered.max(for_tasks) } else { offered };
        for_tasks.max(self.portion.least_cpus).min(most)
    }

    /// The most tasks that the node's GRES allows.
    fn task_limit(&self, demand: &Demand<'_>) -> u64 {
        let limits =
            demand.gres.iter().zip(&self.portion.gres).filter_map(|(gres, count)| count.checked_div(gres.per_task));
        limits.min().unwrap_or(if demand.behaviour.keeps_task_count { self.portion.most_tasks } else { PLENTY })
    }
}

impl<'a> Layout<'a> {
    /// Takes the named nodes, and then nodes from each supply in turn.
    pub fn new(
        demand: &'a Demand<'a>,
        goal: Goal,
        named: &[Supply<'a>],
        others: &[Supply<'a>],
    ) -> Result<Self, Shortage<'a>> {
        let mut layout = Self { demand, shares: SmallVec::new(), nodes: 0 };
        if layout.take_all(goal, named, others) {
            return Ok(layout.with_tasks());
        }
        let as_left = |share: &Share<'a>| match share.portion.is_cut {
            true => Supply { node: share.node, count: share.nodes, cpus: share.portion.offered_cpus },
            false => Supply::of(share.node, share.nodes),
        };
        Err(Shortage(layout.shares.iter().map(as_left).collect()))
    }

    /// Returns whether the nodes hold the job.
    fn take_all(&mut self, goal: Goal, named: &[Supply<'a>], others: &[Supply<'a>]) -> bool {
        let demand = self.demand;
        let mut progress = Progress::none(demand);
        let offer =
            |supply: &Supply<'_>, at: &Progress| Portion::within(supply.cpus, demand, supply.node, at, goal.pass);
        for supply in named {
            self.take(*supply, goal, &mut progress, |at| offer(supply, at));
        }
        if named.iter().map(|supply| supply.count).sum::<u64>().min(goal.most) > progress.nodes {
            return false;
        }
        let start = progress.clone();
        for supply in others.iter().filter(|supply| supply.count > 0) {
            if !goal.needs_node(demand, &progress) {
                break;
            }
            // Slurm works out what all these nodes could give before it takes one. With LLN, it does so again for each.
            let node = supply.node;
            let Some(at_start) = offer(supply, &start) else { continue };
            let cut = || Some(at_start.as_taken(demand, node, &start, goal.wanted)?.offered_cpus);
            let earlier_nodes = progress.nodes;
            let most = |at: &Progress| match demand.first_cut {
                _ if at.nodes < demand.picked_nodes => offer(supply, at),
                _ if at.nodes == start.nodes || !demand.partition.takes_least_loaded => Some(at_start.clone()),
                Some(FirstCut::Cpus) => offer(&Supply { cpus: cut()?, ..*supply }, at),
                Some(FirstCut::Cores) => {
                    offer(&Supply { node: &Capacity { cores: at_start.cores.clone(), ..node.clone() }, ..*supply }, at)
                }
                None => offer(supply, at),
            };
            self.take(*supply, goal, &mut progress, |at| {
                let mut portion = most(at)?;
                if let Some(cpus) = demand.first_counted_cpus.filter(|_| at.nodes == earlier_nodes) {
                    portion.counted_cpus = portion.counted_cpus.min(cpus);
                }
                Some(portion)
            });
        }
        self.nodes = progress.nodes;
        progress.nodes >= demand.min_nodes && progress.has_cpus_and_gres(demand)
    }

    /// `most` gives all that the next node could give.
    fn take(
        &mut self,
        supply: Supply<'a>,
        goal: Goal,
        progress: &mut Progress,
        most: impl Fn(&Progress) -> Option<Portion>,
    ) {
        let (demand, Supply { node, count: mut available, .. }) = (self.demand, supply);
        let is_needed = |progress: &Progress| goal.needs_node(demand, progress);
        let portion_at = |progress: &Progress| most(progress)?.as_taken(demand, node, progress, goal.wanted);
        while available > 0 && is_needed(progress) && self.shares.len() < MOST_SHARES {
            let Some(portion) = portion_at(progress) else { return };
            let nodes = last_passing(1, available.min(goal.most - progress.nodes), |taken| {
                let before_last = progress.with(&portion, taken - 1);
                is_needed(&before_last) && portion_at(&before_last).as_ref() == Some(&portion)
            });
            *progress = progress.with(&portion, nodes);
            available -= nodes;
            self.shares.push(Share { node, nodes, portion, tasks: 0 });
        }
    }

    /// The tasks that Slurm finds CPUs for. They can be more or fewer than the job will run.
    fn tasks_to_place(&self) -> u64 {
        let (demand, nodes) = (self.demand, self.nodes);
        let by_nodes = demand.tasks_per_node.map(|each| each.saturating_mul(nodes));
        let given = demand.given(Count::Tasks).and(demand.tasks).filter(|_| !demand.behaviour.fills_tasks_per_node);
        if let Some(tasks) = given.or(by_nodes).or(demand.tasks).filter(|_| demand.behaviour.keeps_task_count) {
            return tasks;
        }
        let has_planes = demand.job.flag(Count::PlaneSize) && demand.places_every_task();
        if let Some(tasks) = by_nodes.filter(|_| demand.cpus_per_task > 1 && !demand.overcommits && !has_planes) {
            return tasks;
        }
        let for_each_gpu = demand.least_cpus_per_gpu.max(demand.given(Count::TasksPerGpu).unwrap_or(0));
        let needs = [
            by_nodes.unwrap_or(0),
            demand.min_cpus,
            demand.min_cpus_per_node.saturating_mul(nodes),
            for_each_gpu.saturating_mul(demand.gpus_on(nodes)),
        ];
        let offered = self.shares.iter().map(|share| share.portion.offered_cpus.saturating_mul(share.nodes));
        let cpus = match demand.tasks {
            Some(tasks) if demand.overcommits => tasks.min(offered.fold(0, u64::saturating_add)),
            _ => needs.into_iter().fold(nodes, u64::max),
        };
        let is_undivided = demand.overcommits && !has_planes && !demand.behaviour.keeps_task_count;
        if is_undivided { cpus } else { cpus / demand.cpus_per_task }
    }

    /// Each node gets one task. Then the nodes take turns, a core's worth of tasks or a plane at a time.
    fn with_tasks(mut self) -> Self {
        let demand = self.demand;
        let plane = demand.given(Count::PlaneSize).filter(|_| demand.places_every_task());
        let tasks = self.tasks_to_place();
        // Planes or too few tasks may leave the last nodes without one. That costs more only where whole sockets are
        // allocated, and filled one after another.
        let leaves_nodes = (plane.is_some() || tasks < self.nodes) && demand.fills_sockets();
        let first_tasks = u64::from(!leaves_nodes || demand.partition.grain != Grain::Socket);
        let mut left = tasks.saturating_sub(first_tasks * self.nodes);
        for share in &mut self.shares {
            share.tasks = first_tasks;
        }
        if left == 0 {
            return self;
        }
        // Tasks go to the nodes in the order of the node table.
        if demand.deals_in_reverse {
            self.shares.reverse();
        }
        self.shares.sort_by_key(|share| share.node.shape.nodes.first());
        if first_tasks == 0 && plane.is_none() {
            self.deal(left, |_| 1);
            return self;
        }
        let each = demand.cpus_per_task;
        let room_by_cpus = |share: &Share<'_>| {
            let most = match plane {
                Some(_) => share.portion.offered_cpus.div_ceil(each),
                None => (share.portion.offered_cpus / each).min(demand.tasks_per_node.unwrap_or(PLENTY)),
            };
            most.saturating_sub(share.tasks)
        };
        let room = |share: &Share<'_>| room_by_cpus(share).min(share.task_limit(demand).saturating_sub(share.tasks));
        let threads = |share: &Share<'_>| if demand.deals_evenly { 1 } else { share.node.shape.threads() };
        let turn = |share: &Share<'_>| plane.unwrap_or((threads(share) / each).max(1));
        let second = |share: &Share<'_>| plane.map_or(u64::from(threads(share) > each), |size| size - first_tasks);
        left = self.deal(left, |share| second(share).min(room(share)));
        if !demand.places_every_task() {
            return self;
        }
        left = self.deal_in_turns(left, turn, room);
        if demand.behaviour.keeps_task_count || plane.is_some() {
            left = self.deal_in_turns(left, turn, room_by_cpus);
        }
        if demand.behaviour.keeps_task_count {
            // Slurm would look for other nodes, so each of these is given a last task on the CPUs that it has left.
            self.deal_in_turns(left, turn, |share| {
                share.portion.offered_cpus.div_ceil(each).saturating_sub(share.tasks)
            });
        } else {
            // Older releases place the remaining tasks on every node, whatever CPUs it has left.
            self.deal_in_turns(left, turn, |_| u64::MAX);
        }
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
            let (nodes, each) = (self.shares[at].nodes, wanted(&self.shares[at]).min(left));
            if let Some(served) = left.checked_div(each).map(|served| served.min(nodes)) {
                if served < nodes {
                    self.shares.insert(at + 1, Share { nodes: nodes - served, ..self.shares[at].clone() });
                }
                self.shares[at].nodes = served;
                self.shares[at].tasks += each;
                left -= served * each;
            }
            at += 1;
        }
        left
    }
}
