//! `make bench`: each figure is a ratio within one run. Arguments choose benchmarks by name.

#[path = "../support/mod.rs"]
mod support;

mod controller;

mod ledger;

mod measure;

mod readers;

mod replay;

// The tests use the rest of it.
#[allow(dead_code)]
#[path = "../suite/server/running.rs"]
mod running;

mod years;

const BENCHMARKS: &[(&str, fn())] = &[
    ("hook", controller::hook),
    ("mixed", controller::mixed_hook),
    ("search", controller::search::run),
    ("queue", controller::queue),
    ("ledger", ledger::run),
    ("years", years::run),
    ("replay", replay::run),
    ("readers", readers::run),
];

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    for (_, run) in BENCHMARKS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name)) {
        run();
    }
}
