//! Reads grants from `[[grant]]` tables and from spreadsheets, and checks them.

use std::path::Path;

use super::file::File;
use crate::input::sheet::{Column, Row, Sheet};
use crate::input::{Place, Problem, suggestion};
use crate::job::{Name, Shown, folded};
use crate::policy::accounts::{Grant, check_account_name};
use crate::policy::document::GrantTable;
use crate::policy::scalars::At;
use crate::policy::tariffs::DEFAULT_POOL;

const COLUMNS: &[Column] = &[
    Column::required("account", &["project"]),
    Column::optional("pool", &[]),
    Column::required("start", &["startdate"]),
    Column::required("end", &["enddate"]),
    Column::required("budget", &[]).of_amounts(),
    Column::optional("overdraft", &[]).of_amounts(),
];

/// A grant as a TOML table or a spreadsheet's row gives it. Its pool is empty if it was left out.
pub struct GrantRow {
    pub place: Place,
    pub account: String,
    pub grant: Grant,
}

impl GrantRow {
    pub fn of_table(file: &File, table: &At<GrantTable>) -> Self {
        let grant = Grant {
            pool: folded(table.pool.as_deref().unwrap_or("")),
            start: table.start.0,
            end: table.end.0,
            budget: table.budget.0,
            overdraft: table.overdraft.as_ref().map_or(0.0, |units| units.0),
        };
        Self { place: file.place(table.span()), account: table.account.clone(), grant }
    }

    /// Says what is wrong with the grant, and fills in a pool that was left out. If `pools` is empty, any pool passes.
    pub fn check_and_fill_pool(&mut self, pools: &[Name]) -> Result<(), String> {
        let grant = &mut self.grant;
        check_account_name(&self.account).map_err(|error| error.to_string())?;
        if grant.end < grant.start {
            return Err(format!("this grant ends on {}, before it starts on {}", grant.end, grant.start));
        }
        let names_pool = !grant.pool.is_empty();
        if !names_pool {
            grant.pool = if let [only] = pools { only.clone() } else { DEFAULT_POOL.into() };
        }
        if pools.is_empty() || pools.contains(&grant.pool) {
            Ok(())
        } else if names_pool {
            let hint = suggestion(&grant.pool, pools.iter().map(Name::as_str));
            Err(format!("no partition draws on the pool `{}`{hint}", Shown(&grant.pool)))
        } else {
            Err(format!("this grant needs a `pool`: {}", pools.join(" or ")))
        }
    }
}

pub fn read_sheet(path: &Path, text: &str, grants: &mut Vec<GrantRow>, errors: &mut Vec<Problem>) {
    let sheet = match Sheet::read(path, text, COLUMNS) {
        Ok(sheet) => sheet,
        Err(error) => return errors.push(error),
    };
    for row in sheet.rows() {
        match row.and_then(|row| read_row(&row)) {
            Ok(grant) => grants.push(grant),
            Err(error) => errors.push(error),
        }
    }
}

fn read_row(row: &Row<'_>) -> Result<GrantRow, Problem> {
    let units = |column: &str| match row.number(column)? {
        Some(units) if units < 0.0 => Err(row.problem(format!("{column} cannot be negative"))),
        units => Ok(units),
    };
    let grant = Grant {
        pool: folded(row.text("pool")),
        start: row.required("start", row.date("start")?)?,
        end: row.required("end", row.date("end")?)?,
        budget: row.required("budget", units("budget")?)?,
        overdraft: units("overdraft")?.unwrap_or(0.0),
    };
    Ok(GrantRow { place: row.place(), account: row.text("account").into(), grant })
}
