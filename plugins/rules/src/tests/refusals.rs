use super::refusal;

#[test]
fn a_mistake_is_named_with_its_line() {
    let rule = |rest: &str| format!("rules:\n  - name: a\n    verdict: deny\n    {rest}");
    for (text, expected) in [
        (rule("comands: [rm]"), "line 4: unknown key `comands`; did you mean `commands`?"),
        (
            rule("arguments: {x: {atmost: 1}}"),
            "line 4: unknown key `atmost`; did you mean `at_most`?",
        ),
        (rule("effects: [netwrok]"), "line 4: unknown effect `netwrok`; did you mean `network`?"),
        (rule("arguments: {x: {above: '1'}}"), "line 4: expected a number"),
        (rule("arguments: {x: {matches: '('}}"), "line 4: not a regular expression"),
        (rule("verdict: allow"), "line 4: `verdict` is given twice"),
        (rule("tool: refund, pay"), "line 4: for several tools"),
        (rule("commands: git tag, git stash"), "line 4: for several commands"),
        (rule("arguments: {force: yes}"), "line 4: `yes` is ambiguous"),
        (rule("tool:"), "line 4: expected text"),
        (rule("tool: []"), "line 4: the list is empty"),
        (rule("tool: t\n    fallback: allow"), "line 5: `fallback` is only for"),
        (rule("tool: t\n    remember: true"), "line 5: `remember` is only for"),
        (rule("opaque: any"), "line 4: `opaque: any` needs `confined: true`"),
        (rule("counters: {n: 1}"), "line 4: unknown counter `n`"),
        (rule("hosts: [https://example.com]"), "line 4: expected a host"),
        (rule("commands: ['git *']"), "line 4: a name is the words"),
        (rule("tool: t\n---\nrules: []"), "line 6: a file holds one document"),
        (rule("tool: t\0\n"), "line 4: a NUL"),
        (rule("tool: &a [*a]"), "line 4: an alias refers to itself"),
        (rule("arguments: {x: {gte: 1}}"), "line 4: unknown key `gte`; did you mean `at_least`?"),
        (rule("arguments: {x.*.y: 1}"), "line 4: `*` is no wildcard"),
        (rule("tool: {not: 'admin_*'}"), "line 4: `*` is no wildcard"),
        (
            rule("attributes: {level: {above: 3}}"),
            "line 4: `above` cannot pass, since an attribute",
        ),
        (rule("exercised: outside"), "line 4: unknown mark `outside`; did you mean"),
        (rule("holds: send_externl"), "line 4: unknown permission `send_externl`; did you mean"),
        (rule("agent: false\n    used: notify"), "line 4: a run with no agent has no"),
        (rule("time: 09:00-17:00"), "line 4: whose clock is meant?"),
        (rule("weekday: sat"), "line 4: whose clock is meant?"),
        (rule("zone: PST\n    weekday: sat"), "line 4: expected `UTC` or a place"),
        (rule("zone: UTC\n    tool: t"), "line 4: this `zone` is for `time`"),
        (rule("time: 9am-5pm"), "line 4: expected two times"),
        (rule("time: 09:00-24:01"), "line 4: expected two times"),
        (rule("time: 9:00-5:00"), "line 4: `9:00-5:00` is ambiguous: write `9:00-17:00`"),
        (rule("time: 09:00-09:00"), "line 4: `09:00-09:00` is no time at all"),
        (rule("time: 22:00-06:00\n    weekday: fri"), "line 4: `22:00-06:00` crosses midnight"),
        (rule("weekday: fridy"), "line 4: unknown weekday `fridy`; did you mean `friday`?"),
        (rule(""), "line 2: the rule has no conditions"),
        ("rules: [\n".into(), "line 2: "),
        (String::new(), "line 1: the file is empty"),
    ] {
        let error = refusal(&text);
        assert!(error.starts_with(expected), "{text}\n{error}");
    }
}

