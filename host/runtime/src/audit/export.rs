//! Writes an archive as it reads the store. What the store says is passed on as it is, so that
//! the verifier, and not this code, finds any damage.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use lockgate_api::{Error, ExportQuery, Result};
use lockgate_engine::Manifest;
use lockgate_gate::{CallId, Digest, FrozenRun, Name, RunId};
use lockgate_ledger::{
    ARCHIVE_FORMAT, ArchiveWriter, Entry, Header, LogEntry, Scope, WHOLE_LOG_ENTRIES_MAX, subtrees,
};
use lockgate_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use tokio::sync::mpsc;

use super::log::{AuditLog, Log};
use crate::{
    calls::evidence_context,
    clock::Clock,
    identity::{Action, Caller},
    runs::Runs,
    secrets::Keys,
};

const ROWS_AT_ONCE: u64 = 1_000;
/// This is small, since each event can have megabytes of evidence.
const EVENTS_WITH_EVIDENCE_AT_ONCE: usize = 64;
const CHUNK_BYTES: usize = 256 << 10;

/// Starts exports.
pub struct Exports {
    store: Arc<Store>,
    keys: Arc<Keys>,
    clock: Clock,
    log: Arc<AuditLog>,
    runs: Arc<Runs>,
}

/// An archive's bytes, a chunk at a time. After an error it is not whole.
pub struct Export(mpsc::Receiver<Result<Vec<u8>>>);

struct Exporter {
    exports: Arc<Exports>,
    header: Header,
    writer: ArchiveWriter,
    chunks: mpsc::Sender<Result<Vec<u8>>>,
    blobs: HashSet<Digest>,
    bundles: HashSet<Digest>,
    /// Each run in scope, and the last event that the log covers.
    runs: BTreeMap<RunId, u64>,
    /// The runs that are older than the period, and have shown no event in it so far.
    older_runs: HashSet<RunId>,
}

/// The fields that say whether an event has evidence.
#[derive(Deserialize)]
struct EventHeader<'a> {
    r#type: &'a str,
    tool_call_id: Option<CallId>,
    decision: Option<&'a str>,
}

/// The members of a call's evidence that one event pins.
#[derive(Clone, Copy)]
enum EvidencePart {
    Decisions,
    Result,
}

#[derive(Serialize)]
struct SignaturesLine {
    bundle: Digest,
    signatures: Box<RawValue>,
}

#[derive(Serialize)]
struct BlobLine {
    digest: Digest,
    last: bool,
    base64: String,
}

impl Export {
    /// Waits for the next chunk, and returns `None` after the last.
    pub async fn next(&mut self) -> Option<Result<Vec<u8>>> {
        self.0.recv().await
    }
}

impl Exports {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        clock: &Clock,
        log: &Arc<AuditLog>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            clock: clock.clone(),
            log: Arc::clone(log),
            runs: Arc::clone(runs),
        })
    }

    /// Starts an export, once the log covers everything in its scope.
    pub async fn export(self: &Arc<Self>, caller: &Caller, query: ExportQuery) -> Result<Export> {
        caller.may(Action::Export)?;
        let (tenant, is_auditor) = (&caller.tenant, caller.may(Action::Audit).is_ok());
        if query.evidence == Some(true) {
            caller.may(Action::Audit)?;
        }
        let scope = match (query.run, query.from_ms, query.to_ms) {
            (Some(id), None, None) => Scope::Run { id },
            (Some(_), ..) => {
                return Err(Error::invalid("run", "give a run or a range of time, not both"));
            }
            (None, None, None) => Scope::Tenant,
            (None, from_ms, to_ms) => {
                match (from_ms.unwrap_or(0), to_ms.unwrap_or(u64::MAX).min(self.clock.now_ms() + 1))
                {
                    (from_ms, to_ms) if from_ms < to_ms => Scope::Period { from_ms, to_ms },
                    _ => {
                        return Err(Error::invalid(
                            "from_ms",
                            "the range ends before it starts, or is in the future; its end is not a part of it, so give the day after",
                        ));
                    }
                }
            }
        };
        let mut own_entries = None;
        if let Scope::Run { id } = &scope {
            self.runs.run_for(caller, Action::Export, id).await?;
            self.log.log_runs(tenant, std::slice::from_ref(id)).await?;
            let (_, logged) = self
                .store
                .logged_run(id)
                .await?
                .ok_or_else(|| Error::damaged("a run is not in the log"))?;
            own_entries = Some([logged.first_entry, logged.last_entry]);
        } else {
            self.log.log_missed_runs(Some(tenant)).await?;
            self.log.log_runs(tenant, &[]).await?;
        }
        let log = self.log.log_of(tenant).await?;
        let shown = own_entries
            .filter(|_| log.state.tree.size() > WHOLE_LOG_ENTRIES_MAX)
            .map(|own| own.into_iter().chain([log.state.last_audit_entry]).collect());
        let evidence = is_auditor && query.evidence != Some(false);
        let header = Header {
            format: ARCHIVE_FORMAT,
            tenant: tenant.clone(),
            scope,
            evidence,
            audit_log: is_auditor,
        };
        let (chunks, receiver) = mpsc::channel(2);
        let exporter = Exporter {
            exports: Arc::clone(self),
            header,
            writer: ArchiveWriter::default(),
            chunks: chunks.clone(),
            blobs: HashSet::new(),
            bundles: HashSet::new(),
            runs: BTreeMap::new(),
            older_runs: HashSet::new(),
        };
        // Holding the caller makes the export count towards the tenant's limit on requests until it ends.
        let caller = caller.clone();
        tokio::spawn(async move {
            let last = exporter.write(log, shown, query.since_size).await;
            drop((chunks.send(last).await, caller));
        });
        Ok(Export(receiver))
    }
}

