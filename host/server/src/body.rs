//! Reads a request's body, within bounds on its size, its time, and the memory of all bodies together.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use futures_util::StreamExt;
use lockgate_api::Error;
use lockgate_runtime::identity::Caller;
use tokio::time::timeout;

use crate::{App, problem::Problem};

/// For a body that holds neither arguments nor tools, and for the rest of one that does.
/// Up to this size a body needs no reservation: the limit on requests bounds those.
pub const SMALL_BODY_BYTES: usize = 64 << 10;
/// How much of a refused body is read and dropped. A client that is still sending would otherwise
/// see a reset in place of the refusal.
const DISCARDED_BYTES_MAX: usize = 64 << 20;

struct Reader {
    chunks: BodyDataStream,
    bytes: Vec<u8>,
    time_limit: Duration,
}

/// For a body that anyone may send.
pub async fn read_small(app: &App, body: Body) -> Result<Vec<u8>, Problem> {
    let mut reader = Reader::new(app, body);
    if reader.ends_within(SMALL_BODY_BYTES).await? {
        return Ok(reader.bytes);
    }
    Err(reader.refuse(too_large(SMALL_BODY_BYTES)).await)
}

/// Reads a large body only once the caller has room for it. `slack` is allowed beyond the limit
/// that a refusal names.
pub async fn read_large(
    app: &App,
    caller: &Caller,
    body: Body,
    limit: usize,
    slack: usize,
) -> Result<Vec<u8>, Problem> {
    let bytes_max = limit.saturating_add(slack);
    let declared = body.size_hint().exact().map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
    let mut reader = Reader::new(app, body);
    let expected = declared.unwrap_or(bytes_max);
    if expected > bytes_max {
        return Err(reader.refuse(too_large(limit)).await);
    }
    let small = SMALL_BODY_BYTES.min(bytes_max);
    if declared.is_none_or(|bytes| bytes <= small) && reader.ends_within(small).await? {
        return Ok(reader.bytes);
    }
    if let Err(refusal) = Box::pin(app.runtime.core.load.reserve_body(caller, expected)).await {
        return Err(reader.refuse(refusal).await);
    }
    reader.bytes.reserve_exact(declared.unwrap_or(0));
    if !reader.ends_within(bytes_max).await? {
        drop(caller.take_body_reservation());
        return Err(reader.refuse(too_large(limit)).await);
    }
    caller.shrink_body_reservation(reader.bytes.len());
    Ok(reader.bytes)
}

fn too_large(limit: usize) -> Error {
    Error::TooLarge(format!("the body is past the size limit of {limit} bytes").into())
}

impl Reader {
    fn new(app: &App, body: Body) -> Self {
        let time_limit =
            Duration::from_secs(app.runtime.core.load.load_limits().body_seconds.max(1).into());
        Self { chunks: body.into_data_stream(), bytes: Vec::new(), time_limit }
    }

    /// Reads to the end, or stops just past `bytes_max`.
    async fn ends_within(&mut self, bytes_max: usize) -> Result<bool, Problem> {
        let time_limit = self.time_limit;
        let read = async {
            while self.bytes.len() <= bytes_max {
                let Some(chunk) = self.chunks.next().await else { return Ok(true) };
                self.bytes.extend_from_slice(&chunk.map_err(|error| {
                    Problem::invalid(format!("the body did not arrive whole: {error}"))
                })?);
            }
            Ok(false)
        };
        let late = |_| Problem::invalid("the body took too long to arrive");
        timeout(time_limit, read).await.map_err(late)?
    }

    async fn refuse(self, refusal: Error) -> Problem {
        let Self { mut chunks, bytes, time_limit } = self;
        drop(bytes);
        let discard = async {
            let mut discarded = 0;
            while discarded <= DISCARDED_BYTES_MAX
                && let Some(Ok(chunk)) = chunks.next().await
            {
                discarded += chunk.len();
            }
        };
        let _ = timeout(time_limit, discard).await;
        refusal.into()
    }
}
