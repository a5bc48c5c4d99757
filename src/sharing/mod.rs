//! Lets several clusters spend one grant. This ledger's totals, decisions and held funds are written to MariaDB, and those of the
//! other clusters are read from it.

mod advice;
mod database;
mod hold_changes;
mod naming;
mod publish;
mod subscribe;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};

use crate::ledger::{self, LOCK_TIMEOUT, Ledger};
use crate::policy::Policy;
use crate::policy::services::SharingTable;
use crate::reports::Records;
use database::Database;

const INTERVAL: Duration = Duration::from_secs(2);

/// Publishes this cluster's figures until the process ends.
pub fn keep_publishing(policy_in_force: impl Fn() -> Arc<Policy>, has_failed: &AtomicBool) {
    let mut connection = Connection::default();
    repeat("this cluster's figures", "published", || {
        let policy = &policy_in_force();
        let Some(settings) = &policy.services.sharing else { return Ok(()) };
        let result = open_ledger(policy).and_then(|ledger| {
            connection
                .run(settings, |database| publish::publish(Records { policy, ledger: &ledger }, settings, database))
        });
        has_failed.store(result.is_err(), Ordering::Relaxed);
        result
    })
}

/// Copies the other clusters' figures until the process ends. It has its own connection, and takes no lock there, so
/// it never waits for publishing.
pub fn keep_copying(policy_in_force: impl Fn() -> Arc<Policy>) {
    let mut connection = Connection::default();
    repeat("the other clusters' figures", "copied", || {
        let policy = &policy_in_force();
        let Some(settings) = &policy.services.sharing else {
            let Ok(ledger) = &open_ledger(policy) else { return Ok(()) };
            return Ok(subscribe::drop_copied_holds(Records { policy, ledger })?);
        };
        let records = Records { policy, ledger: &open_ledger(policy)? };
        let result = connection.run(settings, |database| subscribe::copy(records, settings, database.reading()?));
        if result.as_ref().is_err_and(|error| !error.is::<ledger::Error>()) {
            record_cut_off(records)?;
        }
        result
    })
}

/// An error is logged once, and not in each round.
fn repeat(figures: &str, done: &str, mut round: impl FnMut() -> anyhow::Result<()>) {
    let mut last_error = None;
    loop {
        let latest = round().err().map(|error| advice::explained(&error));
        match &latest {
            Some(cause) if latest != last_error => stderr_line!("bursar: {figures} are not being {done}: {cause}"),
            None if last_error.is_some() => stderr_line!("bursar: {figures} are being {done} again"),
            _ => {}
        }
        last_error = latest;
        thread::sleep(INTERVAL);
    }
}

fn open_ledger(policy: &Policy) -> anyhow::Result<Ledger> {
    Ledger::open(&policy.ledger, LOCK_TIMEOUT).context("the ledger cannot be used")
}

/// A connection is kept with the settings that it was made with, so that a change of them is noticed.
#[derive(Default)]
struct Connection(Option<(SharingTable, Database)>);

impl Connection {
    /// The connection is kept only if there was no error. A panic counts as an error, because MariaDB's client panics at
    /// some answers, such as a value of an unexpected type.
    fn run(
        &mut self,
        settings: &SharingTable,
        work: impl FnOnce(&mut Database) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let attempt = || {
            let mut database = match self.0.take().filter(|(made_by, _)| made_by == settings) {
                Some((_, database)) => database,
                None => Database::connect(settings).context("cannot connect to MariaDB")?,
            };
            work(&mut database)?;
            self.0 = Some((settings.clone(), database));
            Ok(())
        };
        catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|_| Err(anyhow!("a panic, which is logged above")))
    }
}

fn record_cut_off(Records { policy, ledger }: Records<'_>) -> ledger::Result<()> {
    if ledger.peers()?.is_cut_off {
        return Ok(());
    }
    let writer = ledger.write(&policy.calendar)?;
    writer.set_cut_off(true)?;
    writer.commit()
}
