//! Reads secrets from files, makes random ones, and compares them.

use std::path::Path;

use anyhow::Context;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use crate::input::{read_bytes, read_text};

/// Returns the secret in a file, without the white space around it.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(!text.trim().is_empty(), "{} is empty", path.display());
    Ok(text.trim().into())
}

/// Returns a key that may have any bytes.
pub fn read_key(path: &Path) -> anyhow::Result<Vec<u8>> {
    let key = read_bytes(path).with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(!key.is_empty(), "{} is empty", path.display());
    Ok(key)
}

pub fn random() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// Secrets are compared by their digests, so that the time of a comparison reveals nothing about them.
pub fn digest(secret: &str) -> [u8; 32] {
    Sha256::digest(secret).into()
}

/// Returns the SHA-256 of `bytes`, as `sha256sum` prints it.
pub fn hex_digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
