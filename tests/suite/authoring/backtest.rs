//! `bundle backtest`, on a server's evidence and on a file of calls.

use lockgate_api::Standing;
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, BundleDir, Output, Server, TestDatabase, assert_mentions, lockgate, refund,
};

fn groups(report: &Value) -> Vec<String> {
    let summary = |group: &Value| {
        format!(
            "{} {} {} {}",
            group["count"], group["tool"], group["from"]["code"], group["to"]["code"]
        )
        .replace('"', "")
    };
    report["groups"].as_array().unwrap().iter().map(summary).collect()
}

#[tokio::test]
async fn a_backtest_of_evidence_reports_what_would_change() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(500));
    let server = Server::spawn(Server::without_bundles(&database).args(["--bundle", dir.arg()]));
    let candidate = BundleDir::new(500);
    let backtest =
        |flags: &[&str]| server.cli(&[&["bundle", "backtest", candidate.arg()], flags].concat());
    assert_mentions(backtest(&["--fail-if-more-permissive"]).exits(1), "no call to evaluate");

    let runs = [
        server.run(json!({})).await,
        server.run(json!({})).await,
        server.run(json!({"evidence": false})).await,
    ];
    // The runs take turns at one counter, and the ids do not sort in the order of the calls.
    for (run, id, customer, amount, verdict) in [
        (1, "z", "a", 250, "require_approval"),
        (0, "y", "a", 200, "allow"),
        (2, "x", "a", 40, "allow"),
        (0, "w", "a", 100, "deny"),
        (1, "v", "b", 150, "allow"),
        (1, "u", "b", 150, "allow"),
    ] {
        let call =
            json!({"tool_call_id": id, "tool": "refund", "arguments": refund(customer, amount)});
        let decided = server.post(&format!("{}/calls", runs[run].0), &runs[run].1, call).await;
        assert_eq!(decided.string("verdict"), verdict);
        if let Some(card) = decided.json["approval_id"].as_str() {
            server.cli(&["approvals", "approve", card]).exits(0);
        }
    }
    let report =
        |limit| (candidate.set_limit(limit), backtest(&["--json"]).json_lines().remove(0)).1;
    let same = report(500);
    assert_eq!(
        json!([same["runs"], same["calls"], same["without_evidence"], same["changed"]]),
        json!([3, 5, 1, 0])
    );
    assert_eq!(groups(&report(700)), ["1 refund daily_limit allowed"]);
    let text = backtest(&["--fail-if-more-permissive"]).exits(1);
    for expected in [
        "1 more had no evidence",
        "refund: deny [policy: daily_limit] -> allow  MORE PERMISSIVE",
        r#"w {"amount":100,"customer":"a"}"#,
    ] {
        assert_mentions(&text, expected);
    }
    backtest(&[]).exits(0);
    let stricter = report(280);
    assert_eq!(groups(&stricter), ["2 refund allowed daily_limit"]);
    assert_eq!(stricter["groups"][0]["examples"][1]["tool_call_id"], "u");
    backtest(&["--fail-if-more-permissive"]).exits(0);
    assert_eq!(backtest(&["--json", "--from", "2999-01-01"]).json_lines()[0]["calls"], 0);

    // What counts is the change from the active bundle, whatever the runs held.
    server.cli(&["bundle", "push", candidate.arg(), "--activate", "--take-over"]).exits(0);
    assert_eq!(report(280)["changed"], 0);
    assert_eq!(report(500)["more_permissive"], 2);
    assert_eq!(backtest(&["--json", "--against-recorded"]).json_lines()[0]["changed"], 0);

    // More than a page of the ledger, and of the evidence. It comes last, since each backtest unseals it all.
    for id in 0..300 {
        let call = json!({"tool_call_id": id.to_string(), "tool": "unknown", "arguments": {"text": "x".repeat(10_000)}});
        server.post(&format!("{}/calls", runs[0].0), ADMIN_TOKEN, call).await;
    }
    let paged = report(280);
    assert_eq!(json!([paged["runs"], paged["calls"], paged["changed"]]), json!([3, 305, 0]));
}

#[test]
fn a_backtest_of_a_file_needs_no_server() {
    let candidate = BundleDir::new(100_000);
    let backtest = |calls: &str, input: &str| {
        let args = [
            "bundle",
            "backtest",
            candidate.arg(),
            "--against",
            "examples/refunds",
            "--json",
            "--fail-if-more-permissive",
            "--calls",
            calls,
        ];
        Output::of(&mut lockgate(&args), input)
    };
    let looser = backtest("examples/refunds/calls.jsonl", "");
    assert_eq!(
        (looser.code, groups(&looser.json_lines()[0])),
        (1, vec!["1 refund daily_limit large_refund".to_owned()])
    );
    assert_mentions(backtest("-", "{\"tool\": \"find_order\"}\n{").exits(2), "standard input:2");
}

#[test]
fn an_ask_is_looser_if_it_needs_fewer_people() {
    let standing = |words: &str| -> Standing {
        let verdict = if ["allow", "deny"].contains(&words) { words } else { "require_approval" };
        let reviewers: Vec<_> = words.split(' ').filter(|word| *word != verdict).collect();
        serde_json::from_value(
            json!({"verdict": verdict, "source": "policy", "code": "c", "reviewers": reviewers}),
        )
        .unwrap()
    };
    let rising = ["allow", "auto", "person", "group:a", "group:a group:b", "deny"].map(standing);
    for (low, looser) in rising.iter().enumerate() {
        for (high, stricter) in rising.iter().enumerate() {
            assert_eq!(looser.is_looser_than(stricter), low < high, "{looser:?} {stricter:?}");
        }
    }
    let mut two = standing("group:a");
    two.approvers.insert("group:a".into(), 2);
    assert!(rising[3].is_looser_than(&two) && !two.is_looser_than(&rising[3]));
    assert!(two.differs_from(&rising[3]));
    let mut lenient = standing("person");
    lenient.falls_back_to_allow = true;
    assert!(
        lenient.is_looser_than(&standing("person")) && lenient.differs_from(&standing("person"))
    );
    assert!(standing("group:a").is_looser_than(&standing("group:b")));
}
