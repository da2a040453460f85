//! Connections, bodies and answers, past what the server has room for.

#![cfg(target_os = "linux")]

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::{join_all, select_all};
use reqwest::Method;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::support::{ADMIN_TOKEN, Answer, Remote, Server, TestDatabase, eventually, refund};

/// Only keeps a failure from hanging.
const HANG: Duration = Duration::from_secs(60);
const MIB: usize = 1 << 20;

async fn connect(server: &Server, sending: &str) -> TcpStream {
    // The tests in this file hold more sockets than the usual soft limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let socket = TcpSocket::new_v4().unwrap();
    // So that what either side leaves unread stays with the sender, and not in the kernel.
    socket.set_send_buffer_size(64 << 10).unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    let address = server.url.trim_start_matches("http://").parse().unwrap();
    let mut stream = socket.connect(address).await.unwrap();
    stream.write_all(sending.as_bytes()).await.unwrap();
    stream
}

fn head(path: &str, token: &str, length: usize) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n\
         connection: close\r\ncontent-length: {length}\r\n\r\n"
    )
}

async fn read_to_close(mut stream: TcpStream) -> String {
    let mut text = String::new();
    timeout(2 * HANG, stream.read_to_string(&mut text)).await.unwrap().unwrap();
    text
}

/// A call that needs approval, its card, and `count` requests that each wait for its decision.
async fn waiters(server: &Server, count: usize) -> (String, Vec<JoinHandle<String>>) {
    let (path, token) = server.run(json!({})).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 300)});
    let card = server.post(&format!("{path}/calls"), &token, &call).await.string("approval_id");
    let (call, mut all) = (call.to_string(), Vec::new());
    let request = head(&format!("{path}/calls?wait=600"), &token, call.len()) + &call;
    for _ in 0..count {
        all.push(tokio::spawn(read_to_close(connect(server, &request).await)));
        // Paced, so that they are waiters in time and do not count as a burst of requests.
        sleep(Duration::from_millis(2)).await;
    }
    (card, all)
}

/// On new connections.
async fn check_health_and_approve(server: &Server, card: &str) {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    let http = http.timeout(HANG).build().unwrap();
    assert_eq!(Answer::to(http.get(format!("{}/healthz", server.url))).await.status, 200);
    let vote = http.post(format!("{}/v1/approvals/{card}/decision", server.url));
    let vote =
        Answer::to(vote.bearer_auth(ADMIN_TOKEN).json(&json!({"decision": "approve"}))).await;
    assert_eq!(vote.status, 200, "{}", vote.text);
}

fn count_with(answers: &[String], text: &str) -> usize {
    answers.iter().filter(|answer| answer.contains(text)).count()
}

async fn answers_of(tasks: Vec<JoinHandle<String>>) -> Vec<String> {
    join_all(tasks).await.into_iter().map(Result::unwrap).collect()
}

