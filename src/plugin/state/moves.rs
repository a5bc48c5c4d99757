//! Which queued jobs `[exhausted]` moves, and which it moves back. A job is due to be moved for just as long as its
//! account is exhausted, so no order among the jobs is needed.

use foldhash::HashMap;

use super::PluginState;
use crate::admission::park::Park;
use crate::admission::{Demand, JobMove, Occasion, Review, is_exhausted};
use crate::billing::Amount;
use crate::books::HoldKey;
use crate::calendar::Moment;
use crate::job::UnixTime;
use crate::plugin::call::Call;
use crate::plugin::controller::{Phase, Reading, SlurmHold, Thread};
use crate::plugin::orders::Order;
use crate::policy::Mode;

/// Slurm refuses any update while it is sending a job to accounting, so the first retry comes soon.
const FIRST_PAUSE_SECONDS: u64 = 2;
const LONGEST_PAUSE_SECONDS: u64 = 600;
/// Slurm serves far fewer requests than this at once.
const MOST_THREADS: usize = 4096;

#[derive(Default)]
pub struct Moves {
    /// The job that Slurm is moving at bursar's request.
    under_way: Option<u32>,
    /// Each job that could not be moved, with the time of that try and the pause before the next.
    failed: HashMap<u32, (UnixTime, u64)>,
    /// What the components of each thread's latest request cost before any move.
    components: HashMap<Thread, Vec<(HoldKey, Amount)>>,
}

impl Moves {
    pub fn forget(&mut self, id: u32) {
        self.failed.remove(&id);
    }

    fn is_pausing(&self, id: u32, now: UnixTime) -> bool {
        self.failed.get(&id).is_some_and(|(tried, pause)| now.abs_diff(*tried) < *pause)
    }
}

pub struct PlannedMove {
    /// These are carried out before the move.
    pub orders: Vec<Order>,
    pub change: JobMove,
    pub is_back: bool,
}

impl PluginState {
    /// Notes what a new job costs, since it may be one component of several. It returns the costs of the earlier ones.
    #[inline(never)]
    pub fn add_component(&mut self, review: &Review, call: &Call) -> Vec<(HoldKey, Amount)> {
        let (policy, today, all) = (self.books.policy(), self.today.first.day, &mut self.moves.components);
        if all.len() >= MOST_THREADS && !call.is_later_component {
            all.clear();
        }
        let costs = all.entry(call.request.thread).or_default();
        if !call.is_later_component {
            costs.clear();
        }
        let earlier = costs.clone();
        costs.extend(review.paid_offers().map(|offer| (review.hold_key(offer, policy, today), offer.cost)));
        earlier
    }

    /// Whether a pending job is to be moved, or if it has been, moved back.
    pub(super) fn is_move_due(&self, id: u32, now: Moment) -> bool {
        let Some(job) = self.jobs.pending(id).filter(|job| self.funds_known && !job.is_unstoppable()) else {
            return false;
        };
        let (books, policy) = (&self.books, self.policy());
        let demands = || {
            self.jobs.costs_without_move(id).map(|(key, own)| {
                // The components of a heterogeneous job start together, so the account must be able to pay for them all.
                let others = self.jobs.other_components(id).flat_map(|other| self.jobs.costs_without_move(other));
                let cost = own + others.filter(|(other, _)| *other == key).map(|(_, cost)| cost).sum();
                Demand { spender: books.spender(&key.payer), later_day: key.later_day, cost }
            })
        };
        let belongs_moved = policy.exhausted.is_some()
            && demands().all(|demand| policy.accounts.get(demand.spender.id).mode != Mode::Shadow)
            && is_exhausted(books, now.day, demands());
        belongs_moved != job.is_moved() && !self.moves.is_pausing(id, now.time)
    }

    /// The jobs for which [`Self::is_move_due`] may be true. Without a new plan, only a failed move can become due.
    pub fn move_candidates(&mut self, has_planned: bool) -> Vec<u32> {
        self.moves.failed.retain(|id, _| self.jobs.pending(*id).is_some());
        if !has_planned {
            return self.moves.failed.keys().copied().collect();
        }
        let mut ids: Vec<u32> = self.jobs.moved_jobs().collect();
        if self.policy().exhausted.is_some() {
            ids.extend(self.jobs.moved_jobs().flat_map(|id| self.jobs.other_components(id)));
            ids.extend(self.jobs.jobs_short_of_funds());
        }
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub fn needs_move(&mut self, id: u32, now: UnixTime) -> bool {
        let now = self.moment(now);
        self.is_move_due(id, now)
    }

    /// Reads the job again, and decides on its move. [`Self::end_move`] must follow under the same lock of Slurm's.
    pub fn begin_move(&mut self, slurm: &dyn Reading, id: u32) -> Option<PlannedMove> {
        self.read_job(slurm, id);
        let now = self.moment(slurm.now());
        if !self.is_move_due(id, now) {
            return None;
        }
        let planned = self.plan_move(slurm, id, now);
        match planned {
            Some(_) => self.moves.under_way = Some(id),
            None => _ = self.moves.failed.insert(id, (now.time, LONGEST_PAUSE_SECONDS)),
        }
        planned
    }

    fn plan_move(&self, slurm: &dyn Reading, id: u32, now: Moment) -> Option<PlannedMove> {
        let record = slurm.job_with_extras(id, self.policy().needs.extras)?;
        if record.phase != Phase::Pending || record.is_from_crontab {
            return None;
        }
        let (admission, job) = (self.admission(slurm, now), self.queued_job(&record));
        let (mut planned, review) = match record.noted_move().filter(|moved| moved.is_in_force(&job)) {
            Some(moved) => {
                let review = admission.appraise(&moved.undone(&job));
                (PlannedMove { orders: Vec::new(), change: moved.reversed(), is_back: true }, review)
            }
            None => {
                let moved = admission.find_move(&job, Occasion::default(), &admission.appraise(&job)).ok()??;
                let orders = vec![Order::NoteMove(Some(moved.change.clone()))];
                (PlannedMove { orders, change: moved.change, is_back: false }, moved.review)
            }
        };
        // The job must not start in its new place before a plan has given it funds there.
        if record.hold == SlurmHold::None && admission.obstacle(&review).is_some() {
            planned.orders.push(Order::Park(Park::reason_before_plan(&review.identity.account)));
        }
        Some(planned)
    }

    pub fn is_being_moved(&self, id: u32) -> bool {
        self.moves.under_way == Some(id)
    }

    /// Says whether Slurm has made the move.
    pub fn end_move(&mut self, slurm: &dyn Reading, id: u32, planned: &PlannedMove) -> bool {
        self.moves.under_way = None;
        self.read_job(slurm, id);
        let is_done = self.jobs.pending(id).is_some_and(|job| job.is_moved() != planned.is_back);
        if is_done {
            self.moves.forget(id);
        } else {
            let pause = self.moves.failed.get(&id).map_or(FIRST_PAUSE_SECONDS, |(_, pause)| 2 * pause);
            self.moves.failed.insert(id, (slurm.now(), pause.min(LONGEST_PAUSE_SECONDS)));
        }
        is_done
    }
}
