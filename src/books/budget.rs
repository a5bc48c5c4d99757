//! One limit on spending: an account's grants in one pool, or one user's cap on them.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::civil::Date;

use super::funds_hold::FundsHold;
use super::grant_share::{GrantShare, Payments, Sharing, pay, quota_from};
use super::pacing;
use super::standing::{Funding, Standing, Term};
use crate::billing::Amount;
use crate::job::Name;
use crate::policy::{Account, AccountId, Grant, Home, Mode, Pacing, Portion, later_funding_day, stretch};

/// The most that one user may spend of an account's grants.
#[derive(Clone)]
pub struct Cap {
    pub user: Name,
    pub limit: Portion,
}

/// A holder is packed, since each queued job has one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
struct Holder {
    amount: i64,
    job: u32,
}

/// What is reserved for existing jobs, and for those that have been accepted but whose records have not been read yet.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Holds {
    pub held: FundsHold,
    pub claimed: FundsHold,
}

impl Holds {
    fn add(&mut self, other: Self) {
        self.held += other.held;
        self.claimed += other.claimed;
    }
}

#[derive(Clone)]
pub struct Budget {
    pub account: AccountId,
    /// The account's name. Accounts that the policy does not list share one id, but not their default grants.
    pub owner: Name,
    pub mode: Mode,
    pub pool: Name,
    pub cap: Option<Box<Cap>>,
    /// The holds of what may begin today.
    holds: Holds,
    /// The holds of what begins later, by its funding day.
    later_holds: BTreeMap<Date, Holds>,
    standing: Cell<Option<Standing>>,
    grants: Vec<Arc<Grant>>,
    /// What was used in each stretch, by its first day. The same periods pay for every day of a stretch, so a balance
    /// takes no longer with more days or jobs.
    stretches: Vec<(Date, Amount)>,
    holders: BTreeSet<Holder>,
}

impl Budget {
    pub(super) fn new(
        id: AccountId,
        account: &Account,
        pool: &Name,
        grants: Vec<Arc<Grant>>,
        cap: Option<Cap>,
    ) -> Self {
        Self {
            account: id,
            owner: account.name.clone(),
            mode: account.mode,
            pool: pool.clone(),
            cap: cap.map(Box::new),
            holds: Holds::default(),
            later_holds: BTreeMap::new(),
            standing: Cell::new(None),
            grants,
            stretches: Vec::new(),
            holders: BTreeSet::new(),
        }
    }

    pub fn capped_user(&self) -> Option<&Name> {
        self.cap.as_ref().map(|cap| &cap.user)
    }

    /// Nothing is used or held.
    pub(super) fn is_untouched(&self) -> bool {
        self.holds == Holds::default()
            && self.later_holds.is_empty()
            && self.stretches.iter().all(|(_, amount)| *amount == Amount::ZERO)
    }

    pub(super) fn spend(&mut self, day: Date, amount: Amount, weight: u32) {
        let first = self.first_day_of_stretch(day);
        match self.stretches.binary_search_by_key(&first, |(first, _)| *first) {
            Ok(at) => self.stretches[at].1 += amount,
            Err(at) => self.stretches.insert(at, (first, amount)),
        }
        // The live periods pay for the latest stretch whatever came before, so earlier months need not be read.
        let is_latest = self.stretches.last().is_some_and(|(last, _)| *last == first);
        let known = self.known_standing(day).filter(|old| is_latest && matches!(old.term, Term::Live(_)));
        self.standing.set(known.map(|old| {
            let (used, quota_used) = (old.used + amount, old.quota_used + amount);
            Standing { used, quota_used, site_factor: pacing::site_factor(weight, old.quota, quota_used), ..old }
        }));
    }

    fn known_standing(&self, day: Date) -> Option<Standing> {
        self.standing.get().filter(|standing| (standing.first_day..=standing.last_day).contains(&day))
    }

    pub(super) fn add_holds(&mut self, holds: Holds, later_day: Option<Date>) {
        match later_day {
            None => self.holds.add(holds),
            Some(day) => self.add_later_holds(holds, day),
        }
    }

