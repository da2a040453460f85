//! Past calls with their evidence, for an auditor or a backtest.

use std::{
    collections::{HashMap, btree_map::Entry},
    sync::Arc,
};

use lockgate_api::{
    Error, Evidence, RecordedCall, RecordedEvent, RecordedEventKind, RecordedPage, RecordedQuery,
    RecordedRun, Result,
};
use lockgate_gate::{CallId, FrozenRun, Name, RunId};
use lockgate_store::{HeldRun, Store};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    calls::{EvidenceStore, evidence_context},
    identity::{Action, Caller},
    runs::{Messages, Runs},
    secrets::Keys,
};

const RUNS_IN_A_PAGE: u64 = 200;
const PAGE_BYTES: usize = 2 << 20;
const EVENTS_AT_ONCE: u64 = 512;
/// This is small, since each call's evidence can hold megabytes.
const CALLS_AT_ONCE: usize = 32;
/// What a call counts for in a page, apart from its evidence.
const CALL_BYTES: usize = 128;

/// Gives auditors the evidence of past calls.
pub struct RecordedCalls {
    store: Arc<Store>,
    keys: Arc<Keys>,
    evidence: Arc<EvidenceStore>,
    messages: Arc<Messages>,
    runs: Arc<Runs>,
}

#[derive(Deserialize)]
struct EventHeader<'a> {
    r#type: &'a str,
    at_ms: u64,
    tool_call_id: Option<CallId>,
    decision: Option<&'a str>,
}

