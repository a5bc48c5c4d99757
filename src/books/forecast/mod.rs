//! The one forecast: when jobs can no longer be paid for, if each payer goes on spending at their pace.
//!
//! It spends copies of the real budgets, so grants begin, lapse and recur as they do in the books. A budget that stops
//! takes the pace of its payers off all their other budgets, until it has a new period.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::ToSpan;
use jiff::civil::Date;

use super::{Books, Budget, BudgetKey, Spender, Term};
use crate::billing::{Amount, Payer};
use crate::calendar::day_after;
use crate::job::Name;
use crate::policy::{Mode, Pacing, next_start, next_turn};

pub const YEARS_AHEAD: i16 = 5;

/// The first day on which a budget cannot pay for its jobs.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub day: Date,
    /// With [`Term::Live`], the funds have run out.
    pub term: Term,
    /// The first later day on which a period begins.
    pub resumes: Option<Date>,
}

/// Which of the limits on a job stops first.
#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    /// The nearest grants.
    Grants,
    Cap,
    Parent(Name),
}

struct Played {
    budget: Budget,
    /// The lowest rank comes first on each day. A budget's rank is below those of the budgets above it.
    rank: isize,
    spenders: Vec<usize>,
    /// The sum of the paces of those spenders whom nothing stops.
    pace: Amount,
    /// Every earlier day has been spent.
    spent_until: Date,
    is_blocking: bool,
    due: Option<Event>,
    stop: Option<Stop>,
}

struct Paced {
    pace: Amount,
    budgets: Vec<usize>,
    /// The number of budgets that stop it now.
    blocks: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    day: Date,
    /// New periods begin before any funds are checked.
    is_check: bool,
    rank: isize,
    budget: usize,
}

pub struct Forecast {
    today: Date,
    pacing: Pacing,
    places: HashMap<BudgetKey, usize>,
    budgets: Vec<Played>,
    spenders: Vec<Paced>,
    events: BTreeSet<Event>,
}

