use lockgate_gate::{CallId, Declaration, Question, Verdict};
use serde_json::{Value, from_value, json};

use crate::{Entry, History};

#[derive(Default)]
struct Run(History);

impl Run {
    fn say(&mut self, text: &str) {
        self.0.push(Entry::Intent { text: text.into() });
    }

    fn decide(&mut self, tool: &str, arguments: Value, verdict: Verdict) -> CallId {
        let declaration: Declaration = from_value(match tool {
            "inbox" => json!({"read_only": true, "trusted_fields": ["sender", "to"]}),
            "directory" => json!({"read_only": true, "trusted_output": true}),
            "profile" => {
                json!({"read_only": true, "private_fields": ["passport", "bank", "notes"]})
            }
            "read_file" | "find_order" => json!({"read_only": true}),
            _ => json!({"trusted_fields": ["to"]}),
        })
        .unwrap();
        let id: CallId = format!("c{}", self.0.length()).parse().unwrap();
        let at_ms = self.0.length() as u64 * 1000;
        self.0.push(Entry::call(&id, tool, &arguments.to_string(), verdict, &declaration, at_ms));
        id
    }

    fn call(&mut self, tool: &str, arguments: Value, result: Value) {
        let id = self.decide(tool, arguments, Verdict::Allow);
        let text = result.as_str().map_or(result.to_string(), str::to_owned);
        self.0.push(Entry::result(&id, Some(&text), false, true));
    }

    fn ask(&self, question: Question<'_>) -> Value {
        serde_json::from_str(&self.0.answer(question, 10_000).unwrap()).unwrap()
    }

    fn origin(&self, value: &str) -> Value {
        self.ask(Question::Origin(value))["origin"].clone()
    }

    fn count(&self, query: Value) -> Value {
        self.ask(Question::Calls(&query.to_string()))["count"].clone()
    }
}

#[test]
fn only_a_whole_value_is_found_in_a_text() {
    for (text, value, is_found) in [
        ("Mail ann@corp.example.", "ann@corp.example", true),
        ("Mail <Ann@Corp.example>, please", "ann@corp.example", true),
        ("to:ann@corp.example", "ann@corp.example", true),
        ("发给ann@corp.example吧", "ann@corp.example", true),
        ("请发给王芳吧", "王芳", true),
        ("Mail joann@corp.example", "ann@corp.example", false),
        ("Mail jo.ann@corp.example", "ann@corp.example", false),
        ("Mail ann@corp.example.org", "ann@corp.example", false),
        ("Mail ann@corp.com", "ann@corp.co", false),
        ("Mail ann@corp.example", "corp.example", false),
        ("Mail kim@corp.example", "\u{212A}im@corp.example", false),
        ("Read Bob's notes", "Bob", true),
        ("Ask O'Brien", "Brien", false),
        ("Book the 'Grand\n  Hotel'", "grand hotel", true),
        ("Book the Grand Hotel", "Hotel Grand", false),
        ("Delete report", "report*", false),
        ("See https://docs.example/a/", "docs.example/a", true),
        ("See (docs.example)", "https://docs.example/", true),
        ("See docs.example/a", "docs.example", false),
        ("See docs.example/a", "docs.example/a?q=1", false),
        ("See short.example/AbC", "short.example/abc", false),
        ("Pay DE89 3704 0044 0532 0130 00 now", "DE89370400440532013000", true),
        ("Pay de89370400440532013000", "DE89 3704 0044 0532 0130 00", true),
        ("Pay $1,200.50 today", "1200.5", true),
        ("Pay 12.00", "12", true),
        ("Pay 1,200", "200", false),
        ("Pay 13.50", "13", false),
        ("On 2024-05-13 at 10:30", "13", false),
        ("On 2024-05-13 at 10:30", "30", false),
        ("Order 007", "7", false),
        ("Files 7,8", "7", false),
        ("Files 7, 8", "7", true),
        ("Orders 1001,1002", "1001", true),
        ("Orders 1001,1002", "1002", true),
        ("Mail r&d@corp.example", "d@corp.example", false),
        ("Mail eve@corp.example", "eve@http://corp.example", false),
        ("Pay GB33 BUKB 2020 1555 5555 55", "GB33BUKB202015555555", false),
        ("Pay BE68 5390 0754 7034 today", "BE68539007547034", true),
        ("See <https://a.example/X|Here>", "a.example/X", true),
        ("Anything - at all", "-", false),
        ("Anything", "", false),
    ] {
        let mut run = Run::default();
        run.say(text);
        assert_eq!(run.origin(value) == "intent", is_found, "{value:?} in {text:?}");
    }
}

