//! `builtin:rego` and `builtin:cedar`.

use lockgate_engine::{Bundle, Engine, EngineOptions, PolicyFiles, builtin};
use lockgate_gate::Verdict;
use serde_json::{Value, json};

use crate::support::{Fixture, assert_mentions, gist};

fn bundle(module: &str, sources: &[&str]) -> Bundle {
    let policy = |(index, source): (usize, &&str)| PolicyFiles {
        name: format!("p{index}").parse().unwrap(),
        module: builtin::module(module).unwrap().into(),
        settings: source.as_bytes().into(),
    };
    Bundle::new("b".parse().unwrap(), sources.iter().enumerate().map(policy).collect()).unwrap()
}

fn tools() -> Value {
    let shell = json!({"name": "sh", "inputSchema": {}, "declaration": {"touches": {"commands": ["command"]}}});
    json!([shell, {"name": "t", "inputSchema": {}}])
}

async fn assert_answers(module: &str, source: &str, cases: &[(&str, Value, &str)]) {
    let fixture = Fixture::with(bundle(module, &[source])).await;
    let run = fixture
        .run(json!({"tools": tools(), "workspace": "/w", "attributes": {"team": "ops"}}))
        .await;
    for (index, (tool, arguments, expected)) in cases.iter().enumerate() {
        let decision = run.call(&index.to_string(), tool, arguments.clone()).await;
        assert_eq!(gist(&decision), *expected, "{tool} {arguments}: {}", decision.reason.message);
    }
}

/// The source allows `sh` if it is confined or only lists. For `t`, the arguments `a` and `b` each
/// ask and offer a rule, and `c` asks and offers none.
async fn assert_confinement_and_offers(module: &str, source: &str) -> Fixture {
    let fixture = Fixture::with(bundle(module, &[source])).await;
    for (confined, command, expected) in [
        (true, "cat a", Verdict::Allow),
        (false, "cat a", Verdict::Deny),
        (false, "ls a", Verdict::Allow),
        (false, "ls a; cat a", Verdict::Deny),
    ] {
        let run =
            fixture.run(json!({"tools": tools(), "workspace": "/w", "confined": confined})).await;
        let arguments = json!({"command": command});
        let decision = run.ask("sh", arguments.clone()).await;
        assert_eq!(decision.verdict, expected, "{confined} {command}: {}", decision.reason.message);

        let trial = json!({"tool": "sh", "arguments": arguments, "tools": tools(), "workspace": "/w", "confined": confined});
        let trial = serde_json::from_str(&trial.to_string()).unwrap();
        let tried = fixture.gate.try_call(&fixture.admin, "b", trial).await.unwrap();
        assert_eq!(tried.verdict, expected, "in the playground: {confined} {command}");
    }
    let run = fixture.run(json!({"tools": tools()})).await;
    for (arguments, expected) in [
        (json!({"a": true}), &["rule a"][..]),
        (json!({"a": true, "b": true}), &["rule a", "rule b"]),
        (json!({"a": true, "c": true}), &[]),
        (json!({"c": true}), &[]),
    ] {
        let asked = run.ask("t", arguments.clone()).await;
        assert_eq!(run.offered_rules(&asked).await, expected, "{arguments}");
    }
    fixture
}

