//! Pending jobs: what they hold, whether they are parked, and what Slurm has to be told about them.

use jiff::civil::Date;
use smallvec::SmallVec;

use super::{HeldFunds, JobState, JobTable, user_of};
use crate::admission::park::{PREFIX, Park};
use crate::admission::parking::{Cost, ParkingPlan, QueuedJob, Turn};
use crate::admission::{Offer, Review};
use crate::billing::{Amount, Payer};
use crate::books::Books;
use crate::job::{Count, Name};
use crate::plugin::controller::{JobRecord, Phase, SlurmHold};
use crate::plugin::note::Note;
use crate::plugin::orders::Order;
use crate::policy::Policy;

#[derive(Clone)]
pub struct PendingJob {
    queued: QueuedJob,
    /// Few jobs have one, so it is kept out of line.
    detail: Option<Box<Detail>>,
    array_tasks: u32,
    uid: u32,
    hold: SlurmHold,
    is_free: bool,
    is_from_crontab: bool,
    /// The job's record shows `park` as it should.
    is_park_shown: bool,
    /// The job's record has a note that no longer applies.
    has_stale_note: bool,
}

#[derive(Clone)]
enum Detail {
    /// The latest plan keeps the job from starting.
    Park(Park),
    /// The job's nodes are booting, and this was held for it when it got them.
    Booting(HeldFunds),
}

enum Need {
    Park(Park),
    Release,
    RemoveNote,
}

impl PendingJob {
    pub fn park(&self) -> Option<Park> {
        if let Some(Detail::Park(park)) = self.detail.as_deref() { Some(*park) } else { None }
    }

    pub(super) fn held_before_boot(&self) -> Option<&HeldFunds> {
        if let Some(Detail::Booting(held)) = self.detail.as_deref() { Some(held) } else { None }
    }

    fn set_park(&mut self, park: Option<Park>) {
        if self.held_before_boot().is_none() {
            self.detail = park.map(Detail::Park).map(Box::new);
        }
    }

    pub fn array_tasks(&self) -> u32 {
        self.array_tasks
    }

    pub fn is_funded(&self) -> bool {
        self.queued.is_funded
    }

    pub fn is_unstoppable(&self) -> bool {
        self.queued.is_unstoppable
    }

    pub(super) fn hold(&self) -> SlurmHold {
        self.hold
    }

    pub(super) fn queued(&self) -> &QueuedJob {
        &self.queued
    }

    pub(super) fn held_costs(&self) -> &[Cost] {
        if self.queued.is_funded && !self.is_free { &self.queued.costs } else { &[] }
    }

    pub(super) fn crontab_owner(&self) -> Option<u32> {
        self.is_from_crontab.then_some(self.uid)
    }

    fn need(&self) -> Option<Need> {
        match (self.park(), self.hold) {
            (Some(park), SlurmHold::None) => Some(Need::Park(park)),
            (Some(park), SlurmHold::Parked) if !self.is_park_shown => Some(Need::Park(park)),
            // A parked job that no plan has decided on yet is not funded.
            (None, SlurmHold::Parked) if self.queued.is_funded => Some(Need::Release),
            _ if self.has_stale_note => Some(Need::RemoveNote),
            _ => None,
        }
    }

    pub(super) fn has_order(&self) -> bool {
        self.need().is_some()
    }

    pub fn order(&self, policy: &Policy) -> Option<Order> {
        Some(match self.need()? {
            Need::Park(park) => Order::Park(park.reason(policy)),
            Need::Release => Order::Release(None),
            Need::RemoveNote => Order::SetNote(None),
        })
    }
}

fn within_32_bits(count: u64) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

/// Below this limit the tariff's minimums keep the cost from falling any further.
fn least_charged_minutes(offer: &Offer) -> u32 {
    let (least, per_minute) = (offer.terms.charge(0).0, offer.terms.accrued(60).0.max(1));
    u32::try_from((least + per_minute - 1) / per_minute).unwrap_or(u32::MAX)
}

