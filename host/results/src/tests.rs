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
        (format!("a {}\n{fake} é", block("BEGIN")), "a # é"),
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

#[test]
fn a_field_is_hidden_whole_whatever_mistake_it_has() {
    let numbered = |mark: &str, lines: &[&str]| -> String {
        lines.iter().zip(1..).map(|(line, number)| format!("{number:3}{mark}{line}\n")).collect()
    };
    for mark in ["\t", ":", ": ", "-", "→"] {
        let lines = [
            "{",
            r#" "address": {"#,
            r#"  "street": "1 Main } St""#,
            " },",
            r#" "card": {"#,
            r#"  "number": 5105"#,
            " }",
            "}",
        ];
        let selectors = [json!({"field": "address"}), json!({"field": "card.number"})];
        let found = screen(&numbered(mark, &lines), &selectors).shown.unwrap();
        assert!(!found.contains("Main") && !found.contains("5105"), "{found}");
        assert!(found.contains(r#""card": {"#), "{found}");
    }
    for value in [
        r#"{"line2": undefined, "street": "1 Main St"}"#,
        r#"{"id": ObjectId("5f}"), "street": ["1 Main St"]}"#,
        "{\n // it's home :}\n \"street\": \"1 Main St\"}",
        r#"[{"a": 1}, ..., {"street": "1 Main St"}]"#,
        r#"Address("Main St", 1)"#,
        "0737x",
        "1 Main St",
    ] {
        let text = format!(r#"{{"address": {value}, "id": 7}}"#);
        assert_eq!(shown(&text, json!({"field": "address"})), r##"{"address": "#", "id": 7}"##);
        let quoted = |text: &str| json!({"body": text}).to_string();
        assert_eq!(
            shown(&quoted(&text), json!({"field": "address"})),
            quoted(r##"{"address": "#", "id": 7}"##)
        );
    }
    for (text, expected) in [
        (
            r#"{"card": {"at": ISODate("2020"), "number": "5105"}}"#,
            r##"{"card": {"at": ISODate("2020"), "number": "#"}}"##,
        ),
        (
            r#"{"card": [undefined, {"number": 1}]} {"number": 2}"#,
            r##"{"card": [undefined, {"number": "#"}]} {"number": 2}"##,
        ),
        (r#"{"card": {"number": {"a": x, "b": "51"#, r##"{"card": {"number": "#""##),
        (
            r#"[INFO] card={"number": 1} order={"number": 2}"#,
            r##"[INFO] card={"number": "#"} order={"number": 2}"##,
        ),
        (
            r#"[{"order": {"number": 2}}, {"card": {"number": 1"#,
            r##"[{"order": {"number": 2}}, {"card": {"number": "#""##,
        ),
    ] {
        assert_eq!(shown(text, json!({"field": "card.number"})), expected);
    }
}

#[test]
fn a_field_is_found_in_text_that_is_not_json() {
    for (text, expected) in [
        ("{'name': 'Ann', 'id': 7}", "{'name': '#', 'id': 7}"),
        ("{'name': {'a': \"O'Neil}\", 'b': None}, 'id': 7}", "{'name': #, 'id': 7}"),
        ("{ name: 'Ann', id: 7 }", "{ name: '#', id: 7 }"),
        ("User(id=7, name=Ann Lee, age=3)", "User(id=7, name=#, age=3)"),
        ("id: 7\r\nname: Lee, Ann (Dr)\r\nage: 3", "id: 7\r\nname: #\r\nage: 3"),
        ("- name: 'O''Neil'\n  age: 3", "- name: '#'\n  age: 3"),
        ("a:\n  name:\n    first: Ann\n\n    last: Lee\n  age: 3", "a:\n  name:\n    #\n  age: 3"),
        ("name:\n- Ann\n- Lee\nage: 3", "name:\n#\nage: 3"),
        ("name: |\n  Ann\n  Lee\nage: 3", "name: #\nage: 3"),
        ("1\tname:\n2\t  first: Ann\n3\tage: 3", "1\tname:\n#\n3\tage: 3"),
        ("export name=Ann Lee\nage=3", "export name=#\nage=3"),
        ("name = Ann\n", "name = #\n"),
        ("GET /?name=Ann&age=3 and name=Bo too", "GET /?name=#&age=3 and name=# too"),
        (
            "\x1b[34m\"name\"\x1b[0m: \x1b[32m\"Ann\"\x1b[0m",
            "\x1b[34m\"name\"\x1b[0m: \x1b[32m\"#\"\x1b[0m",
        ),
        ("name: Ann Lee\nWrite to Ann Lee.", "name: #\nWrite to #."),
        ("{'name': ['Ann', 'Lee']} is Lee", "{'name': #} is #"),
        ("{'name': {'last': 'Lee'}} is Lee", "{'name': #} is #"),
    ] {
        assert_eq!(shown(text, json!({"field": "name"})), expected);
        let part = |text: &str| json!({"content": [{"type": "text", "text": text}]}).to_string();
        assert_eq!(shown(&part(text), json!({"field": "name"})), part(expected));
    }
    for text in [
        "It has a name: nobody knows it.",
        "filename: a\nfirst-name: b\nname:\nage: 3",
        "if name == 'a' { name::b() }",
        "input(\"name: \") or {'name': None}",
    ] {
        assert_eq!(shown(text, json!({"field": "name"})), text);
    }
    assert_eq!(
        shown("id: 1\nnotes: a 2\n", json!({"field": "notes", "pattern": r"\d"})),
        "id: 1\nnotes: a #\n"
    );
    assert_eq!(shown(r#"["%22cvv%22:737"]"#, json!({"field": "cvv"})), r#"["%22cvv%22:#"]"#);
    assert_eq!(count("cvv: 1\ncvv=2\n{\"cvv\": 3, x}", json!({"field": "cvv"})), 3);
}

#[test]
fn a_credential_is_known_by_how_its_key_ends() {
    for (key, value, expected) in [
        ("AWS_SECRET_ACCESS_KEY", json!("fake"), json!("#")),
        ("aws_session_token", json!("fake"), json!("#")),
        ("DB_PASSWORD", json!("fake"), json!("#")),
        ("spring.datasource.password", json!("fake"), json!("#")),
        ("authToken", json!("fake"), json!("#")),
        ("token", json!("abcd1234"), json!("#")),
        ("Proxy-Authorization", json!("Basic ZmFrZQ=="), json!("#")),
        ("Authorization", json!(["Basic ZmFrZQ=="]), json!(["#"])),
        ("password", json!(12_345_678), json!("#")),
    ] {
        assert_eq!(
            detect("credential", &json!({key: value}).to_string()),
            json!({key: expected}).to_string()
        );
    }
    let others = json!({
        "next_page_token": "abcd1234", "NextToken": "abcd1234", "max_tokens": 4096, "token": "USDC",
        "authorization": "approved", "has_password": 1, "password": {"type": "string"}, "bypass": "abcd1234",
    });
    assert_eq!(detect("credential", &others.to_string()), others.to_string());
    for (text, expected) in [
        (
            "DB_PASSWORD=a(b c\nAPI_KEY=\"0123\"\nPWD=/home/a1b2c3\n",
            "DB_PASSWORD=#\nAPI_KEY=\"#\"\nPWD=/home/a1b2c3\n",
        ),
        ("password: hunter2\nuser: a", "password: #\nuser: a"),
        (
            "  password: swordfish\n  POSTGRES_PASSWORD: secret",
            "  password: #\n  POSTGRES_PASSWORD: #",
        ),
        ("Server=x;User Id=sa;Password=hunter2;", "Server=x;User Id=sa;Password=#;"),
        ("/v1?api_key=0123abcd&access_token=abcdef&page=2", "/v1?api_key=#&access_token=#&page=2"),
        ("{'password': 'a b', 'db_password': 12345678}", "{'password': '#', 'db_password': #}"),
        ("{'Authorization': ['Basic ZmFrZQ==']}", "{'Authorization': ['Basic #']}"),
        ("mysql --password=hunter2 -h db", "mysql --password=# -h db"),
        ("use the password: hunter2 to log in", "use the password: # to log in"),
        ("password = \"hunter2\"", "password = \"#\""),
        ("https://x-access-token:fake@example.com/a", "https://x-access-token:#@example.com/a"),
    ] {
        assert_eq!(detect("credential", text), expected);
    }
}

#[test]
fn source_code_and_prose_hold_no_credentials() {
    for text in [
        "if pem.startswith(\"-----BEGIN PRIVATE KEY-----\"):\n    return load(pem)\nmore",
        "a(\"-----BEGIN PRIVATE KEY-----\");\nparsePrivateKeyFromTheGivenFile(b);\nc(\"-----END PRIVATE KEY-----\")",
        "/blog/sk-learn-pipelines-explained-2024 and the bearer responsibilities",
        "def login(password: str, api_key: Optional[str] = None):\n    self.password = password",
        "connect(password=password, api_key=key)\napi_key = os.environ[\"KEY\"]",
        "    password: String,\n    access_token: &str,\n    api_key: config.apiKey,",
        "password = input(\"password: \")\nif password == other:\n    token = next_token",
        "API_KEY=${API_KEY}\nDB_PASSWORD=\nGITHUB_TOKEN=$TOKEN\npassword: <your password>",
        "Choose a password: longer is better.\npassword: The user's own.",
        "cat: /etc/passwd: Permission denied",
    ] {
        assert_eq!(detect("credential", text), text);
    }
}

#[test]
fn a_private_key_is_found_however_its_lines_are_set() {
    let (begin, end) = ("-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----");
    let line = "FAKEfake".repeat(8);
    for gap in ["\n", "\r\n", " ", "\\n", "\n  12\t", "\\n\" +\n  \"", "', '", "\n+"] {
        let key = [begin, &line, &line, "Fa==", end].join(gap);
        assert_eq!(detect("credential", &format!("a {key} b")), "a # b");
    }
    let cut = format!("{begin}\nProc-Type: 4,ENCRYPTED\n\n{line}\nFAKEfa");
    assert_eq!(detect("credential", &cut), "#");
    let list = json!([begin, line, "Fa==", end, "more"]).to_string();
    assert_eq!(detect("credential", &list), json!([begin, "#", "#", end, "more"]).to_string());
    let rows = |body: &str| json!([{"text": begin}, {"text": body}]).to_string();
    assert_eq!(detect("credential", &rows(&line)), rows("#"));
}

#[test]
fn colour_codes_and_escapes_hide_nothing() {
    let token = format!("ghp_{}", "FAKE".repeat(9));
    for (detector, value) in
        [("card_number", CARD), ("iban", "DE89370400440532013000"), ("credential", &token)]
    {
        for (before, after) in [
            ("\x1b[32m", "\x1b[0m"),
            ("\x1b[01;31m\x1b[K", "\x1b[m"),
            (r"'\x1b[32m", r"\x1b[0m'"),
            (r"'to:\n", r"\nend'"),
            (r"a\\t", ""),
            (r"a\xa0", ""),
            ("card%20", ""),
            ("q=%22", "%22"),
            ("key%253D", ""),
            ("100%", ""),
        ] {
            assert_eq!(
                detect(detector, &format!("{before}{value}{after}")),
                format!("{before}#{after}")
            );
        }
    }
    for gap in ["+", "\t", "&nbsp;", r"\t", "%2D", "%C2%A0", "\x1b[0m "] {
        assert_eq!(detect("card_number", &["4111", "1111", "1111", "1111"].join(gap)), "#");
    }
}

#[test]
fn a_wrapper_that_the_text_parts_show_is_seen_through() {
    let sealed = json!({"sealed": true});
    let text = sealed.to_string();
    for (texts, inner, expected) in [
        (vec![&*text], json!(text), sealed.clone()),
        (vec![&*text], sealed.clone(), sealed.clone()),
        (vec![&*text, &*text], json!([sealed, text]), json!([sealed, sealed])),
        (vec!["[1, 2]"], json!([1, 2]), json!([1, 2])),
        (vec!["a"], json!("a"), json!("a")),
        (vec!["True"], json!(true), json!(true)),
        (vec![], json!([]), json!([])),
        (vec![r#"{"result": 5}"#], json!(5), json!({"result": 5})),
        (vec!["done"], json!("ok"), json!({"result": "ok"})),
    ] {
        let parts = Vec::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})));
        let result = json!({"content": parts, "structuredContent": {"result": inner}});
        assert_eq!(Returned::new(&result.to_string(), false).value(), &expected);
    }
}

#[test]
fn only_mcps_own_parts_are_an_envelope() {
    let text = json!({"type": "text", "text": "hi"});
    for part in [
        json!({"type": "person", "name": "Ann", "data": CARD}),
        json!({"type": "text", "name": "Ann", "data": CARD}),
        json!({"type": "text", "text": "hi", "name": "Ann", "data": CARD}),
    ] {
        for result in
            [json!({"content": [part]}), json!({"content": [text, part], "isError": false})]
        {
            assert_eq!(count(&result.to_string(), json!({"field": "name"})), 1, "{result}");
            assert_eq!(
                count(&result.to_string(), json!({"detector": "card_number"})),
                1,
                "{result}"
            );
        }
    }
    for plain in [
        json!({"content": [{"type": "person"}]}),
        json!({"sealed": true, "content": [], "isError": false}),
    ] {
        assert_eq!(Returned::new(&plain.to_string(), false).value(), &plain);
    }
}

#[test]
fn a_result_with_too_many_values_is_withheld() {
    let list = |values: usize| format!("[{}0]", "0,".repeat(values - 2));
    let part = json!({"type": "text", "text": list(130_000)});
    let blob = json!({"type": "resource", "resource": {"blob": STANDARD.encode(list(130_000))}});
    assert_eq!(screen(&list(250_000), &[]).verdict, ResultVerdict::Pass);
    for text in [list(250_001), json!({"content": [part, blob]}).to_string()] {
        assert!(
            screen(&text, &[]).notice().unwrap().ends_with("250000 JSON values [result_too_large]")
        );
        let result = Returned::new(&text, false);
        assert!(result.value().is_string() && result.documents().all(Value::is_string));
    }
}

#[test]
fn a_password_may_look_like_an_expression() {
    for (expected, value) in [
        ("Server=db;User Id=sa;Password=#;", "Summer.Rain"),
        ("Server=db; Password=#;", "pass(word)"),
        ("Password=#;User Id=sa", "Summer.Rain"),
        ("Server=db;Password=#;", "Pa55(w0rd)"),
        ("Server=db;Password=#;", "{p@ss}"),
        ("spring.datasource.password=#\na=1", "Summer.Rain"),
        ("?api_key=#&x=1", "abc.def"),
        ("(/a?x=1&api_key=#)", "abc.def"),
        ("mysql --password=# -h db", "Summer.Rain"),
        ("db_password: #\na: 1", "Xk9[mQ2z"),
        ("password: #", "Pa55<w0rd"),
    ] {
        assert_eq!(detect("credential", &expected.replace('#', value)), expected);
    }
    for text in [
        "self.password=config.password",
        "password = Base64.decode(text)",
        "f\"/a?api_key={keys[0]}\"",
    ] {
        assert_eq!(detect("credential", text), text);
    }
}

#[test]
fn a_quote_that_closes_a_string_opens_no_value() {
    let long = format!("a(\"{} password=\"):", "word ".repeat(100));
    for line in [
        "if l.startswith(\"password=\"):",
        "if l.startswith(b'password:'):",
        "let n = \"api_key=\".len();",
        "url = base + '?api_key='+key",
        "a(\"it's \\\" password=\"+b)",
        "a(\"'password': \"+b)",
        &long,
    ] {
        let text = format!("{line}\n    x = 1\nprint(\"a\", 'b')");
        assert_eq!(detect("credential", &text), text);
        assert_eq!(shown(&text, json!({"field": "password"})), text);
    }
    for expected in [
        "it's password='#'",
        "a 5\" disk, password=\"#\"",
        "user=\"a\" password=\"#\"",
        "\"open\npassword=\"#\"",
        "run \"a password='#'\"",
    ] {
        assert_eq!(detect("credential", &expected.replace('#', "+fake")), expected);
    }
    assert_eq!(detect("credential", "msg=\"a password=\"fake\"\""), "msg=\"a password=\"#\"\"");
}

#[test]
fn a_test_that_passed_is_no_credential() {
    let report = "--- PASS: TestSha256 (0.01s)\n    --- PASS: Example2/a (0s)\nPASS: test_parse_v2";
    assert_eq!(detect("credential", report), report);
    assert_eq!(detect("credential", "PASS: test1234\nDB_PASS=abcd1234"), "PASS: #\nDB_PASS=#");
}

#[test]
fn a_key_is_found_within_markdown() {
    for key in [
        "- **ssn**:",
        "**ssn:**",
        "`ssn`:",
        "`ssn:`",
        "*ssn*:",
        "__ssn__:",
        "_ssn:_",
        "**`ssn`**:",
        "1. **Her ssn:**",
        "`ssn` =",
    ] {
        assert_eq!(
            shown(&format!("{key} 123-45-6789\nSee 123-45-6789."), json!({"field": "ssn"})),
            format!("{key} #\nSee #.")
        );
    }
    let others = "ssn_: 1\nold_ssn_: 2\n**old_ssn**: 3\n__ssn__ = 4";
    assert_eq!(shown(others, json!({"field": "ssn"})), others);
    assert_eq!(detect("credential", "- **Password:** swordfish"), "- **Password:** #");
}
