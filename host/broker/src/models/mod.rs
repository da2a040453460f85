//! The model proxy. A request books the most that it could use, and settles to what it did.

mod bound;
mod relay;

use std::sync::Arc;

use lockgate_api::{Connection, Error, ModelPrices, Result, new_id};
use lockgate_gate::{Binding, ReservationKey, ToolName};
use lockgate_judge::ModelApi;
use lockgate_runtime::{
    Clock, Core,
    decide::connection_keys,
    identity::Caller,
    objects::Objects,
    runs::{LiveRun, Runs, budget},
    tasks::{Tasks, spawn_blocking},
};
use lockgate_store::Need;
use reqwest::{Method, header::HeaderMap};
use tokio::sync::oneshot;

use self::{bound::ModelRequest, relay::Exchange};
use crate::{
    connections::{Connections, require_live},
    http::{self, Relayed},
    limits::BrokerLimits,
};

/// Past the time limit of its request, for a booking to be settled.
const GRACE_MS: u64 = 60_000;

/// Relays a run's requests to a model, within its budget.
pub struct ModelProxy {
    clock: Clock,
    tasks: Tasks,
    objects: Arc<Objects>,
    connections: Arc<Connections>,
    runs: Arc<Runs>,
    broker_limits: BrokerLimits,
}

impl ModelProxy {
    pub fn new(
        core: &Core,
        connections: &Arc<Connections>,
        broker_limits: BrokerLimits,
    ) -> Arc<Self> {
        Arc::new(Self {
            clock: core.config.clock.clone(),
            tasks: core.tasks.clone(),
            objects: Arc::clone(&core.objects),
            connections: Arc::clone(connections),
            runs: Arc::clone(&core.runs),
            broker_limits,
        })
    }

    /// Relays one request for the run whose token the caller holds. Once it is sent it is read to
    /// its end and charged, whether or not the answer is.
    pub async fn relay_model(
        self: &Arc<Self>,
        caller: &Caller,
        api: ModelApi,
        headers: &HeaderMap,
        body: Vec<u8>,
    ) -> Result<Relayed> {
        let Some(id) = caller.own_run() else {
            return Err(Error::Forbidden("the API key must be a run's token".into()));
        };
        let run = self.runs.find(id).await?.ok_or(Error::NotFound("run"))?;
        let betas = headers
            .get_all("anthropic-beta")
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        let betas = betas.collect::<Vec<_>>().join(",").to_ascii_lowercase();
        let request = spawn_blocking(move || ModelRequest::read(api, &betas, &body)).await??;
        let headers = http::only(headers, &["anthropic-version", "anthropic-beta"]);
        let (this, caller, (head, answer)) = (Arc::clone(self), caller.clone(), oneshot::channel());
        let relaying = self.tasks.spawn(async move {
            match this.book_model_call(run, request, headers).await {
                Ok((exchange, request)) => exchange.relay(request, head).await,
                Err(error) => drop(head.send(Err(error))),
            }
            // It holds this request's place among those in flight.
            drop(caller);
        });
        // It goes on by itself, for as long as the answer streams.
        drop(relaying);
        answer.await.map_err(|_| Error::Unavailable("the request was abandoned".into()))?
    }

    async fn book_model_call(
        self: &Arc<Self>,
        run: Arc<LiveRun>,
        mut request: ModelRequest,
        headers: HeaderMap,
    ) -> Result<(Exchange, reqwest::RequestBuilder)> {
        let binding = self.binding_for_model(&run, &request).await?;
        let credential =
            self.connections.credential(&run.tenant, &binding.connection, Some(&binding)).await?;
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
        let outgoing = self
            .connections
            .request_to(&credential, Method::POST, request.api.path())?
            .headers(headers);
        let outgoing = outgoing.header("content-type", "application/json");

        let key: ReservationKey = format!("model:{}", hex::encode(new_id(self.clock.now_ms())))
            .parse()
            .map_err(Error::damaged)?;
        let needs =
            connection_keys(&run.tenant, Some(&binding)).into_iter().map(Need::Object).collect();
        let (live, booking) = (Arc::clone(&run), key.clone());
        let timeout_ms = u64::from(self.broker_limits.stream_seconds) * 1000 + GRACE_MS;
        self.runs
            .change(&run, needs, move |tx, now_ms| {
                require_live(tx, &live.tenant, &binding)?;
                budget::book(tx, &live.frozen, booking, booked, now_ms + timeout_ms, now_ms)
            })
            .await??;
        let exchange =
            Exchange::new(Arc::clone(self), run, credential, &request, priced, key, bound);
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
            let connection =
                self.objects.object::<Connection>(&run.tenant, &binding.connection).await?;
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
