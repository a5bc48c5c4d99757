//! Which grant has paid for which use. The books say what each grant has paid in a stretch of days. Within the stretch,
//! earlier use is taken to be that of the grant that pays first.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::Date;

use super::prospect::days_of_pace;
use crate::billing::Amount;
use crate::books::{Books, BudgetKey, Extent, GrantShare, Grants, Payments, Spender};
use crate::job::Name;
use crate::ledger::{DayTotal, View};
use crate::policy::Policy;

pub struct GrantFinder<'a> {
    books: &'a Books,
    stretches: HashMap<BudgetKey, Vec<Stretch>>,
}

struct Stretch {
    first_day: Date,
    payments: Payments,
    /// The use that has been given to its grants so far.
    given: Amount,
}

impl<'a> GrantFinder<'a> {
    pub fn new(books: &'a Books) -> Self {
        Self { books, stretches: HashMap::default() }
    }

    pub fn books(&self) -> &'a Books {
        self.books
    }

    /// Divides `amount` among the grants of one budget. Call it for all of that budget's use, in the order of the days.
    pub fn parts(&mut self, key: BudgetKey, day: Date, amount: Amount) -> Payments {
        let budget = self.books.budget(&key);
        let stretches = self.stretches.entry(key).or_insert_with(|| {
            let stretch = |(first_day, payments)| Stretch { first_day, payments, given: Amount::ZERO };
            budget.payments().into_iter().map(stretch).collect()
        });
        let first_day = budget.first_day_of_stretch(day);
        let mut parts = match stretches.binary_search_by_key(&first_day, |stretch| stretch.first_day) {
            Ok(at) => stretches[at].give(amount),
            Err(_) => Payments::new(),
        };
        if parts.is_empty() {
            parts.extend(budget.first_to_pay(day).map(|grant| (grant.clone(), amount)));
        }
        parts
    }
}

impl Stretch {
    fn give(&mut self, amount: Amount) -> Payments {
        let (before, after) = (self.paid_of(self.given), self.paid_of(self.given + amount));
        self.given += amount;
        let steps = before.into_iter().zip(after).map(|(before, after)| after - before);
        let parts = self.payments.iter().zip(steps).filter(|(_, step)| *step != Amount::ZERO);
        parts.map(|((grant, _), step)| (grant.clone(), step)).collect()
    }

    /// What each grant has paid once the stretch's use has reached `used`. The last one takes what is beyond the others.
    fn paid_of(&self, mut used: Amount) -> Vec<Amount> {
        let take = |(at, (_, paid)): (usize, &(_, Amount))| {
            let is_last = at + 1 == self.payments.len();
            let part = if is_last { used } else { used.clamp(Amount::ZERO.min(*paid), Amount::ZERO.max(*paid)) };
            used -= part;
            part
        };
        self.payments.iter().enumerate().map(take).collect()
    }
}

/// Some periods of one budget's grants, with all that they have paid.
pub struct PaidPeriods<'v> {
    pub shares: Vec<GrantShare>,
    /// Each total comes with the part that these periods have paid. They are in the order of their days.
    pub paid: Vec<(&'v DayTotal, Amount)>,
}

/// The periods that are live on `day`. If there is none, they are those that ended last, or else those that start first.
pub fn periods_to_show(mut shares: Vec<GrantShare>, day: Date) -> Vec<GrantShare> {
    let last_end = shares.iter().map(|share| share.period.end).filter(|end| *end < day).max();
    let first_start = shares.iter().map(|share| share.period.start).min();
    let has_live = shares.iter().any(|share| share.covers(day));
    shares.retain(|share| match last_end {
        _ if has_live => share.covers(day),
        Some(end) => share.period.end == end,
        None => Some(share.period.start) == first_start,
    });
    shares
}

/// How much must be read to say who has spent the periods that are shown for `accounts` on `day`.
pub fn extent_of_periods(policy: &Arc<Policy>, accounts: &BTreeSet<Name>, day: Date, today: Date) -> Extent {
    let (books, mut first_day) = (Books::of_accounts(policy.clone(), accounts), day.min(*days_of_pace(today).start()));
    for (account, pool) in
        accounts.iter().flat_map(|account| policy.tariffs.pools().into_iter().map(move |pool| (account, pool)))
    {
        if let Some(budget) = books.chain(Spender::account(&policy.accounts, account, &pool)).next() {
            let shown = periods_to_show(budget.shares(day, policy.pacing).0, day);
            first_day = shown.iter().map(|share| share.period.start).fold(first_day, Date::min);
        }
    }
    Extent::from(first_day, Grants::All)
}

impl<'v> PaidPeriods<'v> {
    /// `shares` are of the budget `key`, in the books of `view`, which must have [`extent_of_periods`].
    pub fn new(view: &'v View, books: &Books, key: &BudgetKey, shares: Vec<GrantShare>) -> Self {
        let is_paid_here = |total: &&DayTotal| books.budgets_at(&total.payer, total.moment()).any(|own| own == *key);
        let mut totals: Vec<&DayTotal> = view.totals.iter().filter(is_paid_here).collect();
        totals.sort_by_key(|total| (total.day, &total.payer));
        let mut finder = GrantFinder::new(books);
        let mut paid = Vec::new();
        for total in totals {
            let parts = finder.parts(key.clone(), total.day, total.counted(view.policy.since).net());
            for (grant, part) in parts.into_iter().filter(|(_, part)| *part != Amount::ZERO) {
                let has_paid = |share: &GrantShare| {
                    Arc::ptr_eq(&share.grant, &grant) && grant.nearest_period(total.day) == share.period
                };
                if shares.iter().any(has_paid) {
                    paid.push((total, part));
                }
            }
        }
        Self { shares, paid }
    }

    /// The days from the first start to the last end.
    pub fn days(&self) -> RangeInclusive<Date> {
        let periods = || self.shares.iter().map(|share| share.period);
        periods().map(|period| period.start).min().unwrap_or_default()
            ..=periods().map(|period| period.end).max().unwrap_or_default()
    }

    pub fn sum(&self, figure: fn(&GrantShare) -> Amount) -> Amount {
        self.shares.iter().map(figure).sum()
    }
}
