//! What each of Slurm's hooks does. All of it is in memory, under the controller's locks.

use std::time::Instant;

use super::claims::Claim;
use super::controller::{HeldBy, JobRecord, Phase, Reading, Thread};
use super::journal::{Event, Objection, VerdictEvent};
use super::office::Office;
use crate::admission::parking::MARK;
use crate::admission::{Admission, Occasion, Offer, Reason, Refusal, Review, Update, Verdict};
use crate::billing::Amount;
use crate::calendar::Moment;
use crate::job::{Count, Name, Roster, Submission, Text, TimeLimit, UnixTime};
use crate::policy::{AccountId, Mode, RefusalCode};

/// A queue up to this long is walked before a job is refused for others' holds. That takes under a millisecond.
const SHORT_QUEUE: usize = 2000;

#[derive(Clone, Copy, Default)]
pub struct Call {
    pub thread: Thread,
    pub by_root: bool,
    /// A later component of a heterogeneous job.
    pub continues: bool,
    pub holds: bool,
    pub releases: bool,
}

#[must_use]
#[derive(Default)]
pub struct Answer {
    pub refusal: Option<RefusalCode>,
    /// For the user.
    pub message: Option<String>,
    /// Rules have changed the job, and Slurm must be given the changes.
    pub changed: bool,
    pub hold: Option<HoldChange>,
}

pub enum HoldChange {
    /// With the reason. A release that came with the update is withdrawn.
    Park(String),
    /// Somebody holds a parked job, and the hold must outlast the park.
    HandOver,
}

impl HoldChange {
    /// The next pass gives the exact reason.
    fn for_funds(account: &str) -> Self {
        Self::Park(format!("{MARK}waiting for funds of {account}"))
    }
}

impl Answer {
    pub fn refuse(code: RefusalCode, message: String) -> Self {
        Self { refusal: Some(code), message: Some(message), ..Self::default() }
    }
}

impl Office {
    pub fn submit(&mut self, slurm: &impl Reading, job: &mut Submission<'_>, call: Call) -> Answer {
        self.catch_up(slurm);
        let now = self.moment(slurm.now());
        let mut review = Review::default();
        let occasion = Occasion { by_root: call.by_root, ..Occasion::default() };
        let admission = self.admission(slurm, now);
        let mut verdict = match admission.examine(job, occasion, &mut review) {
            Ok(()) => admission.fund(&review, &[]),
            Err(refusal) => Verdict::Refuse(refusal),
        };
        if self.doubts(slurm, &verdict, &review, call) {
            verdict = self.admission(slurm, now).fund(&review, &[]);
        }
        if let Verdict::Accept = verdict {
            for offer in review.paid_offers() {
                let (account, user, pool) =
                    (review.identity.id, review.identity.user.clone(), offer.terms.pool.clone());
                let claim = Claim {
                    account,
                    pool,
                    user,
                    amount: offer.cost,
                    thread: call.thread,
                    made: now.time,
                    job: None,
                    settled_by: None,
                };
                self.claims.add(&mut self.books, claim);
            }
        }
        let mut answer = self.answer(slurm, job, &review, verdict, occasion, None);
        answer.hold.take_if(|_| call.holds);
        answer
    }

    /// `job` comes in as the update would leave it, and goes out as rules would.
    pub fn modify(
        &mut self,
        slurm: &impl Reading,
        record: &JobRecord<'_>,
        job: &mut Submission<'_>,
        call: Call,
    ) -> Answer {
        self.catch_up(slurm);
        let (id, now) = (record.glimpse.id, self.moment(slurm.now()));
        self.observe(slurm, record, now.time);
        let is_live = matches!(record.phase, Phase::Pending | Phase::Booting | Phase::Running | Phase::Suspended);
        let mut answer = if is_live && *job != record.job {
            self.judge_edit(slurm, record, job, call, now)
        } else {
            Answer::default()
        };
        // The update is done, or has failed, by the time that anyone else has the lock.
        self.edited.push(id);

        match record.held_by {
            _ if answer.refusal.is_some() => {}
            HeldBy::Bursar if call.holds => answer.hold = Some(HoldChange::HandOver),
            HeldBy::Bursar if call.releases => {
                let reason = record.reason.strip_prefix(MARK).unwrap_or("waiting for funds");
                let message = format!("Job {id} is parked: {reason}. It is released by itself when that clears.");
                return Answer::refuse(RefusalCode::Policy, message);
            }
            HeldBy::User | HeldBy::Admin if call.releases && (record.held_by == HeldBy::User || call.by_root) => {
                answer.hold = self.park_if_unfunded(slurm, record, call, now).or(answer.hold);
            }
            // The update may lift the delay that Slurm puts on a requeued job.
            HeldBy::Nobody if !call.holds && record.requeued && record.phase == Phase::Pending => {
                answer.hold = answer.hold.or_else(|| self.park_if_unfunded(slurm, record, call, now));
            }
            HeldBy::Nobody if !call.holds => {}
            _ => answer.hold = None,
        }
        answer
    }

