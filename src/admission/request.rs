//! A submission with Slurm's defaults filled in, and its price.

use std::cmp::Reverse;
use std::sync::LazyLock;

use jiff::civil::Date;
use smallvec::SmallVec;

use super::time_limit::{self, Time};
use super::{Admission, Occasion, Offer, Refusal, funds};
use crate::billing::reservation::paying_booking;
use crate::billing::{Amount, Terms};
use crate::books::{Budget, Spender};
use crate::job::{
    Association, Behaviour, Billing, Count, Name, NodeChoice, Partition, Qos, ROOT_ACCOUNT, Resources, Sizing,
    SizingContext, Submission, Text, TimeLimit, folded, spelling,
};
use crate::policy::expr::{Facts, Funds, UNLIMITED};
use crate::policy::{AccountId, Mode, Policy, Tariff};

/// These are more than any site has. They bound the work of a hook.
pub const MOST_PARTITIONS: usize = 256;
pub const MOST_QOS: usize = 16;

static BOUNDLESS: LazyLock<Partition> = LazyLock::new(Partition::default);

/// Whose job it is. The user and a default QOS are filled in only where the policy has a use for them.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub account: Name,
    pub id: AccountId,
    /// The books do not know the account yet, so `id` is that of a parent.
    pub is_new_account: bool,
    pub mode: Mode,
    pub user: Name,
    pub qos: Name,
    /// The day on which the job asks to begin, if a period of any grant starts between today and then.
    pub begin_day: Option<Date>,
}

impl Identity {
    pub fn spender<'a>(&'a self, pool: &'a str) -> Spender<'a> {
        Spender { id: self.id, account: &self.account, pool, user: &self.user }
    }

    /// The day whose periods pay for the job in `pool`. `None` means today.
    pub fn later_day(&self, policy: &Policy, pool: &str, today: Date) -> Option<Date> {
        policy.accounts.later_funding_day(self.id, pool, today, self.begin_day?)
    }

    /// Whether any budget could refuse the job, as that of an enforced parent can for an account that is only paced.
    #[inline(never)]
    fn is_enforced(&self, admission: &Admission<'_>, pool: &str) -> bool {
        self.mode != Mode::Pace || admission.books.chain(self.spender(pool)).any(|budget| budget.binds(self.mode))
    }

    /// The name of the account that has this budget of the job's.
    pub fn name_of_owner<'a>(&'a self, budget: &'a Budget) -> &'a str {
        if budget.account == AccountId::UNLISTED { &self.account } else { &budget.owner }
    }
}

/// The request on one of its partitions, under one of its QOS.
pub struct Placement<'a> {
    pub name: Name,
    pub qos: Name,
    usage_factor: f64,
    /// `None` means that Slurm has no such partition.
    pub partition: Option<&'a Partition>,
    pub sizing: Sizing,
    /// The totals that rules see, where they differ from those that are priced.
    for_rules: Option<Box<Resources>>,
    pub time: Time,
}

impl<'a> Placement<'a> {
    /// It is also `None` if the job names no partition and there is no default.
    pub fn limits(&self) -> Option<&'a Partition> {
        self.partition.filter(|_| !self.name.is_empty())
    }
}

/// What accounting says of the job's user and QOS.
#[derive(Default)]
pub struct Rights {
    pub association: Association,
    /// One for each QOS of the job's list. A QOS that Slurm lacks has only its name.
    pub qos: SmallVec<[Qos; 1]>,
}

pub struct Request<'a> {
    pub identity: Identity,
    /// Looking them up takes Slurm's locks and much of a hook's time, so it is done only if they are needed.
    pub rights: Option<Box<Rights>>,
    /// There is always at least one.
    pub placements: SmallVec<[Placement<'a>; 1]>,
}

/// The names of a list, each once. It reads one more than `most`, so that a list that is too long can be told.
pub fn distinct(list: &str, most: usize) -> SmallVec<[&str; 4]> {
    if list.bytes().any(|byte| byte == b',') {
        return split_list(list, most);
    }
    SmallVec::from_buf_and_len([list; 4], usize::from(!list.is_empty()))
}

