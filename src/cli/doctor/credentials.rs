//! Checks that users on login nodes have a way to prove to the server who they are.

use std::path::Path;

use super::{Findings, Installation};
use crate::cli::slurm::{Conf, slurm_munge_socket};
use crate::protocol::munge_command;
use crate::secret;
use crate::slurm_token::SlurmToken;

const CHECK: &str = "credentials";
const EFFECT: &str = "so no command on a login node can ask the server";

fn check_jwt(conf: &Conf, key_file: &Path, is_controller_up: bool, found: &mut Findings) {
    let fix =
        "set [server] jwt_key_file to the jwt_key of AuthAltParameters, or else to jwt_hs256.key in StateSaveLocation";
    if !conf.lists("AuthAltTypes", "auth/jwt") {
        let finding = format!("the policy has jwt_key_file, but Slurm gives no tokens, {EFFECT}");
        return found.problem(CHECK, finding, "set AuthAltTypes=auth/jwt in slurm.conf");
    }
    if conf.lists("AuthAltParameters", "disable_token_creation") {
        let finding = format!("the policy has jwt_key_file, but Slurm gives users no tokens, {EFFECT}");
        return found.problem(CHECK, finding, "remove disable_token_creation from AuthAltParameters, or use MUNGE");
    }
    match secret::read_key(key_file) {
        Err(error) => found.problem(CHECK, format!("{error:#}, so the server cannot start"), fix),
        Ok(key) if is_controller_up && SlurmToken::from_scontrol().is_ok_and(|token| !token.is_signed_with(&key)) => {
            found.problem(CHECK, format!("Slurm does not sign its tokens with {}, {EFFECT}", key_file.display()), fix)
        }
        Ok(_) => {}
    }
}

pub fn check(Installation { conf, live, policy }: Installation<'_>, found: &mut Findings) {
    let Some(server) = policy.map(|policy| &policy.services.server) else { return };
    if let Some(key_file) = &server.jwt_key_file {
        return check_jwt(conf, key_file, live.is_some(), found);
    }
    let has_munge = || {
        let socket = server.munge_socket.clone().or_else(slurm_munge_socket);
        munge_command("munge", socket.as_deref()).arg("--no-input").output().is_ok_and(|output| output.status.success())
    };
    // This is only a note, because a site need not run the server.
    if conf.lists("AuthType", "auth/slurm") && !has_munge() {
        found.note(
            CHECK,
            format!("Slurm uses auth/slurm, and MUNGE does not run here, {EFFECT}"),
            "set AuthAltTypes=auth/jwt in slurm.conf, its key as [server] jwt_key_file in the policy, and auth = \"jwt\" \
             in each client.toml; or run MUNGE beside Slurm",
        );
    }
}
