//! Connections: whose they are, how they are authorized, and what a run freezes of them.

use std::collections::HashMap;

use futures_util::future::join_all;
use lockgate_api::{Error, Vote};
use lockgate_gate::{ConnectionStatus, ExecutionStatus};
use lockgate_runtime::identity::Caller;
use serde_json::{Value, json};

use crate::{
    broker::executions::{brokered, shop},
    support::{Fixture, Remote, assert_mentions, merged, outcome, refund, tools},
};

fn with_credential(credential: &str) -> Value {
    json!({"auth": {"type": "static", "credential": credential}})
}

fn parsed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

#[tokio::test]
async fn reconnecting_or_removing_refuses_the_runs_in_flight_and_an_edit_does_not() {
    let remote = Remote::start().await;
    remote.script().token = Some("first-secret".into());
    let (fixture, run) = brokered(&remote, with_credential("first-secret")).await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let edited = merged(with_credential("first-secret"), json!({"trust_read_only_hints": true}));
    fixture.connect(admin, "shop", remote.connection(edited)).await.unwrap();
    assert_eq!(run.execute("refund", refund("c", 1)).await.execution, ExecutionStatus::Succeeded);
    let pending = run.execute("refund", refund("c", 300)).await.decision;

    remote.script().token = Some("second-secret".into());
    gate.connections
        .reconnect(admin, &shop(), parsed(json!({"credential": "second-secret\n"})))
        .await
        .unwrap();
    assert_eq!(
        outcome(&run.execute("refund", refund("c", 1)).await),
        "deny binding reconnected prepared"
    );
    assert_eq!(
        fixture.vote(&pending, Vote::Approve).await.unwrap().call.reason.code.as_str(),
        "reconnected"
    );
    let later = fixture.connected_run(json!({})).await;
    assert_eq!(later.execute("refund", refund("c", 1)).await.execution, ExecutionStatus::Succeeded);

    gate.connections.remove_connection(admin, &shop()).await.unwrap();
    fixture
        .connect(admin, "shop", remote.connection(with_credential("second-secret")))
        .await
        .unwrap();
    assert_eq!(
        outcome(&run.execute("refund", refund("c", 1)).await),
        "deny binding connection_removed prepared"
    );
    assert_eq!(remote.calls(), 2);
    assert!(
        !fixture.database.holds("first-secret").await
            && !fixture.database.holds("second-secret").await
    );
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_personal_connection_and_its_cards_are_its_owners_alone() {
    let (remote, fixture) = (Remote::start().await, Fixture::with_loopback().await);
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    // An ask that names a group would need its members too.
    let policy = lockgate_engine::PolicyFiles {
        name: "rules".parse().unwrap(),
        module: lockgate_engine::builtin::module("builtin:rules").unwrap().into(),
        settings: "{default: allow, rules: [{name: large, verdict: ask, arguments: {amount: {above: 200}}}]}".into(),
    };
    let rules = lockgate_engine::Bundle::new("refunds".parse().unwrap(), vec![policy]);
    gate.runtime.bundles.publish(admin, rules.unwrap()).await.unwrap();
    let member = async |name, role: &str| fixture.member(name, json!({"roles": [role]})).await;
    let (ada, platform, other, boss) = (
        member("ada", "client").await,
        member("platform", "client").await,
        member("other", "client").await,
        member("boss", "owner").await,
    );
    let personal = remote.connection(json!({"owner": "ada", "delegates": ["platform"]}));
    for (caller, connection) in
        [(&other, personal.clone()), (&ada, remote.connection(json!({}))), (&ada, personal.clone())]
    {
        assert!(matches!(
            fixture.connect(caller, "shop", connection).await,
            Err(Error::Forbidden(_))
        ));
    }
    fixture.connect(&ada, "own", merged(personal.clone(), json!({"prefix": null}))).await.unwrap();
    fixture.connect(&boss, "shop", personal).await.unwrap();
    assert!(gate.connections.connections(&other, None).await.unwrap().items.is_empty());

    let create = async |caller: &Caller, invoker: Option<&str>| {
        gate.runtime.run_creator.create_run(caller, parsed(json!({"bundle": "refunds", "connections": ["shop"], "invoker": invoker, "hand_over": true}))).await
    };
    for (caller, invoker) in [
        (&other, Some("ada")),
        (&boss, Some("ada")),
        (&platform, None),
        (admin, None),
        (&ada, Some("other")),
    ] {
        assert_mentions(create(caller, invoker).await.unwrap_err(), "personal connection");
    }
    create(&ada, None).await.unwrap();
    let run = fixture.run_from(create(&platform, Some("ada")).await.unwrap());

    let handed_over = json!({"tool_call_id": "1", "tool": "refund", "arguments": refund("c", 300), "hand_over": true});
    let card = gate
        .runtime
        .decider
        .decide(admin, &run.id, parsed(handed_over))
        .await
        .unwrap()
        .approval_id
        .unwrap();
    for (caller, vote) in [
        (admin, Vote::Approve),
        (admin, Vote::Deny),
        (&boss, Vote::Approve),
        (&boss, Vote::Deny),
        (&platform, Vote::Deny),
    ] {
        assert!(matches!(
            gate.runtime.approvals.decide_approval(caller, &card, vote.into()).await,
            Err(Error::Forbidden(_))
        ));
    }
    let mine = async |caller| {
        gate.runtime
            .approvals
            .approvals(caller, parsed(json!({"mine": true})))
            .await
            .unwrap()
            .approvals
    };
    assert_eq!(
        (mine(&ada).await[0].reserved_for.as_ref().unwrap().as_str(), mine(&boss).await.len()),
        ("ada", 0)
    );
    assert_eq!(
        gate.runtime
            .approvals
            .decide_approval(&ada, &card, Vote::Approve.into())
            .await
            .unwrap()
            .call
            .reason
            .code
            .as_str(),
        "approved"
    );
    assert_eq!(run.execute("refund", refund("c", 1)).await.execution, ExecutionStatus::Succeeded);

    let as_boss = gate
        .executor
        .execute(&boss, &run.id, parsed(json!({"tool": "refund", "arguments": refund("c", 2)})))
        .await;
    assert_mentions(as_boss.unwrap_err(), "is personal");

    gate.runtime.members.remove_member(admin, &"ada".parse().unwrap()).await.unwrap();
    member("ada", "client").await;
    assert_eq!(
        outcome(&run.execute("refund", refund("c", 1)).await),
        "deny binding owner_inactive prepared"
    );
}

#[tokio::test]
async fn oauth_uses_pkce_spends_each_refresh_token_once_and_ends_with_its_grant() {
    let (remote, fixture) = (Remote::start().await, Fixture::with_loopback().await);
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let auth = json!({"type": "oauth", "client_id": "id", "scopes": ["a", "b"], "authorization_url": format!("{}/authorize", remote.url), "token_url": format!("{}/token", remote.url)});
    remote.script().token = Some("none yet".into());
    let created =
        fixture.connect(admin, "shop", remote.connection(json!({"auth": auth}))).await.unwrap();
    assert_eq!(created.value.status, ConnectionStatus::NeedsAuthorization);
    assert_mentions(
        fixture.try_run(json!({"connections": ["shop"]})).await.err().unwrap(),
        "must be authorized",
    );
    let start = async || {
        let url = reqwest::Url::parse(
            &gate.connections.authorize(admin, &shop()).await.unwrap().authorization_url,
        )
        .unwrap();
        let query: HashMap<_, _> = url.query_pairs().into_owned().collect();
        assert_eq!(
            [&query["code_challenge_method"], &query["scope"], &query["resource"]],
            ["S256", "a b", &format!("{}/mcp", remote.url)]
        );
        remote.script().challenge.clone_from(&query["code_challenge"]);
        query["state"].clone()
    };
    let late = start().await;
    fixture.advance_ms(600_000);
    assert_mentions(
        gate.connections.finish_authorization(&late, "the-code").await.unwrap_err(),
        "expired",
    );
    assert_mentions(
        gate.connections.finish_authorization(&start().await, "a-guess").await.unwrap_err(),
        "invalid_grant",
    );
    let state = start().await;
    assert_eq!(
        gate.connections.finish_authorization(&state, "the-code").await.unwrap().value.snapshot,
        1
    );
    assert_mentions(
        gate.connections.finish_authorization(&state, "the-code").await.unwrap_err(),
        "used",
    );

    let (run, replica) = (fixture.connected_run(json!({})).await, fixture.replica().await);
    let runs = [run.clone(), run.on(&replica), fixture.connected_run(json!({})).await];
    let call_all = async || {
        let all = join_all(
            runs.iter().zip(1..).map(|(run, amount)| run.execute("refund", refund("echo", amount))),
        )
        .await;
        assert!(!json!(all).to_string().contains("planted"));
        all.iter().map(outcome).collect::<Vec<_>>()
    };
    for (tokens_issued, event) in (1..).zip(["nothing", "expiry", "revocation"]) {
        match event {
            "expiry" => fixture.advance_ms(3_600_000),
            "revocation" => remote.script().token = Some("another".into()),
            _ => {}
        }
        assert_eq!(call_all().await, ["allow policy allowed succeeded"; 3], "{event}");
        assert_eq!(remote.script().tokens_issued, tokens_issued);
    }
    assert!(!fixture.database.holds("planted").await);

    remote.script().refresh_token = None;
    fixture.advance_ms(3_600_000);
    assert_eq!(call_all().await, ["deny binding needs_authorization prepared"; 3]);
    gate.connections.finish_authorization(&start().await, "the-code").await.unwrap();
    assert_eq!(call_all().await, ["deny binding reconnected prepared"; 3]);
}

#[tokio::test]
async fn a_list_is_paged_to_its_end_and_one_bad_tool_costs_only_itself() {
    for is_stateless in [false, true] {
        let remote = Remote::start().await;
        {
            let mut script = remote.script();
            (script.is_stateless, script.pages_for_ever) = (is_stateless, true);
            script.tools.extend([
                json!({"name": "a", "inputSchema": 7}),
                json!({"name": "b", "inputSchema": {"type": 7}}),
                json!({"inputSchema": {}}),
            ]);
        }
        let (_fixture, run) = brokered(&remote, json!({})).await;
        assert_eq!(
            run.created.uncallable.iter().map(|each| each.tool.as_str()).collect::<Vec<_>>(),
            ["a", "b"]
        );
        assert_eq!(
            outcome(&run.execute("a", json!({})).await),
            "deny schema unusable_schema prepared"
        );
        assert_eq!(
            run.execute("refund", refund("c", 1)).await.execution,
            ExecutionStatus::Succeeded
        );
    }
}

#[tokio::test]
async fn a_server_is_believed_to_only_read_when_the_operator_says_so() {
    let remote = Remote::start().await;
    let refund_tool = merged(
        remote.script().tools[1].clone(),
        json!({"annotations": {"readOnlyHint": true}, "declaration": {"read_only": true}}),
    );
    remote.script().tools[1] = refund_tool;
    for (curation, expected) in [
        (json!({}), "deny"),
        (json!({"trust_read_only_hints": true}), "allow"),
        (json!({"trust_read_only_hints": true, "declarations": {"refund": {}}}), "deny"),
        (json!({"declarations": {"refund": {"read_only": true}}}), "allow"),
    ] {
        let (fixture, _) = brokered(&remote, curation).await;
        let run = fixture.connected_run(json!({"trust_tier": "read_only"})).await;
        assert_eq!(
            run.execute("refund", refund("c", 1)).await.decision.verdict.to_string(),
            expected
        );
    }
}

#[tokio::test]
async fn a_run_freezes_a_capabilitys_version_and_refuses_names_that_collide() {
    let remote = Remote::start().await;
    let (fixture, _) = brokered(&remote, json!({"prefix": "local__"})).await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let register = async |command: &str| {
        let new = parsed(json!({"command": [command], "tools": tools()}));
        gate.capabilities
            .put_capability(admin, &"local".parse().unwrap(), new)
            .await
            .unwrap()
            .version
    };
    assert_eq!([register("one").await, register("one").await, register("two").await], [1, 1, 2]);
    for (wanted, command) in [("local:1", "one"), ("local", "two")] {
        let run = fixture.run(json!({"tools": null, "capabilities": [wanted]})).await;
        register("three").await;
        assert_eq!(
            gate.capabilities.run_tools(admin, &run.id).await.unwrap().capabilities[0]
                .bundle
                .command,
            [command]
        );
        assert_eq!(
            run.call("1", "local__refund", json!({})).await.reason.code.as_str(),
            "invalid_arguments"
        );
        register("two").await;
    }
    for (options, expected) in [
        (
            json!({"connections": ["shop"], "capabilities": ["local"]}),
            "`find_order` of `shop` and `find_order` of `local` would both be named `local__find_order`",
        ),
        (
            json!({"connections": ["shop"], "tools": [{"name": "local__refund"}]}),
            "own tools and `refund` of `shop`",
        ),
        (
            json!({"connections": ["shop"], "tools": [{"name": "x", "declaration": {"connection": "shop"}}]}),
            "declares a `connection`",
        ),
        (json!({"capabilities": ["local:0"]}), "there is no \"local:0\""),
    ] {
        assert_mentions(fixture.try_run(options).await.err().unwrap(), expected);
    }

    fixture.member("hook", json!({"roles": ["client"]})).await;
    gate.runtime
        .profiles
        .put_profile(
            admin,
            &shop(),
            parsed(json!({"bundle": "refunds", "capabilities": ["local"]})),
        )
        .await
        .unwrap();
    let token = gate
        .runtime
        .members
        .create_token(admin, parsed(json!({"member": "hook", "profile": "shop"})))
        .await
        .unwrap()
        .token;
    let bound = gate.runtime.authenticator.authenticate(&token).await.unwrap();
    let run = fixture
        .run_from(gate.runtime.run_creator.create_run(&bound, parsed(json!({}))).await.unwrap());
    assert_eq!(run.view().await.capabilities.len(), 1);
    assert_mentions(
        gate.runtime
            .run_creator
            .create_run(&bound, parsed(json!({"connections": ["shop"]})))
            .await
            .unwrap_err(),
        "only be tightened",
    );
}

#[tokio::test]
async fn a_bad_connection_is_refused_with_its_cause_and_a_private_address_needs_leave() {
    let (remote, mut fixture) = (Remote::start().await, Fixture::with_loopback().await);
    for (extra, expected) in [
        (json!({"url": format!("{}/nothing", remote.url)}), "HTTP 404"),
        (json!({"url": "file:///etc/hosts"}), "url: expected an http"),
        (json!({"prefix": "a b"}), "prefix: a prefix is"),
        (json!({"owner": "nobody"}), "there is no member"),
        (json!({"declarations": {"refnud": {}}}), "no tool \"refnud\""),
        (
            json!({"declarations": {"refund": {"touches": {"reads": ["pth"]}}}}),
            "not among the properties",
        ),
        (with_credential("two\nlines"), "control character"),
        (with_credential(""), "under 6 bytes"),
    ] {
        assert_mentions(
            fixture.connect(&fixture.admin, "shop", remote.connection(extra)).await.unwrap_err(),
            expected,
        );
    }
    let by_name = json!({"url": format!("{}/mcp", remote.url.replace("127.0.0.1", "localhost"))});
    fixture.connect(&fixture.admin, "shop", remote.connection(by_name.clone())).await.unwrap();
    let run = fixture.connected_run(json!({})).await;

    fixture.config.connections_to_private_addresses = false;
    fixture.restart().await;
    let lists = remote.script().lists;
    for extra in [json!({}), by_name] {
        assert_mentions(
            fixture.connect(&fixture.admin, "new", remote.connection(extra)).await.unwrap_err(),
            "`connections_to_private_addresses` is off",
        );
    }
    assert_mentions(
        fixture.rejoin(&run).execute("refund", refund("c", 1)).await.problem.unwrap(),
        "not a public address",
    );
    assert_eq!((remote.calls(), remote.script().lists), (0, lists));
}

#[tokio::test]
async fn a_member_who_is_only_an_auditor_reads_their_own_connection_and_changes_nothing() {
    let (remote, fixture) = (Remote::start().await, Fixture::with_loopback().await);
    let (gate, own) = (&fixture.gate, &"own".parse().unwrap());
    let with_auth = |auth| remote.connection(json!({"owner": "ada", "prefix": null, "auth": auth}));
    let with_secret = with_auth(json!({"type": "static", "credential": "first-secret"}));
    let with_oauth = with_auth(
        json!({"type": "oauth", "client_id": "id", "authorization_url": remote.url, "token_url": format!("{}/token", remote.url)}),
    );
    let ada = fixture.member("ada", json!({"roles": ["auditor", "client"]})).await;
    fixture.connect(&ada, "own", with_secret.clone()).await.unwrap();
    gate.connections.refresh_tools(&ada, own).await.unwrap();
    fixture.connect(&ada, "shop", with_oauth).await.unwrap();
    let link = gate.connections.authorize(&ada, &shop()).await.unwrap().authorization_url;
    let link: HashMap<_, _> =
        reqwest::Url::parse(&link).unwrap().query_pairs().into_owned().collect();
    remote.script().challenge.clone_from(&link["code_challenge"]);

    let ada = fixture.member("ada", json!({"roles": ["auditor"]})).await;
    let (before, lists) =
        (gate.connections.connection(&ada, own).await.unwrap().value, remote.script().lists);
    let reconnection = parsed(json!({"credential": "second-secret"}));
    for (what, refusal) in [
        ("finish", gate.connections.finish_authorization(&link["state"], "the-code").await.err()),
        ("create", fixture.connect(&ada, "new", with_secret.clone()).await.err()),
        ("replace", fixture.connect(&ada, "own", with_secret).await.err()),
        ("refresh", gate.connections.refresh_tools(&ada, own).await.err()),
        ("reconnect", gate.connections.reconnect(&ada, own, reconnection).await.err()),
        ("authorize", gate.connections.authorize(&ada, &shop()).await.err()),
        ("remove", gate.connections.remove_connection(&ada, own).await.err()),
    ] {
        assert!(matches!(refusal, Some(Error::Forbidden(_))), "{what}: {refusal:?}");
    }
    assert_eq!(gate.connections.connection(&ada, own).await.unwrap().value, before);
    assert_eq!(gate.connections.connections(&ada, None).await.unwrap().items.len(), 2);
    assert_eq!(gate.connections.connection_tools(&ada, own).await.unwrap().snapshot, 1);
    let script = remote.script();
    assert_eq!((script.lists, script.tokens_issued), (lists, 0));
}

#[tokio::test]
async fn the_library_decides_no_call_to_a_tool_whose_server_it_cannot_check() {
    let remote = Remote::start().await;
    let (fixture, run) = brokered(&remote, json!({})).await;
    let shared = fixture.config.runtime.clone();
    let config = lockgate_service::Config::new(shared.location, shared.keyring);
    let library = lockgate_service::Lockgate::open(config).await.unwrap();
    let agent = library.authenticate(&run.created.token).await.unwrap();
    let call = lockgate_api::CallRequest::new("a", "refund", &refund("c", 5).to_string()).unwrap();
    assert_mentions(library.decide(&agent, &run.id, call).await.unwrap_err(), "`lockgate serve`");
    assert_eq!(run.event_types().await, "");
}
