//! Whether a partition could ever run the job. What Slurm could have run is never refused here.

use super::request::{MOST_PARTITIONS, MOST_QOS, Placement, Request};
use super::{Admission, Occasion, Refusal};
use crate::job::{Count, Name, Partition, Submission, Text, Unfit};
use crate::policy::Listed;

/// Slurm sends a job for a closed partition to its `Alternate`, so rules and prices must see that one.
/// Returns whether the job was changed.
pub fn take_alternates<'a>(
    admission: &Admission<'a>,
    job: &mut Submission<'_>,
    request: &mut Request<'a>,
    occasion: Occasion<'_>,
) -> bool {
    let is_diverted = |partition: &Partition| partition.closed && partition.alternate.is_some();
    let diverts = request.placements.iter().any(|placement| placement.partition.is_some_and(is_diverted))
        && occasion.update.is_none_or(|update| update.before[Text::Partition] != job[Text::Partition]);
    if diverts {
        divert(admission, job, request);
    }
    diverts
}

#[cold]
fn divert<'a>(admission: &Admission<'a>, job: &mut Submission<'_>, request: &mut Request<'a>) {
    let destination = |placement: &Placement<'a>| {
        let chain =
            std::iter::successors(placement.partition, |from| admission.cluster?.partition(from.alternate.as_ref()?));
        chain
            .take(MOST_PARTITIONS)
            .find(|partition| !partition.closed)
            .map_or(&placement.name, |open| &open.name)
            .clone()
    };
    let mut names: Vec<Name> = request.placements.iter().map(destination).collect();
    names.dedup();
    job[Text::Partition] = Some(names.join(",").into());
    *request = Request::new(admission, job, false);
}

/// A queued job that had ceased to fit, as when its partition was closed, may still be edited.
pub fn admit<'a>(
    admission: &Admission<'a>,
    job: &Submission<'_>,
    request: &mut Request<'a>,
    occasion: Occasion<'_>,
) -> Result<(), Box<Refusal>> {
    // Slurm lets an operator give a job more than its partition's MaxTime.
    let changes_time = occasion.update.is_some_and(|update| update.before[Count::TimeLimit] != job[Count::TimeLimit]);
    if occasion.by_operator && changes_time {
        let mut lifted = job.clone();
        lifted[Count::TimeByOperator] = Some(1);
        *request = Request::new(admission, &lifted, true);
    }
    keep_fitting(admission, job, request, false).or_else(|refusal| {
        if occasion.update.is_some_and(|update| was_misfit(admission, update.before, job)) {
            Ok(())
        } else {
            Err(refusal)
        }
    })
}

#[cold]
fn was_misfit(admission: &Admission<'_>, before: &Submission<'_>, after: &Submission<'_>) -> bool {
    before[Text::Partition] == after[Text::Partition]
        && keep_fitting(admission, before, &mut Request::new(admission, before, false), false).is_err()
}

#[inline(always)]
pub fn check_list_lengths(job: &Submission<'_>) -> Result<(), Box<Refusal>> {
    for (field, list, limit) in
        [(Text::Partition, Listed::Partition, MOST_PARTITIONS), (Text::Qos, Listed::Qos, MOST_QOS)]
    {
        if job.text(field).len() > limit
            && job.text(field).split(',').filter(|name| !name.is_empty()).nth(limit).is_some()
        {
            return Err(Box::new(Refusal::ListTooLong { list, limit }));
        }
    }
    Ok(())
}

/// Drops the placements that could not run the job. If none could, it keeps them all, and refuses for the first.
/// A closed partition still runs the jobs that are queued there.
pub fn keep_fitting<'a>(
    admission: &Admission<'a>,
    job: &Submission<'_>,
    request: &mut Request<'a>,
    is_queued: bool,
) -> Result<(), Box<Refusal>> {
    check_list_lengths(job)?;
    let fits = |placement: &Placement<'_>| {
        placement.limits().is_some_and(|limits| obstacle(job, request, placement, limits, is_queued).is_none())
    };
    if !request.placements.iter().all(fits) {
        drop_misfits(admission, job, request, is_queued)?;
    }
    // Slurm queues a job that no partition can start as things stand. One that can start elsewhere is priced there.
    let can_start = |placement: &Placement<'_>| !placement.sizing.is_ruled_out && !placement.time.has_long_default;
    if request.placements.len() > 1 && request.placements.iter().any(can_start) {
        request.placements.retain(|placement| can_start(placement));
    }
    Ok(())
}

