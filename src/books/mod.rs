//! Grants, holds, balances and pacing, in memory.

mod budget;
mod entry;
pub mod forecast;
mod funds_hold;
mod grant_share;
mod open_reservation;
mod open_run;
mod pacing;
mod spans;
mod standing;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::ops::{Neg, Range};
use std::sync::Arc;

use foldhash::HashSet;
use jiff::civil::Date;

pub use budget::{Budget, Cap};
pub use funds_hold::{FundsHold, HoldKey};
pub use grant_share::{GrantShare, Payments};
pub use open_reservation::{OpenReservation, OpenReservations, ReservationHold};
pub use open_run::OpenRun;
pub use pacing::period;
pub use spans::{Extent, Grants, Spans};
pub use standing::{Funding, Standing, Term};

use crate::billing::{Amount, Payer};
use crate::calendar::Moment;
use crate::job::{Name, UnixTime};
use crate::policy::{Account, AccountId, Accounts, Mode, Policy, UserCap, next_start};
use budget::Holds;
use entry::{Entry, Reach};

/// Whether something is put into the books, or taken out again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    In,
    Out,
}

impl Direction {
    pub fn signed<T: Neg<Output = T>>(self, value: T) -> T {
        if self == Self::In { value } else { -value }
    }
}

/// What one payer used on one day, as the ledger keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DayUse {
    /// This is the charges less the refunds.
    pub runs: Amount,
    pub adjustments: Amount,
}

impl Neg for DayUse {
    type Output = Self;

    fn neg(self) -> Self {
        Self { runs: -self.runs, adjustments: -self.adjustments }
    }
}

impl DayUse {
    /// Before `[ledger] since`, opening adjustments stand for what ran.
    pub fn counted(self, day: Date, policy: &Policy) -> Amount {
        self.adjustments + if policy.since.is_some_and(|since| day < since) { Amount::ZERO } else { self.runs }
    }
}

/// Who spends, and in which pool. With an empty `user`, no cap applies.
#[derive(Clone, Copy)]
pub struct Spender<'a> {
    pub id: AccountId,
    /// The name tells unlisted accounts apart.
    pub account: &'a str,
    pub pool: &'a str,
    pub user: &'a str,
}

impl<'a> Spender<'a> {
    pub fn of(accounts: &Accounts, payer: &'a Payer) -> Self {
        Self { id: accounts.id(&payer.account), account: &payer.account, pool: &payer.pool, user: &payer.user }
    }

    /// The account as a whole.
    pub fn account(accounts: &Accounts, account: &'a str, pool: &'a str) -> Self {
        Self { id: accounts.id(account), account, pool, user: "" }
    }

    pub fn owner_of(budget: &'a Budget) -> Self {
        Self { id: budget.account, account: &budget.owner, pool: &budget.pool, user: "" }
    }

    pub fn without_user(self) -> Self {
        Self { user: "", ..self }
    }
}

/// It finds one budget in all books of the same policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BudgetKey {
    entry: usize,
    copy: Option<Name>,
}

/// The state of every grant under one policy. Every entry can be undone by its negative, in any order.
#[derive(Clone)]
pub struct Books {
    policy: Arc<Policy>,
    entries: Vec<Entry>,
    /// Each account owns a range of `entries`.
    owned: Vec<Range<u32>>,
    changes: u64,
    /// It keeps the answer of [`Self::next_period_start`] for one day.
    next_period_start: Cell<Option<(Date, UnixTime)>>,
}

/// Changes those of one account's budgets that limit `who`.
fn change_own(entries: &mut [Entry], owned: &Range<u32>, who: Spender<'_>, change: impl Fn(&mut Budget)) {
    for entry in &mut entries[owned.start as usize..owned.end as usize] {
        if entry.limits(who) {
            entry.change(who, &change);
        }
    }
}

