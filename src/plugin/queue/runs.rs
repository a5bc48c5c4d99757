//! A job's runs: opening them, following them, and closing each exactly once.

use std::sync::Arc;

use super::{Queue, State, Tracked, user_of};
use crate::billing::{Charge, PricedRun, Source};
use crate::books::{Books, FundsHold, OpenRun};
use crate::job::{Cluster, Name, Outcome, Run, RunKey, Submission, Text, TimeLimit, UnixTime, folded, spelling};
use crate::plugin::controller::{JobRecord, Phase};

/// With the ledger down for longer than so many runs, later ones are left for `bursar reconcile`.
const MOST_UNPOSTED: usize = 500_000;

pub(super) fn enter_open(books: &mut Books, id: u32, open: &OpenRun, until: UnixTime, is_in: bool) {
    if open.priced.terms.free {
        return;
    }
    let (policy, payer, hold) = (books.policy().clone(), open.priced.payer(), FundsHold::one(open.held(until)));
    open.accrued_by_day(&policy.calendar, until)
        .for_each(|(day, share)| books.charge(&payer, day, if is_in { share } else { -share }));
    books.hold(&payer, if is_in { hold } else { -hold }, Some(id));
}

pub(super) fn enter_charge(books: &mut Books, charge: &Charge, is_in: bool) {
    let (policy, payer) = (books.policy().clone(), charge.priced.payer());
    charge
        .day_shares(&policy.calendar)
        .for_each(|(day, share)| books.charge(&payer, day, if is_in { share } else { -share }));
}

fn run_of(record: &JobRecord<'_>, start: UnixTime) -> Run {
    let job = &record.job;
    Run {
        key: RunKey { cluster: Name::default(), job: record.glimpse.id.to_string().into(), start },
        label: record.label.clone(),
        account: folded(job.text(Text::Account)),
        user: user_of(record),
        partition: job.text(Text::Partition).into(),
        qos: folded(job[Text::Qos].as_deref().unwrap_or("normal")),
        resources: spelling::tres(&record.allocation).unwrap_or_default(),
        time_limit: job.time_limit().unwrap_or(TimeLimit::Unlimited),
    }
}

impl Queue {
    pub fn open_run(&self, id: u32) -> Option<&OpenRun> {
        if let State::Running(open, _) = &self.jobs.get(&id)?.state { Some(open) } else { None }
    }

    pub fn has_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn running(&self) -> Vec<u32> {
        self.running.iter().copied().collect()
    }

    /// The job is known to have run until `now`.
    pub fn accrue(&mut self, books: &mut Books, id: u32, now: UnixTime) {
        if let Some(Tracked { state: State::Running(open, until), fingerprint: Some(_), .. }) = self.jobs.get_mut(&id) {
            enter_open(books, id, open, std::mem::replace(until, now), false);
            enter_open(books, id, open, now, true);
        }
    }

    /// The ledger's totals now show the first `count` of the unposted runs.
    pub fn posted(&mut self, books: &mut Books, count: usize) {
        self.unposted
            .drain(..count)
            .filter(|(_, counted)| *counted)
            .for_each(|(charge, _)| enter_charge(books, &charge, false));
    }

    /// Takes up a run from the snapshot of an earlier controller, which last knew of it at `sighted`.
    pub fn recover(&mut self, books: &mut Books, id: u32, stored: OpenRun, sighted: UnixTime) {
        let mut tracked = self.jobs.remove(&id).unwrap_or_default();
        self.enter(books, id, &tracked.state, false);
        let start = stored.priced.run.key.start;
        match &mut tracked.state {
            State::Running(open, _) if open.priced.run.key.start == start => {
                Arc::make_mut(open).priced.terms = stored.priced.terms
            }
            _ if tracked.closed == start => {}
            State::Idle if tracked.fingerprint.is_none() => tracked.state = State::Running(Arc::new(stored), sighted),
            _ => self.estimate(books, stored, sighted, ""),
        }
        self.enter(books, id, &tracked.state, true);
        self.jobs.insert(id, tracked);
    }

