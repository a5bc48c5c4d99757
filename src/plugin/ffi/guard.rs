//! Keeps a panic on this side of the boundary.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::plugin::SharedOffice;
use crate::plugin::hooks::Answer;
use crate::plugin::office::Office;
use crate::policy::RefusalCode;

pub static OFFICE: SharedOffice = Mutex::new(None);
/// The policy's `on_error`, where a panic cannot have touched it.
pub static REJECTS_ON_ERROR: AtomicBool = AtomicBool::new(false);
/// For the bookkeeper to log.
static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MOST_PANICS: usize = 100;

/// Replaces the default hook, which would write to standard error from inside one of Slurm's.
pub fn note_panics() {
    panic::set_hook(Box::new(|panic| {
        let mut panics = PANICS.lock();
        if panics.len() < MOST_PANICS {
            panics.push(panic.to_string());
        }
    }));
}

pub fn take_panics() -> Vec<String> {
    std::mem::take(&mut PANICS.lock())
}

/// Nothing, if `work` panics. The office may then be half updated, so the bookkeeper makes it anew.
#[inline]
pub fn guarded<T>(place: &str, work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| PANICS.lock().last_mut().map(|text| text.insert_str(0, &format!("{place} "))))
        .ok()
}

#[inline]
pub fn with_office<T>(work: impl FnOnce(&mut Office) -> T) -> Option<T> {
    OFFICE.lock().as_mut().map(work)
}

#[cold]
pub fn answer_after_panic() -> Answer {
    match REJECTS_ON_ERROR.load(Ordering::Relaxed) {
        true => Answer::refuse(
            RefusalCode::Policy,
            "The allocation office failed to check this job. Try again, and tell the cluster's admins.".into(),
        ),
        false => Answer::default(),
    }
}