#[inline(never)]
fn split_list(list: &str, most: usize) -> SmallVec<[&str; 4]> {
    let mut names = SmallVec::new();
    for name in list.split(',').filter(|name| !name.is_empty()).take(most + 1) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

impl Rights {
    /// Of a list, Slurm judges a job at submission by the QOS with the highest priority.
    pub fn first_qos(&self) -> Option<&Qos> {
        self.qos.iter().min_by_key(|qos| Reverse(qos.priority))
    }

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
        let find = |name: &str| {
            let copied = || admission.cluster?.qos.iter().find(|qos| qos.name == name).cloned();
            Qos { name: name.into(), ..admission.directory.qos(name).or_else(copied).unwrap_or_default() }
        };
        Box::new(Self { association, qos: distinct(&identity.qos, MOST_QOS).into_iter().map(find).collect() })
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

/// All that a job's placements have in common.
struct Placer<'a, 'j> {
    admission: &'j Admission<'a>,
    job: &'j Submission<'j>,
    identity: &'j Identity,
    choice: NodeChoice,
    default_time: Option<TimeLimit>,
    partitions: &'j [&'a Partition],
    keeps_min_nodes: bool,
    placements: u64,
}

impl<'a> Admission<'a> {
    pub(super) fn behaviour(&self) -> Behaviour {
        self.cluster.map_or(Behaviour::LATEST, |cluster| cluster.behaviour)
    }

    /// The books learn of a new account within seconds. Until then it has no budget of its own, so its parent stands for it.
    #[cold]
    fn nearest_known_parent(&self, job: &Submission<'_>, account: &str) -> AccountId {
        let (accounts, above) = (&self.policy().accounts, self.directory.ancestors(job, account));
        let known = above.iter().find(|name| *name != ROOT_ACCOUNT && accounts.is_listed(name));
        let parent = known.map_or(AccountId::UNLISTED, |name| accounts.id(name));
        // A default grant is not shared with children.
        if accounts.get(parent).has_default_grants { AccountId::UNLISTED } else { parent }
    }

    #[inline(never)]
    fn has_qos_that_lifts_max_nodes(&self) -> bool {
        self.cluster.is_some_and(|cluster| cluster.qos.iter().any(|qos| qos.lifts_max_nodes))
    }

    /// Without a cluster, every partition exists, and is as its tariff assumes.
    fn partition(&self, name: &str) -> Option<&'a Partition> {
        match self.cluster {
            Some(cluster) => cluster.partition(name),
            None => Some(self.policy().tariffs.partition(name).map_or(&*BOUNDLESS, |tariff| &tariff.assumed)),
        }
    }

    /// The job's partitions. If it names none, it has its reservation's or the default one, which may be unnamed.
    fn partition_names<'j>(&self, job: &'j Submission<'_>) -> SmallVec<[&'j str; 4]>
    where
        'a: 'j,
    {
        let mut names = distinct(job.text(Text::Partition), MOST_PARTITIONS);
        if names.is_empty() {
            let reservation = job[Text::Reservation].as_deref().and_then(|name| self.cluster?.reservation(name));
            let reserved = reservation.and_then(|reservation| reservation.partition.as_ref());
            names.push(reserved.or(self.policy().tariffs.default_partition(self.cluster)).map_or("", Name::as_str));
        }
        names
    }

    fn terms(&self, tariff: &Tariff, facts: &Facts<'_>) -> Terms {
        let mut terms = Terms::new(&self.policy().tariffs, tariff, facts);
        if let Some(names) = facts.job[Text::Reservation].as_deref()
            && !terms.free
            && self.is_paid_by(names, facts.account)
        {
            terms.leave_to_reservation(names);
        }
        terms
    }

    /// Whether a job is certain to run inside a reservation that pays for it, whichever of a list it gets.
    #[inline(never)]
    fn is_paid_by(&self, reservations: &str, account: &str) -> bool {
        let booking = |name| paying_booking(self.policy(), self.cluster?, name, account);
        reservations
            .split(',')
            .all(|name| booking(name).is_some_and(|booking| booking.keeps_queued_jobs(self.now.time)))
    }

    /// What a tariff sees of the job.
    fn facts<'f>(&self, job: &'f Submission<'f>, who: &'f Identity, placement: &'f Placement<'_>) -> Facts<'f>
    where
        'a: 'f,
    {
        let policy = self.policy();
        let mut facts = Facts {
            job,
            account: &who.account,
            user: &who.user,
            partition: &placement.name,
            qos: &placement.qos,
            resources: &placement.sizing.resources,
            tasks: placement.sizing.tasks,
            time_limit: placement.time.limit,
            preemptible: policy.needs.qos
                && self.cluster.is_some_and(|cluster| cluster.is_preemptible(&placement.name, &placement.qos)),
            billing: Billing::Weighted(placement.partition.and_then(|found| found.billing_weights.as_ref())),
            usage_factor: placement.usage_factor,
            time: self.now.time,
            calendar: &policy.calendar,
            is_update: false,
            by_root: false,
            funds: Funds::default(),
            groups: None,
            outcome: None,
        };
        if let Some(past_job) = self.past_job {
            past_job.fill_in(&mut facts);
        }
        facts
    }
}

