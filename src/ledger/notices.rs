//! Records the mail that has been sent, so that none is sent twice.

use rusqlite::params;

use super::{Ledger, Result, Writer};
use crate::job::{Name, UnixTime};

#[derive(Clone, Debug)]
pub struct SentNotice {
    pub account: Name,
    pub pool: Name,
    /// The kind of notice, and the grants that it is about.
    pub occasion: String,
    pub recipient: String,
    /// Once a notice has been sent, the less urgent ones for the same occasion are not.
    pub urgency: i64,
}

impl Ledger {
    pub fn has_sent(&self, SentNotice { account, pool, occasion, recipient, urgency }: &SentNotice) -> Result<bool> {
        let sql =
            "SELECT 1 FROM notices WHERE account = ? AND pool = ? AND occasion = ? AND recipient = ? AND urgency >= ?";
        Ok(self.connection.prepare_cached(sql)?.exists(params![&**account, &**pool, occasion, recipient, urgency])?)
    }
}

impl Writer<'_> {
    pub fn record_notice(&self, notice: &SentNotice, now: UnixTime) -> Result<()> {
        let SentNotice { account, pool, occasion, recipient, urgency } = notice;
        let sql = "INSERT OR IGNORE INTO notices VALUES (?, ?, ?, ?, ?, ?)";
        self.execute(sql, params![&**account, &**pool, occasion, recipient, urgency, now]).map(drop)
    }

    pub fn withdraw_notice(
        &self,
        SentNotice { account, pool, occasion, recipient, urgency }: &SentNotice,
    ) -> Result<()> {
        let sql =
            "DELETE FROM notices WHERE account = ? AND pool = ? AND occasion = ? AND recipient = ? AND urgency = ?";
        self.execute(sql, params![&**account, &**pool, occasion, recipient, urgency]).map(drop)
    }
}
