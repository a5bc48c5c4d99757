//! The controller's one connection to the ledger, and the stamp that says which ledger is its own.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::civil::Date;

use super::policy_watch::replace_file;
use super::usage::{Entry, Usage};
use crate::ledger::{self, Ledger};

/// The bookkeeper tries again in its next round, so it need not wait long for a lock.
const LOCK_TIMEOUT: Duration = Duration::from_millis(300);
/// Before the first verdict it is worth waiting out an import's batch.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
/// With more changes than this, new books are made outside the office.
const MOST_ENTRIES: usize = 5000;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(
        "it is missing, though {0} says that this controller had one; restore it, or remove that stamp to start with empty books"
    )]
    Missing(PathBuf),
    #[error("it is not the ledger that {0} names; put that one back, or remove that stamp to go on with this one")]
    Different(PathBuf),
    #[error("the stamp {0} cannot be used: {1}")]
    Stamp(PathBuf, io::Error),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
}

impl Fault {
    /// The ledger is out of reach, but what was read from it still stands.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Ledger(ledger::Error::Locked | ledger::Error::Sql(_) | ledger::Error::Io(_)))
    }
}

pub enum Change {
    Entries(Vec<Entry>),
    /// Too much has changed to list.
    Many,
    /// It is another file than before, or a restored one, so its snapshot is not the one that was last written.
    Reopened,
}

struct Connection {
    ledger: Ledger,
    /// Device and inode.
    file: Option<(u64, u64)>,
    /// As last read; missing before that.
    versions: Option<Versions>,
}

#[derive(Clone, Copy)]
struct Versions {
    generation: i64,
    revision: i64,
    data: i64,
}

pub struct Store {
    stamp: PathBuf,
    connection: Option<Connection>,
    pub usage: Usage,
    /// `usage` is the ledger's, or there is rightly none yet.
    pub is_loaded: bool,
}

/// It never opens the file: closing a second descriptor would drop SQLite's locks.
fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

impl Store {
    pub fn new(state_folder: &Path) -> Self {
        Self {
            stamp: state_folder.join("bursar.ledger-id"),
            connection: None,
            usage: Usage::default(),
            is_loaded: false,
        }
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.connection.as_ref().filter(|connection| connection.versions.is_some()).map(|connection| &connection.ledger)
    }

    /// A standby stamps nothing, so the ledger has to be opened again once it is in charge.
    pub fn close_unless_stamped(&mut self) {
        self.connection.take_if(|_| !self.stamp.exists());
    }

    /// Nothing, if there is none yet and it is not for a standby to make one.
    fn connect(&self, path: &Path, is_in_charge: bool) -> Result<Option<Connection>, Fault> {
        let unusable = |error| Fault::Stamp(self.stamp.clone(), error);
        let stamped = self
            .stamp
            .try_exists()
            .and_then(|exists| exists.then(|| fs::read_to_string(&self.stamp)).transpose())
            .map_err(unusable)?;
        let patience = if is_in_charge { LOCK_TIMEOUT } else { FIRST_PATIENCE };
        let opened = if stamped.is_none() && is_in_charge {
            Ledger::open_or_create(path, patience)
        } else {
            Ledger::open(path, patience)
        };
        let ledger = match (opened, &stamped) {
            (Err(ledger::Error::Missing), None) => return Ok(None),
            (Err(ledger::Error::Missing), Some(_)) => return Err(Fault::Missing(self.stamp.clone())),
            (opened, _) => opened?,
        };
        let id = ledger.id()?;
        match stamped {
            Some(stamped) if stamped.trim() != id => return Err(Fault::Different(self.stamp.clone())),
            None if is_in_charge => replace_file(&self.stamp, format!("{id}\n").as_bytes()).map_err(unusable)?,
            _ => {}
        }
        Ok(Some(Connection { ledger, file: identity(path), versions: None }))
    }

    /// Brings `usage` up to date, and says how it changed.
    pub fn read(&mut self, path: &Path, today: Date, is_in_charge: bool) -> Result<Change, Fault> {
        let result = self.try_read(path, today, is_in_charge);
        if result.as_ref().is_err_and(|fault| !fault.is_passing()) {
            (self.connection, self.is_loaded) = (None, false);
        }
        result
    }

    fn try_read(&mut self, path: &Path, today: Date, is_in_charge: bool) -> Result<Change, Fault> {
        self.connection.take_if(|open| open.ledger.path() != path || open.file != identity(path));
        if self.connection.is_none() {
            self.connection = self.connect(path, is_in_charge)?;
        }
        let Some(Connection { ledger, versions, .. }) = &mut self.connection else {
            (self.usage, self.is_loaded) = (Usage::default(), true);
            return Ok(Change::Many);
        };
        // All is read before any of it is kept, so that a failure leaves `usage` as the books know it.
        let (now, fresh, totals, holds) = ledger.read(|| {
            ledger.check_format()?;
            let now = Versions {
                generation: ledger.generation()?,
                revision: ledger.revision()?,
                data: ledger.data_version()?,
            };
            let before =
                versions.filter(|before| before.generation == now.generation && before.revision <= now.revision);
            let (mut fresh, mut totals) = (before.is_none().then(Usage::default), Vec::new());
            match (&mut fresh, before) {
                (Some(usage), _) => ledger.totals_after(0, |total| _ = usage.set(total))?,
                (None, Some(before)) if before.revision < now.revision => {
                    ledger.totals_after(before.revision, |total| totals.push(total))?
                }
                _ => {}
            }
            Ok((
                now,
                fresh,
                totals,
                before.is_none_or(|before| before.data != now.data).then(|| ledger.holds()).transpose()?,
            ))
        })?;
        (*versions, self.is_loaded) = (Some(now), true);
        let is_reopened = fresh.map(|fresh| self.usage = fresh).is_some();
        let mut entries = holds.map(|holds| self.usage.set_foreign(holds, today)).unwrap_or_default();
        entries.extend(totals.into_iter().map(|total| self.usage.set(total)));
        Ok(match entries.len() {
            _ if is_reopened => Change::Reopened,
            0..=MOST_ENTRIES => Change::Entries(entries),
            _ => Change::Many,
        })
    }
}
