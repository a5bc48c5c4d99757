//! Grants from the allocation office's spreadsheet.

use std::path::Path;

use super::accounts::GrantRow;
use super::sheet::{Column, Row, Sheet};
use super::{Grant, Problem};
use crate::job::folded;

const COLUMNS: &[Column] = &[
    Column::required("account", &["project"]),
    Column::optional("pool", &[]),
    Column::required("start", &["startdate"]),
    Column::required("end", &["enddate"]),
    Column::required("budget", &[]).of_amounts(),
    Column::optional("overdraft", &[]).of_amounts(),
];

pub fn read(path: &Path, text: &str, grants: &mut Vec<GrantRow>, problems: &mut Vec<Problem>) {
    match Sheet::read(path, text, COLUMNS) {
        Ok(sheet) => sheet.rows().for_each(|row| match row.and_then(|row| grant(&row)) {
            Ok(grant) => grants.push(grant),
            Err(problem) => problems.push(problem),
        }),
        Err(problem) => problems.push(problem),
    }
}

fn grant(row: &Row<'_>) -> Result<GrantRow, Problem> {
    let units = |column: &str| match row.number(column)? {
        Some(units) if units < 0.0 => Err(row.problem(format!("{column} cannot be negative"))),
        units => Ok(units),
    };
    let grant = Grant {
        pool: folded(row.text("pool")),
        start: row.filled("start", row.date("start")?)?,
        end: row.filled("end", row.date("end")?)?,
        budget: row.filled("budget", units("budget")?)?,
        overdraft: units("overdraft")?.unwrap_or(0.0),
    };
    Ok(GrantRow { place: row.place(), account: row.text("account").into(), grant })
}
