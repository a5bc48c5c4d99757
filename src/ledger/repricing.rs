//! Enters the new prices of any number of runs, all or none, and locks the ledger only for moments.
//!
//! The prices are written in batches, and count for nothing at first. Their effect on the totals and their entries are
//! collected in temporary tables. One last transaction adds those and signs the repricing, which makes its prices count.

use super::entries::{EntryIds, EntryKind, RunEntry};
use super::runs::Direction;
use super::{Error, Ledger, Result, Signature, Writer};
use crate::billing::{Amount, Charge};
use crate::calendar::Calendar;

/// This key of `meta` has the highest number that a repricing has been given.
const LAST_NUMBER: &str = "last_repricing";
/// This key says which repricing is under way, and how far it has come. It is changed by whatever would make that
/// repricing wrong: a refund, the replacement of an estimate, another repricing, a closing or a restore.
const PROGRESS: &str = "unfinished_repricing";

pub struct PriceChange {
    pub before: Charge,
    pub after: Charge,
}

/// A repricing that has been begun. If the process ends before it is committed, the next one deletes its prices.
pub struct Repricing<'a> {
    ledger: &'a Ledger,
    calendar: &'a Calendar,
    signature: Signature,
    number: i64,
    batches: u64,
}

impl<'a> Repricing<'a> {
    /// The runs must be read after this call, so that no change to them is missed.
    pub fn begin(ledger: &'a Ledger, calendar: &'a Calendar, signature: &Signature) -> Result<Self> {
        let writer = ledger.write(calendar)?;
        let previous = ledger.meta(LAST_NUMBER)?.unwrap_or(0);
        let repricing = Self { ledger, calendar, signature: signature.clone(), number: previous + 1, batches: 0 };
        writer.set_meta(LAST_NUMBER, repricing.number)?;
        writer.set_meta(PROGRESS, repricing.progress())?;
        writer.start_deferring_totals()?;
        let columns = Writer::ENTRY_COLUMNS;
        writer.transaction.execute_batch(&format!(
            "DROP TABLE IF EXISTS temp.deferred_entries; CREATE TEMP TABLE deferred_entries ({columns})"
        ))?;
        writer.commit()?;
        if previous > 0 && !ledger.repricings()?.contains_key(&previous) {
            repricing.delete_unsigned_prices()?;
        }
        Ok(repricing)
    }

    fn progress(&self) -> String {
        format!("{} {}", self.number, self.batches)
    }

    fn write(&self) -> Result<Writer<'a>> {
        let writer = self.ledger.write(self.calendar)?;
        if self.ledger.meta(PROGRESS)? == Some(self.progress()) { Ok(writer) } else { Err(Error::RepricingIsOutdated) }
    }

    pub fn add(&mut self, changes: &[PriceChange]) -> Result<()> {
        let writer = self.write()?;
        for PriceChange { before, after } in changes {
            writer.insert_price(self.number, after)?;
            writer.count_run(before, Direction::Remove);
            writer.count_run(after, Direction::Add);
            self.defer_entries(&writer, before, after)?;
        }
        writer.defer_totals()?;
        self.batches += 1;
        writer.set_meta(PROGRESS, self.progress())?;
        writer.commit()
    }

    fn defer_entries(&self, writer: &Writer<'_>, before: &Charge, after: &Charge) -> Result<()> {
        let suffix = EntryIds::price_suffix(&self.signature, self.number);
        let defer = |charge: &Charge, suffix: &str, amount: Amount| {
            let (source, booked) = (Some(self.number), writer.booked(charge));
            let entry = RunEntry { kind: EntryKind::Reprice, suffix, source, amount, booked };
            writer.write_run_entry("INSERT INTO deferred_entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", charge, entry)
        };
        if before.priced.terms.pool == after.priced.terms.pool || before.amount == Amount::ZERO {
            defer(after, &suffix, after.amount - before.amount)
        } else if after.amount == Amount::ZERO {
            defer(before, &suffix, -before.amount)
        } else {
            defer(before, &format!("{suffix}{}", EntryIds::OLD_POOL), -before.amount)?;
            defer(after, &suffix, after.amount)
        }
    }

    pub fn commit(&self) -> Result<()> {
        let (writer, Signature { by, at, reason }) = (self.write()?, &self.signature);
        writer.write_deferred_totals()?;
        writer.execute("INSERT INTO entries SELECT NULL, * FROM deferred_entries", [])?;
        writer.execute("INSERT INTO repricings VALUES (?, ?, ?, ?)", (self.number, by, at, reason))?;
        writer.delete_meta(PROGRESS)?;
        writer.commit()
    }

    /// Deletes the prices of this repricing and of earlier ones, unless they were committed. An earlier one can no
    /// longer be committed. Each account has a transaction of its own, so that the controller can write in between.
    pub fn delete_unsigned_prices(&self) -> Result<()> {
        let unsigned = "prices WHERE repricing <= ?1 AND repricing NOT IN (SELECT number FROM repricings)";
        let sql = format!("SELECT DISTINCT account FROM {unsigned}");
        for account in self.ledger.rows(&sql, [self.number], |row| Ok(row.get::<_, String>("account")?))? {
            let writer = self.ledger.write(self.calendar)?;
            writer.execute(&format!("DELETE FROM {unsigned} AND account = ?2"), (self.number, account))?;
            writer.commit()?;
        }
        Ok(())
    }
}

