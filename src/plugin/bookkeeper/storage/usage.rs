//! The bookkeeper's copy of the ledger's totals, from which books are made without reading it again.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::Date;

use crate::billing::{Amount, Payer};
use crate::books::{Books, DayUse, Direction, FundsHold};
use crate::calendar::Moment;
use crate::job::Name;
use crate::ledger::{DayTotal, HoldRow};
use crate::policy::Policy;

/// A difference that the books have yet to be given.
pub enum Entry {
    Use(Payer, Moment, DayUse),
    FundsHold(Payer, FundsHold),
}

impl Entry {
    pub fn enter(&self, books: &mut Books) {
        match self {
            Self::Use(payer, moment, used) => books.enter_at(payer, *moment, *used),
            Self::FundsHold(payer, hold) => books.hold(payer, *hold, None),
        }
    }
}

/// A row is kept small, since a large site has a hundred thousand of them.
struct Row {
    key: RowKey,
    runs: i64,
    adjustments: i64,
}

/// The names are places in [`Usage::names`]. The day comes first, so that a new row goes near the end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    day: Date,
    pool: u32,
    user: u32,
    origin: u32,
}

impl Row {
    fn used(&self) -> DayUse {
        DayUse { runs: Amount(self.runs.into()), adjustments: Amount(self.adjustments.into()) }
    }
}

#[derive(Default)]
pub struct Usage {
    rows: HashMap<Name, Vec<Row>>,
    names: Vec<Name>,
    places: HashMap<Name, u32>,
    foreign: Vec<ForeignHold>,
    /// What each account had used on the day of a move, before it. See [`crate::ledger::Ledger::use_before_moves`].
    before_moves: HashMap<Name, Vec<DayTotal>>,
}

/// What another cluster's jobs hold, and what its running jobs have used.
#[derive(PartialEq)]
struct ForeignHold {
    row: HoldRow,
    /// The use is entered on this day.
    day: Date,
}

impl ForeignHold {
    fn entries(&self, direction: Direction) -> [Entry; 2] {
        let used = DayUse { runs: direction.signed(self.row.accrued), adjustments: Amount::ZERO };
        [
            Entry::FundsHold(self.row.payer.clone(), direction.signed(self.row.hold)),
            Entry::Use(self.row.payer.clone(), Moment::last_of(self.day), used),
        ]
    }
}

impl Usage {
    pub fn accounts(&self) -> impl Iterator<Item = &Name> {
        self.rows.keys()
    }

    fn place_of(&mut self, name: &Name) -> u32 {
        *self.places.entry(name.clone()).or_insert_with(|| {
            self.names.push(name.clone());
            self.names.len() as u32 - 1
        })
    }

    fn row(&mut self, DayTotal { payer, day, origin, sums, .. }: &DayTotal) -> Row {
        let [pool, user, origin] = [&payer.pool, &payer.user, origin].map(|name| self.place_of(name));
        let [runs, adjustments] = [sums.used().runs, sums.adjusted].map(Amount::saturated);
        Row { key: RowKey { day: *day, pool, user, origin }, runs, adjustments }
    }

    fn entry(&self, account: &Name, row: &Row, direction: Direction) -> Entry {
        let [pool, user] = [row.key.pool, row.key.user].map(|place| self.names[place as usize].clone());
        Entry::Use(
            Payer { account: account.clone(), pool, user },
            Moment::last_of(row.key.day),
            direction.signed(row.used()),
        )
    }

    /// Returns the difference from the total that it replaces.
    pub fn set(&mut self, total: &DayTotal) -> Entry {
        let new = self.row(total);
        let (mut used, rows) = (new.used(), self.rows.entry(total.payer.account.clone()).or_default());
        match rows.binary_search_by_key(&new.key, |row| row.key) {
            Ok(at) => {
                let old = std::mem::replace(&mut rows[at], new).used();
                used = DayUse { runs: used.runs - old.runs, adjustments: used.adjustments - old.adjustments };
            }
            Err(at) => rows.insert(at, new),
        }
        Entry::Use(total.payer.clone(), Moment::last_of(total.day), used)
    }

    /// Replaces all the totals of an account.
    pub fn set_account(&mut self, account: Name, totals: &[DayTotal]) {
        let mut rows: Vec<Row> = totals.iter().map(|total| self.row(total)).collect();
        rows.sort_unstable_by_key(|row| row.key);
        self.rows.insert(account, rows);
    }

    /// Lists what puts all the totals of an account into the books, or takes them out.
    pub fn entries_of(&self, account: &Name, direction: Direction) -> impl Iterator<Item = Entry> {
        self.rows.get(account).into_iter().flatten().map(move |row| self.entry(account, row, direction))
    }

    /// Returns the difference from the other clusters' earlier holds.
    pub fn set_foreign(&mut self, holds: Vec<HoldRow>, today: Date) -> Vec<Entry> {
        let foreign = holds.into_iter().filter(|row| !row.origin.is_empty());
        let old = std::mem::replace(&mut self.foreign, foreign.map(|row| ForeignHold { row, day: today }).collect());
        if old == self.foreign {
            return Vec::new();
        }
        let taken_out = old.iter().flat_map(|hold| hold.entries(Direction::Out));
        taken_out.chain(self.foreign.iter().flat_map(|hold| hold.entries(Direction::In))).collect()
    }

    /// Returns the difference from what the account had before.
    pub fn set_before_moves(&mut self, account: Name, totals: Vec<DayTotal>) -> Vec<Entry> {
        let entry = |total: &DayTotal, direction: Direction| {
            Entry::Use(total.payer.clone(), total.moment(), direction.signed(total.sums).used())
        };
        let mut entries: Vec<Entry> = totals.iter().map(|total| entry(total, Direction::In)).collect();
        let old = self.before_moves.insert(account, totals);
        entries.extend(old.iter().flatten().map(|total| entry(total, Direction::Out)));
        entries
    }

    pub fn books(&self, policy: &Arc<Policy>, today: Date) -> Books {
        let mut books = Books::new(policy.clone());
        for entry in self.accounts().flat_map(|account| self.entries_of(account, Direction::In)) {
            entry.enter(&mut books);
        }
        for entry in self.foreign.iter().flat_map(|hold| hold.entries(Direction::In)) {
            entry.enter(&mut books);
        }
        for total in self.before_moves.values().flatten() {
            total.enter(&mut books);
        }
        books.work_out_standings(today);
        books
    }
}
