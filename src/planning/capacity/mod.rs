//! SLAC's model of a cluster's future: what survives, what is needed, and what closes the gap.
//!
//! Capacity is in cores times their CPU factor.

mod model;
mod page;

use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::Date;
use serde::Serialize;

use model::Factor;
pub use model::Model;
pub use page::Page;

use crate::billing::Amount;
use crate::books::{Books, Budget};
use crate::job::{Name, Shown, counted, folded};
use crate::policy::{Pacing, Period, Policy};

#[derive(Serialize)]
pub struct Plan {
    pub years: Vec<Year>,
    /// Empty where the file does not ask about the grants.
    pub months: Vec<Month>,
    /// The policy's, which the months are in.
    pub unit: Option<String>,
    pub currency: String,
    pub cores: u64,
    pub cost: f64,
    /// The first start of a month at which hardware has retired that the average need cannot do without until the next purchase.
    pub first_gap: Option<Date>,
}

/// The figures on the day on which the year's purchase is made.
#[derive(Serialize)]
pub struct Year {
    pub year: i16,
    pub date: Date,
    /// What is left of the inventory.
    pub inventory: f64,
    /// With what is left of earlier years' purchases.
    pub capacity: f64,
    pub average_need: f64,
    /// With the headroom.
    pub need: f64,
    pub shortfall: f64,
    pub cores: u64,
    pub cost: f64,
}

#[derive(Serialize)]
pub struct Month {
    #[serde(serialize_with = "as_month")]
    pub month: Date,
    /// The sum of the quotas.
    pub promised: Amount,
    /// By the inventory alone, with every core busy.
    pub deliverable: Amount,
    pub deliverable_with_purchases: Amount,
    pub overcommitted: bool,
}

fn as_month<S: serde::Serializer>(day: &Date, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&day.strftime("%Y-%m"))
}

/// The grants of one pool.
struct Promises {
    books: Books,
    pool: Name,
    cpu_factor: f64,
}

impl Promises {
    fn new(model: &Model, policy: Arc<Policy>) -> Result<Self, String> {
        let grants = model.grants.as_deref();
        let pools = policy.tariffs.pools();
        let pool = match (grants.and_then(|grants| grants.pool.as_deref()), &pools[..]) {
            (_, []) => return Err("no partition of the policy draws on a grant".into()),
            (Some(pool), _) if pools.contains(&folded(pool)) => folded(pool),
            (Some(pool), _) => {
                return Err(format!("the policy has no pool {}; it has {}", Shown(pool), pools.join(", ")));
            }
            (None, [only]) => only.clone(),
            (None, _) => return Err(format!("[grants] needs the `pool` of this hardware: {}", pools.join(" or "))),
        };
        let cpu_factor = grants.and_then(|grants| grants.cpu_factor);
        if cpu_factor.is_none() && !["core", "cpu"].iter().any(|stem| folded(&policy.unit).starts_with(stem)) {
            return Err(format!(
                "the policy counts in {}, so [grants] needs a `cpu_factor`: the cores that deliver one of them in an hour",
                Shown(&policy.unit)
            ));
        }
        let cpu_factor = Factor::or_one(cpu_factor);
        Ok(Self { books: Books::new(policy), pool, cpu_factor })
    }

    /// A child spends its parent's grant as well as its own, so only the topmost grants add up.
    fn in_month(&self, month: Date) -> Amount {
        let (budgets, accounts) = (self.books.budgets(), &self.books.policy().accounts);
        let is_topmost = |budget: &&Budget| {
            let parent = accounts.get(budget.account).parent;
            parent.is_none_or(|parent| self.books.chain(parent, &self.pool, "").next().is_none())
        };
        let own = budgets.iter().filter(|budget| budget.pool == self.pool && budget.cap.is_none()).filter(is_topmost);
        let monthly = Pacing { period: Period::Month, ..Pacing::default() };
        own.flat_map(|budget| budget.shares(month, monthly).0).map(|share| share.quota).sum()
    }

    /// The capacity that the quotas of the twelve months from that of `day` would keep busy.
    fn average_need(&self, day: Date) -> f64 {
        let months = || day.first_of_month().series(1.month()).take(12);
        let hours: f64 = months().map(|month| 24.0 * f64::from(month.days_in_month())).sum();
        months().map(|month| self.in_month(month)).sum::<Amount>().units() / hours * self.cpu_factor
    }
}

impl Model {
    /// The inventory counts what works on the first day, so older hardware has already come through its past.
    fn inventory(&self, day: Date) -> f64 {
        let in_service = self.hardware.iter().filter(|own| own.retired.as_ref().is_none_or(|retired| day < retired.0));
        let each = in_service.map(|hardware| {
            let surviving = |day: Date| self.retirement.surviving(hardware.bought.0, day);
            let at_first = surviving(self.start.0.max(hardware.bought.0));
            let share = if at_first > 0.0 { (surviving(day) / at_first).min(1.0) } else { 0.0 };
            let owned = hardware.owned.map_or(1.0, |owned| owned.0);
            f64::from(hardware.cores) * Factor::or_one(hardware.cpu_factor) * owned * share
        });
        each.fold(0.0, |sum, units| sum + units)
    }

