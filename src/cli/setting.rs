//! The options that every subcommand takes, and the policy and ledger that they lead to.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use nix::unistd::{Uid, User};

use super::Refused;
use super::slurm::Conf;
use crate::ledger::{self, Ledger, PATIENCE, Signature};
use crate::policy::{Policy, Problems};
use crate::reports::{self, Listing, Paging, Records, Report, Viewer};
use crate::server::client::{Client, Config};

const CLIENT_CONFIG: &str = "/etc/bursar/client.toml";

#[derive(clap::Args)]
pub struct Setting {
    /// The policy [default: BURSAR_POLICY, or bursar.toml beside slurm.conf]
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Ask this server for reports and quotes [default: BURSAR_SERVER, or that of /etc/bursar/client.toml]
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// What a command does when there is no ledger.
#[derive(Clone, Copy, PartialEq)]
pub enum IfMissing {
    Fail,
    TakeAsEmpty,
    Create,
}

impl IfMissing {
    pub fn for_writing(dry_run: bool) -> Self {
        if dry_run { Self::TakeAsEmpty } else { Self::Create }
    }
}

/// Where Slurm's commands would look for it.
pub fn slurm_conf() -> PathBuf {
    const PLACES: [&str; 3] = ["/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"];
    env::var_os("SLURM_CONF").map_or_else(
        || PLACES.into_iter().find(|place| Path::new(place).exists()).unwrap_or(PLACES[0]).into(),
        PathBuf::from,
    )
}

pub fn load_policy(path: &Path) -> anyhow::Result<Arc<Policy>> {
    // A file that is not there is no verdict on a policy.
    std::fs::metadata(path).with_context(|| {
        format!("cannot read the policy {}; name it with --policy or BURSAR_POLICY, or on a login node name a server in {CLIENT_CONFIG}", path.display())
    })?;
    Ok(Arc::new(Policy::load(path)?))
}

/// The controller's note of which ledger is its own, if this is its policy.
fn stamp(policy: &Policy) -> Option<(PathBuf, String)> {
    is_same_file(&policy.path, &slurm_conf().with_file_name("bursar.toml")).then(|| Conf::read().ok()?.stamp())?
}

pub fn open_ledger(policy: &Policy, if_missing: IfMissing) -> anyhow::Result<Ledger> {
    let (name, stamp) = (policy.ledger.display(), stamp(policy));
    let opened = match if_missing {
        IfMissing::Create => Ledger::open_or_create(&policy.ledger, PATIENCE),
        _ => Ledger::open(&policy.ledger, PATIENCE),
    };
    let ledger = match opened {
        Err(ledger::Error::Missing) if if_missing == IfMissing::TakeAsEmpty => Ledger::scratch(),
        Err(ledger::Error::Missing) if stamp.is_some() => {
            bail!("the ledger {name} is missing, though the controller had one; run `bursar restore FILE`")
        }
        opened => opened,
    }
    .map_err(|error| ledger_error(policy, error))?;
    // A new ledger in the place of a lost one shows every budget as full.
    if let Some((path, _)) = stamp.filter(|(_, id)| ledger.id().is_ok_and(|own| own != *id)) {
        eprintln!(
            "bursar: these are not the controller's books: its ledger is no longer at {name}; run `bursar restore FILE`, \
             or remove {} to go on without it",
            path.display()
        );
    }
    Ok(ledger)
}

pub fn ledger_error(policy: &Policy, error: ledger::Error) -> anyhow::Error {
    anyhow!("cannot use the ledger {}: {error}", policy.ledger.display())
}

pub fn report_error(policy: &Policy, error: reports::Error) -> anyhow::Error {
    match error {
        reports::Error::Ledger(error) => ledger_error(policy, error),
        reports::Error::Query(_) => error.into(),
        reports::Error::Unknown(cause) | reports::Error::Forbidden(cause) => Refused(cause).into(),
    }
}

/// Prints the notes of an answer, and gives a server's refusals the exit status that they have without one.
pub fn told<T>(answer: anyhow::Result<Report<T>>) -> anyhow::Result<Report<T>> {
    let report = answer.map_err(|error| match error.downcast_ref() {
        Some(reports::Error::Unknown(cause) | reports::Error::Forbidden(cause)) => Refused(cause.clone()).into(),
        _ => error,
    })?;
    report.notes.iter().for_each(|note| eprintln!("bursar: {note}"));
    Ok(report)
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| std::fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|own| Some(own) == identity(other))
}

