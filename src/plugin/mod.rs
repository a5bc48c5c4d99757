//! bursar inside slurmctld. The hooks work on the [`Office`], in memory; the bookkeeper does all the rest.

mod bookkeeper;
mod claims;
mod controller;
#[allow(unsafe_code)]
mod ffi;
mod files;
mod hooks;
mod journal;
mod logging;
mod office;
mod policy_watch;
mod queue;
mod store;
mod usage;

use parking_lot::Mutex;

use office::Office;

/// Empty until there has been a good policy. It is taken after Slurm's locks, and never held over I/O.
type SharedOffice = Mutex<Option<Office>>;

/// Lines with this target go to slurmctld's own log too, as errors always do.
const NOTABLE: &str = "notable";
