//! Whether slurmctld can load the library, once, under each of its names.

use std::path::{Path, PathBuf};

use super::settings::ROLES;
use super::{Findings, Installation};
use crate::cli::ledger_file::is_same_file;
use crate::cli::slurm::installed_release;

/// Where Debian, RPMs and a plain `./configure` put Slurm's plugins.
const USUAL_FOLDERS: [&str; 4] =
    ["/usr/lib/*/slurm-wlm", "/usr/lib/*/slurm", "/usr/lib64/slurm", "/usr/local/lib/slurm"];

fn folders(installation: Installation<'_>) -> Vec<PathBuf> {
    match installation.conf.get("PluginDir").or(installation.live.and_then(|live| live.conf.get("PluginDir"))) {
        Some(list) => list.split(':').map(PathBuf::from).collect(),
        None => USUAL_FOLDERS.iter().flat_map(|pattern| glob::glob(pattern).into_iter().flatten().flatten()).collect(),
    }
}

/// Loads it as Slurm does, so that what would stop Slurm shows here.
#[allow(unsafe_code)]
fn built_for(library: &Path) -> Result<String, libloading::Error> {
    // SAFETY: the library runs nothing until `init` is called, and Slurm's plugin interface makes this symbol a u32.
    let number = unsafe { **libloading::Library::new(library)?.get::<*const u32>("plugin_version")? };
    let [_, year, month, micro] = number.to_be_bytes();
    Ok(format!("{year}.{month:02}.{micro}"))
}

fn release(library: &Path, found: &mut Findings) {
    let name = library.display();
    let rebuild = "before slurmctld next starts, build and install bursar again, with SLURM_SRC set to the tree of";
    match (built_for(library), installed_release()) {
        (Err(error), _) => found.problem(
            "release",
            format!("{name} cannot be loaded as a plugin: {:#}", anyhow::Error::from(error)),
            format!("{rebuild} your Slurm"),
        ),
        (Ok(ours), Some(slurm)) if ours != slurm => found.problem(
            "release",
            format!("{name} was built for Slurm {ours}, and slurmctld is {slurm}, which will not start with it"),
            format!("{rebuild} {slurm}"),
        ),
        (Ok(ours), None) => found.note(
            "release",
            format!("{name} was built for Slurm {ours}, and there is no slurmctld here to compare that with"),
            "run this on the controller, with slurmctld in PATH",
        ),
        _ => {}
    }
}

pub fn check(installation: Installation<'_>, found: &mut Findings) {
    let folders = folders(installation);
    let (mut present, mut missing) = (Vec::new(), Vec::new());
    for role in &ROLES {
        match folders.iter().map(|folder| folder.join(role.file)).find(|file| file.exists()) {
            Some(file) => present.push(file),
            None if role.is_optional && !role.is_set(installation.conf) => {}
            None => missing.push(role.file),
        }
    }
    if !missing.is_empty() {
        let searched: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
        found.problem(
            "library",
            format!("PluginDir ({}) has no {}", searched.join(":"), missing.join(", ")),
            "install the package, or run `make install PLUGINDIR=FOLDER` with one of those folders",
        );
    }
    let Some((first, others)) = present.split_first() else { return };
    release(first, found);
    let original = first.canonicalize().unwrap_or(first.clone());
    for copy in others.iter().filter(|other| !is_same_file(first, other)) {
        found.problem(
            "links",
            format!(
                "{} is a copy, not a link to the same file as {}, so its role does nothing",
                copy.display(),
                first.display()
            ),
            format!("run `ln -sf {} {}`, and restart slurmctld", original.display(), copy.display()),
        );
    }
}
