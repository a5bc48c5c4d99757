//! Runs that have ended, from then until the ledger's totals include them.

use std::sync::Arc;

use crate::billing::Charge;
use crate::books::{Books, Direction};

/// If the ledger is down for more runs than this, the later ones are left for `bursar reconcile`.
const MOST_RUNS: usize = 500_000;

#[derive(Clone)]
struct EndedRun {
    charge: Arc<Charge>,
    is_in_books: bool,
}

#[derive(Clone, Default)]
pub struct EndedRuns(Vec<EndedRun>);

impl EndedRun {
    fn enter(&self, books: &mut Books, direction: Direction) {
        if self.is_in_books {
            let (policy, payer) = (books.policy().clone(), self.charge.priced.payer());
            for (day, share) in self.charge.day_shares(&policy.calendar) {
                books.charge(&payer, day, direction.signed(share));
            }
        }
    }
}

impl EndedRuns {
    /// A run that the ledger may have already is not new, and counts only once the ledger's totals say so.
    pub fn add(&mut self, books: &mut Books, charge: Charge, is_new: bool) {
        if self.0.len() < MOST_RUNS {
            let run = EndedRun { charge: Arc::new(charge), is_in_books: is_new };
            run.enter(books, Direction::In);
            self.0.push(run);
        }
    }

    pub fn confirm(&mut self, books: &mut Books, count: usize) {
        for run in self.0.drain(..count) {
            run.enter(books, Direction::Out);
        }
    }

    pub fn enter_anew(&self, books: &mut Books) {
        for run in &self.0 {
            run.enter(books, Direction::In);
        }
    }

    pub fn charges(&self) -> impl Iterator<Item = &Arc<Charge>> {
        self.0.iter().map(|run| &run.charge)
    }
}
