use futures_util::future::join_all;
use lockgate_api::{Error, NewReservation, Reservation, Vote};
use lockgate_gate::{Budget, ReservationKey, Usage, Verdict};
use lockgate_ledger::ReservationStatus;
use lockgate_runtime::identity::Caller;
use serde_json::json;

use crate::support::{Fixture, Run, brief, refund};

fn tokens(tokens: u64) -> Usage {
    Usage { tokens, ..Usage::default() }
}

fn key(text: &str) -> ReservationKey {
    text.parse().unwrap()
}

async fn reserve(run: &Run, name: &str, usage: Usage) -> Result<Reservation, Error> {
    run.gate
        .runtime
        .budgets
        .reserve(&Caller::admin(), &run.id, NewReservation::new(key(name), usage))
        .await
}

async fn settle(run: &Run, name: &str, usage: Usage) -> Result<Reservation, Error> {
    run.gate.runtime.budgets.settle(&Caller::admin(), &run.id, &key(name), usage.into()).await
}

async fn release(run: &Run, name: &str) -> Result<Reservation, Error> {
    run.gate.runtime.budgets.release(&Caller::admin(), &run.id, &key(name)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cap_of_50_admits_exactly_7_of_40_concurrent_bookings_of_7() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({"budget": {"max_tokens": 50}})).await;
    let bookings = (0..40).map(|n| {
        let run = run.clone();
        tokio::spawn(async move { reserve(&run, &format!("k{n}"), tokens(7)).await })
    });
    let (admitted, refused): (Vec<_>, Vec<_>) =
        join_all(bookings).await.into_iter().map(Result::unwrap).partition(Result::is_ok);
    assert_eq!(admitted.len(), 7);
    assert!(refused.iter().all(|refusal| matches!(refusal, Err(Error::OverBudget(_)))));
    assert_eq!(run.view().await.used, tokens(49));
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_calls_never_pass_the_cap_on_calls() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({"budget": {"max_calls": 7}})).await;
    let calls = (0..40).map(|n| {
        let run = run.clone();
        tokio::spawn(async move {
            brief(&run.call(&format!("c{n}"), "find_order", json!({"order": "1"})).await)
        })
    });
    let gists: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();
    let count = |expected: &str| gists.iter().filter(|brief| *brief == expected).count();
    assert_eq!((count("allow policy allowed"), count("deny budget max_calls")), (7, 33));
    assert_eq!(run.view().await.used.calls, 7);
    assert_eq!(run.events().await.len(), 81);
}

#[tokio::test]
async fn a_call_is_booked_once_whatever_follows_admission() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({"budget": {"max_calls": 2}})).await;
    assert_eq!(brief(&run.call("1", "other", json!({})).await), "deny capability unknown_tool");
    let pending = run.call("2", "refund", refund("a", 300)).await;
    assert_eq!(brief(&run.call("3", "refund", refund("a", 1)).await), "deny budget max_calls");
    assert_eq!(fixture.vote(&pending, Vote::Approve).await.unwrap().call.verdict, Verdict::Allow);
    assert_eq!(run.view().await.used.calls, 2);
}

#[tokio::test]
async fn settling_replaces_the_booking_and_counts_once() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({"budget": {"max_tokens": 50}})).await;
    let booked = reserve(&run, "a", tokens(40)).await.unwrap();
    assert_eq!(reserve(&run, "a", tokens(40)).await.unwrap(), booked);
    assert!(matches!(reserve(&run, "a", tokens(1)).await, Err(Error::Conflict(_))));
    assert!(matches!(reserve(&run, "b", tokens(11)).await, Err(Error::OverBudget(_))));

    let settled = settle(&run, "a", tokens(5)).await.unwrap();
    assert_eq!(settle(&run, "a", tokens(5)).await.unwrap(), settled);
    assert!(matches!(settle(&run, "a", tokens(0)).await, Err(Error::Conflict(_))));
    assert!(matches!(release(&run, "a").await, Err(Error::Conflict(_))));
    assert!(matches!(settle(&run, "unknown", tokens(5)).await, Err(Error::NotFound(_))));

    reserve(&run, "b", tokens(45)).await.unwrap();
    assert_eq!(release(&run, "b").await.unwrap(), release(&run, "b").await.unwrap());
    assert!(matches!(reserve(&run, "b", tokens(45)).await, Err(Error::Conflict(_))));
    assert_eq!(run.view().await.used, tokens(5));
    assert_eq!(
        run.event_types().await,
        "budget.reserved budget.settled budget.reserved budget.released"
    );
}

