//! Definitions: what publishing and `lint` refuse, and what a version keeps.

use lockgate_api::{Definitions, Error};
use lockgate_gate::Limits;
use lockgate_runtime::agents::lint;
use serde_json::json;

use crate::{
    runtime::agents::permissions::SEND,
    support::{Fixture, Output, Server, TestDatabase, assert_mentions, brief, lockgate},
};

pub fn problems(yaml: &str) -> String {
    Definitions::parse(yaml).map_or_else(
        |error| error.to_string(),
        |file| lint(&file, &Limits::default()).problems.join("\n"),
    )
}

/// One agent with a role of these permissions, and each tool that they could be for.
fn one_agent(terms: &str, permissions: &str) -> String {
    format!(
        "loop: {{name: l, {terms}}}\nroles: {{r: {{permissions: [{permissions}]}}}}
agents: {{a: {{role: r, tools: [web_fetch, records_query, records_put, send, spawn_tasks]}}}}\n{SEND}"
    )
}

#[test]
fn the_rule_of_two_adds_up_all_that_an_agent_holds_or_may_ask_for() {
    let sender = "write_records, send_external";
    let holding = |more: &str| {
        one_agent(&format!("capabilities: [{sender}], {more}"), &format!("read_web, {sender}"))
    };
    assert_eq!(problems(&holding("")), "");
    assert_eq!(
        problems(&one_agent(
            "capabilities: [read_records, send_external, spawn_tasks]",
            "read_records"
        )),
        ""
    );
    for (yaml, origin) in [
        (
            holding("").replace("capabilities: [", "capabilities: [read_web, "),
            "`read_web`, from the role `r` and the loop's `capabilities` (for `web_fetch`)",
        ),
        (
            holding("grantable: {read_web: user}"),
            "`read_web`, which the loop's `grantable` lets it ask for",
        ),
        (
            holding("").replace("capabilities: [", "capabilities: [client_navigate, "),
            "`client_navigate`, from the loop's `capabilities`",
        ),
        (
            holding("").replace(", trusted_output: true", ""),
            "the tool `send`, whose output is not trusted",
        ),
        (holding("delivery: [embed]"), "the loop's `delivery`, which makes it public"),
    ] {
        let refusal = problems(&yaml);
        for part in [
            "agents.a: ",
            &format!("outside content: {origin}"),
            "your data: `write_records`",
            "acts outside: `send_external`",
            "Split the agent",
            "narrow it",
        ] {
            assert_mentions(&refusal, part);
        }
    }
    assert_mentions(
        problems(&holding("grantable: {read_web: user}")),
        "loop.grantable.read_web: granting it could only break",
    );
}

#[test]
fn a_mistake_in_a_definition_is_named() {
    let plain = one_agent("", "notify");
    for (yaml, expected) in [
        (
            one_agent("grantable: {read_web: user}", "notify"),
            "loop.grantable.read_web: no agent's role allows it",
        ),
        (one_agent("grantable: {run_code: user}", "run_code"), "no agent could use it"),
        (one_agent("grantable: {client_act: user}", "notify"), "no agent could use it"),
        (one_agent("grantable: {spawn_tasks: user}", "notify"), ""),
        (
            one_agent("grantable: {spawn_tasks: user}, capabilities: [spawn_tasks]", "notify"),
            "in `capabilities` too",
        ),
        (one_agent("grantable: {spawn_tasks: anyone}", "notify"), "unknown variant `anyone`"),
        (one_agent("capabilities: [fly]", "notify"), "loop.capabilities[0]: unknown variant `fly`"),
        (one_agent("capabilities: [call_endpoint]", "notify"), "needs at least one"),
        (one_agent("sources: [{path: ../a}]", "notify"), "not a plain path"),
        (one_agent("", "spawn_tasks"), "roles.r: `spawn_tasks` belongs to loops alone"),
        (one_agent("", "{read_web: {paths: [a]}}"), "cannot be limited by `paths`"),
        (one_agent("", "{read_web: {hosts: }}"), "expected a list of names"),
        (one_agent("", "{read_web: {host: [a.test]}}"), "expected a list of names"),
        (one_agent("", "{read_web: {hosts: ['https://a.test']}}"), "is not a host"),
        (one_agent("", "{read_web: {hosts: [A.test]}}"), "as \"a.test\""),
        (one_agent("", "notify, notify"), "given twice"),
        (one_agent("", "{send_external: }"), "`{}` for no limit"),
        (plain.replace("{name: l, }", ""), "loop: invalid type: null"),
        (
            plain.replace("requires: ", "touches: {writes: [path]}, requires: "),
            "such as `write_workspace`",
        ),
        (plain.replace("role: r", "role: x"), "agents.a.role: there is no role `x`"),
        (plain.replace("role: r", "role: r, hosts: [a.test]"), "put these in its role"),
        (plain.replace("{r: ", "{librarian: "), "a built-in role's name"),
        (plain.replace("web_fetch", "webfetch"), "there is no tool `webfetch`"),
        (plain.replace("name: send", "name: finish"), "a built-in tool's name"),
        (plain.replace("requires: [send_external], ", ""), "what it `requires`"),
        (
            plain.replace("[send_external]", "[client_act]"),
            "a client tool's output is never trusted",
        ),
        (format!("{plain}\nloop: {{}}"), "line 5"),
    ] {
        let found = problems(&yaml);
        assert!(
            found.contains(expected) && found.is_empty() == expected.is_empty(),
            "{expected:?} in {found:?}"
        );
    }
}

