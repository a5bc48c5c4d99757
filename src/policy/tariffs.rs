//! What partitions, QOS and discounts make a job cost.

use super::expr::Expression;
use crate::job::{Cluster, Name, NodeShape, Partition};

/// The pool of a site that names none.
pub const DEFAULT_POOL: &str = "default";

#[derive(Debug, Default)]
pub struct Tariffs {
    /// A `"*"` entry comes last.
    pub partitions: Vec<Tariff>,
    pub qos: Vec<QosTariff>,
    pub discounts: Vec<Discount>,
}

#[derive(Debug)]
pub struct Tariff {
    pub name: Name,
    pub pool: Name,
    pub free: bool,
    pub node: Option<NodeShape>,
    pub rate: Option<Expression>,
    pub minimum_seconds: u64,
    pub minimum_charge: f64,
    /// Stands in for Slurm's partition where no controller has described it.
    pub assumed: Partition,
}

#[derive(Debug)]
pub struct QosTariff {
    pub name: Name,
    pub free: bool,
    pub factor: Option<Expression>,
}

#[derive(Debug)]
pub struct Discount {
    pub name: Name,
    pub when: Option<Expression>,
    pub factor: Expression,
    /// It depends on how the run ends, so a cost at submission cannot count on it.
    pub on_outcome: bool,
}

impl Tariffs {
    pub fn partition(&self, name: &str) -> Option<&Tariff> {
        self.partitions.iter().find(|tariff| tariff.name == name || tariff.name == "*")
    }

    pub fn qos(&self, name: &str) -> Option<&QosTariff> {
        self.qos.iter().find(|tariff| tariff.name == name || tariff.name == "*")
    }

    /// The pools that partitions draw on.
    pub fn pools(&self) -> Vec<Name> {
        let drawn_on = self.partitions.iter().filter(|tariff| !tariff.free || tariff.pool != DEFAULT_POOL);
        let mut pools: Vec<Name> = drawn_on.map(|tariff| tariff.pool.clone()).collect();
        pools.sort();
        pools.dedup();
        pools
    }

    /// Where a job goes that names no partition. Without Slurm's word, only a sole tariff can say.
    pub fn default_partition<'a>(&'a self, cluster: Option<&'a Cluster>) -> Option<&'a Name> {
        match (cluster, &self.partitions[..]) {
            (Some(cluster), _) => cluster.default_partition.as_ref(),
            (None, [only]) => Some(&only.name),
            (None, _) => None,
        }
    }
}
