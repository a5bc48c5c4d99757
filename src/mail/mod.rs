//! Mail to an account's managers, when a part of its budget is spent, before its grant ends, and after each month.

mod letter;
mod notices;
mod sendmail;
mod statements;

pub use notices::due;
pub use sendmail::Error as SendmailError;
