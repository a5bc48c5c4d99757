//! The options that every subcommand takes, and the policy and ledger that they lead to.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use nix::unistd::{Uid, User};

use super::Refused;
use crate::ledger::{self, Ledger, PATIENCE, Signature};
use crate::policy::{Policy, Problems};
use crate::reports::{self, Records, Report};

#[derive(clap::Args)]
pub struct Setting {
    /// The policy [default: bursar.toml beside slurm.conf]
    #[arg(long, global = true, env = "BURSAR_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// What a command does when there is no ledger.
#[derive(Clone, Copy, PartialEq)]
pub enum IfMissing {
    Fail,
    TakeAsEmpty,
    Create,
}

impl IfMissing {
    pub fn for_writing(dry_run: bool) -> Self {
        if dry_run { Self::TakeAsEmpty } else { Self::Create }
    }
}

/// Where Slurm's commands would look for it.
pub fn slurm_conf() -> PathBuf {
    const PLACES: [&str; 3] = ["/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"];
    env::var_os("SLURM_CONF").map_or_else(
        || PLACES.into_iter().find(|place| Path::new(place).exists()).unwrap_or(PLACES[0]).into(),
        PathBuf::from,
    )
}

/// A setting of slurm.conf itself, for when the controller cannot be asked.
pub fn slurm_setting(key: &str) -> Option<String> {
    let text = std::fs::read_to_string(slurm_conf()).ok()?;
    let mut settings = text.lines().filter_map(|line| line.split('#').next()?.split_once('='));
    settings
        .rfind(|(name, _)| name.trim().eq_ignore_ascii_case(key))
        .map(|(_, value)| value.trim().trim_matches('"').into())
}

pub fn load_policy(path: &Path) -> anyhow::Result<Arc<Policy>> {
    // A file that is not there is no verdict on a policy.
    std::fs::metadata(path).with_context(|| {
        format!("cannot read the policy {}; name it with --policy or BURSAR_POLICY", path.display())
    })?;
    Ok(Arc::new(Policy::load(path)?))
}

pub fn open_ledger(policy: &Policy, if_missing: IfMissing) -> anyhow::Result<Ledger> {
    let opened = match if_missing {
        IfMissing::Create => Ledger::open_or_create(&policy.ledger, PATIENCE),
        _ => Ledger::open(&policy.ledger, PATIENCE),
    };
    match opened {
        Err(ledger::Error::Missing) if if_missing == IfMissing::TakeAsEmpty => Ledger::scratch(),
        opened => opened,
    }
    .map_err(|error| ledger_error(policy, error))
}

pub fn ledger_error(policy: &Policy, error: ledger::Error) -> anyhow::Error {
    anyhow!("cannot use the ledger {}: {error}", policy.ledger.display())
}

pub fn report_error(policy: &Policy, error: reports::Error) -> anyhow::Error {
    match error {
        reports::Error::Ledger(error) => ledger_error(policy, error),
        reports::Error::Unknown(cause) => Refused(cause).into(),
        reports::Error::Query(cause) => anyhow!(cause),
    }
}

pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name)
}

/// Behind sudo, root acts for somebody.
pub fn signature(policy: &Policy, reason: &str) -> anyhow::Result<Signature> {
    const LONGEST_REASON: usize = 1000;
    anyhow::ensure!(
        (1..=LONGEST_REASON).contains(&reason.trim().chars().count()),
        "a reason has 1 to {LONGEST_REASON} characters"
    );
    let by =
        env::var("SUDO_USER").ok().filter(|_| Uid::current().is_root()).unwrap_or_else(|| user_name(Uid::current()));
    Ok(Signature { by, at: policy.calendar.now().time, reason: reason.trim().into() })
}

impl Setting {
    pub fn policy_path(&self) -> PathBuf {
        self.policy.clone().unwrap_or_else(|| slurm_conf().with_file_name("bursar.toml"))
    }

    pub fn policy(&self) -> anyhow::Result<Arc<Policy>> {
        load_policy(&self.policy_path())
    }

    /// The policy file or, while that has a mistake, the controller's copy of the last good one, with a note that says so.
    pub fn policy_in_force(&self) -> anyhow::Result<(Arc<Policy>, Option<String>)> {
        self.policy().map(|policy| (policy, None)).or_else(|error| {
            let folder = slurm_setting("StateSaveLocation");
            let Some(policy) = folder.and_then(|folder| Policy::saved(&self.policy_path(), Path::new(&folder))) else {
                return Err(error);
            };
            let first =
                error.downcast_ref::<Problems>().map_or(error.to_string(), |problems| problems.0[0].to_string());
            Ok((Arc::new(policy), Some(format!("{first}; using the last good policy, as the controller does"))))
        })
    }

    /// Makes a report, and lets go of the ledger before anything is printed.
    pub fn report<T>(
        &self,
        if_missing: IfMissing,
        make: impl FnOnce(Records<'_>) -> Result<Report<T>, reports::Error>,
    ) -> anyhow::Result<Report<T>> {
        let (policy, bad_edit) = self.policy_in_force()?;
        let ledger = open_ledger(&policy, if_missing)?;
        let mut report =
            make(Records { policy: &policy, ledger: &ledger }).map_err(|error| report_error(&policy, error))?;
        report.notes.extend(bad_edit);
        if ledger.path() != policy.ledger {
            report
                .notes
                .push(format!("there is no ledger at {}, so the books are taken as empty", policy.ledger.display()));
        }
        report.notes.iter().for_each(|note| eprintln!("bursar: {note}"));
        Ok(report)
    }
}
