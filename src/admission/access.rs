//! Which partitions a user may use at all, so that none is kept in a list or suggested that would refuse them.

use super::refusal::Restriction;
use super::{Admission, Occasion, Review};
use crate::job::{Count, Name, Partition, Submission, Text};
use crate::policy::expr::OwnerGroups;

/// A hook must stay quick, so only so many partitions are tried.
const MOST_TRIED: usize = 4;

/// Slurm checks `RootOnly` against the user who submits the job, and `AllowGroups` against its owner.
pub(super) fn restriction(
    partition: &Partition,
    job: &Submission<'_>,
    occasion: Occasion<'_>,
    groups: &OwnerGroups<'_>,
) -> Option<Restriction> {
    let is_in_group = || groups.names(job).split(',').any(|own| partition.allow_groups.iter().any(|name| name == own));
    if partition.is_root_only && !occasion.by_root {
        Some(Restriction::RootOnly)
    } else if partition.needs_reservation && job[Text::Reservation].is_none() {
        Some(Restriction::Reservation)
    } else if !partition.allow_groups.is_empty() && job[Count::Uid] != Some(0) && !is_in_group() {
        Some(Restriction::Groups(partition.allow_groups.clone()))
    } else {
        None
    }
}

impl Admission<'_> {
    /// Says whether Slurm and the rules would take the smallest job of `job`'s user and `account` on the partition. Funds
    /// are not checked.
    pub fn may_use_partition(&self, job: &Submission<'_>, account: &str, name: &str) -> bool {
        let mut probe = Submission::default();
        probe[Text::User] = job[Text::User].clone();
        probe[Count::Uid] = job[Count::Uid];
        probe[Text::Account] = Some(account.to_owned().into());
        probe[Text::Partition] = Some(name.to_owned().into());
        probe[Count::TimeLimit] = Some(1);
        let occasion = Occasion { by_root: job[Count::Uid] == Some(0), ..Occasion::default() };
        if let Some(cluster) = self.cluster {
            let Some(partition) = cluster.partition(name) else { return false };
            let is_member =
                !cluster.enforces_associations || self.directory.association(&probe, Some(account)).is_some();
            if !is_member || restriction(partition, &probe, occasion, &OwnerGroups::new(self.directory)).is_some() {
                return false;
            }
            probe[Count::MinNodes] = Some(partition.min_nodes).filter(|nodes| *nodes > 1);
        }
        let mut review = Review::default();
        self.examine(&mut probe, occasion, &mut review).is_ok()
            && review.offers.iter().any(|offer| offer.partition == name)
    }

    #[cold]
    pub(super) fn free_partition_for(&self, job: &Submission<'_>, account: &str) -> Option<&Name> {
        let free = self.policy().tariffs.partitions.iter().filter(|tariff| tariff.free && tariff.name != "*");
        free.take(MOST_TRIED).map(|tariff| &tariff.name).find(|name| self.may_use_partition(job, account, name))
    }
}
