//! Shows a forecast as one HTML page that needs no other file.

use askama::Template;

use super::forecast::{Forecast, Month, Year};
use crate::billing::Amount;
use crate::chart::Chart;

#[derive(Template)]
#[template(path = "capacity.html")]
pub struct Page<'a> {
    pub file: &'a str,
    pub forecast: &'a Forecast,
}

impl Page<'_> {
    fn yearly(&self, value: fn(&Year) -> f64) -> impl Iterator<Item = (i32, f64)> {
        self.forecast.years.iter().map(move |year| (year.year.into(), value(year)))
    }

    fn capacity(&self) -> Chart<i32> {
        Chart::new("Capacity and need", "cores × CPU factor")
            .bars("inventory", self.yearly(|year| year.inventory))
            .line("need with headroom", self.yearly(|year| year.need))
            .bars("earlier purchases", self.yearly(|year| year.capacity - year.inventory))
            .bars("shortfall", self.yearly(|year| year.shortfall))
            .guide("average need", self.yearly(|year| year.average_need))
    }

    fn costs(&self) -> Chart<i32> {
        Chart::new("Cost of closing the shortfall", &self.forecast.currency).bars("cost", self.yearly(|year| year.cost))
    }

    fn quotas(&self, unit: &str) -> Chart {
        let monthly = |value: fn(&Month) -> Amount| {
            self.forecast.granted_months().iter().map(move |month| (month.month, value(month).units()))
        };
        Chart::new("Quotas and what can be delivered", &format!("{unit} a month"))
            .bars("quotas", monthly(|month| month.promised))
            .line("inventory", monthly(|month| month.deliverable))
            .guide("with purchases", monthly(|month| month.deliverable_with_purchases))
    }
}
