//! Reads and writes the MariaDB database that the clusters share.

use std::time::Duration;

use anyhow::Context;
use mysql::prelude::Queryable;
use mysql::{AccessMode, Conn, IsolationLevel, OptsBuilder, SslOpts, Transaction, TxOpts, Value};

use super::naming::OwnCluster;
use crate::billing::{Amount, Payer};
use crate::books::FundsHold;
use crate::job::UnixTime;
use crate::ledger::{DayTotal, Decision, HoldRow, Peer, Sums};
use crate::policy::services::SharingTable;
use crate::secret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// MariaDB ends a write whose client is silent for this long. Otherwise a lost connection would keep its locks for hours.
const SILENCE_IN_A_WRITE: Duration = Duration::from_secs(10);
/// Between writes, a connection may be idle while a large ledger is read.
const SILENCE_BETWEEN_WRITES: Duration = Duration::from_secs(3600);
const ROWS_PER_STATEMENT: usize = 500;
/// This is also the limit in Slurm's own database.
const LONGEST_NAME: usize = 255;

pub struct Database(Conn);

/// What a cluster has published of its ledger.
#[derive(PartialEq)]
pub struct Published {
    pub name: String,
    pub ledger: String,
    pub generation: i64,
    pub edition: String,
    pub revision: i64,
}

/// One transaction in the shared database.
pub struct SharedTransaction<'a>(Transaction<'a>);

impl Database {
    pub fn connect(settings: &SharingTable) -> anyhow::Result<Self> {
        if let Some(path) = &settings.ca_file {
            // MariaDB's client does not say which file it cannot use.
            crate::certificates::read(path)?;
        }
        let options = OptsBuilder::new()
            .ssl_opts(settings.tls.then(|| SslOpts::default().with_root_cert_path(settings.ca_file.clone())))
            .ip_or_hostname(settings.host.as_deref())
            .tcp_port(settings.port.map_or(3306, Into::into))
            .socket(settings.socket.as_ref().map(|socket| socket.to_string_lossy()))
            .prefer_socket(false)
            .db_name(settings.database.as_deref().or(Some("bursar")))
            .user(settings.user.as_deref().or(Some("bursar")))
            .pass(settings.password_file.as_deref().map(secret::read).transpose()?)
            .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
            .read_timeout(Some(ANSWER_TIMEOUT))
            .write_timeout(Some(ANSWER_TIMEOUT));
        let mut connection = Conn::new(options)?;
        for statement in include_str!("schema.sql").split(";\n") {
            connection.query_drop(statement)?;
        }
        Ok(Self(connection))
    }

    fn allow_silence(&mut self, time: Duration) -> mysql::Result<()> {
        let seconds = time.as_secs();
        self.0.query_drop(format!(
            "SET SESSION wait_timeout = {seconds}, net_read_timeout = {seconds}, net_write_timeout = {seconds}"
        ))
    }

    /// Does `work` in one transaction. At its isolation level no gap is locked, so two clusters' writes never wait for
    /// each other.
    pub fn write(&mut self, work: impl FnOnce(&mut SharedTransaction<'_>) -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.allow_silence(SILENCE_IN_A_WRITE)?;
        let options = TxOpts::default().set_isolation_level(Some(IsolationLevel::ReadCommitted));
        let mut transaction = SharedTransaction(self.0.start_transaction(options)?);
        work(&mut transaction)?;
        transaction.commit()?;
        Ok(self.allow_silence(SILENCE_BETWEEN_WRITES)?)
    }

    /// The transaction sees one moment, so a job that ends is in the held funds or in the totals, and never in both.
    pub fn reading(&mut self) -> mysql::Result<SharedTransaction<'_>> {
        let options = TxOpts::default().set_isolation_level(Some(IsolationLevel::RepeatableRead));
        self.0.start_transaction(options.set_access_mode(Some(AccessMode::ReadOnly))).map(SharedTransaction)
    }
}

fn stored(amount: Amount) -> Value {
    amount.saturated().into()
}

fn payer(account: String, pool: String, user: String) -> Payer {
    Payer { account: account.into(), pool: pool.into(), user: user.into() }
}