#[cold]
fn drop_misfits<'a>(
    admission: &Admission<'a>,
    job: &Submission<'_>,
    request: &mut Request<'a>,
    is_queued: bool,
) -> Result<(), Box<Refusal>> {
    if let Some(unknown) = request.placements.iter().find(|placement| placement.limits().is_none()) {
        let known: Vec<Name> = match admission.cluster {
            Some(cluster) => cluster
                .partitions
                .iter()
                .filter(|partition| !partition.closed)
                .map(|partition| partition.name.clone())
                .collect(),
            None => {
                let names = admission.policy().tariffs.partitions.iter().map(|tariff| tariff.name.clone());
                names.filter(|name| name != "*").collect()
            }
        };
        return Err(Box::new(Refusal::UnknownPartition { partition: unknown.name.clone(), known }));
    }
    if request.rights.is_none() {
        // A QOS or a parent account may lift the limit.
        *request = Request::new(admission, job, true);
    }
    let misfit = |placement: &Placement<'_>| {
        let limits = placement.limits()?;
        Some(Box::new(refusal(request, placement, limits, obstacle(job, request, placement, limits, is_queued)?)))
    };
    let mut misfits: Vec<Option<Box<Refusal>>> = request.placements.iter().map(misfit).collect();
    if misfits.iter().all(Option::is_some) {
        return misfits.swap_remove(0).map_or(Ok(()), Err);
    }
    let mut misfits = misfits.iter();
    request.placements.retain(|_| misfits.next().is_some_and(Option::is_none));
    Ok(())
}

/// What keeps a job out of a partition.
enum Obstacle<'a> {
    Closed,
    Account,
    Qos,
    Time,
    Shape(&'a Unfit),
}

fn obstacle<'a>(
    job: &Submission<'_>,
    request: &Request<'_>,
    placement: &'a Placement<'_>,
    limits: &Partition,
    is_queued: bool,
) -> Option<Obstacle<'a>> {
    let lists = [&limits.allow_accounts, &limits.deny_accounts, &limits.allow_qos, &limits.deny_qos];
    let has_lists = lists.iter().any(|list| !list.is_empty());
    match placement.sizing.unfit.as_deref() {
        _ if limits.closed && !is_queued => Some(Obstacle::Closed),
        _ if has_lists && !admits_account(limits, request) => Some(Obstacle::Account),
        _ if has_lists && !admits_qos(limits, &placement.qos) => Some(Obstacle::Qos),
        _ if placement.time.limit > placement.time.most => Some(Obstacle::Time),
        // What the policy assumes of a node is its price, not its size.
        Some(_) if limits.name.is_empty() => None,
        // A flexible reservation may lend nodes from outside the partition.
        Some(_) if !limits.shapes.is_empty() && job[Text::Reservation].is_some() => None,
        unfit => unfit.map(Obstacle::Shape),
    }
}

fn refusal(request: &Request<'_>, placement: &Placement<'_>, limits: &Partition, obstacle: Obstacle<'_>) -> Refusal {
    let (partition, who) = (placement.name.clone(), &request.identity);
    match obstacle {
        Obstacle::Closed => Refusal::Closed { partition },
        Obstacle::Account => Refusal::AccountNotAllowed { partition, account: who.account.clone() },
        Obstacle::Qos => {
            Refusal::QosNotAllowed { partition, qos: placement.qos.clone(), allowed: limits.allow_qos.clone() }
        }
        Obstacle::Time => Refusal::TooLong { partition, asked: placement.time.limit, limit: limits.max_time() },
        Obstacle::Shape(unfit) => Refusal::Shape {
            partition,
            asked: placement.sizing.resources.clone(),
            unfit: unfit.clone(),
            shapes: limits.shapes.clone(),
            max_cpus_per_node: limits.max_cpus_per_node,
        },
    }
}

#[inline(never)]
fn admits_account(partition: &Partition, request: &Request<'_>) -> bool {
    let ancestors = request.rights.iter().flat_map(|rights| &rights.association.ancestors);
    let listed = |list: &[Name]| {
        [&request.identity.account].into_iter().chain(ancestors.clone()).any(|account| list.contains(account))
    };
    if partition.allow_accounts.is_empty() {
        partition.deny_accounts.is_empty() || !listed(&partition.deny_accounts)
    } else {
        listed(&partition.allow_accounts)
    }
}

/// A QOS that was not looked up is empty. It fails any list, and is then looked up.
#[inline(never)]
fn admits_qos(partition: &Partition, qos: &Name) -> bool {
    match (&partition.allow_qos[..], &partition.deny_qos[..]) {
        ([], []) => true,
        ([], denied) => !qos.is_empty() && !denied.contains(qos),
        (allowed, _) => allowed.contains(qos),
    }
}
