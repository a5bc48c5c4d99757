//! `bursar replay` and `bursar capacity`.

mod capacity;
mod real_cluster;
mod replay;
mod traces;

use serde_json::Value;

use crate::support::number;

fn figures<const N: usize>(row: &Value, fields: [&str; N]) -> [f64; N] {
    fields.map(|field| number(row, field))
}

/// A replay's jobs, accepted, rejected, skipped and charged.
fn totals(replay: &Value) -> [f64; 5] {
    figures(replay, ["jobs", "accepted", "rejected", "skipped", "charged"])
}

#[track_caller]
fn account<'a>(replay: &'a Value, name: &str) -> &'a Value {
    let rows = replay["accounts"].as_array().unwrap();
    rows.iter().find(|row| row["account"] == name).unwrap_or_else(|| panic!("no account {name} in {replay}"))
}
