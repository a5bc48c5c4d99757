use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::civil::Date;
use serde_json::json;

use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::output::{self, Cell, Table};
use super::user::signature;
use super::{Answer, GlobalOptions, Outcome, Refused};
use crate::billing::{Amount, Payer};
use crate::input::sheet::{Column, Row, Sheet};
use crate::input::{MOST_UNITS, Problem, Problems, read_text, suggestion};
use crate::job::{Name, Shown, counted, folded};
use crate::ledger::{Adjustment, Ledger};
use crate::policy::{AccountId, DEFAULT_POOL, Grant, Policy};

const COLUMNS: &[Column] = &[
    Column::required("account", &["project"]),
    Column::optional("pool", &[]),
    Column::optional("user", &["username"]),
    Column::required("amount", &[]).of_amounts(),
    Column::optional("date", &["day"]),
    Column::optional("reason", &[]),
];

#[derive(clap::Args)]
pub struct Args {
    /// The account to charge or credit
    #[arg(long, short = 'A', required_unless_present = "file")]
    account: Option<String>,
    /// Needed where the account has grants in several
    #[arg(long)]
    pool: Option<String>,
    /// Count it against this user's cap too
    #[arg(long, short)]
    user: Option<String>,
    /// A positive amount is a charge, a negative one a credit
    #[arg(long, required_unless_present = "file", allow_negative_numbers = true, value_parser = amount, value_name = "N")]
    amount: Option<Amount>,
    /// The day that it counts for [default: today]
    #[arg(long, value_parser = date, value_name = "DATE")]
    date: Option<Date>,
    /// Why, for the statement
    #[arg(long, required_unless_present = "file", value_name = "TEXT")]
    reason: Option<String>,
    /// A spreadsheet with the columns account and amount, and any of pool, user, date and reason. Options fill empty cells
    #[arg(long, conflicts_with_all = ["account", "amount"], value_name = "CSV")]
    file: Option<PathBuf>,
    /// Say what would be entered, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn amount(text: &str) -> Result<Amount, &'static str> {
    text.replace('_', "")
        .parse::<f64>()
        .ok()
        .filter(|units| units.abs() <= MOST_UNITS)
        .map(Amount::from)
        .ok_or("it takes a number such as 1200.5, up to 1e12")
}

pub fn date(text: &str) -> Result<Date, &'static str> {
    text.parse::<Date>()
        .ok()
        .filter(|day| (1970..9000).contains(&day.year()))
        .ok_or("it takes a day such as 2026-12-31")
}

/// The grants of the account and of its parents that are live on `day`.
fn grants_on<'a>(policy: &'a Policy, payer: &Payer, day: Date) -> impl Iterator<Item = &'a Grant> {
    let accounts = &policy.accounts;
    let grants = accounts.lineage(accounts.id(&payer.account)).flat_map(|id| &accounts.get(id).grants);
    grants.filter(move |grant| grant.pool == payer.pool && (grant.start..=grant.end).contains(&day))
}

pub fn is_granted(policy: &Policy, payer: &Payer, day: Date) -> bool {
    grants_on(policy, payer, day).next().is_some()
}

/// Refuses a name that is probably mistyped, and finds the pool if only one can be meant.
pub fn payer(policy: &Policy, account: &str, pool: Option<&str>, user: Option<&str>) -> Result<Payer, String> {
    let (accounts, pools) = (&policy.accounts, policy.tariffs.pools());
    let id = accounts.id(&folded(account));
    if account.is_empty() || (id == AccountId::UNLISTED && !accounts.admits_unlisted) {
        return Err(format!(
            "the policy has no account `{}`{}",
            Shown(account),
            suggestion(account, accounts.names().map(|name| name.as_str()))
        ));
    }
    let mut granted: Vec<Name> =
        accounts.lineage(id).flat_map(|id| &accounts.get(id).grants).map(|grant| grant.pool.clone()).collect();
    granted.sort();
    granted.dedup();
    let pool = match (pool.map(folded), if granted.is_empty() { &pools[..] } else { &granted[..] }) {
        (Some(pool), _) if pools.contains(&pool) || granted.contains(&pool) => pool,
        (Some(pool), _) => return Err(format!("there is no pool `{}`; there is {}", Shown(&pool), pools.join(", "))),
        (None, []) => DEFAULT_POOL.into(),
        (None, [only]) => only.clone(),
        (None, several) => return Err(format!("{account} needs a pool: {}", several.join(" or "))),
    };
    Ok(Payer { account: folded(account), pool, user: user.unwrap_or("").into() })
}

fn row_entry(policy: &Policy, args: &Args, row: &Row<'_>) -> Result<Adjustment, Problem> {
    let cell = |column: &str, option: &Option<String>| {
        Some(row.text(column).to_owned()).filter(|text| !text.is_empty()).or(option.clone())
    };
    let reason = || {
        cell("reason", &args.reason)
            .ok_or_else(|| row.problem("this row has no reason; fill the column `reason`, or give --reason"))
    };
    Ok(Adjustment {
        payer: payer(
            policy,
            row.filled("account", Some(row.text("account")).filter(|account| !account.is_empty()))?,
            cell("pool", &args.pool).as_deref(),
            cell("user", &args.user).as_deref(),
        )
        .map_err(|cause| row.problem(cause))?,
        day: row.date("date")?.or(args.date).unwrap_or(policy.calendar.now().day),
        amount: row.filled("amount", row.number("amount")?)?.into(),
        signature: signature(policy, &reason()?).map_err(|error| row.problem(error.to_string()))?,
    })
}

