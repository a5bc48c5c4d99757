//! How a run in the ledger differs from sacct's row.

use std::fmt;

use serde::Serialize;

use super::sacct_error::SacctError;
use crate::billing::{Amount, Charge};
use crate::job::{Outcome, Run};
use crate::ledger::Acknowledgement;

/// A run on which the ledger and sacct disagree. It is left as it is, because sacct is sometimes the one that is wrong.
pub struct Difference {
    pub stored: Charge,
    pub figures: Figures,
    pub status: Status,
}

pub enum Status {
    Unexplained,
    SacctError(SacctError),
    Acknowledged(Acknowledgement),
    /// Only a dry run has acknowledged it.
    WouldBeAcknowledged(Acknowledgement),
}

/// Its JSON is stored with an acknowledgement, so it is part of the ledger's format.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Figures {
    NotInSacct { charged: Amount },
    Fields(Vec<DifferentField>),
}

#[derive(Serialize)]
pub struct DifferentField {
    pub field: Field,
    pub in_ledger: String,
    pub in_sacct: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    Seconds,
    Account,
    Partition,
    Cpus,
    Gpus,
}

impl Field {
    fn name(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
            Self::Account => "account",
            Self::Partition => "partition",
            Self::Cpus => "CPUs",
            Self::Gpus => "GPUs",
        }
    }

    fn of(self, run: &Run, outcome: &Outcome) -> String {
        match self {
            Self::Seconds => outcome.seconds.to_string(),
            Self::Account => run.account.to_string(),
            Self::Partition => run.partition.to_string(),
            Self::Cpus => run.resources.cpus.to_string(),
            Self::Gpus => run.resources.gpus().to_string(),
        }
    }
}

pub fn different_fields(stored: &Charge, run: &Run, outcome: &Outcome) -> Vec<DifferentField> {
    let compared =
        [Field::Seconds, Field::Account, Field::Partition, Field::Cpus, Field::Gpus].map(|field| DifferentField {
            field,
            in_ledger: field.of(&stored.priced.run, &stored.outcome),
            in_sacct: field.of(run, outcome),
        });
    compared.into_iter().filter(|compared| compared.in_ledger != compared.in_sacct).collect()
}

impl Figures {
    /// Says whether sacct has a row for the run.
    pub fn has_row(&self) -> bool {
        matches!(self, Self::Fields(_))
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInSacct { charged } => write!(out, "sacct has no such run; it was charged {charged}"),
            Self::Fields(fields) => {
                let describe = |DifferentField { field, in_ledger, in_sacct }: &DifferentField| {
                    format!("{}: the ledger has {in_ledger}, sacct {in_sacct}", field.name())
                };
                out.write_str(&fields.iter().map(describe).collect::<Vec<String>>().join("; "))
            }
        }
    }
}
