//! Mail to an account's managers, when a part of its budget is spent and before its grant ends.

mod letter;
mod notices;

pub use notices::due;
