//! Reads the header of parsable output, and matches a row's fields to its columns.
//!
//! A user's text may contain the delimiter, so a row can have more fields than the header has columns.

use std::ops::Range;

use super::columns::{self, Cells, Column};
use super::{Row, row};
use crate::calendar::Calendar;
use crate::job::counted;

const AMBIGUOUS: &str =
    "a text in it holds the delimiter, and the row reads in more than one way; use another --delimiter";

/// All of sacct's columns take about 2 KiB.
const LONGEST_HEADER: usize = 64 << 10;

/// The position of each field in a row's text.
pub type Fields = Vec<Range<usize>>;

pub struct Header {
    pub line: String,
    pub delimiter: String,
    columns: Vec<Option<Column>>,
    /// The positions of the columns whose text may contain the delimiter.
    text_columns: Vec<usize>,
}

pub fn has_time(text: &str, fields: &[Range<usize>], calendar: &Calendar) -> bool {
    let cells = fields.iter().map(|field| text[field.clone()].trim_matches([' ', '"']));
    cells
        .filter(|cell| cell.starts_with(|first: char| first.is_ascii_digit()))
        .any(|cell| row::could_be(Column::Start, cell, calendar))
}

/// Returns the name in an entry of a TRES list, such as `cpu` in `cpu=4`.
fn tres_name(field: &str) -> Option<&str> {
    let is_known =
        |name: &&str| ["billing", "cpu", "energy", "mem", "node", "pages", "vmem"].contains(name) || name.contains('/');
    field.split_once('=').map(|(name, _)| name).filter(is_known)
}

impl Header {
    fn known(&self) -> usize {
        self.columns.iter().flatten().count()
    }

