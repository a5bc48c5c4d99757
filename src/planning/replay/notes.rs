//! The caveats of a replay, which its reader needs in order to judge the figures.

use super::trace::Job;
use super::{Replay, Trace, Trial};
use crate::input::listed;
use crate::job::{Shown, Text, TimeLimit, counted};
use crate::policy::{Mode, OnOverspend};

fn add_count(notes: &mut Vec<String>, count: u64, noun: &str, rest: &str) {
    if count > 0 {
        notes.push(format!("{} {rest}", counted(count, noun)));
    }
}

/// These hold under any policy.
pub fn of_trace(trace: &Trace) -> Vec<String> {
    let mut notes = vec![
        "Jobs keep their recorded start times: this is no scheduler, so neither a refusal nor a site factor moves another job."
            .to_owned(),
    ];
    if let Some((from, to)) = trace.moved {
        notes
            .push(format!("--start has moved the jobs by whole days, so that the first is on {to} and not on {from}."));
    } else if trace.is_undated {
        notes.push("The trace has no UnixStartTime, so it begins in 1970. Move it with --start.".into());
    }
    let unlimited = trace.jobs.iter().filter(|job| job.time_limit == TimeLimit::Unlimited).count() as u64;
    add_count(&mut notes, unlimited, "job", "had no time limit on record, and held funds for the time run.");
    add_count(&mut notes, trace.repeated, "row", "repeated an earlier one, and went uncounted.");
    add_count(&mut notes, trace.set_aside, "row", "could not be read, and went uncounted.");
    notes
}

pub fn of_trial(trial: &Trial<'_>, trace: &Trace, replay: &Replay) -> Vec<String> {
    let (policy, mut notes) = (&trial.policy, Vec::new());
    if trial.is_from_shadow {
        notes.push("The policy is in shadow mode, and is replayed as if it were enforced.".into());
    }
    let names = replay.accounts.iter().map(|row| &row.account);
    let in_shadow = names.filter(|name| policy.accounts.get(policy.accounts.id(name)).mode == Mode::Shadow);
    let in_shadow: Vec<Shown<'_>> = in_shadow.map(|name| Shown(name)).collect();
    if !in_shadow.is_empty() {
        let names = listed(in_shadow);
        notes.push(format!("These accounts stay in shadow mode, with no refusals and a site factor of 0: {names}."));
    }
    if let Some(day) = policy.since
        && replay.first_day.is_some_and(|first| first < day)
    {
        notes.push(format!("Time before {day} is not charged, because of `since`. Move the trace with --start."));
    }
    if !policy.throttles.is_empty() {
        notes.push("Throttles only delay jobs, so they are not replayed.".into());
    }
    if policy.on_overspend == OnOverspend::Trim {
        notes.push("`on_overspend = \"trim\"` is not replayed, so it cuts no job short here.".into());
    }
    let unfunded = "could not have been funded at the recorded start, and went uncharged.";
    add_count(&mut notes, replay.total.parked, "job", unfunded);
    let mut nodes = policy.tariffs.partitions.iter().filter_map(|tariff| tariff.node.as_ref());
    if nodes.any(|node| node.gres.iter().next().is_some()) {
        add_count(&mut notes, trace.lacks_gres_column, "job", "had no AllocTRES, and paid for CPUs and memory alone.");
    }
    add_guesses(&mut notes, trial, trace);
    notes
}

/// Names the figures of Slurm's that the policy reads, and that are not on record.
fn add_guesses(notes: &mut Vec<String>, Trial { policy, cluster, .. }: &Trial<'_>, trace: &Trace) {
    let count = |applies: &dyn Fn(&Job) -> bool| trace.jobs.iter().filter(|job| applies(job)).count() as u64;
    if policy.needs.billing {
        let guess = match cluster {
            Some(_) => "`billing` is worked out from today's weights",
            None => "the number of CPUs stands for `billing`",
        };
        add_count(notes, count(&|job| job.billing.is_none()), "job", &format!("had no AllocTRES, so {guess}."));
        add_count(
            notes,
            count(&|job| job.billing == Some(0)),
            "job",
            "had no billing in AllocTRES, so `billing` is 0.",
        );
        let mut edits = policy.rules.iter().flat_map(|rule| &rule.action.edits);
        if policy.exhausted.is_some() || edits.any(|edit| edit.field.name == "partition") {
            notes.push(format!("For a job that is put on another partition than it ran on, {guess}."));
        }
    }
    if policy.needs.usage_factor {
        let is_unknown = |job: &Job| cluster.and_then(|cluster| cluster.usage_factor(job.text(Text::Qos))).is_none();
        let guess = "had a QOS that no controller has described in the ledger, so `usage_factor` is 1.";
        add_count(notes, count(&is_unknown), "job", guess);
    }
    if policy.needs.preemptible && cluster.is_none() {
        notes.push(
            "No controller has said which jobs can be preempted, so `preemptible` is true only in a discount on the \
             outcome of a run that was preempted."
                .into(),
        );
    }
}

/// Lists the caveats of the policy that is replaced, and what keeps its figures from being compared.
pub fn of_comparison(name: &str, trials: [&Trial<'_>; 2], trace: &Trace, before: &Replay) -> Vec<String> {
    let own = of_trial(trials[0], trace, before);
    let mut notes: Vec<String> = own.into_iter().map(|note| format!("Under {name}: {note}")).collect();
    let [old, new] = trials.map(|trial| &trial.policy);
    let (old_pools, new_pools) = (old.tariffs.pools(), new.tariffs.pools());
    let shared = old_pools.iter().filter(|pool| new_pools.contains(pool));
    let mut units: Vec<[&str; 2]> = shared.map(|pool| [old.unit_of(pool), new.unit_of(pool)]).collect();
    units.push(trials.map(|trial| trial.unit.as_str()));
    units.sort_unstable();
    units.dedup();
    for [old, new] in units.into_iter().filter(|[old, new]| old != new) {
        notes.push(format!(
            "{name} charges in {old} where this policy charges in {new}, so those charges are not compared."
        ));
    }
    let (old, new) = (old.pacing.weight, new.pacing.weight);
    if old != new {
        let method = if old.min(new) == 0 { "are not compared" } else { "are compared as shares of it" };
        notes.push(format!("The pacing weight goes from {old} to {new}, so site factors {method}."));
    }
    notes
}
