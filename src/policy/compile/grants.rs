//! Reads grants from `[[grant]]` tables and from spreadsheets, and checks them.

use std::path::Path;
use std::sync::Arc;

use crate::billing::Millionths;
use crate::input::sheet::{Column, Row, Sheet};
use crate::input::{Place, Problem, Problems, suggestion};
use crate::job::{Name, Shown, folded};
use crate::policy::accounts::check_account_name;
use crate::policy::document::{Every, GrantTable};
use crate::policy::grant::{Grant, Home, Portion};
use crate::policy::tariffs::DEFAULT_POOL;

const LONGEST_ID: usize = 100;
const LONGEST_NOTE: usize = 1000;

const COLUMNS: &[Column] = &[
    Column::required("account", &["project"]),
    Column::optional("pool", &[]),
    Column::required("start", &["startdate"]),
    Column::required("end", &["enddate"]),
    Column::required("budget", &[]).of_amounts(),
    Column::optional("overdraft", &[]).of_amounts(),
    Column::once_ignored("every", &[]),
    // In an older sheet, this heading may stand for what last year's grant has left.
    Column::once_ignored("carry_over", &["carryover"]).of_amounts().only_beside("every"),
    Column::once_ignored("id", &["grantid"]).of_free_text(),
    Column::once_ignored("note", &["notes"]).of_free_text(),
];

/// Headings that a sheet of grants does not have, each group with where that setting belongs.
const MISPLACED: &[(&[&str], &str)] = &[
    (
        &["manager", "managers", "coordinator", "coordinators", "leader", "pi"],
        "name them as `managers` under [account.NAME]",
    ),
    (&["cap", "caps", "usercap", "userlimit", "user", "users"], "a user's limit goes in `caps` under [account.NAME]"),
    (&["parent", "parentaccount"], "set `parent` under [account.NAME]"),
    (&["alias", "aliases"], "set `aliases` under [account.NAME]"),
    (&["mode"], "set `mode` under [account.NAME]"),
    (&["period", "frequency", "recurring", "renews", "renewal", "repeat", "interval"], "did you mean `every`?"),
    (&["carry", "rollover", "carryforward"], "did you mean `carry_over`?"),
    (&["partition"], "a grant is for a `pool`, which partitions draw on"),
    (&["used", "spent"], "enter earlier use with `bursar adjust`"),
];

/// A grant as a table or a spreadsheet's row gives it. Its pool is empty if it was left out.
pub struct GrantRow {
    pub place: Place,
    /// The account as it is typed.
    pub account: Name,
    pub grant: Arc<Grant>,
    pub is_from_sheet: bool,
}

/// What is wrong with a grant, and the key that it is about.
pub struct BadGrant {
    pub key: &'static str,
    pub cause: String,
}

impl GrantRow {
    pub fn of_table(place: Place, table: &GrantTable) -> Self {
        let grant = Grant {
            id: table.id.as_deref().map(|id| id.trim().into()),
            note: table.note.clone(),
            account: folded(&table.account),
            pool: folded(table.pool.as_deref().unwrap_or("")),
            start: table.start.0,
            end: table.end.0,
            budget: table.budget.0,
            overdraft: table.overdraft.as_ref().map_or(Portion::NOTHING, |portion| portion.0),
            every: table.every,
            carry_over: table.carry_over.as_ref().map_or(Portion::NOTHING, |portion| portion.0),
            moved: Vec::new(),
            home: Home::Policy(place.clone()),
        };
        Self { place, account: table.account.as_str().into(), grant: Arc::new(grant), is_from_sheet: false }
    }

    /// Says what is wrong with the grant, and fills in a pool that was left out. If `pools` is empty, any pool passes.
    pub fn check_and_fill_pool(&mut self, pools: &[Name]) -> Result<(), BadGrant> {
        let (grant, bad) = (Arc::make_mut(&mut self.grant), |key, cause| BadGrant { key, cause });
        if !grant.is_default() {
            check_account_name(&self.account).map_err(|error| bad("account", error.to_string()))?;
        }
        if grant.end < grant.start {
            return Err(bad("end", format!("this grant ends on {}, before it starts on {}", grant.end, grant.start)));
        }
        if grant.every.is_none() && grant.carry_over.of(1.0) > 0.0 {
            let cause = "`carry_over` needs `every`, since a grant without it has only one period";
            return Err(bad("carry_over", cause.into()));
        }
        if grant.id.as_ref().is_some_and(|id| !(1..=LONGEST_ID).contains(&id.chars().count())) {
            return Err(bad("id", format!("an `id` has from 1 to {LONGEST_ID} characters")));
        }
        if grant.id.as_ref().is_some_and(|id| id.contains(char::is_control)) {
            return Err(bad("id", "an `id` is one line, without tabs or other control characters".into()));
        }
        if grant.note.as_ref().is_some_and(|note| note.chars().count() > LONGEST_NOTE) {
            return Err(bad("note", format!("a `note` has at most {LONGEST_NOTE} characters")));
        }
        if grant.pool.is_empty() {
            grant.pool = if let [only] = pools { only.clone() } else { DEFAULT_POOL.into() };
            return check_pool(&grant.pool, pools)
                .map_err(|_| bad("pool", format!("this grant needs a `pool`: {}", pools.join(" or "))));
        }
        check_pool(&grant.pool, pools).map_err(|cause| bad("pool", cause))
    }

