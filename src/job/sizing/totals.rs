//! The totals that Slurm records for a layout: its AllocTRES.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::dearest::Price;
use super::demand::{Demand, FirstCut, GresDemand, Memory, has_core_spec, is_shared};
use super::layout::{Layout, Share};
use super::sockets::{BySocket, cores_taken};
use crate::job::{Count, Grain, GresCounts, NodeShape, Resources, gres_kind, is_gres_of};

/// What one node gives.
struct NodeTotal {
    cpus: u64,
    /// The CPUs that `--mem-per-cpu` is multiplied by.
    cpus_with_memory: u64,
}

pub fn totals(demand: &Demand<'_>, layout: &Layout<'_>, price: Price<'_>) -> Resources {
    let mut total = Resources { nodes: layout.nodes, ..Resources::default() };
    for share in &layout.shares {
        let (shape, node) = (share.node.shape, node_total(demand, layout, share));
        let megabytes = match demand.memory {
            _ if demand.partition.ignores_memory => 0,
            Memory::PerCpu(each) => each.saturating_mul(node.cpus_with_memory),
            Memory::PerNode(megabytes) => megabytes,
            Memory::WholeNode if demand.partition.grain == Grain::Node => shape.memory_mb + shape.specialised_memory_mb,
            Memory::WholeNode => shape.memory_mb,
        };
        total.cpus = total.cpus.saturating_add(node.cpus.saturating_mul(share.nodes));
        total.memory_mb = total.memory_mb.saturating_add(megabytes.saturating_mul(share.nodes));
    }
    if takes_all_gres(demand) {
        total.gres = gres_of_whole_nodes(demand, layout);
    }
    if !demand.gres.is_empty() {
        add_asked_gres(demand, layout, price, &mut total.gres);
    }
    if demand.mb_per_gpu > 0
        && !demand.gives_memory()
        && !demand.partition.ignores_memory
        && demand.partition.grain != Grain::Node
    {
        total.memory_mb = demand.mb_per_gpu.saturating_mul(gpus_with_memory(demand, layout, total.gpus()));
    }
    total
}

pub fn takes_all_gres(demand: &Demand<'_>) -> bool {
    demand.is_exclusive || (demand.partition.grain == Grain::Node && !demand.partition.shares_gres)
}

fn node_total(demand: &Demand<'_>, layout: &Layout<'_>, share: &Share<'_>) -> NodeTotal {
    let (node, shape, used) = (share.node, share.node.shape, share.cpus(demand));
    let threads_with_memory =
        demand.given(Count::ThreadsPerCore).map_or(shape.threads(), |own| own.min(shape.threads()));
    let of_cores = |cores: u64| NodeTotal {
        cpus: cores.saturating_mul(shape.threads()),
        cpus_with_memory: cores.saturating_mul(threads_with_memory),
    };
    match demand.partition.grain {
        _ if shape.cpus == 0 => NodeTotal { cpus: used, cpus_with_memory: used },
        Grain::Node => {
            let cpus = shape.cpus + shape.specialised_cpus;
            let by_threads = of_cores(shape.all_cores()).cpus_with_memory;
            NodeTotal { cpus, cpus_with_memory: if demand.behaviour.linear_counts_threads { by_threads } else { cpus } }
        }
        // The record has the node's usual CPUs, whatever `--core-spec` says.
        _ if demand.is_exclusive => {
            NodeTotal { cpus: shape.cpus, cpus_with_memory: exclusive_cpus_with_memory(demand, layout, share) }
        }
        Grain::Cpu => NodeTotal { cpus: used, cpus_with_memory: used },
        Grain::Core if node.is_enlarged => of_cores(demand.cores_for(used, node.threads_used)),
        Grain::Core | Grain::Socket => {
            let least = used.div_ceil(shape.threads()).max(cores_after_cuts(demand, layout, share));
            of_cores(cores_allocated(demand, share).max(least))
        }
    }
}

