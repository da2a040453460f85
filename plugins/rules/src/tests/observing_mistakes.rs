//! Mistakes in rules about tables, history and results.

use lockgate_policy::Policy;
use serde_json::json;

use super::{gate, refusal};

fn assert_refusal(rules: &str, line: usize, expected: &str) {
    let found = refusal(rules);
    let is_right = found.starts_with(&format!("line {line}: ")) && found.contains(expected);
    assert!(if expected.is_empty() { found.is_empty() } else { is_right }, "{rules}\n{found}");
}

#[test]
fn a_mistake_in_a_condition_is_refused_with_its_line() {
    for (conditions, expected) in [
        ("arguments: {x: {table: t}}", "did you mean `in_table`?"),
        ("arguments: {x: {in_table: [a, b]}}", "takes one table"),
        ("arguments: {x: {in_table: {row: a}}}", "`name` is missing"),
        ("arguments: {x: {in_table: t, exists: false}}", "can never match"),
        ("arguments: {x: {in_table: t, not: {in_table: t}}}", "can never match"),
        ("arguments: {x: {in_table: t, all: a}}", "can never match"),
        ("arguments: {x: {in_table: t, not: {in_table: u}}}", ""),
        ("arguments: {x: {origin: trustd}}", "did you mean `trusted`?"),
        ("arguments: {x: {origin: []}}", "the list is empty"),
        ("arguments: {x: {origin: {is: intent, from: t}}}", "`from` narrows the origin `trusted`"),
        ("arguments: {x: {origin: {from: 't.a[0]'}}}", "expected a tool, or a tool and a field"),
        ("arguments: {x: {origin: intent, not: {origin: [intent, trusted]}}}", "can never match"),
        ("arguments: {x: {origin: trusted, not: {origin: {from: t}}}}", ""),
        ("arguments: {x: {all: {origin: intent}, any: {origin: nowhere}}}", "can never match"),
        ("arguments: {x: {mentions: secret}}", "write `contains`"),
        ("arguments: {x: {mentions: {above: 5}}}", "is text"),
        ("arguments: {x: {private: maybe}}", "expected true or false"),
        ("tool: {in_table: t}", "not for a tool's name"),
        ("private: true, unless: {private: true}", "its `unless` covers"),
        ("private: true, unless: {earlier: {tool: t}}", ""),
        ("earlier: find", "such as `{tool: find_order}`"),
        ("earlier: {tools: find}", "did you mean `tool`?"),
        ("earlier: {outcome: success}", "did you mean `succeeded`?"),
        ("earlier: {outcome: allowed}", "write [allowed, succeeded, failed]"),
        ("earlier: {outcome: denied, same: {result.id: id}}", "has no result"),
        ("earlier: {result: {contains: x}}", "write `{.: {contains: …}}`"),
        ("earlier: {within: 30}", "and one unit"),
        ("earlier: {within: 0s}", "above 0"),
        ("earlier: {within: 1.5h}", "a whole number"),
        ("earlier: {within: 1h30m}", "and one unit"),
        ("earlier: {within: 1M}", "and one unit"),
        ("earlier: {within: 2 hours}", ""),
        ("earlier: {count: {below: 0}}", "can never hold"),
        ("earlier: {count: 1.5}", "can never hold"),
        ("earlier: {count: {at_least: 0}}", "always holds"),
        ("earlier: [{tool: t}, {tool: t, count: 0}]", "contradict each other"),
        ("earlier: {tool: t}, unless: {earlier: {tool: t}}", "its `unless` covers"),
        ("earlier: {tool: t}, unless: {earlier: {tool: t, within: 1m}}", ""),
        ("result: {x: 1}", "unknown key `result`"),
        ("unless: {failed: true}", "unknown key `failed`"),
    ] {
        assert_refusal(&format!("rules:\n- {{name: a, verdict: deny, {conditions}}}"), 2, expected);
    }
}

#[test]
fn a_mistake_in_a_rule_for_results_is_refused_with_its_line() {
    for (rule, expected) in [
        ("deny, tool: t", "expected one of: redact, withhold"),
        ("redact, tool: t", "say what to redact"),
        ("redact, fields: a, reason: why", "only for a rule that withholds"),
        ("redact, detectors: credit_card", "expected one of: card_number"),
        ("redact, patterns: '(a'", "not a regular expression: unclosed group"),
        ("redact, patterns: 'a(?=b)'", "look-around"),
        ("redact, patterns: ''", "the pattern is empty"),
        ("redact, patterns: '\\p{Greek}+'", ""),
        ("redact, fields: 'cards[0].cvv'", "is not a field"),
        ("redact, fields: $.cvv", "is not a field"),
        ("redact, fields: 'cvv, pan'", "is not a field"),
        ("redact, fields: .", "withhold it"),
        ("redact, fields: cards.*.cvv", ""),
        ("redact, fields: a, inside: b", "there is neither"),
        ("withhold", "has no conditions"),
        ("withhold, earlier: {tool: t}", "unknown key `earlier`"),
        ("withhold, tool: t, unless: {counters: {n: 1}}", "unknown key `counters`"),
        ("withhold, tool: t, unless: {tool: 't*'}", "its `unless` covers"),
        ("withhold, tool: t, unless: [{failed: true}, {result: {ok: true}}]", ""),
        ("redact, tool: closed, fields: a", "is withheld by `first` (line 3)"),
        ("withhold, tool: closed, failed: true", "is withheld by `first` (line 3)"),
        ("redact, tool: 'clos*', fields: a", ""),
    ] {
        let first = "- {name: first, verdict: withhold, tool: closed}";
        let rules = format!("default: allow\nresults:\n{first}\n- {{name: a, verdict: {rule}}}");
        assert_refusal(&rules, 4, expected);
    }
    assert_refusal("results: [{name: a, verdict: redact, fields: x}]", 1, "add `default: allow`");
}