    /// A held or requeued job may have lost its funds, or never have had them, and no pass may have seen that yet.
    fn park_if_unfunded(
        &mut self,
        slurm: &impl Reading,
        record: &JobRecord<'_>,
        call: Call,
        now: Moment,
    ) -> Option<HoldChange> {
        let id = record.glimpse.id;
        if let Some(park) = self.queue.pending_job(id)?.park {
            return Some(HoldChange::Park(park.text(self.books.policy())));
        }
        let review = self.admission(slurm, now).appraise(&record.job);
        let verdict = self.fund_again(slurm, id, &review, &[], call, now);
        let is_short = verdict.refusal().is_some_and(|refusal| refusal.reason() != Reason::Error);
        (is_short && review.identity.mode != Mode::Shadow).then(|| HoldChange::for_funds(&review.identity.account))
    }

    /// The verdict on the funds of a job that exists, without its own hold.
    fn fund_again(
        &mut self,
        slurm: &impl Reading,
        id: u32,
        review: &Review,
        earlier: &[(Name, Amount)],
        call: Call,
        now: Moment,
    ) -> Verdict {
        let fund = |office: &mut Self| {
            let (cluster, funds_known) = (Some(&*office.cluster), office.funds_known);
            office.queue.without(&mut office.books, id, |books| {
                Admission { books, cluster, directory: slurm, now, funds_known }.fund(review, earlier)
            })
        };
        let verdict = fund(self);
        if self.doubts(slurm, &verdict, review, call) { fund(self) } else { verdict }
    }

    fn judge_edit(
        &mut self,
        slurm: &impl Reading,
        record: &JobRecord<'_>,
        job: &mut Submission<'_>,
        call: Call,
        now: Moment,
    ) -> Answer {
        let id = record.glimpse.id;
        let update = Update { before: &record.job, is_running: record.phase != Phase::Pending };
        let mut review = Review::default();
        let occasion =
            Occasion { update: Some(update), by_root: call.by_root, by_operator: call.by_root, ..Occasion::default() };
        if let Err(refusal) = self.admission(slurm, now).examine(job, occasion, &mut review) {
            return self.answer(slurm, job, &review, Verdict::Refuse(refusal), occasion, Some(id));
        }
        let mut earlier = self.queue.costs_to(&self.books, id, &review.identity.account);
        if let Some(open) = self.queue.open_run(id) {
            let (run, terms) = (&open.priced.run, &open.priced.terms);
            let cost = |limit: TimeLimit| {
                limit
                    .seconds()
                    .map_or(Amount::MOST, |seconds| terms.charge(seconds.saturating_sub(open.earlier_seconds)))
            };
            let time_limit = job.time_limit().unwrap_or(open.time_limit);
            earlier = vec![(terms.pool.clone(), cost(open.time_limit))];
            review.offers.push(Offer {
                partition: run.partition.clone(),
                resources: run.resources.clone(),
                time_limit,
                array_tasks: 1,
                terms: terms.clone(),
                cost: cost(time_limit),
            });
        }
        let verdict = match self.fund_again(slurm, id, &review, &earlier, call, now) {
            Verdict::Park(refusal) if update.is_running => Verdict::Refuse(refusal),
            verdict => verdict,
        };
        self.answer(slurm, job, &review, verdict, occasion, Some(id))
    }

    /// If only holds stand in the job's way, checks them against the jobs that exist, and says so.
    #[inline]
    fn doubts(&mut self, slurm: &dyn Reading, verdict: &Verdict, review: &Review, call: Call) -> bool {
        let Some(Refusal::Short(short)) = verdict.refusal().filter(|refusal| refusal.is_for_holds()) else {
            return false;
        };
        self.verify_holds(slurm, &short.holders, review.identity.id, call);
        true
    }

