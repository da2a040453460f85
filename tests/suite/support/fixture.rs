//! The gate as a library, on a real database, with a clock that the test moves.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use lockgate_api::{
    Applied, CallRequest, CardDecided, Connection, Definitions, Error, Named, RunCreated, Vote,
};
use lockgate_engine::Bundle;
use lockgate_gate::{Decision, Executed, ModuleVerdict, RunId};
use lockgate_ledger::Chain;
use lockgate_runtime::{Clock, identity::Caller, secrets::Keyring};
use lockgate_server::{App, Config};
use serde_json::{Value, json};

use super::{Archive, TestDatabase, example, guest, merged, tools};

/// Noon, so that a test crosses into another day only on purpose.
const START_MS: u64 = 20_000 * 86_400_000 + 43_200_000;

pub struct Fixture {
    pub gate: App,
    pub admin: Caller,
    pub config: Config,
    pub database: TestDatabase,
    now_ms: Arc<AtomicU64>,
}

#[derive(Clone)]
pub struct Run {
    pub gate: App,
    pub id: RunId,
    pub created: RunCreated,
}

impl Fixture {
    /// With the refunds example published: 500 a day for each customer, asking above 200.
    pub async fn refunds() -> Self {
        Self::with(example("refunds")).await
    }

    /// The same, with connections that may reach the tests' own servers.
    pub async fn with_loopback() -> Self {
        Self::configured(example("refunds"), Self::to_loopback).await
    }

    pub fn to_loopback(config: &mut Config) {
        config.connections_to_private_addresses = true;
    }

    pub async fn with(bundle: Bundle) -> Self {
        Self::configured(bundle, |_| {}).await
    }

    pub async fn configured(bundle: Bundle, adjust: impl FnOnce(&mut Config)) -> Self {
        let database = TestDatabase::new().await;
        let now_ms = Arc::new(AtomicU64::new(START_MS));
        let mut config = Config::new(lockgate_runtime::Config::new(
            database.url().parse().unwrap(),
            Keyring::random(),
        ));
        let clock = Arc::clone(&now_ms);
        config.runtime.clock = Clock::new(move || clock.load(Ordering::SeqCst));
        config.runtime.cache_dir = Some(super::compile_cache());
        adjust(&mut config);
        let gate = App::open(config.clone()).await.unwrap();
        gate.runtime.bundles.publish(&Caller::admin(), bundle).await.unwrap();
        Self { gate, admin: Caller::admin(), config, database, now_ms }
    }

    /// Forgets all that was in memory.
    pub async fn restart(&mut self) {
        self.gate.runtime.close().await;
        self.gate = App::open(self.config.clone()).await.unwrap();
    }

    /// A second gate on the same database and clock.
    pub async fn replica(&self) -> App {
        App::open(self.config.clone()).await.unwrap()
    }

    /// The same run, through the gate as it is now.
    pub fn rejoin(&self, run: &Run) -> Run {
        run.on(&self.gate)
    }

    pub fn advance_ms(&self, ms: u64) {
        self.now_ms.fetch_add(ms, Ordering::SeqCst);
    }

    /// A run of the first bundle and the refund tools, unless `options` say otherwise.
    pub async fn run(&self, options: Value) -> Run {
        self.try_run(options).await.unwrap()
    }

    pub async fn try_run(&self, options: Value) -> Result<Run, Error> {
        let bundle = self.gate.runtime.bundles.bundles(&self.admin).await?.bundles.remove(0).name;
        let body = merged(json!({"bundle": bundle, "tools": tools()}), options).to_string();
        let created = self
            .gate
            .runtime
            .run_creator
            .create_run(&self.admin, serde_json::from_str(&body).unwrap())
            .await?;
        Ok(self.run_from(created))
    }

    pub fn run_from(&self, created: RunCreated) -> Run {
        Run { gate: self.gate.clone(), id: created.id.clone(), created }
    }

    /// A run whose only tools are those of the connection `shop`.
    pub async fn connected_run(&self, options: Value) -> Run {
        self.run(merged(json!({"tools": null, "connections": ["shop"]}), options)).await
    }

    pub async fn connect(
        &self,
        caller: &Caller,
        name: &str,
        new: Value,
    ) -> Result<Named<Connection>, Error> {
        self.gate
            .connections
            .put_connection(caller, &name.parse().unwrap(), serde_json::from_value(new).unwrap())
            .await
    }

    /// With a bundle that allows everything, and these definitions.
    pub async fn with_definitions(yaml: &str) -> Self {
        let fixture = Self::configured(guest::bundle_of(&[guest::ALLOW]), Self::to_loopback).await;
        fixture.define(yaml).await.unwrap();
        fixture
    }

    pub async fn define(&self, yaml: &str) -> Result<Applied, Error> {
        self.gate
            .runtime
            .agents
            .apply_definitions(&self.admin, Definitions::parse(yaml)?, Default::default())
            .await
    }

    /// A run of an agent, in the workspace `/w`.
    pub async fn agent_run(&self, options: Value) -> Run {
        self.run(merged(json!({"tools": null, "workspace": "/w"}), options)).await
    }

