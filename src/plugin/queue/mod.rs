//! The jobs that exist, and what each of them has put into the books. Holds come from here alone, so they cannot leak.

mod runs;
mod waiting;

use std::num::NonZeroU32;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub use waiting::{Order, Pending};

use super::controller::{Glimpse, JobRecord, Phase};
use crate::admission::Review;
use crate::billing::{Charge, Payer};
use crate::books::{Books, FundsHold, OpenRun};
use crate::job::{Cluster, Count, Name, Text, UnixTime};
use crate::ledger::{HoldRow, ParkedJob, SnapshotEntry};

#[derive(Default)]
pub struct Queue {
    jobs: HashMap<u32, Tracked>,
    /// Each with what its queued jobs hold.
    payers: Vec<(Payer, FundsHold)>,
    payer_ids: HashMap<Payer, u32>,
    running: HashSet<u32>,
    /// The number of the latest walk.
    pub walk: u32,
    /// Runs that ended before this may be in the ledger already, so they count only once it says so.
    pub watched_since: UnixTime,
    /// Ended runs that the ledger's totals do not show yet, each with whether it is in the books.
    pub unposted: Vec<(Arc<Charge>, bool)>,
    /// What the snapshot has wrong.
    changed_jobs: HashSet<u32>,
    changed_payers: HashSet<u32>,
    /// Partitions on which jobs run that cannot be priced, to be told of once.
    pub untariffed: HashMap<Name, bool>,
}

#[derive(Default)]
struct Tracked {
    /// Missing where the job must be read again, whatever its record looks like.
    fingerprint: Option<NonZeroU32>,
    /// The latest walk that it existed in.
    walk: u32,
    /// The start of the last run that was charged. Slurm may report that run again.
    closed: UnixTime,
    state: State,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Pending(Pending),
    /// With the last time that it was known to run, to which its accrual is entered.
    Running(Arc<OpenRun>, UnixTime),
    /// Between jobcomp's word of a resize and the next sighting: when, and after how many seconds.
    Resized(UnixTime, u64),
}

/// Without accounting, Slurm knows no name in memory. The bookkeeper looks the number up before it writes.
fn user_of(record: &JobRecord<'_>) -> Name {
    record.job[Text::User].as_deref().map_or_else(|| record.job[Count::Uid].unwrap_or(0).to_string().into(), Name::from)
}

impl Queue {
    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    /// A table that doubled its way to a long queue would leave as much again behind in Slurm's heap.
    pub fn expect(&mut self, jobs: usize) {
        self.jobs.reserve(jobs.saturating_sub(self.jobs.len()));
    }

    pub fn knows(&self, id: u32) -> bool {
        self.jobs.contains_key(&id)
    }

    /// Notes that the job exists, and says whether it has to be read.
    pub fn glimpse(&mut self, glimpse: Glimpse) -> bool {
        self.jobs.get_mut(&glimpse.id).is_none_or(|tracked| {
            tracked.walk = self.walk;
            tracked.fingerprint != Some(NonZeroU32::MIN | glimpse.fingerprint)
        })
    }

    /// Prices have changed, so every job that has not been priced for good must be read again.
    pub fn doubt_all(&mut self) {
        self.jobs
            .values_mut()
            .filter(|tracked| !matches!(tracked.state, State::Running(..)))
            .for_each(|tracked| tracked.fingerprint = None);
    }

    /// Brings the books in line with a job's record. `review` is its appraisal, if it has yet to run.
    pub fn observe(
        &mut self,
        books: &mut Books,
        cluster: &Cluster,
        record: &JobRecord<'_>,
        review: Option<&Review>,
        now: UnixTime,
    ) {
        let id = record.glimpse.id;
        let mut tracked = self.jobs.remove(&id).unwrap_or_default();
        self.enter(books, id, &tracked.state, false);
        let before = std::mem::take(&mut tracked.state);
        (tracked.fingerprint, tracked.walk) = (Some(NonZeroU32::MIN | record.glimpse.fingerprint), self.walk);
        tracked.state = match (record.phase, review) {
            (Phase::Pending | Phase::Booting, Some(review)) => {
                let pending = self.pending(
                    books,
                    record,
                    review,
                    if let State::Pending(earlier) = &before { Some(earlier) } else { None },
                );
                self.lose_sight(books, &mut tracked, before, Some(record), now);
                State::Pending(pending)
            }
            (Phase::Running | Phase::Suspended | Phase::Resizing | Phase::Ended, _) => {
                self.follow_run(books, cluster, &mut tracked, before, record, now)
            }
            _ => {
                self.lose_sight(books, &mut tracked, before, Some(record), now);
                State::Idle
            }
        };
        if record.phase == Phase::Resizing || (record.phase == Phase::Pending && review.is_none()) {
            tracked.fingerprint = None;
        }
        self.enter(books, id, &tracked.state, true);
        self.jobs.insert(id, tracked);
    }