impl Forecast {
    /// Each pace is for a day, and the spending begins tomorrow.
    pub fn new<'a>(books: &Books, today: Date, paces: impl IntoIterator<Item = (&'a Payer, Amount)>) -> Self {
        let pacing = books.policy().pacing;
        let (places, events) = Default::default();
        let mut forecast = Self { today, pacing, places, budgets: Vec::new(), spenders: Vec::new(), events };
        for (key, _) in books.all_budgets() {
            forecast.place_of(books, key);
        }
        for (payer, pace) in paces.into_iter().filter(|(_, pace)| *pace > Amount::ZERO) {
            let budgets: Vec<usize> =
                books.chain_keys(books.spender(payer)).map(|key| forecast.place_of(books, key)).collect();
            for at in &budgets {
                forecast.budgets[*at].spenders.push(forecast.spenders.len());
                forecast.budgets[*at].pace += pace;
            }
            forecast.spenders.push(Paced { pace, budgets, blocks: 0 });
        }
        forecast.play();
        forecast
    }

    fn place_of(&mut self, books: &Books, key: BudgetKey) -> usize {
        *self.places.entry(key).or_insert_with_key(|key| {
            let budget = books.budget(key).clone();
            let depth = books.policy().accounts.lineage(budget.account).count() as isize;
            let (rank, spent_until) = (-2 * depth - isize::from(budget.cap.is_some()), day_after(self.today));
            let (spenders, pace) = Default::default();
            self.budgets.push(Played {
                budget,
                rank,
                spenders,
                pace,
                spent_until,
                is_blocking: false,
                due: None,
                stop: None,
            });
            self.budgets.len() - 1
        })
    }

    fn play(&mut self) {
        for at in 0..self.budgets.len() {
            self.schedule(at, Some(self.today));
        }
        let horizon = self.today.saturating_add(YEARS_AHEAD.years());
        while let Some(Event { day, budget, .. }) = self.events.pop_first().filter(|event| event.day <= horizon) {
            self.budgets[budget].due = None;
            self.spend_until(budget, day);
            if std::mem::take(&mut self.budgets[budget].is_blocking) {
                self.unblock(budget, day);
            } else {
                self.check(budget, day);
            }
        }
    }

    fn schedule(&mut self, at: usize, day: Option<Date>) {
        let played = &mut self.budgets[at];
        let event = day.map(|day| Event { day, is_check: !played.is_blocking, rank: played.rank, budget: at });
        if let Some(earlier) = std::mem::replace(&mut played.due, event) {
            self.events.remove(&earlier);
        }
        self.events.extend(event);
    }

    /// No period begins or ends in the days that this spends, since each such day has an event.
    fn spend_until(&mut self, at: usize, day: Date) {
        let played = &mut self.budgets[at];
        if played.spent_until < day {
            let days = (day - played.spent_until).get_days() as u64;
            played.budget.spend(played.spent_until, played.pace.times(days), self.pacing.weight);
            played.spent_until = day;
        }
    }

    fn check(&mut self, at: usize, day: Date) {
        let played = &mut self.budgets[at];
        let (standing, turn) = (played.budget.standing(day, self.pacing), next_turn(played.budget.grants(), day));
        let left = if matches!(standing.term, Term::Live(_)) { standing.unspent() } else { Amount::ZERO };
        let needed = if day == self.today { Amount::ZERO } else { played.pace };
        if left > Amount::ZERO && left >= needed {
            let days = left.0.checked_div(played.pace.0).filter(|days| *days <= 366 * i128::from(YEARS_AHEAD));
            let empty = days.map(|days| played.spent_until.saturating_add((days as i32).days()));
            return self.schedule(at, empty.into_iter().chain(turn).min());
        }
        played.stop.get_or_insert_with(|| Stop {
            day,
            term: standing.term,
            resumes: next_start(played.budget.grants(), day),
        });
        if played.budget.mode == Mode::Enforce && !played.spenders.is_empty() {
            self.block(at, day, left.clamp(Amount::ZERO, needed));
            self.schedule(at, turn);
        }
    }

    /// The budget's spenders share what it has `left`, and then stop.
    fn block(&mut self, at: usize, day: Date, left: Amount) {
        let whole = self.budgets[at].pace;
        self.budgets[at].is_blocking = true;
        for spender in self.budgets[at].spenders.clone() {
            let Paced { pace, ref mut blocks, .. } = self.spenders[spender];
            *blocks += 1;
            if *blocks == 1 {
                self.change_pace(spender, day, -pace, pace.in_proportion(left, whole));
            }
        }
    }

    fn unblock(&mut self, at: usize, day: Date) {
        for spender in self.budgets[at].spenders.clone() {
            let Paced { pace, ref mut blocks, .. } = self.spenders[spender];
            *blocks -= 1;
            if *blocks == 0 {
                self.change_pace(spender, day, pace, Amount::ZERO);
            }
        }
        self.schedule(at, Some(day));
    }

    /// Each budget of the spender pays `last_part`, and is then checked again.
    fn change_pace(&mut self, spender: usize, day: Date, change: Amount, last_part: Amount) {
        for at in self.spenders[spender].budgets.clone() {
            self.spend_until(at, day);
            let played = &mut self.budgets[at];
            played.pace += change;
            if last_part > Amount::ZERO {
                played.budget.spend(day, last_part, self.pacing.weight);
            }
            if !played.is_blocking {
                self.schedule(at, Some(day));
            }
        }
    }

    /// Finds the first stop of the limits on `who`. `None` means that there is none within [`YEARS_AHEAD`].
    pub fn first_stop(&self, books: &Books, who: Spender<'_>) -> Option<(Limit, Stop)> {
        let mode = books.policy().accounts.get(who.id).mode;
        let nearest = books.chain_keys(who.without_user()).next();
        let stops = books.chain_keys(who).filter_map(|key| {
            let budget = books.budget(&key);
            let stop = match self.places.get(&key) {
                Some(at) => self.budgets[*at].stop.clone(),
                // Nothing has been entered under this cap, so only a cap of 0 stops its user.
                None => Some(books.standing(budget, self.today))
                    .filter(|standing| standing.unspent() <= Amount::ZERO)
                    .map(|standing| Stop { day: self.today, term: standing.term, resumes: None }),
            }?;
            // A cap ends with the grants that it limits, and their own end says more.
            let is_ended_cap = budget.cap.is_some() && !matches!(stop.term, Term::Live(_));
            let limit = match &budget.cap {
                _ if Some(&key) == nearest.as_ref() => Limit::Grants,
                Some(_) if !is_ended_cap => Limit::Cap,
                _ => Limit::Parent(budget.owner.clone()),
            };
            (limit == Limit::Grants || budget.binds(mode)).then_some((limit, stop, is_ended_cap))
        });
        stops.min_by_key(|(_, stop, is_ended_cap)| (stop.day, *is_ended_cap)).map(|(limit, stop, _)| (limit, stop))
    }
}

#[cfg(test)]
mod tests;
