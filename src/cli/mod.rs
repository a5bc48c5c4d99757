//! The `bursar` command. Its exit status is 0 for yes, 1 for no, and 2 if it could not run.

mod accept;
mod adjust;
mod backup;
mod balance;
mod capacity;
mod check;
mod doctor;
mod export;
mod grant;
mod history;
mod import;
mod init;
mod jobs;
mod ledger_file;
mod manuals;
mod members;
mod notify;
mod options;
mod output;
mod page;
mod policy_file;
mod portal;
mod quote;
mod reconcile;
mod refund;
mod replay;
mod report;
mod reprice;
mod restore;
mod saldo;
mod serve;
mod shadow;
mod slurm;
mod statement;
mod status;
mod token;
mod transfer;
mod user;
mod write;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::client::QueryError;
use crate::input::Problems;
use crate::job::sbatch;
use crate::reports::{self, ErrorKind};
use crate::{corrections, office};
use options::GlobalOptions;
use output::ListArgs;
#[cfg(fuzzing)]
pub use {check::for_server as check_policy, init::fuzzing};

/// The allocation office of a Slurm cluster: grants, charges and priority.
#[derive(Parser)]
#[command(
    name = "bursar",
    version,
    after_help = "Exit status: 0 yes, 1 no (refused, invalid policy, rows set aside), 2 could not run."
)]
struct Cli {
    #[command(flatten)]
    options: GlobalOptions,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Validate the policy and run its examples
    Check(check::Args),
    /// Put in force an edit that is held back for taking most grants away
    Accept(accept::Args),
    /// Say what a job would cost, and whether it would be accepted
    Quote(quote::Args),
    /// Show each grant with what is used, held and available
    Balance(ListArgs<reports::balance::Query>),
    /// List the queued and running jobs, with what each has used and holds
    Jobs(ListArgs<reports::jobs::Query>),
    /// Say why one job waits, and why it cost what it did
    Job(reports::job::Query),
    /// Show what each member has used, holds and can still spend
    Members(ListArgs<reports::members::Query>),
    /// List ended runs, refunds and adjustments
    Statement(ListArgs<reports::statement::Query>),
    /// Sum use by account, user, pool, grant, month, day, state, partition or QOS
    Report(ListArgs<reports::totals::Query>),
    /// CINECA's two reports; also installed as `saldo`
    Saldo(saldo::Args),
    /// Show the policy in force, the controller's last pass, and parked jobs
    Status,
    /// Sum up what shadow mode would have refused
    Shadow(ListArgs<reports::shadow::Query>),
    /// Charge the ended runs in sacct's output
    Import(import::Args),
    /// Run sacct, add what the ledger lacks, and report other differences
    Reconcile(reconcile::Args),
    /// Give back the charge of a job, or of every run during an outage
    Refund(write::Args<office::corrections::Refund>),
    /// Correct ended runs to today's tariffs
    Reprice(reprice::Args),
    /// Charge or credit an account by hand, or many from a spreadsheet
    Adjust(adjust::Args),
    /// Add, change, remove and list grants
    #[command(subcommand)]
    Grant(grant::Command),
    /// Move budget from one account to another, or from an ended grant to a live one
    Transfer(write::Args<office::transfer::Transfer>),
    /// Set the most that a member may spend
    Cap(write::Args<office::caps::SetCap>),
    /// Refuse and park the paid jobs of an account, and tell its users the reason
    Suspend(write::Args<office::suspension::Suspend>),
    /// End the suspension of an account
    Resume(write::Args<office::suspension::Resume>),
    /// Close a month and all before it, so that their report never changes
    Close(write::Args<office::closing::Close>),
    /// List who has changed grants, caps and suspensions, when and why
    History(ListArgs<reports::history::Query>),
    /// Print balances for Open OnDemand, or charges for a funder
    #[command(subcommand)]
    Export(export::Command),
    /// Manage the tokens with which other systems use the API
    #[command(subcommand)]
    Token(token::Command),
    /// Write a starter policy, in shadow mode, from the live cluster
    Init(init::Args),
    /// Find what is wrong with an installation, and say how to fix it
    Doctor(doctor::Args),
    /// Copy the ledger, safely while the controller runs
    Backup(backup::Args),
    /// Put a backup in the ledger's place, safely while the controller runs
    Restore(restore::Args),
    /// Serve the API, the portal and metrics over HTTP
    Serve(serve::Args),
    /// Print a short-lived link that signs a browser in to the portal
    Portal(portal::Args),
    /// Mail managers about spending thresholds and coming expiries, each once
    Notify(notify::Args),
    /// Show what a policy would have done to a trace of past jobs
    Replay(replay::Args),
    /// Show whether the hardware covers the need, year by year
    Capacity(capacity::Args),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Manuals(manuals::Args),
    /// Print the JSON Schema of the policy
    Schema,
}

