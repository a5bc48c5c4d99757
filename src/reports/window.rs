//! The days that a report covers.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Error;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// Only this month, such as 2026-06
    #[arg(long, conflicts_with_all = ["from", "to"])]
    pub month: Option<String>,
    /// From this day or month
    #[arg(long, short = 's', value_name = "DATE", alias = "start")]
    pub from: Option<String>,
    /// To the end of this day or month
    #[arg(long, short = 'e', value_name = "DATE", alias = "end")]
    pub to: Option<String>,
}

/// Reads a day or a month, with or without hyphens.
fn span(text: &str) -> Result<RangeInclusive<Date>, Error> {
    let with_day = |suffix: &str| format!("{text}{suffix}").parse::<Date>().ok();
    let month = with_day("-01")
        .or_else(|| with_day("01"))
        .filter(|_| text.len() <= 7)
        .map(|first| first..=first.last_of_month());
    let span = month.or_else(|| with_day("").filter(|_| text.len() <= 10).map(|day| day..=day));
    span.ok_or_else(|| Error::BadDay { typed: text.into() })
}

impl Window {
    pub fn days(&self) -> Result<RangeInclusive<Date>, Error> {
        let edge = |own: &Option<String>| own.as_deref().or(self.month.as_deref()).map(span).transpose();
        let days = edge(&self.from)?.map_or(Date::MIN, |span| *span.start())
            ..=edge(&self.to)?.map_or(Date::MAX, |span| *span.end());
        if days.is_empty() { Err(Error::EndsBeforeStart) } else { Ok(days) }
    }
}
