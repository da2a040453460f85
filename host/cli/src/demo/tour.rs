//! A walk through each stage, in the terminal.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use lockgate_api::{CallRequest, ExportQuery, NewRun, RunCreated, Vote};
use lockgate_engine::{Bundle, Engine, EngineOptions, PolicyFiles};
use lockgate_gate::{Budget, Decision, Name, TrustTier};
use lockgate_ledger::verify::{Demands, verify};
use lockgate_runtime::{audit::Replay, identity::Caller};
use lockgate_server::{App, Config};
use serde_json::json;

use crate::{Failed, terminal::line};

const AIRLINE: &[u8] = include_bytes!("../../../../examples/airline/airline.wasm");
const TOOLS: &str = include_str!("../../../../examples/airline/tools.json");

struct Demo {
    gate: App,
    admin: Caller,
    calls: usize,
}

pub async fn run() -> Result<()> {
    let mut demo = Demo {
        gate: App::open(Config::new(lockgate_runtime::Config::in_memory())).await?,
        admin: Caller::admin(),
        calls: 0,
    };
    demo.publish(50).await?;
    let older = demo.new_run(|_| {}).await?;
    line("An airline's agent starts a run, which freezes its Wasm policy by hash:")?;
    line(format_args!("  {}", older.policy_digest))?;
    demo.call(&older, "get_user_details", r#"{"user_id":"ada"}"#).await?;

    heading("Four native stages come before any policy, and nothing overrides them:")?;
    let spent = demo.new_run(|run| run.budget = Some(Budget::of_calls(0))).await?;
    demo.call(&spent, "get_user_details", r#"{"user_id":"ada"}"#).await?;
    demo.call(&older, "delete_all_flights", "{}").await?;
    demo.call(&older, "send_certificate", r#"{"amount":"lots"}"#).await?;
    let fork = demo.new_run(|run| run.trust_tier = Some(TrustTier::ReadOnly)).await?;
    demo.call(&fork, "send_certificate", r#"{"amount":40}"#).await?;

    heading("The policy asks for a person, who approves the card:")?;
    let pending = demo.call(&older, "send_certificate", r#"{"amount":120}"#).await?;
    let card = pending.approval_id.context("the policy did not ask")?;
    let approved = demo
        .gate
        .runtime
        .approvals
        .decide_approval(&demo.admin, &card, Vote::Approve.into())
        .await?;
    show("card approved", &approved.call)?;

    heading("The policy is edited to ask above 20 instead of 50. A new run gets the new hash:")?;
    demo.publish(20).await?;
    let newer = demo.new_run(|_| {}).await?;
    line(format_args!("  {}", newer.policy_digest))?;
    demo.call(&newer, "send_certificate", r#"{"amount":40}"#).await?;
    line("The older run keeps its hash and its verdicts:")?;
    line(format_args!(
        "  {}",
        demo.gate.runtime.core.runs.run(&demo.admin, &older.id).await?.policy_digest
    ))?;
    demo.call(&older, "send_certificate", r#"{"amount":40}"#).await?;

    demo.audit(&older).await?;

    heading("To see the console on a living example: lockgate demo --serve")?;
    line("Next, in a checkout: lockgate check --bundle examples/refunds \\")?;
    line("    --tools examples/refunds/tools.json examples/refunds/calls.jsonl")
}

impl Demo {
    async fn audit(&self, run: &RunCreated) -> Result<()> {
        heading(
            "An auditor exports that run. With only its bytes and a public key, they check it:",
        )?;
        let (mut query, mut archive) = (ExportQuery::default(), Vec::new());
        query.run = Some(run.id.clone());
        let mut export = self.gate.runtime.exports.export(&self.admin, query).await?;
        while let Some(chunk) = export.next().await {
            archive.extend(chunk?);
        }
        let mut demands = Demands::default();
        demands.keys = Some(vec![self.gate.runtime.log.log_keys(&self.admin).await?.key.parse()?]);
        demands.policies = vec![run.policy_digest];
        let events = verify(&archive[..], &demands, &mut ())?.counts.events;
        line(format_args!(
            "  verify: {events} events are in a signed log, in lawful order, under the frozen hash"
        ))?;
        let mut replay = Replay::new(Arc::new(Engine::new(&EngineOptions::default())?));
        let decisions = verify(&archive[..], &demands, &mut replay)?.counts.decisions;
        let matched = replay.finish().matched;
        line(format_args!(
            "  replay: {matched} of {decisions} decisions give the same verdict again"
        ))?;
        ensure!(matched == decisions, Failed("the replay does not match".into()));
        Ok(())
    }

    async fn publish(&self, allowed_up_to: u64) -> Result<()> {
        let settings = json!({"certificate_allowed_up_to": allowed_up_to, "certificate_approvable_up_to": 150});
        let policy = PolicyFiles {
            name: Name::constant("limits"),
            module: AIRLINE.into(),
            settings: settings.to_string().into(),
        };
        self.gate
            .runtime
            .bundles
            .publish(&self.admin, Bundle::new(Name::constant("airline"), vec![policy])?)
            .await?;
        Ok(())
    }

    async fn new_run(&self, adjust: impl FnOnce(&mut NewRun)) -> Result<RunCreated> {
        let list: serde_json::Value = serde_json::from_str(TOOLS)?;
        let mut new = NewRun::new("airline", &list["tools"].to_string())?;
        adjust(&mut new);
        Ok(self.gate.runtime.run_creator.create_run(&self.admin, new).await?)
    }

    async fn call(&mut self, run: &RunCreated, tool: &str, arguments: &str) -> Result<Decision> {
        self.calls += 1;
        let agent = self.gate.runtime.authenticator.authenticate(&run.token).await?;
        let request = CallRequest::new(&format!("call-{}", self.calls), tool, arguments)?;
        let decision = self.gate.runtime.decider.decide(&agent, &run.id, request).await?;
        show(&format!("{tool} {arguments}"), &decision)?;
        Ok(decision)
    }
}

fn heading(text: &str) -> Result<()> {
    line("")?;
    line(text)
}

fn show(what: &str, Decision { verdict, source, reason, .. }: &Decision) -> Result<()> {
    line(format_args!("  {what:<35} {verdict} ({source}): {}", reason.message))
}
