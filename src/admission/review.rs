//! What is found out about a job on the way to its verdict.

use smallvec::SmallVec;

use super::{Identity, Step};
use crate::billing::{Amount, Terms};
use crate::job::{Name, Resources, TimeLimit};
use crate::policy::Mode;

/// The most that a job may cost on one of its partitions, under one of its QOS.
#[derive(Clone, Debug)]
pub struct Offer {
    pub partition: Name,
    pub resources: Resources,
    pub time_limit: TimeLimit,
    pub array_tasks: u64,
    pub terms: Terms,
    pub cost: Amount,
}

/// What was found out about a job on the way to its verdict.
#[derive(Debug, Default)]
pub struct Review {
    pub identity: Identity,
    /// The mode of the job's account before any rule changed the account.
    pub submitted_mode: Mode,
    pub offers: SmallVec<[Offer; 1]>,
    /// What each rule did.
    pub steps: Vec<Step>,
    /// A rule, or a closed partition's alternate, changed the job.
    pub changed: bool,
}

impl Review {
    /// The dearest offer in each pool, which is what the job holds there.
    pub fn paid_offers(&self) -> impl Iterator<Item = &Offer> {
        let mut dearest: SmallVec<[&Offer; 2]> = SmallVec::new();
        for offer in self.offers.iter().filter(|offer| !offer.terms.free) {
            match dearest.iter_mut().find(|other| other.terms.pool == offer.terms.pool) {
                Some(other) if offer.cost > other.cost => *other = offer,
                Some(_) => {}
                None => dearest.push(offer),
            }
        }
        dearest.into_iter()
    }

    pub fn dearest(&self) -> Option<&Offer> {
        self.offers.iter().rev().max_by_key(|offer| offer.cost)
    }
}
