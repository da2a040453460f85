//! The guarded validator, against schemas that are hard or hostile.

use lockgate_gate::{
    SchemaLimits, Source, json,
    schema::{Rejection, Schema, Unusable},
};
use serde_json::{Map, Value, json};

use crate::support::{
    Fixture, assert_mentions, brief,
    guest::{ALLOW, bundle_of},
};

fn compile(schema: &Value) -> Result<Schema, Unusable> {
    Schema::compile(schema, &SchemaLimits::default())
}

fn validate(schema: &Value, instance: &Value) -> Result<(), Rejection> {
    compile(schema).unwrap().validate(instance, SchemaLimits::default().work)
}

/// Definitions `0` to `count`, of which each but the last is `link` of a reference to the next.
fn linked(count: usize, link: impl Fn(Value) -> Value) -> Value {
    let to = |n: usize| json!({"$ref": format!("#/$defs/{n}")});
    let mut definitions: Map<_, _> = (0..count).map(|n| (n.to_string(), link(to(n + 1)))).collect();
    definitions.insert(count.to_string(), json!({"type": "object"}));
    json!({"$ref": "#/$defs/0", "$defs": definitions})
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!({}), |inner, _| json!({"a": inner}))
}

#[tokio::test]
async fn the_model_labelled_cases_hold() {
    let fixture = Fixture::with(bundle_of(&[ALLOW])).await;
    let cases: Vec<Value> = include_str!("../../cases/schemas.jsonl")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert!(!cases.is_empty());
    for case in cases {
        let run =
            fixture.run(json!({"tools": [{"name": "t", "inputSchema": case["schema"]}]})).await;
        let decision = run.call("1", "t", case["arguments"].clone()).await;
        assert_eq!(
            decision.source != Source::Schema,
            case["valid"] == true,
            "{case}: {decision:?}"
        );
    }
}

