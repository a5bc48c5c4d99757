//! The plots of some periods of a project's grants: what was left of them, and who spent them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::civil::Date;

use crate::billing::Amount;
use crate::books::GrantShare;
use crate::calendar::day_after;
use crate::chart::{Chart, Ranking};
use crate::job::Name;
use crate::ledger::DayTotal;
use crate::reports::payments::PaidPeriods;
use crate::reports::prospect::Prospect;

const MOST_SPENDERS: usize = 15;

/// What the periods would have left at the start of `day`, if each were spent evenly.
fn even_remainder(shares: &[GrantShare], day: Date) -> Amount {
    let left = |share: &GrantShare| {
        let days_from = |first: Date| i128::from((share.period.end - first).get_days()) + 1;
        share.budget.share(days_from(day).clamp(0, days_from(share.period.start)), days_from(share.period.start))
    };
    shares.iter().map(left).sum()
}

/// A day's use is drawn from the start of that day to the start of the next. `prospect` is given while a period is live.
pub fn burn_down(periods: &PaidPeriods<'_>, unit: &str, today: Date, prospect: Option<&Prospect>) -> Chart {
    let ((first, last), mut now) = (periods.days().into_inner(), periods.sum(|share| share.budget));
    let mut left = BTreeMap::from([(first, now)]);
    for (total, paid) in &periods.paid {
        let day = total.day.clamp(first, last.min(today).max(first));
        left.entry(day).or_insert(now);
        now -= *paid;
        left.insert(day_after(day), now);
    }
    left.insert(day_after(last.min(today)).max(first), now);
    let corners = periods.shares.iter().flat_map(|share| [share.period.start, day_after(share.period.end)]);
    // The line ends where other periods pay, since their funds are not in this plot.
    let first_end = periods.shares.iter().map(|share| day_after(share.period.end)).min().unwrap_or(last);
    let forecast =
        prospect.filter(|prospect| prospect.pace > Amount::ZERO && prospect.runs_out != Some(today)).map(|prospect| {
            let end = prospect.runs_out.map_or(first_end, |day| day_after(day).min(first_end));
            let spent = prospect.pace.times((end - day_after(today)).get_days().max(0) as u64);
            [(day_after(today), now), (end, (now - spent).max(-periods.sum(|share| share.overdraft)).min(now))]
        });
    Chart::new("Budget left", unit)
        .line("left", left.into_iter().map(|(day, amount)| (day, amount.units())))
        .guide("at this pace", forecast.into_iter().flatten().map(|(day, amount)| (day, amount.units())))
        .guide("spent evenly", corners.map(|day| (day, even_remainder(&periods.shares, day).units())))
}

/// Ranks what the periods have paid, by the name that `name_of` gives each total. It adds up to their use.
pub fn ranking(title: &str, periods: &PaidPeriods<'_>, unit: &str, name_of: impl Fn(&DayTotal) -> Name) -> Ranking {
    let mut sums: BTreeMap<Name, Amount> = BTreeMap::new();
    for (total, paid) in &periods.paid {
        *sums.entry(name_of(total)).or_default() += *paid;
    }
    let mut ranked: Vec<(Name, Amount)> = sums.into_iter().filter(|(_, sum)| *sum != Amount::ZERO).collect();
    ranked.sort_by_key(|(_, sum)| Reverse(*sum));
    if ranked.len() > MOST_SPENDERS + 1 {
        let rest = ranked.split_off(MOST_SPENDERS);
        ranked.push((format!("({} more)", rest.len()).into(), rest.iter().map(|(_, sum)| *sum).sum()));
    }
    let (first, last) = periods.days().into_inner();
    Ranking::new(
        title,
        &format!("{unit}, {first} to {last}"),
        ranked.into_iter().map(|(name, sum)| (name, sum.units())),
    )
}
