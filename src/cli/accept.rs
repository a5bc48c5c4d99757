//! `bursar accept`

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, bail};
use serde_json::json;

use super::policy_file::controller_status;
use super::user::author;
use super::{Answer, CommandResult, GlobalOptions, Refused, output};
use crate::corrections::signature;
use crate::input::Problems;
use crate::job::Shown;
use crate::policy::{Acceptance, HeldBackEdit};

#[derive(clap::Args)]
pub struct Args {
    /// The id that `check`, `status` or the log gave the edit. If the files have changed since, nothing is accepted
    edit: Option<String>,
    /// The reason, which the controller logs
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Say what would be accepted, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// A person who gives no id may have seen an earlier edit, so this one is shown first. A script is not asked.
fn confirm(edit: &HeldBackEdit) -> anyhow::Result<()> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Ok(());
    }
    write!(io::stderr(), "Edit {} of {} leaves {}.\nAccept it? [y/N] ", edit.id, edit.file.display(), edit.lost)?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        bail!(Refused("nothing was accepted".into()));
    }
    Ok(())
}

fn print(options: &GlobalOptions, edit: Option<&HeldBackEdit>, dry_run: bool) -> anyhow::Result<()> {
    if options.json {
        return output::json(&json!({"accepted": edit.is_some() && !dry_run, "dry_run": dry_run, "edit": edit}));
    }
    let Some(HeldBackEdit { id, file, lost }) = edit else {
        return output::text("No edit is held back, so there is nothing to accept.");
    };
    let (verb, next) = match dry_run {
        true => ("Would accept", format!("To accept it, run `bursar accept {id}`.")),
        false => ("Accepted", "A running controller puts it in force within seconds.".into()),
    };
    output::text(format!("{verb} edit {id} of {}, which leaves {lost}.\n{next}", file.display()))
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let loaded = options.load_policy()?;
    let (policy, sources) = loaded.in_files().map_err(|error| match error.downcast::<Problems>() {
        Ok(errors) => Refused(format!("an edit with an error cannot be accepted; fix it first:\n{errors}")).into(),
        Err(error) => error,
    })?;
    let by = author();
    let reason = args.reason.as_deref().map(|reason| signature(policy, &by, reason)).transpose()?;
    let held_back = loaded.held_back().cloned();
    // Without an id, the admin probably means the edit that `status` and the log have shown.
    let is_accepting = held_back.is_some() && !args.dry_run;
    let reported = || Some(controller_status(policy).filter(|_| is_accepting)?.held_back?.id);
    if let Some(id) = args.edit.clone().or_else(reported).filter(|id| *id != sources.id()) {
        let now = match &held_back {
            Some(edit) => format!(
                "they now have an edit that leaves {}; to accept that one, run `bursar accept {}`",
                edit.lost, edit.id
            ),
            None => "no edit is held back now".into(),
        };
        bail!(Refused(format!("nothing was accepted, because the files do not have edit {}; {now}", Shown(&id))));
    }
    if let Some(edit) = held_back.as_ref().filter(|_| !args.dry_run) {
        if args.edit.is_none() {
            confirm(edit)?;
        }
        let acceptance = Acceptance { edit: edit.id.clone(), by, reason: reason.map(|signed| signed.reason) };
        loaded.into_loader().accept(acceptance).context("nothing was accepted; this needs root or Slurm's user")?;
    }
    print(options, held_back.as_ref(), args.dry_run)?;
    Ok(Answer::Yes)
}