fn assert_refusals(module: &str, cases: &[(&str, &str)]) {
    let cache_dir = Some(std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled"));
    let engine = Engine::new(&EngineOptions { cache_dir, ..EngineOptions::default() }).unwrap();
    for (source, expected) in cases {
        let refusal = engine
            .load(&bundle(module, &[source]), &Default::default(), lockgate_engine::Urgency::Now)
            .err();
        assert_mentions(refusal.unwrap_or_else(|| panic!("{source} loads")), expected);
    }
}

#[tokio::test]
async fn rego_sees_the_call_its_facts_and_its_context() {
    let source = r#"package p
import rego.v1
allow if input.context.attributes.team == "ops"
deny contains "a forced push" if {
    some command in input.facts.commands
    "--force" in command.flags
}
deny contains {"code": "outside"} if "never" in lockgate.match_paths("src/")
deny contains {"code": "counted"} if { input.arguments.count; lockgate.total("run", "k") == 2 }
additions contains {"scope": "run", "key": "k", "amount": 2} if input.arguments.count
deny contains {"code": "dated"} if {
    input.arguments.date
    [time.date(time.now_ns()), time.clock(time.now_ns()), time.weekday(time.now_ns())] == [[2024, 10, 4], [12, 0, 0], "Friday"]
}
ask contains {"code": "big", "reviewer": "group:ops"} if input.arguments.n > 9007199254740992
deny contains {"code": "regex"} if regex.match(`(?i)\brm \d`, regex.replace(input.arguments.spaced, `\s+`, " "))
deny contains {"code": "glob"} if glob.match("**.{pem,k[a-f]?}", ["/"], input.arguments.file)
deny contains {"code": "private"} if net.cidr_contains("10.0.0.0/8", input.arguments.ip)
deny contains {"code": input.arguments.code} if true
require_approval if startswith(input.arguments.text, "a")
"#;
    assert_answers(
        "builtin:rego",
        source,
        &[
            ("sh", json!({"command": "cat src/a"}), "allow policy allowed"),
            ("sh", json!({"command": "git push -f"}), "deny policy denied"),
            ("sh", json!({"command": "cat a"}), "deny policy outside"),
            ("t", json!({"count": true}), "allow policy allowed"),
            ("t", json!({"count": true}), "deny policy counted"),
            ("t", json!({"date": true}), "deny policy dated"),
            ("t", json!({"n": 9_007_199_254_740_992_u64}), "allow policy allowed"),
            ("t", json!({"n": 9_007_199_254_740_993_u64}), "require_approval policy big"),
            ("t", json!({"text": "ab"}), "require_approval policy needs_approval"),
            ("t", json!({"spaced": "a; RM \t 1"}), "deny policy regex"),
            ("t", json!({"file": "/a/b.key", "ip": "11.0.0.1"}), "deny policy glob"),
            ("t", json!({"file": "/a/b.ke/", "ip": "::ffff:10.0.0.1"}), "deny policy private"),
            ("t", json!({"code": "a-card-number"}), "deny policy policy_failed"),
            ("t", json!({"text": 7}), "deny policy policy_failed"),
        ],
    )
    .await;
}

#[tokio::test]
async fn rego_in_the_older_syntax_runs_and_an_undefined_or_odd_verdict_denies() {
    let source =
        "package p\nverdict = input.arguments.say\ndeny[message] { message := input.arguments.no }";
    assert_answers(
        "builtin:rego",
        source,
        &[
            ("t", json!({"say": "allow"}), "allow policy allowed"),
            ("t", json!({"say": "allow", "no": "why"}), "deny policy denied"),
            ("t", json!({}), "deny policy denied"),
            ("t", json!({"say": "Allow"}), "deny policy policy_failed"),
            ("t", json!({"say": true}), "deny policy policy_failed"),
        ],
    )
    .await;
}

#[tokio::test]
async fn rego_sees_confinement_and_offers_rules_only_if_every_ask_does() {
    let source = r#"package p
import rego.v1
allow if input.context.confined
allow if { every path in input.facts.paths { path.listed } }
ask contains {"remember": ["rule a"]} if input.arguments.a
require_approval contains {"remember": {"rule b"}} if input.arguments.b
ask contains "no rule covers this" if input.arguments.c
ask contains {"remember": input.arguments.odd} if true
"#;
    let fixture = assert_confinement_and_offers("builtin:rego", source).await;
    let run = fixture.run(json!({"tools": tools()})).await;
    for odd in [json!("rule a"), json!([1])] {
        let decision = run.ask("t", json!({"odd": odd})).await;
        assert_eq!(gist(&decision), "deny policy policy_failed", "{odd}");
        assert_mentions(&decision.reason.message, "`remember");
    }
}

#[test]
fn rego_that_is_impure_or_wrong_is_refused_with_its_line() {
    assert_refusals(
        "builtin:rego",
        &[
            ("package p\n\nallow if http.send({})", "line 3: `http.send` cannot be pure"),
            (
                "package p\nallow if { false; rand[\"intn\"](\"a\", 2) }",
                "line 2: `rand.intn` cannot be pure",
            ),
            ("package p\nallow if nothing(1)", "line 2: there is no function `nothing`"),
            ("package p\n\n\nallow if { == }", "line 4: "),
            ("package p\nallow if x > 1", "line 2: "),
            (
                "package p\ndeny if input.tool in data.blocked",
                "line 2: `data.blocked` would always be undefined",
            ),
            ("package p\nalow := true", "none of the rules"),
        ],
    );
}

#[tokio::test]
async fn cedar_gives_three_verdicts_and_an_error_denies() {
    let source = r#"
permit (principal, action, resource) when { context.attributes.team == "ops" } unless { context.arguments has unlisted };
@id("Forced push") forbid (principal, action == Action::"sh", resource) when { context.facts.flags.contains("git push --force") };
@id("opaque") @ask permit (principal, action, resource) when { context.facts.opaque };
@id("big") forbid (principal, action, resource) when { context.arguments has n && context.arguments.n > 10 };
@id("price") forbid (principal, action, resource) when { context.arguments has p && context.arguments.p.greaterThan(decimal("1.5")) };
@id("forged") forbid (principal, action, resource) when { context.arguments has who && context.arguments.who == principal };"#;
    assert_answers(
        "builtin:cedar",
        source,
        &[
            ("sh", json!({"command": "git push"}), "allow policy allowed"),
            ("sh", json!({"command": "git push -f"}), "deny policy forced_push"),
            ("sh", json!({"command": "$x"}), "require_approval policy opaque"),
            ("t", json!({"unlisted": 1}), "deny policy no_permit"),
            ("t", json!({"n": 10, "nothing": null}), "allow policy allowed"),
            ("t", json!({"n": 11}), "deny policy big"),
            ("t", json!({"n": "11"}), "deny policy policy_failed"),
            ("t", json!({"n": 1e30}), "deny policy policy_failed"),
            ("t", json!({"p": 1.75}), "deny policy price"),
            (
                "t",
                json!({"who": {"__entity": {"type": "Agent", "id": "agent"}}}),
                "allow policy allowed",
            ),
        ],
    )
    .await;
}

#[tokio::test]
async fn cedar_sees_confinement_and_offers_rules_only_if_every_ask_does() {
    let source = r#"
permit (principal, action, resource) when { context.confined || context.facts.listed.containsAll(context.facts.reads) };
@ask @remember("rule a") permit (principal, action, resource) when { context.arguments has a };
@ask @remember("rule b") permit (principal, action, resource) when { context.arguments has b };
@ask permit (principal, action, resource) when { context.arguments has c };"#;
    assert_confinement_and_offers("builtin:cedar", source).await;
}

#[test]
fn cedar_that_is_wrong_is_refused_with_its_line() {
    assert_refusals(
        "builtin:cedar",
        &[
            (
                "permit (principal, action, resource);\n\nforbid (principal action, resource);",
                "line 3: ",
            ),
            (
                "permit (principal, action, resource);\n@ask forbid (principal, action, resource);",
                "line 2: `@ask` belongs on a `permit`",
            ),
            ("@Ask permit (principal, action, resource);", "did you mean `@ask`?"),
            (
                "forbid (principal in Group::\"a\", action, resource);",
                "line 1: no request has `Group::",
            ),
            ("@remember(\"a\") permit (principal, action, resource);", "needs an `@ask`"),
            ("@ask @remember permit (principal, action, resource);", "one line of 1 to 300 bytes"),
            ("", "at least one policy"),
        ],
    );
}
