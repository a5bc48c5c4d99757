//! From the files of a policy to the policy, with every mistake found on the way.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use super::accounts::{self, GrantRow};
use super::document::Document;
use super::expr::{self, Needs, Scope};
use super::scalars::{At, Formula};
use super::{
    Calendar, DEFAULT_LEDGER, Example, Log, Mode, Place, Policy, Problem, Problems, Sources, grant_sheet, recovery,
    rules, services, suggestion, tariffs,
};
use crate::job::Name;

const MOST_FILES: usize = 50_000;
const DEEPEST_INCLUDE: usize = 8;
/// Slurm keeps a site factor within this distance of zero.
const HEAVIEST_WEIGHT: u32 = (1 << 31) - 3;

/// One TOML file of the policy.
pub struct File {
    pub path: PathBuf,
    pub document: Document,
    text: String,
    line_starts: Vec<usize>,
    damaged: Vec<Range<usize>>,
    garbled_lines: Vec<usize>,
}

impl File {
    pub fn place(&self, span: Range<usize>) -> Place {
        Place::line(&self.path, self.line_starts.partition_point(|start| *start <= span.start))
    }

    /// At a byte of its text.
    fn problem(&self, offset: usize, cause: impl Into<String>) -> Problem {
        let earlier_lines = self.place(offset..offset).line - 1;
        let start = self.line_starts[earlier_lines];
        let mut problem = Problem::at(&self.path, &self.text[start..], offset - start, cause);
        problem.place.line += earlier_lines;
        problem
    }

    /// What a line means is a guess once its syntax is wrong.
    fn is_garbled(&self, offset: usize) -> bool {
        self.garbled_lines.contains(&self.place(offset..offset).line)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// Where byte `offset` of a string's value stands in the file.
    fn offset_within(&self, span: Range<usize>, value: &str, offset: usize) -> usize {
        let written = &self.text[span.clone()];
        if let Some(start) = written.find(value) {
            return span.start + start + offset;
        }
        // It has escapes, which only ever add characters.
        let mut rest = written.char_indices().skip(1);
        let upto = value.char_indices().take_while(|(at, _)| *at <= offset);
        span.start
            + upto.map_while(|(_, letter)| rest.find(|(_, found)| *found == letter)).last().map_or(0, |(at, _)| at)
    }
}

pub struct Compiler<'a> {
    sources: &'a mut Sources,
    pub problems: Vec<Problem>,
    pub doubts: Vec<Problem>,
    pub needs: Needs,
    /// Every partition that has a tariff, or nothing if any may have one.
    pub partitions: Vec<Name>,
    /// Some text could not be read, so what the rest refers to may well be in it.
    pub incomplete: bool,
}

