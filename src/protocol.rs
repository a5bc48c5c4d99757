//! What the server and its client must agree on, beside the reports themselves.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const API_ROOT: &str = "/api/v1";
/// A request and its answer must be finished within this time.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// Every credential has this payload, so that one that was made for another service is not accepted.
pub const MUNGE_PAYLOAD: &str = "bursar";

/// A link that signs a browser in to the portal.
#[derive(Serialize, Deserialize)]
pub struct Link {
    /// The address at which browsers reach the server, if the policy gives it.
    pub url: Option<String>,
    pub path: String,
    /// The link expires after this time.
    pub seconds: i64,
}

/// The body of an answer whose status is an error.
#[derive(Serialize, Deserialize)]
pub struct ErrorBody {
    pub error: String,
}

/// Prepares to run `munge` or `unmunge`. Running MUNGE's own programs saves linking to its library.
pub fn munge_command(program: &str, socket: Option<&Path>) -> Command {
    let mut command = Command::new(program);
    if let Some(socket) = socket {
        command.arg("--socket").arg(socket);
    }
    command
}
