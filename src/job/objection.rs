//! What Slurm itself refuses after the hook has accepted a job. Only `quote` needs to foresee it.

use super::{Cluster, Count, Directory, Name, Roster, Shown, Submission, Text, gres_kind, spelling};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    #[error("there is no QOS called {}", Shown(.0))]
    UnknownQos(Name),
    #[error("{} may not use QOS {} in account {}", Shown(user), Shown(qos), Shown(account))]
    QosNotGranted { user: Name, account: Name, qos: Name },
    #[error("there is no reservation called {}", Shown(.0))]
    UnknownReservation(Name),
    #[error("no node has the feature {}", Shown(.0))]
    UnknownFeature(Name),
    #[error("--{option} names a node that does not exist")]
    UnknownNode { option: &'static str },
    #[error("--nodelist names more nodes than --nodes allows")]
    TooManyNamedNodes,
    #[error("it asks for {} both with a type and without one", Shown(.0))]
    TypedAndUntyped(Name),
}

impl Objection {
    /// `job` is as the rules left it.
    pub fn find(job: &Submission<'_>, account: &str, cluster: Option<&Cluster>, roster: &Roster) -> Option<Self> {
        Self::to_gres(job).or_else(|| Self::to_qos(job, account, roster)).or_else(|| Self::to_nodes(job, cluster?))
    }

    fn to_gres(job: &Submission<'_>) -> Option<Self> {
        let mut typed = job.asked_gres().filter(|name| name.contains(':')).map(gres_kind);
        typed.find(|kind| job.asked_gres().any(|name| name == *kind)).map(|kind| Self::TypedAndUntyped(kind.into()))
    }

    fn to_qos(job: &Submission<'_>, account: &str, roster: &Roster) -> Option<Self> {
        let mut names = job.text(Text::Qos).split(',').filter(|name| !name.is_empty()).map(super::folded);
        let qos = names.find(|qos| !roster.may_use_qos(job, account, qos))?;
        Some(if !roster.qos.is_empty() && roster.qos(&qos).is_none() {
            Self::UnknownQos(qos)
        } else {
            Self::QosNotGranted { user: job.text(Text::User).into(), account: account.into(), qos }
        })
    }

    fn to_nodes(job: &Submission<'_>, cluster: &Cluster) -> Option<Self> {
        // A ledger of an earlier release has no names of nodes, features or reservations.
        if cluster.node_names.is_empty() {
            return None;
        }
        let mut reservations = job.text(Text::Reservation).split_terminator(',');
        if let Some(name) = reservations.find(|name| cluster.reservation(name).is_none()) {
            return Some(Self::UnknownReservation(name.into()));
        }
        let words = job.text(Text::Features).split(['&', '|', ',', '(', ')', '[', ']']);
        let mut features = words.filter_map(|word| word.split('*').next()).filter(|name| !name.is_empty());
        if let Some(name) = features.find(|name| !cluster.features.contains_key(*name)) {
            return Some(Self::UnknownFeature(name.into()));
        }
        let is_bounded_by_nodes = job[Count::MaxNodes].is_some() && job[Count::MaxNodes] != job[Count::Tasks];
        let named = cluster.node_names.find(job.text(Text::NodeList)).map(|nodes| nodes.len());
        if is_bounded_by_nodes && named > job[Count::MaxNodes] && !cluster.behaviour.chooses_among_named_nodes {
            return Some(Self::TooManyNamedNodes);
        }
        // A word without a number may be a node set, and a path is a file. Only Slurm can read those.
        let is_unknown = |list: &str| {
            let is_of_names = !list.contains(['/', '{']) && list.contains(|letter: char| letter.is_ascii_digit());
            let is_past_limits = spelling::hosts_written(list)
                .is_some_and(|count| count > cluster.node_names.len() || spelling::host_ranges(list).is_none());
            is_of_names && !is_past_limits && cluster.node_names.find(list).is_none()
        };
        let mut lists = [(Text::NodeList, "nodelist"), (Text::Exclude, "exclude")].into_iter();
        lists.find(|(field, _)| is_unknown(job.text(*field))).map(|(_, option)| Self::UnknownNode { option })
    }
}
