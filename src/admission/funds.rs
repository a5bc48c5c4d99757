//! Whether the grants can pay.

use jiff::civil::Date;

use super::refusal::{Shortfall, Ungranted};
use super::{Admission, Identity, Offer, Refusal};
use crate::billing::Amount;
use crate::billing::reservation::charged_booking;
use crate::books::{Books, Budget, Funding, Spender, Term};
use crate::job::{Count, Extra, Name, Submission, UnixTime, begin};
use crate::policy::expr::Funds;
use crate::policy::{Account, AccountId, Mode, OnError, Policy, Suspension};

impl Admission<'_> {
    /// It is the value of [`Identity::begin_day`].
    pub(super) fn begin_day(&self, job: &Submission<'_>) -> Option<Date> {
        let calendar = &self.policy().calendar;
        let typed = || Some(begin::parse(job.extras.get(Extra::Begin)?, self.now.time, &calendar.zone)?.as_second());
        let time = job[Count::BeginTime].map(|time| time as UnixTime).or_else(typed)?;
        (time > self.now.time && time >= self.books.next_period_start(self.now.day)).then(|| calendar.moment(time).day)
    }

    /// Each limit on the job in `pool`, with what it has for the job.
    pub fn fundings<'s>(&'s self, who: &'s Identity, pool: &'s str) -> impl Iterator<Item = (&'s Budget, Funding)> {
        let later_day = who.later_day(self.policy(), pool, self.now.day);
        let funding = move |budget| (budget, self.books.funding(budget, self.now.day, later_day));
        self.books.chain(who.spender(pool)).map(funding)
    }
}

