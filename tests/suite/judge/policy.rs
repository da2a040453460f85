//! `permission_policy`, and what decisions and events say of it.

use lockgate_api::{CallRequest, Vote};
use serde_json::{Value, json};

use super::{ALLOWED, ASKED, DENIED, Thread, judged_by, tool, typed, with_tool_permissions};
use crate::support::{Fixture, Oracle, Remote, assert_mentions, brief, outcome, refund};

fn policy(r#type: &str) -> Value {
    json!({"permission_policy": {"type": r#type}})
}

fn of_kind(kind: &str) -> Value {
    json!({"declaration": {"kind": kind}})
}

fn permission_fields(of: &Value) -> Value {
    json!([of.get("evaluated_permission"), of.get("evaluation")])
}

#[tokio::test]
async fn each_setting_and_default_gives_its_evaluation_in_the_decision_and_the_ledger() {
    let fixture = judged_by(&Oracle::new()).await;
    let tools = [
        tool("built_in", json!({})),
        tool("mcp", of_kind("mcp")),
        tool("custom", of_kind("custom")),
        tool("careful", policy("always_ask")),
        tool(
            "trusted",
            json!({"declaration": {"kind": "mcp", "permission_policy": {"type": "always_allow"}}}),
        ),
        tool("auto", policy("auto")),
    ];
    let Thread { run, .. } = Thread::working(&fixture, "main", json!({"tools": tools})).await;
    let (allow, ask) =
        (json!(["allow", {"type": "always_allow"}]), json!(["ask", {"type": "always_ask"}]));
    let auto =
        |inner: Value| json!([inner["type"], {"type": "auto", "evaluated_permission": inner}]);
    for (name, rule, expected, fields) in [
        ("built_in", "deny", "allow policy allowed", allow.clone()),
        ("trusted", "deny", "allow policy allowed", allow),
        ("mcp", "allow", "require_approval policy always_ask", ask.clone()),
        ("careful", "allow", "require_approval policy always_ask", ask),
        ("custom", "deny", "allow policy allowed", json!([null, null])),
        ("auto", "allow", ALLOWED, auto(json!({"type": "allow"}))),
        ("auto", "ask", ASKED, auto(json!({"type": "ask", "reason_code": "indeterminate"}))),
        ("auto", "deny", DENIED, auto(json!({"type": "deny", "reason_code": "high_risk"}))),
        ("unknown", "allow", "deny capability unknown_tool", json!(["deny", null])),
    ] {
        let decision = run.ask(name, json!({"rule": rule})).await;
        assert_eq!(brief(&decision), expected, "{name}");
        assert_eq!(permission_fields(&json!(decision)), fields, "{name}");
        assert_eq!(permission_fields(run.events().await.last().unwrap()), fields, "{name}");
    }
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_tools_own_setting_wins_over_its_sets_and_a_providers_tool_is_only_ever_allowed() {
    let fixture = with_tool_permissions(|_| {}).await;
    let tools = [
        tool("plain", json!({})),
        tool("own", policy("always_allow")),
        tool("custom", of_kind("custom")),
    ];
    let run =
        fixture.run(json!({"tools": tools, "permission_policy": {"type": "always_ask"}})).await;
    for (name, expected) in [("plain", "require_approval"), ("own", "allow"), ("custom", "allow")] {
        assert_eq!(run.ask(name, json!({})).await.verdict.to_string(), expected, "{name}");
    }

    let search = [tool("web_search", of_kind("provider"))];
    let admitted = async |r#type| {
        fixture.try_run(json!({"tools": search, "permission_policy": {"type": r#type}})).await
    };
    for r#type in ["auto", "always_ask"] {
        assert_mentions(admitted(r#type).await.err().unwrap(), "never reaches the gate");
    }
    admitted("always_allow").await.unwrap();
    let mistyped = fixture.try_run(json!({"tools": [tool("t", policy("sometimes"))]})).await;
    assert_mentions(mistyped.err().unwrap(), "permission_policy");
}

#[tokio::test]
async fn a_brokered_tool_asks_by_default_and_a_denied_call_never_reaches_its_server() {
    let (remote, oracle) = (Remote::start().await, Oracle::always(r#"{"decision": "deny"}"#));
    let fixture = with_tool_permissions(|config| {
        Fixture::to_loopback(config);
        config.judge = oracle.advisor();
    })
    .await;
    for (setting, expected) in
        [(json!({}), "require_approval policy always_ask"), (policy("auto"), DENIED)]
    {
        fixture.connect(&fixture.admin, "shop", remote.connection(setting)).await.unwrap();
        let options = json!({"tools": null, "connections": ["shop"]});
        let Thread { run, .. } = Thread::working(&fixture, "main", options).await;
        let executed = run.execute("refund", refund("c", 5)).await;
        assert_eq!(outcome(&executed), format!("{expected} prepared"));
        if expected == DENIED {
            assert_eq!(
                executed.decision.reason.message,
                "Permission to use refund has been denied."
            );
        }
    }
    assert_eq!((remote.calls(), oracle.asked()), (0, 1));
}

#[tokio::test]
async fn a_batch_keeps_each_outcome_and_a_confirmation_is_only_for_its_own_ask() {
    let oracle = Oracle::new();
    let fixture = judged_by(&oracle).await;
    let main = Thread::working(&fixture, "main", json!({})).await;
    main.act("taken", "allow").await;
    let calls = [("1", "deny"), ("2", "ask"), ("taken", "deny"), ("4", "allow"), ("5", "ask")];
    let calls: Vec<CallRequest> =
        calls.map(|(id, rule)| typed(main.request(id, json!({"rule": rule})))).into();
    let outcomes = fixture
        .gate
        .runtime
        .decider
        .decide_batch(&main.agent().await, &main.run.id, calls, Default::default())
        .await
        .unwrap();
    let gists: Vec<_> =
        outcomes.iter().map(|each| each.as_ref().map_or("conflict".into(), brief)).collect();
    assert_eq!(gists, [DENIED, ASKED, "conflict", ALLOWED, ASKED]);
    let cards: Vec<_> =
        outcomes.iter().flatten().filter(|each| each.approval_id.is_some()).collect();
    assert_eq!(cards.len(), 2);

    fixture.vote(cards[0], Vote::Approve).await.unwrap();
    let approved = main.try_act("2", json!({"rule": "ask"})).await.unwrap();
    assert_eq!(brief(&approved), "allow approval approved");
    assert_eq!(permission_fields(&json!(approved)), permission_fields(&json!(cards[0])));
    assert_eq!(
        (main.act("5", "ask").await, main.act("1", "deny").await),
        (ASKED.into(), DENIED.into())
    );
    assert_eq!(oracle.asked(), 5);
    fixture.assert_replays(&main.run).await;
}

#[tokio::test]
async fn in_an_autonomous_run_the_judge_goes_first_and_an_ask_takes_the_fallback() {
    let fixture = judged_by(&Oracle::new()).await;
    let main = Thread::working(&fixture, "main", json!({"autonomous": true})).await;
    for (rule, expected) in
        [("allow", ALLOWED), ("deny", DENIED), ("ask", "deny autonomy indeterminate")]
    {
        assert_eq!(main.act(rule, rule).await, expected);
    }
    fixture.assert_replays(&main.run).await;
}

#[tokio::test]
async fn a_tool_that_is_marked_to_ask_is_refused_where_nothing_would_ask() {
    let fixture = crate::support::Fixture::refunds().await;
    for r#type in ["always_ask", "auto"] {
        let refusal = fixture.try_run(json!({"tools": [tool("t", policy(r#type))]})).await;
        assert_mentions(refusal.err().unwrap(), "builtin:tool-permissions");
    }
    fixture.run(policy("always_allow")).await;
}
