//! The page of idle nodes. It shows how long they stay free, because a job that fits in that gap can be backfilled.

use askama::Template;
use axum::extract::State;
use axum::response::Html;

use super::{Frame, Page};
use crate::job::UnixTime;
use crate::server::caller::Caller;
use crate::server::failure::Failure;
use crate::server::state::Shared;

/// A partition has at most this many rows. If one is left out, the page shows less than is free, and never more.
const MOST_GAPS: usize = 8;

/// This many nodes are all free for this many minutes. `None` means that no job is planned on them.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Gap {
    nodes: usize,
    minutes: Option<i64>,
}

#[derive(Template)]
#[template(path = "nodes.html")]
struct Nodes<'a> {
    frame: Frame,
    partitions: Vec<(&'a str, Vec<Gap>)>,
    /// The names of the discounts that depend on how a job runs.
    discounts: Vec<&'a str>,
}

/// Lists the gaps, the longest first. `needed` has the time at which each idle node is next needed.
fn gaps(needed: &[Option<UnixTime>], now: UnixTime) -> Vec<Gap> {
    let mut minutes: Vec<Option<i64>> = needed.iter().map(|time| time.map(|time| (time - now) / 60)).collect();
    minutes.retain(|minutes| minutes.is_none_or(|minutes| minutes > 0));
    minutes.sort_by_key(|minutes| minutes.map(|minutes| -minutes));
    let mut gaps: Vec<Gap> = (1..).zip(minutes).map(|(nodes, minutes)| Gap { nodes, minutes }).collect();
    gaps.reverse();
    gaps.dedup_by_key(|gap| gap.minutes);
    gaps.reverse();
    let last = gaps.len().saturating_sub(1);
    let mut places: Vec<usize> = (0..MOST_GAPS).map(|step| step * last / (MOST_GAPS - 1)).collect();
    places.dedup();
    places.into_iter().filter_map(|at| gaps.get(at).copied()).collect()
}

fn duration(minutes: &i64) -> String {
    format!("{} h {:02} min", minutes / 60, minutes % 60)
}

pub async fn page(State(server): State<Shared>, caller: Result<Caller, Failure>) -> Page {
    let (caller, policy) = (caller?, server.policy());
    let queue = server
        .slurm_queue
        .latest()
        .await
        .map_err(|cause| Failure::unavailable(format!("Slurm cannot be asked: {cause}")))?;
    let (now, tariffs) = (policy.calendar.now().time, &policy.tariffs);
    let open = queue.idle.iter().filter(|(name, _)| tariffs.partition(name).is_some());
    let page = Nodes {
        frame: Frame::new(&caller, &policy, Vec::new()),
        partitions: open.map(|(name, needed)| (name.as_str(), gaps(needed, now))).collect(),
        discounts: tariffs.discounts.iter().filter(|one| one.on_outcome).map(|one| one.name.as_str()).collect(),
    };
    Ok(Html(page.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shorter_job_can_have_the_nodes_of_every_longer_gap() {
        let needed = [Some(3600), None, Some(600), Some(3630), Some(30), None];
        let gap = |nodes, minutes| Gap { nodes, minutes };
        assert_eq!(gaps(&needed, 0), [gap(2, None), gap(4, Some(60)), gap(5, Some(10))]);
        let many: Vec<_> = (1..=100).map(|minutes| Some(minutes * 60)).collect();
        let rows = gaps(&many, 0);
        assert_eq!((rows.len(), rows[0], rows[7]), (8, gap(1, Some(100)), gap(100, Some(1))));
    }
}
