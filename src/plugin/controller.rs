//! All that the plugin asks of slurmctld.

use std::borrow::Cow;
use std::num::NonZeroU32;

use crate::job::{Cluster, Directory, Name, Roster, Submission, UnixTime};

/// Enough of a job to tell whether it has changed.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Glimpse {
    pub id: u32,
    pub fingerprint: u32,
    /// The pending tasks that its record stands for.
    pub array_tasks: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Pending,
    /// It has its nodes, but its time has not begun.
    Booting,
    Running,
    Suspended,
    /// Only jobcomp sees this: the run before a resize, with the old resources.
    Resizing,
    Ended,
    NeverRan,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeldBy {
    Nobody,
    User,
    Admin,
    Bursar,
}

#[derive(Clone, Debug)]
pub struct JobRecord<'a> {
    pub glimpse: Glimpse,
    pub label: Option<Name>,
    /// The first component, if it is a part of a heterogeneous job.
    pub leader: Option<NonZeroU32>,
    pub phase: Phase,
    pub held_by: HeldBy,
    /// Why it is held.
    pub reason: Cow<'a, str>,
    pub submitted: UnixTime,
    pub started: UnixTime,
    pub resized: UnixTime,
    /// Now, for a job that has not ended.
    pub ended: UnixTime,
    /// What it has run since it `started`, without suspension.
    pub seconds: u64,
    pub allocation: Cow<'a, str>,
    /// How it ended.
    pub state: Cow<'a, str>,
    pub backfilled: bool,
    pub requeued: bool,
    pub site_factor: u32,
    pub job: Submission<'a>,
}

/// The thread that serves a request.
pub type Thread = i32;

/// The controller while its jobs, nodes and partitions are locked, at least for reading.
pub trait Reading: Directory {
    fn now(&self) -> UnixTime;
    /// The second in which any job last changed.
    fn jobs_changed(&self) -> UnixTime;
    fn partitions_changed(&self) -> UnixTime;
    fn glimpses(&self) -> Vec<Glimpse>;
    fn job(&self, id: u32) -> Option<JobRecord<'_>>;
    /// To be quick, it may take the nodes of a partition from `earlier` if their number is the same.
    fn cluster(&self, earlier: Option<&Cluster>) -> Cluster;
    /// Whether the request that `thread` was serving is certainly over.
    fn has_answered(&self, thread: Thread) -> bool;
}

/// The controller while its jobs are locked for writing. These call hooks, so the office must not be held.
pub trait Writing: Reading {
    fn park(&mut self, id: u32, reason: &str);
    fn release(&mut self, id: u32);
    /// Applies a new site factor at once, unless the job is held.
    fn reprioritize(&mut self, id: u32, site_factor: u32);
}

pub trait Controller {
    fn now(&self) -> UnixTime;
    fn is_in_charge(&self) -> bool;
    /// Both do nothing unless the controller is in charge, with its jobs loaded.
    fn reading<T>(&self, work: impl FnOnce(&dyn Reading) -> T) -> Option<T>;
    fn writing<T>(&self, work: impl FnOnce(&mut dyn Writing) -> T) -> Option<T>;
    fn roster(&self) -> Roster;
    fn release_name(&self) -> String;
}
