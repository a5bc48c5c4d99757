//! All that follows from the jobs' states: their part of the books, each payer's holds, and lists of jobs by kind.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::JobState;
use super::pending::PendingJob;
use crate::books::{Books, Direction, FundsHold, HoldKey};

#[derive(Clone, Default)]
pub struct Sums {
    /// A job names its payers by their places in this list, which only grows.
    payers: Vec<PayerHolds>,
    places: HashMap<HoldKey, usize>,
    running: HashSet<u32>,
    /// Pending jobs that Slurm has to be told something about.
    with_orders: BTreeSet<u32>,
    /// Pending jobs from a crontab, each with its owner's uid.
    from_crontab: BTreeMap<u32, u32>,
    /// Pending jobs that `[exhausted]` has moved.
    moved: BTreeSet<u32>,
}

#[derive(Clone)]
pub struct PayerHolds {
    pub key: HoldKey,
    /// What the payer's pending jobs hold.
    pub queued: FundsHold,
    /// What the ledger's snapshot has been told of that.
    pub reported: FundsHold,
}

impl Sums {
    pub fn place_of(&mut self, key: HoldKey) -> usize {
        *self.places.entry(key).or_insert_with_key(|key| {
            let (queued, reported) = Default::default();
            self.payers.push(PayerHolds { key: key.clone(), queued, reported });
            self.payers.len() - 1
        })
    }

    pub fn key(&self, place: usize) -> &HoldKey {
        &self.payers[place].key
    }

    pub fn payers(&self) -> &[PayerHolds] {
        &self.payers
    }

    /// Notes that the snapshot is being told of every payer's holds.
    pub fn mark_reported(&mut self) {
        for holds in &mut self.payers {
            holds.reported = holds.queued;
        }
    }

    pub fn running(&self) -> &HashSet<u32> {
        &self.running
    }

    pub fn with_orders(&self) -> &BTreeSet<u32> {
        &self.with_orders
    }

    pub fn moved(&self) -> &BTreeSet<u32> {
        &self.moved
    }

    pub fn crontab_jobs(&self, uid: u32) -> Vec<u32> {
        self.from_crontab.iter().filter(|(_, owner)| **owner == uid).map(|(id, _)| *id).collect()
    }

    pub fn enter(&mut self, books: &mut Books, id: u32, state: &JobState, direction: Direction) {
        self.enter_in_books(books, id, state, direction);
        if let JobState::Pending(job) = state {
            for cost in job.held_costs() {
                self.payers[cost.payer()].queued += direction.signed(FundsHold::one(cost.amount()));
            }
        }
        match (state, direction) {
            (JobState::Pending(job), Direction::In) => self.list_pending(id, job),
            (JobState::Pending(_), Direction::Out) => {
                self.with_orders.remove(&id);
                self.from_crontab.remove(&id);
                self.moved.remove(&id);
            }
            (JobState::Running(_), Direction::In) => _ = self.running.insert(id),
            (JobState::Running(_), Direction::Out) => _ = self.running.remove(&id),
            (JobState::Idle | JobState::Resized { .. } | JobState::EndForgotten { .. }, _) => {}
        }
    }

    fn list_pending(&mut self, id: u32, job: &PendingJob) {
        if job.has_order() {
            self.with_orders.insert(id);
        }
        if job.is_moved() {
            self.moved.insert(id);
        }
        if let Some(uid) = job.crontab_owner() {
            self.from_crontab.insert(id, uid);
        }
    }

    pub fn enter_in_books(&self, books: &mut Books, id: u32, state: &JobState, direction: Direction) {
        match state {
            JobState::Pending(job) => {
                for cost in job.held_costs() {
                    books.hold_for(self.key(cost.payer()), direction.signed(FundsHold::one(cost.amount())), Some(id));
                }
            }
            JobState::Running(job) => job.enter(books, id, direction),
            JobState::Idle | JobState::Resized { .. } | JobState::EndForgotten { .. } => {}
        }
    }

    /// The payers stay, since jobs name them by their places.
    pub fn clear(&mut self) {
        for holds in &mut self.payers {
            holds.queued = FundsHold::default();
        }
        self.running.clear();
        self.with_orders.clear();
        self.from_crontab.clear();
        self.moved.clear();
    }

    pub fn first_difference(&self, rebuilt: &Self) -> Option<String> {
        if let Some((kept, due)) = self.payers.iter().zip(&rebuilt.payers).find(|(kept, due)| kept.queued != due.queued)
        {
            return Some(format!("{:?} has the hold {:?}, and should have {:?}", kept.key, kept.queued, due.queued));
        }
        let are_lists_alike = self.running == rebuilt.running
            && self.with_orders == rebuilt.with_orders
            && self.moved == rebuilt.moved
            && self.from_crontab == rebuilt.from_crontab;
        (!are_lists_alike).then(|| "a list of jobs does not match the jobs' states".into())
    }
}
