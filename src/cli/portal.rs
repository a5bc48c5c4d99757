//! `bursar portal`

use anyhow::Context;

use super::slurm::slurm_munge_socket;
use super::{Answer, CommandResult, GlobalOptions, output};
use crate::client::{Auth, Client, Config};

#[derive(clap::Args)]
pub struct Args {}

/// On the server's own machine, the policy gives the server's address.
fn local_client(options: &GlobalOptions) -> anyhow::Result<Client> {
    let policy = options.policy_in_force().context("no server is named: use --server or BURSAR_SERVER")?;
    let server = &policy.services.server;
    let munge_socket = server.munge_socket.clone().or_else(slurm_munge_socket);
    let auth = if server.jwt_key_file.is_some() { Auth::Jwt } else { Auth::Munge };
    Client::new(&format!("http://{}", server.listen()), Config { auth, munge_socket, ..Config::default() })
}

pub fn run(options: &GlobalOptions, _args: &Args) -> CommandResult {
    let (link, seconds) = options.client()?.map_or_else(|| local_client(options), Ok)?.link()?;
    if options.json {
        output::json(&serde_json::json!({ "link": link, "seconds": seconds }))?;
    } else {
        output::text(link)?;
        stderr_line!("Open it within {} minutes. It works once, and signs in as you whoever opens it.", seconds / 60);
    }
    Ok(Answer::Yes)
}
