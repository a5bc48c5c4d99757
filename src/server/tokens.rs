//! Random tokens that identify a user for a limited time. They are kept in memory, so a restart signs everybody out.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::failure::Failure;
use super::user::WebUser;
use crate::job::UnixTime;
use crate::secret::{digest, random};

pub const LINK_SECONDS: i64 = 5 * 60;
pub const SESSION_SECONDS: i64 = 8 * 3600;
/// If a user gets one more token than this, their oldest is removed.
const MOST_PER_USER: usize = 20;

pub struct Tokens {
    seconds: i64,
    /// For the digest of each token, this has its owner and the time at which it expires.
    live: Mutex<HashMap<[u8; 32], (WebUser, UnixTime)>>,
}

impl Tokens {
    pub fn lasting(seconds: i64) -> Self {
        Self { seconds, live: Mutex::default() }
    }

    pub fn issue(&self, user: WebUser, now: UnixTime) -> Result<String, Failure> {
        let token = random().map_err(Failure::unavailable)?;
        let mut live = self.live.lock();
        live.retain(|_, (_, end)| now < *end);
        let own = || live.iter().filter(|(_, (owner, _))| owner.name == user.name);
        if let Some(oldest) = own().min_by_key(|(_, (_, end))| *end).filter(|_| own().count() >= MOST_PER_USER) {
            let oldest = *oldest.0;
            live.remove(&oldest);
        }
        live.insert(digest(&token), (user, now + self.seconds));
        Ok(token)
    }

    pub fn owner(&self, token: &str, now: UnixTime) -> Option<WebUser> {
        self.live.lock().get(&digest(token)).filter(|(_, end)| now < *end).map(|(owner, _)| owner.clone())
    }

    pub fn remove_all_of(&self, user: &str) {
        self.live.lock().retain(|_, (owner, _)| owner.name != user);
    }

    /// Returns the token's owner, and removes the token.
    pub fn redeem(&self, token: &str, now: UnixTime) -> Option<WebUser> {
        self.live.lock().remove(&digest(token)).filter(|(_, end)| now < *end).map(|(owner, _)| owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user(name: &str) -> WebUser {
        WebUser { name: name.into(), kind: crate::server::user::UserKind::Ordinary, may_write: true }
    }

    #[test]
    fn a_token_ends_with_its_time() {
        let tokens = Tokens::lasting(300);
        let token = tokens.issue(user("ann"), 1000).unwrap();
        assert!(tokens.owner(&token, 1299).is_some());
        assert!(tokens.owner(&token, 1300).is_none() && tokens.redeem(&token, 1300).is_none());
    }

    #[test]
    fn one_user_with_many_tokens_displaces_only_their_own() {
        let tokens = Tokens::lasting(300);
        let bobs = tokens.issue(user("bob"), 0).unwrap();
        let anns: Vec<String> = (1..=21).map(|now| tokens.issue(user("ann"), now).unwrap()).collect();
        assert_eq!([&bobs, &anns[0], &anns[1]].map(|token| tokens.owner(token, 30).is_some()), [true, false, true]);
    }
}
