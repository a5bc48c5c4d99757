//! Funds as the hooks need them: verdicts on holds that are up to date, and claims.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::PluginState;
use super::claims::Claim;
use crate::admission::park::Park;
use crate::admission::{Admission, Refusal, Review, Verdict};
use crate::billing::Amount;
use crate::books::OpenRun;
use crate::calendar::Moment;
use crate::job::{Directory, Name, UnixTime};
use crate::plugin::call::Call;
use crate::plugin::controller::{JobRecord, Reading, Thread};

/// So many of a budget's largest holds are checked before a job is refused for them. That takes under a millisecond.
const MOST_CHECKED_HOLDS: usize = 2000;

/// The jobs that a request takes the place of. Their holds do not count against it.
#[derive(Clone, Copy)]
pub enum Replaced {
    Nothing,
    Job(u32),
    Crontab { uid: u32 },
}

impl PluginState {
    /// The verdict on a job's funds. `earlier` is as for [`Admission::fund`].
    pub fn fund(
        &mut self,
        slurm: &dyn Reading,
        review: &Review,
        replaced: Replaced,
        earlier: &[(Name, Amount)],
        call: &Call,
    ) -> Verdict {
        let now = self.moment(slurm.now());
        let fund = |admission: &Admission<'_>| admission.fund(review, earlier);
        let verdict = self.without_jobs(slurm, now, replaced, fund);
        match verdict.refusal() {
            Some(refusal @ Refusal::Short(_)) => {
                // The message names the holds, so even a job that can never fit is not told of a claim without a job.
                self.recheck_claims(slurm, review, call);
                if refusal.is_for_holds() {
                    self.recheck_holds(slurm, review);
                }
                self.without_jobs(slurm, now, replaced, fund)
            }
            _ => verdict,
        }
    }

    /// Whether a pending job that has just been read may start, as far as can be told without a new parking plan.
    pub fn may_start(&mut self, directory: &dyn Directory, record: &JobRecord<'_>, now: Moment) -> bool {
        match self.jobs.pending(record.id()) {
            Some(job) if job.is_unstoppable() => true,
            Some(job) if job.park().is_some() => false,
            Some(job) if job.is_moved() && self.is_move_due(record.id(), now) => false,
            _ => {
                let job = self.queued_job(record);
                self.without_jobs(directory, now, Replaced::Job(record.id()), |admission| {
                    admission.obstacle(&admission.appraise(&job)).is_none()
                })
            }
        }
    }

    /// Like [`Self::may_start`], but the job is not kept back by a claim or a hold that is out of date. That may be
    /// the job's own claim.
    pub fn may_start_after_recheck(&mut self, slurm: &dyn Reading, record: &JobRecord<'_>, call: &Call) -> bool {
        let now = self.moment(slurm.now());
        let may_start = self.may_start(slurm, record, now);
        if may_start || self.park_of(record.id()).is_some() {
            return may_start;
        }
        let review = self.admission(slurm, now).appraise(&self.queued_job(record));
        self.recheck_claims(slurm, &review, call);
        self.recheck_holds(slurm, &review);
        self.may_start(slurm, record, now)
    }

    /// Why the latest parking plan keeps the job from starting.
    pub fn park_of(&self, id: u32) -> Option<Park> {
        self.jobs.pending(id)?.park()
    }

