//! One limit on spending: an account's grants in one pool, or one user's cap on them.

use std::cell::Cell;
use std::collections::BTreeSet;

use jiff::civil::Date;

use super::funds_hold::FundsHold;
use super::grant_share::{GrantShare, pay};
use super::pacing;
use crate::billing::Amount;
use crate::job::Name;
use crate::policy::{AccountId, Grant, Mode, Pacing};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// The date is the last day of the live grant that lasts longest.
    Live(Date),
    NotStarted(Date),
    Ended(Date),
}

/// Days in which neither the month nor the live grants change.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Stretch {
    first: Date,
    last: Date,
}

/// The most that one user may spend of an account's grants.
#[derive(Clone)]
pub struct Cap {
    pub user: Name,
    pub limit: Amount,
}

/// A budget's figures on each day of one stretch. `budget`, `overdraft` and `used` are those of the live grants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    stretch: Stretch,
    pub term: Term,
    pub site_factor: u32,
    pub budget: Amount,
    pub overdraft: Amount,
    pub used: Amount,
    pub quota: Amount,
    pub quota_used: Amount,
}

impl Standing {
    /// What would be available if no job held anything.
    pub fn unspent(&self) -> Amount {
        self.budget + self.overdraft - self.used
    }
}

/// A holder is packed, since each queued job has one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
struct Holder {
    amount: i64,
    job: u32,
}

#[derive(Clone)]
pub struct Budget {
    pub account: AccountId,
    pub mode: Mode,
    pub pool: Name,
    pub cap: Option<Box<Cap>>,
    pub held: FundsHold,
    pub claimed: FundsHold,
    standing: Cell<Option<Standing>>,
    /// The grants have nothing used here, and stand in the order in which they pay.
    grants: Vec<GrantShare>,
    /// What was used in each stretch, by its first day. The same grants pay for every day of a stretch, so a balance
    /// takes no longer with more days or jobs.
    stretches: Vec<(Date, Amount)>,
    holders: BTreeSet<Holder>,
}

