//! Reads a table as a spreadsheet saves it. It may have any separator, a title above the header, empty rows, and local
//! spellings of dates and numbers.

mod dates;
mod numbers;
mod other_forms;

use std::path::Path;

use csv::StringRecord;
use jiff::civil::Date;

use super::problem::{Place, Problem};
use super::spelling_hints::nearest;
use super::{MOST_UNITS, listed};
use crate::job::Shown;

pub use dates::read as read_date;
pub use numbers::read as read_number;

/// The header must be among this many first rows.
const MOST_TITLE_ROWS: usize = 50;
/// Excel has the same limits.
const MOST_ROWS: usize = 1 << 20;
const MOST_COLUMNS: usize = 1 << 14;
const SEPARATORS: &[u8] = b",;\t|";

pub struct Column {
    name: &'static str,
    /// Other headings for the column, written as [`plain`] returns them.
    synonyms: &'static [&'static str],
    required: bool,
    is_amount: bool,
    /// Its cells say nothing of how the sheet spells numbers and dates.
    is_free_text: bool,
    /// Earlier releases ignored it, so a heading that is only like it must not keep a sheet from being read.
    was_ignored: bool,
    /// It is read only in a sheet that has this earlier column.
    needs: Option<&'static str>,
}

impl Column {
    pub const fn required(name: &'static str, synonyms: &'static [&'static str]) -> Self {
        Self { required: true, ..Self::optional(name, synonyms) }
    }

    pub const fn optional(name: &'static str, synonyms: &'static [&'static str]) -> Self {
        Self { name, synonyms, required: false, is_amount: false, is_free_text: false, was_ignored: false, needs: None }
    }

    pub const fn once_ignored(name: &'static str, synonyms: &'static [&'static str]) -> Self {
        Self { was_ignored: true, ..Self::optional(name, synonyms) }
    }

    pub const fn only_beside(self, other: &'static str) -> Self {
        Self { needs: Some(other), ..self }
    }

    pub const fn of_amounts(self) -> Self {
        Self { is_amount: true, ..self }
    }

    pub const fn of_free_text(self) -> Self {
        Self { is_free_text: true, ..self }
    }

    /// Whether a heading that is not the column's was probably meant for it.
    fn is_like(&self, heading: &str) -> bool {
        let (heading, name) = (plain(heading), plain(self.name));
        nearest(&heading, [name.as_str()]).is_some() || heading.contains(&name)
    }

    /// Finds a heading that is none of the `columns`, and was probably meant for this one.
    fn mistyped_in<'h>(&self, header: &'h StringRecord, columns: &[Self]) -> Option<&'h str> {
        let is_unknown = |heading: &str| !columns.iter().any(|other| other.is(heading));
        header
            .iter()
            .take(MOST_COLUMNS)
            .find(|heading| !self.was_ignored && self.is_like(heading) && is_unknown(heading))
    }

    fn is(&self, heading: &str) -> bool {
        let heading = plain(heading);
        heading == self.name || self.synonyms.contains(&heading.as_str())
    }
}

/// Puts a heading in lower case, and removes its spaces, its punctuation and any unit in brackets.
fn plain(heading: &str) -> String {
    heading
        .split(['(', '['])
        .next()
        .unwrap_or("")
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Says whether the unit in a heading's brackets counts in thousands or millions.
fn is_scaled(heading: &str) -> bool {
    const FIRST_WORDS: [&str; 12] = ["k", "m", "kh", "mh", "ksu", "msu", "mio", "mn", "000", "000s", "1000", "x1000"];
    const STEMS: [&str; 10] = ["thousand", "million", "kilo", "mega", "kcore", "mcore", "kcpu", "mcpu", "kgpu", "mgpu"];
    let unit = heading.split_once(['(', '[']).map_or(String::new(), |(_, unit)| unit.to_lowercase());
    let mut words = unit.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !["", "in", "x"].contains(word));
    words.next().is_some_and(|first| FIRST_WORDS.contains(&first)) || STEMS.iter().any(|stem| unit.contains(stem))
}

pub struct Sheet<'a> {
    path: &'a Path,
    header: StringRecord,
    header_line: usize,
    /// The name and the position of each column that the file has.
    positions: Vec<(&'static str, usize)>,
    records: Vec<(usize, StringRecord)>,
    separator: u8,
    decimal_mark: Option<char>,
    date_order: Option<dates::Order>,
}

/// Lists the records of `text`, each with the number of its first line.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let (mut line, mut counted) = (1, 0);
    // No record can fail, because the text is valid UTF-8 and rows may differ in length.
    reader.into_records().flatten().map(move |record| {
        // A record's position is where the last one ended, which may be several empty lines earlier.
        let after_last = record.position().map_or(counted, |position| position.byte() as usize);
        let start = text.len() - text[after_last..].trim_start_matches(['\r', '\n']).len();
        let passed = &text[counted..start];
        line += passed.matches('\n').count().max(passed.matches('\r').count());
        counted = start;
        (line, record)
    })
}

