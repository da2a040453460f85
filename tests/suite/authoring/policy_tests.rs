//! `lockgate policy test`: reviewers, approvals, times, Rego's own tests and coverage.

use lockgate_engine::{Package, Source};
use lockgate_gate::Digest;

use crate::support::{Fixture, Output, PolicyDir, assert_mentions};

const RULES: &str = "counters:
  refunded: {tool: refund, scope: tenant, per: day, add: amount}
rules:
  - {name: limit, verdict: deny, tool: refund, counters: {refunded: {above: 500}}}
  - name: large
    verdict: ask
    reviewer: {group: finance}
    approvers: 2
    tool: refund
    arguments: {amount: {above: 200}}
  - {name: routine, verdict: allow, tool: refund}
  - {name: mail, verdict: ask, reviewer: auto, tool: send_email}
";
const LARGE: &str = "tool: refund, arguments: {customer: a, amount: 300}";

fn test(dir: &PolicyDir, cases: &str, flags: &[&str]) -> Output {
    dir.write("tests.yaml", &format!("cases:\n{cases}\n"));
    dir.run(&[&["policy", "test", "payments"], flags].concat(), "")
}

fn package_of(dir: &PolicyDir) -> Package {
    Source::dir(&dir.path, &Default::default()).unwrap().package().unwrap()
}

#[tokio::test]
async fn a_case_can_assert_a_reviewer_approve_a_card_and_name_a_time() {
    let dir = PolicyDir::of_rules(RULES);
    let cases = format!(
        "- calls:
  - {{{LARGE}, now: 2026-07-01 23:00 UTC, expect: {{verdict: ask, reviewer: {{group: finance}}, approvers: 2}}}}
  - {{{LARGE}, expect: ask, approve: true}}
  - {{{LARGE}, now: 2026-07-02 01:59 Europe/Berlin, expect: {{verdict: deny, code: limit}}}}
  - {{{LARGE}, now: '2026-07-02T02:00:00+02:00', expect: ask}}
- {{{LARGE}, now: 2026-07-01T23:00:00Z, expect: ask, approve: true}}
- {{tool: send_email, arguments: {{to: a, body: b}}, expect: {{verdict: ask, reviewer: auto}}, approve: true}}
- {{tool: delete_all, expect: {{verdict: deny, code: unknown_tool}}}}"
    );
    assert_mentions(test(&dir, &cases, &[]).exits(0), "4 passed, 0 failed");

    // A push runs the same cases.
    let fixture = Fixture::refunds().await;
    fixture.gate.runtime.bundles.push(&fixture.admin, package_of(&dir)).await.unwrap();
}

#[tokio::test]
async fn a_case_passes_in_a_push_exactly_when_it_passes_in_policy_test() {
    let (dir, fixture) = (PolicyDir::of_rules(RULES), Fixture::refunds().await);
    let asking =
        r#"[{"name": "refund", "inputSchema": {}, "permission_policy": {"type": "always_ask"}}]"#;
    dir.write("asking.json", asking);
    let approved = format!("{{{LARGE}, expect: ask, approve: true}}");
    let mail = "tool: send_email, arguments: {to: a, body: b}";
    for (cases, failure) in [
        (format!("- {{{LARGE}, expect: ask}}"), None),
        (format!("- {{{LARGE}, expect: allow}}"), Some("expected verdict allow")),
        (format!("- {{{LARGE}, expect: {{verdict: ask, approvers: 1}}}}"), Some("found 2")),
        (format!("- calls: [{approved}, {{{LARGE}, expect: deny}}]"), None),
        (format!("- calls: [{approved}, {approved}]"), Some("found deny")),
        (
            format!("- calls: [{approved}, {{{LARGE}, now: 2026-01-03T12:00:00Z, expect: ask}}]"),
            None,
        ),
        (format!("- calls: [{{{LARGE}, expect: ask}}, {approved}]"), None),
        (format!("- {approved}\n- {approved}"), None),
        (format!("- {{{mail}, expect: ask, approve: true}}"), None),
        (
            format!("- {{{mail}, autonomous: true, expect: {{verdict: deny, source: autonomy}}}}"),
            None,
        ),
        (format!("- {{{LARGE}, trust_tier: read_only, expect: ask}}"), Some("found deny")),
        ("- {tool: refund, arguments: {ammount: 1}, expect: deny}".into(), None),
        ("- {tool: refnud, expect: {verdict: deny, code: unknown_tool}}".into(), None),
        ("- {tool: refnud, expect: deny}".into(), Some("there is no such tool")),
        (format!("- {{{LARGE}, workspace: here, expect: ask}}"), Some("expected an absolute path")),
        (format!("- {{{LARGE}, expect: ask}}\ntools: asking.json"), Some("nothing would apply it")),
    ] {
        let tested = test(&dir, &cases, &[]);
        let pushed = fixture.gate.runtime.bundles.push(&fixture.admin, package_of(&dir)).await;
        assert_eq!(pushed.is_ok(), failure.is_none(), "{cases}: {pushed:?}");
        let Some(failure) = failure else {
            tested.exits(0);
            continue;
        };
        // A run that cannot be created is bad input, and not a failed case.
        let is_bad_run = cases.contains("workspace") || cases.contains("asking.json");
        assert_mentions(tested.exits(if is_bad_run { 2 } else { 1 }), failure);
        assert_mentions(pushed.unwrap_err().to_string(), failure);
    }
}