impl Budget {
    pub(super) fn new<'a>(
        account: AccountId,
        mode: Mode,
        pool: &Name,
        grants: impl Iterator<Item = &'a Grant>,
        cap: Option<Cap>,
    ) -> Self {
        let untouched = |grant: &Grant| GrantShare {
            start: grant.start,
            end: grant.end,
            budget: grant.budget.into(),
            overdraft: grant.overdraft.into(),
            used: Amount::ZERO,
            held: Amount::ZERO,
            quota: Amount::ZERO,
            quota_used: Amount::ZERO,
        };
        Self {
            account,
            mode,
            pool: pool.clone(),
            cap: cap.map(Box::new),
            held: FundsHold::default(),
            claimed: FundsHold::default(),
            standing: Cell::new(None),
            grants: grants.map(untouched).collect(),
            stretches: Vec::new(),
            holders: BTreeSet::new(),
        }
    }

    pub(super) fn limits(&self, pool: &str, user: &str) -> bool {
        self.pool == pool && self.cap.as_ref().is_none_or(|cap| cap.user == user)
    }

    fn stretch(&self, day: Date) -> Stretch {
        let (mut first, mut last) = (day.first_of_month(), day.last_of_month());
        for grant in &self.grants {
            if day < grant.start {
                last = last.min(grant.start.yesterday().unwrap_or(day));
            } else if day > grant.end {
                first = first.max(grant.end.tomorrow().unwrap_or(day));
            } else {
                first = first.max(grant.start);
                last = last.min(grant.end);
            }
        }
        Stretch { first, last }
    }

    pub(super) fn spend(&mut self, day: Date, amount: Amount, weight: u32) {
        let first = self.stretch(day).first;
        match self.stretches.binary_search_by_key(&first, |(first, _)| *first) {
            Ok(at) => self.stretches[at].1 += amount,
            Err(at) => self.stretches.insert(at, (first, amount)),
        }
        // The live grants pay for the latest stretch whatever came before, so earlier months need not be read.
        let is_latest = self.stretches.last().is_some_and(|(last, _)| *last == first);
        let known = self.known_standing(day).filter(|old| is_latest && matches!(old.term, Term::Live(_)));
        self.standing.set(known.map(|old| {
            let (used, quota_used) = (old.used + amount, old.quota_used + amount);
            Standing { used, quota_used, site_factor: pacing::site_factor(weight, old.quota, quota_used), ..old }
        }));
    }

    fn known_standing(&self, day: Date) -> Option<Standing> {
        self.standing.get().filter(|standing| (standing.stretch.first..=standing.stretch.last).contains(&day))
    }

    pub(super) fn hold(&mut self, hold: FundsHold, job: Option<u32>) {
        self.held += hold;
        if let Some(holder) = job.map(|job| Holder { amount: hold.amount.0.abs() as i64, job }) {
            if hold.jobs > 0 {
                self.holders.insert(holder);
            } else {
                self.holders.remove(&holder);
            }
        }
    }

    /// How this budget differs from the one that it should be, as the end of a sentence.
    pub(super) fn difference(&self, due: &Self, today: Date, pacing: Pacing) -> Option<String> {
        let used = |budget: &Self| -> Vec<(Date, Amount)> {
            budget.stretches.iter().copied().filter(|(_, amount)| *amount != Amount::ZERO).collect()
        };
        let figures = |budget: &Self| (budget.held, budget.claimed, budget.standing(today, pacing), used(budget));
        let (kept, right) = (figures(self), figures(due));
        match kept == right {
            true if self.holders == due.holders => None,
            true => Some("lists the wrong jobs as holding its funds".into()),
            false => Some(format!("has the figures {kept:?}, and should have {right:?}")),
        }
    }

    /// The jobs that hold the most come first.
    pub fn holders(&self) -> impl Iterator<Item = (u32, Amount)> {
        self.holders.iter().rev().map(|&Holder { amount, job }| (job, Amount(amount.into())))
    }

    /// Returns each grant's figures, and what was used before the first grant began.
    pub fn shares(&self, today: Date, pacing: Pacing) -> (Vec<GrantShare>, Amount) {
        let mut shares = self.grants.clone();
        let mut ungranted = Amount::ZERO;
        let period = self.period(today, pacing);
        for &(day, amount) in &self.stretches {
            let in_period = period.contains(&day);
            ungranted += pay(&mut shares, day, amount, |share, paid| {
                share.used += paid;
                share.quota_used += if in_period { paid } else { Amount::ZERO };
            });
        }
        let unplaced = pay(&mut shares, today, self.held.amount, |share, held| share.held += held);
        if let Some(first) = shares.iter_mut().min_by_key(|share| share.start) {
            first.held += unplaced;
        }
        for share in &mut shares {
            share.quota = pacing::quota(share, today, pacing.period);
        }
        (shares, ungranted)
    }

    /// The days whose use counts against today's quota.
    fn period(&self, today: Date, pacing: Pacing) -> std::ops::RangeInclusive<Date> {
        pacing::period(today, pacing.period).unwrap_or_else(|| self.live_since(today)..=Date::MAX)
    }

    fn live_since(&self, today: Date) -> Date {
        self.grants.iter().filter(|grant| grant.covers(today)).map(|grant| grant.start).min().unwrap_or(Date::MAX)
    }

    fn used_in(&self, days: std::ops::RangeInclusive<Date>) -> Amount {
        self.stretches.iter().filter(|(day, _)| days.contains(day)).map(|(_, amount)| *amount).sum()
    }

    pub(super) fn standing(&self, today: Date, pacing: Pacing) -> Standing {
        self.known_standing(today).unwrap_or_else(|| self.work_out_standing(today, pacing))
    }

    #[cold]
    fn work_out_standing(&self, today: Date, pacing: Pacing) -> Standing {
        let (shares, _) = self.shares(today, pacing);
        let live = || shares.iter().filter(|share| share.covers(today));
        let next = shares.iter().map(|share| share.start).filter(|start| *start > today).min();
        let term = match (live().map(|share| share.end).max(), next) {
            (Some(end), _) => Term::Live(end),
            (None, Some(start)) => Term::NotStarted(start),
            (None, None) => Term::Ended(shares.last().map_or(today, |share| share.end)),
        };
        let (budget, overdraft, used) = match &self.cap {
            Some(cap) => (cap.limit, Amount::ZERO, self.used_in(self.live_since(today)..=Date::MAX)),
            None => (
                live().map(|share| share.budget).sum(),
                live().map(|share| share.overdraft).sum(),
                live().map(|share| share.used).sum(),
            ),
        };
        let quota = shares.iter().map(|share| share.quota).sum();
        let quota_used = pacing::period(today, pacing.period).map_or(used, |days| self.used_in(days));
        let site_factor = pacing::site_factor(pacing.weight, quota, quota_used);
        let stretch = self.stretch(today);
        let standing = Standing { stretch, term, site_factor, budget, overdraft, used, quota, quota_used };
        self.standing.set(Some(standing));
        standing
    }
}
