//! Checks that the systemd units find Slurm and can write the ledger. They have none of the admin's environment.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::permissions::nearest_existing;
use super::{Findings, Installation};
use crate::cli::ledger_file::is_same_file;
use crate::cli::slurm::{ask, slurm_conf, usual_slurm_conf};
use crate::input::{listed, real_path};

/// Each service comes with the unit that an admin enables for it.
const SERVICES: [(&str, &str); 3] = [
    ("bursar-reconcile.service", "bursar-reconcile.timer"),
    ("bursar-notify.service", "bursar-notify.timer"),
    ("bursar-server.service", "bursar-server.service"),
];
const SYSTEMD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin";
/// `ProtectSystem=full` makes these read-only.
const PROTECTED: [&str; 4] = ["/usr", "/boot", "/efi", "/etc"];
/// systemd applies the files of this folder to each service whose name begins with `bursar-`.
const SITE_FILE: &str = "/etc/systemd/system/bursar-.service.d/site.conf";

/// The output of `systemctl show`.
struct Unit(String);

impl Unit {
    /// `None` means that there is no systemd, or that it lacks the unit.
    fn named(name: &str) -> Option<Self> {
        Some(Self(ask("systemctl", &["show", name]).ok()?)).filter(|unit| unit.get("LoadState") == "loaded")
    }

    fn get(&self, property: &str) -> &str {
        self.0.lines().find_map(|line| line.strip_prefix(property)?.strip_prefix('=')).unwrap_or("")
    }

    fn words(&self, property: &str) -> Vec<String> {
        shlex::split(self.get(property)).unwrap_or_default()
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.words("Environment").iter().find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.into()))
    }

    fn can_write(&self, folder: &Path) -> bool {
        let is_opened = |opened: &String| {
            Path::new(opened.trim_start_matches(['-', '+'])).canonicalize().is_ok_and(|top| folder.starts_with(top))
        };
        self.get("ProtectSystem") != "full"
            || !PROTECTED.iter().any(|top| folder.starts_with(top))
            || self.words("ReadWritePaths").iter().any(is_opened)
    }
}

/// Something that a service cannot do, and the line that lets it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lack {
    cause: String,
    setting: String,
}

fn folder_of_sacct(path: impl AsRef<OsStr>) -> Option<PathBuf> {
    env::split_paths(&path).find(|folder| folder.join("sacct").exists())
}

fn lacks(service: &Unit, Installation { conf, policy, .. }: Installation<'_>) -> Vec<Lack> {
    let mut lacks = Vec::new();
    // systemd does not show what such files hold.
    if service.get("EnvironmentFiles").is_empty() {
        if folder_of_sacct(service.variable("PATH").unwrap_or(SYSTEMD_PATH.into())).is_none()
            && let Some(folder) = env::var_os("PATH").and_then(folder_of_sacct)
        {
            let setting = format!("Environment=PATH={}:{SYSTEMD_PATH}", folder.display());
            lacks.push(Lack { cause: "do not find Slurm's commands".into(), setting });
        }
        let ours = std::path::absolute(slurm_conf()).unwrap_or_default();
        if !is_same_file(&ours, &service.variable("SLURM_CONF").map_or_else(usual_slurm_conf, PathBuf::from)) {
            let setting = format!("Environment=SLURM_CONF={}", ours.display());
            lacks.push(Lack { cause: format!("do not read {}", ours.display()), setting });
        }
    }
    if let Some(policy) = policy {
        let ledger = real_path(&policy.ledger);
        let folder = ledger.parent().unwrap_or(&ledger);
        if !service.can_write(&nearest_existing(folder)) {
            let setting = format!("ReadWritePaths={}", folder.display());
            lacks.push(Lack { cause: format!("cannot write in {}", folder.display()), setting });
        }
    }
    // A site that has chosen another user than the packaged one has done so on purpose.
    let slurm_user = conf.get("SlurmUser").unwrap_or("root");
    if service.get("User") == "slurm" && slurm_user != "slurm" {
        lacks.push(Lack { cause: format!("do not run as {slurm_user}"), setting: format!("User={slurm_user}") });
    }
    lacks
}

pub fn check(installation: Installation<'_>, found: &mut Findings) {
    let (mut all, mut is_in_use) = (BTreeSet::new(), false);
    for (service, starter) in SERVICES {
        let Some(service) = Unit::named(service) else { continue };
        let own = lacks(&service, installation);
        is_in_use |= !own.is_empty() && Unit::named(starter).is_some_and(|unit| unit.get("UnitFileState") == "enabled");
        all.extend(own);
    }
    if all.is_empty() {
        return;
    }
    let finding = format!("bursar's systemd units {}", listed(all.iter().map(|lack| &lack.cause)));
    let settings = listed(all.iter().map(|lack| format!("`{}`", lack.setting)));
    let fix = format!("put {settings} under [Service] in {SITE_FILE}, and run `systemctl daemon-reload`");
    if is_in_use { found.problem("units", finding, fix) } else { found.note("units", finding, fix) }
}
