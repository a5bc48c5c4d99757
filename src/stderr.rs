//! Messages on standard error.

/// This is `eprintln!` without its panic. A message that cannot be written must not change what a command does.
macro_rules! stderr_line {
    ($($format:tt)+) => {{
        use std::io::Write as _;
        _ = writeln!(std::io::stderr(), $($format)+);
    }};
}
