//! The shim and the library as two files: copies, mismatches, and a rebuild for another Slurm.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::funded;
use crate::support::built::{plugins_folder, slurm_tree};
use crate::support::cluster::{Cluster, LINKS, Setup};
use crate::support::stub::Stub;
use crate::support::workspace::Workspace;
use crate::support::{Said, assert_near, command_path, repository, words};

/// It may cost 100 CPUs x 20 hours = 2000, and the grant has 1000.
const TOO_DEAR: &str = "-A a -p dcgp -n100 -t 1200";

fn run(folder: &Path, line: &str) -> Said {
    let words = words(line);
    Said::by(Command::new(&words[0]).args(&words[1..]).current_dir(folder).env_remove("MAKEFLAGS"))
}

fn edit(file: PathBuf, old: &str, new: &str) {
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.contains(old), "{} lacks {old}", file.display());
    fs::remove_file(&file).unwrap();
    fs::write(file, text.replacen(old, new, 1)).unwrap();
}

fn copy_plugins(to: &Path, options: &str) {
    run(Path::new("/"), &format!("cp -R {options} '{}/.' '{}'", plugins_folder().display(), to.display())).exits(0);
}

/// Copies what `make` reads into the folder `checkout`.
fn copy_checkout(workspace: &Workspace) -> PathBuf {
    let checkout = workspace.path("checkout");
    fs::create_dir_all(checkout.join("tests/fuzz")).unwrap();
    let parts =
        "Makefile askama.toml Cargo.toml Cargo.lock .cargo build.rs include src scripts packaging tests/fuzz/fuzz.mk";
    run(&repository(""), &format!("cp -R --parents {parts} '{}'", checkout.display())).exits(0);
    checkout
}

/// Makes a tree that differs from the one under test only in its last number, which is 99.
fn tree_of_another_release(workspace: &Workspace) -> PathBuf {
    let tree = workspace.path("other-slurm");
    fs::create_dir_all(tree.join("slurm")).unwrap();
    symlink(slurm_tree().join("src"), tree.join("src")).unwrap();
    run(slurm_tree(), &format!("sh -c 'cp --parents config.h slurm/*.h \"$0\"' '{}'", tree.display())).exits(0);
    run(&tree, r"sed -i -E '/define SLURM_VERSION_NUMBER/s/(0x....)../\163/' config.h slurm/slurm_version.h").exits(0);
    run(&tree, r"sed -i -E '/define SLURM_VERSION_STRING/s/([0-9]+\.[0-9]+\.)[0-9]+/\199/' config.h").exits(0);
    tree
}

fn doctor(workspace: &Workspace) -> Said {
    workspace.write("slurm.conf", format!("PluginDir={}\n", workspace.path("plugins").display()));
    Said::by(workspace.command("doctor").env("PATH", workspace.path("bin")))
}

#[test]
fn in_the_stub_a_copy_of_the_plugins_folder_keeps_one_set_of_books_with_links_followed_or_not() {
    for links in ["--dereference", "--no-dereference"] {
        let mut stub = Stub::prepare(&funded());
        fs::remove_file(stub.path("plugins")).unwrap();
        copy_plugins(&stub.path("plugins"), links);
        assert_eq!(stub.path("plugins").join(LINKS[0]).is_symlink(), links == "--no-dereference");
        stub.boot();
        assert!(stub.refusal(TOO_DEAR).contains("cannot afford"));

        // The job is purged before any scan sees it run, so only the jobcomp role can have charged it.
        let job = stub.submit("-A a -p dcgp -n10 -t 120");
        stub.ask(&format!("start {job}"));
        stub.set_clock(stub.now + 3600);
        stub.ask(&format!("end {job}"));
        stub.ask("purge");
        stub.tick(1);
        assert_near(stub.figure("a", "used"), 10.0);
        assert!(!stub.log().contains("error"), "{}", stub.log());
        assert!(!doctor(&stub).out.contains("check no job"));
    }
}

