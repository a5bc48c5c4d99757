//! Makes and restores copies of the ledger. It uses SQLite's locks, so the controller may run at the same time.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;

use super::{ControllerStatus, Decision, Error, LOCK_TIMEOUT, Ledger, Result};
use crate::job::Name;

/// What a ledger has in it.
#[derive(Clone, Debug, Serialize)]
pub struct Contents {
    pub id: String,
    pub format: usize,
    pub cluster: Name,
    pub runs: i64,
    /// The number of refunds, adjustments and repricings.
    pub corrections: i64,
    pub decisions: i64,
    #[serde(skip)]
    pub controller: Option<ControllerStatus>,
}

/// A ledger that is opened without migrating an older format, because a backup is the way back from an upgrade.
pub struct Archive(Ledger);

/// A temporary file beside its final path. It is removed unless it has been moved there.
struct Draft(PathBuf);

impl Draft {
    fn beside(path: &Path) -> Self {
        Self(path.with_added_extension(format!("part{}", std::process::id())))
    }

    fn move_to(self, path: &Path) -> Result<()> {
        fs::rename(&self.0, path)?;
        Ok(File::open(folder_of(path)?)?.sync_all()?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn folder_of(path: &Path) -> Result<PathBuf> {
    Ok(std::path::absolute(path)?.with_file_name(""))
}

/// The copy is made in one step, because a write between two steps would start it again.
fn copy(from: &Connection, to: &mut Connection) -> Result<()> {
    match Backup::new(from, to)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err(Error::Locked),
    }
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.try_exists()? {
            return Err(Error::Missing);
        }
        let connection = super::connection(path, OpenFlags::SQLITE_OPEN_READ_WRITE, LOCK_TIMEOUT)?;
        let ledger = Ledger { connection, path: path.into(), has_stand_ins: false.into() };
        ledger.read(|| ledger.format(false))?;
        Ok(Self(ledger))
    }

    pub fn id(&self) -> Result<String> {
        self.0.id()
    }

    pub fn contents(&self) -> Result<Contents> {
        let ledger = &self.0;
        let count = |table| {
            ledger.connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, i64>(0))
        };
        ledger.read(|| {
            let format = ledger.format(false)?;
            let count_if_there = |table| if format > 1 { count(table) } else { Ok(0) };
            Ok(Contents {
                id: ledger.id()?,
                format,
                cluster: ledger.cluster_name()?,
                runs: count("runs")?,
                corrections: count("corrections")? + count_if_there("repricings")?,
                decisions: count_if_there("decisions WHERE origin = ''")?,
                controller: ledger.controller_status()?,
            })
        })
    }

    /// Lists this ledger's own decisions that `other` lacks, the oldest first.
    pub fn decisions_missing_from(&self, other: &Self) -> Result<Vec<Decision>> {
        let own = |Self(ledger): &Self| {
            if ledger.format(false)? > 1 { ledger.own_decisions_after(0) } else { Ok(Vec::new()) }
        };
        let kept: BTreeSet<String> = own(other)?.into_iter().map(|decision| decision.id).collect();
        Ok(own(self)?.into_iter().filter(|decision| !kept.contains(&decision.id)).collect())
    }

    /// Reads every page, to check that none is damaged.
    pub fn verified(&self) -> Result<Contents> {
        let result: String = self.0.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if result == "ok" { self.contents() } else { Err(Error::Damaged) }
    }

    fn draft_beside(&self, path: &Path) -> Result<Draft> {
        let draft = Draft::beside(path);
        // Even while it is written, a copy may be read only by those who may read the original.
        let mode = fs::metadata(&self.0.path)?.mode() | 0o600;
        File::options().write(true).create_new(true).mode(mode).open(&draft.0)?;
        copy(&self.0.connection, &mut Connection::open(&draft.0)?)?;
        Ok(draft)
    }

    /// Either `path` gets a complete and undamaged copy, or it stays as it was. The copy is checked after the ledger
    /// has been unlocked.
    pub fn save_as(&self, path: &Path) -> Result<Contents> {
        let draft = self.draft_beside(path)?;
        let contents = Self::open(&draft.0)?.verified()?;
        draft.move_to(path).map(|()| contents)
    }

    /// Makes this backup the ledger at `path`. The file that was there is kept as `old_path`.
    pub fn restore_to(&self, path: &Path, old_path: &Path) -> Result<()> {
        let folder = folder_of(path)?;
        fs::create_dir_all(&folder)?;
        let draft = self.draft_beside(path)?;
        // The new file gets the mode of the old one. It also gets the folder's owner, who is the controller's user.
        let mode = fs::metadata(path).map_or(0o644, |old| old.mode());
        fs::set_permissions(&draft.0, fs::Permissions::from_mode(mode))?;
        if nix::unistd::geteuid().is_root() {
            let owner = fs::metadata(&folder)?;
            std::os::unix::fs::chown(&draft.0, Some(owner.uid()), Some(owner.gid()))?;
        }
        let restored = Ledger::open(&draft.0, LOCK_TIMEOUT)?;
        restored.require_newest_format()?;
        // A new generation tells the readers that the ledger has been restored.
        let generation = jiff::Timestamp::now().as_microsecond();
        restored.connection.execute("INSERT OR REPLACE INTO meta VALUES ('generation', ?)", [generation])?;
        restored.mark_restore(generation)?;

        let mut old = match Self::open(path).and_then(Self::locked) {
            Err(Error::Missing | Error::Damaged) => None,
            old => Some(old?),
        };
        // The tokens of a ledger that is damaged, or of the first format, cannot be read.
        if let Some(tokens) = old.as_ref().and_then(|old| old.0.tokens().ok()) {
            restored.keep_revoked(&tokens)?;
        }
        if let Some(old) = old.as_mut().filter(|old| old.is_readable_with_id_of(&restored)) {
            // The pages are copied into the existing file, so that processes that have it open can continue.
            old.draft_beside(old_path)?.move_to(old_path)?;
            return copy(&restored.connection, &mut old.0.connection);
        }
        if path.exists() {
            fs::hard_link(path, old_path)?;
        }
        // The old journal is moved too, or SQLite would roll the new file back with it.
        let journal = |file: &Path| PathBuf::from(format!("{}-journal", file.display()));
        if journal(path).exists() {
            fs::rename(journal(path), journal(old_path))?;
        }
        draft.move_to(path)
    }

    /// Locks the ledger until it is closed, so that no entry is written between saving the old ledger and restoring the
    /// new one.
    fn locked(self) -> Result<Self> {
        self.0.connection.execute_batch("BEGIN EXCLUSIVE; PRAGMA locking_mode = EXCLUSIVE; COMMIT")?;
        Ok(self)
    }

    /// Only such a ledger may be overwritten in place. A controller compares the id with its ledger id file only when
    /// the file has been replaced.
    fn is_readable_with_id_of(&self, other: &Ledger) -> bool {
        matches!((self.contents(), other.id()), (Ok(own), Ok(id)) if own.id == id)
    }
}
