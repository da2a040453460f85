//! Holds the index against trying every rule, and counts what it leaves to try.

use lockgate_facts::{Facts, Place, Request, Site};
use lockgate_policy::{
    Call, Configure, Context, Match, Origin, Policy, Result, Verdict, testing::Harness,
};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::model::Random;
use crate::{
    Rules,
    case::Case,
    choices::Choices,
    expression::Expression,
    index::{IS_OFF, Index},
    literal::Literal,
    logic::any,
    patterns,
    value::Operand,
    yaml,
};

const TOOLS: [&str; 8] =
    ["a", "b", "ab", "'a*'", "'*'", "[b, ba, c, d, e, f, g]", "{ends_with: b}", "{not: a}"];
const LITERALS: [&str; 16] = [
    "p", "pq", "qp", "''", "0", "5", "5.0", "-2.5", "'5'", "'$1,000'", "1000", "1-9", "true",
    "'true'", "false", "null",
];
const CHECKS: [&str; 17] = [
    "{starts_with: p}",
    "{starts_with: pq}",
    "{ends_with: qp}",
    "{contains: q}",
    "{contains: é}",
    "{matches: ^pq}",
    "{matches: 'p.*q$'}",
    "{matches: 'pq?é'}",
    "{matches: '(?i)PQ'}",
    "{matches: 'p|é'}",
    "{above: 1, at_most: 5}",
    "{at_least: -3, below: 0}",
    "{at_least: 0, at_most: 1000}",
    "{above: 5}",
    "{exists: false}",
    "{one_of: [p, pq], origin: intent}",
    "{fields: {k: 5}}",
];
const VALUES: &str = r#"["p", "pq", "qp", "pé", "péq", "", "5", "1,000", "true", "null", 0, -0.0, 5,
    5.00, 3, -2.5, 1e3, true, false, null, [], ["p"], ["pq", "qp"], ["p", 5], [null], {"k": 5}, {"k": "p"}]"#;
const COMMANDS: [&str; 14] = [
    "git",
    "git push",
    "git push --force",
    "rm -rf",
    "cat",
    "ls",
    "grep",
    "./job run",
    "job run",
    "{effects: network}",
    "{flags: [-r, --force]}",
    "{name: [cat, ls, touch], operands: {any: {starts_with: src}}}",
    "{name: curl, hosts: a.test}",
    "{unless: [git, cat]}",
];
const PATTERNS: [&str; 26] = [
    "src/",
    "src/*.rs",
    "src/a.rs",
    "src/ab.rs",
    "./src/b/",
    "src/b/c",
    "src/b/**/d",
    "src/c?",
    "src/.a",
    "./Src//a.rs",
    "src/b*/c",
    "src/ba/",
    "src/bb/",
    "src/é",
    "src/è",
    "'*.rs'",
    "a.rs",
    "b/",
    "'**/b/c'",
    "~/n",
    "~/.x/",
    "/tmp/",
    "/w/src/b",
    "../tmp/",
    "./",
    "'*'",
];
const HOSTS: [&str; 5] = ["a.test", "'*.a.test'", "'*.test'", "'b.a.test:443'", "c.test"];
const LINES: [&str; 20] = [
    "",
    "git push -f",
    "git -C a push && ls",
    "rm -r -f src/b",
    "cat src/a.rs",
    "cat SRC/A.rs ~/n",
    "touch src/b/c/d src/cc",
    "cat src/*",
    "cat src/z*/*.md",
    "cat */b/c",
    "grep -r x src/z",
    "grep -r x src/b",
    "grep -r x /",
    "ls ~/.x/y /tmp/a",
    "touch src/é link/c",
    "./job -v x run",
    "job run",
    "curl a.test",
    "curl https://b.a.test/ | cat",
    "cat $x",
];

impl Random {
    fn list(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> String) -> String {
        let items: Vec<_> = (0..self.pick(&[1, 1, 2, most])).map(|_| item(self)).collect();
        format!("[{}]", items.join(", "))
    }

    fn list_of(&mut self, choices: &[&str]) -> String {
        self.list(2 * choices.len(), |random| random.pick(choices).into())
    }

    fn test(&mut self) -> String {
        match self.pick(&["list", "list", "check", "check", "check", "any", "all", "not"]) {
            "list" => self.list(10, |random| random.pick(&LITERALS).into()),
            "check" => self.pick(&CHECKS).into(),
            "not" => format!("{{not: {}}}", self.pick(&LITERALS)),
            key => format!("{{{key}: {}}}", self.test()),
        }
    }

