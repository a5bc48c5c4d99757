//! Reads numbers that have a dot or a comma as the decimal mark, and any grouping of thousands.

const SPACERS: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’', '_'];

/// Reads `text` with `decimal` as its decimal mark.
pub fn with_mark(text: &str, decimal: char) -> Option<f64> {
    let text = text.replace('−', "-");
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (sign, digits) = bracketed
        .or(text.strip_prefix('-'))
        .map_or((1.0, text.strip_prefix('+').unwrap_or(&text)), |digits| (-1.0, digits));
    let (digits, exponent) = digits.split_once(['e', 'E']).unwrap_or((digits, "0"));
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let groups: Vec<&str> = whole.split(|letter| SPACERS.contains(&letter) || ",.".contains(letter)).collect();
    let well_grouped = match groups[..] {
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && last.len() == 3
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
        }
        _ => true,
    };
    let whole = groups.concat();
    let only_digits = whole.chars().chain(fraction.chars()).all(|letter| letter.is_ascii_digit());
    (well_grouped && only_digits)
        .then(|| format!("{whole}.{fraction}e{exponent}").parse::<f64>().ok().map(|value| sign * value))?
}

/// Returns the decimal mark that `text` must have, if only one mark makes it a number.
pub fn evident_decimal_mark(text: &str) -> Option<char> {
    match (with_mark(text, '.'), with_mark(text, ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

/// `decimal` decides how to read a number that is valid with both marks, such as 1.234.
pub fn read(text: &str, decimal: Option<char>) -> Result<f64, &'static str> {
    const AMBIGUOUS: &str = "may have a decimal mark or a separator of thousands: write it without the separator, or with more or fewer decimals than three";
    match (with_mark(text, '.'), with_mark(text, ',')) {
        (Some(point), Some(comma)) if point != comma => match decimal {
            // Nobody writes whole hours with three zero decimals, unless they mean thousands.
            Some('.') if text.ends_with(".000") => Err(AMBIGUOUS),
            Some(mark) => Ok(if mark == '.' { point } else { comma }),
            None => Err(AMBIGUOUS),
        },
        (point, comma) => point.or(comma).ok_or("is not a number"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_reads_one_way_needs_no_hint() {
        let cases = [
            ("1,234.5", 1234.5),
            ("1.234,5", 1234.5),
            ("1 200 000", 1.2e6),
            ("1.200.000", 1.2e6),
            ("0,125", 0.125),
            ("12,5", 12.5),
        ];
        for (text, expected) in cases.into_iter().chain([
            ("1'200", 1200.0),
            ("1,20E+05", 120_000.0),
            ("(50)", -50.0),
            ("1,20,000", 120_000.0),
        ]) {
            assert_eq!(read(text, None), Ok(expected), "{text}");
        }
        for bad in ["12k", "1,2,3", "NaN", "inf", "", "5%", "1.2.3"] {
            assert!(read(bad, Some('.')).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_number_that_reads_both_ways_is_never_guessed() {
        assert!(read("120.000", None).is_err() && read("120.000", Some('.')).is_err() && read("1,234", None).is_err());
        assert_eq!((read("120.000", Some(',')), read("120,000", Some('.'))), (Ok(120_000.0), Ok(120_000.0)));
    }
}
