//! Of an untrusted result, the agent gets the reader's extract or an error, and never the text.

use lockgate_api::{Error, ResultForAgent, Vote};
use serde_json::{Value, json};

use super::{tool, typed};
use crate::support::{
    Fixture, ORACLE_TOKENS, Oracle, Remote, Run, assert_mentions, brief, guest, refund,
};

async fn read_by(oracle: Option<&Oracle>) -> Fixture {
    let bundle = guest::bundle_of(&[guest::ALLOW]);
    Fixture::configured(bundle, |config| {
        Fixture::to_loopback(config);
        config.reader = oracle.and_then(Oracle::advisor);
    })
    .await
}

/// Makes a call, and hands in its result.
async fn told(run: &Run, tool: &str, arguments: Value) -> Result<ResultForAgent, Error> {
    let id = run.ask(tool, arguments.clone()).await.tool_call_id;
    let agent = run.gate.runtime.authenticator.authenticate(&run.created.token).await.unwrap();
    let result = json!({"tool": tool, "arguments": arguments, "result": "planted-page"});
    run.gate.reader.read_result(&agent, &run.id, &id, typed(result)).await
}

fn tools() -> Value {
    json!({"tools": [
        tool("fetch", json!({"declaration": {"quarantine": true, "extract": "The price."}})),
        tool("own_docs", json!({"declaration": {"quarantine": true, "trusted_output": true}})),
        tool("plain", json!({})),
    ]})
}

