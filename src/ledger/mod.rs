//! The ledger records what happened, in SQLite. It uses a rollback journal, which works on shared storage and for
//! readers who cannot write.

mod acknowledgements;
mod answers;
pub mod backup;
mod closing;
mod columns;
mod corrections;
mod decisions;
mod earlier;
mod entries;
mod formats;
mod moves;
mod notices;
mod paging;
mod peers;
mod prices;
mod queue;
mod repricing;
mod roster;
mod runs;
mod snapshot;
mod tokens;
mod totals;
mod verdicts;
mod view;
mod zones;

use std::cell::{Cell, RefCell};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::ffi::SQLITE_READONLY_ROLLBACK;
use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, ToSql, Transaction, TransactionBehavior};
use serde::de::DeserializeOwned;

pub use acknowledgements::Acknowledgement;
pub use answers::StoredAnswer;
pub use closing::{Figures, Heading, LineKey, Lines, RunKind};
pub use corrections::{Adjustment, Correction, Signature};
pub use decisions::Decision;
pub use entries::{Entry, EntryIds, EntryKind};
pub use notices::SentNotice;
pub use paging::{RunCursor, StoredRun};
pub use peers::{Peer, PeerNews, Peers};
pub use prices::{PriceHistory, Repriced};
pub use queue::{JobLabels, QueueHold, QueuedJobRow};
pub use repricing::{PriceChange, Repricing};
pub use runs::Posted;
pub use snapshot::{ControllerStatus, HoldRow, ParkedJob, SnapshotEntry};
pub use tokens::Token;
pub use totals::{DayTotal, Sums};
pub use verdicts::{VerdictCount, VerdictKey};
pub use view::View;
pub use zones::Zones;

use crate::calendar::Calendar;
use crate::job::Name;
use crate::policy::decisions::Closed;

/// A command waits this long for another process to unlock the file.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no such file; the controller makes it when it first runs, and so do `bursar import` and `bursar adjust`"
    )]
    Missing,
    #[error("it is not a ledger of bursar's, or it is damaged; restore it from a backup")]
    Damaged,
    #[error("it has format {0}, from a newer release; this one reads up to {newest}", newest = formats::NEWEST)]
    Newer(usize),
    #[error("another process keeps it locked")]
    Locked,
    #[error(
        "a write to it was cut short, and only a user who may write to it can undo that; start the controller, or run \
         `bursar status` as the ledger's owner, and never delete its journal"
    )]
    Interrupted,
    #[error("a run has changed while it was being repriced")]
    RepricingIsOutdated,
    #[error(transparent)]
    Sql(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Self::Damaged,
            _ if error.sqlite_error().is_some_and(|error| error.extended_code == SQLITE_READONLY_ROLLBACK) => {
                Self::Interrupted
            }
            _ => Self::Sql(error),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

fn connection(path: &Path, flags: OpenFlags, lock_timeout: Duration) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(lock_timeout)?;
    // A commit removes the journal. Unless the folder is then synced, a loss of power may bring the journal back, and
    // that undoes the commit.
    connection.pragma_update(None, "synchronous", "EXTRA")?;
    Ok(connection)
}

pub struct Ledger {
    connection: Connection,
    path: PathBuf,
    /// The file has an older format, and temporary tables stand in for what that lacks.
    has_stand_ins: Cell<bool>,
}

