//! What is refused, and what must not be.

use std::sync::LazyLock;

use lockgate_authoring::lint;
use lockgate_engine::{Engine, EngineOptions, LoadedBundle, Urgency};
use lockgate_gate::{Limits, ToolSet};
use lockgate_policy::Description;
use serde_json::{Value, json};

use super::{bundle, payments, tool};

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let cache_dir = Some(crate::support::compile_cache());
    Engine::new(&EngineOptions { cache_dir, ..EngineOptions::default() }).unwrap()
});

const ENTITIES: &str = r#"[
{"uid": {"type": "User", "id": "alice"}, "attrs": {"department": "sales"}, "parents": [{"type": "Team", "id": "finance"}]},
{"uid": {"type": "Team", "id": "finance"}, "attrs": {}, "parents": []},
{"uid": {"type": "Action", "id": "refund"}, "attrs": {}, "parents": [{"type": "Action", "id": "money"}]},
{"uid": {"type": "Action", "id": "pay"}, "attrs": {}, "parents": [{"type": "Action", "id": "money"}]}
]"#;
const REQUEST: &str = "principal: {type: User, attribute: user}
zone: UTC
counters: {spent: {tool: refund, scope: run, by: customer, add: amount}}";

/// In a bundle that declares the table `t`.
pub fn load(files: &[(&str, &str)]) -> Result<LoadedBundle, String> {
    let bundle = bundle(files).with_tables(vec!["t".parse().unwrap()]).unwrap();
    let loaded = ENGINE.load(&bundle, &Default::default(), Urgency::Now);
    loaded.map_err(|refusal| format!("refused: {refusal}"))
}

fn describe(files: &[(&str, &str)], tools: &Value) -> Result<Description, String> {
    let loaded = load(files)?;
    Ok(ENGINE.describe(&loaded, &tools.to_string()).unwrap().remove(0).1.unwrap())
}

/// The refusal, or else each mistake that these tools show.
pub fn findings(files: &[(&str, &str)], tools: &Value) -> String {
    describe(files, tools).map_or_else(
        |refusal| refusal,
        |description| {
            let tools = ToolSet::parse(&tools.to_string(), &Limits::default()).unwrap();
            let found = lint::mistakes(&description, &tools)
                .into_iter()
                .chain(lint::unknown_zones(&description));
            found
                .map(|own| {
                    format!("{}:{}: {}\n", own.location.file, own.location.line, own.message)
                })
                .collect()
        },
    )
}

/// Of a project in which `policy` is the second line of a.cedar, and `changed` replaces a file.
fn findings_with(policy: &str, changed: &[(&str, &str)]) -> String {
    let policies = format!("permit (principal, action, resource);\n@id(\"it\") {policy};");
    let mut files = vec![
        ("a.cedar", policies.as_str()),
        ("entities.json", ENTITIES),
        ("request.yaml", REQUEST),
    ];
    files.retain(|(name, _)| changed.iter().all(|(other, _)| other != name));
    files.extend(changed.iter().filter(|(_, text)| !text.is_empty()));
    findings(&files, &payments())
}

