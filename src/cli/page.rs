//! The options of a command that can also write a page.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::Refused;

#[derive(clap::Args)]
pub struct PageFile {
    /// Also write a page with plots, which needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Do not write the page
    #[arg(long)]
    dry_run: bool,
}

impl PageFile {
    pub fn write(&self, page: impl Display) -> anyhow::Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        ensure!(
            may_replace(path),
            Refused(format!("{} exists and is not an HTML page, so it is kept; choose another name", path.display()))
        );
        if self.dry_run {
            stderr_line!("bursar: would write {}", path.display());
            return Ok(());
        }
        fs::write(path, page.to_string()).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Only an earlier page is replaced, so that a mistyped name cannot destroy a policy or a trace.
fn may_replace(path: &Path) -> bool {
    const OPENING: &[u8; 14] = b"<!doctype html";
    let mut first = [0; OPENING.len()];
    let is_page = |mut file: File| file.read_exact(&mut first).is_ok() && first.eq_ignore_ascii_case(OPENING);
    !fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0) || File::open(path).is_ok_and(is_page)
}
