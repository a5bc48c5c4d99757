//! Slurm's accounting data, from which a request gets its defaults.

use serde::{Deserialize, Serialize};

use super::{Name, Submission, Text};

/// A user's membership of an account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Association {
    pub user: Name,
    pub account: Name,
    pub is_default: bool,
    pub default_qos: Name,
    pub max_minutes: Option<u64>,
    /// The accounts above this one, on releases where a partition's account lists cover their children.
    pub ancestors: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Qos {
    pub name: Name,
    pub max_minutes: Option<u64>,
    pub lifts_time_limit: bool,
    pub lifts_node_limits: bool,
}

pub trait Directory {
    /// The membership of the job's user in `account`, or in their default one.
    fn association(&self, job: &Submission<'_>, account: Option<&str>) -> Option<Association>;

    fn qos(&self, name: &str) -> Option<Qos>;

    fn reservation_partition(&self, _reservation: &str) -> Option<Name> {
        None
    }
}

/// A copy of the directory, for use away from the controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roster {
    pub associations: Vec<Association>,
    pub qos: Vec<Qos>,
}

impl Directory for Roster {
    fn association(&self, job: &Submission<'_>, account: Option<&str>) -> Option<Association> {
        let mut own = self.associations.iter().filter(|found| found.user == job.text(Text::User));
        own.find(|found| account.map_or(found.is_default, |account| found.account.eq_ignore_ascii_case(account)))
            .cloned()
    }

    fn qos(&self, name: &str) -> Option<Qos> {
        self.qos.iter().find(|qos| qos.name == name).cloned()
    }
}