impl Ledger {
    /// Opens a ledger that exists. It is opened for writing too, if the file allows that.
    pub fn open(path: &Path, lock_timeout: Duration) -> Result<Self> {
        if !path.try_exists()? {
            return Err(Error::Missing);
        }
        Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, lock_timeout, false)
    }

    /// If root creates the ledger, it gives the file to the folder's owner, who is the controller's user.
    pub fn open_or_create(path: &Path, lock_timeout: Duration) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let is_new = !path.try_exists()?;
        if is_new {
            fs::create_dir_all(folder)?;
        }
        let ledger =
            Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE, lock_timeout, true)?;
        if is_new && nix::unistd::geteuid().is_root() {
            let owner = fs::metadata(folder)?;
            std::os::unix::fs::chown(path, Some(owner.uid()), Some(owner.gid()))?;
        }
        Ok(ledger)
    }

    /// Makes an empty ledger that leaves no file.
    pub fn scratch() -> Result<Self> {
        Self::connect(
            Path::new(""),
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
            LOCK_TIMEOUT,
            true,
        )
    }

    fn connect(path: &Path, flags: OpenFlags, lock_timeout: Duration, may_be_empty: bool) -> Result<Self> {
        let ledger = Self {
            connection: connection(path, flags, lock_timeout)?,
            path: path.into(),
            has_stand_ins: Cell::new(false),
        };
        ledger.connection.set_prepared_statement_cache_capacity(64);
        ledger.take_up_format(may_be_empty)?;
        Ok(ledger)
    }

    /// Gives a large import the memory to keep its indexes in.
    pub fn enlarge_cache(&self) -> Result<()> {
        Ok(self.connection.pragma_update(None, "cache_size", -65_536)?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn meta<T: FromSql>(&self, key: &str) -> Result<Option<T>> {
        Ok(self
            .connection
            .prepare_cached("SELECT value FROM meta WHERE key = ?")?
            .query_row([key], |row| row.get("value"))
            .optional()?)
    }

    fn document<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.meta::<String>(key)?.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// The controller writes this id to the ledger id file in its state folder.
    pub fn id(&self) -> Result<String> {
        self.meta("id")?.ok_or(Error::Damaged)
    }

    /// The generation changes when the ledger is restored. Revisions of different generations cannot be compared.
    pub fn generation(&self) -> Result<i64> {
        Ok(self.meta("generation")?.unwrap_or(0))
    }

    /// The revision rises with every change to the totals, and with every decision.
    pub fn revision(&self) -> Result<i64> {
        self.meta("revision")?.ok_or(Error::Damaged)
    }

    /// This number changes when another process has written.
    pub fn data_version(&self) -> Result<i64> {
        Ok(self.connection.pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    /// The name is empty until a controller or an import sets it.
    pub fn cluster_name(&self) -> Result<Name> {
        Ok(self.meta::<String>("cluster_name")?.unwrap_or_default().into())
    }

    /// Runs queries that must see one state of the ledger.
    pub fn read<T>(&self, queries: impl FnOnce() -> Result<T>) -> Result<T> {
        let _transaction =
            self.connection.is_autocommit().then(|| self.connection.unchecked_transaction()).transpose()?;
        queries()
    }

    /// Begins a transaction, and locks out other writers. `calendar` decides which days its entries fall on.
    pub fn write<'a>(&'a self, calendar: &'a Calendar) -> Result<Writer<'a>> {
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        // A dry run or a refused write rolls the migration back too, and so leaves an older controller its ledger.
        if self.has_stand_ins.get() {
            self.migrate_in(&transaction, false)?;
        }
        // A newer release may have migrated the ledger since it was opened.
        self.format(false)?;
        let longest_run = Cell::new(self.meta("longest_run")?.unwrap_or(0));
        Ok(Writer {
            cluster: self.cluster_name()?,
            longest_run,
            closed: Cell::new(self.closed()?),
            ledger: self,
            transaction,
            calendar,
            zones: self.zones(calendar)?,
            has_noted_zone: Cell::new(false),
            changes: RefCell::default(),
        })
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(parameters, read)?.collect()
    }
}

/// A dry run does all the work of a write, and then keeps nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteMode {
    Commit,
    DryRun,
}

impl WriteMode {
    pub fn new(is_dry_run: bool) -> Self {
        if is_dry_run { Self::DryRun } else { Self::Commit }
    }
}

/// A transaction that writes. Nothing is kept unless it is committed.
pub struct Writer<'a> {
    ledger: &'a Ledger,
    transaction: Transaction<'a>,
    calendar: &'a Calendar,
    zones: Zones,
    has_noted_zone: Cell<bool>,
    cluster: Name,
    /// The length of the longest run, in seconds. It limits the search for the runs that overlap a given time.
    longest_run: Cell<i64>,
    closed: Cell<Option<Closed>>,
    changes: RefCell<totals::Changes>,
}

impl Writer<'_> {
    fn execute(&self, sql: &str, parameters: impl rusqlite::Params) -> Result<usize> {
        Ok(self.transaction.prepare_cached(sql)?.execute(parameters)?)
    }

    fn set_meta(&self, key: &str, value: impl ToSql) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value)).map(drop)
    }

    fn delete_meta(&self, key: &str) -> Result<()> {
        self.execute("DELETE FROM meta WHERE key = ?", [key]).map(drop)
    }

    pub fn cluster_name(&self) -> &str {
        &self.cluster
    }

    /// Sets the cluster's name. Runs that were entered while the ledger had no name are given this one.
    pub fn name_cluster(&mut self, name: &str) -> Result<()> {
        if self.cluster.is_empty() {
            for table in ["runs", "corrections", "prices", "entries"] {
                self.execute(&format!("UPDATE OR IGNORE {table} SET cluster = ? WHERE cluster = ''"), [name])?;
            }
        }
        self.cluster = name.into();
        self.set_meta("cluster_name", name)
    }

    pub fn finish(self, mode: WriteMode) -> Result<()> {
        match mode {
            WriteMode::Commit => self.commit(),
            WriteMode::DryRun => Ok(()),
        }
    }

    pub fn commit(self) -> Result<()> {
        self.write_totals()?;
        self.transaction.commit()?;
        self.ledger.has_stand_ins.set(false);
        Ok(())
    }
}
