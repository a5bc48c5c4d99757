//! How many jobs got each verdict, by day. In shadow mode, this is what would have been refused.

use jiff::civil::Date;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Ledger, Result, Writer, columns};
use crate::job::Name;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VerdictKey {
    /// `*` for one that the policy does not name.
    pub account: Name,
    /// Empty for an acceptance.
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

impl Ledger {
    /// Summed over the days from `since` on, the most frequent first.
    pub fn verdicts(&self, since: Date) -> Result<Vec<VerdictCount>> {
        let sql = "SELECT account, reason, rule, enforced, sum(count), example, max(day) FROM verdicts WHERE day >= ? GROUP BY 1, 2, 3, 4 ORDER BY 5 DESC, 1, 2";
        self.rows(sql, [columns::day_number(since)], |row| {
            let key = VerdictKey {
                account: columns::name(row, 0)?,
                reason: columns::name(row, 1)?,
                rule: columns::name(row, 2)?,
                enforced: row.get(3)?,
            };
            Ok(VerdictCount { key, count: columns::count(row, 4)?, example: row.get(5)? })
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
