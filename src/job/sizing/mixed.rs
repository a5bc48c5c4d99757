//! The placements that are worth pricing on a partition with several kinds of node.
//!
//! Slurm may take any nodes that are free. Trying every mix would take too long, so the kinds are tried in a few
//! orders: those that put first the nodes that are dearest, or that have the most of one resource.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::layout::{Goal, Supply, last_passing};
use super::portion::{Portion, Progress};
use super::search::Search;
use super::totals::totals;
use crate::job::Resources;

/// Indices of the kinds.
type Order = SmallVec<[usize; 8]>;

/// A job on several nodes is also tried on mixes of this many of the dearest kinds.
const MIXED_KINDS: usize = 4;
/// Up to this many nodes, each proportion of those kinds is tried.
pub const FEW_NODES: u64 = 8;

/// What the job would get if all its nodes were of one kind.
struct Alone {
    resources: Resources,
    price: i128,
}

/// `required` are the nodes that the job names. `kinds` are the others that it may take.
pub fn search(search: &mut Search<'_>, required: &[Supply<'_>], kinds: &[Supply<'_>], goal: Goal) {
    let demand = search.demand;
    let unbounded = Goal { most: goal.most.max(u32::MAX.into()), ..goal };
    let mut alone: SmallVec<[Alone; 4]> = SmallVec::new();
    for kind in kinds {
        let layout = search.lay_out(unbounded, &[], &[Supply { count: u64::MAX, ..*kind }]);
        let resources = layout.map(|layout| totals(demand, &layout, search.dearest.price)).unwrap_or_default();
        alone.push(Alone { price: (search.dearest.price)(&resources), resources });
    }
    if required.is_empty() && (goal.most == 1 || alone.iter().all(|alone| alone.resources.nodes == 1)) {
        for Alone { resources, price } in alone.into_iter().filter(|alone| alone.resources.nodes == 1) {
            search.dearest.consider_priced(price, resources);
        }
        return;
    }

    let sorted = |key: &dyn Fn(usize) -> i128| {
        let mut order: Order = (0..kinds.len()).collect();
        order.sort_by_key(|at| Reverse(key(*at)));
        order
    };
    let per_node = |at: usize, total: i128| total / i128::from(alone[at].resources.nodes.max(1));
    let dearest = sorted(&|at| per_node(at, alone[at].price));
    let start = Progress::none(demand);
    let most: SmallVec<[_; 4]> =
        kinds.iter().map(|kind| Portion::most_of(demand, kind.node, &start, goal.pass)).collect();
    let most_cpus = sorted(&|at| most[at].as_ref().map_or(0, |portion| portion.counted_cpus.into()));
    let most_gres = sorted(&|at| most[at].iter().flat_map(|portion| &portion.gres).copied().map(i128::from).sum());
    let orders = [
        dearest.clone(),
        sorted(&|at| alone[at].price),
        sorted(&|at| alone[at].resources.nodes.into()),
        sorted(&|at| per_node(at, alone[at].resources.cpus.into())),
        sorted(&|at| per_node(at, alone[at].resources.memory_mb.into())),
        sorted(&|at| per_node(at, alone[at].resources.gpus().into())),
        most_cpus.clone(),
    ];

    let named: u64 = required.iter().map(|supply| supply.count).sum();
    // The job takes up to `first` nodes in `order`, and any more in the order `then`.
    let in_order = |order: &[usize], first: u64, then: &[usize]| {
        let mut left: SmallVec<[u64; 8]> = kinds.iter().map(|kind| kind.count).collect();
        let mut supplies: SmallVec<[_; 8]> = SmallVec::new();
        let mut quota = first;
        for &at in order {
            let taken = left[at].min(quota);
            supplies.push(Supply { count: taken, ..kinds[at] });
            (left[at], quota) = (left[at] - taken, quota - taken);
        }
        for &at in then {
            supplies.push(Supply { count: std::mem::take(&mut left[at]), ..kinds[at] });
        }
        supplies
    };
    // Returns the nodes that the job takes besides the named ones. `None` means that the first nodes are too small.
    let try_order = |search: &mut Search<'_>, order: &[usize]| {
        let Some(nodes) = search.consider(goal, required, &in_order(order, u64::MAX, &[])) else {
            // The job gets as many of the small nodes as larger nodes can make up for.
            let most = kinds.iter().map(|kind| kind.count).fold(0, u64::saturating_add).min(goal.most);
            for larger in [&most_cpus, &most_gres] {
                let holds_job = |first| search.lay_out(goal, required, &in_order(order, first, larger)).is_ok();
                let first = last_passing(0, most, holds_job);
                search.consider(goal, required, &in_order(order, first, larger));
            }
            return None;
        };
        // A job that stops when it has enough may end on a node that is far larger than it needs.
        if nodes > goal.wanted.max(named) {
            for last in dearest.iter().take(MIXED_KINDS) {
                search.consider(goal, required, &in_order(order, nodes - named - 1, &[*last]));
            }
        }
        Some(nodes.saturating_sub(named))
    };
    let (mut most_nodes, mut has_small_nodes) = (0, false);
    for (index, order) in orders.iter().enumerate() {
        let has_enough = index > 0 && search.is_spent() && search.dearest.resources.is_some();
        if !has_enough && !orders[..index].contains(order) {
            let nodes = try_order(search, order);
            has_small_nodes |= nodes.is_none();
            most_nodes = most_nodes.max(nodes.unwrap_or(goal.wanted.saturating_sub(named)));
        }
    }
    if search.is_spent() || (demand.is_exclusive && most_nodes <= goal.wanted && !has_small_nodes) {
        return;
    }

    // What a shared node gives depends on the nodes that are taken before it, and weights can put the kinds in any order.
    let few = &dearest[..dearest.len().min(MIXED_KINDS)];
    for_each_order(&mut dearest.clone(), few.len(), &mut |order| {
        if !search.is_spent() && !orders.iter().any(|tried| tried[..] == *order) {
            try_order(search, order);
        }
    });
    // The dearest mix may also be no pure order, above all if the dearest nodes are too small for the job.
    if most_nodes > FEW_NODES {
        return;
    }
    for_each_mix(&mut few.iter().map(|at| kinds[*at]).collect::<SmallVec<[_; 4]>>(), 0, most_nodes, &mut |mix| {
        if !search.is_spent() {
            search.consider(goal, required, mix);
        }
    });
    // Any kind may also come before a dearer one.
    for (one, other) in few.iter().flat_map(|one| few.iter().map(move |other| (*one, *other))) {
        let then: Order = [other].into_iter().chain(dearest.iter().copied()).collect();
        for first in (1..most_nodes.min(kinds[one].count + 1)).filter(|_| one != other) {
            if search.is_spent() {
                return;
            }
            search.consider(goal, required, &in_order(&[one], first, &then));
        }
    }
}

/// Visits each order of the first `count` kinds. The others stay where they are.
fn for_each_order(kinds: &mut [usize], count: usize, visit: &mut dyn FnMut(&[usize])) {
    if count <= 1 {
        return visit(kinds);
    }
    for _ in 0..count {
        for_each_order(kinds, count - 1, visit);
        kinds[..count].rotate_left(1);
    }
}

/// Visits each way to take `nodes` from the supplies, of which those before `from` are settled.
fn for_each_mix<'a>(supplies: &mut [Supply<'a>], from: usize, nodes: u64, visit: &mut dyn FnMut(&[Supply<'a>])) {
    if nodes == 0 {
        return visit(&supplies[..from]);
    }
    let Some(&Supply { count: available, .. }) = supplies.get(from) else { return };
    for taken in 0..=available.min(nodes) {
        supplies[from].count = taken;
        for_each_mix(supplies, from + 1, nodes - taken, visit);
    }
    supplies[from].count = available;
}
