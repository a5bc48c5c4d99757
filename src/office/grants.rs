//! Adds, changes and removes the grants that the ledger keeps.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::context::WriteContext;
use super::{Error, Request};
use crate::billing::Amount;
use crate::books::{Extent, Grants};
use crate::input::{Place, nearest};
use crate::job::{Name, Shown, counted};
use crate::policy::decisions::{Effect, GrantChange};
use crate::policy::{
    Account, AmountOrPercent, Day, Every, Grant, GrantPeriod, GrantRow, GrantTable, Home, Policy, Units,
};
use crate::reports::history;

/// Adds a grant. Without an `id`, one is made from the account and the year.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Add(pub GrantTable);

/// Changes the keys that are given, of a grant that this cluster's ledger keeps.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// The grant's id
    pub id: String,
    /// The new budget. With `every`, each period gets it, the past ones too
    #[arg(long, value_name = "N")]
    pub budget: Option<Units>,
    /// An amount to add to the budget
    #[arg(long, value_name = "N", conflicts_with = "budget")]
    pub top_up: Option<Units>,
    /// The new first day
    #[arg(long, value_name = "DATE")]
    pub start: Option<Day>,
    /// The new last day
    #[arg(long, value_name = "DATE")]
    pub end: Option<Day>,
    /// How often the budget is given anew
    #[arg(long, ignore_case = true)]
    pub every: Option<Every>,
    /// The most of what a period leaves that the next one gets: an amount or a percentage
    #[arg(long, value_name = "N")]
    pub carry_over: Option<AmountOrPercent>,
    /// How far below zero the budget may go: an amount or a percentage
    #[arg(long, value_name = "N")]
    pub overdraft: Option<AmountOrPercent>,
    /// A remark
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

/// Removes a grant that has paid nothing.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// The grant's id
    pub id: String,
}

/// Checks a grant as the policy's are checked, and gives it its pool and its account's own name.
pub(super) fn checked(mut row: GrantRow, policy: &Policy) -> Result<Grant, Error> {
    row.check_and_fill_pool(&policy.tariffs.pools()).map_err(|bad| Error::BadGrant(bad.cause).in_field(bad.key))?;
    let account = policy.accounts.canonical(&row.grant.account).into();
    Ok(Grant { account, home: Home::default(), moved: Vec::new(), ..Arc::unwrap_or_clone(row.grant) })
}

/// Every grant that has an id, by that id. If the ledger and the policy have the same, it is the ledger's, unless the
/// policy's has taken its place.
pub(super) struct GrantsById<'a>(foldhash::HashMap<&'a str, &'a Arc<Grant>>);

impl<'a> GrantsById<'a> {
    pub fn of(policy: &'a Policy) -> Self {
        let decided = policy.decisions().grants.values().filter(|grant| !is_replaced(policy, grant));
        let all = policy.accounts.own_grants().chain(decided);
        Self(all.filter_map(|grant| Some((grant.id.as_deref()?, grant))).collect())
    }

    /// Finds a grant that may be changed here. It is an error if one with this id is kept elsewhere.
    pub fn changeable(&self, id: &str) -> Result<Option<&'a Grant>, Error> {
        let Some(grant) = self.0.get(id) else { return Ok(None) };
        match &grant.home {
            Home::Ledger { origin } if origin.is_empty() => Ok(Some(grant)),
            Home::Ledger { origin } => Err(Error::OnOtherCluster { id: id.into(), cluster: origin.clone() }),
            Home::Policy(place) => {
                Err(Error::InPolicy { what: format!("the grant `{}`", Shown(id)), place: place.clone() })
            }
            Home::Transfer => Err(Error::MadeByTransfer { id: id.into() }),
        }
    }

    fn existing(&self, id: &str) -> Result<&'a Grant, Error> {
        let unknown =
            || Error::UnknownGrant { id: id.into(), nearest: nearest(id, self.0.keys().copied()).map(Name::from) };
        self.changeable(id.trim())?.ok_or_else(unknown)
    }
}

/// Says whether the policy has a grant with the same account and id, which then counts in place of the ledger's.
fn is_replaced(policy: &Policy, grant: &Grant) -> bool {
    let accounts = &policy.accounts;
    let own =
        if grant.is_default() { &accounts.default_grants } else { &accounts.get(accounts.id(&grant.account)).grants };
    own.iter().any(|other| other.id == grant.id && matches!(other.home, Home::Policy(_)))
}

