//! `bursar serve`: the API, the portal and the metrics. None of it runs in `slurmctld`.

mod api;
mod caller;
mod failure;
mod jwt;
mod listener;
mod metrics;
mod munge;
mod openapi;
mod portal;
mod rates;
mod reading;
mod slurm;
mod state;
mod tokens;
mod user;
mod writes;

use std::net::TcpListener;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use anyhow::Context;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, header};
use axum::response::Response;
use axum::routing::get;

use crate::policy::PolicyLoader;
use crate::{secret, sharing};
use state::{PolicyCheck, ServerState};

const LARGEST_BODY: usize = 256 << 10;

/// These headers forbid a page to run scripts, to load anything, and to be cached or framed.
async fn add_security_headers(mut response: Response) -> Response {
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

/// If a worker ends, so does the process, which systemd then starts again. Otherwise the server would look healthy, and
/// give old figures.
fn spawn_worker(server: &Arc<ServerState>, work: impl FnOnce(&ServerState) + Send + 'static) {
    let server = server.clone();
    thread::spawn(move || {
        let _ = catch_unwind(AssertUnwindSafe(|| work(&server)));
        stderr_line!("bursar: a thread of the server has failed, so the server ends");
        std::process::exit(2);
    });
}

/// Serves until the process gets SIGTERM or SIGINT. `slurm_munge_socket` is used unless the policy names another
/// socket.
pub fn serve(
    loader: PolicyLoader,
    listener: TcpListener,
    slurm_munge_socket: Option<PathBuf>,
    check: PolicyCheck,
) -> anyhow::Result<()> {
    let policy = loader.policy().context("there is no good policy")?;
    for path in policy.services.server.secret_files() {
        secret::read(path)?;
    }
    if let Some(path) = &policy.services.server.jwt_key_file {
        secret::read_key(path)?;
    }
    let server = Arc::new(ServerState::new(policy.clone(), slurm_munge_socket, check)?);
    server.take_policy(&loader);
    spawn_worker(&server, move |server| server.keep_up_to_date(loader));
    spawn_worker(&server, |server| sharing::keep_publishing(|| server.policy(), &server.cannot_publish));
    spawn_worker(&server, |server| sharing::keep_copying(|| server.policy()));
    listener::run(listener, routes(server))
}

fn routes(server: Arc<ServerState>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/metrics", get(metrics::scrape))
        .merge(api::routes())
        .merge(portal::routes())
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(axum::middleware::map_response(add_security_headers))
        .with_state(server)
}

/// The server has no threads, and the secret of its forms is empty.
#[cfg(fuzzing)]
pub fn routes_for_fuzzing(policy: Arc<crate::policy::Policy>) -> Router {
    let mut server = ServerState::new(policy, None, |_, _| Ok(serde_json::Value::Null)).unwrap();
    server.form_secret.clear();
    routes(Arc::new(server))
}
