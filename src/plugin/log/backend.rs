//! The `log` backend. Syslog is written by a thread of its own, since a daemon that does not read would block the writer.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use log::{Level, LevelFilter, Metadata, Record};
use parking_lot::Mutex;
use syslog::{Formatter3164, Logger, LoggerBackend};

use super::NOTABLE;
use crate::policy::{self, Facility, Log};

const MOST_WAITING_LINES: usize = 32_768;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

static SETTINGS: Mutex<Option<Log>> = Mutex::new(None);
/// The waiting lines are counted here, since a bounded channel takes all of its memory at once.
static WAITING: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);

struct Backend {
    lines: Sender<(Level, String)>,
    /// This writes to slurmctld's log. Its first argument says whether the line is an error.
    to_controller: fn(bool, &str),
}

/// Returns the work of the thread that writes to syslog.
pub fn install(to_controller: fn(bool, &str)) -> impl FnOnce() + Send {
    let (lines, waiting) = mpsc::channel();
    // It fails only if there is a backend already, which then serves.
    let _ = log::set_logger(Box::leak(Box::new(Backend { lines, to_controller })));
    log::set_max_level(LevelFilter::Debug);
    move || forward(&waiting)
}

pub fn configure(settings: &Log) {
    *SETTINGS.lock() = Some(settings.clone());
}

impl log::Log for Backend {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let most = match SETTINGS.lock().as_ref().map(|settings| settings.level).unwrap_or_default() {
            policy::Level::Error => Level::Error,
            policy::Level::Warn => Level::Warn,
            policy::Level::Info => Level::Info,
            policy::Level::Debug => Level::Debug,
        };
        metadata.level() <= most
    }

    fn log(&self, record: &Record<'_>) {
        let line = || record.args().to_string().replace(char::is_control, " ");
        if record.level() == Level::Error || record.target() == NOTABLE {
            (self.to_controller)(record.level() == Level::Error, &line());
        }
        if !self.enabled(record.metadata()) {
            return;
        }
        if WAITING.load(Ordering::Relaxed) < MOST_WAITING_LINES {
            WAITING.fetch_add(1, Ordering::Relaxed);
            let _ = self.lines.send((record.level(), line()));
        } else {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn flush(&self) {}
}

fn connect(settings: &Log) -> Option<Logger<LoggerBackend, Formatter3164>> {
    use syslog::Facility::*;
    let facility = match settings.facility {
        Facility::Daemon => LOG_DAEMON,
        Facility::User => LOG_USER,
        Facility::Local0 => LOG_LOCAL0,
        Facility::Local1 => LOG_LOCAL1,
        Facility::Local2 => LOG_LOCAL2,
        Facility::Local3 => LOG_LOCAL3,
        Facility::Local4 => LOG_LOCAL4,
        Facility::Local5 => LOG_LOCAL5,
        Facility::Local6 => LOG_LOCAL6,
        Facility::Local7 => LOG_LOCAL7,
    };
    let formatter = Formatter3164 { facility, hostname: None, process: "bursar".into(), pid: std::process::id() };
    match &settings.socket {
        Some(socket) => syslog::unix_custom(formatter, socket).ok(),
        None => syslog::unix(formatter).ok(),
    }
}

/// Without a syslog daemon, the lines are dropped.
fn forward(waiting: &Receiver<(Level, String)>) {
    let mut used = None;
    let mut logger = None;
    let mut last_try = Instant::now();
    for (level, line) in waiting {
        WAITING.fetch_sub(1, Ordering::Relaxed);
        let settings = SETTINGS.lock().clone();
        if settings != used || (logger.is_none() && last_try.elapsed() >= RECONNECT_PAUSE) {
            logger = connect(&settings.clone().unwrap_or_default());
            used = settings;
            last_try = Instant::now();
        }
        let send = |logger: &mut Logger<LoggerBackend, Formatter3164>| match level {
            Level::Error => logger.err(&line),
            Level::Warn => logger.warning(&line),
            Level::Info => logger.info(&line),
            Level::Debug | Level::Trace => logger.debug(&line),
        };
        // A daemon that has restarted has a new socket.
        if logger.as_mut().is_some_and(|logger| send(logger).is_err()) {
            logger = connect(&used.clone().unwrap_or_default())
                .and_then(|mut logger| send(&mut logger).ok().map(|()| logger));
        }
        if let (Some(logger), dropped @ 1..) = (&mut logger, DROPPED.swap(0, Ordering::Relaxed)) {
            let _ = logger.warning(format!("dropped={dropped} lines came faster than syslog took them"));
        }
    }
}
