//! Accepts connections, and limits their number, size and time.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::protocol::REQUEST_TIMEOUT;

/// Further connections wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 512;
const LARGEST_HEAD: usize = 32 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

async fn accept(listener: TcpListener, routes: Router) {
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let mut http = http1::Builder::new();
    // A connection has only one request, so one time limit covers both a slow sender and a slow reader.
    http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_header_size(LARGEST_HEAD);
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The process may have run out of file descriptors.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let _ = timeout(REQUEST_TIMEOUT, connection).await;
            drop(permit);
        });
    }
}

pub fn run(listener: std::net::TcpListener, routes: Router) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        listener.set_nonblocking(true)?;
        stderr_line!("bursar: listening on http://{}", listener.local_addr()?);
        tokio::select! {
            () = accept(TcpListener::from_std(listener)?, routes) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        Ok(())
    });
    // The server stops without waiting for reports that are being made, or for answers from Slurm.
    runtime.shutdown_background();
    result
}
