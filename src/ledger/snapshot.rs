//! The snapshot is a copy of the controller's holds, parks and open runs, for other processes and for the next controller.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Ledger, Result, Writer, columns};
use crate::billing::{Amount, Payer};
use crate::books::{FundsHold, HoldKey, OpenReservations, OpenRun};
use crate::job::{AccountTree, Cluster, Name, UnixTime};
use crate::policy::{HeldBackEdit, Mode};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ControllerStatus {
    /// When the snapshot was last known to be right.
    pub heartbeat: UnixTime,
    pub slurm_release: String,
    pub bursar_release: String,
    pub policy_path: PathBuf,
    pub policy_loaded: UnixTime,
    /// The id of the text of the policy in force.
    pub policy_id: String,
    pub mode: Mode,
    /// Why the policy file as it now stands is not the one in force.
    pub policy_problems: Vec<String>,
    /// The edit that waits for `bursar accept`. It is among the `policy_problems` too.
    pub held_back: Option<HeldBackEdit>,
    /// When the bookkeeper last made a pass.
    pub last_pass: UnixTime,
    pub pass_seconds: f64,
    /// The longest that bursar has kept Slurm's jobs locked at one time, since the controller started.
    pub longest_lock_seconds: f64,
    pub jobs: u64,
    /// These two count the calls of `job_submit` since the controller started.
    pub hook_calls: u64,
    pub hook_seconds: f64,
    pub panics: u64,
    /// How often the audit has found and repaired a difference since the controller started.
    pub audit_repairs: u64,
}

impl ControllerStatus {
    /// How often an idle controller writes.
    pub const HEARTBEAT_SECONDS: i64 = 30;

    /// Whether it says something that should not wait for the next heartbeat.
    pub fn has_news_since(&self, earlier: &Self) -> bool {
        let news = |status: &Self| (status.policy_loaded, status.mode, status.audit_repairs);
        news(self) != news(earlier)
            || self.policy_id != earlier.policy_id
            || self.policy_problems != earlier.policy_problems
    }

    /// If the controller has stopped writing, nothing is known of what ran after its last write.
    pub fn last_known(status: Option<&Self>, now: UnixTime) -> UnixTime {
        status.filter(|status| status.is_stale(now)).map_or(now, |status| status.heartbeat)
    }

