//! Slurm's own figures for a job that is replayed, so that its verdict and its charge have the same price.

use crate::job::{Billing, Cluster};
use crate::policy::expr::Facts;

#[derive(Clone, Copy)]
pub struct PastJob<'a> {
    /// The cluster as it is today gives only the figures that a trace lacks. Its limits are not applied.
    pub cluster: Option<&'a Cluster>,
    pub partition: &'a str,
    /// This is Slurm's figure on that partition.
    pub billing: Option<u64>,
}

impl<'a> PastJob<'a> {
    pub fn billing_on(&self, partition: &str) -> Option<u64> {
        self.billing.filter(|_| partition == self.partition)
    }

    #[inline(never)]
    pub(super) fn fill_in(&self, facts: &mut Facts<'a>) {
        let (cluster, partition, qos) = (self.cluster, facts.partition, facts.qos);
        let weights = || cluster?.partition(partition)?.billing_weights.as_ref();
        facts.billing = self.billing_on(partition).map_or_else(|| Billing::Weighted(weights()), Billing::Known);
        facts.usage_factor = cluster.and_then(|cluster| cluster.usage_factor(qos)).unwrap_or(1.0);
        facts.preemptible = cluster.is_some_and(|cluster| cluster.is_preemptible(partition, qos));
    }
}