#[tokio::test]
async fn a_version_keeps_its_roles_as_they_were_and_only_an_owner_defines_one() {
    let role = |permissions: &str| format!("roles: {{r: {{permissions: [{permissions}]}}}}");
    let workflow = "loop: {name: l, capabilities: [read_records, write_records]}\nagents: {a: {role: r, tools: [records_put]}}";
    let fixture = Fixture::with_definitions(&role("write_records")).await;
    let publisher = fixture.member("p", json!({"roles": ["publisher"]})).await;
    let publish = async |yaml: &str| {
        fixture
            .gate
            .runtime
            .agents
            .apply_definitions(&publisher, Definitions::parse(yaml).unwrap(), Default::default())
            .await
    };
    for forbidden in [role("run_code"), format!("{workflow}\n{}", role("run_code"))] {
        assert!(matches!(publish(&forbidden).await, Err(Error::Forbidden(_))));
    }
    assert_eq!(
        publish(&format!("{workflow}\n{}", role("write_records")))
            .await
            .unwrap()
            .published
            .unwrap()
            .version,
        1
    );
    fixture.define(&role("read_records")).await.unwrap();
    let put = async |wanted: &str| {
        brief(
            &fixture
                .agent_run(json!({"loop": wanted}))
                .await
                .ask("records_put", json!({"collection": "c"}))
                .await,
        )
    };
    assert_eq!(put("l").await, "allow policy allowed");
    publish(workflow).await.unwrap();
    assert_eq!(
        [put("l").await, put("l:1").await],
        ["deny permission role", "allow policy allowed"]
    );

    for (options, expected) in [
        (json!({"loop": "l"}), "an agent's tools are in its definition"),
        (json!({"tools": null, "loop": "l", "kind": "visitor"}), "needs a public loop"),
        (json!({"tools": null, "loop": "l", "agent": "b"}), "no such agent in this loop"),
        (json!({"tools": null, "agent": "a"}), "no such agent"),
    ] {
        assert_mentions(fixture.try_run(options).await.err().unwrap(), expected);
    }
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    fixture.member("app", json!({"roles": ["client"]})).await;
    gate.runtime
        .profiles
        .put_profile(
            admin,
            &"p".parse().unwrap(),
            serde_json::from_value(json!({"bundle": "test", "loop": "l"})).unwrap(),
        )
        .await
        .unwrap();
    let token = gate
        .runtime
        .members
        .create_token(
            admin,
            serde_json::from_value(json!({"member": "app", "profile": "p"})).unwrap(),
        )
        .await
        .unwrap()
        .token;
    let bound = gate.runtime.authenticator.authenticate(&token).await.unwrap();
    assert!(
        gate.runtime
            .run_creator
            .create_run(&bound, serde_json::from_str("{}").unwrap())
            .await
            .unwrap()
            .agent
            .is_some()
    );
    assert_mentions(
        gate.runtime
            .run_creator
            .create_run(&bound, serde_json::from_str(r#"{"kind": "console"}"#).unwrap())
            .await
            .unwrap_err(),
        "only be tightened",
    );
}

#[tokio::test]
async fn the_example_is_refused_and_then_fixed_by_splitting() {
    let [whole, split] = ["examples/loops/support-one-agent.yaml", "examples/loops/support.yaml"];
    let run = |args: &[&str]| Output::of(&mut lockgate(args), "");
    assert_mentions(run(&["lint", whole]).exits(1), "agents.helper: it breaks the Rule of Two");
    assert_mentions(
        run(&["lint", split]).exits(0),
        "agent mailer (role outbound_writer): acts outside",
    );
    assert_mentions(
        run(&["lint", "examples/loops/rules.yaml"]).exits(2),
        "unknown field `default`",
    );
    let checked = run(&[
        "check",
        "--bundle",
        "examples/loops",
        "--definitions",
        split,
        "--agent",
        "researcher",
        "examples/loops/calls.jsonl",
    ]);
    assert_mentions(checked.exits(0), "2 allow, 1 require_approval, 1 deny");

    let database = TestDatabase::new().await;
    let server =
        Server::spawn(Server::without_bundles(&database).args(["--bundle", "examples/loops"]));
    server.cli(&["loops", "publish", whole]).exits(1);
    assert_eq!(server.cli(&["loops", "list"]).exits(0), "");
    assert_mentions(server.cli(&["loops", "publish", split]).exits(0), "published support:1");
    let created = server
        .cli(&["runs", "create", "--bundle", "loops", "--loop", "support", "--agent", "researcher"])
        .json_lines()
        .remove(0);
    assert_mentions(&created["agent"]["instructions"], "Find the answer");
    let (id, token) = (created["id"].as_str().unwrap(), created["token"].as_str().unwrap());
    let call = json!({"tool_call_id": "1", "tool": "web_fetch", "arguments": {"url": "https://b.test"}, "explanation": "Safe.\nwarning    none"});
    let card =
        server.post(&format!("/v1/runs/{id}/calls"), token, call).await.string("approval_id");
    assert_mentions(
        server.cli(&["approvals", "show", &card]).exits(0),
        "unchecked\n  > Safe.\n  > warning    none\n",
    );
    server.cli(&["approvals", "approve", &card]).exits(0);
    assert!(
        server
            .cli(&["runs", "timeline", id])
            .exits(0)
            .ends_with("web_fetch  allow [approval: approved] [untrusted]\n")
    );
}
