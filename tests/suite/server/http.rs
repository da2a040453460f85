//! The API, through the built binary.

use futures_util::future::join_all;
use lockgate_ledger::{Chain, Entry};
use reqwest::{Method, Response};
use serde_json::{Value, json};

use crate::support::{
    ADMIN_TOKEN, Answer, Output, Server, TestDatabase, assert_mentions, refund, tools,
};

fn call(id: &str, amount: u64) -> Value {
    json!({"tool_call_id": id, "tool": "refund", "arguments": refund(id, amount)})
}

struct Stream {
    response: Response,
    unread: String,
}

impl Stream {
    async fn open(server: &Server, path: &str, last_id: Option<u64>) -> Self {
        let mut request =
            server.request(Method::GET, path, ADMIN_TOKEN).header("accept", "text/event-stream");
        if let Some(id) = last_id {
            request = request.header("last-event-id", id);
        }
        Self { response: request.send().await.unwrap(), unread: String::new() }
    }

    async fn next(&mut self) -> Option<Entry> {
        while !self.unread.contains("\n\n") {
            self.unread += std::str::from_utf8(&self.response.chunk().await.unwrap()?).unwrap();
        }
        let event: String = self.unread.drain(..self.unread.find("\n\n").unwrap() + 2).collect();
        let field = |name| event.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        let entry = Entry::from_json(field("data: ")).unwrap();
        assert_eq!(field("id: "), entry.seq.to_string());
        Some(entry)
    }
}

#[tokio::test]
async fn a_call_waits_for_its_card_and_the_second_approver_is_told() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let (path, token) = server.run(json!({})).await;
    let pending = server.post(&format!("{path}/calls?wait=0.05"), &token, call("1", 300)).await;
    assert_eq!((pending.status, &pending.json["verdict"]), (200, &json!("require_approval")));
    assert_eq!(server.get(&path, &token).await.json["status"], "awaiting_approval");

    let decide = format!("/v1/approvals/{}/decision", pending.string("approval_id"));
    let approve = json!({"decision": "approve"});
    assert_eq!(server.post(&decide, &token, &approve).await.status, 403);
    let waiting = format!("{path}/calls?wait=600");
    let (waited, approved) = tokio::join!(
        server.post(&waiting, &token, call("1", 300)),
        server.post(&decide, ADMIN_TOKEN, &approve)
    );
    assert_eq!(
        (&waited.json["verdict"], &waited.json),
        (&json!("allow"), &crate::support::repeat_of(&approved.json["call"]))
    );
    assert_eq!(server.post(&decide, ADMIN_TOKEN, json!({"decision": "deny"})).await.status, 409);
    assert_eq!(server.post(&waiting, &token, call("1", 301)).await.status, 409);
}

#[tokio::test]
async fn a_waiter_sees_its_card_expire() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let (path, token) = server.run(json!({"approval_timeout_seconds": 1})).await;
    let expired = server.post(&format!("{path}/calls?wait=600"), &token, call("1", 300)).await;
    assert_eq!(expired.json["reason"]["code"], "approval_expired");
}

#[tokio::test]
async fn bookings_go_over_http() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let (path, _) = server.run(json!({"budget": {"max_cost": 50}})).await;
    let post =
        async |rest: &str, body| server.post(&format!("{path}/{rest}"), ADMIN_TOKEN, body).await;
    let answers =
        join_all((0..40).map(|n| post("reservations", json!({"key": n.to_string(), "cost": 7}))))
            .await;
    let (admitted, refused): (Vec<_>, Vec<_>) =
        answers.iter().partition(|answer| answer.status == 201);
    assert_eq!(admitted.len(), 7);
    assert!(refused.iter().all(|answer| answer.json["type"] == "urn:lockgate:problem:over-budget"));

    post(&format!("reservations/{}/settle", admitted[0].string("key")), json!({"cost": 2})).await;
    post(&format!("reservations/{}/release", admitted[1].string("key")), json!({})).await;
    post(&format!("reservations/{}/settle", admitted[2].string("key")), json!({})).await;
    let raised = post("budget", json!({"max_cost": 60})).await.json;
    assert_eq!(
        (&raised["used"]["cost"], &raised["budget"]),
        (&json!(37), &json!({"max_cost": 60}))
    );
}

