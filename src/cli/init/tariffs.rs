//! The tariffs of a starter policy.

use std::collections::BTreeSet;

use regex::Regex;

use super::text::{key, remark};
use crate::cli::slurm::{LiveCluster, LivePartition};
use crate::input::listed;
use crate::job::{Combination, NodeShape, counted, gres_kind, spelling};

/// These GRES are parts of a node's GPUs.
const PARTS_OF_GPUS: [&str; 2] = ["shard", "mps"];
/// A GPU that can be divided by MIG has this many slices, unless it is an A30.
const SLICES_OF_A_GPU: u64 = 7;

const BELOW_PAID_JOBS: &str =
    "site_factor = 0  # otherwise a free job has the full weight, and outranks those that pay\n";

/// Writes the line of a tariff that bills a node for exactly what it has.
pub fn node_line(shape: &NodeShape) -> String {
    // TOML has no larger number.
    let entry = |name: &str, count: u64| format!("{name} = {}", count.min(i64::MAX as u64));
    let mut parts = vec![entry("cpus", shape.cpus)];
    if let gpus @ 1.. = shape.gres.count("gpu") {
        parts.push(entry("gpus", gpus));
    }
    // A node whose memory slurm.conf leaves out has 1 MB.
    if shape.memory_mb > 1 {
        parts.push(format!("memory = \"{}\"", spelling::memory(shape.memory_mb)));
    }
    let shared: Vec<String> = parts_of_gpus(shape).map(|(name, count)| entry(name, count)).collect();
    if !shared.is_empty() {
        parts.push(format!("gres = {{ {} }}", shared.join(", ")));
    }
    format!("node = {{ {} }}", parts.join(", "))
}

fn parts_of_gpus(shape: &NodeShape) -> impl Iterator<Item = (&'static str, u64)> {
    PARTS_OF_GPUS.into_iter().map(|name| (name, shape.gres.count(name))).filter(|(_, count)| *count > 0)
}

/// The first number of a MIG profile such as `3g.40gb`.
fn mig_slices(gres: &str) -> Option<u64> {
    Regex::new(r"^gpu:(?:.*\D)?(\d)g\.\d+gb").ok()?.captures(gres)?[1].parse().ok()
}

/// Writes a rate by which a MIG instance costs as many slices as it has. It is `None` if the node has no instances.
fn mig_lines(shape: &NodeShape, live: &LiveCluster) -> Option<String> {
    let gpus = || shape.gres.iter().filter(|(name, _)| gres_kind(name) == "gpu");
    gpus().find_map(|(name, _)| mig_slices(name))?;
    let slices = |name: &str| mig_slices(name).unwrap_or(SLICES_OF_A_GPU);
    let all: u64 = gpus().map(|(name, count)| slices(name) * count).sum();
    let larger = gpus().map(|(name, _)| name).filter(|name| slices(name) > 1);
    let (recorded, unrecorded): (Vec<&str>, Vec<&str>) =
        larger.partition(|name| name.contains(':') && live.records(name));
    let further: String = recorded.iter().map(|name| format!(" + {} * gres(\"{name}\")", slices(name) - 1)).collect();

    let cpus = shape.cpus;
    let mut shares = vec!["cpus".to_owned(), format!("{cpus} * (gpus{further}) / {all}")];
    if shape.memory_mb > 1 {
        shares.push(format!("{cpus} * (memory / {})", spelling::memory(shape.memory_mb)));
    }
    shares.extend(parts_of_gpus(shape).map(|(name, count)| format!("{cpus} * gres(\"{name}\") / {count}")));
    let mut lines =
        remark(&format!("This is a guess: a MIG instance counts by its slices, of which a node has {all}."));
    if !unrecorded.is_empty() {
        let (names, fix) = (listed(&unrecorded), live.how_to_record(unrecorded));
        lines += &remark(&format!(
            "Slurm does not record the type of {names}, so each of those counts as one slice. To price them, {fix}, \
             and take the rate from `bursar init --dry-run`."
        ));
    }
    Some(format!("{lines}rate = 'max({})'\n", shares.join(", ")))
}