    pub fn is_stale(&self, now: UnixTime) -> bool {
        now - self.heartbeat > 3 * Self::HEARTBEAT_SECONDS
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HoldRow {
    /// The cluster that the row was copied from. It is empty for this ledger's own rows.
    pub origin: Name,
    pub payer: Payer,
    pub hold: FundsHold,
    /// What another cluster's running jobs have used so far.
    pub accrued: Amount,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ParkedJob {
    pub job: u32,
    pub account: Name,
    pub user: Name,
    pub reason: String,
}

/// What the snapshot has to say of one job.
#[derive(Clone, Debug)]
pub enum SnapshotEntry {
    Open(Arc<OpenRun>),
    Parked(ParkedJob),
    Nothing,
}

impl SnapshotEntry {
    pub fn user_mut(&mut self) -> Option<&mut Name> {
        match self {
            Self::Open(open) => Some(&mut Arc::make_mut(open).priced.run.user),
            Self::Parked(park) => Some(&mut park.user),
            Self::Nothing => None,
        }
    }
}

impl Ledger {
    /// `None` means that no controller has ever written here.
    pub fn controller_status(&self) -> Result<Option<ControllerStatus>> {
        self.document("controller")
    }

    pub fn cluster(&self) -> Result<Option<Cluster>> {
        self.document("cluster")
    }

    /// It is empty until a controller has written it.
    pub fn account_tree(&self) -> Result<AccountTree> {
        Ok(self.document("account_tree")?.unwrap_or_default())
    }

    pub fn holds(&self) -> Result<Vec<HoldRow>> {
        self.rows("SELECT * FROM holds", [], |row| {
            let hold = FundsHold { amount: row.get("held")?, jobs: row.get("jobs")? };
            Ok(HoldRow {
                origin: columns::name(row, "origin")?,
                payer: columns::payer(row)?,
                hold,
                accrued: row.get("accrued")?,
            })
        })
    }

    /// What queued jobs hold of periods that have not started.
    pub fn later_holds(&self) -> Result<Vec<(HoldKey, FundsHold)>> {
        Ok(self.document("later_holds")?.unwrap_or_default())
    }

    pub fn open_reservations(&self) -> Result<OpenReservations> {
        Ok(self.document("reservations")?.unwrap_or_default())
    }

    pub fn open_runs(&self) -> Result<Vec<(u32, OpenRun)>> {
        self.rows("SELECT job, run FROM open_runs", [], |row| {
            Ok((row.get("job")?, serde_json::from_str(&row.get::<_, String>("run")?)?))
        })
    }

    pub fn parked_jobs(&self) -> Result<Vec<ParkedJob>> {
        self.rows("SELECT * FROM parks", [], |row| {
            Ok(ParkedJob {
                job: row.get("job")?,
                account: columns::name(row, "account")?,
                user: columns::name(row, "user")?,
                reason: row.get("reason")?,
            })
        })
    }
}

impl Writer<'_> {
    pub fn set_controller_status(&self, status: &ControllerStatus) -> Result<()> {
        self.set_meta("controller", serde_json::to_string(status)?)
    }

    pub fn set_cluster(&mut self, cluster: &Cluster) -> Result<()> {
        self.name_cluster(&cluster.name)?;
        self.set_meta("cluster", serde_json::to_string(cluster)?)
    }

    pub fn set_account_tree(&self, tree: &AccountTree) -> Result<()> {
        self.set_meta("account_tree", serde_json::to_string(tree)?)
    }

    pub fn set_open_reservations(&self, reservations: &OpenReservations) -> Result<()> {
        self.set_meta("reservations", serde_json::to_string(reservations)?)
    }

    /// Empties this controller's snapshot, before it is written whole.
    pub fn clear_snapshot(&self) -> Result<()> {
        Ok(self.transaction.execute_batch(
            "DELETE FROM holds WHERE origin = ''; DELETE FROM open_runs; DELETE FROM parks; DELETE FROM queued_jobs; \
                DELETE FROM meta WHERE key = 'later_holds'",
        )?)
    }

    /// Replaces the holds that have these keys.
    pub fn set_queued_holds(&self, holds: Vec<(HoldKey, FundsHold)>) -> Result<()> {
        let (later, todays): (Vec<_>, Vec<_>) = holds.into_iter().partition(|(key, _)| key.later_day.is_some());
        for (HoldKey { payer, .. }, hold) in todays {
            self.set_hold(&HoldRow { origin: Name::default(), payer, hold, accrued: Amount::ZERO })?;
        }
        if later.is_empty() {
            return Ok(());
        }
        let all: BTreeMap<HoldKey, FundsHold> = self.ledger.later_holds()?.into_iter().chain(later).collect();
        let kept: Vec<(HoldKey, FundsHold)> = all.into_iter().filter(|(_, hold)| hold.jobs != 0).collect();
        self.set_meta("later_holds", serde_json::to_string(&kept)?)
    }

    pub fn set_hold(&self, HoldRow { origin, payer, hold, accrued }: &HoldRow) -> Result<()> {
        let (origin, account, pool, user) = (&**origin, &*payer.account, &*payer.pool, &*payer.user);
        match hold.jobs {
            0 => self.execute(
                "DELETE FROM holds WHERE origin = ? AND account = ? AND pool = ? AND user = ?",
                [origin, account, pool, user],
            ),
            jobs => self.execute(
                "INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![origin, account, pool, user, hold.amount, jobs, accrued],
            ),
        }
        .map(drop)
    }

    pub fn set_snapshot_entry(&self, job: u32, entry: &SnapshotEntry) -> Result<()> {
        self.execute("DELETE FROM open_runs WHERE job = ?", [job])?;
        self.execute("DELETE FROM parks WHERE job = ?", [job])?;
        match entry {
            SnapshotEntry::Open(run) => {
                self.execute("INSERT INTO open_runs VALUES (?, ?)", params![job, serde_json::to_string(run)?])
            }
            SnapshotEntry::Parked(park) => self.execute(
                "INSERT INTO parks VALUES (?, ?, ?, ?)",
                params![job, &*park.account, &*park.user, park.reason],
            ),
            SnapshotEntry::Nothing => Ok(0),
        }
        .map(drop)
    }
}
