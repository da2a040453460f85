//! Cards that name groups or need several people.

use lockgate_api::{Error, Vote};
use lockgate_engine::{Bundle, PolicyFiles, builtin};
use lockgate_gate::ApprovalId;
use lockgate_runtime::identity::Caller;
use serde_json::{Value, json};

use crate::support::{Fixture, Remote, Run, assert_mentions, brief, refund, tools, typed};

fn bundle(module: &str, sources: &[String]) -> Bundle {
    let policy = |(index, source): (usize, &String)| PolicyFiles {
        name: format!("p{index}").parse().unwrap(),
        module: builtin::module(module).unwrap().into(),
        settings: source.as_bytes().into(),
    };
    Bundle::new("b".parse().unwrap(), sources.iter().enumerate().map(policy).collect()).unwrap()
}

/// One policy for each of `asks`, which asks about every call.
fn asking(asks: &[&str]) -> Bundle {
    let rules = |ask: &&str| format!("default: {{verdict: ask, {ask}}}\nrules: []");
    bundle("builtin:rules", &asks.iter().map(rules).collect::<Vec<_>>())
}

async fn person(fixture: &Fixture, name: &str, groups: &[&str]) -> Caller {
    fixture.member(name, json!({"roles": ["approver", "client"], "groups": groups})).await
}

async fn card(run: &Run) -> ApprovalId {
    run.ask("refund", refund("a", 1)).await.approval_id.unwrap()
}

/// The call's verdict and how many must still approve, or why the vote is refused.
async fn approve(fixture: &Fixture, who: &Caller, card: &ApprovalId) -> String {
    match fixture.gate.runtime.approvals.decide_approval(who, card, Vote::Approve.into()).await {
        Ok(decided) => format!("{} {}", decided.call.verdict, decided.approvals_missing),
        Err(why @ (Error::Forbidden(_) | Error::Conflict(_))) => why.to_string(),
        Err(error) => panic!("{error}"),
    }
}

async fn created_by(fixture: &Fixture, who: &Caller, options: Value) -> Run {
    let new = crate::support::merged(json!({"bundle": "b", "tools": tools()}), options);
    fixture.run_from(fixture.gate.runtime.run_creator.create_run(who, typed(new)).await.unwrap())
}

#[tokio::test]
async fn each_group_needs_a_different_person_and_the_admin_token_is_one() {
    let asks = ["reviewer: {group: finance}", "reviewer: {group: legal}"];
    let fixture = Fixture::with(asking(&asks)).await;
    let both = person(&fixture, "both", &["finance", "legal"]).await;
    let (finance, legal) =
        (person(&fixture, "fin", &["finance"]).await, person(&fixture, "law", &["legal"]).await);
    let run = fixture.run(json!({})).await;
    for (first, second) in
        [(&both, &finance), (&both, &legal), (&fixture.admin, &legal), (&finance, &fixture.admin)]
    {
        let card = card(&run).await;
        assert_eq!(approve(&fixture, first, &card).await, "require_approval 1");
        assert_mentions(approve(&fixture, first, &card).await, "has already approved");
        assert_eq!(approve(&fixture, second, &card).await, "allow 0");
    }
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn one_person_who_votes_many_times_at_once_counts_once() {
    let fixture = Fixture::with(asking(&["approvers: 2"])).await;
    let (ada, card) =
        (person(&fixture, "ada", &[]).await, card(&fixture.run(json!({})).await).await);
    futures_util::future::join_all((0..10).map(|_| approve(&fixture, &ada, &card))).await;
    let card = fixture.gate.runtime.approvals.approval(&ada, &card).await.unwrap();
    assert_eq!((card.votes.len(), card.approvals_missing), (1, 1));
}

#[tokio::test]
async fn rules_rego_and_cedar_can_ask_for_several_approvers() {
    for (module, source) in [
        ("rules", "default: {verdict: ask, reviewer: {group: ops}, approvers: 3}\nrules: []"),
        (
            "rego",
            r#"package main
               approvers.ops := ["a helper of its own"]
               ask contains {"reviewer": "group:ops"} if true
               ask contains {"reviewer": "group:ops", "approvers": 3} if true"#,
        ),
        ("rego", "package main\nask := true\nreviewer := \"group:ops\"\napprovers := 3"),
        ("rego", "package main\nask := true\nreviewer := \"group:ops\"\ndefault approvers := 3"),
        (
            "rego",
            r#"package main
               reviewer := "group:ops"
               verdict := {"verdict": "require_approval", "approvers": 3}
               ask contains "large" if true"#,
        ),
        (
            "rego",
            r#"package main
               ask := true
               reviewer := "group:ops"
               approvers := 3 if input.tool != ""
               listed(approvers, who) if {
                   approvers[_] == who
               }"#,
        ),
        (
            "rego",
            "package main\napprovers(n) := n + 1\nask contains {\"reviewer\": \"group:ops\", \"approvers\": approvers(2)} if true",
        ),
        (
            "rego",
            "package main\napprovers := {\"ada\"}\nask contains {\"reviewer\": \"group:ops\", \"approvers\": 3} if true",
        ),
        (
            "cedar",
            r#"permit (principal, action, resource);
               @ask("why") @reviewer("group:ops") permit (principal, action, resource);
               @ask("why") @reviewer("group:ops") @approvers("3") permit (principal, action, resource);"#,
        ),
    ] {
        let fixture = Fixture::with(bundle(&format!("builtin:{module}"), &[source.into()])).await;
        let card = card(&fixture.run(json!({})).await).await;
        for (name, group, expected) in [
            ("a", "ops", "require_approval 2"),
            ("b", "other", "this card is for `ops`"),
            ("c", "ops", "require_approval 1"),
            ("d", "ops", "allow 0"),
        ] {
            let who = person(&fixture, name, &[group]).await;
            assert_eq!(approve(&fixture, &who, &card).await, expected, "{module}");
        }
    }
}

#[tokio::test]
async fn a_count_of_approvers_that_cannot_be_meant_is_refused() {
    let fixture = Fixture::refunds().await;
    for (ask, expected) in [
        ("approvers: 0", "from 1 to 16"),
        ("approvers: 17", "from 1 to 16"),
        ("approvers: two", "from 1 to 16"),
        ("approvers: 2, reviewer: auto", "may answer alone"),
    ] {
        let refusal =
            fixture.gate.runtime.bundles.publish(&fixture.admin, asking(&[ask])).await.unwrap_err();
        assert_mentions(refusal, expected);
    }
}

#[tokio::test]
async fn an_ask_for_several_people_is_never_handed_over() {
    let fixture = Fixture::with(asking(&["approvers: 2"])).await;
    let run = fixture.run(json!({"hand_over": true})).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 1), "hand_over": true});
    let asked =
        fixture.gate.runtime.decider.decide(&fixture.admin, &run.id, typed(call)).await.unwrap();
    assert!(asked.approval_id.is_some());
}

