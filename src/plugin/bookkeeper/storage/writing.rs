//! Writes charges and the snapshot to the ledger, and the hooks' events to the log.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::civil::Date;
use nix::unistd::{Uid, User};

use super::connection::LedgerError;
use super::edits::record_edits;
use super::forgotten_ends::close_charged_runs;
use super::{Snapshot, Storage};
use crate::billing::{Charge, Payer};
use crate::books::{FundsHold, HoldKey, OpenReservation, OpenReservations};
use crate::job::{AccountTree, Cluster, Name, Roster, UnixTime};
use crate::ledger::{self, ControllerStatus, ParkedJob, Posted, QueuedJobRow, SnapshotEntry, VerdictCount, VerdictKey};
use crate::plugin::SharedState;
use crate::plugin::log::{Event, NOTABLE, VerdictEvent, log_charge};
use crate::plugin::state::{PluginState, SnapshotChanges, SnapshotRow};
use crate::policy::Policy;

/// After a crash, a run that has vanished is charged up to the last heartbeat. So there are more while jobs run.
const BUSY_HEARTBEAT_SECONDS: u64 = 10;
const MOST_VERDICT_KEYS: usize = 10_000;
/// The rest of a long queue waits for the next round, so that the passes go on.
const MOST_WRITES_PER_ROUND: usize = 10;
/// Further accounts that the policy does not name are counted as `*`, so that nobody can fill the ledger with names.
const MOST_TYPED_ACCOUNTS_PER_DAY: usize = 100;

/// What is waiting to be written. It outlasts a write that fails.
#[derive(Default)]
pub struct Outbox {
    holds: HashMap<HoldKey, FundsHold>,
    jobs: HashMap<u32, SnapshotEntry>,
    queue_rows: HashMap<u32, Option<QueuedJobRow>>,
    verdicts: HashMap<(Date, VerdictKey), VerdictCount>,
}

/// What the latest write gave the ledger.
pub struct Written {
    /// The policy, as it is in the files, whose grants and caps are on record.
    policy: Arc<Policy>,
    cluster: Arc<Cluster>,
    roster: Arc<Roster>,
    tree: Arc<AccountTree>,
    reservations: Option<OpenReservations>,
    status: ControllerStatus,
}

/// What one write takes from the plugin's state.
struct Collected {
    policy: Arc<Policy>,
    cluster: Arc<Cluster>,
    events: Vec<Event>,
    charges: Vec<Arc<Charge>>,
    /// `None` means that the snapshot cannot be written now.
    snapshot: Option<SnapshotChanges>,
    reservations: Option<OpenReservations>,
    has_running_jobs: bool,
}

/// A controller without accounting knows only its users' numbers, and a hook may not ask the name service.
#[derive(Default)]
pub struct UserNames(HashMap<u32, Name>);

impl UserNames {
    fn of(&mut self, uid: u32) -> Name {
        let look_up = || User::from_uid(Uid::from_raw(uid)).ok().flatten().map_or(uid.to_string(), |user| user.name);
        self.0.entry(uid).or_insert_with(|| look_up().into()).clone()
    }

    fn resolve(&mut self, user: &mut Name) {
        if let Ok(uid) = user.parse() {
            *user = self.of(uid);
        }
    }
}

/// The accounts of today's refusals that the policy does not name.
#[derive(Default)]
pub struct TypedAccounts {
    day: Date,
    names: HashSet<Name>,
}

impl TypedAccounts {
    fn admit(&mut self, verdict: &VerdictEvent, today: Date) -> bool {
        if self.day != today {
            *self = Self { day: today, names: HashSet::default() };
        }
        if verdict.objection.is_some()
            && verdict.has_possible_account()
            && self.names.len() < MOST_TYPED_ACCOUNTS_PER_DAY
        {
            self.names.insert(verdict.account.clone());
        }
        self.names.contains(&verdict.account)
    }
}

pub fn snapshot_entry(policy: &Policy, job: u32, row: Option<SnapshotRow>) -> SnapshotEntry {
    match row {
        Some(SnapshotRow::Running(run)) => SnapshotEntry::Open(run),
        Some(SnapshotRow::Parked(Payer { account, user, .. }, park)) => {
            SnapshotEntry::Parked(ParkedJob { job, account, user, reason: park.reason(policy) })
        }
        None => SnapshotEntry::Nothing,
    }
}

impl Outbox {
    pub fn has_snapshot_changes(&self) -> bool {
        !self.holds.is_empty() || !self.jobs.is_empty() || !self.queue_rows.is_empty()
    }

    fn add_snapshot_changes(&mut self, policy: &Policy, changes: SnapshotChanges) {
        self.holds.extend(changes.holds);
        self.jobs.extend(changes.jobs.into_iter().map(|(job, row)| (job, snapshot_entry(policy, job, row))));
    }

