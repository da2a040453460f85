//! Lets an MCP client's `notifications/cancelled` reach the request that it is about. Some clients
//! keep that request open, and its result would then count as collected.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use lockgate_gate::RunId;
use rmcp::model::RequestId;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

type InFlight = HashMap<(RunId, RequestId), Weak<CancellationToken>>;

#[derive(Clone, Default)]
pub struct Cancellations(Arc<Mutex<InFlight>>);

#[derive(Deserialize)]
struct Message {
    id: Option<RequestId>,
    method: String,
    params: Option<Params>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    request_id: Option<RequestId>,
}

impl Cancellations {
    /// Registers a tool call. A later cancellation cancels the returned token, for as long as the caller
    /// holds it.
    pub fn register(&self, run: &RunId, id: RequestId) -> Arc<CancellationToken> {
        let (token, mut in_flight) = (Arc::new(CancellationToken::new()), self.in_flight());
        if in_flight.len() == in_flight.capacity() {
            in_flight.retain(|_, token| token.strong_count() > 0);
        }
        in_flight.insert((run.clone(), id), Arc::downgrade(&token));
        token
    }

    /// Registers the message if it is a tool call, and acts on it if it is a cancellation.
    pub fn note(&self, run: &RunId, message: &str) -> Arc<CancellationToken> {
        let Ok(Message { id, method, params }) = serde_json::from_str(message) else {
            return Arc::default();
        };
        match (method.as_str(), id, params.and_then(|params| params.request_id)) {
            ("tools/call", Some(id), _) => return self.register(run, id),
            ("notifications/cancelled", _, Some(id)) => {
                let call = self.in_flight().remove(&(run.clone(), id));
                call.and_then(|token| token.upgrade()).inspect(|token| token.cancel());
            }
            _ => {}
        }
        Arc::default()
    }

    fn in_flight(&self) -> MutexGuard<'_, InFlight> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