/// Follows `_set_task_dist`. Where cores are allocated, Slurm multiplies by `--threads-per-core` twice.
fn exclusive_cpus_with_memory(demand: &Demand<'_>, layout: &Layout<'_>, share: &Share<'_>) -> u64 {
    let (shape, partition) = (share.node.shape, demand.partition);
    let (threads, own) = (shape.threads(), demand.given(Count::ThreadsPerCore).map(|own| own.min(shape.threads())));
    let cpus = match has_core_spec(demand.job, partition) && !share.node.is_enlarged {
        true => share.portion.offered_cpus,
        false => demand.free_cores(shape).total() * own.unwrap_or(threads),
    };
    let Some(own) = own else { return cpus };
    // Among nodes with different threads, Slurm may multiply one node's CPUs by the threads of another.
    let others = layout.shares.iter().map(|share| share.node.shape.threads());
    match others.filter(|threads| Some(*threads) != demand.given(Count::ThreadsPerCore)).max() {
        Some(factor) if partition.grain != Grain::Cpu => (cpus * factor).div_ceil(threads) * own,
        _ => cpus,
    }
}

fn cores_used(demand: &Demand<'_>, share: &Share<'_>) -> BySocket {
    // Slurm takes no core back from a node that has no task.
    if share.tasks == 0 {
        return share.portion.cores.clone();
    }
    cores_taken(demand, &share.portion.cores, share.cpus(demand), share.node.threads_used)
}

/// Where whole sockets are allocated, the job also has the cores of its sockets that it does not use.
fn cores_allocated(demand: &Demand<'_>, share: &Share<'_>) -> u64 {
    let used = cores_used(demand, share);
    match demand.partition.grain {
        Grain::Socket => used.used_sockets().saturating_mul(share.node.shape.cores_per_socket()),
        _ => used.total(),
    }
}

/// With LLN, older releases cut a node's cores down again for each node that they take, by the GPUs that the job still
/// needs. What is left may lie on any of the sockets that have GPUs. Returns the cores of those, where sockets are allocated.
fn cores_after_cuts(demand: &Demand<'_>, layout: &Layout<'_>, share: &Share<'_>) -> u64 {
    let is_cut_again =
        demand.first_cut == Some(FirstCut::Cpus) && layout.nodes > 1 && demand.gpus().any(|gres| gres.per_job > 0);
    if !is_cut_again || demand.partition.grain != Grain::Socket {
        return 0;
    }
    let shape = share.node.shape;
    shape.gpu_sockets().min(cores_used(demand, share).total()) * shape.cores_per_socket()
}

/// Slurm may keep only a count of a GRES that has no type and is bound to no socket.
fn is_only_counted(shape: &NodeShape, gres: &GresDemand) -> bool {
    shape.gpu_sockets() == 0 && exact_count(shape, &gres.name) > 0 && !gres.name.contains(':')
}

/// What `--gpus-per-socket` is multiplied by.
fn sockets_counted(demand: &Demand<'_>, share: &Share<'_>, gres: &GresDemand) -> u64 {
    let (shape, asked) = (share.node.shape, demand.given(Count::SocketsPerNode).unwrap_or(1));
    if shape.nodes.is_empty() || share.node.is_enlarged {
        asked
    } else if is_only_counted(shape, gres) && !demand.behaviour.counts_sockets_for_gres {
        cores_allocated(demand, share)
    } else {
        // Slurm adds sockets that GPUs are bound to, until the job has as many as it asked for.
        cores_used(demand, share).used_sockets().max(asked.min(shape.gpu_sockets()))
    }
}

/// What `--gpus-per-task` is multiplied by. This follows `_build_tasks_per_node_sock`.
fn tasks_counted(demand: &Demand<'_>, layout: &Layout<'_>, share: &Share<'_>) -> u64 {
    let placed = demand.tasks_per_node.unwrap_or(share.tasks);
    if demand.behaviour.keeps_task_count {
        // A node that is left without a task counts as many as its CPUs could run.
        let may_have_none = demand.tasks_per_node.is_none() && demand.tasks < Some(layout.nodes);
        return if may_have_none { placed.max(share.cpus(demand) / demand.cpus_per_task) } else { placed };
    }
    if share.node.is_enlarged || demand.overcommits {
        return placed;
    }
    // Older releases may place more tasks than there are CPUs for, but count one on each thread at most.
    let in_core = demand.tasks_per_core_for_gres().unwrap_or(share.node.shape.threads());
    placed.min(cores_allocated(demand, share).saturating_mul(in_core))
}

