use std::time::Duration;

use futures_util::future::join_all;
use lockgate_api::{ApprovalQuery, CallRequest, CardDecision, Error, RunStatus, Vote};
use lockgate_gate::{Decision, Verdict};
use lockgate_ledger::ApprovalStatus;
use serde_json::json;

use crate::support::{
    Fixture, Run, assert_mentions, brief,
    guest::{ALLOW, ASK, ASK_OTHER, bundle_of},
    refund,
};

const ASKED: &str = "tool.requested approval.requested";

async fn ask(run: &Run) -> Decision {
    run.call("big", "refund", refund("a", 300)).await
}

#[tokio::test]
async fn a_card_waits_without_holding_up_the_run_and_survives_a_restart() {
    let mut fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let pending = ask(&run).await;
    assert_eq!(brief(&pending), "require_approval policy large_refund");
    assert_eq!(run.view().await.status, RunStatus::AwaitingApproval);
    assert_eq!(run.call("small", "refund", refund("b", 1)).await.verdict, Verdict::Allow);

    fixture.restart().await;
    let run = fixture.rejoin(&run);
    assert_eq!(ask(&run).await, pending);
    let page = fixture
        .gate
        .runtime
        .approvals
        .approvals(&fixture.admin, ApprovalQuery::default())
        .await
        .unwrap();
    let [card] = &page.approvals[..] else { panic!("{page:?}") };
    assert_eq!(card.arguments.as_ref().unwrap().get(), r#"{"amount":300,"customer":"a"}"#);
    assert_eq!(card.expires_at_ms - card.created_at_ms, 600_000);
    assert_eq!(json!(card.asks[0].reviewer), json!({"type": "human", "group": "finance"}));

    let approved = fixture.vote(&pending, Vote::Approve).await.unwrap().call;
    assert_eq!(brief(&approved), "allow approval approved");
    assert_eq!(
        (&approved.approval_id, approved.original_verdict),
        (&pending.approval_id, Some(pending.verdict))
    );
    assert_eq!(ask(&run).await, approved);
    assert_eq!(run.view().await.status, RunStatus::Active);
    assert_eq!(
        run.event_types().await,
        format!("{ASKED} tool.requested tool.decision approval.decided tool.decision")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_deciders_only_one_writes() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let pending = ask(&run).await;
    let votes =
        join_all((0..20).map(|n| fixture.vote(&pending, [Vote::Approve, Vote::Deny][n % 2]))).await;
    let (won, lost): (Vec<_>, Vec<_>) = votes.into_iter().partition(Result::is_ok);
    let [Ok(winner)] = &won[..] else { panic!("{won:?}") };
    assert!(lost.iter().all(|loss| matches!(loss, Err(Error::Conflict(_)))), "{lost:?}");
    assert_eq!(ask(&run).await, winner.call);
    assert_eq!(run.event_types().await, format!("{ASKED} approval.decided tool.decision"));
}

#[tokio::test]
async fn a_failed_append_rolls_the_swap_back() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let pending = ask(&run).await;
    fixture.database.break_ledger().await;
    for vote in [Vote::Approve, Vote::Deny] {
        assert!(matches!(fixture.vote(&pending, vote).await, Err(Error::Unavailable(_))));
    }
    fixture.database.mend_ledger().await;
    assert_eq!(ask(&run).await, pending);
    assert_eq!(fixture.database.count("counters").await, 0);
    assert_eq!(fixture.vote(&pending, Vote::Approve).await.unwrap().call.verdict, Verdict::Allow);
}

#[tokio::test]
async fn a_card_expires_to_a_denial_whoever_notices_first() {
    let fixture = Fixture::refunds().await;
    // With the sweeper stopped, only what each case does can notice.
    fixture.gate.runtime.core.tasks.stopping().cancel();
    for noticer in ["approver", "agent", "sweeper"] {
        let run = fixture.run(json!({"approval_timeout_seconds": 30})).await;
        let pending = ask(&run).await;
        fixture.advance_ms(29_999);
        fixture.gate.runtime.sweeper.sweep().await.unwrap();
        assert_eq!(ask(&run).await, pending);
        fixture.advance_ms(1);
        match noticer {
            "approver" => {
                assert_mentions(fixture.vote(&pending, Vote::Approve).await.unwrap_err(), "expired")
            }
            "agent" => assert_eq!(ask(&run).await.verdict, Verdict::Deny),
            _ => fixture.gate.runtime.sweeper.sweep().await.unwrap(),
        }
        assert_eq!(
            run.event_types().await,
            format!("{ASKED} approval.decided tool.decision"),
            "{noticer}"
        );
        assert_eq!(brief(&ask(&run).await), "deny approval approval_expired");
    }
}

#[tokio::test]
async fn on_approval_the_gate_runs_again_and_a_denial_wins() {
    let fixture = Fixture::refunds().await;
    let (one, other) = (fixture.run(json!({})).await, fixture.run(json!({})).await);
    let (first, second) = (ask(&one).await, ask(&other).await);
    fixture.vote(&first, Vote::Approve).await.unwrap();
    let late = fixture.vote(&second, Vote::Approve).await.unwrap();
    assert_eq!(
        (late.status, brief(&late.call).as_str()),
        (ApprovalStatus::Approved, "deny policy daily_limit")
    );
    assert_eq!(ask(&other).await, late.call);

    let timed = fixture.run(json!({"budget": {"max_wall_seconds": 5}})).await;
    let pending = timed.call("1", "refund", refund("b", 300)).await;
    fixture.advance_ms(5_000);
    assert_eq!(
        brief(&fixture.vote(&pending, Vote::Approve).await.unwrap().call),
        "deny budget max_wall_seconds"
    );
}

#[tokio::test]
async fn an_ask_that_the_card_did_not_cover_needs_a_new_card() {
    let on_odd_times = format!(
        "(if (result i32) (i32.wrap_i64 (i64.and (call $now) (i64.const 1))) (then {ASK_OTHER}) (else {ALLOW}))"
    );
    let fixture = Fixture::with(bundle_of(&[ASK, &on_odd_times])).await;
    let run = fixture.run(json!({})).await;
    let first = ask(&run).await;
    fixture.advance_ms(1);
    let second = fixture.vote(&first, Vote::Approve).await.unwrap().call;
    assert_eq!(brief(&second), "require_approval policy other");
    assert_ne!(second.approval_id, first.approval_id);
    assert_eq!(ask(&run).await, second);
    assert!(matches!(fixture.vote(&first, Vote::Approve).await, Err(Error::Conflict(_))));

    assert_eq!(fixture.vote(&second, Vote::Approve).await.unwrap().call.verdict, Verdict::Allow);
    assert_eq!(
        run.event_types().await,
        format!("{ASKED} approval.decided approval.requested approval.decided tool.decision")
    );
}

#[tokio::test]
async fn a_waiter_gets_the_approvers_message() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let card = ask(&run).await.approval_id.unwrap();
    let request = CallRequest::new("big", "refund", &refund("a", 300).to_string()).unwrap();
    let waiting = fixture.gate.runtime.decider.decide(
        &fixture.admin,
        &run.id,
        request.waiting(Duration::from_secs(600)),
    );
    let denying = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let decision = CardDecision::deny(Some("offer a voucher".into()));
        fixture
            .gate
            .runtime
            .approvals
            .decide_approval(&fixture.admin, &card, decision)
            .await
            .unwrap()
            .call
    };
    let (waited, denied) = tokio::join!(waiting, denying);
    assert_eq!(waited.unwrap(), denied);
    assert_eq!(
        (brief(&denied).as_str(), denied.reason.message.as_str()),
        ("deny approval approval_denied", "offer a voucher")
    );
    assert!(!fixture.database.holds("offer a voucher").await);
}

