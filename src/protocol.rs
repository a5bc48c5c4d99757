//! What the server and its client must agree on, beside the reports themselves.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::input::Problem;
use crate::secret::hex_digest;

pub const API_ROOT: &str = "/api/v1";
/// A request and its answer must be finished within this time.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A credential for reading has this payload, so that one that was made for another service is not accepted.
pub const READ_PAYLOAD: &str = "bursar";
pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

/// A credential for a write has this payload, so that whoever intercepts it cannot use it for another.
pub fn write_payload(route: &str, body: &[u8], key: Option<&str>) -> String {
    format!("{READ_PAYLOAD} {route} {}{}", hex_digest(body), key.map(|key| format!(" {key}")).unwrap_or_default())
}

/// Asks the server to check its own policy.
#[derive(Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckQuery {
    /// As of another moment; a bare date is the end of that day
    #[arg(long)]
    pub at: Option<String>,
}

impl CheckQuery {
    pub const ROUTE: &str = "check";
}

/// A link that signs a browser in to the portal.
#[derive(Serialize, Deserialize)]
pub struct Link {
    /// The address at which browsers reach the server, if the policy gives it.
    pub url: Option<String>,
    pub path: String,
    /// The link expires after this time.
    pub seconds: i64,
}

impl Link {
    pub const ROUTE: &str = "link";

    /// Only a credential with this payload gets a link to a session that may write.
    pub fn payload() -> String {
        write_payload(Self::ROUTE, b"", None)
    }
}

/// The body of an answer whose status is an error.
#[derive(Serialize, Deserialize)]
pub struct ErrorBody {
    pub error: String,
    /// The field of the request that the error is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// What is wrong with each row of a file. `error` lists them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

/// Prepares to run `munge` or `unmunge`. Running MUNGE's own programs saves linking to its library.
pub fn munge_command(program: &str, socket: Option<&Path>) -> Command {
    let mut command = Command::new(program);
    if let Some(socket) = socket {
        command.arg("--socket").arg(socket);
    }
    command
}
