//! Between the office and the disk. Here the policy and the ledger come in; `writing` takes the rest out.

mod writing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::office::Office;
use super::policy_watch::PolicyWatch;
use super::store::{Change, Fault, Store};
use super::{NOTABLE, SharedOffice};
use crate::job::{Cluster, Name, Roster, UnixTime};
use crate::ledger::{self, ControllerStatus};
use crate::policy::Policy;
use writing::Outbox;

/// An import holds the ledger's lock for a moment at a time, which is no cause for alarm.
const LOCK_GRACE_SECONDS: u64 = 3;

pub struct Files {
    watch: PolicyWatch,
    store: Store,
    /// Told of each policy that comes into force.
    announce: fn(&Policy),
    pub status: ControllerStatus,
    outbox: Outbox,
    cluster: Arc<Cluster>,
    roster: Roster,
    /// So many of the office's unposted runs are in the ledger, but not yet in the totals that were read from it.
    committed: usize,
    must_recover: bool,
    failing_since: Option<UnixTime>,
    alarm: Option<&'static str>,
    user_names: HashMap<u32, Name>,
}

impl Files {
    pub fn new(policy: PathBuf, state_folder: &Path, announce: fn(&Policy)) -> Self {
        Self {
            status: ControllerStatus {
                policy_path: policy.clone(),
                bursar_release: env!("CARGO_PKG_VERSION").into(),
                ..ControllerStatus::default()
            },
            watch: PolicyWatch::new(policy, state_folder),
            store: Store::new(state_folder),
            announce,
            outbox: Outbox::default(),
            cluster: Arc::default(),
            roster: Roster::default(),
            committed: 0,
            must_recover: true,
            failing_since: None,
            alarm: None,
            user_names: HashMap::default(),
        }
    }

    /// Another controller may have had the jobs. At a first start, a hook may have walked them already.
    pub fn take_over(&mut self, office: &SharedOffice, now: UnixTime, is_again: bool) {
        self.restart(office, now, |office| is_again || !office.has_walked);
        self.store.close_unless_stamped();
    }

    /// Makes the office anew from what the ledger says, if `is_needed`.
    pub fn restart(&mut self, office: &SharedOffice, now: UnixTime, is_needed: impl Fn(&Office) -> bool) {
        let Some(policy) = self.watch.policy().filter(|_| office.lock().as_ref().is_some_and(&is_needed)) else {
            return;
        };
        let books = self.store.usage.books(policy, policy.calendar.moment(now).day);
        office
            .lock()
            .iter_mut()
            .filter(|office| is_needed(office))
            .zip([books])
            .for_each(|(office, books)| office.start_afresh(books, now));
        self.must_recover = true;
    }

    pub fn set_roster(&mut self, roster: Roster) {
        self.outbox.has_new_site |= roster != self.roster;
        self.roster = roster;
    }

    /// Takes in an edited policy, and what others have written to the ledger.
    pub fn read(&mut self, office: &SharedOffice, now: UnixTime, is_in_charge: bool) {
        let is_new_policy = self.watch.poll(!is_in_charge);
        self.outbox.has_new_status |= is_new_policy || self.status.policy_problems != self.watch.errors();
        self.status.policy_problems = self.watch.errors().to_vec();
        let Some(policy) = self.watch.policy().cloned() else { return };
        if is_new_policy {
            (self.announce)(&policy);
            (self.status.policy_loaded, self.status.mode) = (now, policy.mode);
            log::info!(target: NOTABLE, "policy loaded from {}", if self.watch.errors().is_empty() { self.watch.path().display().to_string() } else { "the saved copy".into() });
        }
        if is_in_charge {
            self.watch.save();
        }
        if let Err(fault) =
            self.follow_ledger(office, &policy, is_new_policy, now, is_in_charge).and_then(|()| self.recover(office))
        {
            self.fail(&policy, &fault, now);
        }
    }

    fn follow_ledger(
        &mut self,
        office: &SharedOffice,
        policy: &Arc<Policy>,
        is_new_policy: bool,
        now: UnixTime,
        is_in_charge: bool,
    ) -> Result<(), Fault> {
        let today = policy.calendar.moment(now).day;
        let change = self.store.read(&policy.ledger, today, is_in_charge);
        self.must_recover |= matches!(change, Ok(Change::Reopened));
        let needs_books = is_new_policy || matches!(change, Ok(Change::Many | Change::Reopened));
        let mut books = needs_books.then(|| self.store.usage.books(policy, today));

        let mut guard = office.lock();
        if guard.is_none() {
            *guard = books.take().map(|books| Office::new(books, now));
        }
        let Some(office) = guard.as_mut() else { return Ok(()) };
        if change.is_ok() {
            office.queue.posted(&mut office.books, std::mem::take(&mut self.committed));
        }
        let old_books = match (books, &change) {
            (Some(books), _) => Some(office.adopt(books)),
            (None, Ok(Change::Entries(entries))) if !needs_books => {
                entries.iter().for_each(|entry| entry.enter(&mut office.books));
                office.is_unsettled |= !entries.is_empty();
                None
            }
            _ => None,
        };
        office.is_unsettled |= std::mem::replace(&mut office.funds_known, self.store.is_loaded) != self.store.is_loaded;
        // Freeing the old books takes long enough to keep a hook waiting.
        drop(guard);
        drop(old_books);
        change.map(drop)
    }

    /// Takes up the runs that the snapshot has open.
    fn recover(&mut self, office: &SharedOffice) -> Result<(), Fault> {
        let Some(ledger) = self.store.ledger().filter(|_| self.must_recover) else { return Ok(()) };
        let (open_runs, status) = ledger.read(|| Ok((ledger.open_runs()?, ledger.controller_status()?)))?;
        let sighted = status.map_or(0, |status| status.heartbeat);
        if let Some(office) = office.lock().as_mut() {
            open_runs.into_iter().for_each(|(id, open)| office.queue.recover(&mut office.books, id, open, sighted));
            office.queue.change_all();
            office.demand_walk();
        }
        self.must_recover = false;
        self.outbox = Outbox {
            replaces_snapshot: true,
            has_new_site: true,
            verdicts: std::mem::take(&mut self.outbox.verdicts),
            ..Outbox::default()
        };
        Ok(())
    }

    /// One alarm for a fault, however long it lasts.
    fn fail(&mut self, policy: &Policy, fault: &Fault, now: UnixTime) {
        let lasted = now.abs_diff(*self.failing_since.get_or_insert(now));
        let is_grace = matches!(fault, Fault::Ledger(ledger::Error::Locked))
            && lasted < LOCK_GRACE_SECONDS
            && self.store.is_loaded;
        let effect = if self.store.is_loaded {
            "decisions go on from memory, and writes are retried"
        } else {
            "until then `on_error` decides on funds"
        };
        if !is_grace && self.alarm != Some(effect) {
            log::error!("cannot use the ledger {}: {fault}; {effect}", policy.ledger.display());
            self.alarm = Some(effect);
        }
    }
}
