//! The controller's partitions and nodes.

use super::accounting::every_qos;
use super::shim;
use super::slurm::Locked;
use super::values::{count, list, name, text};
use crate::job::{Cluster, Grain, GresCounts, Name, NodeShape, Partition, folded};

impl Locked {
    fn shapes(&self, partition: &shim::bursar_partition) -> Vec<NodeShape> {
        // SAFETY: the node and partition locks are held, and the shim fills lists as `list` asks.
        let nodes =
            unsafe { list(partition.nodes as usize, |to, room| shim::bursar_nodes(partition.record, to, room)) };
        // SAFETY: the same locks keep the strings.
        let text = |pointer| unsafe { text(pointer) }.unwrap_or_default();
        let figures = |node: &shim::bursar_node| (node.cpus, node.threads_per_core, node.sockets, node.memory_mb);
        let is_alike = |one: &shim::bursar_node, other: &shim::bursar_node| {
            figures(one) == figures(other)
                && text(one.gres) == text(other.gres)
                && text(one.features) == text(other.features)
        };
        let mut shapes: Vec<NodeShape> = Vec::new();
        for alike in nodes.chunk_by(is_alike) {
            let (own, gres) = (figures(&alike[0]), GresCounts::parse(&text(alike[0].gres)));
            let known = shapes.iter().position(|known| {
                (known.cpus, known.threads_per_core, known.sockets, known.memory_mb) == own && known.gres == gres
            });
            let at = known.unwrap_or_else(|| {
                let (cpus, threads_per_core, sockets, memory_mb) = own;
                shapes.push(NodeShape { cpus, threads_per_core, sockets, memory_mb, gres, ..NodeShape::default() });
                shapes.len() - 1
            });
            shapes[at].count += alike.len() as u64;
            shapes[at].features.extend(text(alike[0].features).split_terminator(',').map(Name::from));
        }
        shapes
    }

    fn partition(&self, found: &shim::bursar_partition, earlier: Option<&Cluster>) -> Partition {
        // SAFETY: the partition lock is held.
        let name = |pointer| unsafe { name(pointer) };
        let names = |pointer| {
            name(pointer)
                .split(',')
                .filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("all"))
                .map(folded)
                .collect()
        };
        let known = earlier.and_then(|cluster| cluster.partition(&name(found.name))).map(|partition| &partition.shapes);
        Partition {
            name: name(found.name),
            closed: found.closed,
            alternate: Some(name(found.alternate)).filter(|name| !name.is_empty()),
            default_minutes: count(found.default_minutes),
            max_minutes: count(found.max_minutes),
            qos_minutes: count(found.qos_minutes),
            min_nodes: found.min_nodes,
            max_nodes: count(found.max_nodes),
            allow_accounts: names(found.allow_accounts),
            deny_accounts: names(found.deny_accounts),
            allow_qos: names(found.allow_qos),
            deny_qos: names(found.deny_qos),
            default_mb_per_cpu: count(found.default_mb_per_cpu),
            default_mb_per_node: count(found.default_mb_per_node),
            default_mb_per_gpu: count(found.default_mb_per_gpu),
            default_cpus_per_gpu: count(found.default_cpus_per_gpu),
            max_mb_per_cpu: count(found.max_mb_per_cpu),
            ignores_memory: found.ignores_memory,
            one_task_per_core: found.one_task_per_core,
            grain: match found.grain {
                shim::BURSAR_BY_CPU => Grain::Cpu,
                shim::BURSAR_BY_CORE => Grain::Core,
                shim::BURSAR_BY_SOCKET => Grain::Socket,
                _ => Grain::Node,
            },
            preemptible: found.preemptible,
            shapes: known
                .filter(|shapes| shapes.iter().map(|shape| shape.count).sum::<u64>() == found.nodes)
                .cloned()
                .unwrap_or_else(|| self.shapes(found)),
        }
    }

    pub fn read_cluster(&self, earlier: Option<&Cluster>) -> Cluster {
        // SAFETY: the configuration and partition locks are held, and the shim fills lists as `list` asks.
        let (settings, partitions) =
            unsafe { (shim::bursar_settings(), list(64, |to, room| shim::bursar_partitions(to, room))) };
        // SAFETY: the same locks keep the strings.
        let name = |pointer| unsafe { name(pointer) };
        let weights = [
            ("age", settings.age_weight),
            ("association", settings.association_weight),
            ("fair share", settings.fair_share_weight),
            ("job size", settings.size_weight),
            ("partition", settings.partition_weight),
            ("QOS", settings.qos_weight),
        ];
        Cluster {
            name: folded(&name(settings.cluster)),
            partitions: partitions.iter().map(|found| self.partition(found, earlier)).collect(),
            default_partition: partitions.iter().find(|found| found.is_default).map(|found| name(found.name)),
            enforces_associations: settings.enforces_associations,
            preemptible_qos: every_qos()
                .into_iter()
                .filter(|(_, preemptible)| *preemptible)
                .map(|(qos, _)| qos.name)
                .collect(),
            priority_weights: weights
                .into_iter()
                .filter(|(_, weight)| *weight > 0)
                .map(|(factor, weight)| (factor.into(), weight))
                .collect(),
        }
    }
}
