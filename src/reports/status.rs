//! The status that the controller last wrote to the ledger.

use serde::{Deserialize, Serialize};

use super::{Error, Records, Report};
use crate::job::Name;
use crate::ledger::{ControllerStatus, ParkedJob};

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub cluster: Name,
    /// This is `None` if no controller has written to this ledger.
    pub controller: Option<ControllerStatus>,
    /// The site's time zone, if it has a name.
    pub timezone: Option<String>,
    pub stale: bool,
    pub running_jobs: usize,
    /// The number of runs whose end was not observed. `bursar reconcile` replaces their estimates.
    pub estimates: usize,
    pub parked: Vec<ParkedJob>,
}

impl Status {
    pub fn is_healthy(&self) -> bool {
        !self.stale && self.controller.as_ref().is_some_and(|controller| controller.policy_problems.is_empty())
    }
}

pub fn report(records: Records<'_>) -> Result<Report<Status>, Error> {
    let ledger = records.ledger;
    let status = ledger.read(|| {
        let controller = ledger.controller_status()?;
        Ok(Status {
            cluster: ledger.cluster_name()?,
            stale: controller.as_ref().is_some_and(|status| status.is_stale(records.policy.calendar.now().time)),
            controller,
            timezone: records.policy.calendar.zone.iana_name().map(String::from),
            running_jobs: ledger.open_runs()?.len(),
            estimates: ledger.estimates()?.len(),
            parked: ledger.parked_jobs()?,
        })
    })?;
    Ok(records.report(status, None))
}