impl Compiler<'_> {
    /// A table that has lost a faulty key is not blamed for lacking it.
    pub fn fail(&mut self, file: &File, span: Range<usize>, cause: impl Into<String>) {
        if !file.damaged.contains(&span) && !file.is_garbled(span.start) && self.problems.len() < Problems::MOST {
            self.problems.push(file.problem(span.start, cause));
        }
    }

    /// What is allowed, but probably a mistake.
    pub fn doubt(&mut self, file: &File, span: Range<usize>, cause: impl Into<String>) {
        if self.doubts.len() < Problems::MOST {
            self.doubts.push(file.problem(span.start, cause));
        }
    }

    /// Compiles an expression or a template with `read`, and points any mistake at its place in the file.
    pub fn formula<T>(
        &mut self,
        file: &File,
        formula: &At<Formula>,
        scope: Scope,
        read: impl FnOnce(&str, &mut expr::Context<'_>) -> Result<T, expr::Error>,
    ) -> Option<(T, Needs)> {
        let mut list = |path: &str| self.sources.text(&file.folder().join(path));
        let mut context = expr::Context {
            scope,
            needs: Needs::default(),
            partitions: &self.partitions,
            doubts: Vec::new(),
            list: &mut list,
        };
        let result = read(&formula.0, &mut context);
        let expr::Context { needs, doubts, .. } = context;
        let span =
            |error: &expr::Error| file.offset_within(formula.span(), &formula.0, error.offset)..formula.span().end;
        self.needs.include(needs);
        doubts.into_iter().for_each(|doubt| self.doubt(file, span(&doubt), doubt.cause));
        result.map(|value| (value, needs)).map_err(|error| self.fail(file, span(&error), error.cause)).ok()
    }

    /// Reads `path` and what it includes, in that order.
    fn gather(&mut self, path: PathBuf, text: String, depth: usize, found: &mut Gathered) {
        let recovered = recovery::read::<Document>(&text);
        self.problems
            .extend(recovered.mistakes.into_iter().map(|(offset, cause)| Problem::at(&path, &text, offset, cause)));
        self.incomplete |= recovered.value.is_none() || !recovered.garbled_lines.is_empty();
        let Some(mut document) = recovered.value else { return };
        let includes = document.include.take().unwrap_or_default();
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let index = found.files.len();
        found.files.push(File {
            path,
            document,
            text,
            line_starts,
            damaged: recovered.damaged,
            garbled_lines: recovered.garbled_lines,
        });
        for include in includes {
            let paths = self.sources.expand(found.files[index].folder(), &include).unwrap_or_else(|error| {
                self.fail(&found.files[index], include.span(), format!("cannot list `{}`: {error}", *include));
                Vec::new()
            });
            for path in paths {
                let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
                let is_sheet = ["csv", "tsv", "txt"].contains(&ending.as_str());
                let text = match found.seen.insert(path.canonicalize().unwrap_or(path.clone())) {
                    false => Err("it is part of the policy already".into()),
                    // Or a wildcard would take in an editor's backup, and count its grants twice.
                    _ if !is_sheet && ending != "toml" => {
                        Err("a policy file ends in .toml, and a spreadsheet is saved as .csv, .tsv or .txt".into())
                    }
                    _ if depth == DEEPEST_INCLUDE => Err(format!("includes nest at most {DEEPEST_INCLUDE} deep")),
                    _ if found.seen.len() > MOST_FILES => Err(format!("a policy has at most {MOST_FILES} files")),
                    true => self.sources.text(&path).map_err(|error| error.to_string()),
                };
                match text {
                    Ok(text) if is_sheet => {
                        grant_sheet::read(&path, &text, &mut found.sheet_grants, &mut self.problems)
                    }
                    Ok(text) => self.gather(path, text, depth + 1, found),
                    Err(cause) => self.fail(
                        &found.files[index],
                        include.span(),
                        format!("cannot include {}: {cause}", path.display()),
                    ),
                }
            }
        }
    }

    /// A setting may stand in any one of the files.
    pub fn setting<'f, T>(
        &mut self,
        files: &'f [File],
        of: fn(&Document) -> &Option<At<T>>,
    ) -> Option<(&'f File, &'f At<T>)> {
        let mut given = files.iter().filter_map(|file| Some((file, of(&file.document).as_ref()?)));
        let first = given.next()?;
        for (file, again) in given {
            self.fail(file, again.span(), format!("this is already set at {}", first.0.place(first.1.span())));
        }
        Some(first)
    }

    fn value<T: Clone>(&mut self, files: &[File], of: fn(&Document) -> &Option<At<T>>) -> Option<T> {
        self.setting(files, of).map(|(_, value)| T::clone(value))
    }

    fn zone(&mut self, files: &[File]) -> TimeZone {
        let Some((file, name)) = self.setting(files, |document| &document.timezone) else {
            return TimeZone::system();
        };
        TimeZone::get(name).unwrap_or_else(|_| {
            let known: Vec<String> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
            self.fail(
                file,
                name.span(),
                format!("unknown time zone `{}`{}", **name, suggestion(name, known.iter().map(String::as_str))),
            );
            TimeZone::UTC
        })
    }

    fn check_settings(&mut self, file: &File) {
        let document = &file.document;
        if let Some(version) = document.version.as_ref().filter(|version| ***version != 1) {
            self.fail(file, version.span(), format!("this release reads version 1, not {}", **version));
        }
        if let Some(pacing) = document.pacing.as_ref().filter(|pacing| pacing.weight > HEAVIEST_WEIGHT) {
            self.fail(file, pacing.span(), format!("Slurm takes a weight of at most {HEAVIEST_WEIGHT}"));
        }
        for throttle in document
            .throttle
            .iter()
            .flatten()
            .filter(|throttle| throttle.queued_jobs.or(throttle.queued_nodes).is_none())
        {
            self.fail(file, throttle.span(), "a throttle needs `queued_jobs` or `queued_nodes`");
        }
    }
}

