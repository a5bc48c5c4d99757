//! Stores runs. A run may be reported any number of times, and is charged once.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use jiff::civil::Date;
use rusqlite::{Row, params};

use super::columns::select_list;
use super::entries::{EntryKind, RunEntry};
use super::{Ledger, PriceHistory, Result, Signature, Sums, Writer, columns};
use crate::billing::{Amount, Charge, PricedRun, Source, Terms};
use crate::job::{Name, Outcome, Run, RunKey, TimeLimit, UnixTime, spelling};

#[derive(Debug)]
pub enum Posted {
    Added,
    /// The run replaced an estimate of this amount.
    ReplacedEstimate(Amount),
    /// The ledger already had the run, with this charge.
    Known(Box<Charge>),
}

select_list!(run_column:
    job, start, cluster, label, account, pool, user, partition, qos, resources, limit_minutes, preemptible, end, seconds,
    state, backfilled, source, free, rate, qos_factor, minimum_seconds, minimum_charge, discounts, amount, submitted, name,
    booked, sluid, zone
);

/// Makes a query for the runs that meet `condition`, which may be followed by `ORDER BY` and `LIMIT`.
///
/// It does not spell out the columns, because the text of a query is hashed each time that it runs. A test checks that
/// `run_column` has the table's columns in their order.
pub(super) fn select(condition: &str) -> String {
    format!("SELECT * FROM runs WHERE {condition}")
}

/// Says whether a run is added to the totals or taken out of them.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Add,
    Remove,
}

/// Reads a row that begins with the columns of [`run_column::LIST`].
pub(super) fn charge(row: &Row<'_>) -> Result<Charge> {
    let allocation = columns::name(row, run_column::resources)?;
    let run = Run {
        key: RunKey {
            job: columns::name(row, run_column::job)?,
            start: row.get(run_column::start)?,
            cluster: columns::name(row, run_column::cluster)?,
        },
        label: Some(columns::name(row, run_column::label)?).filter(|label| !label.is_empty()),
        account: columns::name(row, run_column::account)?,
        user: columns::name(row, run_column::user)?,
        partition: columns::name(row, run_column::partition)?,
        qos: columns::name(row, run_column::qos)?,
        resources: spelling::tres(&allocation).unwrap_or_default(),
        billing: spelling::billing(&allocation),
        usage_factor: None,
        submitted: row.get(run_column::submitted)?,
        sluid: row.get::<_, Option<i64>>(run_column::sluid)?.map(i64::cast_unsigned),
        name: columns::name(row, run_column::name)?,
        time_limit: TimeLimit::from_minutes(columns::count(row, run_column::limit_minutes)?),
    };
    let terms = Terms {
        pool: columns::name(row, run_column::pool)?,
        free: row.get(run_column::free)?,
        rate: row.get(run_column::rate)?,
        qos_factor: row.get(run_column::qos_factor)?,
        minimum_seconds: columns::count(row, run_column::minimum_seconds)?,
        minimum_charge: row.get(run_column::minimum_charge)?,
        discounts: row
            .get::<_, Option<String>>(run_column::discounts)?
            .map(|json| serde_json::from_str(&json))
            .transpose()?
            .unwrap_or_default(),
    };
    let outcome = Outcome {
        end: row.get(run_column::end)?,
        seconds: columns::count(row, run_column::seconds)?,
        state: columns::name(row, run_column::state)?,
        backfilled: row.get(run_column::backfilled)?,
    };
    Ok(Charge {
        priced: PricedRun { run, terms, preemptible: row.get(run_column::preemptible)? },
        outcome,
        source: row.get(run_column::source)?,
        amount: row.get(run_column::amount)?,
        booked: columns::optional_day(row, run_column::booked)?,
        zone: row.get::<_, Option<String>>(run_column::zone)?.map(Name::from),
    })
}

impl Ledger {
    /// Reads the runs of `account` that overlap the time from `from` to before `to`, in the order of their ends. Here and
    /// in the other lists of charges, a run that was repriced has its latest price.
    pub fn runs_of(&self, account: &str, from: UnixTime, to: UnixTime) -> Result<Vec<Charge>> {
        self.read(|| self.at_latest_prices(self.runs_at_first_prices(account, from, to)?))
    }

