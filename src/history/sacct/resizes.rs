//! Finds the start of the run that follows a resize.

use foldhash::HashMap;

use super::Row;
use crate::job::{RunKey, UnixTime};

/// After a resize, sacct may repeat the job's first Start. Without a Submit column, the real start is known only as the
/// end of the row before. This maps each resized job, as its rows name it, to that end.
#[derive(Default)]
pub struct Resizes(HashMap<RunKey, UnixTime>);

impl Resizes {
    pub fn follow(&mut self, mut row: Row) -> Row {
        let Row::Ended(ended) = &mut row else { return row };
        if ended.run.submitted.is_none() && (ended.outcome.state == "RESIZING" || !self.0.is_empty()) {
            let as_written = ended.run.key.clone();
            if let Some(resized) = self.0.remove(&as_written).filter(|resized| *resized < ended.outcome.end) {
                ended.start_at(resized);
            }
            if ended.outcome.state == "RESIZING" {
                self.0.insert(as_written, ended.outcome.end);
            }
        }
        row
    }
}
