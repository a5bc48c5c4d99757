//! Keeps totals by payer and day. They are updated with every entry, so a balance needs to read no runs.

use std::ops::{AddAssign, Neg, RangeInclusive};

use foldhash::HashMap;
use jiff::civil::Date;
use rusqlite::{Row, params};
use smallvec::SmallVec;

use super::columns::select_list;
use super::{Ledger, Result, Writer, columns};
use crate::billing::{Amount, Charge, Payer};
use crate::books::{Books, DayUse, Extent, Spans};
use crate::calendar::Moment;
use crate::job::{Name, UnixTime};
use crate::policy::Policy;

select_list!(total_column: account, pool, user, day, origin, charged, refunded, adjusted, runs);

/// A sum that would overflow stops at the largest integer, so that one absurd run cannot block all later ones.
const ADD_TO_TOTAL: &str = "ON CONFLICT DO UPDATE SET
    charged = CAST(charged + excluded.charged AS INTEGER), refunded = CAST(refunded + excluded.refunded AS INTEGER),
    adjusted = CAST(adjusted + excluded.adjusted AS INTEGER), runs = runs + excluded.runs, revision = excluded.revision";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums {
    pub charged: Amount,
    pub refunded: Amount,
    pub adjusted: Amount,
    /// The number of runs that ended.
    pub runs: i64,
}

impl Sums {
    /// All that counts as use, whatever the day.
    pub fn net(self) -> Amount {
        self.charged - self.refunded + self.adjusted
    }

    pub fn used(self) -> DayUse {
        DayUse { runs: self.charged - self.refunded, adjustments: self.adjusted }
    }
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.charged += other.charged;
        self.refunded += other.refunded;
        self.adjusted += other.adjusted;
        self.runs += other.runs;
    }
}

impl Neg for Sums {
    type Output = Self;

    fn neg(self) -> Self {
        Self { charged: -self.charged, refunded: -self.refunded, adjusted: -self.adjusted, runs: -self.runs }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DayTotal {
    pub payer: Payer,
    pub day: Date,
    /// The cluster that the total was copied from. It is empty for this ledger's own totals.
    pub origin: Name,
    pub sums: Sums,
    /// The total counts for the parents that its account had at this time. `None` means the end of the day.
    pub as_of: Option<UnixTime>,
}

impl DayTotal {
    pub fn moment(&self) -> Moment {
        self.as_of.map_or(Moment::last_of(self.day), |time| Moment { time, day: self.day })
    }

    /// Before `[ledger] since`, only adjustments count.
    pub fn counted(&self, since: Option<Date>) -> Sums {
        if Some(self.day) < since { Sums { adjusted: self.sums.adjusted, ..Sums::default() } } else { self.sums }
    }

    pub fn enter(&self, books: &mut Books) {
        books.enter_at(&self.payer, self.moment(), self.sums.used());
    }

    /// Says whether it is the use of `account`, or of an account that was below it at the time.
    pub fn counts_for(&self, account: &str, policy: &Policy) -> bool {
        let account = policy.accounts.canonical(account);
        policy.accounts.counted_in_at(&self.payer.account, self.moment()).any(|above| above == account)
    }
}

pub(super) type Changes = HashMap<(Payer, Date), Sums>;

pub(super) fn total(row: &Row<'_>) -> Result<DayTotal> {
    let payer = Payer {
        account: columns::name(row, total_column::account)?,
        pool: columns::name(row, total_column::pool)?,
        user: columns::name(row, total_column::user)?,
    };
    let sums = Sums {
        charged: row.get(total_column::charged)?,
        refunded: row.get(total_column::refunded)?,
        adjusted: row.get(total_column::adjusted)?,
        runs: row.get(total_column::runs)?,
    };
    Ok(DayTotal {
        payer,
        day: columns::day(row, total_column::day)?,
        origin: columns::name(row, total_column::origin)?,
        sums,
        as_of: None,
    })
}

impl Ledger {
    /// Visits the totals that changed after `revision`. With 0, it visits all.
    pub fn totals_after(&self, revision: i64, mut visit: impl FnMut(DayTotal)) -> Result<()> {
        // The plus sign stops SQLite from using the index, which is slower when every row is wanted.
        let plus = if revision == 0 { "+" } else { "" };
        let sql = format!("SELECT {} FROM totals WHERE {plus}revision > ?", total_column::LIST);
        self.rows(&sql, [revision], |row| total(row).map(&mut visit)).map(drop)
    }

    /// Reads what the books need of an account's use.
    pub fn totals_of(&self, policy: &Policy, account: &Name, extent: Extent) -> Result<Vec<DayTotal>> {
        let mut totals = self.earlier_totals(account, &Spans::of(policy, account, extent), extent.first_day())?;
        totals.extend(self.day_totals(account, extent.first_day()..=extent.last_day)?);
        Ok(totals)
    }

    pub(super) fn day_totals(&self, account: &str, days: RangeInclusive<Date>) -> Result<Vec<DayTotal>> {
        // The totals are in the order of their payers, so each payer of those years is looked up.
        let sql = format!(
            "SELECT {} FROM (SELECT DISTINCT pool, user FROM year_totals WHERE account = ?1 AND year BETWEEN ?2 / 10000 AND ?3 / 10000)
             CROSS JOIN totals USING (pool, user) WHERE account = ?1 AND day BETWEEN ?2 AND ?3",
            total_column::LIST
        );
        self.rows(&sql, params![account, columns::day_number(*days.start()), columns::day_number(*days.end())], total)
    }

    /// Lists the users who have an entry in `account` up to `last_day`.
    pub fn users_of(&self, account: &str, last_day: Date) -> Result<Vec<Name>> {
        let sql = "SELECT DISTINCT user FROM (SELECT DISTINCT pool, user FROM year_totals WHERE account = ?1) AS payers
                   WHERE EXISTS (SELECT * FROM totals WHERE account = ?1 AND pool = payers.pool AND user = payers.user AND day <= ?2)";
        self.rows(sql, params![account, columns::day_number(last_day)], |row| columns::name(row, "user"))
    }

    /// Lists every account that has an entry.
    pub fn accounts(&self) -> Result<Vec<Name>> {
        let sql = "WITH RECURSIVE names(name) AS (
                       SELECT min(account) FROM totals
                       UNION ALL SELECT (SELECT min(account) FROM totals WHERE account > name) FROM names WHERE name IS NOT NULL)
                   SELECT name FROM names WHERE name IS NOT NULL";
        self.rows(sql, [], |row| columns::name(row, "name"))
    }
}

impl Writer<'_> {
    pub(super) fn add_to_totals(&self, payer: &Payer, day: Date, sums: Sums) {
        *self.changes.borrow_mut().entry((payer.clone(), day)).or_default() += sums;
    }

