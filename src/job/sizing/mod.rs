//! From the many ways to ask for CPUs, memory and GPUs to the totals that Slurm will allocate.

mod demand;

use std::borrow::Cow;
use std::sync::LazyLock;

use super::{Count, NodeShape, Partition, Resources, Submission, Text};
use demand::Demand;

/// A request's totals on one partition.
#[derive(Clone, Debug, Default)]
pub struct Sizing {
    pub resources: Resources,
    pub tasks: u64,
    /// Set only where no placement at all could hold the job.
    pub unfit: Option<Box<Unfit>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unfit {
    /// The least that each of its nodes must give, which no node has.
    Node(Resources),
    /// It needs more nodes than `--nodes` lets it have.
    Packing {
        needed: u64,
        asked: u64,
    },
    TooManyNodes {
        needed: u64,
        limit: u64,
    },
    TooFewNodes {
        asked: u64,
        limit: u64,
    },
    /// The partition has too few nodes that could serve.
    Capacity {
        needed: u64,
        suitable: u64,
    },
    /// The nodes that could serve have too few CPUs between them.
    Cpus {
        needed: u64,
        all: u64,
    },
}

impl Sizing {
    /// The top of a node range, or without one the fewest nodes that Slurm would lay the job out on.
    pub fn of(job: &Submission<'_>, partition: &Partition, lifts_node_limits: bool) -> Self {
        let demand = Demand::new(job, partition);
        let least = demand.least_per_node();
        let suitable = || partition.shapes.iter().filter(|shape| demand.fits(&least, shape));
        let shape = largest(suitable());
        let no_node_will_do = shape.count == 0 && !partition.shapes.is_empty();
        let shape = if no_node_will_do { largest(partition.shapes.iter()) } else { shape };

        let (min_nodes, max_nodes) =
            if lifts_node_limits { (0, None) } else { (partition.min_nodes, partition.max_nodes) };
        let asked = demand.count(Count::MaxNodes);
        let (needed, used) = demand.fewest_nodes(&shape);
        // With nodes all alike, the count of nodes has said as much already.
        let is_mixed = partition.shapes.len() > 1;
        let cpus = if is_mixed {
            suitable().fold(0_u64, |sum, shape| sum.saturating_add(shape.cpus.saturating_mul(shape.count)))
        } else {
            0
        };
        let unfit = match (asked, max_nodes) {
            _ if no_node_will_do => Some(Box::new(Unfit::Node(demand.with_any_of_each(&least)))),
            (_, Some(limit)) if needed > limit => Some(Box::new(Unfit::TooManyNodes { needed, limit })),
            _ if shape.count > 0 && needed > shape.count => {
                Some(Box::new(Unfit::Capacity { needed, suitable: shape.count }))
            }
            (Some(asked), _) if needed > asked => Some(Box::new(Unfit::Packing { needed, asked })),
            (Some(asked), _) if asked < min_nodes => Some(Box::new(Unfit::TooFewNodes { asked, limit: min_nodes })),
            _ if cpus > 0 && used.cpus > cpus => Some(Box::new(Unfit::Cpus { needed: used.cpus, all: cpus })),
            _ => None,
        };

        // Features bear only on the price, since they can change at any moment.
        let constraint = job[Text::Features].as_deref().filter(|_| is_mixed);
        let featured = constraint.and_then(|constraint| featured(suitable(), constraint));
        let (priced, (fewest, used)) = match &featured {
            Some(featured) => (&**featured, demand.fewest_nodes(featured)),
            None => (&*shape, (needed, used)),
        };
        let ceilings = [max_nodes, demand.most_nodes(), (priced.count > 0).then_some(priced.count)];
        let wanted = asked.unwrap_or_else(|| fewest.max(demand.nodes_as_laid_out(&used, priced)));
        let nodes = ceilings.into_iter().flatten().fold(wanted, u64::min).max(needed).max(min_nodes);
        let (resources, tasks) = demand.totals(nodes, used, priced);
        Self { resources, tasks, unfit }
    }
}

#[cold]
fn featured<'a>(shapes: impl Iterator<Item = &'a NodeShape>, constraint: &str) -> Option<Cow<'a, NodeShape>> {
    Some(largest(shapes.filter(|shape| shape.may_have(constraint)))).filter(|shape| shape.count > 0)
}

/// One node with the most of everything: too generous to refuse wrongly, and the worst case for cost.
fn largest<'a>(mut shapes: impl Iterator<Item = &'a NodeShape>) -> Cow<'a, NodeShape> {
    static UNKNOWN: LazyLock<NodeShape> = LazyLock::new(NodeShape::default);
    let mut most = Cow::Borrowed(shapes.next().unwrap_or_else(|| &UNKNOWN));
    shapes.for_each(|shape| enlarge(&mut most, shape));
    most
}

#[cold]
fn enlarge(most: &mut Cow<'_, NodeShape>, shape: &NodeShape) {
    let mut gres = most.gres.clone();
    gres.raise_to(&shape.gres, 1);
    *most = Cow::Owned(NodeShape {
        count: most.count.saturating_add(shape.count),
        cpus: most.cpus.max(shape.cpus),
        threads_per_core: most.threads_per_core.max(shape.threads_per_core),
        sockets: most.sockets.max(shape.sockets),
        memory_mb: most.memory_mb.max(shape.memory_mb),
        gres,
        ..NodeShape::default()
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Grain, GresCounts, sbatch};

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
        Sizing::of(&sbatch::from_line(options).unwrap()[0], partition, false)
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
            // On 22.05; 24.11 does not start it.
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
