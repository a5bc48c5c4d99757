//! Runs: each may be reported any number of times, and is charged once.

use rusqlite::{Row, params};

use super::{Ledger, Result, Sums, Writer, columns};
use crate::billing::{Amount, Charge, PricedRun, Source, Terms};
use crate::job::{Outcome, Run, RunKey, TimeLimit, UnixTime, spelling};

#[derive(Debug)]
pub enum Posted {
    Added,
    /// It replaced an estimate of this amount.
    Mended(Amount),
    /// The ledger had it already, as this.
    Known(Box<Charge>),
}

/// From the columns of `runs`, in their order.
pub(super) fn charge(row: &Row<'_>) -> Result<Charge> {
    let run = Run {
        key: RunKey { job: columns::name(row, 0)?, start: row.get(1)?, cluster: columns::name(row, 2)? },
        label: Some(columns::name(row, 3)?).filter(|label| !label.is_empty()),
        account: columns::name(row, 4)?,
        user: columns::name(row, 6)?,
        partition: columns::name(row, 7)?,
        qos: columns::name(row, 8)?,
        resources: spelling::tres(&columns::name(row, 9)?).unwrap_or_default(),
        time_limit: TimeLimit::from_minutes(columns::count(row, 10)?),
    };
    let terms = Terms {
        pool: columns::name(row, 5)?,
        free: row.get(17)?,
        rate: row.get(18)?,
        qos_factor: row.get(19)?,
        minimum_seconds: columns::count(row, 20)?,
        minimum_charge: row.get(21)?,
        discounts: row
            .get::<_, Option<String>>(22)?
            .map(|json| serde_json::from_str(&json))
            .transpose()?
            .unwrap_or_default(),
    };
    let outcome = Outcome {
        end: row.get(12)?,
        seconds: columns::count(row, 13)?,
        state: columns::name(row, 14)?,
        backfilled: row.get(15)?,
    };
    Ok(Charge {
        priced: PricedRun { run, terms, preemptible: row.get(11)? },
        outcome,
        source: row.get(16)?,
        amount: row.get(23)?,
    })
}

impl Ledger {
    /// The runs of `account` that lasted into the time from `from` to before `to`, in the order of their ends.
    pub fn runs_of(&self, account: &str, from: UnixTime, to: UnixTime) -> Result<Vec<Charge>> {
        let last_end = to.saturating_add(self.meta("longest_run")?.unwrap_or(0));
        let sql = "SELECT * FROM runs WHERE account = ?1 AND end BETWEEN ?2 AND ?4 AND start < ?3 AND (end > ?2 OR start = end) ORDER BY end";
        self.rows(sql, params![account, from, to, last_end], charge)
    }

    /// The runs that a user means by `job`: those of one id or task, or of a whole array or heterogeneous job.
    pub fn runs_called(&self, job: &str) -> Result<Vec<Charge>> {
        let sql = "SELECT * FROM runs WHERE job = ?1 UNION SELECT * FROM runs WHERE label = ?1
                   UNION SELECT * FROM runs WHERE label > ?1 || '_' AND label < ?1 || '`'
                   UNION SELECT * FROM runs WHERE label > ?1 || '+' AND label < ?1 || ',' ORDER BY start";
        self.rows(sql, [job], charge)
    }

    pub fn estimates(&self) -> Result<Vec<Charge>> {
        self.rows("SELECT * FROM runs WHERE source = 2", [], charge)
    }
}