#[tokio::test]
async fn a_low_soft_limit_on_descriptors_is_raised() {
    let database = TestDatabase::new().await;
    let server = Server::spawn(&mut Server::command_after("ulimit -Sn 128", &database));
    let (card, waiting) = waiters(&server, 200).await;
    check_health_and_approve(&server, &card).await;
    assert_eq!(count_with(&answers_of(waiting).await, r#""verdict":"allow""#), 200);
}

#[tokio::test]
async fn waiters_and_silent_connections_leave_room_for_health_and_approvals() {
    let database = TestDatabase::new().await;
    let mut command = Server::command_after("ulimit -n 256", &database);
    // So that no timeout can be what makes room.
    let server = Server::spawn(command.env("LOCKGATE_LOAD_HEADER_SECONDS", "600"));
    let (card, waiting) = waiters(&server, 300).await;
    let unfinished = head("/console/session", "", 100);
    let mut silent = Vec::new();
    for sending in ["", "GET /healthz HTTP/1.1\r\n", &unfinished].repeat(100) {
        silent.push(connect(&server, sending).await);
    }
    check_health_and_approve(&server, &card).await;

    // No waiter lost its connection to a silent one: each has its decision, or a refusal.
    let answers = answers_of(waiting).await;
    let allowed = count_with(&answers, r#""verdict":"allow""#);
    assert!(allowed >= 30, "{allowed}");
    assert_eq!(allowed + count_with(&answers, "retry-after: 1"), 300);
}

#[tokio::test]
async fn slow_headers_and_idle_connections_time_out_but_a_waiter_does_not() {
    let database = TestDatabase::sqlite();
    let mut command = Server::command(&database);
    command.env("LOCKGATE_LOAD_HEADER_SECONDS", "2").env("LOCKGATE_LOAD_IDLE_SECONDS", "3");
    let server = Server::spawn(&mut command);
    let (card, waiting) = waiters(&server, 1).await;
    let whole = "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n";
    let closed = join_all(
        ["", &whole[..30], whole]
            .map(async |text| read_to_close(connect(&server, text).await).await),
    );
    let answered: Vec<_> = closed.await.iter().map(|text| text.contains("200 OK")).collect();
    assert_eq!(answered, [false, false, true]);
    check_health_and_approve(&server, &card).await;
    assert_eq!(count_with(&answers_of(waiting).await, r#""verdict":"allow""#), 1);
}

fn large_call(id: usize, bytes: usize) -> Value {
    json!({"tool_call_id": id.to_string(), "tool": "find_order", "arguments": {"order": "x".repeat(bytes)}})
}

fn peak_mib(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let mut words = status.split_whitespace().skip_while(|word| *word != "VmHWM:");
    words.nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

#[tokio::test(flavor = "multi_thread")]
async fn large_bodies_wait_unread_and_their_memory_is_given_back() {
    let database = TestDatabase::new().await;
    let server = Server::start(&database);
    let ((path, token), (other_path, other_token)) =
        (server.run(json!({})).await, server.run(json!({})).await);
    let before_kib = server.resident_kib();

    // Each sender holds back its last byte. Most send no JSON, which a debug build is slow to parse.
    let (finish, sent) = (CancellationToken::new(), Arc::new(AtomicUsize::new(0)));
    let (junk, mut senders) = (Arc::new("x".repeat(4 * MIB)), Vec::new());
    for n in 0..400 {
        let body = match n % 80 {
            0 => Arc::new(large_call(n, 4 * MIB - 100).to_string()),
            _ => Arc::clone(&junk),
        };
        let mut stream =
            connect(&server, &head(&format!("{path}/calls"), &token, body.len())).await;
        let (finish, sent) = (finish.clone(), Arc::clone(&sent));
        senders.push(tokio::spawn(async move {
            let (most, last) = body.as_bytes().split_at(body.len() - 1);
            stream.write_all(most).await.unwrap();
            sent.fetch_add(1, SeqCst);
            finish.cancelled().await;
            stream.write_all(last).await.unwrap();
            read_to_close(stream).await
        }));
    }
    eventually("the first bodies", async || sent.load(SeqCst) >= 7).await;

    // Neither the run's own small calls nor another run's large ones wait behind them.
    for (path, token, bytes) in [(&path, &token, 10), (&other_path, &other_token, MIB)] {
        let answer = server.post(&format!("{path}/calls"), token, large_call(1, bytes)).await;
        assert_eq!(answer.status, 200, "{}", answer.text);
    }
    assert!(sent.load(SeqCst) <= 8, "{sent:?} bodies were read at once");

    finish.cancel();
    let answers = answers_of(senders).await;
    assert_eq!((count_with(&answers, "200 OK"), count_with(&answers, "400 Bad")), (5, 395));
    assert!(peak_mib(&server) < 450, "{} MiB", peak_mib(&server));
    // SQLite's page cache stays, and so do huge pages that are partly in use.
    let goal_mib = (before_kib / 1024 + 100).min(peak_mib(&server) - 24);
    eventually("less memory", async || server.resident_kib() / 1024 < goal_mib).await;
}

#[tokio::test]
async fn a_tenant_with_no_room_for_bodies_holds_up_no_other_and_a_card_holds_no_room() {
    let database = TestDatabase::new().await;
    let mut command = Server::command(&database);
    let server = Server::spawn(command.env("LOCKGATE_LOAD_TENANT_BODY_BYTES", "100000"));
    let (path, token) = server.run(json!({})).await;
    let padded = |call: Value| call.to_string() + &" ".repeat(200_000);
    let asking =
        padded(json!({"tool_call_id": "a", "tool": "refund", "arguments": refund("a", 300)}));
    let request = head(&format!("{path}/calls?wait=600"), &token, asking.len()) + &asking;
    let _waiter = connect(&server, &request).await;
    eventually("the card", async || database.count("approvals").await == 1).await;

    // The server asks for this body only once it has room for it.
    let calls = format!("{path}/calls");
    let expecting =
        head(&calls, &token, MIB).replace("\r\n\r\n", "\r\nexpect: 100-continue\r\n\r\n");
    let (mut stalled, mut first) = (connect(&server, &expecting).await, [0; 12]);
    stalled.read_exact(&mut first).await.unwrap();
    assert_eq!(&first, b"HTTP/1.1 100");

    // With no declared length, it is read only as far as a small body could go.
    let chunks = futures_util::stream::iter([Ok::<_, String>(padded(large_call(2, 10)))]);
    let chunked = server.request(Method::POST, &calls, ADMIN_TOKEN);
    let queued = tokio::spawn(Answer::to(chunked.body(reqwest::Body::wrap_stream(chunks))));
    server.cli(&["tenants", "create", "other"]).exits(0);
    let elsewhere = server.request(Method::POST, "/v1/runs", ADMIN_TOKEN);
    let elsewhere = elsewhere.header("lockgate-tenant", "other").body("x".repeat(MIB));
    assert_eq!(Answer::to(elsewhere).await.string("detail"), "the body must be a JSON object");
    assert!(!queued.is_finished());
    drop(stalled);
    assert_eq!(queued.await.unwrap().status, 200);
}

/// More than the kernel takes from a sender whose peer does not read.
const LARGE_ANSWER_BYTES: usize = 6 * MIB;

/// A server on which a caller has room for 4 MiB of bodies or of answers, and 2 MiB of waiting calls.
fn with_little_room(database: &TestDatabase, idle_seconds: &str) -> Server {
    Server::spawn(little_room_command(database).env("LOCKGATE_LOAD_IDLE_SECONDS", idle_seconds))
}

fn little_room_command(database: &TestDatabase) -> Command {
    let mut command = Server::command(database);
    command.env("LOCKGATE_LOAD_TENANT_BODY_BYTES", (16 * MIB).to_string());
    command.env("LOCKGATE_CONNECTIONS_TO_PRIVATE_ADDRESSES", "true");
    command.env("LOCKGATE_LIMITS_ARGUMENT_BYTES", (2 * LARGE_ANSWER_BYTES).to_string());
    command
}

fn described_tool(name: &str, bytes: usize) -> Value {
    json!({"name": name, "description": "x".repeat(bytes), "inputSchema": {}})
}

fn large_tool_set() -> Value {
    ["a", "b", "c", "d"].map(|name| described_tool(name, LARGE_ANSWER_BYTES / 4)).into()
}

fn get(path: &str, token: &str) -> String {
    head(path, token, 0).replacen("POST", "GET", 1)
}

fn mcp(path: &str, token: &str, method: &str, params: Value) -> String {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
    let types =
        "\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n\r\n";
    head(path, token, body.len()).replace("\r\n\r\n", types) + &body
}

/// Sends a request, and reads its answer only as far as the status.
async fn leave_unread(server: &Server, request: &str) -> (u16, TcpStream) {
    let (mut stream, mut start) = (connect(server, request).await, [0; 12]);
    timeout(HANG, stream.read_exact(&mut start)).await.unwrap().unwrap();
    (str::from_utf8(&start[9..]).unwrap().parse().unwrap(), stream)
}

async fn brokered_run(server: &Server, tools: Value) -> (String, String) {
    server.run(json!({"tools": tools, "connections": ["shop"]})).await
}

async fn add_connection(server: &Server, remote: &Remote) {
    let put = server.put("/v1/connections/shop", ADMIN_TOKEN, remote.connection(json!({}))).await;
    assert_eq!(put.status, 200, "{}", put.text);
}

#[tokio::test]
async fn an_unread_answer_holds_its_callers_room_until_it_is_read() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    remote.script().tools.push(described_tool("listed", 100_000));
    let server = with_little_room(&database, "600");
    add_connection(&server, &remote).await;
    let (path, token) = brokered_run(&server, large_tool_set()).await;
    let tools = format!("{path}/tools");
    let list = mcp(&format!("{path}/mcp"), &token, "tools/list", json!({}));

    let (status, unread) = leave_unread(&server, &get(&tools, &token)).await;
    assert_eq!(status, 200);
    let refused = server.get(&tools, &token).await;
    assert_eq!(refused.status, 429);
    assert!(refused.text.contains("unread answers to one caller"), "{}", refused.text);
    assert_eq!(leave_unread(&server, &list).await.0, 429);
    // Its small answers, and another caller's large ones, are still sent.
    assert_eq!(server.get(&path, &token).await.status, 200);
    assert_eq!(server.get(&tools, ADMIN_TOKEN).await.status, 200);

    assert!(read_to_close(unread).await.len() > LARGE_ANSWER_BYTES);
    assert_eq!(leave_unread(&server, &list).await.0, 200);
}

/// A new run's path and token, and a large write of its own whose answer is as large.
async fn echoed_write(server: &Server) -> (String, String, String) {
    let (path, token) = server.run(json!({})).await;
    assert_eq!(server.post(&format!("{path}/calls"), &token, large_call(1, 1)).await.status, 200);
    // A result that is not quarantined is sent back whole.
    let result = "x".repeat(LARGE_ANSWER_BYTES);
    let result =
        json!({"tool": "find_order", "arguments": {"order": "x"}, "result": result}).to_string();
    let request = head(&format!("{path}/calls/1/result"), &token, result.len()) + &result;
    (path, token, request)
}

#[tokio::test]
async fn an_answer_to_a_write_is_sent_without_room_and_then_its_caller_is_refused() {
    let database = TestDatabase::new().await;
    let server = with_little_room(&database, "600");
    let (path, token, request) = echoed_write(&server).await;
    let (first, second) =
        (leave_unread(&server, &request).await, leave_unread(&server, &request).await);
    assert_eq!((first.0, second.0), (200, 200));
    assert_eq!(server.get(&path, &token).await.status, 429);
    assert_eq!(server.get(&path, ADMIN_TOKEN).await.status, 200);
    assert!(read_to_close(second.1).await.len() > LARGE_ANSWER_BYTES);
    assert_eq!(server.get(&path, &token).await.status, 200);
}

/// How many of `count` requests, sent together and left unread, were served. The rest were refused.
async fn burst(server: &Server, request: &str, count: usize) -> (usize, Vec<TcpStream>) {
    let answers = join_all((0..count).map(|_| leave_unread(server, request))).await;
    let (statuses, streams): (Vec<u16>, _) = answers.into_iter().unzip();
    assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
    (statuses.iter().filter(|status| **status == 200).count(), streams)
}

#[tokio::test]
async fn a_burst_of_writes_stops_at_its_callers_room_for_answers() {
    let database = TestDatabase::new().await;
    let server = with_little_room(&database, "600");
    let (reader, token) = server.run(json!({"tools": large_tool_set()})).await;
    let (served, _unread) = burst(&server, &echoed_write(&server).await.2, 10).await;
    assert!((2..=3).contains(&served), "{served}");
    assert_eq!(server.get(&format!("{reader}/tools"), &token).await.status, 200);
}

#[tokio::test]
async fn a_burst_of_retries_stops_at_its_callers_room_for_a_kept_result() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let server = with_little_room(&database, "600");
    add_connection(&server, &remote).await;
    let (path, token) = brokered_run(&server, json!([])).await;
    let path = format!("{path}/executions");
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("large", 1)});
    assert!(server.post(&path, &token, &call).await.text.len() > LARGE_ANSWER_BYTES);
    let request = head(&path, &token, call.to_string().len()) + &call.to_string();
    let (served, _unread) = burst(&server, &request, 20).await;
    assert!((1..=3).contains(&served), "{served}");
}

/// A server with little room and a connection to `remote`, on which a tenant has this many waiters.
async fn with_few_waiters(database: &TestDatabase, remote: &Remote, waiters: &str) -> Server {
    let server =
        Server::spawn(little_room_command(database).env("LOCKGATE_LOAD_TENANT_WAITERS", waiters));
    add_connection(&server, remote).await;
    server
}

async fn approve_the_only_card(server: &Server) {
    let cards = server.get("/v1/approvals", ADMIN_TOKEN).await.json["approvals"].take();
    assert_eq!(cards.as_array().unwrap().len(), 1);
    check_health_and_approve(server, cards[0]["id"].as_str().unwrap()).await;
}

#[tokio::test]
async fn calls_that_share_a_card_are_not_refused_for_the_size_of_its_result() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let server = with_few_waiters(&database, &remote, "5").await;
    let (path, token) = brokered_run(&server, json!([])).await;
    let call = json!({"tool": "refund", "arguments": refund("large", 300)}).to_string();
    let request = head(&format!("{path}/executions?wait=600"), &token, call.len()) + &call;

    // The sixth is refused only once five are waiting.
    let calls = (0..6).map(|_| Box::pin(leave_unread(&server, &request)));
    let ((refused, _), _, waiting) = select_all(calls).await;
    assert_eq!(refused, 429);
    approve_the_only_card(&server).await;
    let statuses: Vec<_> = join_all(waiting).await.iter().map(|(status, _)| *status).collect();
    assert_eq!((statuses, remote.calls()), (vec![200; 5], 1));
}

#[tokio::test]
async fn an_mcp_call_with_no_room_for_a_shared_result_hears_that_it_has_run() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let server = with_few_waiters(&database, &remote, "5").await;
    let (path, token) = brokered_run(&server, large_tool_set()).await;
    let params = json!({"name": "refund", "arguments": refund("large", 300)});
    let request = mcp(&format!("{path}/mcp?wait=600"), &token, "tools/call", params);

    // The sixth is answered with its card only once five are waiting.
    let call = async || read_to_close(connect(&server, &request).await).await;
    let (_, _, waiting) = select_all((0..6).map(|_| Box::pin(call()))).await;
    let (status, _all_room) = leave_unread(&server, &get(&format!("{path}/tools"), &token)).await;
    assert_eq!(status, 200);
    approve_the_only_card(&server).await;
    let answers = join_all(waiting).await;
    let with_result = answers.iter().filter(|answer| answer.len() > LARGE_ANSWER_BYTES).count();
    assert_eq!((with_result, count_with(&answers, "has run already"), remote.calls()), (1, 4, 1));
    assert_eq!(count_with(&answers, "unread answers"), 4);
}

