//! The ledger's formats, and the way from each to the next.

use rusqlite::{Transaction, TransactionBehavior};

use super::{Error, Ledger, Result};

/// These bytes spell "BRSR".
const APPLICATION_ID: i32 = 0x4252_5352;
/// Entry `n` takes a ledger from format `n` to the next. An entry never changes once it is released.
const MIGRATIONS: &[&str] = &[
    include_str!("1.sql"),
    concat!(include_str!("2-tables.sql"), include_str!("2-changes.sql"), include_str!("2-sums.sql")),
];
pub const NEWEST: usize = MIGRATIONS.len();

impl Ledger {
    /// An older ledger is read as it is, and migrated by the first write. An older controller cannot read the new format,
    /// so a report alone must not take its ledger away.
    pub(super) fn take_up_format(&self, may_be_empty: bool) -> Result<()> {
        match self.read(|| self.format(may_be_empty))? {
            NEWEST => return Ok(()),
            0 => return self.migrate(may_be_empty),
            _ => {}
        }
        self.connection.execute_batch(&include_str!("2-tables.sql").replace("CREATE TABLE", "CREATE TEMP TABLE"))?;
        self.connection.execute_batch(include_str!("2-stand-ins.sql"))?;
        self.has_stand_ins.set(true);
        Ok(())
    }

    /// Migrates a ledger that has only been read so far.
    pub fn require_newest_format(&self) -> Result<()> {
        if self.has_stand_ins.get() {
            self.migrate(false)?;
            self.has_stand_ins.set(false);
        }
        Ok(())
    }

    fn migrate(&self, may_be_empty: bool) -> Result<()> {
        let transaction = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        self.migrate_in(&transaction, may_be_empty)?;
        Ok(transaction.commit()?)
    }

    /// If the transaction is rolled back, the stand-ins come back.
    pub(super) fn migrate_in(&self, transaction: &Transaction<'_>, may_be_empty: bool) -> Result<()> {
        self.drop_stand_ins()?;
        // The format is read again, because another process may have migrated the ledger while this one waited.
        for step in &MIGRATIONS[self.format(may_be_empty)?..] {
            transaction.execute_batch(step)?;
        }
        transaction
            .execute("INSERT OR IGNORE INTO meta VALUES ('id', lower(hex(randomblob(16)))), ('revision', 0)", [])?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        Ok(transaction.pragma_update(None, "user_version", NEWEST as i64)?)
    }

    fn drop_stand_ins(&self) -> Result<()> {
        let sql =
            "SELECT 'DROP ' || type || ' temp.' || name AS statement FROM temp.sqlite_schema WHERE type <> 'index'";
        for statement in self.rows(sql, [], |row| Ok(row.get::<_, String>("statement")?))? {
            self.connection.execute_batch(&statement)?;
        }
        Ok(())
    }

    pub(super) fn format(&self, may_be_empty: bool) -> Result<usize> {
        let pragma = |name: &str| self.connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match (pragma("application_id")?, pragma("user_version")? as usize) {
            (0, 0) if may_be_empty && pragma("schema_version")? == 0 => Ok(0),
            (APPLICATION_ID, format) if format > NEWEST => Err(Error::Newer(format)),
            (APPLICATION_ID, format @ 1..) => Ok(format),
            _ => Err(Error::Damaged),
        }
    }

    /// Another process may have migrated the ledger since it was opened. Call this outside a transaction.
    pub fn follow_format(&self) -> Result<()> {
        if self.read(|| self.format(false))? == NEWEST && self.has_stand_ins.get() {
            self.drop_stand_ins()?;
            self.has_stand_ins.set(false);
        }
        Ok(())
    }
}