    /// A spreadsheet may save 50% as 0.5.
    pub fn fraction_warning(&self) -> Option<String> {
        let is_fraction = |number: f64| number > 0.0 && number <= 1.0;
        let warning = |(key, portion)| match portion {
            Portion::Units(units) if is_fraction(units) && self.grant.budget >= 10.0 => Some(format!(
                "this `{key}` is an amount of {units}; for a part of the budget, write {}%",
                Millionths::from(units * 100.0)
            )),
            _ => None,
        };
        [("carry_over", self.grant.carry_over), ("overdraft", self.grant.overdraft)].into_iter().find_map(warning)
    }
}

/// If `pools` is empty, any pool passes.
pub fn check_pool(pool: &Name, pools: &[Name]) -> Result<(), String> {
    if pools.is_empty() || pools.contains(pool) {
        return Ok(());
    }
    Err(format!("no partition draws on the pool `{}`{}", Shown(pool), suggestion(pool, pools.iter().map(Name::as_str))))
}

/// The rows of a spreadsheet that could be read, and what is wrong with the others.
#[derive(Default)]
pub struct GrantSheet {
    pub rows: Vec<GrantRow>,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

pub fn read_grant_sheet(path: &Path, text: &str) -> GrantSheet {
    let sheet = match Sheet::read(path, text, COLUMNS) {
        Ok(sheet) => sheet,
        Err(error) => return GrantSheet { errors: vec![error], ..GrantSheet::default() },
    };
    let mut read =
        GrantSheet { warnings: sheet.ignored_columns_that_look_meant(COLUMNS, MISPLACED), ..Default::default() };
    read.warnings.extend(period_in_heading(&sheet));
    for row in sheet.rows() {
        read.warnings.extend(row.as_ref().ok().and_then(fraction_under_percent));
        match row.and_then(|row| read_row(&row)) {
            Ok(grant) => read.rows.push(grant),
            Err(error) => read.errors.push(error),
        }
        if read.errors.len() == Problems::MOST {
            break;
        }
    }
    read
}

/// A heading such as `Budget (per month)` does not renew a grant.
fn period_in_heading(sheet: &Sheet<'_>) -> Option<Problem> {
    let heading = sheet.heading("budget").filter(|_| sheet.heading("every").is_none())?;
    ["month", "quarter", "year", "annual"].iter().any(|word| heading.to_lowercase().contains(word)).then(|| {
        sheet.problem(format!(
            "`{}` is given once for the whole grant; to renew it, add a column `every`",
            Shown(heading)
        ))
    })
}

/// Under a heading with `%`, a spreadsheet may still save 50% as 0.5.
fn fraction_under_percent(row: &Row<'_>) -> Option<Problem> {
    ["carry_over", "overdraft"].into_iter().filter(|column| !row.text(column).ends_with('%')).find_map(|column| {
        let percent = row.percentage(column).ok()?.filter(|percent| *percent > 0.0 && *percent <= 1.0)?;
        let meant = Millionths::from(percent * 100.0);
        Some(row.problem(format!(
            "this `{column}` is read as {percent}%; write {percent}% or {meant}% to say which is meant"
        )))
    })
}

fn read_every(row: &Row<'_>) -> Result<Option<Every>, Problem> {
    match row.text("every").to_lowercase().as_str() {
        "" | "once" => Ok(None),
        "month" | "monthly" => Ok(Some(Every::Month)),
        "quarter" | "quarterly" => Ok(Some(Every::Quarter)),
        "year" | "yearly" | "annual" | "annually" => Ok(Some(Every::Year)),
        _ => Err(row.problem(format!("every `{}` is not month, quarter or year", Shown(row.text("every"))))),
    }
}

fn read_row(row: &Row<'_>) -> Result<GrantRow, Problem> {
    let not_negative = |column: &str, number: Option<f64>| match number {
        Some(number) if number < 0.0 => Err(row.problem(format!("{column} cannot be negative"))),
        number => Ok(number),
    };
    let units = |column: &str| not_negative(column, row.number(column)?);
    let portion = |column: &str| match not_negative(column, row.percentage(column)?)? {
        Some(percent) if percent > Portion::MOST_PERCENT => {
            Err(row.problem(format!("{column} is over {}%", Portion::MOST_PERCENT)))
        }
        Some(percent) => Ok(Portion::Percent(percent)),
        None => Ok(units(column)?.map_or(Portion::NOTHING, Portion::Units)),
    };
    // A sheet's own ids and notes may be of any length, so they are cut and not refused.
    let text = |column: &str, longest: usize| {
        Some(row.text(column).chars().take(longest).collect::<String>()).filter(|text| !text.is_empty())
    };
    let grant = Grant {
        id: text("id", LONGEST_ID).map(Name::from),
        note: text("note", LONGEST_NOTE),
        account: folded(row.text("account")),
        pool: folded(row.text("pool")),
        start: row.required("start", row.date("start")?)?,
        end: row.required("end", row.date("end")?)?,
        budget: row.required("budget", units("budget")?)?,
        overdraft: portion("overdraft")?,
        every: read_every(row)?,
        carry_over: portion("carry_over")?,
        moved: Vec::new(),
        home: Home::Policy(row.place()),
    };
    Ok(GrantRow {
        place: row.place(),
        account: row.text("account").into(),
        grant: Arc::new(grant),
        is_from_sheet: true,
    })
}
