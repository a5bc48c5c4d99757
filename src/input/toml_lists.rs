//! Finds the tables of a long list in a TOML file, so that they can be parsed a few at a time.

use std::ops::Range;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// A batch ends with the first table that takes it past this many bytes.
const BATCH_BYTES: usize = 16 << 10;

/// Lists where each table's header begins. The lexer keeps a line of a long string from passing for one.
fn header_starts(text: &str) -> impl Iterator<Item = usize> {
    let mut previous = TokenKind::Newline;
    Source::new(text).lex().filter(|token| token.kind() != TokenKind::Whitespace).filter_map(move |token| {
        let begins_line = std::mem::replace(&mut previous, token.kind()) == TokenKind::Newline;
        (begins_line && token.kind() == TokenKind::LeftSquareBracket).then(|| token.span().start())
    })
}

/// Lists stretches of `text` that have only tables with this `header`, such as `[[grant]]`. No key of such a table may
/// take a list. The first table is left out, so that the rest of the file still shows a clash with the list's name.
pub fn batches(text: &str, header: &str) -> Vec<Range<usize>> {
    let mut start = 0;
    let tables = header_starts(text).chain([text.len()]).map(|end| std::mem::replace(&mut start, end)..end);
    let mut batches: Vec<Range<usize>> = Vec::new();
    for table in tables.filter(|table| text[table.clone()].starts_with(header)).skip(1) {
        match batches.last_mut() {
            Some(last) if last.end == table.start && last.len() < BATCH_BYTES => last.end = table.end,
            _ => batches.push(table),
        }
    }
    batches
}

/// The batches become blank lines of the same length, so that all else keeps its offset.
pub fn without(text: &str, batches: &[Range<usize>]) -> String {
    let mut rest = String::with_capacity(text.len());
    for batch in batches {
        rest.push_str(&text[rest.len()..batch.start]);
        rest.push_str(&" ".repeat(batch.len() - 1));
        rest.push('\n');
    }
    rest.push_str(&text[rest.len()..]);
    rest
}
