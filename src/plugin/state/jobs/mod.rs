//! The jobs that exist. Holds come from here alone, so they cannot leak.
//!
//! Every change to a job's state goes through [`JobTable::change`]. It takes the old state out of the books and the
//! sums, puts the new one in, and notes whether the job's row in the ledger's snapshot has changed.

mod pending;
mod running;
mod site_factors;
mod snapshot;
mod sums;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;
use jiff::civil::Date;
use smallvec::SmallVec;

pub use running::Findings;
pub use snapshot::{SnapshotChanges, SnapshotRow};

use crate::admission::Review;
use crate::billing::Amount;
use crate::books::{Books, Direction};
use crate::job::{Cluster, Count, Name, Text, UnixTime};
use crate::ledger::JobLabels;
use crate::plugin::controller::{JobDigest, JobRecord, Phase};
use pending::PendingJob;
use running::{RunFollower, RunningJob};
use sums::Sums;

#[derive(Clone, Default)]
pub struct JobTable {
    /// Its entries lie side by side, in about the order of their ids. A hash table would leave gaps of their size.
    jobs: IndexMap<u32, Job, foldhash::fast::RandomState>,
    sums: Sums,
    /// Jobs whose row in the ledger's snapshot is out of date.
    outdated_rows: HashSet<u32>,
    /// Jobs whose row among the ledger's pending jobs is out of date.
    outdated_queue_rows: BTreeSet<u32>,
    /// The next job that is read shares these, if it has the same.
    latest_labels: Arc<JobLabels>,
    changes: u64,
}

#[derive(Clone, Default)]
struct Job {
    state: JobState,
    /// The start of the last run that was charged. Slurm may report that run again.
    last_charged: UnixTime,
    /// `None` means that the job must be read again, whatever its digest is.
    fingerprint: Option<NonZeroU32>,
    /// The latest scan in which the job existed.
    seen_in: u32,
    site_factor: u32,
}

#[derive(Clone, Default)]
enum JobState {
    /// The job has ended, or runs where there is no tariff.
    #[default]
    Idle,
    Pending(PendingJob),
    Running(Box<RunningJob>),
    /// jobcomp has reported a resize, and the run after it has not been read yet.
    Resized {
        at: UnixTime,
        after_seconds: u64,
    },
    /// Slurm shows the run that began at `start` as running, because it forgot its end in a crash.
    EndForgotten {
        start: UnixTime,
    },
}

/// What was held for one run of a job, in each pool.
pub type HeldFunds = SmallVec<[(Name, Amount); 1]>;

pub struct JobReading<'a> {
    pub record: &'a JobRecord<'a>,
    pub today: Date,
    /// The job's appraisal, if it has yet to run.
    pub review: Option<&'a Review>,
    /// Its appraisal where it came from, if `[exhausted]` has moved it.
    pub review_before_move: Option<&'a Review>,
    /// What was held for the job, if it has just got its nodes.
    pub held: Option<HeldFunds>,
    pub cluster: &'a Cluster,
    pub scan: u32,
    pub now: UnixTime,
}

/// Without accounting, Slurm has no user's name in memory. The bookkeeper looks the number up before it writes.
fn user_of(record: &JobRecord<'_>) -> Name {
    record.job[Text::User].as_deref().map_or_else(|| record.job[Count::Uid].unwrap_or(0).to_string().into(), Name::from)
}

fn fingerprint(digest: JobDigest) -> NonZeroU32 {
    NonZeroU32::MIN | digest.fingerprint
}

impl JobTable {
    /// The one path by which a job's state changes.
    fn change<T>(&mut self, books: &mut Books, id: u32, change: impl FnOnce(&mut Job) -> T) -> T {
        let job = self.jobs.entry(id).or_default();
        let (row_before, queue_row_before) = (job.state.snapshot_row(&self.sums), job.state.queue_row(&self.sums));
        self.sums.enter(books, id, &job.state, Direction::Out);
        let result = change(job);
        self.sums.enter(books, id, &job.state, Direction::In);
        if job.state.snapshot_row(&self.sums) != row_before {
            self.outdated_rows.insert(id);
        }
        if job.state.queue_row(&self.sums) != queue_row_before {
            self.outdated_queue_rows.insert(id);
        }
        self.changes += 1;
        result
    }

