//! The settings of slurm.conf, as written or as a controller runs with them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};

use crate::input::read_text;

const DEEPEST_INCLUDE: usize = 16;

/// Finds slurm.conf where Slurm's commands would look for it.
pub fn slurm_conf() -> PathBuf {
    env::var_os("SLURM_CONF").map_or_else(usual_slurm_conf, PathBuf::from)
}

/// Finds slurm.conf for a process that has no `SLURM_CONF`.
pub fn usual_slurm_conf() -> PathBuf {
    const PLACES: [&str; 3] = ["/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"];
    PLACES.into_iter().find(|place| Path::new(place).exists()).unwrap_or(PLACES[0]).into()
}

pub fn controller_policy_path() -> PathBuf {
    slurm_conf().with_file_name("bursar.toml")
}

/// Returns the MUNGE socket that slurm.conf names. `None` means MUNGE's default.
pub fn slurm_munge_socket() -> Option<PathBuf> {
    let conf = Conf::read().ok()?;
    let mut options = conf.list("AuthInfo").into_iter();
    options
        .find_map(|option| option.strip_prefix("socket=").or(option.starts_with('/').then_some(option)))
        .map(PathBuf::from)
}

/// The file in the state folder in which the controller has written the id of its ledger.
pub struct LedgerIdFile {
    pub path: PathBuf,
    pub id: String,
}

/// Keys match in any letter case. If a key is repeated, its last value counts.
#[derive(Default)]
pub struct Conf(Vec<(String, String)>);

impl Conf {
    /// Reads the file, which has the settings that the controller will use after its next start.
    pub fn read() -> anyhow::Result<Self> {
        Self::at(&slurm_conf())
    }

    pub fn at(path: &Path) -> anyhow::Result<Self> {
        let mut conf = Self::default();
        conf.include(path, &path.with_file_name(""), 0).map(|()| conf)
    }

    /// Reads the output of `scontrol show config`.
    pub(super) fn shown(text: &str) -> Self {
        let settings = text.lines().filter_map(|line| line.split_once(" = "));
        Self(settings.map(|(key, value)| (key.trim().into(), value.trim().replace("(null)", ""))).collect())
    }

    /// Slurm looks for each included file in the `folder` of slurm.conf, even if the file that names it lies elsewhere.
    fn include(&mut self, path: &Path, folder: &Path, depth: usize) -> anyhow::Result<()> {
        ensure!(depth <= DEEPEST_INCLUDE, "{} is included more than {DEEPEST_INCLUDE} deep", path.display());
        let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        let bare: Vec<&str> = text.lines().map(|line| line.split('#').next().unwrap_or("").trim_end()).collect();
        for line in bare.join("\n").replace("\\\n", "").lines() {
            match line.trim().split_once(char::is_whitespace) {
                Some((word, name)) if word.eq_ignore_ascii_case("include") => {
                    let name = name.trim().replace("%c", &self.get("ClusterName").unwrap_or("").to_lowercase());
                    let file = folder.join(name);
                    let matches: Vec<PathBuf> = glob::glob(&file.to_string_lossy())?.flatten().collect();
                    let files = if matches.is_empty() { vec![file] } else { matches };
                    for file in files {
                        self.include(&file, folder, depth + 1)?;
                    }
                }
                _ => {
                    if let Some((key, value)) = line.split_once('=') {
                        self.0.push((key.trim().into(), value.trim().trim_matches('"').into()));
                    }
                }
            }
        }
        Ok(())
    }

    fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last().filter(|value| !value.is_empty())
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect()
    }

    pub fn lists(&self, key: &str, item: &str) -> bool {
        self.list(key).iter().any(|listed| listed.eq_ignore_ascii_case(item))
    }

    pub fn has_backup_controller(&self) -> bool {
        self.all("SlurmctldHost").count() > 1 || self.get("BackupController").is_some()
    }

    pub fn has_accounting(&self) -> bool {
        self.get("AccountingStorageType").is_some_and(|kind| kind.ends_with("slurmdbd"))
    }

    pub fn state_folder(&self) -> &Path {
        Path::new(self.get("StateSaveLocation").unwrap_or("/var/spool"))
    }

    pub fn ledger_id_file(&self) -> Option<LedgerIdFile> {
        let path = self.state_folder().join("bursar.ledger-id");
        let id = fs::read_to_string(&path).ok()?.trim().into();
        Some(LedgerIdFile { path, id })
    }
}
