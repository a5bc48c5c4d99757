use anyhow::{bail, ensure};
use jiff::civil::Date;

use super::adjust::{self, amount, date, is_granted, payer};
use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::user::signature;
use super::{GlobalOptions, Outcome, Refused};
use crate::billing::{Amount, Payer};
use crate::job::Shown;
use crate::ledger::{Adjustment, Signature};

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
    /// At most what the giver has available
    #[arg(long, value_parser = amount, value_name = "N")]
    amount: Amount,
    /// The day that it counts for [default: today]
    #[arg(long, value_parser = date, value_name = "DATE")]
    date: Option<Date>,
    /// Why, for both statements
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Say what would be entered, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(options: &GlobalOptions, args: &Args) -> Outcome {
    let policy = options.policy()?;
    let giver = payer(&policy, &args.from, args.pool.as_deref(), None).map_err(Refused)?;
    let receiver = payer(&policy, &args.to, args.to_pool.as_deref().or(Some(&giver.pool)), None).map_err(Refused)?;
    ensure!(
        args.amount > Amount::ZERO && giver != receiver,
        "a transfer takes an amount above 0, and two different accounts or pools"
    );
    let day = args.date.unwrap_or(policy.calendar.now().day);
    let signature = signature(&policy, &args.reason)?;

    if let Some(Payer { account, pool, .. }) =
        [&giver, &receiver].into_iter().find(|payer| !is_granted(&policy, payer, day))
    {
        bail!(Refused(format!("{} has no live grant in pool {pool} on {day}", Shown(account))));
    }

    let ledger = open_ledger(&policy, IfMissing::for_writing(args.dry_run))?;
    let books = ledger.view(&policy, None, None).map_err(|error| ledger_error(&policy, error))?.books();
    let [sources, targets] = [&giver, &receiver]
        .map(|payer| books.chain(policy.accounts.id(&payer.account), &payer.pool, "").collect::<Vec<usize>>());
    if sources == targets {
        bail!(Refused(format!(
            "{} and {} draw on the same grants, so nothing would move",
            giver.account, receiver.account
        )));
    }
    // A parent of both is credited what it is charged.
    let charged = sources.iter().filter(|at| **at == sources[0] || !targets.contains(at));
    for budget in charged.map(|at| &books.budgets()[*at]) {
        let available = books.available(budget, day);
        let owner = &policy.accounts.get(budget.account).name;
        ensure!(
            args.amount <= available,
            Refused(format!("{owner} has only {available} {} available in pool {} on {day}", policy.unit, giver.pool))
        );
    }
    let entry = |payer: &Payer, amount: Amount, way: &str, other: &Payer| {
        let pool = if other.pool == payer.pool { String::new() } else { format!(" in pool {}", other.pool) };
        let reason = format!("transfer {way} {}{pool}: {}", other.account, signature.reason);
        Adjustment { payer: payer.clone(), day, amount, signature: Signature { reason, ..signature.clone() } }
    };
    let entries = [entry(&giver, args.amount, "to", &receiver), entry(&receiver, -args.amount, "from", &giver)];
    adjust::enter(options, &policy, &ledger, &entries, args.dry_run)
}