impl<'a> Placer<'a, '_> {
    fn place(&self, name: &str, qos: Option<&Qos>) -> Placement<'a> {
        let Self { admission, job, identity, .. } = *self;
        let (policy, partition) = (admission.policy(), admission.partition(name));
        let limits = partition.unwrap_or_else(|| &BOUNDLESS);
        let mut placement = Placement {
            name: name.into(),
            qos: qos.map_or(&identity.qos, |qos| &qos.name).clone(),
            usage_factor: qos.and_then(|qos| qos.usage_factor).unwrap_or(1.0),
            partition,
            sizing: Sizing::default(),
            for_rules: None,
            time: Time::of(job, self.default_time, limits, qos),
        };
        let assumed = || policy.tariffs.partition(name).map_or(&[][..], |tariff| &tariff.assumed.shapes);
        let context = SizingContext {
            partition: limits,
            shapes: if limits.shapes.is_empty() { assumed() } else { &limits.shapes },
            behaviour: admission.behaviour(),
            choice: &self.choice,
            list: self.partitions,
            lifts_min_nodes: qos.is_some_and(|qos| qos.lifts_min_nodes),
            lifts_max_nodes: qos.is_some_and(|qos| qos.lifts_max_nodes),
            keeps_min_nodes: self.keeps_min_nodes,
            placements: self.placements,
        };
        let hourly_price = |resources: &Resources| {
            let Some(tariff) = policy.tariffs.partition(name) else { return 0 };
            let tasks = job[Count::Tasks].unwrap_or(resources.nodes);
            let facts = Facts { resources, tasks, ..admission.facts(job, identity, &placement) };
            Terms::new(&policy.tariffs, tariff, &facts).accrued(3600).0
        };
        placement.sizing = Sizing::of(job, &context, &hourly_price);
        if !policy.rules.is_empty() {
            placement.for_rules = placement.sizing.for_rules(job).map(Box::new);
        }
        placement
    }
}

impl<'a> Request<'a> {
    pub fn new(admission: &Admission<'a>, job: &Submission<'_>, with_rights: bool) -> Self {
        let policy = admission.policy();
        let mut identity = Identity {
            account: folded(job.text(Text::Account)),
            user: job.text(Text::User).into(),
            qos: folded(job.text(Text::Qos)),
            begin_day: admission.begin_day(job),
            ..Identity::default()
        };
        let names = admission.partition_names(job);
        let partitions: SmallVec<[&Partition; 4]> = names.iter().filter_map(|name| admission.partition(name)).collect();
        let lacks_time = job[Count::TimeLimit].is_none() && !job.flag(Count::Submitted);
        let mut default_time = time_limit::sure_default(&partitions).filter(|_| lacks_time);
        let needs_rights = with_rights
            || (policy.needs.user && identity.user.is_empty())
            || (policy.needs.qos && identity.qos.is_empty())
            || policy.needs.usage_factor
            || identity.qos.contains(',')
            || (job[Count::TimeLimit].is_none() && default_time.is_none())
            || job[Count::TimeMin].is_some()
            || job[Count::MaxNodes] > job[Count::MinNodes]
            || partitions.iter().any(|partition| partition.min_nodes > 1)
            || (partitions.iter().any(|partition| partition.max_nodes.is_some())
                && admission.has_qos_that_lifts_max_nodes())
            || admission.cluster.is_some_and(|cluster| !cluster.enforces_associations);
        if !needs_rights && identity.account.is_empty() {
            identity.account = admission.directory.default_account(job).unwrap_or_default();
        }
        let rights =
            (needs_rights || identity.account.is_empty()).then(|| Rights::look_up(admission, job, &mut identity));
        identity.id = policy.accounts.id(&identity.account);
        identity.mode = policy.accounts.get(identity.id).mode;
        if identity.id == AccountId::UNLISTED && policy.slurm.accounts {
            identity.id = admission.nearest_known_parent(job, &identity.account);
            identity.is_new_account = identity.id != AccountId::UNLISTED;
        }

        if let Some(rights) = rights.as_deref().filter(|_| lacks_time) {
            default_time = time_limit::default_at_submission(&partitions, rights, admission.behaviour());
        }
        let keeps_min_nodes = rights.as_deref().and_then(Rights::first_qos).is_some_and(|qos| qos.lifts_min_nodes)
            && admission.behaviour().always_lifts_min_nodes;
        let choice = NodeChoice::of(job, admission.cluster);
        let all_qos = rights.as_deref().map_or(&[][..], |rights| &rights.qos);
        let placer = Placer {
            admission,
            job,
            identity: &identity,
            choice,
            default_time,
            partitions: &partitions,
            keeps_min_nodes,
            placements: (names.len() * all_qos.len().max(1)) as u64,
        };
        let mut placements = SmallVec::new();
        for name in names {
            for at in 0..all_qos.len().max(1) {
                placements.push(placer.place(name, all_qos.get(at)));
            }
        }
        Self { identity, rights, placements }
    }

