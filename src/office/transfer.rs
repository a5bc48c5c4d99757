//! Moves budget from the grants of one account to those of another.

use std::collections::BTreeSet;

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::WriteContext;
use super::corrections::EntryRow;
use super::{Error, Request};
use crate::billing::{Amount, Payer};
use crate::books::{Books, Budget, BudgetKey, Extent, GrantShare, Grants};
use crate::corrections::find_payer;
use crate::job::{Name, folded};
use crate::policy::decisions::{self, Effect, Party, Shift};
use crate::policy::services::ManagerRight;
use crate::policy::{AccountId, Day, Portion, Units};

/// Moves budget from one account to another, or from an ended grant to a live one.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transfer {
    /// The account that gives
    #[arg(long, value_name = "ACCOUNT")]
    pub from: String,
    /// The account that receives. If it is the giver, what its ended grants have left is carried into its live one
    #[arg(long, value_name = "ACCOUNT")]
    pub to: String,
    /// The pool; needed if an account has grants in several
    #[arg(long)]
    pub pool: Option<String>,
    /// The receiver's pool, if it is another
    #[arg(long, value_name = "POOL")]
    pub to_pool: Option<String>,
    /// The amount, which is at most what the giver has available
    #[arg(long, value_name = "N")]
    pub amount: Units,
    /// The grants of this day give and receive; by default, those of today
    #[arg(long, value_name = "DATE")]
    pub date: Option<Day>,
    /// Take it from what the giver's ended grants have left, even if it has a live one
    #[arg(long)]
    #[serde(default)]
    pub ended: bool,
}

/// Works out which periods of which grants give and receive.
struct Planner<'a> {
    context: &'a WriteContext<'a>,
    books: Books,
    giver: Payer,
    receiver: Payer,
    amount: Amount,
    day: Date,
}

/// The periods of one budget that give, each with its part.
struct Giving {
    owner: Name,
    parts: Vec<(GrantShare, Amount)>,
    has_ended: bool,
}

fn shift(owner: &Name, share: &GrantShare, day: Date, amount: Amount) -> Shift {
    let grant = &share.grant;
    Shift {
        account: owner.clone(),
        pool: grant.pool.clone(),
        grant: grant.id.clone(),
        start: grant.start,
        end: grant.end,
        every: grant.every,
        budget: grant.budget,
        day: day.clamp(share.period.start, share.period.end),
        amount: amount.units(),
        opens_grant: false,
    }
}

fn owner(budget: &Budget, payer: &Payer) -> Name {
    if budget.account == AccountId::UNLISTED { &payer.account } else { &budget.owner }.clone()
}

