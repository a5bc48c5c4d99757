//! slurm-stub with the library in it, and the command on the stub's clock.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use super::built::{folder_for_tree, plugins_folder, slurm_tree};
use super::workspace::Workspace;
use super::{Said, repository, words};

/// The program, and the library that gives the command its time.
static BUILT: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    let sources = glob::glob(&repository("slurm-stub/*.c").to_string_lossy()).unwrap().flatten();
    let (preload, program): (Vec<PathBuf>, Vec<PathBuf>) = sources.partition(|file| file.ends_with("preload.c"));
    [("slurm-stub", "-rdynamic", program), ("stub-clock.so", "-shared", preload)].map(|(name, kind, sources)| {
        let target = folder_for_tree().join(name);
        let draft = target.with_added_extension(std::process::id().to_string());
        let mut compiler = Command::new("cc");
        compiler.args(["-g", "-fPIC", "-pthread", "-D_GNU_SOURCE", kind, "-isystem"]).arg(slurm_tree());
        Said::by(compiler.arg("-I").arg(repository("include")).args(sources).arg("-o").arg(&draft)).exits(0);
        fs::rename(draft, &target).unwrap();
        target
    })
});

pub fn unix_time(moment: &str) -> i64 {
    moment.parse::<jiff::Timestamp>().unwrap().as_second()
}

#[derive(Debug)]
pub struct Reply {
    /// Slurm's error number.
    pub error: i32,
    pub result: i64,
    pub message: String,
}

pub struct Stub {
    pub workspace: Workspace,
    pub now: i64,
    pub with_jobcomp: bool,
    /// Otherwise the test fails if the audit finds a difference.
    pub expects_repairs: bool,
    /// A program that runs the stub, such as valgrind, with its options.
    pub wrapper: &'static str,
    process: Option<(Child, BufReader<ChildStdout>)>,
}

impl std::ops::Deref for Stub {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl Stub {
    pub const FIRST_MOMENT: &str = "2026-06-10T12:00:00Z";

    pub fn start(policy: &str) -> Self {
        let mut stub = Self::prepare(policy);
        stub.boot();
        stub
    }

    pub fn prepare(policy: &str) -> Self {
        let workspace = Workspace::new(policy);
        workspace.write(
            "slurm.conf",
            format!("ClusterName=test\nStateSaveLocation={}\n", workspace.path("state").display()),
        );
        fs::create_dir(workspace.path("state")).unwrap();
        symlink(plugins_folder(), workspace.path("plugins")).unwrap();
        let stub = Self {
            workspace,
            now: unix_time(Self::FIRST_MOMENT),
            with_jobcomp: true,
            expects_repairs: false,
            wrapper: "",
            process: None,
        };
        stub.share_clock();
        stub
    }

    fn share_clock(&self) {
        self.workspace.set_variable("LD_PRELOAD", &BUILT[1].to_string_lossy());
        self.workspace.set_variable("STUB_TIME", &self.now.to_string());
    }

    /// Loads the library, but no jobs, and stands by.
    pub fn launch(&mut self) {
        self.spawn();
        self.ask("round");
    }

    fn spawn(&mut self) {
        let mut line = words(self.wrapper);
        line.extend([BUILT[0].display().to_string(), self.now.to_string()]);
        line.extend((!self.with_jobcomp).then(|| "without-jobcomp".into()));
        let log = File::options().create(true).append(true).open(self.path("slurmctld.log")).unwrap();
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).current_dir(self.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {}: {error}", line[0]));
        let replies = BufReader::new(child.stdout.take().unwrap());
        self.process = Some((child, replies));
    }

    pub fn boot(&mut self) {
        self.launch();
        ["load", "lead", "round"].iter().for_each(|command| _ = self.ask(command));
    }

    /// An idle library has no bookkeeper, so a round would wait for ever.
    pub fn boot_without_bookkeeper(&mut self) {
        self.spawn();
        self.ask("load");
        self.ask("lead");
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    pub fn kill(&mut self) {
        if let Some((mut child, _)) = self.process.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    /// Ends as Slurm does, and gives the exit status.
    pub fn stop(&mut self) -> Option<i32> {
        ["stand-by", "save", "fini", "fini"].iter().for_each(|command| _ = self.ask(command));
        self.process.take().unwrap().0.wait().unwrap().code()
    }

    #[track_caller]
    pub fn ask(&mut self, line: &str) -> Reply {
        self.ask_in_bytes(words(line).join("\t").as_bytes())
    }

    #[track_caller]
    pub fn ask_in_bytes(&mut self, line: &[u8]) -> Reply {
        let (child, replies) = self.process.as_mut().expect("a running stub");
        let mut reply = String::new();
        child.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
        replies.read_line(&mut reply).unwrap();
        let [error, result, message] = reply.splitn(3, '\t').collect::<Vec<&str>>()[..] else {
            panic!("the stub has ended:\n{}", self.log());
        };
        let message = message.trim_end().replace('\t', "\n");
        Reply { error: error.parse().unwrap(), result: result.parse().unwrap(), message }
    }

    /// The id of a job that must be accepted.
    #[track_caller]
    pub fn submit(&mut self, options: &str) -> i64 {
        let reply = self.ask(&format!("submit user1 {options}"));
        assert_eq!((reply.error, reply.message.as_str()), (0, ""), "{options}");
        reply.result
    }

    /// The message of a job that must be refused.
    #[track_caller]
    pub fn refusal(&mut self, options: &str) -> String {
        let reply = self.ask(&format!("submit user1 {options}"));
        assert_ne!(reply.error, 0, "{options} was accepted");
        reply.message
    }

    /// Moves the clock, without a round of the bookkeeper's.
    pub fn set_clock(&mut self, time: i64) {
        self.now = time;
        self.share_clock();
        self.ask(&format!("clock {time}"));
    }

    /// Lets time pass, then has the bookkeeper do a round.
    pub fn tick(&mut self, seconds: i64) {
        self.set_clock(self.now + seconds);
        self.ask("round");
    }

    /// The plugin reads a file only after it has been unchanged for a round.
    pub fn notice_files(&mut self) {
        (0..2).for_each(|_| self.tick(0));
    }

    pub fn set_policy(&mut self, policy: &str) {
        self.write("bursar.toml", policy);
        self.notice_files();
    }

    pub fn log(&self) -> String {
        self.read("slurmctld.log")
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The stub's log:\n{}", self.log());
        } else if !self.expects_repairs {
            // The stub's clock makes an audit seem to take no time, so there is one in every round.
            assert!(!self.log().contains("the audit found"), "{}", self.log());
        }
    }
}
