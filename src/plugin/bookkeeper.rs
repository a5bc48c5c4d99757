//! The one thread that does what hooks may not: it passes over the jobs, parks and releases them, and tends the files.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::SharedOffice;
use super::controller::{Controller, HeldBy, Phase, Reading, Writing};
use super::files::Files;
use super::office::Office;
use super::queue::Order;
use crate::job::UnixTime;
use crate::policy::Policy;

const ROUND: Duration = Duration::from_secs(1);
/// A standby must notice at once that it has taken over.
const STANDBY_ROUND: Duration = Duration::from_millis(50);
/// A long queue is walked less often, so that walks take at most this share of the lock's time.
const WALK_SHARE: u32 = 200;
const LONGEST_PAUSE_SECONDS: u64 = 5;
const SURVEY_SECONDS: u64 = 10;
/// So many jobs are read or changed in one hold of Slurm's lock, and so many looked up in one hold of the office.
const JOBS_PER_LOCK: usize = 500;
const JOBS_PER_TURN: usize = 1000;

pub struct Bookkeeper<'a, C> {
    controller: C,
    office: &'a SharedOffice,
    files: &'a Mutex<Files>,
    was_in_charge: bool,
    last_walk: UnixTime,
    walk_time: Duration,
    /// In this round.
    longest_lock: Duration,
    last_survey: UnixTime,
}

impl<'a, C: Controller> Bookkeeper<'a, C> {
    pub fn new(controller: C, office: &'a SharedOffice, files: &'a Mutex<Files>) -> Self {
        let never = Duration::ZERO;
        Self {
            controller,
            office,
            files,
            was_in_charge: false,
            last_walk: 0,
            walk_time: never,
            longest_lock: never,
            last_survey: 0,
        }
    }

    /// Returns how long to sleep before the next.
    pub fn round(&mut self) -> Duration {
        let is_in_charge = self.controller.is_in_charge();
        let has_changed = std::mem::replace(&mut self.was_in_charge, is_in_charge) != is_in_charge;
        if !is_in_charge {
            return STANDBY_ROUND;
        }
        let now = self.controller.now();
        if has_changed {
            let is_again = std::mem::take(&mut self.last_survey) != 0;
            self.files.lock().take_over(self.office, now, is_again);
        }
        self.files.lock().read(self.office, now, true);
        let started = Instant::now();
        if self.pass(now).is_some() {
            let (seconds, lock_seconds) =
                (started.elapsed().as_secs_f64(), std::mem::take(&mut self.longest_lock).as_secs_f64());
            log::debug!("pass seconds={seconds:.6} lock_seconds={lock_seconds:.6}");
            let mut files = self.files.lock();
            files.status.last_pass = now;
            if self.last_walk == now {
                files.status.pass_seconds = seconds;
            }
            files.status.longest_lock_seconds = files.status.longest_lock_seconds.max(lock_seconds);
            files.status.slurm_release = self.controller.release_name();
            files.write(self.office, self.controller.now());
        }
        ROUND
    }

    fn with_office<T>(&self, work: impl FnOnce(&mut Office) -> T) -> Option<T> {
        self.office.lock().as_mut().map(work)
    }

    /// Lets waiting hooks have the office between turns.
    fn in_turns<T>(&self, items: impl IntoIterator<Item = T>, mut work: impl FnMut(&mut Office, T)) -> Option<()> {
        let mut office = self.office.lock();
        for (count, item) in items.into_iter().enumerate() {
            work(office.as_mut()?, item);
            if count % JOBS_PER_TURN == JOBS_PER_TURN - 1 {
                MutexGuard::bump(&mut office);
            }
        }
        Some(())
    }

    fn reading<T>(&mut self, work: impl FnOnce(&dyn Reading, &SharedOffice) -> Option<T>) -> Option<T> {
        self.controller.reading(|slurm| timed(&mut self.longest_lock, || work(slurm, self.office)))?
    }

    /// Gives up, with nothing, if the controller steps down or there is no policy.
    fn pass(&mut self, now: UnixTime) -> Option<()> {
        self.with_office(|office| office.moment(now))?;
        if now.abs_diff(self.last_survey) >= SURVEY_SECONDS {
            self.survey()?;
            self.last_survey = now;
        }
        let pause = (self.walk_time * WALK_SHARE).as_secs().min(LONGEST_PAUSE_SECONDS);
        if now.abs_diff(self.last_walk) < pause {
            return Some(());
        }
        self.walk(now)?;
        let running = self.with_office(|office| office.queue.running())?;
        self.in_turns(running, |office, id| {
            office.queue.accrue(&mut office.books, id, now);
            office.is_unsettled = true;
        })?;
        if self.with_office(|office| std::mem::take(&mut office.is_unsettled))? {
            self.settle(now)?;
            self.pace(now)?;
        }
        Some(())
    }