impl Exporter {
    /// Writes the archive, and returns its last chunk. With `shown`, the log's other entries appear only
    /// as hashes.
    async fn write(
        mut self,
        log: Log,
        shown: Option<BTreeSet<u64>>,
        since_size: Option<u64>,
    ) -> Result<Vec<u8>> {
        self.line("archive", to_json(&self.header)?).await?;
        self.line("checkpoint", to_json(&log.state.checkpoint)?).await?;
        let size = log.state.tree.size();
        match shown {
            None => self.entries(0, size).await?,
            Some(shown) => {
                let edges: BTreeSet<_> = shown
                    .iter()
                    .flat_map(|entry| [*entry, entry + 1])
                    .chain([size])
                    .chain(since_size.filter(|since| *since < size))
                    .collect();
                let mut from = 0;
                for to in edges {
                    if shown.contains(&from) {
                        self.entries(from, to).await?
                    } else {
                        self.subtree_hashes(from, to).await?
                    }
                    from = to;
                }
            }
        }
        if self.header.audit_log {
            self.audit_log(log.audit_seq).await?;
        }
        for (run, seq) in std::mem::take(&mut self.runs) {
            self.run(&run, seq).await?;
        }
        self.writer.seal(&log.key).map_err(Error::damaged)
    }

    fn tenant(&self) -> &Name {
        &self.header.tenant
    }

