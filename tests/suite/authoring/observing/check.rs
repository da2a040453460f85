//! `lockgate check`, with tables, declarations, intent and results.

use serde_json::{Value, json};

use super::{ACCOUNT, CARD, bundle, bundle_of, lines, pay, read_bill};
use crate::support::{Output, PolicyDir, assert_mentions, merged};

const DATA: [&str; 4] =
    ["--data", "sanctioned=payments/sanctioned.csv", "--data-key", "sanctioned=account"];

fn check(dir: &PolicyDir, flags: &[&str], given: &[Value]) -> Output {
    dir.run(&[&["check", "--bundle", "payments", "-"], flags].concat(), &lines(given))
}

fn decisions(dir: &PolicyDir, flags: &[&str], given: &[Value]) -> Vec<Value> {
    let output = check(dir, &[&DATA, flags, &["--json"]].concat(), given);
    assert_eq!(output.code, 0, "{}", output.stderr);
    output.json_lines()
}

fn verdicts(decisions: &[Value]) -> Vec<&str> {
    decisions.iter().map(|decision| decision["verdict"].as_str().unwrap()).collect()
}

#[test]
fn intent_prints_nothing_and_counts_in_its_own_run() {
    let in_run = |run: &str, line| merged(line, json!({"run": run}));
    let decided = decisions(
        &bundle(),
        &[],
        &[
            json!({"run": "a", "intent": format!("Pay {ACCOUNT} and 007")}),
            in_run("a", pay(ACCOUNT)),
            in_run("b", pay(ACCOUNT)),
            in_run("a", pay("007")),
        ],
    );
    assert_eq!(verdicts(&decided), ["allow", "require_approval", "deny"]);
    assert_eq!(
        json!([decided[0]["line"], decided[1]["origins"][0]["origin"]]),
        json!([2, "nowhere"])
    );
}

#[test]
fn a_guessed_key_column_unused_intent_and_each_missing_table_are_named() {
    let (dir, given) =
        (bundle(), [json!({"intent": "Pay ann"}), merged(pay("ann"), json!({"run": "a"}))]);
    let said = check(&dir, &DATA[..2], &given).stderr;
    assert_mentions(&said, "from its first column, `name`; --data-key sanctioned=COLUMN");
    assert_mentions(&said, ":1: this intent is unused: it has no `run`");
    assert_eq!(check(&dir, &DATA, &[given[0].clone(), pay("ann")]).stderr, "");
    let two =
        bundle_of("default: allow\nrules: [{name: a, verdict: deny, tool: pay}]", &["a", "b"]);
    assert_mentions(check(&two, &[], &given).exits(2), "`--data a=FILE --data b=FILE`");
}

#[test]
fn a_declared_field_is_trusted_and_other_text_is_not() {
    let found = json!({"tool": "find_contact", "arguments": {"name": "Ann"}, "result": {"account": ACCOUNT}});
    let (dir, given) = (bundle(), [found, pay(ACCOUNT)]);
    assert_eq!(verdicts(&decisions(&dir, &[], &given)), ["allow", "require_approval"]);
    let declared = ["--declarations", "payments/declarations.yaml"];
    assert_eq!(verdicts(&decisions(&dir, &declared, &given)), ["allow", "allow"]);

    dir.write("declarations.yaml", "pay: {}\nfind_contacts: {read_only: true}\n");
    assert_mentions(
        check(&dir, &[&DATA[..], &declared].concat(), &given).exits(2),
        "declarations.yaml:2: there is no tool `find_contacts` in the tool set; did you mean",
    );
}

#[test]
fn a_result_counts_if_its_call_was_allowed_or_approved() {
    let dir = bundle();
    for (first, is_approved, counts) in
        [("ann", true, true), ("ann", false, false), ("007", true, false)]
    {
        let more = json!({"approved": is_approved, "result": format!("{ACCOUNT}, {CARD}")});
        let decided = decisions(&dir, &[], &[merged(pay(first), more), pay(ACCOUNT)]);
        let asked = if first == "007" { "deny" } else { "require_approval" };
        assert_eq!(verdicts(&decided), [asked, "require_approval"]);
        assert_eq!(decided[0]["result"]["verdict"], json!(counts.then_some("redact")));
        assert_eq!(
            decided[1]["origins"][0]["origin"],
            if counts { "untrusted" } else { "nowhere" }
        );
    }
}

