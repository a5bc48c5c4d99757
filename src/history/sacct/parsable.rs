//! Reads `sacct --parsable`. That escapes nothing, so a job's name may contain the delimiter or a line break.

use std::io::{BufRead, Read};
use std::ops::ControlFlow;

use super::columns::advice;
use super::header::{Fields, Header, has_time};
use super::{Row, Unreadable};
use crate::calendar::Calendar;

/// Slurm takes no command line or comment this long.
const LONGEST_ROW: usize = 4 << 20;
const MOST_TITLE_LINES: usize = 100;
/// A row is tried again after each further line that has the delimiter, but at most this many times.
const MOST_TRIES: usize = 100;
/// A line with this many fields is never taken as a piece of a user's text, even if it has no id and no time.
const FEWEST_FIELDS_OF_A_ROW: usize = 8;

struct Lines<R> {
    text: R,
    number: usize,
    ahead: Option<String>,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self) -> Result<Option<String>, Unreadable> {
        self.number += 1;
        if self.ahead.is_some() {
            return Ok(self.ahead.take());
        }
        let mut bytes = Vec::new();
        let unreadable = |cause: String| Unreadable { line: self.number, cause };
        match self
            .text
            .by_ref()
            .take(LONGEST_ROW as u64)
            .read_until(b'\n', &mut bytes)
            .map_err(|error| unreadable(error.to_string()))?
        {
            0 => Ok(None),
            LONGEST_ROW => Err(unreadable(format!("a line has at most {} MiB", LONGEST_ROW >> 20))),
            _ => {
                let mut line = String::from_utf8(bytes)
                    .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
                line.truncate(line.trim_end_matches(['\r', '\n']).len());
                Ok(Some(line))
            }
        }
    }

    fn put_back(&mut self, line: String) {
        self.number -= 1;
        self.ahead = Some(line);
    }
}

fn find_header(lines: &mut Lines<impl BufRead>) -> Result<Header, Unreadable> {
    let advice = advice();
    while let Some(line) = lines.next()?.filter(|_| lines.number <= MOST_TITLE_LINES) {
        let Some(header) = Header::of(&line) else { continue };
        let unreadable = |cause: String| Err(Unreadable { line: lines.number, cause });
        return match &header.missing()[..] {
            _ if line.contains('\r') => {
                unreadable("its lines end in a bare carriage return; save it with LF or CRLF".into())
            }
            [] => Ok(header),
            missing => unreadable(format!("these columns are missing: {}; {advice}", missing.join(", "))),
        };
    }
    Err(Unreadable { line: 1, cause: format!("no header of sacct's parsable output was found; {advice}") })
}

/// Files that were joined may each have their own header.
fn another_header(line: &str) -> Option<Header> {
    let has_digit = line.contains(|digit: char| digit.is_ascii_digit());
    (!has_digit).then(|| Header::of(line))?.filter(|header| header.missing().is_empty())
}

/// Joins the following lines to the beginning of a row, until the row is whole. It returns `None` if the next line is a
/// row of its own.
fn read_across_lines(
    header: &Header,
    text: &str,
    lines: &mut Lines<impl BufRead>,
    calendar: &Calendar,
) -> Result<Option<Row>, Unreadable> {
    let (first_line, mut text, mut fields, mut tries) = (lines.number, text.to_owned(), Fields::new(), 0);
    let is_full = text.matches(&header.delimiter).count() + 1 >= header.width();
    while text.len() < LONGEST_ROW
        && tries < MOST_TRIES
        && let Some(rest) = lines.next()?
    {
        header.split(&rest, &mut fields);
        let is_a_row = header.begins_a_row(&rest)
            || header.read_realigned(&rest, &fields, calendar).is_some()
            || (is_full && fields.len() >= header.width());
        if is_a_row || another_header(&rest).is_some() {
            lines.put_back(rest);
            break;
        }
        text.extend(["\n", &rest]);
        if fields.len() > 1 {
            tries += 1;
            header.split(&text, &mut fields);
            if let Some(row) = header.read_realigned(&text, &fields, calendar) {
                return Ok(Some(row));
            }
        }
    }
    let last_line = first_line + text.trim_end().matches('\n').count();
    Ok((last_line > first_line)
        .then(|| Row::Bad(format!("it does not fit the header, alone or with the lines up to {last_line}"))))
}

pub fn read(
    text: impl BufRead,
    calendar: &Calendar,
    mut visit: impl FnMut(usize, Row) -> ControlFlow<()>,
) -> Result<(), Unreadable> {
    let mut lines = Lines { text, number: 0, ahead: None };
    let mut header = find_header(&mut lines)?;
    let (mut fields, mut has_jobs) = (Fields::new(), false);
    while let Some(text) = lines.next()? {
        let first_line = lines.number;
        header.split(&text, &mut fields);
        if fields.iter().all(|field| text[field.clone()].trim_matches([' ', '"', '\t']).is_empty()) {
            continue;
        }
        let mut row = header.read_plain(&text, &fields, calendar);
        if let Some(other) = matches!(row, Row::Bad(_)).then(|| another_header(&text)).flatten() {
            header = other;
            continue;
        }
        if header.has_text() && !matches!(row, Row::Ended(_)) {
            let is_only_text = || {
                fields.len() < header.width().min(FEWEST_FIELDS_OF_A_ROW)
                    && !header.begins_a_row(&text)
                    && !has_time(&text, &fields, calendar)
            };
            row = match header.read_realigned(&text, &fields, calendar) {
                Some(row) => row,
                None if header.has_text_at_an_edge() && is_only_text() => continue,
                None => read_across_lines(&header, &text, &mut lines, calendar)?.unwrap_or(row),
            };
        }
        if matches!(row, Row::Step) && !has_jobs && header.may_be_a_job(&text, &fields) {
            row = Row::Bad(
                "its id ends in `.0` as a step's does, but no job comes before it; were the ids saved as fractions?"
                    .into(),
            );
        }
        has_jobs |= !matches!(row, Row::Step | Row::Bad(_));
        if visit(first_line, row).is_break() {
            break;
        }
    }
    Ok(())
}