#[tokio::test]
async fn with_no_room_to_wait_a_repeated_mcp_call_hears_of_its_card_and_then_runs() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let server = with_few_waiters(&database, &remote, "1").await;
    let (path, token) = brokered_run(&server, json!([])).await;
    let events = server.request(Method::GET, &format!("{path}/events"), &token);
    let _only_waiter = events.header("accept", "text/event-stream").send().await.unwrap();
    let params = json!({"name": "refund", "arguments": refund("a", 300)});
    let request = mcp(&format!("{path}/mcp?wait=600"), &token, "tools/call", params);
    let call = async || read_to_close(connect(&server, &request).await).await;

    assert_eq!(count_with(&[call().await, call().await], "approval_id"), 2);
    approve_the_only_card(&server).await;
    assert_eq!((count_with(&[call().await], "result-number"), remote.calls()), (1, 1));
}

#[tokio::test]
async fn runs_leave_people_room_for_answers() {
    let database = TestDatabase::new().await;
    let server = with_little_room(&database, "600");
    let (listed, _) = server.run(json!({"tools": [described_tool("a", MIB)]})).await;
    let mut unread = Vec::new();
    for expected in [200, 200, 200, 429] {
        let (path, token) = server.run(json!({"tools": large_tool_set()})).await;
        let (status, stream) = leave_unread(&server, &get(&format!("{path}/tools"), &token)).await;
        assert_eq!(status, expected);
        unread.push(stream);
    }
    assert_eq!(server.get(&format!("{listed}/tools"), ADMIN_TOKEN).await.status, 200);
}

