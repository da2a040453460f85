//! The user's answer to an ask that was handed over, and the suggestions that come of answers.

use lockgate_api::{Acceptance, Error, SuggestionQuery, Vote};
use lockgate_gate::RuleScope;
use serde_json::{Value, json};

use super::{ASKS, REMEMBERED, answer, fixture, hand_over, listed, offering, options};
use crate::support::{Fixture, assert_mentions, brief, typed};

fn spending(amount: u64) -> Value {
    json!({"ask": "may I?", "spend": amount})
}

/// Each as its text and its count of approvals.
async fn suggested(fixture: &Fixture, query: Value) -> Vec<String> {
    let found =
        fixture.gate.runtime.suggester.suggestions(&fixture.admin, typed(query)).await.unwrap();
    found.suggestions.iter().map(|each| format!("{} {}", each.text, each.approvals)).collect()
}

#[tokio::test]
async fn an_approval_is_recorded_and_counted_once_and_a_denial_counts_nothing() {
    let fixture = fixture().await;
    for evidence in [true, false] {
        let run = fixture.run(options(json!({"evidence": evidence}))).await;
        let there = run.on(&fixture.replica().await);
        for id in ["yes", "no", "unanswered"] {
            assert_eq!(brief(&hand_over(&run, id, spending(6)).await), ASKS);
        }
        let (first, second) =
            tokio::join!(answer(&run, "yes", Vote::Approve), answer(&there, "yes", Vote::Approve));
        first.and(second).unwrap();
        answer(&run, "no", Vote::Deny).await.unwrap();
        assert_eq!(brief(&run.ask("t", json!({"spend": 5})).await), "deny policy spent");
        assert_eq!(brief(&run.ask("t", json!({"spend": 4})).await), "allow policy allowed");

        let events = run.events().await;
        let answers = events.iter().filter(|event| event["type"] == "approval.answered");
        let answers = answers.map(|event| json!([event["tool_call_id"], event["decision"]]));
        assert_eq!(Value::from_iter(answers), json!([["yes", "approve"], ["no", "deny"]]));
        if evidence {
            fixture.assert_replays(&run).await;
        }
    }
}

#[tokio::test]
async fn only_a_call_that_was_handed_over_takes_an_answer_and_only_one() {
    let fixture = fixture().await;
    let run = fixture.run(options(json!({}))).await;
    let card = run.call("card", "t", spending(1)).await;
    run.call("allowed", "t", json!({})).await;
    run.call("denied", "t", json!({"deny": true})).await;
    hand_over(&run, "answered", spending(1)).await;
    hand_over(&run, "late", json!({"ask": {"remember": ["a"]}, "spend": 1})).await;
    answer(&run, "answered", Vote::Deny).await.unwrap();
    for (id, expected) in [
        ("card", "was not handed over"),
        ("allowed", "was not handed over"),
        ("denied", "was not handed over"),
        ("answered", "has already denied"),
    ] {
        assert_mentions(answer(&run, id, Vote::Approve).await.unwrap_err(), expected);
    }
    assert!(matches!(answer(&run, "unknown", Vote::Approve).await, Err(Error::NotFound(_))));
    assert!(fixture.card(&card).await.votes.is_empty());

    fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap();
    assert!(matches!(answer(&run, "late", Vote::Approve).await, Err(Error::RunEnded)));
    let sealed = "calls WHERE sealed_rules IS NOT NULL OR sealed_additions IS NOT NULL";
    assert_eq!(fixture.database.count(sealed).await, 1);
    fixture.gate.runtime.retention.erase_run_data(&fixture.admin, &run.id).await.unwrap();
    assert_eq!(fixture.database.count(sealed).await, 0);
}

#[tokio::test]
async fn what_was_approved_and_never_denied_is_suggested_and_holds_only_once_accepted() {
    let fixture = fixture().await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let run = fixture.run(options(json!({}))).await;
    let elsewhere = fixture.run(options(json!({"workspace": "/elsewhere"}))).await;
    for (index, (run, rule, vote)) in [
        (&run, "often", Vote::Approve),
        (&run, "often", Vote::Approve),
        (&run, "disputed", Vote::Deny),
        (&run, "disputed", Vote::Approve),
        (&elsewhere, "far", Vote::Approve),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(hand_over(run, &index.to_string(), offering(&[rule])).await.remember, [rule]);
        answer(run, &index.to_string(), vote).await.unwrap();
    }
    hand_over(&run, "open", offering(&["unanswered"])).await;
    fixture.vote(&run.ask("t", offering(&["by card"])).await, Vote::Approve).await.unwrap();
    let here = json!({"directory": "/w/src"});
    assert_eq!(suggested(&fixture, here.clone()).await, ["often 2", "by card 1"]);
    assert_eq!(suggested(&fixture, json!({"run": elsewhere.id})).await, ["far 1"]);
    assert_eq!(suggested(&fixture, json!({})).await.len(), 3);
    assert!(suggested(&fixture, json!({"directory": "/work"})).await.is_empty());
    assert_eq!(brief(&run.ask("t", offering(&["often"])).await), ASKS);

    let often = gate
        .runtime
        .suggester
        .suggestions(admin, typed(here.clone()))
        .await
        .unwrap()
        .suggestions
        .remove(0)
        .id;
    let accept = async |ids: &[&str], scope| {
        let ids = ids.iter().map(|id| id.parse().unwrap()).collect();
        gate.runtime
            .suggester
            .accept_suggestions(admin, Acceptance::new(ids, scope, SuggestionQuery::default()))
            .await
    };
    let refusal = accept(&[often.as_str(), "rule_0"], RuleScope::Project).await.unwrap_err();
    assert_mentions(refusal, "`rule_0` is not a suggestion");
    gate.runtime.run_ender.end_run(admin, &run.id).await.unwrap();
    assert_mentions(accept(&[often.as_str()], RuleScope::Run).await.unwrap_err(), "has ended");
    assert!(listed(&fixture).await.is_empty());

    accept(&[often.as_str()], RuleScope::Project).await.unwrap();
    let later = fixture.run(options(json!({}))).await;
    assert_eq!(brief(&later.ask("t", offering(&["often"])).await), REMEMBERED);
    assert_eq!(brief(&elsewhere.ask("t", offering(&["often"])).await), ASKS);
    assert_eq!(suggested(&fixture, here.clone()).await, ["by card 1"]);
    gate.runtime.retention.erase_run_data(admin, &run.id).await.unwrap();
    assert!(suggested(&fixture, here).await.is_empty());
}
