//! Finds whom a change of policy affects, and how.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::quote::SlurmRecords;
use super::{Error, Records, balance};
use crate::admission::{Occasion, Review};
use crate::billing::{Amount, Charge, PricedRun, Source, UnitSums};
use crate::books::{Books, Grants};
use crate::calendar::Moment;
use crate::job::{Count, Name, Submission, Text, counted};
use crate::policy::{Policy, Sources};

/// The runs of this many days are tried under both policies.
const RECENT_DAYS: i64 = 30;

#[derive(Debug, Serialize, Deserialize)]
pub struct Effect {
    /// This is `None` for a change to the policy's own settings, tariffs and rules.
    pub account: Option<Name>,
    pub change: String,
}

/// Both policies are tried on the ledger of `new`. `now` is the moment that `at` names, or else the present.
pub fn effects(
    old: &Arc<Policy>,
    new: Records<'_>,
    new_sources: &Sources,
    at: Option<&str>,
    now: Moment,
) -> Result<Vec<Effect>, Error> {
    let general = own_changes(old, new.policy, new_sources)?.into_iter().map(|change| Effect { account: None, change });
    let mut particular = grant_changes(Records { policy: old, ..new }, new, at)?;
    particular.extend(job_changes(old, new, now)?);
    particular.sort_by(|one, other| one.0.cmp(&other.0));
    Ok(general
        .chain(particular.into_iter().map(|(account, change)| Effect { account: Some(account), change }))
        .collect())
}

/// Lists the differences in the settings, tariffs, accounts and rules themselves.
fn own_changes(old: &Policy, new: &Policy, new_sources: &Sources) -> Result<Vec<String>, Error> {
    let read = |policy: &Policy, mut sources: Sources| {
        policy.definitions(&mut sources).map_err(|cause| Error::UnreadablePolicy { path: policy.path.clone(), cause })
    };
    let (before, after, nothing) = (read(old, Sources::default())?, read(new, new_sources.clone())?, BTreeMap::new());
    let change = |title: &String| {
        let [old, new] = [&before, &after].map(|parts| parts.get(title).unwrap_or(&nothing));
        let keys = old.keys().chain(new.keys()).collect::<BTreeSet<&String>>().into_iter();
        let differences = keys.filter(|key| *key != "name" && old.get(*key) != new.get(*key)).map(|key| {
            let [old, new] = [old, new].map(|keys| keys.get(key).map_or("unset", String::as_str));
            format!("{key} {old} -> {new}").trim_start().to_owned()
        });
        match (before.contains_key(title), after.contains_key(title)) {
            _ if before.get(title) == after.get(title) => None,
            (false, _) if !new.contains_key("") => Some(format!("{title} is new")),
            (_, false) if !old.contains_key("") => Some(format!("{title} is gone")),
            _ => Some(format!("{title}: {}", differences.collect::<Vec<String>>().join("; "))),
        }
    };
    let titles: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let mut changes: Vec<String> = titles.into_iter().filter_map(change).collect();
    let order = |policy: &Policy, other: &Policy| -> Vec<Name> {
        let others: BTreeSet<&Name> = other.rules.iter().map(|rule| &rule.action.name).collect();
        policy.rules.iter().map(|rule| &rule.action.name).filter(|name| others.contains(name)).cloned().collect()
    };
    if order(old, new) != order(new, old) {
        changes.push("the rules are in another order".into());
    }
    Ok(changes)
}

fn grant_in_words(balance::Row { budget, grant, .. }: &balance::Row) -> Option<String> {
    let every = grant.every.map(|every| format!(" every {every}")).unwrap_or_default();
    Some(format!("{}{every} from {} to {}", *budget - grant.carried, grant.grant_start?, grant.grant_end?))
}

