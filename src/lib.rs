//! The allocation office of a Slurm cluster: a plugin for `slurmctld`, and the `bursar` command.
//!
//! Each module imports only from those listed before it.

#![deny(clippy::print_stderr, clippy::print_stdout)]

#[macro_use]
mod stderr;

mod job;

mod calendar;

mod input;

mod secret;

mod certificates;

mod policy;

mod billing;

mod books;

mod admission;

mod ledger;

mod history;

mod reports;

mod corrections;

mod office;

mod chart;

mod plugin;

mod planning;

mod mail;

mod sharing;

mod squeue;

mod tables;

mod slurm_token;

mod protocol;

mod client;

mod server;

mod cli;

/// What the programs in `tests/fuzz` call.
#[cfg(fuzzing)]
pub mod fuzzing;

pub use cli::main;
