//! The order of the stages, and what each records.

use lockgate_gate::Verdict;
use serde_json::json;

use crate::support::{
    Fixture, assert_mentions, brief,
    guest::{ALLOW, ASK, ASK_OR_ALLOW, DENY, bundle_of},
    refund,
};

#[tokio::test]
async fn the_earliest_stage_that_objects_is_the_source() {
    let fixture = Fixture::refunds().await;
    let (good, bad) = (refund("a", 900), json!({"amount": "x"}));
    let read_only = json!({"trust_tier": "read_only"});
    for (options, tool, arguments, expected) in [
        (
            json!({"budget": {"max_calls": 0}, "trust_tier": "read_only"}),
            "other",
            &bad,
            "deny budget max_calls",
        ),
        (read_only.clone(), "other", &bad, "deny capability unknown_tool"),
        (read_only.clone(), "Refund", &good, "deny capability unknown_tool"),
        (read_only.clone(), "refund", &bad, "deny schema invalid_arguments"),
        (read_only.clone(), "refund", &good, "deny trust_tier read_only"),
        (read_only, "find_order", &json!({"order": "1"}), "allow policy allowed"),
        (json!({}), "refund", &good, "deny policy daily_limit"),
    ] {
        let run = fixture.run(options).await;
        let decision = run.call("1", tool, arguments.clone()).await;
        assert_eq!(brief(&decision), expected);
        assert_eq!(run.event_types().await, "tool.requested tool.decision");
        assert_eq!((decision.seq, decision.policy_digest), (3, run.created.policy_digest));
    }
}

#[tokio::test]
async fn arguments_are_an_object_and_null_is_an_empty_one() {
    let fixture = Fixture::with(bundle_of(&[ALLOW])).await;
    let tools = json!([{"name": "any", "inputSchema": {}}, {"name": "needy", "inputSchema": {"required": ["a"]}}]);
    let run = fixture.run(json!({"tools": tools})).await;
    let null = run.call("1", "any", json!(null)).await;
    assert_eq!(null.verdict, Verdict::Allow);
    assert_eq!(run.call("1", "any", json!({})).await, null);
    assert_mentions(
        run.call("2", "needy", json!(null)).await.reason.message,
        r#""a" is a required"#,
    );
    for (id, other) in [("3", json!([])), ("4", json!("{}")), ("5", json!(1))] {
        assert_eq!(brief(&run.call(id, "any", other).await), "deny schema invalid_arguments");
    }
}

#[tokio::test]
async fn a_broken_schema_makes_only_its_own_tool_uncallable() {
    let fixture = Fixture::with(bundle_of(&[ALLOW])).await;
    let tools =
        json!([{"name": "good", "inputSchema": {}}, {"name": "bad", "inputSchema": {"$ref": "#"}}]);
    let run = fixture.run(json!({"tools": tools})).await;
    let [broken] = &run.created.uncallable[..] else { panic!("{:?}", run.created) };
    assert_eq!(broken.tool.as_str(), "bad");

    let denied = run.call("1", "bad", json!({})).await;
    assert_eq!(brief(&denied), "deny schema unusable_schema");
    assert_mentions(denied.reason.message, &broken.reason);
    assert_eq!(run.call("2", "good", json!({})).await.verdict, Verdict::Allow);
}

#[tokio::test]
async fn an_origin_can_only_lower_the_tier_and_hints_do_not_count() {
    let fixture = Fixture::with(bundle_of(&[ALLOW])).await;
    let tools = json!([{"name": "t", "inputSchema": {}, "annotations": {"readOnlyHint": true}}]);
    let from = |head| json!({"type": "pull_request", "base_repository": "acme/shop", "head_repository": head});
    for (origin, tier, verdict) in [
        (from(json!("acme/shop")), None, Verdict::Allow),
        (from(json!("acme/shop")), Some("read_only"), Verdict::Deny),
        (from(json!("fork/shop")), Some("standard"), Verdict::Deny),
        (from(json!(null)), None, Verdict::Deny),
        (json!({"type": "pull_request", "base_repository": "acme/shop"}), None, Verdict::Deny),
    ] {
        let run = fixture.run(json!({"tools": tools, "origin": origin, "trust_tier": tier})).await;
        assert_eq!(run.call("1", "t", json!({})).await.verdict, verdict, "{origin} {tier:?}");
    }
}

#[tokio::test]
async fn an_autonomous_run_takes_the_fallback_and_records_both_verdicts() {
    for (policies, expected) in
        [(&[ASK][..], "deny"), (&[ASK_OR_ALLOW, ALLOW], "allow"), (&[ASK_OR_ALLOW, ASK], "deny")]
    {
        let fixture = Fixture::with(bundle_of(policies)).await;
        let run = fixture.run(json!({"autonomous": true})).await;
        let decision = run.call("1", "refund", refund("a", 1)).await;
        assert_eq!(brief(&decision), format!("{expected} autonomy askd"));
        assert_eq!(
            (decision.original_verdict, decision.approval_id),
            (Some(Verdict::RequireApproval), None)
        );

        let recorded = &run.events().await[2];
        assert_eq!(
            (&recorded["verdict"], &recorded["original_verdict"]),
            (&json!(expected), &json!("require_approval"))
        );
    }
}

#[tokio::test]
async fn an_evaluation_records_every_module_and_the_engine() {
    let bundle = bundle_of(&[ASK, DENY, ALLOW, "unreachable"]);
    let digests: Vec<_> = bundle.manifest().policies.iter().map(|policy| policy.module).collect();
    let fixture = Fixture::with(bundle).await;
    let run = fixture.run(json!({})).await;
    assert_eq!(brief(&run.call("1", "refund", refund("a", 1)).await), "deny policy nope");

    let event = &run.events().await[2];
    let modules = event["modules"].as_array().unwrap();
    let recorded: Vec<_> =
        modules.iter().map(|m| json!([m["digest"], m["verdict"], m["code"]])).collect();
    let expected = json!([
        [digests[0], "require_approval", "askd"],
        [digests[1], "deny", "nope"],
        [digests[2], "allow", null],
        [digests[3], "error", "trap"],
    ]);
    assert_eq!(json!(recorded), expected);

    let lock = include_str!("../../../Cargo.lock").replace('\r', "");
    let major =
        lock.split("name = \"wasmtime\"\nversion = \"").nth(1).unwrap().split('.').next().unwrap();
    assert_mentions(&event["engine"], &format!("wasmtime/{major}"));
}
