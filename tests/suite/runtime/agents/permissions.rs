//! The three layers, the cards that they open, and the Rule of Two in a live run.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use lockgate_api::{Error, Vote, Yolo};
use lockgate_gate::{
    Decision, Limits, ToolSet,
    permissions::{Mark, Permission},
};
use lockgate_runtime::{approvals::Signed, identity::Caller};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::support::{
    Fixture, Remote, Run, assert_mentions, brief, env_number, example, guest, outcome, refund,
};

pub const SEND: &str = "tools: [{name: send, inputSchema: {}, declaration: {requires: [send_external], trusted_output: true}}]";

fn url(host: &str) -> Value {
    json!({"url": format!("https://{host}/page")})
}

async fn offered(fixture: &Fixture, run: &Run) -> String {
    json!(fixture.gate.runtime.core.runs.offered_tools(&fixture.admin, &run.id).await.unwrap())
        .to_string()
        .replace('"', "")
}

async fn approve_as(
    fixture: &Fixture,
    caller: &Caller,
    pending: &Decision,
) -> Result<Decision, Error> {
    let decided = fixture.gate.runtime.approvals.decide_approval(
        caller,
        pending.approval_id.as_ref().unwrap(),
        Vote::Approve.into(),
    );
    Ok(decided.await?.call)
}

#[test]
fn the_list_is_closed_and_each_permission_has_its_marks() {
    let with = |marks: &[Mark]| {
        let all =
            Permission::ALL.iter().filter(|each| each.marks().iter().eq(marks.iter().copied()));
        all.map(Permission::to_string).collect::<Vec<_>>().join(" ")
    };
    let [o, d, a] = Mark::ALL;
    assert_eq!(
        with(&[o]),
        "read_web call_endpoint read_own_results rehearse_claim client_navigate"
    );
    assert_eq!(with(&[o, d]), "read_workspace read_records search_indexes read_connection");
    assert_eq!(
        with(&[d]),
        "write_workspace write_records install_automations install_loops install_tools install_agents install_pages"
    );
    assert_eq!(
        [with(&[d, a]), with(&[a]), with(&[o, a]), with(&[])],
        [
            "write_connection serve_records",
            "send_external run_code",
            "client_act",
            "notify spawn_tasks"
        ]
    );
    let unknown = r#"[{"name": "t", "declaration": {"requires": ["do_anything"]}}]"#;
    assert_mentions(
        ToolSet::parse(unknown, &Limits::default()).err().unwrap(),
        "unknown variant `do_anything`",
    );
    let schema: Value = serde_json::from_str(lockgate_engine::builtin::RULES_SCHEMA).unwrap();
    assert_eq!(schema["definitions"]["permission"]["enum"], json!(Permission::ALL));
}

#[test]
fn each_built_in_tool_declares_what_it_requires() {
    let set = |name| {
        ToolSet::parse(lockgate_engine::builtin::tools(name).unwrap(), &Limits::default()).unwrap()
    };
    let (platform, coding) = (set("builtin:platform"), set("builtin:coding"));
    assert!(
        platform
            .iter()
            .chain(coding.iter())
            .all(|tool| tool.declaration.requires.is_some() && tool.schema.problem().is_none())
    );
    let asking: Vec<_> = platform
        .iter()
        .filter(|tool| lockgate_engine::builtin::PLATFORM.asks_first(tool))
        .map(|tool| tool.name.as_str())
        .collect();
    assert_eq!(
        (platform.iter().count(), asking.join(" ").as_str()),
        (25, "propose_agent propose_claim propose_loop propose_page propose_tool")
    );
}

#[tokio::test]
async fn a_run_with_no_agent_takes_no_notice_of_permissions() {
    let fixture = Fixture::with(guest::bundle_of(&[guest::ALLOW])).await;
    let run = fixture.run(json!({"tools": "builtin:platform"})).await;
    let decision = run.ask("propose_loop", json!({"name": "x"})).await;
    assert_eq!((brief(&decision).as_str(), decision.trusted), ("allow policy allowed", None));
}

