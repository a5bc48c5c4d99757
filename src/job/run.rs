//! A run: the time that a job spends on one set of resources.

use serde::{Deserialize, Serialize};

use super::{Name, Resources, TimeLimit, UnixTime, spelling};

/// The ways in which a run ends, in sacct's words.
pub const STATES: &[&str] = &[
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REQUEUED",
    "RESIZING",
    "REVOKED",
    "SPECIAL_EXIT",
    "TIMEOUT",
];

/// What makes two reports one run. Job ids wrap and requeued jobs keep theirs, so the id is not enough.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunKey {
    /// It is empty for the ledger's own cluster.
    pub cluster: Name,
    /// Slurm's raw job id.
    pub job: Name,
    pub start: UnixTime,
}

/// All that is known of a run when it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub key: RunKey,
    /// What users call an array task or a component of a heterogeneous job: `12_3`, `12+1`.
    pub label: Option<Name>,
    pub account: Name,
    pub user: Name,
    pub partition: Name,
    pub qos: Name,
    pub resources: Resources,
    pub time_limit: TimeLimit,
    /// This is Slurm's figure in AllocTRES. It is `None` if no record of it has been kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billing: Option<u64>,
    /// This is the `UsageFactor` of the QOS at the start. Only the controller knows it, and only until the run has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage_factor: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitted: Option<UnixTime>,
    /// Slurm's unique id of this run, from release 24.11 on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sluid: Option<u64>,
    /// The job's name, which is empty if it is not known.
    #[serde(default, skip_serializing_if = "Name::is_empty")]
    pub name: Name,
}

impl Run {
    /// A reservation is charged as a run whose job is this, followed by its name.
    pub const RESERVATION_PREFIX: &str = "reservation:";

    pub fn is_reservation(&self) -> bool {
        self.key.job.starts_with(Self::RESERVATION_PREFIX)
    }

    pub fn job(&self) -> &Name {
        self.label.as_ref().unwrap_or(&self.key.job)
    }

    /// The array, heterogeneous job or reservation that this run is a part of. A reservation's own name may have a `_` or
    /// a `+`, but only its further parts have a label.
    fn whole_job(&self) -> Option<&str> {
        if self.is_reservation() {
            self.label.as_ref()?.rsplit_once('+').map(|(whole, _)| whole)
        } else {
            self.job().split(['_', '+']).next()
        }
    }

    /// Says whether a user means this run by `id`, which may be that of a whole array or heterogeneous job.
    pub fn is_called(&self, id: &str) -> bool {
        self.key.job == id
            || self.job() == id
            || self.whole_job() == Some(id)
            || (self.sluid.is_some() && self.sluid == spelling::sluid(id))
    }

    /// Its resources and its billing, as AllocTRES spells them.
    pub fn allocation(&self) -> String {
        match self.billing {
            Some(billing) => format!("{},billing={billing}", self.resources),
            None => self.resources.to_string(),
        }
    }
}

/// All that is known only when it ends.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub end: UnixTime,
    /// The time that it ran, without any time that it was suspended.
    pub seconds: u64,
    /// One of [`STATES`], or empty where nobody saw the end.
    pub state: Name,
    pub backfilled: bool,
}