    #[cold]
    fn add_later_holds(&mut self, holds: Holds, day: Date) {
        let sum = self.later_holds.entry(day).or_default();
        sum.add(holds);
        if *sum == Holds::default() {
            self.later_holds.remove(&day);
        }
    }

    /// Lists the job as a holder, or with a negative hold takes it off the list.
    pub(super) fn list_holder(&mut self, hold: FundsHold, job: u32) {
        let holder = Holder { amount: hold.amount.0.abs() as i64, job };
        if hold.jobs > 0 {
            self.holders.insert(holder);
        } else {
            self.holders.remove(&holder);
        }
    }

    /// How this budget differs from the one that it should be, as the end of a sentence.
    pub(super) fn difference(&self, due: &Self, today: Date, pacing: Pacing) -> Option<String> {
        let used = |budget: &Self| -> Vec<(Date, Amount)> {
            budget.stretches.iter().copied().filter(|(_, amount)| *amount != Amount::ZERO).collect()
        };
        let figures =
            |budget: &Self| (budget.holds, budget.later_holds.clone(), budget.standing(today, pacing), used(budget));
        let (kept, right) = (figures(self), figures(due));
        match kept == right {
            true if self.holders == due.holders => None,
            true => Some("lists the wrong jobs as holding its funds".into()),
            false => Some(format!("has the figures {kept:?}, and should have {right:?}")),
        }
    }

    /// The jobs that hold the most of today's funds come first.
    pub fn holders(&self) -> impl Iterator<Item = (u32, Amount)> {
        self.holders.iter().rev().map(|&Holder { amount, job }| (job, Amount(amount.into())))
    }

    /// Returns the figures of each grant in its period of `today`, and what was used before the first grant began.
    /// What is held of a later period is shown only for a grant that has not started.
    pub fn shares(&self, today: Date, pacing: Pacing) -> (Vec<GrantShare>, Amount) {
        let (mut shares, ungranted) = Sharing::of(&self.grants, &self.stretches, today, pacing.period);
        let hold = |share: &mut GrantShare, held: Amount| share.held += held;
        let unplaced = pay(&mut shares, today, self.holds_against(None, today).held.amount, hold);
        if let Some(first) = shares.iter_mut().min_by_key(|share| share.period.start) {
            first.held += unplaced;
        }
        for (day, holds) in &self.later_holds {
            let is_waiting = |share: &&mut GrantShare| share.period.start > today && share.covers(*day);
            if let Some(share) = shares.iter_mut().find(is_waiting) {
                share.held += holds.held.amount;
            }
        }
        (shares, ungranted)
    }

    /// Whether it may refuse or park a job. An account in shadow is tried as if it were enforced.
    pub fn binds(&self, job_mode: Mode) -> bool {
        self.mode == Mode::Enforce || (self.mode == Mode::Shadow && job_mode == Mode::Shadow)
    }

    pub fn grants(&self) -> &[Arc<Grant>] {
        &self.grants
    }

    /// The first day of the unbroken time in which the budget has had a grant, up to `day`.
    pub fn funded_since(&self, mut day: Date) -> Date {
        for grant in self.grants.iter().rev() {
            if grant.start < day && grant.end >= day.yesterday().unwrap_or(day) {
                day = grant.start;
            }
        }
        day
    }

    pub fn first_day_of_stretch(&self, day: Date) -> Date {
        *stretch(&self.grants, day).start()
    }

    /// The live grant that ends first, or else the one that ended last.
    pub fn first_to_pay(&self, day: Date) -> Option<&Arc<Grant>> {
        self.grants.iter().find(|grant| grant.covers(day)).or_else(|| self.grants.iter().rfind(|grant| grant.end < day))
    }

    /// Says who paid in each stretch, which is given by its first day.
    pub fn payments(&self) -> Vec<(Date, Payments)> {
        Sharing::payments(&self.grants, &self.stretches)
    }

    /// The quota of `days`, if every earlier period has been spent and so carries nothing over.
    pub fn promised(&self, days: &RangeInclusive<Date>) -> Amount {
        self.grants.iter().map(|grant| quota_from(grant, Some(grant.nearest_period(*days.start())), days)).sum()
    }

