//! The saved copy is a file in the controller's state folder. It has the text of every file of the policy in force.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::sources::{FileVersion, LARGEST_POLICY, Sources, resolved, version};
use crate::input::read_at_most;

/// Who put a held-back edit in force, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acceptance {
    pub edit: String,
    pub by: String,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Content<S> {
    #[serde(flatten)]
    sources: S,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    acceptance: Option<Acceptance>,
}

pub struct Saved {
    /// The main file, as the copy spells it.
    pub main: PathBuf,
    pub sources: Sources,
    /// This is `None` if the controller wrote the copy.
    pub acceptance: Option<Acceptance>,
}

pub struct SavedCopy {
    path: PathBuf,
    /// The version that this process last read or wrote.
    known: Option<FileVersion>,
}

/// After a crash, the file has its old content or its new content, and never a part of either. It keeps its owner and its
/// mode, so that the controller can read what root has written.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft_path = path.with_added_extension(format!("new{}", std::process::id()));
    let replace = || {
        // A draft may be left from a crash. It is not opened, because it could be a link to another file.
        let _ = fs::remove_file(&draft_path);
        let mut draft = File::create_new(&draft_path)?;
        let old = fs::metadata(path).ok();
        if let Some(old) = &old {
            draft.set_permissions(old.permissions())?;
        }
        if nix::unistd::geteuid().is_root() {
            let owner = old.map_or_else(|| fs::metadata(path.with_file_name("")), Ok)?;
            fchown(&draft, Some(owner.uid()), Some(owner.gid()))?;
        }
        draft.write_all(content)?;
        draft.sync_all()?;
        fs::rename(&draft_path, path)
    };
    replace().inspect_err(|_| drop(fs::remove_file(&draft_path)))?;
    // Others already see the new content, so a folder that cannot be synced is no failure.
    let _ = File::open(std::path::absolute(path)?.with_file_name("")).and_then(|folder| folder.sync_all());
    Ok(())
}

impl SavedCopy {
    pub fn in_folder(state_folder: &Path) -> Self {
        Self { path: state_folder.join("bursar.policy"), known: None }
    }

    /// Says whether another process has written or removed the copy. That is a controller, or `bursar accept`.
    pub fn has_changed(&self) -> bool {
        version(&self.path) != self.known
    }

    /// Returns `None` if the copy cannot be read, or if it is not a copy of the policy at `policy_path`.
    pub fn read(&mut self, policy_path: &Path) -> Option<Saved> {
        self.known = version(&self.path);
        // JSON's escapes make the copy larger than the files.
        let json = read_at_most(&self.path, 2 * LARGEST_POLICY as u64).ok()?;
        let Content::<Sources> { sources, acceptance } = serde_json::from_slice(&json).ok()?;
        let own = resolved(policy_path);
        let main = sources.paths().find(|file| file.file_name() == own.file_name() && resolved(file) == own)?.into();
        Some(Saved { main, sources, acceptance })
    }

    pub fn write(&mut self, sources: &Sources, acceptance: Option<Acceptance>) -> io::Result<()> {
        let content = serde_json::to_vec(&Content { sources, acceptance })?;
        replace_file(&self.path, &content)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", self.path.display())))?;
        self.known = version(&self.path);
        Ok(())
    }
}
