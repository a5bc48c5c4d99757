//! Finds the authorities that a TLS client trusts, and says what to do about a certificate that is refused.

use std::path::Path;

use anyhow::{Context, ensure};
use ureq::tls::{Certificate, PemItem, parse_pem};

use crate::input::read_text;

pub fn read(path: &Path) -> anyhow::Result<Vec<Certificate<'static>>> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut certificates = Vec::new();
    for item in parse_pem(read_text(path).with_context(unreadable)?.as_bytes()) {
        if let PemItem::Certificate(one) = item.with_context(unreadable)? {
            certificates.push(one);
        }
    }
    ensure!(!certificates.is_empty(), "{} has no certificate in PEM form", path.display());
    Ok(certificates)
}

/// Reads the system's store, or what `SSL_CERT_FILE` and `SSL_CERT_DIR` name, as curl does.
pub fn of_system() -> Vec<Certificate<'static>> {
    rustls_native_certs::load_native_certs().certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

/// `cause` is matched as text, because each client wraps the errors of TLS in its own way. `settings` is where
/// `ca_file` is set.
pub fn advice(cause: &str, settings: &str) -> Option<String> {
    let (_, refusal) = cause.split_once("invalid peer certificate")?;
    if refusal.contains("CaUsedAsEndEntity") {
        Some(
            "the server's certificate is marked as an authority's, as `openssl req -x509` does by default. Make it again \
             with `-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=DNS:NAME`"
                .into(),
        )
    } else if refusal.contains("UnknownIssuer") {
        Some(format!(
            "its authority is not trusted here, so name that authority's certificate as `ca_file` in {settings}"
        ))
    } else if refusal.contains("not valid for name") || refusal.contains("UnsupportedCertVersion") {
        Some("the certificate must have the server's name as a subjectAltName".into())
    } else {
        None
    }
}