    fn without_jobs<T>(
        &mut self,
        directory: &dyn Directory,
        now: Moment,
        replaced: Replaced,
        judge: impl FnOnce(&Admission<'_>) -> T,
    ) -> T {
        let jobs = match replaced {
            Replaced::Nothing => return judge(&self.admission(directory, now)),
            Replaced::Job(id) => vec![id],
            Replaced::Crontab { uid } => self.jobs.crontab_jobs(uid),
        };
        let (cluster, funds_known) = (Some(&*self.cluster), self.funds_known);
        self.jobs.without(&mut self.books, &jobs, |books| {
            judge(&Admission { books, cluster, directory, now, funds_known, past_job: None })
        })
    }

    /// Replaces the claims on the job's budgets by the jobs that they have become, if any.
    #[cold]
    fn recheck_claims(&mut self, slurm: &dyn Reading, review: &Review, call: &Call) {
        let policy = self.policy().clone();
        let root = |account| policy.accounts.lineage(account).last();
        let is_related = |claim: &Claim| root(claim.account) == root(review.identity.id);
        let is_over = |claim: &Claim| {
            claim.is_old(slurm.now()) || call.succeeds(claim.request) || slurm.has_answered(claim.request)
        };
        // The jobs of a crontab that is being submitted must go on counting while those of the old one do not.
        let has_job = |claim: &Claim| claim.job.is_some() && (!call.is_crontab || is_over(claim));
        // Only a scan finds a job whose id is not known, or the tasks that have left an array. The claim is then gone,
        // so a flood of refusals does not scan again.
        let needs_scan = self.claims.end_with_scan(self.progress.next_scan(), |claim| {
            is_related(claim) && if claim.job.is_none() { is_over(claim) } else { claim.array_tasks > 1 }
        });
        if needs_scan {
            self.scan(slurm);
        }
        let ends = |claim: &Claim| is_related(claim) && has_job(claim);
        let jobs: BTreeSet<u32> =
            self.claims.iter().filter(|claim| ends(claim)).filter_map(|claim| claim.job).collect();
        for id in &jobs {
            self.read_job(slurm, *id);
        }
        self.claims.remove(&mut self.books, |claim| claim.job.is_some_and(|id| jobs.contains(&id)));
    }

    /// Reads again the jobs that hold the funds which this job needs. Without jobcomp Slurm does not tell of a job's
    /// end, and it never tells of array tasks that are cancelled in the queue.
    #[cold]
    fn recheck_holds(&mut self, slurm: &dyn Reading, review: &Review) {
        if !self.jobs_may_have_changed(slurm) {
            return;
        }
        let (who, today) = (&review.identity, self.today.first.day);
        let mut changed = Vec::new();
        for offer in review.paid_offers() {
            let budgets = self.books.chain(who.spender(&offer.terms.pool));
            for budget in budgets.filter(|budget| self.books.funding(budget, today, None).available() < offer.cost) {
                let holders = budget.holders().take(MOST_CHECKED_HOLDS).map(|(id, _)| id);
                changed.extend(holders.filter(|id| slurm.digest(*id).is_none_or(|digest| !self.jobs.matches(digest))));
            }
        }
        if changed.iter().any(|id| self.jobs.pending(*id).is_some_and(|job| job.array_tasks() > 1)) {
            return self.scan(slurm);
        }
        for id in changed {
            self.read_job(slurm, id);
        }
    }

    /// Reserves funds for a job that has been accepted.
    pub fn claim(&mut self, review: &Review, call: &Call, now: UnixTime) {
        for offer in review.paid_offers() {
            let claim = Claim {
                account: review.identity.id,
                key: review.hold_key(offer, self.books.policy(), self.today.first.day),
                amount: offer.cost,
                array_tasks: offer.array_tasks,
                request: call.request,
                made: now,
                job: None,
                last_scan: None,
                is_for_new_account: review.identity.is_new_account,
            };
            self.claims.add(&mut self.books, claim);
        }
    }

    /// The latest request of `thread` has become a job.
    pub fn identify_claims(&mut self, review: &Review, thread: Thread, id: u32) {
        for _ in review.paid_offers() {
            self.claims.identify(thread, id);
        }
    }

    /// What a pending job costs in each pool, if `account` pays for it.
    pub fn costs_to(&self, id: u32, account: &str) -> SmallVec<[(Name, Amount); 1]> {
        let accounts = &self.policy().accounts;
        let own = self
            .jobs
            .costs(id)
            .filter(|(key, _)| accounts.canonical(&key.payer.account) == accounts.canonical(account));
        own.map(|(key, cost)| (key.payer.pool.clone(), cost)).collect()
    }

    pub fn open_run(&self, id: u32) -> Option<&OpenRun> {
        self.jobs.open_run(id)
    }
}
