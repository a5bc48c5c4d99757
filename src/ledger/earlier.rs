//! Reads the use before an extent as a few sums. They come from whole months and years wherever no span divides one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use jiff::ToSpan;
use jiff::civil::Date;
use rusqlite::types::ValueRef;
use rusqlite::{Row, params};

use super::columns::{self, day_number, select_list};
use super::{DayTotal, Error, Ledger, Result, Sums};
use crate::billing::{Amount, Payer};
use crate::books::Spans;
use crate::job::Name;

select_list!(sum_column: first_day, pool, user, origin, used, adjusted);

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    /// The users are summed together.
    Month,
    Year,
}

impl Unit {
    fn select(self) -> &'static str {
        match self {
            Self::Month => {
                "SELECT month * 100 + 1 AS first_day, pool, '' AS user, origin, used, adjusted FROM month_totals
                 WHERE account = ?1 AND month BETWEEN ?2 / 100 AND ?3 / 100"
            }
            Self::Year => {
                "SELECT year * 10000 + 101 AS first_day, pool, user, origin, used, adjusted FROM year_totals
                 WHERE account = ?1 AND year BETWEEN ?2 / 10000 AND ?3 / 10000"
            }
        }
    }

    fn last_day(self, day: Date) -> Date {
        if self == Self::Month { day.last_of_month() } else { day.last_of_year() }
    }
}

fn amount(row: &Row<'_>, column: usize) -> Result<Amount> {
    match row.get_ref(column)? {
        ValueRef::Integer(sum) => Ok(Amount(sum.into())),
        ValueRef::Real(overflowed) => Ok(Amount(overflowed as i128)),
        _ => Err(Error::Damaged),
    }
}

/// The sums by a span's first day, pool, user and origin.
type SpanSums = BTreeMap<(Date, Name, Name, Name), Sums>;

impl Ledger {
    /// Returns what `account` used before `end`, as one total for each span. Its charges are less the refunds, and it counts
    /// no runs. The user is empty unless the spans need it.
    pub(super) fn earlier_totals(&self, account: &Name, spans: &Spans, end: Date) -> Result<Vec<DayTotal>> {
        let Some(first) = spans.first_day() else { return Ok(Vec::new()) };
        let (by_user_from, mut sums) = (spans.by_user_from.unwrap_or(end), SpanSums::new());
        for (unit, start, end) in [(Unit::Month, first, by_user_from), (Unit::Year, by_user_from, end)] {
            if start < end {
                self.sum_up(account, spans, unit, start..=end.saturating_sub(1.day()), &mut sums)?;
            }
        }
        let total = |((day, pool, user, origin), sums)| {
            let payer = Payer { account: account.clone(), pool, user };
            DayTotal { payer, day, origin, sums, as_of: None }
        };
        Ok(sums.into_iter().map(total).collect())
    }

    fn sum_up(
        &self,
        account: &str,
        spans: &Spans,
        unit: Unit,
        days: RangeInclusive<Date>,
        sums: &mut SpanSums,
    ) -> Result<()> {
        let (sql, mut divided) = (format!("SELECT {} FROM ({})", sum_column::LIST, unit.select()), BTreeSet::new());
        self.rows(&sql, params![account, day_number(*days.start()), day_number(*days.end())], |row| {
            let first = columns::day(row, sum_column::first_day)?;
            let last = unit.last_day(first);
            match spans.start_of(last).filter(|start| *start <= first && last <= *days.end()) {
                Some(start) => {
                    let [pool, user, origin] =
                        [sum_column::pool, sum_column::user, sum_column::origin].map(|at| columns::name(row, at));
                    let (charged, adjusted) = (amount(row, sum_column::used)?, amount(row, sum_column::adjusted)?);
                    *sums.entry((start, pool?, user?, origin?)).or_default() +=
                        Sums { charged, adjusted, ..Sums::default() };
                }
                None => _ = divided.insert((first.max(*days.start()), last.min(*days.end()))),
            }
            Ok(())
        })?;
        for (first, last) in divided {
            for DayTotal { payer, day, origin, sums: own, .. } in self.day_totals(account, first..=last)? {
                let user = if unit == Unit::Year { payer.user } else { Name::default() };
                *sums.entry((spans.start_of(day).unwrap_or(day), payer.pool, user, origin)).or_default() +=
                    Sums { charged: own.used().runs, adjusted: own.adjusted, ..Sums::default() };
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
