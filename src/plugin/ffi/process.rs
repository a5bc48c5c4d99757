//! The controller as a process: whether this is one, where its files are, and its log.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::shim;
use super::values::{c_string, name, text};

/// The error has something to say, unless this is simply not the controller.
pub fn check() -> Result<(), Option<String>> {
    // SAFETY: these only compare addresses, and the name of a symbol is a constant.
    let (is_controller, missing, is_copy) =
        unsafe { (shim::bursar_is_controller(), text(shim::bursar_missing_symbol()), shim::bursar_is_copy()) };
    match missing {
        _ if !is_controller => Err(None),
        Some(symbol) => Err(Some(format!("this slurmctld lacks `{symbol}`, so bursar stays idle and checks no job"))),
        None if is_copy => Err(Some("its plugin files are copies, and must be links to one file; only the first role to load works until they are".into())),
        None => Ok(()),
    }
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

/// Signals are for Slurm's own thread to take.
pub fn block_signals() {
    // SAFETY: it changes only this thread's mask.
    unsafe { shim::bursar_block_signals() }
}
