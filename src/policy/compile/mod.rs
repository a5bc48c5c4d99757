//! Turns the files of a policy into a [`Policy`], and finds all their errors in one run.

mod accounts;
mod compiler;
mod exhausted;
mod file;
mod grants;
mod includes;
mod pools;
mod rules;
mod services;
mod tariffs;

use std::path::Path;

use jiff::tz::TimeZone;

use super::scalars::MOST_SITE_FACTOR;
use super::sources::Sources;
use super::{DEFAULT_LEDGER, Example, Log, Mode, Policy};
use crate::calendar::Calendar;
use crate::input::{Place, Problem, Problems, suggestion};
use crate::job::Name;
use compiler::Compiler;
use file::{File, entries};
pub use grants::{GrantRow, GrantSheet, read_grant_sheet};
use includes::PolicyFiles;

/// What becomes of `mode = "shadow"`, for the site and for each account.
#[derive(Clone, Copy, PartialEq)]
pub enum Shadow {
    Keep,
    Enforce,
}

fn time_zone(files: &[File], compiler: &mut Compiler<'_>) -> TimeZone {
    let Some((file, name)) = compiler.setting(files, |document| &document.timezone) else {
        return Calendar::of_machine().zone;
    };
    TimeZone::get(name).unwrap_or_else(|_| {
        let known: Vec<String> = jiff::tz::db().available().map(|zone| zone.to_string()).collect();
        let cause = match known.is_empty() {
            true => "this machine has no database of time zones; install the package tzdata".into(),
            false => format!("unknown time zone `{}`{}", **name, suggestion(name, known.iter().map(String::as_str))),
        };
        compiler.error(file, name.span(), cause);
        TimeZone::UTC
    })
}

fn check_settings(file: &File, compiler: &mut Compiler<'_>) {
    let document = &file.document;
    if let Some(version) = document.version.as_ref().filter(|version| ***version != 1) {
        compiler.error(file, version.span(), format!("this release reads version 1, not {}", **version));
    }
    if let Some(pacing) = document.pacing.as_ref().filter(|pacing| pacing.weight > MOST_SITE_FACTOR) {
        compiler.error(file, pacing.span(), format!("Slurm takes a weight of at most {MOST_SITE_FACTOR}"));
    }
    for throttle in document.throttle.iter().flatten() {
        if throttle.queued_jobs.is_none() && throttle.queued_nodes.is_none() {
            compiler.error(file, throttle.span(), "a throttle needs `queued_jobs` or `queued_nodes`");
        }
    }
}

fn check_has_version(main: &File, compiler: &mut Compiler<'_>) {
    let is_explained =
        compiler.is_incomplete || compiler.errors.iter().any(|error| error.excerpt.starts_with("version"));
    if main.document.version.is_none() && !is_explained {
        compiler.errors.push(Problem::new(Place::line(&main.lines.path, 1), "a policy begins with `version = 1`"));
    }
}

pub fn policy(path: &Path, sources: &mut Sources, shadow: Shadow) -> Result<Policy, Problems> {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let mut compiler = Compiler::new(sources);
    let found = PolicyFiles::read(&path, &mut compiler)?;
    let files = &found.files;
    if let Some(main) = files.first() {
        check_has_version(main, &mut compiler);
    }
    for file in files {
        check_settings(file, &mut compiler);
    }

    let mode = compiler.value(files, |document| &document.mode);
    let mode = mode.filter(|mode| *mode != Mode::Shadow || shadow == Shadow::Keep).unwrap_or_default();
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
        groups: example.groups.clone(),
        at: example.at.as_ref().map(|day| day.0),
        expect: example.expect.clone(),
    });
    let tariffs = tariffs::compile(files, &mut compiler);
    let currency = compiler.value(files, |document| &document.currency);
    let mut policy = Policy {
        path,
        calendar: Calendar { zone: time_zone(files, &mut compiler) },
        site_unit: compiler.value(files, |document| &document.unit).unwrap_or("core-hours".into()),
        pools: pools::compile(files, &tariffs.pools(), currency.is_some(), &mut compiler),
        currency,
        contact: compiler.value(files, |document| &document.contact),
        mode,
        on_error: compiler.value(files, |document| &document.on_error).unwrap_or_default(),
        short_of_funds: compiler.value(files, |document| &document.short_of_funds).unwrap_or_default(),
        on_overspend: compiler.value(files, |document| &document.on_overspend).unwrap_or_default(),
        overrides: compiler.value(files, |document| &document.overrides).unwrap_or_default(),
        warns_users: compiler.value(files, |document| &document.warnings).unwrap_or_default(),
        ledger: ledger
            .and_then(|(file, ledger)| Some(file.folder().join(ledger.path.as_ref()?)))
            .unwrap_or(DEFAULT_LEDGER.into()),
        since: ledger.and_then(|(_, ledger)| Some(ledger.since.as_ref()?.0)),
        pacing: compiler.value(files, |document| &document.pacing).unwrap_or_default(),
        exhausted: exhausted::compile(files, &tariffs, &mut compiler),
        charges_reservations: compiler.value(files, |document| &document.reservations).unwrap_or_default().charge,
        slurm: compiler.value(files, |document| &document.slurm).unwrap_or_default(),
        additions: Default::default(),
        written: None,
        log: log.unwrap_or_default(),
        services: services::compile(files, &mut compiler),
        accounts: accounts::compile(
            files,
            found.table_grants.into_iter().chain(found.sheet_grants),
            mode,
            &tariffs.pools(),
            &mut compiler,
        ),
        tariffs,
        rules: rules::compile(files, &mut compiler),
        throttles: entries(files, |document| &document.throttle).map(|(_, throttle)| **throttle).collect(),
        examples: examples.collect(),
        files: files.iter().map(|file| file.lines.path.to_path_buf()).collect(),
        missing_folders: compiler.sources.missing_folders().to_vec(),
        needs: compiler.needs,
        warnings: compiler.warnings,
    };
    Problems::unless_empty(compiler.errors)?;
    if shadow == Shadow::Enforce {
        policy.accounts.leave_shadow();
    }
    Ok(policy)
}
