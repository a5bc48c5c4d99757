//! The options that every subcommand takes. They say whether an answer comes from local files or from a server.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use nix::unistd::AccessFlags;

use super::ledger_file::{IfMissing, ledger_error, open_ledger};
use super::policy_file::{CLIENT_CONFIG, LoadedPolicy};
use super::slurm::{controller_policy_path, slurm_munge_socket};
use crate::client::{Client, Config};
use crate::policy::Policy;
use crate::reports::{self, Listing, Paging, Question, Records, Report, Viewer};

#[derive(clap::Args)]
pub struct GlobalOptions {
    /// The policy [default: BURSAR_POLICY, or bursar.toml beside slurm.conf]
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Ask this server [default: BURSAR_SERVER, or that of /etc/bursar/client.toml]
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Show every column of a table, even if the terminal is too narrow
    #[arg(long, global = true)]
    pub wide: bool,
}

type Page<Q> = Report<Vec<<Q as Listing>::Row>>;

/// What a command needs of the local files.
#[derive(Clone, Copy)]
pub enum Access {
    Policy,
    Read,
    Write,
}

/// Adds the ledger's path to an error of the ledger.
pub fn report_error(policy: &Policy, error: reports::Error) -> anyhow::Error {
    match error {
        reports::Error::Ledger(error) => ledger_error(policy, error),
        error => error.into(),
    }
}

/// Prints the notes of a report on standard error, and passes the report on.
pub fn print_notes<T>(report: Report<T>) -> Report<T> {
    for note in &report.notes {
        stderr_line!("bursar: {note}");
    }
    report
}

/// Reads an environment variable. An empty one counts as unset.
fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

impl GlobalOptions {
    pub fn policy_path(&self) -> PathBuf {
        let named = self.policy.clone().or_else(|| variable("BURSAR_POLICY").map(PathBuf::from));
        named.unwrap_or_else(controller_policy_path)
    }

    /// Returns the server to ask, or `None` if the local files are to be used. An option overrides a variable, and a
    /// variable overrides the client's file.
    pub fn client(&self) -> anyhow::Result<Option<Client>> {
        let in_environment = || variable("BURSAR_SERVER").map(|url| url.display().to_string());
        let named = self.server.clone().or_else(|| in_environment().filter(|_| self.policy.is_none()));
        if named.is_none() && (self.policy.is_some() || variable("BURSAR_POLICY").is_some()) {
            return Ok(None);
        }
        let usual = || Some(PathBuf::from(CLIENT_CONFIG)).filter(|path| path.exists());
        let path = variable("BURSAR_CLIENT_CONFIG").map(PathBuf::from).or_else(usual);
        let mut config = path.map(|path| Config::read(&path)).transpose()?.unwrap_or_default();
        let Some(url) = named.or(config.server.take()) else { return Ok(None) };
        config.munge_socket = config.munge_socket.or_else(slurm_munge_socket);
        Client::new(&url, config).map(Some)
    }

    /// This is [`Self::client`] for what an admin does on the controller, which may have a client's settings too. Unless
    /// `--server` is given, the local files are used if the user can use them.
    pub fn client_unless_local(&self, access: Access) -> anyhow::Result<Option<Client>> {
        let path = self.policy_path();
        let can_use_ledger = |flags| {
            let loaded = LoadedPolicy::new(&path).into_loader();
            // Whoever can read a policy that has errors is told of them.
            loaded.policy().map_or(nix::unistd::access(&path, AccessFlags::R_OK), |policy| {
                nix::unistd::access(&policy.ledger, flags)
            })
        };
        let Some(client) = self.client()? else { return Ok(None) };
        let usable = || match access {
            Access::Policy => nix::unistd::access(&path, AccessFlags::R_OK),
            Access::Read => can_use_ledger(AccessFlags::R_OK),
            Access::Write => can_use_ledger(AccessFlags::W_OK),
        };
        Ok(Some(client).filter(|_| self.server.is_some() || usable().is_err()))
    }

