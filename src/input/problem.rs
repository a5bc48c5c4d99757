//! An error or a warning about a file, with its place.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::Shown;

/// Lines and columns count from 1, and 0 means unknown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub file: Arc<Path>,
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn line(file: impl AsRef<Path>, line: usize) -> Self {
        Self { file: file.as_ref().into(), line, column: 0 }
    }
}

impl Default for Place {
    fn default() -> Self {
        Self::line("", 0)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.file.display())?;
        for number in [self.line, self.column] {
            if number > 0 {
                write!(out, ":{number}")?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Problem {
    #[serde(flatten)]
    pub place: Place,
    #[serde(rename = "message")]
    pub cause: String,
    /// The line as it is written in the file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub excerpt: String,
}

impl Problem {
    pub fn new(place: Place, cause: impl Into<String>) -> Self {
        Self { place, cause: cause.into(), excerpt: String::new() }
    }
}

/// A problem is displayed as one line. `{:#}` adds the excerpt, with a mark under the place.
impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.place, self.cause.replace(char::is_control, " "))?;
        if out.alternate() && !self.excerpt.is_empty() {
            let hidden = self.place.column.saturating_sub(100);
            let excerpt: String = self.excerpt.chars().skip(hidden).collect();
            write!(out, "\n    {}\n    {:>width$}", Shown(&excerpt), "^", width = self.place.column - hidden)?;
        }
        Ok(())
    }
}

/// Every error that was found. The list is never empty.
#[derive(Debug, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    /// No more errors than this are kept, because the first ones probably cause the rest.
    pub const MOST: usize = 100;

    pub fn unless_empty(mut problems: Vec<Problem>) -> Result<(), Self> {
        problems.sort();
        problems.dedup();
        problems.truncate(Self::MOST);
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(|problem| format!("{problem:#}")).collect();
        out.write_str(&lines.join("\n"))
    }
}
