//! Calls with their results, which need no OPA. With it, the tables themselves are checked.

use rego_engine::{Number, Value, json, yaml};

use crate::{Batch, here, opa};

const ERROR: &str = "error";

const AS_IN_OPA: &[(&str, &str)] = &[
    ("19.99 * 100 >= 1999", "true"),
    (
        "[1 / 3, 2 / 3, 10 / 4, 1e25 / 3]",
        "[0.33333333333333333334, 0.6666666666666666667, 2.5, 3333333333333333333200000]",
    ),
    ("[1.50, 1E3, 1.50 + 0, 1234567.5 + 0, 1 / 100000]", "[1.50, 1E3, 1.5, 1.2345675e+06, 1e-05]"),
    ("[count({1, 1.0, 1e0}), 9223372036854775807 + 1]", "[1, 9223372036854775808]"),
    ("[round(2.5), round(-2.5), floor(-1.5), floor(-0.5), ceil(-0.5)]", "[3, -3, -2, 0, 1]"),
    ("1 / 0", ERROR),
    ("1.5 % 1", ERROR),
    (
        r#"[to_number("1_000") + 0, to_number("0x1.8p1") + 0, to_number("+.5") + 0]"#,
        "[1000, 3, 0.5]",
    ),
    (r#"sort([set(), {}, [], "", 0, false, null])"#, r#"[null, false, 0, "", [], {}, set()]"#),
    (
        r#"sprintf("%.2f %5s %q %v %.2f", [19.999, "é", "a", {1}, 3])"#,
        r#""20.00     é \"a\" {1} %!f(int=03)""#,
    ),
    (r#"[indexof("日本語", "語"), substring("日本語", 1, 1), upper("ß")]"#, r#"[2, "本", "ß"]"#),
    (
        r#"[regex.match(`^\d$`, "٣"), regex.match(`^\pL$`, "é"), regex.match("a{,2}", "a{,2}")]"#,
        "[false, true, true]",
    ),
    (r#"[glob.match("a/*", ["/"], "a/b/c"), glob.match("a/**", ["/"], "a/b/c")]"#, "[false, true]"),
    (r#"net.cidr_contains("10.0.0.0/8", "::ffff:10.1.2.3")"#, "true"),
    (r#"time.clock([1711846800000000000, "Europe/Paris"])"#, "[3, 0, 0]"),
    (r#"time.clock([0, "Europe/Pariss"])"#, ERROR),
    (r#"time.date(time.add_date(0, 1000000, -12000001, 0))"#, "[1969, 12, 1]"),
    (r#"time.date(time.parse_ns("2006 002", "2024 366"))"#, "[2024, 12, 31]"),
    (r#"time.parse_ns("2006-01-02", "1900-02-29")"#, ERROR),
    (r#"json.is_valid(concat("", [base64.decode("77u/"), "{}"]))"#, "false"),
    (
        r#"time.format(time.add_date(time.parse_rfc3339_ns("2024-01-31T00:00:00Z"), 0, 1, 0))"#,
        r#""2024-03-02T00:00:00Z""#,
    ),
    (r#"[hex.encode(base64.decode("/wBh")), count(hex.decode("fffe"))]"#, r#"["ff0061", 2]"#),
    (r#"crypto.hmac.md5("a", hex.decode("ff"))"#, r#""72ba8a2821928076699b7604993b666e""#),
    (r#"hex.encode("\udbff\udfc3\udbff\udfa9")"#, r#""f48fbf83f48fbea9""#),
    (r#"yaml.unmarshal("[no, 017, 19.90, '1']")"#, r#"[false, 15, 19.9, "1"]"#),
    (r#"json.match_schema("19.99", {"multipleOf": 0.01})"#, "[true, []]"),
];

/// The result here, and then OPA's.
type Difference = (&'static str, &'static str, &'static str);

const NUMBERS: &[Difference] = &[
    ("33.1 * 3", "99.3", "99.299999999999999996"),
    ("0.3 - 0.1 == 0.2", "true", "false"),
    ("floor(1e30)", "1000000000000000000000000000000", "1000000000000000000024696061952"),
    ("123456789012345678901234567891 % 10", "1", "4"),
    (r#"yaml.unmarshal("0.1234567890123456789")"#, "0.1234567890123456789", "0.12345678901234568"),
];

/// Where OPA does not do what its own documentation says.
const FAULTS: &[Difference] = &[
    (r#"glob.match("a{x*,y}", [], "axx")"#, "true", "false"),
    (r#"glob.match("é[a-c]", [], "éb")"#, "true", "false"),
    (r#"glob.match("?*", [".", "/"], "/x.y")"#, "false", "true"),
    (r#"glob.match("?", [], "")"#, "false", "true"),
    (r#"glob.match("a**a", [], "a")"#, "false", "true"),
    (
        r#"json.patch([[1], 2], [{"op": "add", "path": "0", "value": 0}, {"op": "move", "from": "1", "path": "0"}])"#,
        "[[1], 0, 2]",
        "[2, 0, 2]",
    ),
    (r#"count(net.cidr_merge(["10.0.0.0/8", "::ffff:10.0.0.0/120"]))"#, "1", "2"),
];

fn batch(expression: &'static str) -> Batch {
    Batch { name: expression, calls: vec![Vec::new()] }
}

#[test]
fn each_example_has_its_result() {
    let differing =
        [NUMBERS, FAULTS].concat().into_iter().map(|(expression, ours, _)| (expression, ours));
    for (expression, expected) in differing.chain(AS_IN_OPA.iter().copied()) {
        assert_eq!(
            here::evaluate(&batch(expression)).printed[0].as_deref().unwrap_or(ERROR),
            expected,
            "{expression}"
        );
    }
}

#[test]
#[ignore = "needs opa; run scripts/test-rego"]
fn each_example_has_the_result_in_opa_that_the_table_says() {
    let differing =
        [NUMBERS, FAULTS].concat().into_iter().map(|(expression, _, theirs)| (expression, theirs));
    let (batches, expected): (Vec<_>, Vec<_>) = differing
        .chain(AS_IN_OPA.iter().copied())
        .map(|(expression, result)| (batch(expression), result))
        .unzip();
    for ((batch, answers), expected) in batches.iter().zip(opa::evaluate(&batches)).zip(expected) {
        assert_eq!(answers.printed[0].as_deref().unwrap_or(ERROR), expected, "{}", batch.name);
    }
}

#[test]
fn a_constant_with_which_a_call_must_fail_is_refused_at_load() {
    for (call, problem) in [
        (r#"regex.match("a(", a)"#, "unclosed group"),
        (r#"regex.replace(a, "(?=x)", "")"#, "no look-ahead"),
        (r#"glob.match("[a-zA-Z]", [], a)"#, "a class is one range"),
        (r#"net.cidr_contains("10.0.0.0", a)"#, "expected a network"),
        (r#"time.parse_duration_ns("1 hour")"#, "expected a duration"),
    ] {
        let refusal = here::refusal(call).unwrap_or_default();
        assert!(refusal.contains(problem), "{call}: {refusal}");
    }
}

#[test]
fn what_would_exhaust_a_policy_is_an_error() {
    for text in ["1e10001", "1e-10001", "1e99999999999999999999", &"9".repeat(10_001)] {
        assert!(text.parse::<Number>().is_err(), "{text:.30}");
    }
    for expression in [
        "1e9999 * 1e9999",
        "bits.lsh(1, 1e18)",
        "numbers.range(0, 1e9)",
        r#"net.cidr_expand("::/0")"#,
        r#"time.add_date(0, 9223372036854775807, 0, 0)"#,
        r##"json.match_schema({}, {"$ref": "#"})"##,
    ] {
        assert_eq!(here::evaluate(&batch(expression)).errors, 1, "{expression}");
    }
}

#[test]
fn a_document_is_read_as_it_was_saved_or_its_mistake_has_a_line() {
    type Parse = fn(&str) -> Result<Value, json::Error>;
    let deep = "[".repeat(300);
    for (parse, text, expected) in [
        (json::parse as Parse, "{\r\n\t\"a\": 33.10\r\n}", r#"{"a": 33.10}"#),
        (json::parse, "{\n\"a\": 1,\n}", "line 3: expected a key in double quotes, and found `}`"),
        (json::parse, "[1\n2]", "line 2: expected `,` or `]`, and found `2`"),
        (json::parse, "[01]", "line 1: expected a number, and found `01`"),
        (json::parse, &deep, "line 1: nested more than 256 levels deep"),
        (yaml::parse, "\u{feff}a: &x [1]\r\n2: *x\r\n", r#"{"2": [1], "a": [1]}"#),
        (yaml::parse, "a: 1\nb: .inf", "line 2: expected a finite number, and found `.inf`"),
        (yaml::parse, "a: 1\n\0b: 2", "line 2: expected text, and found a control character"),
    ] {
        assert_eq!(
            parse(text).map_or_else(|error| error.to_string(), |value| value.to_string()),
            expected
        );
    }
}
