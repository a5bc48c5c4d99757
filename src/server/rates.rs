//! Limits the rate of each user's requests, so that one user's script cannot keep the others waiting.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::failure::Failure;
use crate::job::Name;

const PER_SECOND: u32 = 20;
const BURST: u32 = 200;

/// This is locked while one of the user's requests is answered, so that each user has only one request waiting for the
/// ledger.
pub type Turn = Arc<tokio::sync::Mutex<()>>;

#[derive(Default)]
pub struct RateLimiter {
    /// For each user, this has the time at which their whole burst is available again, and their turn.
    users: Mutex<HashMap<Name, (Instant, Turn)>>,
}

impl RateLimiter {
    pub fn admit(&self, user: &Name, now: Instant) -> Result<Turn, Failure> {
        let step = Duration::from_secs(1) / PER_SECOND;
        let mut users = self.users.lock();
        if !users.contains_key(user) {
            users.retain(|_, (spent_until, turn)| *spent_until > now || Arc::strong_count(turn) > 1);
        }
        let (spent_until, turn) = users.entry(user.clone()).or_insert((now, Turn::default()));
        let later = now.max(*spent_until) + step;
        if later > now + step * BURST {
            let limit = format!("too many requests: a user may make {BURST} at once, and then {PER_SECOND} a second");
            return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, limit));
        }
        *spent_until = later;
        Ok(turn.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_gets_a_burst_and_then_a_steady_rate_at_nobody_elses_cost() {
        let (rates, start) = (RateLimiter::default(), Instant::now());
        let admitted = |user: &str, seconds| {
            (0..1000).filter(|_| rates.admit(&user.into(), start + Duration::from_secs(seconds)).is_ok()).count()
        };
        assert_eq!(
            [admitted("ann", 0), admitted("bob", 0), admitted("ann", 1), admitted("ann", 99)],
            [200, 200, 20, 200]
        );
    }
}
