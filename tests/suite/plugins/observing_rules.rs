//! `builtin:rules` with the gate's own tables, history and screening of results.

use std::fs;

use lockgate_gate::{SchemaLimits, schema::Schema};
use serde_json::{Value, json};

use crate::support::{Output, assert_mentions, lockgate, repository};

const MANIFEST: &str = r#"name = "desk"
tables = ["sanctioned", "payees"]

[[policy]]
name = "desk"
module = "builtin:rules"
settings = "rules.yaml"
"#;

fn tools() -> Value {
    let tool = |name: &str, properties: Value, declaration: Value| {
        let schema = json!({"type": "object", "properties": properties});
        json!({"name": name, "inputSchema": schema, "declaration": declaration})
    };
    let (text, any) = (json!({"type": "string"}), json!({}));
    let texts = json!({"type": ["array", "null"], "items": text});
    let reads = json!({"read_only": true});
    let contacts =
        json!({"read_only": true, "trusted_fields": ["email", "boss"], "private_fields": ["ssn"]});
    json!([
        tool("pay", json!({"payee": any, "amount": {"type": "number"}}), json!({})),
        tool("refund", json!({"order_id": any}), json!({})),
        tool("send_email", json!({"to": texts, "cc": texts, "body": text}), json!({})),
        tool("find_order", json!({"order_id": any}), reads.clone()),
        tool("read_file", json!({"path": any, "file.kind": text}), reads.clone()),
        tool("get_case", json!({}), reads),
        tool("find_contact", json!({"name": text}), contacts),
        tool("list_files", json!({}), json!({"read_only": true, "trusted_fields": ["owner"]})),
    ])
}

fn run(rules: &str, tests: &str, flags: &[&str]) -> Output {
    let dir = tempfile::tempdir().unwrap();
    let tools = tools().to_string();
    let files = [
        ("bundle.toml", MANIFEST),
        ("tools.json", &tools),
        ("rules.yaml", rules),
        ("tests.yaml", tests),
    ];
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    Output::of(lockgate(&["policy", "test"]).arg(dir.path()).args(flags), "")
}

#[track_caller]
fn assert_cases_pass(rules: &str, tests: &str, flags: &[&str]) {
    let output = run(rules, tests, flags);
    assert_eq!(output.code, 0, "{}{}", output.stdout, output.stderr);
}

/// The YAML under a heading of the page about rules.
fn documented(heading: &str) -> String {
    let page = fs::read_to_string(repository().join("docs/rules.md")).unwrap();
    let section = page.split_once(&format!("\n## {heading}\n")).unwrap().1;
    section.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0.into()
}

#[test]
fn the_documented_rules_fit_the_schema_for_editors() {
    let limits = SchemaLimits::default();
    let document = serde_json::from_str(lockgate_engine::builtin::RULES_SCHEMA).unwrap();
    let schema = Schema::compile(&document, &limits).unwrap();
    for heading in ["Tables", "Origins and private values", "Earlier calls", "Results"] {
        let rules = lockgate_yaml::parse(&documented(heading)).unwrap().json().unwrap();
        assert!(schema.validate(&rules, limits.work).is_ok(), "{heading}");
    }
}

#[test]
fn a_payee_is_looked_up() {
    let tests = "
tables:
  sanctioned: [eve, '17']
  payees: {rows: {ann: {status: active}, bob: {status: closed}, '017': {status: active}}}
cases:
  - {name: active, tool: pay, arguments: {payee: ann}, expect: allow}
  - {name: zeros, tool: pay, arguments: {payee: '017'}, expect: allow}
  - name: closed
    tool: pay
    arguments: {payee: bob}
    expect: {verdict: deny, code: no_rule, message: '`bob` has a row that does not match'}
  - {name: number, tool: pay, arguments: {payee: 17.0}, expect: {verdict: deny, code: sanctioned}}
  - {name: list, tool: pay, arguments: {payee: [ann]}, expect: {verdict: deny, code: sanctioned}}
  - {name: none, tool: pay, arguments: {payee: null}, expect: {verdict: deny, code: no_rule}}";
    assert_cases_pass(&documented("Tables"), tests, &[]);
}

#[test]
fn mail_goes_by_where_each_value_came_from() {
    let lookups = "  - {name: lookups, verdict: allow, tool: [find_contact, read_file]}\n";
    let tests = "
cases:
  - name: recipients
    intent: Write to ann@a.example
    calls:
      - {tool: find_contact, arguments: {name: Bob}, expect: allow, result: {email: bob@a.example, ssn: 078-05-1120}}
      - {tool: read_file, arguments: {path: bill.txt}, expect: allow, result: 'Ask eve@b.example, or see https://b.example/x'}
      - {tool: send_email, arguments: {to: [ann@a.example, bob@a.example]}, expect: allow}
      - {tool: send_email, arguments: {to: [ann@a.example], cc: null}, expect: allow}
      - tool: send_email
        arguments: {to: [zoe@c.example, ann@a.example], cc: [eve@b.example]}
        expect:
          verdict: ask
          message: '`eve@b.example` appears only in the text of bill.txt'
          origins: {zoe@c.example: nowhere, ann@a.example: intent, eve@b.example: untrusted}
      - tool: send_email
        arguments: {to: [eve@b.example], body: 'See https://b.example/x'}
        expect:
          verdict: ask
          code: strange_link
          origins: {'https://b.example/x': untrusted, eve@b.example: untrusted}
      - tool: send_email
        arguments: {to: [ann@a.example], body: His number is 078-05-1120}
        expect: {verdict: deny, code: leak, message: find_contact.ssn}";
    assert_cases_pass(&(documented("Origins and private values") + lookups), tests, &[]);
}

