//! Stores refunds and adjustments. Nothing is rewritten: each is a new entry that says who made it, when and why.

use jiff::civil::Date;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::columns::select_list;
use super::entries::{EntryIds, EntryKind, RunEntry};
use super::runs::run_column;
use super::{Ledger, Result, Sums, Writer, columns, runs};
use crate::billing::{Amount, Charge, Payer};
use crate::job::{RunKey, UnixTime};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    pub by: String,
    pub at: UnixTime,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub struct Adjustment {
    pub payer: Payer,
    pub day: Date,
    /// A positive amount is a charge.
    pub amount: Amount,
    pub signature: Signature,
}

#[derive(Debug)]
pub struct Correction {
    pub id: i64,
    pub entry: Adjustment,
    /// The day on which it counts, if its own was closed by then.
    pub booked: Option<Date>,
    /// It keeps in closed days what a run had used there, or takes that back on the first open day.
    pub is_accrual: bool,
    /// The run that is refunded, which is `booked` as the refund is. An adjustment has none.
    pub refunded: Option<Charge>,
}

select_list!(own_column: own_account, own_pool, own_user, day, own_amount, made_by, made_at, reason, id, own_booked, is_accrual);

/// Reads a row that has the columns of the refunded run, which are NULL for an adjustment, and then its own.
fn correction(row: &Row<'_>) -> Result<Correction> {
    let own = |column: usize| run_column::COUNT + column;
    let entry = Adjustment {
        payer: Payer {
            account: columns::name(row, own(own_column::own_account))?,
            pool: columns::name(row, own(own_column::own_pool))?,
            user: columns::name(row, own(own_column::own_user))?,
        },
        day: columns::day(row, own(own_column::day))?,
        amount: row.get(own(own_column::own_amount))?,
        signature: Signature {
            by: row.get(own(own_column::made_by))?,
            at: row.get(own(own_column::made_at))?,
            reason: row.get(own(own_column::reason))?,
        },
    };
    let is_refund = row.get::<_, Option<i64>>(run_column::end)?.is_some();
    Ok(Correction {
        id: row.get(own(own_column::id))?,
        entry,
        booked: columns::optional_day(row, own(own_column::own_booked))?,
        is_accrual: row.get(own(own_column::is_accrual))?,
        refunded: is_refund.then(|| runs::charge(row)).transpose()?,
    })
}

impl Ledger {
    pub fn corrections_of(&self, account: &str) -> Result<Vec<Correction>> {
        let own = "SELECT id, job, start, cluster, account AS own_account, pool AS own_pool, user AS own_user, day,
                   amount AS own_amount, made_by, made_at, reason, booked AS own_booked, is_accrual
                   FROM corrections WHERE account = ?";
        let sql = format!(
            "SELECT {}, {} FROM ({own}) LEFT JOIN runs USING (job, start, cluster) ORDER BY id",
            run_column::LIST,
            own_column::LIST
        );
        self.read(|| {
            let mut corrections = self.rows(&sql, [account], correction)?;
            // A refunded run is never repriced, so its latest price is the one that was refunded.
            for correction in &mut corrections {
                let latest = correction.refunded.take().map(|run| self.at_latest_price(run)).transpose()?;
                correction.refunded = latest.map(|run| Charge { booked: correction.booked, ..run });
            }
            Ok(corrections)
        })
    }

    pub(super) fn correction(&self, id: Option<i64>) -> Result<Option<Adjustment>> {
        let read = |row: &Row<'_>| {
            let (payer, signature) = (columns::payer(row)?, columns::signature(row)?);
            Ok(Adjustment { payer, day: columns::day(row, "day")?, amount: row.get("amount")?, signature })
        };
        Ok(self.rows("SELECT * FROM corrections WHERE id = ?", [id], read)?.pop())
    }

    pub(super) fn is_refunded(&self, key: &RunKey) -> Result<bool> {
        let mut query =
            self.connection.prepare_cached("SELECT 1 FROM corrections WHERE job = ? AND start = ? AND cluster = ?")?;
        Ok(query.exists(params![&*key.job, key.start, &*key.cluster])?)
    }
}