/// Adds an account's own budget in each pool, and the caps on it.
fn add_entries(entries: &mut Vec<Entry>, accounts: &Accounts, id: AccountId, account: &Account) {
    // A cap also limits what a user takes from the grants of a parent.
    let funders = || accounts.funders(id).take_while(|(above, _)| *above == id || !account.caps.is_empty());
    let mut pools: Vec<&Name> = funders().flat_map(|(_, funder)| &funder.grants).map(|grant| &grant.pool).collect();
    pools.sort();
    pools.dedup();
    for pool in pools {
        let in_pool = |funder: &Account| funder.grants.iter().filter(|grant| grant.pool == pool).cloned().collect();
        let mut with_grants = funders().map(|(above, funder)| (above, in_pool(funder)));
        let Some((funder, grants)) = with_grants.find(|(_, grants): &(_, Vec<_>)| !grants.is_empty()) else { continue };
        let mut add = |reach, cap| entries.push(Entry::new(reach, Budget::new(id, account, pool, grants.clone(), cap)));
        match account.has_default_grants {
            _ if funder != id => {}
            true if id == AccountId::UNLISTED => add(Reach::EachUnlistedAccount, None),
            true => add(Reach::OwnJobs, None),
            false => add(Reach::Everybody, None),
        }
        let caps = || account.caps.iter().filter(|cap| cap.applies_in(pool));
        for cap in caps() {
            let reach = match cap.user.as_str() {
                UserCap::EVERYBODY => Reach::EachUser { named: caps().map(|other| other.user.clone()).collect() },
                _ => Reach::CappedUser,
            };
            add(reach, Some(Cap { user: cap.user.clone(), limit: cap.limit }));
        }
    }
}

