//! Accounts with their grants, parents and aliases.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::Date;
use smallvec::SmallVec;

use super::document::Mode;
use super::grant::{Grant, Portion, UserCap, later_funding_day};
use crate::calendar::Moment;
use crate::input::Place;
use crate::job::{Name, Shown, UnixTime, folded};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AccountId(u32);

impl AccountId {
    /// All accounts that the policy does not name share this id. It has no grant but the default ones.
    pub const UNLISTED: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub struct Account {
    pub name: Name,
    pub parent: Option<AccountId>,
    /// The policy gives it a `parent`, so Slurm's does not count.
    pub has_own_parent: bool,
    /// Only Slurm or a decision names it, so it has the settings of `[account."*"]`.
    pub is_like_unlisted: bool,
    /// The parents that Slurm has moved it away from, the oldest first.
    pub(super) earlier_parents: Vec<EarlierParent>,
    /// The mode that applies to the account, once the site's mode is taken into account.
    pub mode: Mode,
    pub caps: Vec<UserCap>,
    pub managers: Vec<Name>,
    /// The one that ends first comes first.
    pub grants: Vec<Arc<Grant>>,
    /// Neither it nor a parent has a grant of its own, so its `grants` are those for `account = "*"`.
    pub has_default_grants: bool,
    /// The suspension of the account, or of the nearest parent that has one.
    pub suspension: Option<Arc<Suspension>>,
    /// Where its `[account]` table is, if it has one.
    pub place: Place,
}

#[derive(Debug)]
pub struct Suspension {
    pub account: AccountId,
    pub reason: String,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct EarlierParent {
    pub until: Moment,
    pub id: Option<AccountId>,
}

#[derive(Clone, Debug)]
pub struct Accounts {
    pub(super) list: Vec<Account>,
    /// This has every name and every alias.
    pub(super) ids: HashMap<Name, AccountId>,
    pub default_grants: Vec<Arc<Grant>>,
    /// The policy has an `[account."*"]`, or a default grant.
    pub admits_unlisted: bool,
    /// Some account has had another parent.
    pub(super) has_moves: bool,
}

impl Accounts {
    /// The list starts with [`AccountId::UNLISTED`] alone, which has the site's `mode`.
    pub(super) fn new(mode: Mode) -> Self {
        Self {
            list: vec![Account::new("*", mode)],
            ids: HashMap::default(),
            default_grants: Vec::new(),
            admits_unlisted: false,
            has_moves: false,
        }
    }

    /// Says whether the policy has `name`, as an account or as an alias.
    pub fn is_listed(&self, name: &str) -> bool {
        self.ids.contains_key(name)
    }

    pub(super) fn get_mut(&mut self, id: AccountId) -> &mut Account {
        &mut self.list[id.index()]
    }

    /// `name` must be [`folded`].
    pub fn id(&self, name: &str) -> AccountId {
        self.ids.get(name).copied().unwrap_or(AccountId::UNLISTED)
    }

    pub fn get(&self, id: AccountId) -> &Account {
        &self.list[id.index()]
    }

    /// Returns the name under which an account's books are shown. For an alias, that is the name of its account.
    pub fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        self.ids.get(name).map_or(name, |id| &self.get(*id).name)
    }

    /// Lists the accounts in the order of their ids, starting with [`AccountId::UNLISTED`].
    pub fn iter(&self) -> impl Iterator<Item = (AccountId, &Account)> {
        (0..).map(AccountId).zip(&self.list)
    }

    /// Lists every name and alias, in no order.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.ids.keys()
    }

    /// Lists the account, its parent, that one's parent, and so on.
    pub fn lineage(&self, id: AccountId) -> impl Iterator<Item = AccountId> + Clone {
        std::iter::successors(Some(id), |id| self.get(*id).parent)
    }

    /// This is [`Self::lineage`] as it was at `moment`.
    pub fn lineage_at(&self, id: AccountId, moment: Moment) -> impl Iterator<Item = AccountId> {
        // Slurm's earlier parents may make a loop with the policy's own.
        let mut seen = SmallVec::<[AccountId; 8]>::new();
        std::iter::successors(Some(id), move |id| {
            seen.push(*id);
            self.get(*id).parent_at(moment).filter(|parent| !seen.contains(parent))
        })
    }

