//! Between the plugin's state and the disk. The policy and the ledger come in here, and `writing` takes the rest out.

mod auditing;
mod connection;
mod edits;
mod forgotten_ends;
mod news;
mod policy_watch;
mod tree_watch;
mod usage;
mod writing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::job::{AccountTree, Roster, UnixTime};
use crate::ledger::{self, ControllerStatus};
use crate::plugin::SharedState;
use crate::plugin::log::NOTABLE;
use crate::plugin::state::PluginState;
use crate::policy::{Additions, Policy};
use connection::{Change, LedgerConnection, LedgerError};
use policy_watch::PolicyWatch;
use tree_watch::TreeWatch;
use writing::{Outbox, TypedAccounts, UserNames, Written};

/// An import locks the ledger for a moment at a time, which is no cause for an alarm.
const LOCK_GRACE_SECONDS: u64 = 3;

pub struct Storage {
    watch: PolicyWatch,
    tree: TreeWatch,
    connection: LedgerConnection,
    /// It is called with each policy that comes into force.
    announce: fn(&Policy),
    /// Where a new policy came from. The log tells of it only once the hooks use it.
    policy_source: Option<String>,
    status: ControllerStatus,
    roster: Arc<Roster>,
    snapshot: Snapshot,
    outbox: Outbox,
    /// So many of the state's ended runs are in the ledger, but not yet in the totals that were read from it.
    written_runs: usize,
    /// The books have the ledger's figures, under the policy in force.
    knows_funds: bool,
    failure: Option<Failure>,
    user_names: UserNames,
    typed_accounts: TypedAccounts,
}

/// How the ledger's snapshot stands to the plugin's state.
enum Snapshot {
    /// Another controller wrote it, and its open runs have not been taken up.
    Foreign,
    /// The next write must replace it whole.
    Outdated,
    /// It lacks only the latest changes.
    Current(Box<Written>),
}

struct Failure {
    since: UnixTime,
    /// What the log has said of its effect.
    alarm: Option<&'static str>,
}

impl Storage {
    pub fn new(policy: PathBuf, state_folder: &Path, announce: fn(&Policy)) -> Self {
        Self {
            status: ControllerStatus {
                policy_path: policy.clone(),
                bursar_release: env!("CARGO_PKG_VERSION").into(),
                ..ControllerStatus::default()
            },
            watch: PolicyWatch::new(policy, state_folder),
            tree: TreeWatch::default(),
            connection: LedgerConnection::new(state_folder),
            announce,
            policy_source: None,
            roster: Arc::default(),
            snapshot: Snapshot::Foreign,
            outbox: Outbox::default(),
            written_runs: 0,
            knows_funds: false,
            failure: None,
            user_names: UserNames::default(),
            typed_accounts: TypedAccounts::default(),
        }
    }

    /// Another controller may have had the jobs. At a first start, a hook may have scanned them already.
    pub fn take_over(&mut self, state: &SharedState, now: UnixTime, has_been_in_charge: bool) {
        self.restart_if(state, now, |state| has_been_in_charge || !state.has_scanned());
        self.connection.close_unless_registered();
    }

    /// Makes the state anew from what the ledger says.
    pub fn restart(&mut self, state: &SharedState, now: UnixTime) {
        self.restart_if(state, now, |_| true);
    }

    fn restart_if(&mut self, state: &SharedState, now: UnixTime, is_needed: impl Fn(&PluginState) -> bool) {
        let Some(policy) = self.watch.policy().filter(|_| state.lock().as_ref().is_some_and(&is_needed)) else {
            return;
        };
        let policy = self.tree.policy_in_force(policy, self.connection.decisions());
        let books = self.connection.usage().books(&policy, policy.calendar.moment(now).day);
        // A hook may have scanned the jobs while the books were being made.
        if let Some(state) = state.lock().as_mut().filter(|state| is_needed(state)) {
            state.start_afresh(books, now);
        }
        self.snapshot = Snapshot::Foreign;
    }

    pub fn set_roster(&mut self, roster: Roster) {
        if roster != *self.roster {
            self.roster = Arc::new(roster);
        }
    }

    pub fn follows_accounts(&self) -> bool {
        self.watch.policy().is_some_and(|policy| policy.slurm.follows_any())
    }

    /// Says whether the books are out of date, because an account is new or has moved. The next read renews them.
    pub fn observe_accounts(&mut self, seen: AccountTree, now: UnixTime) -> bool {
        self.tree.observe(seen, now) && self.watch.policy().is_some_and(|policy| policy.slurm.accounts)
    }

    /// `seconds` is `None` for a pass that did not scan the jobs.
    pub fn note_pass(&mut self, now: UnixTime, seconds: Option<f64>, lock_seconds: f64, slurm_release: String) {
        self.status.last_pass = now;
        self.status.pass_seconds = seconds.unwrap_or(self.status.pass_seconds);
        self.status.longest_lock_seconds = self.status.longest_lock_seconds.max(lock_seconds);
        self.status.slurm_release = slurm_release;
    }

