//! All that the plugin knows. Its fields are private to this module, and the books change only through its methods.

mod audit;
mod claims;
mod delays;
mod ended_runs;
mod funds;
mod jobs;
mod moves;
mod planning;
mod reading;
mod reservations;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

pub use audit::Audit;
pub use funds::Replaced;
pub use jobs::{SnapshotChanges, SnapshotRow};

use super::log::{Event, Journal};
use crate::admission::Admission;
use crate::billing::{Charge, PricedRun};
use crate::books::{Books, OpenRun};
use crate::calendar::Moment;
use crate::job::{Cluster, Directory, Name, RunKey, UnixTime};
use crate::ledger::QueuedJobRow;
use crate::policy::Policy;
use claims::Claims;
use delays::Delays;
use ended_runs::EndedRuns;
use jobs::JobTable;
use moves::Moves;
use reading::Progress;
use reservations::Reservations;

pub struct PluginState {
    /// The ledger's totals, with what `jobs`, `claims`, `reservations` and `ended_runs` add to them.
    books: Books,
    jobs: JobTable,
    claims: Claims,
    reservations: Reservations,
    ended_runs: EndedRuns,
    /// This is false while the ledger cannot be read.
    funds_known: bool,
    cluster: Arc<Cluster>,
    today: Today,
    /// How far the jobs and the cluster have been read.
    progress: Progress,
    /// The version that the latest parking plan was made from.
    planned: Option<Version>,
    delays: Delays,
    moves: Moves,
    /// Partitions on which jobs run without a tariff. Each is logged once.
    untariffed: HashSet<Name>,
    journal: Journal,
    counters: Counters,
}

/// The day, with its first second and the first second of the next.
#[derive(Clone, Copy)]
struct Today {
    first: Moment,
    end: UnixTime,
}

/// It changes whenever something changes that may park, release or reprioritize a job.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    books: u64,
    jobs: u64,
    funds_known: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub hook_calls: u64,
    pub hook_time: Duration,
    pub panics: u64,
    /// Slurm has asked for a site factor, so that role is configured.
    pub sets_site_factors: bool,
}

impl Today {
    fn at(policy: &Policy, time: UnixTime) -> Self {
        let day = policy.calendar.moment(time).day;
        Self { first: Moment { time: policy.calendar.start_of(day), day }, end: policy.calendar.end_of(day) }
    }
}

impl PluginState {
    /// `books` have the ledger's totals, and nothing else.
    pub fn new(books: Books, now: UnixTime) -> Self {
        Self {
            today: Today::at(books.policy(), now),
            books,
            jobs: JobTable::default(),
            claims: Claims::default(),
            ended_runs: EndedRuns::default(),
            funds_known: false,
            cluster: Arc::default(),
            progress: Progress::since(now),
            planned: None,
            delays: Delays::default(),
            moves: Moves::default(),
            reservations: Reservations::default(),
            untariffed: HashSet::default(),
            journal: Journal::default(),
            counters: Counters::default(),
        }
    }

    /// Takes books that have only the ledger's totals, and enters the rest in them. It returns the old books, which
    /// the caller should free after it has unlocked the state.
    pub fn replace_books(&mut self, mut books: Books, now: UnixTime) -> Books {
        if !Arc::ptr_eq(self.policy(), books.policy()) {
            self.jobs.forget_parks(&mut self.books);
            self.today = Today::at(books.policy(), now);
            self.untariffed.clear();
            self.moves = Moves::default();
        }
        self.jobs.enter_anew(&mut books);
        self.claims.enter_anew(self.books.policy(), &mut books);
        self.reservations.enter_anew(&mut books);
        self.ended_runs.enter_anew(&mut books);
        self.reprice_jobs();
        self.planned = None;
        std::mem::replace(&mut self.books, books)
    }

    /// Forgets the jobs, as when another controller may have had them. What they ran is kept for the ledger.
    pub fn start_afresh(&mut self, books: Books, now: UnixTime) {
        self.jobs = JobTable::default();
        self.claims = Claims::default();
        self.reservations = Reservations::default();
        self.progress = Progress::since(now);
        self.replace_books(books, now);
    }

    /// Enters what others have written to the ledger.
    pub fn enter_from_ledger(&mut self, enter: impl FnOnce(&mut Books)) {
        enter(&mut self.books);
    }

    /// The ledger's totals now include the first `count` of the ended runs.
    pub fn confirm_ended_runs(&mut self, count: usize) {
        self.ended_runs.confirm(&mut self.books, count);
    }

    pub fn set_funds_known(&mut self, funds_known: bool) {
        self.funds_known = funds_known;
    }

    /// Takes up the runs that the snapshot of an earlier controller has open. That one last wrote at `last_known`.
    pub fn recover(&mut self, open_runs: Vec<(u32, OpenRun)>, last_known: UnixTime) {
        let key_of = |run: &PricedRun| run.run.key.clone();
        let ended: HashSet<RunKey> = self.ended_runs.charges().map(|charge| key_of(&charge.priced)).collect();
        for (id, run) in open_runs.into_iter().filter(|(_, run)| !ended.contains(&key_of(&run.priced))) {
            let findings = self.jobs.recover(&mut self.books, id, run, last_known);
            self.take_in(findings);
        }
        self.progress.demand_scan();
    }

    pub fn close_charged_run(&mut self, id: u32, start: UnixTime) {
        self.jobs.close_charged_run(&mut self.books, id, start);
    }

    pub fn policy(&self) -> &Arc<Policy> {
        self.books.policy()
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// On a new day grants begin and end, and a tariff that reads the date may change.
    pub fn moment(&mut self, time: UnixTime) -> Moment {
        if !(self.today.first.time..self.today.end).contains(&time) {
            self.today = Today::at(self.books.policy(), time);
            self.reprice_jobs();
        }
        Moment { time, day: self.today.first.day }
    }

    pub fn admission<'a>(&'a self, directory: &'a dyn Directory, now: Moment) -> Admission<'a> {
        Admission {
            books: &self.books,
            cluster: Some(&self.cluster),
            directory,
            now,
            funds_known: self.funds_known,
            past_job: None,
        }
    }

    fn version(&self) -> Version {
        Version { books: self.books.changes(), jobs: self.jobs.changes(), funds_known: self.funds_known }
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    /// The rows of the ledger's snapshot that have changed since either of these two was last called.
    pub fn take_snapshot_changes(&mut self) -> SnapshotChanges {
        self.jobs.take_snapshot_changes()
    }

    pub fn take_whole_snapshot(&mut self) -> SnapshotChanges {
        self.jobs.take_whole_snapshot()
    }

    pub fn take_queue_rows(&mut self) -> Vec<(u32, Option<QueuedJobRow>)> {
        self.jobs.take_queue_rows()
    }

    pub fn has_outdated_queue_rows(&self) -> bool {
        self.jobs.has_outdated_queue_rows()
    }

    /// The runs that the ledger's totals do not include yet, oldest first.
    pub fn ended_runs(&self) -> impl Iterator<Item = &Arc<Charge>> {
        self.ended_runs.charges()
    }

    /// The bookkeeper logs it later.
    pub fn log(&mut self, event: Event) {
        self.journal.add(event);
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.journal.take()
    }

    pub fn counters(&self) -> Counters {
        self.counters
    }

    pub fn count_hook_call(&mut self, time: Duration) {
        self.counters.hook_calls += 1;
        self.counters.hook_time += time;
    }

    pub fn count_panics(&mut self, count: u64) {
        self.counters.panics += count;
    }
}