impl SharedTransaction<'_> {
    pub fn commit(self) -> mysql::Result<()> {
        self.0.commit()
    }

    pub fn own_row(&mut self, own: &OwnCluster) -> anyhow::Result<Option<Published>> {
        self.select_own_row(own, "")
    }

    /// The lock makes the two servers of a failover pair take turns.
    pub fn lock_own_row(&mut self, own: &OwnCluster) -> anyhow::Result<Option<Published>> {
        self.select_own_row(own, "FOR UPDATE")
    }

    fn select_own_row(&mut self, own: &OwnCluster, locking: &str) -> anyhow::Result<Option<Published>> {
        let mut found = Vec::new();
        for (column, value) in [("name", &own.name), ("ledger", &own.ledger)] {
            let sql = format!(
                "SELECT name, ledger, generation, edition, revision FROM clusters WHERE {column} = ? {locking}"
            );
            found.extend(self.0.exec_map(sql, (value,), |(name, ledger, generation, edition, revision)| {
                Published { name, ledger, generation, edition, revision }
            })?);
        }
        own.row_among(found)
    }

    /// `age` is the age of the cluster's figures, in seconds.
    pub fn set_cluster(&mut self, own: &Published, age: i64) -> mysql::Result<()> {
        let sql = "INSERT INTO clusters VALUES (?, ?, ?, ?, ?, UNIX_TIMESTAMP() - ?) ON DUPLICATE KEY UPDATE
                   generation = VALUES(generation), edition = VALUES(edition), revision = VALUES(revision), heard = VALUES(heard)";
        self.0.exec_drop(sql, (&own.name, &own.ledger, own.generation, &own.edition, own.revision, age))
    }

    /// Removes the cluster's totals and decisions.
    pub fn clear(&mut self, cluster: &str) -> mysql::Result<()> {
        self.0.exec_drop("DELETE FROM decisions WHERE cluster = ?", (cluster,))?;
        self.0.exec_drop("DELETE FROM totals WHERE cluster = ?", (cluster,))
    }

    /// Writes rows to `table`. Each row is given as its payer and the values of the columns after it.
    fn replace<'p, const N: usize>(
        &mut self,
        table: &str,
        cluster: &str,
        rows: impl Iterator<Item = (&'p Payer, [Value; N])>,
    ) -> mysql::Result<()> {
        let names = |payer: &'p Payer| [&*payer.account, &*payer.pool, &*payer.user];
        let mut rows = rows.filter(|(payer, _)| names(payer).iter().all(|name| name.len() <= LONGEST_NAME)).peekable();
        while rows.peek().is_some() {
            let some = rows.by_ref().take(ROWS_PER_STATEMENT);
            let values: Vec<Value> = some
                .flat_map(|(payer, rest)| [cluster.into()].into_iter().chain(names(payer).map(Value::from)).chain(rest))
                .collect();
            let places = vec![format!("(?{})", ", ?".repeat(N + 3)); values.len() / (N + 4)].join(", ");
            self.0.exec_drop(format!("REPLACE INTO {table} VALUES {places}"), values)?;
        }
        Ok(())
    }

    pub fn set_totals(&mut self, own: &Published, totals: &[DayTotal]) -> mysql::Result<()> {
        let rows = totals.iter().map(|DayTotal { payer, day, sums, .. }| {
            let [charged, refunded, adjusted] = [sums.charged, sums.refunded, sums.adjusted].map(stored);
            (payer, [day.to_string().into(), charged, refunded, adjusted, sums.runs.into(), own.revision.into()])
        });
        self.replace("totals", &own.name, rows)
    }

    pub fn add_decisions(&mut self, own: &Published, decisions: &[Decision]) -> anyhow::Result<()> {
        for decision in decisions {
            let row = (&own.name, &decision.id, serde_json::to_string(decision)?, own.revision);
            self.0.exec_drop("REPLACE INTO decisions VALUES (?, ?, ?, ?)", row)?;
        }
        Ok(())
    }

    pub fn decisions_after(&mut self, cluster: &str, revision: i64) -> anyhow::Result<Vec<Decision>> {
        let sql = "SELECT decision FROM decisions WHERE cluster = ? AND revision > ?";
        let decisions = self.0.exec_map(sql, (cluster, revision), |json: String| serde_json::from_str(&json))?;
        let unreadable =
            || format!("a decision of cluster {cluster} cannot be read; that cluster may have a newer bursar");
        decisions.into_iter().collect::<Result<_, _>>().with_context(unreadable)
    }

    /// A row without jobs is removed.
    pub fn set_holds(&mut self, cluster: &str, changes: &[HoldRow]) -> mysql::Result<()> {
        let gone = changes.iter().filter(|row| row.hold.jobs == 0);
        let keys = gone.map(|HoldRow { payer, .. }| (cluster, &*payer.account, &*payer.pool, &*payer.user));
        self.0.exec_batch("DELETE FROM holds WHERE cluster = ? AND account = ? AND pool = ? AND user = ?", keys)?;
        let kept = changes.iter().filter(|row| row.hold.jobs != 0);
        let rows = kept.map(|row| (&row.payer, [stored(row.hold.amount), row.hold.jobs.into(), stored(row.accrued)]));
        self.replace("holds", cluster, rows)
    }

    pub fn peers(&mut self, own: &str, now: UnixTime) -> mysql::Result<Vec<Peer>> {
        let sql = "SELECT name, edition, revision, UNIX_TIMESTAMP() - heard FROM clusters WHERE name <> ?";
        self.0.exec_map(sql, (own,), |(name, edition, revision, age): (String, _, _, i64)| Peer {
            name: name.into(),
            edition,
            revision,
            heard: now - age,
        })
    }

    pub fn totals_after(&mut self, cluster: &str, revision: i64) -> anyhow::Result<Vec<DayTotal>> {
        let sql = "SELECT account, pool, user, CAST(day AS CHAR), charged, refunded, adjusted, runs FROM totals
                   WHERE cluster = ? AND revision > ?";
        let total = |(account, pool, user, day, charged, refunded, adjusted, runs): (_, _, _, String, _, _, _, _)| {
            let [charged, refunded, adjusted] = [charged, refunded, adjusted].map(|stored: i64| Amount(stored.into()));
            let sums = Sums { charged, refunded, adjusted, runs };
            Ok(DayTotal {
                payer: payer(account, pool, user),
                day: day.parse()?,
                origin: cluster.into(),
                sums,
                as_of: None,
            })
        };
        self.0.exec_map(sql, (cluster, revision), total)?.into_iter().collect()
    }

    pub fn holds(&mut self, cluster: &str) -> mysql::Result<Vec<HoldRow>> {
        let sql = "SELECT account, pool, user, held, jobs, accrued FROM holds WHERE cluster = ?";
        self.0.exec_map(sql, (cluster,), |(account, pool, user, held, jobs, accrued): (_, _, _, i64, _, i64)| HoldRow {
            origin: cluster.into(),
            payer: payer(account, pool, user),
            hold: FundsHold { amount: Amount(held.into()), jobs },
            accrued: Amount(accrued.into()),
        })
    }
}
