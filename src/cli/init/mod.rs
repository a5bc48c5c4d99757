//! `bursar init`

mod dates;
mod draft;
#[cfg(fuzzing)]
pub mod fuzzing;
mod opening;
mod starter;
mod tariffs;
mod text;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::json;

pub use tariffs::node_line;
pub use text::key;

use super::slurm::{Conf, LiveCluster};
use super::{Answer, CommandResult, GlobalOptions, Refused, output};
use crate::calendar::Calendar;
use crate::input::file_name;
use crate::job::counted;
use draft::Draft;
use starter::Starter;

#[derive(clap::Args)]
pub struct Args {
    /// Print the policy, and write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct NewFile {
    file: PathBuf,
    text: String,
}

impl NewFile {
    /// It is named `STEM.csv`, or `STEM-2.csv` and so on if that exists.
    fn sheet(policy: &Path, stem: &str, content: Vec<u8>) -> anyhow::Result<Self> {
        let names = (1..).map(|count| if count == 1 { format!("{stem}.csv") } else { format!("{stem}-{count}.csv") });
        let file = names.map(|name| policy.with_file_name(name)).find(|file| !file.exists()).unwrap_or_default();
        Ok(Self { file, text: String::from_utf8(content)? })
    }

    fn name(&self) -> String {
        file_name(&self.file)
    }
}

/// Writes every file or none.
fn write_all(files: &[&NewFile]) -> anyhow::Result<()> {
    let mut made = Vec::new();
    let result = files.iter().try_for_each(|NewFile { file, text }| {
        let opened = File::create_new(file).inspect(|_| made.push(file));
        opened
            .and_then(|mut opened| opened.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", file.display()))
    });
    for file in made.into_iter().filter(|_| result.is_err()) {
        // The error that matters is the first one.
        let _ = fs::remove_file(file);
    }
    result
}

/// A draft must not add to grants that the site has written already, so it then gets a name that is not included.
fn grants_stem(policy: &Path) -> &'static str {
    let folder = std::path::absolute(policy).ok().and_then(|policy| fs::read_dir(policy.parent()?).ok());
    let is_included = |name: &str| name.starts_with("grants") && (name.ends_with(".csv") || name.ends_with(".toml"));
    let mut files = folder.into_iter().flatten().flatten();
    if files.any(|file| is_included(&file.file_name().to_string_lossy())) { "draft-grants" } else { "grants" }
}

fn summary(policy: &Path, live: &LiveCluster, draft: &Draft, [grants, opening]: [Option<&NewFile>; 2]) -> String {
    let mut lines = vec![format!(
        "Wrote {}, in shadow mode, with {} and {}.",
        policy.display(),
        counted(live.partitions.len() as u64, "partition"),
        counted(live.accounting.tree.accounts.len() as u64, "account"),
    )];
    match grants {
        None => lines.push(format!("Put the grants in {}.", policy.with_file_name("grants.csv").display())),
        Some(grants) => {
            let count = counted(draft.grants.len() as u64, "grant");
            lines.push(format!(
                "Wrote {}, with a draft of {count} from GrpTRESMins. Check their dates.",
                grants.file.display()
            ));
        }
    }
    if let Some(opening) = opening {
        lines.push(format!(
            "Wrote {}, with their use so far. It does not count until you enter it.",
            opening.file.display()
        ));
    }
    lines.push("Read the remarks in the policy, then run `bursar doctor`.".into());
    lines.join("\n")
}

pub fn run(options: &GlobalOptions, args: &Args) -> CommandResult {
    options.warn_of_server();
    let path = options.policy_path();
    ensure!(
        args.dry_run || !path.exists(),
        Refused(format!("{} exists, and is left as it is; --dry-run prints a new one", path.display()))
    );
    let live = LiveCluster::query().context("cannot ask Slurm for its partitions and accounts")?;
    let today = Calendar::of_machine().now().day;
    let draft = Draft::new(&live, today);
    let has_grants = !draft.grants.is_empty();
    let grants = has_grants.then(|| NewFile::sheet(&path, grants_stem(&path), draft.grants_sheet()?)).transpose()?;
    let opening =
        opening::sheet(&draft, &live, today)?.map(|sheet| NewFile::sheet(&path, "opening", sheet)).transpose()?;
    let starter = Starter {
        // The command may run without slurm.conf. Slurm's own commands then fetch it from the controller.
        conf: &Conf::read().unwrap_or_default(),
        live: &live,
        draft: &draft,
        grants_file: grants.as_ref().map(NewFile::name),
        opening_file: opening.as_ref().map(NewFile::name),
        today,
    };
    let policy = NewFile { file: path, text: starter.text() };
    if !args.dry_run {
        write_all(&grants.iter().chain(&opening).chain([&policy]).collect::<Vec<&NewFile>>())?;
    }
    if options.json {
        let NewFile { file, text } = policy;
        output::json(
            &json!({"file": file, "dry_run": args.dry_run, "policy": text, "grants": grants, "opening": opening}),
        )?;
    } else if args.dry_run {
        output::text(policy.text.trim_end())?;
        for sheet in grants.iter().chain(&opening) {
            stderr_line!("bursar: init would also write {}; --json shows it", sheet.file.display());
        }
    } else {
        output::text(summary(&policy.file, &live, &draft, [grants.as_ref(), opening.as_ref()]))?;
    }
    Ok(Answer::Yes)
}