impl Writer<'_> {
    /// Makes a repricing that is under way fail, because a run that it may have read has changed.
    pub(super) fn outdate_repricing(&self) -> Result<()> {
        self.delete_meta(PROGRESS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::billing::{PricedRun, Source};
    use crate::job::{Outcome, Run, RunKey, Submission, TimeLimit};
    use crate::policy::Policy;

    fn charge(job: &str, rate: u32, source: Source) -> Charge {
        let (policy, request) = (Policy::of(&format!("[partition.p]\nrate = {rate}")), Submission::default());
        let run = Run {
            key: RunKey { cluster: "".into(), job: job.into(), start: 0 },
            label: None,
            account: "a".into(),
            user: "ann".into(),
            partition: "p".into(),
            qos: "normal".into(),
            resources: Default::default(),
            time_limit: TimeLimit::Unlimited,
            billing: None,
            usage_factor: None,
            submitted: None,
            sluid: None,
            name: Default::default(),
        };
        let outcome = Outcome { end: 3600, seconds: 3600, state: "COMPLETED".into(), backfilled: false };
        PricedRun::new(&policy, None, run, &request).unwrap().close(&policy, &request, outcome, source)
    }

    #[test]
    fn a_repricing_is_not_committed_if_its_run_may_have_changed_meanwhile() {
        let calendar = &Policy::of("").calendar;
        let signature = Signature { by: "root".into(), at: 0, reason: "test".into() };
        let estimate = charge("1", 1, Source::Estimate);
        // Each event has what the account has then used.
        for (event, expected) in [("another run", 15.0), ("refund", 0.0), ("real end", 1.0), ("repricing", 1.0)] {
            let ledger = Ledger::scratch().unwrap();
            let write = |change: &dyn Fn(&Writer<'_>)| {
                let writer = ledger.write(calendar).unwrap();
                change(&writer);
                writer.commit().unwrap();
            };
            write(&|writer| drop(writer.post(&estimate).unwrap()));
            let mut repricing = Repricing::begin(&ledger, calendar, &signature).unwrap();
            repricing
                .add(&[PriceChange { before: estimate.clone(), after: charge("1", 5, Source::Estimate) }])
                .unwrap();
            assert_eq!(ledger.runs_called("1").unwrap()[0].amount, Amount::from(1.0));
            match event {
                "another run" => write(&|writer| drop(writer.post(&charge("2", 10, Source::Controller)).unwrap())),
                "refund" => write(&|writer| assert!(writer.refund(&estimate, &signature).unwrap())),
                "real end" => write(&|writer| drop(writer.post(&charge("1", 1, Source::Import)).unwrap())),
                _ => drop(Repricing::begin(&ledger, calendar, &signature).unwrap()),
            }
            let is_outdated = matches!(repricing.commit(), Err(Error::RepricingIsOutdated));
            let used: Amount = ledger
                .day_totals("a", jiff::civil::Date::MIN..=jiff::civil::Date::MAX)
                .unwrap()
                .iter()
                .map(|total| total.sums.used().runs)
                .sum();
            assert_eq!((is_outdated, used.units()), (event != "another run", expected), "{event}");
        }
    }
}
