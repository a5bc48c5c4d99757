//! Days in the site's time zone.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use crate::job::UnixTime;

/// A time, with the site's day that it falls in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub time: UnixTime,
    pub day: Date,
}

/// The last day that there is stands for any later one.
pub fn day_after(day: Date) -> Date {
    day.tomorrow().unwrap_or(day)
}

impl Moment {
    /// It comes after every other moment of `day`, in any time zone. So its `time` is only good for comparing.
    pub fn last_of(day: Date) -> Self {
        Self { time: UnixTime::MAX, day }
    }
}

/// The second that a date stands for when it is typed without a time of day.
#[derive(Clone, Copy, PartialEq)]
pub enum BareDate {
    StartOfDay,
    EndOfDay,
}

#[derive(Debug, thiserror::Error)]
pub enum BadTime {
    #[error("`{typed}` is not a time: write 2026-06-30 or 2026-06-30T18:00")]
    Unreadable { typed: String },
    #[error("{0}")]
    OutOfRange(jiff::Error),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Calendar {
    pub zone: TimeZone,
}

impl Calendar {
    /// This is the end of the year 9000. Later times are read as this one, so that no date arithmetic can overflow.
    const LAST: UnixTime = 221_876_928_000;

    /// `TZ` is ignored, so that the controller and every user's command agree on the days. Like the C library, it takes
    /// UTC if the machine has no zone.
    pub fn of_machine() -> Self {
        Self { zone: TimeZone::try_system_with_tz_env(None).unwrap_or(TimeZone::UTC) }
    }

    fn instant(time: UnixTime) -> Timestamp {
        Timestamp::from_second(time.clamp(0, Self::LAST)).unwrap_or_default()
    }

    pub fn local(&self, time: UnixTime) -> DateTime {
        self.zone.to_datetime(Self::instant(time))
    }

    pub fn moment(&self, time: UnixTime) -> Moment {
        Moment { time, day: self.local(time).date() }
    }

    pub fn now(&self) -> Moment {
        self.moment(Timestamp::now().as_second())
    }

    /// Formats a time by RFC 3339, with the site's offset.
    pub fn written(&self, time: UnixTime) -> String {
        let instant = Self::instant(time);
        instant.display_with_offset(self.zone.to_offset(instant)).to_string()
    }

    pub fn start_of(&self, day: Date) -> UnixTime {
        self.zone.to_timestamp(day.into()).map_or(Self::LAST, |instant| instant.as_second())
    }

    /// Returns the first second after `day`.
    pub fn end_of(&self, day: Date) -> UnixTime {
        day.tomorrow().map_or(Self::LAST, |next| self.start_of(next))
    }

    /// Returns the end of a span of time that lasts until `moment`. The last second of a day stands for the whole day.
    pub fn end_of_time_until(&self, moment: Moment) -> UnixTime {
        moment.time + i64::from(moment.time + 1 == self.end_of(moment.day))
    }

    /// Reads a time as it is typed on a command line.
    pub fn parse(&self, text: &str, bare_date: BareDate) -> Result<Moment, BadTime> {
        let text = text.trim();
        let is_bare_date = !text.contains([':', 'T', 't', ' ']);
        let time = match (text.parse::<Timestamp>(), text.parse::<DateTime>()) {
            _ if text == "now" => return Ok(self.now()),
            (Ok(instant), _) => instant.as_second(),
            (_, Ok(local)) if is_bare_date && bare_date == BareDate::EndOfDay => self.end_of(local.date()) - 1,
            (_, Ok(local)) => self.zone.to_timestamp(local).map_err(BadTime::OutOfRange)?.as_second(),
            _ => return Err(BadTime::Unreadable { typed: text.into() }),
        };
        Ok(self.moment(time))
    }
}