/// Compiles the shim from an edited checkout, as if it had been built for a library of that checkout.
fn stub_with_edited_shim(change: impl Fn(&Path)) -> Stub {
    let stub = Stub::prepare(&funded());
    let checkout = copy_checkout(&stub);
    change(&checkout);
    fs::remove_file(stub.path("plugins")).unwrap();
    stub.write("id.c", format!("char id[] = \"{}\";", run(&checkout, "scripts/build-id").ok()));
    fs::create_dir(stub.path("plugins")).unwrap();
    run(&stub.path(""), "cc -shared -fPIC id.c -o plugins/libbursar.so").exits(0);
    run(&checkout, &format!("env CFLAGS=-O0 scripts/build-shim '{}' ../plugins", slurm_tree().display())).exits(0);
    fs::copy(plugins_folder().join("libbursar.so"), stub.path("plugins/libbursar.so")).unwrap();
    stub
}

/// The controller starts, calls every hook, and logs one error.
fn assert_idle(stub: &mut Stub, cause: &str) {
    stub.boot_without_bookkeeper();
    let job = stub.submit(TOO_DEAR);
    for event in ["update user1 # TimeLimit=1300", "cycle", "start #", "end #"] {
        assert_eq!(stub.ask(&event.replace('#', &job.to_string())).error, 0, "{event}");
    }
    assert_eq!(stub.stop(), Some(0));
    let log = stub.log();
    assert_eq!(log.lines().count(), 1, "{log}");
    assert!(log.starts_with("error") && log.contains(cause) && log.contains("checks and charges no job"), "{log}");
}

#[test]
fn in_the_stub_a_shim_with_another_layout_or_version_is_reported_and_never_called() {
    let changes: [fn(&Path); 2] = [
        // If the hook called this shim, it would overwrite the stack.
        |checkout| {
            edit(
                checkout.join("include/bursar/request.h"),
                "struct bursar_request {",
                "struct bursar_request { char more[8192];",
            )
        },
        |checkout| edit(checkout.join("Cargo.toml"), "\nversion = \"", "\nversion = \"9"),
    ];
    let ours = run(&repository(""), "scripts/build-id").ok();
    for change in changes {
        let mut stub = stub_with_edited_shim(change);
        let theirs = run(&stub.path("checkout"), "scripts/build-id").ok();
        assert_idle(&mut stub, &format!("the shim is from bursar {theirs} and libbursar.so is from bursar {ours}"));
        doctor(&stub).exits(1).says(&format!("is from bursar {theirs}")).says("bursar-shim rebuild");
        run(&stub.path("checkout"), &format!("scripts/build-shim '{}' ../plugins", slurm_tree().display()))
            .exits(1)
            .says("was not built from the same sources");
    }
}

#[test]
fn in_the_stub_a_shim_that_lacks_a_function_still_loads() {
    let mut stub = stub_with_edited_shim(|checkout| {
        edit(checkout.join("src/plugin/ffi/shim/process.c"), "void bursar_block_signals(", "void bursar_renamed(");
    });
    assert_idle(&mut stub, "the shim lacks the function `bursar_block_signals`");
}

#[test]
fn a_shim_that_slurm_has_refused_earlier_in_its_plugin_path_is_never_called() {
    let cluster = Cluster::prepare(&funded(), &Setup::default());
    let stale = cluster.path("stale");
    copy_plugins(&stale, "--no-dereference");
    let tree = tree_of_another_release(&cluster);
    run(&repository(""), &format!("scripts/build-shim '{}' '{}'", tree.display(), stale.display())).exits(0);
    edit(cluster.path("slurm.conf"), "PluginDir=", &format!("PluginDir={}:", stale.display()));
    cluster.start_controller();
    cluster.submit(TOO_DEAR);
    assert!(cluster.log().contains("shims for two different releases of Slurm"), "{}", cluster.log());
    cluster.bursar_inside("doctor").exits(1).says(".99, and slurmctld is");
}

