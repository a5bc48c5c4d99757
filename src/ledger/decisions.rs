//! Stores decisions. They are only ever added, and each says who made it, when and why.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{Error, Ledger, Result, Signature, Writer, columns};
use crate::job::{Name, UnixTime};
use crate::policy::decisions::{Decisions, Effect, Position};
use crate::policy::{Additions, Allocations, Policy};
use crate::secret;

/// This key of `meta` gets a new random text whenever what is decided changes. A counter would repeat after a restore.
const VERSION: &str = "decisions_version";
/// This key gets a new random text whenever a decision is taken away, or is put in before another.
const EDITION: &str = "decisions_edition";
/// This key has the grants and caps of the policy that was last in force.
const ALLOCATIONS: &str = "policy_allocations";
/// This key has their digest. A controller that starts with the same policy then need not read them.
const ALLOCATIONS_DIGEST: &str = "policy_allocations_digest";
const DECISIONS_PER_READ: i64 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub id: String,
    pub sequence: i64,
    /// The cluster that made it. It is empty for this ledger's own.
    #[serde(skip)]
    pub origin: Name,
    #[serde(flatten)]
    pub signature: Signature,
    pub effect: Effect,
}

fn decision(row: &Row<'_>) -> Result<Decision> {
    Ok(Decision {
        id: row.get("id")?,
        sequence: row.get("sequence")?,
        origin: columns::name(row, "origin")?,
        signature: columns::signature(row)?,
        effect: serde_json::from_str(&row.get::<_, String>("effect")?)?,
    })
}

fn random() -> Result<String> {
    secret::random().map_err(|error| Error::Io(std::io::Error::other(error)))
}

impl Ledger {
    /// Reads every decision, in the order in which they count. The controller can write between two batches.
    pub fn all_decisions(&self) -> Result<Vec<Decision>> {
        let sql =
            "SELECT * FROM decisions WHERE (sequence, id, origin) > (?, ?, ?) ORDER BY sequence, id, origin LIMIT ?";
        let mut all: Vec<Decision> = Vec::new();
        loop {
            let (sequence, id, origin) = all.last().map_or((0, "", ""), |last| (last.sequence, &last.id, &last.origin));
            let batch = self.rows(sql, params![sequence, id, origin, DECISIONS_PER_READ], decision)?;
            if batch.is_empty() {
                return Ok(all);
            }
            all.extend(batch);
        }
    }

    pub fn own_decisions_after(&self, revision: i64) -> Result<Vec<Decision>> {
        self.rows("SELECT * FROM decisions WHERE origin = '' AND revision > ?", [revision], decision)
    }

    /// Returns what the decisions amount to. That is `known` if nothing has been decided since.
    pub fn decisions(&self, known: &Arc<Decisions>) -> Result<Arc<Decisions>> {
        self.read(|| {
            let version: String = self.meta(VERSION)?.unwrap_or_default();
            if version == known.version {
                return Ok(known.clone());
            }
            // As a rule decisions are only added at the end, and then the earlier ones need not be read again.
            let (edition, last): (String, _) = (self.meta(EDITION)?.unwrap_or_default(), &known.position);
            let sql = "SELECT 1 FROM decisions WHERE sequence = ? AND id = ?";
            let goes_on = edition == last.edition
                && self.connection.prepare_cached(sql)?.exists(params![last.sequence, last.id])?;
            let mut decisions = if goes_on { Decisions::clone(known) } else { Decisions::default() };
            let Position { mut sequence, mut id, .. } = std::mem::take(&mut decisions.position);
            let sql = "SELECT * FROM decisions WHERE (sequence, id) > (?, ?) AND changes_books ORDER BY sequence, id";
            self.rows(sql, (sequence, id.clone()), |row| {
                let one = decision(row)?;
                decisions.enter(&one.origin, one.effect, &one.signature.reason);
                (sequence, id) = (one.sequence, one.id);
                Ok(())
            })?;
            decisions.position = Position { edition, sequence, id };
            (decisions.version, decisions.closed) = (version, self.closed()?);
            Ok(Arc::new(decisions))
        })
    }