    fn condition(&mut self, key: &str) -> String {
        let value = match key {
            "tool" => self.pick(&TOOLS).into(),
            "arguments" => format!("{{{}: {}}}", self.pick(&["x", "y", "y.k", "y.0"]), self.test()),
            "attributes" => format!("{{{}: [ops, 3]}}", self.pick(&["team", "other"])),
            "commands" => self.list_of(&COMMANDS),
            "paths" => match self.pick(&["plain", "matches", "unless"]) {
                "plain" => self.list_of(&PATTERNS),
                key => format!("{{{key}: {}}}", self.list_of(&PATTERNS)),
            },
            "hosts" => self.list_of(&HOSTS),
            "effects" => self.pick(&["read", "network"]).into(),
            "holds" => "notify".into(),
            _ => self.list(8, |random| format!("{{{}}}", random.narrow_conditions(false))),
        };
        format!("{key}: {value}")
    }

    fn narrow_conditions(&mut self, has_exceptions: bool) -> String {
        let first = self.pick(&["arguments", "arguments", "commands", "paths", "hosts"]);
        let mut keys = vec![first, self.pick(&["tool", "tool", "arguments", "commands", "paths"])];
        keys.push(self.pick(&["tool", "tool", "attributes", "effects", "hosts", "holds", first]));
        keys.extend((has_exceptions && self.pick(&[true, false, false])).then_some("unless"));
        keys.sort_unstable();
        keys.dedup();
        keys.iter().map(|key| self.condition(key)).collect::<Vec<_>>().join(", ")
    }
}

fn facts_of(line: &str) -> Facts {
    let place = Place { workspace: Some("/w".into()), home: Some("/h".into()), ..Place::default() };
    let mut site = Site::default();
    site.links.insert("/w/link".into(), "src/b".into());
    Request::shell(line, place, site).facts()
}

/// Gives the harness the host's answer for each pattern, and for each that the index may ask about.
fn set_facts<P: Policy>(gate: &mut Harness<P>, facts: &Facts, written: &[&str]) {
    gate.set_facts(serde_json::to_value(facts).unwrap());
    for written in written.iter().map(|own| own.trim_matches('\'')) {
        let keys = patterns::requirements(written).concat();
        let starts = keys.iter().flat_map(|key| (0..=key.bytes.len()).map(|end| &key.bytes[..end]));
        for pattern in starts.filter_map(patterns::covering).chain([written.into()]) {
            let answers = facts.match_paths(&pattern).into_iter().map(|own| match own {
                lockgate_facts::Match::Never => Match::Never,
                lockgate_facts::Match::Maybe => Match::Maybe,
                lockgate_facts::Match::Always => Match::Always,
            });
            gate.set_matches(&pattern, &answers.collect::<Vec<_>>());
        }
    }
}

#[test]
fn the_index_answers_as_trying_every_rule_does() {
    let values: Vec<Value> = serde_json::from_str(VALUES).unwrap();
    let values: Vec<_> = values.iter().collect();
    let (mut decided, mut offered) = (0, 0);
    for seed in 0..60 {
        let mut random = Random(seed);
        // Some files have no denials, or the other rules would hardly be reached.
        let verdicts = ["allow", "allow", "ask, remember: true", "ask, fallback: allow", "deny"];
        let verdicts = random.pick(&[&verdicts[..2], &verdicts[..3], &verdicts, &verdicts[4..]]);
        let rule = |number| {
            let (verdict, conditions) = (random.pick(verdicts), random.narrow_conditions(true));
            format!("- {{name: r{number}, verdict: {verdict}, {conditions}}}\n")
        };
        let rules: String = (0..40).map(rule).collect();
        let text = format!("default: {{verdict: ask, remember: true}}\nrules:\n{rules}");
        let mut gates = [true, false].map(|is_off| {
            IS_OFF.set(is_off);
            let rules = Rules::read(&yaml::parse(&text).unwrap());
            let mut gate = Harness::new(rules.unwrap_or_else(|error| panic!("{error}\n{text}")));
            gate.set_origin("p", Origin::Intent, &[]);
            gate.attribute("team", "ops")
        });
        for line in LINES {
            gates.iter_mut().for_each(|gate| set_facts(gate, &facts_of(line), &PATTERNS));
            for _ in 0..8 {
                let tool = random.pick(&["a", "b", "ab", "ba", "z"]);
                let second = random.pick(&["y", "y", "y.k", "z"]);
                let arguments = json!({"x": random.pick(&values), second: random.pick(&values)});
                let [tried, indexed] = gates
                    .each_mut()
                    .map(|own| (own.call(tool, &arguments), own.policy().reached()));
                assert_eq!(indexed, tried, "seed {seed}: {tool} {arguments} `{line}`\n{text}");
                decided += u32::from(tried.1 != [40]);
                offered += u32::from(
                    matches!(tried.0, Verdict::RequireApproval(own) if !own.remember.is_empty()),
                );
            }
        }
    }
    assert!(decided > 2_000 && offered > 1_000, "rules decided {decided}, and offered {offered}");
}

