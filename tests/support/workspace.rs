//! A folder with a policy, in which the command is run without any Slurm.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;

use super::{Said, command_path, number, words};

pub struct Workspace {
    folder: tempfile::TempDir,
    variables: Mutex<HashMap<&'static str, String>>,
}

impl Workspace {
    pub fn new(policy: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("bursar-").tempdir().unwrap();
        let workspace = Self { folder, variables: Mutex::default() };
        workspace.write("bursar.toml", policy);
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// The text is empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// Sets an environment variable for each later run of the command.
    pub fn set_variable(&self, name: &'static str, value: &str) {
        self.variables.lock().unwrap().insert(name, value.into());
    }

    /// The command finds the policy beside a slurm.conf in the folder, and so never reads the machine's own.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(command_path());
        command
            .args(words(line))
            .current_dir(self.folder.path())
            .env_clear()
            .envs(self.variables.lock().unwrap().iter())
            .env("SLURM_CONF", self.path("slurm.conf"));
        command
    }

    pub fn bursar(&self, line: &str) -> Said {
        Said::by(&mut self.command(line))
    }

    /// The first row of `bursar balance OPTIONS`.
    #[track_caller]
    pub fn balance(&self, options: &str) -> Value {
        self.bursar(&format!("balance --json {options}")).rows().swap_remove(0)
    }

    #[track_caller]
    pub fn figure(&self, account: &str, field: &str) -> f64 {
        number(&self.balance(&format!("-A {account}")), field)
    }

    #[track_caller]
    pub fn statement(&self, account: &str) -> Vec<Value> {
        self.bursar(&format!("statement --json -A {account}")).rows()
    }

    pub fn import(&self, rows: &str) -> Said {
        self.write("sacct.txt", rows);
        self.bursar("import sacct.txt")
    }
}
