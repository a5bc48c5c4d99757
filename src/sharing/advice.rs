//! Says what to change when MariaDB refuses something.

use mysql::{DriverError, Error};

// MariaDB's error codes.
const DATABASE_DENIED: u16 = 1044;
const ACCESS_DENIED: u16 = 1045;
const NEEDS_ROW_LOGGING: u16 = 1665;
const NEEDS_TLS: u16 = 3159;

fn advice(error: &Error) -> Option<&'static str> {
    match error {
        Error::MySqlError(refusal) => match refusal.code {
            DATABASE_DENIED | ACCESS_DENIED => Some(
                "check the user's password and grants, and set [sharing] tls = true if MariaDB requires TLS. If \
                 `SELECT host FROM mysql.user WHERE user = ''` lists this host, that anonymous user is taken in place \
                 of yours: drop it, or create yours for that host too",
            ),
            NEEDS_ROW_LOGGING => Some("set binlog_format = MIXED in MariaDB, which is its default"),
            NEEDS_TLS => Some("set [sharing] tls = true"),
            _ => None,
        },
        Error::DriverError(DriverError::TlsNotSupported) => {
            Some("give MariaDB a certificate with ssl_cert and ssl_key, or remove [sharing] tls")
        }
        _ => None,
    }
}

/// Words the error, with the next step if that is known.
pub fn explained(error: &anyhow::Error) -> String {
    let cause = format!("{error:#}");
    let own = error.downcast_ref().and_then(advice).map(String::from);
    match own.or_else(|| crate::certificates::advice(&cause, "[sharing]")) {
        Some(advice) => format!("{cause}; {advice}"),
        None => cause,
    }
}
