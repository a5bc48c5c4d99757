//! After a crash, Slurm may show a run as running although its end has been charged. Only the ledger knows that.

use foldhash::HashMap;

use crate::job::UnixTime;
use crate::ledger::{self, Ledger, SnapshotEntry};
use crate::plugin::SharedState;

/// Takes the runs that have ended out of `entries`, which are about to be written, and out of the books.
pub fn close_charged_runs(
    ledger: &Ledger,
    state: &SharedState,
    entries: &mut HashMap<u32, SnapshotEntry>,
) -> ledger::Result<()> {
    let mut charged: Vec<(u32, UnixTime)> = Vec::new();
    ledger.read(|| {
        for (id, entry) in entries.iter() {
            if let SnapshotEntry::Open(open) = entry
                && ledger.has_end_of(&open.priced.run)?
            {
                charged.push((*id, open.priced.run.key.start));
            }
        }
        Ok(())
    })?;
    for (id, start) in charged {
        entries.insert(id, SnapshotEntry::Nothing);
        if let Some(state) = state.lock().as_mut() {
            state.close_charged_run(id, start);
        }
    }
    Ok(())
}