pub fn check(admission: &Admission<'_>, who: &Identity, offer: &Offer) -> Result<(), Box<Refusal>> {
    if let Some(suspension) = &admission.policy().accounts.get(who.id).suspension {
        return Err(suspended(admission.policy(), who, suspension));
    }
    let mut has_grant = false;
    let mut short_for_holds = None;
    for (budget, funding) in admission.fundings(who, &offer.terms.pool) {
        has_grant = true;
        if !budget.binds(who.mode) {
            continue;
        }
        if !matches!(funding.standing.term, Term::Live(_)) {
            return Err(outside_term(who, offer, budget, funding.standing.term));
        }
        if admission.funds_known && !affords(funding.standing.unspent(), funding.taken(), offer.cost) {
            let refusal = shortfall(admission, who, offer, budget, &funding);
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
        // A ledger that cannot be read may have a grant that the policy lacks.
        None if !has_grant && (admission.funds_known || who.account.is_empty()) => {
            Err(ungranted(admission.books, who, offer))
        }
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

/// What a job costs in one pool.
pub struct Demand<'a> {
    pub spender: Spender<'a>,
    pub later_day: Option<Date>,
    pub cost: Amount,
}

/// Whether the job's grants are all live, and one of them could not pay even if no other job held anything. A user's
/// cap does not count, since the account could pay.
pub fn is_exhausted<'a>(books: &Books, today: Date, demands: impl Iterator<Item = Demand<'a>>) -> bool {
    let mut is_short = false;
    for Demand { spender, later_day, cost } in demands {
        let Account { mode, ref suspension, .. } = *books.policy().accounts.get(spender.id);
        let mut chain = books.chain(spender.without_user()).peekable();
        if suspension.is_some() || (chain.peek().is_none() && mode != Mode::Pace) {
            return false;
        }
        for budget in chain.filter(|budget| budget.binds(mode)) {
            let standing = books.funding(budget, today, later_day).standing;
            if !matches!(standing.term, Term::Live(_)) {
                return false;
            }
            is_short |= !affords(standing.unspent(), Amount::ZERO, cost);
        }
    }
    is_short
}

fn parent(who: &Identity, budget: &Budget) -> Option<Name> {
    (budget.account != who.id).then(|| budget.owner.clone())
}

#[cold]
fn suspended(policy: &Policy, who: &Identity, suspension: &Suspension) -> Box<Refusal> {
    let parent = (suspension.account != who.id).then(|| policy.accounts.get(suspension.account).name.clone());
    Box::new(Refusal::Suspended { account: who.account.clone(), parent, reason: suspension.reason.clone() })
}

#[cold]
fn outside_term(who: &Identity, offer: &Offer, budget: &Budget, term: Term) -> Box<Refusal> {
    let (account, partition) = (who.account.clone(), offer.partition.clone());
    Box::new(Refusal::OutsideTerm { account, parent: parent(who, budget), partition, term })
}

#[cold]
fn ungranted(books: &Books, who: &Identity, offer: &Offer) -> Box<Refusal> {
    let accounts = &books.policy().accounts;
    let mut pools: Vec<_> = accounts.grants_of(who.id).map(|grant| grant.pool.clone()).collect();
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
fn shortfall(
    admission: &Admission<'_>,
    who: &Identity,
    offer: &Offer,
    budget: &Budget,
    funding: &Funding,
) -> Box<Refusal> {
    /// More jobs than this would not fit on a line.
    const NAMED: usize = 3;
    let parent = parent(who, budget);
    // A parent's jobs may belong to other projects, which this user must not see.
    let names_holders = parent.is_none() && funding.later_day.is_none();
    let (policy, reservations) =
        (admission.policy(), admission.cluster.iter().flat_map(|cluster| &cluster.reservations));
    let mut bookings = reservations.filter_map(|reservation| charged_booking(policy, reservation));
    let has_reservations = budget.cap.is_none()
        && bookings.any(|booking| policy.accounts.counts_for(&booking.account, who.name_of_owner(budget)));
    Box::new(Refusal::Short(Box::new(Shortfall {
        account: who.account.clone(),
        parent,
        capped_user: budget.cap.is_some().then(|| who.user.clone()),
        offer: offer.clone(),
        begin_day: funding.later_day.and(who.begin_day),
        standing: funding.standing,
        held: funding.taken(),
        holding_jobs: (funding.held.jobs + funding.claimed.jobs).max(0) as u64,
        has_reservations,
        holders: budget.holders().filter(|(_, amount)| names_holders && *amount > Amount::ZERO).take(NAMED).collect(),
    })))
}

/// Rules see the lowest `available` and `balance`, and the highest `quota_spent`, of the job's budgets.
#[inline(never)]
pub fn summary(admission: &Admission<'_>, who: &Identity, partition: &str) -> Funds {
    let tariffs = &admission.policy().tariffs;
    let (tariff, nothing) = (tariffs.partition(partition), Funds { quota_spent: 1.0, ..Funds::default() });
    tightest(admission, who, tariff.map_or("", |tariff| &tariff.pool)).unwrap_or_else(|| {
        // A free partition need not have a pool, and a rule may still ask whether the account could pay elsewhere.
        let pools = if tariff.is_some_and(|tariff| tariff.free) { tariffs.pools() } else { Vec::new() };
        let balances = pools.iter().filter_map(|pool| tightest(admission, who, pool)).map(|funds| funds.balance);
        Funds { balance: balances.reduce(f64::max).unwrap_or(0.0), ..nothing }
    })
}

fn tightest(admission: &Admission<'_>, who: &Identity, pool: &str) -> Option<Funds> {
    let each = admission.fundings(who, pool).map(|(_, funding)| {
        let standing = funding.standing;
        let quota_spent =
            if standing.quota > Amount::ZERO { standing.quota_used.units() / standing.quota.units() } else { 1.0 };
        Funds { available: funding.available().units(), balance: standing.unspent().units(), quota_spent, cost: 0.0 }
    });
    each.reduce(|one, other| Funds {
        available: one.available.min(other.available),
        balance: one.balance.min(other.balance),
        quota_spent: one.quota_spent.max(other.quota_spent),
        ..one
    })
}