    pub async fn mark_index(&self, name: &str, marks: Value) {
        self.gate
            .runtime
            .agents
            .put_index(&self.admin, &name.parse().unwrap(), serde_json::from_value(marks).unwrap())
            .await
            .unwrap();
    }

    pub async fn card(&self, pending: &Decision) -> lockgate_api::Card {
        self.gate
            .runtime
            .approvals
            .approval(&self.admin, pending.approval_id.as_ref().unwrap())
            .await
            .unwrap()
    }

    /// The archive must verify, and each decision in it come out the same again.
    pub async fn assert_replays(&self, run: &Run) {
        let replayed =
            Archive::export(&self.gate, &self.admin, json!({"run": run.id})).await.replay();
        assert!(
            replayed.matched > 0 && replayed.mismatched + replayed.not_repeatable == 0,
            "{replayed:?}"
        );
    }

    pub async fn member(&self, name: &str, member: Value) -> Caller {
        self.gate
            .runtime
            .members
            .put_member(
                &self.admin,
                &name.parse().unwrap(),
                serde_json::from_value(member).unwrap(),
            )
            .await
            .unwrap();
        let token = self
            .gate
            .runtime
            .members
            .create_token(&self.admin, serde_json::from_value(json!({"member": name})).unwrap());
        self.gate.runtime.authenticator.authenticate(&token.await.unwrap().token).await.unwrap()
    }

    pub async fn vote(&self, pending: &Decision, vote: Vote) -> Result<CardDecided, Error> {
        self.gate
            .runtime
            .approvals
            .decide_approval(&self.admin, pending.approval_id.as_ref().unwrap(), vote.into())
            .await
    }
}

impl Run {
    pub fn on(&self, gate: &App) -> Run {
        Run { gate: gate.clone(), ..self.clone() }
    }

    pub async fn call(&self, id: &str, tool: &str, arguments: Value) -> Decision {
        self.call_when_compiled(id, tool, &arguments).await.unwrap()
    }

    /// Comes back, as a client would, while the run's policies are being compiled.
    pub async fn call_when_compiled(
        &self,
        id: &str,
        tool: &str,
        arguments: &Value,
    ) -> Result<Decision, Error> {
        loop {
            match self.try_call(id, tool, &arguments.to_string()).await {
                Err(Error::Unavailable(why))
                    if why.kind() == lockgate_api::UnavailableKind::Compiling => {}
                decided => return decided,
            }
        }
    }

    pub async fn try_call(&self, id: &str, tool: &str, arguments: &str) -> Result<Decision, Error> {
        let agent = self.gate.runtime.authenticator.authenticate(&self.created.token).await?;
        self.gate
            .runtime
            .decider
            .decide(&agent, &self.id, CallRequest::new(id, tool, arguments)?)
            .await
    }

    /// Under a new id.
    pub async fn ask(&self, tool: &str, arguments: Value) -> Decision {
        self.call(&rand::random::<u64>().to_string(), tool, arguments).await
    }

    /// As an MCP client would: with no id.
    pub async fn execute(&self, tool: &str, arguments: Value) -> Executed {
        self.try_execute(&json!({"tool": tool, "arguments": arguments}).to_string()).await.unwrap()
    }

    pub async fn try_execute(&self, request: &str) -> Result<Executed, Error> {
        let agent = self.gate.runtime.authenticator.authenticate(&self.created.token).await?;
        loop {
            match self
                .gate
                .executor
                .execute(&agent, &self.id, serde_json::from_str(request).unwrap())
                .await
            {
                Err(Error::Unavailable(why))
                    if why.kind() == lockgate_api::UnavailableKind::Compiling => {}
                executed => return executed,
            }
        }
    }

    /// The rules that the first policy's ask may be remembered as.
    pub async fn offered_rules(&self, asked: &Decision) -> Vec<String> {
        let evidence = self
            .gate
            .runtime
            .recorded
            .evidence(&Caller::admin(), &self.id, &asked.tool_call_id)
            .await
            .unwrap();
        match &evidence.evaluations[0].answers[0].verdict {
            ModuleVerdict::RequireApproval { remember, .. } => remember.clone(),
            other => panic!("the policy did not ask: {other:?}"),
        }
    }

    pub async fn view(&self) -> lockgate_api::Run {
        self.gate.runtime.core.runs.run(&Caller::admin(), &self.id).await.unwrap()
    }

    /// The whole ledger, after checking its numbering and its chain.
    pub async fn events(&self) -> Vec<Value> {
        let (mut chain, mut events) = (Chain::default(), Vec::new());
        loop {
            let page = self
                .gate
                .runtime
                .events
                .events(&Caller::admin(), &self.id, chain.seq, 1000)
                .await
                .unwrap();
            if page.is_empty() {
                return events;
            }
            for entry in page {
                chain.verify(&entry).unwrap();
                events.push(serde_json::from_str(&entry.to_json()).unwrap());
            }
        }
    }

    /// The types of the events after `run.created`.
    pub async fn event_types(&self) -> String {
        let events = self.events().await;
        events[1..]
            .iter()
            .map(|event| event["type"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }
}
