//! Keeps the last good policy in force, across edits and restarts.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::NOTABLE;
use crate::policy::{Place, Policy, Problem, Problems, SAVED_COPY, Sources, Stamps};

pub struct PolicyWatch {
    pub path: PathBuf,
    state_folder: PathBuf,
    pub policy: Option<Arc<Policy>>,
    /// What is wrong with the files as they stand.
    pub problems: Vec<String>,
    /// As they were when last read, and when last looked at.
    read: Option<Stamps>,
    seen: Stamps,
    unsaved: Option<Sources>,
}

/// A crash leaves the old file or the new one, never a part.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    fs::write(&draft, content)?;
    fs::File::open(&draft)?.sync_all()?;
    fs::rename(draft, path)
}

impl PolicyWatch {
    pub fn new(path: PathBuf, state_folder: &Path) -> Self {
        Self {
            path,
            state_folder: state_folder.into(),
            policy: None,
            problems: Vec::new(),
            read: None,
            seen: Stamps::default(),
            unsaved: None,
        }
    }

    /// Says whether a new policy is in force. Unless `at_once`, files must rest for a round, since one may be half written.
    pub fn poll(&mut self, at_once: bool) -> bool {
        if let Some(read) = &self.read {
            let now = read.renewed();
            let has_rested = std::mem::replace(&mut self.seen, now) == self.seen;
            if self.seen == *read || !(has_rested || at_once) {
                return false;
            }
        }
        let mut sources = Sources::default();
        let result =
            Policy::read(&self.path, &mut sources).and_then(|policy| self.check_folders(&sources).map(|()| policy));
        self.read = Some(sources.stamps().clone());
        match result {
            Ok(policy) => {
                policy.doubts.iter().for_each(|doubt| log::warn!(target: NOTABLE, "{doubt}"));
                (self.policy, self.unsaved) = (Some(Arc::new(policy)), Some(sources));
                self.problems.clear();
                true
            }
            Err(problems) => {
                let restored = self.policy.is_none() && self.restore();
                self.complain(&problems);
                restored
            }
        }
    }

    /// A folder that had files and is gone, as with a mount that failed, must not pass for grants withdrawn.
    fn check_folders(&self, sources: &Sources) -> Result<(), Problems> {
        let had_files = |folder: &&PathBuf| {
            Sources::saved(&self.state_folder).is_some_and(|saved| saved.paths().any(|file| file.starts_with(folder)))
        };
        let gone = |folder: &PathBuf| {
            Problem::new(Place::line(folder, 0), "this folder is gone; if that is meant, take it out of `include`")
        };
        sources.missing_folders.iter().find(had_files).map_or(Ok(()), |folder| Err(gone(folder).into()))
    }

    fn restore(&mut self) -> bool {
        self.policy = Policy::saved(&self.path, &self.state_folder).map(Arc::new);
        self.policy.is_some()
    }

    fn complain(&mut self, problems: &Problems) {
        let lines: Vec<String> = problems.0.iter().map(ToString::to_string).collect();
        if lines != self.problems {
            let others = if lines.len() > 1 {
                format!(" (and {} more: see `bursar check`)", lines.len() - 1)
            } else {
                String::new()
            };
            let effect = if self.policy.is_some() {
                "the last good policy stays in force"
            } else {
                "every job is refused until there is a good policy"
            };
            log::error!("{}{others}; {effect}", lines[0]);
            self.problems = lines;
        }
    }

    /// Only the controller in charge may write to its state folder.
    pub fn save(&mut self) {
        if let Some(sources) = self.unsaved.take()
            && let Err(error) = serde_json::to_vec(&sources)
                .map_err(io::Error::from)
                .and_then(|json| replace_file(&self.state_folder.join(SAVED_COPY), &json))
        {
            log::error!("cannot keep a copy of the policy in {}: {error}", self.state_folder.display());
        }
    }
}
