//! Records the differences from sacct that an admin has acknowledged.

use serde::{Deserialize, Serialize};

use super::{Ledger, Result, Writer};
use crate::job::{RunKey, UnixTime};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acknowledgement {
    /// The figures of the ledger and of sacct. The acknowledgement is of these alone.
    pub figures: serde_json::Value,
    pub by: String,
    pub at: UnixTime,
    pub reason: String,
}

fn document_name(run: &RunKey) -> String {
    format!("acknowledged:{}:{}:{}", run.cluster, run.job, run.start)
}

impl Ledger {
    /// Lists the acknowledgements of one run, the oldest first.
    pub fn acknowledgements(&self, run: &RunKey) -> Result<Vec<Acknowledgement>> {
        Ok(self.document(&document_name(run))?.unwrap_or_default())
    }
}

impl Writer<'_> {
    pub fn acknowledge(&self, run: &RunKey, acknowledgement: Acknowledgement) -> Result<()> {
        let mut all = self.ledger.acknowledgements(run)?;
        all.push(acknowledgement);
        self.set_meta(&document_name(run), serde_json::to_string(&all)?)
    }
}
