//! Counts the verdicts and charges of a replay as it runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::civil::Date;

use super::Trial;
use super::fate::{Fate, Kind};
use super::figures::Account;
use super::losses::Losses;
use super::result::{Discount, PoolTotal, Refusals, Replay};
use crate::admission::{Reason, Refusal, Review};
use crate::billing::{Amount, Charge, part_within};
use crate::books::{Books, DayUse, Spender};
use crate::job::Name;

pub struct Tally<'a> {
    trial: &'a Trial<'a>,
    replay: Replay,
    accounts: HashMap<Name, Account>,
    refusals: HashMap<(Name, Reason, Option<Name>), Refusals>,
    losses: Losses,
    discounts: BTreeMap<Name, Discount>,
}

impl<'a> Tally<'a> {
    pub fn new(trial: &'a Trial<'a>) -> Self {
        Self {
            trial,
            replay: Replay { unit: trial.unit.clone(), ..Replay::default() },
            accounts: HashMap::default(),
            refusals: HashMap::default(),
            losses: Losses::default(),
            discounts: BTreeMap::new(),
        }
    }

    /// An account's site factor in a pool is recorded from its first job in that pool on.
    pub fn submit(&mut self, review: &Review) {
        let name = self.trial.policy.accounts.canonical(&review.identity.account);
        let account = self.accounts.entry(name.into()).or_default();
        for offer in review.paid_offers() {
            account.site_factor.entry(offer.terms.pool.clone()).or_default();
        }
    }

    pub fn refuse(&mut self, review: &Review, refusal: &Refusal, message: String, day: Date) {
        let (policy, reason, rule) = (&self.trial.policy, refusal.reason(), refusal.rule().cloned());
        let account = Name::from(policy.accounts.canonical(&review.identity.account));
        let key = (account.clone(), reason, rule.clone());
        let first = || Refusals { reason, rule, account, jobs: 0, message };
        self.refusals.entry(key).or_insert_with(first).jobs += 1;
        *self.replay.days.entry(day).or_default().rejected.entry(reason.as_str()).or_default() += 1;
    }

    pub fn conclude(&mut self, fate: &Fate) {
        let name = self.trial.policy.accounts.canonical(&fate.account);
        let account = self.accounts.entry(name.into()).or_default();
        account.figures.add(fate, self.trial);
        self.replay.total.add(fate, self.trial);
        if let Some(pool) = fate.pool.as_ref().filter(|_| fate.charged != Amount::ZERO) {
            *account.pools.entry(pool.clone()).or_default() += fate.charged;
        }
        if fate.kind() != Some(Kind::Moved) {
            self.losses.add(name, fate);
        }
    }

    /// Enters one day's share of a charge, and returns the part of it that counts.
    pub fn charge(&mut self, pool: &Name, day: Date, share: Amount) -> Amount {
        let policy = &self.trial.policy;
        let (amount, unit) =
            (DayUse { runs: share, adjustments: Amount::ZERO }.counted(day, policy), policy.unit_of(pool));
        let first = || PoolTotal { unit: unit.into(), charged: Amount::ZERO, days: BTreeMap::new() };
        let total = self.replay.pools.entry(pool.clone()).or_insert_with(first);
        total.charged += amount;
        *total.days.entry(day).or_default() += amount;
        if unit == self.replay.unit {
            self.replay.days.entry(day).or_default().charged += amount;
        }
        amount
    }

    /// Counts what each discount of a charge saved, and returns the sum. A discount applies to the amount that the
    /// discounts before it have left.
    pub fn discount(&mut self, Charge { mut priced, outcome, mut amount, .. }: Charge) -> Amount {
        let (policy, mut sum) = (&self.trial.policy, Amount::ZERO);
        if policy.unit_of(&priced.terms.pool) != self.replay.unit {
            return sum;
        }
        while let Some((name, _)) = priced.terms.discounts.pop() {
            let without = priced.terms.charge(outcome.seconds);
            let (time, charged_time) = (priced.run.key.start..outcome.end, policy.charged_time());
            let counted = |amount| part_within(amount, &time, &charged_time);
            let saved = counted(without) - counted(std::mem::replace(&mut amount, without));
            let discount = self.discounts.entry(name).or_default();
            discount.runs += 1;
            discount.amount += saved;
            sum += saved;
        }
        sum
    }

    pub fn end_day(&mut self, books: &Books, day: Date) {
        for (name, account) in &mut self.accounts {
            for (pool, factors) in &mut account.site_factor {
                let factor = books.site_factor(Spender::account(&self.trial.policy.accounts, name, pool), day);
                if factors.last_key_value().is_none_or(|(_, last)| *last != factor) {
                    factors.insert(day, factor);
                }
            }
        }
    }

    pub fn close(self, days: Option<(Date, Date)>) -> Replay {
        let mut replay = self.replay;
        replay.first_day = days.map(|(first, _)| first);
        replay.last_day = days.map(|(_, last)| last);
        replay.losses = self.losses.close(&self.trial.policy);
        replay.discounts = self.discounts.into_iter().map(|(name, rest)| Discount { name, ..rest }).collect();
        replay.accounts = self.accounts.into_iter().map(|(account, rest)| Account { account, ..rest }).collect();
        replay.accounts.sort_by_key(|row| (-row.figures.charged, row.account.clone()));
        replay.refusals = self.refusals.into_values().collect();
        replay
            .refusals
            .sort_by_key(|row| (Reverse(row.jobs), row.account.clone(), row.reason.as_str(), row.rule.clone()));
        replay
    }
}