    /// Reads a line as a header, if it is one. Each text between two words is tried as the delimiter, and the one that
    /// gives the most known columns is chosen.
    pub fn of(line: &str) -> Option<Self> {
        if line.len() > LONGEST_HEADER {
            return None;
        }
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
            let may_have_delimiter =
                |name: &str| columns::is_free_text(name) || (delimiter == "," && columns::is_list(name));
            let text_columns = (0..names.len()).filter(|at| may_have_delimiter(&names[*at])).collect();
            Self {
                line: line.into(),
                delimiter: delimiter.into(),
                columns: names.iter().map(|name| Column::named(name)).collect(),
                text_columns,
            }
        };
        // A line with `sacct` in it is a title that quotes the command and its list of columns.
        gaps.into_iter()
            .take(32)
            .map(with)
            .max_by_key(Self::known)
            .filter(|header| header.known() >= 2 && !line.contains("sacct"))
    }

    pub fn missing(&self) -> Vec<&'static str> {
        columns::missing(|column| self.columns.contains(&Some(column)))
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn has_text(&self) -> bool {
        !self.text_columns.is_empty()
    }

    /// Says whether the first or the last column has a user's text. If so, a line of that text can stand before or
    /// after all other fields of its row. `--parsable` adds an empty last column, which does not count.
    pub fn has_text_at_an_edge(&self) -> bool {
        let last = self.width() - 1 - usize::from(self.line.ends_with(&self.delimiter));
        self.text_columns.contains(&0) || self.text_columns.contains(&last)
    }

    pub fn split(&self, text: &str, fields: &mut Fields) {
        fields.clear();
        let mut start = 0;
        let mut cut = |at: usize| fields.push(std::mem::replace(&mut start, at + self.delimiter.len())..at);
        match self.delimiter.as_bytes() {
            [only] => {
                for (at, byte) in text.bytes().enumerate() {
                    if byte == *only {
                        cut(at);
                    }
                }
            }
            _ => {
                for (at, _) in text.match_indices(&self.delimiter) {
                    cut(at);
                }
            }
        }
        cut(text.len());
        if self.delimiter == "," {
            // The entries of a TRES list are joined into one field. A new list begins with `billing` or `cpu`.
            fields.dedup_by(|next, list| {
                let last = text[list.clone()].rsplit(',').next().and_then(tres_name);
                let continues = last.zip(tres_name(&text[next.clone()])).is_some_and(|(_, name)| {
                    !["billing", "cpu"].contains(&name) || (name == "cpu" && last == Some("billing"))
                });
                if continues {
                    list.end = next.end;
                }
                continues
            });
        }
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

    /// Reads a row that has exactly one field for each column, as nearly all rows do.
    pub fn read_plain(&self, text: &str, fields: &[Range<usize>], calendar: &Calendar) -> Row {
        self.read_quoted(text, fields, calendar).unwrap_or_else(|| match fields.get(self.width()..) {
            Some(surplus) if surplus.is_empty() || (!self.has_text() && surplus.iter().all(Range::is_empty)) => {
                row::interpret(&self.cells(|at| &text[fields[at].clone()]), calendar)
            }
            _ => Row::Bad(format!("it has {}, and the header {}", counted(fields.len() as u64, "field"), self.width())),
        })
    }

    /// Reads a row as a spreadsheet saves it, with quotes around cells.
    fn read_quoted(&self, text: &str, fields: &[Range<usize>], calendar: &Calendar) -> Option<Row> {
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

    /// Reads a row whose texts contain delimiters or line breaks. It shares the surplus fields among the text columns,
    /// so that every other cell is valid for its column. It returns `None` if that cannot be done.
    pub fn read_realigned(&self, text: &str, fields: &[Range<usize>], calendar: &Calendar) -> Option<Row> {
        if let Some(row) = self.read_quoted(text, fields, calendar) {
            return Some(row);
        }
        let surplus = fields.len().checked_sub(self.width())?;
        // The columns between two texts form a group. All columns of a group are shifted by the same number of fields,
        // and by at least as many as the group before.
        let starts = [0].into_iter().chain(self.text_columns.iter().map(|at| at + 1));
        let groups: Vec<Range<usize>> = starts
            .zip(self.text_columns.iter().copied().chain([self.width()]))
            .map(|(start, end)| start..end)
            .collect();
        let field = |at: usize| text[fields[at].clone()].trim_matches(' ');
        let fits = |group: usize, shift: usize| {
            let is_fitting = |at: usize| {
                let cell = field(at + shift);
                !cell.contains('\n') && self.columns[at].is_none_or(|column| row::could_be(column, cell, calendar))
            };
            (group > 0 || shift == 0)
                && (group + 1 < groups.len() || shift == surplus)
                && groups[group].clone().all(is_fitting)
        };
        let (mut least, mut most) = (vec![0; groups.len()], vec![0; groups.len()]);
        let (mut floor, mut ceiling) = (0, surplus);
        for (forward, backward) in (0..groups.len()).zip((0..groups.len()).rev()) {
            floor = (floor..=surplus).find(|shift| fits(forward, *shift))?;
            ceiling = (0..=ceiling).rfind(|shift| fits(backward, *shift))?;
            least[forward] = floor;
            most[backward] = ceiling;
        }
        let first_field = |at: usize| at + least[self.text_columns.partition_point(|column| *column < at)];
        // If a text contains a time as a field, it is really the end of one row and the beginning of another.
        let mut texts = self.text_columns.iter().map(|at| &fields[first_field(*at)..first_field(at + 1)]);
        if texts.any(|parts| parts.len() > 1 && has_time(text, parts, calendar)) {
            return None;
        }
        let is_ambiguous = |group: usize| {
            let used = |shift: usize| {
                groups[group].clone().filter(|at| self.columns[*at].is_some()).map(move |at| field(at + shift))
            };
            (least[group]..=most[group]).any(|shift| !used(shift).eq(used(least[group])) && fits(group, shift))
        };
        let cell = |at: usize| &text[fields[first_field(at)].start..fields[first_field(at + 1) - 1].end];
        Some(match row::interpret(&self.cells(cell), calendar) {
            Row::Step => Row::Step,
            _ if (0..groups.len()).any(is_ambiguous) => Row::Bad(AMBIGUOUS.into()),
            row => row,
        })
    }

    /// A step has no partition. So a row with an id such as `12.0` and a partition may be job 12, which a spreadsheet
    /// saved as a fraction.
    pub fn may_be_a_job(&self, text: &str, fields: &[Range<usize>]) -> bool {
        let cells = self.cells(|at| fields.get(at).map_or("", |field| text[field.clone()].trim_matches('"')));
        let cell = |column: Column| cells[column as usize].unwrap_or("");
        !cell(Column::Partition).is_empty()
            && [Column::JobId, Column::JobIdRaw].iter().any(|id| cell(*id).ends_with(".0"))
    }

    /// Says whether a line has a job id in the id's column, and that column comes before every text column.
    pub fn begins_a_row(&self, line: &str) -> bool {
        let mut leading = self.columns.iter().take(self.text_columns.first().copied().unwrap_or(usize::MAX));
        let id_at = leading.position(|column| matches!(column, Some(Column::JobId | Column::JobIdRaw)));
        let id = id_at.and_then(|at| line.split(&self.delimiter).nth(at));
        id.is_some_and(|id| row::is_job_id(id.trim().trim_matches('"'))) && line.contains(&self.delimiter)
    }
}
