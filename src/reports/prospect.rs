//! What will become of an account's funds at the recent pace of its jobs. `balance`, the portal and the mail all say this.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use jiff::ToSpan;
use jiff::civil::Date;

use crate::billing::{Amount, Payer};
use crate::books::forecast::{Forecast, Limit, Stop, YEARS_AHEAD};
use crate::books::{Books, BudgetKey, Spender, Term};
use crate::ledger::View;
use crate::policy::Mode;

/// The pace is the mean use of at most this many days, today included.
const PACE_DAYS: i32 = 30;

pub struct Prospects<'a> {
    books: &'a Books,
    today: Date,
    forecast: Forecast,
    paces: HashMap<BudgetKey, Amount>,
}

#[derive(Clone, Debug)]
pub struct Prospect {
    /// The first day on which jobs cannot be paid for, although the account's own grant is live.
    pub runs_out: Option<Date>,
    /// Such as "runs out on 2026-09-30". The subject is the account, or the limit that the words name.
    pub words: String,
    pub is_bad: bool,
    /// The mean use of a day, and the number of days that it is the mean of.
    pub pace: Amount,
    pub pace_days: i32,
}

pub(super) fn days_of_pace(today: Date) -> RangeInclusive<Date> {
    today.saturating_sub((PACE_DAYS - 1).days())..=today
}

/// The days before a grant, or before `[ledger] since`, would make the pace look lower than it is.
fn first_day_of_pace(books: &Books, who: Spender<'_>, today: Date) -> Date {
    let funded = books.chain(who.without_user()).next().map(|budget| budget.funded_since(today));
    [funded, books.policy().since].into_iter().flatten().fold(*days_of_pace(today).start(), Date::max).min(today)
}

fn days_from(first: Date, today: Date) -> i32 {
    (today - first).get_days() + 1
}

/// Only jobs count, since an adjustment does not come again each day.
fn paces<'v>(view: &'v View, books: &Books) -> Vec<(&'v Payer, Amount)> {
    let (today, mut sums) = (view.moment.day, HashMap::<&Payer, (Date, Amount)>::default());
    let days = days_of_pace(today);
    for total in view.totals.iter().filter(|total| days.contains(&total.day)) {
        let first_day = || (first_day_of_pace(books, books.spender(&total.payer), today), Amount::ZERO);
        let (first, sum) = sums.entry(&total.payer).or_insert_with(first_day);
        if total.day >= *first {
            *sum += total.counted(view.policy.since).used().runs;
        }
    }
    let pace = |(payer, (first, sum)): (_, (Date, Amount))| {
        (payer, sum.max(Amount::ZERO).share(1, days_from(first, today).into()))
    };
    let mut paces: Vec<(&Payer, Amount)> = sums.into_iter().map(pace).collect();
    paces.sort();
    paces
}

fn in_words(limit: &Limit, Stop { day, term, resumes }: &Stop, today: Date) -> String {
    let (is_now, eve) = (*day <= today, day.saturating_sub(1.day()));
    let until = resumes.map(|day| format!(" until {day}")).unwrap_or_default();
    let next = resumes.map(|day| format!("; the next starts on {day}")).unwrap_or_default();
    match (limit, term) {
        (Limit::Grants, Term::Live(_)) if is_now => format!("has nothing left{until}"),
        (Limit::Grants, Term::Live(_)) => {
            format!("runs out on {day}{}", resumes.map(|day| format!(", and gets more on {day}")).unwrap_or_default())
        }
        (Limit::Grants, Term::NotStarted(start)) if is_now => format!("starts on {start}"),
        (Limit::Grants, Term::Ended(end)) if is_now => format!("ended on {end}"),
        (Limit::Grants, _) => format!("lasts to its end, {eve}{next}"),
        (Limit::Cap, _) if is_now => "has reached the cap".into(),
        (Limit::Cap, _) => format!("reaches the cap on {day}"),
        (Limit::Parent(parent), Term::Live(_)) if is_now => {
            format!("is stopped by {parent}, which has nothing left{until}")
        }
        (Limit::Parent(parent), Term::Live(_)) => format!("is stopped on {day}, when {parent} runs out"),
        (Limit::Parent(parent), Term::NotStarted(start)) if is_now => {
            format!("is stopped by {parent}, whose grant starts on {start}")
        }
        (Limit::Parent(parent), Term::Ended(end)) if is_now => {
            format!("is stopped by {parent}, whose grant ended on {end}")
        }
        (Limit::Parent(parent), _) => format!("is stopped after {eve}, when the grant of {parent} ends"),
    }
}

impl<'a> Prospects<'a> {
    /// `books` are those of `view`.
    pub fn new(view: &View, books: &'a Books) -> Self {
        let (today, of_payers) = (view.moment.day, paces(view, books));
        let mut paces = HashMap::<BudgetKey, Amount>::default();
        for (payer, pace) in &of_payers {
            for key in books.chain_keys(books.spender(payer).without_user()) {
                *paces.entry(key).or_default() += *pace;
            }
        }
        Self { books, today, forecast: Forecast::new(books, today, of_payers), paces }
    }

    /// With a user, their caps count too.
    pub fn of(&self, who: Spender<'_>) -> Prospect {
        let (books, today) = (self.books, self.today);
        let (stop, account) = (self.forecast.first_stop(books, who), books.policy().accounts.get(who.id));
        let is_shortage =
            |(limit, stop): &&(Limit, Stop)| *limit != Limit::Grants || matches!(stop.term, Term::Live(_));
        let runs_out = stop.as_ref().filter(is_shortage).map(|(_, stop)| stop.day);
        let has_ended = stop
            .as_ref()
            .is_some_and(|(_, stop)| matches!(stop.term, Term::Ended(end) if stop.day == today && end < today));
        let mut words = match &stop {
            _ if account.suspension.is_some() => "is suspended".into(),
            Some((limit, stop)) => in_words(limit, stop, today),
            None => format!("lasts for {YEARS_AHEAD} years or more"),
        };
        let is_bad = runs_out.is_some() || has_ended || account.suspension.is_some();
        if is_bad && books.chain(who).all(|budget| budget.mode != Mode::Enforce) {
            words += "; this is not enforced";
        }
        let pace = books.chain_keys(who.without_user()).next().and_then(|key| self.paces.get(&key).copied());
        let pace_days = days_from(first_day_of_pace(books, who, today), today);
        Prospect { runs_out, words, is_bad, pace: pace.unwrap_or_default(), pace_days }
    }
}
