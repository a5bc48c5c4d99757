//! What the server answers from: the last good policy, Slurm's associations, and the ledger, read by few at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Shared;
use super::caller::{Caller, Identity};
use super::failure::{Failure, aside};
use crate::job::Name;
use crate::ledger::{self, Ledger, PATIENCE};
use crate::policy::{Policy, Sources, Stamps};
use crate::reports::{Records, Viewer};

const ROUND: Duration = Duration::from_secs(1);
const MEMBERS_LAST: Duration = Duration::from_secs(2);
const PASS_MINUTES: usize = 180;

/// Readers of one process share their lock on the ledger. If many overlapped, the controller could never write.
type Lane = Arc<tokio::sync::Mutex<()>>;

/// Each user's accounts, as Slurm names them.
type Members = HashMap<Name, Vec<Name>>;

pub struct Desk {
    policy: Mutex<Arc<Policy>>,
    /// What is wrong with the policy's files as they stand.
    pub problems: Mutex<Vec<String>>,
    members: Mutex<Option<(Instant, Arc<Members>)>>,
    /// The seconds of the slowest pass that was seen in each minute since 1970.
    pub passes: Mutex<BTreeMap<i64, f64>>,
    users: Lane,
    /// Those who may read every account's books wait apart, since they take long.
    admins: Lane,
}

impl Desk {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy: Mutex::new(policy),
            problems: Mutex::default(),
            members: Mutex::default(),
            passes: Mutex::default(),
            users: Lane::default(),
            admins: Lane::default(),
        }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.lock().clone()
    }

    pub fn keep_up(&self) {
        let mut read: Option<Stamps> = None;
        loop {
            if read.as_ref().is_none_or(|read| read.renewed() != *read) {
                read = Some(self.reload(read.is_some()));
            }
            // A fault of the ledger is told to whoever asks for a report.
            let _ = self.sample_pass();
            thread::sleep(ROUND);
        }
    }

    fn reload(&self, is_edit: bool) -> Stamps {
        let mut sources = Sources::default();
        match Policy::read(&self.policy().path, &mut sources) {
            Ok(policy) => {
                *self.policy.lock() = Arc::new(policy);
                self.problems.lock().clear();
                is_edit.then(|| eprintln!("bursar: policy loaded"));
            }
            Err(problems) => {
                *self.problems.lock() = problems.0.iter().map(ToString::to_string).collect();
                eprintln!("bursar: {}; the last good policy stays in force", problems.0[0]);
            }
        }
        sources.stamps().clone()
    }

    fn sample_pass(&self) -> ledger::Result<()> {
        if let Some(status) = Ledger::open(&self.policy().ledger, ROUND)?.controller_status()? {
            let mut passes = self.passes.lock();
            let slowest = passes.entry(status.last_pass / 60).or_default();
            *slowest = slowest.max(status.pass_seconds);
            passes.retain(|minute, _| minute.abs_diff(status.last_pass / 60) < PASS_MINUTES as u64);
        }
        Ok(())
    }

    fn members(&self, ledger: &Ledger) -> ledger::Result<Arc<Members>> {
        if let Some((_, members)) = self.members.lock().as_ref().filter(|(read, _)| read.elapsed() < MEMBERS_LAST) {
            return Ok(members.clone());
        }
        let mut members = Members::new();
        for association in ledger.roster()?.associations {
            members.entry(association.user).or_default().push(association.account);
        }
        Ok(self.members.lock().insert((Instant::now(), Arc::new(members))).1.clone())
    }

    fn viewer(&self, Records { policy, ledger }: Records<'_>, identity: &Identity) -> ledger::Result<Viewer> {
        if identity.is_admin(policy) {
            return Ok(Viewer::Admin);
        }
        let members = self.members(ledger)?;
        let accounts = members.get(&identity.name).into_iter().flatten();
        let member_of =
            accounts.map(|account| policy.accounts.canonical(&crate::job::folded(account)).into()).collect();
        Ok(Viewer::User { name: identity.name.clone(), member_of })
    }
}

/// The ledger is opened each time, so that one that was replaced or migrated is noticed.
async fn in_lane<T: Send + 'static>(
    lane: &Lane,
    policy: Arc<Policy>,
    work: impl FnOnce(Records<'_>) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let place = lane.clone().lock_owned().await;
    aside(move || {
        let _place = place;
        work(Records { policy: &policy, ledger: &Ledger::open(&policy.ledger, PATIENCE)? })
    })
    .await
}

/// Runs `work` on the whole site's books, when it is its turn.
pub async fn survey<T: Send + 'static>(
    server: &Shared,
    work: impl FnOnce(Records<'_>) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    in_lane(&server.desk.admins, server.desk.policy(), work).await
}

/// Runs `work` with what the caller may see, when it is their turn.
pub async fn answer<T: Send + 'static>(
    server: &Shared,
    caller: Caller,
    work: impl FnOnce(Records<'_>, &Viewer) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let _turn = caller.turn.lock().await;
    let (shared, identity, policy) = (server.clone(), caller.identity, server.desk.policy());
    let lane = if identity.is_admin(&policy) { &server.desk.admins } else { &server.desk.users };
    in_lane(lane, policy, move |records| work(records, &shared.desk.viewer(records, &identity)?)).await
}