#[tokio::test]
async fn an_unread_answer_times_out_and_gives_back_its_room() {
    let database = TestDatabase::sqlite();
    let server = with_little_room(&database, "2");
    let (path, token) = server.run(json!({"tools": large_tool_set()})).await;
    let request = get(&format!("{path}/tools"), &token);
    let (status, mut unread) = leave_unread(&server, &request).await;
    assert_eq!(status, 200);
    let room = eventually("room", async || leave_unread(&server, &request).await.0 == 200);
    timeout(HANG, room).await.unwrap();
    let mut received = Vec::new();
    let ended = timeout(HANG, unread.read_to_end(&mut received)).await.unwrap();
    assert_eq!(ended.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    assert!(received.len() < LARGE_ANSWER_BYTES);
}

#[tokio::test]
async fn an_unfinished_body_times_out() {
    let database = TestDatabase::sqlite();
    let server = Server::spawn(Server::command(&database).env("LOCKGATE_LOAD_BODY_SECONDS", "1"));
    let (path, token) = server.run(json!({})).await;
    let answers = join_all([100, MIB].map(async |length| {
        let request = head(&format!("{path}/calls"), &token, length) + "{";
        read_to_close(connect(&server, &request).await).await
    }));
    // Sooner than the default would end them.
    let answers = timeout(Duration::from_secs(25), answers).await.unwrap();
    assert_eq!(count_with(&answers, "the body took too long to arrive"), 2);
}

#[tokio::test]
async fn large_calls_that_wait_for_cards_leave_room_for_other_bodies() {
    let (database, remote) = (TestDatabase::new().await, Remote::start().await);
    let server = with_little_room(&database, "600");
    add_connection(&server, &remote).await;
    // The policy caps each customer's refunds, so every call has its own.
    let arguments =
        |id: &str| json!({"customer": id, "amount": 300, "note": "x".repeat(MIB + 100)});
    let execution =
        |id: &str| json!({"tool_call_id": id, "tool": "refund", "arguments": arguments(id)});
    let (mut runs, mut waiting) = (Vec::new(), Vec::new());
    for n in 0..4 {
        let (path, token) = brokered_run(&server, json!([])).await;
        let request = if n % 2 == 0 {
            let body = execution(&format!("first-{n}")).to_string();
            head(&format!("{path}/executions?wait=600"), &token, body.len()) + &body
        } else {
            let params = json!({"name": "refund", "arguments": arguments(&format!("first-{n}"))});
            mcp(&format!("{path}/mcp?wait=600"), &token, "tools/call", params)
        };
        waiting.push(connect(&server, &request).await);
        runs.push((path, token));
    }
    eventually("the cards", async || database.count("approvals").await == 4).await;

    for (n, (path, token)) in runs.iter().enumerate() {
        let second = execution(&format!("second-{n}"));
        // This body needs all of its caller's room.
        let read = server.post(&format!("{path}/calls"), token, "x".repeat(4 * MIB)).await;
        assert_eq!(read.string("detail"), "the body must be a JSON object");
        // A second large call gets its card, but has no room to wait for it.
        let refused = server.post(&format!("{path}/executions?wait=600"), token, second).await;
        assert_eq!(refused.status, 429);
        assert!(refused.text.contains("waiting calls from one caller"), "{}", refused.text);
    }
    // Over MCP, such a call is answered with its card.
    let params = json!({"name": "refund", "arguments": arguments("third")});
    let request = mcp(&format!("{}/mcp?wait=600", runs[0].0), &runs[0].1, "tools/call", params);
    let answer = read_to_close(connect(&server, &request).await).await;
    assert!(answer.contains("approval_id"), "{answer}");
    let cards = server.get("/v1/approvals", ADMIN_TOKEN).await.json["approvals"].take();
    for card in cards.as_array().unwrap() {
        check_health_and_approve(&server, card["id"].as_str().unwrap()).await;
    }
    assert_eq!(
        count_with(&join_all(waiting.into_iter().map(read_to_close)).await, "result-number"),
        4
    );
    let (path, token) = &runs[0];
    let retried =
        server.post(&format!("{path}/executions?wait=600"), token, execution("second-0")).await;
    assert_eq!(retried.json["execution"], "succeeded", "{}", retried.text);
}
