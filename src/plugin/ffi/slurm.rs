//! slurmctld behind the plugin's traits.

use std::ffi::{CStr, OsStr, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::request::{c_string, count, submission, text};
use super::shim;
use crate::admission::parking::MARK;
use crate::job::{
    Association, Cluster, Count, Directory, Grain, GresCounts, Name, NodeShape, Partition, Qos, Roster, Submission,
    Text, UnixTime, folded,
};
use crate::plugin::controller::{Controller, Glimpse, HeldBy, JobRecord, Phase, Reading, Thread, Writing};

/// The error has something to say, unless this is simply not the controller.
pub fn check_process() -> Result<(), Option<String>> {
    // SAFETY: these only compare addresses, and the name of a symbol is a constant.
    let (is_controller, missing, is_copy) =
        unsafe { (shim::bursar_is_controller(), text(shim::bursar_missing_symbol()), shim::bursar_is_copy()) };
    match missing {
        _ if !is_controller => Err(None),
        Some(symbol) => Err(Some(format!("this slurmctld lacks `{symbol}`, so bursar stays idle and checks no job"))),
        None if is_copy => Err(Some("its plugin files are copies, and must be links to one file; only the first role to load works until they are".into())),
        None => Ok(()),
    }
}

/// The policy file, and the controller's state folder.
pub fn paths() -> (PathBuf, PathBuf) {
    let mut policy = [0; libc::PATH_MAX as usize];
    // SAFETY: the shim ends the path within its room; Slurm has read its configuration before it loads any plugin.
    unsafe {
        shim::bursar_policy_path(policy.as_mut_ptr(), policy.len());
        (
            OsStr::from_bytes(CStr::from_ptr(policy.as_ptr()).to_bytes()).into(),
            name(shim::bursar_settings().state_folder).as_str().into(),
        )
    }
}

pub fn log(is_error: bool, line: &str) {
    // SAFETY: the shim takes the line as an argument, not as a format.
    unsafe { shim::bursar_log(is_error, c_string(line).as_ptr()) }
}

/// Signals are for Slurm's own thread to take.
pub fn block_signals() {
    // SAFETY: it changes only this thread's mask.
    unsafe { shim::bursar_block_signals() }
}

/// # Safety
/// `pointer` is NULL or a C string.
unsafe fn name(pointer: *const c_char) -> Name {
    // SAFETY: the caller's guarantee.
    unsafe { text(pointer) }.unwrap_or_default().as_ref().into()
}

/// # Safety
/// `fill` writes as many items as it has room for, up to the number that it returns.
unsafe fn list<T>(guess: usize, fill: impl Fn(*mut T, usize) -> usize) -> Vec<T> {
    let mut items = Vec::with_capacity(guess);
    loop {
        let total = fill(items.as_mut_ptr(), items.capacity());
        if total <= items.capacity() {
            // SAFETY: the caller's guarantee.
            unsafe { items.set_len(total) };
            return items;
        }
        items.reserve_exact(total);
    }
}

/// Lets go of a lock, after a panic too.
struct Unlock<F: FnMut()>(F);

impl<F: FnMut()> Drop for Unlock<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Accounting's lock comes after all of the controller's, and before none of ours that a hook takes.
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
        account: name(found.account),
        is_default: found.is_default,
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
        lifts_node_limits: found.lifts_node_limits,
    }
}

