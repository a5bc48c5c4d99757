//! Reads the output of `sacct`, parsable or JSON, as a stream of runs.

mod columns;
mod command;
mod header;
mod json;
mod other_forms;
mod parsable;
mod resizes;
mod row;

use std::io::{BufRead, Read};
use std::ops::ControlFlow;

pub use command::command;

use crate::calendar::Calendar;
use crate::job::{Outcome, Run, Submission, UnixTime};

/// The form of a file is told from so many of its first bytes.
const HEAD_BYTES: u64 = 8 << 10;

/// A run that has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ended {
    pub run: Run,
    /// This has as much of the request as the row gives.
    pub job: Submission<'static>,
    pub outcome: Outcome,
    /// If the start is in the hour that a clock change repeats, this is the other time that it may mean.
    pub other_start: Option<UnixTime>,
    /// The row has no column for GPUs or other generic resources.
    pub lacks_gres_column: bool,
    /// The run's nodes. They are kept only if the row lists several partitions.
    pub nodes: Option<String>,
    /// Suspended is longer than the row, so Elapsed is wrong. Slurm records that if it resizes a suspended job.
    pub has_lost_time: bool,
}

impl Ended {
    /// The bytes of the texts that a user or an admin chose.
    pub fn text_bytes(&self) -> usize {
        let Run { key, account, user, partition, qos, name, .. } = &self.run;
        let names = [&key.cluster, &key.job, account, user, partition, qos, name].map(|name| name.len());
        let texts = self.job.texts.iter().flatten().map(|text| text.len());
        texts.chain(names).chain(self.nodes.iter().map(String::len)).sum()
    }

    /// Takes off the time before `start`, which sacct has counted in Elapsed.
    pub fn start_at(&mut self, start: UnixTime) {
        self.outcome.seconds = self.outcome.seconds.saturating_add_signed(self.run.key.start - start);
        self.run.key.start = start;
    }
}

/// The meaning of one row.
#[derive(Debug)]
pub enum Row {
    Ended(Box<Ended>),
    Step,
    Unfinished,
    NeverRan,
    /// The row cannot be read, for this cause.
    Bad(String),
}

/// The file as a whole cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Unreadable {
    pub line: usize,
    pub cause: String,
}

/// Calls `visit` with the first line number and the meaning of each row, until `visit` breaks.
pub fn read(
    mut text: impl BufRead,
    calendar: &Calendar,
    mut visit: impl FnMut(usize, Row) -> ControlFlow<()>,
) -> Result<(), Unreadable> {
    let mut head = Vec::new();
    let peeked = text.by_ref().take(HEAD_BYTES).read_to_end(&mut head);
    peeked.map_err(|error| Unreadable { line: 1, cause: error.to_string() })?;
    if let Some(cause) = other_forms::recognise(&head) {
        return Err(Unreadable { line: 1, cause });
    }
    let is_json = head.trim_ascii_start().starts_with(b"{");
    let text = head.as_slice().chain(text);
    let mut resizes = resizes::Resizes::default();
    let visit = |line: usize, row: Row| visit(line, resizes.follow(row));
    if is_json { json::read(text, calendar, visit) } else { parsable::read(text, calendar, visit) }
}
