//! A policy that reads tables, history and origins, and screens results.
#![cfg(test)]

use lockgate_policy::{
    Call, Context, Counter, Decimal, EarlierCalls, HistoryQuery, Needs, Origin, Outcome, Policy,
    Result, ResultField, ResultVerdict, Selector, ToolPolicy, Tools, Verdict, testing::Harness,
};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Desk;

#[derive(Deserialize)]
struct Pay {
    payee: String,
}

#[derive(Deserialize)]
struct Refund {
    order: String,
    amount: Decimal,
}

#[derive(Deserialize)]
struct Mail {
    to: String,
    body: String,
}

#[derive(Deserialize)]
struct Case {
    sealed: bool,
}

fn deny_if(is_denied: bool, code: &'static str) -> Verdict {
    if is_denied { Verdict::deny(code, "") } else { Verdict::Allow }
}

fn refund(Refund { order, amount }: Refund, context: &mut Context) -> Result<Verdict> {
    let found = HistoryQuery::tool("find").outcome(Outcome::Succeeded).argument("order", order);
    if context.history(&found)?.count == 0 {
        return Ok(Verdict::deny("not_found", ""));
    }
    let (refunded, tries) = (Counter::tenant("refunded"), Counter::tenant("tries"));
    if context.total(&tries) == 3 {
        return Ok(Verdict::deny("tries", ""));
    }
    context.add(&tries, 1);
    context.add_decimal(&refunded, &amount)?;
    context.give_back_on_failure(&refunded);
    Ok(deny_if(&context.total_decimal(&refunded)? + &amount > 100.into(), "limit"))
}

fn mail(Mail { to, body }: Mail, context: &mut Context) -> Result<Verdict> {
    Ok(if !context.origin(&to)?.origin.is_trustworthy() {
        Verdict::deny("stranger", "")
    } else if context.origins_in(&body)?.iter().any(|found| !found.origin.is_trustworthy()) {
        Verdict::deny("link", "")
    } else {
        deny_if(!context.private_values(&body)?.is_empty(), "private")
    })
}

impl ToolPolicy for Desk {
    fn tools(&self, tools: &mut Tools) {
        let cards = Selector::detector("card_number");
        tools.use_history();
        tools.use_table("sanctioned");
        tools.use_selector(&cards);
        tools.on_result("get_*", |_: Value, context| {
            if context.count_in_result(&cards) > 5 {
                return Ok(ResultVerdict::withhold("many_cards", ""));
            }
            context.redact(&cards, "card");
            Ok(ResultVerdict::Pass)
        });
        tools.on_result("get_case", |_: Value, context| {
            let is_sealed = !context.result_failed() && context.result::<Case>()?.sealed;
            Ok(if is_sealed { ResultVerdict::withhold("sealed", "") } else { ResultVerdict::Pass })
        });
        tools.allow("get_case");
        tools.on("pay", |Pay { payee }, context| {
            Ok(deny_if(context.lookup("sanctioned", &payee).is_some(), "sanctioned"))
        });
        tools.on("refund", refund);
        tools.on("mail", mail);
    }
}

/// It declares no history, and lists results that it has no method for.
#[derive(Deserialize)]
struct Careless;

impl Policy for Careless {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        match call.tool() {
            "origin" => drop(context.origin("x")?),
            "result" => drop(context.result_json()),
            _ => {}
        }
        Ok(Verdict::Allow)
    }

    fn needs(&self) -> Needs {
        Needs { results: vec!["read".into()], ..Needs::default() }
    }
}

#[test]
fn one_listing_gives_the_needs_and_the_description() {
    let expected = json!({
        "history": true,
        "results": ["get_*", "get_case"],
        "tables": ["sanctioned"],
        "selectors": [{"detector": "card_number"}],
    });
    assert_eq!(json!(Desk.needs()), expected);
    let description = Desk.describe("[]");
    assert_eq!(description.problems, []);
    assert_eq!(description.tools[0].name, "get_*");
}

#[test]
fn a_policy_that_only_evaluates_has_no_needs() {
    #[derive(Deserialize)]
    struct Plain;
    impl ToolPolicy for Plain {
        fn tools(&self, tools: &mut Tools) {
            tools.allow("look");
        }
    }
    assert_eq!(Plain.needs(), Needs::default());
    let screening = Harness::new(Plain).screen("look", &json!({}), &json!("anything"));
    assert_eq!(screening.verdict, ResultVerdict::Pass);
}