/// An empty one counts as unset.
fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The one that Slurm uses, if it is not MUNGE's default.
pub fn slurm_munge_socket() -> Option<PathBuf> {
    let conf = Conf::read().ok()?;
    let mut options = conf.list("AuthInfo").into_iter();
    options
        .find_map(|option| option.strip_prefix("socket=").or(option.starts_with('/').then_some(option)))
        .map(PathBuf::from)
}

pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name)
}

/// Behind sudo, root acts for somebody.
pub fn signature(policy: &Policy, reason: &str) -> anyhow::Result<Signature> {
    const LONGEST_REASON: usize = 1000;
    anyhow::ensure!(
        (1..=LONGEST_REASON).contains(&reason.trim().chars().count()),
        "a reason has 1 to {LONGEST_REASON} characters"
    );
    let by =
        env::var("SUDO_USER").ok().filter(|_| Uid::current().is_root()).unwrap_or_else(|| user_name(Uid::current()));
    Ok(Signature { by, at: policy.calendar.now().time, reason: reason.trim().into() })
}

impl Setting {
    pub fn policy_path(&self) -> PathBuf {
        let named = self.policy.clone().or_else(|| variable("BURSAR_POLICY").map(PathBuf::from));
        named.unwrap_or_else(|| slurm_conf().with_file_name("bursar.toml"))
    }

    /// The server to ask, unless the books are at hand. An option beats a variable, which beats the file.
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

    /// All the rows of a report, from the server if there is one.
    pub fn list<Q: Listing>(&self, query: &Q) -> anyhow::Result<Report<Vec<Q::Row>>> {
        match self.client()? {
            Some(client) => told(client.list(query)),
            None => self.report(IfMissing::Fail, |records| {
                Paging::gather(usize::MAX, |paging| query.page(records, &Viewer::Admin, paging))
            }),
        }
    }

    pub fn policy(&self) -> anyhow::Result<Arc<Policy>> {
        anyhow::ensure!(
            self.server.is_none(),
            "this command works on the controller's own files; --server is for balance, statement, report, saldo, quote and portal"
        );
        load_policy(&self.policy_path())
    }

    /// The policy file or, while that has a mistake, the controller's copy of the last good one, with a note that says so.
    pub fn policy_in_force(&self) -> anyhow::Result<(Arc<Policy>, Option<String>)> {
        self.policy().map(|policy| (policy, None)).or_else(|error| {
            let conf = Conf::read().ok().filter(|_| self.server.is_none());
            let Some(policy) = conf.and_then(|conf| Policy::saved(&self.policy_path(), conf.state_folder())) else {
                return Err(error);
            };
            let first =
                error.downcast_ref::<Problems>().map_or(error.to_string(), |problems| problems.0[0].to_string());
            Ok((Arc::new(policy), Some(format!("{first}; using the last good policy, as the controller does"))))
        })
    }

    /// Makes a report, and lets go of the ledger before anything is printed.
    pub fn report<T>(
        &self,
        if_missing: IfMissing,
        make: impl FnOnce(Records<'_>) -> Result<Report<T>, reports::Error>,
    ) -> anyhow::Result<Report<T>> {
        let (policy, bad_edit) = self.policy_in_force()?;
        let ledger = open_ledger(&policy, if_missing)?;
        let mut report =
            make(Records { policy: &policy, ledger: &ledger }).map_err(|error| report_error(&policy, error))?;
        report.notes.extend(bad_edit);
        if ledger.path() != policy.ledger {
            report
                .notes
                .push(format!("there is no ledger at {}, so the books are taken as empty", policy.ledger.display()));
        }
        told(Ok(report))
    }
}
