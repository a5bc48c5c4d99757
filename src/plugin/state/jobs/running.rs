//! A job's runs: opening them, following them, and closing each exactly once.

use std::sync::Arc;

use super::{HeldFunds, JobState, JobTable, user_of};
use crate::admission::trimming::{Overrun, Stage};
use crate::billing::reservation::paying_booking;
use crate::billing::{Amount, Charge, PricedRun, Source};
use crate::books::{Books, Direction, FundsHold, OpenRun};
use crate::job::{Cluster, Name, Outcome, Run, RunKey, Submission, Text, UnixTime, folded, spelling};
use crate::plugin::controller::{JobRecord, Phase};
use crate::policy::Policy;

#[derive(Clone)]
pub struct RunningJob {
    run: Arc<OpenRun>,
    /// The job is known to have run until this time, and the books have its use up to it.
    accrued_until: UnixTime,
    /// `None` means that the job's time limit needs no check against its funds.
    stage: Option<Stage>,
}

/// What came to light as a job changed.
#[derive(Default)]
#[must_use]
pub struct Findings {
    pub ended_runs: Vec<EndedRun>,
    /// The job runs on this partition, which has no tariff.
    pub untariffed: Option<Name>,
}

pub struct EndedRun {
    pub charge: Charge,
    /// The books had the run as an open one, so the ledger's totals cannot include it yet.
    pub was_open: bool,
}

impl RunningJob {
    pub(super) fn run(&self) -> &Arc<OpenRun> {
        &self.run
    }

    fn start(&self) -> UnixTime {
        self.run.priced.run.key.start
    }

    pub(super) fn held_at_start(&self) -> Option<HeldFunds> {
        let Some(Stage::Started { held }) = self.stage else { return None };
        Some([(self.run.priced.terms.pool.clone(), held)].into())
    }

    pub(super) fn enter(&self, books: &mut Books, id: u32, direction: Direction) {
        if self.run.priced.terms.free {
            return;
        }
        let (policy, payer) = (books.policy().clone(), self.run.priced.payer());
        for (day, share) in self.run.accrued_by_day(&policy.calendar, self.accrued_until) {
            books.charge(&payer, day, direction.signed(share));
        }
        books.hold(&payer, direction.signed(FundsHold::one(self.run.held(self.accrued_until))), Some(id));
    }
}

fn run_of(record: &JobRecord<'_>, start: UnixTime) -> Run {
    let job = &record.job;
    Run {
        key: RunKey { cluster: Name::default(), job: record.id().to_string().into(), start },
        label: record.label.clone(),
        account: folded(job.text(Text::Account)),
        user: user_of(record),
        partition: job.text(Text::Partition).into(),
        qos: folded(job[Text::Qos].as_deref().unwrap_or("normal")),
        resources: spelling::tres(&record.allocation).unwrap_or_default(),
        time_limit: record.time_limit(),
        billing: Some(spelling::billing(&record.allocation).unwrap_or(0)),
        usage_factor: Some(record.usage_factor),
        submitted: Some(record.submitted).filter(|time| *time <= start),
        sluid: record.sluid,
        name: job.text(Text::Name).into(),
    }
}

/// Says whether a resize of the job that was submitted at `submitted` began the run. Such a run goes on even if Slurm
/// has forgotten the resize in a crash, because the run before it has been charged.
fn follows_resize(run: &OpenRun, submitted: UnixTime) -> bool {
    run.earlier_seconds > 0 && run.priced.run.submitted == Some(submitted)
}

/// Works out one job's next state from its last one and its record.
pub(super) struct RunFollower<'a> {
    policy: &'a Policy,
    last_charged: &'a mut UnixTime,
    now: UnixTime,
    findings: Findings,
}

impl<'a> RunFollower<'a> {
    pub fn new(policy: &'a Policy, last_charged: &'a mut UnixTime, now: UnixTime) -> Self {
        Self { policy, last_charged, now, findings: Findings::default() }
    }

    pub fn findings(self) -> Findings {
        self.findings
    }

    fn estimate(&mut self, run: OpenRun, end: UnixTime, state: &str) {
        let end = end.max(run.priced.run.key.start);
        let outcome = Outcome { end, seconds: run.seconds_at(end), state: state.into(), backfilled: false };
        let charge = run.priced.close(self.policy, &Submission::default(), outcome, Source::Estimate);
        self.findings.ended_runs.push(EndedRun { charge, was_open: true });
    }

