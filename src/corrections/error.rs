//! Why a correction was not entered.

use std::path::PathBuf;

use jiff::civil::Date;

use crate::input::suggestion;
use crate::job::{Name, Shown};
use crate::ledger;
use crate::policy::BadAccountName;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a reason has 1 to {longest} characters")]
    BadReason { longest: usize },
    #[error("--to must be after --from")]
    EmptyTime,

    #[error("the policy has no account `{}`{}", Shown(.typed), suggestion(.typed, .nearest.as_deref()))]
    UnknownAccount { typed: String, nearest: Option<Name> },
    #[error(transparent)]
    BadAccountName(#[from] BadAccountName),
    #[error("there is no pool `{}`; there is {}", Shown(.pool), .known.join(", "))]
    UnknownPool { pool: Name, known: Vec<Name> },
    #[error("{account} needs a pool: {}", .choices.join(" or "))]
    PoolNeeded { account: String, choices: Vec<Name> },
    #[error("every row of {} has been entered before; to count them again, change their reason", .file.display())]
    FileEnteredBefore { file: PathBuf },

    #[error("the ledger has no ended run of job {}{}", Shown(.job), if *.is_running { "; it is still running" } else { "" })]
    NoEndedRun { job: String, is_running: bool },
    /// `runs` has the account and the first day of each of the first runs with this id.
    #[error("more than one job has had the id {} ({}); choose with --from and --to", Shown(.job), list_runs(.runs))]
    AmbiguousJob { job: String, runs: Vec<(Name, Date)> },
    #[error("no such run was on partition `{}`{}", Shown(.typed), suggestion(.typed, .nearest.as_deref()))]
    NoRunOnPartition { typed: String, nearest: Option<Name> },
    #[error("no such run was of account `{}`{}", Shown(.account), suggestion(.account, .nearest.as_deref()))]
    NoRunOfAccount { account: Name, nearest: Option<Name> },

    #[error("nothing was acknowledged, because job {} has no difference; for an older run, give --since", Shown(.job))]
    NoDifference { job: String },

    #[error(
        "nothing was repriced, because a refund, a reconcile, a closing, a restore or another reprice changed the ledger \
         meanwhile; run this again"
    )]
    RepricingIsOutdated,

    #[error(transparent)]
    Ledger(#[from] ledger::Error),
}

fn list_runs(runs: &[(Name, Date)]) -> String {
    runs.iter().map(|(account, day)| format!("{account} on {day}")).collect::<Vec<String>>().join(", ")
}

impl Error {
    /// Says whether the request was understood, and the policy or the books do not allow it.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::BadReason { .. } | Self::EmptyTime | Self::Ledger(_))
    }
}