impl Planner<'_> {
    fn chain(&self, payer: &Payer) -> Vec<BudgetKey> {
        self.books.chain_keys(self.books.spender(payer)).collect()
    }

    fn shares(&self, key: &BudgetKey, day: Date) -> Vec<GrantShare> {
        self.books.budget(key).shares(day, self.context.policy.pacing).0
    }

    fn no_live_grant(&self, account: &Name, payer: &Payer, day: Date, field: &'static str) -> Error {
        Error::NoLiveGrant { account: account.clone(), pool: payer.pool.clone(), day }.in_field(field)
    }

    /// The live periods give in the order in which they pay. If there is none, or `from_ended` is set, the ended ones do.
    fn take(&self, key: &BudgetKey, from_ended: bool) -> Result<Giving, Error> {
        let (budget, today) = (self.books.budget(key), self.context.today);
        let (owner, pool) = (owner(budget, &self.giver), self.giver.pool.clone());
        let (live, others): (Vec<_>, Vec<_>) =
            self.shares(key, self.day).into_iter().partition(|share| share.covers(self.day));
        let has_ended = live.is_empty() || from_ended;
        let mut shares = live;
        if has_ended {
            // A day that is given in an ended period chooses that period.
            shares.retain(|share| share.period.end < today);
            if shares.is_empty() {
                shares.extend(others.into_iter().rev().filter(|share| share.period.end < self.day.min(today)));
            }
        }
        if shares.is_empty() {
            let error = self.no_live_grant(&owner, &self.giver, self.day, "from");
            return Err(if self.giver == self.receiver { Error::SameAccount.in_field("to") } else { error });
        }
        let left = |share: &GrantShare| (share.budget - share.used).max(Amount::ZERO);
        let unit = self.context.policy.unit_of(&pool).into();
        if has_ended {
            let left: Amount = shares.iter().map(left).sum();
            if self.amount > left {
                return Err(Error::NotLeft { account: owner, pool, left, unit });
            }
        } else {
            let overdraft: Amount = shares.iter().map(|share| share.overdraft).sum();
            let available = self.books.available(budget, self.day) - overdraft;
            if self.amount > available {
                let has_overdraft = overdraft > Amount::ZERO;
                return Err(Error::NotAvailable {
                    account: owner,
                    pool,
                    day: self.day,
                    available,
                    unit,
                    has_overdraft,
                });
            }
        }
        let mut wanted = self.amount;
        let mut parts: Vec<(GrantShare, Amount)> = Vec::new();
        for share in shares {
            let part = wanted.min(left(&share));
            wanted -= part;
            parts.push((share, part));
        }
        Ok(Giving { owner, parts, has_ended })
    }

    /// The live period that ends last receives.
    fn receiving_share(&self, key: &BudgetKey, day: Date) -> Result<(Name, GrantShare), Error> {
        let owner = owner(self.books.budget(key), &self.receiver);
        let share = self.shares(key, day).into_iter().rfind(|share| share.covers(day));
        share.map(|share| (owner.clone(), share)).ok_or_else(|| self.no_live_grant(&owner, &self.receiver, day, "to"))
    }

    fn plan(&self, asks_for_ended: bool) -> Result<decisions::Transfer, Error> {
        let (giving, receiving) = (self.chain(&self.giver), self.chain(&self.receiver));
        let nearest = |chain: &[BudgetKey], payer: &Payer, field| {
            chain.first().cloned().ok_or_else(|| self.no_live_grant(&payer.account, payer, self.day, field))
        };
        let (first_giver, first_receiver) =
            (nearest(&giving, &self.giver, "from")?, nearest(&receiving, &self.receiver, "to")?);
        let is_own = self.giver == self.receiver;
        let day = if is_own { self.context.today } else { self.day };
        self.receiving_share(&first_receiver, day)?;
        let first = self.take(&first_giver, asks_for_ended || is_own)?;
        if giving == receiving && !first.has_ended {
            let (giver, receiver) = (self.giver.account.clone(), self.receiver.account.clone());
            return Err(Error::SameGrants { giver, receiver }.in_field("to"));
        }
        // A budget that is above both accounts stays as it is, unless it is the one whose ended grant is carried over.
        let is_carried = |key: &BudgetKey| first.has_ended && *key == first_giver;
        let changes = |key: &&BudgetKey| is_carried(key) || giving.contains(key) != receiving.contains(key);
        let (losers, gainers): (Vec<_>, Vec<_>) =
            (giving.iter().filter(changes).collect(), receiving.iter().filter(changes).collect());

        let mut shifts = Vec::new();
        for key in &losers {
            let Giving { owner, parts, .. } = if **key == first_giver { &first } else { &self.take(key, false)? };
            let given = parts.iter().filter(|(_, part)| *part > Amount::ZERO);
            shifts.extend(given.map(|(share, part)| shift(owner, share, self.day, -*part)));
        }
        for key in &gainers {
            let (owner, share) = self.receiving_share(key, day)?;
            if self.context.is_by_manager() {
                shifts.extend(lapsing_as_before(&first, &owner, &share, day));
            } else {
                shifts.push(shift(&owner, &share, day, self.amount));
            }
        }
        if self.context.is_by_manager() {
            self.check_manager(&first, &losers, &gainers)?;
        }
        let party = |payer: &Payer, before: Amount, is_changed: bool, change: Amount| Party {
            account: payer.account.clone(),
            pool: payer.pool.clone(),
            budget_before: before.units(),
            budget_after: if is_changed { before + change } else { before }.units(),
        };
        let live = self.shares(&first_receiver, day).into_iter().filter(|share| share.covers(day));
        Ok(decisions::Transfer {
            from: party(
                &self.giver,
                first.parts.iter().map(|(share, _)| share.budget).sum(),
                losers.contains(&&first_giver),
                -self.amount,
            ),
            to: party(
                &self.receiver,
                live.map(|share| share.budget).sum(),
                gainers.contains(&&first_receiver),
                self.amount,
            ),
            amount: self.amount.units(),
            day: self.day,
            shifts,
        })
    }

    /// A manager may only move live budget from one of their grants to another, where it is worth no more than before.
    fn check_manager(&self, giving: &Giving, losers: &[&BudgetKey], gainers: &[&BudgetKey]) -> Result<(), Error> {
        let (context, accounts) = (self.context, &self.context.policy.accounts);
        let refuse = |what| Err(Error::BeyondManager(what));
        if giving.has_ended {
            return refuse("carry over what an ended grant has left");
        }
        let ([loser], [gainer]) = (losers, gainers) else {
            return refuse("move budget into or out of the grant of a parent");
        };
        let (loser, gainer) = (self.books.budget(loser), self.books.budget(gainer));
        let owners = [owner(loser, &self.giver), owner(gainer, &self.receiver)];
        if !owners.iter().all(|owner| context.actor.manages(owner, &context.policy)) {
            return refuse("change the grant of a parent that you do not manage");
        }
        let names = owners.iter().chain([&self.giver.account, &self.receiver.account]);
        if names.map(|name| accounts.get(accounts.id(name))).any(|account| account.suspension.is_some()) {
            return refuse("move the budget of a suspended account");
        }
        if loser.mode != gainer.mode {
            return refuse("move budget between accounts that are in different modes");
        }
        if giving.parts.iter().any(|(share, part)| *part > Amount::ZERO && share.grant.home.is_elsewhere()) {
            return refuse("move budget here out of a grant that another cluster has made");
        }
        Ok(())
    }
}

