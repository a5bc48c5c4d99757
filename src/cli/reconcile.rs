//! `bursar reconcile`

use std::path::Path;

use serde::Serialize;

use super::import::{import_error, print_set_aside, print_warnings, summary_text};
use super::ledger_file::{IfMissing, open_ledger};
use super::{CommandResult, GlobalOptions, output};
use crate::calendar::BareDate;
use crate::corrections::reconcile::{Difference, Error, reconcile};
use crate::history::{Import, Summary};
use crate::job::{Name, counted};
use crate::ledger::WriteMode;

const DEFAULT_DAYS: i64 = 7;

#[derive(clap::Args)]
pub struct Args {
    /// Compare the runs that ended from this day or time on [default: a week ago]
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Say what would be fixed, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct DifferenceRow {
    job: Name,
    start: String,
    difference: String,
}

#[derive(Serialize)]
struct Reconciled<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    differences: Vec<DifferenceRow>,
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let policy = options.policy()?;
    let since = match &args.since {
        Some(text) => policy.calendar.parse(text, BareDate::StartOfDay)?.time,
        None => policy.calendar.now().time - DEFAULT_DAYS * 86_400,
    };
    let ledger = open_ledger(&policy, IfMissing::Fail)?;
    let mut import = Import::new(&policy, &ledger, WriteMode::new(args.dry_run));
    let source = Path::new("sacct");
    let result = reconcile(&mut import, since, |line, cause| print_set_aside(source, line, cause));
    print_warnings(&import.summary);
    let differences = result.map_err(|error| match error {
        Error::Import(error) => import_error(&import, source, error),
        error => error.into(),
    })?;
    let row = |Difference { job, start, kind }| DifferenceRow {
        job,
        start: policy.calendar.written(start),
        difference: kind.to_string(),
    };
    let differences: Vec<DifferenceRow> = differences.into_iter().map(row).collect();
    let (summary, is_clean) = (&import.summary, differences.is_empty() && import.summary.set_aside == 0);
    if options.json {
        output::json(&Reconciled { summary, differences })?;
    } else if is_clean && summary.added + summary.replaced_estimates == 0 {
        output::text(format!("The ledger agrees with sacct on {}.", counted(summary.known, "run")))?;
    } else {
        for DifferenceRow { job, start, difference } in &differences {
            output::text(format!("job {job} from {start}: {difference}"))?;
        }
        output::text(summary_text(summary, &policy, args.dry_run))?;
        output::text(format!("Differences left as they are: {}.", differences.len()))?;
    }
    Ok(is_clean.into())
}
