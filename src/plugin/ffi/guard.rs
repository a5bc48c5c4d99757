//! Keeps a panic on this side of the boundary.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::plugin::SharedState;
use crate::plugin::hooks::Answer;
use crate::plugin::state::PluginState;
use crate::policy::RefusalCode;

pub static STATE: SharedState = Mutex::new(None);
/// This copy of the policy's `on_error` is out of a panic's reach.
pub static REJECTS_ON_ERROR: AtomicBool = AtomicBool::new(false);
/// The bookkeeper logs these.
static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());
const MOST_PANICS: usize = 100;

/// Replaces the default hook, which would write to standard error while Slurm is locked.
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

/// Returns `None` if `work` panics. The state may then be half updated, so the bookkeeper makes it anew.
pub fn guarded<T>(place: &str, work: impl FnOnce() -> T) -> Option<T> {
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    if result.is_err()
        && let Some(text) = PANICS.lock().last_mut()
    {
        text.insert_str(0, &format!("{place} "));
    }
    result.ok()
}

pub fn with_state<T>(work: impl FnOnce(&mut PluginState) -> T) -> Option<T> {
    STATE.lock().as_mut().map(work)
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
