//! Lockgate's HTTP API and console. Each handler only reads its request and calls the service.

mod cancellations;
mod console;
mod extract;
mod openapi;
mod problem;
mod routes;

use std::{io, time::Duration};

use axum::serve::ListenerExt;
use lockgate_service::Lockgate;
pub use openapi::openapi;
pub use routes::router;
use tokio::{net::TcpListener, sync::oneshot};

/// How long requests in flight get to finish. A client that is slower holds nothing up.
const DRAIN: Duration = Duration::from_secs(10);

/// Serves until `stop` resolves, then answers the requests in flight and closes the gate.
pub async fn serve(
    gate: Lockgate,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    // Without this, a small answer can wait for the peer's delayed acknowledgement.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let (drain, draining) = oneshot::channel::<()>();
    let serving = axum::serve(listener, router(gate.clone()))
        .with_graceful_shutdown(async { drop(draining.await) });
    let deadline = async {
        stop.await;
        gate.stop_waiting();
        drop(drain);
        tokio::time::sleep(DRAIN).await;
        tracing::warn!("closing connections that did not finish in time");
    };
    let served = tokio::select! {
        served = serving.into_future() => served,
        () = deadline => Ok(()),
    };
    gate.close().await;
    served
}