    async fn line(&mut self, kind: &str, payload: impl AsRef<[u8]>) -> Result<()> {
        self.writer.line(kind, payload);
        if self.writer.unsent_bytes() >= CHUNK_BYTES {
            self.chunks
                .send(Ok(self.writer.take()))
                .await
                .map_err(|_| Error::Unavailable("the reader has gone".into()))?;
            // Hashing takes time that calls may be waiting for.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn entries(&mut self, mut from: u64, to: u64) -> Result<()> {
        while from < to {
            let rows = self
                .exports
                .store
                .log_entries(self.tenant(), from, ROWS_AT_ONCE.min(to - from))
                .await?;
            from = rows.last().map_or(to, |last| last.number + 1);
            for row in rows {
                match serde_json::from_str(&row.body) {
                    Ok(LogEntry::RunCreated { run_id, created_at_ms, seq, .. })
                        if self.header.scope.covers(&run_id, created_at_ms) =>
                    {
                        self.runs.insert(run_id, seq);
                    }
                    Ok(LogEntry::RunCreated { run_id, created_at_ms, .. })
                        if self.header.scope.starts_after(created_at_ms) =>
                    {
                        self.older_runs.insert(run_id);
                    }
                    Ok(LogEntry::RunHead { run_id, seq, at_ms, events_at_ms, .. })
                        if self.runs.contains_key(&run_id)
                            || (self.header.scope.covers_events(events_at_ms, at_ms)
                                && self.older_runs.contains(&run_id)) =>
                    {
                        self.runs.insert(run_id, seq);
                    }
                    _ => {}
                }
                self.line("entry", row.body).await?;
            }
        }
        Ok(())
    }

    async fn subtree_hashes(&mut self, from: u64, to: u64) -> Result<()> {
        for (level, last) in subtrees(from..to) {
            let hash = self.exports.store.log_subtree(self.tenant(), level, last).await?;
            let hash =
                hash.ok_or_else(|| Error::damaged(format!("the log's entry {last} is missing")))?;
            self.line("subtree", json!({"level": level, "hash": hash}).to_string()).await?;
        }
        Ok(())
    }

    async fn audit_log(&mut self, last_seq: u64) -> Result<()> {
        let mut seq = 0;
        while seq < last_seq {
            let entries = self
                .exports
                .store
                .audit_log(self.tenant(), seq, ROWS_AT_ONCE.min(last_seq - seq))
                .await?;
            seq = entries.last().map_or(last_seq, |last| last.seq);
            for entry in entries {
                self.line("audit", entry.to_json()).await?;
            }
        }
        Ok(())
    }

    async fn run(&mut self, id: &RunId, last_seq: u64) -> Result<()> {
        let exports = self.exports.clone();
        let store = &exports.store;
        let Some(((record, _), (number, _))) =
            store.run(id).await?.zip(store.logged_run(id).await?)
        else {
            return Ok(());
        };
        let frozen: FrozenRun = serde_json::from_str(&record.frozen).map_err(Error::damaged)?;
        self.blob(frozen.tools_digest).await?;
        for bundle in &frozen.bundles {
            self.bundle(bundle.digest).await?;
        }
        self.line("run", record.frozen).await?;
        let mut seq = 0;
        while seq < last_seq {
            let events = store.events(id, seq, ROWS_AT_ONCE.min(last_seq - seq)).await?;
            seq = events.last().map_or(last_seq, |last| last.seq);
            for events in events.chunks(EVENTS_WITH_EVIDENCE_AT_ONCE) {
                let calls: Vec<_> = events
                    .iter()
                    .map(|event| evidence_of(event).filter(|_| self.header.evidence))
                    .collect();
                let wanted: Vec<_> = calls.iter().flatten().map(|(call, _)| call.clone()).collect();
                let sealed: HashMap<_, _> =
                    store.sealed_evidence_of(number, &wanted).await?.into_iter().collect();
                for (event, call) in events.iter().zip(calls) {
                    if let Some((call, part)) = call
                        && let Some(sealed) = sealed.get(&call)
                    {
                        let whole = exports.keys.unseal(&evidence_context(id, &call), sealed)?;
                        self.line("evidence", part.of(whole)?).await?;
                    }
                    self.line("event", event.to_json()).await?;
                }
            }
        }
        Ok(())
    }

    async fn bundle(&mut self, digest: Digest) -> Result<()> {
        if !self.bundles.insert(digest) {
            return Ok(());
        }
        let text = self.exports.store.blob(self.tenant(), digest).await?;
        let manifest = Manifest::from_blob(&text)
            .ok_or_else(|| Error::damaged(format!("the bundle {digest} cannot be read")))?;
        for part in manifest.blob_digests().collect::<Vec<_>>() {
            self.blob(part).await?;
        }
        self.line("bundle", text).await?;
        let signatures = self
            .exports
            .store
            .bundle(self.tenant(), digest)
            .await?
            .map_or("[]".into(), |record| record.signatures);
        let signatures = RawValue::from_string(signatures).map_err(Error::damaged)?;
        self.line("signatures", to_json(&SignaturesLine { bundle: digest, signatures })?).await
    }

    async fn blob(&mut self, digest: Digest) -> Result<()> {
        if !self.blobs.insert(digest) {
            return Ok(());
        }
        let bytes = self.exports.store.blob(self.tenant(), digest).await?;
        let count = bytes.len().div_ceil(CHUNK_BYTES).max(1);
        for (number, piece) in (1..=count).zip(bytes.chunks(CHUNK_BYTES).chain([&[][..]])) {
            let (last, base64) = (number == count, BASE64_STANDARD.encode(piece));
            self.line("blob", to_json(&BlobLine { digest, last, base64 })?).await?;
        }
        Ok(())
    }
}

impl EvidencePart {
    fn of(self, whole: Vec<u8>) -> Result<Vec<u8>> {
        let members = serde_json::from_slice::<BTreeMap<&str, &RawValue>>(&whole);
        let Some(mut members) = members.ok().filter(|members| members.contains_key("result"))
        else {
            return Ok(whole);
        };
        members.retain(|key, _| match self {
            Self::Decisions => *key != "result",
            Self::Result => matches!(*key, "tool" | "arguments" | "site" | "salt" | "result"),
        });
        to_json(&members)
    }
}

/// The call whose evidence goes before this event.
fn evidence_of(event: &Entry) -> Option<(CallId, EvidencePart)> {
    let EventHeader { r#type, tool_call_id, decision } = serde_json::from_str(&event.body).ok()?;
    tool_call_id.zip(match (r#type, decision) {
        ("tool.requested", _) | ("approval.decided", Some("approve")) => {
            Some(EvidencePart::Decisions)
        }
        ("tool.screened", _) => Some(EvidencePart::Result),
        _ => None,
    })
}

fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(Error::damaged)
}