    fn post(&mut self, books: &mut Books, charge: Charge, was_open: bool) {
        if self.unposted.len() < MOST_UNPOSTED {
            let counted = was_open || charge.outcome.end >= self.watched_since;
            if counted {
                enter_charge(books, &charge, true);
            }
            self.unposted.push((Arc::new(charge), counted));
        }
    }

    fn estimate(&mut self, books: &mut Books, open: OpenRun, end: UnixTime, state: &str) {
        let end = end.max(open.priced.run.key.start);
        let outcome = Outcome { end, seconds: open.seconds_at(end), state: state.into(), backfilled: false };
        let charge = open.priced.close(books.policy(), &Submission::default(), outcome, Source::Estimate);
        self.post(books, charge, true);
    }

    /// If a run was open, it is over and nobody saw it end. What the job has become may still tell when it did.
    pub(super) fn lose_sight(
        &mut self,
        books: &mut Books,
        tracked: &mut Tracked,
        before: State,
        record: Option<&JobRecord<'_>>,
        now: UnixTime,
    ) {
        let State::Running(open, last_seen) = before else { return };
        tracked.closed = open.priced.run.key.start;
        let (end, state) = match record {
            Some(record) if record.requeued && record.submitted > tracked.closed => {
                (record.submitted.min(now), "REQUEUED")
            }
            Some(record) if record.started <= tracked.closed && record.resized > tracked.closed => {
                (record.resized, "RESIZING")
            }
            _ => (last_seen, ""),
        };
        self.estimate(books, Arc::unwrap_or_clone(open), end, state);
    }

    pub(super) fn follow_run(
        &mut self,
        books: &mut Books,
        cluster: &Cluster,
        tracked: &mut Tracked,
        before: State,
        record: &JobRecord<'_>,
        now: UnixTime,
    ) -> State {
        // jobcomp is told of a resize when its time is already the start of the next run.
        let start = match (record.phase, &before) {
            (Phase::Resizing, State::Running(open, _)) => open.priced.run.key.start.max(record.started),
            (Phase::Resizing, State::Resized(since, _)) => record.started.max(*since),
            (Phase::Resizing, _) => record.started,
            _ => record.started.max(record.resized),
        };
        let since_start = (start - record.started) as u64;
        let (known, earlier_seconds) = match before {
            State::Running(open, _) if open.priced.run.key.start == start => {
                (Some(open.priced.clone()), open.earlier_seconds)
            }
            State::Resized(since, seconds) if since == start => (None, seconds),
            State::Running(ref open, _) if start > record.started => {
                let earlier_seconds = (open.earlier_seconds + open.seconds_at(start)).min(since_start);
                self.lose_sight(books, tracked, before, Some(record), now);
                (None, earlier_seconds)
            }
            _ => {
                self.lose_sight(books, tracked, before, Some(record), now);
                (None, since_start)
            }
        };
        let is_over = matches!(record.phase, Phase::Resizing | Phase::Ended);
        let after =
            if record.phase == Phase::Resizing { State::Resized(record.resized, record.seconds) } else { State::Idle };
        // A run of no length before a resize would have the same key as the one after it.
        if (is_over && tracked.closed == start) || (record.phase == Phase::Resizing && record.resized == start) {
            return after;
        }
        let was_open = known.is_some();
        let priced = match known
            .map_or_else(|| PricedRun::new(books.policy(), Some(cluster), run_of(record, start), &record.job), Ok)
        {
            Ok(priced) => priced,
            Err(partition) => {
                self.untariffed.entry(partition).or_insert(false);
                return after;
            }
        };
        let seconds = record.seconds.saturating_sub(earlier_seconds);
        if is_over {
            tracked.closed = start;
            let outcome = Outcome {
                end: record.ended.max(start),
                seconds,
                state: record.state.as_ref().into(),
                backfilled: record.backfilled,
            };
            let charge = priced.close(books.policy(), &record.job, outcome, Source::Controller);
            self.post(books, charge, was_open);
            return after;
        }
        let time_limit = record.job.time_limit().unwrap_or(TimeLimit::Unlimited);
        State::Running(
            Arc::new(OpenRun {
                priced,
                earlier_seconds,
                seconds,
                sighted: now,
                suspended: record.phase == Phase::Suspended,
                time_limit,
            }),
            now,
        )
    }
}