impl Books {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self::of_some(policy, |_| true)
    }

    /// These books have only the budgets that the use of these accounts counts for.
    pub fn of_accounts<'a>(policy: Arc<Policy>, names: impl IntoIterator<Item = &'a Name>) -> Self {
        let listed = &policy.accounts;
        let wanted: HashSet<AccountId> =
            names.into_iter().flat_map(|name| listed.ever_above(listed.id(name))).collect();
        Self::of_some(policy, |id| wanted.contains(&id))
    }

    fn of_some(policy: Arc<Policy>, is_wanted: impl Fn(AccountId) -> bool) -> Self {
        let (mut entries, mut owned) = (Vec::new(), Vec::new());
        for (id, account) in policy.accounts.iter() {
            let first = entries.len() as u32;
            if is_wanted(id) {
                add_entries(&mut entries, &policy.accounts, id, account);
            }
            owned.push(first..entries.len() as u32);
        }
        Self { policy, entries, owned, changes: 0, next_period_start: Cell::new(None) }
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub fn spender<'a>(&self, payer: &'a Payer) -> Spender<'a> {
        Spender::of(&self.policy.accounts, payer)
    }

    /// Gives an unlisted account its default grants now, so that they are listed even if it has used nothing.
    pub fn open_account(&mut self, name: &str) {
        if !self.policy.accounts.is_listed(name) {
            let unlisted = &mut self.entries[..self.owned[AccountId::UNLISTED.index()].end as usize];
            for entry in unlisted.iter_mut().filter(|entry| entry.is_for_unlisted_accounts()) {
                entry.open_copy(name);
            }
        }
    }

    /// Lists the budgets of the accounts, without their caps.
    pub fn account_budgets(&self) -> impl Iterator<Item = (BudgetKey, &Budget)> {
        self.all_budgets().filter(|(_, budget)| budget.cap.is_none())
    }

    fn all_budgets(&self) -> impl Iterator<Item = (BudgetKey, &Budget)> {
        self.entries.iter().enumerate().flat_map(|(entry, found)| {
            found.budgets().map(move |(copy, budget)| (BudgetKey { entry, copy: copy.map(Name::from) }, budget))
        })
    }

    pub fn budget(&self, key: &BudgetKey) -> &Budget {
        self.entries[key.entry].budget_named(key.copy.as_deref())
    }

    fn entries_limiting(&self, who: Spender<'_>) -> impl Iterator<Item = usize> {
        let (mut lineage, mut owned) = (self.policy.accounts.lineage(who.id), 0..0);
        std::iter::from_fn(move || {
            loop {
                match owned.next() {
                    Some(at) if self.entries[at as usize].limits(who) => return Some(at as usize),
                    Some(_) => {}
                    None => owned = self.owned[lineage.next()?.index()].clone(),
                }
            }
        })
    }

    /// The limits on a job: its account's grants, its user's cap, then its parents'. A copy that has nothing in it yet
    /// has `*` for its owner or its user.
    pub fn chain(&self, who: Spender<'_>) -> impl Iterator<Item = &Budget> {
        self.entries_limiting(who).map(move |at| self.entries[at].budget_of(who))
    }

    pub fn chain_keys(&self, who: Spender<'_>) -> impl Iterator<Item = BudgetKey> {
        self.entries_limiting(who).map(move |entry| self.key(entry, who))
    }

    fn key(&self, entry: usize, who: Spender<'_>) -> BudgetKey {
        BudgetKey { entry, copy: self.entries[entry].copy_name(who).map(Name::from) }
    }

    /// It grows with each entry.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    fn change(&mut self, who: Spender<'_>, change: impl Fn(&mut Budget)) {
        for id in self.policy.accounts.lineage(who.id) {
            change_own(&mut self.entries, &self.owned[id.index()], who, &change);
        }
        self.changes += 1;
    }

    /// Lists the budgets that were above the payer at `moment`, the nearest first. Caps are left out.
    pub fn budgets_at<'a>(&'a self, payer: &'a Payer, moment: Moment) -> impl Iterator<Item = BudgetKey> {
        let who = self.spender(payer).without_user();
        let above = self.policy.accounts.lineage_at(who.id, moment).flat_map(|id| self.owned[id.index()].clone());
        above.map(|at| at as usize).filter(move |at| self.entries[*at].limits(who)).map(move |at| self.key(at, who))
    }

    /// Enters a day's use, which counts for the parents that the account had at the end of that day.
    pub fn enter(&mut self, payer: &Payer, day: Date, used: DayUse) {
        self.enter_at(payer, Moment::last_of(day), used);
    }

    /// The use counts for the parents that the account had at `moment`.
    pub fn enter_at(&mut self, payer: &Payer, moment: Moment, used: DayUse) {
        let (who, amount) = (self.spender(payer), used.counted(moment.day, &self.policy));
        if amount == Amount::ZERO {
            return;
        }
        let spend = |budget: &mut Budget| budget.spend(moment.day, amount, self.policy.pacing.weight);
        for id in self.policy.accounts.lineage_at(who.id, moment) {
            change_own(&mut self.entries, &self.owned[id.index()], who, spend);
        }
        self.changes += 1;
    }

    /// Enters what ran on `day`, where the ledger will book it.
    pub fn charge(&mut self, payer: &Payer, day: Date, amount: Amount) {
        let day = self.policy.decisions().booking_day(day);
        self.enter(payer, day, DayUse { runs: amount, adjustments: Amount::ZERO });
    }

    /// Adds what jobs hold of today's funds. If that is a single `job`, refusals can name it until its hold is taken out.
    pub fn hold(&mut self, payer: &Payer, hold: FundsHold, job: Option<u32>) {
        self.change(self.spender(payer), |budget| {
            budget.add_holds(Holds { held: hold, ..Holds::default() }, None);
            if let Some(job) = job {
                budget.list_holder(hold, job);
            }
        });
    }

    /// This is [`Self::hold`] for what may begin in a later period.
    pub fn hold_for(&mut self, HoldKey { payer, later_day }: &HoldKey, hold: FundsHold, job: Option<u32>) {
        if later_day.is_none() {
            return self.hold(payer, hold, job);
        }
        self.change(self.spender(payer), |budget| {
            budget.add_holds(Holds { held: hold, ..Holds::default() }, *later_day)
        });
    }

    /// Adds what is held for jobs that have been accepted, but whose records have not been read yet.
    pub fn claim(&mut self, who: Spender<'_>, later_day: Option<Date>, hold: FundsHold) {
        self.change(who, |budget| budget.add_holds(Holds { claimed: hold, ..Holds::default() }, later_day));
    }

    pub fn standing(&self, budget: &Budget, today: Date) -> Standing {
        budget.standing(today, self.policy.pacing)
    }

    /// What the budget has for a job that begins on `later_day`, or else today.
    pub fn funding(&self, budget: &Budget, today: Date, later_day: Option<Date>) -> Funding {
        budget.funding(today, later_day, self.policy.pacing)
    }

    /// What is unspent today, less what existing jobs hold. Claims do not count here.
    pub fn available(&self, budget: &Budget, today: Date) -> Amount {
        let funding = self.funding(budget, today, None);
        funding.standing.unspent() - funding.held.amount
    }

    /// The most that a new job could cost today, under every grant and cap. It is `None` if there is no grant.
    pub fn spendable(&self, who: Spender<'_>, today: Date) -> Option<Amount> {
        let is_suspended = self.policy.accounts.get(who.id).suspension.is_some();
        let of = |budget: &Budget| match self.standing(budget, today).term {
            Term::Live(_) if !is_suspended => self.available(budget, today).max(Amount::ZERO),
            _ => Amount::ZERO,
        };
        // The nearest grants count in any mode, or an account that is only paced would have no figure.
        let (mode, nearest) = (self.policy.accounts.get(who.id).mode, self.chain(who.without_user()).next());
        let counts = |budget: &&Budget| budget.binds(mode) || nearest.is_some_and(|own| std::ptr::eq(own, *budget));
        self.chain(who).filter(counts).map(of).min()
    }

    /// The first second after `today` in which a period of any grant starts. Today's periods pay for what begins earlier.
    pub fn next_period_start(&self, today: Date) -> UnixTime {
        match self.next_period_start.get() {
            Some((day, time)) if day == today => time,
            _ => self.work_out_next_period_start(today),
        }
    }

    #[cold]
    fn work_out_next_period_start(&self, today: Date) -> UnixTime {
        let day = next_start(self.policy.accounts.own_grants(), today);
        let time = day.map_or(UnixTime::MAX, |day| self.policy.calendar.start_of(day));
        self.next_period_start.set(Some((today, time)));
        time
    }

    /// Works out every standing now, so that no verdict has to.
    pub fn work_out_standings(&self, today: Date) {
        self.work_out_next_period_start(today);
        for (_, budget) in self.entries.iter().flat_map(Entry::budgets) {
            self.standing(budget, today);
        }
    }

    /// Tells of the first budget that differs in books which were made under the same policy.
    pub fn first_difference(&self, rebuilt: &Self, today: Date) -> Option<String> {
        // Either side may have a copy that the other lacks.
        let copies = rebuilt.all_budgets().filter(|(key, _)| key.copy.is_some());
        self.all_budgets().chain(copies).find_map(|(key, budget)| {
            let difference = self.budget(&key).difference(rebuilt.budget(&key), today, self.policy.pacing)?;
            Some(format!("a budget of {} in pool {} {difference}", budget.owner, budget.pool))
        })
    }

    /// The factor is the lowest of the account's and its parents', and 0 without a quota.
    pub fn site_factor(&self, who: Spender<'_>, today: Date) -> u32 {
        let pacing = self.chain(who.without_user()).filter(|budget| budget.mode != Mode::Shadow);
        pacing.map(|budget| self.standing(budget, today).site_factor).min().unwrap_or(0)
    }
}
