//! Follows the policy's files for the controller: it logs what an edit leads to, and saves the last good policy.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::plugin::log::NOTABLE;
use crate::policy::{Policy, PolicyLoader, Reload};

pub struct PolicyWatch {
    loader: PolicyLoader,
    state_folder: PathBuf,
    errors: Vec<String>,
}

/// After a crash, the file has its old content or its new content, and never a part of either.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    fs::write(&draft, content)?;
    fs::File::open(&draft)?.sync_all()?;
    fs::rename(draft, path)
}

impl PolicyWatch {
    pub fn new(path: PathBuf, state_folder: &Path) -> Self {
        let loader = PolicyLoader::for_controller(path, state_folder);
        Self { loader, state_folder: state_folder.into(), errors: Vec::new() }
    }

    pub fn path(&self) -> &Path {
        self.loader.path()
    }

    /// The policy in force. There is none until a good one has been read.
    pub fn policy(&self) -> Option<&Arc<Policy>> {
        self.loader.policy()
    }

    /// The errors that keep the files, as they are now, from being in force.
    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    /// Says whether a new policy is in force. See [`PolicyLoader::poll`] for `at_once`.
    pub fn poll(&mut self, at_once: bool) -> bool {
        let reload = self.loader.poll(at_once);
        match reload {
            Reload::Skipped => {}
            Reload::Loaded => {
                self.errors.clear();
                for warning in self.policy().iter().flat_map(|policy| &policy.warnings) {
                    log::warn!(target: NOTABLE, "{warning}");
                }
            }
            Reload::Restored | Reload::Rejected => self.log_new_errors(),
        }
        matches!(reload, Reload::Loaded | Reload::Restored)
    }

    fn log_new_errors(&mut self) {
        let errors: Vec<String> = self.loader.errors().iter().map(ToString::to_string).collect();
        if errors == self.errors {
            return;
        }
        let others = match errors.len() {
            ..=1 => String::new(),
            count => format!(" (and {} more: see `bursar check`)", count - 1),
        };
        let effect = match self.policy() {
            Some(_) => "the last good policy stays in force",
            None => "every job is refused until there is a good policy",
        };
        log::error!("{}{others}; {effect}", errors[0]);
        self.errors = errors;
    }

    /// Only the controller in charge may call this, because it writes to the state folder.
    pub fn save(&mut self) {
        if let Err(error) = self.loader.save(replace_file) {
            log::error!("cannot keep a copy of the policy in {}: {error}", self.state_folder.display());
        }
    }
}
