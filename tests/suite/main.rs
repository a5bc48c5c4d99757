//! Every test that runs the built library or command. One program, since each would take its own time to link.

#[path = "../support/mod.rs"]
mod support;

mod allocation;
mod controller;

mod edits;

mod installation;

mod language;

mod history;

mod office;

mod planning;

mod pricing;

mod server;

mod surroundings;

mod views;