/// Lists the shares of an accrual, and then what takes them all back on `first_open_day`.
pub(super) fn with_reversal(shares: &[(Date, Amount)], first_open_day: Date) -> impl Iterator<Item = (Date, Amount)> {
    let whole: Amount = shares.iter().map(|(_, share)| *share).sum();
    shares.iter().copied().chain([(first_open_day, -whole)])
}

impl Writer<'_> {
    /// Says whether the same adjustment was entered before, as happens when a file is loaded twice.
    pub fn has_adjustment(&self, Adjustment { payer, day, amount, signature }: &Adjustment) -> Result<bool> {
        let sql = "SELECT 1 FROM corrections WHERE account = ? AND pool = ? AND user = ? AND day = ? AND amount = ? AND reason = ?";
        let mut query = self.transaction.prepare_cached(sql)?;
        Ok(query.exists(params![
            &*payer.account,
            &*payer.pool,
            &*payer.user,
            columns::day_number(*day),
            amount,
            signature.reason
        ])?)
    }

    /// Returns the id of the new row. A run that has been refunded before gets none.
    fn record(&self, entry: &Adjustment, subject: Subject<'_>, booked: Option<Date>) -> Result<Option<i64>> {
        let Adjustment { payer, day, amount, signature } = entry;
        let run = if let Subject::Refund(key) = subject { Some(key) } else { None };
        #[rustfmt::skip]
        let inserted = self.execute("INSERT OR IGNORE INTO corrections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", params![
            &*payer.account, &*payer.pool, &*payer.user, columns::day_number(*day), amount,
            run.map(|key| &*key.job), run.map(|key| key.start), run.map(|key| &*key.cluster),
            signature.by, signature.at, signature.reason, booked.map(columns::day_number), matches!(subject, Subject::Accrual),
        ])?;
        Ok((inserted > 0).then(|| self.transaction.last_insert_rowid()))
    }

    /// Gives a stored run's charge back, on the days on which it was charged as far as they are open. It returns false
    /// if the run was refunded before.
    pub fn refund(&self, charge: &Charge, signature: &Signature) -> Result<bool> {
        let (day, booked) = (self.calendar.moment(charge.outcome.end).day, self.booked(charge));
        let entry =
            Adjustment { payer: charge.priced.payer(), day, amount: -charge.amount, signature: signature.clone() };
        let source = self.record(&entry, Subject::Refund(&charge.priced.run.key), booked)?;
        if source.is_some() {
            self.outdate_repricing()?;
            for (day, refunded) in self.booked_shares(charge) {
                self.add_to_totals(&entry.payer, day, Sums { refunded, ..Sums::default() });
            }
            let (kind, suffix) = (EntryKind::Refund, EntryIds::REFUND);
            self.list_run_entry(charge, RunEntry { kind, suffix, source, amount: entry.amount, booked })?;
        }
        Ok(source.is_some())
    }

    /// Returns the day on which it is booked, if its own is closed.
    pub fn adjust(&self, entry: &Adjustment) -> Result<Option<Date>> {
        let booked = self.closed.get().map(|closed| closed.first_open_day).filter(|first| entry.day < *first);
        self.add_to_totals(
            &entry.payer,
            booked.unwrap_or(entry.day),
            Sums { adjusted: entry.amount, ..Sums::default() },
        );
        if let Some(id) = self.record(entry, Subject::Adjustment, booked)? {
            self.list_adjustment(id, entry, booked)?;
        }
        Ok(booked)
    }

    /// Gives the statement a row for each share, and one that takes them all back. It leaves the totals alone.
    pub(super) fn record_accruals(
        &self,
        payer: &Payer,
        shares: &[(Date, Amount)],
        first_open_day: Date,
        signature: &Signature,
    ) -> Result<()> {
        for (day, amount) in with_reversal(shares, first_open_day).filter(|(_, amount)| *amount != Amount::ZERO) {
            let entry = Adjustment { payer: payer.clone(), day, amount, signature: signature.clone() };
            self.record(&entry, Subject::Accrual, None)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Subject<'a> {
    Refund(&'a RunKey),
    Adjustment,
    Accrual,
}
