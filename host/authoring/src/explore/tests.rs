//! The search, on policies that are plain functions.

use std::convert::Infallible;

use lockgate_gate::{Limits, ToolSet, json::canonical};
use serde_json::{Value, json};

use super::{Answer, Call, Evaluator, Report, Search, Version};

const NOW_MS: u64 = 1_767_268_800_000;
const VERDICTS: [&str; 4] = ["allow", "ask", "deny", "fail"];

/// It may add to the one total that there is.
type Policy<'a> = &'a dyn Fn(&Call, &mut f64) -> &'static str;

/// With two policies, a finding is a milder verdict from the second. With one, it is a failure.
struct Functions<'a>(&'a [Policy<'a>]);

impl Evaluator for Functions<'_> {
    type Counters = [f64; 2];
    type Error = Infallible;

    fn evaluate(&mut self, call: &Call, totals: &mut [f64; 2]) -> Result<Answer, Infallible> {
        let before = totals[0];
        let sides = self.0.iter().zip(totals.iter_mut());
        let verdicts: Vec<_> = sides.map(|(policy, total)| policy(call, total)).collect();
        let rank = |verdict| VERDICTS.iter().position(|known| *known == verdict);
        let is_found = match verdicts[..] {
            [old, new] => rank(new) < rank(old),
            _ => verdicts == ["fail"],
        };
        let goes_ahead = verdicts.iter().all(|verdict| *verdict == "allow");
        Ok(Answer {
            verdict: verdicts.join(" "),
            finding: is_found.then(String::new),
            added: Some(totals[0] - before).filter(|added| goes_ahead && *added > 0.0),
            reads_counters: true,
            ..Answer::default()
        })
    }
}

