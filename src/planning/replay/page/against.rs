//! The part of a replay's page that compares two policies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::plots::ranking;
use super::{Page, amount};
use crate::billing::Amount;
use crate::chart::{Ranking, grouped};
use crate::input::file_name;
use crate::job::Name;
use crate::planning::replay::change::{Change, Pair};
use crate::planning::replay::effect::Effect;
use crate::planning::replay::fate::Kind;
use crate::planning::replay::losses::{Loss, PoolAmount};
use crate::planning::replay::{Comparison, Figures};
use crate::planning::table::{Cell, Table};

pub struct Against<'a> {
    page: &'a Page<'a>,
    pub comparison: &'a Comparison,
    /// The file of the policy that is replaced, without its folder.
    pub other: String,
}

fn effect(effect: Effect) -> Cell {
    match effect {
        Effect::Gains => Cell::styled("gains", "good"),
        Effect::Loses => Cell::styled("loses", "bad"),
        Effect::Same => Cell::styled("same", "quiet"),
        Effect::Mixed | Effect::Unknown => Cell::text(effect.as_str()),
    }
}

/// The spaces do not break, so that the two figures stay on one line.
fn from_to(figures: Pair<String>) -> String {
    if figures.before == figures.after {
        figures.after
    } else {
        format!("{}\u{a0}→\u{a0}{}", figures.before, figures.after)
    }
}

impl<'a> Against<'a> {
    pub fn new(page: &'a Page<'a>, comparison: &'a Comparison) -> Self {
        Self { page, comparison, other: file_name(Path::new(&comparison.policy)) }
    }

    pub fn totals(&self) -> Table {
        let (old, new) = (self.comparison, self.page.replay);
        let counts = |own: &Figures| [own.finished(), own.rejected, own.cut, own.parked, own.moved];
        let names = ["Jobs run in full", "Refused", "Cut short", "Parked", "Moved"];
        let mut rows = Vec::new();
        for ((name, before), after) in names.into_iter().zip(counts(&old.total)).zip(counts(&new.total)) {
            if before + after > 0 {
                rows.push(vec![Cell::text(name), Cell::count(before), Cell::count(after)]);
            }
        }
        let pools: BTreeSet<&Name> = old.pools.keys().chain(new.pools.keys()).collect();
        for pool in pools {
            let totals = [&old.pools, &new.pools].map(|own| own.get(pool).filter(|sum| sum.charged != Amount::ZERO));
            if totals.iter().any(Option::is_some) {
                let [before, after] = totals.map(|total| match total {
                    Some(total) => Cell::number(total.charged.units()).with([total.unit.clone()]),
                    None => Cell::count(0),
                });
                rows.push(vec![Cell::text(format!("Charged{}", self.page.in_pool(pool))), before, after]);
            }
        }
        Table::new(&["", &format!("Before: {}", self.other), &format!("After: {}", self.page.policy)], &[], rows)
    }

    /// An account without a verdict may still lose many jobs, so the three parts are counted too.
    pub fn parts(&self) -> Table {
        let row = |name: &str, part: fn(&Change) -> Effect| {
            let count = |effect| self.comparison.accounts.iter().filter(|change| part(change) == effect).count() as u64;
            vec![Cell::text(name), Cell::count(count(Effect::Loses)), Cell::count(count(Effect::Gains))]
        };
        let rows =
            [row("Jobs", |own| own.jobs), row("Charges", |own| own.charges), row("Priority", |own| own.priority)];
        Table::new(&["", "Accounts that lose", "Accounts that gain"], &[], rows)
    }

    /// There is one ranking for jobs, and one for each pool whose charges can be compared.
    pub fn rankings(&self) -> Vec<Ranking> {
        let (changes, mut rankings) = (&self.comparison.accounts, Vec::new());
        if changes.iter().any(|change| change.more_finished() != 0) {
            let jobs = changes.iter().map(|change| (&change.account, change.more_finished() as f64));
            rankings.push(ranking("Change in jobs run in full", "jobs", jobs));
        }
        let mut pools: BTreeMap<(&Name, &str), BTreeMap<&Name, f64>> = BTreeMap::new();
        for change in changes {
            for price in &change.prices {
                if let Some(rise) = price.rise().filter(|rise| *rise != Amount::ZERO) {
                    let savings = pools.entry((&price.after.pool, &price.after.unit)).or_default();
                    *savings.entry(&change.account).or_default() -= rise.units();
                }
            }
        }
        // Savings are drawn in place of charges, so that a loss points to the left in every ranking.
        for ((pool, unit), savings) in pools {
            let title = format!("Saved on the same jobs{}", self.page.in_pool(pool));
            rankings.push(ranking(&title, &format!("{unit}; negative is dearer"), savings.into_iter()));
        }
        rankings
    }

    fn price(&self, price: &Pair<PoolAmount>) -> String {
        let Pair { before, after } = price;
        if before.pool != after.pool || before.unit != after.unit {
            return format!("{} → {}", self.page.cost(before), self.page.cost(after));
        }
        // Large amounts are shown without decimals, which could hide the change.
        let is_small_change = amount(before.amount) == amount(after.amount) && price.rise() != Some(Amount::ZERO);
        let amounts =
            Pair { before, after }.map(|own| if is_small_change { own.amount.to_string() } else { amount(own.amount) });
        format!("{} {}{}", from_to(amounts), after.unit, self.page.in_pool(&after.pool))
    }

    fn loss(&self, loss: &Loss) -> String {
        let another = if loss.setback.kind == Kind::Cut { "another " } else { "" };
        let cost = loss.would_cost.as_ref().map(|cost| format!(", would have cost {another}{}", self.page.cost(cost)));
        format!("{} {}{}", grouped(loss.jobs as f64), loss.setback, cost.unwrap_or_default())
    }

    pub fn accounts(&self) -> Table {
        let row = |change: &Change| {
            let finished = change.finished.map(|jobs| grouped(jobs as f64));
            let site_factor = change.site_factor.map(|means| from_to(means.map(|mean| grouped(mean.into()))));
            vec![
                Cell::text(&change.account),
                effect(change.effect),
                effect(change.jobs).with([format!("{}\u{a0}in\u{a0}full", from_to(finished))]),
                effect(change.charges).with(change.prices.iter().map(|price| self.price(price))),
                effect(change.priority).with(site_factor),
                Cell::sentences(change.losses.iter().map(|loss| self.loss(loss))),
            ]
        };
        let headings = ["Account", "Verdict", "Jobs", "Charges", "Priority", "Jobs that it loses"];
        Table::new(&headings, &["Jobs that it loses"], self.comparison.accounts.iter().map(row))
    }
}
