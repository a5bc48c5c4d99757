//! `bursar adjust`

use std::path::PathBuf;

use anyhow::Context;
use jiff::civil::Date;

use super::correction::{correction_error, parse_amount, parse_date, print_entered};
use super::ledger_file::{IfMissing, open_ledger};
use super::user::author;
use super::{Answer, CommandResult, GlobalOptions};
use crate::billing::Amount;
use crate::corrections::{adjust, find_payer, sheet, signature};
use crate::input::read_text;
use crate::ledger::{Adjustment, WriteMode};
use crate::policy::Policy;

#[derive(clap::Args)]
pub struct Args {
    /// The account to charge or credit
    #[arg(long, short = 'A', required_unless_present = "file")]
    account: Option<String>,
    /// The pool; needed if the account has grants in several
    #[arg(long)]
    pool: Option<String>,
    /// Count it against this user's cap too
    #[arg(long, short)]
    user: Option<String>,
    /// A positive amount is a charge, a negative one a credit
    #[arg(long, required_unless_present = "file", allow_negative_numbers = true, value_parser = parse_amount, value_name = "N")]
    amount: Option<Amount>,
    /// The day that it counts for [default: today]
    #[arg(long, value_parser = parse_date, value_name = "DATE")]
    date: Option<Date>,
    /// The reason, which the statement shows
    #[arg(long, required_unless_present = "file", value_name = "TEXT")]
    reason: Option<String>,
    /// A spreadsheet with the columns account and amount, and any of pool, user, date and reason. Options fill empty cells
    #[arg(long, conflicts_with_all = ["account", "amount"], value_name = "CSV")]
    file: Option<PathBuf>,
    /// Say what would be entered, and write nothing
    #[arg(long)]
    dry_run: bool,
}

fn entries(policy: &Policy, args: &Args) -> anyhow::Result<Vec<Adjustment>> {
    let (pool, user, reason) = (args.pool.as_deref(), args.user.as_deref(), args.reason.as_deref());
    let day = args.date.unwrap_or(policy.calendar.now().day);
    let Some(path) = &args.file else {
        return Ok(vec![Adjustment {
            payer: find_payer(policy, args.account.as_deref().unwrap_or(""), pool, user)?,
            day,
            amount: args.amount.unwrap_or_default(),
            signature: signature(policy, &author(), reason.unwrap_or(""))?,
        }]);
    };
    let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
    let entries = sheet::read(policy, path, &text, &sheet::Defaults { pool, user, day, reason }, &author());
    Ok(entries.inspect_err(|_| eprintln!("bursar: nothing was entered"))?)
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let policy = options.policy()?;
    let entries = entries(&policy, args)?;
    let ledger = open_ledger(&policy, IfMissing::for_writing(args.dry_run))?;
    let entered = adjust::enter(&policy, &ledger, entries, args.file.as_deref(), WriteMode::new(args.dry_run))
        .map_err(|error| correction_error(&policy, error))?;
    print_entered(options, &entered, args.dry_run)?;
    Ok(Answer::Yes)
}
