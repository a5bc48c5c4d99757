//! Pending jobs: what they hold, whether they are parked, and the site factor that they have.

use jiff::civil::Date;
use smallvec::SmallVec;

use super::{Queue, State, user_of};
use crate::admission::Review;
use crate::admission::parking::{Park, Plan, Waiting};
use crate::billing::{Amount, Payer};
use crate::books::{Books, FundsHold};
use crate::job::Name;
use crate::plugin::controller::{HeldBy, JobRecord, Phase};
use crate::policy::Mode;

pub struct Pending {
    waiting: Waiting,
    /// Why it may not start, whoever holds it.
    pub park: Option<Park>,
    held_by: HeldBy,
    /// Slurm shows the reason that `park` has.
    is_explained: bool,
    site_factor: u32,
}

/// What has to be done to a job in Slurm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Park(Park),
    Release,
}

impl Pending {
    pub(super) fn owner(&self) -> usize {
        self.waiting.owner()
    }

    /// Or due to be.
    fn is_parked(&self) -> bool {
        self.park.is_some() || self.held_by == HeldBy::Bursar
    }

    pub(super) fn shown_park(&self) -> Option<Park> {
        self.park.filter(|_| self.held_by == HeldBy::Bursar)
    }

    pub(super) fn holds(&self, payers: &[(Payer, FundsHold)], is_in: bool) -> SmallVec<[(u32, FundsHold); 1]> {
        let held = self
            .waiting
            .costs
            .iter()
            .filter(|(payer, _)| self.waiting.is_funded && !payers[*payer as usize].0.pool.is_empty());
        held.map(|(payer, cost)| (*payer, FundsHold::one(Amount((*cost).into()))))
            .map(|(payer, hold)| (payer, if is_in { hold } else { -hold }))
            .collect()
    }

    fn due_factor(&self, factors: &[u32]) -> Option<u32> {
        self.waiting.costs.iter().map(|(payer, _)| factors.get(*payer as usize).copied()).min()?
    }

    fn order(&self) -> Option<Order> {
        match (self.park, self.held_by) {
            (Some(park), HeldBy::Nobody) => Some(Order::Park(park)),
            (Some(park), HeldBy::Bursar) if !self.is_explained => Some(Order::Park(park)),
            (None, HeldBy::Bursar) => Some(Order::Release),
            _ => None,
        }
    }
}

impl Queue {
    fn payer_id(&mut self, payer: Payer) -> u32 {
        *self.payer_ids.entry(payer).or_insert_with_key(|payer| {
            self.payers.push((payer.clone(), FundsHold::default()));
            self.payers.len() as u32 - 1
        })
    }

    pub(super) fn pending(
        &mut self,
        books: &Books,
        record: &JobRecord<'_>,
        review: &Review,
        earlier: Option<&Pending>,
    ) -> Pending {
        let payer = |pool: Name| Payer { account: review.identity.account.clone(), pool, user: user_of(record) };
        let mut costs: SmallVec<[(u32, i64); 1]> = review
            .paid_offers()
            .map(|offer| (self.payer_id(payer(offer.terms.pool.clone())), offer.cost.0 as i64))
            .collect();
        if costs.is_empty() {
            costs.push((self.payer_id(payer(Name::default())), 0));
        }
        let held_by = if record.phase == Phase::Booting { HeldBy::Admin } else { record.held_by };
        let park = earlier.and_then(|earlier| earlier.park);
        let is_held = matches!(held_by, HeldBy::User | HeldBy::Admin);
        let turn = match record.phase {
            // Nothing can keep it from running any more.
            Phase::Booting => -1,
            // Slurm dates a requeued job anew, but it has had its turn, and later jobs may depend on it.
            _ if record.requeued && !is_held => 0,
            _ => record.submitted,
        };
        let waiting = Waiting {
            turn,
            id: record.glimpse.id,
            leader: record.leader,
            nodes: review.dearest().map_or(1, |offer| u32::try_from(offer.resources.nodes).unwrap_or(u32::MAX)),
            costs,
            is_funded: earlier.map_or(held_by != HeldBy::Bursar, |earlier| earlier.waiting.is_funded),
            is_held,
        };
        let is_explained = park.is_some_and(|park| park.text(books.policy()) == record.reason);
        Pending { waiting, park, held_by, is_explained, site_factor: record.site_factor }
    }

    pub fn pending_job(&self, id: u32) -> Option<&Pending> {
        if let State::Pending(pending) = &self.jobs.get(&id)?.state { Some(pending) } else { None }
    }

    fn pending_jobs(&self) -> impl Iterator<Item = &Pending> + Clone {
        self.jobs
            .values()
            .filter_map(|tracked| if let State::Pending(pending) = &tracked.state { Some(pending) } else { None })
    }

