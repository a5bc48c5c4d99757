//! `bursar reconcile`

use std::path::Path;

use serde::Serialize;

use super::import::{Imported, import_error, print_set_aside, print_warnings, summary_text};
use super::ledger_file::{IfMissing, open_ledger};
use super::user::author;
use super::{CommandResult, GlobalOptions, output};
use crate::calendar::{BareDate, Calendar};
use crate::corrections::reconcile::{Difference, Error, SacctError, Status, acknowledge, reconcile};
use crate::corrections::signature;
use crate::history::Import;
use crate::job::{Name, Shown, counted};
use crate::ledger::{Acknowledgement, WriteMode};
use crate::policy::Policy;

const DEFAULT_DAYS: i64 = 7;

#[derive(clap::Args)]
pub struct Args {
    /// Compare the runs that ended from this day or time on [default: a week ago]
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Accept the present differences of these jobs, or of `all`, so that they no longer make this command fail
    #[arg(long, value_name = "JOB", value_delimiter = ',', requires = "reason")]
    acknowledge: Vec<String>,
    /// Why the differences are acknowledged
    #[arg(long, value_name = "TEXT", requires = "acknowledge")]
    reason: Option<String>,
    /// Say what would be fixed or acknowledged, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct DifferenceRow<T> {
    job: Name,
    start: String,
    difference: String,
    #[serde(skip)]
    has_row: bool,
    #[serde(flatten)]
    more: T,
}

#[derive(Serialize)]
struct Cause {
    cause: SacctError,
}

#[derive(Serialize)]
struct Signed {
    by: String,
    at: String,
    reason: String,
    #[serde(skip)]
    is_entered: bool,
}

#[derive(Serialize)]
struct Reconciled<'a> {
    #[serde(flatten)]
    imported: Imported<'a>,
    differences: Vec<DifferenceRow<()>>,
    sacct_errors: Vec<DifferenceRow<Cause>>,
    acknowledged: Vec<DifferenceRow<Signed>>,
}

impl<T> DifferenceRow<T> {
    fn new(Difference { stored, figures, .. }: &Difference, calendar: &Calendar, more: T) -> Self {
        let run = &stored.priced.run;
        let (job, start, has_row) = (run.job().clone(), calendar.written(run.key.start), figures.has_row());
        Self { job, start, difference: figures.to_string(), has_row, more }
    }

    fn line(&self) -> String {
        format!("job {} from {}: {}", self.job, self.start, self.difference)
    }
}

impl<'a> Reconciled<'a> {
    fn new(imported: Imported<'a>, differences: &[Difference], calendar: &Calendar) -> Self {
        let mut all = Self { imported, differences: Vec::new(), sacct_errors: Vec::new(), acknowledged: Vec::new() };
        for difference in differences {
            match &difference.status {
                Status::Unexplained => all.differences.push(DifferenceRow::new(difference, calendar, ())),
                Status::SacctError(cause) => {
                    all.sacct_errors.push(DifferenceRow::new(difference, calendar, Cause { cause: *cause }));
                }
                Status::Acknowledged(acknowledgement) | Status::WouldBeAcknowledged(acknowledgement) => {
                    let Acknowledgement { by, at, reason, .. } = acknowledgement.clone();
                    let is_entered = matches!(difference.status, Status::Acknowledged(_));
                    let signed = Signed { by, at: calendar.written(at), reason, is_entered };
                    all.acknowledged.push(DifferenceRow::new(difference, calendar, signed));
                }
            }
        }
        all
    }

    fn is_clean(&self) -> bool {
        self.differences.is_empty() && self.imported.summary.set_aside == 0
    }

    /// What needs attention comes last, where a long output ends.
    fn lines(&self, policy: &Policy) -> Vec<String> {
        let Self { imported: Imported { dry_run, summary }, differences, sacct_errors, acknowledged } = self;
        let mut lines = Vec::new();
        lines.extend(sacct_errors.iter().map(|row| format!("{} (sacct's own error: {})", row.line(), row.more.cause)));
        lines.extend(acknowledged.iter().map(|row| {
            let Signed { by, at, reason, is_entered } = &row.more;
            let verb = if *is_entered { "acknowledged" } else { "would be acknowledged" };
            format!("{} ({verb} by {by} at {at}: {})", row.line(), Shown(reason))
        }));
        lines.extend(differences.iter().map(DifferenceRow::line));
        let has_changed = summary.added + summary.replaced_estimates > 0;
        if has_changed || !self.is_clean() {
            lines.push(summary_text(summary, policy, *dry_run));
        } else {
            let rows = sacct_errors.iter().map(|row| row.has_row).chain(acknowledged.iter().map(|row| row.has_row));
            let alike = summary.known - rows.filter(|has_row| *has_row).count() as u64;
            lines.push(format!("The ledger agrees with sacct on {}.", counted(alike, "run")));
        }
        let entered = acknowledged.iter().filter(|row| row.more.is_entered).count();
        for (count, what) in [(sacct_errors.len(), "Errors of sacct's own"), (entered, "Acknowledged")] {
            if count > 0 {
                lines.push(format!("{what}: {count}."));
            }
        }
        if has_changed || !self.is_clean() {
            lines.push(format!("Differences left as they are: {}.", differences.len()));
        }
        if !differences.is_empty() {
            lines.push(
                "Where the ledger is wrong, run `bursar adjust`. Then run `bursar reconcile --acknowledge JOB --reason TEXT`."
                    .into(),
            );
        }
        lines
    }
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let policy = options.policy()?;
    let since = match &args.since {
        Some(text) => policy.calendar.parse(text, BareDate::StartOfDay)?.time,
        None => policy.calendar.now().time - DEFAULT_DAYS * 86_400,
    };
    let signature = args.reason.as_deref().map(|reason| signature(&policy, &author(), reason)).transpose()?;
    let ledger = open_ledger(&policy, IfMissing::Fail)?;
    let mut import = Import::new(&policy, &ledger, WriteMode::new(args.dry_run));
    let source = Path::new("sacct");
    let result = reconcile(&mut import, since, |line, cause| print_set_aside(source, line, cause));
    print_warnings(&import.summary);
    let mut differences = result.map_err(|error| match error {
        Error::Import(error) => import_error(&import, source, error),
        error => error.into(),
    })?;
    let calendar = &policy.calendar;
    let acknowledged = signature
        .map(|signature| acknowledge(&ledger, calendar, &mut differences, &args.acknowledge, &signature, import.mode))
        .transpose()?;
    let reconciled = Reconciled::new(Imported::of(&import), &differences, calendar);
    if options.json {
        output::json(&reconciled)?;
    } else {
        output::text(reconciled.lines(&policy).join("\n"))?;
        if let Some(count) = acknowledged {
            let verb = if args.dry_run { "Would acknowledge" } else { "Acknowledged" };
            output::text(format!("{verb} {}.", counted(count, "new difference")))?;
        }
    }
    Ok(reconciled.is_clean().into())
}
