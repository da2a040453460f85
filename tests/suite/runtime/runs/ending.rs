//! What a call, a retry and a token get once their run has ended or is out of time.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use lockgate_api::{Error, Vote};
use lockgate_runtime::Clock;
use serde_json::json;

use crate::support::{Fixture, assert_mentions, brief, example, guest, outcome, refund, typed};

const ENDED: &str = "deny run run_ended";

#[tokio::test]
async fn a_retry_is_marked_as_a_repeat_and_is_never_allowed_after_the_end() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    // It has not heard of the end.
    let elsewhere = run.on(&fixture.replica().await);
    fixture
        .vote(&run.call("approved", "refund", refund("b", 300)).await, Vote::Approve)
        .await
        .unwrap();
    for (id, amount) in [("allowed", 1), ("denied", 900)] {
        let first = run.call(id, "refund", refund("a", amount)).await;
        let retry = elsewhere.call(id, "refund", refund("a", amount)).await;
        assert_eq!((first.repeat, retry.repeat, &retry), (false, true, &first));
    }

    let end = fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap().seq;
    for (id, arguments) in [("allowed", refund("a", 1)), ("approved", refund("b", 300))] {
        let late = elsewhere.call(id, "refund", arguments).await;
        assert_eq!((brief(&late).as_str(), late.seq), (ENDED, end), "{id}");
    }
    assert_eq!(
        brief(&run.call("denied", "refund", refund("a", 900)).await),
        "deny policy daily_limit"
    );
    let other = run.call_when_compiled("allowed", "refund", &refund("a", 2)).await;
    assert!(matches!(other, Err(Error::Conflict(_))));
}

#[tokio::test]
async fn an_ask_is_not_handed_over_again_after_the_end() {
    let fixture = Fixture::with(guest::bundle_of(&[guest::ASK])).await;
    let run = fixture.run(json!({"hand_over": true})).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 1), "hand_over": true});
    let decide = async || {
        fixture.gate.runtime.decider.decide(&fixture.admin, &run.id, typed(call.clone())).await
    };
    assert_eq!(decide().await.unwrap().approval_id, None);
    fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap();
    assert_eq!(brief(&decide().await.unwrap()), ENDED);
}

#[tokio::test]
async fn an_execution_is_not_allowed_after_the_end_and_says_how_far_it_got() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let claim = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 1), "claim": true, "claim_key": "k"});
    let execute = async || run.try_execute(&claim.to_string()).await.unwrap();
    assert!(!execute().await.decision.repeat && execute().await.decision.repeat);

    fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap();
    let late = execute().await;
    assert_eq!((outcome(&late), late.claimed), (format!("{ENDED} started"), false));
    let agent = fixture.gate.runtime.authenticator.authenticate(&run.created.token).await.unwrap();
    let (call, report) = ("1".parse().unwrap(), typed(json!({"execution": "succeeded"})));
    fixture.gate.executor.report_execution(&agent, &run.id, &call, report).await.unwrap();
    assert_eq!(outcome(&execute().await), format!("{ENDED} succeeded"));
}

#[tokio::test]
async fn an_ended_runs_token_stores_nothing_and_reads_no_events() {
    let fixture = Fixture::refunds().await;
    let (gate, admin, run) = (&fixture.gate, &fixture.admin, fixture.run(json!({})).await);
    let replica = fixture.replica().await;
    let agent = replica.runtime.authenticator.authenticate(&run.created.token).await.unwrap();
    run.call("1", "refund", refund("a", 1)).await;
    let mut feed = replica.runtime.events.follow_events(&agent, &run.id, 3).await.unwrap();

    let end = gate.runtime.run_ender.end_run(admin, &run.id).await.unwrap().seq;
    for is_erased in [false, true] {
        if is_erased {
            gate.runtime.retention.erase_run_data(admin, &run.id).await.unwrap();
        }
        assert!(matches!(
            replica.runtime.events.events(&agent, &run.id, 0, 9).await,
            Err(Error::RunEnded)
        ));
        assert!(matches!(
            replica.runtime.events.follow_events(&agent, &run.id, 0).await,
            Err(Error::RunEnded)
        ));
        for id in ["1", "2"] {
            assert_eq!(brief(&run.on(&replica).call(id, "refund", refund("a", 1)).await), ENDED);
        }
        let kept = fixture.database.count("calls WHERE sealed_evidence IS NOT NULL").await;
        assert_eq!(kept, i64::from(!is_erased));
    }
    assert_eq!(run.event_types().await, "tool.requested tool.decision run.ended run.erased");
    assert_eq!(feed.next().await.unwrap().unwrap().seq, end);
    assert!(feed.next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_call_that_runs_out_of_time_on_its_way_to_the_commit_is_denied() {
    let [is_queued, is_late] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let (queued, late) = (Arc::clone(&is_queued), Arc::clone(&is_late));
    // The time passes exactly while the call waits for the thread that commits.
    let clock = Clock::new(move || {
        let is_committing = std::thread::current().name() == Some("lockgate-commit");
        late.fetch_or(is_committing && queued.load(Ordering::SeqCst), Ordering::SeqCst);
        1_800_000_000_000 + 60_000 * u64::from(late.load(Ordering::SeqCst))
    });
    let fixture =
        Fixture::configured(example("refunds"), |config| config.runtime.clock = clock).await;
    let run = fixture.run(json!({"budget": {"max_wall_seconds": 60}})).await;
    assert_eq!(brief(&run.call("1", "refund", refund("a", 1)).await), "allow policy allowed");

    is_queued.store(true, Ordering::SeqCst);
    let late = run.call("2", "refund", refund("a", 1)).await;
    assert_eq!(brief(&late), "deny budget max_wall_seconds");
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_call_that_was_allowed_in_time_does_not_start_late() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({"budget": {"max_wall_seconds": 60}})).await;
    run.call("1", "refund", refund("a", 1)).await;
    let booking = || typed(json!({"key": "k", "tokens": 1}));
    fixture.gate.runtime.budgets.reserve(&fixture.admin, &run.id, booking()).await.unwrap();
    fixture.advance_ms(60_000);

    let rebooked = fixture.gate.runtime.budgets.reserve(&fixture.admin, &run.id, booking()).await;
    assert!(matches!(rebooked, Err(Error::OverBudget(_))), "{rebooked:?}");
    let retry = run.call_when_compiled("1", "refund", &refund("a", 1)).await;
    assert_mentions(retry.unwrap_err(), "do not run this call: the run is past its budget");
    let claim =
        json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 1), "claim": true});
    let late = run.try_execute(&claim.to_string()).await.unwrap();
    assert_eq!(outcome(&late), "deny budget max_wall_seconds withheld");
}
