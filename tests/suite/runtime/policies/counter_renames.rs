//! A change that would reset a policy's counters is told, and a rename can keep them.

use serde_json::json;

use crate::support::{BundleDir, Server, TestDatabase, assert_mentions, refund};

fn describe(dir: &BundleDir, policy: &str) {
    let files = "module = 'refunds.wasm'\nsettings = 'limits.json'";
    dir.write("bundle.toml", &format!("name = 'refunds'\n[[policy]]\n{files}\n{policy}"));
}

async fn refund_200(server: &Server) -> String {
    let (run, token) = server.run(json!({})).await;
    let call = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("a", 200)});
    server.post(&format!("{run}/calls"), &token, call).await.string("verdict")
}

#[tokio::test]
async fn diff_backtest_and_activation_tell_of_a_rename_that_resets_counters() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(300));
    let server = Server::spawn(&mut Server::without_bundles(&database));
    let bundle = |command, flag| server.cli(&["bundle", command, dir.arg(), flag]);
    let diff = || server.cli(&["bundle", "diff", dir.arg()]).exits(0);
    bundle("push", "--activate").exits(0);
    assert_eq!(refund_200(&server).await, "allow");

    describe(&dir, "name = 'caps'\ncounters = 'limits'");
    let told = diff()
        + &bundle("backtest", "--fail-if-more-permissive").exits(0)
        + &bundle("push", "--activate").exits(0);
    assert!(
        told.contains("keeps its counters under `limits`") && !told.contains("reset"),
        "{told}"
    );
    assert_eq!(refund_200(&server).await, "deny");
    let exported = dir.beside("all.jsonl");
    server.cli(&["audit", "export", "--all", "--output", &exported]).exits(0);
    server.cli(&["audit", "replay", &exported]).exits(0);

    describe(&dir, "name = 'caps'");
    assert_mentions(diff(), r#"counters = "limits""#);
    assert_mentions(bundle("backtest", "--fail-if-more-permissive").exits(1), "would be reset");
    assert_mentions(bundle("push", "--activate").exits(0), r#"counters = "limits""#);
    server.logged("stop counting").await;
    assert_eq!(refund_200(&server).await, "allow");

    let rolled_back = server.cli(&["bundle", "rollback", "refunds"]).exits(0);
    assert!(
        rolled_back.contains("`caps`") && !rolled_back.contains("bundle.toml"),
        "{rolled_back}"
    );
}

#[tokio::test]
async fn a_backtest_fails_on_a_counter_that_is_renamed_inside_a_policy() {
    let (old, new) = (BundleDir::new(0), BundleDir::new(0));
    let backtest = |counter: &str| {
        for (dir, counter) in [(&old, "paid"), (&new, counter)] {
            let policy = "name = 'rules'\nmodule = 'builtin:rules'\nsettings = 'rules.yaml'";
            dir.write("bundle.toml", &format!("name = 'refunds'\n[[policy]]\n{policy}"));
            let rules = json!({
                "default": "allow",
                "counters": {counter: {"tool": "refund", "add": "amount", "scope": "tenant", "per": "day"}},
                "rules": [{"name": "limit", "verdict": "deny", "counters": {counter: {"above": 500}}}],
            });
            dir.write("rules.yaml", &rules.to_string());
        }
        let mut command = crate::support::lockgate(&["bundle", "backtest", new.arg()]);
        command.args(["--against", old.arg(), "--calls", "-", "--fail-if-more-permissive"]);
        let call = json!({"tool": "refund", "arguments": refund("a", 200)});
        crate::support::Output::of(&mut command, call.to_string())
    };
    backtest("paid").exits(0);
    assert_mentions(backtest("refunded").exits(1), "counters of `rules` would be reset");
}

#[test]
fn two_policies_cannot_share_counters() {
    let dir = BundleDir::new(300);
    describe(&dir, "name = 'a'\n[[policy]]\nname = 'b'\ncounters = 'a'\nmodule = 'refunds.wasm'");
    let refusal = lockgate_engine::Bundle::read_dir(&dir.path, &Default::default()).err().unwrap();
    assert_mentions(refusal, "`a` and `b` would both keep their counters under `a`");
}
