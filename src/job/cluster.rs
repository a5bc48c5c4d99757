//! What the controller knows of its partitions and nodes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{GresCounts, Name, Resources, TimeLimit};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub name: Name,
    pub partitions: Vec<Partition>,
    pub default_partition: Option<Name>,
    /// Otherwise Slurm moves a job from an account that its user lacks to their default one.
    pub enforces_associations: bool,
    pub preemptible_qos: Vec<Name>,
    /// The most that each of Slurm's own factors adds to a priority.
    pub priority_weights: Vec<(Name, u32)>,
}

impl Cluster {
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }

    pub fn is_preemptible(&self, partition: &str, qos: &str) -> bool {
        self.preemptible_qos.iter().any(|name| name == qos)
            || self.partition(partition).is_some_and(|found| found.preemptible)
    }
}

/// The default is an open partition with no limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Partition {
    pub name: Name,
    pub closed: bool,
    /// Takes its jobs while it is closed.
    pub alternate: Option<Name>,
    pub default_minutes: Option<u64>,
    pub max_minutes: Option<u64>,
    /// The limit of the QOS attached to the partition.
    pub qos_minutes: Option<u64>,
    pub min_nodes: u64,
    pub max_nodes: Option<u64>,
    pub allow_accounts: Vec<Name>,
    pub deny_accounts: Vec<Name>,
    pub allow_qos: Vec<Name>,
    pub deny_qos: Vec<Name>,
    pub default_mb_per_cpu: Option<u64>,
    pub default_mb_per_node: Option<u64>,
    pub default_mb_per_gpu: Option<u64>,
    pub default_cpus_per_gpu: Option<u64>,
    pub max_mb_per_cpu: Option<u64>,
    /// Slurm does not allocate memory here, so it reports none for a run.
    pub ignores_memory: bool,
    pub one_task_per_core: bool,
    pub grain: Grain,
    pub preemptible: bool,
    pub shapes: Vec<NodeShape>,
}

impl Partition {
    pub fn max_time(&self) -> TimeLimit {
        self.max_minutes.map_or(TimeLimit::Unlimited, TimeLimit::Minutes)
    }
}

/// The least that Slurm allocates on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Grain {
    #[default]
    Cpu,
    Core,
    Socket,
    Node,
}

/// Nodes that are alike, and how many of them there are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeShape {
    pub count: u64,
    pub cpus: u64,
    pub threads_per_core: u64,
    pub sockets: u64,
    pub memory_mb: u64,
    pub gres: GresCounts,
    /// Those that any of them has.
    pub features: BTreeSet<Name>,
}

impl NodeShape {
    /// Whether one of them could meet `--constraint`. Only a plain list, of all or of any, rules them out.
    pub fn may_have(&self, constraint: &str) -> bool {
        let has = |name: &str| self.features.contains(name);
        match constraint {
            _ if constraint.contains(['[', '(', '*', '!']) => true,
            _ if constraint.contains('|') => constraint.split(['|', '&', ',']).any(has),
            _ => constraint.split(['&', ',']).all(has),
        }
    }

    /// What one of them has.
    pub fn resources(&self) -> Resources {
        Resources { nodes: 1, cpus: self.cpus, memory_mb: self.memory_mb, gres: self.gres.clone() }
    }
}
