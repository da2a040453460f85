use super::answers;

#[test]
fn a_doubtful_value_satisfies_a_denial_and_never_an_allow() {
    let (always, maybe, never) = ((true, true), (false, true), (false, false));
    for (test, value, expected) in [
        ("5", "5", always),
        ("5", "6", never),
        ("5", r#""5""#, maybe),
        ("'5'", r#""5""#, always),
        ("[a, b]", r#""b""#, always),
        ("[a, b]", r#"["b"]"#, maybe),
        ("true", "false", never),
        ("{at_most: 50}", "50", always),
        ("{at_most: 50}", "50.5", never),
        ("{at_most: 50}", r#""7""#, maybe),
        ("{at_most: 50}", "null", never),
        ("{above: 1, below: 3}", "2", always),
        ("{above: 1, below: 3}", "3", never),
        ("{at_least: 9007199254740993}", "9007199254740992", never),
        ("{at_most: 19.99}", "19.990", always),
        ("{at_most: 19.99}", "19.990000000000000000001", never),
        ("{below: 0.30000000000000001}", "0.3", always),
        ("{above: 1e400}", "2e400", always),
        ("{above: 0}", "1e-400", always),
        ("{at_least: 0}", "-0.0", always),
        ("19.90", "19.9", always),
        ("0.1", "0.10000000000000000001", never),
        ("5", r#""5.00""#, maybe),
        ("{above: 1_000}", "1000.01", always),
        ("{above: 1_000}", "1000", never),
        ("{at_least: +5, at_most: 5.}", "5", always),
        ("{above: .5}", "0.5", never),
        ("+15550100", r#""+15550100""#, always),
        ("01234", r#""01234""#, always),
        ("1_000", "1000", maybe),
        ("$500", "500", maybe),
        ("'65+'", r#""65+""#, always),
        ("'65+'", "70", maybe),
        ("over 500", "9000", maybe),
        ("{equals: '>=3.8'}", r#"">=3.8""#, always),
        ("{matches: '^a+$'}", r#""aa""#, always),
        ("{matches: '^a+$'}", r#""aa\nb""#, never),
        ("{starts_with: a, ends_with: c, contains: b}", r#""abc""#, always),
        ("{exists: false}", "null", always),
        ("{any: {above: 2}}", "[1, 3]", always),
        ("{any: {above: 2}}", "[]", never),
        ("{all: {above: 2}}", "[1, 3]", never),
        ("{all: {above: 2}}", "3", maybe),
        ("{all: {fields: {a.0: x}}}", r#"[{"a": ["x"]}]"#, always),
        ("{fields: {a.b: x}}", r#"{"a": [{"b": "x"}]}"#, maybe),
        ("{not: {above: 2}}", "1", always),
        ("{not: {above: 2}}", r#""1""#, maybe),
    ] {
        let with = |verdict, default| {
            let rule = format!("{{name: hit, verdict: {verdict}, arguments: {{x: {test}}}}}");
            answers(
                &format!("default: {default}\nrules: [{rule}]"),
                &format!(r#"{{"x": {value}}}"#),
            )
        };
        let found = (with("allow", "deny") == "allow", with("deny", "allow") == "hit");
        assert_eq!(found, expected, "{test} on {value}");
    }
}

#[test]
fn an_attribute_is_compared_as_text() {
    for (test, expected) in [("3", "allow"), ("'3'", "allow"), ("[2, 4]", "no_rule")] {
        let rules = format!("rules: [{{name: a, verdict: allow, attributes: {{level: {test}}}}}]");
        assert_eq!(answers(&rules, "{}"), expected, "{test}");
    }
}

#[test]
fn an_object_cannot_pose_as_a_number() {
    let mut gate = super::gate("rules: [{name: a, verdict: allow, arguments: {x: {at_most: 5}}}]");
    for key in ["$serde_json::private::Number", "$serde_json::private::RawValue"] {
        assert_eq!(gate.call("t", &serde_json::json!({"x": {key: "1"}})).code(), Some("no_rule"));
        assert_eq!(
            gate.call("t", &serde_json::json!({"x": 1, "y": format!("{{\"{key}")})).code(),
            None
        );
    }
}
