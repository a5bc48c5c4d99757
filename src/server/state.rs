//! What the server keeps between requests, and the thread that keeps it up to date.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::jwt;
use super::munge::Decoder;
use super::rates::RateLimiter;
use super::slurm::QueueCache;
use super::tokens::{LINK_SECONDS, SESSION_SECONDS, Tokens};
use crate::job::Name;
use crate::ledger::{self, Ledger};
use crate::policy::{Additions, Circumstances, Policy, PolicyLoader, Reload};
use crate::secret;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MEMBERS_LIFETIME: Duration = Duration::from_secs(2);
/// The admins' page shows the controller's passes of this many minutes.
const PASS_MINUTES: u64 = 180;

pub type Shared = Arc<ServerState>;

/// Requests in one lane read the ledger one at a time. Readers in one process share their lock on the ledger, so the
/// controller could never write if many of them overlapped.
pub type Lane = Arc<tokio::sync::Mutex<()>>;

/// It does what `bursar check --json` does with the policy at a path, as of a moment.
pub type PolicyCheck = fn(&Path, Option<String>) -> anyhow::Result<serde_json::Value>;

/// Each user's accounts, as Slurm names them.
type Members = HashMap<Name, Vec<Name>>;

pub struct ServerState {
    policy: Mutex<Arc<Policy>>,
    policy_errors: Mutex<Vec<String>>,
    /// The members are kept with the time at which they were read.
    members: Mutex<Option<(Instant, Arc<Members>)>>,
    pass_seconds: Mutex<BTreeMap<i64, f64>>,
    pub user_lane: Lane,
    /// A request that may read every account takes long, so such requests do not wait in the users' lane.
    pub admin_lane: Lane,
    pub write_lane: Lane,
    pub check_policy: PolicyCheck,
    /// Each form of the portal carries a digest of this and its user, which another site cannot know.
    pub form_secret: String,
    pub munge: Decoder,
    pub jwt: jwt::Checker,
    /// The token of a link can be exchanged, once, for that of a session.
    pub links: Tokens,
    pub sessions: Tokens,
    pub rate_limiter: RateLimiter,
    pub slurm_queue: QueueCache,
    /// The last attempt to publish this cluster's figures failed.
    pub cannot_publish: AtomicBool,
}

