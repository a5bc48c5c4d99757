//! Asks a running cluster for its settings, partitions, nodes and accounts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use super::accounting::Accounting;
use super::conf::Conf;
use crate::job::{BillingWeights, Combination, GresCounts, Name, NodeShape, folded};

#[derive(Default)]
pub struct LiveCluster {
    pub conf: Conf,
    pub partitions: BTreeMap<String, LivePartition>,
    pub accounting: Accounting,
    /// The name of the federation that the cluster belongs to, if any.
    pub federation: Option<String>,
}

pub struct LivePartition {
    /// The most common shape comes first.
    pub shapes: Vec<NodeShape>,
    pub weights: Option<BillingWeights>,
    /// This is `TRESBillingWeights` as it was written.
    pub weights_text: String,
    /// Each job gets whole nodes.
    pub is_exclusive: bool,
    /// `None` means all.
    pub allowed_accounts: Option<String>,
    /// It is empty if the partition has no QOS of its own.
    pub qos: Name,
    pub priority: u64,
    /// The partitions that have one of its nodes, itself included.
    pub overlapping: BTreeSet<String>,
}

#[cfg(fuzzing)]
thread_local!(pub static MADE_UP_ANSWER: std::cell::RefCell<Option<String>> = const { std::cell::RefCell::new(None) });

pub fn ask(program: impl AsRef<Path>, arguments: &[&str]) -> anyhow::Result<String> {
    #[cfg(fuzzing)]
    if let Some(answer) = MADE_UP_ANSWER.with_borrow(Clone::clone) {
        return Ok(answer);
    }
    let program = program.as_ref();
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let message = err.lines().next().or(out.lines().next()).unwrap_or_default();
    // `scontrol show config` ends with a ping of each controller, and fails if one of them is down.
    let has_answered = output.status.success() || out.starts_with("Configuration data");
    ensure!(has_answered, "`{} {}` failed: {message}", program.display(), arguments.join(" "));
    Ok(out.into())
}

/// Returns the release of the slurmctld that is installed. After an update, the one that runs may be older.
pub fn installed_release() -> Option<String> {
    let output = ["slurmctld", "/usr/sbin/slurmctld"].iter().find_map(|program| ask(program, &["-V"]).ok())?;
    Some(output.split_whitespace().nth(1)?.split('-').next()?.into())
}

/// Finds a field in a line of `scontrol --oneliner`. The first match counts, because free text, such as a comment,
/// comes later.
pub(super) fn field<'a>(record: &'a str, key: &str) -> Option<&'a str> {
    record.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('=')).filter(|value| *value != "(null)")
}

/// Reads the resources of a node that jobs can use.
fn shape(node: &str) -> NodeShape {
    let number = |key| field(node, key).and_then(|digits| digits.parse::<u64>().ok());
    let cores = number("Sockets").zip(number("CoresPerSocket")).map(|(sockets, each)| sockets.saturating_mul(each));
    NodeShape {
        cpus: number("CPUEfctv").or(number("CPUTot")).unwrap_or(1),
        // A node with threads may still be configured with one CPU to a core.
        threads_per_core: number("CPUTot").and_then(|cpus| cpus.checked_div(cores?)).unwrap_or(1),
        memory_mb: number("RealMemory").unwrap_or(0).saturating_sub(number("MemSpecLimit").unwrap_or(0)),
        gres: GresCounts::parse(field(node, "Gres").unwrap_or("")),
        ..NodeShape::default()
    }
}

impl LiveCluster {
    pub fn query() -> anyhow::Result<Self> {
        let mut live = Self { conf: Conf::shown(&ask("scontrol", &["show", "config"])?), ..Self::default() };
        live.query_partitions()?;
        if live.conf.has_accounting() {
            live.accounting = Accounting::query(live.conf.get("ClusterName").unwrap_or(""))?;
            live.query_federation()?;
        }
        Ok(live)
    }

    pub fn combination(&self) -> Combination {
        match ["MAX_TRES_GRES", "MAX_TRES"].map(|flag| self.conf.lists("PriorityFlags", flag)) {
            [true, _] => Combination::MaxTresGres,
            [_, true] => Combination::MaxTres,
            _ => Combination::Sum,
        }
    }

    pub fn has_weights(&self) -> bool {
        self.partitions.values().any(|partition| partition.weights.is_some())
    }

    fn partition(&self, record: &str) -> LivePartition {
        let weights_text = field(record, "TRESBillingWeights").unwrap_or("");
        LivePartition {
            shapes: Vec::new(),
            overlapping: BTreeSet::new(),
            weights: BillingWeights::parse(weights_text, self.combination()),
            weights_text: weights_text.into(),
            is_exclusive: field(record, "OverSubscribe") == Some("EXCLUSIVE")
                || field(record, "Exclusive") == Some("NODE")
                || self.conf.get("SelectType").is_some_and(|plugin| plugin.ends_with("linear")),
            allowed_accounts: field(record, "AllowAccounts").filter(|list| *list != "ALL").map(String::from),
            qos: folded(field(record, "QoS").filter(|name| *name != "N/A").unwrap_or("")),
            priority: field(record, "PriorityJobFactor").and_then(|digits| digits.parse().ok()).unwrap_or(0),
        }
    }

    fn query_partitions(&mut self) -> anyhow::Result<()> {
        for record in ask("scontrol", &["--all", "--oneliner", "show", "partitions"])?.lines() {
            if let Some(name) = field(record, "PartitionName") {
                self.partitions.insert(name.into(), self.partition(record));
            }
        }
        for node in ask("scontrol", &["--all", "--oneliner", "show", "nodes"])?.lines() {
            let shape = shape(node);
            let names = field(node, "Partitions").unwrap_or("").split(',');
            for name in names.clone() {
                let Some(LivePartition { shapes, overlapping, .. }) = self.partitions.get_mut(name) else { continue };
                overlapping.extend(names.clone().map(String::from));
                match shapes.iter_mut().find(|known| known.resources() == shape.resources()) {
                    Some(known) => known.count += 1,
                    None => shapes.push(NodeShape { count: 1, ..shape.clone() }),
                }
            }
        }
        for LivePartition { shapes, .. } in self.partitions.values_mut() {
            shapes.sort_by_key(|shape| std::cmp::Reverse(shape.count));
        }
        Ok(())
    }

    fn query_federation(&mut self) -> anyhow::Result<()> {
        let cluster = format!("cluster={}", self.conf.get("ClusterName").unwrap_or(""));
        let name = ask("sacctmgr", &["-nP", "show", "clusters", &cluster, "format=Federation"])?;
        self.federation = name.lines().find(|name| !name.is_empty()).map(String::from);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_node_with_more_cores_than_can_be_counted_is_still_read() {
        assert_eq!(super::shape("CPUTot=8 Sockets=18446744073709551615 CoresPerSocket=2").cpus, 8);
    }
}
