use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail};
use clap::{ArgMatches, Command, FromArgMatches};
use nix::unistd::{Uid, User};

use super::setting::{IfMissing, user_name};
use super::{Outcome, Setting, output};
use crate::job::sbatch::{self, CommandLine};
use crate::job::{Count, Submission, Text};
use crate::reports::quote::{self, Query};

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

/// With what sbatch itself fills in.
fn components(args: &Args) -> anyhow::Result<Vec<Submission<'static>>> {
    let path = args.line.script.first().map(Path::new);
    let text = path.map(|path| script(path).with_context(|| path.display().to_string())).transpose()?;
    let mut jobs = match (args.line.submissions(&text.unwrap_or_default(), |name| std::env::var(name).ok()), path) {
        (Err(error @ sbatch::Error::Script { .. }), Some(path)) => bail!("{}: {error}", path.display()),
        (jobs, _) => jobs?,
    };
    let user = args.user.clone().unwrap_or_else(|| user_name(Uid::current()));
    let uid = User::from_name(&user).ok().flatten().map(|found| found.uid.as_raw().into());
    for job in &mut jobs {
        (job[Text::User], job[Count::Uid]) = (Some(user.clone().into()), uid);
        job[Text::Name].get_or_insert_with(|| {
            path.and_then(Path::file_name).map_or("sbatch".into(), |name| name.display().to_string().into())
        });
        job[Text::WorkDir] =
            Some(std::path::absolute(job[Text::WorkDir].as_deref().unwrap_or("."))?.display().to_string().into());
    }
    Ok(jobs)
}

pub fn run(setting: &Setting, args: &Args) -> Outcome {
    let query = Query { components: components(args)?, at: args.at.clone() };
    let report = setting.report(IfMissing::TakeAsEmpty, |records| quote::report(records, &query))?;
    let quote = &report.data;
    if setting.json {
        output::json(quote)?;
    } else {
        let verdict = match (quote.reason, quote.cost) {
            (Some(reason), _) => format!("refused ({})", output::word(&reason)),
            (None, cost) => format!(
                "accepted{}, at a cost of up to {} {}",
                if quote.parked { " but parked" } else { "" },
                cost.unwrap_or_default(),
                report.unit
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