    /// Reads the same runs as [`Self::runs_of`], with every price that they have had.
    pub fn price_histories_of(&self, account: &str, from: UnixTime, to: UnixTime) -> Result<Vec<PriceHistory>> {
        self.read(|| self.price_histories(self.runs_at_first_prices(account, from, to)?))
    }

    /// Reads the runs of `account` that ended by `ended_by`, and whose charge or new price is booked within `days`.
    pub fn late_runs_of(
        &self,
        account: &str,
        days: &RangeInclusive<Date>,
        ended_by: UnixTime,
    ) -> Result<Vec<PriceHistory>> {
        let is_late = "account = ?1 AND booked BETWEEN ?2 AND ?3 AND +end <= ?4";
        let repriced = format!("(job, start, cluster) IN (SELECT job, start, cluster FROM prices WHERE {is_late})");
        let sql = format!("{} UNION {}", select(is_late), select(&repriced));
        let [first, last] = [*days.start(), *days.end()].map(columns::day_number);
        self.read(|| self.price_histories(self.rows(&sql, params![account, first, last, ended_by], charge)?))
    }

    fn runs_at_first_prices(&self, account: &str, from: UnixTime, to: UnixTime) -> Result<Vec<Charge>> {
        let last_end = to.saturating_add(self.meta("longest_run")?.unwrap_or(0));
        let sql =
            &select("account = ?1 AND end BETWEEN ?2 AND ?4 AND start < ?3 AND (end > ?2 OR start = end) ORDER BY end");
        self.rows(sql, params![account, from, to, last_end], charge)
    }

    /// Reads the runs that a user means by `job`: those of one id or task, or of a whole array or heterogeneous job.
    pub fn runs_called(&self, job: &str) -> Result<Vec<Charge>> {
        self.at_latest_prices(self.first_prices_called(job)?)
    }

    pub fn price_histories_called(&self, job: &str) -> Result<Vec<PriceHistory>> {
        self.read(|| self.price_histories(self.first_prices_called(job)?))
    }

    fn first_prices_called(&self, job: &str) -> Result<Vec<Charge>> {
        if let Some(sluid) = spelling::sluid(job) {
            return self.runs_from(sluid);
        }
        // Each range finds the labels with one prefix. In ASCII, a backtick follows `_`, and a comma follows `+`.
        let conditions = [
            "job = ?1",
            "label = ?1",
            "label > ?1 || '_' AND label < ?1 || '`'",
            "label > ?1 || '+' AND label < ?1 || ','",
        ];
        let sql = &format!("{} ORDER BY start", conditions.map(select).join(" UNION "));
        let mut runs = self.rows(sql, [job], charge)?;
        // The name of another reservation may begin with the same prefix.
        runs.retain(|found| found.priced.run.is_called(job));
        Ok(runs)
    }

    /// `squeue` shows the SLUID of a job's first run even after a resize, so it also means the runs that continue that.
    fn runs_from(&self, sluid: u64) -> Result<Vec<Charge>> {
        let sql = "SELECT later.* FROM runs first JOIN runs later USING (job, cluster)
                   WHERE first.sluid = ? AND later.start >= first.start ORDER BY later.start";
        let mut runs = self.rows(sql, [sluid.cast_signed()], charge)?;
        runs.truncate(1 + runs.iter().take_while(|run| run.outcome.state == "RESIZING").count());
        Ok(runs)
    }

    /// Reads the runs that stand for reservations.
    pub fn reservation_runs(&self) -> Result<Vec<Charge>> {
        self.rows(&select("job > ?1 AND job < ?1 || char(1114111)"), [Run::RESERVATION_PREFIX], charge)
    }

    /// Finds the last stored run of the same job that began before `run`.
    pub fn run_before(&self, run: &Run) -> Result<Option<Charge>> {
        self.neighbour(run, "start < ?2 ORDER BY start DESC")
    }

    /// Finds the first stored run of the same job that began after `run`.
    pub fn run_after(&self, run: &Run) -> Result<Option<Charge>> {
        self.neighbour(run, "start > ?2 ORDER BY start")
    }

    /// A run of another user is that of another job, which has had the same id.
    fn neighbour(&self, run: &Run, order: &str) -> Result<Option<Charge>> {
        let column = if run.label.is_some() { "label" } else { "job" };
        let cluster = if run.key.cluster.is_empty() { &self.cluster_name()? } else { &run.key.cluster };
        let sql = select(&format!("{column} = ?1 AND cluster = ?3 AND {order} LIMIT 1"));
        let found = self.rows(&sql, params![&**run.job(), run.key.start, &**cluster], charge)?.pop();
        let is_same_user = |other: &Run| other.user == run.user || other.user.is_empty() || run.user.is_empty();
        Ok(found.filter(|found| is_same_user(&found.priced.run)))
    }

