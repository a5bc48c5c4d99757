//! Copies the other clusters' figures from the shared database to this ledger, where the controller and the reports
//! read them.

use super::database::SharedTransaction;
use super::hold_changes::hold_changes;
use super::naming::OwnCluster;
use crate::ledger::{self, HoldRow, Ledger, Peer, PeerNews};
use crate::office;
use crate::policy::decisions::Effect;
use crate::policy::services::SharingTable;
use crate::reports::Records;

/// If a peer has nothing new, the time at which it was last heard is written only this often.
const HEARTBEAT_SECONDS: u64 = 10;

fn copied_holds(ledger: &Ledger) -> ledger::Result<Vec<HoldRow>> {
    Ok(ledger.holds()?.into_iter().filter(|row| !row.origin.is_empty()).collect())
}

/// Says whether `known` is the same ledger as `peer` under an older name. An edition begins with its ledger's id.
fn is_former_name(known: &Peer, peer: &Peer) -> bool {
    known.name != peer.name && known.edition.split(' ').next() == peer.edition.split(' ').next()
}

/// A peer keeps its last figures if the database lacks it, or has older figures than this ledger.
pub fn copy(records: Records<'_>, settings: &SharingTable, mut shared: SharedTransaction<'_>) -> anyhow::Result<()> {
    let Records { policy, ledger } = records;
    let own = OwnCluster::of(ledger, settings)?;
    // A cluster whose name is refused would copy its own figures, or miss those of its namesake.
    shared.own_row(&own)?;
    let (known, old_holds) = ledger.read(|| Ok((ledger.peers()?, copied_holds(ledger)?)))?;
    let (mut holds, mut copies, mut renamed) = (old_holds.clone(), Vec::new(), Vec::new());
    for peer in shared.peers(&own.name, policy.calendar.now().time)? {
        let before = known.list.iter().find(|known| known.name == peer.name && known.edition == peer.edition);
        if before.is_some_and(|before| before.revision > peer.revision) {
            continue;
        }
        renamed.extend(known.list.iter().filter(|known| is_former_name(known, &peer)));
        holds.retain(|row| row.origin != peer.name);
        holds.extend(shared.holds(&peer.name)?);
        let needs_writing =
            |before: &Peer| before.revision < peer.revision || before.heard.abs_diff(peer.heard) >= HEARTBEAT_SECONDS;
        if before.is_none_or(needs_writing) {
            let copied = before.map_or(0, |before| before.revision);
            let (totals, decisions) =
                (shared.totals_after(&peer.name, copied)?, shared.decisions_after(&peer.name, copied)?);
            copies.push((peer, PeerNews { totals, decisions, is_whole: before.is_none() }));
        }
    }
    shared.commit()?;
    holds.retain(|row| !settings.is_retired(&row.origin) && !renamed.iter().any(|former| former.name == row.origin));
    let changes = hold_changes(old_holds, holds);
    if copies.is_empty() && changes.is_empty() && !known.is_cut_off {
        return Ok(());
    }
    let writer = ledger.write(&policy.calendar)?;
    // The other server of a failover pair, or a restore, may have changed the peers in the meantime.
    if ledger.peers()?.list == known.list {
        for former in &renamed {
            writer.forget_peer(former)?;
        }
        for (peer, news) in &copies {
            writer.copy_peer(peer, news)?;
        }
        let closings =
            copies.iter().flat_map(|(_, news)| &news.decisions).filter_map(|decision| match decision.effect {
                Effect::Close { last_day, .. } => Some(last_day),
                _ => None,
            });
        if let Some(last_day) = closings.max() {
            office::closing::follow_peer(policy, ledger, &writer, last_day)?;
        }
        for row in &changes {
            writer.set_hold(row)?;
        }
        writer.set_cut_off(false)?;
    }
    Ok(writer.commit()?)
}

/// Frees the funds that other clusters held, once sharing is switched off. Nothing else would ever free them.
pub fn drop_copied_holds(Records { policy, ledger }: Records<'_>) -> ledger::Result<()> {
    if ledger.peers()?.list.is_empty() {
        return Ok(());
    }
    let changes = hold_changes(copied_holds(ledger)?, Vec::new());
    if changes.is_empty() {
        return Ok(());
    }
    let writer = ledger.write(&policy.calendar)?;
    for row in &changes {
        writer.set_hold(row)?;
    }
    writer.commit()
}
