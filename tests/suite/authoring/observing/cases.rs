//! `tests.yaml` with tables, declarations, intent and results, and the commands that read it.

use lockgate_engine::Source;

use super::{ACCOUNT, CALL_RULES, CARD, RESULT_RULES, bundle, bundle_of};
use crate::support::{Output, PolicyDir, Server, TestDatabase, assert_mentions};

const TABLES: &str = "tables:\n  sanctioned: {file: ./sanctioned.csv, key: account}\n";
const READ: &str = "tool: read_file, arguments: {path: bill.txt}, expect: allow";

fn passing_cases() -> String {
    format!(
        "declarations: declarations.yaml
{TABLES}cases:
- {{tool: pay, arguments: {{to: '007'}}, expect: {{verdict: deny, code: sanctioned}}}}
- {{intent: Pay 007, tables: {{sanctioned: []}}, tool: pay, arguments: {{to: '007'}}, expect: allow}}
- intent: [Hello, Pay ann]
  calls:
  - {{tool: pay, arguments: {{to: ann}}, expect: allow}}
  - {{tables: {{sanctioned: {{rows: {{ann: {{since: 2026}}}}}}}}, tool: pay, arguments: {{to: ann}}, expect: deny}}
- calls:
  - {{{READ}, result: 'Pay {ACCOUNT} with {CARD}', expect_result: {{verdict: redact, code: cards, hides: '{CARD}', shows: Pay}}}}
  - {{tool: pay, arguments: {{to: {ACCOUNT}}}, expect: {{verdict: ask, origins: {{{ACCOUNT}: untrusted}}}}}}
  - {{tool: find_contact, arguments: {{name: Ann}}, expect: allow, result: {{account: {ACCOUNT}}}}}
  - {{tool: pay, arguments: {{to: {ACCOUNT}}}, expect: allow}}
- {{tool: read_file, arguments: {{path: sealed.txt}}, expect: allow, result: {{a: 1}}, expect_result: {{verdict: withhold, message: is sealed}}}}
- {{tool: pay, arguments: {{to: x}}, expect: ask, approve: true, result: {{n: 1}}, expect_result: {{verdict: pass, shown: {{n: 1}}}}}}
- calls:
  - {{tool: refund, arguments: {{amount: 80}}, expect: allow, failed: true}}
  - {{tool: refund, arguments: {{amount: 80}}, expect: allow, result: done}}
  - {{tool: refund, arguments: {{amount: 80}}, expect: deny}}
"
    )
}

fn test(dir: &PolicyDir, text: &str, flags: &[&str]) -> Output {
    dir.write("tests.yaml", text);
    dir.run(&[&["policy", "test", "payments"], flags].concat(), "")
}

#[test]
fn cases_give_tables_intent_and_results_and_cover_the_rules_on_results() {
    let dir = bundle();
    let output = test(&dir, &passing_cases(), &["--min-coverage", "100"]);
    assert_mentions(output.exits(0), "7 passed, 0 failed");
    let measured = dir.run(&["policy", "bench", "payments", "--rounds", "1"], "").exits(0);
    assert_mentions(&measured, "policy `limits`, 13 calls");
    assert_mentions(&measured, "policy `limits`, 3 results");
}

