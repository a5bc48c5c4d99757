//! Reads the files of a policy, keeps their text for the saved copy, and notices when they change.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Candidate;
use crate::input::read_text;

/// The most bytes that all the files may have together.
pub(super) const LARGEST_POLICY: usize = 256 << 20;

/// A wildcard skips names that begin with a dot, as an editor's lock and swap files do.
pub(super) const WILDCARDS: glob::MatchOptions =
    glob::MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sources {
    files: BTreeMap<PathBuf, Arc<str>>,
    patterns: BTreeMap<String, Vec<PathBuf>>,
    /// A file's version is taken before the file is read, so that an edit during the reading is noticed.
    #[serde(skip)]
    versions: FileVersions,
    /// The folders of wildcards that do not exist. That is no error by itself, because Git keeps no empty folder.
    #[serde(skip)]
    missing_folders: Vec<PathBuf>,
    #[serde(skip)]
    empty_wildcards: Vec<Wildcard>,
    #[serde(skip)]
    candidate: Option<Candidate>,
    #[serde(skip)]
    bytes_read: usize,
}

/// An include with a wildcard, and the folder that it starts from.
#[derive(Clone, Debug)]
pub struct Wildcard {
    pub folder: PathBuf,
    pub include: String,
}

/// This shows whether any file has changed, without reading the files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileVersions {
    files: BTreeMap<PathBuf, Option<FileVersion>>,
    patterns: BTreeMap<String, Vec<PathBuf>>,
}

/// At least one of these changes when a file is edited or replaced.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct FileVersion {
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

pub(super) fn version(path: &Path) -> Option<FileVersion> {
    let file = fs::metadata(path).ok()?;
    Some(FileVersion {
        inode: file.ino(),
        size: file.len(),
        changed_seconds: file.ctime(),
        changed_nanoseconds: file.ctime_nsec(),
    })
}

/// Spells a path without links or `..` in its folders, as far as they exist, so that two spellings can be compared.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let from = |folder: &Path| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?));
    path.ancestors().skip(1).find_map(from).unwrap_or_else(|| path.clone())
}

fn matches(pattern: &str) -> io::Result<Vec<PathBuf>> {
    glob::glob_with(pattern, WILDCARDS).map_err(io::Error::other)?.map(|found| found.map_err(io::Error::from)).collect()
}

impl FileVersions {
    /// Returns the present versions of the same files.
    pub fn renewed(&self) -> Self {
        Self {
            files: self.files.keys().map(|path| (path.clone(), version(path))).collect(),
            patterns: self
                .patterns
                .keys()
                .map(|pattern| (pattern.clone(), matches(pattern).unwrap_or_default()))
                .collect(),
        }
    }
}

impl Sources {
    #[cfg(test)]
    pub fn holding(path: &str, text: &str) -> Self {
        Self { files: [(path.into(), text.into())].into(), ..Self::default() }
    }

    pub fn with_candidate(candidate: Candidate) -> Self {
        Self { candidate: Some(candidate), ..Self::default() }
    }

    /// Lists the wildcards that match no file.
    pub fn empty_wildcards(&self) -> &[Wildcard] {
        &self.empty_wildcards
    }

    pub fn has_same_text(&self, other: &Self) -> bool {
        self.files == other.files && self.patterns == other.patterns
    }

    /// Makes a short id from the names and the texts of the files. It leaves out their folders, which each process may
    /// spell in its own way.
    pub fn id(&self) -> String {
        let mut files: Vec<_> = self.files.iter().map(|(path, text)| (path.file_name(), text)).collect();
        files.sort();
        let mut hash = Sha256::new();
        for (name, text) in files {
            hash.update(format!("{} {} ", name.unwrap_or_default().display(), text.len()));
            hash.update(text.as_bytes());
        }
        hash.finalize()[..5].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Finds the file that has lost the most text in `later`, if any has. A file that is not there has lost all.
    pub fn most_shortened_in(&self, later: &Self) -> Option<&Path> {
        let lengths: BTreeMap<PathBuf, usize> =
            later.files.iter().map(|(path, text)| (resolved(path), text.len())).collect();
        let lost = |path: &Path, text: &str| text.len().saturating_sub(*lengths.get(&resolved(path)).unwrap_or(&0));
        let losses = self.files.iter().map(|(path, text)| (lost(path, text), path.as_path()));
        losses.max().filter(|(bytes, _)| *bytes > 0).map(|(_, path)| path)
    }

    pub fn missing_folders(&self) -> &[PathBuf] {
        &self.missing_folders
    }

    /// Lists the files that were read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    pub fn versions(&self) -> &FileVersions {
        &self.versions
    }

    pub fn text(&mut self, path: &Path) -> io::Result<Arc<str>> {
        if let Some(text) = self.files.get(path) {
            return Ok(text.clone());
        }
        self.versions.files.insert(path.into(), version(path));
        let text: Arc<str> = match &self.candidate {
            Some(candidate) if candidate.stands_for(path) => candidate.text.as_str().into(),
            _ => read_text(path)?.into(),
        };
        self.bytes_read += text.len();
        if self.bytes_read > LARGEST_POLICY {
            return Err(io::Error::other(format!(
                "a policy's files have at most {} MiB together",
                LARGEST_POLICY >> 20
            )));
        }
        self.files.insert(path.into(), text.clone());
        Ok(text)
    }

    /// Lists the files that an include names, sorted by name. A wildcard may match none.
    pub fn expand(&mut self, folder: &Path, include: &str) -> io::Result<Vec<PathBuf>> {
        let Some(wildcard) = include.find(['*', '?', '[']) else {
            return Ok(vec![folder.join(include)]);
        };
        let escaped = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
        let pattern = escaped.join(include).to_string_lossy().into_owned();
        if let Some(found) = self.patterns.get(&pattern) {
            return Ok(found.clone());
        }
        let (fixed, varying) = include.split_at(include[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let fixed: PathBuf = folder.join(fixed).components().collect();
        let folder_version = version(&fixed);
        let candidate = self.candidate.as_ref().and_then(|candidate| candidate.match_in(&fixed, varying));
        // A folder that cannot be listed is an error. Otherwise it would look empty, and its grants would look
        // withdrawn.
        let listed = fs::read_dir(&fixed).and_then(|_| matches(&pattern));
        if listed.is_err() {
            // A folder that can be listed is not watched, because its version changes with every other file in it.
            self.versions.files.insert(fixed.clone(), folder_version);
        }
        let mut found = match listed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                if candidate.is_none() {
                    self.missing_folders.push(fixed);
                }
                Vec::new()
            }
            listed => listed?,
        };
        self.versions.patterns.insert(pattern.clone(), found.clone());
        if let Some(new) = candidate.filter(|path| !found.contains(path)) {
            found.push(new);
            found.sort();
        }
        if found.is_empty() {
            self.empty_wildcards.push(Wildcard { folder: folder.into(), include: include.into() });
        }
        self.patterns.insert(pattern, found.clone());
        Ok(found)
    }
}
