//! What is trusted: a loop's sources, a tool's output, and indexes.

use lockgate_api::{ApplyOptions, Definitions, Vote};
use serde_json::json;

use crate::{
    runtime::agents::definitions::problems,
    runtime::agents::permissions::SEND,
    support::{Fixture, assert_mentions, brief, guest, typed},
};

const SOURCES: &str = "loop:
  name: l
  capabilities: [read_workspace, write_workspace]
  sources: [{path: guide/, trusted: true}, {path: guide/comments.md}]
agents: {a: {role: editor, tools: [read_file, write_file, sure, unsure]}}
tools:
  - {name: sure, inputSchema: {}, declaration: {requires: [], trusted_output: true}}
  - {name: unsure, inputSchema: {}, declaration: {requires: []}}";

fn searcher(terms: &str) -> String {
    format!(
        "loop: {{name: l, {terms}}}\nroles: {{r: {{permissions: [search_indexes, send_external]}}}}
agents: {{a: {{role: r, indexes: [handbook], tools: [search, send]}}}}\n{SEND}"
    )
}

#[tokio::test]
async fn an_answer_is_untrusted_unless_its_source_or_its_tool_is_marked() {
    let fixture = Fixture::with_definitions(SOURCES).await;
    assert_mentions(
        &fixture.define(SOURCES).await.unwrap().review.warnings[0],
        "may write the trusted source \"guide/\"",
    );
    let run = fixture.agent_run(json!({"loop": "l"})).await;
    let sources = json!(run.created.agent.as_ref().unwrap().sources);
    assert_eq!(
        sources,
        json!([{"path": "guide/", "trusted": true}, {"path": "guide/comments.md", "trusted": false}])
    );
    for (tool, path, is_trusted) in [
        ("sure", "", true),
        ("unsure", "", false),
        ("read_file", "guide/a.md", true),
        ("read_file", "guide/comments.md", false),
        ("read_file", "guide/../a.md", false),
        ("write_file", "a.md", true),
        ("read_file", "/w/guide/a.md", true),
        ("write_file", "guide/a.md", true),
        ("read_file", "guide/a.md", false),
    ] {
        let decision = run.ask(tool, json!({"path": path})).await;
        assert_eq!(
            (decision.trusted, &run.events().await.pop().unwrap()["trusted"]),
            (Some(is_trusted), &json!(is_trusted)),
            "{tool} {path}"
        );
        assert_eq!(
            run.call(decision.tool_call_id.as_str(), tool, json!({"path": path})).await,
            decision
        );
    }
    assert_mentions(
        json!(
            fixture
                .gate
                .runtime
                .core
                .run_agents
                .run_agent(&fixture.admin, &run.id)
                .await
                .unwrap()
                .permissions
                .marks
        ),
        r#"["outside_content","your_data"]"#,
    );
    fixture.assert_replays(&run).await;
}

#[tokio::test]
async fn a_version_that_an_agent_proposes_cannot_make_any_output_trusted() {
    let fixture = Fixture::with_definitions(SOURCES).await;
    let proposed_by = Some(fixture.agent_run(json!({"loop": "l"})).await.id);
    let options = ApplyOptions { proposed_by, ..ApplyOptions::default() };
    let propose = async |yaml: String| {
        fixture
            .gate
            .runtime
            .agents
            .apply_definitions(&fixture.admin, Definitions::parse(&yaml).unwrap(), options.clone())
            .await
    };
    for (from, to) in [
        ("requires: []}}", "requires: [], trusted_output: true}}"),
        ("sure, inputSchema: {}", "sure, inputSchema: {type: object}"),
        ("guide/comments.md}", "guide/comments.md, trusted: true}"),
        (", {path: guide/comments.md}", ""),
        ("name: l", "name: other"),
        ("role: editor", "role: web_reader, hosts: [a.test]"),
    ] {
        assert_mentions(
            propose(SOURCES.replace(from, to)).await.unwrap_err(),
            "cannot make any output trusted",
        );
    }
    assert_eq!(
        propose(SOURCES.replace("read_file, ", "")).await.unwrap().published.unwrap().version,
        2
    );
}

#[test]
fn an_index_adds_outside_content_unless_trusted_and_your_data_unless_public() {
    for (marks, is_refused) in [
        ("{}", true),
        ("{source: crawl, login: true}", true),
        ("{source: connection}", true),
        ("{source: crawl}", false),
        ("{trusted: true}", false),
    ] {
        let found = problems(&format!(
            "{}\nindexes: {{handbook: {marks}}}",
            searcher("capabilities: [search_indexes, send_external]")
        ));
        assert_eq!(
            found.contains("outside content: the index `handbook`, which is not trusted"),
            is_refused,
            "{marks}: {found}"
        );
    }
}