#[test]
fn a_rule_is_refused_for_an_earlier_one_only_if_that_evidently_decides() {
    const HIDDEN: &str = "is decided by `a`";
    const OPEN: &str = "is ambiguous";
    for (first, second, line, expected) in [
        ("deny, arguments: {x: {in_table: t}}", "allow, arguments: {x: [p, q]}", 3, ""),
        ("deny, arguments: {x: {one_of: p, in_table: t}}", "allow, arguments: {x: p}", 3, ""),
        ("deny, arguments: {x: {not: {in_table: t}}}", "allow, arguments: {x: p}", 3, ""),
        (
            "allow, arguments: {x: {in_table: t}}",
            "ask, arguments: {x: {in_table: t}, y: 1}",
            3,
            HIDDEN,
        ),
        (
            "allow, arguments: {x: {origin: [intent, trusted]}}",
            "ask, arguments: {x: {origin: trusted}}",
            3,
            HIDDEN,
        ),
        (
            "allow, arguments: {x: {origin: {from: t}}}",
            "ask, arguments: {x: {origin: trusted}}",
            3,
            "",
        ),
        ("allow, tool: t", "ask, tool: t, private: true", 3, HIDDEN),
        ("deny, tool: t, private: true", "allow, tool: t", 3, ""),
        ("allow, tool: t, earlier: {tool: u}", "ask, tool: t", 3, ""),
        ("deny, tool: t, unless: {earlier: {tool: u}}", "allow, tool: t", 3, ""),
        ("allow, earlier: {tool: u}", "ask, earlier: {tool: u, count: {above: 3}}", 3, HIDDEN),
        ("ask, private: true", "allow, arguments: {n: {at_most: 5}}", 2, OPEN),
        ("ask, private: true", "allow, private: false, arguments: {n: {at_most: 5}}", 2, ""),
        (
            "ask, unless: {earlier: {tool: u}}",
            "allow, earlier: {tool: u}, arguments: {n: {at_most: 5}}",
            2,
            "",
        ),
        (
            "ask, arguments: {x: {any: {origin: [untrusted, nowhere]}}}",
            "allow, arguments: {x: {all: {origin: [intent, trusted]}}, n: {at_most: 5}}",
            2,
            "",
        ),
        (
            "ask, unless: {arguments: {x: {in_table: t}}}",
            "allow, arguments: {x: {in_table: t}, n: {at_most: 5}}",
            2,
            "",
        ),
        (
            "ask, arguments: {x: {in_table: u}}",
            "allow, arguments: {x: {in_table: t}, n: {at_most: 5}}",
            2,
            OPEN,
        ),
    ] {
        let rules =
            format!("rules:\n- {{name: a, verdict: {first}}}\n- {{name: b, verdict: {second}}}");
        assert_refusal(&rules, line, expected);
    }
}

#[test]
fn what_no_declaration_could_satisfy_is_a_problem() {
    let declared = json!([
        {"name": "drive.list", "declaration": {"trusted_fields": ["*.owner.email", "id"], "private_fields": ["ssn"]}},
        {"name": "whoami", "declaration": {"trusted_output": true}},
        {"name": "read", "outputSchema": {"properties": {"items": {"items": {"properties": {"status": {}}}}}}},
    ]);
    let bare = json!([{"name": "read"}]);
    for (tools, conditions, expected) in [
        (&declared, "arguments: {x: {origin: {from: [drive.list, 'drive*', whoami.name]}}}", ""),
        (&declared, "arguments: {x: {origin: {from: [drive.list.owner, drive.list.id]}}}", ""),
        (
            &declared,
            "arguments: {x: {origin: {from: drive.list.owner.name}}}",
            "are *.owner.email, id",
        ),
        (&declared, "arguments: {x: {origin: {from: read}}}", "`read` has no `trusted_fields`"),
        (&declared, "arguments: {x: {origin: {from: 'dr*.id'}}}", "named in full"),
        (&declared, "private: true, arguments: {x: {origin: trusted}}", ""),
        (
            &declared,
            "earlier: {tool: read, result: {error: a, items: {any: {fields: {status: a}}}}}",
            "",
        ),
        (
            &declared,
            "earlier: {tool: read, result: {items: {any: {fields: {staus: a}}}}}",
            "`status`?",
        ),
        (&declared, "earlier: {tool: read, same: {result.itms: x}}", "did you mean `items`?"),
        (&bare, "private: true", "no tool has `private_fields`"),
        (&bare, "unless: {arguments: {x: {any: {private: true}}}}", "no tool has `private_fields`"),
        (&bare, "arguments: {x: {origin: trusted}}", "no value is ever `trusted`"),
        (&bare, "arguments: {x: {origin: [intent, trusted]}}", ""),
    ] {
        let gate = gate(&format!("rules:\n- {{name: a, verdict: deny, {conditions}}}"));
        let problems = gate.policy().describe(&tools.to_string()).problems;
        match &problems[..] {
            [] => assert_eq!(expected, "", "{conditions}"),
            [problem] if !expected.is_empty() => {
                assert!(
                    problem.name.contains(expected) && problem.location.line == 2,
                    "{problem:?}"
                );
            }
            _ => panic!("{conditions}: {problems:?}"),
        }
    }
}
