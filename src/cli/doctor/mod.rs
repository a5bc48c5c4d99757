//! `bursar doctor` finds what is wrong with an installation. It checks slurm.conf as it is on disk, so it can be run
//! before a restart.

mod coverage;
mod credentials;
mod files;
mod free_queues;
mod library;
mod limits;
mod parents;
mod permissions;
mod prices;
mod settings;
mod units;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::policy_file::LoadedPolicy;
use super::slurm::{Conf, LiveCluster};
use super::{CommandResult, GlobalOptions, output};
use crate::input::Problems;
use crate::job::counted;
use crate::policy::{Mode, OnOverspend, Overrides, Policy};

#[derive(clap::Args)]
pub struct Args {}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Problem,
    /// The admin should know of this, but it may be intended.
    Note,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    /// The name of the check, for programs.
    check: &'static str,
    finding: String,
    #[serde(rename = "mend")]
    fix: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn problem(&mut self, check: &'static str, finding: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding { level: Level::Problem, check, finding: finding.into(), fix: fix.into() });
    }

    fn note(&mut self, check: &'static str, finding: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding { level: Level::Note, check, finding: finding.into(), fix: fix.into() });
    }
}

/// What could be read of the installation. A check skips a part that is missing, which is reported separately.
#[derive(Clone, Copy)]
struct Installation<'a> {
    conf: &'a Conf,
    live: Option<&'a LiveCluster>,
    policy: Option<&'a Policy>,
}

/// These settings are off by default, so that an older policy keeps its meaning.
fn suggest_settings(policy: &Policy, found: &mut Findings) {
    if policy.on_overspend == OnOverspend::Allow {
        found.note(
            "on_overspend",
            "a job that starts at a higher cost than its account can pay runs to its full time limit",
            "set on_overspend = \"trim\" at the top of the policy, to cut its limit to what the funds cover",
        );
    }
    if policy.overrides == Overrides::Nobody {
        found.note(
            "overrides",
            "not even root can extend a job, or release a parked one, past its funds",
            "set overrides = \"operators\" at the top of the policy, to let root and Slurm's operators do so",
        );
    }
}

fn policy_file(path: &Path, loaded: &LoadedPolicy, found: &mut Findings) {
    match loaded.as_written() {
        Ok(policy) => {
            if policy.mode == Mode::Shadow {
                found.note(
                    "shadow",
                    "the policy is in shadow mode, so no job is refused or paced",
                    "when `bursar shadow` shows no surprise, set mode = \"enforce\"",
                );
            }
            suggest_settings(&policy, found);
            if let Some(first) = policy.warnings.first() {
                found.note("policy_warning", first.to_string(), "read the warnings of `bursar check`");
            }
        }
        Err(_) if !path.exists() => {
            found.problem("policy", format!("there is no policy at {}", path.display()), "run `bursar init`")
        }
        Err(error) => {
            let first = error.downcast_ref::<Problems>().map_or(format!("{error:#}"), |all| all.0[0].to_string());
            let fix = match loaded.held_back() {
                Some(edit) => format!("bring the grants back, or run `bursar accept {}`", edit.id),
                None => "fix the errors that `bursar check` lists".into(),
            };
            found.problem("policy", first, fix)
        }
    }
}

pub fn run(options: &GlobalOptions, _: &Args) -> CommandResult {
    let conf =
        Conf::read().map_err(|error| anyhow::anyhow!("{error:#}; run this on the controller, or set SLURM_CONF"))?;
    let mut found = Findings::default();
    let loaded = options.load_policy()?;
    policy_file(&options.policy_path(), &loaded, &mut found);
    let policy = loaded.in_force().ok();
    let live = LiveCluster::query().map_err(|error| {
        let finding = format!("partitions, nodes and accounts were not checked: {error:#}");
        found.problem("slurm", finding, "start slurmctld and slurmdbd once the rest is fixed, and run this again")
    });
    // The controller may not run the plugin yet, so the ledger may lack the tree that Slurm has now.
    let policy = match &live {
        Ok(live) => policy.map(|policy| policy.following(&Arc::new(live.accounting.tree.clone()))),
        Err(()) => policy,
    };
    let installation = Installation { conf: &conf, live: live.as_ref().ok(), policy: policy.as_deref() };
    for check in [
        library::check,
        settings::check,
        files::check,
        permissions::check,
        credentials::check,
        units::check,
        coverage::check,
        prices::check,
        free_queues::check,
        parents::check,
        limits::check,
    ] {
        check(installation, &mut found);
    }

    let Findings(mut findings) = found;
    findings.sort_by_key(|finding| finding.level);
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
    if options.json {
        output::json(&json!({"healthy": problems == 0, "findings": findings}))?;
    } else {
        for Finding { level, finding, fix, .. } in &findings {
            output::text(format!("{:>7}: {finding}\n    fix: {fix}\n", output::word(level)))?;
        }
        output::text(if problems == 0 { "No problems.".into() } else { counted(problems as u64, "problem") + "." })?;
    }
    Ok((problems == 0).into())
}
