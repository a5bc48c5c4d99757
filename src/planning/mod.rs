//! Questions about what has not happened: another policy on past jobs, and the grants on future hardware.

pub mod capacity;
pub mod replay;
