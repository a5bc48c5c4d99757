//! The cores of one node, socket by socket, and which of them a job gets.

use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use super::demand::Demand;
use super::layout::last_passing;
use crate::job::{Count, Grain};

/// A count of cores or of GRES for each socket of a node.
#[derive(Clone, Default, PartialEq)]
pub struct BySocket(SmallVec<[u64; 4]>);

impl Deref for BySocket {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        &self.0
    }
}

impl DerefMut for BySocket {
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.0
    }
}

impl FromIterator<u64> for BySocket {
    fn from_iter<T: IntoIterator<Item = u64>>(counts: T) -> Self {
        Self(counts.into_iter().collect())
    }
}

impl BySocket {
    pub fn even(sockets: u64, each: u64) -> Self {
        Self(SmallVec::from_elem(each, sockets as usize))
    }

    pub fn total(&self) -> u64 {
        self.iter().copied().fold(0, u64::saturating_add)
    }

    pub fn used_sockets(&self) -> u64 {
        self.iter().filter(|count| **count > 0).count() as u64
    }

    pub fn at_most(&self, each: u64) -> Self {
        self.iter().map(|count| each.min(*count)).collect()
    }

    pub fn with(&self, more: &Self) -> Self {
        self.iter().zip(more.iter()).map(|(count, more)| count + more).collect()
    }

    pub fn without(&self, taken: &Self) -> Self {
        self.iter().zip(taken.iter()).map(|(count, taken)| count - taken).collect()
    }

    pub fn reversed(mut self) -> Self {
        self.reverse();
        self
    }

    /// Takes `wanted`, all of one socket before the next.
    pub fn in_order(&self, mut wanted: u64) -> Self {
        let mut taken = self.clone();
        for count in taken.iter_mut() {
            *count = wanted.min(*count);
            wanted -= *count;
        }
        taken
    }

    /// Takes `wanted`, one from each socket in turn.
    pub fn in_turn(&self, wanted: u64) -> Self {
        let fullest = self.iter().copied().max().unwrap_or(0);
        let rounds = last_passing(0, fullest.min(wanted), |rounds| self.at_most(rounds).total() <= wanted);
        let whole_rounds = self.at_most(rounds);
        let last_round = self.without(&whole_rounds).at_most(1).in_order(wanted - whole_rounds.total());
        whole_rounds.with(&last_round)
    }
}

impl Demand<'_> {
    /// Whether the job's cores fill one socket before the next.
    pub fn fills_sockets(&self) -> bool {
        self.job[Count::FillsSockets].map_or(self.partition.fills_sockets, |fills| fills > 0)
    }
}

/// The cores that a job gets of `free`, for `cpus` of which each core gives `threads`.
pub fn cores_taken(demand: &Demand<'_>, free: &BySocket, cpus: u64, threads: u64) -> BySocket {
    if demand.fills_sockets() || demand.partition.grain == Grain::Cpu {
        return from_fewest_sockets(free, demand.cores_for(cpus, threads));
    }
    if let Some(tasks) = demand.tasks_per_socket {
        return needed_sockets(free, cpus, demand.cpus_of(tasks), threads).in_turn(cpus.div_ceil(threads));
    }
    // Follows `_cyclic_sync_core_bitmap`: whole tasks of several CPUs fill the sockets, and the rest go to each in turn.
    let (each, wanted) = (demand.cpus_per_task, demand.cores_for(cpus, threads));
    let for_whole_tasks = |cores: &u64| match each {
        1 => 0,
        _ => demand.cores_for(cores.saturating_mul(threads) / each * each, threads).min(*cores),
    };
    let first = free.iter().map(for_whole_tasks).collect::<BySocket>().in_order(wanted);
    let rest = free.without(&first).in_turn(wanted - first.total());
    first.with(&rest)
}

/// Follows `_block_sync_core_bitmap`: the smallest socket that is enough, or else the largest ones.
fn from_fewest_sockets(free: &BySocket, wanted: u64) -> BySocket {
    let mut order: SmallVec<[usize; 4]> = (0..free.len()).collect();
    order.sort_by_key(|at| if free[*at] >= wanted { (0, free[*at]) } else { (1, u64::MAX - free[*at]) });
    let (mut taken, mut left) = (free.clone(), wanted);
    for at in order {
        taken[at] = left.min(free[at]);
        left -= taken[at];
    }
    taken
}

/// With `--ntasks-per-socket`, Slurm leaves out each socket that the job can do without.
fn needed_sockets(free: &BySocket, cpus: u64, cpus_in_socket: u64, threads: u64) -> BySocket {
    let mut given: BySocket = free.iter().map(|cores| cores.saturating_mul(threads)).collect();
    for at in 0..free.len() {
        if given.total() > cpus {
            given[at] = given[at].min(cpus_in_socket);
        }
    }
    let mut needed = free.clone();
    for at in 0..free.len() {
        if given[at] <= cpus_in_socket && given.total() - given[at] >= cpus {
            (needed[at], given[at]) = (0, 0);
        }
    }
    needed
}
