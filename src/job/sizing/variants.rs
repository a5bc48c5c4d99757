//! The same request as Slurm may also come to see it, since it keeps some state from one try to the next.

use super::SizingContext;
use super::capacity::Capacity;
use super::demand::{Demand, FirstCut, Memory};
use super::portion::{Pass, Portion, Progress};
use crate::job::{Count, Grain, NodeShape, Partition, Text};

type Change = Box<dyn Fn(&mut Demand<'_>)>;

/// Each set of the changes that Slurm may make to a request is a variant.
pub struct Variants<'a> {
    demand: &'a Demand<'a>,
    changes: Vec<Change>,
}

impl<'a> Variants<'a> {
    pub fn of(demand: &'a Demand<'a>, context: &SizingContext<'_>) -> Self {
        Self { demand, changes: demand.possible_changes(context) }
    }

    pub fn count(&self) -> u64 {
        (1 << self.changes.len()) - 1
    }

    /// Those with the fewest changes come first, since they are the likeliest.
    pub fn iter(&self) -> impl Iterator<Item = Demand<'a>> {
        let sets_of = |size: u32| (1..=self.count()).filter(move |set| set.count_ones() == size);
        (1..=self.changes.len() as u32).flat_map(sets_of).map(|set| {
            let mut variant = self.demand.clone();
            for (_, change) in self.changes.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1) {
                change(&mut variant);
            }
            variant
        })
    }
}

impl Demand<'_> {
    fn possible_changes(&self, context: &SizingContext<'_>) -> Vec<Change> {
        let mut all: Vec<Change> = Vec::new();
        // Once Slurm has tried a job on an exclusive partition, the job is exclusive on its other partitions too.
        // This comes first, since it changes the price most, and the first variant is always tried.
        if !self.is_exclusive && context.list.iter().any(|other| other.exclusive) {
            all.push(Box::new(move |demand| demand.is_exclusive = true));
        }
        // Slurm sees that a socket is not whole only on a node that has had no job of the partition.
        if self.partition.grain == Grain::Socket
            && context.shapes.iter().any(|shape| !shape.specialised_by_socket.is_empty())
        {
            all.push(Box::new(move |demand| demand.takes_broken_sockets = true));
        }
        // Older releases cut down all the nodes of one weight as they choose the first.
        let may_be_cut = !self.gres.is_empty() || self.wanted_nodes(context) > 1;
        if self.partition.takes_least_loaded && !self.behaviour.miscounts_least_loaded && may_be_cut {
            all.push(Box::new(move |demand| demand.first_cut = Some(FirstCut::Cpus)));
        }
        // Later releases cut down only the cores. The GPUs of a socket that is left without a core no longer count.
        let spans_sockets = self.gpus().next().is_some() && context.shapes.iter().any(|shape| shape.gpu_sockets() > 1);
        if self.partition.takes_least_loaded && self.behaviour.gives_gpus_their_cpus && spans_sockets {
            all.push(Box::new(move |demand| demand.first_cut = Some(FirstCut::Cores)));
        }
        if self.partition.takes_least_loaded && self.behaviour.miscounts_least_loaded && context.shapes.len() > 1 {
            let counted_cpus = |shape: &NodeShape| {
                let node = Capacity::of(self, shape)?;
                let most = |pass| Portion::most_of(self, &node, &Progress::none(self), pass);
                Some(most(Pass::First).or_else(|| most(Pass::Second)).map_or(node.cpus, |most| most.counted_cpus))
            };
            let fewest = context.shapes.iter().filter_map(counted_cpus).min();
            all.push(Box::new(move |demand| demand.first_counted_cpus = fewest));
        }
        // Once Slurm has picked the nodes of a constraint's counts, they are the job's least, and share its CPUs.
        let mut least = self.min_nodes;
        for picked in [context.choice.counted + context.choice.named, self.most_nodes_of_counts(context)] {
            if context.choice.counted > 0 && self.max_nodes.is_none() && picked > least {
                least = picked;
                all.push(Box::new(move |demand| {
                    demand.extra_nodes = demand.extra_nodes.saturating_sub(picked - demand.min_nodes);
                    (demand.min_nodes, demand.min_cpus) = (picked, demand.min_cpus.max(picked));
                }));
            }
        }
        if context.choice.counted > 0 && self.has_gres_per_job() {
            let picked = self.most_nodes_of_counts(context).max(context.choice.counted + context.choice.named);
            all.push(Box::new(move |demand| demand.picked_nodes = picked));
        }
        // Slurm takes named and picked nodes first, wherever they are in the node table.
        let has_first_nodes = context.choice.named + context.choice.counted > 0;
        let rounds_cpus_up = matches!(self.partition.grain, Grain::Core | Grain::Socket) && !self.is_exclusive;
        if has_first_nodes && rounds_cpus_up && self.most_nodes(context) > context.choice.named {
            all.push(Box::new(move |demand| demand.deals_in_reverse = true));
        }
        // Later releases offer the nodes of a spread job equal shares of its CPUs, unless other options need more.
        if self.job.flag(Count::Spread) && self.behaviour.spreads_over_weights && rounds_cpus_up {
            all.push(Box::new(move |demand| demand.deals_evenly = true));
        }
        if context.list.len() > 1 && self.gpus().next().is_some() && self.partition.grain != Grain::Node {
            // Slurm drops the default memory by the DefMemPerGPU of the partition that it tried before this one.
            let has_default = |other: &&Partition| other.default_mb_per_gpu.is_some();
            let is_by_default = !self.gives_memory() && self.job[Text::MemoryPerGres].is_none();
            if is_by_default && context.list.iter().any(|other| has_default(other) != (self.mb_per_gpu > 0)) {
                let other = if self.mb_per_gpu > 0 { self.memory_without_gpus } else { Memory::WholeNode };
                all.push(Box::new(move |demand| demand.memory = other));
            }
            let defaults = || context.list.iter().map(|other| other.default_cpus_per_gpu.unwrap_or(0));
            if self.given_cpus_per_gpu == 0 && !self.job.flag(Count::CpusPerTask) {
                let mut ends = [defaults().min(), defaults().max()].into_iter().flatten();
                while let Some(cpus) = ends.find(|cpus| *cpus != self.cpus_per_gpu) {
                    all.push(Box::new(move |demand| demand.least_cpus_per_gpu = cpus));
                }
            }
        }
        all
    }
}
