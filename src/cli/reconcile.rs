use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use serde::Serialize;

use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::{GlobalOptions, Outcome, import, output};
use crate::billing::{Charge, Source};
use crate::calendar::BareDate;
use crate::history::{Summary, sacct};
use crate::job::{self, Name, Run, UnixTime, counted};
use crate::ledger::{self, Ledger, Posted};
use crate::policy::Policy;

const DEFAULT_DAYS: i64 = 7;
/// slurmdbd may not have been told yet of a run that ended so lately.
const LAG_SECONDS: i64 = 60;

#[derive(clap::Args)]
pub struct Args {
    /// Compare the runs that ended from this day or time on [default: a week ago]
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Say what would be mended, and write nothing
    #[arg(long)]
    dry_run: bool,
}

/// One that is only reported, since sacct is sometimes the wrong one.
#[derive(Serialize)]
struct Difference {
    job: Name,
    start: String,
    difference: String,
}

#[derive(Serialize)]
struct Reconciled<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    differences: Vec<Difference>,
}

fn sacct(since: UnixTime) -> Command {
    // sacct escapes nothing, so a user could forge rows in a job's name if they knew the delimiter.
    let random = RandomState::new().hash_one(since);
    let delimiter: String =
        (0..20).map(|digit| char::from(b"#%&*<=>?"[(random >> (3 * digit)) as usize % 8])).collect();
    let mut command = Command::new("sacct");
    command.args([
        "--local",
        "--allusers",
        "--allocations",
        "--duplicates",
        "--parsable2",
        "--noconvert",
        "--endtime=now",
    ]);
    command
        .arg(format!("--delimiter=|{delimiter}|"))
        .arg(format!("--format={},UID,Suspended,NodeList,Reservation,Constraints,WorkDir,JobName", sacct::FORMAT));
    command.arg(
        jiff::Timestamp::from_second(since).unwrap_or_default().strftime("--starttime=%Y-%m-%dT%H:%M:%S").to_string(),
    );
    command.env("TZ", "UTC").env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null()).stdout(Stdio::piped());
    command
}

fn compare(stored: &Charge, run: &Run, outcome: &job::Outcome) -> Option<String> {
    let facts = |run: &Run, outcome: &job::Outcome| {
        [
            ("seconds", outcome.seconds.to_string()),
            ("account", run.account.to_string()),
            ("partition", run.partition.to_string()),
            ("CPUs", run.resources.cpus.to_string()),
            ("GPUs", run.resources.gpus().to_string()),
        ]
    };
    let pairs = facts(&stored.priced.run, &stored.outcome).into_iter().zip(facts(run, outcome));
    let differing = pairs.filter(|(ours, theirs)| ours != theirs);
    let words: Vec<String> =
        differing.map(|((what, ours), (_, theirs))| format!("{what}: the ledger has {ours}, sacct {theirs}")).collect();
    (!words.is_empty()).then(|| words.join("; "))
}

fn difference(policy: &Policy, charge: &Charge, difference: String) -> Difference {
    Difference {
        job: charge.priced.run.job().clone(),
        start: policy.calendar.written(charge.priced.run.key.start),
        difference,
    }
}

/// The controller's runs that sacct did not list.
fn unlisted(
    policy: &Policy,
    ledger: &Ledger,
    since: UnixTime,
    until: UnixTime,
    listed: &HashSet<(Name, UnixTime)>,
) -> ledger::Result<Vec<Difference>> {
    let mut found = Vec::new();
    for account in ledger.accounts()? {
        let charges = ledger.runs_of(&account, since, until)?;
        let expected = charges.iter().filter(|charge| {
            charge.source != Source::Import && charge.outcome.end < until && charge.outcome.seconds > 0
        });
        let missing = expected
            .filter(|charge| !listed.contains(&(charge.priced.run.key.job.clone(), charge.priced.run.key.start)));
        found.extend(missing.map(|charge| {
            difference(policy, charge, format!("sacct has no such run; it was charged {}", charge.amount))
        }));
    }
    Ok(found)
}

pub fn run(options: &GlobalOptions, args: &Args) -> Outcome {
    let policy = options.policy()?;
    let now = policy.calendar.now().time;
    let since = args
        .since
        .as_deref()
        .map(|text| policy.calendar.parse(text, BareDate::StartOfDay))
        .transpose()
        .map_err(anyhow::Error::msg)?;
    let since = since.map_or(now - DEFAULT_DAYS * 86_400, |moment| moment.time);
    ensure!(since < now, "--since must be in the past");
    let ledger = open_ledger(&policy, IfMissing::Fail)?;

    let mut child = sacct(since)
        .spawn()
        .context("cannot run sacct; where it is not installed, give its output to `bursar import`")?;
    let rows = child.stdout.take().context("sacct has no output")?;
    let (mut import, mut listed, mut differences) =
        (import::importer(&policy, &ledger, args.dry_run), HashSet::new(), Vec::new());
    let imported =
        import::charge(&mut import, Path::new("sacct"), rows, &ProgressBar::hidden(), |run, outcome, posted| {
            listed.insert((run.key.job.clone(), run.key.start));
            if let Posted::Known(stored) = posted {
                differences.extend(compare(stored, run, outcome).map(|words| difference(&policy, stored, words)));
            }
        });
    let status = child.wait()?;
    ensure!(status.success() || (status.code().is_none() && imported.is_err()), "sacct failed ({status})");
    imported?;
    differences.extend(
        unlisted(&policy, &ledger, since, now - LAG_SECONDS, &listed).map_err(|error| ledger_error(&policy, error))?,
    );

    let (summary, is_clean) = (&import.summary, differences.is_empty() && import.summary.set_aside == 0);
    if options.json {
        output::json(&Reconciled { summary, differences })?;
    } else if is_clean && summary.added + summary.mended == 0 {
        output::text(format!("The ledger agrees with sacct on {}.", counted(summary.known, "run")))?;
    } else {
        differences.iter().try_for_each(|found| {
            output::text(format!("job {} from {}: {}", found.job, found.start, found.difference))
        })?;
        output::text(import::summary_text(summary, &policy, args.dry_run))?;
        output::text(format!("Differences left as they are: {}.", differences.len()))?;
    }
    Ok(is_clean.into())
}