#[tokio::test]
async fn a_stored_bundle_is_held_only_to_what_its_cases_expect() {
    let (dir, fixture) = (PolicyDir::of_rules(RULES), Fixture::refunds().await);
    let (runtime, admin) = (&fixture.gate.runtime, &fixture.admin);
    let (store, tenant) = (&runtime.core.store, &admin.tenant);
    let bundle = runtime.bundles.push(admin, package_of(&dir)).await.unwrap();
    for (case, is_usable) in [
        ("{tool: refnud, expect: allow}", false),
        ("{tool: refnud, workspace: here, expect: deny}", true),
    ] {
        dir.write("tests.yaml", &format!("cases: [{case}]"));
        runtime.bundles.push(admin, package_of(&dir)).await.unwrap_err();

        // The tests are stored as a release that did not refuse them would have stored them.
        let tests = serde_json::to_vec(&package_of(&dir).tests).unwrap();
        store.put_blob(tenant, Digest::of(&tests), &tests).await.unwrap();
        let mut record = store.bundle(tenant, bundle.digest).await.unwrap().unwrap();
        record.tests = Some(Digest::of(&tests));
        let mut edit = runtime.core.objects.edit(tenant, &record.pushed_by).await.unwrap();
        edit.tx.put_bundle(&record).await.unwrap();
        edit.tx.commit().await.unwrap();

        let wanted = serde_json::from_value(serde_json::json!({"digest": bundle.digest})).unwrap();
        let activated = runtime.bundles.activate(admin, &bundle.name, wanted).await;
        assert_eq!(activated.is_ok(), is_usable, "{case}: {:?}", activated.err());
    }
}

#[test]
fn a_case_that_is_wrong_says_what_was_expected() {
    let dir = PolicyDir::of_rules(RULES);
    let cases = format!(
        "- {{{LARGE}, expect: {{verdict: ask, reviewer: human, approvers: 1}}}}
- {{tool: refnud, expect: deny}}
- {{tool: refund, arguments: {{customer: a, ammount: 900}}, expect: deny}}"
    );
    let said = test(&dir, &cases, &[]).exits(1);
    for expected in [
        "expected reviewer human, found group:finance",
        "expected approvers 1, found 2",
        "tests.yaml:3: `refnud`: there is no such tool; did you mean `refund`?",
        "warning: payments/tests.yaml:4: `refund`: its schema denies this call",
    ] {
        assert_mentions(&said, expected);
    }
    for (keys, expected) in [
        ("now: 2026-07-01 10:30, expect: ask", "expected a time and its zone"),
        ("now: 2026-10-25 02:30 Europe/Berlin, expect: ask", "the clocks change then"),
        ("approve: true, expect: allow", "`approve` needs `expect: ask`"),
    ] {
        let said = test(&dir, &format!("- {{{LARGE}, {keys}}}"), &[]).exits(2);
        assert_mentions(said, &format!("tests.yaml:2: {expected}"));
    }
}

#[test]
fn coverage_names_the_rules_that_no_case_reached() {
    let dir = PolicyDir::of_rules(RULES);
    let cases = format!(
        "- {{{LARGE}, expect: ask}}\n- {{tool: refund, arguments: {{customer: a, amount: 1}}, expect: allow}}"
    );
    let said = test(&dir, &cases, &["--coverage"]).exits(0);
    assert_mentions(&said, "not reached: payments/rules.yaml:4  limit\n");
    assert_mentions(&said, "not reached: payments/rules.yaml:12  mail\n");
    assert!(!said.contains("  large") && !said.contains("  routine"), "{said}");
    test(&dir, &cases, &["--min-coverage", "40"]).exits(0);
    assert_mentions(
        test(&dir, &cases, &["--min-coverage", "90%"]).exits(1),
        "of policy `limits`, and not 90%",
    );
}

#[test]
fn regos_own_tests_run_and_count_towards_coverage() {
    let policy = "package payments

deny contains \"large\" if {
\tinput.tool == \"refund\"
\tinput.arguments.amount > 500
}

deny contains \"mail\" if {
\tinput.tool == \"send_email\"
\tinput.arguments.to == \"x\"
}
";
    let tests = "package payments

test_large if deny[\"large\"] with input as {\"tool\": \"refund\", \"arguments\": {\"amount\": 501}}

test_wrong if count(deny) == 1 with input as {\"tool\": \"pay\"}
";
    for (settings, prefix) in [("policy.rego", ""), ("policy", "policy/")] {
        let names = [format!("{prefix}policy.rego"), format!("{prefix}policy_test.rego")];
        let dir =
            PolicyDir::new("builtin:rego", settings, &[(&names[0], policy), (&names[1], tests)]);
        let said = dir.run(&["policy", "test", "payments", "--coverage"], "").exits(1);
        assert_mentions(&said, "1 passed, 1 failed");
        assert_mentions(&said, &format!("payments/{}:5: ", names[1]));
        assert_mentions(&said, &format!("not reached: payments/{}:10", names[0]));
        assert!(!said.contains(&format!("{}:5", names[0])), "{said}");
    }
}
