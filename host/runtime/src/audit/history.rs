//! Past calls with their evidence, for an auditor or a backtest.

use std::{
    collections::{HashMap, btree_map::Entry},
    sync::Arc,
};

use lockgate_api::{
    Error, Evidence, RecordedCall, RecordedPage, RecordedQuery, RecordedRun, Result,
};
use lockgate_gate::{CallId, FrozenRun, Name, RunId};
use lockgate_store::{HeldRun, Store};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    calls::{EvidenceStore, evidence_context},
    identity::{Action, Caller},
    runs::Runs,
    secrets::Keys,
};

const RUNS_IN_A_PAGE: u64 = 200;
const PAGE_BYTES: usize = 2 << 20;
const EVENTS_AT_ONCE: u64 = 512;
/// Few, since each can hold megabytes.
const CALLS_AT_ONCE: usize = 32;
/// What a call counts for in a page, apart from its evidence.
const CALL_BYTES: usize = 128;

/// Gives auditors the evidence of past calls.
pub struct CallHistory {
    store: Arc<Store>,
    keys: Arc<Keys>,
    evidence: Arc<EvidenceStore>,
    runs: Arc<Runs>,
}

#[derive(Deserialize)]
struct EventHeader<'a> {
    r#type: &'a str,
    at_ms: u64,
    tool_call_id: Option<CallId>,
}

impl CallHistory {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        evidence: &Arc<EvidenceStore>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            evidence: Arc::clone(evidence),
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
            // Not through the cache, which is for the runs that are making calls.
            let (record, _) = store
                .run(&held.id)
                .await?
                .ok_or_else(|| Error::damaged("a bundle's run is missing"))?;
            let run: FrozenRun = serde_json::from_str(&record.frozen).map_err(Error::damaged)?;
            if let Entry::Vacant(slot) = page.tool_sets.entry(run.tools_digest) {
                let tools: Box<RawValue> =
                    serde_json::from_slice(&store.blob(tenant, run.tools_digest).await?)
                        .map_err(Error::damaged)?;
                bytes += tools.get().len();
                slot.insert(tools);
            }
            let (calls, left_at) = self
                .calls_after(&held, if held.number == from { seq } else { 0 }, since_ms, &mut bytes)
                .await?;
            page.runs.push(RecordedRun { run, calls });
            page.next =
                Some(left_at.map_or(format!("{}.0", held.number + 1), |seq| {
                    format!("{}.{seq}", held.number)
                }));
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }

    /// Also the `seq` that it stopped at, if the page filled up.
    async fn calls_after(
        &self,
        run: &HeldRun,
        mut seq: u64,
        since_ms: u64,
        bytes: &mut usize,
    ) -> Result<(Vec<RecordedCall>, Option<u64>)> {
        let (store, mut calls) = (&self.store, Vec::new());
        loop {
            let events = store.events(&run.id, seq, EVENTS_AT_ONCE).await?;
            let mut wanted = Vec::new();
            for event in &events {
                let EventHeader { r#type, at_ms, tool_call_id } =
                    serde_json::from_str(&event.body).map_err(Error::damaged)?;
                let requested =
                    tool_call_id.filter(|_| r#type == "tool.requested" && at_ms >= since_ms);
                wanted.extend(requested.map(|call| (event.seq, call)));
            }
            for chunk in wanted.chunks(CALLS_AT_ONCE) {
                let ids: Vec<_> = chunk.iter().map(|(_, id)| id.clone()).collect();
                let mut sealed: HashMap<_, _> =
                    store.sealed_evidence_of(run.number, &ids).await?.into_iter().collect();
                for (seq, id) in chunk {
                    let plain = sealed
                        .remove(id)
                        .map(|sealed| self.keys.unseal(&evidence_context(&run.id, id), &sealed))
                        .transpose()?;
                    *bytes += CALL_BYTES + plain.as_ref().map_or(0, Vec::len);
                    let evidence = plain
                        .map(|plain| serde_json::from_slice(&plain))
                        .transpose()
                        .map_err(Error::damaged)?;
                    calls.push(RecordedCall { tool_call_id: id.clone(), evidence });
                    if *bytes >= PAGE_BYTES {
                        return Ok((calls, Some(*seq)));
                    }
                }
            }
            match events.last().filter(|_| events.len() as u64 == EVENTS_AT_ONCE) {
                Some(last) => seq = last.seq,
                None => return Ok((calls, None)),
            }
        }
    }
}
