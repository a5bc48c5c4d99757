//! A submission with Slurm's defaults filled in, and its price.

use std::sync::LazyLock;

use smallvec::SmallVec;

use super::{Admission, Occasion, Offer, Refusal};
use crate::billing::{Amount, Terms};
use crate::job::{Association, Count, Name, Partition, Qos, Sizing, Submission, Text, TimeLimit, folded, spelling};
use crate::policy::expr::{Facts, Funds};
use crate::policy::{AccountId, Mode};

/// More than any site has. The bound keeps a hook's work bounded.
pub const MOST_PARTITIONS: usize = 256;

static BOUNDLESS: LazyLock<Partition> = LazyLock::new(Partition::default);

/// Whose job it is. The user and a default QOS are filled in only where the policy has a use for them.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub account: Name,
    pub id: AccountId,
    pub mode: Mode,
    pub user: Name,
    pub qos: Name,
}

/// The request on one partition.
pub struct Placement<'a> {
    pub name: Name,
    /// Missing where Slurm has no such partition.
    pub partition: Option<&'a Partition>,
    pub sizing: Sizing,
    pub time_limit: TimeLimit,
}

impl<'a> Placement<'a> {
    /// Missing, too, where the job names no partition and there is no default.
    pub fn limits(&self) -> Option<&'a Partition> {
        self.partition.filter(|_| !self.name.is_empty())
    }
}

/// What accounting says of the job's user and QOS.
#[derive(Default)]
pub struct Rights {
    pub association: Association,
    pub qos: Qos,
}

pub struct Request<'a> {
    pub identity: Identity,
    /// Looking them up takes Slurm's locks and much of a hook's time, so it is done only on need.
    pub rights: Option<Box<Rights>>,
    /// Never empty.
    pub placements: SmallVec<[Placement<'a>; 1]>,
}

impl Rights {
    #[inline(never)]
    fn look_up(admission: &Admission<'_>, job: &Submission<'_>, identity: &mut Identity) -> Box<Self> {
        let typed = job[Text::Account].as_ref().map(|_| identity.account.as_str());
        let moves_to_default =
            typed.is_some() && admission.cluster.is_some_and(|cluster| !cluster.enforces_associations);
        let found = admission
            .directory
            .association(job, typed)
            .or_else(|| moves_to_default.then(|| admission.directory.association(job, None))?);
        let association = found.unwrap_or_default();
        for (own, known) in [(&mut identity.user, &association.user), (&mut identity.qos, &association.default_qos)] {
            if own.is_empty() {
                own.clone_from(known);
            }
        }
        if !association.account.is_empty() {
            identity.account = folded(&association.account);
        }
        if identity.qos.is_empty() {
            identity.qos = "normal".into();
        }
        // Of a list, any one may be the QOS that the job runs with.
        let listed = identity.qos.split(',').take(MOST_PARTITIONS).filter_map(|name| admission.directory.qos(name));
        let qos = listed.reduce(|one, other| Qos {
            max_minutes: one.max_minutes.zip(other.max_minutes).map(|(one, other)| one.max(other)),
            lifts_time_limit: one.lifts_time_limit || other.lifts_time_limit,
            lifts_node_limits: one.lifts_node_limits || other.lifts_node_limits,
            ..one
        });
        Box::new(Self { association, qos: qos.unwrap_or_default() })
    }
}

/// Bounds the texts that are read again for each partition, and counts an array's tasks once for all.
pub fn make_legible(job: &mut Submission<'_>) -> Result<(), Box<Refusal>> {
    if job.texts[Text::Array as usize..].iter().all(Option::is_none) { Ok(()) } else { bound_texts(job) }
}

#[inline(never)]
fn bound_texts(job: &mut Submission<'_>) -> Result<(), Box<Refusal>> {
    for &field in &Text::ALL[Text::Array as usize..] {
        let (option, limit) = if field == Text::Array { ("--array", 4096) } else { ("request for GRES", 1024) };
        if job[field].take_if(|text| text.len() > limit).is_some() {
            return Err(Box::new(Refusal::OptionTooLong { option, limit }));
        }
    }
    if let Some(indices) = job[Text::Array].as_deref() {
        let unreadable = || Box::new(Refusal::UnreadableArray { indices: indices.into() });
        job[Count::ArrayTasks] = Some(spelling::array_tasks(indices).ok_or_else(unreadable)?);
    }
    Ok(())
}

#[cold]
fn place_each<'a>(
    list: &str,
    job: &Submission<'_>,
    place: &dyn Fn(Name) -> Placement<'a>,
    fallback: &dyn Fn() -> Name,
) -> SmallVec<[Placement<'a>; 1]> {
    let names = list.split(',').filter(|name| !name.is_empty()).take(MOST_PARTITIONS + 1);
    let mut placements: SmallVec<_> = names.map(|name| place(name.into())).collect();
    if placements.is_empty() {
        placements.push(place(fallback()));
    }
    if placements.len() > 1 && job[Count::TimeLimit].is_none() {
        share_default_time(&mut placements);
    }
    placements
}

