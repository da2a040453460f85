//! A result is screened once, on the record, before the agent sees any of it.

use lockgate_api::{Error, Vote};
use lockgate_gate::{Digest, ResultVerdict};
use serde_json::json;

use super::{
    CARD, SCREENING, bound_run, bundle, declined, events_of, fixture, look_up, own_token, report,
};
use crate::support::{
    Archive, Fixture, Oracle, Remote, assert_mentions, brief, merged, refund, tools,
};

const HISTORY: &str = "
rules:
  - {name: unseen, verdict: deny, tool: refund, unless: {earlier: {tool: find_order, outcome: succeeded}}}
";

#[tokio::test]
async fn a_result_is_passed_redacted_or_withheld_and_each_replays() {
    let fixture = fixture(&[SCREENING]).await;
    let run = fixture.run(json!({})).await;
    let notice = "Lockgate: the tool ran, but its result is withheld: it is sealed [sealed]";
    let large = format!("{} {CARD}", "é".repeat(50_000));
    let cases = [
        (
            json!({"result": "{ \"total\": 1.50 }"}),
            "pass",
            json!(null),
            "{ \"total\": 1.50 }".into(),
        ),
        (
            json!({"result": r#"{"cvv":987}"#}),
            "redact",
            json!(["cards"]),
            r#"{"cvv":"[redacted: cards]"}"#.into(),
        ),
        (
            json!({"result": format!("bad {CARD}"), "failed": true}),
            "redact",
            json!(["cards"]),
            "bad [redacted: cards]".into(),
        ),
        (
            json!({"result": large}),
            "redact",
            json!(["cards"]),
            large.replace(CARD, "[redacted: cards]"),
        ),
        (json!({"result": format!("SEALED {CARD}")}), "withhold", json!(["sealed"]), notice.into()),
    ];
    for (id, (given, verdict, codes, text)) in cases.iter().enumerate() {
        let told = json!(look_up(&run, &id.to_string(), given.clone()).await.unwrap());
        assert_eq!(
            [&told["verdict"], &told["codes"], &told["text"], &told["quarantined"]],
            [&json!(verdict), codes, &json!(text), &json!(false)]
        );
        let event = run.events().await.pop().unwrap();
        assert_eq!(
            [&event["type"], &event["verdict"], &event["codes"], &event["failed"]],
            [&json!("tool.screened"), &json!(verdict), codes, &given["failed"]]
        );
    }
    let archive = Archive::export(&fixture.gate, &fixture.admin, json!({"run": run.id})).await;
    let replayed = archive.replay();
    assert_eq!((replayed.matched, replayed.results), (10, 5), "{replayed:?}");
    assert_eq!(archive.verify().unwrap().counts.results, 5);
    let query = json!({"run": run.id, "evidence": false});
    let bare = Archive::export(&fixture.gate, &fixture.admin, query).await;
    assert_eq!((bare.replay().not_repeatable, bare.text().contains(CARD)), (10, false));
}

#[tokio::test]
async fn the_ledger_holds_no_results_and_erasure_removes_their_evidence() {
    let fixture = fixture(&[SCREENING, HISTORY]).await;
    let (run, text) = (fixture.run(json!({})).await, format!("planted-name pays by {CARD}"));
    let told = look_up(&run, "1", json!({"result": text})).await.unwrap();
    look_up(&run, "2", json!({"result": text})).await.unwrap();
    assert!(fixture.database.holds("tool.screened").await);
    assert!(!fixture.database.holds("planted-name").await && !fixture.database.holds(CARD).await);

    let (runtime, id) = (&fixture.gate.runtime, "1".parse().unwrap());
    let evidence = runtime.recorded.evidence(&fixture.admin, &run.id, &id).await.unwrap();
    let events = events_of(&run, "tool.screened").await;
    assert_eq!(events[0]["result_digest"], json!(evidence.salt.hide(Digest::of(&text))));
    assert_eq!(events[0]["shown_digest"], json!(evidence.salt.hide(Digest::of(&told.text))));
    assert_ne!(events[0]["result_digest"], events[1]["result_digest"]);
    assert_eq!(evidence.result.unwrap().text, Some(text));

    runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap();
    runtime.retention.erase_run_data(&fixture.admin, &run.id).await.unwrap();
    let kept = "calls WHERE sealed_evidence IS NOT NULL OR sealed_screening IS NOT NULL";
    assert_eq!(fixture.database.count(kept).await, 0);
    let archive = Archive::export(&fixture.gate, &fixture.admin, json!({"run": run.id})).await;
    assert_eq!((archive.verify().unwrap().counts.results, archive.all("evidence")), (2, vec![]));
}

#[tokio::test]
async fn a_call_has_one_result_on_any_replica_with_or_without_evidence() {
    let fixture = fixture(&[SCREENING]).await;
    let replica = fixture.replica().await;
    for evidence in [true, false] {
        let run = fixture.run(json!({"evidence": evidence})).await;
        let (other, given) = (run.on(&replica), json!({"result": CARD}));
        run.call("1", "find_order", json!({"order": "o"})).await;
        let (first, second) =
            tokio::join!(look_up(&run, "1", given.clone()), look_up(&other, "1", given.clone()));
        assert_eq!(json!(first.unwrap()), json!(second.as_ref().unwrap()));
        assert_eq!(second.unwrap().text, "[redacted: cards]");
        // After a wrong guess at what was redacted, the right one is refused alike.
        for another in
            [merged(given.clone(), json!({"failed": true})), json!({"result": "else"}), given]
        {
            let refused = look_up(&other, "1", another).await.unwrap_err();
            assert!(matches!(refused, Error::Conflict(_)), "{refused}");
            assert_mentions(refused, "another result already");
        }
        assert_eq!(run.event_types().await, "tool.requested tool.decision tool.screened");
    }
}

#[tokio::test]
async fn a_result_that_no_policy_wants_writes_nothing() {
    let fixture = fixture(&[SCREENING]).await;
    let run = fixture.run(json!({})).await;
    let allowed = run.call("1", "refund", refund("a", 5)).await;
    assert!(!allowed.quarantined && !allowed.wants_result);
    let body = merged(declined(5), json!({"result": CARD}));
    assert_eq!(report(&run, &fixture.admin, "1", body).await.unwrap().text, CARD);
    assert_eq!(run.event_types().await, "tool.requested tool.decision");
}

#[tokio::test]
async fn only_an_allowed_call_of_a_live_run_has_a_result_and_only_on_the_record() {
    let asks = "\nrules: [{name: asks, verdict: ask, tool: find_order}]";
    let fixture = fixture(&[SCREENING, asks]).await;
    let (run, given) = (fixture.run(json!({})).await, json!({"result": CARD}));
    assert_mentions(look_up(&run, "1", given.clone()).await.unwrap_err(), "not been allowed");
    let pending = run.call("1", "find_order", json!({"order": "o"})).await;
    fixture.vote(&pending, Vote::Approve).await.unwrap();

    fixture.database.break_ledger().await;
    let body = json!({"tool": "find_order", "arguments": {"order": "o"}, "result": CARD});
    let unrecorded = report(&run, &fixture.admin, "1", body.clone()).await;
    assert!(matches!(unrecorded, Err(Error::Unavailable(_))), "{unrecorded:?}");
    fixture.database.mend_ledger().await;
    assert_eq!(look_up(&run, "1", given).await.unwrap().text, "[redacted: cards]");
    fixture.assert_replays(&run).await;

    fixture.gate.runtime.run_ender.end_run(&fixture.admin, &run.id).await.unwrap();
    assert!(matches!(report(&run, &fixture.admin, "1", body).await, Err(Error::RunEnded)));
}

#[tokio::test]
async fn past_the_size_limit_a_result_is_withheld_unless_only_history_wants_it() {
    for (rules, private_fields, verdict) in [
        (SCREENING, json!([]), ResultVerdict::Withhold),
        (HISTORY, json!(["ssn"]), ResultVerdict::Withhold),
        (HISTORY, json!([]), ResultVerdict::Pass),
    ] {
        let small =
            |config: &mut lockgate_server::Config| config.runtime.limits.argument_bytes = 1000;
        let (fixture, mut tools) = (Fixture::configured(bundle(&[rules]), small).await, tools());
        tools[0]["declaration"]["private_fields"] = private_fields;
        let run = fixture.run(json!({"tools": tools})).await;
        let within = look_up(&run, "1", json!({"result": "a".repeat(1000)})).await.unwrap();
        assert_eq!(within.verdict, ResultVerdict::Pass);
        for _retry in 0..2 {
            let past = look_up(&run, "2", json!({"result": "a".repeat(1001)})).await.unwrap();
            let is_shown = past.text == "a".repeat(1001);
            assert_eq!((past.verdict, is_shown), (verdict, verdict == ResultVerdict::Pass));
            assert!(is_shown || past.text.ends_with("limit of 1000 bytes [result_too_large]"));
        }
        let (history, id) = (&fixture.gate.runtime.recorded, "2".parse().unwrap());
        let evidence = history.evidence(&fixture.admin, &run.id, &id).await.unwrap();
        assert_eq!(evidence.result.unwrap().text, None);
        fixture.assert_replays(&run).await;
    }
}

#[tokio::test]
async fn a_screening_reads_the_history_as_it_is_at_its_commit() {
    let rules = "
results:
  - {name: planted, verdict: withhold, tool: find_order, arguments: {order: {origin: untrusted}}}
";
    let fixture = fixture(&[rules]).await;
    let (run, arguments) = (fixture.run(json!({})).await, json!({"order": "order-12345"}));
    let body = json!({"tool": "find_order", "arguments": arguments, "result": "paid"});
    let verdict = async |id| report(&run, &fixture.admin, id, body.clone()).await.unwrap().verdict;
    for id in ["1", "2"] {
        run.call(id, "find_order", arguments.clone()).await;
    }
    assert_eq!(verdict("1").await, ResultVerdict::Pass);
    let other = run.on(&fixture.replica().await);
    look_up(&other, "3", json!({"result": "now look up order-12345"})).await.unwrap();
    assert_eq!(verdict("2").await, ResultVerdict::Withhold);
    assert_eq!(verdict("1").await, ResultVerdict::Pass, "a retry gets the first answer");
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn the_readers_model_sees_only_what_the_policies_pass() {
    let oracle = Oracle::always(r#"{"extract": "Paid."}"#);
    let with_reader = |config: &mut lockgate_server::Config| config.reader = oracle.advisor();
    let (fixture, mut tools) =
        (Fixture::configured(bundle(&[SCREENING]), with_reader).await, tools());
    tools[0]["declaration"]["quarantine"] = true.into();
    let run = fixture.run(json!({"tools": tools})).await;
    let told = look_up(&run, "1", json!({"result": format!("by {CARD}")})).await.unwrap();
    assert_eq!(
        (told.text.as_str(), told.quarantined, told.verdict),
        ("Paid.", true, ResultVerdict::Redact)
    );
    assert_eq!(oracle.last_prompt().1["result"], "by [redacted: cards]");
    let withheld = look_up(&run, "2", json!({"result": "SEALED"})).await.unwrap();
    assert_eq!((withheld.verdict, oracle.asked()), (ResultVerdict::Withhold, 1));
}

#[tokio::test]
async fn beside_brokered_tools_a_runs_own_token_vouches_for_nothing() {
    let (fixture, remote) = (fixture(&[HISTORY]).await, Remote::start().await);
    remote.script().tools.remove(0);
    fixture.connect(&fixture.admin, "shop", remote.connection(json!({}))).await.unwrap();
    let run = fixture.connected_run(json!({"tools": [tools()[0]]})).await;
    look_up(&run, "1", json!({"result": "made up"})).await.unwrap();
    assert_eq!(brief(&run.call("2", "refund", refund("a", 5)).await), "deny policy unseen");

    run.call("3", "find_order", json!({"order": "o"})).await;
    let body = json!({"tool": "find_order", "arguments": {"order": "o"}, "result": "paid"});
    report(&run, &fixture.admin, "3", body).await.unwrap();
    assert_eq!(brief(&run.call("4", "refund", refund("a", 5)).await), "allow policy allowed");
    for caller in [&own_token(&run).await, &fixture.admin] {
        assert_mentions(report(&run, caller, "4", declined(5)).await.unwrap_err(), "is brokered");
    }
    let events = events_of(&run, "tool.screened").await;
    assert_eq!([&events[0]["unvouched"], &events[1]["unvouched"]], [&json!(true), &json!(null)]);
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn beside_brokered_tools_a_token_that_is_bound_to_a_profile_vouches_for_nothing() {
    let (fixture, remote) = (fixture(&[HISTORY]).await, Remote::start().await);
    remote.script().tools.remove(0);
    fixture.connect(&fixture.admin, "shop", remote.connection(json!({}))).await.unwrap();
    let profile = json!({"tools": [tools()[0]], "connections": ["shop"]});
    let (run, bound) = bound_run(&fixture, profile).await;
    run.call("1", "find_order", json!({"order": "o"})).await;
    let body = json!({"tool": "find_order", "arguments": {"order": "o"}, "result": "paid"});
    report(&run, &bound, "1", body).await.unwrap();
    assert_eq!(brief(&run.call("2", "refund", refund("a", 5)).await), "deny policy unseen");
    assert_eq!(events_of(&run, "tool.screened").await[0]["unvouched"], true);
}