#[test]
fn a_number_or_comparison_that_is_text_is_refused_with_its_spelling() {
    for (test, expected) in [
        ("'> 500'", "write `{above: 500}`"),
        ("'>=$1,000.50'", "write `{at_least: 1000.50}`"),
        ("[DE, RU*]", "write `{starts_with: 'RU'}`"),
        ("{one_of: [RU*]}", "write `{starts_with: 'RU'}`"),
        ("<500", "write `{below: 500}`"),
        ("500+", "write `{at_least: 500}`"),
        (">500", "written `{above: 500}`"),
        ("> 500 # dollars", "written `{above: 500}`"),
        (">5", "written `{above: 5}`"),
        (">= 1_000", "written `{at_least: 1000}`"),
        ("!= 5", "written `{not: 5}`"),
        ("{not: '> 5'}", "write `{above: 5}`"),
        ("{above: '500'}", "write it without quotes"),
        ("{above: $500}", "write 500"),
        ("{above: 1,000}", "a comma splits this number"),
        ("{above: '1,000'}", "without commas"),
        ("{above: 5k}", "no unit or leading zero"),
        ("{above: 0500}", "no unit or leading zero"),
        ("{above: 1e999999999}", "expected a number"),
        ("{above: .inf}", "expected a number"),
        ("{above: [1]}", "expected a number, and found a list"),
    ] {
        let error =
            refusal(&format!("rules:\n- name: a\n  verdict: deny\n  arguments:\n    x: {test}\n"));
        assert!(error.starts_with("line 5: ") && error.contains(expected), "{test}: {error}");
    }
}