impl Writer<'_> {
    fn cluster_of<'k>(&'k self, key: &'k RunKey) -> &'k str {
        if key.cluster.is_empty() { &self.cluster } else { &key.cluster }
    }

    /// The stored run that `run` is another report of, if it began at `start`.
    pub fn stored(&self, run: &Run, start: UnixTime) -> Result<Option<Charge>> {
        let sql = "SELECT * FROM runs WHERE job = ?1 AND start = ?2 AND cluster = ?3 UNION ALL SELECT * FROM runs WHERE label = ?4 AND start = ?2 AND cluster = ?3";
        Ok(self
            .ledger
            .rows(sql, params![&*run.key.job, start, self.cluster_of(&run.key), run.label.as_deref()], charge)?
            .pop())
    }

    /// A stored run of the same job that began at another moment, and yet lasted into the same time.
    pub fn overlapping(
        &self,
        Charge { priced: PricedRun { run, .. }, outcome, .. }: &Charge,
    ) -> Result<Option<Charge>> {
        /// Slurm's records of one moment may be a little apart.
        const SLACK: i64 = 60;
        let (from, to) = (run.key.start + SLACK, outcome.end - SLACK);
        // A job's runs do not overlap each other, so only the last that began in time can reach this one.
        let by_id = "SELECT * FROM runs WHERE job = ? AND start < ? AND cluster = ? ORDER BY start DESC LIMIT 1";
        let by_label = "SELECT * FROM runs WHERE label = ? AND start < ? AND cluster = ? ORDER BY start DESC LIMIT 1";
        let (sql, name) = run.label.as_ref().map_or((by_id, &run.key.job), |label| (by_label, label));
        let last = self.ledger.rows(sql, params![&**name, to, self.cluster_of(&run.key)], charge)?.pop();
        Ok(last.filter(|last| {
            let other = &last.priced.run;
            other.key.start != run.key.start
                && last.outcome.end > from
                && last.source != Source::Estimate
                && (&other.account, &other.user) == (&run.account, &run.user)
        }))
    }

    /// Takes a run that has ended out of the snapshot, where a controller that is down would leave it to count twice.
    pub fn close_open_run(&self, run: &Run) -> Result<()> {
        let sql = "DELETE FROM open_runs WHERE job = ? AND run ->> '$.priced.run.key.start' = ?";
        self.execute(sql, params![&*run.key.job, run.key.start]).map(drop)
    }

    /// The first report of an end is final, unless it was an estimate.
    pub fn post(&self, charge: &Charge) -> Result<Posted> {
        if self.insert(charge)? {
            return Ok(Posted::Added);
        }
        let run = &charge.priced.run;
        let stored = self.stored(run, run.key.start)?.ok_or(super::Error::Damaged)?;
        let key = &stored.priced.run.key;
        // A refunded run stays as it is, so that it still comes to nothing.
        if stored.source != Source::Estimate || charge.source == Source::Estimate || self.is_refunded(key)? {
            return Ok(Posted::Known(Box::new(stored)));
        }
        self.execute(
            "DELETE FROM runs WHERE job = ? AND start = ? AND cluster = ?",
            params![&*key.job, key.start, &*key.cluster],
        )?;
        self.tally_run(&stored, -1);
        self.insert(charge)?;
        Ok(Posted::Mended(stored.amount))
    }

    fn insert(&self, charge: &Charge) -> Result<bool> {
        let Charge { priced: PricedRun { run, terms, preemptible }, outcome, amount, source } = charge;
        let discounts = (!terms.discounts.is_empty()).then(|| serde_json::to_string(&terms.discounts)).transpose()?;
        let sql = "INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        #[rustfmt::skip]
        let inserted = self.execute(sql, params![
            &*run.key.job, run.key.start, self.cluster_of(&run.key), run.label.as_deref(),
            &*run.account, &*terms.pool, &*run.user, &*run.partition, &*run.qos,
            run.resources.to_string(), run.time_limit.minutes() as i64, preemptible,
            outcome.end, outcome.seconds as i64, &*outcome.state, outcome.backfilled, source,
            terms.free, terms.rate, terms.qos_factor, terms.minimum_seconds as i64, terms.minimum_charge, discounts, amount,
        ])?;
        if inserted > 0 {
            self.tally_run(charge, 1);
            if outcome.end - run.key.start > self.longest_run.get() {
                self.longest_run.set(outcome.end - run.key.start);
                self.set_meta("longest_run", self.longest_run.get())?;
            }
        }
        Ok(inserted > 0)
    }

    fn tally_run(&self, charge: &Charge, sign: i8) {
        let payer = charge.priced.payer();
        let mut shares = charge.day_shares(self.calendar).peekable();
        while let Some((day, share)) = shares.next() {
            let runs = if shares.peek().is_none() { sign.into() } else { 0 };
            self.tally(&payer, day, Sums { charged: Amount(share.0 * i128::from(sign)), runs, ..Sums::default() });
        }
    }
}
