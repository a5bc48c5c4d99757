//! Compiles the `[account]` tables, and gives each account its grants.

use std::collections::HashMap;

use super::compiler::Compiler;
use super::file::{File, entries};
use super::grants::{GrantRow, check_pool};
use crate::input::{Place, Problem, Problems, suggestion};
use crate::job::{Name, Shown, folded};
use crate::policy::accounts::{Account, AccountId, Accounts, check_account_name};
use crate::policy::document::{AccountTable, Mode};
use crate::policy::grant::{Portion, UserCap};
use crate::policy::scalars::At;

const DEEPEST_FAMILY: usize = 16;
/// A grant is compared with this many earlier ones of its account, to warn of a repeated one.
const GRANTS_COMPARED: usize = 100;

/// An `[account]` table, with its file and the account that it describes.
type Described<'a> = (&'a File, AccountId, &'a At<AccountTable>);

struct AccountCompiler<'a, 'b> {
    accounts: Accounts,
    site_mode: Mode,
    /// If it is empty, any pool passes.
    pools: &'a [Name],
    /// Each id comes with the place of its grant, and whether that is in a spreadsheet.
    grant_ids: HashMap<Name, (Place, bool)>,
    compiler: &'a mut Compiler<'b>,
}

pub fn compile(
    files: &[File],
    grants: impl Iterator<Item = GrantRow>,
    site_mode: Mode,
    pools: &[Name],
    compiler: &mut Compiler<'_>,
) -> Accounts {
    let pools = if compiler.is_incomplete { &[] } else { pools };
    let mut this =
        AccountCompiler { accounts: Accounts::new(site_mode), site_mode, pools, grant_ids: HashMap::new(), compiler };
    let mut tables: Vec<Described<'_>> = Vec::new();
    for (file, (name, table)) in entries(files, |document| &document.account) {
        tables.push((file, this.add_table(file, name, table), table));
    }
    for &table in &tables {
        this.add_aliases(table);
    }
    for row in grants {
        this.add_grant(row);
    }
    let Accounts { list, default_grants, .. } = &mut this.accounts;
    for grants in list.iter_mut().map(|account| &mut account.grants).chain([default_grants]) {
        grants.sort_by_key(|grant| (grant.end, grant.start));
    }
    for &table in &tables {
        this.set_parent(table);
    }
    // The depth is checked last, because a child may be listed before its parent. This also finds a long loop.
    for &(file, id, table) in &tables {
        if this.accounts.lineage(id).nth(DEEPEST_FAMILY).is_some() {
            let span = table.parent.as_ref().map_or(table.span(), |name| name.span());
            this.compiler.error(file, span, format!("parents nest at most {DEEPEST_FAMILY} deep"));
        }
    }
    // A loop of parents is an error, and would never end here.
    if this.compiler.errors.is_empty() {
        this.accounts.give_default_grants();
    }
    this.accounts
}

fn configure(account: &mut Account, table: &AccountTable, site_mode: Mode) {
    account.mode = match (table.mode, site_mode) {
        // While the site is in shadow mode, only `enforce` takes an account out of it.
        (None, _) | (Some(Mode::Pace), Mode::Shadow) => site_mode,
        (Some(own), _) => own,
    };
    account.managers = table.managers.iter().flatten().map(Name::from).collect();
}

impl AccountCompiler<'_, '_> {
    fn check_name(&mut self, file: &File, name: &At<String>) {
        if let Err(error) = check_account_name(name) {
            self.compiler.error(file, name.span(), error.to_string());
        }
    }

    fn add_table(&mut self, file: &File, name: &At<String>, table: &AccountTable) -> AccountId {
        let is_wildcard = **name == "*";
        let is_repeated =
            if is_wildcard { self.accounts.admits_unlisted } else { self.accounts.is_listed(&folded(name)) };
        if is_repeated {
            self.compiler.error(file, name.span(), format!("account {} already has its settings", **name));
        } else if !is_wildcard {
            self.check_name(file, name);
        }
        if is_wildcard && (table.caps.is_some() || table.aliases.is_some()) {
            self.compiler.error(file, name.span(), "caps and aliases belong to a named account");
        }
        self.accounts.admits_unlisted |= is_wildcard;
        let id = if is_wildcard { AccountId::UNLISTED } else { self.accounts.find_or_add(name, self.site_mode) };
        configure(self.accounts.get_mut(id), table, self.site_mode);
        self.accounts.get_mut(id).place = file.place(name.span());
        self.accounts.get_mut(id).caps = self.caps(file, table);
        self.compiler.needs.user |= table.caps.is_some();
        id
    }