/// Finds the first line that has too many columns. Reading its cells would take far more time and memory than this.
fn too_wide_line(text: &str) -> Option<usize> {
    let is_too_wide = |line: &str, separator: u8| {
        let unquoted = line.split('"').step_by(2);
        unquoted.flat_map(|part| part.matches(char::from(separator))).nth(MOST_COLUMNS - 1).is_some()
    };
    let mut lines = text.lines().flat_map(|line| line.split('\r'));
    let at = lines.position(|line| {
        line.len() >= MOST_COLUMNS && SEPARATORS.iter().any(|separator| is_too_wide(line, *separator))
    });
    at.map(|at| at + 1)
}

fn cause_of_other_form(text: &str, columns: &[Column]) -> Option<String> {
    let form = other_forms::name_of(text)?;
    let needed = listed(columns.iter().filter(|column| column.required).map(|column| column.name));
    Some(format!("this is {form}, and not a table in CSV; save it as CSV, with the columns {needed}"))
}

/// Says why the sheet cannot be read, if it lacks a column that is needed. A guess at a mistyped heading comes last.
fn cause_of_missing_columns(text: &str, header: &StringRecord, columns: &[Column]) -> Option<String> {
    let is_there = |column: &Column| header.iter().take(MOST_COLUMNS).any(|heading| column.is(heading));
    let missing: Vec<&Column> = columns.iter().filter(|column| column.required && !is_there(column)).collect();
    if missing.is_empty() {
        return None;
    }
    let names = listed(missing.iter().map(|column| column.name));
    if let Some(cause) = cause_of_other_form(text, columns) {
        return Some(cause);
    }
    if !columns.iter().any(is_there) {
        return Some(format!(
            "the header lacks the columns: {names}; none of the first {MOST_TITLE_ROWS} rows has any of them"
        ));
    }
    let guess = |column: &&Column| {
        Some(format!("; for `{}`, did you mean `{}`?", Shown(column.mistyped_in(header, columns)?), column.name))
    };
    Some(format!("the header lacks the columns: {names}{}", missing.iter().find_map(guess).unwrap_or_default()))
}