    /// Brings a job in line with its record.
    pub fn read(&mut self, books: &mut Books, reading: JobReading<'_>) -> Findings {
        let policy = books.policy().clone();
        let pending = reading.review.map(|review| self.new_pending(&policy, &reading, review));
        let JobReading { record, held, cluster, scan, now, .. } = reading;
        self.change(books, record.id(), |job| {
            let before = std::mem::take(&mut job.state);
            let mut runs = RunFollower::new(&policy, &mut job.last_charged, now);
            job.state = match (record.phase, pending) {
                (Phase::Running | Phase::Suspended | Phase::Resizing | Phase::Ended, _) => {
                    runs.follow(before, record, cluster, held)
                }
                (_, pending) => {
                    runs.close_unseen(before, Some(record));
                    pending.map_or(JobState::Idle, JobState::Pending)
                }
            };
            job.fingerprint = (record.phase != Phase::Resizing).then(|| fingerprint(record.digest));
            job.seen_in = scan;
            job.site_factor = record.site_factor;
            runs.findings()
        })
    }

    /// The job no longer exists.
    pub fn remove(&mut self, books: &mut Books, id: u32, now: UnixTime) -> Findings {
        let policy = books.policy().clone();
        let findings = self.change(books, id, |job| {
            let mut runs = RunFollower::new(&policy, &mut job.last_charged, now);
            runs.close_unseen(std::mem::take(&mut job.state), None);
            runs.findings()
        });
        self.jobs.swap_remove(&id);
        findings
    }

    /// Works all sums out again from the jobs, and enters the jobs in books that have none of them.
    pub fn enter_anew(&mut self, books: &mut Books) {
        self.sums.clear();
        for (id, job) in &self.jobs {
            self.sums.enter(books, *id, &job.state, Direction::In);
        }
    }

    /// Does what [`Self::enter_anew`] does, and tells of the first sum that was wrong.
    pub fn audit_sums(&mut self, books: &mut Books) -> Option<String> {
        let kept = self.sums.clone();
        self.enter_anew(books);
        kept.first_difference(&self.sums)
    }

    /// Lends out the books as they would be without some jobs.
    pub fn without<T>(&self, books: &mut Books, ids: &[u32], work: impl FnOnce(&Books) -> T) -> T {
        let enter = |books: &mut Books, direction: Direction| {
            for (id, job) in ids.iter().filter_map(|id| self.jobs.get_key_value(id)) {
                self.sums.enter_in_books(books, *id, &job.state, direction);
            }
        };
        enter(books, Direction::Out);
        let result = work(books);
        enter(books, Direction::In);
        result
    }

    /// It grows with each change.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn contains(&self, id: u32) -> bool {
        self.jobs.contains_key(&id)
    }

    /// A table that doubled its way up to a long queue would leave as much again behind in Slurm's heap.
    pub fn reserve(&mut self, jobs: usize) {
        self.jobs.reserve(jobs.saturating_sub(self.jobs.len()));
    }

    pub fn matches(&self, digest: JobDigest) -> bool {
        self.jobs.get(&digest.id).is_some_and(|job| job.fingerprint == Some(fingerprint(digest)))
    }

    /// Notes that the job exists, and says whether it is as it was last read.
    pub fn mark_seen(&mut self, digest: JobDigest, scan: u32) -> bool {
        let Some(job) = self.jobs.get_mut(&digest.id) else { return false };
        job.seen_in = scan;
        job.fingerprint == Some(fingerprint(digest))
    }

    pub fn unseen_since(&self, scan: u32) -> Vec<u32> {
        self.jobs.iter().filter(|(_, job)| job.seen_in < scan).map(|(id, _)| *id).collect()
    }

    pub fn invalidate(&mut self, id: u32) {
        if let Some(job) = self.jobs.get_mut(&id) {
            job.fingerprint = None;
        }
    }

    /// A running job keeps the price that it started with.
    pub fn invalidate_prices(&mut self) {
        for job in self.jobs.values_mut().filter(|job| !matches!(job.state, JobState::Running(_))) {
            job.fingerprint = None;
        }
    }

    /// What is held for one run of a pending job, or was held for a job whose start has not been checked yet.
    pub fn held_for_one_task(&self, id: u32) -> Option<HeldFunds> {
        match &self.jobs.get(&id)?.state {
            JobState::Pending(job) => job.held_before_boot().cloned().or_else(|| {
                let share = |amount: Amount| amount.share(1, job.array_tasks().max(1).into());
                Some(self.funded_costs(id).map(|(key, cost)| (key.payer.pool.clone(), share(cost))).collect())
            }),
            JobState::Running(job) => job.held_at_start(),
            JobState::Idle | JobState::Resized { .. } | JobState::EndForgotten { .. } => None,
        }
    }
}
