//! Stores copies of other clusters' totals. A copy is a total and never a difference, so storing it twice changes
//! nothing.

use rusqlite::params;

use super::{DayTotal, Ledger, Result, Writer, columns};
use crate::billing::Payer;
use crate::job::{Name, UnixTime};

const STALE_SECONDS: i64 = 30;

/// Another cluster, and how much of its ledger has been copied.
#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub name: Name,
    /// The edition changes when the peer publishes everything again. Revisions of different editions cannot be
    /// compared.
    pub edition: String,
    pub revision: i64,
    /// The last time at which its figures were known to be right.
    pub heard: UnixTime,
}

#[derive(Clone, Debug, Default)]
pub struct Peers {
    pub list: Vec<Peer>,
    /// The last attempt to use the shared database failed.
    pub is_cut_off: bool,
}

impl Peers {
    pub fn is_stale(&self, peer: &Peer, now: UnixTime) -> bool {
        self.is_cut_off || now - peer.heard > STALE_SECONDS
    }
}

impl Ledger {
    pub fn peers(&self) -> Result<Peers> {
        let list = self.rows("SELECT * FROM peers", [], |row| {
            Ok(Peer {
                name: columns::name(row, "name")?,
                edition: row.get("edition")?,
                revision: row.get("revision")?,
                heard: row.get("heard")?,
            })
        })?;
        Ok(Peers { list, is_cut_off: self.meta("is_cut_off")?.unwrap_or(false) })
    }
}

impl Writer<'_> {
    pub fn set_cut_off(&self, is_cut_off: bool) -> Result<()> {
        self.set_meta("is_cut_off", is_cut_off)
    }

    /// Removes a peer, so that its use no longer counts.
    pub fn forget_peer(&self, peer: &Peer) -> Result<()> {
        self.copy_peer(peer, &[], true)?;
        self.execute("DELETE FROM peers WHERE name = ?", [&*peer.name]).map(drop)
    }

    /// Stores totals of `peer`. If `is_whole` is set, every other total of that peer is set to zero.
    pub fn copy_peer(&self, peer: &Peer, totals: &[DayTotal], is_whole: bool) -> Result<()> {
        let origin = &*peer.name;
        self.execute(
            "INSERT OR REPLACE INTO peers VALUES (?, ?, ?, ?)",
            params![origin, peer.edition, peer.revision, peer.heard],
        )?;
        if totals.is_empty() && !is_whole {
            return Ok(());
        }
        let revision = self.next_revision()?;
        if is_whole {
            self.execute(
                "UPDATE totals SET charged = 0, refunded = 0, adjusted = 0, runs = 0, revision = ? WHERE origin = ?",
                params![revision, origin],
            )?;
        }
        for DayTotal { payer: Payer { account, pool, user }, day, sums, .. } in totals {
            #[rustfmt::skip]
            self.execute("INSERT OR REPLACE INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", params![
                &**account, &**pool, &**user, columns::day_number(*day), origin,
                sums.charged, sums.refunded, sums.adjusted, sums.runs, revision,
            ])?;
        }
        Ok(())
    }
}