#[tokio::test]
async fn an_expired_booking_is_charged_in_full_until_it_is_settled() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    reserve(&run, "swept", tokens(30)).await.unwrap();
    fixture.advance_ms(600_000);
    fixture.gate.runtime.sweeper.sweep().await.unwrap();
    let swept = fixture
        .gate
        .runtime
        .budgets
        .reservation(&fixture.admin, &run.id, &key("swept"))
        .await
        .unwrap();
    assert_eq!((swept.status, swept.charged), (ReservationStatus::Expired, tokens(30)));

    reserve(&run, "late", tokens(10)).await.unwrap();
    fixture.advance_ms(600_000);
    assert!(matches!(release(&run, "late").await, Err(Error::Conflict(_))));
    assert_eq!(run.view().await.used, tokens(40));
    for _ in 0..2 {
        settle(&run, "late", tokens(4)).await.unwrap();
        assert_eq!(run.view().await.used, tokens(34));
    }
}

#[tokio::test]
async fn spent_tokens_cost_or_time_stop_calls_until_an_operator_raises_the_cap() {
    let fixture = Fixture::refunds().await;
    for cap in ["max_tokens", "max_cost", "max_wall_seconds"] {
        let run = fixture.run(json!({"budget": {cap: 10}})).await;
        reserve(&run, "model", Usage { calls: 0, tokens: 5, cost: 5 }).await.unwrap();
        fixture.advance_ms(9_999);
        assert_eq!(run.call("1", "refund", refund("a", 1)).await.verdict, Verdict::Allow);

        settle(&run, "model", Usage { calls: 0, tokens: 12, cost: 10 }).await.unwrap();
        fixture.advance_ms(1);
        let denied = run.call("2", "refund", refund("a", 1)).await;
        assert_eq!(brief(&denied), format!("deny budget {cap}"));

        let raise = async |to: u64| {
            let budget: Budget = serde_json::from_value(json!({cap: to})).unwrap();
            fixture.gate.runtime.budgets.raise_budget(&fixture.admin, &run.id, budget).await
        };
        assert!(matches!(raise(9).await, Err(Error::Invalid(_))));
        raise(20).await.unwrap();
        let raised = run.events().await.pop().unwrap();
        assert_eq!(
            json!([raised["type"], raised["by"], raised["to"][cap]]),
            json!(["budget.raised", "admin", 20])
        );
        assert_eq!(run.call("2", "refund", refund("a", 1)).await, denied);
        assert_eq!(run.call("3", "refund", refund("a", 1)).await.verdict, Verdict::Allow);
    }
}

#[tokio::test]
async fn a_store_failure_is_not_over_budget_and_admits_nothing() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({"budget": {"max_tokens": 10}})).await;
    fixture.database.break_ledger().await;
    assert!(matches!(reserve(&run, "a", tokens(10)).await, Err(Error::Unavailable(_))));
    fixture.database.mend_ledger().await;
    assert_eq!(run.view().await.used, Usage::default());
    reserve(&run, "b", tokens(10)).await.unwrap();
}

#[tokio::test]
async fn usage_cannot_wrap_round() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    reserve(&run, "a", tokens(1)).await.unwrap();
    assert!(matches!(reserve(&run, "b", tokens(u64::MAX)).await, Err(Error::Invalid(_))));
    assert!(matches!(settle(&run, "a", tokens(u64::MAX)).await, Err(Error::Invalid(_))));
    assert_eq!(run.view().await.used, tokens(1));
}
