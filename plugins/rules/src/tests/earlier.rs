use std::{cell::RefCell, rc::Rc};

use lockgate_policy::{
    EarlierCall, EarlierCalls, HistoryQuery,
    Outcome::{self, Allowed, Denied, Failed, Succeeded},
    testing::Harness,
};
use serde_json::{Value, json};

use super::{gate, matched, message};
use crate::Rules;

fn call(outcome: Outcome, id: impl Into<Value>, result: Option<Value>) -> EarlierCall {
    let arguments = json!({"id": id.into()});
    EarlierCall { id: "c".into(), tool: "find".into(), at_ms: 0, outcome, arguments, result }
}

/// This host narrows only by outcome, so that the rules' own tests decide the rest.
fn listing(calls: &[EarlierCall], query: &HistoryQuery) -> EarlierCalls {
    let found = calls.iter().filter(|call| query.outcomes.contains(&call.outcome));
    let limit = query.limit.unwrap() as usize;
    EarlierCalls {
        count: found.clone().count() as u64,
        calls: found.take(limit).cloned().collect(),
    }
}

fn with_calls(mut gate: Harness<Rules>, calls: &[EarlierCall]) -> Harness<Rules> {
    let calls = calls.to_vec();
    gate.set_history(move |query| listing(&calls, query));
    gate
}

#[test]
fn an_earlier_call_counts_or_not_or_is_in_doubt() {
    let paid = || call(Succeeded, 7, Some(json!({"status": "paid", "order": {"id": "7"}})));
    let unknown = || call(Succeeded, 7, Some(json!({"error": "no such order"})));
    let (pending, failed) = (|| call(Allowed, 7, None), || call(Failed, 7, None));
    let other = || call(Succeeded, 8, None);
    for (earlier, calls, expected) in [
        ("{tool: find}", vec![], "never"),
        ("{tool: find}", vec![paid()], "always"),
        ("{tool: find}", vec![pending()], "maybe"),
        ("{tool: find}", vec![failed()], "maybe"),
        ("{tool: find}", vec![failed(), paid()], "always"),
        ("{tool: find}", vec![call(Denied, 7, None)], "never"),
        ("{tool: {ends_with: x}}", vec![paid()], "never"),
        ("{outcome: succeeded}", vec![failed()], "never"),
        ("{outcome: succeeded}", vec![pending()], "maybe"),
        ("{outcome: failed}", vec![failed()], "always"),
        ("{outcome: denied}", vec![pending()], "never"),
        ("{outcome: [allowed, succeeded]}", vec![pending()], "always"),
        ("{same: id}", vec![other(), paid()], "always"),
        ("{same: id}", vec![other()], "never"),
        ("{same: id}", vec![call(Succeeded, "7", None)], "always"),
        ("{same: id}", vec![call(Succeeded, vec![7], None)], "maybe"),
        ("{same: {id: absent}}", vec![], "maybe"),
        ("{same: {id: list}}", vec![paid()], "maybe"),
        ("{same: {result.order.id: id}}", vec![paid()], "always"),
        ("{same: {result.order.id: id}}", vec![unknown()], "never"),
        ("{same: id, result: {status: paid}}", vec![paid()], "always"),
        ("{same: id, result: {status: paid}}", vec![unknown()], "never"),
        ("{same: id, result: {status: paid}}", vec![pending()], "maybe"),
        ("{result: {error: {exists: false}}}", vec![call(Succeeded, 7, None)], "maybe"),
        ("{outcome: [allowed, succeeded], result: {status: paid}}", vec![pending()], "maybe"),
        (
            "{result: {.: {contains: no such}}}",
            vec![call(Succeeded, 7, Some("no such".into()))],
            "always",
        ),
        ("{arguments: {id: {above: 7}}}", vec![paid()], "never"),
        ("{arguments: {id: {above: 7}}}", vec![paid(), other()], "always"),
        ("{count: 0}", vec![], "always"),
        ("{count: 0}", vec![pending()], "maybe"),
        ("{count: {at_least: 2}}", vec![paid()], "never"),
        ("{count: {at_least: 2}}", vec![paid(), pending()], "maybe"),
        ("{count: {at_most: 2}}", vec![paid(), pending()], "always"),
        ("{count: {above: 4999}}", vec![paid(); 5_000], "always"),
        ("{same: id}", [vec![other(); 999], vec![paid()]].concat(), "always"),
        ("{same: id}", vec![other(); 1_000], "never"),
        ("{same: id}", vec![other(); 1_001], "maybe"),
        ("[{same: id}, {arguments: {id: 8}}]", vec![paid()], "never"),
        ("[{same: id}, {arguments: {id: 8}}]", vec![paid(), other()], "always"),
    ] {
        let arguments = json!({"id": 7, "list": [7]});
        let found =
            |conditions: &str| matched(conditions, &arguments, |gate| with_calls(gate, &calls));
        assert_eq!(
            found(&format!("earlier: {earlier}")),
            expected,
            "{earlier} {:?}",
            calls.first()
        );
        let opposite = match expected {
            "always" => "never",
            "never" => "always",
            _ => "maybe",
        };
        assert_eq!(found(&format!("unless: {{earlier: {earlier}}}")), opposite, "unless {earlier}");
    }
}

#[test]
fn the_host_is_given_the_equalities_and_asked_for_no_more_than_is_tested() {
    for (earlier, expected) in [
        (
            "{tool: [find, 'get*'], outcome: denied, within: 30m}",
            json!([{"tools": ["find", "get*"], "outcomes": ["denied"], "within_seconds": 1800, "limit": 0, "with_results": false}]),
        ),
        (
            "{outcome: succeeded, same: {key: id}, arguments: {a: x, b: [y, z]}, result: {ok: true}}",
            json!([
                {"outcomes": ["succeeded"], "arguments": {"key": 7, "a": "x"}, "result": {"ok": true}, "limit": 10, "with_results": true, "or_without_fields": true},
                {"outcomes": ["allowed"], "arguments": {"key": 7, "a": "x"}, "limit": 10, "with_results": false},
            ]),
        ),
    ] {
        let queries = Rc::new(RefCell::new(Vec::new()));
        let mut gate =
            gate(&format!("rules: [{{name: a, verdict: allow, tool: t, earlier: {earlier}}}]"));
        let asked = queries.clone();
        gate.set_history(move |query| {
            asked.borrow_mut().push(query.clone());
            EarlierCalls::default()
        });
        gate.call("other", &json!({"id": 7}));
        gate.call("t", &json!({"id": 7}));
        assert_eq!(json!(*queries.borrow()), expected);
    }
}

#[test]
fn the_message_says_what_the_history_has() {
    let rules = "rules:
  - {name: a, verdict: deny, reason: twice, earlier: {tool: find, same: id, count: {above: 1}}}
  - {name: b, verdict: allow, earlier: {tool: find, same: id}}";
    for (calls, expected) in [
        (vec![], "no rule allows this call: no earlier call of `find` for `7` matches"),
        (
            vec![call(Allowed, 7, None)],
            "no rule allows this call: an earlier call of `find` for `7` is in doubt",
        ),
        (vec![call(Succeeded, 7, None); 2], "twice: the run has 2 earlier calls of `find` for `7`"),
    ] {
        let message = message(with_calls(gate(rules), &calls).call("t", &json!({"id": 7})));
        assert!(message.starts_with(expected), "{message}");
    }
}
