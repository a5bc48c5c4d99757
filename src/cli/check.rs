//! `bursar check`

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::ledger_file::{IfMissing, open_ledger};
use super::options::report_error;
use super::policy_file::load_for_comparison;
use super::{Answer, CommandResult, GlobalOptions, output};
use crate::input::{Place, Problem, Problems};
use crate::job::counted;
use crate::ledger::Ledger;
use crate::policy::Policy;
use crate::reports::diff::{self, Effect};
use crate::reports::quote::SlurmRecords;
use crate::reports::{Records, examples};

#[derive(clap::Args)]
pub struct Args {
    /// Also show whom the change from this older policy affects
    #[arg(long, value_name = "OLD")]
    diff: Option<PathBuf>,
    /// As of another moment; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

#[derive(Default)]
struct Findings {
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
    effects: Option<Vec<Effect>>,
    summary: String,
}

fn examine(policy: &Arc<Policy>, args: &Args) -> anyhow::Result<Findings> {
    let mut warnings = policy.warnings.clone();
    let mut warn = |cause: String| warnings.push(Problem::new(Place::line(&policy.path, 0), cause));
    // A policy can be checked by somebody who may not read the ledger.
    let ledger = match open_ledger(policy, IfMissing::TakeAsEmpty) {
        Ok(ledger) => ledger,
        Err(error) => {
            warn(error.to_string());
            Ledger::scratch()?
        }
    };
    let records = Records { policy, ledger: &ledger };
    let slurm = SlurmRecords::read(records).map_err(|error| report_error(policy, error))?;
    let partitions = slurm.cluster.iter().flat_map(|cluster| &cluster.partitions);
    for partition in partitions.filter(|partition| policy.tariffs.partition(&partition.name).is_none()) {
        warn(format!("Slurm's partition {} has no tariff, so jobs that rules leave there are refused", partition.name));
    }
    let at = args.at.as_deref();
    let now = records.moment(at)?.unwrap_or_else(|| policy.calendar.now());
    let old = args.diff.as_deref().map(load_for_comparison).transpose()?;
    let counts = [
        (policy.tariffs.partitions.len(), "partition"),
        (policy.accounts.iter().map(|(_, account)| account.grants.len()).sum(), "grant"),
        (policy.rules.len(), "rule"),
        (policy.examples.len(), "example"),
    ];
    Ok(Findings {
        errors: examples::failures(policy, &slurm, now),
        warnings,
        effects: old
            .map(|old| diff::effects(&old, records, at, now))
            .transpose()
            .map_err(|error| report_error(policy, error))?,
        summary: format!(
            "{}; mode {}",
            counts.map(|(count, noun)| counted(count as u64, noun)).join(", "),
            output::word(&policy.mode)
        ),
    })
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let Findings { errors, warnings, effects, summary } = match options.policy() {
        Ok(policy) => examine(&policy, args)?,
        Err(error) => Findings { errors: error.downcast::<Problems>()?.0, ..Findings::default() },
    };
    if options.json {
        let entry = |Problem { place, cause, .. }: &Problem| json!({"file": place.file, "line": place.line, "column": place.column, "message": cause});
        let [errors, warnings] = [&errors, &warnings].map(|problems| problems.iter().map(entry).collect::<Vec<_>>());
        output::json(&json!({"valid": errors.is_empty(), "errors": errors, "warnings": warnings, "changes": effects}))?;
        return Ok(errors.is_empty().into());
    }
    for warning in &warnings {
        eprintln!("warning: {warning:#}");
    }
    for error in &errors {
        eprintln!("{error:#}");
    }
    for effect in effects.iter().flatten() {
        output::text(format!("{}: {}", effect.account.as_deref().unwrap_or("policy"), effect.change))?;
    }
    if effects.is_some_and(|effects| effects.is_empty()) {
        output::text("Nothing has changed.")?;
    }
    if !errors.is_empty() {
        eprintln!("bursar: {} in the policy", counted(errors.len() as u64, "mistake"));
        return Ok(Answer::No);
    }
    output::text(format!("{} is valid: {summary}.", options.policy_path().display()))?;
    Ok(Answer::Yes)
}