impl<'a> Sheet<'a> {
    pub fn read(path: &'a Path, text: &str, columns: &[Column]) -> Result<Self, Problem> {
        let too_wide = || format!("a sheet has at most {MOST_COLUMNS} columns");
        if let Some(line) = too_wide_line(text) {
            return Err(Problem::new(
                Place::line(path, line),
                cause_of_other_form(text, columns).unwrap_or_else(too_wide),
            ));
        }
        let known = |record: &StringRecord| {
            let headings = || record.iter().take(MOST_COLUMNS);
            columns.iter().filter(|column| headings().any(|heading| column.is(heading))).count()
        };
        let candidates = SEPARATORS.iter().flat_map(|&separator| {
            records(text, separator).take(MOST_TITLE_ROWS).map(move |(line, record)| (separator, line, record))
        });
        let best = candidates.min_by_key(|(_, line, record)| (std::cmp::Reverse(known(record)), *line));
        let (separator, header_line, header) = best.unwrap_or_default();
        let problem = |cause: String| Problem::new(Place::line(path, header_line.max(1)), cause);

        if let Some(cause) = cause_of_missing_columns(text, &header, columns) {
            return Err(problem(cause));
        }
        // Quoted line breaks can spread a header over many short lines.
        if header.len() > MOST_COLUMNS {
            return Err(problem(too_wide()));
        }

        let mut positions = Vec::new();
        for column in columns {
            if column.needs.is_some_and(|other| !positions.iter().any(|(name, _)| *name == other)) {
                continue;
            }
            let found: Vec<usize> = (0..header.len()).filter(|at| column.is(&header[*at])).collect();
            match (&found[..], column.mistyped_in(&header, columns)) {
                ([only], _) if column.is_amount && is_scaled(&header[*only]) => {
                    return Err(problem(format!(
                        "the column `{}` has scaled figures; write them out in full",
                        Shown(&header[*only])
                    )));
                }
                ([only], _) => positions.push((column.name, *only)),
                ([first, ..], _) if column.is_free_text => positions.push((column.name, *first)),
                ([_, _, ..], _) => return Err(problem(format!("two columns stand for `{}`", column.name))),
                ([], Some(mistyped)) => {
                    return Err(problem(format!(
                        "unknown column `{}`; did you mean `{}`?",
                        Shown(mistyped),
                        column.name
                    )));
                }
                ([], None) => {}
            }
        }

        let is_data = |record: &StringRecord| {
            let remark = record.get(0).is_some_and(|cell| {
                cell.starts_with('#') && record.iter().filter(|cell| !cell.is_empty()).count() == 1
            });
            !remark && record.iter().any(|cell| !cell.is_empty()) && *record != header
        };
        let records: Vec<(usize, StringRecord)> = records(text, separator)
            .filter(|(line, record)| *line > header_line && is_data(record))
            .take(MOST_ROWS + 1)
            .collect();
        if let Some((line, _)) = records.get(MOST_ROWS) {
            return Err(Problem::new(Place::line(path, *line), format!("a sheet has at most {MOST_ROWS} rows")));
        }
        let is_evidence = |name: &str| columns.iter().any(|column| column.name == name && !column.is_free_text);
        let evidence: Vec<usize> = positions.iter().filter(|(name, _)| is_evidence(name)).map(|(_, at)| *at).collect();
        let cells = || records.iter().flat_map(|(_, record)| evidence.iter().filter_map(|at| record.get(*at)));
        // If commas separate the cells, the decimal mark is a dot, unless a number shows otherwise.
        let decimal_mark =
            agreed(cells().filter_map(numbers::evident_decimal_mark), (separator == b',').then_some('.'));
        let date_order = agreed(cells().filter_map(dates::evident_order), None);
        Ok(Self { path, header, header_line, positions, records, separator, decimal_mark, date_order })
    }

    /// Warns of each column that is not read although it is like one of `columns`, or has one of the `misplaced`
    /// headings. Each group of those comes with advice.
    pub fn ignored_columns_that_look_meant(&self, columns: &[Column], misplaced: &[(&[&str], &str)]) -> Vec<Problem> {
        let advice = |heading: &str| {
            if let Some(column) = columns.iter().find(|column| column.is(heading)) {
                let lacking = column.needs.filter(|other| self.heading(other).is_none());
                return lacking.map(|other| format!("it needs a column `{other}`"));
            }
            let alike =
                columns.iter().find(|column| column.was_ignored && !column.is_free_text && column.is_like(heading));
            let words: Vec<String> = heading.split([' ', '_', '-']).chain([heading]).map(plain).collect();
            let is_in_heading = |name: &&str| words.iter().any(|word| word == name);
            let known = misplaced.iter().find(|(names, _)| names.iter().any(is_in_heading));
            alike
                .map(|column| format!("did you mean `{}`?", column.name))
                .or(known.map(|(_, advice)| advice.to_string()))
        };
        let warning = |heading: &str| {
            Some(self.problem(format!("the column `{}` is ignored; {}", Shown(heading), advice(heading)?)))
        };
        self.header.iter().filter_map(warning).collect()
    }

    /// The heading as it is written. `None` means that the column is not read.
    pub fn heading(&self, column: &str) -> Option<&str> {
        self.positions.iter().find(|(name, _)| *name == column).map(|(_, at)| &self.header[*at])
    }

    pub fn problem(&self, cause: String) -> Problem {
        Problem::new(Place::line(self.path, self.header_line), cause)
    }

