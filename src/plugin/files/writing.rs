//! Charges and the snapshot out to the ledger, and verdicts to the log.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::Date;
use nix::unistd::{Uid, User};

use super::Files;
use crate::billing::{Charge, Payer};
use crate::books::FundsHold;
use crate::job::{Name, Shown, UnixTime};
use crate::ledger::{self, ControllerStatus, HoldRow, Posted, SnapshotEntry, VerdictCount, VerdictKey};
use crate::plugin::journal::{self, Event};
use crate::plugin::office::Office;
use crate::plugin::store::Fault;
use crate::plugin::{NOTABLE, SharedOffice};
use crate::policy::Policy;

/// After a crash, a vanished run is closed at the last heartbeat.
const BUSY_HEARTBEAT_SECONDS: u64 = 10;
const MOST_VERDICT_KEYS: usize = 10_000;

/// What is waiting to be written. It outlasts a write that fails.
#[derive(Default)]
pub struct Outbox {
    /// The snapshot in the ledger is another's, and is replaced whole.
    pub replaces_snapshot: bool,
    pub holds: HashMap<Payer, FundsHold>,
    pub sightings: HashMap<u32, SnapshotEntry>,
    pub verdicts: HashMap<(Date, VerdictKey), (u64, String)>,
    pub has_new_site: bool,
    pub has_new_status: bool,
}

impl Files {
    /// Logs what the hooks have noted, and writes what has changed in one transaction. It needs none of Slurm's locks.
    pub fn write(&mut self, office: &SharedOffice, now: UnixTime) {
        let Some(policy) = self.watch.policy().cloned() else { return };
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
            writer.set_snapshot_entry(*job, &sighting)?;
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
}
