//! The verdict on a job: rules, then partition fit, then price, then funds.

mod fit;
mod funds;
pub mod parking;
mod refusal;
mod request;
mod review;
mod rules;
mod wording;

pub use refusal::{Reason, Refusal};
pub use request::Identity;
pub use review::{Offer, Review};
pub use rules::Step;

use crate::billing::Amount;
use crate::books::Books;
use crate::calendar::Moment;
use crate::job::{Cluster, Directory, Name, Submission};
use crate::policy::{Mode, Policy, ShortOfFunds};
use request::Request;

/// All that a verdict depends on, beside the job.
#[derive(Clone, Copy)]
pub struct Admission<'a> {
    pub books: &'a Books,
    /// Without it, partitions are as the policy assumes them.
    pub cluster: Option<&'a Cluster>,
    pub directory: &'a dyn Directory,
    pub now: Moment,
    /// False while the ledger cannot be read.
    pub funds_known: bool,
}

/// A change to a job that exists.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub before: &'a Submission<'a>,
    /// Its resources and its price are settled, so rules can only refuse.
    pub is_running: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Occasion<'a> {
    pub update: Option<Update<'a>>,
    pub by_root: bool,
}

#[must_use]
#[derive(Debug)]
pub enum Verdict {
    Accept,
    /// Queue it, but keep it from starting until other jobs let go of their holds.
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

    /// The verdict as if it were enforced. Rules change `job`; under [`Mode::Shadow`] the caller discards both.
    pub fn decide(&self, job: &mut Submission<'_>, occasion: Occasion<'_>, review: &mut Review) -> Verdict {
        match self.examine(job, occasion, review) {
            Ok(()) => self.fund(review, &[]),
            Err(refusal) => Verdict::Refuse(refusal),
        }
    }

    /// All but the funds.
    pub fn examine(
        &self,
        job: &mut Submission<'_>,
        occasion: Occasion<'_>,
        review: &mut Review,
    ) -> Result<(), Box<Refusal>> {
        let legible = request::make_legible(job);
        let mut request = Request::new(self, job, false);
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
            request.price(self, job, &mut review.offers)
        });
        review.identity = request.identity;
        result
    }

    /// `earlier` is what the job cost the same account in each pool before an update: costing no more always passes.
    pub fn fund(&self, review: &Review, earlier: &[(Name, Amount)]) -> Verdict {
        let mut dearer = review
            .paid_offers()
            .filter(|offer| !earlier.iter().any(|(pool, cost)| *pool == offer.terms.pool && offer.cost <= *cost));
        match dearer.try_for_each(|offer| funds::check(self, &review.identity, offer)) {
            Ok(()) => Verdict::Accept,
            Err(refusal) if refusal.is_for_holds() && self.policy().short_of_funds == ShortOfFunds::Park => {
                Verdict::Park(refusal)
            }
            Err(refusal) => Verdict::Refuse(refusal),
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

    /// One factor serves all of a job's partitions, so it is the lowest.
    pub fn site_factor(&self, review: &Review) -> u32 {
        let account = review.identity.id;
        let paid = review.paid_offers().map(|offer| self.books.site_factor(account, &offer.terms.pool, self.now.day));
        if review.identity.mode == Mode::Shadow { 0 } else { paid.min().unwrap_or(self.policy().pacing.weight) }
    }

    /// What sbatch prints as it accepts the job: nothing, unless the policy asks for it.
    #[inline(never)]
    pub fn warnings(&self, review: &Review, verdict: &Verdict) -> Option<String> {
        let mut lines: Vec<String> = review.steps.iter().filter_map(|step| step.warning.clone()).collect();
        if self.policy().warns_users && self.funds_known {
            lines.extend(verdict.refusal().map(|_| {
                "This job is parked until other jobs of its account let go of the funds that they hold.".into()
            }));
            lines.extend(
                review.paid_offers().flat_map(|offer| wording::cautions(self, &review.identity, &offer.terms.pool)),
            );
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}
