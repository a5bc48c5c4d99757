//! From the many ways to ask for CPUs, memory and GPUs to the totals that Slurm will allocate.
//!
//! A [`Demand`] is the request as the scheduler sees it. Each kind of node offers it a `Capacity`. A `Layout` takes
//! a `Portion` of each node and places tasks as idle Slurm does, and `totals` adds it up. Where several layouts can
//! occur, the dearest counts. So it does among the `Variants` of a request.

mod bounds;
mod capacity;
mod choice;
mod dearest;
mod demand;
mod layout;
mod mixed;
mod plain;
mod portion;
mod search;
mod sockets;
mod totals;
mod variants;

use std::sync::LazyLock;

use super::{Behaviour, Count, GresCounts, NodeShape, Partition, Resources, Submission, gres_kind};
pub use bounds::Unfit;
pub use choice::NodeChoice;
use dearest::Price;
use demand::Demand;
use search::{Found, Search};
use variants::Variants;

/// The placements of one request share this many layouts, which bounds the time of a hook.
const MOST_LAYOUTS: u64 = 8000;

/// Where a job is sized.
#[derive(Clone, Copy)]
pub struct SizingContext<'a> {
    pub partition: &'a Partition,
    /// The partition's nodes, or those that its tariff assumes while it has none.
    pub shapes: &'a [NodeShape],
    pub behaviour: Behaviour,
    pub choice: &'a NodeChoice,
    /// All of the job's partitions. Some settings of one stay with the job when Slurm tries the next.
    pub list: &'a [&'a Partition],
    /// The job's QOS lifts these limits of the partition.
    pub lifts_min_nodes: bool,
    pub lifts_max_nodes: bool,
    /// Slurm does not raise the job to `MinNodes` as it is submitted.
    pub keeps_min_nodes: bool,
    /// How many pairs of a partition and a QOS the request is sized for.
    pub placements: u64,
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
            list: &[],
            lifts_min_nodes: false,
            lifts_max_nodes: false,
            keeps_min_nodes: false,
            placements: 1,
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

impl Sizing {
    /// The job gets the top of its range of nodes. Without a range, it gets nodes until it has enough.
    pub fn of(job: &Submission<'_>, context: &SizingContext<'_>, price: Price<'_>) -> Self {
        match plain::totals(job, context, price) {
            Some(resources) => Self { resources, tasks: job[Count::Tasks].unwrap_or(0).max(1), ..Self::default() },
            None => Self::search(job, context, price),
        }
    }

