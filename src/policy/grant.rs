//! Grants, their periods, and the caps on them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::document::Every;
use super::scalars::AmountOrPercent;
use crate::billing::Amount;
use crate::input::Place;
use crate::job::Name;

/// A job or a reservation that begins later than this is judged against today's grants. This bounds the number of days
/// for which funds can be held.
const MOST_YEARS_AHEAD: i16 = 5;

/// An amount that is given outright, or as a part of a budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Portion {
    Units(f64),
    Percent(f64),
}

impl Portion {
    pub const NOTHING: Self = Self::Units(0.0);
    /// An overdraft or a carry-over may be several budgets.
    pub const MOST_PERCENT: f64 = 10_000.0;

    pub fn of(self, budget: f64) -> f64 {
        match self {
            Self::Units(units) => units,
            Self::Percent(percent) => budget * percent / 100.0,
        }
    }
}

impl std::fmt::Display for Portion {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Units(units) => write!(out, "{units}"),
            Self::Percent(percent) => write!(out, "{percent}%"),
        }
    }
}

/// It is written as in a policy: a number, or a text such as "25%".
impl Serialize for Portion {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if let Self::Units(units) = self { out.serialize_f64(*units) } else { out.collect_str(self) }
    }
}

impl<'de> Deserialize<'de> for Portion {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        AmountOrPercent::deserialize(source).map(|portion| portion.0)
    }
}

/// The one place in which a grant can be changed.
#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    Policy(Place),
    /// `origin` is the cluster that made the grant, and is empty for this one.
    Ledger {
        origin: Name,
    },
    /// A manager's transfer has made the grant, and it has only what was moved to it.
    Transfer,
}

impl Default for Home {
    fn default() -> Self {
        Self::Ledger { origin: Name::default() }
    }
}

impl Home {
    pub fn is_elsewhere(&self) -> bool {
        matches!(self, Self::Ledger { origin } if !origin.is_empty())
    }
}

/// Its JSON is part of the ledger's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub id: Option<Name>,
    pub note: Option<String>,
    /// This is [`Self::DEFAULT_ACCOUNT`] for a default grant and its copies.
    pub account: Name,
    pub pool: Name,
    pub start: Date,
    pub end: Date,
    /// With `every`, each period gets this much, even a last one that is cut short.
    pub budget: f64,
    pub overdraft: Portion,
    pub every: Option<Every>,
    pub carry_over: Portion,
    /// What transfers have added or taken, each with a day of its period. They are in the order of those days.
    #[serde(skip)]
    pub moved: Vec<(Date, Amount)>,
    #[serde(skip)]
    pub home: Home,
}

/// The days that one budget is for. A grant without `every` has one period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GrantPeriod {
    /// The first period has the number 0.
    pub number: i32,
    pub start: Date,
    pub end: Date,
}

impl GrantPeriod {
    pub fn covers(self, day: Date) -> bool {
        (self.start..=self.end).contains(&day)
    }
}

impl Every {
    fn months(self) -> i32 {
        match self {
            Self::Month => 1,
            Self::Quarter => 3,
            Self::Year => 12,
        }
    }
}

impl std::fmt::Display for Every {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Month => "month",
            Self::Quarter => "quarter",
            Self::Year => "year",
        })
    }
}

impl Grant {
    pub const DEFAULT_ACCOUNT: &str = "*";

    pub fn is_default(&self) -> bool {
        self.account == Self::DEFAULT_ACCOUNT
    }

