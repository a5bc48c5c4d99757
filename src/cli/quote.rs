//! `bursar quote`

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail};
use clap::{ArgMatches, Command, FromArgMatches};
use nix::unistd::Uid;

use super::ledger_file::IfMissing;
use super::options::print_notes;
use super::user::user_name;
use super::{CommandResult, GlobalOptions, output};
use crate::client::Client;
use crate::job::Behaviour;
use crate::job::sbatch::{self, CommandLine};
use crate::reports::quote::{self, Query, Quote};
use crate::reports::{Report, Viewer};

/// Slurm's own default limit on a script.
const LONGEST_SCRIPT: u64 = 4 << 20;

#[derive(clap::Args)]
#[command(
    override_usage = "bursar quote [OPTIONS] [SBATCH_OPTIONS] [SCRIPT]...",
    after_help = "It takes sbatch's options and SBATCH_ variables as sbatch does, and submits nothing."
)]
pub struct Args {
    /// As of another moment; a bare date is the end of that day
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// As if this user submitted it
    #[arg(long)]
    user: Option<String>,
    #[command(flatten)]
    line: CommandLine,
}

impl clap::Args for CommandLine {
    fn augment_args(command: Command) -> Command {
        sbatch::declare(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        sbatch::declare(command)
    }
}

impl FromArgMatches for CommandLine {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Self::from_matches(matches).map_err(|error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|line| *self = line)
    }
}

fn script(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LONGEST_SCRIPT).read_to_end(&mut bytes)?;
    match () {
        _ if !bytes.starts_with(b"#!") => {
            bail!("line 1: sbatch takes only a script that begins with #! and an interpreter")
        }
        _ if bytes.windows(2).any(|pair| pair == b"\r\n") => {
            bail!("sbatch refuses a script with DOS line breaks; convert it with dos2unix")
        }
        _ => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

fn query(args: &Args) -> anyhow::Result<Query> {
    let path = args.line.script.first().map(Path::new);
    let text = path.map(|path| script(path).with_context(|| path.display().to_string())).transpose()?;
    let variables = env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Ok(Query {
        arguments: args.line.words(),
        script: text.unwrap_or_default(),
        environment: variables.filter(|(name, _)| name.starts_with("SBATCH_")).collect(),
        work_dir: env::current_dir()?.display().to_string().into(),
        user: args.user.clone().unwrap_or_else(|| user_name(Uid::current())),
        at: args.at.clone(),
    })
}

/// The script's commands are checked here, and are none of the server's business.
fn ask(client: &Client, query: Query) -> anyhow::Result<Report<Quote>> {
    query.components(Behaviour::LATEST)?;
    let head = query
        .script
        .split_inclusive('\n')
        .take_while(|line| line.trim_start().chars().next().is_none_or(|first| first == '#'));
    client.quote(&Query { script: head.collect(), ..query }).map(print_notes)
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    let query = query(args)?;
    let report = match options.client()? {
        Some(client) => ask(&client, query),
        None => options.report(IfMissing::TakeAsEmpty, |records| quote::report(records, &Viewer::Admin, &query)),
    }?;
    let quote = &report.data;
    if options.json {
        output::json(quote)?;
    } else {
        let verdict = match (quote.reason, quote.cost) {
            (Some(reason), _) => format!("refused ({})", output::word(&reason)),
            (None, cost) => format!(
                "accepted{}, at a cost of up to {}",
                if quote.parked { " but parked" } else { "" },
                cost.unwrap_or_default().in_unit(report.unit_of(quote.pool.as_deref().unwrap_or_default()))
            ),
        };
        let steps = quote.steps.iter().map(|(topic, text)| format!("{topic:<10}{text}"));
        let message = quote.message.lines().map(|line| format!("{:<10}{line}", ""));
        output::text(
            steps.chain([format!("{:<10}{verdict}", "verdict")]).chain(message).collect::<Vec<String>>().join("\n"),
        )?;
    }
    Ok(quote.reason.is_none().into())
}
