//! Whether the grants can pay.

use super::refusal::{Shortfall, Ungranted};
use super::{Admission, Identity, Offer, Refusal};
use crate::billing::Amount;
use crate::books::{Books, Budget, Standing, Term};
use crate::policy::expr::Funds;
use crate::policy::{AccountId, Mode, OnError};

/// Whether a budget may refuse or park a job. An account in shadow is tried as if it were enforced.
pub fn binds(budget: &Budget, job_mode: Mode) -> bool {
    budget.mode == Mode::Enforce || (budget.mode == Mode::Shadow && job_mode == Mode::Shadow)
}

pub fn check(admission: &Admission<'_>, who: &Identity, offer: &Offer) -> Result<(), Box<Refusal>> {
    let books = admission.books;
    let mut has_grant = false;
    let mut short_for_holds = None;
    for budget in books.chain(who.id, &offer.terms.pool, &who.user).map(|at| &books.budgets()[at]) {
        has_grant = true;
        if !binds(budget, who.mode) {
            continue;
        }
        let standing = books.standing(budget, admission.now.day);
        if !matches!(standing.term, Term::Live(_)) {
            return Err(outside_term(books, who, offer, budget, standing.term));
        }
        if admission.funds_known && !affords(standing.unspent(), budget.held.amount + budget.claimed.amount, offer.cost)
        {
            let refusal = shortfall(books, who, offer, budget, &standing);
            // If the job would not fit even without other jobs' holds, the user must hear of that limit first.
            if !refusal.is_for_holds() {
                return Err(refusal);
            }
            short_for_holds.get_or_insert(refusal);
        }
    }
    match short_for_holds {
        Some(refusal) => Err(refusal),
        None if who.mode == Mode::Pace => Ok(()),
        None if !has_grant => Err(ungranted(books, who, offer)),
        None if !admission.funds_known && admission.policy().on_error == OnError::Reject => {
            Err(Box::new(Refusal::FundsUnknown))
        }
        None => Ok(()),
    }
}

/// A job that costs nothing, as with a QOS factor of 0, still needs a grant in credit.
pub fn affords(unspent: Amount, held: Amount, cost: Amount) -> bool {
    if cost == Amount::ZERO { unspent > Amount::ZERO } else { cost <= unspent - held }
}

#[cold]
fn outside_term(books: &Books, who: &Identity, offer: &Offer, budget: &Budget, term: Term) -> Box<Refusal> {
    let owner = books.policy().accounts.get(budget.account).name.clone();
    Box::new(Refusal::OutsideTerm {
        account: who.account.clone(),
        parent: (budget.account != who.id).then_some(owner),
        partition: offer.partition.clone(),
        term,
    })
}

#[cold]
fn ungranted(books: &Books, who: &Identity, offer: &Offer) -> Box<Refusal> {
    let accounts = &books.policy().accounts;
    let mut pools: Vec<_> =
        accounts.lineage(who.id).flat_map(|id| &accounts.get(id).grants).map(|grant| grant.pool.clone()).collect();
    pools.sort();
    pools.dedup();
    let why = match who.id {
        _ if who.account.is_empty() => Ungranted::NoAccount,
        _ if !pools.is_empty() => Ungranted::OtherPools { pool: offer.terms.pool.clone(), pools },
        AccountId::UNLISTED if !accounts.admits_unlisted => Ungranted::Unknown,
        _ => Ungranted::NoGrant,
    };
    Box::new(Refusal::Ungranted { account: who.account.clone(), partition: offer.partition.clone(), why })
}

#[cold]
fn shortfall(books: &Books, who: &Identity, offer: &Offer, budget: &Budget, standing: &Standing) -> Box<Refusal> {
    /// More jobs than this would not fit on a line.
    const NAMED: usize = 3;
    let is_parent = budget.account != who.id;
    Box::new(Refusal::Short(Box::new(Shortfall {
        account: who.account.clone(),
        parent: is_parent.then(|| books.policy().accounts.get(budget.account).name.clone()),
        capped_user: budget.cap.as_ref().map(|cap| cap.user.clone()),
        offer: offer.clone(),
        standing: *standing,
        held: budget.held.amount + budget.claimed.amount,
        holding_jobs: (budget.held.jobs + budget.claimed.jobs).max(0) as u64,
        // A parent's jobs may belong to other projects, which this user must not see.
        holders: budget.holders().filter(|(_, amount)| !is_parent && *amount > Amount::ZERO).take(NAMED).collect(),
    })))
}

/// Rules see the lowest `available` and the highest `quota_spent` of the job's budgets.
#[inline(never)]
pub fn summary(admission: &Admission<'_>, who: &Identity, partition: &str) -> Funds {
    let books = admission.books;
    let pool = admission.policy().tariffs.partition(partition).map_or("", |tariff| &tariff.pool);
    let each = books.chain(who.id, pool, &who.user).map(|at| {
        let budget = &books.budgets()[at];
        let standing = books.standing(budget, admission.now.day);
        let spent =
            if standing.quota > Amount::ZERO { standing.quota_used.units() / standing.quota.units() } else { 1.0 };
        Funds {
            available: (standing.unspent() - budget.held.amount - budget.claimed.amount).units(),
            quota_spent: spent,
        }
    });
    let tightest = each.reduce(|one, other| Funds {
        available: one.available.min(other.available),
        quota_spent: one.quota_spent.max(other.quota_spent),
    });
    tightest.unwrap_or(Funds { available: 0.0, quota_spent: 1.0 })
}