    /// Lists the account, and every account that is above it or has been.
    pub fn ever_above(&self, id: AccountId) -> SmallVec<[AccountId; 8]> {
        let (mut found, mut next) = (SmallVec::from_elem(id, 1), 0);
        while let Some(account) = found.get(next).map(|id| self.get(*id)) {
            for parent in account.earlier_parents.iter().filter_map(|earlier| earlier.id).chain(account.parent) {
                if !found.contains(&parent) {
                    found.push(parent);
                }
            }
            next += 1;
        }
        found
    }

    pub fn has_moves(&self) -> bool {
        self.has_moves
    }

    /// Lists the moments at which Slurm has moved the account `name` or one above it, in order.
    pub fn moves_above(&self, name: &str) -> Vec<Moment> {
        let above = self.ever_above(self.id(name)).into_iter().flat_map(|id| &self.get(id).earlier_parents);
        let mut moves: Vec<Moment> = above.map(|earlier| earlier.until).collect();
        moves.sort_by_key(|moment| moment.time);
        moves.dedup_by_key(|moment| moment.time);
        moves
    }

    /// Lists every account that the use of `name` counts for, or has counted for at some time.
    pub fn ever_counted_in<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let parents = self.ever_above(self.id(name)).into_iter().skip(1).map(|id| self.get(id).name.as_str());
        std::iter::once(self.canonical(name)).chain(parents)
    }

    /// This is [`Self::counted_in`] for what `name` used at `moment`.
    pub fn counted_in_at<'a>(&'a self, name: &'a str, moment: Moment) -> impl Iterator<Item = &'a str> {
        let parents = self.lineage_at(self.id(name), moment).skip(1).map(|id| self.get(id).name.as_str());
        std::iter::once(self.canonical(name)).chain(parents)
    }

    /// Lists the times in which the use of `name` has counted for `account`, which is an account's own name.
    pub fn times_counting_for(&self, name: &str, account: &str) -> Vec<Range<UnixTime>> {
        let first = Moment { time: UnixTime::MIN, day: Date::MIN };
        let starts: Vec<Moment> = std::iter::once(first).chain(self.moves_above(name)).collect();
        let mut times: Vec<Range<UnixTime>> = Vec::new();
        for (at, start) in starts.iter().enumerate() {
            if self.counted_in_at(name, *start).any(|above| above == account) {
                let end = starts.get(at + 1).map_or(UnixTime::MAX, |next| next.time);
                match times.last_mut() {
                    Some(last) if last.end == start.time => last.end = end,
                    _ => times.push(start.time..end),
                }
            }
        }
        times
    }

    /// Says whether the use of the Slurm account `name` counts for `account`. It does if `name` is that account, an
    /// alias of it, or below it. An unlisted account is below the parent of `[account."*"]`.
    pub fn counts_for(&self, name: &str, account: &str) -> bool {
        let account = self.canonical(account);
        self.counted_in(name).any(|above| above == account)
    }

    /// Lists every account that the use of `name` counts for, the nearest first, by their own names.
    pub fn counted_in<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let parents = self.lineage(self.id(name)).skip(1).map(|id| self.get(id).name.as_str());
        std::iter::once(self.canonical(name)).chain(parents)
    }

    /// Lists those of the account and its parents whose grants pay for its jobs, the nearest first.
    pub fn funders(&self, id: AccountId) -> impl Iterator<Item = (AccountId, &Account)> + Clone {
        let lineage = self.lineage(id).map(|above| (above, self.get(above)));
        lineage
            .filter(move |(above, account)| !account.grants.is_empty() && (*above == id || !account.has_default_grants))
    }

    /// Lists the grants of the account's funders.
    pub fn grants_of(&self, id: AccountId) -> impl Iterator<Item = &Arc<Grant>> + Clone {
        self.funders(id).flat_map(|(_, funder)| &funder.grants)
    }

    /// Lists every grant once, and so leaves out the copies of default grants.
    pub fn own_grants(&self) -> impl Iterator<Item = &Arc<Grant>> {
        let of_accounts = self.list.iter().flat_map(|account| &account.grants);
        of_accounts.filter(|grant| !grant.is_default()).chain(&self.default_grants)
    }

    /// The limit that binds `user` in the account itself, which may be the one for everybody.
    pub fn cap_on(&self, account: &str, user: &str, pool: &str) -> Option<Portion> {
        let named = |name: &str| self.named_cap(account, name, pool);
        named(user).or_else(|| named(UserCap::EVERYBODY))
    }

    pub fn named_cap(&self, account: &str, user: &str, pool: &str) -> Option<Portion> {
        let mut caps = self.get(self.id(account)).caps.iter();
        caps.find(|cap| cap.user == user && cap.applies_in(pool)).map(|cap| cap.limit)
    }

    /// The account's managers. If it has none, they are those of its nearest parent that has any.
    pub fn nearest_managers(&self, account: &str) -> &[Name] {
        self.lineage(self.id(account))
            .map(|id| &self.get(id).managers[..])
            .find(|own| !own.is_empty())
            .unwrap_or_default()
    }

    /// Says whether `user` is a manager of the account, or of one above it.
    pub fn is_managed_by(&self, account: &str, user: &str) -> bool {
        self.lineage(self.id(account)).any(|id| self.get(id).managers.iter().any(|manager| manager == user))
    }

    /// This is [`later_funding_day`] for all the grants that pay for the account in `pool`.
    pub fn later_funding_day(&self, id: AccountId, pool: &str, today: Date, begin: Date) -> Option<Date> {
        later_funding_day(self.grants_of(id).filter(|grant| grant.pool == pool), today, begin)
    }

    /// Finds the topmost parent of `account` that has a grant. If there is none, it returns the account itself.
    pub fn highest_funder<'a>(&'a self, account: &'a str) -> &'a str {
        let listed = self.funders(self.id(account)).filter(|(id, _)| *id != AccountId::UNLISTED);
        listed.last().map_or(account, |(_, funder)| &funder.name)
    }

    /// Gives the default grants to each account that has no grant, and no parent with one.
    pub(super) fn give_default_grants(&mut self) {
        let has_own = |account: &Account| !account.has_default_grants && !account.grants.is_empty();
        for id in (0..self.list.len() as u32).map(AccountId).filter(|_| !self.default_grants.is_empty()) {
            let is_due = !self.lineage(id).any(|above| has_own(self.get(above)));
            let account = &mut self.list[id.index()];
            if is_due != account.has_default_grants {
                account.grants = if is_due { self.default_grants.clone() } else { Vec::new() };
                account.has_default_grants = is_due;
            }
        }
    }

    pub(super) fn leave_shadow(&mut self) {
        for account in &mut self.list {
            if account.mode == Mode::Shadow {
                account.mode = Mode::Enforce;
            }
        }
    }

    pub(super) fn add_like_unlisted(&mut self, name: &Name) -> AccountId {
        *self.ids.entry(name.clone()).or_insert_with(|| {
            let account =
                Account { name: name.clone(), has_own_parent: false, is_like_unlisted: true, ..self.list[0].clone() };
            self.list.push(account);
            AccountId(self.list.len() as u32 - 1)
        })
    }

    pub(super) fn find_or_add(&mut self, name: &str, mode: Mode) -> AccountId {
        *self.ids.entry(folded(name)).or_insert_with_key(|name| {
            self.list.push(Account::new(name, mode));
            AccountId(self.list.len() as u32 - 1)
        })
    }
}

