//! Loads the policy for a command, with the same result as in the controller.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use super::slurm::Conf;
use crate::input::Problems;
use crate::ledger::{LOCK_TIMEOUT, Ledger};
use crate::policy::{Policy, PolicyLoader, folder_is_gone};

pub const CLIENT_CONFIG: &str = "/etc/bursar/client.toml";

/// Without this check, a missing file would count as an invalid policy, and the exit status would be 1 and not 2.
fn check_exists(path: &Path) -> anyhow::Result<()> {
    std::fs::metadata(path).map(drop).with_context(|| {
        format!(
            "cannot read the policy {}; name it with --policy or BURSAR_POLICY, or on a login node name a server in \
             {CLIENT_CONFIG}",
            path.display()
        )
    })
}

/// Loads a policy that is only compared with another, so that the controller's state does not matter.
pub fn load_for_comparison(path: &Path) -> anyhow::Result<Arc<Policy>> {
    check_exists(path)?;
    Ok(Arc::new(Policy::load(path)?))
}

/// What the controller makes of the policy at one path.
pub struct LoadedPolicy(PolicyLoader);

impl LoadedPolicy {
    pub fn new(path: &Path) -> Self {
        let conf = Conf::read().ok();
        let mut loader = PolicyLoader::for_follower(path.into(), conf.as_ref().map(Conf::state_folder));
        loader.poll(true);
        Self(loader)
    }

    /// Fails unless the controller would accept the files as they are now.
    pub fn as_written(&self) -> anyhow::Result<Arc<Policy>> {
        check_exists(self.0.path())?;
        match (self.0.policy(), self.0.errors()) {
            (Some(policy), []) => {
                check_missing_folders(policy)?;
                Ok(policy.clone())
            }
            (_, errors) => Err(Problems(errors.to_vec()).into()),
        }
    }

    /// While the files have an error, this is the controller's copy of the last good policy.
    pub fn in_force(&self) -> anyhow::Result<Arc<Policy>> {
        match (self.0.policy(), self.0.errors()) {
            (Some(policy), [_, ..]) => Ok(policy.clone()),
            _ => self.as_written(),
        }
    }

    /// Says why the policy in force is not the one in the files, if it is not.
    pub fn note(&self) -> Option<String> {
        self.0.errors().first().map(|first| format!("{first}; using the last good policy, as the controller does"))
    }

    pub fn into_loader(self) -> PolicyLoader {
        self.0
    }
}

/// A user who may not read the controller's state folder cannot see whether a missing folder ever had files. The
/// controller's status in the ledger says whether it has rejected the policy for that reason.
fn check_missing_folders(policy: &Policy) -> Result<(), Problems> {
    if policy.missing_folders.is_empty() {
        return Ok(());
    }
    let status = Ledger::open(&policy.ledger, LOCK_TIMEOUT).and_then(|ledger| ledger.controller_status());
    let Ok(Some(status)) = status else { return Ok(()) };
    let errors = policy.missing_folders.iter().map(|folder| folder_is_gone(folder));
    Problems::unless_empty(errors.filter(|error| status.policy_problems.contains(&error.to_string())).collect())
}
