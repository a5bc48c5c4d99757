//! The output of `sacct`, parsable or JSON, as a stream of runs.

mod columns;
mod command;
mod header;
mod json;
mod parsable;
mod resizes;
mod row;

use std::io::BufRead;
use std::ops::ControlFlow;

pub use command::command;

use crate::calendar::Calendar;
use crate::job::{Outcome, Run, Submission, UnixTime};

/// A run that has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ended {
    pub run: Run,
    /// As much of the request as the row tells.
    pub job: Submission<'static>,
    pub outcome: Outcome,
    pub submitted: Option<UnixTime>,
    /// The other time that its start may mean, in the hour that a clock change repeats.
    pub other_start: Option<UnixTime>,
    /// The row has no column that could tell of GPUs or other generic resources.
    pub lacks_gres_column: bool,
}

/// What one row comes to.
#[derive(Debug)]
pub enum Row {
    Ended(Box<Ended>),
    Step,
    Unfinished,
    NeverRan,
    /// With the cause.
    Bad(String),
}

/// The file as a whole cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Unreadable {
    pub line: usize,
    pub cause: String,
}

/// Gives `visit` each row with its first line, until it breaks.
pub fn read(
    mut text: impl BufRead,
    calendar: &Calendar,
    mut visit: impl FnMut(usize, Row) -> ControlFlow<()>,
) -> Result<(), Unreadable> {
    let start = text.fill_buf().map_err(|error| Unreadable { line: 1, cause: error.to_string() })?;
    let is_json = start.trim_ascii_start().starts_with(b"{");
    let mut resizes = resizes::Resizes::default();
    let visit = |line: usize, row: Row| visit(line, resizes.follow(row));
    if is_json { json::read(text, calendar, visit) } else { parsable::read(text, calendar, visit) }
}
