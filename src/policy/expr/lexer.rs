//! Splits an expression into tokens.

use std::ops::Range;

use jiff::civil::DateTime;
use winnow::ascii::{alpha0, digit1};
use winnow::combinator::{alt, delimited, opt};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_till, take_while};

use super::facts::civil_seconds;
use super::{Error, Kind, UNLIMITED, fail};

/// Longer symbols come first, so that `<=` is not read as `<`.
const SYMBOLS: &[&str] =
    &["&&", "||", "==", "!=", "<=", ">=", "<", ">", "!", "+", "-", "*", "/", "%", "(", ")", "[", "]", ",", "}"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Quantity(Kind, f64),
    Text(&'a str),
    Word(&'a str),
    Symbol(&'static str),
    End,
}

type Lexed<T> = winnow::Result<T, EmptyError>;

fn date<'a>(input: &mut &'a str) -> Lexed<&'a str> {
    let digits = |count: usize| take_while(count, '0'..='9');
    let clock = ('T', take_while(1.., ('0'..='9', ':')));
    (digits(4), '-', digit1, '-', digit1, opt(clock)).take().parse_next(input)
}

fn number_and_unit<'a>(input: &mut &'a str) -> Lexed<(&'a str, &'a str)> {
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    ((digit1, take_while(0.., ('0'..='9', '_')), opt(('.', digit1)), opt(exponent)).take(), alpha0).parse_next(input)
}

/// A text has no escapes, so that a regular expression can be written as it is. To put one kind of quote in a text,
/// enclose the text in the other kind.
fn text<'a>(input: &mut &'a str) -> Lexed<&'a str> {
    alt((delimited('"', take_till(0.., '"'), '"'), delimited('\'', take_till(0.., '\''), '\''))).parse_next(input)
}

fn word<'a>(input: &mut &'a str) -> Lexed<&'a str> {
    take_while(1.., ('a'..='z', 'A'..='Z', '0'..='9', '_')).parse_next(input)
}

fn quantity(digits: &str, unit: &str) -> Option<(Kind, f64)> {
    let (kind, scale) = match unit {
        "" => (Kind::Number, 1.0),
        "s" => (Kind::Duration, 1.0),
        "m" | "min" => (Kind::Duration, 60.0),
        "h" => (Kind::Duration, 3600.0),
        "d" => (Kind::Duration, 86_400.0),
        "B" => (Kind::Size, 1.0),
        _ => {
            let letter = unit.trim_end_matches("iB").trim_end_matches('B');
            (Kind::Size, 1024_f64.powi(1 + ["K", "M", "G", "T", "P"].iter().position(|known| *known == letter)? as i32))
        }
    };
    Some((kind, (digits.replace('_', "").parse::<f64>().ok()? * scale).min(UNLIMITED)))
}

/// Reads a duration such as `15m` as seconds.
pub fn duration(text: &str) -> Option<u64> {
    let (digits, unit) = number_and_unit.parse(text).ok()?;
    quantity(digits, unit).filter(|(kind, _)| *kind == Kind::Duration).map(|(_, seconds)| seconds.round() as u64)
}

/// Reads the token at or after byte `from`, and returns it with its span.
pub fn next(source: &str, from: usize) -> Result<(Token<'_>, Range<usize>), Error> {
    let mut rest = source[from..].trim_start();
    let start = source.len() - rest.len();
    let token = if rest.is_empty() {
        Token::End
    } else if let Ok(Some(written)) = opt(date).parse_next(&mut rest) {
        let day = written.parse::<DateTime>().or_else(|_| {
            fail(start, format!("{written} is not a day of the calendar, written as 2026-12-31 or 2026-12-31T08:00"))
        })?;
        Token::Quantity(Kind::Date, civil_seconds(day))
    } else if let Ok(Some((digits, unit))) = opt(number_and_unit).parse_next(&mut rest) {
        let Some((kind, value)) = quantity(digits, unit) else {
            return fail(start, format!("unknown unit `{unit}`: durations take s, m, h or d, and sizes K, M, G or T"));
        };
        Token::Quantity(kind, value)
    } else if let Ok(Some(token)) = opt(alt((text.map(Token::Text), word.map(Token::Word)))).parse_next(&mut rest) {
        token
    } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        rest = &rest[symbol.len()..];
        Token::Symbol(symbol)
    } else {
        return match rest.chars().next().unwrap_or_default() {
            '"' | '\'' => fail(start, "this quote is not closed"),
            half @ ('=' | '&' | '|') => fail(start, format!("unexpected `{half}`; did you mean `{half}{half}`?")),
            '~' if rest.starts_with("~=") => fail(start, "unexpected `~=`; did you mean `!=`?"),
            other => fail(start, format!("unexpected `{other}`")),
        };
    };
    Ok((token, start..source.len() - rest.len()))
}
