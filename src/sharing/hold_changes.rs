//! Compares two lists of held funds, so that only what has changed is written.

use std::collections::BTreeMap;

use crate::billing::Amount;
use crate::books::FundsHold;
use crate::ledger::HoldRow;

/// Returns the rows that must be written to turn `old` into `new`. A row that is gone is returned with no jobs.
pub fn hold_changes(old: Vec<HoldRow>, new: Vec<HoldRow>) -> Vec<HoldRow> {
    let key = |row: &HoldRow| (row.origin.clone(), row.payer.clone());
    let mut old: BTreeMap<_, HoldRow> = old.into_iter().map(|row| (key(&row), row)).collect();
    let mut changes: Vec<HoldRow> = new.into_iter().filter(|row| old.remove(&key(row)).as_ref() != Some(row)).collect();
    changes.extend(old.into_values().map(|row| HoldRow { hold: FundsHold::default(), accrued: Amount::ZERO, ..row }));
    changes
}