    /// If a run was open, it is over and nobody saw it end. The job's record may still tell when it did.
    pub fn close_unseen(&mut self, before: JobState, record: Option<&JobRecord<'_>>) {
        let JobState::Running(job) = before else { return };
        let start = job.start();
        *self.last_charged = start;
        let (end, state) = match record {
            Some(record) if record.is_requeued() && record.submitted > start => {
                (record.submitted.min(self.now), "REQUEUED")
            }
            Some(record) if record.started <= start && record.resized > start => (record.resized, "RESIZING"),
            _ => (job.accrued_until, ""),
        };
        self.estimate(Arc::unwrap_or_clone(job.run), end, state);
    }

    /// The record shows a run that is going on, or has ended.
    pub fn follow(
        &mut self,
        before: JobState,
        record: &JobRecord<'_>,
        cluster: &Cluster,
        held: Option<HeldFunds>,
    ) -> JobState {
        // When jobcomp reports a resize, the record already has the start of the next run.
        let start = match (record.phase, &before) {
            (Phase::Resizing, JobState::Running(job)) => job.start().max(record.started),
            (Phase::Resizing, JobState::Resized { at, .. }) => record.started.max(*at),
            (Phase::Resizing, _) => record.started,
            (_, JobState::Running(job)) if follows_resize(&job.run, record.submitted) => {
                job.start().max(record.started).max(record.resized)
            }
            _ => record.started.max(record.resized),
        };
        let is_over = matches!(record.phase, Phase::Resizing | Phase::Ended);
        if !is_over && matches!(before, JobState::EndForgotten { start: charged } if charged == start) {
            return before;
        }
        let (open, earlier_seconds) = self.continue_or_close(before, record, start);
        let after_run = match record.phase {
            Phase::Resizing => JobState::Resized { at: record.resized, after_seconds: record.seconds },
            _ => JobState::Idle,
        };
        // A run of no length before a resize would have the same key as the run after it.
        if (is_over && *self.last_charged == start) || (record.phase == Phase::Resizing && record.resized == start) {
            return after_run;
        }
        let priced = match &open {
            Some(job) => job.run.priced.clone(),
            None => match PricedRun::new(self.policy, Some(cluster), run_of(record, start), &record.job) {
                Ok(mut priced) => {
                    let name = &record.inside_reservation;
                    if !name.is_empty()
                        && !priced.terms.free
                        && paying_booking(self.policy, cluster, name, &priced.run.account).is_some()
                    {
                        priced.terms.leave_to_reservation(name);
                    }
                    priced
                }
                Err(partition) => {
                    self.findings.untariffed = Some(partition);
                    return after_run;
                }
            },
        };
        let seconds = record.seconds.saturating_sub(earlier_seconds);
        if is_over {
            *self.last_charged = start;
            let state = record.end_state.as_ref().into();
            let outcome = Outcome { end: record.ended.max(start), seconds, state, backfilled: record.is_backfilled };
            let charge = priced.close(self.policy, &record.job, outcome, Source::Controller);
            self.findings.ended_runs.push(EndedRun { charge, was_open: open.is_some() });
            return after_run;
        }
        let stage = stage(record, &priced, held, open.and_then(|job| job.stage));
        let run = OpenRun {
            priced,
            earlier_seconds,
            seconds,
            read_at: self.now,
            suspended: record.phase == Phase::Suspended,
            time_limit: record.time_limit(),
        };
        JobState::Running(Box::new(RunningJob { run: Arc::new(run), accrued_until: self.now, stage }))
    }

    /// Returns the open run if it is the one that began at `start`, and the seconds that the job ran before that one.
    fn continue_or_close(
        &mut self,
        before: JobState,
        record: &JobRecord<'_>,
        start: UnixTime,
    ) -> (Option<Box<RunningJob>>, u64) {
        let since_job_start = start.abs_diff(record.started);
        let earlier_seconds = match before {
            JobState::Running(job) if job.start() == start => {
                let earlier_seconds = job.run.earlier_seconds;
                return (Some(job), earlier_seconds);
            }
            JobState::Resized { at, after_seconds } if at == start => after_seconds,
            JobState::Running(ref job) => (job.run.earlier_seconds + job.run.seconds_at(start)).min(since_job_start),
            _ => since_job_start,
        };
        self.close_unseen(before, Some(record));
        (None, earlier_seconds)
    }
}

