//! Reads the files that people write (text, TOML and spreadsheets), and says where an error in one is.

mod lists;
mod problem;
pub mod sheet;
mod spelling_hints;
mod text;
mod toml_entries;
pub mod toml_file;

pub use lists::listed;
pub use problem::{Place, Problem, Problems};
pub use spelling_hints::{nearest, suggestion};
pub use text::{decoded, read_at_most, read_bytes, read_text, text_of};

/// The largest budget, adjustment or charge. In unit-milliseconds, it still fits the ledger's integers.
pub const MOST_UNITS: f64 = 1e12;