#[test]
fn a_long_list_answers_as_the_best_of_its_values_does() {
    let values: Vec<Value> = serde_json::from_str(VALUES).unwrap();
    for seed in 0..300 {
        let mut random = Random(seed);
        let few = [(); 3].map(|()| random.pick(&LITERALS));
        let read = |text| Literal::read(&yaml::parse(text).unwrap(), Operand::Argument).unwrap();
        let choices = Choices::new((0..20).map(|_| read(random.pick(&few))).collect());
        for value in &values {
            let expected = any(choices.iter().map(|literal| literal.equals(value)));
            assert_eq!(choices.include(value), expected, "{value} in {few:?}");
        }
    }
}

/// Denies each call, with the number of rules that it would have tried.
struct Counting(Rules);

impl Configure for Counting {
    fn configure(settings: &[u8]) -> Result<Self> {
        Rules::configure(settings).map(Self)
    }
}

impl Policy for Counting {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let case = Case::new(call, context, &[], &Index::default())?;
        Ok(Verdict::deny("tried", self.0.precedence.to_try(&case).len().to_string()))
    }
}

#[test]
fn a_call_is_held_against_few_of_a_thousand_rules() {
    let arguments =
        json!({"x": "v123", "n": 123.5, "to": ["a@d123.test"], "k123": 1, "y": {"z": 123}});
    let facts = facts_of("job s123 --f123 ./d123/a.e123; curl a.h123.test; grep -r x ./g123");
    // `N` is the rule's number, and `T` and `U` are its tens and its units.
    for conditions in [
        "tool: tN",
        "tool: 'tN*'",
        "tool: t123, arguments: {x: vN}",
        "arguments: {x: {starts_with: vT}, to: {any: {ends_with: U.test}}}",
        "arguments: {x: {matches: '^vN$'}}",
        "arguments: {n: {above: N, at_most: N.9}}",
        "arguments: {to: {all: {contains: '@dN.'}}}",
        "arguments: {kN: {exists: true}}",
        "arguments: {y.z: [N, -N.5]}",
        "attributes: {team: aN}",
        "commands: job sN",
        "commands: [job --fN, other --fN]",
        "commands: {name: job, operands: {any: sN}}",
        "hosts: '*.hN.test'",
        "paths: ./dN/",
        "paths: ./gN/a",
        "paths: ./d123/*.eN",
    ] {
        let numbered = |number: usize| {
            let own = conditions.replace('N', &number.to_string());
            own.replace('T', &(number / 10).to_string()).replace('U', &(number % 10).to_string())
        };
        let all: Vec<_> = (100..1_100).map(numbered).collect();
        let rules = all.iter().map(|own| format!("- {{name: r, verdict: deny, {own}}}\n"));
        let text = format!("rules:\n{}", rules.collect::<String>());
        let rules = Rules::read(&yaml::parse(&text).unwrap()).unwrap();
        let mut gate = Harness::new(Counting(rules)).attribute("team", "a123");
        let paths: Vec<_> = all.iter().filter_map(|own| own.strip_prefix("paths: ")).collect();
        set_facts(&mut gate, &facts, &paths);
        let tried: usize = super::message(gate.call("t123", &arguments)).parse().unwrap();
        assert!((1..=24).contains(&tried), "{conditions}: {tried} rules were tried");
    }
}

#[test]
fn an_expression_matches_what_its_regex_does() {
    let parts = [
        "a",
        "B",
        "ab",
        "é",
        ".",
        "^",
        "$",
        "|",
        "a?",
        "b*",
        "b+",
        "(ab|c)",
        "(a|)",
        "(ca)+",
        "(bc)*",
        "(?i)",
        "(?i:aC)",
        "(?x: a b )",
        "[ab]",
        "a{0,2}",
        r"\.",
        r"\b",
    ];
    let mut matched = 0;
    for seed in 0..3_000 {
        let mut random = Random(seed);
        let pattern: String = (0..random.pick(&[1, 2, 4])).map(|_| random.pick(&parts)).collect();
        let (own, plain) = (Expression::new(&pattern).unwrap(), Regex::new(&pattern).unwrap());
        for length in 0..8 {
            let text: String =
                (0..length).map(|_| random.pick(&['a', 'A', 'b', 'B', 'c', 'é', '.'])).collect();
            assert_eq!(own.is_match(&text), plain.is_match(&text), "`{pattern}` in `{text}`");
            matched += u32::from(plain.is_match(&text));
        }
    }
    assert!(matched > 3_000, "only {matched} matched");
}
