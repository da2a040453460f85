//! Serves one connection, from its handshake to its close.

use std::{
    convert::Infallible,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    http::Request,
};
use http_body::{Frame, SizeHint};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use lockgate_runtime::identity::Load;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{Instant, sleep_until, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{Activity, Tls, limit::ConnectionPermit};
use crate::answers::limit_answer;

/// What a connection may buffer, and so also the most that a request's headers can be.
const BUFFER_BYTES_MAX: usize = 32 << 10;

/// What all connections share.
pub struct Handler {
    pub router: TowerToHyperService<Router>,
    pub load: Arc<Load>,
    pub tls: Option<Tls>,
    pub header_timeout: Duration,
    pub idle_timeout: Duration,
    pub draining: CancellationToken,
}

/// A response's body. Its connection is idle once this has been sent.
struct Sending {
    body: Body,
    activity: Arc<Activity>,
}

impl Handler {
    pub async fn serve(self: Arc<Self>, stream: TcpStream, permit: ConnectionPermit) {
        self.set_options(&stream);
        let (activity, deadline) = (&permit.activity, Instant::now() + self.header_timeout);
        let serve = async {
            let Some(tls) = &self.tls else {
                return self.serve_http(stream, activity, deadline).await;
            };
            let handshake = self.draining.run_until_cancelled(Box::pin(tls.accept(stream)));
            if let Ok(Some(Some(stream))) = timeout_at(deadline, handshake).await {
                Box::pin(self.serve_http(stream, activity, deadline)).await;
            }
        };
        activity.evicted.run_until_cancelled(serve).await;
    }

    /// Failures are ignored, since a socket works without any of these options.
    fn set_options(&self, stream: &TcpStream) {
        // Without this, a small answer can wait for the peer's delayed acknowledgement.
        drop(stream.set_nodelay(true));
        // These end a connection whose peer has vanished, or has stopped reading.
        let socket = SockRef::from(stream);
        drop(socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(self.idle_timeout)));
        #[cfg(target_os = "linux")]
        drop(socket.set_tcp_user_timeout(Some(self.idle_timeout)));
    }

    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        activity: &Arc<Activity>,
        first_request_by: Instant,
    ) {
        let has_request = AtomicBool::new(false);
        let service = service_fn(|mut request: Request<Incoming>| {
            has_request.store(true, Relaxed);
            activity.set_idle();
            request.extensions_mut().insert(Arc::clone(activity));
            let is_safe = request.method().is_safe();
            let response = self.router.call(request);
            async move {
                let Ok(response) = response.await;
                let response =
                    limit_answer(&self.load, activity.take_recipient(), is_safe, response).await;
                Ok::<_, Infallible>(
                    response.map(|body| Sending { body, activity: Arc::clone(activity) }),
                )
            }
        });
        // hyper's timer for headers starts when the previous answer ends, so it is the idle timeout.
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.idle_timeout)
            // Otherwise hyper may copy an answer, and drop the bytes that own its reservation.
            .writev(true)
            .max_buf_size(BUFFER_BYTES_MAX)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        let silent = async {
            sleep_until(first_request_by).await;
            if has_request.load(Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        // Each connection has its own token, since all would contend for the lock of a shared one.
        let draining = self.draining.child_token();
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            () = silent => {}
            () = draining.cancelled() => {
                connection.as_mut().graceful_shutdown();
                drop(connection.await);
            }
        }
    }
}

impl http_body::Body for Sending {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.activity.set_idle();
    }
}
