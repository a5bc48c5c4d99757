//! The policy is what admins decide. This module reads it from TOML files and spreadsheets, and checks it.

mod accounts;
mod candidate;
mod compile;
pub mod decisions;
mod definitions;
mod document;
mod edits;
pub mod expr;
mod following;
mod grant;
mod held_back;
mod in_force;
mod loader;
mod pools;
mod rules;
mod saved_copy;
mod scalars;
pub mod services;
mod sources;
mod tariffs;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use accounts::{Account, AccountId, Accounts, BadAccountName, Suspension, check_account_name};
pub use candidate::Candidate;
pub use compile::{GrantRow, GrantSheet, read_grant_sheet};
pub use document::{
    Every, Expectation, Facility, GrantTable, Level, Listed, Mode, OnError, OnOverspend, Overrides, Pacing, Per,
    Period, RefusalCode, ShortOfFunds, SlurmTable, Throttle, schema,
};
pub use edits::{Allocations, FileEdit};
pub use grant::{Grant, GrantPeriod, Home, Portion, UserCap, later_funding_day, next_start, next_turn, stretch};
pub use held_back::HeldBackEdit;
pub use in_force::Additions;
pub use loader::{Circumstances, PolicyLoader, Reload, folder_is_gone};
pub use pools::UnitId;
pub use rules::{Action, Change, Edit, Rule};
pub use saved_copy::{Acceptance, replace_file};
pub use scalars::{AmountOrPercent, At, Day, Units};
pub use sources::{Sources, Wildcard};
pub use tariffs::{DEFAULT_POOL, Discount, Tariff, Tariffs};

use crate::calendar::Calendar;
use crate::input::{Place, Problem, Problems};
use crate::job::{Name, UnixTime};
use compile::Shadow;

pub const DEFAULT_LEDGER: &str = "/var/lib/bursar/ledger.db";

#[derive(Clone, Debug)]
pub struct Policy {
    pub path: PathBuf,
    pub calendar: Calendar,
    /// The unit of a pool that has none of its own. [`Policy::unit_of`] gives the unit of any pool.
    pub site_unit: String,
    pub currency: Option<String>,
    /// The pools that have settings.
    pools: Vec<pools::Pool>,
    pub contact: Option<String>,
    pub mode: Mode,
    pub on_error: OnError,
    pub short_of_funds: ShortOfFunds,
    pub on_overspend: OnOverspend,
    pub overrides: Overrides,
    /// This is the key `warnings`: sbatch tells users of a spent quota, or of a grant near its end.
    pub warns_users: bool,
    pub ledger: PathBuf,
    /// Runs before this day are on record, but cost nothing.
    pub since: Option<jiff::civil::Date>,
    pub pacing: Pacing,
    pub exhausted: Option<Exhausted>,
    pub charges_reservations: bool,
    /// What is taken from Slurm. [`Policy::with`] puts that in.
    pub slurm: SlurmTable,
    /// These are empty for a policy as it is written.
    pub additions: Additions,
    /// The same policy without its additions. `None` means that this is that one.
    written: Option<Arc<Policy>>,
    pub log: Log,
    pub services: services::Services,
    pub tariffs: Tariffs,
    pub accounts: Accounts,
    pub rules: Vec<Rule>,
    pub throttles: Vec<Throttle>,
    pub examples: Vec<Example>,
    /// The facts that admission must look up because this policy uses them.
    pub needs: expr::Needs,
    /// The policy's TOML files, in order.
    files: Vec<PathBuf>,
    /// The folders that `include` has a wildcard in, and that do not exist.
    pub missing_folders: Vec<PathBuf>,
    /// The things in the files that are allowed, but probably not intended.
    pub warnings: Vec<Problem>,
}

/// Where a job goes that its account cannot pay for. It has a QOS, a partition or both.
#[derive(Clone, Debug)]
pub struct Exhausted {
    pub qos: Option<Name>,
    pub partition: Option<Name>,
    pub when: Option<expr::Expression>,
}

impl std::fmt::Display for Exhausted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let qos = self.qos.iter().map(|name| format!("QOS {name}"));
        let names: Vec<String> = qos.chain(self.partition.iter().map(|name| format!("partition {name}"))).collect();
        out.write_str(&names.join(" and "))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log {
    pub facility: Facility,
    pub level: Level,
    pub socket: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Example {
    pub place: Place,
    pub submit: String,
    pub user: Option<Name>,
    pub groups: Option<Vec<String>>,
    pub at: Option<jiff::civil::Date>,
    pub expect: Expectation,
}

impl Policy {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        Self::read(path, &mut Sources::default())
    }

    /// `sources` keeps the text of every file that is read. If it is a saved copy, it supplies that text.
    pub fn read(path: &Path, sources: &mut Sources) -> Result<Self, Problems> {
        compile::policy(path, sources, Shadow::Keep)
    }

    /// Reads this policy again, as it will be once the site and every account have left shadow mode.
    pub fn read_enforced(&self, sources: &mut Sources) -> Result<Arc<Self>, Problems> {
        let additions = Additions { decisions: Arc::new(self.decisions().only_funds()), ..self.additions.clone() };
        Ok(Arc::new(compile::policy(&self.path, sources, Shadow::Enforce)?).with(&additions))
    }

    /// The time in which runs cost something. It starts at `[ledger] since`.
    pub fn charged_time(&self) -> Range<UnixTime> {
        self.since.map_or(UnixTime::MIN, |day| self.calendar.start_of(day))..UnixTime::MAX
    }

    /// Makes a policy from its text alone. The time zone is UTC unless the text names one.
    #[cfg(test)]
    pub fn of(text: &str) -> Self {
        let zone = if text.contains("timezone") { "" } else { "timezone = 'UTC'\n" };
        let mut sources = Sources::holding("/bursar.toml", &format!("version = 1\n{zone}{text}"));
        Self::read(Path::new("/bursar.toml"), &mut sources).unwrap_or_else(|problems| panic!("{problems}"))
    }
}
