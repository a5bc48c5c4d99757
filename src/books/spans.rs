//! Which of an account's past use the books need, and in what sums. Old years then cost nothing.

use std::sync::Arc;

use jiff::civil::Date;

use super::pacing;
use crate::calendar::day_after;
use crate::policy::{Grant, Policy, next_turn, stretch};

/// The grants whose figures must be right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grants {
    None,
    /// Those that are live on the extent's first day, or later. The figures of the others mean nothing.
    Live,
    /// With these, use that no grant covers is right too.
    All,
}

/// How much of the past is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    /// Use is read by user and day from here on, and the books can be asked about any such day. It begins a month.
    first_day: Date,
    pub last_day: Date,
    pub grants: Grants,
}

impl Extent {
    pub fn from(day: Date, grants: Grants) -> Self {
        Self { first_day: day.first_of_month(), last_day: Date::MAX, grants }
    }

    /// Leaves out the use after `day`.
    pub fn up_to(self, day: Date) -> Self {
        Self { last_day: self.last_day.min(day), ..self }
    }

    pub fn first_day(self) -> Date {
        self.first_day
    }
}

/// Divides the days before an extent into spans. The books give the same figures if a span's use is entered on its first day.
#[derive(Debug, Default, PartialEq)]
pub struct Spans {
    /// The first day of each span, in order. Earlier use is not needed.
    starts: Vec<Date>,
    /// A cap needs each user's own sums from this day on. It is among the `starts`.
    pub by_user_from: Option<Date>,
}

/// The last day, up to `day`, from which on nothing earlier bears on what these grants have.
fn fresh_start(grants: &[Arc<Grant>], mut day: Date) -> Date {
    loop {
        let begun = grants.iter().filter(|grant| grant.covers(day)).map(|grant| {
            if grant.carry_over.of(grant.budget) > 0.0 { grant.start } else { grant.nearest_period(day).start }
        });
        match begun.min() {
            Some(earlier) if earlier < day => day = earlier,
            _ => return day,
        }
    }
}

/// Which of several live grants gets a credit back depends on the month, so their months are kept apart.
fn next_span(grants: &[Arc<Grant>], day: Date) -> Option<Date> {
    let is_shared = grants.iter().filter(|grant| grant.covers(day)).count() > 1;
    if is_shared { Some(day_after(*stretch(grants, day).end())) } else { next_turn(grants, day) }
}

impl Spans {
    /// `name` is an account's name in the ledger.
    pub fn of(policy: &Policy, name: &str, Extent { first_day, grants: wanted, .. }: Extent) -> Self {
        if wanted == Grants::None {
            return Self::default();
        }
        let quota_start = pacing::period(first_day, policy.pacing.period).map_or(first_day, |days| *days.start());
        let months = std::iter::successors(Some(quota_start), |day| Some(day_after(day.last_of_month())));
        let mut starts: Vec<Date> = months.take_while(|day| *day < first_day).collect();
        let (accounts, mut live_from, mut has_caps) = (&policy.accounts, quota_start, false);
        for account in accounts.ever_above(accounts.id(name)).into_iter().map(|id| accounts.get(id)) {
            has_caps |= !account.caps.is_empty();
            let mut grants = account.grants.clone();
            grants.sort_by(|one, other| one.pool.cmp(&other.pool));
            for grants in grants.chunk_by(|one, other| one.pool == other.pool) {
                let fresh = fresh_start(grants, quota_start);
                let first = if wanted == Grants::All { Date::MIN } else { fresh };
                let own = std::iter::successors(Some(first), |day| next_span(grants, *day));
                starts.extend(own.take_while(|day| *day < first_day));
                live_from = live_from.min(fresh);
            }
        }
        let first = if wanted == Grants::All { Date::MIN } else { live_from };
        starts.push(first);
        starts.extend(policy.since.into_iter().chain(accounts.moves_above(name).iter().map(|moved| moved.day)));
        starts.retain(|day| (first..first_day).contains(day));
        starts.sort();
        starts.dedup();
        Self { starts, by_user_from: Some(live_from).filter(|day| has_caps && *day < first_day) }
    }

    pub fn first_day(&self) -> Option<Date> {
        self.starts.first().copied()
    }

    /// The first day of the span that `day` is in. `None` means that its use is not needed.
    pub fn start_of(&self, day: Date) -> Option<Date> {
        self.starts[..self.starts.partition_point(|start| *start <= day)].last().copied()
    }
}