    /// Says whether the two say the same, wherever they are kept.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        (self.start, self.budget) == (other.start, other.budget)
            && *self == Self { home: self.home.clone(), moved: self.moved.clone(), ..other.clone() }
    }

    /// What transfers have added to the period, which is negative if they have taken more.
    pub fn moved_into(&self, period: GrantPeriod) -> Amount {
        let is_in_period = move |day: Date| period.covers(day.clamp(self.start, self.end));
        self.moved.iter().filter(move |(day, _)| is_in_period(*day)).map(|(_, amount)| *amount).sum()
    }

    /// The period's budget after transfers, without what the period before leaves to it.
    pub fn budget_of(&self, period: GrantPeriod) -> f64 {
        self.budget + self.moved_into(period).units()
    }

    /// What reports call the grant.
    pub fn label(&self) -> Name {
        self.id.clone().unwrap_or_else(|| format!("{} {} to {}", self.account, self.start, self.end).into())
    }

    pub fn covers(&self, day: Date) -> bool {
        (self.start..=self.end).contains(&day)
    }

    /// The period that `day` is in. Before the grant that is its first period, and after the grant its last.
    pub fn nearest_period(&self, day: Date) -> GrantPeriod {
        let Some(every) = self.every else { return GrantPeriod { number: 0, start: self.start, end: self.end } };
        let day = day.clamp(self.start, self.end);
        // Each start is counted from the first, so that a short month does not move the later ones.
        let start_of = |number: i32| self.start.saturating_add((number * every.months()).months());
        let months = i32::from(day.year() - self.start.year()) * 12 + i32::from(day.month() - self.start.month());
        let guess = months / every.months();
        let number = if start_of(guess) > day { guess - 1 } else { guess };
        GrantPeriod { number, start: start_of(number), end: start_of(number + 1).saturating_sub(1.day()).min(self.end) }
    }

    pub fn period_on(&self, day: Date) -> Option<GrantPeriod> {
        self.covers(day).then(|| self.nearest_period(day))
    }

    pub fn period_after(&self, period: GrantPeriod) -> Option<GrantPeriod> {
        self.period_on(period.end.tomorrow().ok()?)
    }
}

/// The days around `day` in which the month stays the same, and no period of these grants begins or ends.
pub fn stretch<'a>(grants: impl IntoIterator<Item = &'a Arc<Grant>>, day: Date) -> RangeInclusive<Date> {
    let (mut first, mut last) = (day.first_of_month(), day.last_of_month());
    for period in grants.into_iter().map(|grant| grant.nearest_period(day)) {
        if day < period.start {
            last = last.min(period.start.yesterday().unwrap_or(day));
        } else if day > period.end {
            first = first.max(period.end.tomorrow().unwrap_or(day));
        } else {
            first = first.max(period.start);
            last = last.min(period.end);
        }
    }
    first..=last
}

/// The first day after `day` on which a period of these grants begins.
pub fn next_start<'a>(grants: impl IntoIterator<Item = &'a Arc<Grant>>, day: Date) -> Option<Date> {
    let next = |grant: &Arc<Grant>| {
        if grant.start > day { Some(grant.start) } else { Some(grant.period_after(grant.period_on(day)?)?.start) }
    };
    grants.into_iter().filter_map(next).min()
}

/// The first day after `day` on which other periods pay.
pub fn next_turn(grants: &[Arc<Grant>], day: Date) -> Option<Date> {
    let ends = grants.iter().filter_map(|grant| grant.period_on(day)?.end.tomorrow().ok());
    ends.chain(next_start(grants, day)).min()
}

/// If `begin` is in a period that has not started yet, that period pays for what begins then. This returns the first day
/// of the stretch, which has the same grants as `begin`. `None` means that today's grants pay.
pub fn later_funding_day<'a>(
    grants: impl IntoIterator<Item = &'a Arc<Grant>> + Clone,
    today: Date,
    begin: Date,
) -> Option<Date> {
    let starts_later = |grant: &Arc<Grant>| grant.period_on(begin).is_some_and(|period| period.start > today);
    let is_later = begin.year() - today.year() <= MOST_YEARS_AHEAD && grants.clone().into_iter().any(starts_later);
    is_later.then(|| *stretch(grants, begin).start())
}

/// The most that a user may spend of an account's live grants.
#[derive(Clone, Debug, PartialEq)]
pub struct UserCap {
    /// [`Self::EVERYBODY`] stands for each user who has no cap of their own in the pool.
    pub user: Name,
    /// `None` means each pool.
    pub pool: Option<Name>,
    pub limit: Portion,
}

impl UserCap {
    pub const EVERYBODY: &str = "*";

    pub fn applies_in(&self, pool: &str) -> bool {
        self.pool.as_ref().is_none_or(|own| own == pool)
    }
}