/// The grant as the books have it, with what transfers have moved. A default grant has a copy in many accounts.
fn in_force<'a>(policy: &'a Policy, grant: &Grant) -> impl Iterator<Item = &'a Arc<Grant>> {
    let accounts = &policy.accounts;
    let holders: Vec<&Account> = match grant.is_default() {
        true => accounts.iter().map(|(_, account)| account).collect(),
        false => vec![accounts.get(accounts.id(&grant.account))],
    };
    holders.into_iter().flat_map(|account| &account.grants).filter(|own| own.id == grant.id && own.home == grant.home)
}

/// The ids of those of some grants that have paid for something. The books are read once for all of them.
pub(super) struct PaidGrants(BTreeSet<Name>);

impl PaidGrants {
    pub fn among(context: &WriteContext<'_>, grants: &[&Grant]) -> Result<Self, Error> {
        if grants.is_empty() {
            return Ok(Self(BTreeSet::new()));
        }
        let account = |grant: &&Grant| (!grant.is_default()).then(|| grant.account.clone());
        let accounts: Option<BTreeSet<Name>> = grants.iter().map(account).collect();
        let first_day = grants.iter().map(|grant| grant.start).min().unwrap_or(context.today);
        let books = context.records().view(None, accounts.as_ref(), Extent::from(first_day, Grants::All))?.books();
        let payments = books.account_budgets().flat_map(|(_, budget)| budget.payments()).flat_map(|(_, paid)| paid);
        let own = payments.filter(|(payer, amount)| payer.home == Home::default() && *amount != Amount::ZERO);
        Ok(Self(own.filter_map(|(payer, _)| payer.id.clone()).collect()))
    }

    pub fn check_is_unused(&self, policy: &Policy, grant: &Grant) -> Result<(), Error> {
        let in_use = |what| Err(Error::GrantIsInUse { id: grant.label(), what });
        if in_force(policy, grant).any(|own| !own.moved.is_empty()) {
            return in_use("been part of a transfer");
        }
        if self.0.contains(&grant.label()) { in_use("paid for something") } else { Ok(()) }
    }
}

/// A lower budget must cover what transfers have taken from each period.
pub(super) fn check_budget(policy: &Policy, before: &Grant, after: &Grant) -> Result<(), Error> {
    if after.budget >= before.budget {
        return Ok(());
    }
    let taken_from = |own: &Arc<Grant>| {
        let changed = Grant { moved: own.moved.clone(), ..after.clone() };
        let mut periods: Vec<GrantPeriod> = own.moved.iter().map(|(day, _)| changed.nearest_period(*day)).collect();
        periods.dedup();
        periods.into_iter().map(|period| -changed.moved_into(period)).max()
    };
    match in_force(policy, before).filter_map(taken_from).max().filter(|taken| *taken > after.budget.into()) {
        Some(taken) => Err(Error::BudgetWasMoved { id: before.label(), taken }.in_field("budget")),
        None => Ok(()),
    }
}