#[test]
fn a_missing_table_denies_and_a_missing_row_is_absent() {
    let mut gate = Harness::new(Desk);
    let (listed, other) = (json!({"payee": "007"}), json!({"payee": "7"}));
    assert_eq!(gate.call("pay", &other).code(), Some("table_missing"));
    gate.set_table("sanctioned", [("007", Value::Null)]);
    assert_eq!(gate.call("pay", &listed).code(), Some("sanctioned"));
    assert_eq!(gate.call("pay", &other), Verdict::Allow);
}

#[test]
fn a_query_has_only_the_fields_that_were_set() {
    assert_eq!(json!(HistoryQuery::default()), json!({}));
    let query = HistoryQuery::tool("a*").outcome(Outcome::Failed).within_seconds(5);
    let query = query.argument("b.c", 1).result("d", true).limit(0).without_results();
    let expected = json!({
        "tools": ["a*"], "outcomes": ["failed"], "within_seconds": 5, "arguments": {"b.c": 1},
        "result": {"d": true}, "limit": 0, "with_results": false,
    });
    assert_eq!(json!(query), expected);
}

#[test]
fn a_failed_call_gives_back_only_what_the_policy_asked_for() {
    let mut gate = Harness::new(Desk);
    gate.set_history(|query| EarlierCalls {
        count: (query.arguments["order"] == "o1").into(),
        calls: Vec::new(),
    });
    for (order, amount, fails, code) in [
        ("o2", "1", false, Some("not_found")),
        ("o1", "60.5", true, None),
        ("o1", "60.5", false, None),
        ("o1", "39.6", true, Some("limit")),
        ("o1", "39.5", true, None),
        ("o1", "1", false, Some("tries")),
    ] {
        let verdict = gate.call("refund", &json!({"order": order, "amount": amount}));
        assert_eq!(verdict.code(), code, "{amount} for {order}");
        if fails {
            gate.fail_latest_call();
        }
    }
}

#[test]
fn origins_and_private_values_are_those_that_were_set_for_the_run() {
    let source = ResultField { tool: "get_case".into(), call: "1".into(), field: "note".into() };
    let mut gate = Harness::new(Desk);
    gate.set_origin("ann@example.com", Origin::Intent, &[]);
    gate.set_origin("example.net/x", Origin::Untrusted, std::slice::from_ref(&source));
    gate.set_private_value("X1234567", source);
    for (to, body, code) in [
        ("ann@example.com", "hello", None),
        ("bob@example.com", "hello", Some("stranger")),
        ("ann@example.com", "see example.net/x", Some("link")),
        ("ann@example.com", "it is X1234567", Some("private")),
    ] {
        assert_eq!(gate.call("mail", &json!({"to": to, "body": body})).code(), code, "{body}");
    }
    gate.start_new_run();
    let verdict = gate.call("mail", &json!({"to": "ann@example.com", "body": ""}));
    assert_eq!(verdict.code(), Some("stranger"));
}

#[test]
fn each_handler_that_covers_a_tool_screens_its_result() {
    let (mut gate, none) = (Harness::new(Desk), json!({}));
    let (cards, open) = (Selector::detector("card_number"), json!({"sealed": false}));
    let passed = gate.screen("get_case", &none, &open);
    assert_eq!(passed.verdict, ResultVerdict::Pass);
    assert_eq!(passed.redactions, [(cards.clone(), "card".into())]);
    let sealed = gate.screen("get_case", &none, &json!({"sealed": true}));
    assert_eq!(sealed.verdict.code(), Some("sealed"));
    assert_eq!(gate.screen_error("get_case", &none, &json!("gone")).verdict, ResultVerdict::Pass);
    assert_eq!(gate.screen("pay", &none, &open).redactions, []);
    gate.set_count(cards, 6);
    assert_eq!(gate.screen("get_case", &none, &open).verdict.code(), Some("many_cards"));
}

#[test]
fn an_error_withholds_the_result_and_does_not_quote_it() {
    let screening = Harness::new(Desk).screen("get_case", &json!({}), &json!({"sealed": "4111"}));
    let ResultVerdict::Withhold(reason) = screening.verdict else { panic!("it passed") };
    assert_eq!(reason.code, "policy_failed");
    assert!(!reason.message.contains("4111"), "{}", reason.message);
}

#[test]
fn a_mistake_in_the_needs_never_allows() {
    let (mut gate, none) = (Harness::new(Careless), json!({}));
    assert_eq!(gate.call("origin", &none).code(), Some("context_misuse"));
    assert_eq!(gate.call("result", &none).code(), Some("context_misuse"));
    assert_eq!(gate.call("read", &none), Verdict::Allow);
    assert_eq!(gate.screen("read", &none, &none).verdict.code(), Some("no_rule"));
}
