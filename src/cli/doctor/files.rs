//! Checks that the policy and the ledger are where each controller expects them, and that the controller writes.

use nix::sys::statfs::{self, FsType};

use super::permissions::nearest_existing;
use super::settings::ROLES;
use super::{Findings, Installation};
use crate::cli::slurm::{Conf, controller_policy_path};
use crate::ledger;
use crate::ledger::backup::Archive;
use crate::policy::Policy;

/// Checks that a backup controller can reach the ledger. The state folder counts as shared on any file system, because
/// the backup could not take over without it.
fn failover(conf: &Conf, policy: &Policy, found: &mut Findings) {
    const ZFS: FsType = FsType(0x2fc1_2fc1);
    use statfs::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC};
    let local = [BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC, ZFS];
    let place = nearest_existing(&policy.ledger);
    let is_local = statfs::statfs(&place).is_ok_and(|system| local.contains(&system.filesystem_type()));
    if is_local && !conf.state_folder().canonicalize().is_ok_and(|shared| place.starts_with(shared)) {
        found.problem(
            "failover",
            format!(
                "the backup controller cannot see the ledger {}, which is on a local disk",
                policy.ledger.display()
            ),
            format!(
                "move it to shared storage, such as {}, and set `path` under [ledger] in the policy",
                conf.state_folder().join("bursar/ledger.db").display()
            ),
        );
    }
}

fn check_ledger(Installation { conf, live, .. }: Installation<'_>, policy: &Policy, found: &mut Findings) {
    let name = policy.ledger.display();
    let contents = match (Archive::open(&policy.ledger).and_then(|ledger| ledger.contents()), conf.ledger_id_file()) {
        (Err(ledger::Error::Missing), None) => None,
        (Err(ledger::Error::Missing), Some(id_file)) => {
            let fix =
                format!("run `bursar restore FILE`, or remove {} to start with empty books", id_file.path.display());
            return found.problem("ledger", format!("the controller had a ledger, and {name} is missing"), fix);
        }
        (Err(error), _) => {
            let fix = match error {
                ledger::Error::Damaged => "run `bursar restore FILE`",
                ledger::Error::Newer(_) => "install that release again, or move the ledger away and restore a backup",
                _ => "run this as root, while no import runs",
            };
            return found.problem("ledger", format!("cannot use the ledger {name}: {error}"), fix);
        }
        (Ok(contents), Some(id_file)) if contents.id != id_file.id => {
            let fix = format!("put the right one back, or remove {} to go on with this one", id_file.path.display());
            return found.problem("ledger", format!("{name} is not the ledger that the controller had"), fix);
        }
        (Ok(contents), _) => Some(contents),
    };
    if !live.is_some_and(|live| ROLES.iter().any(|role| role.is_set(&live.conf))) {
        return;
    }
    let (ours, now) = (env!("CARGO_PKG_VERSION"), policy.calendar.now().time);
    match contents.and_then(|contents| contents.controller).filter(|status| !status.is_stale(now)) {
        None => found.problem(
            "silent",
            format!("the controller has loaded bursar, but has not lately written to {name}"),
            "look for `bursar:` in slurmctld's log",
        ),
        Some(status) if status.bursar_release != ours => {
            let finding = format!("the controller runs bursar {}, and this is {ours}", status.bursar_release);
            found.note("restart", finding, "restart slurmctld");
        }
        Some(_) => {}
    }
}

pub fn check(installation: Installation<'_>, found: &mut Findings) {
    let Some(policy) = installation.policy else { return };
    let expected = controller_policy_path();
    if !expected.exists() {
        let finding = format!("the controller reads {}, and there is no such file", expected.display());
        found.problem("policy", finding, format!("move {} there", policy.path.display()));
    }

    if installation.conf.has_backup_controller() {
        failover(installation.conf, policy, found);
    }
    check_ledger(installation, policy, found);
}