/// Points out what is probably not meant about grants that are being added.
pub(super) fn note_surprises(context: &mut WriteContext<'_>, added: &[&Grant]) -> Result<(), Error> {
    const MOST_NAMED: usize = 5;
    type Test<'a> = &'a dyn Fn(&Grant) -> bool;
    let (policy, tree) = (context.policy.clone(), context.ledger.account_tree()?);
    let accounts = &policy.accounts;
    let own = |grant: &Grant| accounts.get(accounts.id(&grant.account));
    let is_unknown = |grant: &Grant| {
        !tree.accounts.is_empty() && !tree.accounts.contains_key(&grant.account) && !accounts.is_listed(&grant.account)
    };
    let is_repeated = |grant: &Grant| {
        let terms = |one: &Grant| (one.pool.clone(), one.start, one.end, one.budget);
        own(grant).grants.iter().any(|other| !other.is_default() && terms(other) == terms(grant))
    };
    let today = context.today;
    let surprises: [(Test<'_>, &str); 4] = [
        (&is_unknown, "Slurm has no account of that name yet"),
        (&is_repeated, "there is already one with the same days and budget, and both count"),
        (&|grant| own(grant).has_default_grants, "the default grants no longer apply, also to past use"),
        (&|grant| grant.end < today, "the last day is in the past"),
    ];
    for (applies, remark) in surprises {
        let found: Vec<&str> = added
            .iter()
            .filter(|grant| !grant.is_default() && applies(grant))
            .map(|grant| grant.account.as_str())
            .collect();
        match found.len() {
            0 => {}
            1 => context.note(format!("for the grant of {}, {remark}", found[0])),
            count => {
                let names = found[..count.min(MOST_NAMED)].join(", ");
                context.note(format!("for {}, such as those of {names}, {remark}", counted(count as u64, "grant")));
            }
        }
    }
    Ok(())
}

/// With shared grants the id has the cluster's name, so that two clusters cannot make the same at the same time.
fn new_id(context: &WriteContext<'_>, grant: &Grant, taken: &GrantsById<'_>) -> Name {
    let owner = if grant.is_default() { "default" } else { &grant.account };
    let mut stem = format!("{owner:.60}-{}", grant.start.year());
    if let Some(sharing) = &context.policy.services.sharing {
        stem += &format!("-{:.25}", sharing.name.as_ref().map_or(context.writer.cluster_name(), |name| &name.0));
    }
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    [stem.clone()].into_iter().chain(numbered).find(|id| !taken.0.contains_key(id.as_str())).unwrap_or(stem).into()
}

impl Request for Add {
    const ROUTE: &str = "grant/add";
    type Outcome = Vec<history::Row>;

    fn perform(&self, context: &mut WriteContext<'_>) -> Result<Self::Outcome, Error> {
        let policy = context.policy.clone();
        let (mut grant, taken) =
            (checked(GrantRow::of_table(Place::default(), &self.0), &policy)?, GrantsById::of(&policy));
        let id = grant.id.clone().unwrap_or_else(|| new_id(context, &grant, &taken));
        if let Some(other) = taken.changeable(&id).map_err(|error| error.in_field("id"))? {
            return Err(Error::GrantExists { id, account: other.account.clone() }.in_field("id"));
        }
        grant.id = Some(id);
        note_surprises(context, &[&grant])?;
        Ok(vec![context.decide(Effect::Grant(GrantChange::new(None, Some(&grant))))?])
    }
}

impl Request for Change {
    const ROUTE: &str = "grant/change";
    type Outcome = Vec<history::Row>;

    fn perform(&self, context: &mut WriteContext<'_>) -> Result<Self::Outcome, Error> {
        let Self { id, budget, top_up, start, end, every, carry_over, overdraft, note } = self.clone();
        let amounts = [budget.is_some(), top_up.is_some(), carry_over.is_some(), overdraft.is_some()];
        if !amounts.contains(&true) && start.is_none() && end.is_none() && every.is_none() && note.is_none() {
            return Err(Error::NothingToChange);
        }
        if budget.is_some() && top_up.is_some() {
            return Err(Error::TopUpAndBudget.in_field("budget"));
        }
        let policy = context.policy.clone();
        let before = GrantsById::of(&policy).existing(&id)?;
        let sum = match (budget, top_up) {
            (Some(budget), _) => budget.0,
            (None, Some(top_up)) => (Amount::from(before.budget) + top_up.0.into()).units(),
            (None, None) => before.budget,
        };
        let budget: Units =
            sum.to_string().parse().map_err(|cause| Error::BadGrant(format!("the budget is too large: {cause}")))?;
        let table = GrantTable {
            id: before.id.as_ref().map(Name::to_string),
            note: note.or(before.note.clone()).filter(|note| !note.is_empty()),
            account: before.account.to_string(),
            pool: Some(before.pool.to_string()),
            start: start.unwrap_or(Day(before.start)),
            end: end.unwrap_or(Day(before.end)),
            budget,
            every: every.or(before.every),
            carry_over: carry_over.or(Some(AmountOrPercent(before.carry_over))),
            overdraft: overdraft.or(Some(AmountOrPercent(before.overdraft))),
        };
        let after = Grant {
            account: before.account.clone(),
            ..checked(GrantRow::of_table(Place::default(), &table), &policy)?
        };
        if after.has_terms_of(before) {
            context.note("the grant is like that already");
            return Ok(Vec::new());
        }
        check_budget(&policy, before, &after)?;
        if after.every.is_some() && after.budget != before.budget {
            context
                .note("each period of the grant gets the new budget; to top up one period, add a grant for its days");
        }
        Ok(vec![context.decide(Effect::Grant(GrantChange::new(Some(before), Some(&after))))?])
    }
}

impl Request for Remove {
    const ROUTE: &str = "grant/remove";
    type Outcome = Vec<history::Row>;

    fn perform(&self, context: &mut WriteContext<'_>) -> Result<Self::Outcome, Error> {
        let policy = &context.policy;
        // A grant that has moved to the policy can still be taken out of the ledger.
        let grant = match policy.decisions().grants.get(self.id.trim()).filter(|grant| !grant.home.is_elsewhere()) {
            Some(grant) => grant,
            None => GrantsById::of(policy).existing(&self.id)?,
        };
        PaidGrants::among(context, &[grant])?.check_is_unused(policy, grant)?;
        Ok(vec![context.decide(Effect::Grant(GrantChange::new(Some(grant), None)))?])
    }
}
