//! The dates of the drafted grants, from `PriorityUsageResetPeriod`.

use std::ops::RangeInclusive;

use jiff::ToSpan;
use jiff::civil::Date;

use crate::books::period;
use crate::policy::Period;

pub struct Dates {
    pub days: RangeInclusive<Date>,
    /// Slurm grants a limit anew so many times in those days.
    pub resets: u32,
    /// This sentence says where the dates come from.
    pub remark: String,
}

impl Dates {
    pub fn new(reset_period: &str, today: Date) -> Self {
        let (name, year) = (reset_period.to_uppercase(), today.first_of_year()..=today.last_of_year());
        let days = match name.as_str() {
            "DAILY" => return Self::rest_of_year(&name, today, today, 1),
            // Slurm's week begins on Sunday.
            "WEEKLY" => {
                let sunday = today.saturating_sub(today.weekday().to_sunday_zero_offset().days());
                return Self::rest_of_year(&name, today, sunday, 7);
            }
            "MONTHLY" => period(today, Period::Month),
            "QUARTERLY" => period(today, Period::Quarter),
            "YEARLY" => Some(year.clone()),
            _ => None,
        };
        let remark = match days.as_ref().map(|days| (days.start(), days.end())) {
            Some((start, end)) => format!("They run from {start} to {end}, since PriorityUsageResetPeriod is {name}."),
            None => format!("A limit has no dates, so {} to {} is a guess.", year.start(), year.end()),
        };
        Self { days: days.unwrap_or(year), resets: 1, remark }
    }

    /// No grant repeats by the day or the week, so one covers all the periods that reach to the end of the year.
    fn rest_of_year(name: &str, today: Date, start: Date, days_each: u32) -> Self {
        let resets = (today.last_of_year().duration_since(start).as_hours() / 24) as u32 / days_each + 1;
        let end = start.saturating_add(i64::from(resets * days_each - 1).days());
        let remark = format!(
            "PriorityUsageResetPeriod is {name}, and no grant repeats that often. So they run from {start} to {end}, and \
             each budget and cap is {resets} times its limit. An account may spend that sooner than Slurm would let it."
        );
        Self { days: start..=end, resets, remark }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_short_period_is_counted_to_the_end_of_the_year() {
        // 2 December 2026 is a Wednesday, and 1 January 2027 a Friday.
        let cases = [
            ("weekly", date(2026, 12, 2), date(2026, 11, 29)..=date(2027, 1, 2), 5),
            ("WEEKLY", date(2027, 1, 1), date(2026, 12, 27)..=date(2028, 1, 1), 53),
            ("DAILY", date(2026, 12, 2), date(2026, 12, 2)..=date(2026, 12, 31), 30),
            ("MONTHLY", date(2026, 12, 2), date(2026, 12, 1)..=date(2026, 12, 31), 1),
            ("NONE", date(2026, 12, 2), date(2026, 1, 1)..=date(2026, 12, 31), 1),
        ];
        for (name, today, days, resets) in cases {
            let dates = Dates::new(name, today);
            assert_eq!((dates.days, dates.resets), (days, resets), "{name}");
        }
    }
}
