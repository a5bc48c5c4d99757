//! What is held for a job between its acceptance and its first sighting. Slurm may yet drop the job, and does not say so.

use super::controller::{Reading, Thread};
use crate::billing::Amount;
use crate::books::{Books, FundsHold};
use crate::job::{Name, UnixTime};
use crate::policy::AccountId;

/// A request that has taken longer than this is taken to be over.
const LONGEST_REQUEST_SECONDS: u64 = 3;
/// A job's site factor is set a moment after its claim, so no more claims than this come between.
const RECENT: usize = 512;

pub struct Claim {
    pub account: AccountId,
    pub pool: Name,
    pub user: Name,
    pub amount: Amount,
    pub thread: Thread,
    pub made: UnixTime,
    /// Known once Slurm asks for the job's site factor, which it does not for a held job.
    pub job: Option<u32>,
    /// Its request was over before the walk with this number began, so that walk sees the job if there is one.
    pub settled_by: Option<u32>,
}

#[derive(Default)]
pub struct Claims(Vec<Claim>);

impl Claim {
    fn enter(&self, books: &mut Books, hold: FundsHold) {
        books.claim(self.account, &self.pool, &self.user, hold);
    }

    fn is_old(&self, now: UnixTime) -> bool {
        now.abs_diff(self.made) > LONGEST_REQUEST_SECONDS
    }

    /// Whether its request is over, as seen from a hook on `thread`.
    pub fn is_over(&self, slurm: &dyn Reading, thread: Thread, continues: bool) -> bool {
        self.is_old(slurm.now()) || if self.thread == thread { !continues } else { slurm.has_answered(self.thread) }
    }
}

impl Claims {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Claim> {
        self.0.iter_mut()
    }

    pub fn add(&mut self, books: &mut Books, claim: Claim) {
        claim.enter(books, FundsHold::one(claim.amount));
        self.0.push(claim);
    }

    /// Notes that the latest request of `thread` has become `job`.
    pub fn identify(&mut self, thread: Thread, job: u32) {
        let own = self.0.iter_mut().rev().take(RECENT).filter(|claim| claim.thread == thread);
        // A heterogeneous job has made all its claims before the first component is created.
        own.take(128).find(|claim| claim.job.is_none()).into_iter().for_each(|claim| claim.job = Some(job));
    }

    /// Leaves to `walk` the claims whose requests are over.
    pub fn settle_by(&mut self, walk: u32, now: UnixTime) {
        for claim in self.0.iter_mut().filter(|claim| claim.job.is_some() || claim.is_old(now)) {
            claim.settled_by.get_or_insert(walk);
        }
    }

    pub fn retire(&mut self, books: &mut Books, mut is_settled: impl FnMut(&Claim) -> bool) {
        self.0
            .extract_if(.., |claim| is_settled(claim))
            .for_each(|claim| claim.enter(books, -FundsHold::one(claim.amount)));
    }

    /// Enters the claims in books under another policy, where accounts have other ids.
    pub fn carry_over(&mut self, old: &Books, new: &mut Books) {
        for claim in &mut self.0 {
            claim.account = new.policy().accounts.id(&old.policy().accounts.get(claim.account).name);
            claim.enter(new, FundsHold::one(claim.amount));
        }
    }
}
