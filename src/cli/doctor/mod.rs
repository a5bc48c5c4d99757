//! What is wrong with an installation. It judges slurm.conf as it stands, so it can be asked before a restart.

mod coverage;
mod files;
mod library;
mod settings;

use serde::Serialize;
use serde_json::json;

use super::slurm::{Conf, Survey};
use super::{Outcome, Setting, output};
use crate::job::counted;
use crate::policy::{Mode, Policy, Problems};

#[derive(clap::Args)]
pub struct Args {}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Problem,
    /// Worth knowing, and perhaps meant.
    Note,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    /// The name of the check, for programs.
    check: &'static str,
    finding: String,
    mend: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn problem(&mut self, check: &'static str, finding: impl Into<String>, mend: impl Into<String>) {
        self.0.push(Finding { level: Level::Problem, check, finding: finding.into(), mend: mend.into() });
    }

    fn note(&mut self, check: &'static str, finding: impl Into<String>, mend: impl Into<String>) {
        self.0.push(Finding { level: Level::Note, check, finding: finding.into(), mend: mend.into() });
    }
}

/// What could be learnt of the installation. A check passes over what it lacks, which is a finding of its own.
#[derive(Clone, Copy)]
struct Site<'a> {
    conf: &'a Conf,
    survey: Option<&'a Survey>,
    policy: Option<&'a Policy>,
}

fn policy_file(setting: &Setting, found: &mut Findings) {
    let path = setting.policy_path();
    match setting.policy() {
        Ok(policy) => {
            if policy.mode == Mode::Shadow {
                found.note(
                    "shadow",
                    "the policy is in shadow mode, so no job is refused or paced",
                    "when `bursar shadow` shows no surprise, set mode = \"enforce\"",
                );
            }
            if let Some(first) = policy.doubts.first() {
                found.note("policy_warning", first.to_string(), "read the warnings of `bursar check`");
            }
        }
        Err(_) if !path.exists() => {
            found.problem("policy", format!("there is no policy at {}", path.display()), "run `bursar init`")
        }
        Err(error) => {
            let first = error.downcast_ref::<Problems>().map_or(format!("{error:#}"), |all| all.0[0].to_string());
            found.problem("policy", first, "mend the mistakes that `bursar check` lists")
        }
    }
}

pub fn run(setting: &Setting, _: &Args) -> Outcome {
    let conf =
        Conf::read().map_err(|error| anyhow::anyhow!("{error:#}; run this on the controller, or set SLURM_CONF"))?;
    let mut found = Findings::default();
    policy_file(setting, &mut found);
    let policy = setting.policy_in_force().ok().map(|(policy, _)| policy);
    let survey = Survey::take().map_err(|error| {
        let finding = format!("partitions, nodes and accounts were not checked: {error:#}");
        found.problem("slurm", finding, "start slurmctld and slurmdbd once the rest is mended, and run this again")
    });
    let site = Site { conf: &conf, survey: survey.as_ref().ok(), policy: policy.as_deref() };
    for check in [library::check, settings::check, files::check, coverage::check] {
        check(site, &mut found);
    }

    let Findings(mut findings) = found;
    findings.sort_by_key(|finding| finding.level);
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
    if setting.json {
        output::json(&json!({"healthy": problems == 0, "findings": findings}))?;
    } else {
        for Finding { level, finding, mend, .. } in &findings {
            output::text(format!("{:>7}: {finding}\n   mend: {mend}\n", output::word(level)))?;
        }
        output::text(if problems == 0 { "No problems.".into() } else { counted(problems as u64, "problem") + "." })?;
    }
    Ok((problems == 0).into())
}
