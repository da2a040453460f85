//! A call's additions are given back once, and only on proof that it failed.

use lockgate_api::{Error, Vote};
use lockgate_gate::{Addition, Counter, Digest, Scope, Verdict};
use lockgate_runtime::identity::Caller;
use lockgate_store::CounterRecord;
use serde_json::{Value, json};

use super::{LIMIT, bound_run, declined, events_of, fixture, own_token, report};
use crate::support::{
    Fixture, Remote, Run, assert_mentions, merged, outcome, refund, tools, typed,
};

/// The day's total, as a call that is past the limit reads it.
async fn total(fixture: &Fixture, run: &Run) -> u64 {
    let denied = run.ask("refund", refund("a", 1000)).await;
    let history = &fixture.gate.runtime.recorded;
    let evidence = history.evidence(&fixture.admin, &run.id, &denied.tool_call_id).await.unwrap();
    evidence.evaluations[0].answers[0].reads[0].total
}

fn claim(id: Option<&str>) -> String {
    json!({"tool_call_id": id, "tool": "refund", "arguments": refund("a", 60), "claim": true})
        .to_string()
}

async fn end(run: &Run, by: &Caller, id: &str, status: &str) {
    let (id, report) = (id.parse().unwrap(), typed(json!({"execution": status})));
    run.gate.executor.report_execution(by, &run.id, &id, report).await.unwrap();
}

