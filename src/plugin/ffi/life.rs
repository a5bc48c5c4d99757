//! The plugin's life in the process: one start, however many roles call `init`, and threads that are never joined.

use std::sync::atomic::Ordering;
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::guard::{self, OFFICE, guarded, with_office};
use super::process;
use super::slurm::Slurmctld;
use crate::plugin::bookkeeper::Bookkeeper;
use crate::plugin::controller::Controller;
use crate::plugin::files::Files;
use crate::plugin::hooks::Answer;
use crate::plugin::logging;
use crate::policy::{OnError, Policy, RefusalCode};

/// The longest that `init` and `fini` keep the controller waiting for the bookkeeper.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

struct Started {
    files: Mutex<Files>,
    policy_path: String,
}

/// Holds nothing where this library stays idle.
static STARTED: OnceLock<Option<Started>> = OnceLock::new();

pub fn init() {
    let is_first = STARTED.get().is_none();
    let Some(started) = STARTED.get_or_init(start) else { return };
    // The books must be there before the first verdict. A standby's are read again when it takes over.
    if let Some(mut files) = started.files.try_lock_for(LONGEST_WAIT).filter(|_| is_first || !Slurmctld.is_in_charge())
    {
        guarded("init", || {
            let now = Slurmctld.now();
            files.restart(&OFFICE, now, |_| true);
            files.read(&OFFICE, now, false);
        });
    }
    if is_first {
        spawn("bursar", || keep_books(&started.files));
    }
}

fn start() -> Option<Started> {
    if let Err(cause) = process::check() {
        cause.into_iter().for_each(|cause| process::log(true, &cause));
        return None;
    }
    guard::note_panics();
    spawn("bursar-log", logging::install(process::log));
    let (policy, state_folder) = process::paths();
    Some(Started {
        policy_path: policy.display().to_string(),
        files: Mutex::new(Files::new(policy, &state_folder, announce)),
    })
}

fn announce(policy: &Policy) {
    logging::configure(&policy.log);
    guard::REJECTS_ON_ERROR.store(policy.on_error == OnError::Reject, Ordering::Relaxed);
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    let spawned = thread::Builder::new().name(name.into()).spawn(|| {
        process::block_signals();
        work();
    });
    spawned.err().into_iter().for_each(|error| process::log(true, &format!("cannot start the thread {name}: {error}")));
}

fn keep_books(files: &Mutex<Files>) {
    let mut bookkeeper = Bookkeeper::new(Slurmctld, &OFFICE, files);
    let mut last_told = String::new();
    loop {
        let pause = guarded("the bookkeeper", || {
            let panics = guard::take_panics();
            if !panics.is_empty() {
                with_office(|office| office.tally.panics += panics.len() as u64);
                for panic in
                    panics.into_iter().filter(|panic| std::mem::replace(&mut last_told, panic.clone()) != *panic)
                {
                    log::error!("{panic}; `on_error` decided that job, and the books are made anew");
                }
                files.lock().restart(&OFFICE, Slurmctld.now(), |_| true);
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
        guarded("fini", || started.files.lock().write(&OFFICE, Slurmctld.now()));
        let _ = done.send(());
    });
    let _ = wait.recv_timeout(LONGEST_WAIT);
}

#[cold]
pub fn answer_without_office() -> Answer {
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