/// Each case is some rules, separated by `;`, and a part of its refusal. They are named r1, r2, …
fn assert_refusals(head: &str, cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (rules, expected) in cases {
        let lines = (1..)
            .zip(rules.split("; "))
            .map(|(n, rule)| format!("- {{name: r{n}, verdict: {rule}}}\n"));
        let error = refusal(&format!("{head}\nrules:\n{}", lines.collect::<String>()));
        if !error.contains(expected) || error.is_empty() != expected.is_empty() {
            wrong.push(format!("{rules}\n  expected `{expected}`, and found `{error}`"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_rule_that_can_never_match_is_refused() {
    let (hidden, none) = (
        "`r2` can never match: every call that it is about is decided by `r1` (line 3)",
        "no value passes",
    );
    assert_refusals(
        "zone: UTC",
        &[
            (
                "deny, arguments: {x: {above: 500, below: 100}}",
                "line 3: no value passes `above` and `below`",
            ),
            ("deny, arguments: {x: {above: 5, at_most: 5}}", none),
            ("deny, arguments: {x: {at_least: 5, at_most: 5.0}}", ""),
            ("deny, arguments: {x: {above: 5, starts_with: a}}", none),
            ("deny, arguments: {x: {starts_with: ab, not: {starts_with: a}}}", none),
            ("deny, arguments: {x: {one_of: [a, b], ends_with: c}}", none),
            ("deny, arguments: {x: {matches: a, not: {matches: a}}}", none),
            ("deny, arguments: {x: {exists: false, above: 1}}", none),
            ("deny, arguments: {x: {exists: false, not: 1}}", ""),
            ("deny, arguments: {x: {any: {fields: {y: {above: 2, below: 1}}}}}", none),
            ("deny, arguments: {x.y: 1, x: {fields: {y: 2}}}", "contradict each other"),
            ("deny, tool: a, unless: {tool: [a, b]}", "its `unless` covers"),
            (
                "deny, arguments: {x: {above: 5}}, unless: {arguments: {x: {above: 1}}}",
                "its `unless` covers",
            ),
            (
                "deny, tool: a, unless: [{time: 00:00-12:00}, {time: 12:00-24:00}]",
                "its `unless` covers",
            ),
            ("deny, tool: a, unless: {tool: a, agent: true}", ""),
            ("deny, commands: rm, unless: {commands: rm}", ""),
            ("deny, commands: {name: git push, unless: git}", "no command can match"),
            ("allow, tool: a; ask, tool: a, arguments: {x: {above: 5}}", "so move it above `r1`"),
            ("ask, tool: a, arguments: {x: {above: 5}}; allow, tool: a", ""),
            ("allow, tool: ab; deny, tool: 'a*'", "`r1` can never match"),
            ("allow, tool: a; deny, tool: a, arguments: {x: 1}", ""),
            (
                "deny, arguments: {x: {above: 5}}; ask, arguments: {x: {above: 9}}",
                "give the denial an `unless`",
            ),
            (
                "ask, arguments: {x: {above: 5}}; ask, arguments: {x: {above: 9}}, approvers: 2",
                hidden,
            ),
            ("ask, arguments: {x: {above: 9}}, approvers: 2; ask, arguments: {x: {above: 5}}", ""),
            (
                "deny, arguments: {x: {above: 9}}; allow, arguments: {x: {at_most: 9}}; ask, arguments: {x: {above: 5}}",
                "`r1` (line 3) and `r2` (line 4)",
            ),
            ("deny, arguments: {x: {ends_with: .net}}; allow, arguments: {x: a.net}", hidden),
            ("deny, arguments: {x: {ends_with: .net}}; allow, arguments: {x: [a.net, a.org]}", ""),
            ("deny, tool: {matches: ^a}; allow, tool: {matches: ^a}, agent: true", hidden),
            ("deny, weekday: fri-mon; allow, weekday: [sat, sun]", hidden),
            ("deny, weekday: sat, zone: Asia/Tokyo; allow, weekday: sat", ""),
            ("deny, tool: a, unless: {agent: true, confined: true}; allow, tool: a", ""),
            ("deny, holds: [notify, run_code]; allow, holds: notify", hidden),
            ("deny, holds: notify; allow, holds: [notify, run_code]", ""),
            ("allow, commands: git; ask, commands: git push", hidden),
            ("allow, commands: git; ask, commands: git", ""),
            ("allow, commands: cat; ask, commands: {name: cat, words: {any: /etc/hosts}}", ""),
            ("deny, commands: git push -f; allow, commands: git push", ""),
            ("deny, hosts: '*.a.test'; allow, hosts: b.a.test", hidden),
            ("deny, hosts: '*.a.test'; allow, hosts: [a.test, ba.test]", ""),
            ("allow, tool: a; ask, tool: a, opaque: true", ""),
            ("ask, tool: a, remember: true; ask, tool: a, commands: curl", ""),
        ],
    );
}

#[test]
fn a_test_of_a_total_is_refused_if_it_cannot_hold_or_has_two_meanings() {
    let head = "counters: {n: {tool: read, scope: run}, sum: {tool: pay, scope: run, add: x}}";
    assert_refusals(
        head,
        &[
            ("deny, counters: {sum: {below: 0}}", "can never hold"),
            ("deny, counters: {n: 0}", "can never hold"),
            ("deny, tool: read, counters: {n: {below: 1}}", "can never hold"),
            ("deny, tool: send, counters: {n: 0}", ""),
            ("deny, tool: send, counters: {n: {above: 2, below: 3}}", "can never hold"),
            ("deny, counters: {sum: {above: 2, below: 3}}", ""),
            ("deny, counters: {sum: '> 5'}", "written `{above: 5}`"),
            ("deny, counters: {sum: {exists: true}}", "a total is always a number"),
            ("deny, counters: {summ: 1}", "did you mean `sum`?"),
            ("deny, counters: {n: {at_least: 1}}", "ambiguous with no `tool`"),
            (
                "deny, effects: network, unless: {counters: {n: {above: 0}}}",
                "ambiguous with no `tool`",
            ),
            ("allow, counters: {sum: {not: {above: 5}}}", "ambiguous with no `tool`"),
            ("deny, tool: '*', counters: {n: {at_least: 1}}", ""),
            ("deny, counters: {n: {above: 3}, sum: {above: 3}}", "no call is counted by all"),
            ("deny, tool: pay, counters: {n: {above: 3}, sum: {above: 3}}", ""),
            ("deny, counters: {n: {above: 3}}, unless: {tool: read}", "write `tool: '*'`"),
        ],
    );
    let head = "counters: {refunded: {tool: refund, scope: run, add: x}, paid: {tool: pay, scope: run, add: x}}";
    let refunds = "deny, counters: {refunded: {above: 9}}";
    assert_refusals(
        head,
        &[
            (refunds, ""),
            (
                &format!("{refunds}; deny, tool: pay, counters: {{refunded: {{above: 5}}}}"),
                "did you mean `paid`?",
            ),
        ],
    );
}

#[test]
fn an_ask_that_may_run_past_the_limit_of_an_allow_is_refused() {
    let on = |verdict, test| format!("{verdict}, tool: a, arguments: {{x: {test}}}");
    let (allow, ask) = (on("allow", "{at_most: 5000}"), on("ask", "{above: 1000}"));
    let cases = [
        (format!("{ask}; {allow}"), "give the ask `at_most: 5000` too, or"),
        (format!("{allow}; {ask}"), "as with `at_most: 1000` in the allow"),
        (
            format!("{ask}; allow, tool: [a, b], unless: {{arguments: {{x: {{above: 5000}}}}}}"),
            "ambiguous",
        ),
        (format!("{ask}, agent: true; {allow}, confined: true"), "ambiguous"),
        (format!("{ask}; {allow}; {}, agent: true", on("deny", "{above: 5000}")), "ambiguous"),
        (
            format!("{}; {}", on("ask", "{below: 700}"), on("allow", "{at_least: 600}")),
            "`at_least: 600`",
        ),
        (
            format!(
                "{}; {}",
                on("ask", "{any: {fields: {y: {above: 1}}}}"),
                on("allow", "{all: {fields: {y: {below: 5}}}}")
            ),
            "`x.*.y`",
        ),
        (
            "ask, counters: {sum: {above: 1}}; allow, counters: {sum: {at_most: 5}}".into(),
            "on `sum`",
        ),
        (format!("{ask}; {allow}; {}", on("deny", "{above: 5000}")), ""),
        (format!("{ask}; {allow}; {}", on("deny", "{above: 9000}")), ""),
        (format!("{}; {ask}; {allow}", on("ask", "{above: 5000}")), ""),
        (format!("{}; {allow}", on("ask", "{above: 1000, at_most: 5000}")), ""),
        (format!("{ask}; {}", on("allow", "{at_most: 1000}")), ""),
        (format!("{}; {allow}", on("ask", "{at_least: 5000}")), ""),
        (format!("{}; {allow}, agent: true; {ask}", on("allow", "{at_most: 1000}")), ""),
        (format!("{ask}; allow, tool: b, arguments: {{x: {{at_most: 5000}}}}"), ""),
        (format!("{allow}; ask, tool: a"), ""),
        (format!("ask, tool: a, arguments: {{to: b}}; {allow}"), "another ask ahead of this one"),
        (format!("ask, tool: a, arguments: {{to: b}}; {allow}; ask, tool: a"), ""),
        (format!("ask, tool: a, arguments: {{to: b, x: {{at_most: 5000}}}}; {allow}"), ""),
        (
            format!(
                "ask, tool: a, arguments: {{to: b, x: {{above: 5000}}}}; ask, tool: a, arguments: {{to: b}}; {allow}"
            ),
            "",
        ),
        (format!("{allow}; ask, tool: a, arguments: {{to: b}}"), ""),
        (format!("ask, tool: a, counters: {{sum: {{above: 1000}}}}; {allow}"), "ambiguous"),
        (format!("{allow}; ask, tool: a, counters: {{sum: {{above: 1000}}}}"), "ambiguous"),
        (format!("ask, tool: a, counters: {{sum: {{above: 1000, at_most: 5000}}}}; {allow}"), ""),
    ];
    let cases: Vec<_> = cases.iter().map(|(rules, expected)| (rules.as_str(), *expected)).collect();
    assert_refusals("counters: {sum: {scope: run, add: x}}", &cases);
    assert_refusals("default: ask", &[(&format!("{ask}; {allow}"), "")]);
}

#[test]
fn a_mistake_is_found_among_thousands_of_rules() {
    let payee = |n| format!("allow, tool: pay, arguments: {{payee: p{n}, x: {{at_most: {n}}}}}");
    let rules = (0..3_000).map(payee).collect::<Vec<_>>().join("; ");
    assert_refusals(
        "",
        &[
            (
                &format!("{rules}; ask, tool: pay, arguments: {{payee: p1500, x: 7}}"),
                "decided by `r1501`",
            ),
            (&format!("ask, tool: pay, arguments: {{x: {{above: 2990}}}}; {rules}"), "ambiguous"),
        ],
    );
}

#[test]
fn the_rules_that_are_shipped_load() {
    for rules in [
        include_str!("../../../coding/rules.yaml"),
        include_str!("../../../../examples/airline-rules/rules.yaml"),
        include_str!("../../../../examples/loops/rules.yaml"),
        include_str!("../../../../sdk/policy/templates/rules/rules.yaml"),
        include_str!("../../../../tests/compat/0.1.0/rules/rules.yaml"),
    ] {
        assert_eq!(refusal(rules), "");
    }
    for example in include_str!("../../../../docs/rules.md").split("```yaml\n").skip(1) {
        assert_eq!(refusal(example.split("```").next().unwrap()), "");
    }
}