/// Budget that a manager moves keeps its last day. Otherwise it could be moved on and on, and would never lapse.
fn lapsing_as_before(giving: &Giving, owner: &Name, share: &GrantShare, today: Date) -> Vec<Shift> {
    let last_day = if share.grant.carry_over == Portion::NOTHING { share.period.end } else { share.grant.end };
    let receive = |(from, part): &(GrantShare, Amount)| {
        let (plain, end) = (shift(owner, share, today, *part), from.period.end);
        let grant = Some(format!("{owner}-until-{end}").into());
        if last_day <= end { plain } else { Shift { grant, start: today, end, opens_grant: true, ..plain } }
    };
    giving.parts.iter().filter(|(_, part)| *part > Amount::ZERO).map(receive).collect()
}

impl Transfer {
    fn payers(&self, context: &WriteContext<'_>) -> Result<[Payer; 2], Error> {
        let payer = |typed: &str, pool: Option<&str>, field| {
            context.check_manages(&folded(typed), field)?;
            let mut payer = find_payer(&context.policy, typed, pool, None).map_err(|error| {
                let error = Error::from(error);
                if error.field().is_some() { error } else { error.in_field(field) }
            })?;
            // With default grants any name has funds, so a manager of them all could make up accounts.
            payer.account = match context.is_by_manager() {
                true => context.account(typed, field)?,
                false => context.policy.accounts.canonical(&payer.account).into(),
            };
            Ok::<_, Error>(payer)
        };
        let giver = payer(&self.from, self.pool.as_deref(), "from")?;
        let receiver = payer(&self.to, self.to_pool.as_deref().or(Some(&giver.pool)), "to")?;
        Ok([giver, receiver])
    }
}

impl Request for Transfer {
    const ROUTE: &str = "transfer";
    const MANAGER_RIGHT: Option<ManagerRight> = Some(ManagerRight::Transfer);
    /// The giver's row has the amount, and the receiver's its negative.
    type Outcome = Vec<EntryRow>;

    fn perform(&self, context: &mut WriteContext<'_>) -> Result<Self::Outcome, Error> {
        let ([giver, receiver], amount) = (self.payers(context)?, Amount::from(self.amount.0));
        let day = self.date.as_ref().map_or(context.today, |day| day.0);
        if amount <= Amount::ZERO {
            return Err(Error::EmptyTransfer);
        }
        if context.is_by_manager() && (giver.pool != receiver.pool || day != context.today) {
            return Err(Error::BeyondManager("move budget to another pool, or on another day than today"));
        }
        let [giving, receiving] = [&giver, &receiver].map(|payer| context.policy.unit_of(&payer.pool).to_owned());
        if giving != receiving {
            return Err(Error::UnlikeUnits { giving, receiving }.in_field("to_pool"));
        }
        // Only the two families are read, since the controller cannot write in the meantime.
        let accounts = BTreeSet::from([giver.account.clone(), receiver.account.clone()]);
        let books =
            context.records().view(None, Some(&accounts), Extent::from(day.min(context.today), Grants::All))?.books();
        let transfer = Planner { context, books, giver, receiver, amount, day }.plan(self.ended)?;

        for shift in transfer.shifts.iter().filter(|shift| shift.opens_grant) {
            let (amount, Shift { account, end, .. }) = (Amount::from(shift.amount), shift);
            context.note(format!(
                "{amount} {giving} keep their last day, {end}, so {account} has them as a grant of their own"
            ));
        }
        let row = |party: &Party, amount: Amount, direction: &str, other: &Party| {
            let pool = if other.pool == party.pool { String::new() } else { format!(" in pool {}", other.pool) };
            EntryRow {
                account: party.account.clone(),
                pool: party.pool.clone(),
                user: Name::default(),
                date: day,
                amount,
                reason: format!("transfer {direction} {}{pool}: {}", other.account, context.signature.reason),
                booked: None,
                budget: Some(party.budget_after.into()),
            }
        };
        let rows =
            vec![row(&transfer.from, amount, "to", &transfer.to), row(&transfer.to, -amount, "from", &transfer.from)];
        context.decide(Effect::Transfer(transfer))?;
        Ok(rows)
    }
}
