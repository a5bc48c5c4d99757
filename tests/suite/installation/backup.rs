use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use super::{LEDGER, bytes, execute, funded, spend};
use crate::support::office::Office;

/// 100 are spent in `copy.db`, and 130 in the ledger.
fn backed_up() -> Office {
    let office = Office::new(&funded());
    spend(&office, 100);
    office.bursar("backup copy.db").exits(0).says("Copied 0 runs and 1 correction to copy.db.");
    spend(&office, 30);
    office
}

fn ledger_folder(office: &Office) -> Vec<String> {
    let files = fs::read_dir(office.path("ledger")).unwrap();
    files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_restore_goes_back_to_the_backup_and_can_itself_be_undone() {
    let office = backed_up();
    let copy = bytes(&office, "copy.db");
    let report = office.bursar("restore copy.db --json").exits(0).json();
    assert_eq!(office.figure("a", "used"), 100.0);
    assert_eq!(bytes(&office, "copy.db"), copy);
    assert_eq!(ledger_folder(&office).len(), 2);

    office.bursar(&format!("restore {}", report["kept_as"])).exits(0);
    assert_eq!(office.figure("a", "used"), 130.0);
}

#[test]
fn a_dry_run_writes_nothing() {
    let office = backed_up();
    let before = bytes(&office, LEDGER);
    office.bursar("backup other.db --dry-run").exits(0).says("Would copy 0 runs and 2 corrections");
    office.bursar("restore copy.db --dry-run").exits(0).says("Would restore").says("adjustments again");
    assert!(!office.path("other.db").exists());
    assert_eq!((bytes(&office, LEDGER), ledger_folder(&office).len()), (before, 1));
}

#[test]
fn a_backup_replaces_an_earlier_one_and_no_other_file() {
    let office = backed_up();
    office.bursar("backup copy.db").exits(0).says("2 corrections");
    office.bursar("backup bursar.toml").exits(1).says("not a backup of this ledger");
    office.bursar("backup ledger").exits(1).says("not a backup of this ledger");
    symlink(LEDGER, office.path("link.db")).unwrap();
    office.bursar("backup link.db").exits(1).says("the ledger itself");
    office.bursar("backup nowhere/copy.db").exits(2).says("cannot write nowhere/copy.db");
    assert_eq!(office.figure("a", "used"), 130.0);
}

#[test]
fn a_backup_is_as_private_as_the_ledger() {
    let office = backed_up();
    fs::set_permissions(office.path(LEDGER), Permissions::from_mode(0o640)).unwrap();
    office.bursar("backup copy.db").exits(0);
    assert_eq!(fs::metadata(office.path("copy.db")).unwrap().mode() & 0o777, 0o640);
}

#[test]
fn a_damaged_ledger_does_not_replace_a_good_backup() {
    let office = backed_up();
    let (copy, mut ledger) = (bytes(&office, "copy.db"), bytes(&office, LEDGER));
    let last_page = ledger.len() - 4096;
    ledger[last_page..].fill(0xff);
    office.write(LEDGER, ledger);
    office.bursar("backup copy.db").exits(2).says("damaged");
    assert_eq!(bytes(&office, "copy.db"), copy);
}

#[test]
fn what_is_not_a_sound_backup_of_this_cluster_is_not_restored() {
    let office = backed_up();
    execute(&office, LEDGER, "INSERT INTO meta VALUES ('cluster_name', 'here')");
    execute(&office, "copy.db", "INSERT INTO meta VALUES ('cluster_name', 'there')");
    let (before, copy) = (bytes(&office, LEDGER), bytes(&office, "copy.db"));
    office.write("cut.db", &copy[..copy.len() / 2]);
    office.write("empty.db", "");
    execute(&office, "foreign.db", "CREATE TABLE meta (key, value)");
    for file in ["cut.db", "empty.db", "foreign.db", "bursar.toml"] {
        office.bursar(&format!("restore {file}")).exits(2).says(&format!("cannot restore {file}: it is not a ledger"));
    }
    office.bursar("restore none.db").exits(2).says("no such file");
    office.bursar("restore copy.db").exits(1).says("a backup of cluster there, and this is here");
    office.bursar(&format!("restore {LEDGER}")).exits(1).says("the ledger itself");
    assert_eq!((bytes(&office, LEDGER), ledger_folder(&office).len()), (before, 1));
}

#[test]
fn a_damaged_or_missing_ledger_is_restored_for_the_owner_of_its_folder() {
    let office = backed_up();
    chown(office.path("ledger"), Some(61_001), Some(61_001)).unwrap();
    office.write(LEDGER, "what a full disk left");
    let report = office.bursar("restore copy.db --json").exits(0).json();
    assert_eq!(office.read(report["kept_as"].as_str().unwrap()), "what a full disk left");
    assert_eq!((office.figure("a", "used"), fs::metadata(office.path(LEDGER)).unwrap().uid()), (100.0, 61_001));

    fs::remove_dir_all(office.path("ledger")).unwrap();
    office.bursar("restore copy.db").exits(0);
    assert_eq!(office.figure("a", "used"), 100.0);
}

#[test]
fn restoring_another_ledger_than_the_controllers_names_the_stamp() {
    let office = backed_up();
    office.write("slurm.conf", "Include more.conf\n");
    office.write("more.conf", format!("statesavelocation = \"{}\" # shared\n", office.path("state").display()));
    office.write("state/bursar.ledger-id", "0123\n");
    office.bursar("restore copy.db").exits(0).says("state/bursar.ledger-id");
}

#[test]
fn no_command_touches_a_ledger_from_a_newer_release() {
    let office = backed_up();
    execute(&office, LEDGER, "PRAGMA user_version = 1000");
    office.write(
        "sacct.txt",
        "JobID|Account|Partition|Start|End|AllocTRES\n1|a|dcgp|2026-01-01T00:00:00|2026-01-01T01:00:00|cpu=1\n",
    );
    let before = bytes(&office, LEDGER);
    let writers = ["import sacct.txt", "adjust -A a --amount 1 --reason x", "refund 1 --reason x", "restore copy.db"];
    for line in writers.into_iter().chain(["balance", "status", "backup other.db"]) {
        office.bursar(line).exits(2).says("format 1000, from a newer release");
    }
    assert_eq!(bytes(&office, LEDGER), before);

    fs::rename(office.path(LEDGER), office.path("newer.db")).unwrap();
    office.bursar("restore newer.db").exits(2).says("from a newer release");
    assert!(!office.path(LEDGER).exists());
}

#[test]
fn no_entry_is_torn_or_lost_while_backups_and_restores_go_on() {
    const ENTRIES: u64 = 20;
    let (office, reader) = (Office::new(&funded()), Office::new(&funded()));
    spend(&office, 1);
    office.bursar("backup first.db").exits(0);
    let count = |report: &serde_json::Value, of: &str| report[of]["corrections"].as_u64().unwrap();
    let mut set_aside = 0;
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..ENTRIES).for_each(|_| spend(&office, 1)));
        while !writer.is_finished() {
            let copied = office.bursar(&format!("backup --json {}", reader.path("copy.db").display())).exits(0).json();
            reader.bursar("restore copy.db").exits(0);
            assert_eq!(reader.figure("a", "used"), count(&copied, "backup") as f64);

            let kept = &office.bursar("restore --json first.db").exits(0).json()["kept_as"];
            reader.bursar(&format!("restore {kept}")).exits(0);
            set_aside += reader.figure("a", "used") as u64 - 1;
        }
    });
    assert_eq!(set_aside + office.figure("a", "used") as u64 - 1, ENTRIES);
}
