//! The controller's partitions and nodes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::c_void;

use super::accounting::every_qos;
use super::shim;
use super::slurm::Locked;
use super::values::{count, list, name, text};
use crate::job::{
    Behaviour, BillingWeights, Cluster, Combination, Grain, GresCounts, Name, NodeNames, NodeSet, NodeShape, Partition,
    folded,
};

/// Every node of the cluster.
#[derive(Default)]
struct NodeTable {
    /// They are in the order of their first nodes.
    shapes: Vec<NodeShape>,
    names: NodeNames,
    features: BTreeMap<Name, NodeSet>,
}

impl NodeTable {
    /// The kinds of node among `nodes`.
    fn shapes_of(&self, nodes: &NodeSet) -> Vec<NodeShape> {
        let mut shapes = Vec::new();
        for shape in &self.shapes {
            let nodes = shape.nodes.intersection(nodes);
            if !nodes.is_empty() {
                shapes.push(NodeShape { count: nodes.len(), nodes, ..shape.clone() });
            }
        }
        shapes.sort_by_key(|shape| shape.nodes.first());
        shapes
    }
}

/// The node's figures, without those that come as text.
fn hardware(node: &shim::bursar_node) -> NodeShape {
    NodeShape {
        cpus: node.cpus,
        specialised_cpus: node.specialised_cpus,
        threads_per_core: node.threads_per_core,
        sockets: node.sockets,
        memory_mb: node.memory_mb,
        specialised_memory_mb: node.specialised_memory_mb,
        disk_mb: node.disk_mb,
        gpu_socket_mask: node.gpu_socket_mask,
        ..NodeShape::default()
    }
}

impl Locked {
    fn node_table(&self) -> NodeTable {
        // SAFETY: the node lock is held, and the shim fills lists as `list` asks.
        let nodes = unsafe { list(0, |to, room| shim::bursar_nodes(to, room)) };
        // SAFETY: the same lock keeps the strings.
        let text = |pointer| unsafe { text(pointer) }.unwrap_or_default();
        let is_like_next = |node: &shim::bursar_node, next: &shim::bursar_node| {
            (node.index + 1, node.weight, hardware(node)) == (next.index, next.weight, hardware(next))
                && text(node.gres) == text(next.gres)
                && text(node.features) == text(next.features)
                && text(node.specialised_list) == text(next.specialised_list)
        };
        let names = NodeNames::new(nodes.iter().map(|node| (node.index, text(node.name))));
        let mut table = NodeTable { names, ..NodeTable::default() };
        let (mut known, mut weights) = (HashMap::new(), HashSet::new());
        // SAFETY: the configuration lock is held.
        let saves_power = unsafe { shim::bursar_settings() }.saves_power;
        for alike in nodes.chunk_by(is_like_next) {
            let node = &alike[0];
            let places = node.index..node.index + alike.len() as u32;
            let mut shape = NodeShape { gres: GresCounts::parse(&text(node.gres)), ..hardware(node) };
            shape.specialise(&text(node.specialised_list));
            let at = *known.entry(shape).or_insert_with_key(|shape| {
                table.shapes.push(shape.clone());
                table.shapes.len() - 1
            });
            table.shapes[at].nodes.push(places.clone());
            if weights.insert((at, node.weight)) {
                // Slurm weighs a node differently while it is up, powering up and powered down.
                table.shapes[at].weights += if saves_power { 3 } else { 1 };
            }
            for feature in text(node.features).split_terminator(',') {
                table.features.entry(feature.into()).or_default().push(places.clone());
            }
        }
        table
    }

    /// # Safety
    /// `bitmap` is NULL, or came from the shim under the locks that are still held.
    pub(super) unsafe fn node_set(&self, bitmap: *const c_void) -> NodeSet {
        // SAFETY: the caller's guarantee, and the shim fills lists as `list` asks.
        let ranges = unsafe { list(16, |to, room| shim::bursar_node_ranges(bitmap, to, room)) };
        ranges.iter().map(|range| range.start..range.end).collect()
    }

