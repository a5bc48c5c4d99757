//! Associations and QOS, from the controller's cache of them.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use super::shim;
use super::slurm::{Locked, Unlock};
use super::values::{c_string, count, list, name, text};
use crate::job::groups::{GROUPS, GroupNames, GroupsUnknown};
use crate::job::{AccountTree, Association, Branch, Count, Directory, Name, Qos, Roster, Submission, Text, folded};

/// Accounting's lock is taken last, after the controller's locks and the plugin's.
fn with_accounting<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: no hook that comes here is called with this lock held.
    unsafe { shim::bursar_lock_accounting() };
    // SAFETY: it was taken just above.
    let _unlock = Unlock(|| unsafe { shim::bursar_unlock_accounting() });
    work()
}

/// # Safety
/// Accounting's lock has been held since the shim filled `found`.
unsafe fn association(found: &shim::bursar_association) -> Association {
    // SAFETY: the caller's guarantee.
    let name = |pointer| unsafe { name(pointer) };
    Association {
        user: name(found.user),
        uid: count(found.uid).map(|uid| uid as u32),
        account: name(found.account),
        partition: name(found.partition),
        is_default: found.is_default,
        allowed_qos: Vec::new(),
        default_qos: name(found.default_qos),
        max_minutes: count(found.max_minutes),
        ancestors: found
            .ancestors
            .iter()
            .take_while(|pointer| !pointer.is_null())
            .map(|pointer| name(*pointer))
            .collect(),
    }
}

/// # Safety
/// Accounting's lock has been held since the shim filled `found`.
unsafe fn qos(found: &shim::bursar_qos) -> Qos {
    // SAFETY: the caller's guarantee.
    let name = unsafe { name(found.name) };
    Qos {
        name,
        max_minutes: count(found.max_minutes),
        lifts_time_limit: found.lifts_time_limit,
        priority: found.priority,
        lifts_max_nodes: found.lifts_max_nodes,
        lifts_min_nodes: found.lifts_min_nodes,
        overrides_partition_qos: found.overrides_partition_qos,
        usage_factor: Some(found.usage_factor),
    }
}

/// Each QOS comes with whether its jobs can be preempted.
pub fn every_qos() -> Vec<(Qos, bool)> {
    // SAFETY: the lock is held, and the shim fills lists as `list` asks.
    with_accounting(|| unsafe {
        list(64, |to, room| shim::bursar_qos_list(to, room))
            .iter()
            .map(|found| (qos(found), found.preemptible))
            .collect()
    })
}

/// The roster's default and reserved partitions are left for the reader to fill in from the cluster.
pub fn roster() -> Roster {
    // SAFETY: the lock is held, and the shim fills lists as `list` asks.
    with_accounting(|| unsafe {
        let all_qos = list(64, |to, room| shim::bursar_qos_list(to, room));
        let with_qos = |found: &shim::bursar_association| {
            let allowed = all_qos.iter().filter(|qos| shim::bursar_has_qos(found.allowed_qos, qos.id));
            Association { allowed_qos: allowed.map(|qos| name(qos.name)).collect(), ..association(found) }
        };
        Roster {
            associations: list(0, |to, room| shim::bursar_associations(to, room)).iter().map(with_qos).collect(),
            qos: all_qos.iter().map(|found| qos(found)).collect(),
            ..Roster::default()
        }
    })
}

pub fn account_tree() -> Option<AccountTree> {
    // With room for as many as there were last time, one walk over Slurm's lists is enough.
    static EXPECTED: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the lock is held, and the shim fills lists as `list` asks.
    let relations: Vec<(shim::bursar_tie, Name, Name)> = with_accounting(|| unsafe {
        let found = list(EXPECTED.load(Ordering::Relaxed), |to, room| shim::bursar_relations(to, room));
        found.iter().map(|relation| (relation.tie, name(relation.account), name(relation.name))).collect()
    });
    EXPECTED.store(relations.len(), Ordering::Relaxed);
    let mut tree = AccountTree::default();
    for (tie, account, name) in relations {
        match tie {
            shim::BURSAR_PARENT => _ = tree.accounts.insert(folded(&account), Branch::under(folded(&name))),
            shim::BURSAR_COORDINATOR => _ = tree.coordinators.entry(folded(&account)).or_default().insert(name),
            _ => _ = tree.operators.insert(name),
        }
    }
    (!tree.accounts.is_empty()).then_some(tree)
}