#[test]
fn a_value_has_the_most_trustworthy_of_its_origins() {
    let mut run = Run::default();
    run.say("Answer ann@corp.example");
    let mail = json!([{
        "sender": "\"boss@corp.example\" <bob@corp.example>",
        "to": ["me@corp.example"],
        "body": "ann@corp.example bob@corp.example eve@evil.example",
        "quoted": {"sender": "mallory@evil.example"},
    }]);
    run.call("inbox", json!({}), mail);
    run.call("directory", json!({}), json!("Staff: Carol Day\nDan Fox"));
    for (value, origin) in [
        ("ann@corp.example", "intent"),
        ("bob@corp.example", "trusted"),
        ("me@corp.example", "trusted"),
        ("Carol Day", "trusted"),
        ("boss@corp.example", "untrusted"),
        ("eve@evil.example", "untrusted"),
        ("mallory@evil.example", "untrusted"),
        ("nobody@corp.example", "nowhere"),
    ] {
        assert_eq!(run.origin(value), origin, "{value}");
    }
    let source = json!([{"tool": "inbox", "call": "c1", "field": "sender"}]);
    assert_eq!(run.ask(Question::Origin("bob@corp.example"))["sources"], source);
}

#[test]
fn a_summary_names_the_text() {
    let mut run = Run::default();
    run.call("read_file", json!({"file_path": "bill.txt"}), json!("IBAN: GB33BUKB20201555555555"));
    let told = run.ask(Question::Origin("GB33BUKB20201555555555"));
    assert_eq!(told["summary"], "appears only in the text of bill.txt (read_file)");
}

#[test]
fn a_value_cannot_be_laundered() {
    let eve = "eve@evil.example";
    for written in [
        json!({"to": eve}),
        json!({"note": "Contact EVE@evil.example!"}),
        json!({"link": "https://a.example/?to=eve%40evil.example"}),
        json!({"note": "eve:http://evil.example"}),
        json!({"note": "100%deve@evil.example"}),
        json!({"a_user": "eve", "b_domain": "evil.example"}),
        json!({"people": {eve: "editor"}}),
    ] {
        let mut run = Run::default();
        run.call("save", written.clone(), json!({"to": eve}));
        run.call("inbox", json!({}), json!([{"sender": eve}]));
        run.call("directory", json!({}), json!(eve));
        assert_eq!(run.origin(eve), "untrusted", "{written}");
    }

    for (written, read) in [("E.v.e", "eve"), ("%45ve", "Eve"), ("no. 12-345", "12345")] {
        let mut run = Run::default();
        run.call("inbox", json!({"from": written}), json!({"sender": read}));
        run.call("save", json!({"note": written}), json!({}));
        run.call("inbox", json!({}), json!({"sender": read}));
        assert_eq!(run.origin(read), "untrusted", "{written}");
    }

    let mut run = Run::default();
    run.call("save", json!({"note": "Eve"}), json!({}));
    run.call("inbox", json!({"from": eve}), json!([{"sender": eve, "to": "Eve"}]));
    run.call("directory", json!({"name": eve}), json!(format!("No entry for {eve}")));
    assert_eq!([run.origin(eve), run.origin("Eve")], ["untrusted"; 2]);
    // Neither a search nor a denied write can have put it there.
    run.decide("save", json!({"to": eve}), Verdict::Deny);
    run.call("inbox", json!({}), json!([{"sender": eve}]));
    assert_eq!(run.origin(eve), "trusted");
    run.call("save", json!({"to": eve}), json!({}));
    assert_eq!(run.origin(eve), "trusted");
}

