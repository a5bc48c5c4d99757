//! The process that has loaded the library: whether bursar can work in it, where its files are, and its log.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use super::shim;
use super::values::{c_string, name, text};

const BUILD_ID: &CStr = match CStr::from_bytes_with_nul(concat!(env!("BURSAR_BUILD_ID"), "\0").as_bytes()) {
    Ok(id) => id,
    Err(_) => panic!("the build id has a NUL in it"),
};

static CAN_CALL_SHIM: AtomicBool = AtomicBool::new(false);

/// `doctor` compares this with the shim's id.
#[unsafe(no_mangle)]
pub extern "C" fn bursar_library_build_id() -> *const c_char {
    BUILD_ID.as_ptr()
}

/// Why the library does nothing in this controller.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("the shim is from bursar {shim} and libbursar.so is from bursar {library}")]
    OtherBuild { shim: String, library: String },
    #[error("the shim lacks the function `{0}`")]
    MissingFunction(String),
    #[error("PluginDir has shims for two different releases of Slurm")]
    TwoReleases,
    #[error("this slurmctld lacks `{0}`")]
    MissingSymbol(String),
}

/// Whether the library can work in this process. The error is `None` outside slurmctld, as in `sacct -c`.
pub fn check() -> Result<(), Option<String>> {
    // SAFETY: every shim has this function, and it only compares an address.
    if !unsafe { shim::bursar_is_controller() } {
        return Err(None);
    }
    check_shim().map_err(|cause| {
        format!(
            "{cause}, so bursar checks and charges no job. Run `bursar doctor`, and restart slurmctld after the fix"
        )
    })?;
    CAN_CALL_SHIM.store(true, Ordering::Release);
    Ok(())
}

fn check_shim() -> Result<(), Unusable> {
    // SAFETY: every shim has `bursar_shim_build_id`, and the others are called only in a shim that matches the library.
    // Each string is a constant.
    unsafe {
        let id = CStr::from_ptr(shim::bursar_shim_build_id());
        if id != BUILD_ID {
            let [shim, library] = [id, BUILD_ID].map(|id| id.to_string_lossy().into());
            return Err(Unusable::OtherBuild { shim, library });
        }
        if let Some(function) = text(missing_shim_function()) {
            return Err(Unusable::MissingFunction(function.into()));
        }
        if shim::bursar_has_shims_of_two_releases() {
            return Err(Unusable::TwoReleases);
        }
        if let Some(symbol) = text(shim::bursar_missing_symbol()) {
            return Err(Unusable::MissingSymbol(symbol.into()));
        }
    }
    Ok(())
}

unsafe extern "C" {
    /// It is defined in `imports.c`.
    fn missing_shim_function() -> *const c_char;
}

/// Until [`check`] has passed, a hook must return without any call to the shim, whose structs may differ from ours.
pub fn can_call_shim() -> bool {
    CAN_CALL_SHIM.load(Ordering::Acquire)
}

/// The release that the shim was built for, such as `24.11.5`.
pub fn slurm_release() -> String {
    // SAFETY: it returns a constant.
    let [_, year, month, micro] = unsafe { shim::bursar_slurm_version() }.to_be_bytes();
    format!("{year}.{month:02}.{micro}")
}

/// The policy file, and the controller's state folder.
pub fn paths() -> (PathBuf, PathBuf) {
    let mut policy = [0; libc::PATH_MAX as usize];
    // SAFETY: the shim ends the path within its room; Slurm has read its configuration before it loads any plugin.
    unsafe {
        shim::bursar_policy_path(policy.as_mut_ptr(), policy.len());
        (
            OsStr::from_bytes(CStr::from_ptr(policy.as_ptr()).to_bytes()).into(),
            name(shim::bursar_settings().state_folder).as_str().into(),
        )
    }
}

pub fn log(is_error: bool, line: &str) {
    // SAFETY: the shim takes the line as an argument, not as a format.
    unsafe { shim::bursar_log(is_error, c_string(line).as_ptr()) }
}

/// Only Slurm's own thread may receive signals.
pub fn block_signals() {
    // SAFETY: it changes only this thread's mask.
    unsafe { shim::bursar_block_signals() }
}
