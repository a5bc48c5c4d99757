//! The state that all steps of a compilation share: the errors and warnings, and what expressions may refer to.

use std::ops::Range;

use super::file::File;
use crate::input::{Problem, Problems};
use crate::job::Name;
use crate::policy::document::Document;
use crate::policy::expr::{self, Needs, Scope};
use crate::policy::scalars::{At, Formula};
use crate::policy::sources::Sources;

pub struct Compiler<'a> {
    pub sources: &'a mut Sources,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    pub needs: Needs,
    /// The partitions that have a tariff. The list is empty if `"*"` gives one to every partition.
    pub partitions: Vec<Name>,
    /// Some text could not be parsed, so a name that seems undefined may be defined there.
    pub is_incomplete: bool,
}

impl<'a> Compiler<'a> {
    pub fn new(sources: &'a mut Sources) -> Self {
        Self {
            sources,
            errors: Vec::new(),
            warnings: Vec::new(),
            needs: Needs::default(),
            partitions: Vec::new(),
            is_incomplete: false,
        }
    }

    /// Records an error, unless it is probably the result of one that the parser has reported.
    pub fn error(&mut self, file: &File, span: Range<usize>, cause: impl Into<String>) {
        if !file.is_damaged(&span) && self.errors.len() < Problems::MOST {
            self.errors.push(file.lines.problem(span.start, cause));
        }
    }

    /// Records something that is allowed, but probably not intended.
    pub fn warn(&mut self, file: &File, span: Range<usize>, cause: impl Into<String>) {
        if self.warnings.len() < Problems::MOST {
            self.warnings.push(file.lines.problem(span.start, cause));
        }
    }

    /// Compiles an expression or a template with `read`, and records each problem with its place in the file.
    pub fn formula<T>(
        &mut self,
        file: &File,
        formula: &At<Formula>,
        scope: Scope,
        read: impl FnOnce(&str, &mut expr::Context<'_>) -> Result<T, expr::Error>,
    ) -> Option<(T, Needs)> {
        let mut list = |path: &str| self.sources.text(&file.folder().join(path)).map(|text| text.to_string());
        let mut context = expr::Context {
            scope,
            needs: Needs::default(),
            partitions: &self.partitions,
            warnings: Vec::new(),
            list: &mut list,
        };
        let result = read(&formula.0, &mut context);
        let expr::Context { needs, warnings, .. } = context;
        let span =
            |error: &expr::Error| file.offset_within(formula.span(), &formula.0, error.offset)..formula.span().end;
        self.needs.include(needs);
        for warning in warnings {
            self.warn(file, span(&warning), warning.cause);
        }
        match result {
            Ok(value) => Some((value, needs)),
            Err(error) => {
                self.error(file, span(&error), error.cause);
                None
            }
        }
    }

    /// Finds a setting, which may be in any file, but in only one.
    pub fn setting<'f, T>(
        &mut self,
        files: &'f [File],
        of: fn(&Document) -> &Option<At<T>>,
    ) -> Option<(&'f File, &'f At<T>)> {
        let mut given = files.iter().filter_map(|file| Some((file, of(&file.document).as_ref()?)));
        let (first_file, first) = given.next()?;
        for (file, again) in given {
            self.error(file, again.span(), format!("this is already set at {}", first_file.place(first.span())));
        }
        Some((first_file, first))
    }

    /// Finds a setting, and returns it without its place.
    pub fn value<T: Clone>(&mut self, files: &[File], of: fn(&Document) -> &Option<At<T>>) -> Option<T> {
        self.setting(files, of).map(|(_, value)| T::clone(value))
    }
}