    /// Says whether the end of `run` has been charged, and is no estimate or resize after which the job may go on.
    pub fn has_end_of(&self, run: &Run) -> Result<bool> {
        let sql = &select("job = ? AND start = ? AND cluster = ?");
        let key = params![&*run.key.job, run.key.start, &*self.cluster_name()?];
        Ok(self.rows(sql, key, charge)?.pop().is_some_and(|stored| {
            // A job that is requeued gets a new time of submission, even if it starts again within the second.
            stored.source != Source::Estimate
                && stored.outcome.state != "RESIZING"
                && stored.priced.run.submitted == run.submitted
        }))
    }

    pub fn estimates(&self) -> Result<Vec<Charge>> {
        self.at_latest_prices(self.rows(&select("source = 2"), [], charge)?)
    }
}

impl Writer<'_> {
    pub(super) fn cluster_of<'k>(&'k self, key: &'k RunKey) -> &'k str {
        if key.cluster.is_empty() { &self.cluster } else { &key.cluster }
    }

    /// Finds a stored run of the same job as `run` that began at `start`.
    pub fn stored(&self, run: &Run, start: UnixTime) -> Result<Option<Charge>> {
        // An import runs this query and the next for every row, so their text is made only once.
        static SQL: LazyLock<String> = LazyLock::new(|| {
            let conditions = ["job = ?1 AND start = ?2 AND cluster = ?3", "label = ?4 AND start = ?2 AND cluster = ?3"];
            conditions.map(select).join(" UNION ALL ")
        });
        let key = params![&*run.key.job, start, self.cluster_of(&run.key), run.label.as_deref()];
        Ok(self.ledger.rows(&SQL, key, charge)?.pop())
    }

    /// Finds a stored run of the same job that overlaps this one, but has another start.
    pub fn overlapping(
        &self,
        Charge { priced: PricedRun { run, .. }, outcome, .. }: &Charge,
    ) -> Result<Option<Charge>> {
        /// Slurm's records of the same moment may differ by this many seconds.
        const SLACK: i64 = 60;
        let (from, to) = (run.key.start + SLACK, outcome.end - SLACK);
        // A job's stored runs do not overlap each other, so only the last one that began before `to` can overlap this
        // one.
        static BY_ID: LazyLock<String> =
            LazyLock::new(|| select("job = ? AND start < ? AND cluster = ? ORDER BY start DESC LIMIT 1"));
        static BY_LABEL: LazyLock<String> =
            LazyLock::new(|| select("label = ? AND start < ? AND cluster = ? ORDER BY start DESC LIMIT 1"));
        let (sql, name) = run.label.as_ref().map_or((&BY_ID, &run.key.job), |label| (&BY_LABEL, label));
        let last = self.ledger.rows(sql, params![&**name, to, self.cluster_of(&run.key)], charge)?.pop();
        Ok(last.filter(|last| {
            let other = &last.priced.run;
            other.key.start != run.key.start
                && last.outcome.end > from
                && last.source != Source::Estimate
                && (&other.account, &other.user) == (&run.account, &run.user)
        }))
    }

    /// Removes a run that has ended from the snapshot. Otherwise it would count twice while the controller is down.
    pub fn close_open_run(&self, run: &Run) -> Result<()> {
        let sql = "DELETE FROM open_runs WHERE job = ? AND run ->> '$.priced.run.key.start' = ?";
        self.execute(sql, params![&*run.key.job, run.key.start]).map(drop)
    }

    /// Stores a run's charge. The first report of an end is final, unless it was an estimate.
    pub fn post(&self, charge: &Charge) -> Result<Posted> {
        let charge = &*self.in_own_zone(charge)?;
        let entry = RunEntry {
            kind: EntryKind::Run,
            suffix: "",
            source: None,
            amount: charge.amount,
            booked: self.booked(charge),
        };
        if self.insert(charge)? {
            self.list_run_entry(charge, entry)?;
            return Ok(Posted::Added);
        }
        let run = &charge.priced.run;
        let stored = self.stored(run, run.key.start)?.ok_or(super::Error::Damaged)?;
        let key = &stored.priced.run.key;
        // A refunded estimate is not replaced, so that its charge and its refund still add up to zero.
        if stored.source != Source::Estimate || charge.source == Source::Estimate || self.ledger.is_refunded(key)? {
            return Ok(Posted::Known(Box::new(stored)));
        }
        self.execute(
            "DELETE FROM runs WHERE job = ? AND start = ? AND cluster = ?",
            params![&*key.job, key.start, &*key.cluster],
        )?;
        let stored = self.ledger.at_latest_price(stored)?;
        self.delete_prices(&stored)?;
        self.outdate_repricing()?;
        self.count_run(&stored, Direction::Remove);
        self.keep_estimate_in_closed_days(&stored)?;
        self.insert(charge)?;
        let amount = charge.amount - stored.amount;
        self.list_run_entry(charge, RunEntry { kind: EntryKind::RealEnd, suffix: "-end", amount, ..entry })?;
        Ok(Posted::ReplacedEstimate(stored.amount))
    }

    /// The totals of closed days keep an estimate that is replaced, so the statement must keep it too.
    fn keep_estimate_in_closed_days(&self, estimate: &Charge) -> Result<()> {
        let Some(closed) = self.closed.get() else { return Ok(()) };
        let calendar = self.zones.calendar_of(estimate);
        let shares = estimate.day_shares(&calendar).filter(|(day, _)| closed.booking_day(*day) != *day);
        let booked = shares.map(|(day, share)| (estimate.booked.map_or(day, |booked| booked.max(day)), share));
        let kept: Vec<(Date, Amount)> = booked.filter(|(day, _)| *day < closed.first_open_day).collect();
        let reason = format!("the estimate of job {} when its month was closed", estimate.priced.run.job());
        let signature = Signature { by: "bursar".into(), at: self.calendar.now().time, reason };
        self.record_accruals(&estimate.priced.payer(), &kept, closed.first_open_day, &signature)
    }

    fn insert(&self, charge: &Charge) -> Result<bool> {
        let Charge { priced: PricedRun { run, terms, preemptible }, outcome, amount, source, .. } = charge;
        let discounts = (!terms.discounts.is_empty()).then(|| serde_json::to_string(&terms.discounts)).transpose()?;
        let sql = "INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        #[rustfmt::skip]
        let inserted = self.execute(sql, params![
            &*run.key.job, run.key.start, self.cluster_of(&run.key), run.label.as_deref(),
            &*run.account, &*terms.pool, &*run.user, &*run.partition, &*run.qos,
            run.allocation(), run.time_limit.minutes() as i64, preemptible,
            outcome.end, outcome.seconds as i64, &*outcome.state, outcome.backfilled, source,
            terms.free, terms.rate, terms.qos_factor, terms.minimum_seconds as i64, terms.minimum_charge, discounts, amount,
            run.submitted, Some(&*run.name).filter(|name| !name.is_empty()), self.booked(charge).map(columns::day_number),
            run.sluid.map(u64::cast_signed), charge.zone.as_deref(),
        ])?;
        if inserted > 0 {
            self.count_run(charge, Direction::Add);
            if outcome.end - run.key.start > self.longest_run.get() {
                self.longest_run.set(outcome.end - run.key.start);
                self.set_meta("longest_run", self.longest_run.get())?;
            }
        }
        Ok(inserted > 0)
    }

    pub(super) fn count_run(&self, charge: &Charge, direction: Direction) {
        let payer = charge.priced.payer();
        let mut shares = self.booked_shares(charge).into_iter().peekable();
        while let Some((day, share)) = shares.next() {
            // A run is counted on the day on which it ended.
            let runs = i64::from(shares.peek().is_none());
            let sums = match direction {
                Direction::Add => Sums { charged: share, runs, ..Sums::default() },
                Direction::Remove => Sums { charged: -share, runs: -runs, ..Sums::default() },
            };
            self.add_to_totals(&payer, day, sums);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_named_columns_are_those_of_the_table_in_their_order() {
        let ledger = Ledger::scratch().unwrap();
        let query = ledger.connection.prepare(&select("true")).unwrap();
        assert_eq!(query.column_names(), run_column::LIST.split(',').map(str::trim).collect::<Vec<&str>>());
    }
}