fn file_entries(policy: &Policy, args: &Args, path: &Path) -> anyhow::Result<Vec<Adjustment>> {
    let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
    let sheet = Sheet::read(path, &text, COLUMNS).map_err(Problems::from)?;
    let mut problems = Vec::new();
    let entries = sheet
        .rows()
        .filter_map(|row| {
            row.and_then(|row| row_entry(policy, args, &row)).map_err(|problem| problems.push(problem)).ok()
        })
        .collect();
    Problems::unless_empty(problems).inspect_err(|_| eprintln!("bursar: nothing was entered"))?;
    Ok(entries)
}

/// How many of the entries the ledger has had before.
fn twins(policy: &Policy, ledger: &Ledger, entries: &[Adjustment]) -> anyhow::Result<usize> {
    let count = || entries.iter().map(|entry| ledger.has_twin(entry).map(usize::from)).sum();
    ledger.read(count).map_err(|error| ledger_error(policy, error))
}

/// Enters all or none.
pub fn enter(
    options: &GlobalOptions,
    policy: &Policy,
    ledger: &Ledger,
    entries: &[Adjustment],
    dry_run: bool,
) -> Outcome {
    let twins = twins(policy, ledger, entries)?;
    let write = || {
        let writer = ledger.write(&policy.calendar)?;
        entries.iter().try_for_each(|entry| writer.adjust(entry))?;
        if dry_run { Ok(()) } else { writer.commit() }
    };
    write().map_err(|error| ledger_error(policy, error))?;
    if twins > 0 {
        eprintln!("bursar: {twins} of these had been entered before, and count again; the opposite amount undoes one");
    }
    for Adjustment { payer, day, .. } in entries.iter().filter(|entry| !is_granted(policy, &entry.payer, entry.day)) {
        let (account, pool) = (Shown(&payer.account), &payer.pool);
        eprintln!(
            "bursar: no grant of {account} in pool {pool} covers {day}, so that entry does not bear on a live one"
        );
    }
    let today = policy.calendar.now().day;
    let has_ended = |entry: &&Adjustment| {
        grants_on(policy, &entry.payer, entry.day).map(|grant| grant.end).max().is_some_and(|end| end < today)
    };
    for Adjustment { payer, day, .. } in entries.iter().filter(has_ended) {
        eprintln!(
            "bursar: the grant of {} that covers {day} has ended, so that entry does not bear on a live one",
            Shown(&payer.account)
        );
    }
    if options.json {
        let entry = |Adjustment { payer, day, amount, signature }: &Adjustment| {
            json!({
                "account": payer.account, "pool": payer.pool, "user": payer.user,
                "date": day, "amount": amount, "reason": signature.reason,
            })
        };
        return output::json(&entries.iter().map(entry).collect::<Vec<_>>()).map(|()| Answer::Yes);
    }
    let cells = |entry: &Adjustment| {
        vec![
            (&entry.payer.account).into(),
            (&entry.payer.pool).into(),
            (&entry.payer.user).into(),
            Cell::Text(entry.day.to_string()),
            entry.amount.into(),
            (&entry.signature.reason).into(),
        ]
    };
    Table::new(&["account", "pool", "user", "date", "charge", "reason"], entries.iter().map(cells))
        .without("pool", entries.iter().all(|entry| entry.payer.pool == DEFAULT_POOL))
        .without("user", entries.iter().all(|entry| entry.payer.user.is_empty()))
        .print()?;
    output::text(format!(
        "{} {}.",
        if dry_run { "Would enter" } else { "Entered" },
        counted(entries.len() as u64, "adjustment")
    ))
    .map(|()| Answer::Yes)
}

pub fn run(options: &GlobalOptions, args: &Args) -> Outcome {
    let policy = options.policy()?;
    let entries = match &args.file {
        Some(path) => file_entries(&policy, args, path)?,
        None => vec![Adjustment {
            payer: payer(&policy, args.account.as_deref().unwrap_or(""), args.pool.as_deref(), args.user.as_deref())
                .map_err(Refused)?,
            day: args.date.unwrap_or(policy.calendar.now().day),
            amount: args.amount.unwrap_or_default(),
            signature: signature(&policy, args.reason.as_deref().unwrap_or(""))?,
        }],
    };
    let ledger = open_ledger(&policy, IfMissing::for_writing(args.dry_run))?;
    if let Some(path) = &args.file
        && !entries.is_empty()
        && twins(&policy, &ledger, &entries)? == entries.len()
    {
        bail!(Refused(format!(
            "every row of {} has been entered before; to count them again, change their reason",
            path.display()
        )));
    }
    enter(options, &policy, &ledger, &entries, args.dry_run)
}
