//! All that the plugin knows, and how it keeps that in step with the controller's jobs.

use std::sync::Arc;

use super::claims::Claims;
use super::controller::{Glimpse, JobRecord, Phase, Reading};
use super::journal::Journal;
use super::queue::Queue;
use crate::admission::Admission;
use crate::books::Books;
use crate::calendar::Moment;
use crate::job::{Cluster, Count, Directory, UnixTime};

pub struct Office {
    pub books: Books,
    /// False while the ledger cannot be read.
    pub funds_known: bool,
    pub cluster: Arc<Cluster>,
    cluster_read: Watermark,
    jobs_read: Watermark,
    /// Today, with its first second and that of tomorrow.
    today: (Moment, UnixTime),
    /// Until the first walk, the books hold nothing for the jobs that are already there.
    pub has_walked: bool,
    /// Something has changed that may park, release or reprioritize a job.
    pub is_unsettled: bool,
    /// Jobs that were about to be updated when a hook last saw them.
    pub edited: Vec<u32>,
    pub queue: Queue,
    pub claims: Claims,
    pub journal: Journal,
    pub tally: Tally,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub hook_calls: u64,
    pub hook_nanoseconds: u64,
    pub panics: u64,
    /// Slurm has asked for a site factor, so that role is configured.
    pub paces: bool,
}

/// Tells whether something of Slurm's, whose changes are dated only to the second, may have changed since it was read.
#[derive(Clone, Copy, Default)]
struct Watermark {
    changed: Option<UnixTime>,
}

impl Watermark {
    fn at(changed: UnixTime, now: UnixTime) -> Self {
        Self { changed: (changed != now).then_some(changed) }
    }

    fn is_behind(self, changed: UnixTime) -> bool {
        self.changed != Some(changed)
    }
}

impl Office {
    pub fn new(books: Books, now: UnixTime) -> Self {
        let today = (books.policy().calendar.moment(now), UnixTime::MIN);
        let mut office = Self {
            books,
            funds_known: false,
            cluster: Arc::default(),
            cluster_read: Watermark::default(),
            jobs_read: Watermark::default(),
            today,
            has_walked: false,
            is_unsettled: true,
            edited: Vec::new(),
            queue: Queue::default(),
            claims: Claims::default(),
            journal: Journal::default(),
            tally: Tally::default(),
        };
        office.queue.watched_since = now;
        office
    }

    /// Replaces the books by ones that hold what the ledger says, and enters what it cannot know.
    pub fn adopt(&mut self, mut books: Books) -> Books {
        self.queue.carry_over(&mut books);
        self.claims.carry_over(&self.books, &mut books);
        self.today.1 = UnixTime::MIN;
        self.demand_walk();
        std::mem::replace(&mut self.books, books)
    }

    /// Forgets the jobs, as when another controller may have had them. What they ran is kept for the ledger.
    pub fn start_afresh(&mut self, books: Books, now: UnixTime) {
        let unposted = std::mem::take(&mut self.queue.unposted);
        (self.queue, self.claims, self.has_walked) = (Queue::default(), Claims::default(), false);
        (self.queue.unposted, self.queue.watched_since) = (unposted, now);
        self.cluster_read = Watermark::default();
        self.adopt(books);
    }

    pub fn demand_walk(&mut self) {
        self.jobs_read = Watermark::default();
        self.is_unsettled = true;
    }

    pub fn moment(&mut self, time: UnixTime) -> Moment {
        if !(self.today.0.time..self.today.1).contains(&time) {
            self.turn_the_day(time);
        }
        Moment { time, day: self.today.0.day }
    }

    /// Grants begin and end, and tariffs may change.
    #[cold]
    fn turn_the_day(&mut self, time: UnixTime) {
        let calendar = &self.books.policy().calendar;
        let day = calendar.moment(time).day;
        self.today = (Moment { time: calendar.start_of(day), day }, calendar.end_of(day));
        self.queue.doubt_all();
        self.demand_walk();
    }

    pub fn admission<'a>(&'a self, directory: &'a dyn Directory, now: Moment) -> Admission<'a> {
        Admission { books: &self.books, cluster: Some(&self.cluster), directory, now, funds_known: self.funds_known }
    }

