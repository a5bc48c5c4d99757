//! `bursar import`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::{CommandResult, GlobalOptions, output};

use crate::history::{self, Import, ImportError, ImportEvent, Summary};
use crate::input::Place;
use crate::job::{Shown, counted};
use crate::ledger::WriteMode;
use crate::policy::Policy;

#[derive(clap::Args)]
pub struct Args {
    /// sacct's parsable or JSON output, plain or gzipped; `-` is standard input
    file: PathBuf,
    /// Say what would be charged, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
pub struct Imported<'a> {
    pub dry_run: bool,
    #[serde(flatten)]
    pub summary: &'a Summary,
}

impl<'a> Imported<'a> {
    pub fn of(import: &'a Import<'_>) -> Self {
        Self { dry_run: import.mode == WriteMode::DryRun, summary: &import.summary }
    }
}

/// Opens a file or standard input, with a progress bar that shows only on a terminal.
pub fn open_with_progress(path: &Path) -> anyhow::Result<(impl Read + Send + use<>, ProgressBar)> {
    let (bytes, bar, layout): (Box<dyn Read + Send>, _, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), ProgressBar::no_length(), "{spinner} {bytes}")
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        let bar = ProgressBar::new(file.metadata()?.len());
        (Box::new(file), bar, "{wide_bar} {bytes}/{total_bytes}, {eta} left")
    };
    bar.set_style(ProgressStyle::with_template(layout)?);
    Ok((bar.wrap_read(bytes), bar))
}

pub fn print_set_aside(source: &Path, line: usize, cause: &str) {
    stderr_line!("{}: line {line} is set aside: {cause}", source.display());
}

/// Says where an import stopped, and what it had charged by then.
pub fn import_error(import: &Import<'_>, source: &Path, error: ImportError) -> anyhow::Error {
    let error = match error {
        ImportError::Unreadable(unreadable) => anyhow!("{}: {unreadable}", Place::line(source, unreadable.line)),
        ImportError::Ledger(error) => ledger_error(import.policy, error),
    };
    let added = import.summary.added;
    if added == 0 || import.mode == WriteMode::DryRun {
        return error;
    }
    anyhow!("{error}; {added} runs before that were charged, and importing again will not charge them twice")
}

pub fn print_warnings(Summary { warnings, .. }: &Summary) {
    let kinds = [
        (
            &warnings.partitions_without_gres,
            "rows without AllocTRES are charged for CPUs and memory alone, on partitions that also bill GPUs or other GRES",
        ),
        (
            &warnings.partitions_without_billing,
            "rows without AllocTRES lack Slurm's billing, so it is worked out from today's weights, or is their CPUs, on partitions",
        ),
        (&warnings.partitions_with_zero_billing, "rows whose AllocTRES has no billing are billed as 0, on partitions"),
        (
            &warnings.qos_without_usage_factor,
            "the usage factor is taken as 1 for QOS that no controller has described in this ledger",
        ),
        (&warnings.unlisted_accounts, "runs are charged to accounts that the policy does not list"),
        (&warnings.other_clusters, "runs of other clusters than this ledger's own are charged in it"),
    ];
    for (names, warning) in kinds.into_iter().filter(|(names, _)| !names.is_empty()) {
        let names: Vec<String> = names.iter().map(|name| Shown(name).to_string()).collect();
        stderr_line!("bursar: {warning}, such as {}", names.join(", "));
    }
}

pub fn summary_text(summary: &Summary, policy: &Policy, dry_run: bool) -> String {
    let verb = if dry_run { "Would charge" } else { "Charged" };
    let mut lines = vec![format!(
        "{verb} {} for {}.",
        summary.charged.shown(policy.common_unit().unwrap_or(&policy.site_unit)),
        counted(summary.added, "new run")
    )];
    let counts = [
        (summary.before_since, "Of those, ended before `since` and so free"),
        (summary.replaced_estimates, "Estimates replaced"),
        (summary.known, "Already in the ledger"),
        (summary.steps, "Steps passed over"),
        (summary.unfinished, "Unfinished jobs passed over"),
        (summary.never_ran, "Jobs that never ran"),
        (summary.set_aside, "Rows set aside"),
    ];
    lines.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}.")));
    lines.join("\n")
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let policy = options.policy()?;
    let (bytes, bar) = open_with_progress(&args.file)?;
    let is_new = !args.dry_run && !policy.ledger.exists();
    let ledger = open_ledger(&policy, IfMissing::for_writing(args.dry_run || is_new))?;
    let mut import = match is_new {
        true => Import::into_new_ledger(&policy, &ledger),
        false => Import::new(&policy, &ledger, WriteMode::new(args.dry_run)),
    };
    let rows = history::text(bytes).with_context(|| format!("cannot read {}", args.file.display()))?;
    let result = import.run(rows, |event| {
        if let ImportEvent::SetAside { line, cause } = event {
            bar.suspend(|| print_set_aside(&args.file, line, cause));
        }
    });
    bar.finish_and_clear();
    print_warnings(&import.summary);
    result.map_err(|error| import_error(&import, &args.file, error))?;
    let text = summary_text(&import.summary, &policy, args.dry_run);
    if options.json { output::json(&Imported::of(&import)) } else { output::text(text) }?;
    Ok((import.summary.set_aside == 0).into())
}