#[tokio::test]
async fn a_tool_that_opts_in_is_read_first_unless_it_is_trusted() {
    let oracle = Oracle::always(r#"{"extract": "It costs 5."}"#);
    let fixture = read_by(Some(&oracle)).await;
    let run = fixture.run(tools()).await;
    for (name, expected) in
        [("own_docs", "planted-page"), ("plain", "planted-page"), ("fetch", "It costs 5.")]
    {
        let given = told(&run, name, json!({})).await.unwrap();
        assert_eq!((given.text.as_str(), given.quarantined), (expected, name == "fetch"));
    }
    let data = json!({"tool": "fetch", "arguments": {}, "result": "planted-page"});
    assert_eq!(
        (oracle.asked(), oracle.last_prompt()),
        (1, (json!({"extract": "The price."}), data))
    );
    assert_eq!(run.view().await.used.tokens, ORACLE_TOKENS);
    assert!(!fixture.database.holds("planted-page").await);
    assert_mentions(told(&run, "unknown", json!({})).await.unwrap_err(), "not been allowed");
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_loops_own_tool_is_quarantined_without_asking_for_it() {
    let fixture = read_by(Some(&Oracle::always(r#"{"extract": {"open": true}}"#))).await;
    fixture.define(LOOP).await.unwrap();
    let run = fixture.agent_run(json!({"loop": "watch", "agent": "watcher"})).await;
    assert_eq!(told(&run, "status", json!({})).await.unwrap().text, r#"{"open":true}"#);
}

const LOOP: &str = "
loop: {name: watch, capabilities: [call_endpoint], endpoints: [https://status.example.com/]}
agents: {watcher: {role: librarian, tools: [status]}}
tools: [{name: status, inputSchema: {type: object}, declaration: {requires: [call_endpoint]}}]
";

#[tokio::test]
async fn a_reader_that_fails_is_missing_or_cannot_be_paid_gives_an_error() {
    let oracle = Oracle::new();
    let fixture = read_by(Some(&oracle)).await;
    let run = fixture.run(tools()).await;
    for reply in [
        "It costs 5.",
        "{}",
        r#"{"extract": null}"#,
        r#"{"extract": "5", "also": "x"}"#,
        r#"{"extract": "5"} x"#,
    ] {
        assert_mentions(
            told(&run, "fetch", json!({"reply": reply})).await.unwrap_err(),
            "(odd_answer)",
        );
    }
    let poor =
        fixture.run(crate::support::merged(tools(), json!({"budget": {"max_tokens": 10}}))).await;
    assert!(matches!(told(&poor, "fetch", json!({})).await, Err(Error::OverBudget(_))));
    let unconfigured = read_by(None).await;
    let run = unconfigured.run(tools()).await;
    assert_mentions(told(&run, "fetch", json!({})).await.unwrap_err(), "(not_configured)");
}

#[tokio::test]
async fn a_brokered_result_never_reaches_the_agent_as_it_is() {
    let (remote, oracle) = (Remote::start().await, Oracle::always(r#"{"extract": "Done."}"#));
    for (reader, expected, is_error) in [(Some(&oracle), "Done.", false), (None, "withheld", true)]
    {
        let fixture = read_by(reader).await;
        let declared = json!({"declarations": {"refund": {"quarantine": true}}});
        fixture.connect(&fixture.admin, "shop", remote.connection(declared)).await.unwrap();
        let run = fixture.connected_run(json!({})).await;
        let request =
            json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("c", 5)}).to_string();
        for _retry in 0..2 {
            let executed = json!(run.try_execute(&request).await.unwrap());
            assert_mentions(&executed["result"]["content"][0]["text"], expected);
            assert_eq!(executed["result"]["isError"], is_error);
            assert!(!executed.to_string().contains("result-number"));
        }
    }
    assert_eq!(oracle.asked(), 1);
    assert_mentions(&oracle.last_prompt().1["result"], "result-number-1");
}

#[tokio::test]
async fn one_call_buys_only_a_few_readings() {
    let oracle = Oracle::always(r#"{"extract": "Done."}"#);
    let fixture = read_by(Some(&oracle)).await;
    let run = fixture.run(tools()).await;
    let id = run.ask("fetch", json!({})).await.tool_call_id;
    let result = json!({"tool": "fetch", "arguments": {}, "result": "a page"});
    let read = async || {
        run.gate.reader.read_result(&fixture.admin, &run.id, &id, typed(result.clone())).await
    };
    for _retry in 0..3 {
        read().await.unwrap();
    }
    assert_mentions(read().await.unwrap_err(), "read 3 times");
    assert_eq!(oracle.asked(), 3);
}

#[tokio::test]
async fn a_caller_without_a_reader_is_denied_on_the_record_and_cannot_take_over_an_allow() {
    let fixture = Fixture::refunds().await;
    let tools = json!([tool("refund", json!({"declaration": {"quarantine": true}}))]);
    let run = fixture.run(json!({"tools": tools})).await;
    let without_reader = async |id: &str, amount| {
        let call = json!({"tool_call_id": id, "tool": "refund", "arguments": refund("a", amount), "lacks_reader": true});
        fixture.gate.runtime.decider.decide(&fixture.admin, &run.id, typed(call)).await
    };
    for (id, amount) in [("small", 200), ("large", 300)] {
        let denied = without_reader(id, amount).await.unwrap();
        assert_eq!(brief(&denied), "deny trust_tier no_reader");
        assert_eq!(run.call(id, "refund", refund("a", amount)).await, denied, "a denial is final");
    }
    assert_eq!(run.event_types().await, ["tool.requested tool.decision"; 2].join(" "));
    for table in ["approvals", "counters"] {
        assert_eq!(fixture.database.count(table).await, 0, "{table}");
    }

    let allowed = run.call("allowed", "refund", refund("a", 200)).await;
    assert_eq!((brief(&allowed).as_str(), allowed.quarantined), ("allow policy allowed", true));
    let pending = run.call("approved", "refund", refund("a", 300)).await;
    fixture.vote(&pending, Vote::Approve).await.unwrap();
    let events = run.events().await;
    for (id, amount) in [("allowed", 200), ("approved", 300)] {
        let refused = without_reader(id, amount).await.unwrap_err();
        assert!(matches!(refused, Error::Conflict(_)), "{refused}");
        assert_mentions(refused, "do not run this call");
    }
    assert_eq!(run.events().await, events);
    fixture.assert_replays(&run).await;
}
