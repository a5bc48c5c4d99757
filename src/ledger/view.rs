//! The books as another process sees them: the ledger's totals and the controller's snapshot, at one moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ControllerStatus, DayTotal, HoldRow, Ledger, Peers, Result, Sums};
use crate::billing::{Amount, part_within};
use crate::books::{Books, FundsHold};
use crate::calendar::Moment;
use crate::job::{Name, UnixTime};
use crate::policy::Policy;

/// A reader keeps the controller from writing, so it lets go of the ledger after so many accounts.
const ACCOUNTS_PER_READ: usize = 32;

pub struct View {
    pub policy: Arc<Policy>,
    pub moment: Moment,
    /// With what running jobs have accrued. A payer and day may have several.
    pub totals: Vec<DayTotal>,
    /// Of queued and running jobs.
    pub holds: Vec<HoldRow>,
    pub controller: Option<ControllerStatus>,
    pub peers: Peers,
}

impl View {
    /// Before anything was used or held.
    pub fn empty(policy: &Arc<Policy>, moment: Moment) -> Self {
        Self {
            policy: policy.clone(),
            moment,
            totals: Vec::new(),
            holds: Vec::new(),
            controller: None,
            peers: Peers::default(),
        }
    }

    pub fn books(&self) -> Books {
        let mut books = Books::new(self.policy.clone());
        self.totals.iter().for_each(|total| books.enter(&total.payer, total.day, total.sums.used()));
        self.holds.iter().for_each(|row| books.hold(&row.payer, row.hold, None));
        books
    }
}

impl Ledger {
    /// Lists the account names whose entries count for any of `accounts`, in order.
    pub fn names_counting_for(&self, policy: &Policy, accounts: &BTreeSet<Name>) -> Result<Vec<Name>> {
        let listed = &policy.accounts;
        let wanted: BTreeSet<&str> = accounts.iter().map(|account| listed.canonical(account)).collect();
        let counts = |name: &str| listed.counted_in(name).any(|account| wanted.contains(account));
        let mut names: BTreeSet<Name> = listed.names().chain(accounts).filter(|name| counts(name)).cloned().collect();
        // Only the ledger knows the names of unlisted accounts.
        if counts("*") {
            names.extend(self.accounts_in_use()?.into_iter().filter(|name| counts(name)));
        }
        Ok(names.into_iter().collect())
    }

