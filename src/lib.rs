//! The allocation office of a Slurm cluster: a plugin for `slurmctld`, and the `bursar` command.
//!
//! Each module imports only from those listed before it.

// Without Slurm's headers there are no hooks, and what only they use is left over.
#![cfg_attr(not(slurm), allow(dead_code, unused_imports))]

mod job;

mod calendar;

mod input;

mod secret;

mod policy;

mod billing;

mod books;

mod admission;

mod ledger;

mod history;

mod reports;

mod chart;

mod plugin;

mod planning;

mod mail;

mod sharing;

mod protocol;

mod client;

mod server;

mod cli;

/// What the programs in `fuzz/` call.
#[cfg(fuzzing)]
pub mod fuzzing;

pub use cli::main;
