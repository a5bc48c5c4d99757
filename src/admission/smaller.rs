//! The shorter time limit, and the smaller array, with which a job that is too dear would be accepted.

use super::refusal::Shortfall;
use super::{Admission, Occasion, Review, Verdict};
use crate::billing::Amount;
use crate::job::{Count, Submission, Text, TimeLimit};

/// Either change is enough by itself.
#[derive(Default)]
pub struct Smaller {
    pub time_limit: Option<TimeLimit>,
    pub array_tasks: Option<u64>,
}

/// The longest limit in whole minutes that `left` pays for, at the job's present rate.
fn longest_affordable(short: &Shortfall, left: Amount) -> Option<u64> {
    let (mut fits, mut too_long) = (0, short.offer.time_limit.minutes());
    while too_long > fits + 1 {
        let middle = fits.midpoint(too_long);
        let cost = short.offer.terms.charge(middle * 60).times(short.offer.array_tasks);
        if cost <= left { fits = middle } else { too_long = middle }
    }
    (fits > 0 && left > Amount::ZERO).then_some(fits)
}

fn most_affordable_tasks(short: &Shortfall, left: Amount) -> Option<u64> {
    let each = short.offer.cost.share(1, short.offer.array_tasks.max(1).into());
    u64::try_from(left.0.checked_div(each.0)?).ok().filter(|tasks| (1..short.offer.array_tasks).contains(tasks))
}

impl Admission<'_> {
    /// Each change is tried, since a rate, a rule, `--time-min` or another budget may stand against it.
    pub(super) fn smaller(&self, short: &Shortfall, job: &Submission<'_>, occasion: Occasion<'_>) -> Smaller {
        let left = short.standing.unspent() - short.held;
        let is_accepted_with = |field: Count, count: u64| {
            let (mut trial, mut review) = (job.clone(), Review::default());
            trial[field] = Some(count);
            if field == Count::ArrayTasks {
                trial[Text::Array] = None;
            }
            if self.examine(&mut trial, occasion, &mut review).is_err() {
                return false;
            }
            match occasion.update {
                // The books have the hold of a job that exists, which must not count against it.
                Some(_) => {
                    review.paid_offers().all(|offer| offer.terms.pool != short.offer.terms.pool || offer.cost <= left)
                }
                None => matches!(self.fund(&review, &[]), Verdict::Accept),
            }
        };
        let minutes = longest_affordable(short, left).filter(|minutes| is_accepted_with(Count::TimeLimit, *minutes));
        Smaller {
            time_limit: minutes.map(TimeLimit::Minutes),
            array_tasks: most_affordable_tasks(short, left).filter(|tasks| is_accepted_with(Count::ArrayTasks, *tasks)),
        }
    }
}