    fn count_verdict(&mut self, today: Date, verdict: VerdictEvent, is_named: bool) {
        let key = (today, verdict.key(is_named));
        if self.verdicts.len() >= MOST_VERDICT_KEYS && !self.verdicts.contains_key(&key) {
            return;
        }
        let new = |(_, key): &(Date, VerdictKey)| VerdictCount { key: key.clone(), count: 0, example: String::new() };
        let counted = self.verdicts.entry(key).or_insert_with_key(new);
        counted.count += 1;
        let objection = verdict.objection.filter(|_| is_named);
        counted.example = objection.map(|objection| objection.cause).unwrap_or_default();
    }
}

impl Storage {
    /// Logs the hooks' events, and writes what has changed. It needs none of Slurm's locks.
    pub fn write(&mut self, state: &SharedState, now: UnixTime) {
        self.write_once(state, now);
        let has_more =
            || state.lock().as_ref().is_some_and(|state| state.has_scanned() && state.has_outdated_queue_rows());
        for _ in 1..MOST_WRITES_PER_ROUND {
            if self.failure.is_none() && matches!(self.snapshot, Snapshot::Current(_)) && has_more() {
                self.write_once(state, now);
            }
        }
    }

    fn write_once(&mut self, state: &SharedState, now: UnixTime) {
        // Before the first scan the snapshot would lack the jobs.
        let collected = state.lock().as_mut().filter(|state| state.has_scanned()).map(|state| self.collect(state));
        let Some(Collected { policy, cluster, events, charges, snapshot, reservations, has_running_jobs }) = collected
        else {
            return;
        };
        let today = policy.calendar.moment(now).day;
        for event in events {
            self.log(event, today);
        }
        let Some(snapshot) = snapshot else { return };
        self.outbox.add_snapshot_changes(&policy, snapshot);
        if charges.is_empty()
            && self.has_written_reservations(&reservations)
            && !self.is_write_due(&cluster, has_running_jobs, now)
        {
            return;
        }
        let closed = self.connection.ledger().map(|ledger| close_charged_runs(ledger, state, &mut self.outbox.jobs));
        let result = closed.transpose().and_then(|_| self.commit(&policy, cluster, &charges, reservations, now));
        let result = result.map_err(LedgerError::from);
        match result.and_then(|()| self.read_ledger(state, now, true)) {
            Err(error) => self.report_failure(&policy, &error, now),
            Ok(()) => {
                if self.failure.take().is_some_and(|failure| failure.alarm.is_some()) {
                    log::warn!(target: NOTABLE, "the ledger {} works again, and is up to date", policy.ledger.display());
                }
            }
        }
    }

    fn collect(&mut self, state: &mut PluginState) -> Collected {
        let counters = state.counters();
        self.status.jobs = state.job_count() as u64;
        self.status.hook_calls = counters.hook_calls;
        self.status.hook_seconds = counters.hook_time.as_secs_f64();
        self.status.panics = counters.panics;
        let snapshot = match self.snapshot {
            _ if self.connection.ledger().is_none() => None,
            Snapshot::Foreign => None,
            Snapshot::Outdated => {
                self.outbox.holds.clear();
                self.outbox.jobs.clear();
                self.outbox.queue_rows.clear();
                Some(state.take_whole_snapshot())
            }
            Snapshot::Current(_) => Some(state.take_snapshot_changes()),
        };
        if snapshot.is_some() {
            self.outbox.queue_rows.extend(state.take_queue_rows());
        }
        let unwritten = state.ended_runs().skip(self.written_runs).take_while(|_| snapshot.is_some());
        Collected {
            charges: unwritten.cloned().collect(),
            policy: state.policy().clone(),
            cluster: state.cluster().clone(),
            events: state.take_events(),
            snapshot,
            reservations: state.open_reservations().cloned(),
            has_running_jobs: state.has_running_jobs(),
        }
    }

    fn log(&mut self, event: Event, today: Date) {
        match event {
            Event::Verdict(verdict) => {
                verdict.log();
                let is_named = verdict.is_always_named() || self.typed_accounts.admit(&verdict, today);
                self.outbox.count_verdict(today, verdict, is_named);
            }
            Event::Override(event) => event.log(&self.user_names.of(event.by)),
            Event::Error(text) => log::error!("{text}"),
            Event::SiteFactors { jobs, lock_time } => {
                let seconds = lock_time.as_secs_f64();
                self.status.longest_lock_seconds = self.status.longest_lock_seconds.max(seconds);
                log::debug!("update jobs={jobs} lock_seconds={seconds:.6}");
            }
        }
    }

    /// Whether the ledger has the cluster as it is now.
    fn has_written_cluster(&self, cluster: &Arc<Cluster>) -> bool {
        matches!(&self.snapshot, Snapshot::Current(written) if Arc::ptr_eq(&written.cluster, cluster))
    }

