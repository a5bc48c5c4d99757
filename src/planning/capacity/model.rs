//! Reads the capacity file. It lists the hardware, how that retires, what is needed, and what more hardware would cost.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::Path;

use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Deserializer};

use crate::input::{Lines, Problems, toml_file};
use crate::policy::{At, Day, Units};

const MOST_HARDWARE: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    version: At<u32>,
    pub start: Day,
    pub years: At<u32>,
    pub headroom: Option<Share>,
    #[serde(default)]
    pub hardware: Vec<At<Hardware>>,
    pub retirement: Retirement,
    #[serde(default)]
    pub need: Vec<At<Need>>,
    pub grants: Option<At<Grants>>,
    pub purchase: At<Purchase>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hardware {
    pub name: Option<String>,
    pub bought: Day,
    pub cores: u32,
    pub cpu_factor: Option<Factor>,
    pub owned: Option<Share>,
    pub retired: Option<Day>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retirement {
    pub last_age: At<u32>,
    /// The share that still works at the age of 0, 1, 2 and more years.
    survival: Option<At<Vec<Share>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Need {
    pub name: Option<String>,
    pub units: Units,
    from: Option<At<u32>>,
    until: Option<At<u32>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    pub pool: Option<String>,
    /// The capacity that delivers one of the policy's units in an hour.
    pub cpu_factor: Option<Factor>,
}

/// The price of a number of cores of one kind.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Purchase {
    pub cores: NonZeroU64,
    pub price: Units,
    pub cpu_factor: Option<Factor>,
    /// Cores are bought in multiples of this.
    pub lot: Option<NonZeroU64>,
    #[serde(default)]
    pub currency: String,
}

#[derive(Clone, Copy)]
pub struct Share(pub f64);

#[derive(Clone, Copy)]
pub struct Factor(f64);

fn within<'de, D: Deserializer<'de>>(source: D, range: RangeInclusive<f64>, expected: &str) -> Result<f64, D::Error> {
    let number = f64::deserialize(source).ok().filter(|number| range.contains(number));
    number.ok_or_else(|| serde::de::Error::custom(format!("expected {expected}")))
}

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        within(source, 0.0..=1.0, "a share from 0 to 1, such as 0.2 for 20%, without quotes").map(Self)
    }
}

impl<'de> Deserialize<'de> for Factor {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        within(source, 1e-4..=1e6, "a CPU factor from 0.0001 to 1000000, without quotes").map(Self)
    }
}

impl Factor {
    /// A site that gives no factor counts plain cores.
    pub fn or_one(factor: Option<Self>) -> f64 {
        factor.map_or(1.0, |factor| factor.0)
    }
}

impl Need {
    /// Says whether the need counts in the plan year that begins on `day`.
    pub fn counts_from(&self, day: Date) -> bool {
        self.years().contains(&day.year().unsigned_abs().into())
    }

    pub fn has_years(&self) -> bool {
        self.from.is_some() || self.until.is_some()
    }

    fn years(&self) -> RangeInclusive<u32> {
        self.from.as_deref().copied().unwrap_or(0)..=self.until.as_deref().copied().unwrap_or(u32::MAX)
    }
}

impl Retirement {
    /// Returns the share of the hardware that was `bought` on one day and still works on `day`.
    pub fn surviving(&self, bought: Date, day: Date) -> f64 {
        // Every month counts as 31 days, so that the age on an anniversary is a whole number of years.
        let count = |day: Date| (i32::from(day.year()) * 12 + i32::from(day.month())) * 31 + i32::from(day.day());
        let age = f64::from(count(day) - count(bought)) / (12.0 * 31.0);
        if !(0.0..f64::from(*self.last_age)).contains(&age) {
            return 0.0;
        }
        self.survival.as_ref().map_or(1.0, |curve| {
            let (earlier, later) = (curve[age as usize].0, curve[age as usize + 1].0);
            earlier + (later - earlier) * age.fract()
        })
    }
}

