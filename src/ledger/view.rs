//! The books as a process outside the controller sees them: the ledger's totals and the controller's snapshot, at one
//! moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::civil::Date;

use super::{ControllerStatus, DayTotal, HoldRow, Ledger, Peers, Result, Sums, columns};
use crate::billing::{Amount, Payer};
use crate::books::{Books, Extent, FundsHold, HoldKey, OpenReservation, OpenRun};
use crate::calendar::Moment;
use crate::job::{Name, UnixTime, folded};
use crate::policy::{AccountId, Policy};

/// The controller cannot write during a read, so the ledger is unlocked after this many accounts.
const ACCOUNTS_PER_READ: usize = 32;

pub struct View {
    pub policy: Arc<Policy>,
    pub moment: Moment,
    pub is_past: bool,
    /// The totals of the view's day end at its moment.
    pub is_cut_within_day: bool,
    /// The running jobs, whose use the view has up to `accrued_until`.
    pub open_runs: Vec<OpenRun>,
    pub accrued_until: UnixTime,
    /// The accounts whose entries were read. `None` means all.
    pub accounts: Option<Vec<Name>>,
    /// These include what running jobs have used so far. One payer may have several totals for one day. Before the extent
    /// that was read, a total is that of a whole span.
    pub totals: Vec<DayTotal>,
    /// The funds that are held for queued and running jobs.
    pub holds: Vec<HoldRow>,
    /// What is held of periods that have not started.
    pub later_holds: Vec<(HoldKey, FundsHold)>,
    /// What these have used and hold is among the other figures. Their `accrued_until` is the view's own.
    pub reservations: Vec<OpenReservation>,
    /// The unlisted accounts that have default grants, whether or not they have used any.
    pub unlisted: BTreeSet<Name>,
    pub controller: Option<ControllerStatus>,
    pub peers: Peers,
}

impl View {
    /// Makes a view in which nothing is used or held.
    pub fn empty(policy: &Arc<Policy>, moment: Moment) -> Self {
        Self {
            policy: policy.clone(),
            moment,
            is_past: false,
            is_cut_within_day: false,
            open_runs: Vec::new(),
            accrued_until: moment.time,
            accounts: None,
            totals: Vec::new(),
            holds: Vec::new(),
            later_holds: Vec::new(),
            reservations: Vec::new(),
            unlisted: BTreeSet::new(),
            controller: None,
            peers: Peers::default(),
        }
    }

    pub fn books(&self) -> Books {
        let mut books = match &self.accounts {
            Some(names) => Books::of_accounts(self.policy.clone(), names),
            None => Books::new(self.policy.clone()),
        };
        for total in &self.totals {
            total.enter(&mut books);
        }
        for row in &self.holds {
            books.hold(&row.payer, row.hold, None);
        }
        for (key, hold) in &self.later_holds {
            books.hold_for(key, *hold, None);
        }
        for name in &self.unlisted {
            books.open_account(name);
        }
        books
    }

    fn add_reservation(&mut self, open: OpenReservation, is_past: bool) {
        for (payer, day, charged) in open.accrued_by_day(&self.policy, open.accrued_until) {
            self.add_charge(&payer, day, "", charged);
        }
        if is_past {
            return;
        }
        for hold in open.holds(&self.policy, open.accrued_until) {
            let funds = hold.funds();
            match hold.key {
                HoldKey { payer, later_day: None } => {
                    self.holds.push(HoldRow { origin: Name::default(), payer, hold: funds, accrued: Amount::ZERO })
                }
                key => self.later_holds.push((key, funds)),
            }
        }
        self.reservations.push(open);
    }

    fn add_charge(&mut self, payer: &Payer, day: Date, origin: &str, charged: Amount) {
        let (sums, booked) = (Sums { charged, ..Sums::default() }, self.policy.decisions().booking_day(day));
        if booked == day || booked <= self.moment.day {
            self.totals.push(DayTotal { payer: payer.clone(), day: booked, origin: origin.into(), sums, as_of: None });
        }
    }
}