    fn partition(&self, found: &shim::bursar_partition, shapes: Vec<NodeShape>) -> Partition {
        // SAFETY: the partition lock is held.
        let name = |pointer| unsafe { name(pointer) };
        // `ALL` is a keyword only if it stands alone.
        let names = |pointer| match name(pointer) {
            list if list.eq_ignore_ascii_case("all") => Vec::new(),
            list => list.split(',').filter(|name| !name.is_empty()).map(folded).collect(),
        };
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
            allow_groups: name(found.allow_groups).split_terminator(',').map(Name::from).collect(),
            is_root_only: found.is_root_only,
            needs_reservation: found.needs_reservation,
            default_mb_per_cpu: count(found.default_mb_per_cpu),
            default_mb_per_node: count(found.default_mb_per_node),
            default_mb_per_gpu: count(found.default_mb_per_gpu),
            default_cpus_per_gpu: count(found.default_cpus_per_gpu),
            max_mb_per_cpu: count(found.max_mb_per_cpu),
            max_cpus_per_node: count(found.max_cpus_per_node),
            max_cpus_per_socket: count(found.max_cpus_per_socket),
            priority_tier: found.priority_tier,
            may_grow: found.may_grow,
            exclusive: found.exclusive,
            allows_core_spec: found.allows_core_spec,
            fills_sockets: found.fills_sockets,
            takes_least_loaded: found.takes_least_loaded,
            ignores_memory: found.ignores_memory,
            ignores_gres: found.grain == shim::BURSAR_BY_NODE && !found.forces_sharing,
            shares_gres: found.grain == shim::BURSAR_BY_NODE && found.forces_sharing,
            one_task_per_core: found.one_task_per_core,
            grain: match found.grain {
                shim::BURSAR_BY_CPU => Grain::Cpu,
                shim::BURSAR_BY_CORE => Grain::Core,
                shim::BURSAR_BY_SOCKET => Grain::Socket,
                _ => Grain::Node,
            },
            preemptible: found.preemptible,
            billing_weights: BillingWeights::parse(
                &name(found.billing_weights),
                match found.combination {
                    shim::BURSAR_MAX_TRES => Combination::MaxTres,
                    shim::BURSAR_MAX_TRES_GRES => Combination::MaxTresGres,
                    _ => Combination::Sum,
                },
            ),
            shapes,
        }
    }

    fn found_partitions(&self) -> Vec<shim::bursar_partition> {
        // SAFETY: the partition lock is held, and the shim fills lists as `list` asks.
        unsafe { list(64, |to, room| shim::bursar_partitions(to, room)) }
    }

    /// Reading every node takes milliseconds on a large cluster, so a hook keeps the nodes that it knows if it can.
    fn with_earlier_nodes(&self, earlier: &Cluster) -> Option<Cluster> {
        let with_known_nodes = |found: &shim::bursar_partition| {
            // SAFETY: the partition lock is held.
            let shapes = &earlier.partition(&unsafe { name(found.name) })?.shapes;
            let is_alike = shapes.iter().map(|shape| shape.count).sum::<u64>() == found.node_count;
            is_alike.then(|| self.partition(found, shapes.clone()))
        };
        Some(Cluster {
            partitions: self.found_partitions().iter().map(with_known_nodes).collect::<Option<_>>()?,
            node_names: earlier.node_names.clone(),
            features: earlier.features.clone(),
            ..Cluster::default()
        })
    }

    fn with_all_nodes(&self) -> Cluster {
        // The table is read first, since the shim learns from it whether partitions may grow.
        let table = self.node_table();
        // SAFETY: the bitmap came from the shim under the locks that are held.
        let shapes = |found: &shim::bursar_partition| table.shapes_of(&unsafe { self.node_set(found.nodes) });
        let partitions = self.found_partitions().iter().map(|found| self.partition(found, shapes(found))).collect();
        Cluster { partitions, node_names: table.names, features: table.features, ..Cluster::default() }
    }

    pub fn read_cluster(&self, earlier: Option<&Cluster>) -> Cluster {
        // SAFETY: the configuration lock is held.
        let settings = unsafe { shim::bursar_settings() };
        // SAFETY: the configuration and partition locks keep the strings.
        let name = |pointer| unsafe { name(pointer) };
        let (release, all_qos) = (settings.behaviour, every_qos());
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
            default_partition: self
                .found_partitions()
                .iter()
                .find(|found| found.is_default)
                .map(|found| name(found.name)),
            enforces_associations: settings.enforces_associations,
            preemptible_qos: all_qos
                .iter()
                .filter(|(_, preemptible)| *preemptible)
                .map(|(qos, _)| qos.name.clone())
                .collect(),
            qos: all_qos.into_iter().map(|(qos, _)| qos).collect(),
            reservations: self.reservations(),
            behaviour: Behaviour {
                chooses_among_named_nodes: release.chooses_among_named_nodes,
                offers_whole_tasks: release.offers_whole_tasks,
                gives_gpus_their_cpus: release.gives_gpus_their_cpus,
                counts_cpus_of_gpus: release.counts_cpus_of_gpus,
                widens_tasks_for_memory: release.widens_tasks_for_memory,
                keeps_task_count: release.keeps_task_count,
                shares_whole_nodes: release.shares_whole_nodes,
                spreads_over_weights: release.spreads_over_weights,
                counts_sockets_for_gres: release.counts_sockets_for_gres,
                prefers_layout_to_hint: release.prefers_layout_to_hint,
                linear_counts_threads: release.linear_counts_threads,
                sorts_partitions_by_tier: release.sorts_partitions_by_tier,
                takes_qos_list: release.takes_qos_list,
                always_lifts_min_nodes: release.always_lifts_min_nodes,
                counts_nodes_for_tasks: release.counts_nodes_for_tasks,
                tries_single_nodes: release.tries_single_nodes,
                adds_cpus_for_new_tasks: release.adds_cpus_for_new_tasks,
                keeps_last_mail_type: release.keeps_last_mail_type,
                updates_gres_type: release.updates_gres_type,
                binds_on_every_socket: release.binds_on_every_socket,
                miscounts_least_loaded: release.miscounts_least_loaded,
                plans_only_own_tasks: release.plans_only_own_tasks,
                fills_tasks_per_node: release.fills_tasks_per_node,
            },
            priority_weights: weights
                .into_iter()
                .filter(|(_, weight)| *weight > 0)
                .map(|(factor, weight)| (factor.into(), weight))
                .collect(),
            ..earlier.and_then(|earlier| self.with_earlier_nodes(earlier)).unwrap_or_else(|| self.with_all_nodes())
        }
    }
}
