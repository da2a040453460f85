//! Counts a large answer against its caller's limits until the connection has sent it.

use std::sync::{Arc, OnceLock};

use axum::{
    body::{Body, Bytes, HttpBody, to_bytes},
    extract::{Request, State},
    http::request::Parts,
    middleware::Next,
    response::Response,
};
use futures_util::TryStreamExt;
use lockgate_api::Error;
use lockgate_runtime::identity::{AnswerLimits, AnswerReservation, Caller};

use crate::{App, body::SMALL_BODY_BYTES, problem::Problem};

/// Among a response's extensions, it says that the request changed nothing, whatever its method.
#[derive(Clone, Copy)]
pub struct ReadOnly;

/// Filled in once the request is admitted.
#[derive(Clone, Default)]
struct Recipient(Arc<OnceLock<AnswerLimits>>);

/// hyper holds an answer's bytes long after it has dropped the body, so the bytes own the reservation.
struct Reserved {
    bytes: Bytes,
    _reservation: AnswerReservation,
}

pub fn charge_answer_to(caller: &Caller, parts: &Parts) {
    if let (Some(recipient), Some(limits)) =
        (parts.extensions.get::<Recipient>(), caller.answer_limits())
    {
        recipient.0.get_or_init(|| limits);
    }
}

/// Only a read is refused for lack of room, since a 429 tells a client that nothing was done.
pub async fn limit_answers(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (recipient, is_safe) = (Recipient::default(), request.method().is_safe());
    request.extensions_mut().insert(recipient.clone());
    let response = next.run(request).await;
    let length = response.body().size_hint().exact();
    let is_small = length.is_some_and(|bytes| bytes <= SMALL_BODY_BYTES as u64);
    let Some(limits) = recipient.0.get().filter(|_| !is_small).cloned() else {
        return Ok(response);
    };
    if length.is_none() {
        return Ok(response.map(|body| count_chunks(body, limits)));
    }
    let (parts, body) = response.into_parts();
    let bytes = to_bytes(body, usize::MAX).await;
    let bytes = bytes.map_err(|error| Error::Unavailable(error.to_string().into()))?;
    let reservation = if is_safe || parts.extensions.get::<ReadOnly>().is_some() {
        app.runtime.core.load.try_reserve_answer(&limits, bytes.len())?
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
