//! Between the office and the disk: the policy and the ledger in, charges and the snapshot out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::Date;
use nix::unistd::{Uid, User};

use super::journal::{self, Event};
use super::office::Office;
use super::policy_watch::PolicyWatch;
use super::store::{Change, Fault, Store};
use super::{NOTABLE, SharedOffice};
use crate::billing::{Charge, Payer};
use crate::books::Hold;
use crate::job::{Cluster, Name, Roster, Shown, UnixTime};
use crate::ledger::{self, ControllerStatus, HoldRow, Posted, Sighting, VerdictCount, VerdictKey};
use crate::policy::Policy;

/// An import holds the ledger's lock for a moment at a time, which is no cause for alarm.
const LOCK_GRACE_SECONDS: u64 = 3;
/// After a crash, a vanished run is closed at the last heartbeat.
const BUSY_HEARTBEAT_SECONDS: u64 = 10;
const MOST_VERDICT_KEYS: usize = 10_000;

/// What is waiting to be written. It outlasts a write that fails.
#[derive(Default)]
struct Outbox {
    /// The snapshot in the ledger is another's, and is replaced whole.
    replaces_snapshot: bool,
    holds: HashMap<Payer, Hold>,
    sightings: HashMap<u32, Sighting>,
    verdicts: HashMap<(Date, VerdictKey), (u64, String)>,
    has_new_site: bool,
    has_new_status: bool,
}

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
        let Some(policy) = self.watch.policy.as_ref().filter(|_| office.lock().as_ref().is_some_and(&is_needed)) else {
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
        self.outbox.has_new_status |= is_new_policy || self.status.policy_problems != self.watch.problems;
        self.status.policy_problems.clone_from(&self.watch.problems);
        let Some(policy) = self.watch.policy.clone() else { return };
        if is_new_policy {
            (self.announce)(&policy);
            (self.status.policy_loaded, self.status.mode) = (now, policy.mode);
            log::info!(target: NOTABLE, "policy loaded from {}", if self.watch.problems.is_empty() { self.watch.path.display().to_string() } else { "the saved copy".into() });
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

    /// Logs what the hooks have noted, and writes what has changed in one transaction. It needs none of Slurm's locks.
    pub fn write(&mut self, office: &SharedOffice, now: UnixTime) {
        let Some(policy) = self.watch.policy.clone() else { return };
        let Some((events, charges, is_busy)) = office.lock().as_mut().and_then(|office| self.collect(office)) else {
            return;
        };
        let today = policy.calendar.moment(now).day;
        events.into_iter().for_each(|event| self.log(event, today));

        let outbox = &self.outbox;
        let heartbeat = if is_busy { BUSY_HEARTBEAT_SECONDS } else { ControllerStatus::HEARTBEAT_SECONDS as u64 };
        let is_idle =
            charges.is_empty() && outbox.holds.is_empty() && outbox.sightings.is_empty() && outbox.verdicts.is_empty();
        let is_due = !is_idle
            || outbox.has_new_site
            || outbox.has_new_status
            || self.failing_since.is_some()
            || now.abs_diff(self.status.heartbeat) >= heartbeat;
        if !is_due || self.must_recover || self.store.ledger().is_none() {
            return;
        }
        let result = self.commit(&policy, &charges, now).map_err(Fault::from).and_then(|()| {
            self.committed += charges.len();
            self.outbox = Outbox::default();
            self.follow_ledger(office, &policy, false, now, true)
        });
        match result {
            Err(fault) => self.fail(&policy, &fault, now),
            Ok(()) => {
                self.failing_since = None;
                self.alarm.take().into_iter().for_each(|_| log::warn!(target: NOTABLE, "the ledger {} works again, and is up to date", policy.ledger.display()));
            }
        }
    }

    /// Nothing before the first walk, since the snapshot would then lack the jobs.
    fn collect(&mut self, office: &mut Office) -> Option<(Vec<Event>, Vec<Arc<Charge>>, bool)> {
        if !office.has_walked {
            return None;
        }
        let (holds, sightings) = office.queue.take_changes(&office.books);
        self.outbox.holds.extend(holds.into_iter().map(|row| (row.payer, row.hold)));
        self.outbox.sightings.extend(sightings);
        self.outbox.has_new_site |=
            !Arc::ptr_eq(&std::mem::replace(&mut self.cluster, office.cluster.clone()), &office.cluster);
        for (partition, is_told) in office.queue.untariffed.iter_mut().filter(|(_, is_told)| !**is_told) {
            let text = format!(
                "jobs run on partition {}, which has no tariff, and are not charged; add one, then run `bursar reconcile`",
                Shown(partition)
            );
            office.journal.note(Event::Error(text));
            *is_told = true;
        }
        self.status.jobs = office.queue.len() as u64;
        self.status.hook_calls = office.tally.hook_calls;
        self.status.hook_seconds = office.tally.hook_nanoseconds as f64 / 1e9;
        self.status.panics = office.tally.panics;
        let charges = if self.store.ledger().is_some() {
            office.queue.unposted[self.committed..].iter().map(|(charge, _)| charge.clone()).collect()
        } else {
            Vec::new()
        };
        Some((office.journal.take(), charges, office.queue.has_running()))
    }

    fn log(&mut self, event: Event, today: Date) {
        let verdict = match event {
            Event::Error(text) => return log::error!("{text}"),
            Event::Update(jobs, time) => {
                self.status.longest_lock_seconds = self.status.longest_lock_seconds.max(time.as_secs_f64());
                return log::debug!("update jobs={jobs} lock_seconds={:.6}", time.as_secs_f64());
            }
            Event::Verdict(verdict) => verdict,
        };
        verdict.log();
        let key = (today, verdict.key());
        if self.outbox.verdicts.len() < MOST_VERDICT_KEYS || self.outbox.verdicts.contains_key(&key) {
            let (count, example) = self.outbox.verdicts.entry(key).or_default();
            *count += 1;
            *example = verdict
                .objection
                .filter(|_| verdict.is_listed || !verdict.enforced)
                .map(|objection| objection.cause)
                .unwrap_or_default();
        }
    }

    fn commit(&mut self, policy: &Policy, charges: &[Arc<Charge>], now: UnixTime) -> ledger::Result<()> {
        let Some(ledger) = self.store.ledger() else { return Ok(()) };
        // A job of a controller without accounting has only its user's number.
        let mut name = |user: &mut Name| {
            if let Ok(uid) = user.parse::<u32>() {
                let look_up = || {
                    User::from_uid(Uid::from_raw(uid)).ok().flatten().map_or(user.clone(), |found| found.name.into())
                };
                *user = self.user_names.entry(uid).or_insert_with(look_up).clone();
            }
        };
        let mut writer = ledger.write(&policy.calendar)?;
        if self.outbox.has_new_site {
            writer.set_cluster(&self.cluster)?;
            writer.set_roster(&self.roster)?;
        }
        if self.outbox.replaces_snapshot {
            writer.clear_snapshot()?;
        }
        let mut posted = Vec::new();
        for mut charge in charges.iter().map(|charge| Charge::clone(charge)) {
            name(&mut charge.priced.run.user);
            posted.extend((!matches!(writer.post(&charge)?, Posted::Known(_))).then_some(charge));
        }
        for (payer, hold) in &self.outbox.holds {
            let mut row =
                HoldRow { origin: Name::default(), payer: payer.clone(), hold: *hold, accrued: Default::default() };
            name(&mut row.payer.user);
            writer.set_hold(&row)?;
        }
        for (job, sighting) in &self.outbox.sightings {
            let mut sighting = sighting.clone();
            sighting.user_mut().into_iter().for_each(&mut name);
            writer.set_sighting(*job, &sighting)?;
        }
        for ((day, key), (count, example)) in &self.outbox.verdicts {
            writer.count_verdicts(*day, &VerdictCount { key: key.clone(), count: *count, example: example.clone() })?;
        }
        writer.set_controller_status(&ControllerStatus { heartbeat: now, ..self.status.clone() })?;
        writer.commit()?;
        self.status.heartbeat = now;
        posted.iter().for_each(journal::log_charge);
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
