//! Directories: entities, schemas, templates, mappings and counters.

use serde_json::json;

use super::{assert_answers, bundle, mistakes::findings, payments, tool};
use crate::support::Fixture;

#[tokio::test]
async fn a_project_has_a_namespace_groups_templates_and_a_mapping() {
    let schema = "\u{feff}namespace Shop {\r
        entity Team; entity User in [Team] { limit: decimal }; entity Customer, Vendor;
        type Origin = { source_ip: ipaddr, risk?: decimal };
        action money;
        action get_customer appliesTo { principal: User, resource: Customer, context: Origin };
        action refund in [money] appliesTo { principal: User, resource: Customer, context: Origin };
        action Pay in [money] appliesTo { principal: User, resource: [Customer, Vendor], context: Origin };
    }";
    let entities = r#"[
        {"uid": {"type": "Shop::User", "id": "ada"}, "attrs": {"limit": "50.0"}, "parents": [{"type": "Shop::Team", "id": "support"}]},
        {"uid": {"type": "Shop::User", "id": "bob"}, "attrs": {"limit": "5.0"}, "parents": []}
    ]"#;
    let permits = r#"permit (principal in Shop::Team::"support", action, resource);
        @id("looks") permit (principal == ?principal, action == Shop::Action::"get_customer", resource == ?resource);"#;
    let forbids = r#"@id("limit") forbid (principal, action in Shop::Action::"money", resource)
        when { context.arguments.amount.greaterThan(principal.limit) };
        @id("outside") forbid (principal, action, resource) unless { context.source_ip.isInRange(ip("10.0.0.0/8")) };
        @id("risky") forbid (principal, action, resource) when { context has risk && context.risk.greaterThan(decimal("0.5")) };
        @id("banned") forbid (principal, action, resource == Shop::Vendor::"acme");"#;
    let links = r#"[{"template_id": "looks", "link_id": "bob_c1", "args": {"?principal": "Shop::User::\"bob\"", "?resource": "Shop::Customer::\"c1\""}}]"#;
    let request = "principal: {attribute: user}
