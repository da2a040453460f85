//! Lets an MCP client's `notifications/cancelled` reach the request that it is about. Some clients
//! keep that request open, and its result would then count as collected.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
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
    /// Registers a tool call, or acts on a cancellation. A later cancellation cancels the returned
    /// token, for as long as the caller holds it.
    pub fn note(&self, run: &RunId, message: &str) -> Arc<CancellationToken> {
        let token = Arc::new(CancellationToken::new());
        let Ok(Message { id, method, params }) = serde_json::from_str(message) else {
            return token;
        };
        let mut in_flight = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match (method.as_str(), id, params.and_then(|params| params.request_id)) {
            ("tools/call", Some(id), _) => {
                if in_flight.len() == in_flight.capacity() {
                    in_flight.retain(|_, token| token.strong_count() > 0);
                }
                in_flight.insert((run.clone(), id), Arc::downgrade(&token));
            }
            ("notifications/cancelled", _, Some(id)) => {
                in_flight
                    .remove(&(run.clone(), id))
                    .and_then(|token| token.upgrade())
                    .inspect(|token| token.cancel());
            }
            _ => {}
        }
        token
    }
}
