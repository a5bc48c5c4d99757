//! The controller's one connection to the ledger, and the id file that says which ledger is its own.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;

use super::news::{Basis, InForce, Known, News, Totals, Versions};
use super::usage::{Entry, Usage};
use crate::books::Direction;
use crate::job::{Name, UnixTime};
use crate::ledger::{self, DayTotal, Ledger};
use crate::policy::decisions::Decisions;
use crate::policy::{Policy, replace_file};

/// The bookkeeper tries again in its next round, so it need not wait long for a lock.
const LOCK_TIMEOUT: Duration = Duration::from_millis(300);
/// Before the first verdict it is worth waiting out an import's batch.
pub const FIRST_LOCK_TIMEOUT: Duration = Duration::from_secs(1);
/// With more changes than this, new books are made without locking the state.
const MOST_ENTRIES: usize = 5000;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(
        "it is missing, though {0} says that this controller had one; restore it, or remove that file to start with empty books"
    )]
    Missing(PathBuf),
    #[error("it is not the ledger that {0} names; put that one back, or remove that file to go on with this one")]
    Different(PathBuf),
    #[error("the file {0} cannot be used: {1}")]
    IdFile(PathBuf, io::Error),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
}

impl LedgerError {
    /// The ledger is out of reach, but what was read from it still stands.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Ledger(ledger::Error::Locked | ledger::Error::Sql(_) | ledger::Error::Io(_)))
    }
}

pub enum Change {
    Entries(Vec<Entry>),
    /// Too much has changed to list.
    Many,
    /// The ledger is another file than before, or a restored one, so its snapshot is not the one that was last written.
    Reopened,
}

struct OpenLedger {
    ledger: Ledger,
    file: Option<FileId>,
    /// `None` means that the ledger has not been read yet.
    versions: Option<Versions>,
}

#[derive(Clone, Copy, PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

pub struct LedgerConnection {
    id_file: PathBuf,
    open: Option<OpenLedger>,
    usage: Usage,
    basis: Option<Basis>,
    /// These stay in force while the ledger cannot be read.
    decisions: Arc<Decisions>,
    is_loaded: bool,
    /// The policy by whose moves of accounts the usage has been split.
    split_under: Option<Arc<Policy>>,
    /// The accounts whose use on the day of a move must be read again.
    to_split: BTreeSet<Name>,
}

impl FileId {
    /// It never opens the file: closing a second descriptor would drop SQLite's locks.
    fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|file| Self { device: file.dev(), inode: file.ino() })
    }
}

impl LedgerConnection {
    pub fn new(state_folder: &Path) -> Self {
        Self {
            id_file: state_folder.join("bursar.ledger-id"),
            open: None,
            usage: Usage::default(),
            basis: None,
            decisions: Arc::default(),
            is_loaded: false,
            split_under: None,
            to_split: BTreeSet::new(),
        }
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.open.as_ref().filter(|open| open.versions.is_some()).map(|open| &open.ledger)
    }

    pub fn usage(&self) -> &Usage {
        &self.usage
    }

    pub fn decisions(&self) -> &Arc<Decisions> {
        &self.decisions
    }

    /// Whether the usage is the ledger's. It also is if there is rightly no ledger yet.
    pub fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    /// Whether books that are made from the usage under `policy` are right. An edit of a grant's dates may need other sums.
    pub fn serves(&self, policy: &Arc<Policy>, today: Date) -> bool {
        self.basis.as_ref().is_none_or(|basis| {
            basis.has_reached(today) && basis.outdated_under(policy, self.usage.accounts()).next().is_none()
        })
    }

    /// A standby writes no id file, so it must open the ledger again once it is in charge.
    pub fn close_unless_registered(&mut self) {
        if !self.id_file.exists() {
            self.open = None;
        }
    }

