//! The user who runs the command.

use std::env;

use nix::unistd::{Uid, User};

pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name)
}

/// The name under which a correction is entered. Under sudo, it is that of the user who ran sudo.
pub fn author() -> String {
    match env::var("SUDO_USER") {
        Ok(name) if Uid::current().is_root() => name,
        _ => user_name(Uid::current()),
    }
}

pub fn signature(policy: &crate::policy::Policy, reason: &str) -> anyhow::Result<crate::ledger::Signature> {
    const LONGEST_REASON: usize = 1000;
    anyhow::ensure!(
        (1..=LONGEST_REASON).contains(&reason.trim().chars().count()),
        "a reason has 1 to {LONGEST_REASON} characters"
    );
    Ok(crate::ledger::Signature { by: author(), at: policy.calendar.now().time, reason: reason.trim().into() })
}
