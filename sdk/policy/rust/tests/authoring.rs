//! What an author relies on: declared reads, exact amounts, local time, and errors that say where.
#![cfg(test)]
#![allow(dead_code, reason = "fields that exist to be described")]

use std::collections::BTreeMap;

use lockgate_policy::{
    Configure, Decimal, Policy, ToolPolicy, Tools, Verdict, ZoneOffset, testing::Harness,
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Order {
    total_price: Decimal,
    items: Vec<Item>,
    #[serde(alias = "remark")]
    note: String,
    #[serde(skip)]
    unread: bool,
    labels: BTreeMap<String, u8>,
    anything: Vec<Value>,
    raw: Option<Box<RawValue>>,
    parent: Option<Box<Order>>,
}

#[derive(Deserialize)]
struct Item {
    count: u64,
    prices: Option<Vec<Decimal>>,
}

#[derive(Deserialize)]
struct Shop;

impl ToolPolicy for Shop {
    fn tools(&self, tools: &mut Tools) {
        tools.allow("look");
        tools
            .on("order", |order: Order, _| Ok(Verdict::deny("saw", order.total_price.to_string())));
        tools.on("time", |_: Value, context| {
            let now = context.local_time("Zone")?;
            let shown = format!("{} {}:{} {}", now.date(), now.hour, now.minute, now.weekday);
            Ok(Verdict::deny("saw", shown))
        });
        tools.always("look", || Verdict::deny("second", ""));
    }
}

fn message(verdict: Verdict) -> String {
    let Verdict::Deny(reason) = verdict else { panic!("{verdict:?}") };
    reason.message
}

#[test]
fn the_description_has_each_tool_and_each_field_that_serde_reads() {
    let description = Shop.describe("[]");
    let names: Vec<_> = description.tools.iter().map(|tool| &tool.name).collect();
    assert_eq!(names, ["look", "order", "time"]);
    let reads = description.reads.iter();
    let reads: Vec<_> = reads.map(|it| format!("{} {:?}", it.path.join("."), it.types)).collect();
    let expected = [
        "totalPrice [Number, String]",
        "items.*.count [Integer]",
        "items.*.prices.* [Number, String]",
        "labels [Object]",
        "anything [Array]",
        "raw []",
        "parent [Object]",
    ];
    assert_eq!(reads, expected);
    let line = include_str!("authoring.rs").lines().nth(description.reads[0].location.line - 1);
    assert!(line.unwrap().contains(".on(\"order"), "{line:?}");
    assert!(description.problems[0].name.contains("`look` has a handler already"));
}

#[test]
fn a_tool_with_no_handler_is_denied() {
    let mut gate = Harness::new(Shop);
    assert_eq!(gate.call("look", &json!({})), Verdict::Allow);
    assert_eq!(gate.call("look_v2", &json!({})).code(), Some("no_rule"));
}

#[test]
fn an_argument_of_the_wrong_type_is_named() {
    let item = json!({"count": 1});
    for (arguments, expected) in [
        (json!({"totalPrice": "much"}), "`totalPrice`: expected a number, and found much"),
        (json!({"note": 1, "totalPrice": 1}), "`note`: invalid type: integer `1`"),
        (json!({"note": ["a,\"]"]}), "`note`: invalid type: sequence, expected a string"),
        (json!({"items": [item, {}]}), "`items[1]`: missing field `count`"),
        (
            json!({"items": [item, {"count": 1.5}]}),
            "`items[1].count`: invalid type: floating point `1.5`, expected a whole number",
        ),
        (json!({"items": [{"count": 1, "prices": [1, true, 2]}]}), "`items[0].prices[1]`: "),
    ] {
        let found = message(Harness::new(Shop).call("order", &arguments));
        assert!(found.contains(expected), "{arguments}: {found}");
    }
}

#[test]
fn settings_keep_every_digit_and_a_mistake_has_its_line() {
    let order = Order::configure(br#"{"totalPrice": 12345678901234567890.1}"#).unwrap();
    assert_eq!(order.total_price.to_string(), "12345678901234567890.1");
    let error = Item::configure(b"{\r\n  \"count\": -1\r\n}").err().unwrap().to_string();
    assert!(error.starts_with("line 2: `count`: invalid value: integer `-1`"), "{error}");
}

#[test]
fn local_time_crosses_days_months_and_leap_years() {
    for (utc, offset, expected) in [
        (0, -3600, "1969-12-31 23:0 3"),
        (1_709_164_799, 0, "2024-02-28 23:59 3"),
        (1_709_164_799, 20_700, "2024-02-29 5:44 4"),
        (1_767_225_599, 3600, "2026-01-01 0:59 4"),
        (4_107_542_400, 0, "2100-03-01 0:0 1"),
    ] {
        let zone = move |_: &str, _| Some(ZoneOffset { seconds: offset, abbreviation: "Z".into() });
        let mut gate = Harness::new(Shop).zones(zone);
        gate.set_now_ms(utc * 1000);
        assert_eq!(message(gate.call("time", &json!({}))), expected);
    }
}
