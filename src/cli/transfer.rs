use anyhow::{bail, ensure};
use jiff::civil::Date;

use super::adjust::{self, amount, payer};
use super::setting::{IfMissing, ledger_error, open_ledger, signature};
use super::{Outcome, Refused, Setting};
use crate::billing::{Amount, Payer};
use crate::ledger::Adjustment;

#[derive(clap::Args)]
pub struct Args {
    /// The account that gives, and is charged
    #[arg(long, value_name = "ACCOUNT")]
    from: String,
    /// The account that receives, and is credited
    #[arg(long, value_name = "ACCOUNT")]
    to: String,
    /// Needed where an account has grants in several
    #[arg(long)]
    pool: Option<String>,
    /// The receiver's pool, if it is another
    #[arg(long, value_name = "POOL")]
    to_pool: Option<String>,
    #[arg(long, value_parser = amount, value_name = "N")]
    amount: Amount,
    /// The day that it counts for [default: today]
    #[arg(long, value_name = "DATE")]
    date: Option<Date>,
    /// Why, for both statements
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Say what would be entered, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(setting: &Setting, args: &Args) -> Outcome {
    let policy = setting.policy()?;
    let giver = payer(&policy, &args.from, args.pool.as_deref(), None).map_err(Refused)?;
    let receiver = payer(&policy, &args.to, args.to_pool.as_deref().or(Some(&giver.pool)), None).map_err(Refused)?;
    ensure!(
        args.amount > Amount::ZERO && giver != receiver,
        "a transfer takes an amount above 0, and two different accounts or pools"
    );
    let day = args.date.unwrap_or(policy.calendar.now().day);

    let books = open_ledger(&policy, IfMissing::TakeAsEmpty)?
        .view(&policy, None, None)
        .map_err(|error| ledger_error(&policy, error))?
        .books();
    let own = books.chain(policy.accounts.id(&giver.account), &giver.pool, "").next().map(|at| &books.purses()[at]);
    let available = own.map_or(Amount::ZERO, |purse| books.standing(purse, day).unspent() - purse.held.amount);
    if args.amount > available {
        bail!(Refused(format!(
            "{} has only {available} {} available in pool {} on {day}",
            giver.account, policy.unit, giver.pool
        )));
    }
    let entry = |payer: &Payer, amount: Amount, reason: String| {
        anyhow::Ok(Adjustment { payer: payer.clone(), day, amount, signature: signature(&policy, &reason)? })
    };
    let entries = [
        entry(&giver, args.amount, format!("transfer to {}: {}", receiver.account, args.reason))?,
        entry(&receiver, -args.amount, format!("transfer from {}: {}", giver.account, args.reason))?,
    ];
    adjust::enter(setting, &policy, &entries, args.dry_run)
}
