//! Checks credentials that are made from Slurm's tokens, and takes each only once.

use std::collections::BTreeSet;
use std::path::Path;

use parking_lot::Mutex;

use super::failure::Failure;
use crate::job::UnixTime;
use crate::secret;
use crate::slurm_token::{Verified, verify};

/// A credential is remembered until its token expires, so a token that lasts longer than this is refused.
const LONGEST_LIFESPAN_SECONDS: i64 = 300;
/// It is remembered this much longer, because another request may have read the clock earlier, or it may be set back.
const KEPT_SECONDS: i64 = 60;

#[derive(Default)]
pub struct Checker {
    /// The tag of each credential that has been used, after the time at which it expires.
    used: Mutex<BTreeSet<(UnixTime, Vec<u8>)>>,
}

impl Checker {
    /// The key is read each time, so that a new one needs no restart.
    pub fn check(&self, credential: &str, key_file: Option<&Path>, now: UnixTime) -> Result<Verified, Failure> {
        let unset = || Failure::unauthorized("it takes no token of Slurm's, because [server] jwt_key_file is not set");
        let key = secret::read_key(key_file.ok_or_else(unset)?)
            .map_err(|error| Failure::unavailable(format!("{error:#}")))?;
        let invalid =
            || Failure::unauthorized("the credential is not valid: [server] jwt_key_file may not be Slurm's key");
        let verified = verify(credential, &key).ok_or_else(invalid)?;
        let expires = verified.claims.expires;
        if !(now..=now + LONGEST_LIFESPAN_SECONDS).contains(&expires) {
            return Err(Failure::unauthorized("the token has expired, or lasts more than 5 minutes"));
        }
        if !self.is_first_use(&verified.tag, expires, now) {
            return Err(Failure::unauthorized("the credential has been used before"));
        }
        Ok(verified)
    }

    fn is_first_use(&self, tag: &[u8], expires: UnixTime, now: UnixTime) -> bool {
        let mut used = self.used.lock();
        *used = used.split_off(&(now - KEPT_SECONDS, Vec::new()));
        used.insert((expires, tag.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::Checker;

    #[test]
    fn a_request_with_a_later_time_does_not_let_a_credential_be_used_again() {
        let checker = Checker::default();
        assert!(checker.is_first_use(b"one", 1000, 990));
        assert!(checker.is_first_use(b"other", 1060, 1001));
        assert!(!checker.is_first_use(b"one", 1000, 1000));
    }
}
