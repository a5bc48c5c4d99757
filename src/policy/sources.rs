//! Reads the files of a policy, keeps their text for the saved copy, and notices when they change.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::input::read_text;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sources {
    files: BTreeMap<PathBuf, String>,
    patterns: BTreeMap<String, Vec<PathBuf>>,
    /// A file's version is taken before the file is read, so that an edit during the reading is noticed.
    #[serde(skip)]
    versions: FileVersions,
    /// The folders of wildcards that do not exist. That is no error by itself, because Git keeps no empty folder.
    #[serde(skip)]
    missing_folders: Vec<PathBuf>,
}

/// This shows whether any file has changed, without reading the files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileVersions {
    files: BTreeMap<PathBuf, Option<FileVersion>>,
    patterns: BTreeMap<String, Vec<PathBuf>>,
}

/// At least one of these changes when a file is edited or replaced.
#[derive(Clone, Debug, PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

fn version(path: &Path) -> Option<FileVersion> {
    let file = fs::metadata(path).ok()?;
    Some(FileVersion {
        inode: file.ino(),
        size: file.len(),
        changed_seconds: file.ctime(),
        changed_nanoseconds: file.ctime_nsec(),
    })
}

fn matches(pattern: &str) -> io::Result<Vec<PathBuf>> {
    // An editor's lock and swap files begin with a dot.
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    glob::glob_with(pattern, options).map_err(io::Error::other)?.map(|found| found.map_err(io::Error::from)).collect()
}

impl FileVersions {
    pub fn add(&mut self, path: &Path) {
        self.files.insert(path.into(), version(path));
    }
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

    pub fn text(&mut self, path: &Path) -> io::Result<String> {
        if let Some(text) = self.files.get(path) {
            return Ok(text.clone());
        }
        self.versions.add(path);
        let text = read_text(path)?;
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
        // A folder that cannot be listed is an error. Otherwise it would look empty, and its grants would look
        // withdrawn.
        let fixed = folder.join(include[..wildcard].rsplit_once('/').map_or("", |(fixed, _)| fixed));
        self.versions.add(&fixed);
        match fs::read_dir(&fixed) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.missing_folders.push(fixed),
            listing => drop(listing?),
        }
        let found = matches(&pattern)?;
        self.versions.patterns.insert(pattern.clone(), found.clone());
        self.patterns.insert(pattern, found.clone());
        Ok(found)
    }
}
