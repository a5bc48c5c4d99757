//! From the many ways to ask for CPUs, memory and GPUs to the totals that Slurm will allocate.
//!
//! A [`Demand`] is the request as the scheduler sees it. Each kind of node offers it a [`Capacity`]. A [`Layout`] takes
//! nodes and places tasks as idle Slurm does, and `totals` adds it up. Where several layouts can occur, the dearest counts.

mod bounds;
mod capacity;
mod choice;
mod demand;
mod layout;
mod mixed;
mod plain;
mod totals;

use std::sync::LazyLock;

use smallvec::SmallVec;

use super::{Behaviour, Count, GresCounts, NodeShape, Partition, Resources, Submission, gres_kind};
pub use bounds::Unfit;
use capacity::{Capacity, Pass};
pub use choice::NodeChoice;
use demand::Demand;
use layout::{Layout, NodeCount, Supply};
use totals::totals;

/// Ranks allocations. It is called only where there is a choice.
pub type Price<'a> = &'a dyn Fn(&Resources) -> i128;

/// Where a job is sized.
#[derive(Clone, Copy)]
pub struct SizingContext<'a> {
    pub partition: &'a Partition,
    /// The partition's nodes, or those that its tariff assumes while it has none.
    pub shapes: &'a [NodeShape],
    pub behaviour: Behaviour,
    pub choice: &'a NodeChoice,
    /// Once Slurm has tried a job on an exclusive partition, the job is exclusive on its other partitions too.
    pub may_turn_exclusive: bool,
    /// The job's QOS lifts these limits of the partition.
    pub lifts_min_nodes: bool,
    pub lifts_max_nodes: bool,
}

/// A partition of which nothing is known.
impl Default for SizingContext<'_> {
    fn default() -> Self {
        static UNKNOWN: LazyLock<(Partition, NodeChoice)> = LazyLock::new(Default::default);
        let (partition, choice) = (&UNKNOWN.0, &UNKNOWN.1);
        Self {
            partition,
            shapes: &[],
            behaviour: Behaviour::LATEST,
            choice,
            may_turn_exclusive: false,
            lifts_min_nodes: false,
            lifts_max_nodes: false,
        }
    }
}

/// A request's dearest allocation on one partition.
#[derive(Clone, Debug, Default)]
pub struct Sizing {
    pub resources: Resources,
    pub tasks: u64,
    /// The types of its GRES are certain, because it takes whole nodes that are all alike.
    has_certain_types: bool,
    /// The GRES that the job gets, if Slurm leaves it out of its record.
    unrecorded_gres: Option<GresCounts>,
    /// The job's choice of nodes leaves none in this partition. That can change, so it refuses nothing.
    pub is_ruled_out: bool,
    /// It is set only where no placement at all could hold the job.
    pub unfit: Option<Box<Unfit>>,
}

/// Keeps the dearest of the allocations that it is shown.
struct Search<'a> {
    demand: &'a Demand<'a>,
    price: Price<'a>,
    dearest: Option<Resources>,
    /// It is worked out when a second allocation comes.
    dearest_price: Option<i128>,
}

