use lockgate_policy::{
    Call, Configure, Context, Counter, Policy, Result, Verdict, testing::Harness,
};
use serde_json::json;

use super::{answer, gate};
use crate::Rules;

#[test]
fn a_counter_includes_this_call_and_starts_again_each_period() {
    let rules = "
default: allow
counters: {spent: {tool: pay, scope: tenant, by: who, per: day, add: amount}}
rules: [{name: cap, verdict: deny, counters: {spent: {above: 10}}}]";
    let mut gate = gate(rules);
    for (day, tool, who, amount, code) in [
        (0, "pay", "a", 6.0, None),
        (0, "pay", "a", 4.5, Some("cap")),
        (0, "pay", "a", -3.0, Some("policy_failed")),
        (0, "pay", "b", 10.0, None),
        (0, "look", "a", 99.0, None),
        (0, "pay", "a", 4.0, None),
        (1, "pay", "a", 10.0, None),
    ] {
        gate.set_now_ms(day * 86_400_000);
        assert_eq!(gate.call(tool, &json!({"who": who, "amount": amount})).code(), code);
    }
}

#[test]
fn cents_add_up_exactly() {
    let mut gate = gate(
        "
default: allow
counters: {sum: {scope: run, add: amount}}
rules: [{name: cap, verdict: deny, counters: {sum: {above: 100}}}]",
    );
    for (amount, expected) in [
        ("33.10", "allow"),
        ("33.1", "allow"),
        ("331e-1", "allow"),
        ("0.71", "cap"),
        ("1e400", "cap"),
        (r#""0.1""#, "policy_failed"),
        ("0.7", "allow"),
        ("0.000000000000000001", "cap"),
        ("0", "allow"),
    ] {
        assert_eq!(
            answer(&mut gate, "t", &format!(r#"{{"amount": {amount}}}"#)),
            expected,
            "{amount}"
        );
    }
}

#[test]
fn one_value_has_one_total_however_it_is_spelled() {
    let rules = "
default: allow
counters: {calls: {scope: run, by: [a, b]}}
rules: [{name: again, verdict: deny, counters: {calls: {above: 1}}}]";
    for (first, second, is_same) in [
        ("17", "17.0", true),
        ("1700", "1.7e3", true),
        ("0", "-0.0", true),
        ("1.50", "15e-1", true),
        ("17", r#""17""#, true),
        (r#""1.5""#, "1.50", true),
        ("[1.0]", "[1]", true),
        ("1e30", "1000000000000000000000000000000", true),
        ("1e30", "1000000000000000000000000000001", false),
        ("17", r#""017""#, false),
        (r#""a""#, r#""A""#, false),
    ] {
        let mut gate = gate(rules);
        assert_eq!(answer(&mut gate, "t", &format!(r#"{{"a": {first}, "b": 1}}"#)), "allow");
        let found = answer(&mut gate, "t", &format!(r#"{{"a": {second}, "b": "1"}}"#));
        assert_eq!(found == "again", is_same, "{first} and {second}");
    }
}

#[test]
fn a_rule_reads_the_total_of_another_tool_only_if_it_names_its_own() {
    let counters = "counters: {refunded: {tool: refund, scope: run, by: customer, add: amount}}";
    let calls = [
        ("mail", r#"{"customer": "a"}"#),
        ("refund", r#"{"customer": "a", "amount": 60}"#),
        ("mail", r#"{"customer": "a"}"#),
        ("mail", r#"{"customer": "b"}"#),
        ("mail", "{}"),
        ("refund", r#"{"customer": "a", "amount": 60}"#),
    ];
    // For each call, `x` if the rule holds for it.
    for (conditions, expected) in [
        ("counters: {refunded: {above: 100}}", ".....x"),
        ("tool: mail, counters: {refunded: {above: 50}}", "..x.x."),
        ("tool: mail, unless: {counters: {refunded: {above: 50}}}", "x..xx."),
        ("tool: '*', counters: {refunded: {at_least: 60, below: 100}}", ".x..xx"),
        ("agent: false, unless: {counters: {refunded: {at_most: 100}}}", "x.xxxx"),
    ] {
        let mut gate = gate(&format!(
            "default: allow\n{counters}\nrules: [{{name: x, verdict: deny, {conditions}}}]"
        ));
        let found =
            calls.map(|(tool, arguments)| answer(&mut gate, tool, arguments).replace("allow", "."));
        assert_eq!(found.concat(), expected, "{conditions}");
    }
}

/// The rules, on top of a total that the first release stored under `key`.
struct Upgraded(Rules, &'static str);

impl Configure for Upgraded {
    fn configure(_: &[u8]) -> Result<Self> {
        Err("built by the test".into())
    }
}

impl Policy for Upgraded {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        if call.tool() == "before" {
            context.add(&Counter::tenant(self.1), 99);
            return Ok(Verdict::Allow);
        }
        self.0.evaluate(call, context)
    }
}

#[test]
fn stored_totals_carry_over() {
    for (keys, who, stored) in [
        ("", json!(0), r#"["n",null,null,[]]"#),
        ("by: who, per: day", json!("a"), r#"["n",86400,2,["a"]]"#),
        ("by: who, per: hour, zone: UTC", json!(17), r#"["n",3600,55,[17]]"#),
        ("by: who, per: minute", json!(-1.5), r#"["n",60,3333,[-1.5]]"#),
    ] {
        let rules = format!(
            "
default: allow
counters: {{n: {{scope: tenant, add: amount, {keys}}}}}
rules: [{{name: cap, verdict: deny, counters: {{n: {{above: 100}}}}}}]"
        );
        let mut gate = Harness::new(Upgraded(Rules::configure(rules.as_bytes()).unwrap(), stored));
        gate.set_now_ms(200_000_000);
        gate.call("before", &json!({}));
        let codes =
            [1.01, 1.0].map(|amount| gate.call("t", &json!({"who": who, "amount": amount})).code());
        assert_eq!(codes, [Some("cap"), None], "{stored}");
    }
}

#[test]
fn a_failed_call_gets_its_amount_back_only_if_the_counter_says_so() {
    for (give_back, expected) in [(true, "allow"), (false, "limit")] {
        let mut gate = gate(&format!(
            "default: allow
counters: {{paid: {{scope: tenant, per: day, add: amount, give_back: {give_back}}}}}
rules: [{{name: limit, verdict: deny, counters: {{paid: {{above: 100}}}}}}]"
        ));
        assert_eq!(answer(&mut gate, "pay", r#"{"amount": 60.5}"#), "allow");
        gate.fail_latest_call();
        assert_eq!(answer(&mut gate, "pay", r#"{"amount": 100}"#), expected);
    }
}
