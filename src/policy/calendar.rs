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

#[derive(Clone, Debug, PartialEq)]
pub struct Calendar {
    pub zone: TimeZone,
}

impl Calendar {
    /// The end of the year 9000. Later times are read as this one, so that no date arithmetic can overflow.
    const LAST: UnixTime = 221_876_928_000;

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

    /// RFC 3339, with the site's offset.
    pub fn written(&self, time: UnixTime) -> String {
        let instant = Self::instant(time);
        instant.display_with_offset(self.zone.to_offset(instant)).to_string()
    }

    pub fn start_of(&self, day: Date) -> UnixTime {
        self.zone.to_timestamp(day.into()).map_or(Self::LAST, |instant| instant.as_second())
    }

    /// The first second that no longer belongs to `day`.
    pub fn end_of(&self, day: Date) -> UnixTime {
        day.tomorrow().map_or(Self::LAST, |next| self.start_of(next))
    }

    /// A time as typed on a command line. A bare date stands for its first second, or with `late` for its last.
    pub fn parse(&self, text: &str, late: bool) -> Result<Moment, String> {
        let text = text.trim();
        let bare_date = !text.contains([':', 'T', 't', ' ']);
        let time = match (text.parse::<Timestamp>(), text.parse::<DateTime>()) {
            _ if text == "now" => return Ok(self.now()),
            (Ok(instant), _) => instant.as_second(),
            (_, Ok(local)) if bare_date && late => self.end_of(local.date()) - 1,
            (_, Ok(local)) => self.zone.to_timestamp(local).map_err(|error| error.to_string())?.as_second(),
            _ => return Err(format!("`{text}` is not a time: write 2026-06-30 or 2026-06-30T18:00")),
        };
        Ok(self.moment(time))
    }
}
