//! Reads the main file of a policy, and every file that it includes.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::compiler::Compiler;
use super::file::File;
use super::grants::{self, GrantRow};
use crate::input::toml_file::Damage;
use crate::input::{Lines, Place, Problem, Problems, real_path, toml_file, toml_lists};
use crate::policy::document::{Document, GrantTable, TOP_LEVEL_KEYS};
use crate::policy::scalars::At;

const MOST_FILES: usize = 50_000;
const DEEPEST_INCLUDE: usize = 8;

#[derive(Default)]
pub struct PolicyFiles {
    /// Each TOML file comes before the files that it includes.
    pub files: Vec<File>,
    pub table_grants: Vec<GrantRow>,
    pub sheet_grants: Vec<GrantRow>,
    seen: HashSet<PathBuf>,
}

/// A part of a file that has only `[[grant]]` tables.
#[derive(Deserialize)]
struct GrantBatch {
    #[serde(default)]
    grant: Vec<At<GrantTable>>,
}

/// Reads `part`, which begins at the byte `start` of the file, and records its errors.
fn parse<T: DeserializeOwned>(
    lines: &Lines,
    start: usize,
    part: &str,
    compiler: &mut Compiler<'_>,
) -> Option<(T, Damage)> {
    let parsed = toml_file::read::<T>(part, &|offset| lines.number_at(start + offset), TOP_LEVEL_KEYS);
    compiler.errors.extend(parsed.errors.into_iter().map(|(offset, cause)| lines.problem(start + offset, cause)));
    compiler.is_incomplete |= parsed.value.is_none() || !parsed.damage.lines.is_empty();
    Some((parsed.value?, parsed.damage))
}

enum Format {
    Toml,
    Spreadsheet,
}

impl PolicyFiles {
    /// Fails only if the main file cannot be read. Every other problem is recorded in `compiler`.
    pub fn read(main: &Path, compiler: &mut Compiler<'_>) -> Result<Self, Problem> {
        let unreadable = |error| Problem::new(Place::line(main, 0), format!("cannot be read: {error}"));
        let text = compiler.sources.text(main).map_err(unreadable)?;
        let mut all = Self::default();
        all.seen.insert(real_path(main));
        all.add_toml(Lines::new(main, text), 0, compiler);
        for folder in compiler.sources.missing_folders() {
            let cause = "there is no such folder, so nothing is included from it";
            compiler.warnings.push(Problem::new(Place::line(folder, 0), cause));
        }
        Ok(all)
    }

    /// The parser takes some 30 times a text's size in memory, and most of a large file is grants. So they come in batches.
    fn add_toml(&mut self, lines: Lines, depth: usize, compiler: &mut Compiler<'_>) {
        let batches = toml_lists::batches(&lines.text, "[[grant]]");
        let rest = parse::<Document>(&lines, 0, &toml_lists::without(&lines.text, &batches), compiler);
        let Some((mut document, damage)) = rest else { return };
        let row =
            |start: usize, table: &At<GrantTable>| GrantRow::of_table(lines.place(start + table.span().start), table);
        let earlier = self.table_grants.len();
        self.table_grants.extend(document.grant.take().iter().flatten().map(|table| row(0, table)));
        for Range { start, end } in batches {
            if compiler.errors.len() < Problems::MOST
                && let Some((GrantBatch { grant }, _)) = parse(&lines, start, &lines.text[start..end], compiler)
            {
                self.table_grants.extend(grant.iter().map(|table| row(start, table)));
            }
        }
        // A header that is spelled in another way has stayed in the document.
        self.table_grants[earlier..].sort_by_key(|row| row.place.line);

        let includes = document.include.take().unwrap_or_default();
        let index = self.files.len();
        self.files.push(File { lines, document, damage });
        for include in includes {
            let paths = compiler.sources.expand(self.files[index].folder(), &include).unwrap_or_else(|error| {
                compiler.error(&self.files[index], include.span(), format!("cannot list `{}`: {error}", *include));
                Vec::new()
            });
            for path in paths {
                if let Err(cause) = self.include(&path, depth, compiler) {
                    let cause = format!("cannot include {}: {cause}", path.display());
                    compiler.error(&self.files[index], include.span(), cause);
                }
            }
        }
    }

    /// `depth` is that of the file that includes `path`.
    fn include(&mut self, path: &Path, depth: usize, compiler: &mut Compiler<'_>) -> Result<(), String> {
        if !self.seen.insert(real_path(path)) {
            return Err("it is part of the policy already".into());
        }
        let format = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "toml" => Format::Toml,
            "csv" | "tsv" | "txt" => Format::Spreadsheet,
            // Otherwise a wildcard would include an editor's backup file, and its grants would count twice.
            _ => return Err("a policy file ends in .toml, and a spreadsheet is saved as .csv, .tsv or .txt".into()),
        };
        if depth == DEEPEST_INCLUDE {
            return Err(format!("includes nest at most {DEEPEST_INCLUDE} deep"));
        }
        if self.seen.len() > MOST_FILES {
            return Err(format!("a policy has at most {MOST_FILES} files"));
        }
        let text = compiler.sources.text(path).map_err(|error| error.to_string())?;
        match format {
            Format::Toml => self.add_toml(Lines::new(path, text), depth + 1, compiler),
            Format::Spreadsheet => {
                let sheet = grants::read_grant_sheet(path, &text);
                self.sheet_grants.extend(sheet.rows);
                compiler.errors.extend(sheet.errors);
                compiler.warnings.extend(sheet.warnings);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