#[tokio::test]
async fn events_page_and_a_stream_resumes_exactly() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let (path, token) = server.run(json!({})).await;
    let (calls, events) = (format!("{path}/calls"), format!("{path}/events"));
    let calling = join_all((0..150).map(|n| server.post(&calls, &token, call(&n.to_string(), 1))));
    let following = async {
        let mut chain = Chain::default();
        while chain.seq < 301 {
            let mut stream =
                Stream::open(&server, &format!("{events}?after=0"), Some(chain.seq)).await;
            for _ in 0..43 {
                chain.verify(&stream.next().await.unwrap()).unwrap();
            }
        }
        chain
    };
    let (_, chain) = tokio::join!(calling, following);
    assert_eq!(server.get(&path, &token).await.json["head"], json!(chain.head));

    for (query, first, count, next) in
        [("", 1, 301, None), ("?after=7&limit=5", 8, 5, Some(12)), ("?after=300", 301, 1, None)]
    {
        let page = server.get(&format!("{events}{query}"), &token).await.json;
        assert_eq!((&page["events"][0]["seq"], &page["next"]), (&json!(first), &json!(next)));
        assert_eq!(page["events"].as_array().unwrap().len(), count);
    }
    assert_eq!(
        server.get(&format!("{events}?after={}", u64::MAX), &token).await.json["events"],
        json!([])
    );
}