/// The result of a command that could run.
#[derive(Clone, Copy, PartialEq)]
#[must_use]
enum Answer {
    Yes,
    No,
}

impl From<bool> for Answer {
    fn from(is_yes: bool) -> Self {
        if is_yes { Self::Yes } else { Self::No }
    }
}

type CommandResult = anyhow::Result<Answer>;

/// An error that means "no". [`means_no`] lists the others.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

fn run(Cli { options, command }: Cli) -> CommandResult {
    output::choose_layout(options.wide);
    match command {
        Command::Check(args) => check::run(&options, &args),
        Command::Accept(args) => accept::run(&options, &args),
        Command::Quote(args) => quote::run(&options, &args),
        Command::Balance(query) => balance::run(&options, &query),
        Command::Jobs(args) => jobs::list(&options, &args),
        Command::Job(query) => jobs::show(&options, &query),
        Command::Members(args) => members::run(&options, &args),
        Command::Statement(query) => statement::run(&options, &query),
        Command::Report(args) => report::run(&options, &args),
        Command::Saldo(args) => saldo::run(&options, args),
        Command::Status => status::run(&options),
        Command::Shadow(args) => shadow::run(&options, &args),
        Command::Import(args) => import::run(&options, &args),
        Command::Reconcile(args) => reconcile::run(&options, &args),
        Command::Refund(args) => refund::run(&options, args),
        Command::Reprice(args) => reprice::run(&options, &args),
        Command::Adjust(args) => adjust::run(&options, args),
        Command::Transfer(args) => transfer::run(&options, args),
        Command::Grant(command) => grant::run(&options, command),
        Command::Cap(args) => write::decide(&options, args),
        Command::Suspend(args) => write::decide(&options, args),
        Command::Resume(args) => write::decide(&options, args),
        Command::Close(args) => write::decide(&options, args),
        Command::History(args) => history::run(&options, &args),
        Command::Export(command) => export::run(&options, &command),
        Command::Token(command) => token::run(&options, command),
        Command::Init(args) => init::run(&options, &args),
        Command::Doctor(args) => doctor::run(&options, &args),
        Command::Backup(args) => backup::run(&options, &args),
        Command::Restore(args) => restore::run(&options, &args),
        Command::Serve(args) => serve::run(&options, &args),
        Command::Portal(args) => portal::run(&options, &args),
        Command::Notify(args) => notify::run(&options, &args),
        Command::Replay(args) => replay::run(&options, &args),
        Command::Capacity(args) => capacity::run(&options, &args),
        Command::Manuals(args) => manuals::run(&options, &args),
        Command::Schema => output::json(&crate::policy::schema()).map(|()| Answer::Yes),
    }
}

/// Returns the command line, prepared for clap. If the program is called as `saldo`, it runs `bursar saldo`.
fn arguments() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    if words.first().is_some_and(|program| Path::new(program).file_name().is_some_and(|name| name == "saldo")) {
        words.splice(..1, ["bursar".into(), "saldo".into()]);
    }
    // bursar's own options are moved to the front, because everything after a script's name belongs to the script.
    if let Some(at) = words.iter().take(6).position(|word| word == "quote") {
        sbatch::hoist(&mut words[at + 1..], &["--json", "--wide"], &["--policy", "--server", "--at", "--user"]);
    }
    saldo::spell_out_pools(words)
}

/// Says whether the command could run and its answer is no. A query has the same result with and without a server.
fn means_no(error: &anyhow::Error) -> bool {
    let local = error.downcast_ref::<reports::Error>().map(reports::Error::kind);
    let written = error.downcast_ref::<office::Error>().map(office::Error::kind);
    let remote = error.downcast_ref::<QueryError>().map(|error| error.kind);
    error.is::<Problems>()
        || error.downcast_ref().is_some_and(corrections::Error::is_refusal)
        || error.is::<Refused>()
        || matches!(local.or(written).or(remote), Some(ErrorKind::NotFound | ErrorKind::Forbidden | ErrorKind::Refused))
}

pub fn main() -> ExitCode {
    let error = match run(Cli::parse_from(arguments())) {
        Ok(answer) => return ExitCode::from(u8::from(answer == Answer::No)),
        Err(error) => error,
    };
    match error.downcast_ref::<Problems>() {
        Some(problems) => stderr_line!("{problems}"),
        None => stderr_line!("bursar: {error:#}"),
    }
    ExitCode::from(if means_no(&error) { 1 } else { 2 })
}
