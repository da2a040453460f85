//! Sends a booked request, passes its answer on, and settles.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use lockgate_api::{Error, ModelPrices, Result};
use lockgate_gate::{Digest, ReservationKey, ToolName, Usage};
use lockgate_judge::{Meter, ModelApi, Partial, charge, most_charge};
use lockgate_ledger::{BudgetChange, ModelCall, Redacted, ReservationStatus, Salt};
use lockgate_mcp::Fault;
use lockgate_runtime::runs::{LiveRun, budget};
use lockgate_store::Need;
use reqwest::{
    RequestBuilder, Response, StatusCode,
    header::{HeaderMap, HeaderValue},
};
use serde_json::Value;
use sha2::{Digest as _, Sha256};
use sse_stream::{Sse, SseStream};
use tokio::sync::{mpsc, oneshot};

use super::{
    ModelProxy,
    bound::{Bound, ModelRequest},
};
use crate::{
    connections::Credential,
    http::{self, Relayed, read_body, upstream_failed},
};

const ANSWER_BYTES_MAX: usize = 128 << 20;
const EVENTS_AHEAD: usize = 64;
/// A client that reads nothing for this long is taken to have gone.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);
const PASSED_HEADERS: [&str; 6] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "request-id",
    "x-request-id",
    "x-should-retry",
];

pub struct Exchange {
    proxy: Arc<ModelProxy>,
    run: Arc<LiveRun>,
    credential: Credential,
    api: ModelApi,
    hides_usage: bool,
    priced: Option<(ToolName, ModelPrices)>,
    key: ReservationKey,
    bound: Bound,
    sent_at: Instant,
    /// How long the model can have reasoned unseen, once that is over.
    reasoning_time: Option<std::time::Duration>,
    salt: [u8; 32],
    request_digest: Digest,
    status: Option<StatusCode>,
    meter: Meter,
    /// Of all that is passed on.
    answer: Sha256,
}

/// The client, until it has gone.
struct Downstream(Option<mpsc::Sender<io::Result<Bytes>>>);

impl Exchange {
    pub(super) fn new(
        proxy: Arc<ModelProxy>,
        run: Arc<LiveRun>,
        credential: Credential,
        request: &ModelRequest,
        priced: Option<(ToolName, ModelPrices)>,
        key: ReservationKey,
        bound: Bound,
    ) -> Self {
        let salt = rand::random();
        Self {
            proxy,
            run,
            credential,
            api: request.api,
            hides_usage: request.hides_usage,
            priced,
            key,
            bound,
            sent_at: Instant::now(),
            reasoning_time: None,
            salt,
            request_digest: Salt::from_random(salt).digest(&request.body),
            status: None,
            meter: Meter::default(),
            answer: Sha256::new_with_prefix(salt),
        }
    }

