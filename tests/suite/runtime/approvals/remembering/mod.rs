//! Remembered rules, the user's answers to asks that were handed over, and suggestions.

mod answers;
mod commands;
mod rules;

use lockgate_api::{
    Acceptance, CallRequest, CardDecided, CardDecision, Error, RememberedRule, SuggestionQuery,
    Vote,
};
use lockgate_engine::{Bundle, PolicyFiles, builtin};
use lockgate_gate::{Decision, RuleScope};
use serde_json::{Value, json};

use crate::support::{Archive, Fixture, Run, brief, guest, merged, typed};

const ASKS: &str = "require_approval policy needs_approval";
const REMEMBERED: &str = "allow approval remembered";

/// It asks as `ask` says, denies on `deny`, and lets a run spend 10 in all.
const POLICY: &str = r#"package p
import rego.v1
ask contains input.arguments.ask
deny contains {"code": "refused"} if input.arguments.deny
deny contains {"code": "spent"} if lockgate.total("run", "spent") + input.arguments.spend > 10
additions contains {"scope": "run", "key": "spent", "amount": input.arguments.spend}
"#;
const OTHER_POLICY: &str = "package p\nimport rego.v1\nask contains input.arguments.other_ask";

async fn fixture() -> Fixture {
    let policy = |name: &str, source: &str| PolicyFiles {
        name: name.parse().unwrap(),
        module: builtin::module("builtin:rego").unwrap().into(),
        settings: source.as_bytes().into(),
    };
    let policies = vec![policy("first", POLICY), policy("other", OTHER_POLICY)];
    Fixture::with(Bundle::new("b".parse().unwrap(), policies).unwrap()).await
}

/// For a run in the workspace `/w`, with the tools `t` and `u`.
fn options(more: Value) -> Value {
    let tools = ["t", "u"].map(|name| json!({"name": name, "inputSchema": {}}));
    merged(json!({"tools": tools, "workspace": "/w", "hand_over": true}), more)
}

/// The arguments of a call whose ask offers these rules.
fn offering(rules: &[&str]) -> Value {
    json!({"ask": {"remember": rules}})
}

async fn remember(
    fixture: &Fixture,
    asked: &Decision,
    scope: RuleScope,
) -> Result<CardDecided, Error> {
    let card = asked.approval_id.as_ref().unwrap();
    fixture
        .gate
        .runtime
        .approvals
        .decide_approval(&fixture.admin, card, CardDecision::remember(scope))
        .await
}

async fn listed(fixture: &Fixture) -> Vec<RememberedRule> {
    fixture.gate.runtime.rules.remembered(&fixture.admin, None).await.unwrap().items
}

async fn hand_over(run: &Run, id: &str, arguments: Value) -> Decision {
    let agent = run.gate.runtime.authenticator.authenticate(&run.created.token).await.unwrap();
    let call = json!({"tool_call_id": id, "tool": "t", "arguments": arguments, "hand_over": true});
    loop {
        match run
            .gate
            .runtime
            .decider
            .decide(&agent, &run.id, typed::<CallRequest>(call.clone()))
            .await
        {
            Err(Error::Unavailable(why))
                if why.kind() == lockgate_api::UnavailableKind::Compiling => {}
            decided => return decided.unwrap(),
        }
    }
}

async fn answer(run: &Run, id: &str, vote: Vote) -> Result<(), Error> {
    let agent = run.gate.runtime.authenticator.authenticate(&run.created.token).await?;
    run.gate
        .runtime
        .user_answers
        .answer_call(&agent, &run.id, &id.parse().unwrap(), vote.into())
        .await
        .map(drop)
}

/// Of an ended run in which the user approved the call `first`, and a rule answered `second`.
pub async fn archive_with_answers() -> Archive {
    let fixture = Fixture::with(guest::bundle_of(&[guest::OFFER])).await;
    let (gate, admin) = (&fixture.gate, &fixture.admin);
    let run = fixture.run(options(json!({}))).await;
    hand_over(&run, "first", json!({})).await;
    answer(&run, "first", Vote::Approve).await.unwrap();
    let found =
        gate.runtime.suggester.suggestions(admin, SuggestionQuery::default()).await.unwrap();
    let ids = found.suggestions.into_iter().map(|each| each.id).collect();
    let acceptance = Acceptance::new(ids, RuleScope::Project, SuggestionQuery::default());
    gate.runtime.suggester.accept_suggestions(admin, acceptance).await.unwrap();
    assert_eq!(brief(&hand_over(&run, "second", json!({})).await), REMEMBERED);
    gate.runtime.run_ender.end_run(admin, &run.id).await.unwrap();
    Archive::export(gate, admin, json!({"run": run.id})).await
}
