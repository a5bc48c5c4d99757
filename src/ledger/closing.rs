//! Keeps the report of the closed days as it was when they were closed, so that no later edit can change it.

use std::collections::BTreeMap;
use std::ops::{AddAssign, RangeInclusive};
use std::sync::Arc;

use jiff::civil::Date;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::corrections::with_reversal;
use super::{DayTotal, Ledger, Result, Signature, Sums, Writer, columns, totals};
use crate::billing::{Amount, Money, Payer};
use crate::job::Name;
use crate::policy::decisions::Closed;

const CLOSED: &str = "closed";

/// All that the policy says about some lines of a report. Its JSON is part of the ledger's format.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Heading {
    /// The account's own name, and then those of its parents.
    pub accounts: Vec<Name>,
    pub pool: Name,
    pub unit: String,
    pub currency: Option<String>,
    /// The label of the grant that paid. It is empty if that was not worked out.
    pub grant: Name,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    pub sums: Sums,
    pub used_locally: Amount,
    pub money: Option<Money>,
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.sums += other.sums;
        self.used_locally += other.used_locally;
        self.money = self.money.into_iter().chain(other.money).reduce(|one, other| one + other);
    }
}

/// What runs are told apart by, beside their payer. All is empty for use that is no run of this ledger.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunKind {
    pub state: Name,
    pub partition: Name,
    pub qos: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineKey {
    pub user: Name,
    pub day: Date,
    pub kind: Arc<RunKind>,
}

/// The figures under one heading.
pub type Lines = BTreeMap<LineKey, Figures>;

impl Ledger {
    pub fn closed(&self) -> Result<Option<Closed>> {
        self.document(CLOSED)
    }

    /// Each heading comes with its id.
    pub fn closed_headings(&self) -> Result<Vec<(i64, Heading)>> {
        self.rows("SELECT * FROM closed_headings", [], |row| {
            Ok((row.get("id")?, serde_json::from_str(&row.get::<_, String>("heading")?)?))
        })
    }

    pub fn closed_lines(&self, heading: i64, days: &RangeInclusive<Date>) -> Result<Lines> {
        let [first, last] = [*days.start(), *days.end()].map(columns::day_number);
        let sql = "SELECT * FROM closed_lines WHERE heading = ? AND day BETWEEN ? AND ?";
        let lines = self.rows(sql, params![heading, first, last], |row| {
            let sums = Sums {
                charged: row.get("charged")?,
                refunded: row.get("refunded")?,
                adjusted: row.get("adjusted")?,
                runs: row.get("runs")?,
            };
            let money = row.get::<_, Option<i64>>("money")?.map(Money::from_hundredths);
            let figures = Figures { sums, used_locally: row.get("used_locally")?, money };
            let name = |column| columns::name(row, column);
            let kind = RunKind { state: name("state")?, partition: name("partition")?, qos: name("qos")? };
            Ok((LineKey { user: name("user")?, day: columns::day(row, "day")?, kind: kind.into() }, figures))
        })?;
        Ok(lines.into_iter().collect())
    }

    /// Reads what other clusters have entered in days that were closed here. The totals have it on its own days.
    pub fn late_totals(&self) -> Result<Vec<DayTotal>> {
        self.rows(&format!("SELECT {} FROM late_totals", totals::total_column::LIST), [], totals::total)
    }
}

impl Writer<'_> {
    pub fn keep_lines(&self, heading: &Heading, lines: &Lines) -> Result<()> {
        let sql = "INSERT INTO closed_headings VALUES (NULL, ?) ON CONFLICT DO UPDATE SET id = id RETURNING id";
        let id: i64 =
            self.transaction.prepare_cached(sql)?.query_row([serde_json::to_string(heading)?], |row| row.get("id"))?;
        for (LineKey { user, day, kind }, Figures { sums, used_locally, money }) in lines {
            #[rustfmt::skip]
            self.execute("INSERT INTO closed_lines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", params![
                id, columns::day_number(*day), &**user,
                sums.charged, sums.refunded, sums.adjusted, sums.runs, used_locally, money.map(Money::hundredths),
                &*kind.state, &*kind.partition, &*kind.qos,
            ])?;
        }
        Ok(())
    }

    /// From now on, whatever belongs to an earlier day is booked on the first open one.
    pub fn close(&self, closed: Closed) -> Result<()> {
        self.write_totals()?;
        self.closed.set(Some(closed));
        self.outdate_repricing()?;
        self.renew_version()?;
        self.set_meta(CLOSED, serde_json::to_string(&closed)?)
    }

    /// Charges what a job that is still running has used in the days that are about to be closed. The whole run is
    /// booked from `first_open_day` on when it ends, so that day is credited the same.
    pub fn accrue(
        &self,
        payer: &Payer,
        shares: &[(Date, Amount)],
        first_open_day: Date,
        signature: &Signature,
    ) -> Result<()> {
        for (day, charged) in with_reversal(shares, first_open_day) {
            self.add_to_totals(payer, day, Sums { charged, ..Sums::default() });
        }
        self.record_accruals(payer, shares, first_open_day, signature)
    }

    pub(super) fn add_late_total(&self, DayTotal { payer, day, origin, sums, .. }: &DayTotal) -> Result<()> {
        #[rustfmt::skip]
        self.execute("INSERT INTO late_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", params![
            &*payer.account, &*payer.pool, &*payer.user, columns::day_number(*day), &**origin,
            sums.charged, sums.refunded, sums.adjusted, sums.runs,
        ])?;
        Ok(())
    }
}
