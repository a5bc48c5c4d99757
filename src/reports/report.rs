//! The envelope of every report, and the notes in it.

use serde::{Deserialize, Serialize};

use crate::ledger::View;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report<T> {
    pub data: T,
    pub unit: String,
    /// These tell the reader what else to know, such as that the figures are stale.
    pub notes: Vec<String>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

/// Says which figures of a view are out of date.
pub fn staleness(View { policy, controller, peers, .. }: &View) -> Vec<String> {
    let (calendar, now) = (&policy.calendar, policy.calendar.now().time);
    let mut notes = Vec::new();
    if let Some(status) = controller
        && status.is_stale(now)
    {
        let time = calendar.written(status.heartbeat);
        notes.push(format!("the controller was last heard from at {time}, so holds and running jobs are stale"));
    }
    let Some(sharing) = &policy.services.sharing else { return notes };
    let why = if peers.is_cut_off { "; the shared database cannot be used" } else { "" };
    for peer in &peers.list {
        if !sharing.is_retired(&peer.name) && peers.is_stale(peer, now) {
            let time = calendar.written(peer.heard);
            notes.push(format!("the figures of cluster {} are stale: they are from {time}{why}", peer.name));
        }
    }
    if peers.list.is_empty() {
        notes.push(format!(
            "the figures may be stale: grants are shared, but no other cluster has been heard from{why}"
        ));
    }
    notes
}