    pub fn set_cluster(&mut self, slurm: &dyn Reading, cluster: Cluster) {
        self.cluster_read = Watermark::at(slurm.partitions_changed(), slurm.now());
        if cluster != *self.cluster {
            self.cluster = Arc::new(cluster);
            self.queue.doubt_all();
            self.demand_walk();
        }
    }

    /// Takes in what must not wait for the next pass: changed partitions, and jobs that were edited.
    #[inline]
    pub fn catch_up(&mut self, slurm: &impl Reading) {
        if self.cluster_read.is_behind(slurm.partitions_changed()) || !self.edited.is_empty() || !self.has_walked {
            self.catch_up_slowly(slurm);
        }
    }

    #[cold]
    fn catch_up_slowly(&mut self, slurm: &dyn Reading) {
        self.follow_changes(slurm);
        if !self.has_walked {
            self.walk(slurm);
        }
    }

    pub fn follow_changes(&mut self, slurm: &dyn Reading) {
        if self.cluster_read.is_behind(slurm.partitions_changed()) {
            self.set_cluster(slurm, slurm.cluster(Some(&self.cluster)));
        }
        std::mem::take(&mut self.edited).into_iter().for_each(|id| self.look_at(slurm, id));
    }

    pub fn observe(&mut self, directory: &dyn Directory, record: &JobRecord<'_>, now: UnixTime) {
        let moment = self.moment(now);
        let review = matches!(record.phase, Phase::Pending | Phase::Booting)
            .then(|| self.admission(directory, moment).appraise(&record.job));
        self.queue.observe(&mut self.books, &self.cluster, record, review.as_ref(), now);
        self.is_unsettled = true;
    }

    /// Reads one job again, which may be gone.
    pub fn look_at(&mut self, slurm: &dyn Reading, id: u32) {
        match slurm.job(id) {
            Some(record) => self.observe(slurm, &record, slurm.now()),
            None => {
                self.queue.forget(&mut self.books, id, slurm.now());
                self.is_unsettled = true;
            }
        }
    }

    /// Reads a job that a walk found changed. The lock may have been let go since.
    pub fn look_closer(&mut self, slurm: &dyn Reading, glimpse: Glimpse) {
        let Some(mut record) = slurm.job(glimpse.id) else { return };
        // Tasks that have left an array since have records that this walk has not seen, so the array still stands for them.
        if record.phase == Phase::Pending && glimpse.array_tasks > record.glimpse.array_tasks {
            (record.job[Count::ArrayTasks], record.glimpse) = (Some(glimpse.array_tasks.into()), glimpse);
        }
        self.observe(slurm, &record, slurm.now());
    }

    pub fn jobs_may_have_changed(&self, slurm: &dyn Reading) -> bool {
        self.jobs_read.is_behind(slurm.jobs_changed())
    }

    /// Returns the walk's number. The list must be copied under the same hold of Slurm's lock.
    pub fn begin_walk(&mut self, slurm: &dyn Reading) -> u32 {
        self.jobs_read = Watermark::at(slurm.jobs_changed(), slurm.now());
        self.queue.walk += 1;
        self.queue.walk
    }

    /// Lets go of the jobs that the walk did not see, and of the claims that it has settled.
    pub fn end_walk(&mut self, walk: u32, now: UnixTime) {
        for id in self.queue.vanished(walk) {
            self.queue.forget(&mut self.books, id, now);
            self.is_unsettled = true;
        }
        self.claims.retire(&mut self.books, |claim| claim.settled_by.is_some_and(|first| first <= walk));
        self.has_walked = true;
    }

    /// A whole walk at once, for a hook that cannot wait for the bookkeeper's.
    pub fn walk(&mut self, slurm: &dyn Reading) {
        self.moment(slurm.now());
        let walk = self.begin_walk(slurm);
        let glimpses = slurm.glimpses();
        self.queue.expect(glimpses.len());
        for glimpse in glimpses {
            if self.queue.glimpse(glimpse) {
                self.look_closer(slurm, glimpse);
            }
        }
        self.end_walk(walk, slurm.now());
    }
}
