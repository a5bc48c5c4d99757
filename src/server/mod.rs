//! The books beyond the controller's machine: over HTTP, by mail, and on other clusters. None of it runs in `slurmctld`.

mod api;
mod caller;
pub mod client;
mod desk;
mod failure;
mod listener;
mod metrics;
mod munge;
pub mod notify;
mod portal;
mod rates;
mod sharing;
mod tokens;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use anyhow::Context;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::get;

use crate::policy::{Policy, Sources};
use desk::Desk;
use tokens::Tokens;

const LARGEST_BODY: usize = 256 << 10;

struct Server {
    desk: Desk,
    decoder: munge::Decoder,
    /// Each can be traded, once, for a session.
    links: Tokens,
    sessions: Tokens,
    rates: rates::Rates,
    queue: portal::QueueWatch,
}

type Shared = Arc<Server>;

/// The secret that a file holds, without the line's end.
pub fn secret(path: &Path) -> anyhow::Result<String> {
    let text = Sources::default().text(path).with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(!text.trim().is_empty(), "{} is empty", path.display());
    Ok(text.trim().into())
}

/// No page has a script, loads anything, or may be kept or framed.
async fn guard(mut response: Response) -> Response {
    let sources = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
    let headers = [
        (header::CONTENT_SECURITY_POLICY, sources),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Returns when a signal asks it to. `slurm_munge_socket` serves unless the policy names another.
pub fn serve(policy: Arc<Policy>, listener: TcpListener, slurm_munge_socket: Option<PathBuf>) -> anyhow::Result<()> {
    policy.services.server.secret_files().try_for_each(|path| secret(path).map(drop))?;
    let server = Arc::new(Server {
        desk: Desk::new(policy),
        decoder: munge::Decoder::new(slurm_munge_socket),
        links: Tokens::lasting(tokens::LINK_SECONDS),
        sessions: Tokens::lasting(tokens::SESSION_SECONDS),
        rates: rates::Rates::default(),
        queue: portal::QueueWatch::default(),
    });
    for work in [Desk::keep_up, sharing::keep_up] {
        let server = server.clone();
        thread::spawn(move || work(&server.desk));
    }
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/metrics", get(metrics::scrape))
        .merge(api::routes())
        .merge(portal::routes())
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(axum::middleware::map_response(guard))
        .with_state(server);
    listener::run(listener, routes)
}
