//! Stores copies of other clusters' totals and decisions. A copy is a total and never a difference, so storing it twice changes
//! nothing.

use std::collections::BTreeMap;

use rusqlite::params;

use super::{DayTotal, Decision, Ledger, Result, Sums, Writer, columns, totals};
use crate::billing::Payer;
use crate::job::{Name, UnixTime};

/// `INSERT OR REPLACE` would not fire the trigger that takes the old total out of its month and year.
const SET_TOTAL: &str = "INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    charged = excluded.charged, refunded = excluded.refunded, adjusted = excluded.adjusted, runs = excluded.runs,
    revision = excluded.revision";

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

/// What a peer has published since it was last copied.
#[derive(Default)]
pub struct PeerNews {
    pub totals: Vec<DayTotal>,
    pub decisions: Vec<Decision>,
    /// This is all that the peer has, so whatever else was copied from it no longer counts.
    pub is_whole: bool,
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
        self.copy_peer(peer, &PeerNews { is_whole: true, ..PeerNews::default() })?;
        self.execute("DELETE FROM peers WHERE name = ?", [&*peer.name]).map(drop)
    }

    pub fn copy_peer(&self, peer: &Peer, PeerNews { totals, decisions, is_whole }: &PeerNews) -> Result<()> {
        let origin = &*peer.name;
        self.execute(
            "INSERT OR REPLACE INTO peers VALUES (?, ?, ?, ?)",
            params![origin, peer.edition, peer.revision, peer.heard],
        )?;
        if totals.is_empty() && decisions.is_empty() && !is_whole {
            return Ok(());
        }
        let revision = self.next_revision()?;
        self.note_changes_of_closed_days(origin, totals, *is_whole)?;
        if *is_whole {
            self.forget_decisions_of(origin)?;
            self.execute(
                "UPDATE totals SET charged = 0, refunded = 0, adjusted = 0, runs = 0, revision = ? WHERE origin = ?",
                params![revision, origin],
            )?;
        }
        for DayTotal { payer: Payer { account, pool, user }, day, sums, .. } in totals {
            #[rustfmt::skip]
            self.execute(SET_TOTAL, params![
                &**account, &**pool, &**user, columns::day_number(*day), origin,
                sums.charged, sums.refunded, sums.adjusted, sums.runs, revision,
            ])?;
        }
        for decision in decisions {
            self.insert_decision(&Decision { origin: origin.into(), ..decision.clone() }, revision)?;
        }
        Ok(())
    }

    /// A peer may enter something in a day before it hears that the day is closed.
    fn note_changes_of_closed_days(&self, origin: &str, totals: &[DayTotal], is_whole: bool) -> Result<()> {
        let Some(closed) = self.closed.get() else { return Ok(()) };
        let new: Vec<&DayTotal> = totals.iter().filter(|total| total.day < closed.first_open_day).collect();
        let select = format!("SELECT {} FROM totals WHERE origin = ?", totals::total_column::LIST);
        let mut old = Vec::new();
        if is_whole {
            let limits = params![origin, columns::day_number(closed.first_open_day)];
            old = self.ledger.rows(&format!("{select} AND day < ?"), limits, totals::total)?;
        } else {
            let sql = format!("{select} AND account = ? AND pool = ? AND user = ? AND day = ?");
            for DayTotal { payer, day, .. } in &new {
                let key = params![origin, &*payer.account, &*payer.pool, &*payer.user, columns::day_number(*day)];
                old.extend(self.ledger.rows(&sql, key, totals::total)?);
            }
        }
        let mut changes = BTreeMap::<&Payer, Sums>::new();
        for total in new {
            *changes.entry(&total.payer).or_default() += total.counted(closed.since);
        }
        for total in &old {
            *changes.entry(&total.payer).or_default() += -total.counted(closed.since);
        }
        for (payer, sums) in changes.into_iter().filter(|(_, sums)| *sums != Sums::default()) {
            let day = closed.first_open_day;
            self.add_late_total(&DayTotal { payer: payer.clone(), day, origin: origin.into(), sums, as_of: None })?;
        }
        Ok(())
    }
}
