//! One TOML file of the policy, and the places in it.

use std::ops::Range;
use std::path::Path;

use crate::input::toml_file::Damage;
use crate::input::{Lines, Place};
use crate::policy::document::Document;

pub struct File {
    pub lines: Lines,
    /// It has neither includes nor grants, which are taken out as the file is read.
    pub document: Document,
    pub damage: Damage,
}

impl File {
    /// Relative paths in the file start from this folder.
    pub fn folder(&self) -> &Path {
        self.lines.path.parent().unwrap_or(Path::new("/"))
    }

    /// Whether the value is a number below 0, without quotes.
    pub fn is_negative(&self, span: Range<usize>) -> bool {
        self.lines.text.get(span).is_some_and(|written| written.starts_with('-'))
    }

    pub fn place(&self, span: Range<usize>) -> Place {
        self.lines.place(span.start)
    }

    /// Says whether an error here was found when the file was parsed. Any other is probably a result of that one.
    pub fn is_damaged(&self, span: &Range<usize>) -> bool {
        self.damage.tables.contains(span) || self.damage.lines.contains(&self.lines.number_at(span.start))
    }

    /// Finds where the byte `offset` of a string's `value` is in the file. The string is written at `span`.
    pub fn offset_within(&self, span: Range<usize>, value: &str, offset: usize) -> usize {
        let written = &self.lines.text[span.clone()];
        if let Some(start) = written.find(value) {
            return span.start + start + offset;
        }
        // The string has escapes. An escape only adds characters, so the value's characters are found in order.
        let mut rest = written.char_indices().skip(1);
        let upto = value.char_indices().take_while(|(at, _)| *at <= offset);
        span.start
            + upto.map_while(|(_, letter)| rest.find(|(_, found)| *found == letter)).last().map_or(0, |(at, _)| at)
    }
}

/// Lists the entries of one kind in all the files, in order.
pub fn entries<'f, C: 'f>(
    files: &'f [File],
    of: fn(&Document) -> &Option<C>,
) -> impl Iterator<Item = (&'f File, <&'f C as IntoIterator>::Item)>
where
    &'f C: IntoIterator,
{
    files.iter().flat_map(move |file| of(&file.document).iter().flatten().map(move |entry| (file, entry)))
}
