//! Decides which policy is in force. The controller, the server and the commands all use this, so that they agree.
//!
//! If the files have an error, the last good policy stays in force. The controller keeps a copy of that policy in its
//! state folder, for its own next start and for the other processes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Policy;
use super::sources::{FileVersions, Sources};
use crate::input::{Place, Problem, Problems};

/// This file in the controller's state folder has the text of every file of the last good policy.
const SAVED_COPY: &str = "bursar.policy";

/// The result of one poll of the policy's files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reload {
    /// The files were not read, because they have not changed or are still changing.
    Skipped,
    /// The files are good, and their policy is now in force.
    Loaded,
    /// The files have errors, and the policy of the saved copy is now in force.
    Restored,
    /// The files have errors, and the policy that was in force, if any, stays.
    Rejected,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It writes the saved copy, so the policy in its memory is never older than that.
    Controller,
    /// It may have missed an edit that the controller saw, or seen one that the controller missed.
    Follower,
}

pub struct PolicyLoader {
    role: Role,
    path: PathBuf,
    /// This is `None` if the controller's state folder is not known.
    saved_copy: Option<PathBuf>,
    policy: Option<Arc<Policy>>,
    errors: Vec<Problem>,
    /// The files that the last good policy was read from, for when there is no saved copy to say so.
    good_files: Vec<PathBuf>,
    versions_read: Option<FileVersions>,
    versions_seen: FileVersions,
    unsaved: Option<Sources>,
}

/// The error for an included folder that had files of the last good policy, and no longer exists.
pub fn folder_is_gone(folder: &Path) -> Problem {
    Problem::new(Place::line(folder, 0), "this folder is gone; if that is meant, take it out of `include`")
}

/// Spells a path without links or `..` in its folders, as far as they exist, so that two spellings can be compared.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let from = |folder: &Path| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?));
    path.ancestors().skip(1).find_map(from).unwrap_or_else(|| path.clone())
}

impl PolicyLoader {
    pub fn for_controller(path: PathBuf, state_folder: &Path) -> Self {
        Self { role: Role::Controller, ..Self::for_follower(path, Some(state_folder)) }
    }

    /// A follower is the server or a command. `state_folder` is the controller's.
    pub fn for_follower(path: PathBuf, state_folder: Option<&Path>) -> Self {
        Self {
            role: Role::Follower,
            path,
            saved_copy: state_folder.map(|folder| folder.join(SAVED_COPY)),
            policy: None,
            errors: Vec::new(),
            good_files: Vec::new(),
            versions_read: None,
            versions_seen: FileVersions::default(),
            unsaved: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The policy in force. There is none until a good one has been read.
    pub fn policy(&self) -> Option<&Arc<Policy>> {
        self.policy.as_ref()
    }

    /// The errors that keep the files, as they are now, from being in force.
    pub fn errors(&self) -> &[Problem] {
        &self.errors
    }

    /// Reads the files if they have changed. A file may be half written, so a change is read only when the next call
    /// finds the files the same, unless `at_once` is set. The first call always reads them.
    pub fn poll(&mut self, at_once: bool) -> Reload {
        if let Some(read) = &self.versions_read {
            let now = read.renewed();
            let is_steady = now == self.versions_seen;
            self.versions_seen = now;
            if self.versions_seen == *read || !(is_steady || at_once) {
                return Reload::Skipped;
            }
        }
        let mut sources = Sources::default();
        let result = self.read_files(&mut sources);
        let mut versions = sources.versions().clone();
        let reload = match result {
            Ok(policy) => {
                self.policy = Some(Arc::new(policy));
                self.errors.clear();
                self.good_files = sources.paths().map(PathBuf::from).collect();
                self.unsaved = (self.role == Role::Controller).then_some(sources);
                Reload::Loaded
            }
            Err(Problems(errors)) => {
                self.errors = errors;
                if let (Role::Follower, Some(copy)) = (self.role, &self.saved_copy) {
                    // The controller may be about to save a policy that it read just before this edit.
                    versions.add(copy);
                }
                self.fall_back()
            }
        };
        self.versions_read = Some(versions);
        reload
    }

    fn read_files(&self, sources: &mut Sources) -> Result<Policy, Problems> {
        let policy = Policy::read(&self.path, sources)?;
        if policy.missing_folders.is_empty() {
            return Ok(policy);
        }
        // A folder may vanish because a mount has failed. That must not withdraw the grants in it.
        let good_files: Vec<PathBuf> = match self.saved_sources() {
            Some(saved) => saved.paths().map(resolved).collect(),
            None => self.good_files.iter().map(|file| resolved(file)).collect(),
        };
        for folder in &policy.missing_folders {
            let resolved_folder = resolved(folder);
            if good_files.iter().any(|file| file.starts_with(&resolved_folder)) {
                return Err(folder_is_gone(folder).into());
            }
        }
        Ok(policy)
    }

    fn fall_back(&mut self) -> Reload {
        if self.role == Role::Controller && self.policy.is_some() {
            return Reload::Rejected;
        }
        let Some(policy) = self.saved_policy() else { return Reload::Rejected };
        self.policy = Some(Arc::new(policy));
        Reload::Restored
    }

    fn saved_sources(&self) -> Option<Sources> {
        serde_json::from_slice(&std::fs::read(self.saved_copy.as_ref()?).ok()?).ok()
    }

    /// Returns `None` if there is no saved copy, or if it is a copy of another policy.
    fn saved_policy(&self) -> Option<Policy> {
        let mut sources = self.saved_sources()?;
        let own = resolved(&self.path);
        let main =
            sources.paths().find(|file| file.file_name() == own.file_name() && resolved(file) == own)?.to_owned();
        Policy::read(&main, &mut sources).ok()
    }

    /// Passes the path and the content of the saved copy to `write`, once for each policy that is loaded.
    pub fn save(&mut self, write: impl FnOnce(&Path, &[u8]) -> std::io::Result<()>) -> std::io::Result<()> {
        match (self.unsaved.take(), &self.saved_copy) {
            (Some(sources), Some(path)) => write(path, &serde_json::to_vec(&sources)?),
            _ => Ok(()),
        }
    }
}
