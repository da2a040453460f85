use base64::{Engine, engine::general_purpose::STANDARD};
use lockgate_gate::{Answer, Digest};
use serde_json::{Value, json};

use super::*;

const CARD: &str = "4111111111111111";

fn answer(verdict: Value, selectors: &[Value]) -> Answer {
    let redaction = |selector: &Value| json!({"selector": selector.to_string(), "code": "x"});
    let answer = json!({
        "bundle": "b", "policy": "p", "module": Digest::of(""), "verdict": verdict, "fuel": 0,
        "redactions": selectors.iter().map(redaction).collect::<Vec<_>>(),
    });
    serde_json::from_str(&answer.to_string()).unwrap()
}

fn screen(text: &str, selectors: &[Value]) -> Screened {
    Screened::of(&Returned::new(text, false), &[answer(json!("allow"), selectors)])
}

/// What is shown, with `#` for each marker.
fn shown(text: &str, selector: Value) -> String {
    let screened = screen(text, &[selector]);
    let shown = screened.shown.unwrap();
    let is_changed = shown != text;
    assert_eq!(screened.verdict == ResultVerdict::Redact, is_changed, "{text}");
    assert_eq!(screened.codes.len(), usize::from(is_changed), "{text}");
    shown.replace("[redacted: x]", "#")
}

fn detect(detector: &str, text: &str) -> String {
    shown(text, json!({"detector": detector}))
}

fn count(text: &str, selector: Value) -> u32 {
    Returned::new(text, false).count(&Selector::parse(&selector.to_string()).unwrap())
}

#[test]
fn card_numbers_are_found_however_they_are_grouped() {
    for (text, expected) in [
        ("4111111111111111", "#"),
        ("paid with 4111 1111 1111 1111.", "paid with #."),
        ("4111-1111-1111-1111, 4111.1111.1111.1111", "#, #"),
        ("4111\u{a0}1111\u{202f}1111\u{2013}1111", "#"),
        ("4111 - 1111 - 1111 - 1111 or 4111  1111  1111  1111", "# or #"),
        ("?pan=4111%201111%201111%201111&", "?pan=#&"),
        ("4111 1111 1111 1111 12/27 999", "# 12/27 999"),
        ("2027 4111 1111 1111 1111", "2027 #"),
        ("12 4111111111111111 1227", "12 # 1227"),
        ("1.4111-1111-1111-1111", "1.#"),
        ("カード4111111111111111です", "カード#です"),
        ("pan4111111111111111=", "pan#="),
        ("3782 822463 10005 and 378282246310005", "# and #"),
        ("5555555555554444 2223003122003222 6011111111111117", "# # #"),
        ("3530111333300000/30569309025904/6200000000000005/4222222222222", "#/#/#/#"),
        ("ticket [4111 1111 1111 1111]", "ticket [#]"),
    ] {
        assert_eq!(detect("card_number", text), expected);
    }
}

#[test]
fn other_numbers_are_not_cards() {
    for text in [
        "4111 1111 1111 1112",
        "411111111111",
        "41111111111111110000",
        "0.4111111111111111",
        "41111111-1111-1111-1111-111111111111",
        "411 111 111 111 1111",
        "DE95 4111 1111 1111 1111 00",
    ] {
        assert_eq!(detect("card_number", text), text);
    }
    // One in ten of these passes the checksum.
    for start in [1_767_225_600_000_u64, 1_767_225_600_000_000, 20_260_101_120_000] {
        let numbers: String = (start..start + 100).map(|number| format!("{number} ")).collect();
        assert_eq!(detect("card_number", &numbers), numbers);
    }
}

#[test]
fn an_iban_has_its_countrys_length_and_its_check_digits() {
    for (text, expected) in [
        ("DE89370400440532013000", "#"),
        ("to DE89 3704 0044 0532 0130 00 100 EUR", "to # 100 EUR"),
        ("gb29-nwbk-6016-1331-9268-19, NO9386011117947.", "#, #."),
        ("é IBANFR1420041010050500013M02606 é", "é IBAN# é"),
        ("BE68\u{a0}5390\u{a0}0754\u{a0}7034 BIC", "# BIC"),
        ("DE88370400440532013000", "DE88370400440532013000"),
        ("DE893704004405320130001", "DE893704004405320130001"),
        ("XDE89370400440532013000 DE89 3704", "XDE89370400440532013000 DE89 3704"),
    ] {
        assert_eq!(detect("iban", text), expected);
    }
}

