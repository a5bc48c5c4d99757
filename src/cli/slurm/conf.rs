//! The settings of slurm.conf, as written or as a controller runs with them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::cli::setting::slurm_conf;
use crate::policy::Sources;

const DEEPEST_INCLUDE: usize = 16;

/// Keys match in any letter case, and the last of a repeated one counts.
#[derive(Default)]
pub struct Conf(Vec<(String, String)>);

impl Conf {
    /// The file, which is what the controller will have after its next start.
    pub fn read() -> anyhow::Result<Self> {
        let mut conf = Self::default();
        conf.include(&slurm_conf(), 0).map(|()| conf)
    }

    /// From `scontrol show config`.
    pub(super) fn shown(text: &str) -> Self {
        let settings = text.lines().filter_map(|line| line.split_once(" = "));
        Self(settings.map(|(key, value)| (key.trim().into(), value.trim().replace("(null)", ""))).collect())
    }

    fn include(&mut self, path: &Path, depth: usize) -> anyhow::Result<()> {
        ensure!(depth <= DEEPEST_INCLUDE, "{} is included more than {DEEPEST_INCLUDE} deep", path.display());
        let text = Sources::default().text(path).with_context(|| format!("cannot read {}", path.display()))?;
        let bare: Vec<&str> = text.lines().map(|line| line.split('#').next().unwrap_or("").trim_end()).collect();
        for line in bare.join("\n").replace("\\\n", "").lines() {
            match line.trim().split_once(char::is_whitespace) {
                Some((word, name)) if word.eq_ignore_ascii_case("include") => {
                    let name = name.trim().replace("%c", &self.get("ClusterName").unwrap_or("").to_lowercase());
                    let file = path.with_file_name("").join(name);
                    let matches: Vec<PathBuf> = glob::glob(&file.to_string_lossy())?.flatten().collect();
                    let files = if matches.is_empty() { vec![file] } else { matches };
                    files.iter().try_for_each(|file| self.include(file, depth + 1))?;
                }
                _ => self.0.extend(
                    line.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().trim_matches('"').into())),
                ),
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

    /// The file in which a controller has noted the id of its ledger, and that id.
    pub fn stamp(&self) -> Option<(PathBuf, String)> {
        let path = self.state_folder().join("bursar.ledger-id");
        fs::read_to_string(&path).ok().map(|id| (path, id.trim().into()))
    }

    /// The one of Slurm's own factors that can add the most to a priority, with that most.
    pub fn heaviest_factor(&self, survey: Option<&super::Survey>) -> (&'static str, u64) {
        // Such a flag has the weight multiply the factor as it was set, rather than a fraction.
        let raw = |flag, of: fn(&super::Survey) -> u64| {
            let is_raw = self.lists("PriorityFlags", flag) || self.lists("PriorityFlags", "NO_NORMAL_ALL");
            survey.filter(|_| is_raw).map_or(1, of)
        };
        let factors = [
            ("PriorityWeightAge", 1),
            ("PriorityWeightAssoc", raw("NO_NORMAL_ASSOC", |survey| survey.top_association_priority)),
            ("PriorityWeightFairshare", 1),
            ("PriorityWeightJobSize", 1),
            ("PriorityWeightPartition", raw("NO_NORMAL_PART", |survey| survey.top_partition_priority)),
            ("PriorityWeightQOS", raw("NO_NORMAL_QOS", |survey| survey.top_qos_priority)),
            ("PriorityWeightTRES", 1),
        ];
        let weight = |key| {
            self.list(key)
                .iter()
                .filter_map(|part| part.rsplit('=').next()?.parse::<u32>().ok())
                .map(u64::from)
                .sum::<u64>()
        };
        let reach = factors.map(|(key, top)| (key, weight(key).saturating_mul(top)));
        reach.into_iter().max_by_key(|(_, reach)| *reach).unwrap_or_default()
    }
}
