//! One pass over the controller's jobs. Each step gives up with `None` if the controller steps down, or if there is
//! no policy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use crate::admission::park::Park;
use crate::job::UnixTime;
use crate::plugin::SharedState;
use crate::plugin::controller::{Controller, Phase, Reading, SlurmHold, Updating, Writing};
use crate::plugin::log::{NOTABLE, field};
use crate::plugin::orders::Order;
use crate::plugin::state::PluginState;

/// So many jobs are read or changed each time that Slurm's lock is taken.
const JOBS_PER_LOCK: usize = 500;
/// Some jobs take long to price, so the lock is also given back after this time.
const LONGEST_READING: Duration = Duration::from_millis(5);
/// A move is a whole update of Slurm's, which takes much longer than a park.
const MOVES_PER_LOCK: usize = 50;
/// After so many jobs, hooks that wait for the plugin's state get their turn.
const JOBS_PER_TURN: usize = 1000;
/// More time limits than this many locks' worth wait for the next pass.
const MOST_TRIMMING_LOCKS: usize = 20;

pub struct Pass<'a, C> {
    controller: &'a C,
    state: &'a SharedState,
    now: UnixTime,
    longest_lock: Duration,
}

fn with<T>(state: &SharedState, work: impl FnOnce(&mut PluginState) -> T) -> Option<T> {
    state.lock().as_mut().map(work)
}

fn timed<T>(longest: &mut Duration, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    *longest = started.elapsed().max(*longest);
    result
}

impl<'a, C: Controller> Pass<'a, C> {
    pub fn new(controller: &'a C, state: &'a SharedState, now: UnixTime) -> Self {
        Self { controller, state, now, longest_lock: Duration::ZERO }
    }

    pub fn longest_lock(&self) -> Duration {
        self.longest_lock
    }

    fn reading<T>(&mut self, work: impl FnOnce(&dyn Reading, &SharedState) -> Option<T>) -> Option<T> {
        self.controller.reading(|slurm| timed(&mut self.longest_lock, || work(slurm, self.state)))?
    }

    fn writing<T>(&mut self, work: impl FnOnce(&mut dyn Writing, &SharedState) -> Option<T>) -> Option<T> {
        self.controller.writing(|slurm| timed(&mut self.longest_lock, || work(slurm, self.state)))?
    }

    fn in_turns<T>(&self, items: impl IntoIterator<Item = T>, mut work: impl FnMut(&mut PluginState, T)) -> Option<()> {
        let mut state = self.state.lock();
        for (count, item) in (1..).zip(items) {
            work(state.as_mut()?, item);
            if count % JOBS_PER_TURN == 0 {
                MutexGuard::bump(&mut state);
            }
        }
        Some(())
    }

    /// Says whether the pass must not be put off.
    pub fn begin(&self) -> Option<bool> {
        with(self.state, |state| {
            state.moment(self.now);
            state.is_pass_urgent()
        })
    }

    pub fn read_cluster(&mut self) -> Option<()> {
        self.reading(|slurm, state| {
            let cluster = slurm.cluster(None);
            with(state, |state| state.set_cluster(slurm, cluster))
        })
    }

    /// Copies every job's digest under Slurm's lock, compares them outside it, and reads only the jobs that have
    /// changed. It returns how long the copy took, unless no job can have changed.
    pub fn scan(&mut self) -> Option<Option<Duration>> {
        let (now, mut copy_time) = (self.now, Duration::ZERO);
        let copy = self.reading(|slurm, state| {
            let scan = with(state, |state| {
                state.read_changes(slurm);
                let scan = state.needs_scan(slurm).then(|| state.begin_scan(slurm))?;
                state.end_claims_with_scan(scan, now);
                Some(scan)
            })?;
            Some(scan.map(|scan| (scan, timed(&mut copy_time, || slurm.digests()))))
        })?;
        let Some((scan, digests)) = copy else { return Some(None) };
        with(self.state, |state| state.expect_jobs(digests.len()))?;
        let mut changed = Vec::new();
        self.in_turns(digests, |state, digest| {
            if state.compare_digest(digest) {
                changed.push(digest);
            }
        })?;
        let mut changed = changed.into_iter();
        while changed.len() > 0 {
            self.reading(|slurm, state| {
                with(state, |state| {
                    let began = Instant::now();
                    for digest in changed.by_ref().take(JOBS_PER_LOCK) {
                        state.read_changed_job(slurm, digest);
                        if began.elapsed() > LONGEST_READING {
                            break;
                        }
                    }
                })
            })?;
        }
        with(self.state, |state| state.end_scan(scan, now))?;
        Some(Some(copy_time))
    }

    /// Running jobs and reservations come first, so that a job which is trimmed takes no funds from a queued one.
    pub fn decide(&mut self) -> Option<()> {
        let now = self.now;
        let running = with(self.state, |state| state.running_jobs())?;
        self.in_turns(running, |state, id| state.accrue(id, now))?;
        with(self.state, |state| state.follow_reservations(now))?;
        self.trim()?;
        let mut has_planned = self.plan_parks()?;
        if self.move_jobs(has_planned)? {
            has_planned |= self.plan_parks()?;
        }
        if self.carry_out_orders()? {
            self.end_delays()?;
        }
        if has_planned {
            self.pace()?;
        }
        Some(())
    }

