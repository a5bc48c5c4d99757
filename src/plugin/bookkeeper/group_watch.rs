//! Keeps the cache of Unix groups filled, while the policy has a use for it. Only the workers ask the name service.

use std::time::{Duration, Instant};
use std::{io, thread};

use crate::job::groups::{self, GROUPS};
use crate::job::{Cluster, Partition, Roster};
use crate::policy::Policy;

/// There are several, so that one look-up that hangs does not keep other users waiting.
const WORKERS: usize = 4;
const PAUSE_BETWEEN_ERRORS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct GroupWatch {
    workers: usize,
    last_error: Option<Instant>,
}

/// A partition's `AllowGroups` is checked by `prune`, before a move, and before a refusal suggests a free partition.
pub fn are_groups_needed(policy: &Policy, cluster: &Cluster) -> bool {
    let is_checked = |partition: &Partition| {
        policy.exhausted.is_some()
            || policy.rules.iter().any(|rule| !rule.action.prune.is_empty())
            || policy.tariffs.partitions.iter().any(|tariff| tariff.free && tariff.name == partition.name)
    };
    policy.needs.groups
        || cluster.partitions.iter().any(|partition| !partition.allow_groups.is_empty() && is_checked(partition))
}

impl GroupWatch {
    /// Has each user of Slurm's accounting looked up before their first job.
    pub fn expect(roster: &Roster) {
        let now = Instant::now();
        for uid in roster.associations.iter().filter_map(|association| association.uid) {
            GROUPS.expect(uid, now);
        }
    }

    /// It is called in each round, and returns true in the first.
    pub fn tend(&mut self) -> bool {
        let (now, is_first) = (Instant::now(), self.workers == 0);
        if let Err(error) = self.start_workers() {
            self.report(now, format_args!("cannot start a thread to look up Unix groups: {error}"));
        }
        GROUPS.renew(now);
        if let Some((uid, cause)) = GROUPS.take_trouble() {
            let effect = "rules use a user's last known groups, and a job that needs unknown ones is refused";
            self.report(now, format_args!("cannot look up the Unix groups of uid {uid}: {cause}; {effect}"));
        }
        is_first
    }

    /// A worker inherits the bookkeeper's mask, which blocks every signal.
    fn start_workers(&mut self) -> io::Result<()> {
        while self.workers < WORKERS {
            thread::Builder::new().name("bursar-groups".into()).spawn(|| {
                loop {
                    GROUPS.work(groups::look_up);
                }
            })?;
            self.workers += 1;
        }
        Ok(())
    }

    fn report(&mut self, now: Instant, error: std::fmt::Arguments<'_>) {
        if self.last_error.is_none_or(|last| now - last >= PAUSE_BETWEEN_ERRORS) {
            log::error!("{error}");
            self.last_error = Some(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_looked_up_for_each_policy_that_checks_allow_groups() {
        let condo = Partition { name: "condo".into(), allow_groups: vec!["chem".into()], ..Partition::default() };
        let cluster = Cluster { partitions: vec![condo], ..Cluster::default() };
        for (setting, expected) in [
            ("partition.serial.free = true", false),
            ("partition.condo.free = true", true),
            ("rule = [{ prune = ['partition'] }]", true),
            ("rule = [{ prune = ['qos'] }]", true),
            ("exhausted.qos = 'low'\nqos.low.free = true", true),
        ] {
            let policy = Policy::of(&format!("partition.'*'.rate = 'cpus'\n{setting}"));
            assert_eq!(are_groups_needed(&policy, &cluster), expected, "{setting}");
            assert!(!are_groups_needed(&policy, &Cluster::default()), "{setting}");
        }
    }
}
