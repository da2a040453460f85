//! The calls that a name's bundles have judged, with their evidence, for a backtest.

use std::collections::{BTreeMap, HashMap, btree_map::Entry};

use lockgate_gate::{CallId, Digest, FrozenRun, Name};
use lockgate_store::HeldRun;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::{Caller, Error, Lockgate, Result, access::Action, evidence};

const RUNS_IN_A_PAGE: u64 = 200;
const PAGE_BYTES: usize = 2 << 20;
const EVENTS_AT_ONCE: u64 = 512;
/// Few, since each can hold megabytes.
const CALLS_AT_ONCE: usize = 32;
/// What a call counts for in a page, apart from its evidence.
const CALL_BYTES: usize = 128;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RecordedQuery {
    /// Only the calls made at this time or later, however old their runs are.
    pub from_ms: Option<u64>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RecordedPage {
    /// Oldest first. A run can go on in the next page.
    pub runs: Vec<RecordedRun>,
    /// These runs' tools, by digest.
    #[schema(value_type = Object)]
    pub tool_sets: BTreeMap<Digest, Box<RawValue>>,
    pub next: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RecordedRun {
    pub run: FrozenRun,
    /// In the order of the ledger.
    pub calls: Vec<RecordedCall>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RecordedCall {
    pub tool_call_id: CallId,
    /// Null if it was erased, or never kept.
    #[schema(value_type = Option<crate::Evidence>)]
    pub evidence: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Requested {
    at_ms: u64,
    tool_call_id: CallId,
}

impl Lockgate {
    pub async fn recorded_calls(
        &self,
        caller: &Caller,
        name: &Name,
        query: RecordedQuery,
    ) -> Result<RecordedPage> {
        caller.may(Action::Audit)?;
        let (store, tenant) = (&self.0.store, &caller.tenant);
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
            if let Entry::Vacant(place) = page.tool_sets.entry(run.tools_digest) {
                let tools: Box<RawValue> =
                    serde_json::from_slice(&store.blob(tenant, run.tools_digest).await?)
                        .map_err(Error::damaged)?;
                bytes += tools.get().len();
                place.insert(tools);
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
        let (store, mut calls) = (&self.0.store, Vec::new());
        loop {
            let events = store.events(&run.id, seq, EVENTS_AT_ONCE).await?;
            // An event's strings are bounded names or escaped, so only its type can read so.
            let requests =
                events.iter().filter(|event| event.body.contains(r#","type":"tool.requested","#));
            let mut wanted = Vec::new();
            for event in requests {
                let Requested { at_ms, tool_call_id } =
                    serde_json::from_str(&event.body).map_err(Error::damaged)?;
                wanted.extend((at_ms >= since_ms).then_some((event.seq, tool_call_id)));
            }
            for chunk in wanted.chunks(CALLS_AT_ONCE) {
                let ids: Vec<_> = chunk.iter().map(|(_, id)| id.clone()).collect();
                let mut sealed: HashMap<_, _> =
                    store.sealed_evidence_of(run.number, &ids).await?.into_iter().collect();
                for (seq, id) in chunk {
                    let plain = sealed
                        .remove(id)
                        .map(|sealed| self.0.keys.unseal(&evidence::place(&run.id, id), &sealed))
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
