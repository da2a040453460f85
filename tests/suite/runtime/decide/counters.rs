use futures_util::future::join_all;
use lockgate_api::Vote;
use lockgate_gate::Verdict;
use serde_json::json;

use crate::support::{
    Fixture, brief,
    guest::{ALLOW, DENY, bundle_of},
    refund, refunds,
};

/// Allows a call only while its counter in this scope is zero, and adds one, kept for a minute.
fn only_once(scope: u8) -> String {
    format!(
        "(call $add (i32.const {scope}) (i32.const 512) (i32.const 4) (i64.const 1) (i32.const 1) (i64.const 60))
         (if (result i32) (i64.eqz (call $total (i32.const {scope}) (i32.const 512) (i32.const 4)))
           (then {ALLOW}) (else {DENY}))"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_daily_limit_holds_under_concurrent_calls_in_different_runs() {
    let fixture = Fixture::refunds().await;
    let runs = join_all((0..60).map(|_| fixture.run(json!({})))).await;
    let calls = runs.into_iter().enumerate().map(|(n, run)| {
        let customer = ["a", "b"][n % 2];
        tokio::spawn(async move {
            (customer, run.call("1", "refund", refund(customer, 70)).await.verdict)
        })
    });
    let verdicts: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();
    for customer in ["a", "b"] {
        assert_eq!(
            verdicts.iter().filter(|found| **found == (customer, Verdict::Allow)).count(),
            7
        );
    }
}

#[tokio::test]
async fn a_total_outlives_a_restart_and_a_new_version_but_not_its_day_or_name() {
    let mut fixture = Fixture::with(refunds("refunds", 200)).await;
    let verdict = async |fixture: &Fixture, bundle, amount| {
        fixture
            .run(json!({"bundle": bundle}))
            .await
            .call("1", "refund", refund("a", amount))
            .await
            .verdict
    };
    assert_eq!(verdict(&fixture, "refunds", 200).await, Verdict::Allow);
    fixture.restart().await;
    fixture.gate.runtime.bundles.publish(&fixture.admin, refunds("refunds", 210)).await.unwrap();
    fixture.gate.runtime.bundles.publish(&fixture.admin, refunds("other", 200)).await.unwrap();

    assert_eq!(verdict(&fixture, "refunds", 11).await, Verdict::Deny);
    assert_eq!(verdict(&fixture, "refunds", 10).await, Verdict::Allow);
    assert_eq!(verdict(&fixture, "other", 200).await, Verdict::Allow);
    fixture.advance_ms(86_400_000);
    assert_eq!(verdict(&fixture, "refunds", 200).await, Verdict::Allow);
}

#[tokio::test]
async fn additions_are_booked_only_when_the_call_is_allowed() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let denied = run.call("1", "refund", refund("a", 400)).await;
    let approved = run.call("2", "refund", refund("a", 400)).await;
    fixture.vote(&denied, Vote::Deny).await.unwrap();
    assert_eq!(fixture.vote(&approved, Vote::Approve).await.unwrap().call.verdict, Verdict::Allow);
    assert_eq!(brief(&run.call("3", "refund", refund("a", 101)).await), "deny policy daily_limit");
    assert_eq!(run.call("4", "refund", refund("a", 100)).await.verdict, Verdict::Allow);

    let overruled = Fixture::with(bundle_of(&[&only_once(1), DENY])).await;
    overruled.run(json!({})).await.call("1", "refund", refund("a", 1)).await;
    assert_eq!(overruled.database.count("counters").await, 0);
}

#[tokio::test]
async fn a_run_counter_is_its_runs_own_and_is_forgotten_in_time() {
    let fixture = Fixture::with(bundle_of(&[&only_once(0)])).await;
    let (first, second) = (fixture.run(json!({})).await, fixture.run(json!({})).await);
    for (run, id, wait_ms, verdict) in [
        (&first, "1", 0, Verdict::Allow),
        (&second, "1", 0, Verdict::Allow),
        (&first, "2", 59_999, Verdict::Deny),
        (&first, "3", 1, Verdict::Allow),
        (&first, "4", 0, Verdict::Deny),
    ] {
        fixture.advance_ms(wait_ms);
        assert_eq!(run.call(id, "refund", refund("a", 1)).await.verdict, verdict, "call {id}");
    }
    assert_eq!(fixture.database.count("counters").await, 2);
    fixture.advance_ms(3_600_000);
    fixture.gate.runtime.sweeper.sweep().await.unwrap();
    assert_eq!(fixture.database.count("counters").await, 0);
}
