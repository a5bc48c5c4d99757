//! `sacct --parsable`, which escapes nothing: a job's name may hold the delimiter, or a line break.

use std::io::{BufRead, Read};
use std::ops::{ControlFlow, Range};

use super::columns::{self, Cells, Column, FORMAT};
use super::{Row, Unreadable, row};
use crate::job::counted;
use crate::policy::Calendar;

/// Slurm takes no command line or comment this long.
const LONGEST_ROW: usize = 4 << 20;
const MOST_TITLE_LINES: usize = 100;
/// Up to this many stray delimiters are tried between two columns of text; more are taken to stand in one.
const MOST_SHARED_SURPLUS: usize = 32;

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

struct Header {
    line: String,
    delimiter: String,
    columns: Vec<Option<Column>>,
    /// The positions of the columns that may hold the delimiter.
    loose: Vec<usize>,
}

impl Header {
    fn known(&self) -> usize {
        self.columns.iter().flatten().count()
    }

    /// Of all that stands between the line's words, the delimiter is what yields the most known columns.
    fn of(line: &str) -> Option<Self> {
        let bare = line.replace('"', "");
        let mut gaps: Vec<&str> = bare
            .split(|letter: char| letter.is_alphanumeric() || letter == '_')
            .map(|gap| gap.trim_matches(' '))
            .filter(|gap| !gap.is_empty())
            .collect();
        gaps.sort_unstable();
        gaps.dedup();
        let with = |delimiter: &str| {
            let names: Vec<String> = bare.split(delimiter).map(columns::plain).collect();
            let is_loose = |name: &str| columns::is_free_text(name) || (delimiter == "," && columns::is_list(name));
            let loose = (0..names.len()).filter(|at| is_loose(&names[*at])).collect();
            Self {
                line: line.into(),
                delimiter: delimiter.into(),
                columns: names.iter().map(|name| Column::named(name)).collect(),
                loose,
            }
        };
        // A title may quote the command, with its list of columns.
        gaps.into_iter()
            .take(32)
            .map(with)
            .max_by_key(Self::known)
            .filter(|header| header.known() >= 2 && !line.contains("sacct"))
    }

    fn find(lines: &mut Lines<impl BufRead>) -> Result<Self, Unreadable> {
        let advice = format!(
            "make the file with: SLURM_TIME_FORMAT=%s sacct --allusers --allocations --duplicates --parsable2 --noconvert \
             --starttime=DATE --format={FORMAT}"
        );
        while let Some(line) = lines.next()?.filter(|_| lines.number <= MOST_TITLE_LINES) {
            let Some(header) = Self::of(&line) else { continue };
            let unreadable = |cause: String| Err(Unreadable { line: lines.number, cause });
            return match &columns::missing(|column| header.columns.contains(&Some(column)))[..] {
                _ if line.contains('\r') => {
                    unreadable("its lines end in a bare carriage return; save it with LF or CRLF".into())
                }
                [] => Ok(header),
                missing => unreadable(format!("these columns are missing: {}; {advice}", missing.join(", "))),
            };
        }
        Err(Unreadable { line: 1, cause: format!("no header of sacct's parsable output was found; {advice}") })
    }

    fn split(&self, text: &str, fields: &mut Vec<Range<usize>>) {
        fields.clear();
        let mut start = 0;
        let mut cut = |at: usize| fields.push(std::mem::replace(&mut start, at + self.delimiter.len())..at);
        match self.delimiter.as_bytes() {
            [only] => text.bytes().enumerate().filter(|(_, byte)| byte == only).for_each(|(at, _)| cut(at)),
            _ => text.match_indices(&self.delimiter).for_each(|(at, _)| cut(at)),
        }
        cut(text.len());
    }