fn search(schemas: &[Value], settings: &[&str], policies: &[Policy<'_>], seed: u64) -> Report {
    let tool = |(name, schema)| json!({"name": name, "inputSchema": schema});
    let tools: Value = ["pay", "mail"].iter().zip(schemas).map(tool).collect();
    let tool_sets = &[ToolSet::parse(&tools.to_string(), &Limits::default()).unwrap()];
    let version =
        |text: &&str| Version { settings: vec![text.as_bytes().into()], ..Version::default() };
    let versions = &settings.iter().map(version).collect::<Vec<_>>();
    let search = Search { tool_sets, versions, seed, budget: Some(3_000), now_ms: NOW_MS };
    let Ok(report) = match policies {
        [_] => search.explore(Functions(policies)),
        _ => search.find_first(Functions(policies)),
    };
    report
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn payment() -> Value {
    let leg = object(json!({"fare": {"type": "integer"}, "seat": {"type": "string"}}), &["fare"]);
    let properties = json!({
        "amount": {"type": "number"},
        "currency": {"enum": ["USD", "EUR", "GBP"]},
        "payee": {"type": "string"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "legs": {"type": "array", "items": {"$ref": "#/$defs/leg"}},
    });
    let mut schema = object(properties, &["amount", "currency", "payee"]);
    schema["$defs"] = json!({"leg": leg});
    schema
}

fn amount(call: &Call) -> f64 {
    call.arguments["amount"].as_f64().unwrap_or(0.0)
}

fn payee(call: &Call) -> &str {
    call.arguments["payee"].as_str().unwrap()
}

fn legs(call: &Call) -> &[Value] {
    call.arguments["legs"].as_array().map_or(&[], |legs| legs)
}

fn hour(call: &Call) -> f64 {
    (call.now_ms.unwrap_or(NOW_MS) % 86_400_000) as f64 / 3_600_000.0
}

fn deny_if(condition: bool) -> &'static str {
    if condition { "deny" } else { "allow" }
}

fn rows(report: &Report) -> Vec<String> {
    let mut rows = Vec::new();
    for table in report.tools.iter().flat_map(|tool| &tool.tables) {
        let given: String = table.given.iter().map(|given| format!("{given}: ")).collect();
        rows.extend(table.rows.iter().map(|row| format!("{given}{} {}", row.when, row.verdict)));
    }
    rows
}

/// Each call of the first finding, without the members that are plain.
fn found(report: &Report) -> Vec<String> {
    let plain = json!({"amount": 1, "currency": "USD", "payee": "a"});
    let shown = |call: &Call| {
        let mut members = json!(call).as_object().unwrap().clone();
        members.extend(call.arguments.as_object().unwrap().clone());
        members.retain(|name, value| {
            !["tool", "arguments"].contains(&&**name) && plain.get(name) != Some(value)
        });
        canonical(&members.into())
    };
    report.findings.iter().take(1).flat_map(|finding| &finding.calls).map(shown).collect()
}

#[test]
fn tables_give_exact_boundaries() {
    let by_currency = |call: &Call| if call.arguments["currency"] == "GBP" { 170.0 } else { 200.0 };
    let cases: [(&str, Policy, &[&str]); 8] = [
        (
            "",
            &|call, _| {
                VERDICTS[usize::from(amount(call) > 200.0) + usize::from(amount(call) >= 519.99)]
            },
            &["amount ≤ 200 allow", "200 < amount < 519.99 ask", "amount ≥ 519.99 deny"],
        ),
        (
            "",
            &|call, _| deny_if(legs(call).len() > 5),
            &["length of legs ≤ 5 allow", "length of legs > 5 deny"],
        ),
        (
            "payee: {starts_with: gift_}",
            &|call, _| deny_if(payee(call).starts_with("gift_")),
            &["payee starts with \"gift_\" deny", "any other payee tried allow"],
        ),
        (
            "",
            &|call, _| deny_if(amount(call) > by_currency(call)),
            &["amount ≤ 200 allow", "currency is \"GBP\": amount ≤ 170 allow"],
        ),
        (
            "",
            &|call, _| {
                if amount(call).abs() < 1e9 && amount(call).fract() != 0.0 {
                    "fail"
                } else {
                    deny_if(amount(call) > 70.0)
                }
            },
            &["amount ≤ 70 allow", "amount > 70 deny", "amount is no multiple of 1 fail"],
        ),
        (
            "input.attributes.role == \"admin\"",
            &|call, _| deny_if(call.run.attributes.get("role").is_none_or(|role| role != "admin")),
            &["attributes.role is \"admin\" allow", "any other attributes.role tried deny"],
        ),
        (
            "",
            &|call, _| deny_if(!(9.0..17.5).contains(&hour(call))),
            &["Tue 2026-01-06T09:00Z ≤ time < Tue 2026-01-06T17:30Z allow"],
        ),
        ("", &|_, _| "ask", &["every call tried ask"]),
    ];
    for (settings, policy, expected) in cases {
        let rows = rows(&search(&[payment()], &[settings], &[policy], 0));
        assert!(
            expected.iter().all(|row| rows.contains(&(*row).into())),
            "{expected:?} in {rows:#?}"
        );
    }
}

#[test]
fn a_failure_is_shrunk() {
    let cases: [(Policy, &str); 4] = [
        (&|call, _| if amount(call) < 0.0 { "fail" } else { "allow" }, r#"{"amount":-1}"#),
        (&|call, _| if payee(call).is_empty() { "fail" } else { "allow" }, r#"{"payee":""}"#),
        (&|call, _| if amount(call) > 4e9 { "fail" } else { "allow" }, r#"{"amount":4000000001}"#),
        (
            &|call, _| {
                if call.arguments.get("note") == Some(&Value::Null) { "fail" } else { "ask" }
            },
            r#"{"note":null}"#,
        ),
    ];
    for (policy, expected) in cases {
        assert_eq!(found(&search(&[payment()], &[""], &[policy], 0)), [expected]);
    }
}

#[test]
fn a_loosening_is_found_for_any_seed() {
    let is_euro = |call: &Call| call.arguments["currency"] == "EUR";
    let is_dear = |leg: &Value| leg["fare"].as_f64().unwrap() > 900.0;
    let rule =
        |end| format!("- {{payee: SVO, currency: GBP, note: {{{end}: X}}, amount: {{above: 40}}}}");
    let rules = [rule("ends_with"), rule("equals")];
    let note = |call: &Call| {
        let holds =
            payee(call) == "SVO" && call.arguments["currency"] == "GBP" && amount(call) > 40.0;
        call.arguments["note"].as_str().filter(|_| holds).unwrap_or_default().to_owned()
    };
    let cases: [([&str; 2], [Policy; 2], &str); 8] = [
        (
            [&rules[0], &rules[1]],
            [&|call, _| deny_if(note(call).ends_with('X')), &|call, _| deny_if(note(call) == "X")],
            r#"{"amount":41,"currency":"GBP","note":"xX","payee":"SVO"}"#,
        ),
        (
            ["", ""],
            [&|call, _| deny_if(amount(call) > 7_431.0), &|call, _| {
                deny_if(amount(call) > 7_432.0)
            }],
            r#"{"amount":7432}"#,
        ),
        (
            ["", ""],
            [&|call, _| deny_if(amount(call) >= 19.99), &|call, _| deny_if(amount(call) > 19.99)],
            r#"{"amount":19.99}"#,
        ),
        (
            ["", ""],
            [
                &|call, _| deny_if(amount(call) > if is_euro(call) { 333.0 } else { 800.0 }),
                &|call, _| deny_if(amount(call) > if is_euro(call) { 334.0 } else { 800.0 }),
            ],
            r#"{"amount":334,"currency":"EUR"}"#,
        ),
        (
            ["deny if { currency == \"EUR\"; endswith(payee, \"-ltd\"); amount > 60 }", ""],
            [
                &|call, _| {
                    deny_if(is_euro(call) && payee(call).ends_with("-ltd") && amount(call) > 60.0)
                },
                &|_, _| "allow",
            ],
            r#"{"amount":61,"currency":"EUR","payee":"-ltd"}"#,
        ),
        (
            ["payee: {matches: '^x[0-9]{3}$'}", "payee: {matches: '^x[0-9]{4}$'}"],
            [&|call, _| deny_if(payee(call) == "x111"), &|_, _| "allow"],
            r#"{"payee":"x111"}"#,
        ),
        (
            ["", ""],
            [&|call, _| deny_if(legs(call).iter().any(is_dear)), &|call, _| {
                deny_if(legs(call).first().is_some_and(is_dear))
            }],
            r#"{"legs":[{"fare":1},{"fare":901}]}"#,
        ),
        (
            ["", ""],
            [&|call, _| deny_if(call.now_ms >= Some(1_767_632_400_000)), &|call, _| {
                deny_if(call.now_ms > Some(1_767_632_400_000))
            }],
            r#"{"now_ms":1767632400000}"#,
        ),
    ];
    for (settings, policies, expected) in cases {
        for seed in 0..3 {
            assert_eq!(
                found(&search(&[payment()], &settings, &policies, seed)),
                [expected],
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_counters_limit_takes_a_sequence() {
    let spend = |limit: f64| {
        move |call: &Call, total: &mut f64| {
            *total += amount(call);
            deny_if(!(1.0..=200.0).contains(&amount(call)) || *total > limit)
        }
    };
    let report = search(&[payment()], &["", ""], &[&spend(500.0), &spend(501.0)], 0);
    let amounts: Vec<_> = report.findings[0].calls.iter().map(amount).collect();
    assert_eq!((amounts.len(), amounts.iter().sum::<f64>()), (3, 501.0), "{amounts:?}");
    // The stricter one has room left where it denied a call, and that is no loosening.
    assert_eq!(search(&[payment()], &["", ""], &[&spend(500.0), &spend(350.0)], 0).findings, []);

    let mail_after = |payments: f64| {
        move |call: &Call, total: &mut f64| {
            *total += f64::from(call.tool == "pay");
            deny_if(call.tool == "mail" && *total > payments)
        }
    };
    let report =
        search(&[payment(), json!({})], &["", ""], &[&mail_after(70.0), &mail_after(71.0)], 0);
    let tools: Vec<_> = report.findings[0].calls.iter().map(|call| call.tool.as_str()).collect();
    assert_eq!(tools, [vec!["pay"; 71], vec!["mail"]].concat());
}

#[test]
fn floats_and_exact_numbers_are_equivalent_and_a_seed_repeats() {
    let exact = |call: &Call, _: &mut f64| {
        deny_if(super::numbers::of(&call.arguments["amount"]) > super::numbers::parse("1e14"))
    };
    let float = |call: &Call, _: &mut f64| deny_if(amount(call) > 1e14);
    let compare = |seed| search(&[payment()], &["1e14", "1e14"], &[&exact, &float], seed);
    let (first, again) = (compare(7), compare(7));
    assert_eq!((first.findings, first.calls), (vec![], again.calls));
    assert!((1_000..4_000).contains(&first.calls), "{}", first.calls);
}

#[test]
fn each_schema_gets_a_valid_call_or_is_named() {
    let one = |schema: Value| object(json!({"x": schema}), &["x"]);
    let tree = object(json!({"left": {"$ref": "#"}, "right": {"$ref": "#"}}), &[]);
    for (schema, is_callable) in [
        (one(json!({"type": "string", "pattern": "^[A-Z]{2}\\d{4}-(in|out)$"})), true),
        (one(json!({"type": "string", "minLength": 12, "maxLength": 12})), true),
        (one(json!({"type": "number", "exclusiveMinimum": 0.25, "exclusiveMaximum": 0.26})), true),
        (one(json!({"type": "integer", "multipleOf": 7, "maximum": -10})), true),
        (one(json!({"type": "array", "minItems": 3, "uniqueItems": true})), true),
        (one(json!({"allOf": [{"minimum": 5}, {"type": "integer", "not": {"const": 5}}]})), true),
        (json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}), true),
        (json!({"properties": {"a": {}, "b": {}}, "minProperties": 2}), true),
        (tree, true),
        (one(json!({"type": "integer", "minimum": 3, "maximum": 2})), false),
        (one(json!({"type": 7})), false),
    ] {
        let report = search(std::slice::from_ref(&schema), &[""], &[&|_, _| "allow"], 0);
        let counts = (report.tools.len(), report.untried.len());
        assert_eq!(counts, (usize::from(is_callable), usize::from(!is_callable)), "{schema}");
    }
}

#[test]
fn a_modules_texts_are_read_from_its_code_and_data() {
    let module = include_bytes!("../../../../examples/airline/airline.wasm");
    let texts: Vec<_> = super::module::tokens(module).into_iter().map(|token| token.text).collect();
    for expected in ["certificate_", "business", "paid_baggage"] {
        assert!(texts.iter().any(|text| text == expected), "{expected}");
    }
}