impl Account {
    fn new(name: &str, mode: Mode) -> Self {
        Self {
            name: name.into(),
            parent: None,
            has_own_parent: false,
            is_like_unlisted: false,
            earlier_parents: Vec::new(),
            mode,
            caps: Vec::new(),
            managers: Vec::new(),
            grants: Vec::new(),
            has_default_grants: false,
            suspension: None,
            place: Place::default(),
        }
    }

    fn parent_at(&self, moment: Moment) -> Option<AccountId> {
        let is_before = |until: Moment| (moment.day, moment.time) < (until.day, until.time);
        self.earlier_parents.iter().find(|earlier| is_before(earlier.until)).map_or(self.parent, |earlier| earlier.id)
    }
}

/// A text that Slurm could not have as the name of an account.
#[derive(Debug, thiserror::Error)]
pub enum BadAccountName {
    #[error("the account {:?} has an invisible character", Shown(.0).to_string())]
    Invisible(String),
    #[error("`{}` cannot be the name of one Slurm account", Shown(.0))]
    Forbidden(String),
}

pub fn check_account_name(account: &str) -> Result<(), BadAccountName> {
    const INVISIBLE: [char; 8] =
        ['\u{ad}', '\u{200b}', '\u{200c}', '\u{200d}', '\u{200e}', '\u{200f}', '\u{2060}', '\u{feff}'];
    let is_forbidden = |letter: char| letter.is_whitespace() || letter.is_control() || ",*\"\u{fffd}".contains(letter);
    if account.contains(INVISIBLE) {
        return Err(BadAccountName::Invisible(account.into()));
    }
    if account.is_empty() || account.contains(is_forbidden) {
        return Err(BadAccountName::Forbidden(account.into()));
    }
    Ok(())
}