/// The record says whether a job is trimmed, so that this outlasts a restart.
fn stage(record: &JobRecord<'_>, priced: &PricedRun, held: Option<HeldFunds>, earlier: Option<Stage>) -> Option<Stage> {
    if let Some(asked) = record.note.as_ref().and_then(|note| note.limit_before_trim(record.time_limit())) {
        return Some(Stage::Trimmed { asked });
    }
    match held {
        _ if priced.terms.free => None,
        Some(held) => {
            let in_pool = held.iter().filter(|(pool, _)| *pool == priced.terms.pool).map(|(_, amount)| *amount);
            Some(Stage::Started { held: in_pool.max().unwrap_or(Amount::ZERO) })
        }
        None => earlier.filter(|stage| matches!(stage, Stage::Started { .. })),
    }
}

impl JobTable {
    fn running_job(&self, id: u32) -> Option<&RunningJob> {
        if let JobState::Running(job) = &self.jobs.get(&id)?.state { Some(job) } else { None }
    }

    fn change_running(&mut self, books: &mut Books, id: u32, change: impl FnOnce(&mut RunningJob)) {
        self.change(books, id, |job| {
            if let JobState::Running(running) = &mut job.state {
                change(running);
            }
        });
    }

    pub fn open_run(&self, id: u32) -> Option<&OpenRun> {
        self.running_job(id).map(|job| &*job.run)
    }

    pub fn running(&self) -> impl Iterator<Item = u32> {
        self.sums.running().iter().copied()
    }

    /// A run that was taken from a snapshot does not accrue until its job has been found.
    pub fn accrue(&mut self, books: &mut Books, id: u32, now: UnixTime) {
        if self.jobs.get(&id).is_some_and(|job| job.fingerprint.is_some()) {
            self.change_running(books, id, |job| job.accrued_until = now);
        }
    }

    /// The jobs whose time limits need a check against their funds, in the order of their starts.
    pub fn overruns(&self) -> Vec<(u32, Overrun<'_>)> {
        let overrun = |id: u32| {
            let job = self.running_job(id)?;
            Some((id, Overrun { run: &job.run, accrued_until: job.accrued_until, stage: job.stage? }))
        };
        let mut overruns: Vec<(u32, Overrun<'_>)> = self.running().filter_map(overrun).collect();
        overruns.sort_unstable_by_key(|(id, job)| (job.run.priced.run.key.start, *id));
        overruns
    }

    pub fn mark_covered(&mut self, books: &mut Books, id: u32) {
        self.change_running(books, id, |job| job.stage = None);
    }

    /// The ledger has the end of the job's run from `start`, so that run neither accrues nor holds anything.
    pub fn close_charged_run(&mut self, books: &mut Books, id: u32, start: UnixTime) {
        if self.running_job(id).is_some_and(|job| job.start() == start) {
            self.change(books, id, |job| (job.state, job.last_charged) = (JobState::EndForgotten { start }, start));
        }
    }

    /// Takes up a run from the snapshot of an earlier controller, which last knew of it at `last_known`.
    pub fn recover(&mut self, books: &mut Books, id: u32, stored: OpenRun, last_known: UnixTime) -> Findings {
        let (policy, start) = (books.policy().clone(), stored.priced.run.key.start);
        self.change(books, id, |job| {
            let is_unread = matches!(job.state, JobState::Idle) && job.fingerprint.is_none();
            let has_forgotten_resize = matches!(&job.state, JobState::Running(running) if running.start() < start
                && running.run.priced.run.submitted.is_some_and(|time| follows_resize(&stored, time)));
            match &mut job.state {
                // The run keeps the rate that it started with.
                JobState::Running(running) if running.start() == start => {
                    Arc::make_mut(&mut running.run).priced.terms = stored.priced.terms;
                    running.stage.take_if(|stage| matches!(stage, Stage::Started { .. }));
                }
                state if is_unread || has_forgotten_resize => {
                    let running = RunningJob { run: Arc::new(stored), accrued_until: last_known, stage: None };
                    *state = JobState::Running(Box::new(running));
                    // A ledger that has been restored lacks the run's end, even if this controller has charged it.
                    (job.fingerprint, job.last_charged) = (None, 0);
                }
                _ => {
                    let mut runs = RunFollower::new(&policy, &mut job.last_charged, last_known);
                    runs.estimate(stored, last_known, "");
                    return runs.findings();
                }
            }
            Findings::default()
        })
    }
}