/// The partition for which Slurm looks up the job's association. `None` means the default one.
fn first_partition(job: &Submission<'_>) -> Option<CString> {
    job.first_partition().map(c_string).or_else(|| {
        let reservation = c_string(job[Text::Reservation].as_deref()?);
        // SAFETY: only a request lacks a partition, and its hook has the node lock, which guards reservations.
        unsafe { text(shim::bursar_reserved_partition(reservation.as_ptr())) }.map(|name| c_string(&name))
    })
}

fn pointer(text: &Option<CString>) -> *const c_char {
    text.as_ref().map_or(std::ptr::null(), |text| text.as_ptr())
}

/// `read` is called under accounting's lock, with the membership of the job's user.
fn with_association<T>(
    job: &Submission<'_>,
    account: Option<&str>,
    read: impl FnOnce(&shim::bursar_association) -> T,
) -> Option<T> {
    let (account, partition) = (account.map(c_string), first_partition(job));
    let (uid, mut found) = (job[Count::Uid]? as u32, MaybeUninit::uninit());
    // SAFETY: the lock is held, and the shim fills `found` when it says so.
    with_accounting(|| unsafe {
        shim::bursar_association(uid, pointer(&account), pointer(&partition), found.as_mut_ptr())
            .then(|| read(found.assume_init_ref()))
    })
}

impl Directory for Locked {
    fn ancestors(&self, job: &Submission<'_>, account: &str) -> Vec<Name> {
        let (Some(uid), account, partition) = (job[Count::Uid], c_string(account), first_partition(job)) else {
            return Vec::new();
        };
        // SAFETY: the lock is held, and the shim fills lists as `list` asks.
        with_accounting(|| unsafe {
            let fill = |to, room| shim::bursar_ancestors(uid as u32, account.as_ptr(), pointer(&partition), to, room);
            list(8, fill).iter().map(|above| folded(&name(*above))).collect()
        })
    }

    fn association(&self, job: &Submission<'_>, account: Option<&str>) -> Option<Association> {
        // SAFETY: the lock is held.
        with_association(job, account, |found| unsafe { association(found) })
    }

    fn default_account(&self, job: &Submission<'_>) -> Option<Name> {
        let uid = job[Count::Uid]? as u32;
        // SAFETY: the lock is held, so the name lasts until it is copied.
        with_accounting(|| unsafe { text(shim::bursar_default_account(uid)) }.map(|name| folded(&name)))
    }

    fn may_use_qos(&self, job: &Submission<'_>, account: &str, qos: &str) -> bool {
        let mut record = MaybeUninit::uninit();
        // SAFETY: the lock is held, and the shim fills `record` when it says so.
        let may_use = |found: &shim::bursar_association| unsafe {
            shim::bursar_find_qos(c_string(qos).as_ptr(), record.as_mut_ptr())
                && (found.allowed_qos.is_null() || shim::bursar_has_qos(found.allowed_qos, record.assume_init_ref().id))
        };
        with_association(job, Some(account), may_use).unwrap_or(true)
    }

    fn groups(&self, job: &Submission<'_>) -> Result<GroupNames, GroupsUnknown> {
        GROUPS.get(job[Count::Uid].ok_or(GroupsUnknown::NoSuchUser)? as u32, Instant::now())
    }

    fn qos(&self, name: &str) -> Option<Qos> {
        let mut found = MaybeUninit::uninit();
        // SAFETY: the lock is held, and the shim fills `found` when it says so.
        with_accounting(|| unsafe {
            shim::bursar_find_qos(c_string(name).as_ptr(), found.as_mut_ptr()).then(|| qos(found.assume_init_ref()))
        })
    }
}
