mod archive;
mod bundle_dir;
mod database;
mod doors;
mod fixture;
pub mod guest;
mod json_lines;
mod mailroom;
mod oracle;
mod policy_dir;
pub mod power_cut;
mod process;
mod project;
mod provider;
mod remote;

use std::path::{Path, PathBuf};

use lockgate_engine::{Bundle, PolicyFiles};
use lockgate_gate::{Decision, Executed};
use serde_json::{Value, json};

pub use archive::Archive;
pub use bundle_dir::BundleDir;
pub use database::TestDatabase;
pub use doors::{Door, Doors};
pub use fixture::{Fixture, Run};
pub use json_lines::JsonLines;
pub use oracle::{ORACLE_TOKENS, Oracle};
pub use policy_dir::{PAYMENTS_TOOLS, PolicyDir};
pub use process::{ADMIN_TOKEN, Answer, Output, Server, lockgate};
pub use project::Project;
pub use provider::{PROVIDER_KEY, Provider};
pub use remote::{Remote, serve};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Shared by the tests, so that each module is compiled once.
pub fn compile_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled")
}

pub fn example(name: &str) -> Bundle {
    Bundle::read_dir(&repository().join("examples").join(name), &Default::default()).unwrap()
}

/// The refunds example under another name or limit.
pub fn refunds(name: &str, daily_limit: u64) -> Bundle {
    let policy = PolicyFiles {
        name: "limits".parse().unwrap(),
        module: include_bytes!("../../../examples/refunds/refunds.wasm").into(),
        settings: json!({"daily_limit": daily_limit, "ask_above": 200}).to_string().into(),
    };
    Bundle::new(name.parse().unwrap(), vec![policy]).unwrap()
}

/// The tools of the refunds example: `find_order`, which only reads, and `refund`.
pub fn tools() -> Value {
    let list: Value =
        serde_json::from_str(include_str!("../../../examples/refunds/tools.json")).unwrap();
    list["tools"].clone()
}

pub fn refund(customer: &str, amount: u64) -> Value {
    json!({"customer": customer, "amount": amount})
}

/// `verdict source code`, for tables.
pub fn brief(decision: &Decision) -> String {
    format!("{} {} {}", decision.verdict, decision.source, decision.reason.code)
}

/// The same, and then how far the call got.
pub fn outcome(executed: &Executed) -> String {
    format!("{} {}", brief(&executed.decision), executed.execution)
}

/// `base`, with the members of `extra` added or replaced.
pub fn merged(mut base: Value, extra: Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

/// What a retry gets, given the first answer.
pub fn repeat_of(first: &Value) -> Value {
    merged(first.clone(), json!({"repeat": true}))
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, expected: &str) {
    let text = text.to_string();
    assert!(text.contains(expected), "expected {expected:?} in: {text:.2000}");
}

/// Waits for what happens in the background. The bound only keeps a failure from hanging.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds().await {
        assert!(start.elapsed().as_secs() < 120, "never happened: {what}");
        tokio::time::sleep(std::time::Duration::from_millis(25)).await;
    }
}

/// A number from the environment, for a longer or a repeated run.
pub fn env_number(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

pub fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}
