use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::{GlobalOptions, Outcome, output};

use crate::history::{self, Finding, Import, ImportError, Summary};
use crate::input::Place;
use crate::job::{self, Run, Shown, counted};
use crate::ledger::{Ledger, Posted};
use crate::policy::Policy;

#[derive(clap::Args)]
pub struct Args {
    /// sacct's parsable or JSON output, plain or gzipped; `-` is standard input
    file: PathBuf,
    /// Say what would be charged, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// A file or standard input, behind a progress bar that shows only on a terminal.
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

/// Imports `bytes`, tells of each row that is set aside, and gives `posted` each run.
pub fn charge(
    import: &mut Import<'_>,
    name: &Path,
    bytes: impl Read + Send,
    bar: &ProgressBar,
    mut posted: impl FnMut(&Run, &job::Outcome, &Posted),
) -> anyhow::Result<()> {
    let text = history::text(bytes).with_context(|| format!("cannot read {}", name.display()))?;
    let result = import.run(text, |finding| match finding {
        Finding::SetAside { line, cause } => {
            bar.suspend(|| eprintln!("{}: line {line} is set aside: {cause}", name.display()))
        }
        Finding::Posted { run, outcome, posted: how } => posted(run, outcome, how),
    });
    bar.finish_and_clear();
    print_warnings(&import.summary);
    let error = match result {
        Ok(()) => return Ok(()),
        Err(ImportError::Unreadable(unreadable)) => anyhow!("{}: {unreadable}", Place::line(name, unreadable.line)),
        Err(ImportError::Ledger(error)) => ledger_error(import.policy, error),
    };
    match import.summary.added {
        added @ 1.. if !import.dry_run => Err(anyhow!(
            "{error}; {added} runs before that were charged, and importing again will not charge them twice"
        )),
        _ => Err(error),
    }
}

fn print_warnings(Summary { warnings, .. }: &Summary) {
    let kinds = [
        (
            &warnings.blind_partitions,
            "rows without AllocTRES are charged for CPUs and memory alone, on partitions that also bill GPUs or other GRES",
        ),
        (&warnings.unlisted_accounts, "runs are charged to accounts that the policy does not list"),
        (&warnings.other_clusters, "runs of other clusters than this ledger's own are charged in it"),
    ];
    for (names, warning) in kinds.into_iter().filter(|(names, _)| !names.is_empty()) {
        let names: Vec<String> = names.iter().map(|name| Shown(name).to_string()).collect();
        eprintln!("bursar: {warning}, such as {}", names.join(", "));
    }
}

pub fn summary_text(summary: &Summary, policy: &Policy, dry_run: bool) -> String {
    let verb = if dry_run { "Would charge" } else { "Charged" };
    let mut lines =
        vec![format!("{verb} {} {} for {}.", summary.charged, policy.unit, counted(summary.added, "new run"))];
    let counts = [
        (summary.before_since, "Of those, ended before `since` and so free"),
        (summary.mended, "Estimates mended"),
        (summary.known, "Already in the ledger"),
        (summary.steps, "Steps passed over"),
        (summary.unfinished, "Unfinished jobs passed over"),
        (summary.never_ran, "Jobs that never ran"),
        (summary.set_aside, "Rows set aside"),
    ];
    lines.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}.")));
    lines.join("\n")
}

pub fn importer<'a>(policy: &'a Policy, ledger: &'a Ledger, dry_run: bool) -> Import<'a> {
    Import { policy, ledger, dry_run, summary: Summary::default() }
}

pub fn run(options: &GlobalOptions, args: &Args) -> Outcome {
    let policy = options.policy()?;
    let (bytes, bar) = open_with_progress(&args.file)?;
    let ledger = open_ledger(&policy, IfMissing::for_writing(args.dry_run))?;
    let mut import = importer(&policy, &ledger, args.dry_run);
    charge(&mut import, &args.file, bytes, &bar, |_, _, _| {})?;
    let text = summary_text(&import.summary, &policy, args.dry_run);
    if options.json { output::json(&import.summary) } else { output::text(text) }?;
    Ok((import.summary.set_aside == 0).into())
}
