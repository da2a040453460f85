//! Accepts connections, and drains them at the end.

mod connection;
mod slots;
mod tls;

use std::{io::ErrorKind, pin::pin, sync::Arc, time::Duration};

use hyper_util::service::TowerToHyperService;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{connection::Handler, slots::Slots};
use crate::{App, router};

pub use self::{slots::Activity, tls::Tls};

/// How long requests in flight get to finish. A client that is slower holds nothing up.
const DRAIN: Duration = Duration::from_secs(10);
/// What closing leaves undone, the next server to start does.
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
        tls,
        header_timeout: seconds(limits.header_seconds),
        idle_timeout: seconds(limits.idle_seconds),
        draining: CancellationToken::new(),
    });
    let (slots, connections, mut stop) =
        (Slots::new(limits.connections), TaskTracker::new(), pin!(stop));
    loop {
        let next = async { (accept(&listener, &slots).await, slots.take().await) };
        let (stream, slot) = tokio::select! {
            next = next => next,
            () = &mut stop => break,
        };
        connections.spawn(Arc::clone(&handler).serve(stream, slot));
    }
    drop(listener);
    app.runtime.core.tasks.stopping().cancel();
    handler.draining.cancel();
    connections.close();
    if timeout(DRAIN, connections.wait()).await.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
    if timeout(CLOSE_TIMEOUT, app.runtime.close()).await.is_err() {
        tracing::warn!("stopping without the database, which does not answer");
    }
}

async fn accept(listener: &TcpListener, slots: &Slots) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            // Most likely, outgoing connections have taken the last descriptor.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                slots.evict_one();
                sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}
