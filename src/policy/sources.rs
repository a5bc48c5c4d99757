//! The files behind a policy: reading them, noticing that they changed, and keeping a copy.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::{Deserialize, Serialize};

const LARGEST_FILE: u64 = 32 << 20;

/// UTF-8, or what a byte order mark says.
pub fn decoded<R: Read>(bytes: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes)
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sources {
    files: BTreeMap<PathBuf, String>,
    patterns: BTreeMap<String, Vec<PathBuf>>,
    /// Each is taken before its file is read, so that an edit during the reading is noticed.
    #[serde(skip)]
    stamps: Stamps,
    /// Those that a wildcard looked in. Git keeps no empty folder, so each is only a doubt.
    #[serde(skip)]
    pub missing_folders: Vec<PathBuf>,
}

/// Tells one state of the files from another without reading them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamps {
    files: BTreeMap<PathBuf, Option<[i64; 4]>>,
    patterns: BTreeMap<String, Vec<PathBuf>>,
}

fn stamp(path: &Path) -> Option<[i64; 4]> {
    fs::metadata(path).ok().map(|file| [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()])
}

fn matches(pattern: &str) -> io::Result<Vec<PathBuf>> {
    // An editor's lock and swap files begin with a dot.
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    glob::glob_with(pattern, options).map_err(io::Error::other)?.map(|found| found.map_err(io::Error::from)).collect()
}

impl Stamps {
    /// The same files as they are now.
    pub fn renewed(&self) -> Self {
        Self {
            files: self.files.keys().map(|path| (path.clone(), stamp(path))).collect(),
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

    /// The copy that a controller keeps in its state folder.
    pub fn saved(state_folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(state_folder.join(super::SAVED_COPY)).ok()?).ok()
    }

    /// The files that were read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(PathBuf::as_path)
    }

    pub fn stamps(&self) -> &Stamps {
        &self.stamps
    }

    pub fn text(&mut self, path: &Path) -> io::Result<String> {
        if let Some(text) = self.files.get(path) {
            return Ok(text.clone());
        }
        self.stamps.files.insert(path.into(), stamp(path));
        // Opening a pipe would wait for a writer.
        let file = fs::metadata(path)?;
        if !file.is_file() || file.len() > LARGEST_FILE {
            return Err(io::Error::other(format!("it is not a file of at most {} MiB", LARGEST_FILE >> 20)));
        }
        let mut bytes = Vec::new();
        decoded(File::open(path)?).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        self.files.insert(path.into(), text.clone());
        Ok(text)
    }

    /// The files that an include names, in the order of their names. A wildcard may match none.
    pub fn expand(&mut self, folder: &Path, include: &str) -> io::Result<Vec<PathBuf>> {
        let Some(wildcard) = include.find(['*', '?', '[']) else {
            return Ok(vec![folder.join(include)]);
        };
        let escaped = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
        let pattern = escaped.join(include).to_string_lossy().into_owned();
        if let Some(found) = self.patterns.get(&pattern) {
            return Ok(found.clone());
        }
        // A folder that cannot be listed would pass for an empty one, and its grants for withdrawn.
        let fixed = folder.join(include[..wildcard].rsplit_once('/').map_or("", |(fixed, _)| fixed));
        self.stamps.files.insert(fixed.clone(), stamp(&fixed));
        match fs::read_dir(&fixed) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.missing_folders.push(fixed),
            listing => drop(listing?),
        }
        let found = matches(&pattern)?;
        self.stamps.patterns.insert(pattern.clone(), found.clone());
        self.patterns.insert(pattern, found.clone());
        Ok(found)
    }
}