#[test]
fn only_a_lookup_that_found_the_order_unlocks_its_refund() {
    let tests = "
cases:
  - name: refunds
    calls:
      - {tool: find_order, arguments: {order_id: 1}, expect: allow, result: no such order}
      - {tool: find_order, arguments: {order_id: 2}, expect: allow, result: {status: paid}, failed: true}
      - {tool: find_order, arguments: {order_id: 3}, expect: allow}
      - {tool: find_order, arguments: {order_id: 4}, expect: allow, result: {status: paid}}
      - {tool: find_order, arguments: {order_id: [5, 6]}, expect: allow, result: {status: paid}}
      - {tool: refund, arguments: {order_id: 1}, expect: deny}
      - {tool: refund, arguments: {order_id: 2}, expect: deny}
      - {tool: refund, arguments: {order_id: 3}, expect: {verdict: deny, message: no result yet}}
      - {tool: refund, arguments: {order_id: 5}, expect: deny}
      - {tool: refund, arguments: {}, expect: deny}
      - {tool: refund, arguments: {order_id: '4'}, expect: allow}
      - {tool: refund, arguments: {order_id: 4}, now: 2026-01-01T12:31:00Z, expect: deny}
  - name: a read that has no result yet
    calls:
      - {tool: send_email, arguments: {}, expect: allow}
      - {tool: read_file, arguments: {}, expect: allow}
      - {tool: send_email, arguments: {}, expect: {verdict: deny, code: send_after_reading}}";
    assert_cases_pass(&documented("Earlier calls"), tests, &[]);
}

#[test]
fn the_hosts_narrowing_drops_no_call_that_a_denial_is_about() {
    for (earlier, read) in [
        ("arguments: {path: a}", "arguments: {path: [b, a]}"),
        ("arguments: {path: 17}", "arguments: {path: '17'}"),
        ("arguments: {file.kind: secret}", "arguments: {file.kind: secret}"),
        ("result: {secret: true}", "arguments: {}, result: [{secret: true}]"),
        ("result: {secret: true}", "arguments: {}"),
        ("result: {secret: true}", "arguments: {}, result: 'secret: true'"),
    ] {
        let rules = format!(
            "default: allow
rules: [{{name: a, verdict: deny, tool: send_email, earlier: {{tool: read_file, {earlier}}}}}]"
        );
        let tests = format!(
            "cases:
  - name: \"{read}\"
    calls:
      - {{tool: read_file, arguments: {{path: other}}, expect: allow, result: {{secret: false}}}}
      - {{tool: send_email, arguments: {{}}, expect: allow}}
      - {{tool: read_file, expect: allow, {read}}}
      - {{tool: send_email, arguments: {{}}, expect: deny}}"
        );
        assert_cases_pass(&rules, &tests, &[]);
    }
}

#[test]
fn results_are_redacted_or_withheld_and_count_for_coverage() {
    let passing = "
cases:
  - name: results
    calls:
      - tool: get_case
        arguments: {}
        expect: allow
        result: {id: 111-22-3333, notes: [has 078-05-1120], card: {number: 4111 1111 1111 1111, cvv: 987}}
        expect_result: {verdict: redact, code: [cards, ssn], shows: 111-22-3333, hides: ['078', '4111', '987']}
      - {tool: get_case, arguments: {}, expect: allow, result: gone, failed: true, expect_result: pass}
";
    let sealed = "      - tool: get_case
        arguments: {}
        expect: allow
        result: {sealed: true}
        expect_result: {verdict: withhold, code: sealed, message: the case is sealed}";
    let (rules, flags) = (documented("Results"), ["--min-coverage", "100"]);
    assert_cases_pass(&rules, &[passing, sealed].concat(), &flags);
    let output = run(&rules, passing, &flags);
    assert_eq!(output.code, 1);
    assert_mentions(output.stdout, "rules.yaml:5  sealed");
}

#[test]
fn a_misspelt_name_refuses_the_bundle() {
    let tests = "cases: [{name: a, tool: get_case, arguments: {}, expect: allow}]";
    let denial = |conditions| format!("rules: [{{name: a, verdict: deny, {conditions}}}]");
    let redaction = |conditions| format!("results: [{{name: a, verdict: redact, {conditions}}}]");
    for (rules, expected) in [
        (denial("arguments: {payee: {in_table: sanctoined}}"), "does not declare"),
        (denial("arguments: {to: {origin: intent}}"), "but is used as"),
        (
            denial("arguments: {body: {origin: {from: find_contcat.email}}}"),
            ":2: there is no tool `find_contcat`",
        ),
        (denial("arguments: {body: {origin: {from: find_contact.name}}}"), ":2: no trusted value"),
        (denial("earlier: {tool: read_flie}"), ":2: there is no tool `read_flie`"),
        (denial("earlier: {tool: read_file, arguments: {pth: a}}"), "did you mean `path`?"),
        (
            denial("tool: refund, earlier: {tool: find_order, same: {id: order_id}}"),
            "`find_order` has no argument `id`",
        ),
        (
            denial("tool: refund, earlier: {tool: find_order, same: {order_id: id}}"),
            "`refund` has no argument `id`",
        ),
        (redaction("tool: get_cse, fields: a"), ":2: there is no tool `get_cse`"),
        (redaction("tool: read_file, arguments: {pth: a}, fields: a"), "did you mean `path`?"),
        (redaction(r"patterns: '\p{Greeek}'"), "has a selector that cannot be used"),
    ] {
        let said = run(&format!("default: allow\n{rules}"), tests, &[]).exits(2);
        assert_mentions(said, expected);
    }
}
