//! Refunds and adjustments. Nothing is rewritten: each is a new entry that says who, when and why.

use jiff::civil::Date;
use rusqlite::params;

use super::{Ledger, Result, Sums, Writer, columns, runs};
use crate::billing::{Amount, Charge, Payer};
use crate::job::{RunKey, UnixTime};

#[derive(Clone, Debug)]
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
    pub entry: Adjustment,
    /// The run that it refunds.
    pub refunded: Option<Charge>,
}

impl Ledger {
    pub fn corrections_of(&self, account: &str) -> Result<Vec<Correction>> {
        let sql = "SELECT runs.*, own.account, own.pool, own.user, day, own.amount, made_by, made_at, reason
                   FROM corrections AS own LEFT JOIN runs USING (job, start, cluster) WHERE own.account = ? ORDER BY id";
        self.rows(sql, [account], |row| {
            let signature = Signature { by: row.get(29)?, at: row.get(30)?, reason: row.get(31)? };
            let entry = Adjustment {
                payer: columns::payer(row, 24)?,
                day: columns::day(row, 27)?,
                amount: row.get(28)?,
                signature,
            };
            let is_refund = row.get::<_, Option<i64>>(12)?.is_some();
            Ok(Correction { entry, refunded: is_refund.then(|| runs::charge(row)).transpose()? })
        })
    }

    /// Whether the same adjustment was entered before, as when a file is loaded twice.
    pub fn has_twin(&self, Adjustment { payer, day, amount, signature }: &Adjustment) -> Result<bool> {
        let sql = "SELECT 1 FROM corrections WHERE account = ? AND pool = ? AND user = ? AND day = ? AND amount = ? AND reason = ?";
        let mut query = self.connection.prepare_cached(sql)?;
        Ok(query.exists(params![
            &*payer.account,
            &*payer.pool,
            &*payer.user,
            columns::day_number(*day),
            amount,
            signature.reason
        ])?)
    }
}

impl Writer<'_> {
    pub(super) fn is_refunded(&self, key: &RunKey) -> Result<bool> {
        let mut query =
            self.transaction.prepare_cached("SELECT 1 FROM corrections WHERE job = ? AND start = ? AND cluster = ?")?;
        Ok(query.exists(params![&*key.job, key.start, &*key.cluster])?)
    }

    fn record(&self, entry: &Adjustment, run: Option<&RunKey>) -> Result<bool> {
        let Adjustment { payer, day, amount, signature } = entry;
        #[rustfmt::skip]
        let inserted = self.execute("INSERT OR IGNORE INTO corrections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", params![
            &*payer.account, &*payer.pool, &*payer.user, columns::day_number(*day), amount,
            run.map(|key| &*key.job), run.map(|key| key.start), run.map(|key| &*key.cluster),
            signature.by, signature.at, signature.reason,
        ])?;
        Ok(inserted > 0)
    }

    /// Gives a stored run's charge back to its own days. False if that was done before.
    pub fn refund(&self, charge: &Charge, signature: &Signature) -> Result<bool> {
        let day = self.calendar.moment(charge.outcome.end).day;
        let entry =
            Adjustment { payer: charge.priced.payer(), day, amount: -charge.amount, signature: signature.clone() };
        let is_new = self.record(&entry, Some(&charge.priced.run.key))?;
        for (day, refunded) in charge.day_shares(self.calendar).filter(|_| is_new) {
            self.tally(&entry.payer, day, Sums { refunded, ..Sums::default() });
        }
        Ok(is_new)
    }

    pub fn adjust(&self, entry: &Adjustment) -> Result<()> {
        self.tally(&entry.payer, entry.day, Sums { adjusted: entry.amount, ..Sums::default() });
        self.record(entry, None).map(drop)
    }
}