resource: {argument: customer}
context: {source_ip: {attribute: ip}, risk: {attribute: risk}}
tools:
  pay: {action: Pay, resource: {types: [Customer, Vendor], argument: payee}}";
    let files = [
        ("entities.json", entities),
        ("links.json", links),
        ("more/forbids.cedar", forbids),
        ("permits.cedar", permits),
        ("request.yaml", request),
        ("shop.cedarschema", schema),
    ];
    assert_eq!(findings(&files, &payments()), "");
    let fixture = Fixture::with(bundle(&files)).await;
    let run = async |attributes| {
        fixture.run(json!({"tools": payments(), "attributes": attributes})).await
    };
    assert_answers(
        &run(json!({"user": "ada", "ip": "10.1.1.1"})).await,
        &[
            ("refund", r#"{"customer": "c1", "amount": 50}"#, "allow"),
            ("refund", r#"{"customer": "c1", "amount": 50.01}"#, "deny limit"),
            ("pay", r#"{"payee": "Shop::Vendor::\"other\"", "amount": 1}"#, "allow"),
            ("pay", r#"{"payee": "Shop::Vendor::\"other\"", "amount": 51}"#, "deny limit"),
            ("pay", r#"{"payee": "Shop::Vendor::\"acme\"", "amount": 1}"#, "deny banned"),
            (
                "pay",
                r#"{"payee": "Shop::User::\"ada\"", "amount": 1}"#,
                "deny policy_failed: one of the types",
            ),
        ],
    )
    .await;
    for (attributes, customer, expected) in [
        (json!({"user": "bob", "ip": "10.1.1.1"}), "c1", "allow"),
        (json!({"user": "bob", "ip": "10.1.1.1"}), "c2", "deny no_permit"),
        (json!({"user": "ada", "ip": "11.1.1.1"}), "c1", "deny outside"),
        (json!({"user": "ada", "ip": "10.1.1.1", "risk": "1"}), "c1", "deny risky"),
        (json!({"user": "ada", "ip": "home"}), "c1", "deny policy_failed: `ipaddr`"),
        (json!({"user": "ada"}), "c1", "deny policy_failed: attribute `ip`, which is missing"),
        (json!({"ip": "10.1.1.1"}), "c1", "deny policy_failed: attribute `user`, which is missing"),
    ] {
        let arguments = json!({"customer": customer}).to_string();
        assert_answers(&run(attributes).await, &[("get_customer", &arguments, expected)]).await;
    }
}

#[tokio::test]
async fn an_argument_cannot_choose_its_own_type() {
    let files = [
        (
            "a.cedar",
            r#"permit (principal, action, resource) when { context.host.isLoopback() && context.owner == principal };"#,
        ),
        (
            "entities.json",
            r#"[{"uid": {"type": "User", "id": "ada"}, "attrs": {}, "parents": []}]"#,
        ),
        (
            "request.yaml",
            "principal: {type: User, id: ada}\ncontext:\n  host: {argument: to.0, type: ipaddr}\n  owner: {argument: owner, type: User}",
        ),
    ];
    let fixture = Fixture::with(bundle(&files)).await;
    let run = fixture.run(json!({"tools": [tool("t", json!({"to": {}, "owner": {}}), &[])]})).await;
    assert_answers(
        &run,
        &[
            ("t", r#"{"to": ["::1"], "owner": "ada"}"#, "allow"),
            ("t", r#"{"to": ["::1"], "owner": "User::\"ada\""}"#, "deny no_permit"),
            (
                "t",
                r#"{"to": ["::1"], "owner": {"__entity": {"type": "User", "id": "ada"}}}"#,
                "deny policy_failed: `context.owner`",
            ),
            (
                "t",
                r#"{"to": [{"__extn": {"fn": "ip", "arg": "::1"}}], "owner": "ada"}"#,
                "deny policy_failed: `context.host`",
            ),
            ("t", r#"{"to": [], "owner": "ada"}"#, "deny policy_failed: `to.0`, which is missing"),
        ],
    )
    .await;
}

#[tokio::test]
async fn counters_add_exactly_and_start_again_at_local_midnight() {
    let policies = r#"permit (principal, action, resource);
        @id("daily") forbid (principal, action == Action::"refund", resource) when { context.counters.refunded.greaterThan(decimal("99.3")) };
        @id("seen") forbid (principal, action == Action::"get_customer", resource) when { context.counters.refunded == decimal("99.3") };
        @id("often") forbid (principal, action == Action::"pay", resource) when { context.counters.payments > 1 };
        @id("evening") forbid (principal, action == Action::"pay", resource)
        when { context.time.hour == 21 && context.time.weekday == "friday" && context.time.date == "2024-10-04" };"#;
    let request = "zone: Asia/Tokyo
counters:
  refunded: {tool: refund, scope: tenant, by: customer, per: day, add: amount}
  payments: {tool: pa*, scope: run}";
    let files = [("a.cedar", policies), ("request.yaml", request)];
    assert_eq!(findings(&files, &payments()), "");
    let fixture = Fixture::with(bundle(&files)).await;
    let run = fixture.run(json!({"tools": payments()})).await;
    let (refund, pay) = (r#"{"customer": "a", "amount": 33.10}"#, r#"{"payee": "a", "amount": 1}"#);
    assert_answers(
        &run,
        &[
            ("refund", refund, "allow"),
            ("refund", refund, "allow"),
            ("get_customer", r#"{"customer": "a"}"#, "allow"),
            ("refund", refund, "allow"),
            ("refund", r#"{"customer": "a", "amount": 0.0001}"#, "deny daily"),
            ("get_customer", r#"{"customer": "a"}"#, "deny seen"),
            ("refund", r#"{"customer": "b", "amount": -1}"#, "deny policy_failed: 0 or more"),
            (
                "refund",
                r#"{"customer": "b", "amount": 0.00001}"#,
                "deny policy_failed: four places",
            ),
            ("refund", r#"{"customer": "b", "amount": 99.3}"#, "allow"),
            ("pay", pay, "deny evening"),
        ],
    )
    .await;
    // From 21:00 in Tokyo to a moment before midnight, and then to midnight.
    fixture.advance_ms(3 * 3_600_000 - 1);
    let run = fixture.run(json!({"tools": payments()})).await;
    assert_answers(
        &run,
        &[("refund", refund, "deny daily"), ("pay", pay, "allow"), ("pay", pay, "deny often")],
    )
    .await;
    fixture.advance_ms(1);
    assert_answers(&run, &[("refund", refund, "allow")]).await;
    fixture.assert_replays(&run).await;
}