impl ServerState {
    pub fn new(
        policy: Arc<Policy>,
        slurm_munge_socket: Option<PathBuf>,
        check_policy: PolicyCheck,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            policy: Mutex::new(policy),
            policy_errors: Mutex::default(),
            members: Mutex::default(),
            pass_seconds: Mutex::default(),
            user_lane: Lane::default(),
            admin_lane: Lane::default(),
            write_lane: Lane::default(),
            check_policy,
            form_secret: secret::random()?,
            munge: Decoder::new(slurm_munge_socket),
            jwt: jwt::Checker::default(),
            links: Tokens::lasting(LINK_SECONDS),
            sessions: Tokens::lasting(SESSION_SECONDS),
            rate_limiter: RateLimiter::default(),
            slurm_queue: QueueCache::default(),
            cannot_publish: AtomicBool::new(false),
        })
    }

    /// The policy in force.
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.lock().clone()
    }

    /// The policy in force, with even a decision of a moment ago.
    pub fn policy_with_decisions_of(&self, ledger: &Ledger) -> ledger::Result<Arc<Policy>> {
        let known = self.policy();
        let latest = ledger.up_to_date(&known)?;
        let mut policy = self.policy.lock();
        // An edit may have been loaded in the meantime.
        if Arc::ptr_eq(&policy, &known) {
            *policy = latest.clone();
        }
        Ok(latest)
    }

    /// The errors that keep the policy's files, as they are now, from being in force.
    pub fn policy_errors(&self) -> Vec<String> {
        self.policy_errors.lock().clone()
    }

    /// The duration of the controller's slowest pass in each recent minute. Minutes are counted from 1970.
    pub fn pass_seconds(&self) -> BTreeMap<i64, f64> {
        self.pass_seconds.lock().clone()
    }

    /// Follows the policy and the controller's passes until the process ends.
    pub fn keep_up_to_date(&self, mut loader: PolicyLoader) {
        loop {
            // An error of the ledger is ignored here, because every request for a report returns it.
            let _ = self.record_pass();
            thread::sleep(POLL_INTERVAL);
            let known = self.policy();
            let read_additions = |policy: &Policy| {
                Ledger::additions_at(&policy.ledger, POLL_INTERVAL, &known.additions, true)
                    .unwrap_or_else(|_| known.additions.clone())
            };
            let mut reload =
                loader.poll(Circumstances { now: known.calendar.now().time, read_additions: &read_additions }, false);
            if loader.held_back().is_some()
                && !loader.has_read_saved_copy()
                && self.controller_has_files_in_force(&loader)
            {
                loader.stop_holding_back();
                reload = Reload::Loaded;
            }
            match reload {
                Reload::Skipped => self.follow_ledger(&loader, false),
                Reload::Loaded => {
                    self.take_policy(&loader);
                    stderr_line!("bursar: policy loaded");
                }
                Reload::Restored | Reload::Rejected => self.take_policy(&loader),
            }
        }
    }

    /// A server that cannot read the saved copy learns from the ledger that an edit has been accepted. If no controller
    /// has ever written there, the edit cannot be accepted, so it is not held back.
    fn controller_has_files_in_force(&self, loader: &PolicyLoader) -> bool {
        match Ledger::open(&self.policy().ledger, POLL_INTERVAL).and_then(|ledger| ledger.controller_status()) {
            Ok(Some(status)) => loader.held_back().is_some_and(|edit| edit.id == status.policy_id),
            Ok(None) => true,
            Err(_) => false,
        }
    }

    pub fn take_policy(&self, loader: &PolicyLoader) {
        self.follow_ledger(loader, true);
        *self.policy_errors.lock() = loader.errors().iter().map(ToString::to_string).collect();
        if let Some(first) = loader.errors().first() {
            stderr_line!("bursar: {first}; the last good policy stays in force");
        }
    }

    /// Puts the loader's policy in force if it is new, or if Slurm's accounts or the decisions have changed. While the
    /// ledger cannot be read, those stay as they were.
    fn follow_ledger(&self, loader: &PolicyLoader, is_new: bool) {
        let Some(written) = loader.policy() else { return };
        let known = self.policy().additions.clone();
        let read = Ledger::additions_at(&written.ledger, POLL_INTERVAL, &known, written.slurm.follows_any());
        let is_known =
            |read: &Additions| Arc::ptr_eq(&read.tree, &known.tree) && Arc::ptr_eq(&read.decisions, &known.decisions);
        let changed = read.ok().filter(|read| !is_known(read));
        if is_new || changed.is_some() {
            let policy = written.with(&changed.unwrap_or(known));
            *self.policy.lock() = policy;
        }
    }

    fn record_pass(&self) -> ledger::Result<()> {
        if let Some(status) = Ledger::open(&self.policy().ledger, POLL_INTERVAL)?.controller_status()? {
            let mut passes = self.pass_seconds.lock();
            let slowest = passes.entry(status.last_pass / 60).or_default();
            *slowest = slowest.max(status.pass_seconds);
            passes.retain(|minute, _| minute.abs_diff(status.last_pass / 60) < PASS_MINUTES);
        }
        Ok(())
    }

    /// The accounts in which `user` has an association, as Slurm names them.
    pub fn accounts_of(&self, user: &str, ledger: &Ledger) -> ledger::Result<Vec<Name>> {
        Ok(self.members(ledger)?.get(user).cloned().unwrap_or_default())
    }

    fn members(&self, ledger: &Ledger) -> ledger::Result<Arc<Members>> {
        if let Some((read_at, members)) = &*self.members.lock()
            && read_at.elapsed() < MEMBERS_LIFETIME
        {
            return Ok(members.clone());
        }
        let mut members = Members::new();
        for association in ledger.roster()?.associations {
            members.entry(association.user).or_default().push(association.account);
        }
        let members = Arc::new(members);
        *self.members.lock() = Some((Instant::now(), members.clone()));
        Ok(members)
    }
}
