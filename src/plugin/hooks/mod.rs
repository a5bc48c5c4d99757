//! What each of Slurm's hooks does. All of it is in memory, under the controller's locks.

mod authorization;
mod modify;
mod records;
mod submit;

pub use authorization::Caller;
pub use modify::{UpdateCall, modify, modify_without_policy};
pub use records::{end_job, set_site_factor, update_site_factors};
pub use submit::submit;

use super::controller::Reading;
use super::log::{Event, VerdictEvent};
use super::state::PluginState;
use crate::admission::{Occasion, Review, Verdict};
use crate::job::Submission;
use crate::policy::RefusalCode;

#[must_use]
#[derive(Default)]
pub struct Answer {
    pub refusal: Option<RefusalCode>,
    /// Slurm shows this to the user.
    pub message: Option<String>,
    /// Rules have changed the job, and Slurm must be given the changes.
    pub is_changed: bool,
    /// The job is accepted, but must wait for funds.
    pub must_wait: bool,
}

impl Answer {
    pub fn refuse(code: RefusalCode, message: String) -> Self {
        Self { refusal: Some(code), message: Some(message), ..Self::default() }
    }
}

/// A job as the rules left it, with its verdict.
struct Case<'a> {
    job: &'a Submission<'a>,
    occasion: Occasion<'a>,
    review: &'a Review,
    verdict: Verdict,
    /// The job's id, if it exists already.
    id: Option<u32>,
}

/// Logs the decision on a case, and puts it as Slurm needs it.
fn answer(state: &mut PluginState, slurm: &dyn Reading, case: Case<'_>) -> Answer {
    let now = state.moment(slurm.now());
    let decision = state.admission(slurm, now).conclude(case.verdict, case.job, case.occasion, case.review);
    state.log(Event::Verdict(VerdictEvent::new(state.policy(), case.id, case.job, case.review, &decision)));
    let refusal = if let Verdict::Refuse(refusal) = &decision.verdict { Some(refusal.code()) } else { None };
    Answer {
        refusal,
        is_changed: refusal.is_none() && decision.applies_rules && case.review.changed,
        must_wait: matches!(decision.verdict, Verdict::Park(_)),
        message: decision.message,
    }
}
