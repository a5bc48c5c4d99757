//! One grant on several clusters, through a MariaDB of the test's own.

use std::time::Instant;

use super::running::Running;
use super::{day, history};
use crate::support::cluster::{Cluster, Setup};
use crate::support::sandbox::Sandbox;
use crate::support::workspace::Workspace;
use crate::support::{TARIFFS, assert_near, command_path, eventually, grant, number, policy, settles_at, wait_for};

pub struct Database {
    pub sandbox: Sandbox,
    pub folder: Workspace,
    options: &'static str,
}

impl Database {
    pub fn start() -> Self {
        Self::start_in(Workspace::new(""), "")
    }

    /// `options` are mariadbd's. A path in them starts from the folder `db`.
    pub fn start_in(folder: Workspace, options: &'static str) -> Self {
        let database = Self { sandbox: Sandbox::new(&folder.path("")), folder, options };
        database.sandbox.run("root", &format!("mariadb-install-db {} --skip-test-db", database.storage())).ok();
        database.resume();
        database.sql("CREATE DATABASE bursar; CREATE USER bursar IDENTIFIED BY 'open sesame'; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON bursar.* TO bursar");
        database.folder.write("password", "open sesame\n");
        database
    }

    fn storage(&self) -> String {
        let here = self.folder.path("").display().to_string();
        format!(
            "--no-defaults --datadir={here}db --tmpdir={here} --user=root --innodb-flush-method=nosync --innodb-log-file-size=8M"
        )
    }

    fn resume(&self) {
        let here = self.folder.path("").display().to_string();
        let line = format!(
            "mariadbd {} --bind-address=127.0.0.1 --socket={here}db.socket --pid-file={here}db.pid --debug-no-sync {}",
            self.storage(),
            self.options
        );
        self.sandbox.spawn("mariadb", &line);
        wait_for("MariaDB", || self.folder.path("db.socket").exists());
    }

    fn stop(&self) {
        self.sql("SHUTDOWN");
        wait_for("MariaDB's end", || !self.folder.path("db.pid").exists());
    }

    pub fn sql(&self, statements: &str) -> String {
        self.sandbox.run("root", &format!("mariadb --no-defaults --socket=db.socket -N -e \"{statements}\"")).ok()
    }

    /// Account a has 1000 core-hours on all clusters together.
    pub fn policy(&self, sharing: &str) -> String {
        let (socket, password) = (self.folder.path("db.socket"), self.folder.path("password"));
        let table = format!("[sharing]\nsocket = {socket:?}\npassword_file = {password:?}\n{sharing}\n");
        policy("", &format!("{table}{TARIFFS}{}", grant("a", "cpu", 1000.0)))
    }
}

pub fn spend(workspace: &Workspace, amount: u32) {
    workspace.bursar(&format!("adjust -A a --pool cpu --amount {amount} --reason 'use of {amount}'")).exits(0);
}

/// Returns saldo's columns for local use and for total use.
fn consumed(workspace: &Workspace) -> (f64, f64) {
    let row = &workspace.bursar("saldo -b --json").rows()[0];
    (number(row, "local_consumed"), number(row, "consumed"))
}

fn is_stale(workspace: &Workspace) -> bool {
    workspace.bursar("balance").exits(0).err.contains("stale")
}

/// Waits until a job of 100 cores for `hours` is accepted, or refused for funds.
fn await_verdict(cluster: &Cluster, hours: u32, is_accepted: bool) {
    let started = Instant::now();
    eventually(|| {
        let said = cluster.sbatch(&format!("--test-only -A a -n100 -t {hours}:00:00"));
        if said.err.contains("cannot afford") != is_accepted { Ok(()) } else { Err(said.err) }
    });
    println!("the verdict followed after {:.1?}", started.elapsed());
}