    /// Reads an edited policy, and what others have written to the ledger.
    pub fn read(&mut self, state: &SharedState, now: UnixTime, is_in_charge: bool) {
        let known = Additions { tree: self.tree.tree().clone(), decisions: self.connection.decisions().clone() };
        let is_new_policy = self.watch.poll(now, &known, !is_in_charge);
        self.status.policy_problems = self.watch.errors().to_vec();
        self.status.held_back = self.watch.held_back().cloned();
        let Some(policy) = self.watch.policy().cloned() else { return };
        if is_new_policy {
            (self.announce)(&policy);
            self.status.policy_loaded = now;
            self.status.policy_id = self.watch.policy_id().unwrap_or_default();
            self.status.mode = policy.mode;
            self.policy_source = Some(match self.watch.errors() {
                [] => self.watch.path().display().to_string(),
                _ => "the saved copy".into(),
            });
        }
        if is_in_charge {
            self.watch.save();
        }
        if let Err(error) = self.read_ledger(state, now, is_in_charge).and_then(|()| self.recover(state)) {
            self.report_failure(&policy, &error, now);
        }
    }

    /// Brings the books up to date with the policy and the ledger. The policy comes into force even if the ledger fails.
    fn read_ledger(&mut self, state: &SharedState, now: UnixTime, is_in_charge: bool) -> Result<(), LedgerError> {
        let Some(written) = self.watch.policy() else { return Ok(()) };
        let today = written.calendar.moment(now).day;
        let change = self.connection.read(&written.ledger, today, is_in_charge, &mut |decisions, stored| {
            stored.into_iter().for_each(|tree| self.tree.merge(tree));
            self.tree.policy_in_force(written, decisions)
        });
        let (mut entries, mut needs_books) = (Vec::new(), false);
        let read = change.map(|change| match change {
            Change::Entries(changed) => entries = changed,
            Change::Many => needs_books = true,
            Change::Reopened => {
                needs_books = true;
                self.snapshot = Snapshot::Foreign;
            }
        });
        let policy = &self.tree.policy_in_force(written, self.connection.decisions());
        let is_served = self.connection.serves(policy, today);
        // An import locks the ledger only for a moment, so the old policy stays until the new one can have its sums.
        if !is_served && read.as_ref().is_err_and(|error| self.is_brief_lock(error, now)) {
            return read;
        }
        self.knows_funds = self.connection.is_loaded() && is_served;
        let split = if read.is_ok() { self.connection.split_at_moves(policy, &mut entries) } else { Ok(()) };
        needs_books |= !state.lock().as_ref().is_some_and(|state| Arc::ptr_eq(state.policy(), policy));
        let new_books = needs_books.then(|| self.connection.usage().books(policy, today));

        let mut locked = state.lock();
        let mut old_books = None;
        match (locked.as_mut(), new_books) {
            (None, books) => *locked = books.map(|books| PluginState::new(books, now)),
            (Some(state), Some(books)) => old_books = Some(state.replace_books(books, now)),
            (Some(state), None) => state.enter_from_ledger(|books| {
                for entry in &entries {
                    entry.enter(books);
                }
            }),
        }
        if let Some(state) = locked.as_mut() {
            if read.is_ok() {
                state.confirm_ended_runs(std::mem::take(&mut self.written_runs));
            }
            state.set_funds_known(self.knows_funds);
        }
        // Logging, or freeing the old books, takes long enough to keep a hook waiting.
        drop(locked);
        if let Some(source) = self.policy_source.take() {
            log::info!(target: NOTABLE, "policy loaded from {source}");
        }
        drop(old_books);
        read.and(split)
    }

    /// Takes up the runs and the reservations that a foreign snapshot has open.
    fn recover(&mut self, state: &SharedState) -> Result<(), LedgerError> {
        let (Snapshot::Foreign, Some(ledger)) = (&self.snapshot, self.connection.ledger()) else { return Ok(()) };
        let (open_runs, reservations, status) =
            ledger.read(|| Ok((ledger.open_runs()?, ledger.open_reservations()?, ledger.controller_status()?)))?;
        if let Some(state) = state.lock().as_mut() {
            state.recover(open_runs, status.map_or(0, |status| status.heartbeat));
            state.recover_reservations(reservations);
        }
        self.snapshot = Snapshot::Outdated;
        Ok(())
    }

    fn is_brief_lock(&self, error: &LedgerError, now: UnixTime) -> bool {
        matches!(error, LedgerError::Ledger(ledger::Error::Locked))
            && self.failure.as_ref().is_none_or(|failure| now.abs_diff(failure.since) < LOCK_GRACE_SECONDS)
            && self.connection.is_loaded()
    }

    /// The log gets one alarm for a failure, however long it lasts.
    fn report_failure(&mut self, policy: &Policy, error: &LedgerError, now: UnixTime) {
        let is_brief_lock = self.is_brief_lock(error, now);
        let failure = self.failure.get_or_insert(Failure { since: now, alarm: None });
        let effect = if self.knows_funds {
            "decisions go on from memory, and writes are retried"
        } else {
            "until then `on_error` decides on funds"
        };
        if !is_brief_lock && failure.alarm != Some(effect) {
            log::error!("cannot use the ledger {}: {error}; {effect}", policy.ledger.display());
            failure.alarm = Some(effect);
        }
    }
}
