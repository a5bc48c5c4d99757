//! Accounts with their grants, parents and aliases.

use foldhash::HashMap;
use jiff::civil::Date;

use super::compile::{Compiler, File, entries};
use super::document::AccountTable;
use super::{DEFAULT_POOL, Mode, Place, Problem, Problems, suggestion};
use crate::job::{Name, Shown, folded};

const DEEPEST_FAMILY: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AccountId(u32);

impl AccountId {
    /// Every account that the policy does not name shares this one, which has no grant.
    pub const UNLISTED: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub struct Account {
    pub name: Name,
    pub parent: Option<AccountId>,
    /// With the policy's own mode taken into account.
    pub mode: Mode,
    pub caps: Vec<(Name, f64)>,
    pub managers: Vec<Name>,
    /// In the order in which they pay: the one that ends first comes first.
    pub grants: Vec<Grant>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub pool: Name,
    pub start: Date,
    pub end: Date,
    pub budget: f64,
    pub overdraft: f64,
}

#[derive(Debug)]
pub struct Accounts {
    list: Vec<Account>,
    /// Names and aliases.
    ids: HashMap<Name, AccountId>,
    /// Whether there is an `[account."*"]`.
    pub admits_unlisted: bool,
}

impl Accounts {
    /// `name` must be [`folded`].
    pub fn id(&self, name: &str) -> AccountId {
        self.ids.get(name).copied().unwrap_or(AccountId::UNLISTED)
    }

    pub fn get(&self, id: AccountId) -> &Account {
        &self.list[id.index()]
    }

    /// The name under which an account's books are shown: its own, unless it is an alias.
    pub fn canonical<'a>(&'a self, name: &'a str) -> &'a str {
        self.ids.get(name).map_or(name, |id| &self.get(*id).name)
    }

    /// In the order of their ids, from [`AccountId::UNLISTED`].
    pub fn iter(&self) -> impl Iterator<Item = (AccountId, &Account)> {
        (0..).map(AccountId).zip(&self.list)
    }

    /// Every name and alias, with its account.
    pub fn names(&self) -> impl Iterator<Item = (&Name, AccountId)> {
        self.ids.iter().map(|(name, id)| (name, *id))
    }

    /// The account, its parent, and so on up.
    pub fn lineage(&self, id: AccountId) -> impl Iterator<Item = AccountId> {
        std::iter::successors(Some(id), |id| self.get(*id).parent)
    }

    /// The names that count as `name` or as an account below it.
    pub fn descendants(&self, name: &str) -> Vec<Name> {
        match self.id(name) {
            AccountId::UNLISTED => vec![name.into()],
            own => self
                .names()
                .filter(|(_, id)| self.lineage(*id).any(|above| above == own))
                .map(|(name, _)| name.clone())
                .collect(),
        }
    }

    pub(super) fn leave_shadow(&mut self) {
        self.list
            .iter_mut()
            .filter(|account| account.mode == Mode::Shadow)
            .for_each(|account| account.mode = Mode::Enforce);
    }

    fn enrol(&mut self, name: &str, mode: Mode) -> AccountId {
        *self.ids.entry(folded(name)).or_insert_with_key(|name| {
            self.list.push(Account::new(name, mode));
            AccountId(self.list.len() as u32 - 1)
        })
    }
}

impl Account {
    fn new(name: &str, mode: Mode) -> Self {
        Self { name: name.into(), parent: None, mode, caps: Vec::new(), managers: Vec::new(), grants: Vec::new() }
    }

