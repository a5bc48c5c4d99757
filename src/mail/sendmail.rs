//! Hands one message to sendmail, and waits a limited time for it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::policy::services::{MailAddress, NotifyTable};

const LONGEST_SECONDS: u32 = 120;
const LONGEST_COMPLAINT: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {}", program.display())]
    CannotRun { program: PathBuf, source: io::Error },
    #[error("{} failed ({status}): {complaint}", program.display())]
    Failed { program: PathBuf, status: ExitStatus, complaint: String },
    #[error("{} had not finished after {LONGEST_SECONDS} seconds, and was stopped", program.display())]
    Hung { program: PathBuf },
}

/// A pipe would make us wait for any child that sendmail leaves behind to deliver the mail.
fn file_in_memory(text: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create("mail", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

/// Returns the exit status, and what was printed on standard error.
fn finish(command: &mut Command, input: &str) -> io::Result<(ExitStatus, String)> {
    let (mut errors, mut printed) = (file_in_memory("")?, Vec::new());
    let status = command.stdin(file_in_memory(input)?).stdout(Stdio::null()).stderr(errors.try_clone()?).status()?;
    errors.rewind()?;
    errors.take(LONGEST_COMPLAINT).read_to_end(&mut printed)?;
    Ok((status, String::from_utf8_lossy(&printed).trim().into()))
}

pub fn run(settings: &NotifyTable, to: &MailAddress, message: &str) -> Result<(), Error> {
    let program = settings.sendmail.clone().unwrap_or("sendmail".into());
    let path = std::env::var("PATH").map_or("/usr/sbin:/usr/bin".into(), |path| path + ":/usr/sbin:/usr/bin");
    let mut command = Command::new("timeout");
    command.env("PATH", path).args(["--kill-after=5", &LONGEST_SECONDS.to_string()]).arg(&program);
    command.arg("-i").args(settings.from.iter().flat_map(|from| ["-f", &from.0])).arg(&to.0);
    let (status, complaint) = match finish(&mut command, message) {
        Ok(finished) => finished,
        Err(source) => return Err(Error::CannotRun { program, source }),
    };
    // `timeout` has these statuses of its own. If sendmail ignores its first signal, both die of the second.
    match (status.code(), status.signal()) {
        (Some(0), _) => Ok(()),
        (Some(124), _) | (_, Some(libc::SIGKILL)) => Err(Error::Hung { program }),
        (Some(126 | 127), _) => Err(Error::CannotRun { program, source: io::Error::other(complaint) }),
        _ => Err(Error::Failed { program, status, complaint }),
    }
}
