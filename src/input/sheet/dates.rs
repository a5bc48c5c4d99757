//! Reads dates as spreadsheets write them.

use jiff::civil::Date;

/// These spellings have only one meaning.
const PLAIN: &[&str] = &["%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d-%b-%y", "%Y%m%d"];

const OLDEST_SHORT_YEAR: i16 = 2016;
const FOUR_DIGITS: &str = "needs its year in four digits: write it as 2026-12-31";

/// Joins the date's parts with hyphens, and removes the time of day that spreadsheets add.
fn normalized(text: &str) -> String {
    let clock = text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T']));
    let parts = text[..clock.unwrap_or(text.len())].split(['-', '/', '.', ',', ' ']).filter(|part| !part.is_empty());
    parts.collect::<Vec<&str>>().join("-")
}

fn parsed(text: &str, formats: &[&str]) -> Option<Date> {
    formats
        .iter()
        .filter_map(|format| Date::strptime(format, text).ok())
        .find(|date| (1970..9000).contains(&date.year()))
}

/// The order of the day and the month in a date such as 01/02/2026.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

impl Order {
    fn read(self, parts: &str) -> Option<Date> {
        match self {
            Self::DayFirst => parsed(parts, &["%d-%m-%Y", "%d-%m-%y"]),
            Self::MonthFirst => parsed(parts, &["%m-%d-%Y", "%m-%d-%y"]),
        }
    }
}

/// Returns the order that `text` must have, if only one order makes it a date.
pub fn evident_order(text: &str) -> Option<Order> {
    let parts = normalized(text);
    match (Order::DayFirst.read(&parts), Order::MonthFirst.read(&parts)) {
        (Some(_), None) => Some(Order::DayFirst),
        (None, Some(_)) => Some(Order::MonthFirst),
        _ => None,
    }
}

/// `order` decides how to read a date that is valid in both orders.
pub fn read(text: &str, order: Option<Order>) -> Result<Date, &'static str> {
    let parts = normalized(text);
    if let Some(date) = parsed(&parts, PLAIN).filter(|_| parts.len() >= 8) {
        return Ok(date);
    }
    let is_short = parts.split('-').all(|part| part.len() <= 2);
    match (Order::DayFirst.read(&parts), Order::MonthFirst.read(&parts)) {
        // If the parts have two digits each and hyphens between them, the year may also come first.
        _ if is_short && text.contains('-') => Err(FOUR_DIGITS),
        // In a date such as 26/01/01, the year probably comes first.
        (one, other) if is_short && one.or(other).is_some_and(|day| day.year() < OLDEST_SHORT_YEAR) => Err(FOUR_DIGITS),
        (Some(one), Some(other)) if one != other => {
            // Dates with dots have the day first wherever they are in use.
            let order = order.or(text.contains('.').then_some(Order::DayFirst));
            order
                .and_then(|order| order.read(&parts))
                .ok_or("may have the day or the month first: write it as 2026-12-31")
        }
        (one, other) => one.or(other).ok_or("is not a date: write it as 2026-12-31"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::civil::date;

    #[test]
    fn every_plain_spelling_gives_the_same_day() {
        let spellings = [
            "2026-03-31",
            "2026/3/31",
            "31/03/2026",
            "3/31/26",
            "31.03.2026",
            "31 Mar 2026",
            "31-MAR-26",
            "March 31, 2026",
        ];
        for text in spellings.into_iter().chain([
            "20260331",
            "2026-03-31 00:00:00",
            "2026-03-31T00:00:00Z",
            "3/31/2026 12:00 AM",
        ]) {
            assert_eq!(read(text, None), Ok(date(2026, 3, 31)), "{text}");
        }
    }

    #[test]
    fn the_order_of_day_and_month_is_never_guessed() {
        assert_eq!(["26/01/01", "26.01.15"].map(|text| read(text, Some(Order::DayFirst))), [Err(FOUR_DIGITS); 2]);
        assert!(
            read("01/02/2026", None).is_err()
                && read("26-03-31", Some(Order::DayFirst)).is_err()
                && read("46112", None).is_err()
        );
        assert_eq!(
            (read("01/02/2026", Some(Order::DayFirst)), read("01/02/2026", Some(Order::MonthFirst))),
            (Ok(date(2026, 2, 1)), Ok(date(2026, 1, 2)))
        );
    }
}
