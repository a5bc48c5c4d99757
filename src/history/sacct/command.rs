//! Builds the sacct command that reconciling runs.

use std::hash::{BuildHasher, RandomState};
use std::process::{Command, Stdio};

use super::columns::{FORMAT, USERS_TEXTS};
use crate::job::UnixTime;

/// Prepares to list every run on this cluster from `since` on. The output is piped.
pub fn command(since: UnixTime) -> Command {
    // sacct escapes nothing, so a user could forge rows in a job's name if they knew the delimiter.
    let random = RandomState::new().hash_one(since);
    let delimiter: String =
        (0..20).map(|digit| char::from(b"#%&*<=>?"[(random >> (3 * digit)) as usize % 8])).collect();
    let mut command = Command::new("sacct");
    command.args([
        "--local",
        "--allusers",
        "--allocations",
        "--duplicates",
        "--parsable2",
        "--noconvert",
        "--endtime=now",
    ]);
    command.arg(format!("--delimiter=|{delimiter}|")).arg(format!("--format={FORMAT},UID,{USERS_TEXTS}"));
    command.arg(
        jiff::Timestamp::from_second(since).unwrap_or_default().strftime("--starttime=%Y-%m-%dT%H:%M:%S").to_string(),
    );
    command.env("TZ", "UTC").env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null()).stdout(Stdio::piped());
    command
}
