//! `bursar transfer`

use jiff::civil::Date;

use super::correction::{correction_error, parse_amount, parse_date, print_entered};
use super::ledger_file::{IfMissing, open_ledger};
use super::user::author;
use super::{Answer, CommandResult, GlobalOptions};
use crate::billing::Amount;
use crate::corrections::transfer::Transfer;
use crate::corrections::{find_payer, signature};
use crate::ledger::WriteMode;

#[derive(clap::Args)]
pub struct Args {
    /// The account that gives, and is charged
    #[arg(long, value_name = "ACCOUNT")]
    from: String,
    /// The account that receives, and is credited
    #[arg(long, value_name = "ACCOUNT")]
    to: String,
    /// The pool; needed if an account has grants in several
    #[arg(long)]
    pool: Option<String>,
    /// The receiver's pool, if it is another
    #[arg(long, value_name = "POOL")]
    to_pool: Option<String>,
    /// The amount, which is at most what the giver has available
    #[arg(long, value_parser = parse_amount, value_name = "N")]
    amount: Amount,
    /// The day that it counts for [default: today]
    #[arg(long, value_parser = parse_date, value_name = "DATE")]
    date: Option<Date>,
    /// The reason, which both statements show
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Say what would be entered, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let policy = options.policy()?;

    let giver = find_payer(&policy, &args.from, args.pool.as_deref(), None)?;
    let receiver = find_payer(&policy, &args.to, args.to_pool.as_deref().or(Some(&giver.pool)), None)?;
    let signature = signature(&policy, &author(), &args.reason)?;
    let transfer =
        Transfer::new(&policy, giver, receiver, args.amount, args.date.unwrap_or(policy.calendar.now().day))?;
    let ledger = open_ledger(&policy, IfMissing::for_writing(args.dry_run))?;
    let entered = transfer
        .enter(&ledger, &signature, WriteMode::new(args.dry_run))
        .map_err(|error| correction_error(&policy, error))?;
    print_entered(options, &entered, args.dry_run)?;
    Ok(Answer::Yes)
}