#[test]
fn two_controllers_share_a_grant_and_agree_after_the_database_was_down() {
    let database = Database::start();
    let start = |name: &str| {
        let cluster = Cluster::start_with(
            &database.policy(&format!("name = '{name}'")),
            &Setup { accounts: "a", ..Setup::default() },
        );
        cluster.await_ledger();
        cluster.sandbox.spawn("serve", "bursar serve");
        cluster
    };
    let (east, west) = std::thread::scope(|scope| {
        let east = scope.spawn(|| start("east"));
        let west = start("west");
        (east.join().unwrap(), west)
    });
    wait_for("word of each other", || !is_stale(&east) && !is_stale(&west));
    await_verdict(&west, 5, true);

    // The other cluster sees what is held for the queued job, then for the running job, and then what the job cost.
    let job = east.submit("-A a -n100 -t 6:00:00 --hold");
    await_verdict(&west, 5, false);
    west.sbatch("-A a -n100 -t 5:00:00").exits(1).says("400 are available");
    east.root(&format!("scontrol release {job}"));
    wait_for("some use", || east.figure("a", "used") > 0.05);
    assert_near(west.figure("a", "available"), 400.0);
    east.root(&format!("scancel {job}"));
    await_verdict(&west, 9, true);
    let charge = eventually(|| east.statement("a").first().map(|row| number(row, "amount")).ok_or("no charge".into()));
    settles_at((0.0, charge), || consumed(&west));

    spend(&west, 300);
    await_verdict(&east, 7, false);
    assert_eq!(east.balance("")["site_factor"], 0);

    database.stop();
    wait_for("the note", || is_stale(&east) && is_stale(&west));
    west.bursar("saldo -b").says("the figures of cluster east are stale");
    spend(&east, 200);
    spend(&west, 100);
    await_verdict(&east, 5, false);
    await_verdict(&west, 5, true);

    database.resume();
    await_verdict(&west, 4, false);
    wait_for("fresh figures", || !is_stale(&east) && !is_stale(&west));
    for (cluster, local) in [(&east, 200.0 + charge), (&west, 400.0)] {
        wait_for("the sum", || (consumed(cluster).1 - 600.0 - charge).abs() < 1e-6);
        assert_near(consumed(cluster).0, local);
        assert_eq!(cluster.figure("a", "held"), 0.0);
    }
}

#[test]
fn nothing_is_counted_twice_or_lost_through_restores_renames_and_mix_ups() {
    let database = Database::start();
    let [east, west, twin] =
        ["east", "west", "east"].map(|name| Workspace::new(&database.policy(&format!("name = '{name}'"))));
    // There are more rows than one SQL statement takes, and each costs 1.
    let users: Vec<String> = (0..600).map(|number| format!("u'{number}")).collect();
    east.import(&history(users.iter().map(|user| ("a", user.as_str(), day(-1), 1)))).exits(0);
    east.bursar("backup before.db").exits(0);
    spend(&east, 30);
    spend(&west, 5);
    west.bursar("balance").says("no other cluster has been heard from");
    let _server = Running::start(&east);
    // The other cluster runs beside MariaDB, and reaches it by TCP.
    let socket = format!("socket = {:?}", database.folder.path("db.socket"));
    let by_host = |sharing| west.write("bursar.toml", database.policy(sharing).replace(&socket, "host = '127.0.0.1'"));
    by_host("name = 'west'");
    database.sandbox.spawn("west", &format!("{:?} serve --policy {:?}", command_path(), west.path("bursar.toml")));
    settles_at((5.0, 635.0), || consumed(&west));

    east.bursar("restore before.db").exits(0);
    settles_at((5.0, 605.0), || consumed(&west));
    settles_at((600.0, 605.0), || consumed(&east));

    spend(&twin, 77);
    let server = Running::start(&twin);
    wait_for("the twin's refusal", || twin.read("serve.log").contains("another ledger is shared as cluster east"));
    drop(server);
    east.write("bursar.toml", database.policy("name = 'north'"));
    wait_for("the new name's refusal", || east.read("serve.log").contains("is shared as cluster east"));
    assert_eq!(consumed(&west), (5.0, 605.0));

    database.sql("DROP DATABASE bursar; CREATE DATABASE bursar");
    spend(&east, 2);
    settles_at((5.0, 607.0), || consumed(&west));
    settles_at((602.0, 607.0), || consumed(&east));

    east.write("bursar.toml", east.read("bursar.toml") + "[[discount]]\nfactor = 0.5\n");
    east.bursar("reprice --from 2020-01-01 --to now --reason half").exits(0).says("run this on each other cluster");
    settles_at((5.0, 307.0), || consumed(&west));

    database.sql("INSERT INTO bursar.clusters VALUES ('gone', 'id', 0, 'id 1', 0, 1); INSERT INTO bursar.holds VALUES ('gone', 'a', 'cpu', 'ann', 36000000, 1, 0)");
    settles_at(10.0, || west.figure("a", "held"));
    west.bursar("balance").says("cluster gone are stale");
    by_host("name = 'west'\nretired = ['gone']");
    wait_for("the end of its holds", || west.figure("a", "held") == 0.0 && !is_stale(&west));
}