    /// What is left on `day` of the purchases of `years`.
    fn purchased(&self, years: &[Year], day: Date) -> f64 {
        let cores: f64 = years.iter().map(|year| year.cores as f64 * self.retirement.surviving(year.date, day)).sum();
        cores * Factor::or_one(self.purchase.cpu_factor)
    }

    fn year(&self, date: Date, earlier: &[Year], promises: Option<&Promises>) -> Year {
        let stated = self.need.iter().filter(|need| need.years().contains(&date.year().unsigned_abs().into()));
        let average_need = match promises {
            Some(promises) if self.need.is_empty() => promises.average_need(date),
            _ => stated.fold(0.0, |sum, need| sum + need.units.0),
        };
        let need = average_need * (1.0 + self.headroom.map_or(0.0, |share| share.0));
        let inventory = self.inventory(date);
        let capacity = inventory + self.purchased(earlier, date);
        // Rounded, so that an error in a float's last digit buys nothing.
        let shortfall = ((need - capacity) * 1e6).round().max(0.0).abs() / 1e6;
        let purchase = &self.purchase;
        let lot = purchase.lot.map_or(1, |lot| lot.get());
        let lots = (shortfall / Factor::or_one(purchase.cpu_factor) / lot as f64 - 1e-9).ceil();
        let cores = (lots as u64).saturating_mul(lot);
        let cost = cores as f64 * purchase.price.0 / purchase.cores.get() as f64;
        Year { year: date.year(), date, inventory, capacity, average_need, need, shortfall, cores, cost }
    }

    fn month(&self, month: Date, years: &[Year], promises: &Promises) -> Month {
        let days = || month.series(1.day()).take_while(|day| day.month() == month.month());
        let delivered = |units: f64| Amount::from(24.0 * units / promises.cpu_factor);
        let deliverable = delivered(days().map(|day| self.inventory(day)).sum());
        let deliverable_with_purchases = deliverable + delivered(days().map(|day| self.purchased(years, day)).sum());
        let promised = promises.in_month(month);
        Month { month, promised, deliverable, deliverable_with_purchases, overcommitted: promised > deliverable }
    }

    fn first_gap(&self, years: &[Year]) -> Option<Date> {
        years.iter().find_map(|year| {
            let mut months = year.date.first_of_month().series(1.month()).skip(1).take(11);
            months.find(|day| self.inventory(*day) + self.purchased(years, *day) < year.average_need - 1e-6)
        })
    }

    /// `policy` has the grants, if the file [uses them](Self::uses_grants).
    pub fn plan(&self, policy: Option<Arc<Policy>>) -> Result<Plan, String> {
        let unit = policy.as_ref().map(|policy| policy.unit.clone());
        let promises = policy.map(|policy| Promises::new(self, policy)).transpose()?;
        let mut years = Vec::new();
        for date in self.start.0.series(1.year()).take(*self.years as usize) {
            years.push(self.year(date, &years, promises.as_ref()));
        }
        let months = self.start.0.first_of_month().series(1.month()).take(12 * years.len());
        Ok(Plan {
            months: months.filter_map(|month| Some(self.month(month, &years, promises.as_ref()?))).collect(),
            unit,
            first_gap: self.first_gap(&years),
            currency: self.purchase.currency.clone(),
            cores: years.iter().fold(0, |sum, year| sum.saturating_add(year.cores)),
            cost: years.iter().map(|year| year.cost).sum(),
            years,
        })
    }
}

impl Plan {
    /// Up to the last in which anything is promised.
    pub fn granted_months(&self) -> &[Month] {
        &self.months[..self.months.iter().rposition(|month| month.promised > Amount::ZERO).map_or(0, |at| at + 1)]
    }

    pub fn money(&self, cost: f64) -> String {
        format!("{cost:.0} {}", Shown(&self.currency)).trim_end().into()
    }

    /// The answers, in sentences.
    pub fn findings(&self) -> Vec<String> {
        let purchases = match self.years.iter().find(|year| year.cores > 0) {
            Some(first) => format!(
                "The hardware first falls short in {}. Closing every year's shortfall takes {} cores, for {}.",
                first.year,
                self.cores,
                self.money(self.cost)
            ),
            None => "The hardware covers the need at the start of every year.".into(),
        };
        let over = || self.months.iter().filter(|month| month.overcommitted);
        let quotas = match over().next() {
            _ if self.months.is_empty() => None,
            _ if self.granted_months().is_empty() => Some("No grant has a quota in these years.".into()),
            Some(first) => Some(format!(
                "The quotas exceed what the inventory can deliver in {}, first in {}; with the purchases, in {}.",
                counted(over().count() as u64, "month"),
                first.month.strftime("%Y-%m"),
                over().filter(|month| month.promised > month.deliverable_with_purchases).count()
            )),
            None => Some("The inventory can deliver every month's quotas.".into()),
        };
        let gap = self.first_gap.map(|day| {
            format!("Hardware retires between purchases, and on {day} too little is left for the average need.")
        });
        [purchases].into_iter().chain(gap).chain(quotas).collect()
    }
}
