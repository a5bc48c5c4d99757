//! What the plugin says: hooks add events to a journal in memory, and the bookkeeper writes them out as lines.

mod backend;
mod journal;
mod lines;

pub use backend::{configure, install};
pub use journal::{Event, Journal, OverrideEvent, VerdictEvent};
pub use lines::{field, log_charge};

/// Lines with this target go to slurmctld's own log too, as errors always do.
pub const NOTABLE: &str = "notable";