type Figures = [(&'static str, String); 5];

/// Returns the figures of each account and pool, as texts that can be compared.
fn figures(records: Records<'_>, at: Option<&str>) -> Result<BTreeMap<(Name, Name), Figures>, Error> {
    let mut view = records.balances(at, None, Grants::All)?;
    // An edit of a default grant must show even if no account is known.
    view.unlisted.insert("*".into());
    let rows = balance::rows(&view, None, "", &super::Viewer::Admin);
    let accounts = &records.policy.accounts;
    let of = |rows: &[balance::Row]| {
        let grants: Vec<String> = rows.iter().filter_map(grant_in_words).collect();
        let available: Amount =
            rows.iter().filter(|row| row.status == balance::Status::Live).map(|row| row.available).sum();
        let mode = format!("{:?}", accounts.get(accounts.id(&rows[0].account)).mode).to_lowercase();
        let grants = if grants.is_empty() { "none".into() } else { grants.join(" and ") };
        let figures = [
            ("grants", grants),
            ("available", available.to_string()),
            ("quota", rows[0].account_quota.to_string()),
            ("site factor", rows[0].site_factor.to_string()),
            ("mode", mode),
        ];
        ((rows[0].account.clone(), rows[0].pool.clone()), figures)
    };
    Ok(rows.chunk_by(|one, other| (&one.account, &one.pool) == (&other.account, &other.pool)).map(of).collect())
}

fn grant_changes(old: Records<'_>, new: Records<'_>, at: Option<&str>) -> Result<Vec<(Name, String)>, Error> {
    let (before, after) = (figures(old, at)?, figures(new, at)?);
    let change = |key: &(Name, Name)| {
        let words = match (before.get(key), after.get(key)) {
            (Some(before), Some(after)) => {
                let differing = before.iter().zip(after).filter(|(before, after)| before != after);
                differing
                    .map(|((what, before), (_, after))| format!("{what} {before} -> {after}"))
                    .collect::<Vec<String>>()
                    .join("; ")
            }
            (None, Some(after)) => format!("gains {}", after[0].1),
            (before, None) => format!("loses {}", before?[0].1),
        };
        (!words.is_empty()).then(|| (key.0.clone(), format!("in pool {}: {words}", key.1)))
    };
    Ok(before.keys().chain(after.keys()).collect::<BTreeSet<&(Name, Name)>>().into_iter().filter_map(change).collect())
}

/// What one policy would do with a job like a past run.
struct Trial {
    cost: Amount,
    pool: Name,
    /// The partition and the QOS that the job would get. `None` means that it would be refused.
    placement: Option<(Name, Name)>,
}

fn try_again(books: &Books, slurm: &SlurmRecords, now: Moment, charge: &Charge) -> Trial {
    let (policy, mut run) = (books.policy(), charge.priced.run.clone());
    let mut job = Submission::default();
    for (field, text) in [
        (Text::Account, &run.account),
        (Text::Partition, &run.partition),
        (Text::Qos, &run.qos),
        (Text::User, &run.user),
    ] {
        job[field] = Some(text.to_string().into());
    }
    let (resources, nodes) = (&run.resources, run.resources.nodes.max(1));
    // Slurm may list a kind's total beside its types.
    let is_total =
        |kind: &str| resources.gres.iter().any(|(name, _)| name.split_once(':').is_some_and(|(own, _)| own == kind));
    let gres: Vec<String> = resources
        .gres
        .iter()
        .filter(|(name, _)| !is_total(name))
        .map(|(name, count)| format!("{name}:{count}"))
        .collect();
    job[Text::GresPerJob] = (!gres.is_empty()).then(|| gres.join(",").into());
    job[Count::MemoryPerNode] = Some(resources.memory_mb / nodes).filter(|megabytes| *megabytes > 0);
    for (field, count) in [
        (Count::MinNodes, nodes),
        (Count::MaxNodes, nodes),
        (Count::Tasks, resources.cpus),
        (Count::TimeLimit, run.time_limit.minutes()),
    ] {
        job[field] = Some(count);
    }
    // The run is priced as if it started now, because a new tariff applies only to future runs.
    run.key.start = now.time;
    let priced = PricedRun::new(policy, slurm.cluster.as_ref(), run, &job);
    let closed = priced.map(|priced| priced.close(policy, &job, charge.outcome.clone(), Source::Import));
    let (cost, pool) = closed.map(|charge| (charge.amount, charge.priced.terms.pool)).unwrap_or_default();
    let mut review = Review::default();
    let is_accepted = slurm.admission(books, now).examine(&mut job, Occasion::default(), &mut review).is_ok();
    Trial { cost, pool, placement: is_accepted.then(|| (job.text(Text::Partition).into(), review.identity.qos)) }
}

fn job_changes(old: &Arc<Policy>, new: Records<'_>, now: Moment) -> Result<Vec<(Name, String)>, Error> {
    let slurm = SlurmRecords::read(new)?;
    let (old_books, new_books) = (Books::new(old.clone()), Books::new(new.policy.clone()));
    let mut changes = Vec::new();
    for account in new.ledger.accounts()? {
        let charges = new.ledger.runs_of(&account, now.time - RECENT_DAYS * 86_400, now.time + 1)?;
        let tried: Vec<_> = charges
            .iter()
            .filter(|charge| !charge.priced.run.is_reservation() && charge.priced.terms.paying_reservation().is_none())
            .map(|charge| (try_again(&old_books, &slurm, now, charge), try_again(&new_books, &slurm, now, charge)))
            .collect();
        let sums = |trials: &mut dyn Iterator<Item = &Trial>| {
            UnitSums::of(
                trials.filter(|one| one.cost > Amount::ZERO).map(|one| (new.policy.unit_of(&one.pool), one.cost)),
            )
        };
        let (before, after) =
            (sums(&mut tried.iter().map(|(old, _)| old)), sums(&mut tried.iter().map(|(_, new)| new)));
        let jobs = format!("its {} of the last {RECENT_DAYS} days", counted(tried.len() as u64, "run"));
        if before != after {
            let unit = new.policy.common_unit();
            let before =
                unit.and(before.single()).map_or_else(|| before.shown(&new.policy.site_unit), |sum| sum.to_string());
            let after = after.shown(unit.unwrap_or(&new.policy.site_unit));
            changes.push((account.clone(), format!("{jobs} would cost {after}, not {before}")));
        }
        let (mut refused, mut accepted, mut moved) = (0, 0, 0);
        for (old, new) in &tried {
            match (&old.placement, &new.placement) {
                (Some(_), None) => refused += 1,
                (None, Some(_)) => accepted += 1,
                (old, new) if old != new => moved += 1,
                _ => {}
            }
        }
        for (count, fate) in
            [(refused, "refused"), (accepted, "no longer refused"), (moved, "given another partition or QOS")]
        {
            if count > 0 {
                changes.push((account.clone(), format!("of {jobs}, {count} would be {fate}")));
            }
        }
    }
    Ok(changes)
}
