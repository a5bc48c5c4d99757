//! Checks MUNGE credentials by running `unmunge`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use nix::unistd::Uid;
use tokio::sync::Semaphore;

use super::failure::{Failure, run_blocking};
use crate::protocol::{READ_PAYLOAD, munge_command};

const DECODERS: usize = 4;
/// `unmunge` exits with libmunge's error code. Codes from this one on mean that the credential is bad. Lower ones mean
/// that the daemon failed.
const FIRST_CREDENTIAL_ERROR: i32 = 8;
const EXPIRED: i32 = 15;
const REWOUND: i32 = 16;
const REPLAYED: i32 = 17;

pub const NOT_FOR_BURSAR: &str = "the credential was not made for bursar: make it with `munge --string bursar`";

pub struct Decoded {
    pub uid: Uid,
    pub payload: String,
}

pub struct Decoder {
    slurm_socket: Option<PathBuf>,
    turns: Arc<Semaphore>,
}

impl Decoder {
    pub fn new(slurm_socket: Option<PathBuf>) -> Self {
        Self { slurm_socket, turns: Arc::new(Semaphore::new(DECODERS)) }
    }

    pub async fn decode(&self, credential: &str, socket: Option<&Path>) -> Result<Decoded, Failure> {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "+/=:".contains(letter);
        if !credential.starts_with("MUNGE:") || !credential.chars().all(is_allowed) {
            return Err(Failure::unauthorized("this is not a MUNGE credential"));
        }
        let (command, credential) =
            (munge_command("unmunge", socket.or(self.slurm_socket.as_deref())), credential.to_owned());
        let turn = self.turns.clone().acquire_owned().await;
        run_blocking(move || {
            let _turn = turn;
            decode(command, &credential)
        })
        .await
    }
}

fn decode(mut unmunge: Command, credential: &str) -> Result<Decoded, Failure> {
    let broken = |cause: &dyn std::fmt::Display| Failure::unavailable(format!("the server cannot ask MUNGE: {cause}"));
    unmunge.args(["--keys", "UID"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = unmunge.spawn().and_then(|mut child| {
        // If `unmunge` ends without reading, its exit status says why.
        let _ = child.stdin.take().map(|mut input| input.write_all(credential.as_bytes()));
        child.wait_with_output()
    });
    let output = output.map_err(|error| broken(&format!("unmunge: {error}")))?;
    let cause = match output.status.code() {
        Some(0) => match caller(&String::from_utf8_lossy(&output.stdout)) {
            Some(decoded) => return Ok(decoded),
            None => NOT_FOR_BURSAR,
        },
        Some(EXPIRED | REWOUND) => "the credential has expired, or the two machines' clocks differ",
        Some(REPLAYED) => "the credential has been used before",
        Some(FIRST_CREDENTIAL_ERROR..) => "the credential is not valid: the two machines may have different MUNGE keys",
        _ => return Err(broken(&String::from_utf8_lossy(&output.stderr).trim())),
    };
    Err(Failure::unauthorized(cause))
}

/// Reads the output of `unmunge`, which is `UID: name (1000)`, an empty line, and the payload.
fn caller(decoded: &str) -> Option<Decoded> {
    let (line, payload) = decoded.split_once("\n\n").filter(|(_, payload)| payload.starts_with(READ_PAYLOAD))?;
    let uid = line.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok().map(Uid::from_raw)?;
    Some(Decoded { uid, payload: payload.into() })
}