    fn has_written_roster(&self) -> bool {
        matches!(&self.snapshot, Snapshot::Current(written) if Arc::ptr_eq(&written.roster, &self.roster))
    }

    fn has_written_policy(&self, policy: &Arc<Policy>) -> bool {
        matches!(&self.snapshot, Snapshot::Current(written) if Arc::ptr_eq(&written.policy, policy.as_written()))
    }

    fn has_written_tree(&self) -> bool {
        matches!(&self.snapshot, Snapshot::Current(written) if Arc::ptr_eq(&written.tree, self.tree.tree()))
    }

    /// The passing of time alone waits for the next heartbeat.
    fn has_written_reservations(&self, reservations: &Option<OpenReservations>) -> bool {
        let timeless = |open: &OpenReservations| {
            let list: Vec<_> =
                open.list.iter().map(|one| OpenReservation { accrued_until: 0, ..one.clone() }).collect();
            (open.watched_until.is_some(), list)
        };
        matches!(&self.snapshot, Snapshot::Current(written)
            if written.reservations.as_ref().map(timeless) == reservations.as_ref().map(timeless))
    }

    fn is_write_due(&self, cluster: &Arc<Cluster>, has_running_jobs: bool, now: UnixTime) -> bool {
        let Snapshot::Current(written) = &self.snapshot else { return true };
        let heartbeat =
            if has_running_jobs { BUSY_HEARTBEAT_SECONDS } else { ControllerStatus::HEARTBEAT_SECONDS as u64 };
        self.outbox.has_snapshot_changes()
            || !self.outbox.verdicts.is_empty()
            || !self.has_written_cluster(cluster)
            || !self.has_written_roster()
            || !self.has_written_tree()
            || self.status.has_news_since(&written.status)
            || self.failure.is_some()
            || now.abs_diff(written.status.heartbeat) >= heartbeat
    }

    fn commit(
        &mut self,
        policy: &Arc<Policy>,
        cluster: Arc<Cluster>,
        charges: &[Arc<Charge>],
        reservations: Option<OpenReservations>,
        now: UnixTime,
    ) -> ledger::Result<()> {
        let Some(ledger) = self.connection.ledger() else { return Ok(()) };
        let mut writer = ledger.write(&policy.calendar)?;
        if !self.has_written_cluster(&cluster) {
            writer.set_cluster(&cluster)?;
        }
        if !self.has_written_roster() {
            writer.set_roster(&self.roster)?;
        }
        if !self.has_written_tree() {
            writer.set_account_tree(self.tree.tree())?;
        }
        if !self.has_written_policy(policy) {
            record_edits(ledger, &writer, policy.as_written(), now, |uid| self.user_names.of(uid))?;
        }
        if matches!(self.snapshot, Snapshot::Outdated) {
            writer.clear_snapshot()?;
        }
        if let Some(reservations) = &reservations {
            writer.set_open_reservations(reservations)?;
        }
        let mut new_charges = Vec::new();
        for mut charge in charges.iter().map(|charge| Charge::clone(charge)) {
            self.user_names.resolve(&mut charge.priced.run.user);
            if !matches!(writer.post(&charge)?, Posted::Known(_)) {
                new_charges.push(charge);
            }
        }
        let mut holds: Vec<(HoldKey, FundsHold)> =
            self.outbox.holds.iter().map(|(key, hold)| (key.clone(), *hold)).collect();
        for (key, _) in &mut holds {
            self.user_names.resolve(&mut key.payer.user);
        }
        writer.set_queued_holds(holds)?;
        for (job, entry) in &self.outbox.jobs {
            let mut entry = entry.clone();
            if let Some(user) = entry.user_mut() {
                self.user_names.resolve(user);
            }
            writer.set_snapshot_entry(*job, &entry)?;
        }
        for (id, job) in &self.outbox.queue_rows {
            let mut job = job.clone();
            if let Some(job) = &mut job {
                self.user_names.resolve(&mut job.user);
            }
            writer.set_queued_job(*id, job.as_ref())?;
        }
        for ((day, _), count) in &self.outbox.verdicts {
            writer.count_verdicts(*day, count)?;
        }
        let status = ControllerStatus { heartbeat: now, ..self.status.clone() };
        writer.set_controller_status(&status)?;
        writer.commit()?;

        self.written_runs += charges.len();
        self.outbox = Outbox::default();
        let (roster, tree) = (self.roster.clone(), self.tree.tree().clone());
        let policy = policy.as_written().clone();
        self.snapshot = Snapshot::Current(Box::new(Written { policy, cluster, roster, tree, reservations, status }));
        for charge in &new_charges {
            log_charge(charge);
        }
        Ok(())
    }
}
