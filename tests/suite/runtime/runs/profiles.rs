//! What a token that is bound to a profile cannot get by leaving things out, or by naming someone.

use lockgate_api::Error;
use lockgate_runtime::identity::Caller;
use serde_json::{Value, json};

use crate::support::{
    Fixture, Remote, Run, assert_mentions, brief,
    guest::{ALLOW, bundle_of},
    merged, typed,
};

async fn bound_to(fixture: &Fixture, profile: Value) -> Caller {
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let profile = typed(merged(json!({"bundle": "test", "tools": []}), profile));
    gate.runtime.profiles.put_profile(admin, &"desk".parse().unwrap(), profile).await.unwrap();
    fixture.member("app", json!({"roles": ["client"]})).await;
    let token = gate
        .runtime
        .members
        .create_token(admin, typed(json!({"member": "app", "profile": "desk"})));
    gate.runtime.authenticator.authenticate(&token.await.unwrap().token).await.unwrap()
}

async fn create(fixture: &Fixture, caller: &Caller, new: Value) -> Result<Run, Error> {
    Ok(fixture.run_from(fixture.gate.runtime.run_creator.create_run(caller, typed(new)).await?))
}

fn pattern(name: &str) -> Value {
    json!({"name": name, "inputSchema": {}, "declaration": {"pattern": true}})
}

#[tokio::test]
async fn a_tool_that_is_left_out_does_not_come_back_under_a_pattern() {
    let remote = Remote::start().await;
    let fixture = Fixture::configured(bundle_of(&[ALLOW]), Fixture::to_loopback).await;
    let shop = remote.connection(json!({"prefix": "mcp__shop__"}));
    fixture.connect(&fixture.admin, "shop", shop).await.unwrap();
    let tool = json!({"name": "write", "inputSchema": {"required": ["path"]}});
    for (name, prefix) in [("files", "mcp__files__"), ("other", "other__")] {
        let new = typed(json!({"command": ["server"], "tools": [tool], "prefix": prefix}));
        fixture
            .gate
            .capabilities
            .put_capability(&fixture.admin, &name.parse().unwrap(), new)
            .await
            .unwrap();
    }
    let profile = json!({"tools": [pattern("mcp__*")], "capabilities": ["files", "other"], "connections": ["shop"]});
    let bound = bound_to(&fixture, profile).await;

    for (new, expected) in [
        (json!({}), "deny schema invalid_arguments"),
        (json!({"capabilities": ["files"]}), "deny schema invalid_arguments"),
        (json!({"capabilities": [], "tools": []}), "deny capability unknown_tool"),
    ] {
        let run = create(&fixture, &bound, new).await.unwrap();
        assert_eq!(brief(&run.ask("mcp__files__write", json!({})).await), expected);
    }
    for (field, tool) in [("capabilities", "`mcp__files__write`"), ("connections", "`mcp__shop__")]
    {
        let Err(Error::Forbidden(why)) = create(&fixture, &bound, json!({field: []})).await else {
            panic!("{field}")
        };
        assert!(why.starts_with(field) && why.contains(tool), "{why}");
    }
}

#[tokio::test]
async fn a_bound_token_names_another_invoker_only_if_its_profile_says_so() {
    let fixture = Fixture::with(bundle_of(&[ALLOW])).await;
    let bound = bound_to(&fixture, json!({})).await;
    create(&fixture, &bound, json!({"invoker": "app"})).await.unwrap();
    let refusal = create(&fixture, &bound, json!({"invoker": "ada"})).await.err().unwrap();
    assert_mentions(refusal, "invoker");

    let bound = bound_to(&fixture, json!({"open_invoker": true})).await;
    let run = create(&fixture, &bound, json!({"invoker": "ada"})).await.unwrap();
    assert_eq!(run.view().await.invoker.unwrap().as_str(), "ada");
}
