//! A run in an in-memory store, for unit tests of what a commit does.

use lockgate_gate::{Budget, Digest, FrozenRun, Limits, Name, RunId};
use lockgate_ledger::Redacted;
use lockgate_store::{Location, Need, NewRunRows, RunRecord, RunTx, Store};
use serde_json::{from_value, json};

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Commits `change` to a new run, created at time 0. It fails if `needs` lacks a row that is used.
pub async fn commit<T: Send + Sync + 'static>(
    needs: Vec<Need>,
    change: impl FnOnce(&mut RunTx<'_>, &FrozenRun) -> T + Send + Sync + 'static,
) -> T {
    let (id, digest) = (RunId::from_bytes([1; 16]), Digest::of(""));
    let frozen = json!({
        "id": id, "created_at_ms": 0, "created_by": "ann", "bundles": [], "policy_digest": digest,
        "tools_digest": digest, "trust_tier": "standard", "autonomous": false, "evidence": true,
        "approval_timeout_seconds": 600, "secrets": [], "protected": [], "hand_over": false,
        "attributes": {}, "limits": Limits::default(), "salt": digest,
    });
    let record = RunRecord {
        tenant: name("acme"),
        token_hash: digest,
        frozen: frozen.to_string(),
        created_at_ms: 0,
    };
    let run: FrozenRun = from_value(frozen).unwrap();
    let created = Redacted::run_created(&run, digest, Budget::default(), &run.created_by);
    let rows = NewRunRows { record, bundles: Vec::new(), terms: String::new() };
    let store = Store::open(&Location::Memory).await.unwrap();
    store.create_run(&id, rows, |tx| tx.append(0, created)).await.unwrap();
    store.transact(&id, needs, move |tx| change(tx, &run)).await.unwrap()
}
