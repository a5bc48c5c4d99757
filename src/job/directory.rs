//! Slurm's accounting data, from which a request gets its defaults.

use std::collections::BTreeMap;

use nix::unistd::User;
use serde::{Deserialize, Serialize};

use super::groups::{GROUPS, GroupNames, GroupsUnknown};
use super::{Cluster, Count, Name, Submission, Text};

/// A user's membership of an account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Association {
    pub user: Name,
    /// Only the controller knows it.
    #[serde(skip)]
    pub uid: Option<u32>,
    pub account: Name,
    /// Empty unless the membership is for one partition.
    pub partition: Name,
    pub is_default: bool,
    /// The QOS that the user may choose. Only a [`Roster`] has them, and only where Slurm enforces them.
    pub allowed_qos: Vec<Name>,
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
    /// Of a job's list of QOS, the one with the highest priority gives the default time.
    pub priority: u64,
    /// The flag `PartitionTimeLimit`.
    pub lifts_time_limit: bool,
    /// The flag `PartitionMaxNodes`.
    #[serde(rename = "lifts_node_limits")]
    pub lifts_max_nodes: bool,
    /// The flag `PartitionMinNodes`.
    pub lifts_min_nodes: bool,
    /// The flag `OverPartQOS`.
    pub overrides_partition_qos: bool,
    /// `None` means that it is not known.
    pub usage_factor: Option<f64>,
}

pub trait Directory {
    /// The membership of the job's user in `account`, or in their default one.
    fn association(&self, job: &Submission<'_>, account: Option<&str>) -> Option<Association>;

    /// A quicker way than [`Self::association`] to the default account of the job's user. Only the controller has one.
    fn default_account(&self, _job: &Submission<'_>) -> Option<Name> {
        None
    }

    fn qos(&self, name: &str) -> Option<Qos>;

    /// The accounts above one that the job's user is a member of, the nearest first. Only the controller has news that
    /// the policy in force may lack.
    fn ancestors(&self, _job: &Submission<'_>, _account: &str) -> Vec<Name> {
        Vec::new()
    }

    /// Whether Slurm has this QOS, and lets the job's user choose it in `account`.
    fn may_use_qos(&self, job: &Submission<'_>, account: &str, qos: &str) -> bool;

    /// The Unix groups of the job's owner.
    fn groups(&self, job: &Submission<'_>) -> Result<GroupNames, GroupsUnknown>;
}

/// A copy of the directory, for use away from the controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roster {
    pub associations: Vec<Association>,
    pub qos: Vec<Qos>,
    /// A job that names no partition has the membership for its reservation's, or else for the default one. Both are
    /// stored with the cluster.
    #[serde(skip)]
    pub reserved_partitions: BTreeMap<Name, Name>,
    #[serde(skip)]
    pub default_partition: Name,
}

impl Roster {
    pub fn with_partitions_of(self, cluster: Option<&Cluster>) -> Self {
        let Some(cluster) = cluster else { return self };
        let reserved = cluster.reservations.iter().filter_map(|one| Some((one.name.clone(), one.partition.clone()?)));
        let default_partition = cluster.default_partition.clone().unwrap_or_default();
        Self { reserved_partitions: reserved.collect(), default_partition, ..self }
    }
}

impl Directory for Roster {
    fn association(&self, job: &Submission<'_>, account: Option<&str>) -> Option<Association> {
        let own = || self.associations.iter().filter(|found| found.user == job.text(Text::User));
        let account = account.or_else(|| Some(&own().find(|found| found.is_default)?.account))?;
        let on =
            |name: &str| own().find(|found| found.account.eq_ignore_ascii_case(account) && found.partition == name);
        let reserved = self.reserved_partitions.get(job.text(Text::Reservation));
        on(job.first_partition().unwrap_or(reserved.unwrap_or(&self.default_partition))).or_else(|| on("")).cloned()
    }

    fn qos(&self, name: &str) -> Option<Qos> {
        self.qos.iter().find(|qos| qos.name == name).cloned()
    }

    fn may_use_qos(&self, job: &Submission<'_>, account: &str, qos: &str) -> bool {
        let allowed = self.association(job, Some(account)).unwrap_or_default().allowed_qos;
        (self.qos.is_empty() || self.qos(qos).is_some()) && (allowed.is_empty() || allowed.iter().any(|own| own == qos))
    }

    /// It asks the name service. A user whom that does not know, as in an example or an old trace, has no groups.
    fn groups(&self, job: &Submission<'_>) -> Result<GroupNames, GroupsUnknown> {
        let uid = match (job[Count::Uid], job[Text::User].as_deref()) {
            (Some(uid), _) => Some(uid as u32),
            (None, Some(name)) => User::from_name(name).map_err(GroupsUnknown::Failed)?.map(|user| user.uid.as_raw()),
            (None, None) => None,
        };
        match uid.map(|uid| GROUPS.wait_for(uid)) {
            None | Some(Err(GroupsUnknown::NoSuchUser)) => Ok("".into()),
            Some(result) => result,
        }
    }
}