#[tokio::test]
async fn bad_requests_get_a_problem_that_names_the_cause_and_leave_no_trace() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let (path, _) = server.run(json!({})).await;
    let calls = &format!("{path}/calls");
    let with = |arguments: &str| {
        format!(r#"{{"tool_call_id":"1","tool":"refund","arguments":{arguments}}}"#)
    };
    let run = |rest: &str| format!(r#"{{"bundle":"refunds","tools":{},{rest}}}"#, tools());
    let runs = &"/v1/runs".to_owned();
    for (route, body, status, cause) in [
        (calls, String::new(), 400, "must be a JSON object"),
        (calls, r#"["1","refund",{}]"#.into(), 400, "must be a JSON object"),
        (calls, r#"{"tool":"refund"}"#.into(), 400, "tool_call_id"),
        (
            calls,
            r#"{"tool_call_id":"a b","tool":"t"}"#.into(),
            400,
            "tool_call_id: a tool call id is",
        ),
        (calls, r#"{"tool_call_id":"1","tool":"t","args":{}}"#.into(), 400, "unknown field `args`"),
        (calls, with(r#"{},"tool":"other""#), 400, "duplicate field `tool`"),
        (calls, with(r#"{"a":1,"a":2}"#), 400, "arguments: a duplicate key"),
        (
            calls,
            with(&format!("{}{}", "[".repeat(100_000), "]".repeat(100_000))),
            400,
            "depth limit of 64",
        ),
        (calls, with(&format!("\"{}\"", "x".repeat(4 << 20))), 413, "limit of 4194304"),
        (calls, with(&format!("\"{}\"", "x".repeat(9 << 20))), 413, "limit of 4194304"),
        (&format!("{calls}?wait=-1"), with("{}"), 400, "wait"),
        (&format!("{calls}?wait=soon"), with("{}"), 400, "wait"),
        (&"/v1/runs/run_0/calls".into(), with("{}"), 404, "no such run"),
        (&"/v1/runs/%00%ff/calls".into(), with("{}"), 404, "no such"),
        (&"/v2/runs".into(), with("{}"), 404, "no such route"),
        (&"/healthz".into(), String::new(), 405, "method"),
        (runs, run(r#""budget":{"max_cost":0.5}"#), 400, "budget.max_cost"),
        (runs, run(r#""budget":{"max_calls":-1}"#), 400, "budget.max_calls"),
        (runs, run(r#""budget":{"max_call":1}"#), 400, "unknown field `max_call`"),
        (runs, run(r#""budget":{"max_calls":9007199254740992}"#), 400, "budget.max_calls"),
        (runs, run(r#""budget":[]"#), 400, "budget: invalid type"),
        (runs, run(r#""trust_tier":"readonly""#), 400, "trust_tier"),
        (runs, run(r#""attributes":{"a":"1","a":"2"}"#), 400, "attributes: duplicate key"),
        (runs, run(r#""approval_timeout_seconds":0"#), 400, "approval_timeout_seconds"),
        (runs, r#"{"bundle":"refunds","tools":[{}]}"#.into(), 400, "tools[0].name"),
        (runs, r#"{"bundle":"other","tools":[]}"#.into(), 404, "no such bundle"),
    ] {
        let answer = server.post(route, ADMIN_TOKEN, body).await;
        assert_eq!(
            (answer.status, &answer.json["status"]),
            (status, &json!(status)),
            "{cause}: {}",
            answer.text
        );
        assert_eq!(answer.headers["content-type"], "application/problem+json");
        assert_mentions(answer.string("detail"), cause);
    }
    assert_eq!((database.count("runs").await, database.count("events").await), (1, 1));
    let marked = format!("\u{feff}\r\n{}\r\n", call("1", 1));
    assert_eq!(server.post(calls, ADMIN_TOKEN, marked).await.json["verdict"], "allow");
}

#[tokio::test]
async fn the_openapi_document_is_the_committed_one_and_is_whole() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let document = server.get("/openapi.json", "").await;
    let committed: Value = include_str!("../../../docs/openapi.json").parse().unwrap();
    assert!(document.json == committed, "run: cargo run -- openapi > docs/openapi.json");
    for reference in document.text.split("\"$ref\": \"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(committed.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn a_clean_stop_answers_waiters_and_ends_streams() {
    let database = TestDatabase::new().await;
    let mut server = Server::start(&database);
    let (path, token) = server.run(json!({})).await;
    let mut stream = Stream::open(&server, &format!("{path}/events?after=2"), None).await;
    let waiting = server
        .request(Method::POST, &format!("{path}/calls?wait=600"), &token)
        .json(&call("1", 300));
    let waiting = tokio::spawn(Answer::to(waiting));
    assert_mentions(stream.next().await.unwrap().body, "approval.requested");

    assert!(server.terminate().await.success());
    assert_eq!(waiting.await.unwrap().json["verdict"], "require_approval");
    assert_eq!(stream.next().await, None);
}

#[tokio::test]
async fn a_first_start_makes_its_own_secrets_and_keeps_them_private() {
    use std::os::unix::fs::PermissionsExt;

    let database = TestDatabase::new().await;
    let mut command = Server::command(&database);
    let server = Server::spawn(command.env_remove("LOCKGATE_ADMIN_TOKEN"));
    let token =
        std::fs::read_to_string(database.dir().join("admin-token")).unwrap().trim().to_owned();
    for secret in ["admin-token", "evidence.key"] {
        assert_eq!(
            database.dir().join(secret).metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    assert!(!server.log().contains(&token) && !database.holds(&token).await);
    drop(server);
    assert_eq!(
        Server::spawn(&mut command).get("/v1/bundles", &token).await.json["bundles"][0]["name"],
        "refunds"
    );

    let wrong_key = Output::of(command.env("LOCKGATE_EVIDENCE_KEY", "ab".repeat(32)), "");
    assert_eq!(wrong_key.code, 2);
    assert_mentions(wrong_key.stderr, "wrong evidence key");
}