    fn trim(&mut self) -> Option<()> {
        let now = self.now;
        for _ in 0..MOST_TRIMMING_LOCKS {
            if with(self.state, |state| state.check_running_jobs(now))?.is_empty() {
                break;
            }
            // The limits are worked out again under Slurm's lock, so that no new job takes the same funds.
            let done = self.writing(|slurm, state| {
                let mut changes = with(state, |state| state.check_running_jobs(now))?;
                changes.truncate(JOBS_PER_LOCK);
                let mut done = Vec::new();
                for change in changes {
                    let id = change.id;
                    let is_as_known = slurm.job(id).is_some_and(|record| {
                        matches!(record.phase, Phase::Running | Phase::Suspended) && record.time_limit() == change.from
                    });
                    if is_as_known {
                        Order::SetTimeLimit { limit: change.to, asked: change.asked }.carry_out(slurm, id);
                        done.push(change);
                    }
                    with(state, |state| state.read_job(slurm, id))?;
                }
                Some(done)
            })?;
            for change in done {
                let word = if change.to < change.from { "trim" } else { "untrim" };
                let (job, limit, asked) = (change.id, change.to.to_string(), change.asked.to_string());
                log::warn!(target: NOTABLE, "{word} job={job} limit={} asked={}", field(&limit), field(&asked));
            }
        }
        Some(())
    }

    /// Shares out the funds among the pending jobs. It says whether there was anything new to decide.
    fn plan_parks(&mut self) -> Option<bool> {
        let (policy, plan) = with(self.state, |state| (state.policy().clone(), state.parking_plan(self.now)))?;
        let Some((plan, mut jobs)) = plan else { return Some(false) };
        let parks = plan.decide(&mut jobs);
        let decisions = || jobs.iter().zip(parks.iter().copied());
        let is_funded = |park: &Option<Park>| park.is_none_or(Park::holds_funds);
        let unfunded_first =
            decisions().filter(|(_, park)| !is_funded(park)).chain(decisions().filter(|(_, park)| is_funded(park)));
        self.in_turns(unfunded_first, |state, (job, park)| {
            if Arc::ptr_eq(&policy, state.policy()) {
                state.decide_park(job, park);
            }
        })?;
        Some(true)
    }

    /// Moves the jobs of exhausted accounts, and moves them back. It says whether it has tried any.
    fn move_jobs(&mut self, has_planned: bool) -> Option<bool> {
        let (now, mut due) = (self.now, Vec::new());
        self.in_turns(with(self.state, |state| state.move_candidates(has_planned))?, |state, id| {
            if state.needs_move(id, now) {
                due.push(id);
            }
        })?;
        for some in due.chunks(MOVES_PER_LOCK) {
            let work = |slurm: &mut dyn Updating| {
                let mut tried = Vec::new();
                for &id in some {
                    let Some(planned) = with(self.state, |state| state.begin_move(slurm, id))? else { continue };
                    for order in &planned.orders {
                        order.carry_out(slurm, id);
                    }
                    slurm.move_job(id, &planned.change);
                    tried.push((id, with(self.state, |state| state.end_move(slurm, id, &planned))?, planned));
                }
                Some(tried)
            };
            for (id, is_done, planned) in
                self.controller.updating(|slurm| timed(&mut self.longest_lock, || work(slurm)))??
            {
                let word = if planned.is_back { "move_back" } else { "move" };
                let fields: String =
                    planned.change.0.iter().map(|one| format!(" {}={}", one.key(), field(&one.to))).collect();
                log::warn!("{word} job={id}{fields}{}", if is_done { "" } else { " refused_by_slurm=true" });
            }
        }
        Some(!due.is_empty())
    }

    /// Parks and releases jobs. It stops, and says false, if a job has started before it could be parked: the funds
    /// that it was to give up are then gone, and a new plan is needed before any job is let go.
    fn carry_out_orders(&mut self) -> Option<bool> {
        let mut is_plan_sound = true;
        for some in with(self.state, |state| state.jobs_with_orders())?.chunks(JOBS_PER_LOCK) {
            let done = self.writing(|slurm, state| {
                let mut done = Vec::new();
                for &id in some {
                    let order = with(state, |state| {
                        is_plan_sound &= !slurm.job(id).is_some_and(|record| state.has_started(&record));
                        state.read_job(slurm, id);
                        state.order(id)
                    })?;
                    if let Some(order) = order.filter(|order| is_plan_sound || !matches!(order, Order::Release(_))) {
                        let was_parked = slurm.job(id).is_some_and(|record| record.hold == SlurmHold::Parked);
                        order.carry_out(slurm, id);
                        with(state, |state| state.read_job(slurm, id))?;
                        done.push((id, order, was_parked));
                    }
                }
                Some(done)
            })?;
            for (id, order, was_parked) in done {
                match order {
                    Order::Park(reason) if was_parked => log::info!("park job={id} reason={reason:?}"),
                    Order::Park(reason) => log::warn!("park job={id} reason={reason:?}"),
                    Order::Release(_) => log::info!("release job={id}"),
                    _ => {}
                }
            }
        }
        Some(is_plan_sound)
    }

    fn end_delays(&mut self) -> Option<()> {
        for some in with(self.state, |state| state.delayed_jobs())?.chunks(JOBS_PER_LOCK) {
            self.writing(|slurm, state| {
                for &id in some {
                    let order = with(state, |state| {
                        state.read_job(slurm, id);
                        state.end_delay(id, slurm.job(id).as_ref())
                    })?;
                    if let Some(order) = order {
                        order.carry_out(slurm, id);
                    }
                }
                Some(())
            })?;
        }
        Some(())
    }

    fn pace(&mut self) -> Option<()> {
        for some in with(self.state, |state| state.urgent_site_factors(self.now))?.chunks(JOBS_PER_LOCK) {
            self.writing(|slurm, state| {
                for &factor in some {
                    slurm.reprioritize(factor);
                    with(state, |state| state.note_site_factor(factor))?;
                }
                Some(())
            })?;
        }
        Some(())
    }
}
