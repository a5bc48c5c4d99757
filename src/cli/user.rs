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
