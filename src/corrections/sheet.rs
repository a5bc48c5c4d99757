//! Reads adjustments from a spreadsheet.

use std::path::Path;

use jiff::civil::Date;

use super::entry::{find_payer, signature};
use super::error::Error;
use crate::input::sheet::{Column, Row, Sheet};
use crate::input::{Problem, Problems};
use crate::job::Shown;
use crate::ledger::Adjustment;
use crate::policy::Policy;

const COLUMNS: &[Column] = &[
    Column::required("account", &["project"]),
    Column::optional("pool", &[]),
    Column::optional("user", &["username"]),
    Column::required("amount", &[]).of_amounts(),
    Column::optional("date", &["day"]),
    Column::optional("reason", &[]),
];

/// A spreadsheet often ends with a sum, in a row that has one of these labels.
const LABELS_OF_A_SUM: &[&str] = &["total", "totals", "subtotal", "sum", "totale", "summe", "gesamt"];

/// The values that a row takes where its cell is empty.
pub struct Defaults<'a> {
    pub pool: Option<&'a str>,
    pub user: Option<&'a str>,
    pub day: Date,
    pub reason: Option<&'a str>,
}

/// Returns an adjustment for each row, signed by the user `by`, or the errors of all the rows.
pub fn read(
    policy: &Policy,
    path: &Path,
    text: &str,
    defaults: &Defaults<'_>,
    by: &str,
) -> Result<Vec<Adjustment>, Problems> {
    let sheet = Sheet::read(path, text, COLUMNS)?;
    let mut entries = Vec::new();
    let mut errors = Vec::new();
    for row in sheet.rows() {
        match row.and_then(|row| read_row(policy, &row, defaults, by)) {
            Ok(entry) => entries.push(entry),
            Err(error) => errors.push(error),
        }
        if errors.len() == Problems::MOST {
            break;
        }
    }
    Problems::unless_empty(errors)?;
    Ok(entries)
}

fn read_row(policy: &Policy, row: &Row<'_>, defaults: &Defaults<'_>, by: &str) -> Result<Adjustment, Problem> {
    let cell = |column: &str| Some(row.text(column)).filter(|text| !text.is_empty());
    let at_row = |error: Error| row.problem(error.to_string());
    let account = row.required("account", cell("account"))?;
    let payer =
        find_payer(policy, account, cell("pool").or(defaults.pool), cell("user").or(defaults.user)).map_err(at_row)?;
    // With `[account."*"]`, a label would pass as an unlisted account, and every amount would count twice.
    if LABELS_OF_A_SUM.contains(&payer.account.trim_end_matches(':')) && !policy.accounts.is_listed(&payer.account) {
        return Err(row.problem(format!("`{}` looks like a sum of the other rows; remove this row", Shown(account))));
    }
    let day = row.date("date")?.unwrap_or(defaults.day);
    let amount = row.required("amount", row.number("amount")?)?.into();
    let Some(reason) = cell("reason").or(defaults.reason) else {
        return Err(row.problem("this row has no reason; fill the column `reason`, or give --reason"));
    };
    Ok(Adjustment { payer, day, amount, signature: signature(policy, by, reason).map_err(at_row)? })
}
