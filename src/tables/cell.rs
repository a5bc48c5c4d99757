//! One cell of a table, as a terminal and a spreadsheet get it.

use serde::Serialize;

use crate::billing::Amount;
use crate::input::sheet::begins_like_a_formula;

pub fn csv_line(cells: impl IntoIterator<Item = Cell>) -> anyhow::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells.into_iter().map(Cell::in_csv))?;
    Ok(writer.into_inner()?)
}

pub enum Cell {
    /// It is a dash in a table, and empty in CSV.
    Missing,
    Text(String),
    Number(String),
    Amount(Amount),
}

impl<T: AsRef<str> + ?Sized> From<&T> for Cell {
    fn from(text: &T) -> Self {
        Self::Text(text.as_ref().into())
    }
}

impl From<Amount> for Cell {
    fn from(amount: Amount) -> Self {
        Self::Amount(amount)
    }
}

impl Cell {
    pub fn number(number: impl ToString) -> Self {
        Self::Number(number.to_string())
    }

    pub fn optional(value: Option<impl ToString>) -> Self {
        value.map_or(Self::Missing, |value| Self::Text(value.to_string()))
    }

    pub fn signed(amount: Amount) -> Self {
        Self::Number(signed(amount))
    }

    /// Shows a time of RFC 3339 without its offset.
    pub fn time(written: &str) -> Self {
        Self::Text(written.chars().take("2026-12-31 23:59:59".len()).collect::<String>().replace('T', " "))
    }

    pub fn optional_amount(amount: Option<Amount>) -> Self {
        amount.map_or(Self::Missing, Self::Amount)
    }

    /// Control characters are replaced, so that a user's text cannot control the terminal.
    pub(super) fn shown(self) -> String {
        match self {
            Self::Missing => "-".into(),
            Self::Text(text) | Self::Number(text) => text.replace(crate::job::disturbs_line, " "),
            Self::Amount(amount) => amount.to_string(),
        }
    }

    /// A text that begins like a formula gets a quote in front, because a spreadsheet would run it. An amount gets
    /// four decimals, which still show one core for a second.
    fn in_csv(self) -> String {
        match self {
            Self::Text(text) if begins_like_a_formula(&text) => format!("'{text}"),
            Self::Missing => String::new(),
            Self::Text(text) | Self::Number(text) => text,
            Self::Amount(amount) => ((amount.units() * 1e4).round() / 1e4 + 0.0).to_string(),
        }
    }
}

pub fn signed(amount: Amount) -> String {
    if amount > Amount::ZERO { format!("+{amount}") } else { amount.to_string() }
}

/// Returns an enum value's name in JSON, with spaces for underscores.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|value| value.as_str().map(|word| word.replace('_', " ")))
        .unwrap_or_default()
}
