//! Checks that slurm.conf loads the plugin, and lets it charge and pace.

use std::collections::BTreeSet;

use super::{Findings, Installation};
use crate::cli::slurm::{Conf, Factor, heaviest_factor, pacing_weight_beside};

/// If another factor's weight is over this many times the pacing weight, pacing seldom changes the order of two jobs.
const LEAST_SHARE: u64 = 10;

pub struct Role {
    pub file: &'static str,
    key: &'static str,
    kind: &'static str,
    /// Slurm takes only one plugin of this kind, and a site may need another.
    pub is_optional: bool,
    /// What happens if the role is not loaded.
    consequence: &'static str,
}

pub const ROLES: [Role; 3] = [
    Role {
        file: "job_submit_bursar.so",
        key: "JobSubmitPlugins",
        kind: "",
        is_optional: false,
        consequence: "no submission is checked",
    },
    Role {
        file: "site_factor_bursar.so",
        key: "PrioritySiteFactorPlugin",
        kind: "site_factor/",
        is_optional: false,
        consequence: "no priority is paced",
    },
    Role {
        file: "jobcomp_bursar.so",
        key: "JobCompType",
        kind: "jobcomp/",
        is_optional: true,
        consequence: "a requeued or resized run is an estimate until `bursar reconcile` replaces it",
    },
];

fn is_ours(plugin: &str) -> bool {
    plugin.rsplit('/').next() == Some("bursar")
}

impl Role {
    pub fn is_set(&self, conf: &Conf) -> bool {
        conf.list(self.key).into_iter().any(is_ours)
    }
}

/// Tells the admin how to add `item` to the list under `key`.
fn fix_by_adding(conf: &Conf, key: &str, item: &str) -> String {
    let kept = conf.list(key).into_iter().filter(|listed| !is_ours(listed) && !["none", "0"].contains(listed));
    format!("set {key}={} in slurm.conf, and restart slurmctld", kept.chain([item]).collect::<Vec<&str>>().join(","))
}

fn roles(Installation { conf, live, policy }: Installation<'_>, found: &mut Findings) {
    let submit_line = fix_by_adding(conf, "JobSubmitPlugins", "bursar");
    for role @ Role { key, kind, consequence, .. } in ROLES.iter().filter(|role| !role.is_set(conf)) {
        let finding = format!("{key} does not name bursar, so {consequence}");
        let line = format!("set {key}={kind}bursar in slurm.conf, and restart slurmctld");
        match *kind {
            "" => found.problem("slurm_conf", finding, &submit_line),
            _ if role.is_optional => found.note("jobcomp", finding, format!("unless another plugin needs it, {line}")),
            _ if policy.is_some_and(|policy| policy.pacing.weight == 0) => {}
            _ => found.problem("slurm_conf", finding, line),
        }
    }
    if let Some(last) = conf.list("JobSubmitPlugins").pop().filter(|last| ROLES[0].is_set(conf) && !is_ours(last)) {
        let finding =
            format!("{last} comes after bursar in JobSubmitPlugins, and may change a job that has been priced");
        found.note("plugin_order", finding, submit_line);
    }
    // Slurm 22.05 shows no site factor plugin, even while it runs with one.
    let mut shown = ROLES.iter().filter(|role| role.kind != "site_factor/" && role.is_set(conf));
    if live.is_some_and(|live| shown.any(|role| !role.is_set(&live.conf))) {
        found.note("restart", "the controller was started before slurm.conf named bursar", "restart slurmctld");
    }
}

fn accounting(Installation { conf, live, policy }: Installation<'_>, found: &mut Findings) {
    const IMPLYING: [&str; 8] = ["associations", "limits", "qos", "safe", "wckeys", "all", "1", "2"];
    if !conf.has_accounting() {
        return found.problem(
            "associations",
            "there is no slurmdbd, so any user can name any account and spend its grant",
            "set up slurmdbd, then set AccountingStorageType=accounting_storage/slurmdbd and AccountingStorageEnforce=associations",
        );
    }
    if !IMPLYING.iter().any(|word| conf.lists("AccountingStorageEnforce", word)) {
        found.problem(
            "associations",
            "associations are not enforced, so a user who is in no account can name any and spend its grant",
            fix_by_adding(conf, "AccountingStorageEnforce", "associations"),
        );
    }
    let tariffs = policy.iter().flat_map(|policy| &policy.tariffs.partitions);
    let billed = tariffs.filter(|tariff| !tariff.free).filter_map(|tariff| tariff.node.as_ref());
    let mut names: BTreeSet<&str> = billed.flat_map(|node| node.gres.iter()).map(|(name, _)| name).collect();
    let mut shapes = live.iter().flat_map(|live| live.partitions.values().flat_map(|partition| &partition.shapes));
    if shapes.any(|shape| shape.gres.count("gpu") > 0) {
        names.insert("gpu");
    }
    for tres in
        names.iter().map(|name| format!("gres/{name}")).filter(|tres| !conf.lists("AccountingStorageTRES", tres))
    {
        found.problem(
            "tres",
            format!("AccountingStorageTRES lacks {tres}, so Slurm records none for a run and none is charged"),
            fix_by_adding(conf, "AccountingStorageTRES", &tres),
        );
    }
}

fn pacing(Installation { conf, live, .. }: Installation<'_>, weight: u64, found: &mut Findings) {
    // The default differs between releases, so the controller is asked for it.
    let kind = conf.get("PriorityType").or(live.and_then(|live| live.conf.get("PriorityType")));
    if let Some(kind) = kind.filter(|kind| !kind.ends_with("multifactor")) {
        found.problem(
            "slurm_conf",
            format!("PriorityType is {kind}, which has no site factor, so no priority is paced"),
            "set PriorityType=priority/multifactor in slurm.conf, and restart slurmctld",
        );
    }
    if conf.lists("PriorityFlags", "INCR_ONLY") {
        found.problem(
            "priority_flags",
            "PriorityFlags has INCR_ONLY, so a queued job keeps its priority as its account spends its quota",
            "take INCR_ONLY out of PriorityFlags in slurm.conf, and run `scontrol reconfigure`",
        );
    }
    let heaviest @ Factor { key, most_added } = heaviest_factor(conf, live);
    if weight * LEAST_SHARE < most_added {
        found.problem(
            "pacing_weight",
            format!("the pacing weight is {weight}, too small to matter beside {key}, which adds up to {most_added}"),
            format!(
                "set weight = {} under [pacing] in the policy, or 0 to do without pacing",
                pacing_weight_beside(heaviest)
            ),
        );
    }
}

/// Slurm's own hold revokes a job's siblings on the other clusters, and its release sends them again. A park does
/// neither.
fn federation(installation: Installation<'_>, found: &mut Findings) {
    if let Some(name) = installation.live.and_then(|live| live.federation.as_ref()) {
        let finding = format!("this cluster is in federation {name}, where a parked job can start on another cluster");
        found.problem(
            "federation",
            finding,
            "take it out with `sacctmgr modify cluster NAME set federation=`; [sharing] needs no federation",
        );
    }
}

pub fn check(installation: Installation<'_>, found: &mut Findings) {
    roles(installation, found);
    accounting(installation, found);
    federation(installation, found);
    if let Some(weight) = installation.policy.map(|policy| policy.pacing.weight).filter(|weight| *weight > 0) {
        pacing(installation, weight.into(), found);
    }
}