    pub async fn relay(mut self, request: RequestBuilder, head: oneshot::Sender<Result<Relayed>>) {
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => return drop(head.send(Err(self.fail(Fault::from(&error)).await))),
        };
        let (status, headers) = (response.status(), self.passed_headers(response.headers()));
        self.status = Some(status);
        // To the client, a 401 would be about its own key.
        if status.is_redirection() || status == StatusCode::UNAUTHORIZED {
            return drop(
                head.send(Err(self.fail(Fault::of_status(status.as_u16()).unsent()).await)),
            );
        }
        if !(status.is_success() && http::has_type(&headers, "text/event-stream")) {
            let body = self.read_whole(response).await.map(|body| stream::iter([Ok(body)]).boxed());
            return drop(head.send(body.map(|body| Relayed { status, headers, body })));
        }
        let (sender, mut events) = mpsc::channel(EVENTS_AHEAD);
        let body = stream::poll_fn(move |context| events.poll_recv(context)).boxed();
        drop(head.send(Ok(Relayed { status, headers, body })));
        self.pass_events(response, Downstream(Some(sender))).await;
    }

    async fn read_whole(mut self, response: Response) -> Result<Bytes> {
        let status = response.status();
        let body = match read_body(response, ANSWER_BYTES_MAX).await {
            Ok(body) => self.credential.scrubber.json_or_text(&String::from_utf8_lossy(&body)),
            Err(fault) => return Err(self.fail(fault).await),
        };
        self.meter = Meter::of_answer(&serde_json::from_str(&body).unwrap_or_default());
        self.answer.update(&body);
        // A gateway that gives up may leave the model running.
        let is_refused = !status.is_success() && !matches!(status.as_u16(), 502 | 504 | 524);
        self.settle(is_refused).await.map(|()| body.into())
    }

    /// The last event waits for the settlement, so that the client's next request finds it.
    async fn pass_events(mut self, response: Response, mut downstream: Downstream) {
        let mut bytes = 0;
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| Fault::from(&error))?;
            bytes += chunk.len();
            (bytes <= ANSWER_BYTES_MAX)
                .then_some(chunk)
                .ok_or_else(|| Fault::new("past the size limit"))
        });
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(chunks));
        let last = loop {
            let event = match events.next().await {
                Some(Ok(event)) => event,
                None => break Ok(Bytes::new()),
                Some(Err(_)) => break Err(io::Error::other("the provider's stream broke")),
            };
            let data = event.data.as_deref().unwrap_or_default();
            let message: Value = serde_json::from_str(data).unwrap_or_default();
            self.meter.read_event(&message);
            if self.meter.has_begun_answer() && self.bound.is_for_one_answer() {
                self.reasoning_time.get_or_insert(self.sent_at.elapsed());
            }
            let is_error = message["type"] == "error" || !message["error"].is_null();
            let is_only_usage = message["usage"].is_object() && message["choices"][0].is_null();
            if self.hides_usage && is_only_usage && !is_error {
                continue;
            }
            let text = self.encode(&event);
            if data == "[DONE]" || message["type"] == "message_stop" {
                self.meter.finish(self.api);
                break Ok(text);
            }
            // A client retries as soon as it has the error, and the booking must not be in its way.
            if is_error && self.api == ModelApi::AnthropicMessages {
                break Ok(text);
            }
            downstream.send(Ok(text)).await;
        };
        let is_refused = self.meter.is_refusal(self.api);
        let settled = self.settle(is_refused).await.map_err(io::Error::other);
        downstream.send(settled.and(last)).await;
    }

    fn encode(&mut self, event: &Sse) -> Bytes {
        let scrubber = &self.credential.scrubber;
        let mut text = event
            .event
            .as_ref()
            .map_or(String::new(), |name| format!("event: {}\n", scrubber.text(name)));
        for line in event.data.iter().flat_map(|data| {
            scrubber.json_or_text(data).lines().map(String::from).collect::<Vec<_>>()
        }) {
            text += &format!("data: {line}\n");
        }
        text.push('\n');
        self.answer.update(&text);
        text.into()
    }

    fn passed_headers(&self, headers: &HeaderMap) -> HeaderMap {
        let mut passed = http::only(headers, &PASSED_HEADERS);
        for value in passed.values_mut() {
            let clean = self.credential.scrubber.text(&String::from_utf8_lossy(value.as_bytes()));
            *value = clean.parse().unwrap_or(HeaderValue::from_static(""));
        }
        // With it, whoever keeps the request and the answer can show that they are the ledger's.
        passed.extend(
            hex::encode(self.salt)
                .parse()
                .map(|salt| (reqwest::header::HeaderName::from_static("lockgate-salt"), salt)),
        );
        passed
    }

    async fn fail(self, fault: Fault) -> Error {
        let fault =
            self.proxy.connections.note_fault(&self.run.tenant, &self.credential, fault).await;
        let error = upstream_failed(&self.credential.connection.name, &fault);
        self.settle(fault.is_unsent).await.err().unwrap_or(error)
    }

    /// The most that can have been used, given what was seen of an answer with no full report.
    fn unreported_usage(&self) -> Usage {
        let prices = self.priced.as_ref().map(|(_, prices)| prices);
        let Some(Partial { input, seen_output, may_hide_output }) = self.meter.partial(self.api)
        else {
            return self.bound.usage(prices);
        };
        let unseen = match (self.meter.has_failed(), may_hide_output) {
            // The model may have gone on after the stream was lost.
            (false, _) => u64::MAX,
            (true, true) => {
                self.bound.output_within(self.reasoning_time.unwrap_or(self.sent_at.elapsed()))
            }
            (true, false) => 0,
        };
        let output = seen_output.saturating_add(unseen).min(self.bound.output);
        match input {
            Some(mut tokens) => {
                tokens.output = tokens.output.max(output);
                charge(tokens, prices)
            }
            None => most_charge(self.bound.input, output, prices),
        }
    }

    /// A request that was turned away costs nothing, unless it reports usage.
    async fn settle(self, is_refused: bool) -> Result<()> {
        let unreported = self.unreported_usage();
        let (reported, (model, prices)) = (self.meter.tokens(self.api), self.priced.unzip());
        let (change, charged) = match reported {
            Some(tokens) => (BudgetChange::Settled, charge(tokens, prices.as_ref())),
            None if is_refused => (BudgetChange::Released, Usage::default()),
            None => (BudgetChange::Settled, unreported),
        };
        let call = ModelCall {
            key: self.key.clone(),
            connection: self.credential.connection.name,
            model,
            request_digest: self.request_digest,
            response_digest: Digest::from_bytes(self.answer.finalize().into()),
            status: self.status.map(|status| status.as_u16()),
            reported,
            charged,
        };
        let needs = vec![Need::Reservation(self.key)];
        self.proxy
            .runs
            .change(&self.run, needs, move |tx, now_ms| {
                let booking =
                    tx.reservation(&call.key).cloned().ok_or(Error::NotFound("reservation"))?;
                if booking.status != ReservationStatus::Settled {
                    budget::charge(tx, booking, change, charged, now_ms)?;
                }
                tx.append(now_ms, Redacted::model_called(call));
                Ok(())
            })
            .await?
    }
}

impl Downstream {
    async fn send(&mut self, event: io::Result<Bytes>) {
        if let Some(sender) = &self.0
            && sender.send_timeout(event, CLIENT_TIMEOUT).await.is_err()
        {
            self.0 = None;
        }
    }
}