    /// Lists every account that has an entry, or a queued or running job.
    pub fn accounts_in_use(&self) -> Result<BTreeSet<Name>> {
        self.read(|| {
            let mut names = BTreeSet::from_iter(self.accounts()?);
            names.extend(self.holds()?.into_iter().map(|row| row.payer.account));
            names.extend(self.open_runs()?.into_iter().map(|(_, open)| open.priced.run.account));
            names.extend(self.parked_jobs()?.into_iter().map(|job| job.account));
            Ok(names)
        })
    }
    /// The books now, or `at` another moment: of the past, no hold is on record; into the future, nothing more is run.
    /// With `accounts`, only their entries are read.
    pub fn view(&self, policy: &Arc<Policy>, at: Option<Moment>, accounts: Option<&[Name]>) -> Result<View> {
        let now = policy.calendar.now();
        let mut view = View::empty(policy, at.unwrap_or(now));
        let chosen: Option<BTreeSet<&Name>> = accounts.map(|accounts| accounts.iter().collect());
        let wanted = |account: &Name| chosen.as_ref().is_none_or(|chosen| chosen.contains(account));
        let every =
            || chosen.as_ref().map_or_else(|| self.accounts(), |chosen| Ok(chosen.iter().copied().cloned().collect()));
        let (generation, revision) = self.read(|| Ok((self.generation()?, self.revision()?)))?;
        for some in every()?.chunks(ACCOUNTS_PER_READ) {
            self.read(|| self.add_totals(&mut view, some))?;
        }
        self.read(|| {
            let mut changed = BTreeSet::new();
            if self.generation()? == generation {
                self.totals_after(revision, |total| changed.extend(Some(total.payer.account).filter(wanted)))?;
            } else {
                view.totals.clear();
                changed.extend(every()?);
            }
            view.totals.retain(|total| !changed.contains(&total.payer.account));
            self.add_totals(&mut view, &changed)?;
            view.peers = self.peers()?;
            if let Some(moment) = at {
                self.cut_off(&mut view, moment)?;
            }
            view.controller = self.controller_status()?;
            // Nobody knows what ran after a controller fell silent.
            let last_known = view
                .controller
                .as_ref()
                .filter(|status| status.is_stale(now.time))
                .map_or(now.time, |status| status.heartbeat);
            let is_past = view.moment.time < now.time;
            for row in self.holds()?.into_iter().filter(|row| !is_past && wanted(&row.payer.account)) {
                let sums = Sums { charged: row.accrued, ..Sums::default() };
                view.totals.extend((row.accrued > Amount::ZERO).then(|| DayTotal {
                    payer: row.payer.clone(),
                    day: now.day,
                    origin: row.origin.clone(),
                    sums,
                }));
                view.holds.push(row);
            }
            for (_, open) in self.open_runs()?.iter().filter(|(_, open)| {
                wanted(&open.priced.run.account) && (!is_past || open.priced.run.key.start <= view.moment.time)
            }) {
                let (payer, until) = (open.priced.payer(), last_known.min(view.moment.time));
                let total = |(day, charged)| DayTotal {
                    payer: payer.clone(),
                    day,
                    origin: Name::default(),
                    sums: Sums { charged, ..Sums::default() },
                };
                view.totals.extend(open.accrued_by_day(&policy.calendar, until).map(total));
                view.holds.extend((!is_past).then(|| HoldRow {
                    origin: Name::default(),
                    payer,
                    hold: FundsHold::one(open.held(until)),
                    accrued: Amount::ZERO,
                }));
            }
            Ok(())
        })?;
        // Another cluster may have pools that this one lacks.
        let pools = policy.tariffs.pools();
        view.totals.retain(|total| total.origin.is_empty() || pools.contains(&total.payer.pool));
        view.holds.retain(|row| row.origin.is_empty() || pools.contains(&row.payer.pool));
        Ok(view)
    }

    fn add_totals<'a>(&self, view: &mut View, accounts: impl IntoIterator<Item = &'a Name>) -> Result<()> {
        accounts.into_iter().try_for_each(|account| self.totals_of(account).map(|totals| view.totals.extend(totals)))
    }

    /// Takes out what ran after `moment`. Totals know only days, so the rest of its day comes from the runs.
    fn cut_off(&self, view: &mut View, moment: Moment) -> Result<()> {
        view.totals.retain(|total| total.day <= moment.day);
        let rest: (UnixTime, UnixTime) = (moment.time + 1, view.policy.calendar.end_of(moment.day));
        let mut accounts: Vec<Name> = view
            .totals
            .iter()
            .filter(|total| total.day == moment.day && rest.0 < rest.1)
            .map(|total| total.payer.account.clone())
            .collect();
        accounts.sort();
        accounts.dedup();
        for account in accounts {
            let refunds: Vec<_> = self
                .corrections_of(&account)?
                .into_iter()
                .filter_map(|correction| Some(correction.refunded?.priced.run.key))
                .collect();
            for charge in self.runs_of(&account, moment.time, rest.1)? {
                let key = &charge.priced.run.key;
                let later = -part_within(charge.amount, (key.start, charge.outcome.end), (moment.time, rest.1));
                let sums = Sums {
                    charged: later,
                    refunded: if refunds.contains(key) { later } else { Amount::ZERO },
                    ..Sums::default()
                };
                view.totals.push(DayTotal {
                    payer: charge.priced.payer(),
                    day: moment.day,
                    origin: Name::default(),
                    sums,
                });
            }
        }
        Ok(())
    }
}
