//! What a call of `job_submit` or `job_modify` says beside the job.

use super::controller::RequestId;

#[derive(Clone, Copy, Default)]
pub struct Call {
    pub request: RequestId,
    /// The caller is root or `SlurmUser`.
    pub by_root: bool,
    /// The job is a component of a heterogeneous job, and not the first.
    pub is_later_component: bool,
    pub is_crontab: bool,
    pub sets_begin_time: bool,
    pub priority: PriorityChange,
}

impl Call {
    /// Whether this request has the thread or the memory of `earlier`, which must then be over.
    pub fn succeeds(&self, earlier: RequestId) -> bool {
        // One request can bring several jobs, with a call for each.
        let may_be_the_same = self.is_later_component || self.is_crontab;
        !may_be_the_same && (self.request.thread == earlier.thread || self.request.address == earlier.address)
    }
}

/// What a request does to a job's priority.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PriorityChange {
    #[default]
    None,
    Hold,
    Release,
    /// It gives a priority or a nice value.
    Set,
}
