//! Takes entries out of a job's lists of partitions and QOS, for a rule's `drop` and `prune`.

use smallvec::SmallVec;

use super::{Context, Step, Value, refusal};
use crate::admission::refusal::Restriction;
use crate::admission::request::{Placement, Request};
use crate::admission::{Reason, Refusal, access, fit, funds, time_limit};
use crate::job::{Count, Name, Shown, Submission, Text, TimeLimit};
use crate::policy::{Listed, Rule};

/// One partition under one QOS.
struct Choice {
    partition: Name,
    qos: Name,
    /// Why the job cannot run there.
    obstacle: Option<Box<Refusal>>,
}

fn field(list: Listed) -> (Text, &'static str) {
    match list {
        Listed::Partition => (Text::Partition, "partition"),
        Listed::Qos => (Text::Qos, "qos"),
    }
}

fn entry<'n>(list: Listed, partition: &'n Name, qos: &'n Name) -> &'n Name {
    if list == Listed::Partition { partition } else { qos }
}

/// The entries of a list, each once and in the job's order.
fn entries(list: Listed, request: &Request<'_>) -> Vec<Name> {
    let mut names = Vec::new();
    for placement in &request.placements {
        let name = entry(list, &placement.name, &placement.qos);
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}

/// `message` is the rule's own, for a job that has no entry left.
#[inline(never)]
pub fn apply<'a>(
    context: &Context<'a, '_>,
    rule: &Rule,
    message: Option<String>,
    job: &mut Submission<'_>,
    request: &mut Request<'a>,
    step: &mut Step,
) -> Result<(), Box<Refusal>> {
    fit::check_list_lengths(job)?;
    let is_running = context.occasion.update.is_some_and(|update| update.is_running);
    if let Some(list) = rule.action.drop {
        let (all, name) = (entries(list, request), field(list).1);
        let mut kept = all.clone();
        for placement in &request.placements {
            if rule.applies_to(&context.facts(job, request, placement)) {
                kept.retain(|own| own != entry(list, &placement.name, &placement.qos));
            }
        }
        if kept.is_empty() {
            let plain =
                || format!("This job may not use the {name} {}. Choose another with --{name}.", Shown(&all.join(",")));
            return Err(refusal(&rule.action, message.unwrap_or_else(plain)));
        }
        keep(context, list, &kept, job, request, step);
    }
    if rule.action.prune.is_empty() || is_running {
        return Ok(());
    }
    if fit::take_alternates(context.admission, job, request, context.occasion) {
        step.changes.push(("partition", Value::Text(job.text(Text::Partition).into())));
    }
    let mut choices = choices(context, job, request);
    if choices.iter().all(|choice| choice.obstacle.is_some()) {
        // A queued job whose grant has ended, or whose partition has changed, must stay in its owner's hands.
        return if context.occasion.update.is_some() { Ok(()) } else { Err(none_left(choices, message)) };
    }
    // The QOS come first, since only one of them may be kept.
    for list in [Listed::Qos, Listed::Partition].into_iter().filter(|list| rule.action.prune.contains(list)) {
        let is_of = |choice: &Choice, name: &Name| entry(list, &choice.partition, &choice.qos) == name;
        let mut kept = Vec::new();
        for name in entries(list, request) {
            let is_usable = choices.iter().any(|choice| is_of(choice, &name) && choice.obstacle.is_none());
            let is_full = list == Listed::Qos && !kept.is_empty() && !context.admission.behaviour().takes_qos_list;
            if is_usable && !is_full {
                kept.push(name);
                continue;
            }
            // The cause is taken from a partition that the job can use, since another would be at fault itself.
            let dropped: Vec<Choice> = choices.extract_if(.., |choice| is_of(choice, &name)).collect();
            let is_open =
                |partition: &Name| choices.iter().any(|other| other.partition == partition && other.obstacle.is_none());
            let obstacle =
                dropped.into_iter().min_by_key(|choice| !is_open(&choice.partition)).and_then(|choice| choice.obstacle);
            if let Some(obstacle) = obstacle.filter(|_| !is_usable) {
                step.pruned.push((name, *obstacle));
            }
        }
        keep(context, list, &kept, job, request, step);
    }
    Ok(())
}

