//! `bursar reprice`

use serde_json::json;

use super::ledger_file::{IfMissing, open_ledger};
use super::output::{self, Cell, Table};
use super::user::author;
use super::write::office_error;
use super::{CommandResult, GlobalOptions};
use crate::calendar::BareDate;
use crate::corrections::reprice::{AccountChange, Request, Summary, reprice};
use crate::corrections::{Selection, signature};
use crate::job::{Name, Shown, counted};
use crate::policy::{DEFAULT_POOL, Policy};

/// A note names this many accounts, or this many reasons why runs cannot be priced.
const MOST_LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The first day. Every run that overlaps the days is repriced whole
    #[arg(long, value_name = "DATE")]
    from: String,
    /// The last day
    #[arg(long, value_name = "DATE")]
    to: String,
    /// Only the runs of this account, with its aliases and its children
    #[arg(long, short = 'A')]
    account: Option<String>,
    /// Only runs on these partitions
    #[arg(long, short, value_delimiter = ',')]
    partition: Vec<String>,
    /// If a discount reads something that the ledger does not keep, leave it as each run had it
    #[arg(long)]
    keep_discounts: bool,
    /// Leave the runs that cannot be priced as they are, and reprice the others
    #[arg(long)]
    skip_unpriced: bool,
    /// The reason, which the statement shows
    #[arg(long, value_name = "TEXT", required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Show the change for each account, and write nothing
    #[arg(long)]
    dry_run: bool,
}

fn print_notes(policy: &Policy, summary: &Summary) {
    for (obstacle, runs) in summary.unpriced.iter().take(MOST_LISTED) {
        stderr_line!("bursar: {} cannot be priced: {obstacle}", counted(*runs, "run"));
    }
    let notes = [
        (summary.unpriced.len().saturating_sub(MOST_LISTED) as u64, "further reasons, which --json lists"),
        (
            summary.still_running as u64,
            "jobs that are still running, and keep their old rate until you reprice them after their end",
        ),
        (summary.derived_billing, "runs without Slurm's `billing`, for which it was worked out from today's weights"),
        (summary.present_usage_factor, "runs that were given today's `usage_factor` of their QOS"),
    ];
    for (count, what) in notes {
        if count > 0 {
            stderr_line!("bursar: {what}: {count}");
        }
    }
    if !summary.credited_accounts.is_empty() {
        let names: Vec<String> =
            summary.credited_accounts.iter().take(MOST_LISTED).map(|name| Shown(name).to_string()).collect();
        stderr_line!(
            "bursar: adjustments stay as they are; if a credit refunded part of a repriced run, check its amount. \
             Accounts with credits: {}, such as {}",
            summary.credited_accounts.len(),
            names.join(", ")
        );
    }
    if policy.services.sharing.is_some() {
        stderr_line!("bursar: these are the runs in this cluster's ledger; run this on each other cluster for its own");
    }
}

fn print_json(policy: &Policy, summary: &Summary, is_entered: bool) -> anyhow::Result<()> {
    let row = |((account, pool), AccountChange { runs, before, after }): (&(Name, Name), &AccountChange)| json!({"account": account, "pool": pool, "runs": runs, "before": before, "after": after, "change": *after - *before});
    let unpriced = summary.unpriced.iter().map(|(obstacle, runs)| json!({"runs": runs, "cause": obstacle.to_string()}));
    output::json(&json!({
        "entered": is_entered,
        "change": summary.change(policy),
        "accounts": summary.accounts.iter().map(row).collect::<Vec<_>>(),
        "repriced": summary.repriced,
        "before_since": summary.before_since,
        "unchanged": summary.unchanged,
        "refunded": summary.refunded,
        "still_running": summary.still_running,
        "unpriced": unpriced.collect::<Vec<_>>(),
    }))
}

fn print_text(policy: &Policy, summary: &Summary, is_entered: bool) -> anyhow::Result<()> {
    if summary.repriced == 0 && summary.unpriced.is_empty() {
        output::text("No run's price changes.")?;
    } else if summary.repriced > 0 {
        let cells = |((account, pool), row): (&(Name, Name), &AccountChange)| {
            let change = Cell::signed(row.after - row.before);
            vec![account.into(), pool.into(), Cell::number(row.runs), row.before.into(), row.after.into(), change]
        };
        Table::new(&["account", "pool", "runs", "before", "after", "change"], summary.accounts.iter().map(cells))
            .hide_column_if("pool", summary.accounts.keys().all(|(_, pool)| pool == DEFAULT_POOL))
            .print()?;
        let verb = if is_entered { "Repriced" } else { "Would reprice" };
        let (runs, change) =
            (counted(summary.repriced, "run"), summary.change(policy).in_words(&policy.site_unit, output::signed));
        output::text(format!("{verb} {runs}, for a change of {change}."))?;
    }
    let counts = [
        (summary.before_since, "Of those, ended before `since` and so free"),
        (summary.unchanged, "Already at today's price"),
        (summary.refunded, "Refunded, and so left alone"),
    ];
    for (count, what) in counts {
        if count > 0 {
            output::text(format!("{what}: {count}."))?;
        }
    }
    Ok(())
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let policy = options.policy()?;
    let calendar = &policy.calendar;
    let signature = args.reason.as_deref().map(|reason| signature(&policy, &author(), reason)).transpose()?;
    let request = Request {
        selection: Selection {
            job: None,
            from: Some(calendar.parse(&args.from, BareDate::StartOfDay)?.time),
            to: Some(calendar.end_of_time_until(calendar.parse(&args.to, BareDate::EndOfDay)?)),
            partitions: &args.partition,
            account: args.account.as_deref(),
        },
        signature: signature.filter(|_| !args.dry_run),
        keeps_discounts: args.keep_discounts,
        skips_unpriced: args.skip_unpriced,
    };
    let ledger = open_ledger(&policy, IfMissing::Fail)?;
    let summary = reprice(&policy, &ledger, &request).map_err(|error| office_error(&policy, error.into()))?;
    let is_stopped = request.is_stopped_by(&summary);
    let is_entered = !args.dry_run && !is_stopped;
    if options.json { print_json(&policy, &summary, is_entered) } else { print_text(&policy, &summary, is_entered) }?;
    print_notes(&policy, &summary);
    if is_stopped {
        stderr_line!(
            "bursar: nothing is repriced while a run cannot be priced; fix the policy, choose other runs with -p or -A, or \
             give --skip-unpriced"
        );
    }
    Ok((!is_stopped).into())
}
