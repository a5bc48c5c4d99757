//! Finds where a page of a long list of runs ends.

use rusqlite::params;

use super::{Ledger, Result};
use crate::job::{Name, UnixTime};

impl Ledger {
    /// Returns the time at which the next page starts, or `None` if this page is the last.
    ///
    /// The page has `count` of the runs that ended from `first` on and may have begun before `until`. The result is
    /// always later than `first`, even if more runs ended in that second.
    pub fn end_of_page(
        &self,
        accounts: &[Name],
        first: UnixTime,
        until: UnixTime,
        count: usize,
    ) -> Result<Option<UnixTime>> {
        let sql = "SELECT end FROM runs WHERE account = ? AND end BETWEEN ? AND ? ORDER BY end LIMIT ?";
        let last = until.saturating_add(self.meta("longest_run")?.unwrap_or(0));
        let mut ends: Vec<UnixTime> = Vec::new();
        for account in accounts {
            let limits = params![&**account, first, ends.get(count).unwrap_or(&last), count as i64 + 1];
            let own = self.rows(sql, limits, |row| Ok(row.get::<_, UnixTime>("end")?))?;
            ends.extend(own);
            ends.sort();
            ends.truncate(count + 1);
        }
        Ok(ends.get(count).map(|end| first.saturating_add(1).max(*end)))
    }
}
