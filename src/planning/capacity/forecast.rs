//! The result of a capacity forecast: the figures of each year and month, and the findings in words.

use jiff::civil::Date;
use serde::Serialize;

use crate::billing::Amount;
use crate::job::{Shown, counted};

#[derive(Serialize)]
pub struct Forecast {
    pub years: Vec<Year>,
    /// This is empty if the capacity file does not use the grants.
    pub months: Vec<Month>,
    /// The policy's unit, which the amounts in `months` are in.
    pub unit: Option<String>,
    pub currency: String,
    pub cores: u64,
    pub cost: f64,
    /// The first month that begins, between two purchases, with less capacity than the average need.
    pub first_gap: Option<Date>,
}

/// The figures on the day on which the year's purchase is made.
#[derive(Serialize)]
pub struct Year {
    pub year: i16,
    pub date: Date,
    /// The capacity of the inventory that still works.
    pub inventory: f64,
    /// The inventory, plus what still works of earlier years' purchases.
    pub capacity: f64,
    pub average_need: f64,
    /// The average need, plus the headroom.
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
    /// What the inventory alone can deliver, with every core busy.
    pub deliverable: Amount,
    pub deliverable_with_purchases: Amount,
    pub overcommitted: bool,
}

fn as_month<S: serde::Serializer>(day: &Date, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&day.strftime("%Y-%m"))
}

impl Forecast {
    /// Returns the months up to the last one that has a quota.
    pub fn granted_months(&self) -> &[Month] {
        &self.months[..self.months.iter().rposition(|month| month.promised > Amount::ZERO).map_or(0, |at| at + 1)]
    }

    pub fn money(&self, cost: f64) -> String {
        format!("{cost:.0} {}", Shown(&self.currency)).trim_end().into()
    }

    /// States the results in sentences.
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