impl Ledger {
    /// Lists the account names whose entries count for any of `accounts`, or did so at some time, in order.
    pub fn names_counting_for(&self, policy: &Policy, accounts: &BTreeSet<Name>) -> Result<Vec<Name>> {
        let listed = &policy.accounts;
        let wanted: BTreeSet<&str> = accounts.iter().map(|account| listed.canonical(account)).collect();
        let counts = |name: &str| listed.ever_counted_in(name).any(|account| wanted.contains(account));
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
            names.extend(self.open_reservations()?.list.into_iter().map(|open| open.booking.account));
            names.extend(self.later_holds()?.into_iter().map(|(key, _)| key.payer.account));
            names.extend(self.open_runs()?.into_iter().map(|(_, open)| open.priced.run.account));
            names.extend(self.parked_jobs()?.into_iter().map(|job| job.account));
            Ok(names)
        })
    }

    /// Lists the accounts in which `user` has an entry up to `last_day`, or a job that holds funds. One may come twice.
    pub fn accounts_used_by(&self, user: &str, last_day: Date) -> Result<Vec<Name>> {
        let sql = "SELECT account FROM (SELECT DISTINCT account, pool FROM year_totals WHERE user = ?1) AS payers
                   WHERE EXISTS (SELECT * FROM totals WHERE account = payers.account AND pool = payers.pool AND user = ?1 AND day <= ?2)
                   UNION SELECT account FROM holds WHERE user = ?1";
        let mut names = self.rows(sql, (user, columns::day_number(last_day)), |row| columns::name(row, "account"))?;
        let running = self.open_runs()?.into_iter().map(|(_, open)| open.priced.run);
        names.extend(running.filter(|run| run.user == user).map(|run| run.account));
        Ok(names)
    }

    /// Lists the accounts that are in use, or have a member in Slurm.
    pub fn known_accounts(&self) -> Result<BTreeSet<Name>> {
        let mut names = self.accounts_in_use()?;
        names.extend(self.roster()?.associations.iter().map(|association| folded(&association.account)));
        Ok(names)
    }

    /// Reads the books as they are now, or `at` another moment. With `accounts`, only their entries are read.
    ///
    /// A view of the past has no held funds, since those are not recorded. A view of the future assumes that nothing
    /// more runs.
    pub fn view(
        &self,
        policy: &Arc<Policy>,
        at: Option<Moment>,
        accounts: Option<&[Name]>,
        extent: Extent,
    ) -> Result<View> {
        let now = policy.calendar.now();
        let mut view = View { accounts: accounts.map(Vec::from), ..View::empty(policy, at.unwrap_or(now)) };
        let extent = at.map_or(extent, |moment| extent.up_to(moment.day));
        let chosen: Option<BTreeSet<&Name>> = accounts.map(|accounts| accounts.iter().collect());
        let is_wanted = |account: &Name| chosen.as_ref().is_none_or(|chosen| chosen.contains(account));
        let all_wanted = || match &chosen {
            Some(chosen) => Ok(chosen.iter().copied().cloned().collect()),
            None => self.accounts(),
        };
        // The totals are read in many short transactions. The last one reads again whatever has changed in the meantime.
        let (generation, revision) = self.read(|| Ok((self.generation()?, self.revision()?)))?;
        for some in all_wanted()?.chunks(ACCOUNTS_PER_READ) {
            self.read(|| self.add_totals(&mut view, some, extent))?;
        }
        self.read(|| {
            let mut changed = BTreeSet::new();
            if self.generation()? == generation {
                self.totals_after(revision, |total| {
                    if is_wanted(&total.payer.account) {
                        changed.insert(total.payer.account);
                    }
                })?;
            } else {
                view.totals.clear();
                changed.extend(all_wanted()?);
            }
            view.totals.retain(|total| !changed.contains(&total.payer.account));
            self.add_totals(&mut view, &changed, extent)?;
            view.peers = self.peers()?;
            if let Some(moment) = at {
                self.remove_use_after(&mut view, moment)?;
            }
            view.controller = self.controller_status()?;
            if policy.accounts.get(AccountId::UNLISTED).has_default_grants {
                view.unlisted =
                    accounts.map_or_else(|| self.known_accounts(), |names| Ok(names.iter().cloned().collect()))?;
                view.unlisted.retain(|name| !policy.accounts.is_listed(name) && !name.is_empty());
            }
            self.add_live_jobs(&mut view, now, is_wanted)
        })?;
        // Another cluster may have pools that this one lacks.
        let pools = policy.tariffs.pools();
        view.totals.retain(|total| total.origin.is_empty() || pools.contains(&total.payer.pool));
        view.holds.retain(|row| row.origin.is_empty() || pools.contains(&row.payer.pool));
        Ok(view)
    }

    fn add_totals<'a>(
        &self,
        view: &mut View,
        accounts: impl IntoIterator<Item = &'a Name>,
        extent: Extent,
    ) -> Result<()> {
        for account in accounts {
            view.totals.extend(self.totals_of(&view.policy, account, extent)?);
        }
        Ok(())
    }

    /// Adds the funds that are held for queued and running jobs, and what the running ones have used so far.
    fn add_live_jobs(&self, view: &mut View, now: Moment, is_wanted: impl Fn(&Name) -> bool) -> Result<()> {
        let is_past = view.moment.time < now.time;
        for row in self.holds()? {
            if is_past || !is_wanted(&row.payer.account) {
                continue;
            }
            if row.accrued > Amount::ZERO {
                view.add_charge(&row.payer, now.day, &row.origin, row.accrued);
            }
            view.holds.push(row);
        }
        view.later_holds = self.later_holds()?;
        view.later_holds.retain(|(key, _)| !is_past && is_wanted(&key.payer.account));
        let last_known = ControllerStatus::last_known(view.controller.as_ref(), now.time);
        let until = last_known.min(view.moment.time);
        (view.is_past, view.accrued_until) = (is_past, until);
        let policy = view.policy.clone();
        for open in self.open_reservations()?.list.into_iter().filter(|open| is_wanted(&open.booking.account)) {
            view.add_reservation(OpenReservation { accrued_until: until.min(now.time), ..open }, is_past);
        }
        let open_runs = self.open_runs()?;
        if policy.accounts.has_moves() {
            // A move is split at its own time, unless the view is of an earlier one.
            let until = if is_past { view.moment.time } else { UnixTime::MAX };
            for name in policy.accounts.names().filter(|name| is_wanted(name)) {
                view.totals.extend(self.use_before_moves(&policy, name, &open_runs, until)?);
            }
        }
        for (_, open) in open_runs {
            let run = &open.priced.run;
            if !is_wanted(&run.account) || (is_past && run.key.start > view.moment.time) {
                continue;
            }
            let payer = open.priced.payer();
            for (day, charged) in open.accrued_by_day(&policy.calendar, until) {
                view.add_charge(&payer, day, "", charged);
            }
            if !is_past {
                let hold = FundsHold::one(open.held(until));
                view.holds.push(HoldRow { origin: Name::default(), payer, hold, accrued: Amount::ZERO });
            }
            view.open_runs.push(open);
        }
        Ok(())
    }

    /// Removes the use after `moment`. Totals are kept by whole days, so the rest of that day is calculated from the
    /// runs.
    fn remove_use_after(&self, view: &mut View, moment: Moment) -> Result<()> {
        view.totals.retain(|total| total.day <= moment.day);
        let rest_of_day = moment.time..view.policy.calendar.end_of(moment.day);
        // The last second of a day stands for the whole day, and so does any time of a closed day.
        if moment.time + 1 >= rest_of_day.end || view.policy.decisions().booking_day(moment.day) != moment.day {
            return Ok(());
        }
        view.is_cut_within_day = true;
        let mut accounts: Vec<Name> = view
            .totals
            .iter()
            .filter(|total| total.day == moment.day)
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
            for charge in self.runs_of(&account, moment.time, rest_of_day.end)? {
                let key = &charge.priced.run.key;
                let later = -charge.part_within(&rest_of_day);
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
                    as_of: None,
                });
            }
        }
        Ok(())
    }
}
