//! Accepts connections, and drains them at the end.

mod connection;
mod limit;
mod tls;

use std::{io::ErrorKind, pin::pin, sync::Arc, time::Duration};

use hyper_util::service::TowerToHyperService;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{connection::Handler, limit::ConnectionLimit};
use crate::{App, router};

pub use self::{limit::Activity, tls::Tls};

/// How long requests in flight get to finish before their connections are closed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long closing the runtime may take. The next server to start finishes what is left.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves until `stop` resolves, then answers the requests in flight and closes the gate.
pub async fn serve(
    app: App,
    listener: TcpListener,
    tls: Option<Tls>,
    stop: impl Future<Output = ()>,
) {
    let limits = app.runtime.core.load.load_limits();
    let seconds = |count: u32| Duration::from_secs(count.max(1).into());
    let handler = Arc::new(Handler {
        router: TowerToHyperService::new(router(app.clone())),
        load: Arc::clone(&app.runtime.core.load),
        tls,
        header_timeout: seconds(limits.header_seconds),
        idle_timeout: seconds(limits.idle_seconds),
        draining: CancellationToken::new(),
    });
    let (limit, connections, mut stop) =
        (ConnectionLimit::new(limits.connections), TaskTracker::new(), pin!(stop));
    loop {
        let next = async { (accept(&listener, &limit).await, limit.acquire().await) };
        let (stream, permit) = tokio::select! {
            next = next => next,
            () = &mut stop => break,
        };
        connections.spawn(Arc::clone(&handler).serve(stream, permit));
    }
    drop(listener);
    app.runtime.core.tasks.stopping().cancel();
    handler.draining.cancel();
    connections.close();
    if timeout(DRAIN_TIMEOUT, connections.wait()).await.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
    if timeout(CLOSE_TIMEOUT, app.runtime.close()).await.is_err() {
        tracing::warn!("stopping without the database, which does not answer");
    }
}

async fn accept(listener: &TcpListener, limit: &ConnectionLimit) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            // Most likely, outgoing connections have taken the last descriptor.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                limit.evict_one();
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}
