//! Opens the ledger for a command, and warns if it is not the one that the controller had.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{anyhow, bail};

use super::slurm::{Conf, LedgerIdFile, controller_policy_path};
use crate::ledger::{self, LOCK_TIMEOUT, Ledger};
use crate::policy::Policy;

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

/// Returns `None` unless `policy` is the controller's.
fn id_file(policy: &Policy) -> Option<LedgerIdFile> {
    if !is_same_file(&policy.path, &controller_policy_path()) {
        return None;
    }
    Conf::read().ok()?.ledger_id_file()
}

pub fn open_ledger(policy: &Policy, if_missing: IfMissing) -> anyhow::Result<Ledger> {
    let (name, id_file) = (policy.ledger.display(), id_file(policy));
    let opened = match if_missing {
        IfMissing::Create => Ledger::open_or_create(&policy.ledger, LOCK_TIMEOUT),
        _ => Ledger::open(&policy.ledger, LOCK_TIMEOUT),
    };
    let ledger = match opened {
        Err(ledger::Error::Missing) if if_missing == IfMissing::TakeAsEmpty => Ledger::scratch(),
        Err(ledger::Error::Missing) if id_file.is_some() => {
            bail!("the ledger {name} is missing, though the controller had one; run `bursar restore FILE`")
        }
        opened => opened,
    }
    .map_err(|error| ledger_error(policy, error))?;
    // If a new ledger has replaced a lost one, every budget would look unspent.
    if let Some(id_file) = id_file
        && ledger.id().is_ok_and(|id| id != id_file.id)
    {
        stderr_line!(
            "bursar: these are not the controller's books: its ledger is no longer at {name}; run `bursar restore FILE`, \
             or remove {} to go on without it",
            id_file.path.display()
        );
    }
    Ok(ledger)
}

pub fn ledger_error(policy: &Policy, error: ledger::Error) -> anyhow::Error {
    anyhow!("cannot use the ledger {}: {error}", policy.ledger.display())
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    match (std::fs::metadata(one), std::fs::metadata(other)) {
        (Ok(one), Ok(other)) => one.dev() == other.dev() && one.ino() == other.ino(),
        _ => false,
    }
}
