//! What a remembered rule answers, and what it never does.

use lockgate_api::{CardDecision, Error, Vote};
use lockgate_gate::RuleScope;
use serde_json::json;

use super::{ASKS, REMEMBERED, fixture, hand_over, listed, offering, options, remember};
use crate::support::{Fixture, assert_mentions, brief, guest, merged, typed};

#[tokio::test]
async fn a_call_is_allowed_once_all_its_rules_are_remembered_for_its_policy_and_tool() {
    let fixture = fixture().await;
    let run = fixture.run(options(json!({}))).await;
    let asked = run.call("1", "t", offering(&["b", "a"])).await;
    assert_eq!(asked.remember, ["a", "b"]);
    assert_eq!(fixture.card(&asked).await.remember, ["a", "b"]);
    assert_eq!(run.call("1", "t", offering(&["b", "a"])).await, asked);

    let decided = remember(&fixture, &asked, RuleScope::Run).await.unwrap();
    assert_eq!(brief(&decided.call), "allow approval approved");
    assert_eq!(decided.remembered.len(), 2);
    assert!(run.call("1", "t", offering(&["b", "a"])).await.remember.is_empty());
    for (tool, arguments, expected) in [
        ("t", offering(&["a"]), REMEMBERED),
        ("t", offering(&["a", "b"]), REMEMBERED),
        ("t", offering(&["a", "c"]), ASKS),
        ("t", offering(&["a "]), ASKS),
        ("t", offering(&[]), ASKS),
        ("u", offering(&["a"]), ASKS),
        ("t", json!({"other_ask": {"remember": ["a"]}}), ASKS),
        ("t", json!({}), "allow policy allowed"),
    ] {
        assert_eq!(brief(&run.ask(tool, arguments.clone()).await), expected, "{tool} {arguments}");
    }
    assert_eq!(brief(&hand_over(&run, "2", offering(&["a"])).await), REMEMBERED);
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_rule_lifts_no_denial_and_its_calls_are_counted() {
    let fixture = fixture().await;
    let run = fixture.run(options(json!({}))).await;
    remember(&fixture, &run.ask("t", offering(&["a"])).await, RuleScope::Project).await.unwrap();
    for (more, expected) in [
        (json!({"deny": true}), "deny policy refused"),
        (json!({"other_ask": {"remember": 1}}), "deny policy policy_failed"),
        (json!({"spend": 6}), REMEMBERED),
        (json!({"spend": 5}), "deny policy spent"),
        (json!({"spend": 4}), REMEMBERED),
    ] {
        let decision = run.ask("t", merged(offering(&["a"]), more.clone())).await;
        assert_eq!(brief(&decision), expected, "{more}");
    }
    for (more, expected) in [
        (json!({"autonomous": true, "hand_over": false}), "deny autonomy needs_approval"),
        (json!({"trust_tier": "read_only"}), "deny trust_tier read_only"),
    ] {
        let run = fixture.run(options(more)).await;
        assert_eq!(brief(&run.ask("t", offering(&["a"])).await), expected);
    }
}

#[tokio::test]
async fn an_ask_is_not_remembered_unless_every_policy_offers_rules_to_any_one_person() {
    let fixture = fixture().await;
    let run = fixture.run(options(json!({}))).await;
    remember(&fixture, &run.ask("t", offering(&["a"])).await, RuleScope::Run).await.unwrap();
    for arguments in [
        offering(&[]),
        offering(&["a", "hidden\u{202e}"]),
        json!({"ask": {"remember": ["a"]}, "other_ask": "with no rule"}),
        json!({"ask": {"remember": ["a"], "reviewer": "group:ops"}}),
        json!({"ask": {"remember": ["a"], "approvers": 2}}),
        json!({"ask": {"remember": ["a"], "reviewer": "auto"}}),
    ] {
        let asked = run.ask("t", arguments.clone()).await;
        assert_eq!((&*brief(&asked), asked.remember.len()), (ASKS, 0), "{arguments}");
        let refusal = remember(&fixture, &asked, RuleScope::Run).await.unwrap_err();
        assert_mentions(refusal, "cannot be remembered");
        let card = fixture.card(&asked).await;
        assert_eq!((card.remember.len(), card.votes.len()), (0, 0), "{arguments}");
    }

    let both = json!({"ask": {"remember": ["a"]}, "other_ask": {"remember": ["b"]}});
    let asked = run.ask("t", both.clone()).await;
    assert_eq!(asked.remember, ["b"]);
    let denial = typed(json!({"decision": "deny", "remember": "run"}));
    let card = asked.approval_id.as_ref().unwrap();
    let refusal = fixture
        .gate
        .runtime
        .approvals
        .decide_approval(&fixture.admin, card, denial)
        .await
        .unwrap_err();
    assert_mentions(refusal, "only an approval can be remembered");
    remember(&fixture, &asked, RuleScope::Run).await.unwrap();
    assert_eq!(brief(&run.ask("t", both).await), REMEMBERED);
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn an_ask_of_the_permissions_stage_is_not_remembered() {
    let fixture = Fixture::with(guest::bundle_of(&[guest::OFFER])).await;
    let definitions = "loop: {name: l, capabilities: [install_loops], delivery: [embed]}
roles: {r: {permissions: [install_loops]}}
agents: {a: {role: r, tools: [propose_loop]}}";
    fixture.define(definitions).await.unwrap();
    let run = fixture.agent_run(json!({"loop": "l", "kind": "visitor"})).await;
    let asked = run.ask("propose_loop", json!({"name": "x"})).await;
    assert_eq!(brief(&asked), "require_approval permission asks_first");
    assert!(asked.remember.is_empty());
    let refusal = remember(&fixture, &asked, RuleScope::Run).await.unwrap_err();
    assert_mentions(refusal, "cannot be remembered");
}

#[tokio::test]
async fn a_rule_holds_in_its_run_or_in_its_creators_runs_in_its_workspace() {
    let mut fixture = fixture().await;
    let first = fixture.run(options(json!({}))).await;
    for (rule, scope) in [("run", RuleScope::Run), ("project", RuleScope::Project)] {
        remember(&fixture, &first.ask("t", offering(&[rule])).await, scope).await.unwrap();
    }
    fixture.restart().await;
    let ada = fixture.member("ada", json!({"roles": ["client"]})).await;
    let adas = fixture
        .gate
        .runtime
        .run_creator
        .create_run(&ada, typed(options(json!({"bundle": "b"}))))
        .await
        .unwrap();
    let nowhere = fixture.run(options(json!({"workspace": null}))).await;
    for (what, run, expected) in [
        ("the same run", fixture.rejoin(&first), [REMEMBERED, REMEMBERED]),
        ("a later run", fixture.run(options(json!({}))).await, [ASKS, REMEMBERED]),
        ("beneath it", fixture.run(options(json!({"workspace": "/w/a"}))).await, [ASKS, ASKS]),
        ("another member's", fixture.run_from(adas), [ASKS, ASKS]),
        ("no workspace", nowhere.clone(), [ASKS, ASKS]),
    ] {
        for (rule, expected) in ["run", "project"].into_iter().zip(expected) {
            assert_eq!(brief(&run.ask("t", offering(&[rule])).await), expected, "{what}: {rule}");
        }
    }
    let asked = nowhere.ask("t", offering(&["a"])).await;
    let refusal = remember(&fixture, &asked, RuleScope::Project).await.unwrap_err();
    assert_mentions(refusal, "has no workspace");
    assert!(fixture.card(&asked).await.votes.is_empty());

    fixture.gate.runtime.run_ender.end_run(&fixture.admin, &first.id).await.unwrap();
    assert_eq!(
        Vec::from_iter(listed(&fixture).await.into_iter().map(|rule| rule.text)),
        ["project"]
    );
}

#[tokio::test]
async fn a_rule_starts_and_stops_at_once_on_every_replica_and_its_decisions_still_replay() {
    let fixture = fixture().await;
    let here = fixture.run(options(json!({}))).await;
    let there = here.on(&fixture.replica().await);
    let asked = there.ask("t", offering(&["a"])).await;
    let rule = remember(&fixture, &asked, RuleScope::Project).await.unwrap().remembered.remove(0);
    assert_eq!(brief(&there.ask("t", offering(&["a"])).await), REMEMBERED);
    assert_eq!(here.events().await.pop().unwrap()["remembered"], json!([rule.id]));

    fixture.gate.runtime.rules.remove_remembered(&fixture.admin, &rule.id).await.unwrap();
    assert_eq!(brief(&there.ask("t", offering(&["a"])).await), ASKS);
    let again = fixture.gate.runtime.rules.remove_remembered(&fixture.admin, &rule.id).await;
    assert!(matches!(again, Err(Error::NotFound(_))), "{again:?}");
    fixture.assert_replays(&here).await;

    let log = fixture.gate.runtime.log.audit_log(&fixture.admin, 0, 100).await.unwrap();
    assert_eq!(log.iter().filter(|entry| entry.body.contains(rule.id.as_str())).count(), 2);
}

#[tokio::test]
async fn a_rules_text_is_nowhere_in_the_clear() {
    let fixture = fixture().await;
    let run = fixture.run(options(json!({}))).await;
    let call = offering(&["a-private-host"]);
    hand_over(&run, "1", call.clone()).await;
    remember(&fixture, &run.ask("t", call.clone()).await, RuleScope::Project).await.unwrap();
    assert_eq!(brief(&run.ask("t", call).await), REMEMBERED);
    assert_eq!(listed(&fixture).await[0].text, "a-private-host");
    assert!(fixture.database.holds("approval.handed_over").await);
    assert!(!fixture.database.holds("a-private-host").await);
}

#[tokio::test]
async fn only_whoever_wins_the_card_and_may_approve_leaves_a_rule() {
    let fixture = fixture().await;
    let (gate, always) = (&fixture.gate, || CardDecision::remember(RuleScope::Project));
    let client = fixture.member("app", json!({"roles": ["client"]})).await;
    let created = gate
        .runtime
        .run_creator
        .create_run(&client, typed(options(json!({"bundle": "b"}))))
        .await
        .unwrap();
    let run = fixture.run_from(created);
    let asked = run.ask("t", offering(&["a"])).await;
    for caller in
        [client, gate.runtime.authenticator.authenticate(&run.created.token).await.unwrap()]
    {
        let refusal = gate.runtime.approvals.decide_approval(
            &caller,
            asked.approval_id.as_ref().unwrap(),
            always(),
        );
        assert!(matches!(refusal.await, Err(Error::Forbidden(_))));
    }
    fixture.vote(&asked, Vote::Deny).await.unwrap();
    assert!(matches!(
        remember(&fixture, &asked, RuleScope::Project).await,
        Err(Error::Conflict(_))
    ));
    assert!(listed(&fixture).await.is_empty());
}

#[tokio::test]
async fn a_bar_on_self_approval_stops_a_members_rules_in_their_own_runs() {
    let fixture = fixture().await;
    let run = fixture.run(options(json!({}))).await;
    remember(&fixture, &run.ask("t", offering(&["own"])).await, RuleScope::Run).await.unwrap();
    let bar = typed(json!({"bar_self_approval": true}));
    fixture.gate.runtime.tenants.change_settings(&fixture.admin, bar).await.unwrap();
    let asked = run.ask("t", offering(&["own"])).await;
    assert_eq!(brief(&asked), ASKS);

    let ada = fixture.member("ada", json!({"roles": ["approver"]})).await;
    let (card, always) = (asked.approval_id.unwrap(), CardDecision::remember(RuleScope::Run));
    fixture.gate.runtime.approvals.decide_approval(&ada, &card, always).await.unwrap();
    assert_eq!(brief(&run.ask("t", offering(&["own"])).await), REMEMBERED);
}