#[test]
fn what_is_redacted_or_withheld_and_an_asks_origins_are_shown() {
    let sealed = merged(read_bill(), json!({"arguments": {"path": "sealed.txt"}}));
    let nothing = merged(read_bill(), json!({"result": null}));
    let (dir, given) = (bundle(), [read_bill(), sealed, nothing, pay(ACCOUNT)]);
    let text = check(&dir, &DATA, &given).exits(0);
    for expected in [
        "result: redact [cards]",
        "use the card [redacted: cards].",
        "result: withhold [sealed] it is sealed",
        &format!("\"{ACCOUNT}\" appears only in the text of bill.txt"),
    ] {
        assert_mentions(&text, expected);
    }
    assert!(!text.contains(CARD), "{text}");
    let shown: Vec<_> =
        decisions(&dir, &[], &given).iter().map(|own| own["result"]["shown"].clone()).collect();
    assert_eq!(shown[1..3], [Value::Null, json!("null")]);
}

#[test]
fn a_result_past_the_size_limit_is_withheld_and_its_call_still_has_its_line() {
    let large = merged(read_bill(), json!({"result": "x".repeat(5 << 20)}));
    let decided = decisions(&bundle(), &[], &[large]);
    assert_eq!(
        json!([decided[0]["verdict"], decided[0]["result"]["verdict"]]),
        json!(["allow", "withhold"])
    );
}

#[test]
fn a_failure_gives_back_even_where_no_policy_sees_results() {
    let rules = "counters:
  refunded: {tool: refund, scope: tenant, per: day, add: amount, give_back: true}
rules:
  - {name: limit, verdict: deny, tool: refund, counters: {refunded: {above: 100}}}
  - {name: rest, verdict: allow, tool: refund}
";
    let refund = |failed| json!({"tool": "refund", "arguments": {"amount": 80}, "failed": failed});
    let given = [refund(true), refund(false), refund(false)];
    let decided = check(&bundle_of(rules, &[]), &["--json"], &given).json_lines();
    assert_eq!(verdicts(&decided), ["allow", "allow", "deny"]);
}

#[test]
fn a_mistake_in_the_tables_stops_it_before_any_call() {
    let dir = bundle();
    dir.write("twice.csv", "account\n1\n1\n");
    for (flags, expected) in [
        (&[][..], "give its rows with `--data sanctioned=FILE`"),
        (
            &["--data", "sanctoined=payments/sanctioned.csv"],
            "`sanctoined` is not among the `tables`",
        ),
        (&["--data", "sanctioned=payments/twice.csv"], "twice.csv:3"),
        (&["--data", "sanctioned"], "expected a table's name, `=` and a value"),
        (&["--data-key", "sanctioned=account"], "there is no `--data sanctioned=FILE`"),
    ] {
        let output = check(&dir, flags, &[]);
        assert_eq!((output.code, output.stdout.as_str()), (2, ""));
        assert_mentions(output.stderr, expected);
    }
}

#[test]
fn a_line_that_is_wrong_is_named_and_the_rest_go_on() {
    let given = [
        json!({"intent": 7}),
        json!({"intent": ACCOUNT, "arguments": {}}),
        merged(pay(ACCOUNT), json!({"approved": "yes"})),
        merged(pay(ACCOUNT), json!({"intent": ACCOUNT})),
    ];
    let output = check(&bundle(), &[&DATA[..], &["--json"]].concat(), &given);
    assert_eq!((output.code, verdicts(&output.json_lines())), (2, vec!["require_approval"]));
    for expected in [
        ":1: intent: expected a string",
        ":2: tool: is missing",
        ":3: approved: expected true or false",
        ":4: the field `intent` is ignored: give it a line of its own",
    ] {
        assert_mentions(&output.stderr, expected);
    }
}
