//! Asks a running cluster for its settings, partitions, nodes and accounts.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use super::conf::Conf;
use crate::job::{GresCounts, Name, NodeShape, folded};

#[derive(Default)]
pub struct LiveCluster {
    pub conf: Conf,
    /// The shapes of each partition's nodes. The most common shape comes first.
    pub partitions: BTreeMap<String, Vec<NodeShape>>,
    /// Every account except root. Without slurmdbd there are none.
    pub accounts: BTreeMap<Name, Account>,
    /// The name of the federation that the cluster belongs to, if any.
    pub federation: Option<String>,
    pub top_association_priority: u64,
    pub top_partition_priority: u64,
    pub top_qos_priority: u64,
}

#[derive(Default)]
pub struct Account {
    pub parent: Option<Name>,
    pub has_users: bool,
}

fn ask(program: impl AsRef<Path>, arguments: &[&str]) -> anyhow::Result<String> {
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
fn field<'a>(record: &'a str, key: &str) -> Option<&'a str> {
    record.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('=')).filter(|value| *value != "(null)")
}

/// Reads the resources of a node that jobs can use.
fn shape(node: &str) -> NodeShape {
    let number = |key| field(node, key).and_then(|digits| digits.parse::<u64>().ok());
    NodeShape {
        cpus: number("CPUEfctv").or(number("CPUTot")).unwrap_or(1),
        threads_per_core: number("ThreadsPerCore").unwrap_or(1),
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
            live.query_accounts()?;
            live.query_federation()?;
        }
        Ok(live)
    }

    fn query_partitions(&mut self) -> anyhow::Result<()> {
        for partition in ask("scontrol", &["--all", "--oneliner", "show", "partitions"])?.lines() {
            if let Some(name) = field(partition, "PartitionName") {
                self.partitions.insert(name.into(), Vec::new());
            }
            let priority = field(partition, "PriorityJobFactor").and_then(|digits| digits.parse().ok());
            self.top_partition_priority = self.top_partition_priority.max(priority.unwrap_or(0));
        }
        for node in ask("scontrol", &["--all", "--oneliner", "show", "nodes"])?.lines() {
            let shape = shape(node);
            for name in field(node, "Partitions").unwrap_or("").split(',') {
                let Some(shapes) = self.partitions.get_mut(name) else { continue };
                match shapes.iter_mut().find(|known| known.resources() == shape.resources()) {
                    Some(known) => known.count += 1,
                    None => shapes.push(NodeShape { count: 1, ..shape.clone() }),
                }
            }
        }
        for shapes in self.partitions.values_mut() {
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

    fn query_accounts(&mut self) -> anyhow::Result<()> {
        let cluster = format!("cluster={}", self.conf.get("ClusterName").unwrap_or(""));
        let format = "format=Account,User,ParentName,Priority";
        for row in ask("sacctmgr", &["-nP", "show", "associations", &cluster, format])?.lines() {
            let [name, user, parent, priority] = row.split('|').collect::<Vec<&str>>()[..] else { continue };
            self.top_association_priority = self.top_association_priority.max(priority.parse().unwrap_or(0));
            if name != "root" {
                let account = self.accounts.entry(folded(name)).or_default();
                account.has_users |= !user.is_empty();
                if user.is_empty() && parent != "root" {
                    account.parent = Some(folded(parent));
                }
            }
        }
        let priorities = ask("sacctmgr", &["-nP", "show", "qos", "format=Priority"])?;
        self.top_qos_priority = priorities.lines().filter_map(|digits| digits.parse().ok()).max().unwrap_or(0);
        Ok(())
    }
}