impl Model {
    pub fn read(path: &Path, text: &str) -> Result<Self, Problems> {
        let lines = Lines::new(path, text.into());
        let read = toml_file::read::<Self>(text, &|offset| lines.number_at(offset), &[]);
        let errors = match &read.value {
            Some(model) if read.errors.is_empty() => model.errors(),
            _ => read.errors,
        };
        Problems::unless_empty(errors.into_iter().map(|(at, cause)| lines.problem(at, cause)).collect())?;
        read.value.ok_or_else(|| lines.problem(0, "this is no capacity file").into())
    }

    /// Lists the days of each year of the plan.
    pub fn plan_years(&self) -> impl Iterator<Item = RangeInclusive<Date>> {
        let starts = self.start.0.series(1.year());
        starts.clone().zip(starts.skip(1)).map(|(first, next)| first..=next - 1.day()).take(*self.years as usize)
    }

    /// If the file states no need, the grants are taken as the need.
    pub fn uses_grants(&self) -> bool {
        self.grants.is_some() || self.need.is_empty()
    }

    /// Finds the errors that parsing cannot, and returns each with its byte offset.
    fn errors(&self) -> Vec<(usize, String)> {
        let mut found = Vec::new();
        let mut require = |is_met: bool, at: usize, cause: &str| {
            if !is_met {
                found.push((at, cause.to_owned()));
            }
        };
        require(*self.version == 1, self.version.span().start, "this release reads version 1");
        require((1..=30).contains(&*self.years), self.years.span().start, "a plan has 1 to 30 years");
        let Retirement { last_age, survival } = &self.retirement;
        require((1..=50).contains(&**last_age), last_age.span().start, "`last_age` is from 1 to 50 years");
        if let Some(curve) = survival {
            let (at, last_age) = (curve.span().start, **last_age);
            let too_short = format!("`survival` needs a share for each age from 0 to {last_age}");
            require(curve.len() > last_age as usize, at, &too_short);
            let falls =
                curve.first().is_some_and(|new| new.0 == 1.0) && curve.is_sorted_by(|one, next| one.0 >= next.0);
            require(falls, at, "`survival` begins with 1, for new hardware, and never rises");
        }
        for need in &self.need {
            for year in need.from.iter().chain(&need.until) {
                require((1970..9000).contains(&**year), year.span().start, "expected a year, such as 2027");
            }
            require(!need.years().is_empty(), need.span().start, "this need ends before it begins");
        }
        let past_the_limit = self.hardware.get(MOST_HARDWARE).map(|hardware| hardware.span().start);
        require(past_the_limit.is_none(), past_the_limit.unwrap_or(0), "a file has at most 10000 entries of hardware");

        // A factor that is left out counts as 1. Beside factors such as 14, that would give a wrong result with no
        // error.
        let factors = self.hardware.iter().map(|hardware| hardware.cpu_factor).chain([self.purchase.cpu_factor]);
        let counts_cores = factors.map(Factor::or_one).all(|factor| factor == 1.0);
        let mut require_factor = |table: &str, at: usize, factor: Option<Factor>| {
            let cause = format!("{table} needs a `cpu_factor`, since the file has others");
            require(counts_cores || factor.is_some(), at, &cause);
        };
        require_factor("[purchase]", self.purchase.span().start, self.purchase.cpu_factor);
        for hardware in &self.hardware {
            require_factor("this hardware", hardware.span().start, hardware.cpu_factor);
        }
        match &self.grants {
            Some(grants) => require_factor("[grants]", grants.span().start, grants.cpu_factor),
            None if self.need.is_empty() => require_factor("without a [[need]], a table [grants]", 0, None),
            None => {}
        }
        for hardware in &self.hardware {
            let is_in_order = hardware.retired.as_ref().is_none_or(|retired| retired.0 > hardware.bought.0);
            require(is_in_order, hardware.span().start, "this hardware is retired before it is bought");
        }
        found
    }
}