#[tokio::test]
async fn a_runs_creator_and_invoker_do_not_count_unless_the_tenant_says_so() {
    const LEFT_OUT: &str = "does not count towards";
    for (ask, by_default, if_counted) in [
        ("reviewer: human", "allow 0", "allow 0"),
        ("reviewer: {group: ops}", LEFT_OUT, "allow 0"),
        ("approvers: 2", LEFT_OUT, "require_approval 1"),
    ] {
        let fixture = Fixture::with(asking(&[ask])).await;
        let (creator, invoker) =
            (person(&fixture, "app", &["ops"]).await, person(&fixture, "ada", &["ops"]).await);
        let run = created_by(&fixture, &creator, json!({"invoker": "ada"})).await;
        for (counts, expected) in [(json!(null), by_default), (json!(true), if_counted)] {
            let change = typed(json!({"count_own_vote": counts}));
            fixture.gate.runtime.tenants.change_settings(&fixture.admin, change).await.unwrap();
            for who in [&creator, &invoker] {
                assert_mentions(approve(&fixture, who, &card(&run).await).await, expected);
                let withdrawn = card(&run).await;
                let denied = fixture.gate.runtime.approvals.decide_approval(
                    who,
                    &withdrawn,
                    Vote::Deny.into(),
                );
                assert_eq!(brief(&denied.await.unwrap().call), "deny approval approval_denied");
            }
        }
    }
}

#[tokio::test]
async fn a_groups_card_for_a_personal_connection_needs_its_owner_and_someone_else() {
    let asks = asking(&["reviewer: {group: ops}"]);
    let (remote, fixture) =
        (Remote::start().await, Fixture::configured(asks, Fixture::to_loopback).await);
    let (ada, bob) =
        (person(&fixture, "ada", &["ops"]).await, person(&fixture, "bob", &["ops"]).await);
    let personal = remote.connection(json!({"owner": "ada"}));
    fixture.connect(&fixture.admin, "shop", personal).await.unwrap();
    let run = created_by(&fixture, &ada, json!({"tools": null, "connections": ["shop"]})).await;

    let first = card(&run).await;
    assert_eq!(approve(&fixture, &ada, &first).await, "require_approval 1");
    assert_eq!(approve(&fixture, &bob, &first).await, "allow 0");
    let second = card(&run).await;
    assert_eq!(approve(&fixture, &bob, &second).await, "require_approval 1");
    assert_mentions(approve(&fixture, &fixture.admin, &second).await, "must be `ada`");
    assert_eq!(approve(&fixture, &ada, &second).await, "allow 0");
}
