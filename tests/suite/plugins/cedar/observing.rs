//! What is refused of questions and of screening, and what a policy is taken to need.

use serde_json::json;

use super::{
    assert_answers, bundle,
    mistakes::{assert_rows, findings, load},
    payments, untyped,
};
use crate::support::Fixture;

fn findings_of(request: &str, policy: &str) -> String {
    let policies = format!("permit (principal, action, resource);\n{policy};");
    let files = [("a.cedar", policies.as_str()), ("request.yaml", request)];
    findings(&files[..if request.is_empty() { 1 } else { 2 }], &payments())
}

#[test]
fn a_question_is_held_against_its_uses_and_its_tools() {
    let lookup = "lookups: {who: {table: t, argument: customer}}";
    let origins = "origins: {who: {argument: [customer, note]}}";
    let rows = [
        (lookup, "context.lookups.who.row.vip", ""),
        (lookup, "context.lookups.who has row.limit && context.lookups.who.row.limit < 5", ""),
        (lookup, "context.arguments.amount.lessThan(decimal(context.lookups.who.row.limit))", ""),
        (lookup, "context.lookups has who && context.lookups.who.unlisted.isEmpty()", ""),
        (lookup, "context.lookups.whoo.found", "refused … did you mean `who`?"),
        (lookup, "context.lookups.who.fund", "refused … did you mean `found`?"),
        (lookup, "context.lookups.who", "expected Bool"),
        (lookup, "true", "refused … request.yaml:1 … no policy reads `context.lookups.who`"),
        ("", "context.history.seen > 0", "refused … under `history`"),
        ("lookups: {who: {table: t}}", "true", "refused … exactly one of"),
        ("lookups: {who: {table: t, argument: payee}}", "context.lookups.who.found", "`payee`"),
        ("history: {seen: {tool: pay, same: amount}}", "context.history.seen > 0", ""),
        ("history: {seen: {outcome: suceeded}}", "true", "refused … did you mean `succeeded`?"),
        ("history: {seen: {tol: pay}}", "true", "refused … did you mean `tool`?"),
        ("history: {seen: {or_without_fields: 1}}", "true", "refused … request.yaml:1"),
        ("history: {seen: {within: 30}}", "true", "refused … a length of time"),
        ("history: {seen: {same: a, arguments: {a: 1}}}", "true", "refused … given twice"),
        (origins, r#"context.origins.who == ["intent"]"#, ""),
        (origins, r#"context.origins.who == ["intnet"]"#, "refused … did you mean `intent`?"),
        (origins, r#"context.origins.who == "intent""#, "refused … is a set"),
        (origins, r#"context.origins.who.contains("untrustd")"#, "refused … `untrusted`?"),
        (origins, r#"["trustd"].containsAll(context.origins.who)"#, "refused … `trusted`?"),
    ];
    assert_rows(rows.map(|(request, condition, expected)| {
        let scope = r#"(principal, action == Action::"refund", resource)"#;
        let found = findings_of(request, &format!("forbid {scope} when {{ {condition} }}"));
        (format!("{request} {condition}"), found, expected)
    }));
}

#[test]
fn screening_that_could_not_take_effect_is_refused() {
    let cards = "selectors: {cards: {detector: card_number}}";
    let rows = [
        (cards, r#"@redact("cards") permit ALL"#, ""),
        (cards, "@withhold permit ALL when { context.result.found.cards > 9 }", ""),
        ("", "@withhold permit ALL when { context.result.value.case.sealed }", ""),
        ("", r#"@withhold permit ALL unless { context.result.value like "ok*" }"#, ""),
        (cards, r#"@redact("crads") permit ALL"#, "refused … did you mean `cards`?"),
        (cards, r#"@redcat("cards") permit ALL"#, "refused … did you mean `@redact`?"),
        (cards, "@redact permit ALL", "refused … names selectors"),
        (cards, r#"@redact("cards") forbid ALL"#, "refused … no policy uses the selector"),
        (cards, r#"@ask @redact("cards") permit ALL"#, "refused … only one of"),
        (
            cards,
            "@withhold permit ALL when { context.result.found.card > 0 }",
            "refused … `cards`?",
        ),
        ("", r#"@redact("cards") permit ALL"#, "refused … under `selectors`"),
        ("selectors: {a: {detector: ibn}}", "@withhold permit ALL", "refused … `iban`?"),
        ("", "@withhold permit ALL when { context.result.faild }", "refused … `failed`?"),
        ("", "@withhold forbid ALL when { context.result.failed }", "refused … only a `permit`"),
        (
            "",
            "@withhold permit ALL; forbid ALL when { context.result.failed }",
            "refused … only a `permit`",
        ),
        ("", r#"@withhold permit (principal, action == Action::"pya", resource)"#, "no tool `pya`"),
    ];
    assert_rows(rows.map(|(request, policy, expected)| {
        let found = findings_of(request, &policy.replace("ALL", "(principal, action, resource)"));
        (format!("{request} {policy}"), found, expected)
    }));
}

#[test]
fn only_the_tools_in_a_screening_policys_scope_are_screened() {
    let entities = r#"[{"uid": {"type": "Action", "id": "pay"}, "attrs": {}, "parents": [{"type": "Action", "id": "money"}]}]"#;
    for (scope, expected) in [
        ("action", [true, true]),
        (r#"action == Action::"refund""#, [true, false]),
        (r#"action in Action::"money""#, [false, true]),
    ] {
        let policy = format!("@withhold permit (principal, {scope}, resource);");
        let loaded = load(&[("a.cedar", &policy), ("entities.json", entities)]).unwrap();
        assert_eq!(["refund", "pay"].map(|tool| loaded.screens(tool)), expected, "{scope}");
        assert!(!loaded.keeps_history());
    }
}

#[tokio::test]
async fn a_policy_that_has_these_names_for_other_things_means_what_it_did() {
    let policy = r#"
permit (principal, action, resource) when { context.result == "a" && context.history == "a" };
@id("noted") @withhold @redact("all") forbid (principal, action, resource) when { context.arguments has n };"#;
    let request = "context: {result: {value: a}, history: {value: a}}";
    let files = [("a.cedar", policy), ("request.yaml", request)];
    let loaded = load(&files).unwrap();
    assert!(!loaded.screens("t") && !loaded.keeps_history());
    let fixture = Fixture::with(bundle(&files)).await;
    let run = fixture.run(json!({"tools": untyped()})).await;
    assert_answers(&run, &[("t", "{}", "allow"), ("t", r#"{"n": 1}"#, "deny noted")]).await;
}

#[tokio::test]
async fn a_question_about_a_missing_argument_fails_and_screening_permits_no_call() {
    let policy = r#"
permit (principal, action == Action::"t", resource) when { ["intent"].containsAll(context.origins.to) };
@withhold permit (principal, action == Action::"sh", resource);"#;
    let request = "origins: {to: {argument: [people.*.email, cc]}}";
    let fixture = Fixture::with(bundle(&[("a.cedar", policy), ("request.yaml", request)])).await;
    let run = fixture.run(json!({"tools": untyped(), "workspace": "/w"})).await;
    assert_answers(
        &run,
        &[
            ("t", r#"{"people": []}"#, "allow"),
            ("t", r#"{"people": [], "cc": "a@example.com"}"#, "deny no_permit"),
            ("t", r#"{"people": [{"email": "a@example.com"}]}"#, "deny no_permit"),
            ("t", r#"{"people": [{"name": "a"}]}"#, "deny policy_failed: `context.origins has to`"),
            ("t", "{}", "deny policy_failed: needs the argument"),
            ("sh", r#"{"command": "ls"}"#, "deny no_permit"),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_question_counts_a_result_with_no_fields_only_if_it_says_so() {
    let policy = r#"
permit (principal, action, resource);
@id("secret") forbid (principal, action, resource) when { context.history.secret > 0 };
@id("unsure") forbid (principal, action, resource) when { context.history.secret == 0 && context.history.maybe > 0 };"#;
    let request = "history:
  secret: {result: {label: secret}}
  maybe: {result: {label: secret}, or_without_fields: true}";
    let fixture = Fixture::with(bundle(&[("a.cedar", policy), ("request.yaml", request)])).await;
    for (result, expected) in [
        (json!({"label": "public"}), "allow"),
        (json!({"label": "secret"}), "deny secret"),
        (json!("only text"), "deny unsure"),
    ] {
        let run = fixture.run(json!({"tools": untyped()})).await;
        run.call("read", "t", json!({})).await;
        let body = json!({"tool": "t", "arguments": {}, "result": result});
        run.report(&fixture.admin, "read", body).await.unwrap();
        assert_answers(&run, &[("t", "{}", expected)]).await;
    }
}
