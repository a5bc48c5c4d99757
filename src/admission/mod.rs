//! The verdict on a job: rules, then partition fit, then price, then funds.

mod access;
mod budget_copies;
mod cheaper;
mod decision;
mod exhausted;
mod fit;
mod funds;
mod job_move;
pub mod park;
pub mod parking;
mod past_job;
pub mod priority;
mod refusal;
mod request;
mod review;
mod rules;
mod smaller;
mod time_limit;
pub mod trimming;
mod wording;

pub use decision::Decision;
pub use funds::{Demand, is_exhausted};
pub use job_move::JobMove;
pub use past_job::PastJob;
pub use refusal::{Reason, Refusal};
pub use request::Identity;
pub use review::{Offer, Review};
pub use rules::Step;

use crate::billing::Amount;
use crate::books::{Books, HoldKey};
use crate::calendar::Moment;
use crate::job::{Cluster, Directory, Name, Submission};
use crate::policy::{Mode, Policy, ShortOfFunds};
use request::Request;

/// All that a verdict depends on, beside the job.
#[derive(Clone, Copy)]
pub struct Admission<'a> {
    pub books: &'a Books,
    /// Without a cluster, partitions are as the policy assumes them.
    pub cluster: Option<&'a Cluster>,
    pub directory: &'a dyn Directory,
    pub now: Moment,
    /// This is false while the ledger cannot be read.
    pub funds_known: bool,
    /// Only a replay has it.
    pub past_job: Option<&'a PastJob<'a>>,
}

/// A change to a job that exists.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub before: &'a Submission<'a>,
    /// A running job's resources and rate are fixed, so rules can only refuse.
    pub is_running: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Occasion<'a> {
    pub update: Option<Update<'a>>,
    pub by_root: bool,
    /// The caller of an update is root, `SlurmUser` or an operator.
    pub by_operator: bool,
    /// The answer may tell of an account that the job's user is not a member of.
    pub may_see_any_account: bool,
    /// What the earlier components of a new heterogeneous job cost.
    pub earlier_components: &'a [(HoldKey, Amount)],
}

#[must_use]
#[derive(Debug)]
pub enum Verdict {
    Accept,
    /// The job is queued, but may not start until other jobs hold less.
    Park(Box<Refusal>),
    Refuse(Box<Refusal>),
}

impl Verdict {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Accept => None,
            Self::Park(refusal) | Self::Refuse(refusal) => Some(refusal),
        }
    }
}

impl<'a> Admission<'a> {
    pub fn policy(&self) -> &'a Policy {
        self.books.policy()
    }

    /// What is done with a new job. `job` and the review come out as the job will run.
    pub fn decide(&self, job: &mut Submission<'_>, occasion: Occasion<'_>) -> (Decision, Review) {
        let submitted = job.clone();
        let mut review = Review::default();
        let mut verdict = match self.examine(job, occasion, &mut review) {
            Ok(()) => self.fund(&review, &[]),
            Err(refusal) => Verdict::Refuse(refusal),
        };
        if verdict.refusal().is_some() {
            verdict = self.move_if_exhausted(job, occasion, &mut review, verdict);
        }
        let decision = self.conclude(verdict, job, occasion, &review);
        if !decision.applies_rules {
            let untouched = self.appraise(&submitted);
            // Where only a rule gives the job a partition, the price with that rule is the best that is known.
            if untouched.offers.iter().any(|offer| !offer.partition.is_empty()) {
                review = Review { steps: review.steps, ..untouched };
                *job = submitted;
            }
        }
        (decision, review)
    }

    /// Applies the rules to `job`, checks that it fits its partitions, and prices it.
    pub fn examine(
        &self,
        job: &mut Submission<'_>,
        occasion: Occasion<'_>,
        review: &mut Review,
    ) -> Result<(), Box<Refusal>> {
        match self.policy().exhausted {
            Some(_) => self.examine_with_moves(job, occasion, review),
            None => self.examine_as_it_is(job, occasion, review),
        }
    }

    fn examine_as_it_is(
        &self,
        job: &mut Submission<'_>,
        occasion: Occasion<'_>,
        review: &mut Review,
    ) -> Result<(), Box<Refusal>> {
        let legible = request::make_legible(job);
        let mut request = Request::new(self, job, false);
        review.submitted_mode = request.identity.mode;
        let result = legible.and_then(|()| {
            review.changed |= fit::take_alternates(self, job, &mut request, occasion);
            if !self.policy().rules.is_empty() {
                rules::apply(self, job, &mut request, occasion, review)?;
            }
            if occasion.update.is_some_and(|update| update.is_running) {
                return Ok(());
            }
            // A rule may have chosen a closed partition.
            review.changed |= fit::take_alternates(self, job, &mut request, occasion);
            fit::admit(self, job, &mut request, occasion)?;
            let priced = request.price(self, job, &mut review.offers);
            let has_no_limit = priced.as_ref().is_err_and(|refusal| matches!(**refusal, Refusal::NoTimeLimit { .. }));
            if has_no_limit && time_limit::bound_by_deadline(job) {
                return self.price_changed(job, &mut request, occasion, review);
            }
            priced
        });
        review.identity = request.identity;
        result
    }

    #[cold]
    fn price_changed(
        &self,
        job: &Submission<'_>,
        request: &mut Request<'a>,
        occasion: Occasion<'_>,
        review: &mut Review,
    ) -> Result<(), Box<Refusal>> {
        (*request, review.changed) = (Request::new(self, job, false), true);
        review.offers.clear();
        fit::admit(self, job, request, occasion)?;
        request.price(self, job, &mut review.offers)
    }

    /// `earlier` is what the job cost the same account in each pool before an update. An update that costs no more
    /// than that always passes.
    pub fn fund(&self, review: &Review, earlier: &[(Name, Amount)]) -> Verdict {
        let dearer = review
            .paid_offers()
            .filter(|offer| !earlier.iter().any(|(pool, cost)| *pool == offer.terms.pool && offer.cost <= *cost));
        let refusals = dearer.filter_map(|offer| funds::check(self, &review.identity, offer).err());
        // The verdict must not depend on the order of the job's partitions.
        match refusals.min_by_key(|refusal| refusal.precedence()) {
            None => Verdict::Accept,
            Some(refusal) if refusal.is_for_holds() && self.policy().short_of_funds == ShortOfFunds::Park => {
                Verdict::Park(refusal)
            }
            Some(refusal) => Verdict::Refuse(refusal),
        }
    }

    /// Why a job that exists may not start now. The books must not have the job's own hold.
    pub fn obstacle(&self, review: &Review) -> Option<Box<Refusal>> {
        match self.fund(review, &[]) {
            _ if review.identity.mode == Mode::Shadow => None,
            Verdict::Accept => None,
            // `on_error` decides on new jobs only.
            Verdict::Park(refusal) | Verdict::Refuse(refusal) => (refusal.reason() != Reason::Error).then_some(refusal),
        }
    }

    /// What a job that is already queued may cost. Nothing can refuse it now, so what has no price costs nothing.
    pub fn appraise(&self, job: &Submission<'_>) -> Review {
        let mut request = Request::new(self, job, false);
        let mut review = Review::default();
        let _ = fit::keep_fitting(self, job, &mut request, true);
        let _ = request.price(self, job, &mut review.offers);
        review.identity = request.identity;
        review
    }
}
