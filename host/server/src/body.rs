//! Reads a request's body, within bounds on its size, its time, and the memory of all bodies together.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::{
    body::{Body, BodyDataStream, HttpBody},
    extract::Request,
};
use futures_util::{FutureExt, StreamExt};
use lockgate_api::Error;
use lockgate_engine::Package;
use lockgate_gate::Limits;
use lockgate_runtime::{
    Core,
    identity::{Caller, Load, Upload},
};
use tokio::time;

use crate::{
    problem::Problem,
    streamed_body::{self, StreamedBody},
};

/// The size limit for a body without arguments or tools, and for the other fields of one with
/// arguments. Up to this size a body needs no reservation, since the limit on requests bounds their
/// total.
pub const SMALL_BODY_BYTES: usize = 64 << 10;
/// How much of a refused body is read and dropped. A client that is still sending would otherwise
/// see a reset instead of the refusal.
const DISCARDED_BYTES_MAX: usize = 64 << 20;

const TOOLS_BODY_BYTES: usize = 32 << 20;

pub const BESIDE_TOOLS_BYTES: usize = 1 << 20;

/// Reads bodies within the server's limits.
pub struct BodyReader {
    load: Arc<Load>,
    limits: Limits,
}

struct PartialBody {
    chunks: BodyDataStream,
    bytes: Vec<u8>,
    timeout: Duration,
}

impl BodyReader {
    pub fn new(core: &Core) -> Arc<Self> {
        Arc::new(Self { load: Arc::clone(&core.load), limits: core.config.limits })
    }

    /// Reads a small body, which even an unauthenticated client may send.
    pub async fn read_small(&self, body: Body) -> Result<Vec<u8>, Problem> {
        let mut partial = self.start(body);
        if partial.ends_within(SMALL_BODY_BYTES).await? {
            return Ok(partial.bytes);
        }
        Err(partial.refuse(too_large(SMALL_BODY_BYTES)).await)
    }

    /// Reads a large body only once the caller has room for it. `slack` is allowed beyond the limit
    /// that a refusal names.
    pub async fn read_large(
        &self,
        caller: &Caller,
        body: Body,
        limit: usize,
        slack: usize,
    ) -> Result<Vec<u8>, Problem> {
        let bytes_max = limit.saturating_add(slack);
        let declared = body.size_hint().exact().map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
        let mut partial = self.start(body);
        let expected = declared.unwrap_or(bytes_max);
        if expected > bytes_max {
            return Err(partial.refuse(too_large(limit)).await);
        }
        let small = SMALL_BODY_BYTES.min(bytes_max);
        if declared.is_none_or(|bytes| bytes <= small) && partial.ends_within(small).await? {
            return Ok(partial.bytes);
        }
        if let Err(refusal) = Box::pin(self.load.reserve_body(caller, expected)).await {
            return Err(partial.refuse(refusal).await);
        }
        partial.bytes.reserve_exact(declared.unwrap_or(0));
        if !partial.ends_within(bytes_max).await? {
            drop(caller.take_body_reservation());
            return Err(partial.refuse(too_large(limit)).await);
        }
        caller.shrink_body_reservation(partial.bytes.len());
        Ok(partial.bytes)
    }

    pub async fn read_upload(
        &self,
        caller: &Caller,
        kind: Upload,
        request: Request,
    ) -> Result<Vec<u8>, Problem> {
        caller.may_upload(kind)?;
        let limit = match kind {
            Upload::Bundle => Package::bytes_max(&self.limits.guest),
            Upload::Connection | Upload::Definitions => BESIDE_TOOLS_BYTES,
            _ => TOOLS_BODY_BYTES,
        };
        self.read_large(caller, request.into_body(), limit, 0).await
    }

    /// Reads a body that holds a call's arguments.
    pub async fn read_call(&self, caller: &Caller, body: Body) -> Result<Vec<u8>, Problem> {
        self.read_large(caller, body, self.limits.argument_bytes, SMALL_BODY_BYTES).await
    }

    /// Has `read` take the body as it arrives. It must stop by itself once it is past `bytes_max`.
    pub async fn stream<T, F: Future<Output = Result<T, Error>>>(
        &self,
        body: Body,
        bytes_max: u64,
        read: impl FnOnce(StreamedBody) -> F,
    ) -> Result<T, Problem> {
        if body.size_hint().lower() > bytes_max {
            return Err(self.refuse(body, too_large(bytes_max as usize)).await);
        }
        let (streamed, feed) = streamed_body::stream(body, bytes_max, self.timeout());
        Ok(tokio::join!(read(streamed), feed).0?)
    }

    /// Refuses a request whose client may still be sending its body.
    pub async fn refuse(&self, body: Body, refusal: Error) -> Problem {
        self.start(body).refuse(refusal).await
    }

    /// Reads a body that holds a call's arguments and its result, which escapes may make twice as long.
    pub async fn read_result(&self, caller: &Caller, body: Body) -> Result<Vec<u8>, Problem> {
        let limit = self.limits.argument_bytes.saturating_mul(3);
        self.read_large(caller, body, limit, SMALL_BODY_BYTES).await
    }

    fn start(&self, body: Body) -> PartialBody {
        PartialBody { chunks: body.into_data_stream(), bytes: Vec::new(), timeout: self.timeout() }
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.load.load_limits().body_seconds.max(1).into())
    }
}

impl PartialBody {
    /// Reads to the end, or stops just past `bytes_max`.
    async fn ends_within(&mut self, bytes_max: usize) -> Result<bool, Problem> {
        let timeout = self.timeout;
        let mut read = pin!(async {
            while self.bytes.len() <= bytes_max {
                if self.chunks.is_end_stream() {
                    return Ok(true);
                }
                let Some(chunk) = self.chunks.next().await else { return Ok(true) };
                self.bytes.extend_from_slice(&chunk.map_err(|error| {
                    Problem::invalid(format!("the body did not arrive whole: {error}"))
                })?);
            }
            Ok(false)
        });
        // Most bodies have come with their headers, and need no timer.
        if let Some(ended) = read.as_mut().now_or_never() {
            return ended;
        }
        let late = |_| Problem::invalid("the body took too long to arrive");
        time::timeout(timeout, read).await.map_err(late)?
    }

    async fn refuse(self, refusal: Error) -> Problem {
        let Self { mut chunks, bytes, timeout } = self;
        drop(bytes);
        let discard = async {
            let mut discarded = 0;
            while discarded <= DISCARDED_BYTES_MAX
                && let Some(Ok(chunk)) = chunks.next().await
            {
                discarded += chunk.len();
            }
        };
        let _ = time::timeout(timeout, discard).await;
        refusal.into()
    }
}

fn too_large(limit: usize) -> Error {
    Error::TooLarge(format!("the body is past the size limit of {limit} bytes").into())
}