/// What a count for each socket or task comes to on one node, whatever the node has.
fn wanted_on_node(demand: &Demand<'_>, layout: &Layout<'_>, share: &Share<'_>, gres: &GresDemand) -> u64 {
    let for_sockets = gres.per_socket.saturating_mul(sockets_counted(demand, share, gres));
    for_sockets.max(gres.per_task.saturating_mul(tasks_counted(demand, layout, share)))
}

/// The GPUs that `--mem-per-gpu` is multiplied by. Where older releases keep only a count, it can be more than the node has.
fn gpus_with_memory(demand: &Demand<'_>, layout: &Layout<'_>, allocated: u64) -> u64 {
    if demand.behaviour.counts_sockets_for_gres || demand.is_exclusive {
        return allocated;
    }
    let mut all = allocated;
    for gres in demand.gpus().filter(|gres| gres.per_node == 0) {
        let is_counted = |share: &&Share<'_>| !share.node.is_enlarged && is_only_counted(share.node.shape, gres);
        for share in layout.shares.iter().filter(is_counted) {
            let has = share.node.shape.gres_count(&gres.name);
            let lacking = wanted_on_node(demand, layout, share, gres).saturating_sub(has);
            all = all.saturating_add(lacking.saturating_mul(share.nodes));
        }
    }
    all
}

/// What each of these nodes counted for as Slurm took it.
fn offered_gres(demand: &Demand<'_>, share: &Share<'_>, wanted: &GresDemand) -> u64 {
    let mut offers = demand.gres.iter().zip(&share.portion.gres);
    offers.find(|(gres, _)| gres.name == wanted.name).map_or(0, |(_, count)| *count)
}

/// A count for each socket or task goes by the sockets and tasks that Slurm has placed, which can be more than were asked for.
fn gres_total(demand: &Demand<'_>, layout: &Layout<'_>, gres: &GresDemand) -> u64 {
    let asked = demand.total_on(gres, layout.nodes);
    let spare_nodes = if gres.per_job > 0 { layout.nodes.saturating_sub(gres.per_job) } else { 0 };
    // If a job has more nodes than GRES, Slurm's count of what is left to give drops below zero. A node may then give all
    // that it has without a type. In later releases, any other node may give as much as the whole job asked for,
    // or all that it offered.
    let may_repeat =
        demand.behaviour.gives_gpus_their_cpus && spare_nodes > u64::from(!demand.job.flag(Count::TasksPerGpu));
    let when_overrun = |share: &Share<'_>| match () {
        _ if spare_nodes > 1 && is_only_counted(share.node.shape, gres) => u64::MAX,
        _ if may_repeat => gres.per_job.max(offered_gres(demand, share, gres)),
        _ => 0,
    };
    let is_overrun = layout.shares.iter().any(|share| when_overrun(share) > 0);
    if gres.per_node > 0 || (gres.per_socket == 0 && gres.per_task == 0 && !is_overrun) {
        return asked;
    }
    let on_nodes = |share: &Share<'_>| {
        let has = share.node.shape.gres_count(&gres.name);
        let wanted = wanted_on_node(demand, layout, share, gres).max(when_overrun(share).min(has));
        let each = if share.node.is_enlarged { wanted } else { wanted.min(has) };
        each.max(1).saturating_mul(share.nodes)
    };
    layout.shares.iter().map(on_nodes).fold(0, u64::saturating_add).max(gres.per_job)
}

