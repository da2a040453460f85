//! The AuthZEN evaluation endpoint is one more door to the same gate.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{ADMIN_TOKEN, Answer, Server, TestDatabase, assert_mentions, merged, refund};

const PATH: &str = "/access/v1/evaluation";

fn request(amount: u64, extra: Value) -> Value {
    let request = json!({
        "subject": {"type": "user", "id": "ada", "unknown": "is ignored"},
        "action": {"name": "tools/call", "properties": {"arguments": refund("c", amount)}},
        "resource": {"type": "tool", "id": "refund"},
    });
    merged(request, extra)
}

#[tokio::test]
async fn only_an_allow_is_true_and_a_card_can_be_asked_about_again() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let (run, token) = server.run(json!({})).await;
    let evaluate =
        async |amount, extra| server.post(PATH, &token, request(amount, extra)).await.json;
    assert_eq!(evaluate(5, json!({})).await["decision"], true);
    let denied = evaluate(900, json!({})).await;
    assert_eq!(
        json!([denied["decision"], denied["context"]["reason"]["code"]]),
        json!([false, "daily_limit"])
    );

    let pending = evaluate(300, json!({})).await;
    assert_eq!(pending["decision"], false);
    server
        .cli(&["approvals", "approve", pending["context"]["approval_id"].as_str().unwrap()])
        .exits(0);
    let again = json!({"context": {"tool_call_id": pending["context"]["tool_call_id"]}});
    assert_eq!(evaluate(300, again).await["decision"], true);

    let as_run = json!({"subject": {"type": "run", "id": run.rsplit('/').next()}});
    let sent = server.request(Method::POST, PATH, ADMIN_TOKEN).header("x-request-id", "r-1");
    let answer = Answer::to(sent.json(&request(1, as_run))).await;
    assert_eq!(
        (&answer.json["decision"], answer.headers["x-request-id"].as_bytes()),
        (&json!(true), &b"r-1"[..])
    );
    assert_eq!(server.get(&run, &token).await.json["used"]["calls"], 4);

    let metadata = server.get("/.well-known/authzen-configuration", "").await;
    assert_eq!(metadata.string("access_evaluation_endpoint"), format!("{}{PATH}", server.url));
}

#[tokio::test]
async fn a_request_that_names_no_one_call_is_refused() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let (_, token) = server.run(json!({})).await;
    for (token, extra, expected) in [
        (ADMIN_TOKEN, json!({}), "context.run"),
        (&token, json!({"action": {"name": "can_read"}}), "action.name"),
        (&token, json!({"resource": {"type": "file", "id": "refund"}}), "resource.type"),
        (
            &token,
            json!({"resource": {"type": "tool", "id": "refund", "properties": {"arguments": {}}}}),
            "both",
        ),
    ] {
        let answer = server.post(PATH, token, request(1, extra)).await;
        assert_eq!(answer.status, 400);
        assert_mentions(answer.text, expected);
    }
}

#[tokio::test]
async fn a_quarantined_call_is_true_only_for_a_caller_that_uses_the_reader() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let tool = json!({"name": "refund", "inputSchema": {"type": "object"}, "declaration": {"quarantine": true}});
    let (_, token) = server.run(json!({"tools": [tool]})).await;
    for (uses_reader, code) in [(false, "no_reader"), (true, "allowed")] {
        let asked = request(5, json!({"context": {"uses_reader": uses_reader}}));
        let answer = server.post(PATH, &token, asked).await.json;
        assert_eq!(answer["decision"], uses_reader);
        assert_eq!(answer["context"]["reason"]["code"], code);
    }
}
