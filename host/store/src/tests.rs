//! Queries that look inside stored JSON. Each row is spelled with spaces, as this crate never writes it.

use lockgate_gate::{Name, RunId};

use crate::{
    Endpoint, Location, Store,
    sql::{Param, params, sql},
};

async fn store_with_a_run() -> (Store, Name, RunId) {
    let store = Store::open(&Location::Memory).await.unwrap();
    let (tenant, run) = (Name::constant("default"), RunId::from_bytes([1; 16]));
    store.create_tenant(&tenant).await.unwrap().unwrap().commit().await.unwrap();
    let insert = "INSERT INTO runs \
        (number, id, tenant, token_hash, terms, frozen, created_at_ms, evidence_since_ms) \
        VALUES (1, ?, ?, x'', '', '{}', 0, 0)";
    execute(&store, insert, params![&run, &tenant]).await;
    (store, tenant, run)
}

async fn execute(store: &Store, text: &'static str, values: impl Into<Vec<Param>>) {
    store.database.execute(sql(text, values)).await.unwrap();
}

#[tokio::test]
async fn the_end_of_a_run_is_found_however_many_events_follow_it() {
    let (store, _, run) = store_with_a_run().await;
    let insert = "INSERT INTO main.events (run, seq, hash, body, state) VALUES (1, ?, x'', ?, '')";
    let other = r#"{"type": "budget.settled", "nested": {"type":"run.ended"}}"#;
    execute(&store, insert, params![1_u64, other]).await;
    assert_eq!(store.end_seq(&run).await.unwrap(), None);

    execute(&store, insert, params![2_u64, r#"{"type": "run.ended"}"#]).await;
    for seq in 3..50_u64 {
        execute(&store, insert, params![seq, other]).await;
        assert_eq!(store.end_seq(&run).await.unwrap(), Some(2), "with {seq} events");
    }
}

#[tokio::test]
async fn a_message_is_erased_after_whole_batches_with_nothing_to_erase() {
    let (store, _, run) = store_with_a_run().await;
    let insert = "INSERT INTO messages (run, seq, id, is_intent, created_at_ms, header, sealed_text) \
        VALUES (1, ?, ?, 0, 0, ?, ?)";
    let turn = r#"{"content": null}"#;
    for seq in 1..300_u64 {
        execute(&store, insert, params![seq, seq.to_string(), turn, Param::Bytes(None)]).await;
    }
    let header = r#"{"thread": "main", "content": "a keyed hash"}"#;
    execute(&store, insert, params![300_u64, "last", header, b"text".as_slice()]).await;
    execute(&store, "INSERT INTO erasures (run) VALUES (1)", []).await;

    store.finish_erasure(&run).await.unwrap();
    let header_of = async |seq| store.message(&run, seq).await.unwrap().unwrap().header;
    assert_eq!([header_of(1).await, header_of(300).await], [turn, r#"{"thread":"main"}"#]);
    assert_eq!(store.sealed_text(&run, 300).await.unwrap(), None);
}

#[tokio::test]
async fn a_delivery_goes_only_to_the_tenants_webhooks_for_its_topic() {
    let (store, tenant, _) = store_with_a_run().await;
    let insert = "INSERT INTO objects (tenant, kind, name, value) VALUES (?, ?, ?, ?)";
    for (tenant, kind, name, value) in [
        ("default", "webhook", "wanted", r#"{"topic": "checkpoints"}"#),
        (
            "default",
            "webhook",
            "cards",
            r#"{"topic": "approvals", "was": {"topic":"checkpoints"}}"#,
        ),
        ("default", "profile", "desk", r#"{"topic":"checkpoints"}"#),
        ("other", "webhook", "foreign", r#"{"topic":"checkpoints"}"#),
    ] {
        execute(&store, insert, params![tenant, kind, name, value]).await;
    }
    let mut admin = store.administer(&tenant).await.unwrap();
    admin.enqueue_checkpoint("1", "{}", 0).await.unwrap();
    admin.commit().await.unwrap();
    let wanted = Endpoint { tenant, webhook: Name::constant("wanted") };
    assert_eq!(store.endpoints_owed(0).await.unwrap(), [wanted]);
}