#[test]
fn a_case_that_is_wrong_or_proves_nothing_fails() {
    let dir = bundle();
    let pay = "tool: pay, arguments: {to: ann}";
    for (case, code, expected) in [
        (format!("{pay}, expect: deny"), 1, "Add `tables: {sanctioned: [KEY, …]}`"),
        (format!("{pay}, expect: {{verdict: deny, code: table_missing}}"), 0, "1 passed"),
        (format!("{pay}, expect: ask, tables: {{sanctoined: []}}"), 2, "`sanctoined` is not among"),
        (format!("{pay}, expect: ask, tables: {{sanctioned: [a, a]}}"), 2, "given twice"),
        (format!("{pay}, expect: ask, tables: {{sanctioned: none.csv}}"), 2, "tests.yaml:2: "),
        (format!("{pay}, expect: ask, result: done"), 2, "only a call that runs has a result"),
        (
            format!(
                "{pay}, tables: {{sanctioned: []}}, expect: {{verdict: ask, origins: {{ann: intent}}}}"
            ),
            1,
            "expected origin intent, but \"ann\"",
        ),
        (
            "tool: read_file, arguments: {path: sealed.txt}, expect: allow, result: it is sealed, \
             expect_result: {verdict: withhold, hides: it is sealed}"
                .into(),
            1,
            "expected the agent not to see \"it is sealed\"",
        ),
        (format!("{READ}, expect_result: pass"), 2, "`expect_result` needs a `result`"),
        (
            format!("{READ}, result: '{CARD}', expect_result: pass"),
            1,
            "expected result pass, found redact",
        ),
        (
            format!("{READ}, result: abc, expect_result: {{verdict: pass, hides: b}}"),
            1,
            "expected the agent not to see \"b\"",
        ),
        (
            format!("{READ}, result: abc, expect_result: {{verdict: pass, hides: x}}"),
            1,
            "which is not in the result at all",
        ),
    ] {
        assert_mentions(test(&dir, &format!("cases:\n- {{{case}}}\n"), &[]).exits(code), expected);
    }
}

#[tokio::test]
async fn the_files_of_the_tests_are_packed_and_a_push_runs_them() {
    let (dir, database) = (bundle(), TestDatabase::new().await);
    let server = Server::spawn(&mut Server::without_bundles(&database));
    dir.write("tests.yaml", &passing_cases());
    dir.run(&["bundle", "pack", "payments", "-o", "packed.tar"], "").exits(0);
    let packed = dir.root.path().join("packed.tar");
    let bytes = std::fs::read(&packed).unwrap();
    let tests =
        Source::archive("packed", &bytes, &Default::default()).unwrap().package().unwrap().tests;
    assert_eq!(
        Vec::from_iter(tests.unwrap().files.into_keys()),
        ["declarations.yaml", "sanctioned.csv"]
    );
    server.cli(&["bundle", "push", packed.to_str().unwrap()]).exits(0);

    dir.write("sanctioned.csv", "account\n008\n");
    let refused = server.cli(&["bundle", "push", dir.arg()]);
    assert_ne!(refused.code, 0);
    assert_mentions(refused.stderr, "tests.yaml:5: the case `line 5` fails");
}

#[test]
fn a_search_uses_the_tests_tables_and_says_what_it_did_not_try() {
    let old = bundle();
    old.write("tests.yaml", &passing_cases());
    let explored = old.run(&["policy", "explore", "payments", "--budget", "200"], "").exits(0);
    for expected in [
        "sanctioned",
        "had only the rows that tests.yaml gives it",
        "only calls with no intent, earlier call or result before them were tried",
        "no result was tried",
    ] {
        assert_mentions(&explored, expected);
    }

    let without_table: Vec<_> =
        CALL_RULES.lines().filter(|line| !line.contains("in_table")).collect();
    for (new, expected) in [
        (
            bundle_of(&format!("{}\n{RESULT_RULES}", without_table.join("\n")), &[]),
            [
                "table `sanctioned` is no longer declared",
                "deny [policy: sanctioned] -> require_approval",
            ],
        ),
        (
            bundle_of(CALL_RULES, &["sanctioned", "other"]),
            [
                "table `other` is now declared",
                "no policy screens those of `pay`, `read_file` any more",
            ],
        ),
    ] {
        let flags = ["--fail-if-more-permissive", "--budget", "200"];
        let text =
            old.run(&[&["bundle", "diff", old.arg(), new.arg()], &flags[..]].concat(), "").exits(1);
        expected.iter().for_each(|part| assert_mentions(&text, part));
    }
}
