//! bursar inside slurmctld. The hooks work on the [`PluginState`], in memory, and the bookkeeper does all the rest.

mod bookkeeper;
mod call;
mod controller;
#[allow(unsafe_code)]
mod ffi;
mod hooks;
mod log;
pub mod note;
mod orders;
mod state;

use parking_lot::Mutex;

use state::PluginState;

/// It is empty until there has been a good policy. It is locked after Slurm's locks, and never during I/O.
type SharedState = Mutex<Option<PluginState>>;
