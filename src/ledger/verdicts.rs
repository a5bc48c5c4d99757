//! Counts the jobs that got each verdict, by day. In shadow mode, the counts show what would have been refused.

use jiff::civil::Date;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Ledger, Result, Writer, columns};
use crate::job::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VerdictKey {
    /// `*` stands for accounts that the policy does not name, where their names are not kept.
    pub account: Name,
    /// This is empty if the job was accepted.
    pub reason: Name,
    pub rule: Name,
    pub enforced: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerdictCount {
    #[serde(flatten)]
    pub key: VerdictKey,
    pub count: u64,
    /// The first line of the latest message.
    pub example: String,
}

impl VerdictKey {
    /// The reason of a job that was accepted, and parked at once.
    pub const PARKED: &str = "parked";

    pub fn is_refusal(&self) -> bool {
        !self.reason.is_empty() && self.reason != Self::PARKED
    }
}

impl Ledger {
    /// Counts the refusals of each day from `since` on, with whether they were enforced.
    pub fn refusals_by_day(&self, since: Date) -> Result<Vec<(Date, bool, u64)>> {
        let sql = "SELECT day, enforced, sum(count) AS total FROM verdicts WHERE day >= ? AND reason NOT IN ('', ?) GROUP BY 1, 2";
        self.rows(sql, params![columns::day_number(since), VerdictKey::PARKED], |row| {
            Ok((columns::day(row, "day")?, row.get("enforced")?, columns::count(row, "total")?))
        })
    }

    /// Counts the jobs of all time by reason, and by whether the verdict was enforced.
    pub fn verdict_totals(&self) -> Result<Vec<(Name, bool, u64)>> {
        self.rows("SELECT * FROM verdict_totals", [], |row| {
            Ok((columns::name(row, "reason")?, row.get("enforced")?, columns::count(row, "count")?))
        })
    }

    /// Sums the counts of the days from `since` on. The most frequent verdict comes first.
    pub fn verdicts(&self, since: Date) -> Result<Vec<VerdictCount>> {
        // With `max(day)` in the list, SQLite takes `example` from the row of the latest day.
        let sql = "SELECT account, reason, rule, enforced, sum(count) AS total, example, max(day) FROM verdicts
                   WHERE day >= ? GROUP BY account, reason, rule, enforced ORDER BY total DESC, account, reason";
        self.rows(sql, [columns::day_number(since)], |row| {
            let key = VerdictKey {
                account: columns::name(row, "account")?,
                reason: columns::name(row, "reason")?,
                rule: columns::name(row, "rule")?,
                enforced: row.get("enforced")?,
            };
            Ok(VerdictCount { key, count: columns::count(row, "total")?, example: row.get("example")? })
        })
    }
}

impl Writer<'_> {
    pub fn count_verdicts(&self, day: Date, VerdictCount { key, count, example }: &VerdictCount) -> Result<()> {
        let sql = "INSERT INTO verdicts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count, example = excluded.example";
        self.execute(
            sql,
            params![
                columns::day_number(day),
                &*key.account,
                &*key.reason,
                &*key.rule,
                key.enforced,
                *count as i64,
                example
            ],
        )
        .map(drop)
    }
}