    /// The job no longer exists.
    pub fn forget(&mut self, books: &mut Books, id: u32, now: UnixTime) {
        if let Some(mut tracked) = self.jobs.remove(&id) {
            self.enter(books, id, &tracked.state, false);
            let before = std::mem::take(&mut tracked.state);
            self.lose_sight(books, &mut tracked, before, None, now);
        }
    }

    /// The jobs that no walk from `walk` on has seen.
    pub fn vanished(&self, walk: u32) -> Vec<u32> {
        self.jobs.iter().filter(|(_, tracked)| tracked.walk < walk).map(|(id, _)| *id).collect()
    }

    /// Runs `work` on the books as they would be without the job.
    pub fn without<T>(&mut self, books: &mut Books, id: u32, work: impl FnOnce(&Books) -> T) -> T {
        let state = self.jobs.get(&id).map(|tracked| &tracked.state);
        state.into_iter().for_each(|state| state.enter(books, &self.payers, id, false));
        let result = work(books);
        state.into_iter().for_each(|state| state.enter(books, &self.payers, id, true));
        result
    }

    /// Puts a job into the books, the payers' sums and the next snapshot, or takes it out.
    fn enter(&mut self, books: &mut Books, id: u32, state: &State, is_in: bool) {
        state.enter(books, &self.payers, id, is_in);
        match state {
            State::Pending(pending) => {
                for (payer, hold) in pending.holds(&self.payers, is_in) {
                    self.payers[payer as usize].1 += hold;
                    self.changed_payers.insert(payer);
                }
                self.changed_jobs.extend(pending.shown_park().map(|_| id));
            }
            State::Running(..) => {
                let _ = if is_in { self.running.insert(id) } else { self.running.remove(&id) };
                self.changed_jobs.insert(id);
            }
            State::Idle | State::Resized(..) => {}
        }
    }

    /// Enters every job, and every run that is not yet posted, in fresh books.
    pub fn carry_over(&mut self, books: &mut Books) {
        for (id, tracked) in &mut self.jobs {
            if let State::Pending(pending) = &mut tracked.state {
                // A park names its account by an id of the old policy.
                pending.park = None;
            }
            tracked.state.enter(books, &self.payers, *id, true);
        }
        self.unposted
            .iter()
            .filter(|(_, counted)| *counted)
            .for_each(|(charge, _)| runs::enter_charge(books, charge, true));
        self.untariffed.clear();
        self.doubt_all();
    }

    /// Has the next snapshot written whole.
    pub fn change_all(&mut self) {
        self.changed_payers.extend(0..self.payers.len() as u32);
        let shown = |state: &State| {
            matches!(state, State::Running(..))
                || matches!(state, State::Pending(pending) if pending.shown_park().is_some())
        };
        self.changed_jobs.extend(self.jobs.iter().filter(|(_, tracked)| shown(&tracked.state)).map(|(id, _)| *id));
    }

    /// What has changed in the snapshot since this was last called.
    pub fn take_changes(&mut self, books: &Books) -> (Vec<HoldRow>, Vec<(u32, SnapshotEntry)>) {
        let row = |at: u32| {
            let (payer, hold) = self.payers[at as usize].clone();
            HoldRow { origin: Name::default(), payer, hold, accrued: Default::default() }
        };
        let sighting = |id: u32| match self.jobs.get(&id).map(|tracked| &tracked.state) {
            Some(State::Running(open, _)) => SnapshotEntry::Open(open.clone()),
            Some(State::Pending(pending)) => pending.shown_park().map_or(SnapshotEntry::Nothing, |park| {
                let Payer { account, user, .. } = self.payers[pending.owner()].0.clone();
                SnapshotEntry::Parked(ParkedJob { job: id, account, user, reason: park.reason(books.policy()) })
            }),
            _ => SnapshotEntry::Nothing,
        };
        let changed_jobs = std::mem::take(&mut self.changed_jobs);
        (
            self.changed_payers.drain().map(row).collect(),
            changed_jobs.into_iter().map(|id| (id, sighting(id))).collect(),
        )
    }
}

impl State {
    fn enter(&self, books: &mut Books, payers: &[(Payer, FundsHold)], id: u32, is_in: bool) {
        match self {
            Self::Pending(pending) => pending
                .holds(payers, is_in)
                .into_iter()
                .for_each(|(payer, hold)| books.hold(&payers[payer as usize].0, hold, Some(id))),
            Self::Running(open, until) => runs::enter_open(books, id, open, *until, is_in),
            Self::Idle | Self::Resized(..) => {}
        }
    }
}