    #[cold]
    fn verify_holds(&mut self, slurm: &dyn Reading, largest: &[(u32, Amount)], account: AccountId, call: Call) {
        let policy = self.books.policy().clone();
        let root = |id: AccountId| policy.accounts.lineage(id).last();
        let next_walk = self.queue.walk + 1;
        // A claim that has no job id takes a walk, and is then gone. So a flood of refusals does not walk again.
        let mut must_walk = false;
        for claim in self.claims.iter_mut().filter(|claim| claim.job.is_none() && root(claim.account) == root(account))
        {
            if claim.is_over(slurm, call.thread, call.continues) {
                claim.settled_by.get_or_insert(next_walk);
                must_walk = true;
            }
        }
        let mut identified = Vec::new();
        self.claims.retire(&mut self.books, |claim| claim.job.inspect(|job| identified.push(*job)).is_some());
        identified.into_iter().for_each(|id| self.look_at(slurm, id));
        let may_have_changed = self.jobs_may_have_changed(slurm);
        if must_walk || (may_have_changed && self.queue.len() <= SHORT_QUEUE) {
            self.walk(slurm);
        } else if may_have_changed {
            largest.iter().for_each(|(id, _)| self.look_at(slurm, *id));
        }
    }

    /// Notes the verdict for the log, and puts it as Slurm needs it.
    fn answer(
        &mut self,
        slurm: &dyn Reading,
        job: &Submission<'_>,
        review: &Review,
        verdict: Verdict,
        occasion: Occasion<'_>,
        update: Option<u32>,
    ) -> Answer {
        let now = self.moment(slurm.now());
        let decision = self.admission(slurm, now).conclude(verdict, job, occasion, review);
        let (who, offer) = (&review.identity, review.dearest());
        let mut event = VerdictEvent {
            job: update,
            uid: job[Count::Uid].unwrap_or(0) as u32,
            account: who.account.clone(),
            is_listed: who.id != AccountId::UNLISTED,
            partition: offer.map(|offer| offer.partition.clone()).unwrap_or_default(),
            cost: offer.map(|offer| offer.cost),
            enforced: decision.waived.is_none(),
            objection: None,
        };
        let verdict = decision.waived.as_ref().unwrap_or(&decision.verdict);
        if offer.is_none() || verdict.refusal().is_some() {
            event.objection = verdict.refusal().map(|refusal| {
                Box::new(Objection {
                    parks: matches!(verdict, Verdict::Park(_)),
                    reason: refusal.reason(),
                    rule: refusal.rule().cloned().unwrap_or_default(),
                    cause: refusal.message(self.books.policy()).lines().next().unwrap_or_default().to_owned(),
                })
            });
            event.name_typed(job.text(Text::Partition));
        }
        self.journal.note(Event::Verdict(event));
        let mut answer = Answer {
            changed: review.changed && decision.applies_rules,
            message: decision.message,
            ..Answer::default()
        };
        match decision.verdict {
            Verdict::Accept => {}
            Verdict::Park(_) => answer.hold = Some(HoldChange::for_funds(&who.account)),
            Verdict::Refuse(refusal) => (answer.refusal, answer.changed) = (Some(refusal.code()), false),
        }
        answer
    }

    /// The job has been created, released or updated, and its priority is about to be worked out.
    pub fn site_factor(&mut self, record: &JobRecord<'_>, thread: Thread, now: UnixTime) -> u32 {
        let (id, now) = (record.glimpse.id, self.moment(now));
        // The record has its defaults, and Slurm may be holding accounting's locks.
        let directory = Roster::default();
        let admission = self.admission(&directory, now);
        let review = admission.appraise(&record.job);
        let factor = admission.site_factor(&review);
        if self.queue.knows(id) {
            self.queue.note_factor(id, factor);
        } else {
            review.paid_offers().for_each(|_| self.claims.identify(thread, id));
        }
        self.tally.paces = true;
        factor
    }

    /// Calls `apply` with the queued jobs whose site factor has to change, each with the new one.
    pub fn update_site_factors(&mut self, now: UnixTime, apply: impl FnOnce(&[(u32, u32)])) {
        let (started, today) = (Instant::now(), self.moment(now).day);
        let factors = self.queue.factors(&self.books, today);
        let changed = self.queue.update_factors(&factors);
        apply(&changed);
        self.journal.note(Event::Update(changed.len(), started.elapsed()));
        self.tally.paces = true;
    }

    /// A run has ended, or a job has left the queue without one.
    pub fn job_ended(&mut self, record: &JobRecord<'_>, now: UnixTime) {
        self.observe(&Roster::default(), record, now);
    }
}
