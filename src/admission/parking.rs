//! Which queued jobs may start. Admission alone cannot say: a requeue skips it, and a job can outlive its grant.

use std::num::NonZeroU32;

use foldhash::HashMap;
use jiff::civil::Date;
use smallvec::SmallVec;

use super::budget_copies::{BudgetCopies, BudgetCopy, PayerLimits};
use super::funds::affords;
use super::park::Park;
use crate::billing::Amount;
use crate::books::{Books, Direction, HoldKey};
use crate::job::{Name, TimeLimit, UnixTime};
use crate::policy::{Per, Throttle};

/// A job's place in the order in which funds are shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn(u32);

impl Turn {
    /// Nothing can keep such a job from running any more.
    pub const UNSTOPPABLE: Self = Self(0);
    /// Slurm gives a requeued job a new time of submission. But it has had its turn, and later jobs may depend on it.
    pub const REQUEUED: Self = Self(1);

    pub fn submitted_at(time: UnixTime) -> Self {
        Self(u32::try_from(time).unwrap_or(u32::MAX))
    }

    pub fn time_of_submission(self) -> Option<UnixTime> {
        (self > Self::REQUEUED).then_some(self.0.into())
    }
}

/// What a job costs in one pool. It is kept small, since each queued job has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// A place in the list of payers that the [`ParkingPlan`] is made from.
    payer: u32,
    milliseconds: i64,
}

impl Cost {
    /// No job costs more than [`Amount::MOST`], which fits 64 bits.
    pub fn new(payer: usize, amount: Amount) -> Self {
        Self { payer: payer as u32, milliseconds: amount.0 as i64 }
    }

    pub fn payer(self) -> usize {
        self.payer as usize
    }

    pub fn amount(self) -> Amount {
        Amount(self.milliseconds.into())
    }
}

/// What parking needs to know of a pending job.
#[derive(Clone, Debug)]
pub struct QueuedJob {
    pub id: u32,
    pub turn: Turn,
    /// The first component, if the job is a part of a heterogeneous job.
    pub leader: Option<NonZeroU32>,
    pub nodes: u32,
    /// The time limit that its costs are for.
    pub minutes: u32,
    /// A shorter limit than this would cost no less, because of the tariff's minimums.
    pub least_charged_minutes: u32,
    /// The list is never empty. A free job costs nothing, in a pool with an empty name.
    pub costs: SmallVec<[Cost; 1]>,
    /// Its costs are among the books' holds.
    pub is_funded: bool,
    /// Its owner, an admin or Slurm holds it.
    pub has_slurm_hold: bool,
    /// It has its nodes already, or an operator has let it start whatever its funds are.
    pub is_unstoppable: bool,
}

impl QueuedJob {
    /// Any of the job's payers has its account and its user.
    pub fn first_payer(&self) -> usize {
        self.costs[0].payer()
    }

    fn whole_job(&self) -> u32 {
        self.leader.map_or(self.id, NonZeroU32::get)
    }
}

/// The names that throttles count by.
struct Owner {
    user: Name,
    account: Name,
}

#[derive(Default)]
struct QueuedSoFar {
    jobs: u64,
    nodes: u64,
}

/// A copy of what parking needs from the books, so that the jobs can be sorted and funded without locking them.
pub struct ParkingPlan {
    budgets: BudgetCopies,
    /// These two lists have an entry for each payer.
    payer_limits: Vec<PayerLimits>,
    owners: Vec<Owner>,
    /// Each has its place in the policy. Those of users come first.
    throttles: Vec<(usize, Throttle)>,
    /// The key is a throttle's place in the policy, and a user or an account.
    queued: HashMap<(usize, Name), QueuedSoFar>,
    funds_known: bool,
}