    /// Asks the server, or the local ledger if there is no `client`.
    pub fn ask<Q: Question>(&self, client: Option<Client>, query: &Q) -> anyhow::Result<Report<Q::Answer>> {
        match client {
            Some(client) => client.get(Q::ROUTE, query).map(print_notes),
            None => self.report(IfMissing::Fail, |records| query.answer(records, &Viewer::Admin)),
        }
    }

    /// Gives each page of a report to `take`, so that a long one need not be in memory.
    pub fn each_page<Q: Listing>(
        &self,
        query: &Q,
        mut take: impl FnMut(Page<Q>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut turn_pages = |page: &dyn Fn(&Paging) -> anyhow::Result<Page<Q>>| {
            let mut paging = Paging { cursor: None, limit: Paging::MOST_ROWS };
            loop {
                let report = page(&paging)?;
                paging.cursor = report.next.clone();
                take(report)?;
                if paging.cursor.is_none() {
                    return Ok(());
                }
            }
        };
        if let Some(client) = self.client()? {
            return turn_pages(&|paging| client.page(query, paging));
        }
        let loaded = self.load_policy()?;
        let policy = &loaded.in_force()?;
        let records = Records { policy, ledger: &open_ledger(policy, IfMissing::Fail)? };
        turn_pages(&|paging| {
            let mut page = query.page(records, &Viewer::Admin, paging).map_err(|error| report_error(policy, error))?;
            if paging.cursor.is_none() {
                page.notes.extend(loaded.note());
            }
            Ok(page)
        })
    }

    /// Gets all the rows of a report, from the server if there is one.
    pub fn list<Q: Listing>(&self, query: &Q) -> anyhow::Result<Page<Q>> {
        self.list_without_notes(query).map(print_notes)
    }

    /// This is [`Self::list`], but it does not print the report's notes.
    pub fn list_without_notes<Q: Listing>(&self, query: &Q) -> anyhow::Result<Page<Q>> {
        match self.client()? {
            Some(client) => client.list(query),
            None => self.report_without_notes(IfMissing::Fail, |records| {
                Paging::all_pages(usize::MAX, |paging| query.page(records, &Viewer::Admin, paging))
            }),
        }
    }

    pub fn refuse_server(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.server.is_none(),
            "this works only on the controller's own files, and so without --server"
        );
        Ok(())
    }

    /// This stands in for [`Self::refuse_server`] in the commands that earlier releases ran with `--server`.
    pub fn warn_of_server(&self) {
        if self.server.is_some() {
            stderr_line!("bursar: --server is ignored, because this command works only on this machine's files");
        }
    }

    pub fn load_policy(&self) -> anyhow::Result<LoadedPolicy> {
        self.refuse_server()?;
        Ok(LoadedPolicy::new(&self.policy_path()))
    }

    /// Returns the policy in the files, and fails if the controller would not accept it.
    pub fn policy(&self) -> anyhow::Result<Arc<Policy>> {
        self.load_policy()?.as_written()
    }

    /// Returns the policy that the controller uses, which is the last good one while the files have an error.
    pub fn policy_in_force(&self) -> anyhow::Result<Arc<Policy>> {
        self.load_policy()?.in_force()
    }

    /// Makes a report from the local files. The ledger is not locked while anything is printed.
    pub fn report<T>(
        &self,
        if_missing: IfMissing,
        make: impl FnOnce(Records<'_>) -> Result<Report<T>, reports::Error>,
    ) -> anyhow::Result<Report<T>> {
        self.report_without_notes(if_missing, make).map(print_notes)
    }

    fn report_without_notes<T>(
        &self,
        if_missing: IfMissing,
        make: impl FnOnce(Records<'_>) -> Result<Report<T>, reports::Error>,
    ) -> anyhow::Result<Report<T>> {
        let loaded = self.load_policy()?;
        let policy = loaded.in_force()?;
        let ledger = open_ledger(&policy, if_missing)?;
        let mut report =
            make(Records { policy: &policy, ledger: &ledger }).map_err(|error| report_error(&policy, error))?;
        report.notes.extend(loaded.note());
        if ledger.path() != policy.ledger {
            report
                .notes
                .push(format!("there is no ledger at {}, so the books are taken as empty", policy.ledger.display()));
        }
        Ok(report)
    }
}
