//! The status that the controller last wrote to the ledger.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Error, Question, Records, Report, Viewer, reservations};
use crate::books::Grants;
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
    /// The reservations that are charged.
    #[serde(default)]
    pub reservations: Vec<reservations::Row>,
}

impl Status {
    pub fn is_healthy(&self) -> bool {
        !self.stale && self.controller.as_ref().is_some_and(|controller| controller.policy_problems.is_empty())
    }
}

#[derive(Default, clap::Args, Serialize, Deserialize)]
pub struct Query {}

impl Question for Query {
    const ROUTE: &str = "status";
    type Answer = Status;

    /// The status is only for admins, because it names every project's parked jobs.
    fn answer(&self, records: Records<'_>, viewer: &Viewer) -> Result<Report<Status>, Error> {
        viewer.require_admin("the status")?;
        report(records)
    }
}

fn report(records: Records<'_>) -> Result<Report<Status>, Error> {
    let ledger = records.ledger;
    let reserving: BTreeSet<Name> =
        ledger.open_reservations()?.list.into_iter().map(|open| open.booking.account).collect();
    let reservations = if reserving.is_empty() {
        Vec::new()
    } else {
        reservations::rows(&records.balances(None, Some(&reserving), Grants::Live)?)
    };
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
            reservations: reservations.clone(),
        })
    })?;
    Ok(records.report(status, None))
}
