//! Shows a replay as one HTML page that needs no other file.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::civil::Date;

use super::comparison::{Change, Comparison, Effect};
use super::figures::Account;
use super::result::{Day, Replay};
use crate::chart::{Chart, Ranking, figure};
use crate::policy::DEFAULT_POOL;

/// A ranking names at most this many accounts.
const MOST_RANKED: usize = 12;
/// The site factor is drawn for at most this many accounts, because a browser must load all the plots.
const MOST_PLOTTED: usize = 500;
/// If the replay has more days than this, each bar is a month.
const MOST_BARS: usize = 100;

#[derive(Template)]
#[template(path = "replay.html")]
pub struct Page<'a> {
    pub trace: &'a str,
    pub policy: &'a str,
    pub replay: &'a Replay,
}

/// Ranks the values by size, whether they are positive or negative.
fn ranking(title: &str, unit: &str, values: impl Iterator<Item = (impl ToString, f64)>) -> Ranking {
    let mut values: Vec<_> = values.filter(|(_, value)| *value != 0.0).collect();
    values.sort_by(|(_, one), (_, other)| other.abs().total_cmp(&one.abs()));
    let unit = if values.len() > MOST_RANKED { &format!("{unit}; {MOST_RANKED} of {}", values.len()) } else { unit };
    values.truncate(MOST_RANKED);
    Ranking::new(title, unit, values)
}

impl Page<'_> {
    fn days(&self) -> impl Iterator<Item = Date> {
        let days = std::iter::successors(self.replay.first_day, |day| day.tomorrow().ok());
        days.take_while(|day| Some(*day) <= self.replay.last_day)
    }

    fn period(&self) -> &'static str {
        if self.days().nth(MOST_BARS).is_some() { "month" } else { "day" }
    }

    fn over_time(&self, value: impl Fn(&Day) -> f64) -> BTreeMap<Date, f64> {
        let is_monthly = self.period() == "month";
        let mut sums = BTreeMap::new();
        for day in self.days() {
            *sums.entry(if is_monthly { day.first_of_month() } else { day }).or_default() +=
                self.replay.days.get(&day).map_or(0.0, &value);
        }
        sums
    }

    fn charges(&self) -> Chart {
        Chart::new(&format!("Charged each {}", self.period()), &self.replay.unit)
            .bars("charged", self.over_time(|day| day.charged.units()))
    }

    fn charges_by_account(&self) -> Ranking {
        let charges = self.replay.accounts.iter().map(|row| (&row.account, row.figures.charged.units()));
        ranking("Charged by account", &self.replay.unit, charges)
    }

    fn refusals(&self) -> Chart {
        let reasons: BTreeSet<&str> = self.replay.refusals.iter().map(|row| row.reason.as_str()).collect();
        reasons.into_iter().fold(Chart::new(&format!("Refused each {}", self.period()), "jobs"), |chart, reason| {
            chart.bars(reason, self.over_time(|day| day.rejected.get(reason).map_or(0.0, |jobs| *jobs as f64)))
        })
    }

    fn refusals_by_account(&self) -> Ranking {
        let refused = self.replay.accounts.iter().map(|row| (&row.account, row.figures.rejected as f64));
        ranking("Refused by account", "jobs", refused)
    }

    fn changes(&self, against: &Comparison) -> [Ranking; 2] {
        let of = |title, unit, difference: fn(&Change) -> f64| {
            ranking(title, unit, against.accounts.iter().map(|change| (&change.account, difference(change))))
        };
        [
            of("Change in jobs that run", "jobs", |change| change.after.ran() as f64 - change.before.ran() as f64),
            of("Change in charges", &self.replay.unit, |change| (change.after.charged - change.before.charged).units()),
        ]
    }

    fn paced(&self) -> impl Iterator<Item = &Account> {
        self.replay.accounts.iter().filter(|row| !row.site_factor.is_empty()).take(MOST_PLOTTED)
    }

    fn site_factor(&self, account: &Account) -> Chart {
        let chart = Chart::new("Site factor", "at the end of each day");
        account.site_factor.iter().fold(chart, |chart, (pool, factors)| {
            let last = self.replay.last_day.zip(factors.values().next_back().copied());
            let points = factors.iter().map(|(day, factor)| (*day, *factor)).chain(last);
            let name = if pool == DEFAULT_POOL { "site factor" } else { pool };
            chart.steps(name, points.map(|(day, factor)| (day, f64::from(factor))))
        })
    }
}
