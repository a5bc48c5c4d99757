//! The times that `--begin` takes.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::UnixTime;

const NAMED_HOURS: [(&str, i8); 5] = [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
const UNITS: [(&str, i64); 6] =
    [("", 1), ("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)];

/// Spells a time in the one form that needs neither a clock nor a time zone.
pub fn written(time: UnixTime) -> String {
    format!("uts{time}")
}

/// A time of day without a date is the next such time.
pub fn parse(text: &str, now: UnixTime, zone: &TimeZone) -> Option<Timestamp> {
    let text = text.trim().to_ascii_lowercase();
    if let Some(seconds) = text.strip_prefix("uts") {
        return Timestamp::from_second(seconds.parse().ok()?).ok();
    }
    if let Some(offset) = text.strip_prefix("now") {
        return Timestamp::from_second(now.checked_add(seconds(offset.trim())?)?).ok();
    }
    let now = zone.to_datetime(Timestamp::from_second(now).ok()?);
    let (day, rest) = leading_day(&text, now.date()).map_or((None, text.as_str()), |(day, rest)| (Some(day), rest));
    let separators: &[char] = if day.is_some() { &['t', '-', ' '] } else { &[] };
    let is_only = |name: &str| rest.strip_suffix(name).is_some_and(|before| before.trim_matches(separators).is_empty());
    let named = NAMED_HOURS.iter().find(|(name, _)| is_only(name));
    let rest = rest.trim_start_matches(separators);
    let time = match named {
        Some((_, hour)) => Time::new(*hour, 0, 0, 0).ok()?,
        None if day.is_some() && rest.is_empty() => Time::midnight(),
        None => time_of_day(rest)?,
    };
    let next_day = if time > now.time() { now.date() } else { now.date().tomorrow().ok()? };
    zone.to_timestamp(day.unwrap_or(next_day).to_datetime(time)).ok()
}

/// Reads what follows `now`, such as `+90` or `+2hours`.
fn seconds(offset: &str) -> Option<i64> {
    if offset.is_empty() {
        return Some(0);
    }
    let count = offset.trim_end_matches(char::is_alphabetic);
    let (_, each) = UNITS.iter().find(|(unit, _)| *unit == offset[count.len()..].trim_end_matches('s'))?;
    count.strip_prefix(['+', '-'])?;
    count.replace(' ', "").parse::<i64>().ok()?.checked_mul(*each)
}

/// Returns the day that `text` begins with, and the rest of the text. A day without a year is the next such day.
fn leading_day(text: &str, today: Date) -> Option<(Date, &str)> {
    for (word, days) in [("today", 0), ("tomorrow", 1)] {
        if let Some(rest) = text.strip_prefix(word) {
            return Some((today.checked_add(Span::new().days(days)).ok()?, rest));
        }
    }
    if let Some(fields) = text.get(..10).and_then(|start| strtime::parse("%Y-%m-%d", start).ok()) {
        return Some((day_of(fields.year()?, fields.month()?, fields.day()?)?, &text[10..]));
    }
    let (written, rest) = text.split_at(text.find(['-', ' ', 't']).unwrap_or(text.len()));
    let digits = written.replace(['/', '.'], "");
    let pair = |at: usize| digits.get(at..at + 2)?.parse::<i8>().ok();
    let (month, day) = (pair(0)?, pair(2)?);
    let year = match digits.len() {
        4 => today.year() + i16::from((month, day) < (today.month(), today.day())),
        6 => 2000 + i16::from(pair(4)?),
        _ => return None,
    };
    Some((day_of(year, month, day)?, rest))
}

/// Slurm takes a day up to the 31st in any month, and counts on into the next one.
fn day_of(year: i16, month: i8, day: i8) -> Option<Date> {
    let first = Date::new(year, month, 1).ok().filter(|_| (1..=31).contains(&day))?;
    first.checked_add(Span::new().days(day - 1)).ok()
}

fn time_of_day(text: &str) -> Option<Time> {
    let text = text.replace(' ', "").to_ascii_uppercase();
    ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I:%M:%S%p"].iter().find_map(|form| Time::strptime(form, &text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_sbatch_manual_is_read() {
        let now = "2026-07-01T13:00Z".parse::<Timestamp>().unwrap().as_second();
        for (text, expected) in [
            ("now", "2026-07-01T13:00:00Z"),
            ("now+60", "2026-07-01T13:01:00Z"),
            ("now+1hour", "2026-07-01T14:00:00Z"),
            ("NOW + 2 weeks", "2026-07-15T13:00:00Z"),
            ("16:00", "2026-07-01T16:00:00Z"),
            ("9:30:15", "2026-07-02T09:30:15Z"),
            ("4:00 PM", "2026-07-01T16:00:00Z"),
            ("noon", "2026-07-02T12:00:00Z"),
            ("teatime", "2026-07-01T16:00:00Z"),
            ("tomorrow", "2026-07-02T00:00:00Z"),
            ("2027-01-20T12:34:00", "2027-01-20T12:34:00Z"),
            ("2027-01-20", "2027-01-20T00:00:00Z"),
            ("01/20/28", "2028-01-20T00:00:00Z"),
            ("0120", "2027-01-20T00:00:00Z"),
            ("08/20-06:00", "2026-08-20T06:00:00Z"),
            ("0229", "2027-03-01T00:00:00Z"),
            ("02/29/28", "2028-02-29T00:00:00Z"),
            ("2027-04-31", "2027-05-01T00:00:00Z"),
            ("tomorrow teatime", "2026-07-02T16:00:00Z"),
            ("2027-01-20Tnoon", "2027-01-20T12:00:00Z"),
            ("uts86400", "1970-01-02T00:00:00Z"),
        ] {
            assert_eq!(
                parse(text, now, &TimeZone::UTC).map(|time| time.to_string()).as_deref(),
                Some(expected),
                "{text}"
            );
        }
        for bad in [
            "",
            "soon",
            "afternoon",
            "tomorrow afternoon",
            "0232",
            "now+",
            "now5",
            "now+1month",
            "25:00",
            "2027-13-01",
            "now+9999999999999999weeks",
            "ééééé",
        ] {
            assert_eq!(parse(bad, now, &TimeZone::UTC), None, "{bad}");
        }
    }
}
