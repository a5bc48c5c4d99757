//! Reads a TOML file and continues after each error, so that an admin sees all the errors at once.

use std::ops::Range;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::problem::Problems;
use super::spelling_hints::{nearest, suggestion};
use super::toml_entries::{Removed, Value, count_values, move_entries, prune, take_entries, with_one_entry};

pub struct Parsed<T> {
    /// The value that remains when the entries with errors are removed.
    pub value: Option<T>,
    /// The byte offset and the cause of each error.
    pub errors: Vec<(usize, String)>,
    pub damage: Damage,
}

/// The parts of a file that have errors. Further errors there are probably results of the first.
#[derive(Default)]
pub struct Damage {
    /// The spans of the tables and lists from which an entry with an error was removed.
    pub tables: Vec<Range<usize>>,
    /// The lines whose syntax is wrong, counted from 1. One error is reported for each.
    pub lines: Vec<usize>,
}

/// A table or a list with more values in it than this is searched for errors one entry at a time.
const MOST_VALUES_AT_ONCE: usize = 64;

/// `line` gives the line of the file that a byte of `text` is in. A key from `top_level_keys` that is found inside a table
/// gets a message that says where it belongs.
pub fn read<T: DeserializeOwned>(text: &str, line: &dyn Fn(usize) -> usize, top_level_keys: &[&str]) -> Parsed<T> {
    let mut result = Parsed { value: None, errors: Vec::new(), damage: Damage::default() };
    if let Some(at) = text.find(char::REPLACEMENT_CHARACTER) {
        result.errors.push((at, "this is not UTF-8; save the file in that encoding".into()));
        return result;
    }
    let cleared;
    let mut parsed = DeTable::parse_recoverable(text);
    if parsed.1.iter().any(is_left_open) {
        cleared = without_open_tables(text, &mut result.errors);
        result.damage.lines.extend(result.errors.iter().map(|(at, _)| line(*at)));
        parsed = DeTable::parse_recoverable(&cleared);
    }
    let (document, syntax_errors) = parsed;
    for error in syntax_errors.iter().take(10 * Problems::MOST) {
        let at = error.span().map_or(0, |span| span.start);
        if result.errors.len() < Problems::MOST && !result.damage.lines.contains(&line(at)) {
            result.damage.lines.push(line(at));
            let hint = match text.get(at..).and_then(|rest| rest.lines().next()) {
                Some(rest) if rest.contains('\u{a0}') => "; this line has a no-break space",
                Some(rest) if rest.contains(['“', '”', '‘', '’']) => "; this line has curly quotes",
                _ if error.message().contains("escape") => "; put a regular expression within TOML's single quotes",
                _ => "",
            };
            result.errors.push((at, format!("{}{hint}", error.message())));
        }
    }
    let mut search = Search { result, removed: Vec::new(), line, top_level_keys };
    search.read_document(Spanned::new(document.span(), DeValue::Table(document.into_inner())));
    search.result
}

/// serde stops at the first error. So the entry that has it is removed, and what is around it is read again.
struct Search<'a, T> {
    result: Parsed<T>,
    removed: Vec<Removed>,
    line: &'a dyn Fn(usize) -> usize,
    top_level_keys: &'a [&'a str],
}

fn deserialize<T: DeserializeOwned>(document: Value<'_>) -> Result<T, toml::de::Error> {
    T::deserialize(ValueDeserializer::from(document))
}

