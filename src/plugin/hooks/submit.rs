//! `job_submit`: the verdict on a new job.

use super::{Answer, Case, answer};
use crate::admission::{Occasion, Review, Verdict};
use crate::job::{Count, Submission};
use crate::plugin::call::Call;
use crate::plugin::controller::Reading;
use crate::plugin::state::{PluginState, Replaced};

/// `job` goes out as the rules leave it.
pub fn submit(state: &mut PluginState, slurm: &dyn Reading, job: &mut Submission<'_>, call: &Call) -> Answer {
    state.catch_up(slurm);
    let now = state.moment(slurm.now());
    let occasion = Occasion { by_root: call.by_root, ..Occasion::default() };
    let mut review = Review::default();
    // Slurm submits the jobs of an edited crontab before it cancels those of the old one.
    let replaced = match job[Count::Uid] {
        Some(uid) if call.is_crontab => Replaced::Crontab { uid: uid as u32 },
        _ => Replaced::Nothing,
    };
    let mut verdict = match state.admission(slurm, now).examine(job, occasion, &mut review) {
        Ok(()) => state.fund(slurm, &review, replaced, &[], call),
        Err(refusal) => Verdict::Refuse(refusal),
    };
    if state.policy().exhausted.is_some() {
        let earlier_components = &state.add_component(&review, call);
        // Slurm allows no update of a crontab's job, so it could not be moved back.
        if verdict.refusal().is_some() && !call.is_crontab {
            let occasion = Occasion { earlier_components, ..occasion };
            verdict = state.admission(slurm, now).move_if_exhausted(job, occasion, &mut review, verdict);
        }
    }
    let answer = answer(state, slurm, Case { job, occasion, review: &review, verdict, id: None });
    if answer.refusal.is_none() && !answer.must_wait {
        state.claim(&review, call, now.time);
    }
    answer
}
