//! Real clients, through Lockgate, to real servers. `scripts/test-clients` installs them.

mod git;
mod mcp;

use std::process::Command;

use serde_json::json;

use crate::{
    broker::model_proxy::Proxy,
    support::{JsonLines, repository},
};

/// One of the programs in tests/clients.
fn program(file: &str) -> Command {
    let mut command = Command::new(if file.ends_with(".py") { "python3" } else { "node" });
    command.arg(repository().join("tests/clients").join(file));
    command
}

#[tokio::test]
#[ignore = "needs scripts/test-clients"]
async fn the_official_anthropic_and_openai_sdks_stream_through_the_proxy() {
    let proxy = Proxy::start().await;
    let (run, token) = proxy.run(json!({"max_cost": 50_000})).await;
    let mut command = program("models.py");
    command.args([&proxy.server.url, &token]);
    let refusal = "402 Lockgate: the run's budget has too little left (max_cost is 50000)";
    let expected = json!({"anthropic": ["Hello", 5, refusal], "openai": ["Hello", 5, refusal]});
    assert_eq!(JsonLines::start(command).receive().await, expected);
    assert_eq!(proxy.used(&run).await, [65 + 2 * 35, 245 + 2 * 125]);
}