    /// What a pending job costs in each pool, if `account` pays for it.
    pub fn costs_to(&self, books: &Books, id: u32, account: &str) -> Vec<(Name, Amount)> {
        let accounts = &books.policy().accounts;
        let costs = self
            .pending_job(id)
            .into_iter()
            .flat_map(|pending| &pending.waiting.costs)
            .map(|(payer, cost)| (&self.payers[*payer as usize].0, *cost));
        let same = costs.filter(|(payer, _)| accounts.canonical(&payer.account) == accounts.canonical(account));
        same.map(|(payer, cost)| (payer.pool.clone(), Amount(cost.into()))).collect()
    }

    /// What parking needs, to be worked on without the office.
    pub fn plan(&self, books: &Books, today: Date, funds_known: bool) -> (Plan, Vec<Waiting>) {
        let mut plan = Plan::new(books, self.payers.iter().map(|(payer, _)| payer), today, funds_known);
        let waiting = plan.in_doubt(self.pending_jobs().map(|pending| (&pending.waiting, pending.is_parked())));
        (plan, waiting)
    }

    /// The site factor that is due to each payer's jobs.
    pub fn factors(&self, books: &Books, today: Date) -> Vec<u32> {
        let policy = books.policy();
        let factor = |(payer, _): &(Payer, FundsHold)| match policy.accounts.id(&payer.account) {
            id if policy.accounts.get(id).mode == Mode::Shadow => 0,
            _ if payer.pool.is_empty() => policy.pacing.weight,
            id => books.site_factor(id, &payer.pool, today),
        };
        self.payers.iter().map(factor).collect()
    }

    /// Enters a plan's word on one job, and says what Slurm must be told.
    pub fn settle(&mut self, books: &mut Books, planned: &Waiting, park: Option<Park>) -> Option<Order> {
        let id = planned.id;
        let is_funded = park.is_none_or(Park::holds_funds);
        // An edit since the plan was made is for the next one.
        let pending = self.pending_job(id).filter(|pending| pending.waiting.costs == planned.costs)?;
        if pending.park == park && pending.waiting.is_funded == is_funded {
            return pending.order();
        }
        self.amend(books, id, |pending| {
            (pending.park, pending.waiting.is_funded, pending.is_explained) = (park, is_funded, false);
        });
        self.pending_job(id)?.order()
    }

    /// The jobs whose site factor is far from the one due, each with that. Running jobs move a factor with every pass,
    /// so small steps wait for Slurm's own cycle, which has the lock anyway.
    pub fn outdated_factors(&self, books: &Books, today: Date) -> Vec<(u32, u32)> {
        let (factors, weight) = (self.factors(books, today), books.policy().pacing.weight);
        let outdated = |pending: &Pending| {
            let due = pending.due_factor(&factors).filter(|due| *due != pending.site_factor)?;
            let is_marked = due.abs_diff(pending.site_factor) >= (weight / 100).max(1) || [0, weight].contains(&due);
            is_marked.then_some((pending.waiting.id, due))
        };
        let free = self.pending_jobs().filter(|pending| pending.park.is_none() && pending.held_by == HeldBy::Nobody);
        free.filter_map(outdated).collect()
    }

    fn amend(&mut self, books: &mut Books, id: u32, change: impl FnOnce(&mut Pending)) {
        let Some(mut tracked) = self.jobs.remove(&id) else { return };
        self.enter(books, id, &tracked.state, false);
        if let State::Pending(pending) = &mut tracked.state {
            change(pending);
        }
        self.enter(books, id, &tracked.state, true);
        self.jobs.insert(id, tracked);
    }

    /// Notes the site factor that a job was given.
    pub fn note_factor(&mut self, id: u32, factor: u32) {
        if let Some(State::Pending(pending)) = self.jobs.get_mut(&id).map(|tracked| &mut tracked.state) {
            pending.site_factor = factor;
        }
    }

    /// Gives each job the site factor that is due, and lists those that had another.
    pub fn update_factors(&mut self, factors: &[u32]) -> Vec<(u32, u32)> {
        let mut changed = Vec::new();
        for tracked in self.jobs.values_mut() {
            if let State::Pending(pending @ Pending { held_by: HeldBy::Nobody, .. }) = &mut tracked.state
                && let Some(due) = pending.due_factor(factors).filter(|due| *due != pending.site_factor)
            {
                pending.site_factor = due;
                changed.push((pending.waiting.id, due));
            }
        }
        // Slurm's records lie in memory much as they were made.
        changed.sort_unstable_by_key(|(id, _)| *id);
        changed
    }
}