fn keep<'a>(
    context: &Context<'a, '_>,
    list: Listed,
    kept: &[Name],
    job: &mut Submission<'_>,
    request: &mut Request<'a>,
    step: &mut Step,
) {
    if kept.len() < entries(list, request).len() {
        let ((field, name), text) = (field(list), kept.join(","));
        job[field] = Some(text.clone().into());
        step.changes.push((name, Value::Text(text)));
        *request = Request::new(context.admission, job, false);
    }
}

fn none_left(choices: Vec<Choice>, message: Option<String>) -> Box<Refusal> {
    let has_several_qos = choices.iter().any(|choice| choice.qos != choices[0].qos);
    let mut causes = Vec::new();
    for Choice { partition, qos, obstacle } in choices {
        let label = if has_several_qos { format!("{partition} with QOS {qos}").into() } else { partition };
        causes.extend(obstacle.map(|obstacle| (label, *obstacle)));
    }
    Box::new(if causes.len() == 1 && message.is_none() {
        causes.remove(0).1
    } else {
        Refusal::NoneLeft { message, causes }
    })
}

/// Tries each partition under each QOS, as if the job had named only those two.
fn choices(context: &Context<'_, '_>, job: &Submission<'_>, request: &Request<'_>) -> Vec<Choice> {
    let alone = |placement: &Placement<'_>| {
        let mut trial = job.clone();
        for (field, name) in [(Text::Partition, &placement.name), (Text::Qos, &placement.qos)] {
            if job[field].is_some() {
                trial[field] = Some(name.to_string().into());
            }
        }
        trial
    };
    let admission = context.admission;
    let account = job[Text::Account].as_ref().map(|_| request.identity.account.as_str());
    let is_member = |trial: &Submission<'_>| admission.directory.association(trial, account).is_some();
    // A membership may be for one partition only. A user who has none at all is left for Slurm to refuse.
    let needs_membership = admission.cluster.is_some_and(|cluster| cluster.enforces_associations)
        && request.placements.iter().any(|placement| is_member(&alone(placement)));
    let is_queued =
        context.occasion.update.is_some_and(|update| update.before[Text::Partition] == job[Text::Partition]);
    let choice = |placement: &Placement<'_>| {
        let (trial, partition) = (alone(placement), placement.name.clone());
        let obstacle = if needs_membership && placement.partition.is_some() && !is_member(&trial) {
            let account = request.identity.account.clone();
            Some(Box::new(Refusal::AccountNotAllowed { partition: partition.clone(), account }))
        } else {
            check(context, &trial, is_queued).err()
        };
        Choice { partition, qos: placement.qos.clone(), obstacle }
    };
    request.placements.iter().map(choice).collect()
}

/// Whether a job with one partition and one QOS could ever start, and be paid for.
pub(super) fn check(context: &Context<'_, '_>, job: &Submission<'_>, is_queued: bool) -> Result<(), Box<Refusal>> {
    let admission = context.admission;
    let mut request = Request::new(admission, job, true);
    let (account, qos) = (request.identity.account.clone(), request.identity.qos.clone());
    if job[Text::Qos].is_some() && !admission.directory.may_use_qos(job, &account, &qos) {
        return Err(Box::new(Refusal::QosNotGranted { qos, account }));
    }
    fit::keep_fitting(admission, job, &mut request, is_queued)?;
    let placement = &request.placements[0];
    if let Some((partition, rights)) = placement.partition.zip(request.rights.as_deref()) {
        let restriction = match placement.sizing.is_ruled_out {
            true => Some(Restriction::ChosenNodes),
            false => access::restriction(partition, job, context.occasion, &context.groups),
        };
        if let Some(restriction) = restriction {
            return Err(Box::new(Refusal::Restricted { partition: placement.name.clone(), restriction }));
        }
        let asked = job[Count::TimeMin].or(job[Count::TimeLimit]).map(TimeLimit::from_minutes);
        if let Some((asked, limit)) =
            asked.zip(time_limit::max_wall(partition, rights)).filter(|(asked, limit)| asked > limit)
        {
            return Err(Box::new(Refusal::BeyondMaxWall { qos, asked, limit }));
        }
    }
    let mut offers = SmallVec::new();
    request.price(admission, job, &mut offers)?;
    for offer in offers.iter().filter(|offer| !offer.terms.free) {
        // Funds that other jobs hold may come back, and so may the ledger.
        match funds::check(admission, &request.identity, offer) {
            Err(refusal) if !refusal.is_for_holds() && refusal.reason() != Reason::Error => return Err(refusal),
            _ => {}
        }
    }
    Ok(())
}