#[test]
fn a_mismatch_names_the_pointer_and_what_was_expected() {
    let of = |member: Value| json!({"properties": {"a/b": {"items": member}}, "additionalProperties": false});
    for (schema, member, expected) in [
        (
            json!({"type": "integer"}),
            json!("x"),
            r#"at "/a~1b/0": the value is not of type "integer""#,
        ),
        (json!({"enum": [1, 2, 3, 4, 5, "six"]}), json!(7), r#"expected one of [1,2,3,4,5,"six"]"#),
        (
            json!({"pattern": "^(?!-)"}),
            json!("-"),
            r#"at "/a~1b/0": expected a match for the pattern ^(?!-)"#,
        ),
        (json!({"maximum": 5}), json!(6), "maximum of 5"),
        (json!({"required": ["id"]}), json!({}), r#""id" is a required property"#),
        (json!({"anyOf": [{"type": "null"}, {"minLength": 3}]}), json!("x"), "shorter than 3"),
    ] {
        assert_mentions(validate(&of(schema), &json!({"a/b": [member]})).unwrap_err(), expected);
    }
    assert_mentions(validate(&of(json!({})), &json!({"extra": 1})).unwrap_err(), "extra");
}

#[test]
fn each_dialect_is_read_as_itself() {
    let dialect = |uri: &str| json!({"$schema": uri, "dependentRequired": {"a": ["b"]}, "properties": {"p": {"prefixItems": [false]}}});
    for (uri, passes) in [
        ("http://json-schema.org/draft-07/schema#", [true, true]),
        ("https://json-schema.org/draft/2019-09/schema", [false, true]),
        ("https://json-schema.org/draft/2020-12/schema", [false, false]),
    ] {
        let found = [json!({"a": 1}), json!({"p": [1]})]
            .map(|value| validate(&dialect(uri), &value).is_ok());
        assert_eq!(found, passes, "{uri}");
    }
    let tree = json!({"$schema": "https://json-schema.org/draft/2019-09/schema", "$recursiveAnchor": true,
        "type": "object", "properties": {"a": {"$recursiveRef": "#"}}});
    assert_eq!(validate(&tree, &nested(5)), Ok(()));
    assert!(validate(&tree, &json!({"a": {"a": 1}})).is_err());
}

#[test]
fn large_numbers_are_compared_exactly() {
    let parse = |text| json::parse(text, 8).unwrap();
    let schema = parse(r#"{"maximum": 18446744073709551616000}"#);
    assert_eq!(validate(&schema, &parse("18446744073709551616000")), Ok(()));
    assert!(validate(&schema, &parse("18446744073709551616001")).is_err());
    let unique = json!({"uniqueItems": true});
    assert_eq!(validate(&unique, &parse("[9007199254740992, 9007199254740993]")), Ok(()));
    assert!(validate(&unique, &parse("[1, 1.0]")).is_err());
}

#[test]
fn a_schema_past_a_bound_is_unusable_and_says_which() {
    let patterns: Map<_, _> =
        (0..300).map(|n| (n.to_string(), json!({"pattern": format!("a{n}")}))).collect();
    for (schema, cause) in [
        (json!({"description": "x".repeat(256 << 10)}), "size limit of 262144"),
        ((0..64).fold(json!({}), |inner, _| json!({"not": inner})), "depth limit of 64"),
        (linked(25, |next| json!({"allOf": [next, next]})), "expand past the limit"),
        (linked(3000, |next| next), "chain past the limit"),
        (json!({"anyOf": [{"not": {"$ref": "#"}}]}), "loop that consumes no input"),
        (
            json!({"$dynamicAnchor": "a", "allOf": [{"$dynamicRef": "#a"}]}),
            "loop that consumes no input",
        ),
        (json!({"$ref": "other.json"}), "only local references"),
        (json!({"$ref": "file:///schema.json"}), "only local references"),
        (json!({"$schema": "http://json-schema.org/draft-04/schema#"}), "is not draft-07"),
        (json!({"pattern": "("}), "is not valid"),
        (json!({"pattern": "\\p{L}{9000}"}), "compiles past the limit"),
        (json!({"pattern": "((a{100}){100}){100}"}), "states"),
        (json!({"properties": patterns}), "256 patterns"),
    ] {
        assert_mentions(compile(&schema).err().expect(cause), cause);
    }
}

#[test]
fn validation_gives_up_instead_of_blowing_up() {
    let evil = "^(?:(?=a)a|a)+$";
    let text = format!("{}!", "a".repeat(60));
    let doubling = json!({"allOf": [{"properties": {"a": {"$ref": "#"}}}, {"properties": {"a": {"$ref": "#"}}}],
        "unevaluatedProperties": false});
    for (schema, instance) in [
        (json!({"pattern": evil}), json!(text)),
        // Giving up must not read as "no match", which these two would turn into a pass.
        (json!({"not": {"pattern": evil}}), json!(text)),
        (json!({"patternProperties": {evil: false}}), json!({&text: 1})),
        (
            json!({"items": {"allOf": vec![json!({"multipleOf": 1e-300}); 1000]}}),
            json!(vec![7.5; 1000]),
        ),
        (json!({"pattern": "(?:(?=.*z).)*y"}), json!("a".repeat(200_000))),
        (json!({"items": {"allOf": vec![json!({"minimum": 0}); 5000]}}), json!(vec![1; 100_000])),
    ] {
        assert_eq!(validate(&schema, &instance), Err(Rejection::TooCostly), "{schema:.200}");
    }
    // Either answer will do, so long as there is one.
    assert!(matches!(validate(&doubling, &nested(60)), Ok(()) | Err(Rejection::TooCostly)));
}

#[test]
fn what_is_merely_large_or_deep_still_passes() {
    let long_way_round = {
        let mut schema = linked(28, |next| json!({"allOf": [next]}));
        schema["$defs"]["28"] = json!({"type": "object", "properties": {"a": {"$ref": "#"}}});
        schema
    };
    for (schema, instance) in [
        (json!({"pattern": "^[A-Za-z0-9+/]*={0,2}$"}), json!("A".repeat(4 << 20))),
        (json!({"pattern": "^(?=.*\\d)(?!.*\\s).{8,}$"}), json!("a1".repeat(10_000))),
        (
            json!({"patternProperties": {"^(?!x-)": {"type": "integer"}}}),
            json!({"x-a": "s", "b": 1}),
        ),
        (
            json!({"items": {"type": "integer"}, "uniqueItems": true}),
            json!((0..100_000).collect::<Vec<_>>()),
        ),
        (linked(3000, |next| json!({"properties": {"a": next}})), nested(63)),
        (long_way_round.clone(), nested(63)),
        (
            json!({"items": {"type": "number", "minimum": -1, "maximum": 1}}),
            json!(vec![-0.001_234_567_890_123_456_7; 8192]),
        ),
        (
            json!({"allOf": [{"pattern": "^[\\p{L}\\p{N} ]{1,255}$"}, {"pattern": "^.{1,4096}$"}]}),
            json!("Zoë 2"),
        ),
        (json!({"prefixItems": vec![json!({}); 40_000], "items": {"$ref": "#"}}), json!([1])),
    ] {
        assert_eq!(validate(&schema, &instance), Ok(()), "{:.200}", schema.to_string());
    }
    let wrong_at_the_bottom = (0..63).fold(json!(1), |inner, _| json!({"a": inner}));
    assert_mentions(validate(&long_way_round, &wrong_at_the_bottom).unwrap_err(), &"/a".repeat(63));
}

#[tokio::test]
async fn the_gate_gives_a_call_its_full_work_limit_and_no_more() {
    let fixture = Fixture::with(bundle_of(&[ALLOW])).await;
    let schema = json!({"properties": {"s": {"pattern": "^(?:(?=a)a|a)+$"}, "n": {"items": {"minimum": 0}}}});
    let run = fixture.run(json!({"tools": [{"name": "t", "inputSchema": schema}]})).await;
    assert_eq!(
        brief(&run.call("1", "t", json!({"n": vec![1; 20_000]})).await),
        "allow policy allowed"
    );
    let costly = run.call("2", "t", json!({"s": format!("{}!", "a".repeat(60))})).await;
    assert_eq!(brief(&costly), "deny schema validation_too_costly");
}
