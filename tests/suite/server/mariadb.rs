//! Sharing through a MariaDB that goes silent, or that is set up in its own way.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use super::certificates::{AS_SERVER, make_certificate};
use super::running::{Running, SERVER_TABLE};
use super::sharing::{Database, spend};
use crate::support::workspace::Workspace;
use crate::support::{command_path, eventually, settles_at, wait_for};

/// It passes connections on to MariaDB. When told to, it swallows the `COMMIT` of a write, and leaves MariaDB's end open.
#[derive(Default)]
struct Proxy {
    is_to_go_silent: AtomicBool,
    is_silent: AtomicBool,
}

impl Proxy {
    fn start(own: PathBuf, mariadb: PathBuf) -> Arc<Self> {
        let (listener, proxy) = (UnixListener::bind(own).unwrap(), Arc::new(Self::default()));
        let shared = proxy.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (proxy, server) = (shared.clone(), UnixStream::connect(&mariadb).unwrap());
                thread::spawn(move || proxy.forward(&client, &server));
            }
        });
        proxy
    }

    fn forward(&self, mut client: &UnixStream, mut server: &UnixStream) {
        let (mut answers, mut asker) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        thread::spawn(move || std::io::copy(&mut answers, &mut asker));
        let (mut buffer, mut is_writing) = ([0; 1 << 16], false);
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let sent = String::from_utf8_lossy(&buffer[..length]);
            if sent.contains("ISOLATION LEVEL") {
                is_writing = sent.contains("READ COMMITTED");
            }
            if is_writing && sent.ends_with("COMMIT") && self.is_to_go_silent.load(SeqCst) {
                return self.is_silent.store(true, SeqCst);
            }
            let _ = server.write_all(&buffer[..length]);
        }
    }
}

#[test]
fn a_lock_in_mariadb_stops_no_copying_and_that_of_a_silent_server_lapses() {
    let database = Database::start();
    let direct = |name: &str| database.policy(&format!("name = '{name}'")) + SERVER_TABLE;
    let (east, west) = (Workspace::new(&direct("east").replace("db.socket", "proxy")), Workspace::new(&direct("west")));
    let proxy = Proxy::start(database.folder.path("proxy"), database.folder.path("db.socket"));
    let available = |site: &Workspace| site.figure("a", "available");
    spend(&east, 50);
    spend(&west, 10);
    let (primary, west_server) = (Running::start(&east), Running::start(&west));
    settles_at((940.0, 940.0), || (available(&east), available(&west)));

    proxy.is_to_go_silent.store(true, SeqCst);
    wait_for("the lost commit", || proxy.is_silent.load(SeqCst));
    drop(primary);
    east.write("bursar.toml", direct("east"));
    let _backup = Running::start(&east);
    spend(&east, 200);
    spend(&west, 300);
    settles_at((440.0, 440.0), || (available(&east), available(&west)));

    // An admin's lock does not lapse.
    let lock = "BEGIN; SELECT 1 FROM bursar.clusters WHERE name = 'east' FOR UPDATE; DO SLEEP(600)";
    database.sandbox.spawn("admin", &format!("mariadb --no-defaults --socket=db.socket -e \"{lock}\""));
    let sleeper = || database.sql("SELECT id FROM information_schema.processlist WHERE info LIKE 'DO SLEEP%'");
    wait_for("the admin's lock", || !sleeper().is_empty());
    spend(&east, 1);
    spend(&west, 40);
    settles_at((399.0, 400.0), || (available(&east), available(&west)));
    database.sql(&format!("KILL {}", sleeper()));
    settles_at(399.0, || available(&west));

    // MariaDB's client panics at a name that is not UTF-8.
    database.sql("INSERT INTO bursar.clusters VALUES (x'ff', 'id', 0, 'id 1', 0, 1)");
    wait_for("the alarm", || west_server.scrape().text.contains("bursar_sharing_up 0"));
    assert!(west.read("serve.log").contains("are not being copied: a panic"));
    database.sql("DELETE FROM bursar.clusters WHERE ledger = 'id'");
    spend(&east, 9);
    settles_at(390.0, || available(&west));
    wait_for("the alarm's end", || west_server.scrape().text.contains("bursar_sharing_up 1"));
}

#[test]
fn each_way_to_set_up_mariadb_works_or_is_told_what_to_change() {
    let folder = Workspace::new("");
    make_certificate(&folder, "db", AS_SERVER);
    let options =
        "--log-bin --binlog-format=STATEMENT --ssl-cert=../db.pem --ssl-key=../db.key --require-secure-transport=ON";
    let database = Database::start_in(folder, options);
    database
        .sql("INSTALL SONAME 'auth_ed25519'; ALTER USER bursar IDENTIFIED VIA ed25519 USING PASSWORD('open sesame')");
    database.sql("CREATE USER ''@localhost");
    let socket = format!("socket = {:?}", database.folder.path("db.socket"));
    let policy = |keys: &str| {
        database.policy(&format!("name = 'east'\n{keys}")).replace(&socket, "host = '127.0.0.1'") + SERVER_TABLE
    };
    let ca_file = format!("ca_file = {:?}", database.folder.path("db.pem"));
    let site = Workspace::new(&policy(&ca_file));
    site.bursar("check").says("`ca_file` needs `tls = true`");
    site.write("bursar.toml", policy(""));
    spend(&site, 5);
    for name in ["token", "secret"] {
        site.write(name, "word");
    }
    database.sandbox.spawn("serve", &format!("{:?} serve --policy {:?}", command_path(), site.path("bursar.toml")));
    let await_advice = |advice: &str| {
        eventually(|| Some(database.folder.read("serve.out")).filter(|log| !log.contains(advice)).map_or(Ok(()), Err))
    };
    let is_up = || {
        let metrics = database.sandbox.run("root", "curl -sf -H 'Authorization: Bearer word' 127.0.0.1:6880/metrics");
        metrics.ok().contains("bursar_sharing_up 1")
    };

    await_advice("set [sharing] tls = true");
    site.write("bursar.toml", policy("tls = true"));
    await_advice("as `ca_file` in [sharing]");
    database.folder.write("serve.out", "");
    site.write("bursar.toml", policy(&format!("tls = true\n{ca_file}")));
    await_advice("that anonymous user is taken in place of yours");
    database.sql("DROP USER ''@localhost");
    await_advice("set binlog_format = MIXED");
    await_advice("the other clusters' figures are being copied again");
    assert!(!is_up());
    database.sql("SET GLOBAL binlog_format = MIXED");
    wait_for("sharing", is_up);
    // Amounts are stored in unit-milliseconds.
    assert_eq!(database.sql("SELECT SUM(adjusted) / 3600000 = 5 FROM bursar.totals"), "1");
}
