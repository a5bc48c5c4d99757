//! `bursar replay`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use jiff::civil::Date;

use super::import::{open_with_progress, print_set_aside};
use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::output::{self, Cell, Table};
use super::page::PageFile;
use super::policy_file::{LoadedPolicy, load_for_comparison};
use super::{CommandResult, GlobalOptions};
use crate::billing::Amount;
use crate::history;
use crate::input::{Place, file_name};
use crate::job::{counted, folded};
use crate::planning::replay::{Comparison, Figures, Page, Replay, Trace, Trial, compare};
use crate::policy::{Mode, Policy, Sources};

#[derive(clap::Args)]
pub struct Args {
    /// sacct's output or a Standard Workload Format trace, plain or gzipped; `-` is standard input
    trace: PathBuf,
    /// Show who gains and who loses when the policy takes the place of this one
    #[arg(long, value_name = "OTHER.toml")]
    against: Option<PathBuf>,
    /// Move the trace in time, so that its first job is submitted on this day
    #[arg(long, value_name = "DATE")]
    start: Option<Date>,
    /// If the pools have different units, sum the charges in the unit of this one [default: the first]
    #[arg(long)]
    pool: Option<String>,
    #[command(flatten)]
    page: PageFile,
}

/// A policy in shadow mode is replayed as if it were enforced, because the site wants to know what going live would do.
fn trial(policy: Arc<Policy>, unit: &str) -> anyhow::Result<Trial<'static>> {
    let is_from_shadow = policy.mode == Mode::Shadow;
    let policy = if is_from_shadow {
        policy.read_enforced(&mut Sources::default())?
    } else {
        policy.with_decisions(policy.decisions().only_funds())
    };
    Ok(Trial { policy, is_from_shadow, cluster: None, unit: unit.into() })
}

/// The other policy may lack `pool`. Then `unit` is summed if it has that, and else the unit of its first pool.
fn unit_of_other<'a>(other: &'a Policy, pool: &str, unit: &str) -> &'a str {
    let pools = other.tariffs.pools();
    let by_name = pools.iter().find(|own| *own == pool);
    let by_unit = pools.iter().find(|own| other.unit_of(own) == unit);
    other.unit_of(by_name.or(by_unit).or(pools.first()).map_or(pool, |own| own))
}

fn read(args: &Args, policy: &Policy) -> anyhow::Result<Trace> {
    let path = &args.trace;
    anyhow::ensure!(
        args.start.is_none_or(|day| (1970..3000).contains(&day.year())),
        "--start takes a day from 1970 to 2999"
    );
    let (bytes, bar) = open_with_progress(path)?;
    let text = history::text(bytes).with_context(|| format!("cannot read {}", path.display()))?;
    let trace = Trace::read(text, &policy.calendar, |line, cause| bar.suspend(|| print_set_aside(path, line, cause)));
    bar.finish_and_clear();
    let mut trace = trace.map_err(|unreadable| anyhow!("{}: {unreadable}", Place::line(path, unreadable.line)))?;
    if let Some(day) = args.start {
        trace.move_to(day, &policy.calendar);
    }
    Ok(trace)
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    options.warn_of_server();
    let path = options.policy_path();
    let policy = LoadedPolicy::new(&path).as_written()?;
    let other = args.against.as_deref().map(load_for_comparison).transpose()?;
    let pools = policy.tariffs.pools();
    let pool = args.pool.as_deref().map(folded).or(pools.first().cloned()).unwrap_or_default();
    anyhow::ensure!(
        pools.is_empty() || pools.contains(&pool),
        "there is no pool {pool}; there is {}",
        pools.join(", ")
    );
    let unit = policy.unit_of(&pool);
    let draft = trial(policy.clone(), unit)?;
    let other = other.map(|other| trial(other.clone(), unit_of_other(&other, &pool, unit))).transpose()?;
    let trace = read(args, &policy)?;
    let ledger = trace.is_from_slurm.then(|| open_ledger(&policy, IfMissing::TakeAsEmpty)).transpose()?;
    let cluster = ledger.map_or(Ok(None), |ledger| ledger.cluster()).map_err(|error| ledger_error(&policy, error))?;

    let draft = Trial { cluster: cluster.as_ref(), ..draft };
    let mut result = match other.zip(args.against.as_ref()) {
        Some((other, path)) => compare(&trace, path, &Trial { cluster: cluster.as_ref(), ..other }, &draft),
        None => draft.replay(&trace),
    };
    args.page.write(Page { trace: &file_name(&args.trace), policy: &file_name(&policy.path), replay: &result })?;
    // The page shows every pool, so it needs no such note.
    for (pool, total) in result.pools.iter().filter(|(_, total)| total.unit != result.unit) {
        let (charged, unit) = (total.charged, &total.unit);
        result.notes.push(format!(
            "Pool {pool} was charged {charged} {unit}, which are left out here. See them with --pool {pool}."
        ));
    }
    if options.json { output::json(&result) } else { print(&result) }?;
    Ok((trace.set_aside == 0).into())
}