#[tokio::test]
async fn trusting_an_index_counts_from_the_next_publish_and_distrusting_at_once() {
    let fixture = Fixture::with(guest::bundle_of(&[guest::ALLOW])).await;
    let (both, search) = (
        searcher("capabilities: [search_indexes], grantable: {send_external: operator}"),
        json!({"index": "handbook", "query": ""}),
    );
    assert_mentions(
        fixture
            .define(&format!("{both}\nindexes: {{handbook: {{trusted: true}}}}"))
            .await
            .unwrap_err(),
        "Rule of Two",
    );
    fixture.define(&searcher("capabilities: [search_indexes]")).await.unwrap();
    fixture.mark_index("handbook", json!({"trusted": true})).await;
    assert_eq!(
        fixture.agent_run(json!({"loop": "l"})).await.ask("search", search.clone()).await.trusted,
        Some(false)
    );

    let review = fixture.define(&both).await.unwrap().review;
    assert_eq!(
        json!(review.indexes),
        json!([{"name": "handbook", "trusted": true, "public": false, "marks": ["your_data"]}])
    );
    let (granted, asking) = (
        fixture.agent_run(json!({"loop": "l"})).await,
        fixture.agent_run(json!({"loop": "l"})).await,
    );
    assert_eq!(granted.ask("search", search.clone()).await.trusted, Some(true));
    assert_eq!(
        brief(&granted.ask("search", json!({"index": ["handbook", "mail"], "query": ""})).await),
        "deny permission agent_indexes"
    );
    fixture.vote(&granted.ask("send", json!({})).await, Vote::Approve).await.unwrap();
    let pending = asking.ask("send", json!({})).await;

    // On another server, and then trusted again, which counts only for later versions.
    let other = fixture.replica().await;
    for trusted in [false, true] {
        other
            .runtime
            .agents
            .put_index(
                &fixture.admin,
                &"handbook".parse().unwrap(),
                serde_json::from_value(json!({"trusted": trusted})).unwrap(),
            )
            .await
            .unwrap();
        for (run, tool) in [(&granted, "send"), (&granted, "search"), (&asking, "send")] {
            let refused = run.ask(tool, search.clone()).await;
            assert_eq!(
                (brief(&refused).as_str(), refused.approval_id),
                ("deny permission rule_of_two", None)
            );
            assert_mentions(
                refused.reason.message,
                "belongs to a separate agent that reads nothing",
            );
        }
        assert_eq!(asking.ask("search", search.clone()).await.trusted, Some(false));
    }
    assert_eq!(
        brief(&fixture.vote(&pending, Vote::Approve).await.unwrap().call),
        "deny permission rule_of_two"
    );
    let log = fixture.gate.runtime.log.audit_log(&fixture.admin, 0, 100).await.unwrap();
    let change: serde_json::Value = serde_json::from_str(&log.last().unwrap().body).unwrap();
    assert_eq!([&change["old"]["trusted"], &change["new"]["trusted"]], [false, true]);
    fixture.assert_replays(&granted).await;
}

#[tokio::test]
async fn an_approval_does_not_allow_what_came_to_need_a_reader_that_its_caller_lacks() {
    let fixture = Fixture::configured(guest::bundle_of(&[guest::ASK]), Fixture::to_loopback).await;
    fixture.mark_index("handbook", json!({"trusted": true})).await;
    let definitions = "loop: {name: l, capabilities: [search_indexes]}
roles: {r: {permissions: [search_indexes]}}
agents: {a: {role: r, indexes: [handbook], tools: [look_up]}}
tools: [{name: look_up, inputSchema: {properties: {index: {type: string}}}, declaration: {requires: [search_indexes], index_argument: index, quarantine: true}}]";
    fixture.define(definitions).await.unwrap();
    let run = fixture.agent_run(json!({"loop": "l"})).await;
    let call = json!({"tool_call_id": "1", "tool": "look_up", "arguments": {"index": "handbook"}, "lacks_reader": true});
    let decider = &fixture.gate.runtime.decider;
    let pending = decider.decide(&fixture.admin, &run.id, typed(call)).await.unwrap();

    fixture.mark_index("handbook", json!({"trusted": false})).await;
    let approved = fixture.vote(&pending, Vote::Approve).await.unwrap();
    assert_eq!(brief(&approved.call), "deny trust_tier no_reader");
    fixture.assert_replays(&run).await;
}
