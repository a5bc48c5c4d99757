//! Exact amounts and rates. Floating point is used only where a policy is read or a report is written.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};

use serde::{Deserialize, Serialize};

use crate::input::MOST_UNITS;

/// An amount is counted in unit-milliseconds, so a core-hour is 3,600,000. A sum cannot overflow, because each term is
/// at most [`Self::MOST`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Amount(pub i128);

impl Amount {
    pub const ZERO: Self = Self(0);
    const PER_UNIT: i128 = 3_600_000;
    /// The most that one job can cost.
    pub const MOST: Self = Self(MOST_UNITS as i128 * Self::PER_UNIT);

    /// The nearest amount that 64 bits can hold.
    pub fn saturated(self) -> i64 {
        self.0.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    pub fn units(self) -> f64 {
        (self.0 / Self::PER_UNIT) as f64 + (self.0 % Self::PER_UNIT) as f64 / Self::PER_UNIT as f64
    }

    /// Multiplies the amount by `part / whole`, and rounds to the nearest millisecond.
    pub fn share(self, part: i128, whole: i128) -> Self {
        if part == whole {
            return self;
        }
        let scaled = self.0.saturating_mul(part).saturating_add(self.0.signum() * whole / 2);
        // A 64-bit division is one instruction, but a 128-bit division is a function call.
        match (u64::try_from(scaled), u64::try_from(whole)) {
            (Ok(scaled), Ok(whole)) => Self((scaled / whole).into()),
            _ => Self(scaled / whole),
        }
    }

    /// This is [`Self::share`] for a part and a whole of either sign. If the whole is 0, so is the result.
    pub fn in_proportion(self, part: Self, whole: Self) -> Self {
        let sign = part.0.signum() * whole.0.signum();
        if sign == 0 { Self::ZERO } else { Self(sign * self.share(part.0.abs(), whole.0.abs()).0) }
    }

    pub fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count.into())).min(Self::MOST)
    }

    /// Such as "1 core-hour" or "2 core-hours".
    pub fn in_unit(self, unit: &str) -> String {
        let is_one = self.rounded() == Self(Self::PER_UNIT);
        format!("{self} {}", unit.strip_suffix('s').filter(|_| is_one).unwrap_or(unit))
    }

    /// Rounds to the two decimals that are displayed.
    pub fn rounded(self) -> Self {
        Self(self.share(100, Self::PER_UNIT).0 * (Self::PER_UNIT / 100))
    }
}

impl From<f64> for Amount {
    fn from(units: f64) -> Self {
        // The whole units and the fraction are converted separately, because a float cannot represent every millisecond
        // of a large budget.
        Self(
            i128::from(units as i64) * Self::PER_UNIT
                + i128::from((units.fract() * Self::PER_UNIT as f64).round() as i64),
        )
    }
}

impl From<Amount> for f64 {
    fn from(amount: Amount) -> Self {
        amount.units()
    }
}

/// An amount is displayed in units, with at most two decimals.
impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&decimal(self.share(100, Self::PER_UNIT).0, 2))
    }
}

fn decimal(scaled: i128, places: u32) -> String {
    let (sign, scale, width) = (if scaled < 0 { "-" } else { "" }, 10_i128.pow(places), places as usize);
    let text = format!("{sign}{}.{:0width$}", scaled.abs() / scale, scaled.abs() % scale);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// A rate in units per hour, or a factor. It is never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Millionths(pub i64);

impl Millionths {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1_000_000);

    pub fn of(self, amount: Amount) -> Amount {
        amount.share(self.0.into(), Self::ONE.0.into())
    }
}

impl From<f64> for Millionths {
    fn from(value: f64) -> Self {
        Self((value.max(0.0) * 1e6 + 0.5) as i64)
    }
}

impl From<Millionths> for f64 {
    fn from(value: Millionths) -> Self {
        value.0 as f64 / 1e6
    }
}

impl fmt::Display for Millionths {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&decimal(self.0.into(), 6))
    }
}
