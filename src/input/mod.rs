//! Reads the files that people write (text, TOML and spreadsheets), and says where an error in one is.

mod binary;
mod lines;
mod lists;
mod paths;
mod problem;
pub mod sheet;
mod spelling_hints;
mod text;
mod toml_entries;
pub mod toml_file;
pub mod toml_lists;

pub use binary::BinaryForm;
pub use lines::Lines;
pub use lists::listed;
pub use paths::{file_name, real_path};
pub use problem::{Place, Problem, Problems};
pub use spelling_hints::{nearest, suggestion};
pub use text::{decoded, read_at_most, read_bytes, read_text, text_of};

/// The largest budget, adjustment or charge. In unit-milliseconds, it still fits the ledger's integers.
pub const MOST_UNITS: f64 = 1e12;