    /// Returns `None` if there is no ledger yet and this controller is a standby, which may not make one.
    fn connect(&self, path: &Path, is_in_charge: bool) -> Result<Option<OpenLedger>, LedgerError> {
        let unusable = |error| LedgerError::IdFile(self.id_file.clone(), error);
        let own_id = match fs::read_to_string(&self.id_file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(unusable)?),
        };
        let timeout = if is_in_charge { LOCK_TIMEOUT } else { FIRST_LOCK_TIMEOUT };
        let may_create = own_id.is_none() && is_in_charge;
        let opened = if may_create { Ledger::open_or_create(path, timeout) } else { Ledger::open(path, timeout) };
        let ledger = match (opened, &own_id) {
            (Err(ledger::Error::Missing), None) => return Ok(None),
            (Err(ledger::Error::Missing), Some(_)) => return Err(LedgerError::Missing(self.id_file.clone())),
            (opened, _) => opened?,
        };
        let id = ledger.id()?;
        if own_id.is_some_and(|own| own.trim() != id) {
            return Err(LedgerError::Different(self.id_file.clone()));
        }
        if may_create {
            replace_file(&self.id_file, format!("{id}\n").as_bytes()).map_err(unusable)?;
        }
        Ok(Some(OpenLedger { ledger, file: FileId::of(path), versions: None }))
    }

    /// Brings the usage up to date, and says how it has changed.
    pub fn read(
        &mut self,
        path: &Path,
        today: Date,
        is_in_charge: bool,
        in_force: InForce<'_>,
    ) -> Result<Change, LedgerError> {
        let result = self.try_read(path, today, is_in_charge, in_force);
        match &result {
            Ok(_) => self.is_loaded = true,
            Err(error) if error.is_temporary() => {}
            Err(_) => {
                self.open = None;
                self.is_loaded = false;
            }
        }
        result
    }

    fn try_read(
        &mut self,
        path: &Path,
        today: Date,
        is_in_charge: bool,
        in_force: InForce<'_>,
    ) -> Result<Change, LedgerError> {
        self.open.take_if(|open| open.ledger.path() != path || open.file != FileId::of(path));
        if self.open.is_none() {
            self.open = self.connect(path, is_in_charge)?;
        }
        let Some(open) = &mut self.open else {
            (self.usage, self.basis) = (Usage::default(), None);
            return Ok(Change::Many);
        };
        open.ledger.follow_format()?;
        let known = Known {
            versions: open.versions,
            basis: self.basis.as_ref(),
            usage: &self.usage,
            decisions: &self.decisions,
        };
        let News { versions, basis, totals, holds, decisions } =
            open.ledger.read(|| News::read(&open.ledger, &known, today, in_force))?;
        (open.versions, self.basis, self.decisions) = (Some(versions), Some(basis), decisions);
        let (days, accounts) = match totals {
            Totals::Changed { days, accounts } => (days, accounts),
            Totals::Whole { usage, is_reopened } => {
                (self.usage, self.split_under) = (usage, None);
                self.usage.set_foreign(holds.unwrap_or_default(), today);
                return Ok(if is_reopened { Change::Reopened } else { Change::Many });
            }
        };
        if let Some(listed) = self.split_under.as_ref().map(|policy| &policy.accounts).filter(|all| all.has_moves()) {
            let is_split =
                |total: &&DayTotal| listed.moves_above(&total.payer.account).iter().any(|moved| moved.day == total.day);
            self.to_split.extend(days.iter().filter(is_split).map(|total| total.payer.account.clone()));
            let has_moved = |account: &&Name| !listed.moves_above(account).is_empty();
            self.to_split.extend(accounts.iter().map(|(account, _)| account).filter(has_moved).cloned());
        }
        let mut entries = holds.map(|holds| self.usage.set_foreign(holds, today)).unwrap_or_default();
        entries.extend(days.iter().map(|total| self.usage.set(total)));
        for (account, totals) in accounts {
            entries.extend(self.usage.entries_of(&account, Direction::Out));
            self.usage.set_account(account.clone(), &totals);
            entries.extend(self.usage.entries_of(&account, Direction::In));
        }
        Ok(if entries.len() <= MOST_ENTRIES { Change::Entries(entries) } else { Change::Many })
    }

    /// Splits the use of each day on which an account was moved, where that is out of date. It adds each difference to
    /// `entries`. After an error, the next call goes on with the rest.
    pub fn split_at_moves(&mut self, policy: &Arc<Policy>, entries: &mut Vec<Entry>) -> Result<(), LedgerError> {
        let accounts = &policy.accounts;
        let before = self.split_under.replace(policy.clone());
        if accounts.has_moves() && !before.as_ref().is_some_and(|before| Arc::ptr_eq(before, policy)) {
            let moves_before = |name: &str| before.as_ref().map(|before| before.accounts.moves_above(name));
            let is_outdated = |name: &&Name| accounts.moves_above(name) != moves_before(name).unwrap_or_default();
            self.to_split.extend(accounts.names().filter(is_outdated).cloned());
        }
        let Some(OpenLedger { ledger, .. }) = self.open.as_ref().filter(|_| !self.to_split.is_empty()) else {
            return Ok(());
        };
        ledger.read(|| {
            let open_runs = ledger.open_runs()?;
            while let Some(account) = self.to_split.first().cloned() {
                let totals = ledger.use_before_moves(policy, &account, &open_runs, UnixTime::MAX)?;
                self.to_split.remove(&account);
                entries.extend(self.usage.set_before_moves(account, totals));
            }
            Ok(())
        })?;
        Ok(())
    }
}
