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
    /// What this run had lasted when its job was last read, at `read_at`.
    pub seconds: u64,
    #[serde(rename = "sighted")]
    pub read_at: UnixTime,
    pub suspended: bool,
    /// The limit now, which may no longer be the one that it started with.
    pub time_limit: TimeLimit,
}

impl OpenRun {
    pub fn seconds_at(&self, time: UnixTime) -> u64 {
        if self.suspended { self.seconds } else { self.seconds.saturating_add_signed(time - self.read_at) }
    }

    pub fn accrued(&self, time: UnixTime) -> Amount {
        self.priced.terms.accrued(self.seconds_at(time))
    }

    pub fn accrued_by_day(&self, calendar: &Calendar, time: UnixTime) -> impl Iterator<Item = (Date, Amount)> {
        day_shares(calendar, self.priced.run.key.start, time, self.accrued(time))
    }

    /// What the run costs in all if the job runs for so long, with the runs before a resize.
    pub fn cost_within(&self, job_seconds: u64) -> Amount {
        self.priced.terms.charge(job_seconds.saturating_sub(self.earlier_seconds))
    }

    /// What the run can still cost. A run without a time limit holds nothing.
    pub fn held(&self, time: UnixTime) -> Amount {
        (self.cost_within(self.time_limit.seconds().unwrap_or(0)) - self.accrued(time)).max(Amount::ZERO)
    }
}
