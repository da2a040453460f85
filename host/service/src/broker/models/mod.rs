//! The model proxy. A request books the most that it could use, and settles to what it did.

mod bound;
mod meter;
mod relay;
mod usage;

use std::sync::Arc;

use lockgate_gate::{Binding, ConnectionKind, ReservationKey, ToolName};
use lockgate_store::Needs;
pub(crate) use meter::Meter;
use reqwest::{Method, header::HeaderMap};
use tokio::sync::oneshot;
pub use usage::ModelPrices;
pub(crate) use usage::charge;

use self::{bound::ModelRequest, relay::Exchange};
use super::{Connection, Relayed, verify::require_live, watched_keys};
use crate::{
    Caller, Error, Lockgate, Result, access::Identity, budget, http, new_id, runs::LiveRun,
};

/// Past the time limit of its request, for a booking to be settled.
const GRACE_MS: u64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelApi {
    AnthropicMessages,
    OpenaiChatCompletions,
}

impl ModelApi {
    fn kind(self) -> ConnectionKind {
        match self {
            Self::AnthropicMessages => ConnectionKind::Anthropic,
            Self::OpenaiChatCompletions => ConnectionKind::Openai,
        }
    }

    /// Beneath the base URL that its SDK takes.
    pub(crate) fn path(self) -> &'static [&'static str] {
        match self {
            Self::AnthropicMessages => &["v1", "messages"],
            Self::OpenaiChatCompletions => &["chat", "completions"],
        }
    }
}

impl Lockgate {
    /// Relays one request for the run whose token the caller holds. Once it is sent it is read to
    /// its end and charged, whether or not the answer is.
    pub async fn relay_model(
        &self,
        caller: &Caller,
        api: ModelApi,
        headers: &HeaderMap,
        body: Vec<u8>,
    ) -> Result<Relayed> {
        let Identity::Agent(id) = &caller.identity else {
            return Err(Error::Forbidden("the API key must be a run's token".into()));
        };
        let run = self.live_run(id).await?.ok_or(Error::NotFound("run"))?;
        let betas = headers
            .get_all("anthropic-beta")
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        let betas = betas.collect::<Vec<_>>().join(",").to_ascii_lowercase();
        let request =
            tokio::task::spawn_blocking(move || ModelRequest::read(api, &betas, &body)).await??;
        let headers = http::only(headers, &["anthropic-version", "anthropic-beta"]);
        let (gate, caller, (head, answer)) = (self.clone(), caller.clone(), oneshot::channel());
        self.0.broker.tasks.spawn(async move {
            match gate.book_model_call(run, request, headers).await {
                Ok((exchange, request)) => exchange.relay(request, head).await,
                Err(error) => drop(head.send(Err(error))),
            }
            // It holds this request's place among those in flight.
            drop(caller);
        });
        answer.await.map_err(|_| Error::Unavailable("the request was abandoned".into()))?
    }

    async fn book_model_call(
        &self,
        run: Arc<LiveRun>,
        mut request: ModelRequest,
        headers: HeaderMap,
    ) -> Result<(Exchange, reqwest::RequestBuilder)> {
        let binding = self.binding_for_model(&run, &request).await?;
        let credential = self.credential(&run.tenant, &binding.connection, Some(&binding)).await?;
        let connection = &credential.connection.value;
        if connection.needs_max_tokens {
            request.add_max_tokens()?;
        }
        let priced = connection.models.get_key_value(request.model.as_str());
        let priced: Option<(ToolName, ModelPrices)> =
            priced.map(|(name, prices)| (name.clone(), *prices));
        // A cap can be raised but never added, so what was last seen says which apply.
        let bound = request.bound(
            priced.as_ref().map(|(_, prices)| prices),
            connection.provider_tools,
            &run.state().budget,
        )?;
        let booked = bound.usage(priced.as_ref().map(|(_, prices)| prices));
        let outgoing = credential.request(self, Method::POST, request.api.path())?.headers(headers);
        let outgoing = outgoing.header("content-type", "application/json");

        let key: ReservationKey = format!("model:{}", hex::encode(new_id(self.now_ms())))
            .parse()
            .map_err(Error::damaged)?;
        let needs =
            Needs { objects: watched_keys(&run.tenant, Some(&binding)), ..Needs::default() };
        let (live, booking) = (Arc::clone(&run), key.clone());
        let patience_ms = u64::from(self.0.config.broker.stream_seconds) * 1000 + GRACE_MS;
        self.change_run(&run, needs, move |tx, now_ms| {
            require_live(tx, &live.tenant, &binding)?;
            budget::book(tx, &live.frozen, booking, booked, now_ms + patience_ms, now_ms)
        })
        .await??;
        let exchange = Exchange::new(self.clone(), run, credential, &request, priced, key, bound);
        Ok((exchange, outgoing.body(request.body)))
    }

    /// Among several of one kind, the first that prices the model, or else the first.
    async fn binding_for_model(&self, run: &LiveRun, request: &ModelRequest) -> Result<Binding> {
        let bound: Vec<_> = run
            .frozen
            .bindings
            .iter()
            .filter(|binding| binding.kind == request.api.kind())
            .collect();
        for binding in bound.iter().filter(|_| bound.len() > 1) {
            let connection = self.object::<Connection>(&run.tenant, &binding.connection).await?;
            if connection
                .is_some_and(|connection| connection.models.contains_key(request.model.as_str()))
            {
                return Ok((*binding).clone());
            }
        }
        let unbound = || Error::Forbidden("this run has no connection for this model API".into());
        bound.first().map(|binding| (*binding).clone()).ok_or_else(unbound)
    }
}
