//! The bookkeeper's copy of the ledger's totals, from which books can be made for any policy without reading it again.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::Date;

use crate::billing::{Amount, Payer};
use crate::books::{Books, DayUse, FundsHold};
use crate::job::Name;
use crate::ledger::{DayTotal, HoldRow};
use crate::policy::Policy;

/// A difference that the books have yet to be given.
pub enum Entry {
    Use(Payer, Date, DayUse),
    FundsHold(Payer, FundsHold),
}

impl Entry {
    pub fn enter(&self, books: &mut Books) {
        match self {
            Self::Use(payer, day, used) => books.enter(payer, *day, *used),
            Self::FundsHold(payer, hold) => books.hold(payer, *hold, None),
        }
    }
}

/// Small, since a large site has a million of them.
#[derive(Clone, Copy)]
struct Row {
    day: Date,
    origin: u32,
    runs: i64,
    adjustments: i64,
}

impl Row {
    fn used(self) -> DayUse {
        DayUse { runs: Amount(self.runs.into()), adjustments: Amount(self.adjustments.into()) }
    }
}

#[derive(Default)]
pub struct Usage {
    rows: HashMap<Payer, Vec<Row>>,
    origins: Vec<Name>,
    /// Other clusters' holds, with the day that their running jobs' use was entered on.
    foreign: Vec<(HoldRow, Date)>,
}

fn foreign_entries((row, day): &(HoldRow, Date), is_in: bool) -> [Entry; 2] {
    let (hold, runs) = if is_in { (row.hold, row.accrued) } else { (-row.hold, -row.accrued) };
    [
        Entry::FundsHold(row.payer.clone(), hold),
        Entry::Use(row.payer.clone(), *day, DayUse { runs, adjustments: Amount::ZERO }),
    ]
}

impl Usage {
    /// Returns the difference from the total that it replaces.
    pub fn set(&mut self, DayTotal { payer, day, origin, sums }: DayTotal) -> Entry {
        let origin = self.origins.iter().position(|known| *known == origin).unwrap_or_else(|| {
            self.origins.push(origin);
            self.origins.len() - 1
        });
        let new =
            Row { day, origin: origin as u32, runs: sums.used().runs.0 as i64, adjustments: sums.adjusted.0 as i64 };
        let rows = self.rows.entry(payer.clone()).or_default();
        let old = match rows.binary_search_by_key(&(day, new.origin), |row| (row.day, row.origin)) {
            Ok(at) => std::mem::replace(&mut rows[at], new).used(),
            Err(at) => {
                rows.insert(at, new);
                DayUse::default()
            }
        };
        Entry::Use(
            payer,
            day,
            DayUse { runs: new.used().runs - old.runs, adjustments: new.used().adjustments - old.adjustments },
        )
    }

    pub fn set_foreign(&mut self, holds: Vec<HoldRow>, today: Date) -> Vec<Entry> {
        let new: Vec<(HoldRow, Date)> =
            holds.into_iter().filter(|row| !row.origin.is_empty()).map(|row| (row, today)).collect();
        let old = std::mem::replace(&mut self.foreign, new);
        if old == self.foreign {
            return Vec::new();
        }
        old.iter()
            .flat_map(|row| foreign_entries(row, false))
            .chain(self.foreign.iter().flat_map(|row| foreign_entries(row, true)))
            .collect()
    }

    pub fn books(&self, policy: &Arc<Policy>, today: Date) -> Books {
        let mut books = Books::new(policy.clone());
        for (payer, rows) in &self.rows {
            rows.iter().for_each(|row| books.enter(payer, row.day, row.used()));
        }
        self.foreign.iter().flat_map(|row| foreign_entries(row, true)).for_each(|entry| entry.enter(&mut books));
        books.reckon_all(today);
        books
    }
}
