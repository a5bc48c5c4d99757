//! Finds the line of a byte in a long text, without reading the text again.

use std::path::Path;
use std::sync::Arc;

use super::problem::{Place, Problem};

/// The text of one file.
pub struct Lines {
    pub path: Arc<Path>,
    pub text: Arc<str>,
    starts: Vec<usize>,
}

impl Lines {
    pub fn new(path: &Path, text: Arc<str>) -> Self {
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { path: path.into(), text, starts }
    }

    /// Lines count from 1.
    pub fn number_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    pub fn place(&self, offset: usize) -> Place {
        Place { file: self.path.clone(), line: self.number_at(offset), column: 0 }
    }

    /// Makes a problem that points at the byte `offset`.
    pub fn problem(&self, offset: usize, cause: impl Into<String>) -> Problem {
        let mut place = self.place(offset);
        let start = self.starts[place.line - 1];
        let rest = &self.text[start..];
        place.column = rest.char_indices().take_while(|(at, _)| start + at < offset).count() + 1;
        Problem { place, cause: cause.into(), excerpt: rest.lines().next().unwrap_or("").replace('\t', " ") }
    }
}