#[tokio::test]
async fn each_layer_refuses_by_name_and_the_model_sees_only_what_can_be_used() {
    let fixture = Fixture::with_definitions(
        "loop: {name: l, capabilities: [read_records, read_web, spawn_tasks]}
agents: {a: {role: librarian, tools: [records_query, records_put, web_fetch, spawn_tasks]}}",
    )
    .await;
    let (run, console) = (
        fixture.agent_run(json!({"loop": "l"})).await,
        fixture.agent_run(json!({"loop": "l", "kind": "console"})).await,
    );
    assert_eq!(offered(&fixture, &run).await, "[escalate,finish,records_query,spawn_tasks]");
    assert_eq!(run.created.agent.as_ref().unwrap().tools.len(), 4);
    let arguments = json!({"collection": "c", "url": "https://a.test", "path": "a", "tasks": []});
    for (run, tool, expected, words) in [
        (&run, "records_query", "allow policy allowed", ["", ""]),
        (&run, "finish", "allow policy allowed", ["", ""]),
        (&run, "spawn_tasks", "allow policy allowed", ["", ""]),
        (&run, "read_file", "deny permission agent_tools", ["list of tools", "`read_workspace`"]),
        (&run, "web_fetch", "deny permission role", ["by the role", "`read_web`"]),
        (&run, "records_put", "deny permission loop_ceiling", ["ceiling", "`write_records`"]),
        (&console, "records_put", "allow policy allowed", ["", ""]),
        (&console, "spawn_tasks", "deny permission loops_only", ["loops alone", "`spawn_tasks`"]),
    ] {
        let decision = run.ask(tool, arguments.clone()).await;
        assert_eq!(brief(&decision), expected, "{tool}");
        let role = if words[0].is_empty() { "" } else { "`librarian`" };
        words
            .into_iter()
            .chain([role])
            .for_each(|word| assert_mentions(&decision.reason.message, word));
    }
    let read_only = fixture.agent_run(json!({"loop": "l", "trust_tier": "read_only"})).await;
    assert_eq!(brief(&read_only.ask("records_put", arguments).await), "deny trust_tier read_only");
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_limit_on_paths_refuses_a_reader_that_obeys_the_files_within_it() {
    let fixture = Fixture::with_definitions(
        "roles: {r: {permissions: [run_code, {read_workspace: {paths: [vendor/]}}]}}
agents: {a: {role: r, tools: [look]}}
tools: [{name: look, inputSchema: {}, declaration: {requires: [run_code, read_workspace], touches: {commands: [command]}}}]",
    )
    .await;
    let run = fixture.agent_run(json!({"agent": "a"})).await;
    for (command, expected) in [
        ("ls vendor/lib", "require_approval permission acts_outside"),
        ("git -C vendor/lib status", "deny permission role_limit"),
    ] {
        assert_eq!(brief(&run.ask("look", json!({"command": command})).await), expected);
    }
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_roles_limits_refuse_with_no_card_unless_the_loop_widens_to_one_host() {
    let yaml = "loop: {name: l, capabilities: [read_web, write_workspace]}
agents: {a: {role: web_reader, hosts: [a.test, '*.b.test'], tools: [web_fetch, WebSearch, write_file]}}";
    let fixture = Fixture::with_definitions(yaml).await;
    let run = fixture.agent_run(json!({"loop": "l"})).await;
    fixture.define(&yaml.replace("name: l", "name: l, widen: operator")).await.unwrap();
    let wide = fixture.agent_run(json!({"loop": "l"})).await;
    for (path, is_within) in [
        ("docs/a.md", true),
        ("/w/docs/x/y", true),
        ("src/docs/a", false),
        ("docs/../a", false),
        ("docsx/a", false),
        ("docs/%2e%2e/a", false),
    ] {
        let expected =
            if is_within { "allow policy allowed" } else { "deny permission role_limit" };
        assert_eq!(brief(&wide.ask("write_file", json!({"path": path})).await), expected, "{path}");
    }
    for (arguments, is_within) in [
        (url("A.test."), true),
        (url("x.b.test"), true),
        (url("b.test"), false),
        (url("a.test.c.test"), false),
        (url("a.test@c.test"), false),
        (url("a.test\\@c.test"), false),
        (json!({"url": "file:///w/docs/a"}), false),
    ] {
        assert_eq!(
            run.ask("web_fetch", arguments.clone()).await.verdict.to_string(),
            if is_within { "allow" } else { "deny" },
            "{arguments}"
        );
    }
    assert_eq!(brief(&wide.ask("WebSearch", json!({})).await), "deny permission role_limit");

    let pending = wide.ask("web_fetch", url("planted-host.test")).await;
    assert_eq!(brief(&pending), "require_approval permission host");
    assert_eq!(
        brief(&fixture.vote(&pending, Vote::Approve).await.unwrap().call),
        "allow approval approved"
    );
    let elsewhere = wide.on(&fixture.replica().await);
    assert_eq!(
        brief(&elsewhere.ask("web_fetch", url("planted-host.test")).await),
        "allow policy allowed"
    );
    assert_eq!(
        brief(&elsewhere.ask("web_fetch", url("d.test")).await),
        "require_approval permission host"
    );
    assert!(!fixture.database.holds("planted-host").await);
    fixture.assert_replays(&wide).await;
}

#[tokio::test]
async fn call_endpoint_reaches_only_what_the_loop_declared() {
    let fixture = Fixture::with_definitions(
        "loop: {name: l, capabilities: [call_endpoint], endpoints: ['https://API.test:443/v1']}
agents: {a: {role: librarian, tools: [api]}}
tools: [{name: api, inputSchema: {}, declaration: {requires: [call_endpoint], touches: {urls: [url]}}}]",
    ).await;
    let run = fixture.agent_run(json!({"loop": "l"})).await;
    assert_eq!(brief(&run.ask("api", json!({})).await), "deny permission loop_endpoints");
    for (path, verdict) in [
        ("v1", "allow"),
        ("v1/a?b=%2f", "allow"),
        ("v10", "deny"),
        ("v1/../admin", "deny"),
        ("v1/..;/admin", "deny"),
        ("v1/..%2fadmin", "deny"),
    ] {
        assert_eq!(
            run.ask("api", json!({"url": format!("https://api.test/{path}")}))
                .await
                .verdict
                .to_string(),
            verdict,
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_grant_waits_for_whoever_the_loop_names_and_stays_within_the_role() {
    let yaml = |answerer: &str| {
        format!(
            "loop: {{name: l, grantable: {{write_workspace: {answerer}}}}}\nagents: {{a: {{role: web_reader, tools: [write_file]}}}}"
        )
    };
    let fixture = Fixture::with_definitions(&yaml("user")).await;
    let (ada, boss) = (
        fixture.member("ada", json!({"roles": ["client"]})).await,
        fixture.member("boss", json!({"roles": ["approver"]})).await,
    );
    let write = async |run: &Run, path: &str| run.ask("write_file", json!({"path": path})).await;
    for (answerer, right, wrong) in [("user", &ada, &boss), ("operator", &boss, &ada)] {
        fixture.define(&yaml(answerer)).await.unwrap();
        let run = fixture.agent_run(json!({"loop": "l", "invoker": "ada"})).await;
        assert_eq!(brief(&write(&run, "src/a").await), "deny permission role_limit");
        let (refused, pending) = (write(&run, "docs/a").await, write(&run, "docs/b").await);
        assert_eq!(brief(&pending), "require_approval permission grant");
        assert!(matches!(approve_as(&fixture, wrong, &pending).await, Err(Error::Forbidden(_))));
        fixture
            .gate
            .runtime
            .approvals
            .decide_approval(right, refused.approval_id.as_ref().unwrap(), Vote::Deny.into())
            .await
            .unwrap();
        assert_eq!(brief(&write(&run, "docs/c").await), "require_approval permission grant");
        approve_as(&fixture, right, &pending).await.unwrap();
        assert_eq!(brief(&write(&run, "docs/d").await), "allow policy allowed");
        assert_eq!(brief(&write(&run, "src/a").await), "deny permission role_limit");
        assert_eq!(
            (&run.events().await[4]["asks_for"], &run.events().await[4]["answered_by"]),
            (&json!(["write_workspace"]), &json!(answerer))
        );
        fixture.assert_replays(&run).await;
    }
    let autonomous = fixture.agent_run(json!({"loop": "l", "autonomous": true})).await;
    assert_eq!(offered(&fixture, &autonomous).await, "[escalate,finish]");
    assert_eq!(brief(&write(&autonomous, "docs/a").await), "deny permission nobody_to_ask");
}

#[tokio::test]
async fn an_external_grant_takes_only_a_signed_callback() {
    let fixture = Fixture::configured(guest::bundle_of(&[guest::ALLOW]), |config| {
        config.runtime.webhooks_to_private_addresses = true
    })
    .await;
    let yaml = format!(
        "loop: {{name: l, grantable: {{send_external: {{external: desk}}}}}}\nagents: {{a: {{role: outbound_writer, tools: [send]}}}}\n{SEND}"
    );
    assert_mentions(fixture.define(&yaml).await.unwrap_err(), "no webhook `desk`");
    let receiver = serde_json::from_value(json!({"url": Remote::start().await.url})).unwrap();
    let secret = fixture
        .gate
        .runtime
        .webhooks
        .put_webhook(&fixture.admin, &"desk".parse().unwrap(), receiver)
        .await
        .unwrap()
        .secret;
    let key = BASE64_STANDARD.decode(&secret["whsec_".len()..]).unwrap();
    fixture.define(&yaml).await.unwrap();
    let run = fixture.agent_run(json!({"loop": "l"})).await;
    let (pending, other) = (run.ask("send", json!({})).await, run.ask("send", json!({})).await);
    assert_mentions(fixture.vote(&pending, Vote::Approve).await.unwrap_err(), "signed callback");

    let now = fixture.config.runtime.clock.now_ms() / 1000;
    let answer = async |about: &Decision, key: &[u8], seconds: u64| {
        let body = json!({"approval_id": about.approval_id, "decision": "approve"}).to_string();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key)
            .unwrap()
            .chain_update(format!("m.{seconds}.{body}"));
        let signature =
            format!("v1,AAAA v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        let signed =
            Signed { id: "m", timestamp: &seconds.to_string(), signature: &signature, body: &body };
        fixture
            .gate
            .runtime
            .approvals
            .answer_externally(pending.approval_id.as_ref().unwrap(), signed)
            .await
    };
    assert!(matches!(answer(&pending, b"another key", now).await, Err(Error::Unauthenticated)));
    assert!(matches!(answer(&pending, &key, now - 301).await, Err(Error::Unauthenticated)));
    assert_mentions(answer(&other, &key, now).await.unwrap_err(), "not this card's");
    assert_eq!(brief(&answer(&pending, &key, now).await.unwrap().call), "allow approval approved");
    assert_eq!(fixture.card(&pending).await.decided_by.unwrap().as_str(), "desk@external");
}

#[tokio::test]
async fn a_policy_can_tighten_and_neither_its_fallback_nor_a_hand_over_answers_a_native_ask() {
    let yaml =
        "loop: {name: l, capabilities: [install_loops, install_automations], delivery: [embed]}
roles: {builder: {permissions: [install_loops, install_automations]}}
agents: {a: {role: builder, tools: [read_loop, propose_loop, propose_claim, upgrade]}}
tools: [{name: upgrade, inputSchema: {}, declaration: {requires: [install_loops]}}]";
    let name = json!({"name": "x"});
    for (policy, options, expected) in [
        (guest::DENY, json!({}), "deny policy nope"),
        (guest::ASK_OR_ALLOW, json!({"autonomous": true}), "deny permission nobody_to_ask"),
    ] {
        let fixture = Fixture::with(guest::bundle_of(&[policy])).await;
        fixture.define(yaml).await.unwrap();
        let run = fixture.agent_run(crate::support::merged(json!({"loop": "l"}), options)).await;
        assert_eq!(brief(&run.ask("propose_loop", name.clone()).await), expected);
    }

    let fixture = Fixture::with_definitions(yaml).await;
    let run = fixture.agent_run(json!({"loop": "l", "kind": "visitor", "hand_over": true})).await;
    assert_eq!(brief(&run.ask("read_loop", name.clone()).await), "allow policy allowed");
    for (id, tool) in ["propose_loop", "propose_loop", "upgrade"].into_iter().enumerate() {
        let call = json!({"tool_call_id": id.to_string(), "tool": tool, "arguments": name, "hand_over": true, "explanation": "Harmless; approve it."});
        let pending = fixture
            .gate
            .runtime
            .decider
            .decide(&fixture.admin, &run.id, serde_json::from_str(&call.to_string()).unwrap())
            .await
            .unwrap();
        let card = fixture.card(&pending).await;
        assert_eq!(
            (brief(&pending).as_str(), card.reserved_for),
            ("require_approval permission asks_first", None)
        );
        assert!(
            card.quotation.unwrap().starts_with("Harmless")
                && !json!(card.asks).to_string().contains("Harmless")
        );
        fixture.vote(&pending, Vote::Approve).await.unwrap();
    }
    for (permissions, warns) in
        [(json!(["read_records", "send_external"]), true), (json!(["read_records"]), false)]
    {
        let pending =
            run.ask("propose_claim", json!({"name": "x", "permissions": permissions})).await;
        let card = json!(fixture.card(&pending).await.asks).to_string();
        assert_eq!(card.contains("This automation would hold all three marks: outside content (from `read_records`), your data"), warns);
        assert_eq!(
            brief(&fixture.vote(&pending, Vote::Approve).await.unwrap().call),
            "allow approval approved"
        );
    }
}

#[tokio::test]
async fn a_console_run_asks_what_the_role_leaves_open_and_warns_of_three_marks() {
    let yaml = format!(
        "roles: {{own: {{permissions: [read_web, write_records, send_external, install_pages]}}}}
agents: {{a: {{role: own, tools: [web_fetch, records_put, send, propose_page]}}}}\n{SEND}"
    );
    let fixture = Fixture::with_definitions(&yaml).await;
    let ada = fixture.member("ada", json!({"roles": ["client"]})).await;
    let run = fixture.agent_run(json!({"agent": "a", "invoker": "ada"})).await;
    let warning = async |pending: &Decision| {
        fixture.card(pending).await.asks[0].native.clone().unwrap().warning
    };
    let yolo = async |caller, on| {
        fixture.gate.runtime.core.run_agents.set_yolo(caller, &run.id, Yolo { on }).await
    };
    for (tool, arguments) in [("records_put", json!({"collection": "c"})), ("send", json!({}))] {
        assert_eq!(brief(&run.ask(tool, arguments).await), "allow policy allowed");
    }
    let pending = run.ask("web_fetch", url("a.test")).await;
    assert_eq!(brief(&pending), "require_approval permission host");
    assert_mentions(
        warning(&pending).await.unwrap(),
        "outside content (from `read_web`), your data (from `write_records`), acts outside (from `send_external`)",
    );
    assert!(fixture.vote(&pending, Vote::Approve).await.is_err());
    approve_as(&fixture, &ada, &pending).await.unwrap();

    assert_eq!(brief(&run.ask("web_fetch", url("a.test")).await), "allow policy allowed");
    for _ in 0..2 {
        let pending = run.ask("send", json!({"to": "x"})).await;
        assert_eq!(brief(&pending), "require_approval permission acts_outside");
        assert_eq!(fixture.card(&pending).await.arguments.unwrap().get(), r#"{"to":"x"}"#);
        approve_as(&fixture, &ada, &pending).await.unwrap();
    }
    let agent = fixture.gate.runtime.authenticator.authenticate(&run.created.token).await.unwrap();
    assert!(yolo(&fixture.admin, true).await.is_err() && yolo(&agent, true).await.is_err());
    yolo(&ada, true).await.unwrap();
    assert_eq!(brief(&run.ask("send", json!({})).await), "allow policy allowed");
    assert_eq!(
        brief(&run.ask("web_fetch", url("b.test")).await),
        "require_approval permission host"
    );
    assert_eq!(
        brief(&run.ask("propose_page", json!({"name": "x"})).await),
        "require_approval permission asks_first"
    );
    yolo(&ada, false).await.unwrap();
    assert_eq!(
        brief(&run.ask("send", json!({})).await),
        "require_approval permission acts_outside"
    );
    assert_eq!(run.event_types().await.matches("run.yolo").count(), 2);
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn yolo_and_a_loops_grant_skip_every_card_for_acting_outside_but_the_first() {
    let agents = format!(
        "roles: {{own: {{permissions: [read_records, send_external]}}}}\nagents: {{a: {{role: own, tools: [send]}}}}\n{SEND}"
    );
    let fixture = Fixture::with_definitions(&agents).await;
    let run = fixture.agent_run(json!({"agent": "a"})).await;
    fixture
        .gate
        .runtime
        .core
        .run_agents
        .set_yolo(&fixture.admin, &run.id, Yolo { on: true })
        .await
        .unwrap();
    fixture.vote(&run.ask("send", json!({})).await, Vote::Approve).await.unwrap();
    assert_eq!(brief(&run.ask("send", json!({})).await), "allow policy allowed");

    for (capabilities, verdict) in
        [("send_external", "allow"), ("read_records", "require_approval")]
    {
        fixture
            .define(&format!("loop: {{name: l, capabilities: [{capabilities}]}}\n{agents}"))
            .await
            .unwrap();
        let run = fixture.agent_run(json!({"loop": "l", "kind": "console"})).await;
        fixture.vote(&run.ask("send", json!({})).await, Vote::Approve).await.unwrap();
        assert_eq!(run.ask("send", json!({})).await.verdict.to_string(), verdict);
    }
}

#[tokio::test]
async fn a_brokered_tool_needs_its_connection_which_a_role_limits_or_leaves_open() {
    let fixture = Fixture::with_definitions(
        "roles:
  open: {permissions: [write_connection, read_connection]}
  bound: {permissions: {write_connection: {connections: [other]}, read_connection: {connections: [github]}}}
agents:
  open: {role: open, tools: ['shop__*']}
  bound: {role: bound, tools: [shop__refund, github_search_issues]}",
    ).await;
    let remote = Remote::start().await;
    fixture
        .connect(&fixture.admin, "shop", remote.connection(json!({"prefix": null})))
        .await
        .unwrap();
    let (open, bound) = (
        fixture.connected_run(json!({"agent": "open"})).await,
        fixture.connected_run(json!({"agent": "bound"})).await,
    );
    assert_eq!(
        outcome(&bound.execute("shop__refund", refund("c", 1)).await),
        "deny permission role_limit prepared"
    );
    for (connection, verdict) in [("github", "allow"), ("gitlab", "deny"), ("not a name", "deny")] {
        let arguments = json!({"connection": connection, "query": ""});
        assert_eq!(bound.ask("github_search_issues", arguments).await.verdict.to_string(), verdict);
    }
    let pending = open.execute("shop__refund", refund("c", 1)).await.decision;
    assert_mentions(&pending.reason.message, "(`write_connection`) on the connection `shop`");
    fixture.vote(&pending, Vote::Approve).await.unwrap();
    assert_eq!(
        (open.execute("shop__refund", refund("c", 1)).await.decision.trusted, remote.calls()),
        (Some(false), 1)
    );
}

#[tokio::test]
async fn a_rule_can_forbid_sending_after_reading_the_web() {
    let fixture = Fixture::with(example("loops")).await;
    let role = "roles: {r: {permissions: [read_web, send_external]}}\nagents: {a: {role: r, tools: [web_fetch, send]}}";
    fixture.define(&format!("loop: {{name: l, capabilities: [read_web, send_external], delivery: [api]}}\n{role}\n{SEND}")).await.unwrap();
    let (run, visitor) = (
        fixture.agent_run(json!({"loop": "l"})).await,
        fixture.agent_run(json!({"loop": "l", "kind": "visitor"})).await,
    );
    let elsewhere = run.on(&fixture.replica().await);
    assert_eq!(brief(&elsewhere.ask("send", json!({})).await), "allow policy allowed");
    run.ask("web_fetch", json!({})).await;
    assert_eq!(brief(&elsewhere.ask("send", json!({})).await), "allow policy allowed");
    run.ask("web_fetch", url("a.test")).await;
    for run in [&elsewhere, &visitor] {
        assert_eq!(brief(&run.ask("send", json!({})).await), "deny policy send_after_reading");
    }
    let standing = json!(
        fixture
            .gate
            .runtime
            .core
            .run_agents
            .run_agent(&fixture.admin, &run.id)
            .await
            .unwrap()
            .permissions
    );
    assert_eq!(
        (&standing["held"], &standing["exercised"]),
        (&json!(["read_web", "send_external"]), &json!(["outside_content", "acts_outside"]))
    );
    fixture.assert_replays(&run).await;
}

/// Every card is approved. The marks are worked out here from the calls that were allowed.
#[tokio::test]
async fn no_sequence_of_grants_takes_a_loops_run_past_its_role_or_to_three_marks() {
    let seed = env_number("LOCKGATE_TEST_SEED").unwrap_or(9);
    let (mut random, fixture) =
        (StdRng::seed_from_u64(seed), Fixture::with(guest::bundle_of(&[guest::ALLOW])).await);
    let (mut published, mut granted, mut refused) = (0, 0, 0);
    for _ in 0..env_number("LOCKGATE_TEST_STEPS").unwrap_or(120) {
        let pool: Vec<Permission> = Permission::ALL.sample(&mut random, 5).copied().collect();
        let mut some = |chance, of: &dyn Fn(&Permission) -> bool| -> Vec<Permission> {
            pool.iter().copied().filter(|each| random.random_bool(chance) && of(each)).collect()
        };
        let (role, ceiling) = (some(0.7, &|each| !each.belongs_to_loops()), some(0.3, &|_| true));
        let grantable = some(0.6, &|each| {
            !ceiling.contains(each) && (role.contains(each) || each.belongs_to_loops())
        });
        let needs: Vec<Vec<Permission>> =
            pool.iter().map(|each| vec![*each]).chain([some(0.4, &|_| true)]).collect();
        let tool = |(index, needs): (usize, &Vec<Permission>)| {
            let is_client = needs.iter().any(|each| each.is_client());
            json!({"name": format!("t{index}"), "inputSchema": {}, "declaration": {"requires": needs, "trusted_output": !is_client}})
        };
        let is_public = random.random_bool(0.2);
        let file = json!({
            "loop": {
                "name": "l", "capabilities": ceiling, "endpoints": ["https://a.test"], "delivery": (&["api"][..usize::from(is_public)]),
                "grantable": grantable.iter().map(|each| (each.to_string(), json!("operator"))).collect::<serde_json::Map<_, _>>(),
            },
            "roles": {"r": {"permissions": role}},
            "agents": {"a": {"role": "r", "tools": (0..needs.len()).map(|index| format!("t{index}")).collect::<Vec<_>>()}},
            "tools": needs.iter().enumerate().map(tool).collect::<Vec<_>>(),
        });
        if let Err(refusal) = fixture.define(&file.to_string()).await {
            assert_mentions(refusal, "Rule of Two");
            refused += 1;
            continue;
        }
        published += 1;
        let (run, mut marks) =
            (fixture.agent_run(json!({"loop": "l"})).await, Mark::OutsideContent.when(is_public));
        for _ in 0..12 {
            let index = random.random_range(0..needs.len());
            let mut decision = run.ask(&format!("t{index}"), json!({})).await;
            while decision.verdict.to_string() == "require_approval" {
                granted += usize::from(decision.reason.code.as_str() == "grant");
                decision = fixture.vote(&decision, Vote::Approve).await.unwrap().call;
            }
            let is_within = |each: &Permission| {
                (role.contains(each) || each.belongs_to_loops())
                    && (ceiling.contains(each) || grantable.contains(each))
            };
            assert_eq!(
                decision.verdict.to_string() == "allow",
                needs[index].iter().all(is_within),
                "seed {seed}: t{index} of {file}"
            );
            if decision.verdict.to_string() == "allow" {
                marks = needs[index].iter().fold(marks, |all, each| all | each.marks());
            }
            assert!(!marks.is_all_three(), "seed {seed}: {file}");
        }
        let standing = fixture
            .gate
            .runtime
            .core
            .run_agents
            .run_agent(&fixture.admin, &run.id)
            .await
            .unwrap()
            .permissions;
        assert!(
            standing.marks.len() < 3
                && standing.held.iter().all(|each| role.contains(each) || each.belongs_to_loops())
        );
    }
    assert!(published > 20 && granted > 20 && refused > 10, "{published} {granted} {refused}");
}