    /// Nodes and associations change without a date to watch.
    fn survey(&mut self) -> Option<()> {
        self.reading(|slurm, office| {
            let cluster = slurm.cluster(None);
            office.lock().as_mut().map(|office| office.set_cluster(slurm, cluster))
        })?;
        let roster = self.controller.roster();
        self.files.lock().set_roster(roster);
        Some(())
    }

    /// Glimpses every job in one hold of the lock, compares outside it, and reads only the jobs that have changed.
    fn walk(&mut self, now: UnixTime) -> Option<()> {
        let mut walk_time = self.walk_time;
        let copy = self.reading(|slurm, office| {
            let mut guard = office.lock();
            let office = guard.as_mut()?;
            office.follow_changes(slurm);
            if !office.jobs_may_have_changed(slurm) && office.claims.is_empty() {
                return Some(None);
            }
            let walk = office.begin_walk(slurm);
            office.claims.settle_by(walk, now);
            drop(guard);
            walk_time = Duration::ZERO;
            Some(Some((walk, timed(&mut walk_time, || slurm.glimpses()))))
        })?;
        let Some((walk, mut glimpses)) = copy else { return Some(()) };
        self.with_office(|office| office.queue.expect(glimpses.len()))?;
        let mut changed = 0;
        self.in_turns(0..glimpses.len(), |office, at| {
            glimpses[changed] = glimpses[at];
            changed += usize::from(office.queue.glimpse(glimpses[at]));
        })?;
        for some in glimpses[..changed].chunks(JOBS_PER_LOCK) {
            self.reading(|slurm, office| {
                office.lock().as_mut().map(|office| some.iter().for_each(|glimpse| office.look_closer(slurm, *glimpse)))
            })?;
        }
        (self.last_walk, self.walk_time) = (now, walk_time);

        self.with_office(|office| office.end_walk(walk, now))
    }

    /// Funds the pending jobs, and tells Slurm what follows.
    fn settle(&mut self, now: UnixTime) -> Option<()> {
        let (policy, (plan, mut waiting)) = self.with_office(|office| {
            let today = office.moment(now).day;
            (office.books.policy().clone(), office.queue.plan(&office.books, today, office.funds_known))
        })?;
        let parks = plan.decide(&mut waiting);
        let mut orders = Vec::new();
        self.in_turns(waiting.iter().zip(parks), |office, (job, park)| {
            if Arc::ptr_eq(&policy, office.books.policy()) {
                orders.extend(office.queue.settle(&mut office.books, job, park).map(|order| (job.id, order)));
            }
        })?;
        for some in orders.chunks(JOBS_PER_LOCK) {
            let done = self.controller.writing(|slurm| {
                timed(&mut self.longest_lock, || {
                    some.iter()
                        .filter(|(id, order)| carry_out(slurm, self.office, &policy, *id, *order))
                        .collect::<Vec<_>>()
                })
            })?;
            for (id, order) in done {
                match order {
                    Order::Park(park) => log::warn!("park job={id} reason={:?}", park.reason(&policy)),
                    Order::Release => log::info!("release job={id}"),
                }
            }
        }
        Some(())
    }

    /// Applies the changes of site factor that should not wait for Slurm to ask.
    fn pace(&mut self, now: UnixTime) -> Option<()> {
        let outdated = self.with_office(|office| {
            let today = office.moment(now).day;
            if office.tally.paces { office.queue.outdated_factors(&office.books, today) } else { Vec::new() }
        })?;
        for some in outdated.chunks(JOBS_PER_LOCK) {
            self.controller.writing(|slurm| {
                timed(&mut self.longest_lock, || {
                    for &(id, factor) in some {
                        slurm.reprioritize(id, factor);
                        self.office.lock().iter_mut().for_each(|office| office.queue.note_factor(id, factor));
                    }
                })
            })?;
        }
        Some(())
    }
}

fn timed<T>(longest: &mut Duration, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    *longest = started.elapsed().max(*longest);
    result
}

/// Says whether a job was parked or released. It may have started, or been held, since the order was given.
fn carry_out(slurm: &mut dyn Writing, office: &SharedOffice, policy: &Policy, id: u32, order: Order) -> bool {
    let held_by = slurm.job(id).filter(|record| record.phase == Phase::Pending).map(|record| record.held_by);
    match (order, held_by) {
        (Order::Park(park), Some(HeldBy::Nobody | HeldBy::Bursar)) => slurm.park(id, &park.text(policy)),
        (Order::Release, Some(HeldBy::Bursar)) => slurm.release(id),
        _ => return false,
    }
    office.lock().iter_mut().for_each(|office| office.look_at(slurm, id));
    true
}
