//! `bursar restore`

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail, ensure};
use serde_json::json;

use super::backup::in_words;
use super::ledger_file::{is_same_file, ledger_error};
use super::slurm::Conf;
use super::{Answer, CommandResult, GlobalOptions, Refused, output};
use crate::input::real_path;
use crate::ledger::Error;
use crate::ledger::backup::{Archive, Contents};
use crate::policy::Policy;
use crate::reports::{Viewer, history};

#[derive(clap::Args)]
pub struct Args {
    /// A copy made by `bursar backup`. It is left as it is, and the ledger that it replaces is kept
    file: PathBuf,
    /// Check the backup and say what it would replace, and write nothing
    #[arg(long)]
    dry_run: bool,
}

fn open_backup(file: &Path) -> anyhow::Result<(Archive, Contents)> {
    let opened = Archive::open(file).and_then(|backup| backup.verified().map(|contents| (backup, contents)));
    opened.map_err(|error| {
        let cause = match error {
            Error::Missing => "there is no such file".into(),
            Error::Damaged => "it is not a ledger of bursar's, or it is damaged".into(),
            error => error.to_string(),
        };
        anyhow!("cannot restore {}: {cause}", file.display())
    })
}

/// Reads what the present ledger has in it. `None` means that it is missing or damaged.
fn present(policy: &Policy) -> anyhow::Result<Option<Contents>> {
    match Archive::open(&policy.ledger).and_then(|ledger| ledger.contents()) {
        Ok(contents) => Ok(Some(contents)),
        Err(Error::Missing | Error::Damaged) => Ok(None),
        Err(error @ Error::Newer(_)) => bail!("{}; move it away first", ledger_error(policy, error)),
        Err(error) => Err(ledger_error(policy, error)),
    }
}

fn lost_decisions(policy: &Policy, backup: &Archive) -> anyhow::Result<Vec<history::Row>> {
    match Archive::open(&policy.ledger).and_then(|ledger| ledger.decisions_missing_from(backup)) {
        Ok(lost) => Ok(lost.iter().map(|decision| history::row(decision, policy, &Viewer::Admin)).collect()),
        // A ledger that is damaged in just this table must still be replaceable.
        Err(Error::Damaged) => Ok(Vec::new()),
        Err(error) => Err(ledger_error(policy, error)),
    }
}

fn next_steps(policy: &Policy, backup: &Contents, old: Option<&Contents>) -> Vec<String> {
    let mut steps = Vec::new();
    if let Some(id_file) = Conf::read().ok().and_then(|conf| conf.ledger_id_file())
        && id_file.id != backup.id
    {
        let path = id_file.path.display();
        steps.push(format!("The controller expects another ledger. To have it take this one, remove {path}."));
    }
    if let Some(status) = &backup.controller {
        let day = policy.calendar.moment(status.heartbeat).day;
        steps.push(format!("Run `bursar reconcile --since {day}` to add the runs that ended later."));
    }
    if old.is_some_and(|old| old.corrections > backup.corrections) {
        steps.push("Enter the later refunds and adjustments again, and repeat any later `bursar reprice`.".into());
    }
    steps
}

pub fn run(options: &GlobalOptions, Args { file, dry_run }: &Args) -> CommandResult {
    let policy = options.policy_in_force()?;
    ensure!(!is_same_file(file, &policy.ledger), Refused(format!("{} is the ledger itself", file.display())));
    let (backup, contents) = open_backup(file)?;
    let old = present(&policy)?;
    if let Some(own) = old.as_ref().map(|old| &old.cluster).filter(|own| !own.is_empty()) {
        ensure!(
            contents.cluster.is_empty() || contents.cluster == *own,
            Refused(format!("{} is a backup of cluster {}, and this is {own}", file.display(), contents.cluster))
        );
    }

    let lost = if old.is_some() { lost_decisions(&policy, &backup)? } else { Vec::new() };

    // A link to shared storage must stay a link.
    let ledger = real_path(&policy.ledger);
    let aside = ledger.with_added_extension(jiff::Timestamp::now().strftime("before-%Y%m%dT%H%M%S%.3fZ").to_string());
    let kept = ledger.exists().then_some(&aside);
    if !dry_run {
        backup.restore_to(&ledger, &aside).map_err(|error| ledger_error(&policy, error))?;
    }

    let steps = next_steps(&policy, &contents, old.as_ref());
    if options.json {
        let report = json!({"dry_run": dry_run, "backup": contents, "replaced": old, "kept_as": kept, "lost_decisions": lost, "next": steps});
        output::json(&report)?;
        return Ok(Answer::Yes);
    }
    let (restored, is) = if *dry_run { ("Would restore", "would be") } else { ("Restored", "is") };
    output::text(format!("{restored} {} to {}.", in_words(&contents), policy.ledger.display()))?;
    if let Some(kept) = kept {
        let state = old.as_ref().map_or("which is damaged".into(), |old| format!("with {}", in_words(old)));
        output::text(format!("The old ledger, {state}, {is} kept as {}.", kept.display()))?;
    }
    if !lost.is_empty() {
        let lacks = format!(
            "The backup lacks these decisions, which {} lost. Make them again:",
            if *dry_run { "would be" } else { "are" }
        );
        output::text(lacks)?;
        super::history::table(&lost).hide_empty_columns().print()?;
    }
    for step in steps {
        output::text(step)?;
    }
    Ok(Answer::Yes)
}