#[test]
fn make_for_another_slurm_calls_cargo_only_after_the_rust_has_changed() {
    let workspace = Workspace::new("");
    let checkout = copy_checkout(&workspace);
    let tree = tree_of_another_release(&workspace);
    let (command, library) = (command_path(), plugins_folder().join("libbursar.so"));
    let cargo =
        format!("#!/bin/sh\necho >>../calls\nln -sf '{}' '{}' target/release", command.display(), library.display());
    workspace.write("cargo", cargo);
    run(&checkout, "chmod +x ../cargo").exits(0);
    let make = |tree: &Path, cargo: &str| {
        run(&checkout, &format!("make SLURM_SRC='{}' CARGO={cargo} CFLAGS=-O0", tree.display())).exits(0);
        workspace.read("calls").len()
    };
    let is_for_99 =
        || run(&checkout, r"grep -qE 'shim for Slurm [0-9.]+\.99' target/release/plugins/jobcomp_bursar.so").code == 0;

    assert_eq!((make(slurm_tree(), "../cargo"), is_for_99()), (1, false));
    run(&checkout, "touch src/plugin/ffi/shim/process.c").exits(0);
    assert_eq!((make(&tree, "../cargo"), is_for_99()), (1, true));
    run(&checkout, "touch src/lib.rs").exits(0);
    assert_eq!(make(&tree, "../cargo"), 2);
    // A checkout that was copied to a machine without Rust has new times on its files.
    run(&checkout, "touch src/lib.rs").exits(0);
    assert_eq!((make(slurm_tree(), "no-such-cargo"), is_for_99()), (2, false));
}

#[test]
fn the_installed_command_rebuilds_the_shim_with_no_checkout_and_no_rust() {
    let workspace = Workspace::new("");
    let here = workspace.path("");
    fs::create_dir(workspace.path("built")).unwrap();
    symlink(command_path(), workspace.path("built/bursar")).unwrap();
    symlink(plugins_folder(), workspace.path("built/plugins")).unwrap();
    run(&repository(""), &format!("make install BUILD='{0}built' PREFIX='{0}b'", here.display())).exits(0);
    let shim = |line: &str| run(&here, &format!("env -i PATH=/usr/bin:/bin b/sbin/bursar-shim {line}"));
    let read = |file: &str| fs::read(workspace.path("b/lib/slurm").join(file)).unwrap();
    let (library, first_shim) = (read("libbursar.so"), read(LINKS[0]));

    shim("rebuild nowhere").exits(1).says("nowhere is not a Slurm source tree");
    let tree = tree_of_another_release(&workspace);
    fs::rename(tree.join("config.h"), here.join("config.h")).unwrap();
    shim("rebuild other-slurm").exits(1).says("Run ./configure");
    workspace.write("other-slurm/config.h", "#error broken\n");
    shim("rebuild other-slurm").exits(1).says("broken");
    assert!(read(LINKS[0]) == first_shim);
    assert_eq!(fs::read_dir(workspace.path("b/lib/slurm")).unwrap().count(), 5);

    fs::rename(here.join("config.h"), tree.join("config.h")).unwrap();
    let said = shim("rebuild other-slurm").ok();
    let release = said.split_once("for Slurm ").unwrap().1.split_once(". ").unwrap().0;
    assert!(release.ends_with(".99"), "{said}");
    assert!(read("libbursar.so") == library && LINKS.iter().all(|link| read(link) != first_shim));
    shim(&format!("check {release}")).exits(0);
    shim("check 30.05.1").exits(1).says("slurmctld 30.05.1 WILL NOT START").says(release);

    // SchedMD's debuild leaves what configure makes in a folder of its own.
    fs::create_dir_all(tree.join("obj-x86_64-linux-gnu/slurm")).unwrap();
    for file in ["config.h", "slurm/slurm_version.h"] {
        fs::rename(tree.join(file), tree.join("obj-x86_64-linux-gnu").join(file)).unwrap();
    }
    for folder in ["other-slurm", "other-slurm/obj-x86_64-linux-gnu/"] {
        shim(&format!("rebuild {folder}")).exits(0).says(release);
    }
}