impl ParkingPlan {
    pub fn new<'a>(books: &Books, payers: impl Iterator<Item = &'a HoldKey>, today: Date, funds_known: bool) -> Self {
        let policy = books.policy();
        let (mut budgets, mut payer_limits, mut owners) = (BudgetCopies::default(), Vec::new(), Vec::new());
        for HoldKey { payer, later_day } in payers {
            payer_limits.push(budgets.limits_of(books, payer, *later_day, today));
            owners.push(Owner { user: payer.user.clone(), account: policy.accounts.canonical(&payer.account).into() });
        }
        let mut throttles: Vec<(usize, Throttle)> = policy.throttles.iter().copied().enumerate().collect();
        throttles.sort_by_key(|(_, throttle)| throttle.per != Per::User);
        Self { budgets, payer_limits, owners, throttles, queued: HashMap::default(), funds_known }
    }

    /// The jobs that may have to be parked or released. The rest of a long queue need not be copied or sorted.
    /// Each job comes with whether it is parked.
    pub fn candidates<'a>(&self, jobs: impl Iterator<Item = (&'a QueuedJob, bool)> + Clone) -> Vec<QueuedJob> {
        // A budget is tight if it may not pay for all of its jobs, so that their order matters.
        let mut is_tight: Vec<bool> = self.budgets.list.iter().map(|budget| budget.held >= budget.unspent).collect();
        for cost in jobs.clone().filter(|(job, _)| !job.is_funded).flat_map(|(job, _)| &job.costs) {
            for budget in &self.payer_limits[cost.payer()].budgets {
                is_tight[*budget] = true;
            }
        }
        let may_park = |limits: &PayerLimits| {
            !self.throttles.is_empty()
                || limits.closed.is_some()
                || limits.budgets.iter().any(|budget| is_tight[*budget])
        };
        let may_park: Vec<bool> = self.payer_limits.iter().map(may_park).collect();
        let is_candidate = |(job, is_parked): &(&QueuedJob, bool)| {
            !job.is_funded || *is_parked || job.leader.is_some() || job.costs.iter().any(|cost| may_park[cost.payer()])
        };
        jobs.filter(is_candidate).map(|(job, _)| job.clone()).collect()
    }

    /// Funds the jobs in turn, and passes over those that do not fit. It sorts `jobs` to match the result.
    pub fn decide(mut self, jobs: &mut [QueuedJob]) -> Vec<Option<Park>> {
        // Components start together or not at all, though their times of submission may differ by a second.
        let is_one_job = |one: &QueuedJob, other: &QueuedJob| one.whole_job() == other.whole_job();
        jobs.sort_unstable_by_key(|job| (job.whole_job(), job.id));
        for components in jobs.chunk_by_mut(is_one_job) {
            let turn = components[0].turn;
            for component in components {
                component.turn = turn;
            }
        }
        jobs.sort_unstable_by_key(|job| (job.turn, job.whole_job(), job.id));
        for job in jobs.iter().filter(|job| job.is_funded) {
            self.hold(job, Direction::Out);
        }
        let mut parks = Vec::with_capacity(jobs.len());
        for components in jobs.chunk_by(is_one_job) {
            let park = self.fund(components).or_else(|| self.throttle(components));
            parks.extend(components.iter().map(|job| park.filter(|_| !job.is_unstoppable)));
        }
        parks
    }

    fn hold(&mut self, job: &QueuedJob, direction: Direction) {
        for cost in &job.costs {
            self.budgets.hold(&self.payer_limits[cost.payer()], direction.signed(cost.amount()));
        }
    }

    fn is_exempt(&self, job: &QueuedJob) -> bool {
        job.is_unstoppable || self.payer_limits[job.first_payer()].is_in_shadow
    }

    /// Holds the costs of all of a job's components, or of none.
    fn fund(&mut self, components: &[QueuedJob]) -> Option<Park> {
        for (index, job) in components.iter().enumerate() {
            if !self.is_exempt(job)
                && let Some(park) = self.obstacle(job)
            {
                for earlier in &components[..index] {
                    self.hold(earlier, Direction::Out);
                }
                return Some(park);
            }
            self.hold(job, Direction::In);
        }
        None
    }

    /// Each budget that the job draws on, with what the job costs there.
    fn demands<'a>(&'a self, job: &'a QueuedJob) -> impl Iterator<Item = (&'a BudgetCopy, Amount)> {
        let budgets = |cost: &'a Cost| {
            self.budgets.binding(&self.payer_limits[cost.payer()]).map(|budget| (budget, cost.amount()))
        };
        job.costs.iter().flat_map(budgets)
    }

    fn obstacle(&self, job: &QueuedJob) -> Option<Park> {
        // A ledger that cannot be read may have a grant that the policy lacks.
        let is_certain = |closed: &Park| self.funds_known || *closed != Park::NoGrant || !job.is_funded;
        if let Some(closed) =
            job.costs.iter().filter_map(|cost| self.payer_limits[cost.payer()].closed).find(is_certain)
        {
            return Some(closed);
        }
        if !self.funds_known {
            // While the ledger is unreadable, no job is parked or released for funds.
            return self.demands(job).find(|_| !job.is_funded).map(|(budget, _)| Park::Unfunded(budget.limit));
        }
        let (short, _) = self.demands(job).find(|(budget, cost)| !affords(budget.unspent, budget.held, *cost))?;
        Some(match self.demands(job).find(|(budget, cost)| *cost > budget.unspent.max(Amount::ZERO)) {
            Some((budget, cost)) => Park::TooDear { limit: budget.limit, cost, fitting_time: self.fitting_time(job) },
            None => Park::Unfunded(short.limit),
        })
    }

    fn fitting_time(&self, job: &QueuedJob) -> Option<TimeLimit> {
        let affordable = |(budget, cost): (&BudgetCopy, Amount)| {
            (budget.unspent - budget.held).0.saturating_mul(job.minutes.into()).checked_div(cost.0)
        };
        let minutes = u64::try_from(self.demands(job).filter_map(affordable).min()?).ok()?;
        (minutes >= job.least_charged_minutes.max(1).into()).then_some(TimeLimit::Minutes(minutes))
    }

    /// Throttled jobs count too, so that no job overtakes an earlier one of the same owner. But a job that its user's
    /// throttle stops does not count for its account, or one user could keep the other members out.
    fn throttle(&mut self, components: &[QueuedJob]) -> Option<Park> {
        if components.iter().any(|job| job.has_slurm_hold || self.is_exempt(job)) {
            return None;
        }
        let owner = &self.owners[components[0].first_payer()];
        let nodes: u64 = components.iter().map(|job| u64::from(job.nodes)).sum();
        for &(index, throttle) in &self.throttles {
            let name = if throttle.per == Per::User { &owner.user } else { &owner.account };
            let queued = self.queued.entry((index, name.clone())).or_default();
            queued.jobs += 1;
            queued.nodes += nodes;
            // The first job always passes, or one with more nodes than the limit would wait for ever.
            if throttle.queued_jobs.is_some_and(|most| queued.jobs > most.get())
                || throttle.queued_nodes.is_some_and(|most| queued.jobs > 1 && queued.nodes > most.get())
            {
                return Some(Park::Throttled(index));
            }
        }
        None
    }
}

/// A plan leaves out the claims, since a claim may stand for no job. But a job that was just accepted may start at
/// once, so a parked job must not be given the same funds. This says whether claims leave too little for `cost`.
pub fn shortage_beside_claims(books: &Books, key: &HoldKey, cost: Amount, today: Date) -> Option<Park> {
    let mut budgets = BudgetCopies::default();
    let limits = budgets.limits_of(books, &key.payer, key.later_day, today);
    let is_short = |budget: &&BudgetCopy| {
        budget.claimed > Amount::ZERO && !affords(budget.unspent, budget.held + budget.claimed, cost)
    };
    budgets.binding(&limits).find(is_short).filter(|_| !limits.is_in_shadow).map(|budget| Park::Unfunded(budget.limit))
}

#[cfg(test)]
mod tests;
