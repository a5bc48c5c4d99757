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
    /// One request can bring several jobs, with a call for each.
    pub fn may_follow_own_jobs(&self) -> bool {
        self.is_later_component || self.is_crontab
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
