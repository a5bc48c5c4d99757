//! Which queued jobs may start. Admission alone cannot say: a requeue skips it, and a job can outlive its grant.

use std::num::NonZeroU32;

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
    /// When it was submitted, or earlier for a job that must come first.
    pub turn: UnixTime,
    pub id: u32,
    /// The first component, if it is a part of a heterogeneous job.
    pub leader: Option<NonZeroU32>,
    pub nodes: u32,
    /// Never empty.
    pub costs: SmallVec<[(u32, i64); 1]>,
    /// Its costs are among the books' holds.
    pub is_funded: bool,
    /// Its owner or an admin holds it.
    pub is_held: bool,
}

impl Waiting {
    pub fn owner(&self) -> usize {
        self.costs[0].0 as usize
    }

    fn whole(&self) -> u32 {
        self.leader.map_or(self.id, NonZeroU32::get)
    }
}

/// What stands between one payer's jobs and their start.
#[derive(Default)]
struct Gate {
    exempt: bool,
    closed: Option<Park>,
    budgets: SmallVec<[usize; 2]>,
    user: Name,
    account: Name,
}

struct Room {
    unspent: Amount,
    held: Amount,
    lack: Park,
    /// It may not pay for all of its jobs, so their order matters.
    is_tight: bool,
}

/// A copy of what parking needs from the books, so that the work can be done without holding them.
pub struct Plan {
    gates: Vec<Gate>,
    rooms: Vec<Room>,
    throttles: Vec<Throttle>,
    /// The jobs and nodes so far, by throttle and owner.
    queued: HashMap<(usize, Name), (u64, u64)>,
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
            for (at, budget) in
                chain.map(|at| (at, &books.budgets()[at])).filter(|(_, budget)| binds(budget, Mode::Enforce))
            {
                let standing = books.standing(budget, today);
                gate.closed = gate.closed.or(match standing.term {
                    Term::Live(_) => None,
                    Term::NotStarted(start) => Some(Park::NotStarted(budget.account, start)),
                    Term::Ended(end) => Some(Park::Expired(budget.account, end)),
                });
                gate.budgets.push(*room_of.entry(at).or_insert_with(|| {
                    let lack = if budget.cap.is_some() {
                        Park::Capped(budget.account)
                    } else {
                        Park::Unfunded(budget.account)
                    };
                    let (unspent, held) = (standing.unspent(), budget.held.amount);
                    rooms.push(Room { unspent, held, lack, is_tight: held >= unspent });
                    rooms.len() - 1
                }));
            }
            gate
        };
        Self {
            gates: payers.map(gate).collect(),
            rooms,
            throttles: policy.throttles.clone(),
            queued: HashMap::default(),
            funds_known,
        }
    }

    /// Those of `jobs` that anything could keep from starting. The rest of a long queue need not be copied or sorted.
    /// Each comes with whether it is parked, since it may then have to be released.
    pub fn in_doubt<'a>(&mut self, jobs: impl Iterator<Item = (&'a Waiting, bool)> + Clone) -> Vec<Waiting> {
        for (payer, _) in jobs.clone().filter(|(job, _)| !job.is_funded).flat_map(|(job, _)| &job.costs) {
            self.gates[*payer as usize].budgets.iter().for_each(|at| self.rooms[*at].is_tight = true);
        }
        let may_shut = |gate: &Gate| {
            !self.throttles.is_empty()
                || gate.closed.is_some()
                || gate.budgets.iter().any(|at| self.rooms[*at].is_tight)
        };
        let may_shut: Vec<bool> = self.gates.iter().map(may_shut).collect();
        let is_in_doubt = |(job, is_parked): &(&Waiting, bool)| {
            !job.is_funded
                || *is_parked
                || job.leader.is_some()
                || job.costs.iter().any(|(payer, _)| may_shut[*payer as usize])
        };
        jobs.filter(is_in_doubt).map(|(job, _)| job.clone()).collect()
    }

    fn hold(&mut self, job: &Waiting, sign: i128) {
        for (payer, cost) in &job.costs {
            self.gates[*payer as usize]
                .budgets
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
                gate.budgets.iter().map(|at| &self.rooms[*at]).find(|room| !pays(room)).map(|room| room.lack)
            })
        })
    }

    /// Holds the costs of all of a job's components, or of none.
    fn fund(&mut self, components: &[Waiting]) -> Option<Park> {
        for (at, job) in components.iter().enumerate() {
            if let Some(park) = self.lack(job).filter(|_| !self.gates[job.owner()].exempt) {
                components[..at].iter().for_each(|earlier| self.hold(earlier, -1));
                return Some(park);
            }
            self.hold(job, 1);
        }
        None
    }

    /// Parked jobs count too, so that none overtakes another of its owner's.
    fn throttle(&mut self, components: &[Waiting]) -> Option<Park> {
        let gate = &self.gates[components[0].owner()];
        if gate.exempt || components.iter().any(|job| job.is_held) {
            return None;
        }
        let asked: u64 = components.iter().map(|job| u64::from(job.nodes)).sum();
        let first_over = self.throttles.iter().enumerate().position(|(at, throttle)| {
            let owner = if throttle.per == Per::User { &gate.user } else { &gate.account };
            let (jobs, nodes) = self.queued.entry((at, owner.clone())).or_default();
            (*jobs, *nodes) = (*jobs + 1, *nodes + asked);
            // The first always passes, or one larger than the limit would wait for ever.
            throttle.queued_jobs.is_some_and(|most| *jobs > most.get())
                || throttle.queued_nodes.is_some_and(|most| *jobs > 1 && *nodes > most.get())
        });
        first_over.map(|at| Park::Throttled(at as u32))
    }

    /// Funds the jobs in turn, passing over those that do not fit. Sorts `jobs` to match the result.
    pub fn decide(mut self, jobs: &mut [Waiting]) -> Vec<Option<Park>> {
        // Components start together or not at all, though their times of submission may differ by a second.
        let is_one_job = |one: &Waiting, other: &Waiting| one.whole() == other.whole();
        jobs.sort_unstable_by_key(|job| (job.whole(), job.id));
        for components in jobs.chunk_by_mut(is_one_job) {
            let first = components[0].turn;
            components.iter_mut().for_each(|job| job.turn = first);
        }
        jobs.sort_unstable_by_key(|job| (job.turn, job.whole(), job.id));
        jobs.iter().filter(|job| job.is_funded).for_each(|job| self.hold(job, -1));
        let decide = |components: &[Waiting]| {
            std::iter::repeat_n(self.fund(components).or_else(|| self.throttle(components)), components.len())
        };
        jobs.chunk_by(is_one_job).flat_map(decide).collect()
    }
}
