//! Whether each controller can read the policy and keep the ledger, and who else can.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{self, FsType};
use nix::unistd::{Gid, User, getgrouplist};

use super::settings::ROLES;
use super::{Findings, Installation};
use crate::cli::slurm::{Conf, controller_policy_path};
use crate::ledger;
use crate::ledger::backup::Archive;
use crate::policy::{Policy, Sources};
use crate::secret;

const READ: u32 = 0o4;
const WRITE: u32 = 0o2;
const ENTER: u32 = 0o1;

/// The user that slurmctld runs as.
struct SlurmUser {
    user: User,
    groups: Vec<Gid>,
}

impl SlurmUser {
    fn of(conf: &Conf) -> Option<Self> {
        let user = User::from_name(conf.get("SlurmUser").unwrap_or("root")).ok()??;
        let groups = getgrouplist(&CString::new(user.name.clone()).ok()?, user.gid).ok()?;
        Some(Self { user, groups })
    }

    /// By the file's mode alone. What does not exist is in nobody's way.
    fn may(&self, wanted: u32, path: &Path) -> bool {
        let Ok(file) = fs::metadata(path) else { return true };
        let shift = match file.uid() == self.user.uid.as_raw() {
            true => 6,
            false if self.groups.contains(&Gid::from_raw(file.gid())) => 3,
            false => 0,
        };
        self.user.uid.is_root() || (file.mode() >> shift) & wanted == wanted
    }

    /// The file itself, or a folder on the way to it.
    fn obstacle<'a>(&self, wanted: u32, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().skip(1).find(|folder| !self.may(ENTER, folder)).or((!self.may(wanted, path)).then_some(path))
    }
}

fn nearest_existing(path: &Path) -> PathBuf {
    path.ancestors().find_map(|above| above.canonicalize().ok()).unwrap_or_default()
}

fn ownership(policy: &Policy, slurm: &SlurmUser, found: &mut Findings) {
    let (name, ledger) = (&slurm.user.name, policy.ledger.canonicalize().unwrap_or(policy.ledger.clone()));
    let folder = ledger.parent().unwrap_or(&ledger);
    let existing = nearest_existing(folder);
    // SQLite makes its journal beside the ledger.
    if let Some(closed) = slurm.obstacle(WRITE | ENTER, &existing).or(slurm.obstacle(READ | WRITE, &ledger)) {
        let fix = match closed {
            _ if closed == ledger => format!("chown {name}: {0} && chmod u+rw {0}", ledger.display()),
            _ if closed == existing => format!("install -d -o {name} -m 755 {}", folder.display()),
            _ => format!("chmod o+x {}", closed.display()),
        };
        found.problem(
            "ledger_owner",
            format!(
                "slurmctld runs as {name}, who cannot write the ledger {} for the owner or mode of {}",
                ledger.display(),
                closed.display()
            ),
            format!("run `{fix}`"),
        );
    }
    let mut sources = Sources::default();
    let _ = Policy::read(&policy.path, &mut sources);
    for path in sources.paths() {
        if let Some(closed) = slurm.obstacle(READ, path) {
            found.problem(
                "policy_owner",
                format!("slurmctld runs as {name}, who cannot read {}", path.display()),
                format!("run `chmod o+rX {}`", closed.display()),
            );
        }
    }
    let is_open = |path: &&Path| fs::metadata(path).is_ok_and(|file| file.mode() & WRITE != 0);
    for open in sources.paths().chain([&*ledger, folder]).filter(is_open) {
        found.problem(
            "open_to_all",
            format!("every user may write to {}, and so change the books", open.display()),
            format!("run `chmod o-w {}`", open.display()),
        );
    }
}

fn is_public(path: &Path) -> bool {
    let allows = |wanted: u32, path: &Path| fs::metadata(path).is_ok_and(|file| file.mode() & wanted != 0);
    path.canonicalize()
        .is_ok_and(|path| allows(READ, &path) && path.ancestors().skip(1).all(|above| allows(ENTER, above)))
}

fn privacy(policy: &Policy, found: &mut Findings) {
    if is_public(&policy.ledger) {
        found.note(
            "public_ledger",
            format!("every user of this machine can read {}, and so every project's jobs", policy.ledger.display()),
            format!("if users log in here, run `chmod o= {}` and let them ask the server", policy.ledger.display()),
        );
    }
    let password = policy.services.sharing.iter().flat_map(|sharing| &sharing.password_file);
    for path in policy.services.server.secret_files().chain(password) {
        match secret::read(path) {
            Err(error) => {
                found.problem("secret", format!("{error:#}"), "put the secret there, for the server's user alone")
            }
            Ok(_) if is_public(path) => found.problem(
                "secret",
                format!("every user of this machine can read {}", path.display()),
                format!("run `chmod o= {}`, and change the secret", path.display()),
            ),
            Ok(_) => {}
        }
    }
}

/// The state folder is shared by whatever means, or the backup could not take over at all.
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

fn books(Installation { conf, live, .. }: Installation<'_>, policy: &Policy, found: &mut Findings) {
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
    if let Some(slurm) = SlurmUser::of(installation.conf) {
        ownership(policy, &slurm, found);
    }
    if installation.conf.has_backup_controller() {
        failover(installation.conf, policy, found);
    }
    privacy(policy, found);
    books(installation, policy, found);
}
