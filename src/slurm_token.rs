//! Credentials for a cluster without MUNGE. They are made from the tokens that `scontrol token` gives.
//!
//! A token itself is never sent, because whoever saw it could act as its user in Slurm. Its signature stays secret, and
//! is the key that signs one request. The server has Slurm's key, and so can work that signature out again.

use std::process::Command;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, Mac};
use serde::Deserialize;
use sha2::Sha256;

use crate::job::UnixTime;
use crate::secret;

const LIFESPAN_SECONDS: i64 = 60;

fn mac(key: &[u8], text: &str) -> Hmac<Sha256> {
    Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length").chain_update(text)
}

pub struct SlurmToken {
    /// The token's header and claims, with a dot between them.
    signed: String,
    signature: Vec<u8>,
}

impl SlurmToken {
    pub fn from_scontrol() -> anyhow::Result<Self> {
        let lifespan = format!("lifespan={LIFESPAN_SECONDS}");
        let output = Command::new("scontrol").args(["token", &lifespan]).output().context("cannot run `scontrol`")?;
        let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        ensure!(printed.starts_with("SLURM_JWT="), "{}", errors.lines().last().unwrap_or("`scontrol token` gave none"));
        let (signed, signature) =
            printed["SLURM_JWT=".len()..].trim().rsplit_once('.').context("the token has no signature")?;
        Ok(Self { signed: signed.into(), signature: BASE64_URL_SAFE_NO_PAD.decode(signature)? })
    }

    /// Makes a credential for one request, in the form `HEADER.CLAIMS.MESSAGE.MAC`. The message is a random word and the
    /// payload.
    pub fn credential(&self, payload: &str) -> anyhow::Result<String> {
        let message = BASE64_URL_SAFE_NO_PAD.encode(format!("{} {payload}", secret::random()?));
        let tag = mac(&self.signature, &message).finalize().into_bytes();
        Ok(format!("{}.{message}.{}", self.signed, BASE64_URL_SAFE_NO_PAD.encode(tag)))
    }

    pub fn is_signed_with(&self, key: &[u8]) -> bool {
        mac(key, &self.signed).verify_slice(&self.signature).is_ok()
    }
}

#[derive(Deserialize)]
pub struct Claims {
    #[serde(rename = "sun")]
    pub user: String,
    #[serde(rename = "exp")]
    pub expires: UnixTime,
}

/// What a true credential says. It may have expired, or have been used before.
pub struct Verified {
    pub claims: Claims,
    pub payload: String,
    /// No other credential has the same.
    pub tag: Vec<u8>,
}

/// Returns `None` unless the credential was made from a token that `key` has signed.
pub fn verify(credential: &str, key: &[u8]) -> Option<Verified> {
    let [header, claims, message, tag] = credential.split('.').collect::<Vec<&str>>()[..] else { return None };
    let decoded = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let (signature, tag) = (mac(key, &format!("{header}.{claims}")).finalize().into_bytes(), decoded(tag)?);
    mac(&signature, message).verify_slice(&tag).ok()?;
    let payload = String::from_utf8(decoded(message)?).ok()?.split_once(' ')?.1.into();
    Some(Verified { claims: serde_json::from_slice(&decoded(claims)?).ok()?, payload, tag })
}
