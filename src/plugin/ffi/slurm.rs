//! slurmctld behind the plugin's traits: its job lock, and its jobs.

use std::mem::MaybeUninit;
use std::num::NonZeroU32;

use super::request::submission;
use super::values::{c_string, list, text};
use super::{accounting, shim};
use crate::admission::parking::MARK;
use crate::job::{Cluster, Roster, UnixTime};
use crate::plugin::controller::{Controller, Glimpse, HeldBy, JobRecord, Phase, Reading, Thread, Writing};

/// Lets go of a lock, after a panic too.
pub struct Unlock<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Unlock<F> {
    fn drop(&mut self) {
        self.0();
    }
}

pub struct Slurmctld;

impl Slurmctld {
    fn locked<T>(&self, for_writing: bool, work: impl FnOnce(&mut Locked) -> T) -> Option<T> {
        // SAFETY: only the bookkeeper comes here, and it holds no lock of Slurm's or of ours.
        unsafe { shim::bursar_lock_jobs(for_writing) };
        // SAFETY: they were taken just above.
        let _unlock = Unlock(|| unsafe { shim::bursar_unlock_jobs(for_writing) });
        // SAFETY: the locks are held until `work` has returned, and it gets `Writing` only with the write lock.
        self.is_in_charge().then(|| work(&mut unsafe { Locked::assume() }))
    }
}

impl Controller for Slurmctld {
    fn now(&self) -> UnixTime {
        // SAFETY: it takes NULL. Slurm dates its records by this clock, which lags the finer ones.
        unsafe { libc::time(std::ptr::null_mut()) }
    }

    fn is_in_charge(&self) -> bool {
        // SAFETY: it reads two words that always exist.
        unsafe { shim::bursar_is_in_charge() }
    }

    fn reading<T>(&self, work: impl FnOnce(&dyn Reading) -> T) -> Option<T> {
        self.locked(false, |slurm| work(slurm))
    }

    fn writing<T>(&self, work: impl FnOnce(&mut dyn Writing) -> T) -> Option<T> {
        self.locked(true, |slurm| work(slurm))
    }

    fn roster(&self) -> Roster {
        accounting::roster()
    }

    fn release_name(&self) -> String {
        super::process::slurm_release()
    }
}

/// Proof that Slurm's locks are held. What is borrowed from Slurm is borrowed from this.
pub struct Locked {
    now: UnixTime,
}

impl Locked {
    /// # Safety
    /// The job lock is held for as long as the result lives: for writing, if it is used to change a job.
    /// So are the configuration, node and partition locks, if it is asked about the cluster.
    pub unsafe fn assume() -> Self {
        Self { now: Slurmctld.now() }
    }

