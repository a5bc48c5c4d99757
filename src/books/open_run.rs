//! A run that has not ended: what it has accrued, and what it can still cost.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::billing::{Amount, PricedRun, day_shares};
use crate::calendar::Calendar;
use crate::job::{TimeLimit, UnixTime};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenRun {
    pub priced: PricedRun,
    /// What the job ran before a resize began this run.
    pub earlier_seconds: u64,
    /// What this run had lasted when it was `sighted`.
    pub seconds: u64,
    pub sighted: UnixTime,
    pub suspended: bool,
    /// The limit now, which may no longer be the one that it started with.
    pub time_limit: TimeLimit,
}

impl OpenRun {
    pub fn seconds_at(&self, time: UnixTime) -> u64 {
        if self.suspended { self.seconds } else { self.seconds.saturating_add_signed(time - self.sighted) }
    }

    pub fn accrued(&self, time: UnixTime) -> Amount {
        self.priced.terms.accrued(self.seconds_at(time))
    }

    pub fn accrued_by_day(&self, calendar: &Calendar, time: UnixTime) -> impl Iterator<Item = (Date, Amount)> {
        day_shares(calendar, self.priced.run.key.start, time, self.accrued(time))
    }

    /// What it can still cost under `limit`.
    pub fn remaining(&self, limit: TimeLimit, time: UnixTime) -> Amount {
        let whole = self.priced.terms.charge(limit.seconds().unwrap_or(0).saturating_sub(self.earlier_seconds));
        (whole - self.accrued(time)).max(Amount::ZERO)
    }

    pub fn held(&self, time: UnixTime) -> Amount {
        self.remaining(self.time_limit, time)
    }
}