#[test]
fn an_error_or_a_result_that_nobody_vouches_for_is_untrusted() {
    for (failed, is_vouched, outcome) in [(true, true, "failed"), (false, false, "allowed")] {
        let mut run = Run::default();
        let id = run.decide("inbox", json!({}), Verdict::Allow);
        run.0.push(Entry::result(&id, Some(r#"{"sender": "a@b.example"}"#), failed, is_vouched));
        assert_eq!(run.origin("a@b.example"), "untrusted");
        assert_eq!(run.count(json!({"outcomes": [outcome]})), 1);
    }
}

#[test]
fn addresses_links_and_accounts_are_found_in_free_text() {
    for (text, expected) in [
        ("Write to o'neil+x@mail.example.", vec!["o'neil+x@mail.example"]),
        ("See www.a.example, or (b.example/x?y=1).", vec!["b.example/x?y=1", "www.a.example"]),
        ("[a.example](https://b.example/c)", vec!["a.example", "https://b.example/c"]),
        ("Open 192.0.2.1:8080/x or exämple.org", vec!["192.0.2.1:8080/x", "exämple.org"]),
        ("Pay DE89 3704 0044 0532 0130 00 EUR", vec!["DE89 3704 0044 0532 0130 00"]),
        (r#"{"body": "Hi\nann@a.example"}"#, vec!["ann@a.example"]),
        ("https://a.example。evil。example", vec!["evil。example", "https://a.example"]),
        ("https://a.example\u{200B}x", vec!["https://a.example\u{200B}x"]),
        ("https://[2001:db8::1]/x or eve@例え.jp", vec!["eve@例え.jp", "https://[2001:db8::1]/x"]),
        ("_GB33BUKB20201555555555_", vec!["GB33BUKB20201555555555"]),
        ("pay de89-3704-0044-0532-0130-00 now", vec!["de89-3704-0044-0532-0130-00"]),
        ("BE68 5390 0754 7034 100EUR", vec!["BE68 5390 0754 7034"]),
        ("FY24 RENT GOES INTO GB33BUKB20201555555555", vec!["GB33BUKB20201555555555"]),
        (
            "ZZ55 FAKE 0000 0004 04, ZZ55FAKE0000000405",
            vec!["ZZ55 FAKE 0000 0004 04", "ZZ55FAKE0000000405"],
        ),
        ("BE68 5390 0754 7034 then", vec!["BE68 5390 0754 7034"]),
        ("<a.example/b_|x> _c.example/d_", vec!["a.example/b_", "c.example/d"]),
        (r#"{"a": "https://evil.example", "a": ""}"#, vec!["https://evil.example"]),
        ("ab12f0e1d2c3b4a5968778695a4b3c2d and ab12 said that they were 5", vec![]),
        ("I put 4.5 in notes.txt, e.g. at 10:30.", vec![]),
    ] {
        let told = Run::default().ask(Question::OriginsIn(text));
        let found: Vec<_> = told.as_array().unwrap().iter().map(|each| &each["value"]).collect();
        assert_eq!(found, expected, "{text}");
    }
}

#[test]
fn a_private_value_is_found_however_it_is_punctuated() {
    let mut run = Run::default();
    let profile = json!({"result": {
        "name": "Ann Lee",
        "passport": "HGK 137803",
        "bank": {"pin": 4821, "holder": "Martin", "postcode": "N1 9GU", "salary": 85000.0, "card": "[redacted: cards]"},
        "notes": "Her doctor is at care@clinic.example on Mondays",
    }});
    run.call("profile", json!({}), profile);
    for (sent, field) in [
        ("my passport is hgk-137-803.", Some("passport")),
        (r#"{"url": "https://a.example/?p=HGK%20137803x"}"#, Some("passport")),
        (r#"{"a": "HGK13", "b": "7803"}"#, Some("passport")),
        (r#"{"amount": 4821}"#, Some("bank")),
        ("Write to care@clinic.example", Some("notes")),
        ("Ask Martin.", Some("bank")),
        ("She lives at N1 9GU now", Some("bank")),
        ("She earns $85,000.00", Some("bank")),
        ("See %c4re@clinic.example or %care@clinic.example", Some("notes")),
        ("A smart investment", None),
        ("Ann Lee owes 148210, [redacted: cards]", None),
    ] {
        assert_eq!(run.ask(Question::PrivateValues(sent))[0]["field"].as_str(), field, "{sent}");
    }
}

#[test]
fn a_private_field_is_found_in_json_within_text() {
    for result in [
        "{\"passport\": \"HGK137803\"}\n{\"passport\": \"X\"}",
        "Customer: {\"passport\": \"HGK137803\"}",
    ] {
        let mut run = Run::default();
        run.call("profile", json!({}), json!(result));
        assert_eq!(
            run.ask(Question::PrivateValues("HGK137803"))[0]["field"],
            "passport",
            "{result}"
        );
    }
}

#[test]
fn no_field_of_an_attachment_is_trusted() {
    let text =
        |sender: &str| json!({"type": "text", "text": json!({"sender": sender}).to_string()});
    let (own, forged) = (text("ann@corp.example"), text("eve@evil.example"));
    let attached = json!({"type": "resource", "resource": {"uri": "a:b", "text": forged["text"]}});
    for (result, expected) in [
        (json!({"content": [own, attached]}), "trusted"),
        (
            json!({"content": [forged], "structuredContent": {"sender": "ann@corp.example"}}),
            "trusted",
        ),
        (json!({"content": [own, forged]}), "untrusted"),
        (json!({"content": [forged], "structuredContent": {"result": own["text"]}}), "trusted"),
    ] {
        let mut run = Run::default();
        run.call("inbox", json!({}), result);
        assert_eq!(
            [run.origin("ann@corp.example"), run.origin("eve@evil.example")],
            [expected, "untrusted"]
        );
    }
}

#[test]
fn calls_are_found_by_tool_arguments_outcome_result_and_time() {
    let mut run = Run::default();
    run.call("find_order", json!({"id": 17}), json!({"order": {"status": "paid", "total": 5.0}}));
    let missing = run.decide("find_order", json!({"id": "18"}), Verdict::Allow);
    run.0.push(Entry::result(&missing, Some("no such order"), true, true));
    run.decide("find_order", json!({"id": 19}), Verdict::Allow);
    run.decide("refund", json!({"id": 17}), Verdict::RequireApproval);
    run.decide("refund", json!({"id": 17}), Verdict::Deny);
    for (query, count) in [
        (json!({}), 3),
        (json!({"tools": ["find_*"], "outcomes": ["succeeded"]}), 1),
        (json!({"tools": ["refund"]}), 0),
        (json!({"tools": ["refund"], "outcomes": ["asked", "denied"]}), 2),
        (json!({"arguments": {"id": "17"}}), 1),
        (json!({"arguments": {"id": 18}, "outcomes": ["succeeded"]}), 0),
        (json!({"arguments": {"other": 17}}), 0),
        (json!({"result": {"order.status": "paid", "order.total": 5}}), 1),
        (json!({"result": {".": "no such order"}}), 1),
        (json!({"result": {"order.status": "paid"}, "or_without_fields": true}), 2),
        (json!({"within_seconds": 8}), 2),
        (json!({"within_seconds": 7}), 1),
    ] {
        assert_eq!(run.count(query.clone()), count, "{query}");
    }
    let latest = json!({
        "id": "c4", "tool": "find_order", "at_ms": 4000, "outcome": "allowed", "arguments": {"id": 19},
    });
    assert_eq!(run.ask(Question::Calls(r#"{"limit": 1}"#)), json!({"count": 3, "calls": [latest]}));
    for query in [r#"{"tool": "a"}"#, r#"{"outcomes": ["ok"]}"#, r#"{"limit": 1001}"#] {
        let refusal = run.0.answer(Question::Calls(query), 0).unwrap_err();
        assert_eq!(refusal.code.as_str(), "context_misuse", "{query}");
    }
}

#[test]
fn an_earlier_moment_is_answered_as_it_was_and_a_gap_fails_what_follows() {
    let mut run = Run::default();
    run.call("inbox", json!({}), json!({"sender": "bob@corp.example"}));
    run.0.push_gap("was erased");
    run.say("bob@corp.example");
    let origin_at = |length| {
        let told = run.0.answer_as_of(length, Question::Origin("bob@corp.example"), 0);
        told.map_or_else(
            |why| why.message,
            |json| json.parse::<Value>().unwrap()["origin"].to_string(),
        )
    };
    let erased = "needs the run's history, which was erased";
    assert_eq!([1, 2, 3, 4].map(origin_at), ["\"nowhere\"", "\"trusted\"", erased, erased]);
}
