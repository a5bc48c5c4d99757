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
        let mut used = self.used.lock();
        *used = used.split_off(&(now, Vec::new()));
        if !used.insert((expires, verified.tag.clone())) {
            return Err(Failure::unauthorized("the credential has been used before"));
        }
        Ok(verified)
    }
}