    pub(super) fn funding(&self, today: Date, later_day: Option<Date>, pacing: Pacing) -> Funding {
        if later_day.is_some() || !self.later_holds.is_empty() {
            return self.funding_with_later_days(today, later_day, pacing);
        }
        Funding {
            later_day,
            standing: self.standing(today, pacing),
            held: self.holds.held,
            claimed: self.holds.claimed,
        }
    }

    #[cold]
    fn funding_with_later_days(&self, today: Date, later_day: Option<Date>, pacing: Pacing) -> Funding {
        // The day may be a later one only for another budget of the job, such as its parent's.
        let later_day = later_day.and_then(|day| later_funding_day(&self.grants, today, day));
        let standing = match later_day {
            Some(day) => self.work_out_standing(day, today, pacing),
            None => self.standing(today, pacing),
        };
        let Holds { held, claimed } = self.holds_against(later_day, today);
        Funding { later_day, standing, held, claimed }
    }

    /// The holds on the periods that pay on `later_day`, or else today. What begins earlier has the first right to funds.
    fn holds_against(&self, later_day: Option<Date>, today: Date) -> Holds {
        let competes = |other: Option<Date>| match later_day {
            Some(day) if other < later_day => {
                let mut periods = self.grants.iter().filter_map(|grant| grant.period_on(day));
                periods.any(|period| period.covers(other.unwrap_or(today)))
            }
            _ => other == later_day,
        };
        let mut sum = if competes(None) { self.holds } else { Holds::default() };
        for (day, holds) in &self.later_holds {
            if competes(later_funding_day(&self.grants, today, *day)) {
                sum.add(*holds);
            }
        }
        sum
    }

    fn used_in(&self, days: RangeInclusive<Date>) -> Amount {
        self.stretches.iter().filter(|(day, _)| days.contains(day)).map(|(_, amount)| *amount).sum()
    }

    pub(super) fn standing(&self, today: Date, pacing: Pacing) -> Standing {
        self.known_standing(today).unwrap_or_else(|| {
            let standing = self.work_out_standing(today, today, pacing);
            self.standing.set(Some(standing));
            standing
        })
    }

    /// If `day` is after `today`, a period that has not started is given nothing by the one before, which may yet be spent.
    #[cold]
    fn work_out_standing(&self, day: Date, today: Date, pacing: Pacing) -> Standing {
        let (shares, _) = Sharing::of(&self.grants, &self.stretches, day, pacing.period);
        let live = || shares.iter().filter(|share| share.covers(day));
        let next = shares.iter().map(|share| share.period.start).filter(|start| *start > day).min();
        let term = match (live().map(|share| share.grant.end).max(), next) {
            (Some(end), _) => Term::Live(end),
            (None, Some(start)) => Term::NotStarted(start),
            (None, None) => Term::Ended(shares.last().map_or(day, |share| share.period.end)),
        };
        let uncertain = |share: &GrantShare| if share.period.start > today { share.carried } else { Amount::ZERO };
        let (budget, overdraft, used) = match &self.cap {
            Some(cap) => {
                // What a manager has moved here must not stretch the days for which a cap counts.
                let has_own = live().any(|share| share.grant.home != Home::Transfer);
                let live = || live().filter(|share| !has_own || share.grant.home != Home::Transfer);
                let since = live().map(|share| share.period.start).min().unwrap_or(Date::MAX);
                let until = live().map(|share| share.renews().map_or(Date::MAX, |_| share.period.end)).max();
                let limit = cap.limit.of(live().map(|share| share.grant.budget).sum());
                (limit.into(), Amount::ZERO, self.used_in(since..=until.unwrap_or(Date::MAX)))
            }
            None => (
                live().map(|share| share.budget - uncertain(share)).sum(),
                live().map(|share| share.overdraft).sum(),
                live().map(|share| share.used).sum(),
            ),
        };
        let quota = shares.iter().map(|share| share.quota).sum();
        let quota_used = pacing::period(day, pacing.period).map_or(used, |days| self.used_in(days));
        let site_factor = pacing::site_factor(pacing.weight, quota, quota_used);
        let (first_day, last_day) = stretch(&self.grants, day).into_inner();
        let renews = live().filter_map(GrantShare::renews).min();
        Standing { first_day, last_day, term, renews, site_factor, budget, overdraft, used, quota, quota_used }
    }
}