    fn configure(&mut self, table: &AccountTable, site: Mode) {
        self.mode = match (table.mode, site) {
            // Only `enforce` takes an account out of the site's shadow, as a pilot.
            (None, _) | (Some(Mode::Pace), Mode::Shadow) => site,
            (Some(own), _) => own,
        };
        self.caps = table.caps.iter().flatten().map(|(user, units)| (user.into(), units.0)).collect();
        self.managers = table.managers.iter().flatten().map(Name::from).collect();
    }
}

/// A grant as a TOML table or a spreadsheet's row gives it. An empty pool was left out.
pub struct GrantRow {
    pub place: Place,
    pub account: String,
    pub grant: Grant,
}

fn misspelt(account: &str) -> Option<String> {
    let foreign = |letter: char| letter.is_whitespace() || letter.is_control() || ",*\"\u{fffd}".contains(letter);
    if account.contains(['\u{ad}', '\u{200b}', '\u{200c}', '\u{200d}', '\u{200e}', '\u{200f}', '\u{2060}', '\u{feff}'])
    {
        return Some(format!("the account {:?} has an invisible character", Shown(account).to_string()));
    }
    (account.is_empty() || account.contains(foreign))
        .then(|| format!("`{}` cannot be the name of one Slurm account", Shown(account)))
}

/// Fills in the pool, or says what is wrong with the grant.
fn check(row: &mut GrantRow, pools: &[Name]) -> Result<(), String> {
    let grant = &mut row.grant;
    misspelt(&row.account).map_or(Ok(()), Err)?;
    if grant.end < grant.start {
        return Err(format!("this grant ends on {}, before it starts on {}", grant.end, grant.start));
    }
    let named = !grant.pool.is_empty();
    if !named {
        grant.pool = if let [only] = pools { only.clone() } else { DEFAULT_POOL.into() };
    }
    match pools.is_empty() || pools.contains(&grant.pool) {
        true => Ok(()),
        false if named => Err(format!(
            "no partition draws on the pool `{}`{}",
            Shown(&grant.pool),
            suggestion(&grant.pool, pools.iter().map(Name::as_str))
        )),
        false => Err(format!("this grant needs a `pool`: {}", pools.join(" or "))),
    }
}

pub(super) fn compile(
    files: &[File],
    sheet_grants: Vec<GrantRow>,
    mode: Mode,
    pools: &[Name],
    compiler: &mut Compiler<'_>,
) -> Accounts {
    let mut accounts =
        Accounts { list: vec![Account::new("*", mode)], ids: HashMap::default(), admits_unlisted: false };
    let mut tables = Vec::new();
    for (file, (name, table)) in entries(files, |document| &document.account) {
        let known = accounts.list.len();
        let id = if **name == "*" { AccountId::UNLISTED } else { accounts.enrol(name, mode) };
        let repeated = if id == AccountId::UNLISTED {
            std::mem::replace(&mut accounts.admits_unlisted, true)
        } else {
            id.index() < known
        };
        let cause = repeated
            .then(|| format!("account {} already has its settings", **name))
            .or(misspelt(name).filter(|_| **name != "*"));
        cause.into_iter().for_each(|cause| compiler.fail(file, name.span(), cause));
        if id == AccountId::UNLISTED && (table.caps.is_some() || table.aliases.is_some()) {
            compiler.fail(file, name.span(), "caps and aliases belong to a named account");
        }
        accounts.list[id.index()].configure(table, mode);
        compiler.needs.user |= table.caps.is_some();
        tables.push((file, id, table));
    }
    for (file, id, table) in &tables {
        for alias in table.aliases.iter().flatten() {
            misspelt(alias).into_iter().for_each(|cause| compiler.fail(file, alias.span(), cause));
            let owner = *accounts.ids.entry(folded(alias)).or_insert(*id);
            if owner != *id {
                compiler.fail(
                    file,
                    alias.span(),
                    format!("`{}` already stands for account {}", **alias, accounts.get(owner).name),
                );
            }
        }
    }

    let table_grants = entries(files, |document| &document.grant).map(|(file, table)| {
        let overdraft = table.overdraft.as_ref().map_or(0.0, |units| units.0);
        let pool = folded(table.pool.as_deref().unwrap_or(""));
        let grant = Grant { pool, start: table.start.0, end: table.end.0, budget: table.budget.0, overdraft };
        GrantRow { place: file.place(table.span()), account: table.account.clone(), grant }
    });
    for mut row in table_grants.chain(sheet_grants) {
        if let Err(cause) = check(&mut row, if compiler.incomplete { &[] } else { pools }) {
            compiler.problems.push(Problem::new(row.place, cause));
            continue;
        }
        let id = accounts.enrol(&row.account, mode);
        let grants = &mut accounts.list[id.index()].grants;
        if grants.iter().rev().take(100).any(|earlier| *earlier == row.grant) {
            compiler
                .doubts
                .push(Problem::new(row.place, format!("{} has this same grant twice, and both count", row.account)));
        }
        grants.push(row.grant);
    }
    accounts.list.iter_mut().for_each(|account| account.grants.sort_by_key(|grant| (grant.end, grant.start)));

    for (file, id, table) in &tables {
        let Some(name) = &table.parent else { continue };
        misspelt(name).into_iter().for_each(|cause| compiler.fail(file, name.span(), cause));
        if !accounts.ids.contains_key(&folded(name)) && compiler.doubts.len() < Problems::MOST {
            let hint = suggestion(name, accounts.list.iter().map(|account| account.name.as_str()));
            compiler.doubt(file, name.span(), format!("the parent `{}` has no grant and no settings{hint}", **name));
        }
        let parent = accounts.enrol(name, mode);
        if accounts.lineage(parent).take(DEEPEST_FAMILY).any(|ancestor| ancestor == *id) {
            compiler.fail(
                file,
                name.span(),
                format!("with this parent, {} would be its own ancestor", accounts.get(*id).name),
            );
        } else {
            accounts.list[id.index()].parent = Some(parent);
        }
    }
    // Only now, since a child may be listed before its parent. A longer loop ends here too.
    for (file, _, table) in tables.iter().filter(|(_, id, _)| accounts.lineage(*id).nth(DEEPEST_FAMILY).is_some()) {
        let span = table.parent.as_ref().map_or(table.span(), |name| name.span());
        compiler.fail(file, span, format!("parents nest at most {DEEPEST_FAMILY} deep"));
    }
    accounts
}
