//! Holds the checks at load against what generated rules really do.

use std::collections::BTreeSet;

use lockgate_policy::{EarlierCalls, Origin, Outcome, Policy, ResultField, testing::Harness};
use serde_json::json;

use crate::{Rules, lint, yaml};

const TOOLS: [&str; 5] = ["a", "[a, b]", "'a*'", "{not: b}", "{ends_with: b}"];
const NUMBER_TESTS: [&str; 9] = [
    "{above: 1}",
    "{at_least: 2}",
    "{below: 3}",
    "{at_most: 2}",
    "2",
    "[1, 3]",
    "{not: 2}",
    "{not: {above: 1, below: 3}}",
    "{exists: false}",
];
const TEXT_TESTS: [&str; 5] =
    ["p", "[p, q]", "{starts_with: p}", "{contains: q}", "{not: {contains: q}}"];

const OBSERVING: [&str; 15] = [
    "arguments: {y: p}",
    "arguments: {y: [p, q]}",
    "arguments: {y: {in_table: t}}",
    "arguments: {y: {one_of: [p, q], in_table: t}}",
    "arguments: {y: {not: {in_table: t}}}",
    "arguments: {y: {origin: intent}}",
    "arguments: {y: {origin: [intent, trusted]}}",
    "arguments: {y: {origin: {from: u}}}",
    "arguments: {y: {not: {origin: [trusted, nowhere]}}}",
    "arguments: {y: {private: false}}",
    "private: true",
    "private: false",
    "earlier: {tool: u}",
    "earlier: {tool: u, count: 0}",
    "earlier: {tool: u, count: {above: 1}}",
];

pub struct Random(pub u64);

impl Random {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        choices[(self.0 >> 33) as usize % choices.len()]
    }

    fn conditions(&mut self, depth: u32) -> String {
        let (tool, x, y) = (self.pick(&TOOLS), self.pick(&NUMBER_TESTS), self.pick(&TEXT_TESTS));
        let own = match self.pick(&[0, 1, 2, 3, 4]) {
            0 => format!("tool: {tool}"),
            1 => format!("arguments: {{x: {x}}}"),
            2 => format!("arguments: {{y: {y}}}"),
            3 => format!("tool: {tool}, arguments: {{x: {x}}}"),
            _ => format!("arguments: {{x: {x}, y: {y}}}"),
        };
        match depth > 0 && self.pick(&[true, false, false]) {
            true => format!("{own}, unless: {{{}}}", self.conditions(depth - 1)),
            false => own,
        }
    }
}

#[test]
fn no_call_reaches_a_rule_that_is_refused_as_never_matching() {
    let numbers = (0..9).map(|half| json!(f64::from(half) / 2.0)).chain([json!(null)]);
    let texts =
        [json!("p"), json!("q"), json!("pq"), json!("pp"), json!("qq"), json!("z"), json!(null)];
    let arguments: Vec<_> =
        numbers.flat_map(|x| texts.clone().map(|y| json!({"x": x, "y": y}))).collect();
    let (mut unreached, mut refused) = (0, 0);
    for seed in 0..400 {
        let mut random = Random(seed);
        let rule = |_| {
            let verdict = random.pick(&["allow", "ask", "deny"]);
            format!("- {{name: r, verdict: {verdict}, {}}}\n", random.conditions(2))
        };
        let text = format!("default: ask\nrules:\n{}", (0..4).map(rule).collect::<String>());
        let rules = Rules::read(&yaml::parse(&text).unwrap()).unwrap();
        let problems: Vec<_> = lint::problems(&rules).iter().map(ToString::to_string).collect();
        let (mut gate, mut reached) = (Harness::new(rules), BTreeSet::new());
        for tool in ["a", "b", "aa", "ab", "cb", "c"] {
            for arguments in &arguments {
                gate.call(tool, arguments);
                reached.extend(gate.policy().reached());
            }
        }
        for index in 0..4 {
            let is_refused =
                problems.iter().any(|own| own.starts_with(&format!("line {}:", index + 3)));
            assert!(!(is_refused && reached.contains(&index)), "seed {seed}\n{text}{problems:#?}");
            refused += u32::from(is_refused);
            unreached += u32::from(!reached.contains(&index));
        }
    }
    println!("{refused} of {unreached} unreached rules were refused");
    assert!(refused * 10 >= unreached * 8, "only {refused} of {unreached} were refused");
}

#[test]
fn no_table_or_history_lets_a_call_reach_a_rule_that_is_refused_as_never_matching() {
    let field = |tool: &str| ResultField { tool: tool.into(), call: "c".into(), field: "f".into() };
    let origins = [
        (Origin::Intent, "u"),
        (Origin::Trusted, "u"),
        (Origin::Trusted, "v"),
        (Origin::Nowhere, "u"),
    ];
    let mut refused = 0;
    for seed in 0..300 {
        let mut random = Random(seed);
        let rule = |_| {
            let (verdict, own) = (random.pick(&["allow", "ask", "deny"]), random.pick(&OBSERVING));
            match random.pick(&[true, false]) {
                true => format!("- {{name: r, verdict: {verdict}, {own}}}\n"),
                false => {
                    let exception = random.pick(&OBSERVING);
                    format!("- {{name: r, verdict: {verdict}, {own}, unless: {{{exception}}}}}\n")
                }
            }
        };
        let text = format!("default: ask\nrules:\n{}", (0..4).map(rule).collect::<String>());
        let rules = Rules::read(&yaml::parse(&text).unwrap()).unwrap();
        let lines: Vec<_> = lint::problems(&rules).iter().map(|problem| problem.line).collect();
        refused += lines.len();
        let mut gate = Harness::new(rules);
        for (world, y) in (0..48).flat_map(|world| ["p", "z"].map(|y| (world, y))) {
            gate.start_new_run();
            gate.set_table("t", (world & 1 == 1).then_some((y, json!(true))));
            if world & 2 == 2 {
                gate.set_private_value(y, field("u"));
            }
            let (origin, tool) = origins[(world >> 2) & 3];
            gate.set_origin(y, origin, &[field(tool)]);
            gate.set_history(move |query| EarlierCalls {
                count: if query.outcomes == [Outcome::Succeeded] { (world >> 4) as u64 } else { 0 },
                calls: Vec::new(),
            });
            gate.call("a", &json!({"y": y}));
            let line = gate.policy().reached()[0] as usize + 3;
            assert!(!lines.contains(&line), "seed {seed}, world {world}, line {line}\n{text}");
        }
    }
    assert!(refused > 100, "only {refused} rules were refused");
}