    pub fn rows(&self) -> impl Iterator<Item = Result<Row<'_>, Problem>> {
        let width = (0..self.header.len()).rfind(|at| !self.header[*at].is_empty()).map_or(0, |last| last + 1);
        self.records.iter().map(move |(line, record)| {
            let row = Row { sheet: self, line: *line, record };
            match record.iter().skip(width).find(|cell| !cell.is_empty()) {
                Some(cell) => Err(row.problem(format!(
                    "`{}` stands past the last column; is a separator inside a value not quoted?",
                    Shown(cell)
                ))),
                None if record.iter().any(|cell| self.contains_a_row(cell)) => {
                    Err(row.problem("a quote is not closed, and takes in the rows below"))
                }
                None => Ok(row),
            }
        })
    }

    fn contains_a_row(&self, cell: &str) -> bool {
        cell.lines().skip(1).any(|line| line.matches([',', ';', '\t', '|']).count() + 1 >= self.header.len().max(4))
    }
}

/// Returns the value on which all the evidence agrees. It returns `otherwise` if there is no evidence, and `None` if
/// the evidence conflicts.
fn agreed<T: PartialEq>(mut evidence: impl Iterator<Item = T>, otherwise: Option<T>) -> Option<T> {
    let Some(first) = evidence.next() else { return otherwise };
    evidence.all(|other| other == first).then_some(first)
}

/// `--csv` writes an apostrophe before a text that a spreadsheet would take for a formula.
fn without_formula_guard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| begins_like_a_formula(rest)).unwrap_or(cell)
}

pub fn begins_like_a_formula(text: &str) -> bool {
    text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

pub struct Row<'a> {
    sheet: &'a Sheet<'a>,
    line: usize,
    record: &'a StringRecord,
}

impl Row<'_> {
    pub fn place(&self) -> Place {
        Place::line(self.sheet.path, self.line)
    }

    pub fn problem(&self, cause: impl Into<String>) -> Problem {
        Problem::new(self.place(), cause)
    }

    /// The text is empty if the cell is empty or the column is missing.
    pub fn text(&self, column: &str) -> &str {
        without_formula_guard(self.text_after(column, 0))
    }

    fn text_after(&self, column: &str, cells: usize) -> &str {
        let position = self.sheet.positions.iter().find(|(name, _)| *name == column);
        position.and_then(|(_, at)| self.record.get(at + cells)).unwrap_or("")
    }

    /// Says whether a number such as 120,000 was typed without quotes, so that its end is in the next cell.
    fn is_split_at_a_comma(&self, column: &str) -> bool {
        let (own, next) = (self.text(column), self.text_after(column, 1));
        let is_out_of_place = self.record.len() > self.sheet.header.len() || next.starts_with('0');
        self.sheet.separator == b',' && is_out_of_place && numbers::with_mark(&format!("{own},{next}"), '.').is_some()
    }

    pub fn required<T>(&self, column: &str, value: Option<T>) -> Result<T, Problem> {
        value.ok_or_else(|| self.problem(format!("{column} is empty")))
    }

    fn cell<T>(&self, column: &str, read: impl Fn(&str) -> Result<T, &'static str>) -> Result<Option<T>, Problem> {
        let text = Some(self.text(column)).filter(|text| !text.is_empty());
        text.map(|text| read(text).map_err(|cause| self.problem(format!("{column} `{}` {cause}", Shown(text)))))
            .transpose()
    }

    pub fn number(&self, column: &str) -> Result<Option<f64>, Problem> {
        self.cell(column, |text| {
            if self.is_split_at_a_comma(column) {
                return Err("and the next cell look like one number with a comma in it: write it without, or add .0 if they are two");
            }
            Some(numbers::read(text, self.sheet.decimal_mark)?)
                .filter(|units| units.abs() <= MOST_UNITS)
                .ok_or("is beyond 1e12")
        })
    }

    /// `None` means that the cell is empty, or that neither it nor its heading is marked as a percentage.
    pub fn percentage(&self, column: &str) -> Result<Option<f64>, Problem> {
        let heading = self.sheet.heading(column).unwrap_or("").to_lowercase();
        if !self.text(column).ends_with('%') && !heading.contains('%') && !heading.contains("percent") {
            return Ok(None);
        }
        self.cell(column, |text| numbers::read(text.trim_end_matches('%').trim_end(), self.sheet.decimal_mark))
    }

    pub fn date(&self, column: &str) -> Result<Option<Date>, Problem> {
        self.cell(column, |text| dates::read(text, self.sheet.date_order))
    }
}