fn gres_of_whole_nodes(demand: &Demand<'_>, layout: &Layout<'_>) -> GresCounts {
    let asks_shared = demand.behaviour.shares_whole_nodes && demand.gres.iter().any(GresDemand::is_shared);
    let is_given = |name: &str| if asks_shared { !is_gres_of(name, "gpu") } else { !is_shared(name) };
    let mut all = GresCounts::default();
    for share in &layout.shares {
        for (name, count) in share.node.shape.gres.iter().filter(|(name, _)| is_given(name)) {
            add_with_total(&mut all, name, count.saturating_mul(share.nodes));
        }
    }
    all
}

/// An entry without a type is the total of its kind, as in AllocTRES. It is left out while all have a type.
fn add_with_total(counts: &mut GresCounts, name: &str, count: u64) {
    let kind = gres_kind(name);
    let total = counts.count(kind).saturating_add(count);
    if name != kind {
        counts.add(name, count);
    }
    if counts.count(kind) < total {
        counts.raise(kind, total);
    }
}

fn add_asked_gres(demand: &Demand<'_>, layout: &Layout<'_>, price: Price<'_>, counts: &mut GresCounts) {
    let mut asked = GresCounts::default();
    for gres in &demand.gres {
        let total = gres_total(demand, layout, gres);
        if gres.name.contains(':') {
            add_with_total(&mut asked, &gres.name, total);
        } else if takes_all_gres(demand) {
            asked.raise(&gres.name, if counts.count(&gres.name) < total { total } else { 0 });
        } else {
            add_dearest_types(demand, layout, gres, price, &mut asked);
        }
    }
    for (name, count) in asked.iter().filter(|(_, count)| *count > 0) {
        counts.raise(name, count);
    }
}

/// A GRES that is asked for without a type has the type of its node. Where there are several, the dearest go first.
fn add_dearest_types(
    demand: &Demand<'_>,
    layout: &Layout<'_>,
    gres: &GresDemand,
    price: Price<'_>,
    counts: &mut GresCounts,
) {
    let mut types: SmallVec<[&str; 4]> = SmallVec::new();
    for (name, _) in layout.shares.iter().flat_map(|share| share.node.shape.gres.iter()) {
        if is_gres_of(name, &gres.name) && !types.contains(&name) {
            types.push(name);
        }
    }
    let total = gres_total(demand, layout, gres);
    if types.len() < 2 {
        return add_with_total(counts, types.first().unwrap_or(&gres.name.as_str()), total);
    }
    types.sort_by_cached_key(|name| {
        let mut only = Resources { nodes: 1, ..Resources::default() };
        only.gres.add(name, total);
        Reverse(price(&only))
    });

    // Each node must give its least, or all that it has. The rest may come from any node that has more.
    let least = demand.least_on_node(gres).min(total / layout.nodes);
    let least_of = |share: &Share<'_>| least.min(share.node.shape.gres_count(&gres.name)).saturating_mul(share.nodes);
    let mut spare = layout.shares.iter().map(least_of).fold(total, u64::saturating_sub);
    let mut taken: SmallVec<[u64; 4]> = SmallVec::from_elem(0, layout.shares.len());
    for name in types {
        for (share, taken) in layout.shares.iter().zip(&mut taken) {
            let owed = least_of(share).saturating_sub(*taken);
            let most = if gres.per_node > 0 { gres.per_node } else { share.node.shape.gres_count(&gres.name) };
            let room = most.saturating_mul(share.nodes).saturating_sub(*taken);
            let has = exact_count(share.node.shape, name).saturating_mul(share.nodes);
            let count = has.min(room).min(owed.saturating_add(spare));
            if count > 0 {
                add_with_total(counts, name, count);
                (*taken, spare) = (taken.saturating_add(count), spare - count.saturating_sub(owed));
            }
        }
    }
    if counts.count(&gres.name) < total {
        counts.raise(&gres.name, total);
    }
}

fn exact_count(shape: &NodeShape, wanted: &str) -> u64 {
    shape.gres.iter().find(|(name, _)| *name == wanted).map_or(0, |(_, count)| count)
}