#[tokio::test]
async fn a_members_report_of_failure_gives_back_once_and_the_runs_own_never() {
    let fixture = fixture(&[LIMIT]).await;
    let run = fixture.run(json!({})).await;
    run.call("other", "refund", refund("a", 30)).await;
    run.call("1", "refund", refund("a", 60)).await;
    report(&run, &own_token(&run).await, "1", declined(60)).await.unwrap();
    // A tool may repeat the agent's words, so only its reporter can say that it failed.
    let is_error = json!({"failed": false, "result": r#"{"content":[],"isError":true}"#});
    report(&run, &fixture.admin, "1", merged(declined(60), is_error)).await.unwrap();
    assert_eq!(total(&fixture, &run).await, 90);

    let other = run.on(&fixture.replica().await);
    for through in [&run, &other] {
        report(through, &fixture.admin, "1", declined(60)).await.unwrap();
        assert_eq!(total(&fixture, &other).await, 30);
    }
    let events = events_of(&run, "counters.given_back").await;
    assert_eq!((events.len(), &events[0]["by"]), (1, &json!("admin")));

    let again = run.try_call("1", "refund", &refund("a", 60).to_string()).await.unwrap_err();
    assert!(matches!(again, Error::Conflict(_)), "{again}");
    assert_mentions(again, "do not run this call");
    assert_eq!(run.call("2", "refund", refund("a", 70)).await.verdict, Verdict::Allow);
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_token_that_is_bound_to_a_profile_gives_nothing_back() {
    let fixture = fixture(&[LIMIT]).await;
    let (run, bound) = bound_run(&fixture, json!({"tools": tools()})).await;
    run.call("1", "refund", refund("a", 30)).await;
    report(&run, &bound, "1", declined(30)).await.unwrap();
    assert!(run.try_execute(&claim(Some("2"))).await.unwrap().claimed);
    end(&run, &bound, "2", "failed").await;
    assert_eq!(total(&fixture, &run).await, 90);
}

#[tokio::test]
async fn an_addition_stays_unless_its_policy_asked_for_it_back() {
    let fixture = fixture(&[&LIMIT.replace(", give_back: true", "")]).await;
    let run = fixture.run(json!({})).await;
    run.call("1", "refund", refund("a", 60)).await;
    report(&run, &fixture.admin, "1", declined(60)).await.unwrap();
    assert_eq!(total(&fixture, &run).await, 60);
}

#[tokio::test]
async fn an_approved_call_gives_back_too_with_no_evidence_kept() {
    let fixture = fixture(&[LIMIT, "  - {name: asks, verdict: ask, tool: refund}"]).await;
    let (run, watcher) =
        (fixture.run(json!({"evidence": false})).await, fixture.run(json!({})).await);
    fixture.vote(&run.call("1", "refund", refund("a", 60)).await, Vote::Approve).await.unwrap();
    assert_eq!(total(&fixture, &watcher).await, 60);
    report(&run, &fixture.admin, "1", declined(60)).await.unwrap();
    assert_eq!(total(&fixture, &watcher).await, 0);
}

#[tokio::test]
async fn an_executions_end_is_proof_only_if_it_is_definite_and_a_members() {
    let fixture = fixture(&[LIMIT]).await;
    for (status, is_member, expected) in [
        ("failed", true, 0),
        ("not_sent", true, 0),
        ("ambiguous", true, 60),
        ("succeeded", true, 60),
        ("failed", false, 60),
        ("not_sent", false, 60),
    ] {
        fixture.advance_ms(86_400_000);
        let run = fixture.run(json!({})).await;
        let by = if is_member { fixture.admin.clone() } else { own_token(&run).await };
        assert!(run.try_execute(&claim(Some("1"))).await.unwrap().claimed);
        end(&run, &by, "1", status).await;
        // What comes after an execution's end does not make it a failure.
        end(&run, &by, "1", "failed").await;
        report(&run, &by, "1", declined(60)).await.unwrap();
        assert_eq!(total(&fixture, &run).await, expected, "{status} {is_member}");
        fixture.assert_replays(&run).await;
    }
}

#[tokio::test]
async fn a_call_that_was_not_sent_and_given_back_must_pass_the_gate_again() {
    let fixture = fixture(&[LIMIT]).await;
    let run = fixture.run(json!({})).await;
    let first = run.try_execute(&claim(None)).await.unwrap().decision.tool_call_id;
    end(&run, &fixture.admin, first.as_str(), "not_sent").await;
    let second = run.try_execute(&claim(None)).await.unwrap();
    assert!(second.claimed && second.decision.tool_call_id != first);
    assert_eq!(total(&fixture, &run).await, 60);

    let retried = run.try_execute(&claim(Some(first.as_str()))).await.unwrap();
    assert_eq!(
        (outcome(&retried).as_str(), retried.claimed),
        ("deny run given_back withheld", false)
    );
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn the_broker_gives_back_when_the_tool_answers_with_an_error() {
    let (fixture, remote) = (fixture(&[LIMIT]).await, Remote::start().await);
    fixture.connect(&fixture.admin, "shop", remote.connection(json!({}))).await.unwrap();
    let run = fixture.connected_run(json!({})).await;
    for (customer, status, expected) in
        [("unknown", "failed", 0), ("hangs-up", "ambiguous", 10), ("a", "succeeded", 20)]
    {
        let executed = run.execute("refund", refund(customer, 10)).await;
        assert_eq!(
            (executed.execution.to_string(), total(&fixture, &run).await),
            (status.into(), expected)
        );
    }
    // The first attempt finds its session gone, and the second is counted all the same.
    remote.script().epoch += 1;
    assert_eq!(
        outcome(&run.execute("refund", refund("b", 10)).await),
        "allow policy allowed succeeded"
    );
    assert_eq!(total(&fixture, &run).await, 30);
    let events = events_of(&run, "counters.given_back").await;
    assert_eq!((events.len(), &events[0]["by"]), (1, &Value::Null));
    fixture.assert_replays(&run).await;
}

#[test]
fn nothing_is_taken_from_a_counter_that_may_have_expired_or_has_stopped() {
    let counter = Counter { scope: Scope::Tenant, id: Digest::of("") };
    for (total, keep_seconds, now_ms, expected) in [
        (8, Some(1), 1_499, Some(3)),
        (8, Some(1), 1_500, None),
        (8, None, u64::MAX, Some(3)),
        (4, None, 500, None),
        (u64::MAX, None, 500, None),
    ] {
        let addition = Addition { counter, amount: 5, keep_seconds, give_back: true };
        let reduced = CounterRecord { total, expires_at_ms: None }.minus(&addition, 500, now_ms);
        assert_eq!(reduced.map(|counter| counter.total), expected, "{total} at {now_ms}");
    }
}
