use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use super::{LEDGER, bytes, execute, funded, spend};
use crate::support::workspace::Workspace;

/// 100 are spent in `copy.db`, and 130 in the ledger.
fn backed_up() -> Workspace {
    let workspace = Workspace::new(&funded());
    spend(&workspace, 100);
    workspace.bursar("backup copy.db").exits(0).says("Copied 0 runs and 1 correction to copy.db.");
    spend(&workspace, 30);
    workspace
}

fn ledger_folder(workspace: &Workspace) -> Vec<String> {
    let files = fs::read_dir(workspace.path("ledger")).unwrap();
    files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_restore_goes_back_to_the_backup_and_can_itself_be_undone() {
    let workspace = backed_up();
    let copy = bytes(&workspace, "copy.db");
    let report = workspace.bursar("restore copy.db --json").exits(0).json();
    assert_eq!(workspace.figure("a", "used"), 100.0);
    assert_eq!(bytes(&workspace, "copy.db"), copy);
    assert_eq!(ledger_folder(&workspace).len(), 2);

    workspace.bursar(&format!("restore {}", report["kept_as"])).exits(0);
    assert_eq!(workspace.figure("a", "used"), 130.0);
}

#[test]
fn a_dry_run_writes_nothing() {
    let workspace = backed_up();
    let before = bytes(&workspace, LEDGER);
    workspace.bursar("backup other.db --dry-run").exits(0).says("Would copy 0 runs and 2 corrections");
    workspace.bursar("restore copy.db --dry-run").exits(0).says("Would restore").says("adjustments again");
    assert!(!workspace.path("other.db").exists());
    assert_eq!((bytes(&workspace, LEDGER), ledger_folder(&workspace).len()), (before, 1));
}

#[test]
fn a_backup_replaces_an_earlier_one_and_no_other_file() {
    let workspace = backed_up();
    workspace.bursar("backup copy.db").exits(0).says("2 corrections");
    workspace.bursar("backup bursar.toml").exits(1).says("not a backup of this ledger");
    workspace.bursar("backup ledger").exits(1).says("not a backup of this ledger");
    symlink(LEDGER, workspace.path("link.db")).unwrap();
    workspace.bursar("backup link.db").exits(1).says("the ledger itself");
    workspace.bursar("backup nowhere/copy.db").exits(2).says("cannot write nowhere/copy.db");
    assert_eq!(workspace.figure("a", "used"), 130.0);
}

#[test]
fn a_backup_is_as_private_as_the_ledger() {
    let workspace = backed_up();
    fs::set_permissions(workspace.path(LEDGER), Permissions::from_mode(0o640)).unwrap();
    workspace.bursar("backup copy.db").exits(0);
    assert_eq!(fs::metadata(workspace.path("copy.db")).unwrap().mode() & 0o777, 0o640);
}

#[test]
fn a_damaged_ledger_does_not_replace_a_good_backup() {
    let workspace = backed_up();
    let (copy, mut ledger) = (bytes(&workspace, "copy.db"), bytes(&workspace, LEDGER));
    let last_page = ledger.len() - 4096;
    ledger[last_page..].fill(0xff);
    workspace.write(LEDGER, ledger);
    workspace.bursar("backup copy.db").exits(2).says("damaged");
    assert_eq!(bytes(&workspace, "copy.db"), copy);
}

#[test]
fn what_is_not_a_sound_backup_of_this_cluster_is_not_restored() {
    let workspace = backed_up();
    execute(&workspace, LEDGER, "INSERT INTO meta VALUES ('cluster_name', 'here')");
    execute(&workspace, "copy.db", "INSERT INTO meta VALUES ('cluster_name', 'there')");
    let (before, copy) = (bytes(&workspace, LEDGER), bytes(&workspace, "copy.db"));
    workspace.write("cut.db", &copy[..copy.len() / 2]);
    workspace.write("empty.db", "");
    execute(&workspace, "foreign.db", "CREATE TABLE meta (key, value)");
    for file in ["cut.db", "empty.db", "foreign.db", "bursar.toml"] {
        workspace
            .bursar(&format!("restore {file}"))
            .exits(2)
            .says(&format!("cannot restore {file}: it is not a ledger"));
    }
    workspace.bursar("restore none.db").exits(2).says("no such file");
    workspace.bursar("restore copy.db").exits(1).says("a backup of cluster there, and this is here");
    workspace.bursar(&format!("restore {LEDGER}")).exits(1).says("the ledger itself");
    assert_eq!((bytes(&workspace, LEDGER), ledger_folder(&workspace).len()), (before, 1));
}

#[test]
fn a_damaged_or_missing_ledger_is_restored_for_the_owner_of_its_folder() {
    let workspace = backed_up();
    chown(workspace.path("ledger"), Some(61_001), Some(61_001)).unwrap();
    workspace.write(LEDGER, "what a full disk left");
    let report = workspace.bursar("restore copy.db --json").exits(0).json();
    assert_eq!(workspace.read(report["kept_as"].as_str().unwrap()), "what a full disk left");
    assert_eq!((workspace.figure("a", "used"), fs::metadata(workspace.path(LEDGER)).unwrap().uid()), (100.0, 61_001));

    fs::remove_dir_all(workspace.path("ledger")).unwrap();
    workspace.bursar("restore copy.db").exits(0);
    assert_eq!(workspace.figure("a", "used"), 100.0);
}

#[test]
fn restoring_another_ledger_than_the_controllers_names_the_stamp() {
    let workspace = backed_up();
    workspace.write("slurm.conf", "Include more.conf\n");
    workspace.write("more.conf", format!("statesavelocation = \"{}\" # shared\n", workspace.path("state").display()));
    workspace.write("state/bursar.ledger-id", "0123\n");
    workspace.bursar("restore copy.db").exits(0).says("state/bursar.ledger-id");
}

#[test]
fn no_command_touches_a_ledger_from_a_newer_release() {
    let workspace = backed_up();
    execute(&workspace, LEDGER, "PRAGMA user_version = 1000");
    workspace.write(
        "sacct.txt",
        "JobID|Account|Partition|Start|End|AllocTRES\n1|a|dcgp|2026-01-01T00:00:00|2026-01-01T01:00:00|cpu=1\n",
    );
    let before = bytes(&workspace, LEDGER);
    let writers = ["import sacct.txt", "adjust -A a --amount 1 --reason x", "refund 1 --reason x", "restore copy.db"];
    for line in writers.into_iter().chain(["balance", "status", "backup other.db"]) {
        workspace.bursar(line).exits(2).says("format 1000, from a newer release");
    }
    assert_eq!(bytes(&workspace, LEDGER), before);

    fs::rename(workspace.path(LEDGER), workspace.path("newer.db")).unwrap();
    workspace.bursar("restore newer.db").exits(2).says("from a newer release");
    assert!(!workspace.path(LEDGER).exists());
}

#[test]
fn no_entry_is_torn_or_lost_while_backups_and_restores_go_on() {
    const ENTRIES: u64 = 20;
    let (workspace, reader) = (Workspace::new(&funded()), Workspace::new(&funded()));
    spend(&workspace, 1);
    workspace.bursar("backup first.db").exits(0);
    let count = |report: &serde_json::Value, of: &str| report[of]["corrections"].as_u64().unwrap();
    let mut set_aside = 0;
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..ENTRIES).for_each(|_| spend(&workspace, 1)));
        while !writer.is_finished() {
            let copied =
                workspace.bursar(&format!("backup --json {}", reader.path("copy.db").display())).exits(0).json();
            reader.bursar("restore copy.db").exits(0);
            assert_eq!(reader.figure("a", "used"), count(&copied, "backup") as f64);

            let kept = &workspace.bursar("restore --json first.db").exits(0).json()["kept_as"];
            reader.bursar(&format!("restore {kept}")).exits(0);
            set_aside += reader.figure("a", "used") as u64 - 1;
        }
    });
    assert_eq!(set_aside + workspace.figure("a", "used") as u64 - 1, ENTRIES);
}
