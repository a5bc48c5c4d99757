//! Shows what a policy would have done to past jobs, at their recorded times.

mod change;
mod comparison;
mod effect;
mod fate;
mod figures;
mod losses;
mod notes;
mod page;
mod queued;
mod result;
mod tally;
mod timeline;
mod trace;

use std::sync::Arc;

pub use comparison::{Comparison, compare};
pub use figures::Figures;
pub use page::Page;
pub use result::Replay;
pub use trace::Trace;

use crate::job::Cluster;
use crate::policy::Policy;
use fate::Fate;

/// A policy that is tried on a trace.
pub struct Trial<'a> {
    pub policy: Arc<Policy>,
    /// The policy's file is in shadow mode, and `policy` is what it would be if it were enforced.
    pub is_from_shadow: bool,
    /// As in an import, it gives only the figures of a price that a trace lacks.
    pub cluster: Option<&'a Cluster>,
    /// Only the charges in this unit are summed.
    pub unit: String,
}

impl Trial<'_> {
    pub fn replay(&self, trace: &Trace) -> Replay {
        self.replay_and_tell(trace, &mut |_, _| {})
    }

    /// `on_fate` is given each job's place in the trace, and what became of it.
    fn replay_and_tell(&self, trace: &Trace, on_fate: &mut dyn FnMut(usize, Fate)) -> Replay {
        let mut replay = timeline::play(self, trace.jobs.iter().enumerate(), on_fate);
        replay.total.jobs += trace.skipped;
        replay.skipped = trace.skipped;
        replay.set_aside = trace.set_aside;
        replay.notes = [notes::of_trace(trace), notes::of_trial(self, trace, &replay)].concat();
        replay
    }
}
