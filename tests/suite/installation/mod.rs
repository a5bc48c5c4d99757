//! What an admin does around the plugin. The test of the package, `deb.sh`, is run by `make test-deb`.

mod backup;
mod files;
mod formats;
mod live;
mod recipes;

use crate::support::office::Office;
use crate::support::{TARIFFS, grant, policy};

const LEDGER: &str = "ledger/ledger.db";

fn funded() -> String {
    policy("", &(TARIFFS.to_owned() + &grant("a", "cpu", 1000.0)))
}

fn spend(office: &Office, amount: u32) {
    office.bursar(&format!("adjust -A a --amount {amount} --reason spent")).exits(0);
}

fn execute(office: &Office, file: &str, sql: &str) {
    rusqlite::Connection::open(office.path(file)).unwrap().execute_batch(sql).unwrap();
}

fn bytes(office: &Office, file: &str) -> Vec<u8> {
    std::fs::read(office.path(file)).unwrap()
}