    fn cells<'a>(&self, mut next: impl FnMut(usize) -> &'a str) -> Cells<'a> {
        let mut cells: Cells<'a> = [None; columns::COUNT];
        for (at, column) in self.columns.iter().enumerate() {
            let text = next(at);
            if let Some(column) = column {
                cells[*column as usize].get_or_insert(text.trim_ascii());
            }
        }
        cells
    }

    /// The row if each column in `surplus` holds so many delimiters.
    fn reading(&self, text: &str, fields: &[Range<usize>], surplus: &[(usize, usize)], calendar: &Calendar) -> Row {
        let mut first = 0;
        let cell = |at: usize| {
            let last = first + surplus.iter().find(|(column, _)| *column == at).map_or(0, |(_, extra)| *extra);
            &text[fields[std::mem::replace(&mut first, last + 1)].start..fields[last].end]
        };
        row::interpret(&self.cells(cell), calendar)
    }

    /// The row as a spreadsheet saves it, with quotes around cells.
    fn quoted(&self, text: &str, fields: &[Range<usize>], calendar: &Calendar) -> Option<Row> {
        let &[delimiter] = self.delimiter.as_bytes() else { return None };
        fields.iter().find(|field| text[field.start..].starts_with('"'))?;
        let record = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .from_reader(text.as_bytes())
            .into_records()
            .next()?
            .ok()?;
        (record.len() == self.columns.len()).then(|| row::interpret(&self.cells(|at| &record[at]), calendar))
    }

    fn row(&self, text: &str, fields: &[Range<usize>], calendar: &Calendar) -> Row {
        let miscounted = || {
            Row::Bad(format!("it has {}, and the header {}", counted(fields.len() as u64, "field"), self.columns.len()))
        };
        match (self.quoted(text, fields, calendar), fields.len().checked_sub(self.columns.len())) {
            (Some(row), _) => row,
            (None, None) => miscounted(),
            (None, Some(0)) => self.reading(text, fields, &[], calendar),
            (None, Some(extra))
                if fields[self.columns.len()..].iter().all(Range::is_empty) && self.loose.is_empty() =>
            {
                self.reading(text, &fields[..fields.len() - extra], &[], calendar)
            }
            (None, Some(extra)) => {
                let alone = self.loose.iter().map(|at| vec![(*at, extra)]);
                let pairs = self.loose.iter().flat_map(|one| {
                    self.loose.iter().filter(move |other| one < other).map(move |other| (*one, *other))
                });
                let shared = pairs.flat_map(|(one, other)| {
                    (1..extra)
                        .filter(move |_| extra <= MOST_SHARED_SURPLUS)
                        .map(move |part| vec![(one, part), (other, extra - part)])
                });
                let best = |ways: &mut dyn Iterator<Item = Vec<(usize, usize)>>| {
                    ways.map(|surplus| self.reading(text, fields, &surplus, calendar)).try_fold(miscounted(), likelier)
                };
                let row = match best(&mut { alone }) {
                    Some(Row::Bad(_)) => best(&mut { shared }),
                    found => found,
                };
                row.unwrap_or_else(|| Row::Bad("a text in it holds the delimiter, and the row reads in more than one way; use another --delimiter".into()))
            }
        }
    }

    /// A step has no partition, so a row such as `12.0` that has one may be job 12, saved as a fraction.
    fn may_be_a_job(&self, text: &str, fields: &[Range<usize>]) -> bool {
        let cells = self.cells(|at| fields.get(at).map_or("", |field| text[field.clone()].trim_matches('"')));
        let cell = |column: Column| cells[column as usize].unwrap_or("");
        !cell(Column::Partition).is_empty()
            && [Column::JobId, Column::JobIdRaw].iter().any(|id| cell(*id).ends_with(".0"))
    }

    /// Whether a line begins a row, and is not the rest of a text.
    fn begins_a_row(&self, line: &str) -> bool {
        let id_at = self.columns.iter().position(|column| matches!(column, Some(Column::JobId | Column::JobIdRaw)));
        let has_id = id_at
            .and_then(|at| line.split(&self.delimiter).nth(at))
            .is_some_and(|id| row::is_job_id(id.trim().trim_matches('"')));
        has_id && line.contains(&self.delimiter)
    }
}

/// The better of two readings of a row, or nothing if both are runs and differ.
fn likelier(best: Row, other: Row) -> Option<Row> {
    match (best, other) {
        (Row::Ended(one), Row::Ended(other)) => {
            (one.run == other.run && one.outcome == other.outcome).then_some(Row::Ended(one))
        }
        (best @ Row::Ended(_), _) | (best, Row::Bad(_)) => Some(best),
        (_, other) => Some(other),
    }
}

pub fn read(
    text: impl BufRead,
    calendar: &Calendar,
    mut visit: impl FnMut(usize, Row) -> ControlFlow<()>,
) -> Result<(), Unreadable> {
    let mut lines = Lines { text, number: 0, ahead: None };
    let mut header = Header::find(&mut lines)?;
    let mut fields = Vec::new();
    let (mut may_continue, mut has_jobs) = (false, false);
    while let Some(mut text) = lines.next()? {
        let first_line = lines.number;
        header.split(&text, &mut fields);
        if text == header.line
            || fields.iter().all(|field| text[field.clone()].trim_matches([' ', '"', '\t']).is_empty())
        {
            continue;
        }
        let width = header.columns.len();
        let has_time = || fields.iter().any(|field| text[field.clone()].parse::<jiff::civil::DateTime>().is_ok());
        if may_continue && fields.len() < width && !header.begins_a_row(&text) && !has_time() {
            continue;
        }
        let mut count = fields.len();
        while count < width && header.loose.first().is_some_and(|first| *first < count) && text.len() < LONGEST_ROW {
            let Some(rest) = lines.next()? else { break };
            let more = rest.matches(&header.delimiter).count();
            if header.begins_a_row(&rest) && (more + 1 >= width || !header.loose.contains(&(count - 1))) {
                lines.put_back(rest);
                break;
            }
            count += more;
            text.extend(["\n", &rest]);
        }
        if lines.number > first_line {
            header.split(&text, &mut fields);
        }
        let row = match header.row(&text, &fields, calendar) {
            Row::Step if !has_jobs && header.may_be_a_job(&text, &fields) => Row::Bad(
                "its id ends in `.0` as a step's does, but no job comes before it; were the ids saved as fractions?"
                    .into(),
            ),
            row => row,
        };
        has_jobs |= !matches!(row, Row::Step | Row::Bad(_));
        // Files that were joined may each have their own header.
        if let Some(other) = matches!(row, Row::Bad(_)).then(|| Header::of(&text)).flatten()
            && columns::missing(|column| other.columns.contains(&Some(column))).is_empty()
            && !other.begins_a_row(&text)
            && !text.contains(|digit: char| digit.is_ascii_digit())
        {
            header = other;
            continue;
        }
        may_continue = count >= width && header.loose.last() == Some(&(width - 1));
        if visit(first_line, row).is_break() {
            break;
        }
    }
    Ok(())
}
