//! `make install`, the manuals that it writes, and what is left of `doctor` and `init` without a cluster.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::funded;
use crate::support::built::plugins_folder;
use crate::support::cluster::LINKS;
use crate::support::workspace::Workspace;
use crate::support::{Said, TARIFFS, command_path, policy, repository};

fn make(workspace: &Workspace, target: &str) -> Said {
    let places = [("BUILD", "built"), ("DESTDIR", "root")]
        .map(|(key, name)| format!("{key}={}", workspace.path(name).display()));
    Said::by(Command::new("make").current_dir(repository("")).args([target, "PREFIX=/opt/b"]).args(places))
}

#[test]
fn make_install_keeps_within_its_prefix_and_uninstall_leaves_no_file() {
    let workspace = Workspace::new("");
    workspace.write("built/plugins/libbursar.so", "an older library");
    symlink(command_path(), workspace.path("built/bursar")).unwrap();
    make(&workspace, "install").exits(2).says("was built from other sources");
    assert!(!workspace.path("root").exists());

    fs::remove_dir_all(workspace.path("built/plugins")).unwrap();
    symlink(plugins_folder(), workspace.path("built/plugins")).unwrap();
    make(&workspace, "install").exits(0);
    let files =
        || Said::by(Command::new("find").arg(workspace.path("root")).args(["!", "-type", "d", "-printf", "%P\n"])).ok();
    assert!(files().lines().all(|file| file.starts_with("opt/b/")));
    for link in LINKS {
        assert_eq!(
            fs::read_link(workspace.path("root/opt/b/lib/slurm").join(link)).unwrap().to_str(),
            Some("libbursar-shim.so")
        );
    }
    Said::by(Command::new(workspace.path("root/opt/b/bin/saldo")).arg("--help")).exits(0).says("--budgets");
    for (file, part) in [
        ("lib/systemd/system/bursar-reconcile.service", "ExecStart=/opt/b/bin/bursar reconcile"),
        ("share/man/man1/bursar.1", "bursar\\-doctor(1)"),
        ("share/man/man1/bursar-refund.1", "\\-\\-reason"),
        ("share/man/man1/saldo.1", "\\-\\-policy"),
        ("share/man/man5/bursar.toml.5", ".SS [partition.NAME.node]"),
        ("share/man/man5/bursar.toml.5", "\\fBbudget\\fR = \\fInumber\\fR (required)"),
        ("share/bash-completion/completions/saldo", "--budgets"),
        ("share/zsh/site-functions/_bursar", "reconcile"),
    ] {
        assert!(workspace.read(&format!("root/opt/b/{file}")).contains(part), "{file} lacks {part}");
    }

    make(&workspace, "uninstall").exits(0);
    assert_eq!(files(), "");
}

#[test]
fn doctor_judges_the_files_where_slurm_cannot_be_asked() {
    let workspace = Workspace::new(&funded().replace("budget", "budgit"));
    let without_slurm = |line| Said::by(workspace.command(line).env("PATH", workspace.path("bin")));
    without_slurm("doctor").exits(2).says("slurm.conf");
    without_slurm("init --dry-run").exits(2).says("cannot run scontrol");

    workspace.write(
        "slurm.conf",
        format!("PluginDir={}\r\nJobSubmitPlugins=job_submit/bursar\r\n", workspace.path("plugins").display()),
    );
    workspace.write("plugins/job_submit_bursar.so", "no library");
    let said = without_slurm("doctor").exits(1).says("budgit").says("cannot be loaded").says("were not checked");
    assert!(!said.out.contains("JobSubmitPlugins"), "{}", said.out);

    workspace.write("slurm.conf", "Include parts/first.conf\n");
    workspace.write("parts/first.conf", "Include slurm.conf\n");
    without_slurm("doctor").exits(2).says("more than 16 deep");
}

#[test]
fn doctor_finds_an_included_file_that_the_controller_cannot_read() {
    let workspace = Workspace::new(&policy("include = ['grants.csv']", TARIFFS));
    workspace.write("slurm.conf", "SlurmUser=nobody\n");
    workspace.write("grants.csv", "account,start,end,budget\n");
    let is_found = |mode| {
        for name in ["", "bursar.toml"] {
            fs::set_permissions(workspace.path(name), Permissions::from_mode(0o755)).unwrap();
        }
        fs::set_permissions(workspace.path("grants.csv"), Permissions::from_mode(mode)).unwrap();
        let said = Said::by(workspace.command("doctor").env("PATH", workspace.path("bin")));
        said.out.contains(&format!("cannot read {}", workspace.path("grants.csv").display()))
    };
    assert_eq!([0o600, 0o644].map(is_found), [true, false]);
}

#[test]
fn the_guard_against_removal_reads_slurm_conf_as_slurm_does() {
    let workspace = Workspace::new("");
    workspace.write("parts/first.conf", "Include parts/first.conf\r\ninclude\t%c.conf # by cluster\r\n");
    workspace.write("slurm.conf", "ClusterName=Alpha\nInclude missing.conf\nINCLUDE parts/first.conf");
    for (text, loads) in [
        ("JobSubmitPlugins=lua,bursar", true),
        ("jobcomptype = \"jobcomp/bursar\"\n", true),
        ("JobSubmitPlugins=lua,\\\nbursar\n", true),
        ("MailProg=/bin/true PrioritySiteFactorPlugin=site_factor/bursar\n", true),
        ("# JobSubmitPlugins=bursar\nJobSubmitPlugins=lua # not bursar\nJobCompLoc=/var/bursar\n", false),
    ] {
        workspace.write("alpha.conf", text);
        let mut guard = Command::new("bash");
        guard.args(["-euc", ". \"$0\"; file_that_loads_bursar"]).arg(repository("packaging/common.sh"));
        let said = Said::by(guard.env("SLURM_CONF", workspace.path("slurm.conf"))).exits((!loads).into());
        assert_eq!(said.out.trim().ends_with("/alpha.conf"), loads, "{text}");
    }
}

#[test]
fn doctor_finds_a_key_of_slurms_that_every_user_can_read() {
    let workspace = Workspace::new(&policy("server.jwt_key_file = 'jwt.key'", TARIFFS));
    workspace.write("slurm.conf", "AuthAltTypes=auth/jwt\n");
    workspace.write("jwt.key", [0xff; 32]);
    fs::set_permissions(workspace.path(""), Permissions::from_mode(0o755)).unwrap();
    for (mode, is_found) in [(0o644, true), (0o640, false)] {
        fs::set_permissions(workspace.path("jwt.key"), Permissions::from_mode(mode)).unwrap();
        let said = Said::by(workspace.command("doctor").env("PATH", workspace.path("bin")));
        assert_eq!(said.out.contains("fix: run `chmod o= "), is_found, "{}", said.out);
    }
}