    /// Splits a run's charge over the days on which it is booked now.
    pub(super) fn booked_shares(&self, charge: &Charge) -> SmallVec<[(Date, Amount); 2]> {
        let (closed, calendar) = (self.closed.get(), self.zones.calendar_of(charge));
        let booked = |(day, share)| (closed.map_or(day, |closed| closed.booking_day(day)), share);
        charge.day_shares(&calendar).map(booked).collect()
    }

    /// The day on which the part of a run that lies in closed days is booked, if it has such a part.
    pub(super) fn booked(&self, charge: &Charge) -> Option<Date> {
        let first_open_day = self.closed.get()?.first_open_day;
        (charge.priced.run.key.start < self.zones.calendar_of(charge).start_of(first_open_day))
            .then_some(first_open_day)
    }

    pub(super) fn next_revision(&self) -> Result<i64> {
        let revision = self.ledger.revision()? + 1;
        self.set_meta("revision", revision).map(|()| revision)
    }

    pub(super) fn write_totals(&self) -> Result<()> {
        if self.changes.borrow().is_empty() {
            return Ok(());
        }
        let revision = self.next_revision()?;
        self.write_changes(
            &format!("INSERT INTO totals VALUES (?, ?, ?, ?, '', ?, ?, ?, ?, ?) {ADD_TO_TOTAL}"),
            revision,
        )
    }

    /// Runs `sql` for each changed total, with its payer, its day, its sums and `revision`.
    fn write_changes(&self, sql: &str, revision: i64) -> Result<()> {
        let mut changes: Vec<((Payer, Date), Sums)> = self.changes.take().into_iter().collect();
        changes.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        let mut statement = self.transaction.prepare_cached(sql)?;
        for ((Payer { account, pool, user }, day), Sums { charged, refunded, adjusted, runs }) in changes {
            let day = columns::day_number(day);
            statement.execute(params![&*account, &*pool, &*user, day, charged, refunded, adjusted, runs, revision])?;
        }
        Ok(())
    }

    /// Makes a temporary table for changes that a later transaction will write. SQLite keeps it in a file of its own.
    pub(super) fn start_deferring_totals(&self) -> Result<()> {
        Ok(self.transaction.execute_batch(
            "DROP TABLE IF EXISTS temp.deferred_totals;
             CREATE TEMP TABLE deferred_totals (account, pool, user, day, charged, refunded, adjusted, runs, revision)",
        )?)
    }

    /// Moves this transaction's changes of the totals to the temporary table.
    pub(super) fn defer_totals(&self) -> Result<()> {
        // The revision is not known until they are written.
        self.write_changes("INSERT INTO deferred_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", 0)
    }

    pub(super) fn write_deferred_totals(&self) -> Result<()> {
        // Without a WHERE, SQLite would read the ON of ON CONFLICT as that of a join.
        let sql = format!(
            "INSERT INTO totals SELECT account, pool, user, day, '', charged, refunded, adjusted, runs, ? FROM deferred_totals
             WHERE true {ADD_TO_TOTAL}"
        );
        self.execute(&sql, [self.next_revision()?]).map(drop)
    }
}