impl RecordedCalls {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        evidence: &Arc<EvidenceStore>,
        messages: &Arc<Messages>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            evidence: Arc::clone(evidence),
            messages: Arc::clone(messages),
            runs: Arc::clone(runs),
        })
    }

    pub async fn evidence(&self, caller: &Caller, run: &RunId, call: &CallId) -> Result<Evidence> {
        self.runs.run_for(caller, Action::Audit, run).await?;
        self.evidence.stored_evidence(run, call).await?.ok_or(Error::NotFound("evidence"))
    }

    pub async fn recorded_calls(
        &self,
        caller: &Caller,
        name: &Name,
        query: RecordedQuery,
    ) -> Result<RecordedPage> {
        caller.may(Action::Audit)?;
        let (store, tenant) = (&self.store, &caller.tenant);
        if store.bundles_named(tenant, name, 1).await?.is_empty() {
            return Err(Error::NotFound("bundle"));
        }
        let cursor = |text: &str| {
            text.split_once('.').and_then(|(run, seq)| run.parse().ok().zip(seq.parse().ok()))
        };
        let (from, seq): (u64, u64) = query
            .after
            .as_deref()
            .map_or(Some((0, 0)), cursor)
            .ok_or_else(|| Error::invalid("after", "expected the `next` of a page"))?;
        let (mut page, mut bytes) = (RecordedPage::default(), 0);
        let since_ms = query.from_ms.unwrap_or(0);
        for held in store.runs_holding(tenant, name, from, since_ms, RUNS_IN_A_PAGE).await? {
            // This bypasses the cache, which is for the runs that are making calls.
            let (record, _) = store
                .run(&held.id)
                .await?
                .ok_or_else(|| Error::damaged("a bundle's run is missing"))?;
            let run: FrozenRun = serde_json::from_str(&record.frozen).map_err(Error::damaged)?;
            if let Entry::Vacant(entry) = page.tool_sets.entry(run.tools_digest) {
                let tools: Box<RawValue> =
                    serde_json::from_slice(&store.blob(tenant, run.tools_digest).await?)
                        .map_err(Error::damaged)?;
                bytes += tools.get().len();
                entry.insert(tools);
            }
            let keeps_history = !store.history(&held.id, 0, 1).await?.is_empty();
            let mut run = RecordedRun { run, calls: Vec::new(), events: Vec::new(), keeps_history };
            let after = if held.number == from { seq } else { 0 };
            let stopped_at = self.fill(&mut run, &held, after, &query, &mut bytes).await?;
            page.runs.push(run);
            page.next =
                Some(stopped_at.map_or(format!("{}.0", held.number + 1), |seq| {
                    format!("{}.{seq}", held.number)
                }));
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// Adds what the run did after `seq`. If the page fills up, it returns the `seq` that it stopped at.
    async fn fill(
        &self,
        recorded: &mut RecordedRun,
        run: &HeldRun,
        mut seq: u64,
        query: &RecordedQuery,
        bytes: &mut usize,
    ) -> Result<Option<u64>> {
        loop {
            let events = self.store.events(&run.id, seq, EVENTS_AT_ONCE).await?;
            let mut wanted = Vec::new();
            for event in &events {
                let header: EventHeader =
                    serde_json::from_str(&event.body).map_err(Error::damaged)?;
                let is_earlier = header.at_ms < query.from_ms.unwrap_or(0);
                let kind = match (header.r#type, header.decision) {
                    _ if is_earlier && !query.with_history => continue,
                    ("tool.requested", _) => None,
                    ("intent.posted", _) if query.with_history => Some(RecordedEventKind::Intent),
                    ("approval.decided", Some("approve")) => Some(RecordedEventKind::Approved),
                    ("tool.screened", _) => Some(RecordedEventKind::Screened),
                    ("counters.given_back", _) => Some(RecordedEventKind::GivenBack),
                    _ => continue,
                };
                wanted.push((event.seq, kind, header.tool_call_id, is_earlier));
            }
            for chunk in wanted.chunks(CALLS_AT_ONCE) {
                let calls = chunk.iter().filter(|(_, kind, ..)| kind.is_none());
                let ids: Vec<_> = calls.filter_map(|(_, _, id, _)| id.clone()).collect();
                let mut sealed: HashMap<_, _> =
                    self.store.sealed_evidence_of(run.number, &ids).await?.into_iter().collect();
                for (seq, kind, id, is_earlier) in chunk.iter().cloned() {
                    if let Some(kind) = kind {
                        let is_intent = kind == RecordedEventKind::Intent;
                        let text =
                            if is_intent { self.intent_at(&run.id, seq).await? } else { None };
                        *bytes += text.as_ref().map_or(0, String::len);
                        let tool_call_id = id.filter(|_| !is_intent);
                        recorded.events.push(RecordedEvent { seq, kind, tool_call_id, text });
                    } else if let Some(tool_call_id) = id {
                        let evidence = self.unseal(&run.id, &tool_call_id, &mut sealed)?;
                        *bytes += evidence.as_ref().map_or(0, |evidence| evidence.get().len());
                        recorded.calls.push(RecordedCall {
                            tool_call_id,
                            seq,
                            is_earlier,
                            evidence,
                        });
                    }
                    *bytes += CALL_BYTES;
                    if *bytes >= PAGE_BYTES {
                        return Ok(Some(seq));
                    }
                }
            }
            match events.last().filter(|_| events.len() as u64 == EVENTS_AT_ONCE) {
                Some(last) => seq = last.seq,
                None => return Ok(None),
            }
        }
    }

    fn unseal(
        &self,
        run: &RunId,
        call: &CallId,
        sealed: &mut HashMap<CallId, Vec<u8>>,
    ) -> Result<Option<Box<RawValue>>> {
        let Some(sealed) = sealed.remove(call) else { return Ok(None) };
        let plain = self.keys.unseal(&evidence_context(run, call), &sealed)?;
        serde_json::from_slice(&plain).map(Some).map_err(Error::damaged)
    }

    async fn intent_at(&self, run: &RunId, seq: u64) -> Result<Option<String>> {
        let Some(record) = self.store.message(run, seq).await? else { return Ok(None) };
        Ok(self.messages.text_of(run, &record).await?.map(|(text, _)| text))
    }
}
