//! What a run or a tenant whose policy never ends does to the others.
//!
//! Nothing here is timed. The offender's guests have the fuel and the time to outlast the test, so
//! the others get their answers only if they did not have to wait for those guests.

use std::{num::NonZero, thread::available_parallelism, time::Duration};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::timeout};

use crate::support::{
    ADMIN_TOKEN, Answer, Server, TestDatabase,
    guest::{DENY, LOOP, guest, on_refund},
    refund, tools,
};

/// This only keeps a failure from hanging.
const HANG_TIMEOUT: Duration = Duration::from_secs(120);

/// A run's path and its token.
type Run = (String, String);

/// How many requests a tenant may have in flight. It is over twice the threads for slow policies.
fn tenant_requests() -> usize {
    8 * available_parallelism().map_or(1, NonZero::get).max(4)
}

/// The default tenant has `refunds`, whose policy is quick, and `slow`, whose policy needs a thread.
fn start(database: &TestDatabase) -> Server {
    let server = Server::spawn(
        Server::command(database)
            .env("LOCKGATE_LIMITS_GUEST_FUEL", (u64::MAX / 100).to_string())
            .env("LOCKGATE_LIMITS_GUEST_DEADLINE_MS", (3 * HANG_TIMEOUT).as_millis().to_string())
            .env("LOCKGATE_LOAD_TENANT_REQUESTS", tenant_requests().to_string()),
    );
    let count_then_deny_refunds = format!(
        "(loop $next (br_if $next (i32.lt_u
           (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const 3000000))))
         {}",
        on_refund(DENY)
    );
    server.publish_module("default", "slow", &guest(&count_then_deny_refunds));
    server
}

async fn looping_runs(server: &Server, tenant: &str, count: usize) -> Vec<Run> {
    server.publish_module(tenant, "looping", &guest(LOOP));
    let mut runs = Vec::new();
    for _ in 0..count {
        let request = server.request(Method::POST, "/v1/runs", ADMIN_TOKEN);
        let body = json!({"bundle": "looping", "tools": tools()});
        let run = Answer::to(request.header("lockgate-tenant", tenant).json(&body)).await;
        runs.push((format!("/v1/runs/{}", run.string("id")), run.string("token")));
    }
    runs
}

fn call(server: &Server, run: &Run, id: &str, tool: &str, arguments: Value) -> RequestBuilder {
    let body = json!({"tool_call_id": id, "tool": tool, "arguments": arguments});
    server.request(Method::POST, &format!("{}/calls", run.0), &run.1).json(&body)
}

/// Has `offenders` send more calls than they may have in flight, and checks that two other runs
/// get right answers while those calls are still looping.
async fn assert_others_are_served(server: &Server, offenders: &[Run]) {
    let quick = server.run(json!({})).await;
    let slow = server.run(json!({"bundle": "slow"})).await;

    let mut looping = JoinSet::new();
    for (id, run) in offenders.iter().cycle().take(tenant_requests() + 1).enumerate() {
        looping.spawn(Answer::to(call(server, run, &id.to_string(), "refund", refund("a", 1))));
    }
    // A refusal proves that the offender has all the calls in flight that it may have.
    let refused = looping.join_next().await.unwrap().unwrap();
    assert_eq!(refused.status, 429, "{}", refused.text);

    for round in 0..5 {
        let customer = round.to_string();
        let cases = [
            (&quick, "refund", refund(&customer, 100), "allow"),
            (&quick, "refund", refund(&customer, 300), "require_approval"),
            (&quick, "refund", refund(&customer, 900), "deny"),
            (&slow, "find_order", json!({"order": "1"}), "allow"),
            (&slow, "refund", refund(&customer, 1), "deny"),
        ];
        for (case, (run, tool, arguments, verdict)) in cases.into_iter().enumerate() {
            let id = format!("{round}-{case}");
            let answer = Answer::to(call(server, run, &id, tool, arguments)).await;
            let found = json!([answer.json["verdict"], answer.json["source"]]);
            assert_eq!(found, json!([verdict, "policy"]), "{}", answer.text);
        }
    }

    while let Some(ended) = looping.try_join_next() {
        assert_eq!(ended.unwrap().status, 429, "a looping guest ended");
    }
    assert!(looping.len() > tenant_requests() / 2, "only {} calls are looping", looping.len());
}

#[tokio::test]
async fn looping_guests_do_not_stall_other_runs() {
    let database = TestDatabase::new().await;
    let server = start(&database);
    let offender = looping_runs(&server, "default", 1).await;
    let served = timeout(HANG_TIMEOUT, assert_others_are_served(&server, &offender)).await;
    served.expect("the other runs waited for the looping one");
}

#[tokio::test]
async fn a_tenant_of_looping_guests_does_not_stall_another_tenant() {
    let database = TestDatabase::new().await;
    let server = start(&database);
    server.cli(&["tenants", "create", "offender"]).exits(0);
    // With so many runs, only the tenant's own share holds them back.
    let offenders = looping_runs(&server, "offender", tenant_requests() / 2).await;
    let served = timeout(HANG_TIMEOUT, assert_others_are_served(&server, &offenders)).await;
    served.expect("the other tenant waited for the looping one");
}
