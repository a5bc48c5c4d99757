//! `bursar token`

use anyhow::ensure;
use serde_json::json;

use super::ledger_file::{IfMissing, open_ledger};
use super::output::{self, Cell, ListArgs, Table};
use super::user::author;
use super::write::office_error;
use super::{Answer, CommandResult, GlobalOptions};
use crate::corrections::signature;
use crate::ledger::{Token, WriteMode};
use crate::office::tokens::{self, NewToken};
use crate::policy::Day;
use crate::policy::decisions::TokenRole;
use crate::reports::Records;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a token, and print its secret, which cannot be shown again
    Add(AddArgs),
    /// List the tokens, without their secrets
    List(ListArgs<NoQuery>),
    /// Make a token useless, at once
    Revoke(CommonArgs),
}

#[derive(clap::Args)]
pub struct NoQuery {}

#[derive(clap::Args)]
pub struct CommonArgs {
    /// The token's name, under which the history shows what it does
    name: String,
    /// The reason, which the history shows
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Say what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct AddArgs {
    #[command(flatten)]
    common: CommonArgs,
    /// What the token may do
    #[arg(long, default_value = "read")]
    role: TokenRole,
    /// The last day on which it works [default: none]
    #[arg(long, value_name = "DATE")]
    expires: Option<Day>,
}

const NO_REASON: &str = "none given";

fn add(options: &GlobalOptions, AddArgs { common, role, expires }: AddArgs) -> anyhow::Result<()> {
    let (policy, CommonArgs { name, reason, dry_run }) = (options.policy()?, common);
    let last_day = expires.map(|day| day.0);
    ensure!(last_day.is_none_or(|day| day >= policy.calendar.now().day), "--expires takes today or a later day");
    let signature = signature(&policy, &author(), reason.as_deref().unwrap_or(NO_REASON))?;
    let make = |dry_run: bool| {
        let records = Records { policy: &policy, ledger: &open_ledger(&policy, IfMissing::for_writing(dry_run))? };
        let new = NewToken { name: name.as_str().into(), role, last_day };
        tokens::add(records, new, &signature, WriteMode::new(dry_run)).map_err(|error| office_error(&policy, error))
    };
    if !dry_run && !policy.ledger.exists() {
        // A token that is refused must not leave a new ledger behind.
        make(true)?;
    }
    let secret = make(dry_run)?;
    let secret = Some(secret).filter(|_| !dry_run);
    match secret {
        _ if options.json => output::json(&json!({"name": name, "role": role, "expires": last_day, "token": secret})),
        None => output::text(format!("Would make the token {name}.")),
        Some(secret) => {
            stderr_line!("Keep this secret now: it cannot be shown again. Send it as `Authorization: Bearer SECRET`.");
            output::text(secret)
        }
    }
}

fn revoke(options: &GlobalOptions, CommonArgs { name, reason, dry_run }: CommonArgs) -> anyhow::Result<()> {
    // A secret that has leaked must be revocable while the policy has an error.
    let policy = options.policy_in_force()?;
    let signature = signature(&policy, &author(), reason.as_deref().unwrap_or(NO_REASON))?;
    let records = Records { policy: &policy, ledger: &open_ledger(&policy, IfMissing::Fail)? };
    let revoked = tokens::revoke(records, name.as_str().into(), &signature, WriteMode::new(dry_run));
    match revoked.map_err(|error| office_error(&policy, error))? {
        is_new if options.json => {
            output::json(&json!({"name": name, "revoked": is_new && !dry_run, "dry_run": dry_run}))
        }
        false => output::text(format!("The token {name} was revoked before.")),
        true => output::text(format!("{} the token {name}.", if dry_run { "Would revoke" } else { "Revoked" })),
    }
}

fn list(options: &GlobalOptions, args: &ListArgs<NoQuery>) -> anyhow::Result<()> {
    let report = options.report(IfMissing::Fail, |records| {
        let calendar = &records.policy.calendar;
        let row = |token: Token| {
            let status = match token.revoked_at {
                Some(_) => "revoked",
                None if token.is_valid_on(calendar.now().day) => "valid",
                None => "expired",
            };
            let made = calendar.written(token.made_at);
            json!({"name": token.name, "role": token.role, "status": status, "expires": token.last_day, "made": made, "by": token.made_by})
        };
        Ok(records.report(records.ledger.tokens()?.into_iter().map(row).collect::<Vec<_>>(), None))
    })?;
    let headings = ["name", "role", "status", "expires", "made", "by"];
    let cells = |row: &serde_json::Value| headings.map(|heading| Cell::optional(row[heading].as_str())).into();
    args.print(options, &report.data, Table::new(&headings, report.data.iter().map(cells)), Table::print)
}

pub fn run(options: &GlobalOptions, command: Command) -> CommandResult {
    match command {
        Command::Add(args) => add(options, args),
        Command::List(args) => list(options, &args),
        Command::Revoke(args) => revoke(options, args),
    }?;
    Ok(Answer::Yes)
}
