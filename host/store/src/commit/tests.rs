use lockgate_gate::{Digest, Name, RunId};
use lockgate_ledger::ApprovalStatus;

use super::*;
use crate::{ApprovalRecord, Location, ObjectRecord, Store};

type Read = fn(&mut RunTx<'_>);

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn hold() -> ObjectKey {
    ObjectKey { tenant: name("acme"), kind: name("hold"), name: name("all") }
}

fn call() -> CallId {
    "c1".parse().unwrap()
}

async fn store_with_a_run() -> (Store, RunId) {
    let (store, run) = (Store::open(&Location::Memory).await.unwrap(), RunId::from_bytes([1; 16]));
    let mut edit = store.create_tenant(&name("acme")).await.unwrap().unwrap();
    let row = ObjectRecord { value: "{}".into(), secret: None };
    edit.set("hold", "all", Some(row), &name("admin"), 0).await.unwrap();
    edit.commit().await.unwrap();
    let record = RunRecord {
        tenant: name("acme"),
        token_hash: Digest::of("token"),
        frozen: "{}".into(),
        created_at_ms: 0,
    };
    let rows = NewRunRows { record, bundles: Vec::new(), terms: String::new() };
    store.create_run(&run, rows, |tx| _ = tx.threads_mut()).await.unwrap();
    (store, run)
}

#[tokio::test]
async fn a_row_can_be_read_only_if_it_is_declared() {
    let (store, run) = store_with_a_run().await;
    let reads: [(Need, Read); 12] = [
        (Need::Call(call()), |tx| _ = tx.call(&call())),
        (Need::Approval(ApprovalId::from_bytes([2; 16])), |tx| {
            _ = tx.approval(&ApprovalId::from_bytes([2; 16]))
        }),
        (Need::PendingCards, |tx| _ = tx.pending_cards()),
        (Need::Reservation("k".parse().unwrap()), |tx| _ = tx.reservation(&"k".parse().unwrap())),
        (Need::Counter(CounterKey([3; 32])), |tx| _ = tx.counter(&CounterKey([3; 32]))),
        (Need::Holdings, |tx| _ = tx.holdings()),
        (Need::Threads, |tx| _ = tx.threads()),
        (Need::Message("m".into()), |tx| _ = tx.message("m")),
        (Need::Judgment(call()), |tx| _ = tx.judgment(&call())),
        (Need::Execution(call()), |tx| _ = tx.execution(&call())),
        (Need::Joinable([4; 32]), |tx| _ = tx.joinable(&[4; 32], 0)),
        (Need::Object(hold()), |tx| _ = tx.object(&hold())),
    ];
    for (need, read) in reads.clone() {
        let others = reads.iter().map(|(other, _)| other.clone()).filter(|other| *other != need);
        let refused = store.transact(&run, others.collect(), read).await;
        assert!(matches!(refused, Err(StoreError::Undeclared(_))), "{need:?}: {refused:?}");
        store.transact(&run, vec![need], read).await.unwrap();
    }
}

#[tokio::test]
async fn a_change_that_overlooks_a_hold_writes_nothing() {
    let (store, run) = store_with_a_run().await;
    let end_unless_held = |tx: &mut RunTx<'_>| tx.state().ended = tx.object(&hold()).is_none();
    let another = ObjectKey { name: name("other"), ..hold() };
    assert!(store.transact(&run, vec![Need::Object(another)], end_unless_held).await.is_err());
    assert!(!store.run(&run).await.unwrap().unwrap().1.state.ended);
    let is_held =
        store.transact(&run, vec![Need::Object(hold())], |tx| tx.object(&hold()).is_some());
    assert!(is_held.await.unwrap());
}

#[tokio::test]
async fn a_card_can_be_replaced_only_if_it_is_declared() {
    let (store, run) = store_with_a_run().await;
    let pending = ApprovalRecord {
        id: ApprovalId::from_bytes([2; 16]),
        tenant: name("acme"),
        run_id: run.clone(),
        call_id: call(),
        created_at_ms: 0,
        expires_at_ms: 1,
        status: ApprovalStatus::Pending,
        votes: Vec::new(),
        decided_by: None,
        decided_at_ms: None,
        reserved_for: None,
    };
    let approved = ApprovalRecord { status: ApprovalStatus::Approved, ..pending.clone() };
    store.transact(&run, Vec::new(), move |tx| tx.add_approval(pending)).await.unwrap();

    let needs = vec![Need::Approval(approved.id.clone())];
    let approve = move |tx: &mut RunTx<'_>| tx.put_approval(approved);
    let refused = store.transact(&run, Vec::new(), approve.clone()).await;
    assert!(matches!(refused, Err(StoreError::Undeclared(_))), "{refused:?}");
    store.transact(&run, needs, approve).await.unwrap();
}