/// Slurm gives a job the default time of one of its partitions, on all of them. Which one differs by release.
fn share_default_time(placements: &mut [Placement<'_>]) {
    let defaults = placements.iter().filter_map(|placement| placement.partition?.default_minutes);
    let Some(longest) = defaults.max().map(TimeLimit::Minutes) else { return };
    for placement in placements {
        let allowed = placement.partition.map_or(longest, |partition| longest.min(partition.max_time()));
        placement.time_limit =
            if placement.time_limit == TimeLimit::Unlimited { allowed } else { allowed.max(placement.time_limit) };
    }
}

fn time_limit(job: &Submission<'_>, partition: &Partition, rights: Option<&Rights>) -> TimeLimit {
    let most = if rights.is_some_and(|rights| rights.qos.lifts_time_limit) {
        TimeLimit::Unlimited
    } else {
        partition.max_time()
    };
    match job.time_limit() {
        // With --time-min, Slurm cuts the limit down to what the partition allows.
        Some(asked) if job[Count::TimeMin].is_some_and(|least| TimeLimit::from_minutes(least) <= most) => {
            asked.min(most)
        }
        Some(asked) => asked,
        None => {
            let accounting = partition
                .qos_minutes
                .or(rights.and_then(|rights| rights.qos.max_minutes.or(rights.association.max_minutes)));
            let from_limits = accounting.map_or(partition.max_time(), |minutes| TimeLimit::Minutes(minutes).min(most));
            partition.default_minutes.map_or(from_limits, TimeLimit::Minutes)
        }
    }
}

impl<'a> Request<'a> {
    pub fn new(admission: &Admission<'a>, job: &Submission<'_>, with_rights: bool) -> Self {
        let policy = admission.policy();
        let mut identity = Identity {
            account: folded(job.text(Text::Account)),
            user: job.text(Text::User).into(),
            qos: folded(job.text(Text::Qos)),
            ..Identity::default()
        };
        let needs_rights = with_rights
            || identity.account.is_empty()
            || (policy.needs.user && identity.user.is_empty())
            || (policy.needs.qos && identity.qos.is_empty())
            || job[Count::TimeLimit].is_none()
            || job[Count::TimeMin].is_some()
            || admission.cluster.is_some_and(|cluster| !cluster.enforces_associations);
        let rights = needs_rights.then(|| Rights::look_up(admission, job, &mut identity));
        identity.id = policy.accounts.id(&identity.account);
        identity.mode = policy.accounts.get(identity.id).mode;

        let fallback = || {
            let reserved =
                job[Text::Reservation].as_deref().and_then(|name| admission.directory.reservation_partition(name));
            reserved.or_else(|| policy.tariffs.default_partition(admission.cluster).cloned()).unwrap_or_default()
        };
        let place = |name: Name| {
            let partition = match admission.cluster {
                Some(cluster) => cluster.partition(&name),
                None => Some(policy.tariffs.partition(&name).map_or(&*BOUNDLESS, |tariff| &tariff.assumed)),
            };
            let limits = partition.unwrap_or_else(|| &BOUNDLESS);
            let lifts_node_limits = rights.as_ref().is_some_and(|rights| rights.qos.lifts_node_limits);
            Placement {
                name,
                partition,
                sizing: Sizing::of(job, limits, lifts_node_limits),
                time_limit: time_limit(job, limits, rights.as_deref()),
            }
        };
        let placements = match job[Text::Partition].as_deref().filter(|list| !list.is_empty()) {
            Some(list) if list.bytes().any(|byte| byte == b',') => place_each(list, job, &place, &fallback),
            name => SmallVec::from_buf([place(name.map_or_else(fallback, Name::new))]),
        };
        Self { identity, rights, placements }
    }

    pub fn facts<'f>(
        &'f self,
        admission: &Admission<'f>,
        job: &'f Submission<'f>,
        placement: &'f Placement<'_>,
        occasion: Occasion<'_>,
    ) -> Facts<'f> {
        let policy = admission.policy();
        let identity = &self.identity;
        Facts {
            job,
            account: &identity.account,
            user: &identity.user,
            partition: &placement.name,
            qos: &identity.qos,
            resources: &placement.sizing.resources,
            tasks: placement.sizing.tasks,
            time_limit: placement.time_limit,
            preemptible: policy.needs.qos
                && admission.cluster.is_some_and(|cluster| cluster.is_preemptible(&placement.name, &identity.qos)),
            time: admission.now.time,
            calendar: &policy.calendar,
            is_update: occasion.update.is_some(),
            by_root: occasion.by_root,
            funds: if policy.needs.books {
                super::funds::summary(admission, identity, &placement.name)
            } else {
                Funds::default()
            },
            outcome: None,
        }
    }

    /// The worst case on each partition. Those that can be priced are, even where another cannot.
    pub fn price(
        &self,
        admission: &Admission<'_>,
        job: &Submission<'_>,
        offers: &mut SmallVec<[Offer; 1]>,
    ) -> Result<(), Box<Refusal>> {
        let tariffs = &admission.policy().tariffs;
        let mut refusal = None;
        for placement in &self.placements {
            let partition = placement.name.clone();
            let Some(tariff) = tariffs.partition(&partition) else {
                refusal.get_or_insert_with(|| Box::new(Refusal::NoTariff { partition }));
                continue;
            };
            let terms = Terms::fix(tariffs, tariff, &self.facts(admission, job, placement, Occasion::default()));
            let array_tasks = job.array_tasks();
            let cost = terms.charge(placement.time_limit.seconds().unwrap_or(0)).times(array_tasks);
            if placement.time_limit == TimeLimit::Unlimited
                && self.identity.mode != Mode::Pace
                && terms.accrued(3600) > Amount::ZERO
            {
                refusal.get_or_insert_with(|| Box::new(Refusal::NoTimeLimit { partition: partition.clone() }));
            }
            offers.push(Offer {
                partition,
                resources: placement.sizing.resources.clone(),
                time_limit: placement.time_limit,
                array_tasks,
                terms,
                cost,
            });
        }
        refusal.map_or(Ok(()), Err)
    }
}
