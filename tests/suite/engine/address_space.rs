//! The server under `ulimit -v`, which leaves no room for the instance pool.

#![cfg(target_os = "linux")]

use std::process::Command;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{
    ADMIN_TOKEN, Server, TestDatabase,
    guest::{ALLOW, DENY, bundle, guest},
    refund, repository,
};

const NO_POOL: &str = "without the instance pool";

fn limited(command: &Command, gigabytes: u64) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!(r#"ulimit -v {} && exec "$0" "$@""#, gigabytes * 1_000_000));
    shell.arg(command.get_program()).args(command.get_args()).current_dir(repository());
    shell.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}

/// Activates a policy that grows its memory, and denies unless that worked and kept its contents.
async fn activate_growing(server: &Server, megabytes: u64) {
    let pages = megabytes * 16;
    let body = format!(
        "(if (result i32)
           (i32.and (i32.ne (memory.grow (i32.const {pages})) (i32.const -1))
                    (i32.eq (i32.load8_u (i32.const 512)) (i32.const 110)))
           (then {ALLOW}) (else {DENY}))"
    );
    let digest = server.push(&bundle("growing", [guest(&body)]).into()).await.string("digest");
    let activated =
        server.post("/v1/bundles/growing/activate", ADMIN_TOKEN, json!({"digest": digest}));
    assert_eq!(activated.await.status, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_is_answered_within_8_or_4_gb_and_the_pool_is_used_with_no_limit() {
    for gigabytes in [Some(8), Some(4), None] {
        let database = TestDatabase::new().await;
        let command = Server::command(&database);
        let mut command = gigabytes.map(|size| limited(&command, size)).unwrap_or(command);
        if gigabytes == Some(4) {
            // As many threads, and as many of glibc's arenas, as a machine with 64 cores has.
            command.envs([("TOKIO_WORKER_THREADS", "64"), ("RAYON_NUM_THREADS", "64")]);
            command.env("MALLOC_ARENA_MAX", "512");
        }
        let server = Server::spawn(&mut command);
        activate_growing(&server, 100).await;
        let calls_of_a_run = async |index: usize| {
            let bundle = ["refunds", "growing"][index % 2];
            let (run, token) = server.run(json!({"bundle": bundle})).await;
            for id in 0..12 {
                let (amount, expected) =
                    if bundle == "refunds" && id % 2 == 0 { (9000, "deny") } else { (1, "allow") };
                let arguments = refund(&index.to_string(), amount);
                let call = json!({"tool_call_id": id.to_string(), "tool": "refund", "arguments": arguments});
                let answer = server.post(&format!("{run}/calls"), &token, call).await;
                let found = (answer.status, answer.json["verdict"].as_str());
                assert_eq!(found, (200, Some(expected)), "{gigabytes:?} GB: {}", answer.text);
            }
        };
        join_all((0..32).map(calls_of_a_run)).await;
        assert_eq!(server.log().contains(NO_POOL), gigabytes.is_some());
    }
}

#[tokio::test]
async fn memory_that_the_system_refuses_is_no_verdict_of_the_policys() {
    let database = TestDatabase::new().await;
    let mut command = Server::command(&database);
    command.env("LOCKGATE_LIMITS_GUEST_MEMORY_BYTES", (4_u64 << 30).to_string());
    let server = Server::spawn(&mut limited(&command, 4));
    activate_growing(&server, 4000).await;
    let (run, token) = server.run(json!({"bundle": "growing"})).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 1)});
    let answer = server.post(&format!("{run}/calls"), &token, call).await;
    assert_eq!(answer.status, 503, "{}", answer.text);
}
