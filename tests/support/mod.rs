//! What the tests, the demo and the benchmarks share: a private Slurm, and the command run as a user would.

// Each of those programs uses only a part of this module.
#![allow(dead_code)]

pub mod built;
pub mod cluster;
pub mod sandbox;
pub mod stub;
pub mod workspace;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

#[allow(unused_imports)]
pub use built::{command_path, library_path};

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_else(|| panic!("a quote is open in: {line}"))
}

/// What a program printed.
#[derive(Clone, Debug)]
pub struct Said {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Said {
    pub fn by(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).out.trim_end().into()
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(self.out.contains(part) || self.err.contains(part), "expected `{part}` in:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error} in:\n{}{}", self.out, self.err))
    }

    #[track_caller]
    pub fn rows(self) -> Vec<Value> {
        self.exits(0).json().as_array().expect("a list").clone()
    }
}

#[track_caller]
pub fn number(row: &Value, field: &str) -> f64 {
    row[field].as_f64().unwrap_or_else(|| panic!("no number `{field}` in {row}"))
}

pub fn sum(rows: &[Value], field: &str) -> f64 {
    rows.iter().map(|row| number(row, field)).sum()
}

#[track_caller]
pub fn assert_near(got: f64, expected: f64) {
    assert!((got - expected).abs() <= 1e-5, "got {got}, expected {expected}");
}

/// One of the sizes in the text of /proc/PID/status.
pub fn megabytes_in(status: &str, field: &str) -> Option<f64> {
    let kilobytes: f64 = status.split_once(&format!("{field}:"))?.1.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes / 1024.0)
}

/// Waits until `attempt` succeeds. The bound only catches a hang.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if started.elapsed() > Duration::from_secs(60) => panic!("gave up waiting: {last}"),
            Err(_) => {
                std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(50), Duration::from_millis(500)))
            }
        }
    }
}

#[track_caller]
pub fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| if holds() { Ok(()) } else { Err(what.into()) });
}

/// Waits until `read` gives `expected`.
#[track_caller]
pub fn settles_at<T: PartialEq<U> + std::fmt::Debug, U: std::fmt::Debug>(expected: U, mut read: impl FnMut() -> T) {
    eventually(|| {
        Some(read())
            .filter(|got| *got != expected)
            .map_or(Ok(()), |got| Err(format!("got {got:?}, expected {expected:?}")))
    });
}

/// A `[[grant]]` that is live whenever a test runs.
pub fn grant(account: &str, pool: &str, budget: f64) -> String {
    dated_grant(account, pool, "2020-01-01", "2099-12-31", budget)
}

pub fn dated_grant(account: &str, pool: &str, start: &str, end: &str, budget: f64) -> String {
    format!("[[grant]]\naccount = '{account}'\npool = '{pool}'\nstart = {start}\nend = {end}\nbudget = {budget}\n")
}

/// Tariffs for [`cluster::NODES`].
pub const TARIFFS: &str = r#"
[partition.booster]
pool = "gpu"
node = { cpus = 32, gpus = 4, memory = "512000M" }
[partition.dcgp]
pool = "cpu"
node = { cpus = 112, memory = "512000M" }
[partition.serial]
free = true
"#;

/// A whole policy, whose ledger stands beside it. Top-level keys go in `settings`.
pub fn policy(settings: &str, tables: &str) -> String {
    let zone = if settings.contains("timezone") { "" } else { "timezone = 'UTC'\n" };
    format!("version = 1\n{zone}ledger.path = 'ledger/ledger.db'\n{settings}\n{tables}")
}
