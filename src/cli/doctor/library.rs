//! Whether slurmctld can load the plugin in each of its roles.

use std::ffi::{CStr, c_char};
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

/// What a role file and the library beside it were built for.
struct Plugin {
    slurm_release: String,
    /// Both ids are `None` in the first release of bursar, where the shim was part of the library.
    shim_id: Option<String>,
    library_id: Option<String>,
}

/// Loads a role file as Slurm does, so that what would stop Slurm shows here.
#[allow(unsafe_code)]
fn load(file: &Path) -> Result<Plugin, libloading::Error> {
    // SAFETY: the plugin starts no work until `init` is called. Slurm's plugin interface makes `plugin_version` a u32,
    // and both functions return a constant string in every release that has them.
    unsafe {
        let plugin = libloading::Library::new(file)?;
        let [_, year, month, micro] = (**plugin.get::<*const u32>("plugin_version")?).to_be_bytes();
        let id = |function: &str| {
            let function = plugin.get::<extern "C" fn() -> *const c_char>(function).ok()?;
            Some(CStr::from_ptr(function()).to_string_lossy().into_owned())
        };
        Ok(Plugin {
            slurm_release: format!("{year}.{month:02}.{micro}"),
            shim_id: id("bursar_shim_build_id"),
            library_id: id("bursar_library_build_id"),
        })
    }
}

fn check_release(file: &Path, found: &mut Findings) {
    let name = file.display();
    let rebuild = |release: &str| {
        format!(
            "before slurmctld next starts, run `bursar-shim rebuild TREE` with the configured source tree of {release}"
        )
    };
    let plugin = match load(file) {
        Ok(plugin) => plugin,
        Err(error) => {
            let finding = format!("{name} cannot be loaded as a plugin: {:#}", anyhow::Error::from(error));
            found.problem("release", finding, "before slurmctld next starts, install bursar again");
            return;
        }
    };
    if let (Some(shim), Some(library)) = (&plugin.shim_id, &plugin.library_id)
        && shim != library
    {
        found.problem(
            "release",
            format!("{name} is from bursar {shim} and its libbursar.so is from bursar {library}, so they check no job"),
            rebuild("your Slurm"),
        );
    }
    let ours = plugin.slurm_release;
    match installed_release() {
        Some(slurm) if ours != slurm => found.problem(
            "release",
            format!("{name} was built for Slurm {ours}, and slurmctld is {slurm}, which will not start with it"),
            rebuild(&format!("Slurm {slurm}")),
        ),
        Some(_) => {}
        None => found.note(
            "release",
            format!("{name} was built for Slurm {ours}, and there is no slurmctld here to compare that with"),
            "run this on the controller, with slurmctld in PATH",
        ),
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
    for (index, file) in present.iter().enumerate() {
        if !present[..index].iter().any(|earlier| is_same_file(earlier, file)) {
            check_release(file, found);
        }
    }
}
