//! The command on a machine that is not as expected, and with large or foreign files.

mod bad_files;
mod machine;
mod options;
mod pipes;
