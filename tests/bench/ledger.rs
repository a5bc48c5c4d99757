//! Import against the sqlite3 shell, and how start-up and `balance` grow with the number of runs.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::measure::{Target, report, seconds};
use crate::support::cluster::{Cluster, Setup};
use crate::support::workspace::Workspace;
use crate::support::{Said, TARIFFS, dated_grant, grant, megabytes_in, policy, sum};

const ROWS: u32 = 1_000_000;
const ROUNDS: usize = 3;
const LEDGER: &str = "ledger/ledger.db";
const COLUMNS: &str =
    "JobID,JobIDRaw,Cluster,Account,User,Partition,QOS,Submit,Start,End,ElapsedRaw,Timelimit,State,AllocTRES,Flags";

/// 250 accounts with a grant in each pool. That of `a0` for GPUs is spent by the runs of [`write_rows`].
fn tariffs() -> String {
    let grants = (1..250).flat_map(|at| {
        ["cpu", "gpu"].map(|pool| dated_grant(&format!("a{at}"), pool, "2025-01-01", "2099-12-31", 1e7))
    });
    policy("timezone = 'Europe/Rome'", &(TARIFFS.to_owned() + &grant("a0", "gpu", 100.0) + &grants.collect::<String>()))
}

pub fn sqlite3(workspace: &Workspace, file: &str, statements: &[&str]) -> String {
    Said::by(
        Command::new("sqlite3")
            .args(["-bail", file])
            .args(statements)
            .env("TZ", "Europe/Rome")
            .current_dir(workspace.path("")),
    )
    .ok()
}

/// A year of 500 users' jobs, each of up to four hours. Three in ten are an array's tasks.
fn write_rows(workspace: &Workspace, file: &str, rows: u32) {
    let time = |seconds: &str| format!("strftime('%Y-%m-%dT%H:%M:%S', {seconds}, 'unixepoch', 'localtime')");
    let (submit, start, end) = (time("start - 60"), time("start"), time("start + length"));
    let select = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {rows}),
         mixed AS (SELECT n, 1000000 + n AS id, n * n % 1000003 * 48271 % 2147483647 AS mix FROM numbers),
         jobs AS (SELECT *, mix % 500 AS user, 1735689600 + n * 31536000 / {rows} AS start, 1 + mix / 500 % 14400 AS length FROM mixed)
         SELECT iif(n % 100 < 30, (id - n % 100) || '_' || (n % 100), id), id, 'test', 'a' || (user / 2), 'u' || user,
             iif(user % 2, 'dcgp', 'booster'), 'normal', {submit}, {start}, {end}, length, '04:00:00', 'COMPLETED',
             printf('billing=8,cpu=%d,mem=64000M,node=1%s', 1 + mix % 31, iif(user % 2, '', ',gres/gpu=1')), 'SchedMain'
         FROM jobs"
    );
    let header = format!(".print {}", COLUMNS.replace(',', "|"));
    sqlite3(workspace, ":memory:", &[&format!(".output {file}"), &header, &select]);
}

/// Into an empty ledger. Gives the seconds and the peak memory in MB.
fn import(workspace: &Workspace, file: &str, rows: u32) -> (f64, f64) {
    let _ = fs::remove_file(workspace.path(LEDGER));
    let mut peak = 0.0;
    let time = seconds(|| {
        let mut child = workspace.command(&format!("import {file}")).stdout(Stdio::null()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            peak = megabytes_in(&status, "VmHWM").unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(5));
        }
        assert!(child.wait().unwrap().success());
    });
    assert_eq!(sqlite3(workspace, LEDGER, &["SELECT sum(runs) FROM totals"]), rows.to_string());
    (time, peak)
}

fn shell_import(workspace: &Workspace, indexes: &str) -> f64 {
    let table = format!("CREATE TABLE runs ({COLUMNS}); {indexes}");
    let time = seconds(|| drop(sqlite3(workspace, "shell.db", &[&table, ".import --skip 1 whole.txt runs"])));
    assert_eq!(sqlite3(workspace, "shell.db", &["SELECT max(rowid) FROM runs"]), ROWS.to_string());
    fs::remove_file(workspace.path("shell.db")).unwrap();
    time
}