impl Search<'_> {
    fn consider(&mut self, layout: &Layout<'_>) {
        let resources = totals(self.demand, layout, self.price);
        if self.dearest.is_none() {
            self.dearest = Some(resources);
        } else if self.dearest.as_ref() != Some(&resources) {
            let price = (self.price)(&resources);
            self.consider_priced(resources, price);
        }
    }

    fn consider_any(&mut self, layout: Option<Layout<'_>>) {
        if let Some(layout) = &layout {
            self.consider(layout);
        }
    }

    /// Of two at one price, as on a free partition, the larger counts.
    fn consider_priced(&mut self, resources: Resources, price: i128) {
        let size = |all: &Resources| (all.gpus(), all.cpus, all.memory_mb);
        let is_dearer = self.dearest.as_ref().is_none_or(|dearest| {
            let to_beat = *self.dearest_price.get_or_insert_with(|| (self.price)(dearest));
            (price, size(&resources)) > (to_beat, size(dearest))
        });
        if is_dearer {
            (self.dearest, self.dearest_price) = (Some(resources), Some(price));
        }
    }

    /// A range of nodes is tried at both ends.
    fn on(&mut self, required: &[Supply<'_>], kinds: &[Supply<'_>], context: &SizingContext<'_>) {
        let demand = self.demand;
        let (top, most) = (demand.wanted_nodes(context), demand.most_nodes(context));
        for wanted in [top, demand.min_nodes].into_iter().take(if top > demand.min_nodes { 2 } else { 1 }) {
            let count = NodeCount { wanted, most };
            if kinds.len() > 1 {
                mixed::search(self, required, kinds, count);
            } else {
                let supplies = required.iter().chain(kinds).map(|supply| (&supply.node, supply.count));
                self.consider_any(Layout::new(demand, count, supplies));
            }
        }
    }

    /// Tries the nodes that the job may get. Returns how many kinds could serve, or `None` if its choice leaves no node.
    fn on_chosen_nodes(&mut self, context: &SizingContext<'_>, choice: &NodeChoice) -> Option<usize> {
        let is_bound = |shape: &NodeShape| shape.gpu_sockets > 0;
        if self.demand.gpus().next().is_some()
            && (context.shapes.iter().any(is_bound) || self.demand.estimated_cpus_per_gpu().is_some())
        {
            let kinds = self.in_pass(context, choice, Pass::First);
            if self.dearest.is_some() && context.shapes.len() == 1 {
                return kinds;
            }
        }
        self.in_pass(context, choice, Pass::Second)
    }

    fn in_pass(&mut self, context: &SizingContext<'_>, choice: &NodeChoice, pass: Pass) -> Option<usize> {
        let (mut required, mut kinds) = (SmallVec::<[Supply<'_>; 1]>::new(), SmallVec::<[Supply<'_>; 4]>::new());
        let (mut all_named, mut all_allowed, mut serving) = (0, 0_u64, 0);
        for shape in context.shapes {
            let named = choice.required.count_common(&shape.nodes);
            let allowed = match &choice.allowed {
                Some(allowed) if !shape.nodes.is_empty() => allowed.count_common(&shape.nodes),
                _ => shape.count,
            };
            (all_named, all_allowed) = (all_named + named, all_allowed.saturating_add(allowed));
            let Some(node) = Capacity::of(self.demand, shape, pass).filter(|_| allowed > 0) else { continue };
            serving += 1;
            if named > 0 {
                required.push(Supply { node, count: named });
            }
            if allowed > named {
                kinds.push(Supply { node, count: allowed - named });
            }
        }
        if all_allowed == 0 || all_named < choice.required.len() {
            return None;
        }
        self.on(&required, &kinds, context);
        Some(serving)
    }

    /// Tries each kind as if there were any number of its nodes, each large enough.
    fn on_any_nodes(&mut self, context: &SizingContext<'_>) {
        let (demand, unknown) = (self.demand, [NodeShape::default()]);
        let shapes = if context.shapes.is_empty() { &unknown } else { context.shapes };
        let wanted = demand.wanted_nodes(context);
        let any_serves = shapes.iter().any(|shape| Capacity::of(demand, shape, Pass::Second).is_some());
        for shape in shapes {
            let node = match Capacity::of(demand, shape, Pass::Second) {
                None if any_serves => continue,
                node => node.unwrap_or_else(|| Capacity::at_least_enough(demand, shape)),
            };
            self.consider_any(Layout::new(demand, NodeCount { wanted, most: u64::MAX }, [(&node, u64::MAX)]));
        }
    }
}

impl Sizing {
    /// The job gets the top of its range of nodes. Without a range, it gets nodes until it has enough.
    pub fn of(job: &Submission<'_>, context: &SizingContext<'_>, price: Price<'_>) -> Self {
        match plain::totals(job, context) {
            Some(resources) => Self { resources, tasks: job[Count::Tasks].unwrap_or(0).max(1), ..Self::default() },
            None => Self::search(job, context, price),
        }
    }

    #[inline(never)]
    fn search(job: &Submission<'_>, context: &SizingContext<'_>, price: Price<'_>) -> Self {
        let demand = Demand::new(job, context);
        let ignores_gres = context.partition.ignores_gres;
        let without_gres = |all: &Resources| price(&Resources { gres: GresCounts::default(), ..*all });
        let price = if ignores_gres { &without_gres } else { price };
        let mut search = Search { demand: &demand, price, dearest: None, dearest_price: None };
        let kinds = search.on_chosen_nodes(context, context.choice);
        if search.dearest.is_none() {
            // Features and reservations can change while the job waits.
            search.on_chosen_nodes(context, &NodeChoice::default());
        }
        let unfit = match search.dearest {
            Some(_) => bounds::node_limits(&demand, context, demand.fewest_nodes),
            None => {
                search.on_any_nodes(context);
                bounds::unfit(&demand, context)
            }
        };
        if context.may_turn_exclusive && !demand.is_exclusive {
            let mut exclusive = Demand::new(job, context);
            exclusive.is_exclusive = true;
            let mut further = Search { demand: &exclusive, ..search };
            further.on_chosen_nodes(context, context.choice);
            search = Search { demand: &demand, price, dearest: further.dearest, dearest_price: further.dearest_price };
        }
        let mut resources = search.dearest.unwrap_or_default();
        let unrecorded_gres = ignores_gres.then(|| std::mem::take(&mut resources.gres));
        let by_nodes = demand.tasks_per_node.map(|each| each.saturating_mul(resources.nodes));
        Self {
            tasks: demand.given(Count::Tasks).or(by_nodes).or(demand.tasks).unwrap_or(0).max(resources.nodes),
            resources,
            unrecorded_gres,
            has_certain_types: totals::takes_all_gres(&demand) && kinds <= Some(1),
            is_ruled_out: kinds.is_none() && !context.shapes.is_empty(),
            unfit: unfit.map(Box::new),
        }
    }

