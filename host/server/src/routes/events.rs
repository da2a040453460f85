//! A run's events and the audit log, as pages or as a stream.

use std::{convert::Infallible, sync::Arc, task::Poll, time::Duration};

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{
        IntoResponse, Response,
        sse::{Event, Sse},
    },
};
use futures_util::{StreamExt, stream};
use lockgate_api::{Error, system_ms};
use lockgate_gate::RunId;
use lockgate_ledger::Entry;
use lockgate_runtime::{
    audit::AuditLog,
    runs::{EVENTS_IN_A_PAGE_MAX, EventFeed, Events},
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::Answer;
use crate::{
    App,
    extract::{Bearer, Path, Query},
    problem::Problem,
};

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Paging {
    /// Start after this `seq`.
    after: Option<u64>,
    /// The most events in a page: 1 to 1000, and 1000 by default.
    limit: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct AuditPaging {
    /// Start after this `seq`.
    after: Option<u64>,
    /// Instead, go back from this `seq`, newest first. `next` is then the next `before`.
    before: Option<u64>,
    /// The most events in a page: 1 to 1000, and 1000 by default.
    limit: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct EventPage {
    /// Each has `seq`, `at_ms` and `hash`. A run's also have `run_id`, `type` and their type's own fields.
    #[schema(value_type = Vec<Object>)]
    events: Vec<Box<RawValue>>,
    /// The `after` for the next page, or null if this one was not full.
    next: Option<u64>,
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_events)).routes(routes!(list_audit_log))
}

/// A page of a run's ledger, or with `Accept: text/event-stream` all of it as it grows.
#[utoipa::path(get, path = "/v1/runs/{id}/events", tag = "ledger",
    params(
        ("id" = String, Path),
        Paging,
        ("Last-Event-ID" = Option<u64>, Header, description = "For a stream: overrides `after`."),
    ),
    responses((status = OK, content((EventPage = "application/json"), (String = "text/event-stream")))))]
async fn list_events(
    State(events): State<Arc<Events>>,
    Bearer(caller): Bearer,
    Path(id): Path<RunId>,
    Query(paging): Query<Paging>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let after = paging.after.unwrap_or(0);
    if wants_stream(&headers) {
        let after = last_event_id(&headers)?.unwrap_or(after);
        return Ok(stream(events.follow_events(&caller, &id, after).await?));
    }
    let limit = paging.limit()?;
    Ok(page(events.events(&caller, &id, after, limit).await?, limit)?.into_response())
}

/// A page of the tenant's administrative changes, each with `by`, `kind`, `name`, `old` and `new`.
#[utoipa::path(get, path = "/v1/audit/log", tag = "audit", params(AuditPaging), responses((status = OK, body = EventPage)))]
async fn list_audit_log(
    State(log): State<Arc<AuditLog>>,
    Bearer(caller): Bearer,
    Query(AuditPaging { after, before, limit }): Query<AuditPaging>,
) -> Answer<EventPage> {
    let limit = Paging { after, limit }.limit()?;
    let entries = match (after, before) {
        (None, Some(before)) => log.audit_log_before(&caller, before, limit).await?,
        (_, None) => log.audit_log(&caller, after.unwrap_or(0), limit).await?,
        _ => return Err(Problem::invalid("before: give it or `after`, and not both")),
    };
    page(entries, limit)
}

impl Paging {
    fn limit(&self) -> Result<u64, Problem> {
        match self.limit {
            Some(0) => {
                Err(Problem::invalid(format!("limit: expected 1 to {EVENTS_IN_A_PAGE_MAX}")))
            }
            limit => Ok(limit.unwrap_or(u64::MAX).min(EVENTS_IN_A_PAGE_MAX)),
        }
    }
}

fn page(entries: Vec<Entry>, limit: u64) -> Answer<EventPage> {
    let next = entries.last().filter(|_| entries.len() as u64 == limit).map(|last| last.seq);
    let events = entries
        .iter()
        .map(|entry| RawValue::from_string(entry.to_json()))
        .collect::<Result<_, _>>();
    let events =
        events.map_err(|_| Error::Unavailable("the store holds a damaged event".into()))?;
    Ok(Json(EventPage { events, next }))
}

fn wants_stream(headers: &HeaderMap) -> bool {
    let mut accepted =
        headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    accepted.any(|types| types.to_ascii_lowercase().contains("text/event-stream"))
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>, Problem> {
    let Some(value) = headers.get("last-event-id").filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let seq = value.to_str().ok().and_then(|text| text.parse().ok());
    seq.map(Some).ok_or_else(|| Problem::invalid("Last-Event-ID: expected an event's seq"))
}

/// On a store failure the stream ends, and the client resumes from its last id.
fn stream(feed: EventFeed) -> Response {
    let events = stream::unfold(feed, |mut feed| async move {
        let entry = feed
            .next()
            .await
            .inspect_err(|error| tracing::warn!("a stream ended: {error}"))
            .ok()??;
        let event = Event::default().id(entry.seq.to_string()).data(entry.to_json());
        Some((Ok::<_, Infallible>(event), feed))
    });
    // The comments fall on whole seconds, so that one wake of the server sends those of many streams.
    let first = Instant::now() + KEEP_ALIVE_INTERVAL - Duration::from_millis(system_ms() % 1000);
    let (mut events, mut ticks) = (events.boxed(), interval_at(first, KEEP_ALIVE_INTERVAL));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let kept_alive = stream::poll_fn(move |context| match events.poll_next_unpin(context) {
        Poll::Pending => ticks.poll_tick(context).map(|_| Some(Ok(Event::DEFAULT_KEEP_ALIVE))),
        ready => ready,
    });
    Sse::new(kept_alive).into_response()
}
