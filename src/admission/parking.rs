//! Which queued jobs may start. Admission alone cannot say: a requeue skips it, and a job can outlive its grant.

use foldhash::HashMap;
use jiff::civil::Date;
use smallvec::SmallVec;

use super::funds::{affords, binds};
use crate::billing::{Amount, Payer};
use crate::books::{Books, Term};
use crate::job::{Name, UnixTime, counted};
use crate::policy::{AccountId, Mode, Per, Policy, Throttle};

/// The beginning of every reason that is ours.
pub const MARK: &str = "bursar: ";

/// Why a job is kept from starting. It has no figure that changes, so that it is written to the job once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Park {
    NoGrant,
    NotStarted(AccountId, Date),
    Expired(AccountId, Date),
    Unfunded(AccountId),
    Capped(AccountId),
    /// The throttle's place in the policy.
    Throttled(u32),
}

impl Park {
    /// A job that cannot start for want of funds holds none, or it would keep out the jobs that do fit.
    pub fn holds_funds(self) -> bool {
        matches!(self, Self::Throttled(_))
    }

    /// For `squeue`.
    pub fn text(self, policy: &Policy) -> String {
        format!("{MARK}{}", self.reason(policy))
    }

    pub fn reason(self, policy: &Policy) -> String {
        let name = |id: AccountId| &policy.accounts.get(id).name;
        match self {
            Self::NoGrant => "its account has no grant for this partition".into(),
            Self::NotStarted(id, start) => format!("the grant of {} starts on {start}", name(id)),
            Self::Expired(id, end) => format!("the grant of {} expired on {end}", name(id)),
            Self::Unfunded(id) => format!("waiting for funds of {}", name(id)),
            Self::Capped(id) => format!("waiting for funds within your cap in {}", name(id)),
            Self::Throttled(at) => {
                let throttle = policy.throttles[at as usize];
                let limits = [(throttle.queued_jobs, "job"), (throttle.queued_nodes, "node")];
                let limits: Vec<String> =
                    limits.iter().filter_map(|(most, what)| Some(counted((*most)?.get(), what))).collect();
                format!(
                    "throttled to {} queued per {}",
                    limits.join(" and "),
                    if throttle.per == Per::User { "user" } else { "account" }
                )
            }
        }
    }
}

/// A pending job. Payers are places in the list that the [`Plan`] was made from; an empty pool is a free one.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub submitted: UnixTime,
    pub id: u32,
    pub nodes: u32,
    /// Never empty.
    pub costs: SmallVec<[(u32, i64); 1]>,
    /// Its costs are among the books' holds.
    pub is_funded: bool,
    /// Its owner or an admin holds it.
    pub is_held: bool,
}

/// What stands between one payer's jobs and their start.
#[derive(Default)]
struct Gate {
    exempt: bool,
    closed: Option<Park>,
    purses: SmallVec<[usize; 2]>,
    user: Name,
    account: Name,
}

struct Room {
    unspent: Amount,
    held: Amount,
    lack: Park,
}

/// A copy of what parking needs from the books, so that the work can be done without holding them.
pub struct Plan {
    gates: Vec<Gate>,
    rooms: Vec<Room>,
    throttles: Vec<Throttle>,
    funds_known: bool,
}

impl Plan {
    pub fn new<'a>(books: &Books, payers: impl Iterator<Item = &'a Payer>, today: Date, funds_known: bool) -> Self {
        let policy = books.policy();
        let mut rooms = Vec::new();
        let mut room_of = HashMap::default();
        let gate = |payer: &Payer| {
            let id = policy.accounts.id(&payer.account);
            let mode = policy.accounts.get(id).mode;
            let mut gate = Gate {
                exempt: mode == Mode::Shadow,
                user: payer.user.clone(),
                account: policy.accounts.canonical(&payer.account).into(),
                ..Gate::default()
            };
            let mut chain = books.chain(id, &payer.pool, &payer.user).peekable();
            if chain.peek().is_none() && mode == Mode::Enforce && !payer.pool.is_empty() {
                gate.closed = Some(Park::NoGrant);
            }
            for (at, purse) in
                chain.map(|at| (at, &books.purses()[at])).filter(|(_, purse)| binds(purse, Mode::Enforce))
            {
                let standing = books.standing(purse, today);
                gate.closed = gate.closed.or(match standing.term {
                    Term::Live(_) => None,
                    Term::NotStarted(start) => Some(Park::NotStarted(purse.account, start)),
                    Term::Ended(end) => Some(Park::Expired(purse.account, end)),
                });
                gate.purses.push(*room_of.entry(at).or_insert_with(|| {
                    let lack =
                        if purse.cap.is_some() { Park::Capped(purse.account) } else { Park::Unfunded(purse.account) };
                    rooms.push(Room { unspent: standing.unspent(), held: purse.held.amount, lack });
                    rooms.len() - 1
                }));
            }
            gate
        };
        Self { gates: payers.map(gate).collect(), rooms, throttles: policy.throttles.clone(), funds_known }
    }

    fn hold(&mut self, job: &Waiting, sign: i128) {
        for (payer, cost) in &job.costs {
            self.gates[*payer as usize]
                .purses
                .iter()
                .for_each(|at| self.rooms[*at].held += Amount(sign * i128::from(*cost)));
        }
    }

    fn lack(&self, job: &Waiting) -> Option<Park> {
        job.costs.iter().find_map(|(payer, cost)| {
            let gate = &self.gates[*payer as usize];
            // Blind, it parks nothing for funds, and lets go of nothing that it parked for them.
            let pays = |room: &Room| {
                if self.funds_known { affords(room.unspent, room.held, Amount((*cost).into())) } else { job.is_funded }
            };
            gate.closed.or_else(|| {
                gate.purses.iter().map(|at| &self.rooms[*at]).find(|room| !pays(room)).map(|room| room.lack)
            })
        })
    }

    /// Funds the jobs in the order of their submission, passing over those that do not fit. Sorts `jobs` to match the result.
    pub fn decide(mut self, jobs: &mut [Waiting]) -> Vec<Option<Park>> {
        jobs.sort_unstable_by_key(|job| (job.submitted, job.id));
        jobs.iter().filter(|job| job.is_funded).for_each(|job| self.hold(job, -1));
        let mut queued: HashMap<(usize, Name), (u64, u64)> = HashMap::default();
        let decide = |job: &Waiting| {
            let owner = job.costs[0].0 as usize;
            let exempt = self.gates[owner].exempt;
            if let Some(park) = self.lack(job).filter(|_| !exempt) {
                return Some(park);
            }
            self.hold(job, 1);
            let mut park = None;
            for (at, throttle) in self.throttles.iter().enumerate().filter(|_| !exempt && !job.is_held) {
                let gate = &self.gates[owner];
                // Parked jobs count too, so that none overtakes another of its owner's.
                let (jobs, nodes) = queued
                    .entry((at, if throttle.per == Per::User { &gate.user } else { &gate.account }.clone()))
                    .or_default();
                (*jobs, *nodes) = (*jobs + 1, *nodes + u64::from(job.nodes));
                // The first always passes, or one larger than the limit would wait for ever.
                let over = throttle.queued_jobs.is_some_and(|most| *jobs > most.get())
                    || throttle.queued_nodes.is_some_and(|most| *jobs > 1 && *nodes > most.get());
                if over {
                    park = Some(Park::Throttled(at as u32));
                    break;
                }
            }
            park
        };
        jobs.iter().map(decide).collect()
    }
}