impl JobTable {
    /// The state that a queued job's record gives it. What the latest plan decided stays until the next plan.
    pub(super) fn new_pending(
        &mut self,
        policy: &Policy,
        record: &JobRecord<'_>,
        review: &Review,
        held: Option<HeldFunds>,
    ) -> PendingJob {
        let account = &review.identity.account;
        let mut cost_in = |pool: Name, amount: Amount| {
            Cost::new(self.sums.place_of(Payer { account: account.clone(), pool, user: user_of(record) }), amount)
        };
        let mut costs: SmallVec<[Cost; 1]> =
            review.paid_offers().map(|offer| cost_in(offer.terms.pool.clone(), offer.cost)).collect();
        let is_free = costs.is_empty();
        if is_free {
            costs.push(cost_in(Name::default(), Amount::ZERO));
        }
        let dearest = review.dearest();
        let cost = dearest.map_or(Amount::ZERO, |offer| offer.cost);
        let is_overridden = record.note.as_ref().is_some_and(|note| note.overrides(cost, record.restarts, account));
        let is_booting = record.phase == Phase::Booting;
        let is_unstoppable = is_booting || is_overridden;
        let hold = record.hold;
        let has_slurm_hold = matches!(hold, SlurmHold::User | SlurmHold::Admin);
        let turn = match record.is_requeued() {
            _ if is_unstoppable => Turn::UNSTOPPABLE,
            true if !has_slurm_hold => Turn::REQUEUED,
            _ => Turn::submitted_at(record.submitted),
        };
        let earlier = self.pending(record.id());
        let park = earlier.and_then(PendingJob::park).filter(|_| !is_unstoppable);
        // If a hook or an earlier controller has parked the job, no plan has given it funds.
        let is_newly_parked = hold == SlurmHold::Parked && park.is_none() && earlier.is_none_or(|job| job.hold != hold);
        let queued = QueuedJob {
            id: record.id(),
            turn,
            leader: record.leader,
            nodes: dearest.map_or(1, |offer| within_32_bits(offer.resources.nodes)),
            minutes: dearest.map_or(0, |offer| within_32_bits(offer.time_limit.minutes())),
            least_charged_minutes: review.paid_offers().map(least_charged_minutes).max().unwrap_or(0),
            costs,
            is_funded: is_unstoppable || (!is_newly_parked && earlier.is_none_or(PendingJob::is_funded)),
            has_slurm_hold,
            is_unstoppable,
        };
        let is_reason = |park: Park| record.reason.strip_prefix(PREFIX) == Some(&park.reason(policy));
        PendingJob {
            queued,
            detail: held.map(Detail::Booting).or(park.map(Detail::Park)).map(Box::new),
            array_tasks: record.digest.array_tasks,
            uid: within_32_bits(record.job[Count::Uid].unwrap_or(0)),
            hold,
            is_free,
            is_from_crontab: record.is_from_crontab,
            is_park_shown: record.is_fully_parked && park.is_some_and(is_reason),
            has_stale_note: match record.note {
                _ if is_booting => false,
                Some(Note::Parked { .. }) => hold != SlurmHold::Parked,
                Some(Note::Overridden { .. }) => !is_overridden,
                Some(Note::Trimmed { .. }) => true,
                None => false,
            },
        }
    }

    pub fn pending(&self, id: u32) -> Option<&PendingJob> {
        if let JobState::Pending(job) = &self.jobs.get(&id)?.state { Some(job) } else { None }
    }

    /// Each pending job, with whether it is parked or due to be.
    pub fn queued(&self) -> impl Iterator<Item = (&QueuedJob, bool)> + Clone {
        self.jobs.values().filter_map(|job| match &job.state {
            JobState::Pending(job) => Some((&job.queued, job.park().is_some() || job.hold == SlurmHold::Parked)),
            _ => None,
        })
    }

    /// What a pending job costs each of its payers.
    pub fn costs(&self, id: u32) -> impl Iterator<Item = (&Payer, Amount)> {
        let costs = self.pending(id).into_iter().flat_map(|job| &job.queued.costs);
        costs.map(|cost| (self.sums.payer(cost.payer()), cost.amount()))
    }

    /// The part of a pending job's costs that is held.
    pub fn funded_costs(&self, id: u32) -> impl Iterator<Item = (&Payer, Amount)> {
        let costs = self.pending(id).into_iter().flat_map(PendingJob::held_costs);
        costs.map(|cost| (self.sums.payer(cost.payer()), cost.amount()))
    }

    pub fn crontab_jobs(&self, uid: u32) -> Vec<u32> {
        self.sums.crontab_jobs(uid)
    }

    pub fn parking_plan(&self, books: &Books, today: Date, funds_known: bool) -> ParkingPlan {
        ParkingPlan::new(books, self.sums.payers().iter().map(|holds| &holds.payer), today, funds_known)
    }

    /// Enters a plan's decision. If the job has been updated since the plan was made, the next plan decides.
    pub fn set_park(&mut self, books: &mut Books, planned: &QueuedJob, park: Option<Park>) {
        let is_funded = park.is_none_or(Park::holds_funds);
        let is_news = |job: &PendingJob| {
            job.queued.costs == planned.costs
                && job.is_unstoppable() == planned.is_unstoppable
                && (!Park::stands_for(job.park(), park) || job.is_funded() != is_funded)
        };
        if self.pending(planned.id).is_some_and(is_news) {
            self.change_pending(books, planned.id, |job| {
                job.set_park(park);
                job.queued.is_funded = is_funded;
                job.is_park_shown = false;
            });
        }
    }

    /// A park names its account by an id that only one policy knows. The next plan gives each job its park again.
    pub fn forget_parks(&mut self, books: &mut Books) {
        let parked: Vec<u32> = self.queued().filter(|(_, is_parked)| *is_parked).map(|(job, _)| job.id).collect();
        for id in parked {
            self.change_pending(books, id, |job| job.set_park(None));
        }
    }

    fn change_pending(&mut self, books: &mut Books, id: u32, change: impl FnOnce(&mut PendingJob)) {
        self.change(books, id, |job| {
            if let JobState::Pending(pending) = &mut job.state {
                change(pending);
            }
        });
    }

    pub fn with_orders(&self) -> Vec<u32> {
        let mut ids: Vec<u32> = self.sums.with_orders().iter().copied().collect();
        ids.sort_by_cached_key(|id| matches!(self.pending(*id).and_then(PendingJob::need), Some(Need::Release)));
        ids
    }
}
