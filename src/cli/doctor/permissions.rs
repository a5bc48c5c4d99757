//! Checks that the controller can read the policy and write the ledger, and that other users cannot do too much.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{Gid, User, getgrouplist};

use super::{Findings, Installation};
use crate::cli::slurm::Conf;
use crate::input::real_path;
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

    /// Only the file's mode is checked. A file that does not exist counts as allowed.
    fn may(&self, wanted: u32, path: &Path) -> bool {
        let Ok(file) = fs::metadata(path) else { return true };
        let shift = if file.uid() == self.user.uid.as_raw() {
            6
        } else if self.groups.contains(&Gid::from_raw(file.gid())) {
            3
        } else {
            0
        };
        self.user.uid.is_root() || (file.mode() >> shift) & wanted == wanted
    }

    /// Finds what denies the access: the file itself, or a folder on the way to it.
    fn obstacle<'a>(&self, wanted: u32, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().skip(1).find(|folder| !self.may(ENTER, folder)).or((!self.may(wanted, path)).then_some(path))
    }
}

pub fn nearest_existing(path: &Path) -> PathBuf {
    path.ancestors().find_map(|above| above.canonicalize().ok()).unwrap_or_default()
}

fn ownership(policy: &Policy, slurm: &SlurmUser, found: &mut Findings) {
    let (name, ledger) = (&slurm.user.name, real_path(&policy.ledger));
    let folder = ledger.parent().unwrap_or(&ledger);
    let existing = nearest_existing(folder);
    // The folder must be writable too, because SQLite makes its journal beside the ledger.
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
    let text_files = policy.services.server.secret_files().chain(password);
    for error in text_files.clone().filter_map(|path| secret::read(path).err()) {
        found.problem("secret", format!("{error:#}"), "put the secret there, for the server's user alone");
    }
    // The check of credentials reads Slurm's key, which is not a text.
    for path in text_files.chain(&policy.services.server.jwt_key_file).filter(|path| is_public(path)) {
        found.problem(
            "secret",
            format!("every user of this machine can read {}", path.display()),
            format!("run `chmod o= {}`, and change the secret", path.display()),
        );
    }
}

pub fn check(installation: Installation<'_>, found: &mut Findings) {
    let Some(policy) = installation.policy else { return };
    if let Some(slurm) = SlurmUser::of(installation.conf) {
        ownership(policy, &slurm, found);
    }
    privacy(policy, found);
}
