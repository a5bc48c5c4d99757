//! Puts each step of a quote into words.

use crate::admission::priority::FactorSource;
use crate::admission::{Admission, Offer, Refusal, Review, Step, Verdict};
use crate::books::Term;
use crate::job::{Shown, counted};
use crate::policy::Mode;

/// Each step comes with its topic. `waived` is the verdict that shadow mode has set aside.
pub fn explain(
    admission: &Admission<'_>,
    review: &Review,
    verdict: &Verdict,
    waived: Option<&Verdict>,
    site_factor: u32,
) -> Vec<(&'static str, String)> {
    let mut steps = Vec::new();
    for step in &review.steps {
        steps.push(("rule", describe(step)));
        for (entry, obstacle) in &step.pruned {
            steps.push((
                "rule",
                format!("\"{}\" drops {}: {}", step.rule, Shown(entry), obstacle.cause(admission.policy())),
            ));
        }
    }
    if let Some(rule) = waived.unwrap_or(verdict).refusal().and_then(Refusal::rule) {
        steps.push(("rule", format!("\"{rule}\" refuses the job")));
    }
    if let Some(waived) = waived {
        let outcome = waived.refusal().map_or("accepted".into(), |refusal| {
            format!("refused: {}", refusal.message(admission.policy()).lines().next().unwrap_or(""))
        });
        steps.push((
            "shadow",
            format!("nothing is changed or refused; if the policy were enforced, the job would be {outcome}"),
        ));
    }
    for offer in &review.offers {
        steps.extend(price_steps(admission, offer));
    }
    for offer in review.paid_offers() {
        steps.extend(book_steps(admission, review, offer));
    }
    if !review.offers.is_empty() {
        steps.extend(priority_steps(admission, review, site_factor));
    }
    steps
}

fn describe(step: &Step) -> String {
    let changes = step.changes.iter().map(|(field, value)| format!("sets {field} to {value}"));
    let mut actions: Vec<String> = changes.collect();
    if step.warning.is_some() {
        actions.push("warns".into());
    }
    if step.stopped {
        actions.push("ends the rules".into());
    }
    format!("\"{}\" {}", step.rule, actions.join(", "))
}

fn price_steps(admission: &Admission<'_>, offer: &Offer) -> Vec<(&'static str, String)> {
    let (policy, partition) = (admission.policy(), Shown(&offer.partition));
    let tasks =
        if offer.array_tasks > 1 { format!(" x {}", counted(offer.array_tasks, "array task")) } else { String::new() };
    let working = offer.terms.working(offer.time_limit.seconds().unwrap_or(0));
    let mut steps = vec![
        (
            "request",
            format!(
                "{} with {} on {partition}, for {}",
                counted(offer.resources.nodes, "node"),
                offer.resources.in_words(),
                offer.time_limit
            ),
        ),
        (
            "price",
            if offer.terms.paying_reservation().is_some() {
                working.to_string()
            } else if offer.terms.free {
                "free: it needs no grant".into()
            } else if offer.time_limit.seconds().is_none() {
                format!("{} an hour, with no end", offer.terms.rate)
            } else {
                format!("{working}{tasks} = {} at most", offer.cost.in_unit(policy.unit_of(&offer.terms.pool)))
            },
        ),
    ];
    let possible: Vec<&str> = policy
        .tariffs
        .discounts
        .iter()
        .filter(|discount| discount.on_outcome && !offer.terms.free)
        .map(|discount| discount.name.as_str())
        .collect();
    if !possible.is_empty() {
        steps.push(("price", format!("how it runs may yet earn: {}", possible.join(", "))));
    }
    steps
}

/// A line for the funds, and one for the quota, of each limit on the job.
fn book_steps(admission: &Admission<'_>, review: &Review, offer: &Offer) -> Vec<(&'static str, String)> {
    let (policy, who) = (admission.policy(), &review.identity);
    let (mut funds, mut quotas) = (Vec::new(), Vec::new());
    for (budget, funding) in admission.fundings(who, &offer.terms.pool) {
        let (standing, account, held) = (funding.standing, who.name_of_owner(budget), funding.taken());
        let Term::Live(end) = standing.term else { continue };
        let end = standing.renews.and_then(|day| day.yesterday().ok()).unwrap_or(end);
        let from = funding.later_day.and(who.begin_day).map(|day| format!(" from {day}")).unwrap_or_default();
        let owner = budget.cap.as_ref().map_or(account.to_string(), |_| format!("{}'s cap in {account}", who.user));
        let figures = format!("{} less {} used and {held} held", standing.budget + standing.overdraft, standing.used);
        let force = match budget.mode {
            Mode::Enforce => "",
            Mode::Pace => "; it is only paced, so that refuses nothing",
            Mode::Shadow => "; it is in shadow mode, so that refuses nothing",
        };
        funds.push((
            "funds",
            format!("{owner} has {} available{from} until {end}: {figures}{force}", standing.unspent() - held),
        ));
        let working =
            format!("{} x (1 - {} used / {} quota)", policy.pacing.weight, standing.quota_used, standing.quota);
        if budget.cap.is_none() && funding.later_day.is_none() && FactorSource::of(review).is_paced {
            quotas.push(("priority", format!("{account}: {working}, at least 0, gives {}", standing.site_factor)));
        }
    }
    [funds, quotas].concat()
}

fn priority_steps(admission: &Admission<'_>, review: &Review, site_factor: u32) -> Vec<(&'static str, String)> {
    let why = match review.paid_offers().next() {
        _ if review.identity.mode == Mode::Shadow => ", as in shadow mode",
        _ if FactorSource::of(review).fixed == Some(site_factor) => ", which is fixed for its QOS or partition",
        None => ", the full weight, as for any free job",
        Some(_) => "",
    };
    let weights: Vec<String> = admission
        .cluster
        .iter()
        .flat_map(|cluster| &cluster.priority_weights)
        .map(|(factor, weight)| format!("{weight} for {factor}"))
        .collect();
    let slurms = (!weights.is_empty())
        .then(|| format!("Slurm adds up to {}; `sprio` shows them once it is queued", weights.join(", ")));
    [format!("the site factor is {site_factor}{why}")]
        .into_iter()
        .chain(slurms)
        .map(|text| ("priority", text))
        .collect()
}