fn node_tariff(name: &str, partition: &LivePartition, live: &LiveCluster) -> String {
    let mut text = format!("[partition.{}]\n", key(name));
    let Some((commonest, others)) = partition.shapes.split_first() else {
        return text + "rate = \"cpus\"  # it has no nodes yet\n";
    };
    let mut priced = commonest.clone();
    for (kind, count) in others.iter().flat_map(parts_of_gpus) {
        if priced.gres.count(kind) == 0 {
            priced.gres.add(kind, count);
        }
    }
    let borrowed = if priced.gres == commonest.gres { "" } else { ", and the shards or MPS of the others" };
    text += &format!("{}  # {}{borrowed}\n", node_line(&priced), counted(commonest.count, "node"));
    for shape in others {
        text += &format!("# {}  # {} more\n", node_line(shape), shape.count);
    }
    text += &mig_lines(&priced, live).unwrap_or_default();
    if commonest.threads_per_core > 1 {
        let threads = commonest.threads_per_core;
        text +=
            &remark(&format!("Slurm counts {threads} CPUs to a core on the first kind of node, and each is billed."));
    }
    let is_billed = |kind: &str| priced.gres.count(kind) > 0 && (kind == "gpu" || PARTS_OF_GPUS.contains(&kind));
    let kinds = partition.shapes.iter().flat_map(|shape| shape.gres.iter()).map(|(name, _)| gres_kind(name));
    let (billed, free): (BTreeSet<&str>, BTreeSet<&str>) = kinds.partition(|kind| is_billed(kind));
    if !free.is_empty() {
        text += &remark(&format!("This tariff has no price for {}.", listed(free)));
    }
    let unrecorded: Vec<&str> = billed.into_iter().filter(|kind| !live.records(kind)).collect();
    if !unrecorded.is_empty() {
        let (names, fix) = (unrecorded.join(" or "), live.how_to_record(unrecorded));
        text += &remark(&format!("Slurm records no {names} for a run, so none is charged until you {fix}."));
    }
    text
}

/// Slurm has no prices of its own to take over.
pub fn by_nodes(live: &LiveCluster) -> String {
    let tariffs = live.partitions.iter().map(|(name, partition)| node_tariff(name, partition, live));
    let heading = remark(
        "No partition has TRESBillingWeights, so these tariffs are a guess. An hour costs a node's CPUs, times the largest \
         share of a node that the job takes. `free = true` needs no grant, and `pool = \"name\"` gives a partition a kind \
         of budget of its own.",
    );
    std::iter::once(heading).chain(tariffs).collect::<Vec<String>>().join("\n")
}

fn billing_remark(name: &str, partition: &LivePartition, live: &LiveCluster) -> String {
    let mut text = match partition.weights {
        Some(_) => format!("{name} has {}.", partition.weights_text),
        None => format!("{name} has no weights, so Slurm bills its CPUs."),
    };
    let free = live.free_gres(partition, |job| partition.billing(job) as f64);
    if !free.is_empty() {
        text += &format!(" A job there pays nothing for {}.", listed(&free));
    }
    if let Some(accounts) = &partition.allowed_accounts {
        text += &format!(" It has AllowAccounts={accounts}. If they own it, you may want to make it free.");
    }
    remark(&text)
}

/// Every job costs what Slurm bills for it. `weight` is that of pacing.
pub fn by_billing(live: &LiveCluster, weight: u64) -> String {
    let combined = match live.combination() {
        _ if !live.has_weights() => "",
        Combination::Sum => " The weighted resources are added up.",
        Combination::MaxTres => " With MAX_TRES, the largest of the weighted resources counts, and licences are added.",
        Combination::MaxTresGres => " With MAX_TRES_GRES, GRES and licences are added to the largest of the others.",
    };
    let mut text = remark(&format!(
        "An hour costs Slurm's own billing, so an edit of TRESBillingWeights needs none here. Slurm drops any fraction.{combined}"
    ));
    text += "[partition.\"*\"]\nrate = \"billing\"\n";
    let (free, paid): (Vec<_>, Vec<_>) = live.partitions.iter().partition(|(_, partition)| partition.is_free());
    for (name, partition) in paid {
        text += &billing_remark(name, partition, live);
    }
    for (name, partition) in free {
        text += &format!(
            "\n[partition.{}]\nfree = true  # all its weights are 0; take this table out if that changes\n",
            key(name)
        );
        text += &match &partition.allowed_accounts {
            Some(_) => format!(
                "site_factor = {weight}  # a guess: the accounts that may use it own it, so they keep the full weight\n"
            ),
            None => BELOW_PAID_JOBS.into(),
        };
    }
    text
}

pub fn qos_factors(live: &LiveCluster) -> String {
    let all = &live.accounting.qos;
    let mut text = String::from("[qos.\"*\"]\nfactor = \"usage_factor\"  # Slurm's own UsageFactor\n");
    let unusual = all.iter().filter(|(_, qos)| ![0.0, 1.0].contains(&qos.usage_factor));
    let unusual: Vec<String> = unusual.map(|(name, qos)| format!("{} for {name}", qos.usage_factor)).collect();
    if !unusual.is_empty() {
        text += &remark(&format!("Today it is {}.", listed(&unusual)));
    }
    for (name, _) in all.iter().filter(|(_, qos)| qos.usage_factor == 0.0) {
        text += &format!(
            "\n[qos.{}]\nfree = true  # its UsageFactor is 0; take this table out if that changes\n{BELOW_PAID_JOBS}",
            key(name)
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_with_the_largest_counts_is_still_toml() {
        let gres = crate::job::GresCounts::parse("gpu:18446744073709551615,shard:18446744073709551615");
        let line = node_line(&NodeShape { cpus: u64::MAX, gres, ..NodeShape::default() });
        assert!(line.contains("gpus") && line.parse::<toml::Table>().is_ok(), "{line}");
    }
}