#[test]
fn credentials_are_found_by_their_shape_or_their_key() {
    let fake = "FAKE".repeat(10);
    for prefix in ["ghp_", "github_pat_", "glpat-", "sk-", "sk_live_", "xoxb-", "npm_", "AIza"] {
        assert_eq!(detect("credential", &format!("é key={prefix}{fake};")), "é key=#;");
    }
    let block = |edge: &str| format!("-----{edge} RSA PRIVATE KEY-----");
    for (text, expected) in [
        (format!("id AKIA{}.", &fake[..16]), "id #."),
        (format!("aws_secret_access_key = {fake}\n"), "aws_secret_access_key = #\n"),
        (format!("a\n{}\n{fake}\n{}\nb", block("BEGIN"), block("END")), "a\n#\nb"),
        (format!("a {}\n{fake} é", block("BEGIN")), "a #"),
        (format!("t=eyJ{fake}.eyJ{fake}.{fake}"), "t=#"),
        ("Authorization: Basic ZmFrZQ==\n".into(), "Authorization: Basic #\n"),
        (format!("-H 'bearer {fake}'"), "-H 'bearer #'"),
        ("postgres://app:fäke@pw@db.example/x".into(), "postgres://app:#@db.example/x"),
        (
            r#"{"API-Key":"fake","password":"","passwords":2}"#.into(),
            r##"{"API-Key":"#","password":"","passwords":2}"##,
        ),
    ] {
        assert_eq!(detect("credential", &text), expected);
    }
    for text in [
        "the bearer of this letter",
        "https://example.com:8443/a@b",
        "task-based-scheduling-for-everyone",
        "-----BEGIN PUBLIC KEY-----",
    ] {
        assert_eq!(detect("credential", text), text);
    }
}

