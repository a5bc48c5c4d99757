//! Other spellings of a file's path.

use std::path::{Path, PathBuf};

/// Leaves out the folders, for a text that may be passed on.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Follows every link. The path of a file that does not exist stays as it is.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
