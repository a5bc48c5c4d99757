//! The plugin's life in the process: one start, however many roles call `init`, and threads that are never joined.

use std::sync::atomic::Ordering;
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::guard::{self, STATE, guarded, with_state};
use super::process;
use super::slurm::Slurmctld;
use crate::plugin::bookkeeper::{Bookkeeper, Storage};
use crate::plugin::controller::Controller;
use crate::plugin::hooks::Answer;
use crate::plugin::log::{configure, install};
use crate::policy::{OnError, Policy, RefusalCode};

/// `init` and `fini` keep the controller waiting for the bookkeeper no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

struct Started {
    storage: Mutex<Storage>,
    policy_path: String,
}

/// It has `None` where this library stays idle.
static STARTED: OnceLock<Option<Started>> = OnceLock::new();

pub fn init() {
    let is_first = STARTED.get().is_none();
    let Some(started) = STARTED.get_or_init(start) else { return };
    // The books must be there before the first verdict. A standby's are read again when it takes over.
    if let Some(mut storage) =
        started.storage.try_lock_for(LONGEST_WAIT).filter(|_| is_first || !Slurmctld.is_in_charge())
    {
        guarded("init", || {
            let now = Slurmctld.now();
            storage.restart(&STATE, now);
            storage.read(&STATE, now, false);
        });
    }
    if is_first {
        spawn("bursar", || keep_books(&started.storage));
    }
}

fn start() -> Option<Started> {
    if let Err(cause) = process::check() {
        if let Some(cause) = cause {
            process::log(true, &cause);
        }
        return None;
    }
    guard::note_panics();
    spawn("bursar-log", install(process::log));
    let (policy, state_folder) = process::paths();
    Some(Started {
        policy_path: policy.display().to_string(),
        storage: Mutex::new(Storage::new(policy, &state_folder, announce)),
    })
}

fn announce(policy: &Policy) {
    configure(&policy.log);
    guard::REJECTS_ON_ERROR.store(policy.on_error == OnError::Reject, Ordering::Relaxed);
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    let spawned = thread::Builder::new().name(name.into()).spawn(|| {
        process::block_signals();
        work();
    });
    if let Err(error) = spawned {
        process::log(true, &format!("cannot start the thread {name}: {error}"));
    }
}

fn keep_books(storage: &Mutex<Storage>) {
    let mut bookkeeper = Bookkeeper::new(Slurmctld, &STATE, storage);
    let mut last_told = String::new();
    loop {
        let pause = guarded("the bookkeeper", || {
            let panics = guard::take_panics();
            if !panics.is_empty() {
                with_state(|state| state.count_panics(panics.len() as u64));
                for panic in
                    panics.into_iter().filter(|panic| std::mem::replace(&mut last_told, panic.clone()) != *panic)
                {
                    log::error!("{panic}; the books are made anew. If a job was being checked, `on_error` decided it");
                }
                storage.lock().restart(&STATE, Slurmctld.now());
            }
            bookkeeper.round()
        });
        thread::sleep(pause.unwrap_or(LONGEST_WAIT));
    }
}

/// `fini` may be called under any of Slurm's locks, for which the bookkeeper may be waiting. So another thread writes.
pub fn flush() {
    let Some(Some(started)) = STARTED.get() else { return };
    let (done, wait) = mpsc::channel();
    spawn("bursar-flush", move || {
        guarded("fini", || started.storage.lock().write(&STATE, Slurmctld.now()));
        let _ = done.send(());
    });
    let _ = wait.recv_timeout(LONGEST_WAIT);
}

#[cold]
pub fn answer_without_policy() -> Answer {
    match STARTED.get() {
        Some(Some(Started { policy_path, .. })) => Answer::refuse(
            RefusalCode::Policy,
            format!(
                "No job can be taken: the cluster's policy {policy_path} is missing or has a mistake.\n  Please tell the cluster's admins."
            ),
        ),
        _ => Answer::default(),
    }
}
