//! Who may change a job, and what an update does to its hold. Most releases call `job_modify` before they check the
//! caller, so the hook must know what Slurm will allow.

use crate::plugin::call::PriorityChange;
use crate::plugin::controller::SlurmHold;
use crate::policy::Overrides;

/// What Slurm knows of the user who asks for an update.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    pub uid: u32,
    /// The caller is root, `SlurmUser`, or has at least `AdminLevel=Operator`.
    pub is_operator: bool,
    pub is_owner: bool,
    pub coordinates_account: bool,
    /// `None` means that the update names no account.
    pub coordinates_new_account: Option<bool>,
}

/// What bursar does to a pending job before Slurm applies an update to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response {
    Nothing,
    Park,
    /// Keep the job from starting until the next pass, which parks it. The update itself stays as it is, because Slurm
    /// passes the same request to each record of an array or a heterogeneous job.
    Delay,
    /// Slurm treats a held job's priority differently. So the job is released and delayed, takes the update as its
    /// unparked twin would, and is parked again by the next pass unless it is then held.
    Unpark,
    RefuseRelease,
    Override,
}

impl Caller {
    pub fn may_update(self) -> bool {
        self.is_operator || self.is_owner || (self.coordinates_account && self.coordinates_new_account != Some(false))
    }

    pub fn may_override(self, overrides: Overrides) -> bool {
        self.is_operator && overrides == Overrides::Operators
    }

    /// `may_start` says whether the job's funds, dates and throttles would let it start.
    pub fn response(self, hold: SlurmHold, change: PriorityChange, may_start: bool, overrides: Overrides) -> Response {
        use PriorityChange::{Hold, Release, Set};
        match (hold, change) {
            _ if !self.may_update() => Response::Nothing,
            (SlurmHold::Parked, Release) if self.may_override(overrides) => Response::Override,
            (SlurmHold::Parked, Release) => Response::RefuseRelease,
            (SlurmHold::Parked, Hold | Set) => Response::Unpark,
            _ if may_start => Response::Nothing,
            (SlurmHold::None, PriorityChange::None) => Response::Park,
            (SlurmHold::None, _) | (SlurmHold::User, Release) => Response::Delay,
            (SlurmHold::Admin, Release) if self.is_operator => Response::Delay,
            _ => Response::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(role: &str) -> Caller {
        Caller {
            is_operator: role == "operator",
            is_owner: role == "owner",
            coordinates_account: role == "coordinator",
            ..Caller::default()
        }
    }

    /// As `_update_job` in Slurm's job_mgr.c decides.
    #[test]
    fn only_the_owner_an_operator_or_a_coordinator_of_both_accounts_may_update_a_job() {
        let new_accounts = [None, Some(true), Some(false)];
        for (role, allowed) in [
            ("owner", [true, true, true]),
            ("operator", [true, true, true]),
            ("coordinator", [true, true, false]),
            ("stranger", [false, false, false]),
        ] {
            let may_update = |coordinates_new_account| Caller { coordinates_new_account, ..caller(role) }.may_update();
            assert_eq!(new_accounts.map(may_update), allowed, "{role}");
        }
    }

    #[test]
    fn each_update_of_a_job_that_may_not_start_gets_its_response() {
        use Response::{Delay, Nothing, Override, Park, RefuseRelease, Unpark};
        let changes = [PriorityChange::None, PriorityChange::Hold, PriorityChange::Set, PriorityChange::Release];
        for (role, overrides, hold, responses) in [
            ("owner", Overrides::Operators, SlurmHold::None, [Park, Delay, Delay, Delay]),
            ("owner", Overrides::Operators, SlurmHold::User, [Nothing, Nothing, Nothing, Delay]),
            ("owner", Overrides::Operators, SlurmHold::Admin, [Nothing; 4]),
            ("owner", Overrides::Operators, SlurmHold::Parked, [Nothing, Unpark, Unpark, RefuseRelease]),
            ("coordinator", Overrides::Operators, SlurmHold::User, [Nothing, Nothing, Nothing, Delay]),
            ("coordinator", Overrides::Operators, SlurmHold::Admin, [Nothing; 4]),
            ("coordinator", Overrides::Operators, SlurmHold::Parked, [Nothing, Unpark, Unpark, RefuseRelease]),
            ("operator", Overrides::Nobody, SlurmHold::Admin, [Nothing, Nothing, Nothing, Delay]),
            ("operator", Overrides::Nobody, SlurmHold::Parked, [Nothing, Unpark, Unpark, RefuseRelease]),
            ("operator", Overrides::Operators, SlurmHold::Admin, [Nothing, Nothing, Nothing, Delay]),
            ("operator", Overrides::Operators, SlurmHold::Parked, [Nothing, Unpark, Unpark, Override]),
            ("stranger", Overrides::Operators, SlurmHold::None, [Nothing; 4]),
            ("stranger", Overrides::Operators, SlurmHold::User, [Nothing; 4]),
            ("stranger", Overrides::Operators, SlurmHold::Parked, [Nothing; 4]),
        ] {
            let got = changes.map(|change| caller(role).response(hold, change, false, overrides));
            assert_eq!(got, responses, "{role} with {hold:?} under {overrides:?}");
            if hold != SlurmHold::Parked {
                assert_eq!(changes.map(|change| caller(role).response(hold, change, true, overrides)), [Nothing; 4]);
            }
        }
    }
}