    /// What a rule sees of the job.
    pub fn facts<'f>(
        &'f self,
        admission: &Admission<'f>,
        job: &'f Submission<'f>,
        placement: &'f Placement<'_>,
        occasion: Occasion<'_>,
    ) -> Facts<'f> {
        let (needs, priced) = (admission.policy().needs, admission.facts(job, &self.identity, placement));
        Facts {
            // Slurm bills the type of a GPU, even if a rule does not see it.
            billing: match placement.for_rules {
                Some(_) if needs.billing => {
                    Billing::Known(priced.billing.of(priced.resources, job.text(Text::Licenses)))
                }
                _ => priced.billing,
            },
            resources: placement.for_rules.as_deref().unwrap_or(&placement.sizing.resources),
            is_update: occasion.update.is_some(),
            by_root: occasion.by_root,
            funds: if needs.books || needs.cost { self.funds(admission, placement, &priced) } else { Funds::default() },
            ..priced
        }
    }

    #[inline(never)]
    fn funds(&self, admission: &Admission<'_>, placement: &Placement<'_>, priced: &Facts<'_>) -> Funds {
        let Policy { needs, tariffs, .. } = admission.policy();
        let cost = |tariff| {
            let terms = admission.terms(tariff, priced);
            match placement.time.limit.seconds() {
                None if terms.accrued(3600) > Amount::ZERO => UNLIMITED,
                seconds => terms.charge(seconds.unwrap_or(0)).times(priced.job.array_tasks()).units(),
            }
        };
        Funds {
            cost: tariffs.partition(&placement.name).filter(|_| needs.cost).map_or(0.0, cost),
            ..if needs.books { funds::summary(admission, &self.identity, &placement.name) } else { Funds::default() }
        }
    }

    /// Makes an offer of each placement that has a price, even if another has none. The offers take the placements'
    /// totals, so a request is priced only once.
    pub fn price(
        &mut self,
        admission: &Admission<'_>,
        job: &Submission<'_>,
        offers: &mut SmallVec<[Offer; 1]>,
    ) -> Result<(), Box<Refusal>> {
        let tariffs = &admission.policy().tariffs;
        let mut refusal = None;
        for placement in &mut self.placements {
            let (partition, time_limit) = (placement.name.clone(), placement.time.limit);
            let Some(tariff) = tariffs.partition(&partition) else {
                refusal.get_or_insert_with(|| Box::new(Refusal::NoTariff { partition }));
                continue;
            };
            let terms = admission.terms(tariff, &admission.facts(job, &self.identity, placement));
            let array_tasks = job.array_tasks();
            let cost = terms.charge(time_limit.seconds().unwrap_or(0)).times(array_tasks);
            if time_limit == TimeLimit::Unlimited
                && terms.accrued(3600) > Amount::ZERO
                && self.identity.is_enforced(admission, &terms.pool)
            {
                refusal.get_or_insert_with(|| Box::new(Refusal::NoTimeLimit { partition: partition.clone() }));
            }
            let resources = std::mem::take(&mut placement.sizing.resources);
            let fixed_site_factor = tariffs.fixed_site_factor(tariff, &placement.qos);
            offers.push(Offer { partition, resources, time_limit, array_tasks, terms, cost, fixed_site_factor });
        }
        refusal.map_or(Ok(()), Err)
    }
}
