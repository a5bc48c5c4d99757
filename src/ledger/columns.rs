//! How bursar's values are kept in columns.

use jiff::civil::Date;
use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Row, RowIndex, ToSql};

use super::{Error, Result, Signature};
use crate::billing::{Amount, Millionths, Payer, Source};
use crate::job::Name;

/// Names the columns of a query that may return millions of rows, where looking up each name in each row would be slow.
///
/// It declares a module with `LIST`, which goes after `SELECT`, and with a constant for the position of each column.
macro_rules! select_list {
    ($module:ident: $($column:ident),+) => {
        #[allow(non_camel_case_types, non_upper_case_globals)]
        pub(super) mod $module {
            enum Position { $($column),+ }
            pub const LIST: &str = stringify!($($column),+);
            #[allow(dead_code)]
            pub const COUNT: usize = [$($column),+].len();
            $(pub const $column: usize = Position::$column as usize;)+
        }
    };
}
pub(super) use select_list;

impl ToSql for Amount {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.saturated().into())
    }
}

impl FromSql for Amount {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(|milliseconds| Self(milliseconds.into()))
    }
}

impl ToSql for Millionths {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.0.into())
    }
}

impl FromSql for Millionths {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

impl ToSql for Source {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let code: i64 = match self {
            Self::Controller => 0,
            Self::Import => 1,
            Self::Estimate => 2,
        };
        Ok(code.into())
    }
}

impl FromSql for Source {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(match value.as_i64()? {
            0 => Self::Controller,
            1 => Self::Import,
            _ => Self::Estimate,
        })
    }
}

pub fn day_number(day: Date) -> i32 {
    i32::from(day.year()) * 10_000 + i32::from(day.month()) * 100 + i32::from(day.day())
}

pub fn day(row: &Row<'_>, column: impl RowIndex) -> Result<Date> {
    let number: i32 = row.get(column)?;
    Date::new((number / 10_000) as i16, (number / 100 % 100) as i8, (number % 100) as i8).map_err(|_| Error::Damaged)
}

pub fn optional_day(row: &Row<'_>, column: impl RowIndex + Copy) -> Result<Option<Date>> {
    row.get::<_, Option<i32>>(column)?.map(|_| day(row, column)).transpose()
}

pub fn signature(row: &Row<'_>) -> Result<Signature> {
    Ok(Signature { by: row.get("made_by")?, at: row.get("made_at")?, reason: row.get("reason")? })
}

/// NULL is read as an empty name.
pub fn name(row: &Row<'_>, column: impl RowIndex) -> Result<Name> {
    Ok(row.get_ref(column)?.as_str_or_null().map_err(|_| Error::Damaged)?.unwrap_or("").into())
}

pub fn payer(row: &Row<'_>) -> Result<Payer> {
    Ok(Payer { account: name(row, "account")?, pool: name(row, "pool")?, user: name(row, "user")? })
}

pub fn count(row: &Row<'_>, column: impl RowIndex) -> Result<u64> {
    Ok(row.get::<_, i64>(column)? as u64)
}