fn print(replay: &Replay) -> anyhow::Result<()> {
    let total = &replay.total;
    let accounts = replay.accounts.iter().map(|row| {
        let Figures { jobs, rejected, parked, moved, charged, discounted, mean_site_factor, .. } = row.figures;
        let counts = [jobs, rejected, parked, moved].map(Cell::number);
        let rest = [charged.into(), discounted.into(), Cell::number(mean_site_factor)];
        [Cell::from(&row.account)].into_iter().chain(counts).chain(rest).collect()
    });
    let accounts = Table::new(
        &["account", "jobs", "refused", "parked", "moved", "charged", "discounts", "mean site factor"],
        accounts,
    )
    .hide_column_if("parked", total.parked == 0)
    .hide_column_if("moved", total.moved == 0)
    .hide_column_if("discounts", total.discounted == Amount::ZERO);
    let causes = replay.causes();
    let refusals = causes.iter().map(|cause| {
        let counts = [cause.jobs, cause.accounts].map(Cell::number);
        [cause.reason.into(), cause.rule.into()].into_iter().chain(counts).chain([cause.example().into()]).collect()
    });
    let refusals = Table::new(&["reason", "rule", "refused", "accounts", "for example"], refusals)
        .hide_column_if("rule", causes.iter().all(|cause| cause.rule.is_empty()));
    let discounts =
        replay.discounts.iter().map(|row| vec![(&row.name).into(), Cell::number(row.runs), row.amount.into()]);
    let discounts = Table::new(&["discount", "runs", "taken off"], discounts);
    let compared = replay.against.iter().flat_map(|against| [changes(against, &replay.unit), effects(against)]);
    let tables = [accounts, refusals, discounts].into_iter().chain(compared);
    for table in tables.filter(|table| !table.rows.is_empty()) {
        table.print()?;
        output::text("")?;
    }

    let days = replay.first_day.zip(replay.last_day).map(|(first, last)| format!(" from {first} to {last}"));
    output::text(format!(
        "{}{}: {} accepted, {} refused, {} skipped as never run or not ended.\nCharged {} {}.",
        counted(total.jobs, "job"),
        days.unwrap_or_default(),
        total.accepted,
        total.rejected,
        replay.skipped,
        total.charged,
        replay.unit
    ))?;
    for (cause, jobs) in replay.cuts() {
        output::text(format!("{} would have been {cause}.", counted(jobs, "accepted job")))?;
    }
    if total.moved > 0 {
        output::text(format!("[exhausted] would have moved {}.", counted(total.moved, "accepted job")))?;
    }
    if let Some(against) = &replay.against {
        let Comparison { policy, total: Figures { rejected, charged, .. }, unit, .. } = against;
        let verdicts = against.verdicts();
        output::text(format!(
            "In place of {policy}, which refuses {rejected} and charges {charged} {unit}, it is {verdicts}"
        ))?;
    }
    replay.all_notes().try_for_each(output::text)
}

fn changes(against: &Comparison, unit: &str) -> Table {
    fn both<T: PartialEq + std::fmt::Display>(before: T, after: T) -> Cell {
        if before == after { Cell::number(after) } else { Cell::Number(format!("{before} -> {after}")) }
    }
    let rows = against.accounts.iter().map(|change| {
        let (before, after) = (&change.before, &change.after);
        let charged = if against.unit == unit {
            both(before.charged, after.charged)
        } else {
            both(format!("{} {}", before.charged, against.unit), format!("{} {unit}", after.charged))
        };
        vec![
            (&change.account).into(),
            change.effect.as_str().into(),
            both(before.ran(), after.ran()),
            charged,
            both(before.mean_site_factor, after.mean_site_factor),
        ]
    });
    Table::new(&["account", "effect", "jobs that run", "charged", "mean site factor"], rows)
}

/// Shows what each verdict rests on.
fn effects(against: &Comparison) -> Table {
    let rows = against.accounts.iter().map(|change| {
        let mut losses: Vec<(u64, String)> = Vec::new();
        for loss in &change.losses {
            let cause = loss.setback.to_string();
            match losses.iter_mut().find(|(_, known)| *known == cause) {
                Some((jobs, _)) => *jobs += loss.jobs,
                None => losses.push((loss.jobs, cause)),
            }
        }
        let losses: Vec<String> = losses.iter().map(|(jobs, cause)| format!("{jobs} {cause}")).collect();
        let mut row = vec![Cell::from(&change.account)];
        row.extend([change.jobs, change.charges, change.priority].map(|effect| effect.as_str().into()));
        row.push(if losses.is_empty() { Cell::Missing } else { Cell::Text(losses.join(", ")) });
        row
    });
    Table::new(&["account", "jobs", "charges for the same jobs", "priority", "jobs that it loses"], rows)
}
