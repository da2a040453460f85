//! Counts a large answer against its caller's limits until the connection has sent it.

use axum::{
    body::{Body, Bytes, HttpBody, to_bytes},
    response::{IntoResponse, Response},
};
use futures_util::TryStreamExt;
use lockgate_api::Error;
use lockgate_runtime::identity::{AnswerLimits, AnswerReservation, Load};

use crate::{body::SMALL_BODY_BYTES, problem::Problem};

/// A response extension that says that the request changed nothing, whatever its method.
#[derive(Clone, Copy)]
pub struct ReadOnly;

/// hyper holds an answer's bytes long after it has dropped the body, so the bytes own the reservation.
struct Reserved {
    bytes: Bytes,
    _reservation: AnswerReservation,
}

/// Counts the answer against its recipient's `limits`, unless it is small. `is_safe` is said of the
/// request's method.
pub async fn limit_answer(
    load: &Load,
    limits: Option<AnswerLimits>,
    is_safe: bool,
    response: Response,
) -> Response {
    match (limits, response.body().size_hint().exact()) {
        (Some(limits), None) => response.map(|body| count_chunks(body, limits)),
        (Some(limits), Some(bytes)) if bytes > SMALL_BODY_BYTES as u64 => {
            Box::pin(reserve(load, limits, is_safe, response)).await.into_response()
        }
        _ => response,
    }
}

/// Only a read is refused for lack of room, since a 429 tells a client that nothing was done.
async fn reserve(
    load: &Load,
    limits: AnswerLimits,
    is_safe: bool,
    response: Response,
) -> Result<Response, Problem> {
    let (parts, body) = response.into_parts();
    let bytes = to_bytes(body, usize::MAX).await;
    let bytes = bytes.map_err(|error| Error::Unavailable(error.to_string().into()))?;
    let reservation = if is_safe || parts.extensions.get::<ReadOnly>().is_some() {
        load.try_reserve_answer(&limits, bytes.len())?
    } else {
        limits.reserve(bytes.len())
    };
    Ok(Response::from_parts(parts, holding(bytes, reservation).into()))
}

fn count_chunks(body: Body, limits: AnswerLimits) -> Body {
    Body::from_stream(body.into_data_stream().map_ok(move |chunk| match chunk.len() {
        ..=SMALL_BODY_BYTES => chunk,
        length => holding(chunk, limits.reserve(length)),
    }))
}

fn holding(bytes: Bytes, reservation: AnswerReservation) -> Bytes {
    Bytes::from_owner(Reserved { bytes, _reservation: reservation })
}

impl AsRef<[u8]> for Reserved {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