#[derive(Default)]
struct Gathered {
    files: Vec<File>,
    sheet_grants: Vec<GrantRow>,
    seen: HashSet<PathBuf>,
}

/// The entries of one kind in all the files, in order.
pub fn entries<'f, C: 'f>(
    files: &'f [File],
    of: fn(&Document) -> &Option<C>,
) -> impl Iterator<Item = (&'f File, <&'f C as IntoIterator>::Item)>
where
    &'f C: IntoIterator,
{
    files.iter().flat_map(move |file| of(&file.document).iter().flatten().map(move |entry| (file, entry)))
}

pub fn policy(path: &Path, sources: &mut Sources, out_of_shadow: bool) -> Result<Policy, Problems> {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let text =
        sources.text(&path).map_err(|error| Problem::new(Place::line(&path, 0), format!("cannot be read: {error}")))?;
    let mut compiler = Compiler {
        sources,
        problems: Vec::new(),
        doubts: Vec::new(),
        needs: Needs::default(),
        partitions: Vec::new(),
        incomplete: false,
    };
    let mut found = Gathered { seen: [path.canonicalize().unwrap_or(path.clone())].into(), ..Gathered::default() };
    compiler.gather(path.clone(), text, 0, &mut found);
    let missing = |folder: &PathBuf| {
        Problem::new(Place::line(folder, 0), "there is no such folder, so nothing is included from it")
    };
    compiler.doubts.extend(compiler.sources.missing_folders.iter().map(missing));
    let files = &found.files;
    let is_blamed =
        compiler.incomplete || compiler.problems.iter().any(|problem| problem.excerpt.starts_with("version"));
    if files.first().is_some_and(|main| main.document.version.is_none()) && !is_blamed {
        compiler.problems.push(Problem::new(Place::line(&path, 1), "a policy begins with `version = 1`"));
    }
    files.iter().for_each(|file| compiler.check_settings(file));

    let mode = compiler.value(files, |document| &document.mode);
    let mode = mode.filter(|mode| *mode != Mode::Shadow || !out_of_shadow).unwrap_or_default();
    let ledger = compiler.setting(files, |document| &document.ledger);
    let log = compiler.setting(files, |document| &document.log).map(|(file, log)| Log {
        facility: log.facility.unwrap_or_default(),
        level: log.level.unwrap_or_default(),
        socket: log.socket.as_ref().map(|socket| file.folder().join(socket)),
    });
    let examples = entries(files, |document| &document.example).map(|(file, example)| Example {
        place: file.place(example.span()),
        submit: example.submit.clone(),
        user: example.user.as_deref().map(Name::from),
        at: example.at.as_ref().map(|day| day.0),
        expect: example.expect.clone(),
    });
    let tariffs = tariffs::compile(files, &mut compiler);
    let policy = Policy {
        path,
        calendar: Calendar { zone: compiler.zone(files) },
        unit: compiler.value(files, |document| &document.unit).unwrap_or("core-hours".into()),
        contact: compiler.value(files, |document| &document.contact),
        mode,
        on_error: compiler.value(files, |document| &document.on_error).unwrap_or_default(),
        short_of_funds: compiler.value(files, |document| &document.short_of_funds).unwrap_or_default(),
        warnings: compiler.value(files, |document| &document.warnings).unwrap_or_default(),
        ledger: ledger
            .and_then(|(file, ledger)| Some(file.folder().join(ledger.path.as_ref()?)))
            .unwrap_or(DEFAULT_LEDGER.into()),
        since: ledger.and_then(|(_, ledger)| Some(ledger.since.as_ref()?.0)),
        pacing: compiler.value(files, |document| &document.pacing).unwrap_or_default(),
        log: log.unwrap_or_default(),
        services: services::compile(files, &mut compiler),
        accounts: accounts::compile(files, found.sheet_grants, mode, &tariffs.pools(), &mut compiler),
        tariffs,
        rules: rules::compile(files, &mut compiler),
        throttles: entries(files, |document| &document.throttle).map(|(_, throttle)| **throttle).collect(),
        examples: examples.collect(),
        files: files.iter().map(|file| file.path.clone()).collect(),
        needs: compiler.needs,
        doubts: compiler.doubts,
    };
    Problems::unless_empty(compiler.problems).map(|()| policy)
}