#[test]
fn json_keeps_all_that_is_not_found() {
    for (text, expected) in [
        (
            r#"{ "z": 1.50, "a": 4111111111111111, "n": 1e400 }"#,
            r##"{ "z": 1.50, "a": "#", "n": 1e400 }"##,
        ),
        (r#"{"a":"4111111111111111","a":"ok"}"#, r##"{"a":"#","a":"ok"}"##),
        (r#"{"4111111111111111":1,"5555555555554444":2}"#, r##"{"#":1,"# (2)":2}"##),
        (r#"["\u00e9\n\u0034111 1111\u00a01111 1111\t\/"]"#, r#"["\u00e9\n#\t\/"]"#),
        (r#"["\ud83d\ude00\ud800 \q 4111111111111111"]"#, r#"["\ud83d\ude00\ud800 \q #"]"#),
        (r#"{"body":"{\"pan\": 4111111111111111}"}"#, r##"{"body":"{\"pan\": \"#\"}"}"##),
        (r#""[\"[\\\"x\\\",4111111111111111]\"]""#, r##""[\"[\\\"x\\\",\\\"#\\\"]\"]""##),
        ("{\"a\":4111111111111111}\n{\"a\":NaN}\n", "{\"a\":\"#\"}\n{\"a\":NaN}\n"),
        (r#"got {"a":"\u0034111111111111111"} back"#, r##"got {"a":"#"} back"##),
    ] {
        assert_eq!(detect("card_number", text), expected);
    }
}

#[test]
fn a_field_is_found_at_any_depth_and_in_broken_json() {
    for (field, text, expected) in [
        (
            "cvv",
            r#"[{"a":[[{"cvv":12}]],"cvv":null,"cvv2":1}]"#,
            r##"[{"a":[[{"cvv":"#"}]],"cvv":null,"cvv2":1}]"##,
        ),
        ("cvv", r#"{"cvv":1,"\u0063vv":{"a":[true]}}"#, r##"{"cvv":"#","\u0063vv":"#"}"##),
        (
            "a.b",
            r#"{"x":{"a":[{"b":1}]},"b":2,"a.b":3}"#,
            r##"{"x":{"a":[{"b":"#"}]},"b":2,"a.b":"#"}"##,
        ),
        ("a.*.c", r#"{"a":{"b":{"c":1},"c":2}}"#, r##"{"a":{"b":{"c":"#"},"c":2}}"##),
        ("a.b", r#"{"a":"{\"b\":1}"}"#, r##"{"a":"{\"b\":\"#\"}"}"##),
        ("cvv", "Found:\n```json\n{\"cvv\": 1}\n```", "Found:\n```json\n{\"cvv\": \"#\"}\n```"),
        ("cvv", r#"[{"cvv":1},{"cvv":"12"#, r##"[{"cvv":"#"},{"cvv":"#""##),
        (
            "cvv",
            r#"a 5" disk, {oops, "cvv": 1, "b": 2}"#,
            r##"a 5" disk, {oops, "cvv": "#", "b": 2}"##,
        ),
        ("cvv", r#"body="{\"cvv\":1}" ok"#, r##"body="{\"cvv\":\"#\"}" ok"##),
    ] {
        assert_eq!(shown(text, json!({"field": field})), expected);
    }
    let within = json!({"field": "notes", "pattern": r"\d+"});
    assert_eq!(
        shown(r#"{"id":7,"notes":["a 1",{"b":2}]}"#, within),
        r##"{"id":7,"notes":["a #",{"b":"#"}]}"##
    );
}

#[test]
fn a_fields_value_is_replaced_where_it_is_repeated() {
    let long = "word ".repeat(100) + "é";
    for (value, other, expected) in [
        (
            json!("078-05-1120"),
            json!("SSN078-05-1120, 1078-05-11209"),
            json!("SSN#, 1078-05-11209"),
        ),
        (json!(123_456_789), json!([123_456_789, 1_234_567_890]), json!(["#", 1_234_567_890])),
        (
            json!({"a": ["secret", "secret agent"]}),
            json!("secretary, secret agents"),
            json!("secretary, # agents"),
        ),
        (
            json!("123"),
            json!(["code 123, not 1234 or 123.5", 123, "123"]),
            json!(["code #, not 1234 or 123.5", 123, "123"]),
        ),
        (json!("12"), json!("aged 12"), json!("aged 12")),
        (json!(long), json!(format!("<{long}>")), json!("<#>")),
    ] {
        let text = json!({"hidden": value, "other": other}).to_string();
        let found: Value = shown(&text, json!({"field": "hidden"})).parse().unwrap();
        assert_eq!(found, json!({"hidden": "#", "other": expected}));
    }
}

#[test]
fn every_part_of_an_mcp_result_is_searched() {
    let result = |card: &str, uri: &str| {
        json!({
            "content": [
                {"type": "text", "text": format!("Card {card}"), "_meta": {"a": card}},
                {"type": "resource", "resource": {"uri": uri, "text": json!({"a": card}).to_string()}},
                {"type": "resource", "resource": {"uri": "a:b", "blob": STANDARD.encode(format!("é {card}"))}},
                {"type": "resource_link", "uri": uri, "name": card, "description": card},
            ],
            "structuredContent": {"a": [card]},
            "_meta": {card: 1},
            "isError": true,
        })
    };
    let text = result(CARD, &format!("cards://{CARD}")).to_string();
    let selector = json!({"detector": "card_number"});
    assert_eq!(count(&text, selector.clone()), 10);
    let found: Value = screen(&text, &[selector]).shown.unwrap().parse().unwrap();
    assert_eq!(found, result("[redacted: x]", "about:redacted"));
    assert!(Returned::new(&text, false).failed());
}

#[test]
fn an_mcp_result_stays_well_formed() {
    let link = json!({"type": "resource_link", "uri": "a:b", "name": "n", "size": 5, "annotations": {"priority": 1}});
    let text =
        json!({"content": [{"type": "text", "text": "hello"}, link], "isError": false}).to_string();
    let link = json!({"type": "resource_link", "uri": "about:redacted", "name": "#", "size": 0, "annotations": {}});
    assert_eq!(
        shown(&text, json!({"pattern": ".+"})).parse::<Value>().unwrap(),
        json!({"content": [{"type": "text", "text": "#"}, link], "isError": false})
    );
    for field in ["content", "type", "text", "name", "isError"] {
        assert_eq!(shown(&text, json!({"field": field})), text);
    }
    let message = r#"{"id":1,"content":[{"type":"text","text":"hi"}]}"#;
    assert_eq!(shown(message, json!({"field": "content"})), r##"{"id":1,"content":"#"}"##);
}

#[test]
fn a_binary_part_is_replaced_if_all_of_the_result_is_to_be_searched() {
    let blob = |bytes: &[u8]| json!({"type": "resource", "resource": {"uri": "a:b", "blob": STANDARD.encode(bytes)}});
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA"});
    let note = json!({"type": "text", "text": "# (binary content that cannot be searched)"});
    for part in [image, blob(b"\xff\xfe"), blob(b"4\x001\x00"), blob(b"%PDF-1.7")] {
        let text = json!({"content": [part]}).to_string();
        assert_eq!(detect("iban", &text).parse::<Value>().unwrap(), json!({"content": [note]}));
        assert_eq!(shown(&text, json!({"field": "a", "detector": "iban"})), text);
        assert_eq!(count(&text, json!({"pattern": "A+"})), 0);
    }
    let text = json!({"content": [blob(b"plain")]}).to_string();
    assert_eq!(detect("iban", &text), text);
}

#[test]
fn a_policy_reads_the_value_that_the_result_holds() {
    let part = |text: &str| json!({"type": "text", "text": text});
    let image = json!({"type": "image", "data": "AAAA"});
    for (text, value, documents) in [
        ("5".into(), json!("5"), json!(["5"])),
        ("{} x".into(), json!("{} x"), json!(["{} x"])),
        (
            "\u{feff} [1.0, {\"a\":1,\"a\":2}]\n".into(),
            json!([1, {"a": 2}]),
            json!([[1, {"a": 2}]]),
        ),
        (json!({"content": [part("[1]")]}).to_string(), json!([1]), json!([[1]])),
        (
            json!({"content": [part("a"), image]}).to_string(),
            json!(["a", {"type": "image"}]),
            json!(["a"]),
        ),
        (
            json!({"content": [part("a")], "structuredContent": {"b": 1}}).to_string(),
            json!({"b": 1}),
            json!([{"b": 1}, "a"]),
        ),
        (json!({"content": []}).to_string(), json!([]), json!([])),
    ] {
        let result = Returned::new(&text, false);
        assert_eq!(
            (result.value(), json!(Vec::from_iter(result.documents()))),
            (&value, documents)
        );
    }
}

#[test]
fn the_strictest_answer_wins_and_redactions_add_up() {
    let result = Returned::new("one two three", false);
    let redacts = |pattern: &str| answer(json!("allow"), &[json!({"pattern": pattern})]);
    let both = Screened::of(&result, &[redacts("one tw"), redacts("two"), redacts("z*")]);
    assert_eq!(both.shown.unwrap(), "[redacted: x] three");
    let reason = json!({"code": "no", "message": "two"});
    let ask = json!({"reason": reason, "reviewer": {"type": "auto"}, "fallback": "allow"});
    for (verdict, message) in [
        (json!({"deny": reason}), "two"),
        (json!({"require_approval": ask}), "two"),
        (json!({"failed": reason}), "the policy `p` failed"),
    ] {
        let screened = Screened::of(&result, &[redacts("one"), answer(verdict, &[])]);
        assert_eq!((screened.verdict, &screened.shown), (ResultVerdict::Withhold, &None));
        assert!(screened.notice().unwrap().ends_with(&format!(": {message} [no]")));
    }
    assert_eq!(screen("a", &[json!({"detector": "typo"})]).verdict, ResultVerdict::Withhold);
}

#[test]
fn a_result_past_a_limit_is_withheld_if_it_must_be_seen() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let quoted = |depth| {
        let quote = |text: String, _| {
            format!("\"{}\"", text.replace('\\', "\\u005c").replace('"', "\\u0022"))
        };
        (0..depth).fold("\"a\"".into(), quote)
    };
    for (text, code) in [
        (nested(128), None),
        (nested(129), Some("result_too_deep")),
        (quoted(16), None),
        (quoted(17), Some("result_too_deep")),
        ("a".repeat(5000), None),
        ("a".repeat(5001), Some("result_too_large")),
    ] {
        let result = Returned::within(text.clone(), false, 5000);
        let reason = Screened::or_unread(&result, &[], true).reason;
        assert_eq!(reason.as_ref().map(|reason| reason.code.as_str()), code);
        assert_eq!(Screened::or_unread(&result, &[], false), Screened::passed(&text));
    }
}

#[test]
fn a_mistaken_selector_is_refused_with_its_cause() {
    for (selector, cause) in [
        (json!({}), "needs a `field`"),
        (json!({"feild": "a"}), "unknown field `feild`"),
        (json!({"detector": "card"}), "expected one of `card_number`, `iban`, `credential`"),
        (json!({"pattern": "a", "detector": "iban"}), "not both"),
        (json!({"field": "$.a"}), "not a path"),
        (json!({"field": "."}), "withhold it"),
        (json!({"pattern": ""}), "finds nothing"),
        (json!({"pattern": "(?=a)"}), "look-around"),
        (json!({"pattern": "(a{1000}){1000}"}), "size limit"),
        (json!({"pattern": "a".repeat(9000)}), "8192 bytes"),
    ] {
        let error = Selector::parse(&selector.to_string()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// Every text of up to four of these pieces, around a card, leaks no card and breaks no valid JSON.
#[test]
fn no_punctuation_hides_a_card_or_breaks_json() {
    let pieces = ["{", "}", "[", "]", "\"", "\\", "\\\"", ":", ",", "é", "\"a\":", "\\u00", " "];
    let selectors =
        [json!({"detector": "card_number"}), json!({"field": "a"}), json!({"pattern": "é"})];
    let answers = [answer(json!("allow"), &selectors)];
    for number in 0..pieces.len().pow(4) {
        let piece = |place: u32| pieces[number / pieces.len().pow(place) % pieces.len()];
        let text = format!("{}{} {CARD} {}{}", piece(0), piece(1), piece(2), piece(3));
        let shown = Screened::of(&Returned::new(&text, false), &answers).shown.unwrap();
        assert!(!shown.contains("1111"), "{text} gave {shown}");
        let is_container = |text: &str| text.parse::<Value>().is_ok_and(|value| !value.is_number());
        assert!(!is_container(&text) || is_container(&shown), "{text} gave {shown}");
    }
}