/// Leaves the ledger of the whole file.
fn compare_imports(workspace: &Workspace) {
    write_rows(workspace, "half.txt", ROWS / 2);
    write_rows(workspace, "whole.txt", ROWS);
    let key = "CREATE UNIQUE INDEX by_key ON runs (JobIDRaw, Start, Cluster);";
    let (mut keyed, mut indexed, mut memory) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (_, half_peak) = import(workspace, "half.txt", ROWS / 2);
        let (time, peak) = import(workspace, "whole.txt", ROWS);
        indexed
            .push((time, shell_import(workspace, &format!("{key} CREATE INDEX by_account ON runs (Account, End);"))));
        keyed.push((time, shell_import(workspace, key)));
        memory.push((peak, half_peak));
    }
    let work = format!("import of {ROWS} rows, against the sqlite3 shell's into a table");
    report(&format!("{work} with a unique key and an index by account"), "s", &indexed, Target::AtMost(2.0));
    report(&format!("{work} with the key alone"), "s", &keyed, Target::None);
    report("its peak memory, against that for half as many rows", "MB", &memory, Target::AtMost(1.1));
}

/// SQL adds nine copies of each run under other ids, and multiplies the totals as importing those would.
fn multiply(workspace: &Workspace, file: &str) {
    let ask = |sql: &str| sqlite3(workspace, file, &[sql]);
    let columns = ask(
        "SELECT group_concat(iif(name IN ('job', 'label'), 'copy || ', '') || name) FROM pragma_table_info('runs')",
    );
    let of_indexes = |what: &str| {
        ask(&format!(
            "SELECT {what} || ';' FROM sqlite_schema WHERE tbl_name = 'runs' AND type = 'index' AND sql NOT NULL"
        ))
    };
    let copy = |prefix: u32| {
        format!("INSERT INTO runs SELECT {} FROM first.runs;", columns.replace("copy", &prefix.to_string()))
    };
    ask(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA threads = 2; ATTACH '{LEDGER}' AS first; {} {} {}
         UPDATE totals SET charged = charged * 10, runs = runs * 10",
        of_indexes("'DROP INDEX main.' || name"),
        (21..30).map(copy).collect::<String>(),
        of_indexes("sql"),
    ));
    assert_eq!(ask("SELECT count(*) FROM runs"), (10 * ROWS).to_string());
}

fn use_ledger(workspace: &Workspace, file: &str) {
    workspace.write("bursar.toml", tariffs().replace(LEDGER, file));
}

/// The seconds, and what was used in all.
fn balance(workspace: &Workspace, file: &str) -> (f64, f64) {
    use_ledger(workspace, file);
    let mut rows = Vec::new();
    (seconds(|| rows = workspace.bursar("balance --json").rows()), sum(&rows, "used"))
}

/// From starting slurmctld to sbatch's answer for a job that only the books can refuse.
fn start_up(cluster: &Cluster, file: &str, status: i32) -> f64 {
    use_ledger(cluster, file);
    let _ = fs::remove_file(cluster.path("state/bursar.ledger-id"));
    let time = seconds(|| {
        cluster.start_controller();
        let said = cluster.sbatch("--hold -A a0 -p booster -t 1").exits(status);
        assert!(status == 0 || said.err.contains("exhausted"), "{}", said.err);
    });
    cluster.stop_controller("TERM");
    time
}

pub fn run() {
    let cluster = Cluster::prepare(&tariffs(), &Setup { accounts: "a0", ..Setup::default() });
    compare_imports(&cluster);
    fs::copy(cluster.path(LEDGER), cluster.path("large.db")).unwrap();
    multiply(&cluster, "large.db");

    let sizes = format!("with {} runs, against {ROWS} over the same days", 10 * ROWS);
    let balances = [(); 7].map(|()| {
        let [(large, large_use), (small, small_use)] = ["large.db", LEDGER].map(|file| balance(&cluster, file));
        assert_eq!((large_use / small_use).round(), 10.0);
        (large, small)
    });
    report(&format!("`balance` {sizes}"), "s", &balances, Target::AtMost(1.5));

    let rounds = [(); ROUNDS].map(|()| {
        [("large.db", 1), (LEDGER, 1), ("empty.db", 0)].map(|(file, status)| start_up(&cluster, file, status))
    });
    let work = "slurmctld's time to its first verdict";
    report(&format!("{work} {sizes}"), "s", &rounds.map(|[large, small, _]| (large, small)), Target::AtMost(1.5));
    report(
        &format!("{work} with {ROWS} runs, against none"),
        "s",
        &rounds.map(|[_, small, none]| (small, none)),
        Target::None,
    );
}
