//! A call's evidence: its arguments, messages and inputs. The ledger may not hold these, so they are
//! sealed and stored beside it.

use std::sync::Arc;

use lockgate_api::{Error, EvaluationRecord, Evidence, Result};
use lockgate_gate::{Addition, CallId, Digest, RunId};
use lockgate_store::Store;

use crate::secrets::{Key, Keys};

/// Room for all of most calls' evidence but the arguments and the facts.
const USUAL_EVIDENCE_BYTES: usize = 1 << 10;

/// Reads calls' sealed evidence.
pub struct EvidenceStore {
    store: Arc<Store>,
    keys: Arc<Keys>,
}

/// A key derived from a call's tool, arguments and site. A retry brings the same content, so it can unseal
/// the first answer's message even when no evidence is kept.
pub struct ContentKey([u8; 32]);

impl ContentKey {
    pub fn of(evidence: &Evidence, keys: &Keys, run: &RunId, call: &CallId) -> Result<Self> {
        hash_content(evidence, keys, b"call", &evidence_context(run, call)).map(Self)
    }

    /// Stored with the call, to tell its retry from another call with the same id.
    pub fn fingerprint(&self) -> [u8; 32] {
        *Digest::of(self.0).as_bytes()
    }

    pub fn seal(&self, message: &str) -> Result<Vec<u8>> {
        Key::from_bytes(self.0).seal(b"", message.as_bytes())
    }

    pub fn unseal(&self, sealed: &[u8]) -> Result<String> {
        String::from_utf8(Key::from_bytes(self.0).unseal(b"", sealed)?).map_err(Error::damaged)
    }
}

impl EvidenceStore {
    pub(crate) fn new(store: &Arc<Store>, keys: &Arc<Keys>) -> Arc<Self> {
        Arc::new(Self { store: Arc::clone(store), keys: Arc::clone(keys) })
    }

    pub async fn stored_evidence(&self, run: &RunId, call: &CallId) -> Result<Option<Evidence>> {
        let Some(sealed) = self.store.sealed_evidence(run, call).await? else { return Ok(None) };
        let plain = self.keys.unseal(&evidence_context(run, call), &sealed)?;
        serde_json::from_slice(&plain)
            .map_err(|_| Error::damaged("a call's evidence cannot be read"))
    }
}

/// A hash that is the same for every identical call in the run, whatever its id.
pub fn content_without_id(evidence: &Evidence, keys: &Keys, run: &RunId) -> Result<[u8; 32]> {
    hash_content(evidence, keys, b"content", run.as_str().as_bytes())
}

/// The context that ties sealed evidence to its call. It is unambiguous, since neither id can hold a
/// slash.
pub(crate) fn evidence_context(run: &RunId, call: &CallId) -> Vec<u8> {
    [run.as_str().as_bytes(), b"/", call.as_str().as_bytes()].concat()
}

fn additions_context(run: &RunId, call: &CallId) -> Vec<u8> {
    [evidence_context(run, call).as_slice(), b"/additions"].concat()
}

pub(crate) fn seal_evidence(
    evidence: &Evidence,
    keys: &Keys,
    run: &RunId,
    call: &CallId,
) -> Result<Vec<u8>> {
    keys.seal(&evidence_context(run, call), &serde_json::to_vec(evidence).map_err(Error::damaged)?)
}

/// Seals the evidence with one more evaluation. Also returns that evaluation's salted digest.
pub(crate) fn seal_evaluated(
    evidence: &Evidence,
    next: &EvaluationRecord,
    keys: &Keys,
    run: &RunId,
    call: &CallId,
) -> Result<(Vec<u8>, Digest)> {
    let facts = next.facts.as_ref().map_or(0, |facts| facts.get().len());
    let expected_bytes = USUAL_EVIDENCE_BYTES + evidence.arguments.get().len() + facts;
    let write = |json: &mut Vec<u8>| evidence.write_with(next, json);
    keys.seal_written(&evidence_context(run, call), expected_bytes, write)
}

/// Seals what a handed-over call would add to counters, or an allowed one may be given back. It is not
/// part of the evidence, since a run need not keep that.
pub(crate) fn seal_additions(
    keys: &Keys,
    run: &RunId,
    call: &CallId,
    additions: &[Addition],
) -> Result<Option<Vec<u8>>> {
    if additions.is_empty() {
        return Ok(None);
    }
    let plain = serde_json::to_vec(additions).map_err(Error::damaged)?;
    keys.seal(&additions_context(run, call), &plain).map(Some)
}

pub(crate) fn unseal_additions(
    keys: &Keys,
    run: &RunId,
    call: &CallId,
    sealed: &[u8],
) -> Result<Vec<Addition>> {
    serde_json::from_slice(&keys.unseal(&additions_context(run, call), sealed)?)
        .map_err(Error::damaged)
}

fn hash_content(
    evidence: &Evidence,
    keys: &Keys,
    purpose: &[u8],
    context: &[u8],
) -> Result<[u8; 32]> {
    let site =
        evidence.site.as_ref().map(serde_json::to_vec).transpose().map_err(Error::damaged)?;
    let (tool, arguments) = (evidence.tool.as_bytes(), evidence.arguments.get().as_bytes());
    Ok(keys.hash(&[purpose, context, tool, arguments, site.as_deref().unwrap_or(b"")]))
}