impl<T: DeserializeOwned> Search<'_, T> {
    fn has_enough(&self) -> bool {
        self.result.errors.len() >= Problems::MOST || self.removed.len() >= 3 * Problems::MOST
    }

    fn read_document(&mut self, mut document: Value<'_>) {
        let mut has_searched_entries = false;
        while !self.has_enough() {
            let error = match deserialize(document.clone()) {
                Ok(value) => return self.result.value = Some(value),
                Err(error) => error,
            };
            if !std::mem::replace(&mut has_searched_entries, true) {
                self.search_entries(&mut document, &|document| document);
            } else if !self.remove(&mut document, &error) {
                return self.report(&error);
            }
        }
    }

    /// Reads each entry of `parent` in a document that has nothing else, so that an error does not cost a reading of the
    /// whole file. `as_document` puts a value in the parent's place in such a document. What that document lacks is no
    /// error of the entry, and is passed over.
    fn search_entries<'t>(&mut self, parent: &mut Value<'t>, as_document: &dyn Fn(Value<'t>) -> Value<'t>) {
        let span = parent.span();
        for (key, mut value) in take_entries(parent) {
            let alone = |value| with_one_entry(span.clone(), key.clone(), value);
            if !self.has_enough() && count_values(&value) > MOST_VALUES_AT_ONCE {
                self.search_entries(&mut value, &|value| as_document(alone(value)));
            }
            let mut part = alone(value);
            while !self.has_enough()
                && let Err(error) = deserialize::<T>(as_document(part.clone()))
                && self.remove(&mut part, &error)
            {}
            move_entries(part, parent);
        }
    }

    /// Removes and reports the entry that has the error. It returns false if that is not within `parent`.
    fn remove(&mut self, parent: &mut Value<'_>, error: &toml::de::Error) -> bool {
        let Some(entry) = prune(parent, &error.span().unwrap_or_default()) else { return false };
        self.report(error);
        self.result.damage.tables.push(entry.table.clone());
        self.removed.push(entry);
        true
    }

    fn report(&mut self, error: &toml::de::Error) {
        let span = error.span().unwrap_or_default();
        let named = error.message().split('`').nth(1).unwrap_or_default();
        let is_consequence = self.removed.iter().any(|Removed { table, key }| {
            *table == span
                && (key == named || nearest(key, [named]).is_some() || !error.message().starts_with("missing"))
        });
        if !is_consequence && !self.result.damage.lines.contains(&(self.line)(span.start)) {
            self.result.errors.push((span.start, reworded(error.message(), self.top_level_keys)));
        }
    }
}

fn is_left_open(error: &toml::de::Error) -> bool {
    let signs = ["unclosed array,", "unclosed inline", "missing comma", "missing key for inline", "invalid multi-line"];
    signs.iter().any(|sign| error.message().starts_with(sign))
}

/// A bracket that is not closed would turn every later line into an error, so its table is replaced with spaces.
fn without_open_tables(text: &str, errors: &mut Vec<(usize, String)>) -> String {
    let headers = text.match_indices("\n[").map(|(at, _)| at + 1);
    let (mut cleared, mut start) = (String::new(), 0);
    for end in headers.chain([text.len()]) {
        let table = &text[start..end];
        let (_, syntax_errors) = DeTable::parse_recoverable(table);
        match syntax_errors
            .iter()
            .filter(|error| is_left_open(error))
            .min_by_key(|error| error.span().map(|span| span.start))
        {
            Some(error) => {
                let hint =
                    if error.message().starts_with("missing") { "; or a bracket above is not closed" } else { "" };
                let at = start + error.span().map_or(0, |span| span.start).min(table.trim_end().len());
                if errors.len() < Problems::MOST {
                    errors.push((at, format!("{}{hint}", error.message())));
                }
                cleared.extend(table.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
            }
            None => cleared.push_str(table),
        }
        start = end;
    }
    cleared
}

/// serde's messages name fields, variants and Rust's types. This puts them in an admin's words: keys and values.
fn reworded(message: &str, top_level_keys: &[&str]) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let typed = quoted.next().unwrap_or_default();
    let known: Vec<&str> = quoted.collect();
    let unknown = |what: &str| match suggestion(typed, known.iter().copied()) {
        hint if hint.is_empty() => format!("unknown {what} `{typed}`; here it may be {}", known.join(", ")),
        hint => format!("unknown {what} `{typed}`{hint}"),
    };
    match message.split(' ').take(2).collect::<Vec<&str>>()[..] {
        ["unknown", "field"] if top_level_keys.contains(&typed) => {
            format!("`{typed}` is no key of this table: it goes at the top of the file, before the first table")
        }
        ["unknown", "field"] => unknown("key"),
        ["unknown", "variant"] => unknown("value"),
        ["missing", "field"] => format!("the key `{typed}` is missing"),
        _ if message.contains(", expected struct ") => "expected a table of keys and values".into(),
        _ => [
            ("a nonzero u64", "a whole number above 0"),
            ("u64", "a whole number"),
            ("u32", "a whole number"),
            ("f64", "a number"),
        ]
        .into_iter()
        .chain([
            ("invalid type: map, expected a sequence", "expected a list; a repeated table is written [[like.this]]"),
            ("a sequence", "a list"),
            ("a map", "a table"),
            ("invalid type: map", "invalid type: table"),
            ("invalid type: sequence", "invalid type: list"),
            ("a boolean", "true or false, without quotes"),
            ("path string", "a path in quotes"),
        ])
        .fold(message.to_owned(), |message, (rust, plain)| message.replace(rust, plain)),
    }
}