#[tokio::test]
async fn ending_a_run_closes_its_cards_and_no_others() {
    let fixture = Fixture::refunds().await;
    let (run, other) = (fixture.run(json!({})).await, fixture.run(json!({})).await);
    let (pending, untouched) = (ask(&run).await, ask(&other).await);
    for _ in 0..2 {
        assert_eq!(
            fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap().status,
            RunStatus::Ended
        );
    }
    assert_eq!(
        run.event_types().await,
        format!("{ASKED} approval.decided tool.decision run.ended")
    );
    assert_mentions(fixture.vote(&pending, Vote::Approve).await.unwrap_err(), "closed");
    assert_eq!(brief(&ask(&run).await), "deny run run_ended");
    assert_eq!(brief(&run.call("later", "refund", refund("a", 1)).await), "deny run run_ended");
    assert_eq!(ask(&other).await, untouched);
}

#[tokio::test]
async fn with_evidence_off_it_is_kept_only_while_a_card_waits() {
    let fixture = Fixture::refunds().await;
    for ending in ["approve", "deny", "end"] {
        let run = fixture.run(json!({"evidence": false})).await;
        run.call("small", "refund", refund("a", 1)).await;
        let pending = run.call("big", "refund", refund(ending, 300)).await;
        let card = async || {
            fixture
                .gate
                .runtime
                .approvals
                .approval(&fixture.admin, pending.approval_id.as_ref().unwrap())
                .await
                .unwrap()
        };
        assert_mentions(card().await.arguments.unwrap(), ending);
        match ending {
            "approve" => drop(fixture.vote(&pending, Vote::Approve).await.unwrap()),
            "deny" => drop(fixture.vote(&pending, Vote::Deny).await.unwrap()),
            _ => {
                drop(fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap())
            }
        }
        assert!(card().await.arguments.is_none());
        assert_eq!(fixture.database.count("calls WHERE sealed_evidence IS NOT NULL").await, 0);
    }
}

#[tokio::test]
async fn cards_are_paged_without_loss() {
    let fixture = Fixture::refunds().await;
    let run = fixture.run(json!({})).await;
    let ids: Vec<_> = (0..130).map(|n| n.to_string()).collect();
    let asked = join_all(ids.iter().map(|id| run.call(id, "refund", refund(id, 300)))).await;
    let mut expected: Vec<_> =
        asked.into_iter().map(|decision| decision.approval_id.unwrap()).collect();
    expected.sort();

    let mut query = ApprovalQuery::default();
    let first =
        fixture.gate.runtime.approvals.approvals(&fixture.admin, query.clone()).await.unwrap();
    query.after = first.next;
    let second = fixture.gate.runtime.approvals.approvals(&fixture.admin, query).await.unwrap();
    assert_eq!(second.next, None);
    assert_eq!(
        first.approvals.into_iter().chain(second.approvals).map(|card| card.id).collect::<Vec<_>>(),
        expected
    );
}