/// Each with whether its jobs can be preempted.
fn every_qos() -> Vec<(Qos, bool)> {
    // SAFETY: the lock is held, and the shim fills lists as `list` asks.
    with_accounting(|| unsafe {
        list(64, |to, room| shim::bursar_qos_list(to, room))
            .iter()
            .map(|found| (qos(found), found.preemptible))
            .collect()
    })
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
        // SAFETY: the lock is held, and the shim fills lists as `list` asks.
        let associations = with_accounting(|| unsafe {
            list(0, |to, room| shim::bursar_associations(to, room)).iter().map(|found| association(found)).collect()
        });
        Roster { associations, qos: every_qos().into_iter().map(|(qos, _)| qos).collect() }
    }

    fn release_name(&self) -> String {
        let [_, year, month, micro] = shim::BURSAR_SLURM_VERSION.to_be_bytes();
        format!("{year}.{month:02}.{micro}")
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
        let (text, request) =
            (|pointer| unsafe { text(pointer) }.unwrap_or_default(), unsafe { submission(&job.request, false) });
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

    /// Returns the record, unless the job is gone, is held or has a priority that an admin set.
    pub fn set_site_factor(&mut self, id: u32, factor: u32) -> Option<*mut shim::bursar_record> {
        // SAFETY: the record is live, and the write lock held.
        unsafe {
            self.find(id)
                .filter(|record| shim::bursar_is_prioritized(*record))
                .inspect(|record| shim::bursar_set_site_factor(*record, factor))
        }
    }

    fn shapes(&self, partition: &shim::bursar_partition) -> Vec<NodeShape> {
        // SAFETY: the node and partition locks are held, and the shim fills lists as `list` asks.
        let nodes =
            unsafe { list(partition.nodes as usize, |to, room| shim::bursar_nodes(partition.record, to, room)) };
        // SAFETY: the same locks keep the string.
        let gres = |node: &shim::bursar_node| unsafe { text(node.gres) }.unwrap_or_default();
        let figures = |node: &shim::bursar_node| (node.cpus, node.threads_per_core, node.sockets, node.memory_mb);
        let mut shapes: Vec<NodeShape> = Vec::new();
        for alike in nodes.chunk_by(|one, other| figures(one) == figures(other) && gres(one) == gres(other)) {
            let ((cpus, threads_per_core, sockets, memory_mb), count) = (figures(&alike[0]), alike.len() as u64);
            let shape = NodeShape {
                count,
                cpus,
                threads_per_core,
                sockets,
                memory_mb,
                gres: GresCounts::parse(&gres(&alike[0])),
            };
            match shapes.iter_mut().find(|known| NodeShape { count, ..(*known).clone() } == shape) {
                Some(known) => known.count += count,
                None => shapes.push(shape),
            }
        }
        shapes
    }

    fn partition(&self, found: &shim::bursar_partition, earlier: Option<&Cluster>) -> Partition {
        // SAFETY: the partition lock is held.
        let name = |pointer| unsafe { name(pointer) };
        let names = |pointer| {
            name(pointer)
                .split(',')
                .filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("all"))
                .map(folded)
                .collect()
        };
        let known = earlier.and_then(|cluster| cluster.partition(&name(found.name))).map(|partition| &partition.shapes);
        Partition {
            name: name(found.name),
            closed: found.closed,
            default_minutes: count(found.default_minutes),
            max_minutes: count(found.max_minutes),
            qos_minutes: count(found.qos_minutes),
            min_nodes: found.min_nodes,
            max_nodes: count(found.max_nodes),
            allow_accounts: names(found.allow_accounts),
            deny_accounts: names(found.deny_accounts),
            allow_qos: names(found.allow_qos),
            deny_qos: names(found.deny_qos),
            default_mb_per_cpu: count(found.default_mb_per_cpu),
            default_mb_per_node: count(found.default_mb_per_node),
            default_mb_per_gpu: count(found.default_mb_per_gpu),
            default_cpus_per_gpu: count(found.default_cpus_per_gpu),
            max_mb_per_cpu: count(found.max_mb_per_cpu),
            ignores_memory: found.ignores_memory,
            one_task_per_core: found.one_task_per_core,
            grain: match found.grain {
                shim::BURSAR_BY_CPU => Grain::Cpu,
                shim::BURSAR_BY_CORE => Grain::Core,
                shim::BURSAR_BY_SOCKET => Grain::Socket,
                _ => Grain::Node,
            },
            preemptible: found.preemptible,
            shapes: known
                .filter(|shapes| shapes.iter().map(|shape| shape.count).sum::<u64>() == found.nodes)
                .cloned()
                .unwrap_or_else(|| self.shapes(found)),
        }
    }
}

impl Directory for Locked {
    fn association(&self, job: &Submission<'_>, account: Option<&str>) -> Option<Association> {
        let (account, partition) = (
            account.map(c_string),
            job[Text::Partition].as_deref().and_then(|list| list.split(',').next()).map(c_string),
        );
        let pointer = |text: &Option<std::ffi::CString>| text.as_ref().map_or(std::ptr::null(), |text| text.as_ptr());
        let (uid, mut found) = (job[Count::Uid]? as u32, MaybeUninit::uninit());
        // SAFETY: the lock is held, and the shim fills `found` when it says so.
        with_accounting(|| unsafe {
            shim::bursar_association(uid, pointer(&account), pointer(&partition), found.as_mut_ptr())
                .then(|| association(found.assume_init_ref()))
        })
    }

    fn qos(&self, name: &str) -> Option<Qos> {
        let mut found = MaybeUninit::uninit();
        // SAFETY: the lock is held, and the shim fills `found` when it says so.
        with_accounting(|| unsafe {
            shim::bursar_find_qos(c_string(name).as_ptr(), found.as_mut_ptr()).then(|| qos(found.assume_init_ref()))
        })
    }

    fn reservation_partition(&self, reservation: &str) -> Option<Name> {
        // SAFETY: reservations are guarded by the node lock, which is held.
        Some(unsafe { name(shim::bursar_reservation_partition(c_string(reservation).as_ptr())) })
            .filter(|name| !name.is_empty())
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
        // SAFETY: the configuration and partition locks are held, and the shim fills lists as `list` asks.
        let (settings, partitions) =
            unsafe { (shim::bursar_settings(), list(64, |to, room| shim::bursar_partitions(to, room))) };
        // SAFETY: the same locks keep the strings.
        let name = |pointer| unsafe { name(pointer) };
        let weights = [
            ("age", settings.age_weight),
            ("association", settings.association_weight),
            ("fair share", settings.fair_share_weight),
            ("job size", settings.size_weight),
            ("partition", settings.partition_weight),
            ("QOS", settings.qos_weight),
        ];
        Cluster {
            name: folded(&name(settings.cluster)),
            partitions: partitions.iter().map(|found| self.partition(found, earlier)).collect(),
            default_partition: partitions.iter().find(|found| found.is_default).map(|found| name(found.name)),
            enforces_associations: settings.enforces_associations,
            preemptible_qos: every_qos()
                .into_iter()
                .filter(|(_, preemptible)| *preemptible)
                .map(|(qos, _)| qos.name)
                .collect(),
            priority_weights: weights
                .into_iter()
                .filter(|(_, weight)| *weight > 0)
                .map(|(factor, weight)| (factor.into(), weight))
                .collect(),
        }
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
        // SAFETY: the record is live, and the write lock held.
        self.set_site_factor(id, site_factor)
            .into_iter()
            .for_each(|record| unsafe { shim::bursar_reprioritize(record) });
    }
}
