//! Adjustments: charges and credits that an admin enters by hand.

use std::fmt;
use std::path::Path;

use jiff::civil::Date;

use super::entry::last_granted_day;
use super::error::Error;
use crate::job::{Name, Shown};
use crate::ledger::{self, Adjustment, Ledger, WriteMode, Writer};
use crate::policy::Policy;

/// The adjustments that were entered, or that a dry run would enter.
pub struct Entered {
    pub entries: Vec<Adjustment>,
    pub warnings: Vec<Warning>,
}

/// Something that is allowed, but probably not intended.
pub enum Warning {
    EnteredBefore { count: usize },
    NoGrant { account: Name, pool: Name, day: Date },
    GrantHasEnded { account: Name, day: Date },
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const EFFECT: &str = "so that entry does not bear on a live one";
        match self {
            Self::EnteredBefore { count } => {
                write!(out, "{count} of these had been entered before, and count again; the opposite amount undoes one")
            }
            Self::NoGrant { account, pool, day } => {
                write!(out, "no grant of {} in pool {pool} covers {day}, {EFFECT}", Shown(account))
            }
            Self::GrantHasEnded { account, day } => {
                write!(out, "the grant of {} that covers {day} has ended, {EFFECT}", Shown(account))
            }
        }
    }
}

/// Enters all of `entries` or none. If they come from a `file`, and every one was entered before, the file is probably
/// being loaded twice, and it is refused.
pub fn enter(
    policy: &Policy,
    ledger: &Ledger,
    entries: Vec<Adjustment>,
    file: Option<&Path>,
    mode: WriteMode,
) -> Result<Entered, Error> {
    let writer = ledger.write(&policy.calendar)?;
    if let Some(file) = file
        && !entries.is_empty()
        && count_entered_before(&writer, &entries)? == entries.len()
    {
        return Err(Error::FileEnteredBefore { file: file.into() });
    }
    let entered = write(policy, &writer, entries)?;
    writer.finish(mode)?;
    Ok(entered)
}

fn count_entered_before(writer: &Writer<'_>, entries: &[Adjustment]) -> ledger::Result<usize> {
    entries.iter().map(|entry| writer.has_adjustment(entry).map(usize::from)).sum()
}

/// Writes `entries` in a transaction that the caller finishes.
pub(super) fn write(policy: &Policy, writer: &Writer<'_>, entries: Vec<Adjustment>) -> ledger::Result<Entered> {
    let mut warnings = Vec::new();
    if let count @ 1.. = count_entered_before(writer, &entries)? {
        warnings.push(Warning::EnteredBefore { count });
    }
    let today = policy.calendar.now().day;
    for entry in &entries {
        writer.adjust(entry)?;
        let (account, day) = (entry.payer.account.clone(), entry.day);
        match last_granted_day(policy, &entry.payer, day) {
            None => warnings.push(Warning::NoGrant { account, pool: entry.payer.pool.clone(), day }),
            Some(end) if end < today => warnings.push(Warning::GrantHasEnded { account, day }),
            Some(_) => {}
        }
    }
    Ok(Entered { entries, warnings })
}
