use lockgate_gate::{Limits, ToolSet};
use serde_json::{Value, json};

use super::*;

fn tools() -> ToolSet {
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let tools = json!([
        {"name": "refund", "inputSchema": object(json!({
            "customer": {"type": "string"},
            "amount": {"type": "number", "minimum": 0, "maximum": 10000},
            "count": {"type": "integer"},
            "currency": {"anyOf": [{"enum": ["EUR", "USD"]}, {"type": "null"}]},
            "a.b": {"type": "boolean"},
            "notes": {"type": "object"},
            "limits": {"type": "object", "additionalProperties": {"type": "number"}},
        }))},
        {"name": "book", "inputSchema": {
            "$ref": "#/$defs/Booking",
            "$defs": {
                "Booking": object(json!({
                    "flights": {"type": "array", "items": {"$ref": "#/$defs/Flight"}},
                    "payment": {"oneOf": [object(json!({"card": {}})), object(json!({"iban": {}}))]},
                })),
                "Flight": object(json!({"cabin": {"enum": ["economy", "business"]}, "next": {"$ref": "#/$defs/Flight"}})),
            },
        }},
        {"name": "ping", "inputSchema": object(json!({}))},
        {"name": "write", "declaration": {"touches": {"writes": ["path"]}}, "inputSchema":
            {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"], "additionalProperties": true}},
        {"name": "mcp__*", "inputSchema": {}, "declaration": {"pattern": true}},
    ]);
    ToolSet::parse(&tools.to_string(), &Limits::default()).unwrap()
}

fn messages(description: Value) -> String {
    let description: Description = serde_json::from_value(description).unwrap();
    let found = [
        unknown_zones(&description),
        mistakes(&description, &tools()),
        doubts(&description, &tools()),
    ]
    .concat();
    found.into_iter().map(|mistake| mistake.message).collect::<Vec<_>>().join("\n")
}

fn assert_message(found: &str, expected: &str, case: impl std::fmt::Display) {
    assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{case}: {found}");
}

#[test]
fn a_name_that_nothing_has_is_a_mistake() {
    for (list, name, expected) in [
        ("tools", "refund", ""),
        ("tools", "ref*", ""),
        ("tools", "mcp__github__push", ""),
        ("tools", "mcp__github__*", ""),
        ("tools", "refnud", "there is no tool `refnud`; did you mean `refund`?"),
        ("tools", "Refund", "did you mean `refund`?"),
        ("tools", "zzz*", "no tool's name starts with `zzz`; expected one of: book, mcp__*, ping"),
        ("zones", "Europe/Berlin", ""),
        ("zones", "Europe/Berlinn", "did you mean `Europe/Berlin`?"),
        ("zones", "New York", "did you mean `America/New_York`?"),
        ("inputs", "facts.paths", ""),
        ("inputs", "facts.commands", "always empty"),
    ] {
        assert_message(&messages(json!({list: [{"name": name}]})), expected, name);
    }
}

#[test]
fn a_read_is_held_against_the_schemas_of_its_tools() {
    for (tools, path, rest, expected) in [
        ("refund", "amount", json!({"types": ["integer"], "equals": [19.99, null]}), ""),
        (
            "refund",
            "ammount",
            json!({}),
            "`refund` has no argument `ammount`; did you mean `amount`?",
        ),
        ("refund", "flights", json!({}), "(it is an argument of book)"),
        ("refund", "a.b", json!({"equals": [true]}), ""),
        ("refund", "amount.cents", json!({}), "`amount` is a number"),
        ("refund", "notes.anything.0", json!({"equals": ["x"]}), ""),
        ("refund", "limits.daily", json!({"equals": ["x"]}), "is a number, so it is never \"x\""),
        (
            "refund",
            "amount",
            json!({"equals": ["> 500"], "hint": "write `above`"}),
            "never \"> 500\"; write `above`",
        ),
        ("refund", "customer", json!({"types": ["number"]}), "is text, but is used as a number"),
        ("refund", "currency", json!({"equals": ["USD"]}), ""),
        ("refund", "currency", json!({"equals": ["usd"]}), "did you mean `USD`?"),
        ("refund", "amount", json!({"bounds": [{"at_least": "10000"}]}), ""),
        (
            "refund",
            "amount",
            json!({"bounds": [{"above": "10000"}]}),
            "at least 0 and at most 10000",
        ),
        ("refund", "amount", json!({"bounds": [{"above": "5"}, {"below": "6"}]}), ""),
        (
            "refund",
            "count",
            json!({"bounds": [{"above": "5"}, {"below": "6"}]}),
            "only whole numbers",
        ),
        ("refund", "count", json!({"equals": [1.5]}), "only whole numbers"),
        ("refund", "count", json!({"bounds": [{"above": "1e999999999"}]}), ""),
        ("book", "flights.*.next.next.cabin", json!({"equals": ["business"]}), ""),
        ("book", "flights.0.cabin", json!({"equals": ["buisness"]}), "did you mean `business`?"),
        ("book", "flights.cabin", json!({}), "`flights` is a list; test its items"),
        ("book", "payment.iban", json!({}), ""),
        ("book", "payment.cheque", json!({}), "expected one of: card, iban"),
        ("ping", "host", json!({}), "there are none"),
        ("write", "content", json!({}), ""),
        ("write", "paht", json!({}), "did you mean `path`?"),
        ("mcp__a__b", "anything", json!({"types": ["number"]}), ""),
        ("refund book", "amount", json!({}), ""),
        ("refund book", "amount", json!({"in_each": true}), "`book` has no argument `amount`"),
        ("", "amount", json!({}), ""),
        ("", "ammount", json!({}), "no tool has an argument `ammount`; did you mean `amount`?"),
        ("", "amount", json!({"equals": ["> 500"]}), "is a number"),
        ("", "sum", json!({}), "name that tool here"),
        ("refund", "currency", json!({"equals": ["KPW"]}), "expected one of: EUR, USD"),
        ("refund", "currency", json!({"equals": ["EUR", "UDS"]}), "did you mean `USD`?"),
        (
            "book",
            "flights.*.cabin",
            json!({"equals": ["economy", "business_class"]}),
            "`business`?",
        ),
        ("refund", "amount", json!({"must_be_required": true}), "is optional"),
        ("write", "path", json!({"must_be_required": true}), ""),
        ("nowhere", "amount", json!({}), ""),
    ] {
        let mut read = rest;
        read["tools"] = tools.split_whitespace().collect();
        read["path"] = path.split('.').collect();
        assert_message(&messages(json!({"reads": [read]})), expected, &read);
    }
}

#[test]
fn a_run_is_told_what_it_lacks() {
    let attributes = BTreeMap::from([("team".to_owned(), "ops".to_owned())]);
    for (name, has_agent, expected) in [
        ("attributes.team", false, ""),
        ("attributes.taem", false, "the run has no attribute `taem`; did you mean `team`?"),
        ("permissions", true, ""),
        ("permissions", false, "the run has no agent"),
    ] {
        let input = Input { name: name.into(), ..Input::default() };
        let found = missing_inputs(&[input], has_agent, &attributes);
        assert_message(found.first().map_or("", |mistake| &mistake.message), expected, name);
    }
}

#[test]
fn a_check_that_is_too_large_says_so() {
    let tool = |name| json!({"name": format!("t{name}"), "inputSchema": {}});
    let tools = (0..2_000).map(tool).collect::<Value>().to_string();
    let description = json!({"tools": vec![json!({"name": "t*"}); 10_001]});
    let tools = ToolSet::parse(&tools, &Limits::default()).unwrap();
    let found = mistakes(&serde_json::from_value(description).unwrap(), &tools);
    assert_message(&found[0].message, "past the limit of 20000000 steps", found.len());
}

#[test]
fn a_list_that_is_wider_than_its_enum_is_doubted_and_not_refused() {
    for (values, expected) in
        [(json!(["USD", "KPW", "EUS"]), "KPW"), (json!(["USD", "EUR", "KPW"]), "")]
    {
        let read = json!({"tools": ["refund"], "path": ["currency"], "equals": values});
        let description = serde_json::from_value(json!({"reads": [read]})).unwrap();
        assert_eq!(mistakes(&description, &tools()), []);
        let found = doubts(&description, &tools());
        assert_message(found.first().map_or("", |doubt| &doubt.message), expected, values);
    }
}