/// A row's parts are separated by ` … `. One that is empty expects no finding.
pub fn assert_rows(rows: impl IntoIterator<Item = (String, String, &'static str)>) {
    let is_wrong = |(_, found, expected): &(String, String, &str)| {
        found.is_empty() != expected.is_empty()
            || found.starts_with("refused") != expected.starts_with("refused")
            || found.contains("policy1")
            || !expected.split(" … ").all(|part| found.contains(part))
    };
    let wrong = rows.into_iter().filter(is_wrong);
    let wrong: String = wrong
        .map(|(row, found, expected)| format!("{row}\n  expected {expected}\n  found {found}\n"))
        .collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_condition_on_a_refund_is_held_against_its_tool() {
    let rows = [
        (
            "context.arguments.amount > 100",
            r#"a.cedar:2: in the policy `it` … write `context.arguments.amount.greaterThan(decimal("100.0"))`"#,
        ),
        (
            "100 >= context.arguments.amount",
            r#"decimal("100.0").greaterThanOrEqual(context.arguments.amount)"#,
        ),
        ("context.arguments.amount != 100", r#"context.arguments.amount != decimal("100.0")"#),
        (
            "[1, 2].contains(context.arguments.amount)",
            r#"[decimal("1.0"), decimal("2.0")].contains("#,
        ),
        ("context.arguments.amount * 100 > 5", "no arithmetic"),
        ("context.arguments.amount.lessThan(5)", r#"write `decimal("5.0")`"#),
        (
            r#"context.arguments has items && context.arguments.items.lessThan(decimal("5.0"))"#,
            "is a `Long`",
        ),
        (r#"context.arguments.amount == "500""#, "String … decimal"),
        (r#"context.arguments.amount.lessThan(decimal("5"))"#, r#"refused … decimal("100.0")"#),
        ("context.arguments.ammount == 1", "no argument `ammount` … did you mean `amount`?"),
        ("context.confined || context.arguments has notes", "did you mean `note`?"),
        (r#"context.arguments.note == "a""#, "write `context.arguments has note && …`"),
        (r#"context.arguments has currency && context.arguments.currency == "EURO""#, "EURO"),
        ("!(context.arguments has amount)", "impossible policy"),
        (r#"resource == Tool::"pay""#, "impossible policy"),
        ("context.now_ms > 500 && context.now_ms < 100", "refused … no value"),
        ("context.time.hour >= 24", "refused … from 0 to 23"),
        (r#"context.time.weekday == "Sat""#, "refused … did you mean `saturday`?"),
        ("context.argument.amount == 1", "refused … did you mean `arguments`?"),
        ("context.amount == 1", "refused … `context.arguments.amount`"),
        ("context.facts has secret", "refused … did you mean `secrets`?"),
        ("context.counters.spend > 1", "refused … did you mean `spent`?"),
        ("context.counters.spent > 1", "greaterThan"),
        (r#"context.permissions.marks.contains("your-data")"#, "refused … `your_data`"),
        (r#"principal.departmnt == "sales""#, "did you mean `department`?"),
        ("context.confined || principal has departmnt", "did you mean `department`?"),
        (r#"principal in Team::"finanse""#, "refused … a.cedar:2 … did you mean `finance`?"),
        (r#"principal == User::"alise""#, r#"refused … did you mean `User::"alice"`?"#),
        ("principal is Usr", "refused … did you mean `User`?"),
        (r#"principal == Team::"finance""#, "impossible policy"),
        (r#"resource == Tool::"refnud""#, "did you mean `refund`?"),
        (r#"principal == User::"zoe" || principal in [User::"yan", User::"alice"]"#, ""),
        (r#"principal in Team::"finance" && principal.department like "s*""#, ""),
        (r#"context.arguments has note && ip(context.arguments.note).isLoopback()"#, ""),
        (r#"!(context.attributes has team) || context.attributes.region == "eu""#, ""),
        ("!(context has permissions) || context.permissions.used == []", ""),
        ("context.arguments has items && context.arguments.items * 2 > 5", ""),
    ];
    assert_rows(rows.map(|(when, expected)| {
        let policy = format!(
            r#"forbid (principal, action == Action::"refund", resource) when {{ {when} }}"#
        );
        (when.into(), findings_with(&policy, &[]), expected)
    }));
}

#[test]
fn a_scope_names_tools_and_groups_that_exist() {
    let large = r#"context.arguments.amount.greaterThan(decimal("1.0"))"#;
    let rows = [
        (r#"action == Action::"refnud""#, "true", "no tool `refnud`; did you mean `refund`?"),
        (
            r#"action in Action::"mony""#,
            "true",
            "neither a tool nor a group … did you mean `money`?",
        ),
        (r#"action == Action::"money""#, "true", "write `in` for `==`"),
        (r#"action == Shop::Action::"pay""#, "true", r#"refused … did you mean `Action::"pay"`?"#),
        (
            "action",
            large,
            "is read for `get_customer` too … write `context.arguments has amount && …`",
        ),
        (
            "action",
            r#"context.counters.spent == decimal("1.0")"#,
            "`pay` too … `context.counters has spent",
        ),
        ("action", &format!("context.arguments has amount && {large}"), ""),
        ("action", &format!(r#"action in Action::"money" && {large}"#), ""),
        ("action", &format!(r#"resource in [Tool::"pay", Tool::"refund"] && {large}"#), ""),
        (r#"action in Action::"money""#, large, ""),
    ];
    assert_rows(rows.map(|(action, when, expected)| {
        let policy = format!("forbid (principal, {action}, resource) when {{ {when} }}");
        (policy.clone(), findings_with(&policy, &[]), expected)
    }));
}

#[test]
fn each_file_is_checked_with_its_own_lines() {
    let policy = r#"forbid (principal in Team::"finance", action in Action::"money", resource)"#;
    let request = |more: &str| format!("{REQUEST}\n{more}");
    let template = r#"@id("t") forbid (principal in ?principal, action, resource);"#;
    let link = |id: &str, uid: &str| {
        format!("[\n{}]", json!({"template_id": id, "link_id": "l", "args": {"?principal": uid}}))
    };
    let rows: [(&[(&str, &str)], _); _] = [
        (&[], ""),
        (
            &[("request.yaml", "")],
            "refused … write `principal: {type: User, attribute: NAME}` in request.yaml",
        ),
        (
            &[("request.yaml", "principle: {}")],
            "refused … request.yaml:1 … did you mean `principal`?",
        ),
        (&[("request.yaml", &REQUEST.replace("User", "Usr"))], "refused … did you mean `User`?"),
        (
            &[("request.yaml", &REQUEST.replace("UTC", "Europe/Berlim"))],
            "request.yaml:2 … Europe/Berlin",
        ),
        (
            &[("request.yaml", &REQUEST.replace("add: amount", "add: amont"))],
            "request.yaml:3 … did you mean `amount`?",
        ),
        (&[("request.yaml", &REQUEST.replace("add: amount", "add: note"))], "expected a number"),
        (
            &[("request.yaml", &REQUEST.replace("tool: refund", "tool: refnud"))],
            "did you mean `refund`?",
        ),
        (
            &[("request.yaml", &request("resource: {type: C, argument: customer}"))],
            "request.yaml:4 … not in `pay` … under `tools`",
        ),
        (&[("request.yaml", &request("tools: {refnud: {action: x}}"))], "did you mean `refund`?"),
        (
            &[("request.yaml", &request("context: {facts: {argument: a}}"))],
            "refused … choose another name",
        ),
        (
            &[("entities.json", &ENTITIES.replace("\"pay\"", "\"pey\""))],
            "entities.json:5 … no tool `pey`",
        ),
        (
            &[("entities.json", &ENTITIES.replacen("\"money\"", "\"monye\"", 1))],
            "refused … entities.json:4 … money",
        ),
        (
            &[("entities.json", &ENTITIES.replacen("\"uid\"", "\"id\"", 1))],
            "refused … entities.json:2",
        ),
        (&[("entities.json", "[\n\n{,}]")], "refused … entities.json:3"),
        (
            &[("s.cedarschema", "entity Team;\nentity User in [Taem];")],
            "refused … s.cedarschema:2 … Taem",
        ),
        (
            &[("s.cedarschema", "entity Team; entity User in [Team] {department: Long};")],
            "refused … entities.json:2 … department",
        ),
        (
            &[(
                "schema.json",
                r#"{"": {"entityTypes": {"Team": {}, "User": {"memberOfTypes": ["Team"], "shape": {"type": "Record", "attributes": {"department": {"type": "String"}}}}}, "actions": {}}}"#,
            )],
            "",
        ),
        (&[("b.cedar", "\n\nforbid (principal action, resource);")], "refused … b.cedar:3"),
        (&[("b.cedar", template)], "refused … b.cedar:1: nothing links the template `t`"),
        (
            &[("b.cedar", template), ("links.json", &link("u", "Team::\"finance\""))],
            "refused … links.json:2: there is no template `u`",
        ),
        (
            &[("b.cedar", template), ("links.json", &link("t", "Team::\"sales\""))],
            "refused … links.json:2: in the policy `l`",
        ),
        (&[("b.cedar", template), ("links.json", &link("t", "Team::\"finance\""))], ""),
    ];
    assert_rows(rows.map(|(changed, expected)| {
        (format!("{changed:?}"), findings_with(policy, changed), expected)
    }));
}

#[test]
fn annotations_and_asks_must_be_able_to_take_effect() {
    let refund = r#"permit (principal, action == Action::"refund", resource)"#;
    let amount = |test: &str| {
        format!(r#"{refund} when {{ context.arguments.amount.{test}(decimal("200.0")) }};"#)
    };
    let rows = [
        ("", "refused … at least one policy"),
        (
            "@ask forbid (principal, action, resource);",
            "refused … line 1: `@ask` belongs on a `permit`",
        ),
        ("@Ask permit (principal, action, resource);", "refused … did you mean `@ask`?"),
        ("@remember(\"a\") permit (principal, action, resource);", "refused … needs an `@ask`"),
        (
            "@ask @remember permit (principal, action, resource);",
            "refused … one line of 1 to 300 bytes",
        ),
        (
            "forbid (principal in Group::\"a\", action, resource);",
            "refused … `Group::\"a\"` is not in entities.json",
        ),
        (&format!("@ask {refund};"), "refused … can never take effect"),
        (
            &format!(r#"{refund}; @ask permit (principal, action, resource == Tool::"pay");"#),
            "can never take effect",
        ),
        (
            &format!("{refund};\n@ask {};", refund.replace("refund", "pay")),
            "refused … line 2 … widen",
        ),
        (
            &format!("{} @ask {}", amount("lessThanOrEqual"), amount("greaterThan")),
            "refused … can never take effect",
        ),
        (&format!("{} @ask {}", amount("lessThanOrEqual"), amount("greaterThanOrEqual")), ""),
    ];
    assert_rows(rows.map(|(source, expected)| {
        (source.into(), findings(&[("", source)], &payments()), expected)
    }));
}

#[test]
fn the_description_has_branches_constants_and_inputs() {
    let source = r#"permit (principal, action, resource) when { context.attributes.team == "ops" };
@id("large") forbid (principal, action, resource) when { context.arguments.amount.greaterThan(decimal("19.99")) && context.permissions.used.isEmpty() };"#;
    let tools = json!([tool("pay", json!({"amount": {"type": "number"}}), &["amount"])]);
    let description = describe(&[("", source)], &tools).unwrap();
    let branches: Vec<_> =
        description.branches.iter().map(|own| (own.name.as_str(), own.location.line)).collect();
    assert_eq!(branches, [("permit", 1), ("large", 2)]);
    assert!([json!("ops"), json!(19.99)].iter().all(|own| description.constants.contains(own)));
    let inputs: Vec<_> = description.inputs.iter().map(|input| input.name.as_str()).collect();
    assert_eq!(inputs, ["attributes.team", "permissions"]);
}