    /// The totals as rules see them, if those differ. Rules see all the GRES, but no type that only the price assumes.
    #[inline(never)]
    pub fn for_rules(&self, job: &Submission<'_>) -> Option<Resources> {
        let gres = self.unrecorded_gres.as_ref().unwrap_or(&self.resources.gres);
        let is_asked = |name: &str| job.asked_gres().any(|asked| asked.eq_ignore_ascii_case(name));
        let is_assumed = |name: &str| !self.has_certain_types && name.contains(':') && !is_asked(name);
        if self.unrecorded_gres.is_none() && !gres.iter().any(|(name, _)| is_assumed(name)) {
            return None;
        }
        let mut seen = Resources { gres: GresCounts::default(), ..self.resources };
        for (name, _) in gres.iter() {
            let name = if is_assumed(name) { gres_kind(name) } else { name };
            seen.gres.raise(name, gres.count(name));
        }
        Some(seen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Grain, Text, sbatch};

    fn booster() -> Partition {
        let gres = GresCounts::parse("gpu:a100:4");
        let shape = NodeShape {
            count: 4,
            cpus: 32,
            threads_per_core: 1,
            sockets: 1,
            memory_mb: 512_000,
            gres,
            ..NodeShape::default()
        };
        Partition { default_mb_per_cpu: Some(16_000), grain: Grain::Core, shapes: vec![shape], ..Partition::default() }
    }

    fn size(options: &str, partition: &Partition) -> Sizing {
        let context = SizingContext { partition, shapes: &partition.shapes, ..SizingContext::default() };
        Sizing::of(&sbatch::from_line(options).unwrap()[0], &context, &|all| all.cpus.into())
    }

    #[test]
    fn requests_get_what_an_idle_slurm_was_seen_to_allocate() {
        let seen = [
            ("", [1, 1, 16_000, 0]),
            ("-n4", [1, 4, 64_000, 0]),
            ("-c4", [1, 4, 64_000, 0]),
            ("-N2", [2, 2, 32_000, 0]),
            ("-N1-2 -n2", [2, 2, 32_000, 0]),
            ("--exclusive -n1", [1, 32, 512_000, 4]),
            ("--mem=0", [1, 1, 512_000, 0]),
            ("--mem=256000 -n1", [1, 1, 256_000, 0]),
            ("--gpus=6", [2, 2, 32_000, 6]),
            ("--gpus-per-task=1 -n2", [1, 2, 32_000, 2]),
            ("--ntasks-per-node=8 -N2", [2, 16, 256_000, 0]),
            ("--cpus-per-gpu=8 --gres=gpu:2", [1, 16, 256_000, 2]),
            ("-n40", [2, 40, 640_000, 0]),
            // 22.05 starts this one, and 24.11 does not.
            ("-O -N1 -n2 -c32", [1, 32, 512_000, 0]),
            ("-N2 --ntasks-per-node=4 -c2", [2, 16, 256_000, 0]),
        ];
        for (options, expected) in seen {
            let Sizing { resources: got, unfit, .. } = size(options, &booster());
            assert_eq!(([got.nodes, got.cpus, got.memory_mb, got.gpus()], unfit), (expected, None), "{options}");
        }
    }

    #[test]
    fn a_shape_is_unfit_only_where_no_placement_holds_it() {
        for options in
            ["-c33", "--mem=512001", "--gres=gpu:5", "--gres=gpu:v100:1", "--gpus=v100:1", "--mem-per-cpu=300G -c2"]
        {
            assert!(matches!(size(options, &booster()).unfit.as_deref(), Some(Unfit::Node(_))), "{options}");
        }
        assert_eq!(size("-N1 -n33", &booster()).unfit.as_deref(), Some(&Unfit::Packing { needed: 2, asked: 1 }));
        assert_eq!(size("-N1 -n200", &booster()).unfit.as_deref(), Some(&Unfit::Capacity { needed: 7, suitable: 4 }));
        assert_eq!(size("-n5 -c17", &booster()).unfit.as_deref(), Some(&Unfit::Capacity { needed: 5, suitable: 4 }));
        for options in ["-N1 -n100 -O", "-N1-9", "-n4 --ntasks-per-node=64", "-n4 --mem-per-cpu=300G", "--gpus=16"] {
            assert_eq!(size(options, &booster()).unfit, None, "{options}");
        }
    }

    #[test]
    fn a_spread_job_has_a_node_for_each_task_that_can_have_one() {
        for (options, nodes) in [("-n3", 3), ("-n9", 4), ("-n9 --gpus=2", 2), ("-n9 -N1", 1), ("", 1)] {
            assert_eq!(size(&format!("--spread-job {options}"), &booster()).resources.nodes, nodes, "{options}");
        }
    }

    #[test]
    fn a_sites_one_task_to_a_core_gives_way_to_a_hint_and_to_cpus_for_gpus() {
        let mut partition = Partition { one_task_per_core: true, ..booster() };
        partition.shapes[0].threads_per_core = 2;
        for (options, cpus) in [("-n16", 32), ("-n32 --hint=multithread", 32), ("--gres=gpu:4 --cpus-per-gpu=8", 32)] {
            let got = size(options, &partition).resources;
            assert_eq!((got.nodes, got.cpus), (1, cpus), "{options}");
        }
    }

    /// Four kinds of node, with from one to three of each.
    fn mixed(random: &mut fastrand::Rng) -> Partition {
        let mut next = 0;
        let mut shape = |gres: &str| {
            let count = random.u32(1..=3);
            next += count;
            NodeShape {
                count: count.into(),
                cpus: 8 << random.u64(..4),
                threads_per_core: 1 << random.u64(..2),
                sockets: 2,
                memory_mb: 16_000 << random.u64(..4),
                gres: GresCounts::parse(gres),
                gpu_sockets: random.u64(..3),
                nodes: std::iter::once(next - count..next).collect(),
                ..NodeShape::default()
            }
        };
        let shapes = ["gpu:a100:4", "gpu:l40s:8", "gpu:a100:1,gpu:l40s:2", ""].map(&mut shape).into();
        Partition { grain: Grain::Core, shapes, ..Partition::default() }
    }

    #[test]
    fn an_exclusive_job_is_priced_on_the_dearest_of_all_the_sets_of_nodes_that_could_hold_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let partition = mixed(&mut random);
            let weights = [random.u64(..9), random.u64(..3), random.u64(..90), random.u64(..40)];
            let price = |all: &Resources| {
                let figures = [all.cpus, all.memory_mb / 1000, all.gres.count("gpu:a100"), all.gres.count("gpu:l40s")];
                i128::from(figures.iter().zip(weights).map(|(figure, weight)| figure * weight).sum::<u64>())
            };
            let nodes = partition.shapes.iter().flat_map(|shape| vec![price(&shape.resources()); shape.count as usize]);
            let mut prices: Vec<i128> = nodes.collect();
            prices.sort();
            let count = random.usize(1..=prices.len());
            let job = &sbatch::from_line(&format!("--exclusive -N{count}")).unwrap()[0];
            let context =
                SizingContext { partition: &partition, shapes: &partition.shapes, ..SizingContext::default() };
            let got = Sizing::of(job, &context, &price).resources;
            assert_eq!(price(&got), prices.iter().rev().take(count).sum::<i128>(), "{count} of {:?}", partition.shapes);
        }
    }

    #[test]
    fn any_figures_give_a_size_without_overflow_or_a_long_search() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..1000 {
            let grain = [Grain::Cpu, Grain::Core, Grain::Socket, Grain::Node][random.usize(..4)];
            let mut partition =
                Partition { grain, max_mb_per_cpu: random.bool().then_some(2000), ..mixed(&mut random) };
            partition.shapes.truncate(random.usize(..=4));
            let mut figure = || [0, 1, 2, 3, 7, 65_533, u32::MAX.into(), u64::MAX][random.usize(..8)];
            let mut job = Submission::default();
            for &field in Count::ALL {
                job[field] = (figure() == 1).then(&mut figure);
            }
            for &field in Text::GRES.iter().chain(&[Text::CpusPerGres, Text::MemoryPerGres]) {
                job[field] = (figure() < 2).then(|| format!("gpu:{}", figure()).into());
            }
            let context =
                SizingContext { partition: &partition, shapes: &partition.shapes, ..SizingContext::default() };
            let got = Sizing::of(&job, &context, &|all| all.cpus.into()).resources;
            assert!(got.nodes > 0 && got.cpus > 0, "{got} for {job:?}");
        }
    }

    #[test]
    fn hardware_threads_come_in_whole_cores() {
        let mut partition = booster();
        partition.shapes[0].threads_per_core = 2;
        for (options, cpus) in
            [("-n1", 2), ("-n3", 4), ("-N2", 4), ("-n4 --threads-per-core=1", 8), ("-n4 --hint=nomultithread", 8)]
        {
            assert_eq!(size(options, &partition).resources.cpus, cpus, "{options}");
        }
    }
}
