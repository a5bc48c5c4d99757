//! The plugin in the stub and in a real controller.

mod admission;
mod host;
mod life;
mod limits;
mod pacing;
mod scenario;

use crate::support::dated_grant;

/// A grant in the pool `gpu` for the year that the stub's clock starts in.
fn this_year(account: &str, budget: f64) -> String {
    dated_grant(account, "gpu", "2026-01-01", "2026-12-31", budget)
}
