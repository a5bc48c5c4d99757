//! Checks that a cluster's name and its ledger belong together in the shared database.

use anyhow::{bail, ensure};

use super::database::Published;
use crate::ledger::Ledger;
use crate::policy::services::SharingTable;

/// This cluster's name among the others, and the id of its ledger.
pub struct OwnCluster {
    pub name: String,
    pub ledger: String,
}

impl OwnCluster {
    pub fn of(ledger: &Ledger, settings: &SharingTable) -> anyhow::Result<Self> {
        let name = settings.name.as_ref().map_or(ledger.cluster_name()?, |name| name.0.as_str().into());
        ensure!(!name.is_empty(), "no controller has named this cluster yet; start one, or set [sharing] name");
        Ok(Self { name: name.to_lowercase().into(), ledger: ledger.id()? })
    }

    /// `rows` have this name or this ledger, and must have both. With two names for one ledger, or two ledgers for one
    /// name, some use would count twice or be lost.
    pub fn row_among(&self, mut rows: Vec<Published>) -> anyhow::Result<Option<Published>> {
        for Published { name, ledger, .. } in &rows {
            let fix = format!("run `DELETE FROM clusters WHERE name = '{name}'` in MariaDB");
            if *name != self.name {
                bail!(
                    "this ledger, or a copy of it, is shared as cluster {name}. Each cluster needs a ledger of its own; if this one was renamed, {fix}"
                );
            }
            if *ledger != self.ledger {
                bail!(
                    "another ledger is shared as cluster {name}. Set [sharing] name on one of the two; if this ledger replaces that one, {fix}"
                );
            }
        }
        Ok(rows.pop())
    }
}