    #[inline(never)]
    fn search(job: &Submission<'_>, context: &SizingContext<'_>, price: Price<'_>) -> Self {
        let demand = Demand::new(job, context);
        // select/linear records GRES only for a job that shares its nodes.
        let ignores_gres = context.partition.ignores_gres || (context.partition.shares_gres && demand.is_exclusive);
        let without_gres = |all: &Resources| price(&Resources { gres: GresCounts::default(), ..*all });
        let price = if ignores_gres { &without_gres } else { price };
        // The request as it stands may have half of the layouts. Its variants share what it leaves.
        let (variants, mut left) = (Variants::of(&demand, context), MOST_LAYOUTS / context.placements);
        let Found { mut resources, kinds, unfit, layouts } = Search::run(&demand, context, price, left / 2);
        left = left.saturating_sub(layouts);
        for (variant, to_come) in variants.iter().zip((1..=variants.count()).rev()) {
            let mut found = Search::run(&variant, context, price, left / to_come);
            left = left.saturating_sub(found.layouts);
            let is_free_of_gres = context.partition.shares_gres && variant.is_exclusive;
            if is_free_of_gres {
                found.resources.gres = GresCounts::default();
            }
            if found.unfit.is_none() && price(&found.resources) > price(&resources) {
                resources = found.resources;
            }
            if left == 0 {
                break;
            }
        }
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
    pub fn for_rules(&self, job: &Submission<'_>) -> Option<Resources> {
        let has_gres = self.unrecorded_gres.is_some() || self.resources.gres.iter().next().is_some();
        if has_gres { self.without_assumed_types(job) } else { None }
    }

    #[inline(never)]
    fn without_assumed_types(&self, job: &Submission<'_>) -> Option<Resources> {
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
        for (options, nodes) in [("-n3", 3), ("-n9", 4), ("-N2 -n9 --gpus=2", 2), ("-n9 -N1", 1), ("", 1)] {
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
                gpu_socket_mask: random.u64(..4),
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

    fn oldest() -> Behaviour {
        serde_json::from_str(&serde_json::to_string(&Behaviour::LATEST).unwrap().replace("true", "false")).unwrap()
    }

    /// Each kind is its nodes, the sockets, cores and threads of each, and its GRES.
    fn of_kinds(kinds: &[(u32, [u64; 3], &str)]) -> Partition {
        let mut next = 0;
        let shape = |&(count, [sockets, cores, threads], gres): &(u32, [u64; 3], &str)| {
            next += count;
            NodeShape {
                count: count.into(),
                cpus: sockets * cores * threads,
                threads_per_core: threads,
                sockets,
                memory_mb: 64_000,
                gres: GresCounts::parse(gres),
                nodes: std::iter::once(next - count..next).collect(),
                ..NodeShape::default()
            }
        };
        Partition { grain: Grain::Core, shapes: kinds.iter().map(shape).collect(), ..Partition::default() }
    }

    #[test]
    fn small_nodes_with_many_gpus_are_made_up_for_by_two_other_kinds() {
        let kinds = [(5, [1, 8, 4], "gpu:a100:4"), (5, [1, 4, 2], "gpu:l40s:8"), (1, [2, 6, 2], "gpu:a100:8")];
        let partition = Partition { one_task_per_core: true, default_cpus_per_gpu: Some(1), ..of_kinds(&kinds) };
        let context = SizingContext { partition: &partition, shapes: &partition.shapes, ..SizingContext::default() };
        let job = &sbatch::from_line("-N4 --exclusive -n18 -c3 --gres=gpu:3").unwrap()[0];
        let got = Sizing::of(job, &context, &|all| all.gpus().into()).resources;
        // This is what 26.05 gave.
        assert_eq!([got.cpus, got.gres.count("gpu:a100"), got.gres.count("gpu:l40s")], [72, 12, 16]);
    }

    #[test]
    fn a_node_with_too_few_gpus_for_its_sockets_takes_none_from_the_dearest_type() {
        let kinds = [(4, [2, 8, 4], "gpu:2"), (4, [2, 4, 1], "gpu:a100:8")];
        let partition = Partition { fills_sockets: true, takes_least_loaded: true, ..of_kinds(&kinds) };
        let behaviour = oldest();
        let context =
            SizingContext { partition: &partition, shapes: &partition.shapes, behaviour, ..SizingContext::default() };
        let job = &sbatch::from_line("-N4-7 -c6 --gpus-per-socket=2 --sockets-per-node=2").unwrap()[0];
        let got = Sizing::of(job, &context, &|all| (all.nodes + all.gres.count("gpu:a100")).into()).resources;
        // This is what 22.05 gave.
        assert_eq!([got.nodes, got.cpus, got.gres.count("gpu:a100")], [7, 48, 16]);
    }

    #[test]
    fn a_node_that_takes_a_job_only_while_it_is_partly_used_counts_for_the_price() {
        let kinds = [(1, [2, 16, 2], "gpu:a100:4"), (1, [1, 16, 2], "gpu:l40s:2")];
        let partition = Partition { default_mb_per_cpu: Some(500), ..of_kinds(&kinds) };
        let context = SizingContext {
            partition: &partition,
            shapes: &partition.shapes,
            behaviour: oldest(),
            ..SizingContext::default()
        };
        let job = &sbatch::from_line("-N1 -n4 -c3 --gres=gpu:1").unwrap()[0];
        let got = Sizing::of(job, &context, &|all| all.gres.count("gpu:a100").into()).resources;
        // This is what a busy 22.05 gave.
        assert_eq!([got.cpus, got.gres.count("gpu:a100")], [12, 1]);
    }

    /// The CPUs and nodes of the dearest allocation on the latest release.
    fn dearest(options: &str, partition: &Partition, price: Price<'_>) -> [u64; 2] {
        let context = SizingContext { partition, shapes: &partition.shapes, ..SizingContext::default() };
        let got = Sizing::of(&sbatch::from_line(options).unwrap()[0], &context, price).resources;
        [got.cpus, got.nodes]
    }

    #[test]
    fn weights_may_put_the_kinds_of_node_in_any_order() {
        let kinds = [(3, [2, 8, 1], ""), (4, [2, 6, 1], ""), (4, [2, 16, 1], "")];
        let partition = Partition { grain: Grain::Socket, ..of_kinds(&kinds) };
        // This is what 26.05 gave.
        assert_eq!(dearest("-n51 -c3", &partition, &|all| all.cpus.into()), [176, 7]);
    }

    #[test]
    fn a_spread_job_may_cost_most_on_some_of_the_nodes() {
        let partition = of_kinds(&[(2, [2, 16, 1], ""), (2, [4, 6, 2], "")]);
        let price = |all: &Resources| (5 * all.cpus + 3 * all.nodes).into();
        // 26.05 gave 16 CPUs on two nodes to a job that preferred the second kind.
        assert_eq!(dearest("--spread-job -n8 --hint=nomultithread", &partition, &price), [16, 2]);
    }

    #[test]
    fn a_spread_job_has_as_many_tasks_on_a_node_with_fewer_threads() {
        let kinds = [(1, [2, 6, 4], ""), (1, [2, 6, 2], "")];
        let partition = Partition { grain: Grain::Socket, min_nodes: 2, ..of_kinds(&kinds) };
        // This is what 26.05 gave.
        assert_eq!(dearest("--spread-job -n6 --cores-per-socket=4", &partition, &|all| all.cpus.into()), [48, 2]);
    }

    #[test]
    fn the_least_loaded_node_may_count_for_the_cpus_beside_the_gpu_of_another() {
        let kinds = [(2, [4, 8, 4], "gpu:l40s:4"), (5, [1, 14, 1], "gpu:a100:1"), (4, [2, 4, 1], "gpu:l40s:4")];
        let mut partition = Partition { takes_least_loaded: true, ..of_kinds(&kinds) };
        (partition.shapes[0].gpu_socket_mask, partition.shapes[2].gpu_socket_mask) = (0b1111, 0b11);
        let price = |all: &Resources| (all.cpus + 9 * all.gres.count("gpu:a100").min(1) + 9 * all.nodes).into();
        // This is what 26.05 gave.
        assert_eq!(dearest("-n6 --gres=gpu:1", &partition, &price), [9, 2]);
    }

    #[test]
    fn the_least_loaded_nodes_after_the_first_give_only_the_gpus_beside_the_cores_that_were_kept() {
        let mut partition = Partition { takes_least_loaded: true, ..of_kinds(&[(4, [4, 6, 4], "gpu:l40s:2")]) };
        partition.shapes[0].gpu_socket_mask = 0b11;
        // This is what 26.05 gave.
        for (min_nodes, options, got) in [
            (1, "-n4", [12, 3]),
            (1, "-n4 --threads-per-core=2", [12, 3]),
            (2, "-n4", [16, 4]),
            (2, "-n4 --threads-per-core=2", [12, 3]),
            (2, "-n4 --threads-per-core=1", [16, 2]),
            (2, "-n8 --threads-per-core=2", [16, 2]),
            (2, "", [8, 2]),
        ] {
            partition.min_nodes = min_nodes;
            let price = |all: &Resources| (all.cpus + 100 * all.nodes).into();
            assert_eq!(dearest(&format!("--gpus=4 {options}"), &partition, &price), got, "{min_nodes} {options}");
        }
    }

    #[test]
    fn a_second_pass_finds_the_nodes_as_the_first_cut_them_down() {
        let kinds = [(2, [4, 14, 2], "gpu:4"), (2, [2, 16, 2], "gpu:2")];
        let mut partition = Partition { grain: Grain::Socket, ..of_kinds(&kinds) };
        partition.shapes[1].gpu_socket_mask = 0b11;
        let (shapes, behaviour) = (&partition.shapes, oldest());
        let context = SizingContext { partition: &partition, shapes, behaviour, ..SizingContext::default() };
        let job = &sbatch::from_line("-N4 -n8 -c5 --threads-per-core=1 --gres=gpu:1").unwrap()[0];
        // This is what 22.05 gave.
        assert_eq!(Sizing::of(job, &context, &|all| all.cpus.into()).resources.cpus, 320);
    }

    #[test]
    fn one_task_or_max_nodes_makes_a_job_one_for_a_single_node() {
        let mut partition = of_kinds(&[(3, [4, 8, 2], "gpu:4")]);
        (partition.allows_core_spec, partition.default_mb_per_cpu) = (true, Some(500));
        // This is what 26.05 gave.
        for (max_nodes, tasks, megabytes) in [(None, "-n1", 30_000), (None, "-n2", 1000), (Some(1), "", 30_000)] {
            partition.max_nodes = max_nodes;
            let got = size(&format!("--core-spec=2 --gres=gpu:1 {tasks}"), &partition).resources;
            assert_eq!(got.memory_mb, megabytes, "{max_nodes:?} {tasks}");
        }
    }

    #[test]
    fn specialised_cores_beside_a_gpu_make_a_job_take_another_node() {
        let mut partition = of_kinds(&[(5, [4, 4, 1], "gpu:a100:2")]);
        (partition.grain, partition.default_cpus_per_gpu) = (Grain::Socket, Some(3));
        let shape = &mut partition.shapes[0];
        (shape.cpus, shape.specialised_cpus, shape.gpu_socket_mask) = (14, 2, 0b11);
        shape.specialise("0-1");
        assert_eq!(*shape.specialised_by_socket, [2, 0, 0, 0]);
        // This is what 24.11 and 26.05 gave.
        let options = "--exclusive --overcommit --hint=memory_bound --gpus=a100:3";
        assert_eq!(dearest(options, &partition, &|all| all.cpus.into()), [42, 3]);
    }

    #[test]
    fn the_search_is_bounded_however_many_variants_a_request_has() {
        let kinds = [[2, 16, 2], [4, 8, 1], [2, 8, 2], [2, 32, 1], [2, 24, 1], [2, 12, 2]];
        let mut partition = of_kinds(&kinds.map(|cores| (20, cores, "gpu:a100:4")));
        (partition.takes_least_loaded, partition.default_cpus_per_gpu) = (true, Some(2));
        for shape in &mut partition.shapes {
            (shape.gpu_socket_mask, shape.weights) = (0b11, 1);
        }
        let exclusive = Partition { exclusive: true, default_mb_per_gpu: Some(1000), ..Partition::default() };
        let job = &sbatch::from_line("-N1-8 -n8 --gpus=8 -C [a*1&b*1] --spread-job").unwrap()[0];
        let (shapes, choice, list) = (&partition.shapes, &NodeChoice::of(job, None), &[&partition, &exclusive]);
        for placements in [2, 4096] {
            let context =
                SizingContext { partition: &partition, shapes, choice, list, placements, ..Default::default() };
            assert!(Variants::of(&Demand::new(job, &context), &context).count() > 200);
            let prices = std::cell::Cell::new(0);
            let price = |all: &Resources| {
                prices.set(prices.get() + 1);
                all.cpus.into()
            };
            // The exclusive job gets at least its eight nodes of 64 CPUs.
            assert!(Sizing::of(job, &context, &price).resources.cpus >= 8 * 64);
            assert!(prices.get() < MOST_LAYOUTS / placements + 200, "{} of {placements}", prices.get());
        }
    }

    #[test]
    fn select_linear_adds_no_nodes_for_the_tasks_in_a_jobs_record() {
        let partition = Partition { grain: Grain::Node, ..booster() };
        let context = SizingContext { partition: &partition, shapes: &partition.shapes, ..SizingContext::default() };
        let mut job = Submission::default();
        for field in [Count::Submitted, Count::Overcommit, Count::MinCpus, Count::TasksPerNode] {
            job[field] = Some(1);
        }
        job[Count::Tasks] = Some(2);
        // 26.05 gave one node to `-n2 --ntasks-per-node=1 --overcommit --nodelist=NODE`, whose record this is.
        assert_eq!(Sizing::of(&job, &context, &|all| all.cpus.into()).resources.nodes, 1);
    }

    #[test]
    fn the_nodes_that_sbatch_adds_for_overcommitted_tasks_bring_no_cpus_for_threads() {
        let partition = Partition { one_task_per_core: true, ..of_kinds(&[(5, [2, 8, 4], "")]) };
        let options = "-n2 --ntasks-per-node=1 --overcommit --ntasks-per-socket=4 --threads-per-core=3";
        // This is what 26.05 gave.
        assert_eq!(dearest(options, &partition, &|all| all.cpus.into()), [8, 2]);
    }

    #[test]
    fn a_spread_job_gets_nodes_besides_those_that_it_names_or_counts() {
        let mut partition = of_kinds(&[(5, [2, 6, 1], "")]);
        partition.shapes[0].weights = 1;
        // This is what 26.05 gave.
        for (options, nodes) in [("-w n2", 2), ("-C big*2", 5)] {
            let job = &sbatch::from_line(&format!("--spread-job {options}")).unwrap()[0];
            let (choice, shapes) = (&NodeChoice::of(job, None), &partition.shapes);
            let context = SizingContext { partition: &partition, shapes, choice, ..SizingContext::default() };
            assert_eq!(Sizing::of(job, &context, &|all| all.nodes.into()).resources.nodes, nodes, "{options}");
        }
    }

    #[test]
    fn gpus_for_each_socket_and_each_task_give_the_tasks_of_a_socket() {
        let job = &sbatch::from_line("-n2 --gpus-per-socket=4 --sockets-per-node=2 --gpus-per-task=2").unwrap()[0];
        assert_eq!(Demand::new(job, &SizingContext::default()).tasks_per_socket, Some(2));
    }

    #[test]
    fn the_tasks_that_min_nodes_adds_for_gpus_bring_no_cpus_to_a_jobs_record() {
        let partition = Partition { min_nodes: 2, ..of_kinds(&[(5, [2, 14, 4], "gpu:4")]) };
        let context = SizingContext { partition: &partition, shapes: &partition.shapes, ..SizingContext::default() };
        let options = "--exclusive --ntasks-per-socket=2 --ntasks-per-gpu=3 --gres=gpu:4 --cpus-per-gpu=2";
        let mut job = sbatch::from_line(options).unwrap().remove(0);
        for (field, count) in [(Count::Submitted, 1), (Count::MinNodes, 2), (Count::Tasks, 24), (Count::MinCpus, 16)] {
            job[field] = Some(count);
        }
        // This is what 26.05 gave.
        assert_eq!(Sizing::of(&job, &context, &|all| all.nodes.into()).resources.nodes, 2);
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