    fn caps(&mut self, file: &File, table: &AccountTable) -> Vec<UserCap> {
        let mut caps: Vec<UserCap> = Vec::new();
        for (user, limits) in table.caps.iter().flatten() {
            if limits.0.is_empty() {
                self.compiler.error(file, limits.span(), "a table of caps needs at least one pool");
            }
            if **user != UserCap::EVERYBODY && user.contains(['*', '?', ',']) {
                let cause =
                    format!("`{}` is taken as one user's name; only \"*\" alone stands for several", Shown(user));
                self.compiler.warn(file, user.span(), cause);
            }
            for (at, (pool, limit)) in limits.0.iter().enumerate() {
                if let Some(Err(cause)) = pool.as_ref().map(|pool| check_pool(pool, self.pools)) {
                    self.compiler.error(file, limits.span(), cause);
                } else if limits.0[..at].iter().any(|(earlier, _)| earlier == pool) {
                    self.compiler.error(file, limits.span(), "this table names one pool twice");
                } else if matches!(limit, Portion::Percent(percent) if *percent > 100.0) {
                    self.compiler.warn(file, limits.span(), "this cap is more than the whole budget");
                }
                caps.push(UserCap { user: user.as_str().into(), pool: pool.clone(), limit: *limit });
            }
        }
        caps
    }

    fn add_aliases(&mut self, (file, id, table): Described<'_>) {
        for alias in table.aliases.iter().flatten() {
            self.check_name(file, alias);
            let owner = *self.accounts.ids.entry(folded(alias)).or_insert(id);
            if owner != id {
                let cause = format!("`{}` already stands for account {}", **alias, self.accounts.get(owner).name);
                self.compiler.error(file, alias.span(), cause);
            }
        }
    }

    fn add_grant(&mut self, mut row: GrantRow) {
        if let Err(bad) = row.check_and_fill_pool(self.pools) {
            self.compiler.errors.push(Problem::new(row.place, bad.cause));
            return;
        }
        self.check_id_is_new(&row);
        if let Some(cause) = row.fraction_warning() {
            self.compiler.warnings.push(Problem::new(row.place.clone(), cause));
        }
        let grants = if row.grant.is_default() {
            self.accounts.admits_unlisted = true;
            &mut self.accounts.default_grants
        } else {
            let id = self.accounts.find_or_add(&row.account, self.site_mode);
            &mut self.accounts.get_mut(id).grants
        };
        if grants.iter().rev().take(GRANTS_COMPARED).any(|earlier| earlier.has_terms_of(&row.grant)) {
            let cause = format!("{} has this same grant twice, and both count", row.account);
            self.compiler.warnings.push(Problem::new(row.place, cause));
        }
        grants.push(row.grant);
    }

    /// Among spreadsheets it is only a warning, since their column `id` may be older than the key and mean something else.
    fn check_id_is_new(&mut self, row: &GrantRow) {
        let Some(id) = &row.grant.id else { return };
        let Some((first, is_from_sheet)) = self.grant_ids.get(id) else {
            self.grant_ids.insert(id.clone(), (row.place.clone(), row.is_from_sheet));
            return;
        };
        let problem = Problem::new(row.place.clone(), format!("the grant at {first} has the id `{}` too", Shown(id)));
        let problems = if *is_from_sheet { &mut self.compiler.warnings } else { &mut self.compiler.errors };
        if problems.len() < Problems::MOST {
            problems.push(problem);
        }
    }

    fn set_parent(&mut self, (file, id, table): Described<'_>) {
        let Some(name) = &table.parent else { return };
        self.check_name(file, name);
        // Finding a suggestion is slow, so it is skipped when no more warnings are kept.
        if !self.accounts.is_listed(&folded(name)) && self.compiler.warnings.len() < Problems::MOST {
            let hint = suggestion(name, self.accounts.iter().map(|(_, account)| account.name.as_str()));
            self.compiler.warn(
                file,
                name.span(),
                format!("the parent `{}` has no grant and no settings{hint}", **name),
            );
        }
        let parent = self.accounts.find_or_add(name, self.site_mode);
        if self.accounts.lineage(parent).take(DEEPEST_FAMILY).any(|ancestor| ancestor == id) {
            let cause = format!("with this parent, {} would be its own ancestor", self.accounts.get(id).name);
            self.compiler.error(file, name.span(), cause);
        } else {
            let account = self.accounts.get_mut(id);
            (account.parent, account.has_own_parent) = (Some(parent), true);
        }
    }
}
