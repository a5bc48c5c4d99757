//! Import, corrections and the reports that show them.