    /// Returns the policy with the decisions as they are now.
    pub fn up_to_date(&self, policy: &Arc<Policy>) -> Result<Arc<Policy>> {
        let (known, decisions) = (&policy.additions, self.decisions(&policy.additions.decisions)?);
        Ok(match Arc::ptr_eq(&decisions, &known.decisions) {
            true => policy.clone(),
            false => policy.with(&Additions { decisions, ..known.clone() }),
        })
    }

    pub fn count_decisions(&self, by: &str, since: UnixTime) -> Result<u64> {
        let sql = "SELECT count(*) AS made FROM decisions WHERE made_by = ? AND made_at >= ?";
        Ok(self.rows(sql, params![by, since], |row| columns::count(row, "made"))?.pop().unwrap_or(0))
    }

    /// Opens the ledger at `path` only to read what it adds to a policy. What has not changed is shared with `known`.
    pub fn additions_at(path: &Path, lock_timeout: Duration, known: &Additions, wants_tree: bool) -> Result<Additions> {
        let ledger = Self::open(path, lock_timeout)?;
        let tree = wants_tree.then(|| ledger.account_tree()).transpose()?.filter(|tree| *tree != *known.tree);
        Ok(Additions {
            tree: tree.map_or(known.tree.clone(), Arc::new),
            decisions: ledger.decisions(&known.decisions)?,
        })
    }

    pub fn policy_allocations(&self) -> Result<Option<Allocations>> {
        self.document(ALLOCATIONS)
    }

    pub fn policy_allocations_digest(&self) -> Result<Option<String>> {
        self.meta(ALLOCATIONS_DIGEST)
    }
}

impl Writer<'_> {
    pub fn decide(&self, effect: Effect, signature: &Signature) -> Result<Decision> {
        let sql = "SELECT coalesce(max(sequence), 0) + 1 FROM decisions";
        let sequence = self.transaction.prepare_cached(sql)?.query_row([], |row| row.get(0))?;
        let decision =
            Decision { id: random()?, sequence, origin: Name::default(), signature: signature.clone(), effect };
        self.insert_decision(&decision, self.next_revision()?)?;
        Ok(decision)
    }

    pub(super) fn insert_decision(&self, decision: &Decision, revision: i64) -> Result<()> {
        let Decision { id, sequence, origin, signature: Signature { by, at, reason }, effect } = decision;
        let (changes_books, effect) = (effect.changes_books(), serde_json::to_string(effect)?);
        let sql = "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.execute(sql, params![sequence, id, &**origin, revision, changes_books, by, at, reason, effect])?;
        let sql = "SELECT 1 FROM decisions WHERE (sequence, id) >= (?1, ?2) AND (id, origin) <> (?2, ?3)";
        if self.transaction.prepare_cached(sql)?.exists(params![sequence, id, &**origin])? {
            self.set_meta(EDITION, random()?)?;
        }
        if changes_books { self.renew_version() } else { Ok(()) }
    }

    pub(super) fn forget_decisions_of(&self, origin: &str) -> Result<()> {
        match self.execute("DELETE FROM decisions WHERE origin = ?", [origin])? {
            0 => Ok(()),
            _ => self.set_meta(EDITION, random()?).and_then(|()| self.renew_version()),
        }
    }

    pub(super) fn renew_version(&self) -> Result<()> {
        self.set_meta(VERSION, random()?)
    }

    pub fn set_policy_allocations(&self, allocations: &Allocations, digest: &str) -> Result<()> {
        self.set_meta(ALLOCATIONS_DIGEST, digest)?;
        self.set_meta(ALLOCATIONS, serde_json::to_string(allocations)?)
    }
}