    /// # Safety
    /// `record` is a live job's.
    pub unsafe fn read(&self, record: *const shim::bursar_record, is_ending: bool) -> JobRecord<'_> {
        let mut job = MaybeUninit::uninit();
        // SAFETY: the caller's guarantee; the shim fills every field.
        let job = unsafe {
            shim::bursar_read_job(record, is_ending, self.now, job.as_mut_ptr());
            job.assume_init_ref()
        };
        // SAFETY: a record's strings last while the job lock is held and nothing changes the job, which takes `&mut self`.
        let (text, mut request) =
            (|pointer| unsafe { text(pointer) }.unwrap_or_default(), unsafe { submission(&job.request, false) });
        request.count_named_nodes();
        let reason = text(job.reason);
        JobRecord {
            glimpse: Glimpse {
                id: job.glimpse.id,
                fingerprint: job.glimpse.fingerprint,
                array_tasks: job.glimpse.array_tasks,
            },
            label: (job.label_mark != 0).then(|| {
                compact_str::format_compact!("{}{}{}", job.label_whole, job.label_mark as u8 as char, job.label_part)
            }),
            leader: NonZeroU32::new(job.leader),
            phase: match job.phase {
                shim::BURSAR_PENDING => Phase::Pending,
                shim::BURSAR_BOOTING => Phase::Booting,
                shim::BURSAR_RUNNING => Phase::Running,
                shim::BURSAR_SUSPENDED => Phase::Suspended,
                shim::BURSAR_RESIZING => Phase::Resizing,
                shim::BURSAR_ENDED => Phase::Ended,
                _ => Phase::NeverRan,
            },
            held_by: match job.hold {
                shim::BURSAR_NOT_HELD => HeldBy::Nobody,
                shim::BURSAR_HELD_BY_USER => HeldBy::User,
                shim::BURSAR_HELD_BY_ADMIN if !reason.starts_with(MARK) => HeldBy::Admin,
                _ => HeldBy::Bursar,
            },
            reason,
            submitted: job.submitted,
            started: job.started,
            resized: job.resized,
            ended: job.ended,
            seconds: job.seconds,
            allocation: text(job.allocation),
            state: text(job.state),
            backfilled: job.backfilled,
            requeued: job.requeued,
            site_factor: job.site_factor,
            job: request,
        }
    }

    fn find(&self, id: u32) -> Option<*mut shim::bursar_record> {
        // SAFETY: the job lock is held.
        Some(unsafe { shim::bursar_find_job(id) }).filter(|record| !record.is_null())
    }

    pub fn hand_over(&mut self, id: u32) {
        // SAFETY: the record is live, and the write lock held.
        self.find(id).into_iter().for_each(|record| unsafe { shim::bursar_hand_over(record) });
    }

    pub fn set_site_factors(&mut self, factors: &[(u32, u32)]) {
        let list: Vec<_> = factors.iter().map(|&(id, factor)| shim::bursar_factor { id, factor }).collect();
        // SAFETY: the write lock is held, and the list is as long as is said.
        unsafe { shim::bursar_set_site_factors(list.as_ptr(), list.len()) }
    }
}

impl Reading for Locked {
    fn now(&self) -> UnixTime {
        self.now
    }

    fn jobs_changed(&self) -> UnixTime {
        // SAFETY: the job lock is held.
        unsafe { shim::bursar_jobs_changed() }
    }

    fn partitions_changed(&self) -> UnixTime {
        // SAFETY: the partition lock is held.
        unsafe { shim::bursar_partitions_changed() }
    }

    fn glimpses(&self) -> Vec<Glimpse> {
        const _: () = assert!(size_of::<Glimpse>() == size_of::<shim::bursar_glimpse>());
        // SAFETY: the job lock is held; both types are the same three integers.
        unsafe { list(shim::bursar_job_count(), |to: *mut Glimpse, room| shim::bursar_glimpses(to.cast(), room)) }
    }

    fn job(&self, id: u32) -> Option<JobRecord<'_>> {
        // SAFETY: the record was found under the lock that is still held.
        self.find(id).map(|record| unsafe { self.read(record, false) })
    }

    fn cluster(&self, earlier: Option<&Cluster>) -> Cluster {
        self.read_cluster(earlier)
    }

    fn has_answered(&self, thread: Thread) -> bool {
        // SAFETY: any number may be asked about.
        unsafe { shim::bursar_has_answered(thread) }
    }
}

impl Writing for Locked {
    fn park(&mut self, id: u32, reason: &str) {
        // SAFETY: the record is live, the write lock held, and the shim copies the reason.
        self.find(id).into_iter().for_each(|record| unsafe { shim::bursar_park(record, c_string(reason).as_ptr()) });
    }

    fn release(&mut self, id: u32) {
        // SAFETY: the record is live, and the write lock held.
        self.find(id).into_iter().for_each(|record| unsafe { shim::bursar_release(record) });
    }

    fn reprioritize(&mut self, id: u32, site_factor: u32) {
        // SAFETY: the write lock is held.
        unsafe { shim::bursar_reprioritize(id, site_factor) }
    }
}
