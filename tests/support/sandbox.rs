//! Namespaces of a test's own, with only loopback in them. No port clashes, nothing of the machine's can be reached,
//! and every daemon ends with the test, even if that is killed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::built::search_path;
use super::{Said, words};

/// Ordinary users, who exist only inside.
pub const USERS: [&str; 3] = ["user1", "user2", "user3"];

pub struct Sandbox {
    folder: PathBuf,
    keeper: Child,
    daemons: Mutex<Vec<Child>>,
}

impl Sandbox {
    pub fn new(folder: &Path) -> Self {
        let extended = |name: &str, entry: fn(&str, usize) -> String| {
            let own: String = USERS.iter().zip(61_001..).map(|(user, id)| entry(user, id)).collect();
            fs::write(folder.join(name), fs::read_to_string(Path::new("/etc").join(name)).unwrap() + &own).unwrap();
        };
        extended("passwd", |user, id| format!("{user}:x:{id}:{id}::/tmp:/bin/sh\n"));
        extended("group", |user, id| format!("{user}:x:{id}:\n"));
        // Slurm resolves with AI_ADDRCONFIG, which finds no IPv4 while 127.0.0.1 is the only address.
        let script = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost \
                      && mount --bind passwd /etc/passwd && mount --bind group /etc/group \
                      && { ! [ -S /dev/log ] || mount --bind /dev/null /dev/log; } && echo ready && cat; exit";
        let mut command = Command::new("unshare");
        command.args([
            "--net",
            "--uts",
            "--pid",
            "--mount",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-c",
            script,
        ]);
        let mut keeper = command.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(keeper.stdout.as_mut().unwrap()).lines().next();
        assert!(greeting.is_some(), "a private cluster needs root, to make namespaces");
        Self { folder: folder.into(), keeper, daemons: Mutex::default() }
    }

    /// `line` is split as a shell would, but no shell runs it.
    pub fn command(&self, user: &str, line: &str) -> Command {
        let spaces = format!("/proc/{}/ns", self.keeper.id());
        let mut command = Command::new("/usr/bin/nsenter");
        command.args(
            [("net", "net"), ("uts", "uts"), ("mount", "mnt"), ("pid", "pid_for_children")]
                .map(|(kind, file)| format!("--{kind}={spaces}/{file}")),
        );
        command.args(["env", "-C"]).arg(&self.folder);
        if user != "root" {
            command.args(["setpriv", "--reuid", user, "--regid", user, "--clear-groups"]);
        }
        command.args(words(line)).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", format!("{}/bin:{}", self.folder.display(), search_path()))
            .env("SLURM_CONF", self.folder.join("slurm.conf"));
        command.env("TZ", "UTC").env("MARIADB_TLS_DISABLE_PEER_VERIFICATION", "1");
        command
    }

    pub fn run(&self, user: &str, line: &str) -> Said {
        Said::by(&mut self.command(user, line))
    }

    /// Starts a daemon, whose output goes to `NAME.out`.
    pub fn spawn(&self, name: &str, line: &str) {
        let log = File::options().create(true).append(true).open(self.folder.join(format!("{name}.out"))).unwrap();
        let child = self.command("root", line).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        self.daemons.lock().unwrap().push(child);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // This ends the keeper's `cat`, and the kernel then ends every process in the namespace.
        drop(self.keeper.stdin.take());
        for child in self.daemons.get_mut().unwrap().iter_mut().chain([&mut self.keeper]) {
            let _ = child.wait();
        }
    }
}
