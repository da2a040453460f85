//! Automatic permissions: the judge, its receipts, and the quarantined reader.

mod adapters;
mod intent;
mod policy;
mod qualify;
mod reader;
mod receipts;

use std::time::Duration;

use lockgate_api::{CallRequest, Error, Posted, ThreadStatus};
use lockgate_gate::{Decision, Executed, Turn};
use lockgate_ledger::Receipt;
use lockgate_runtime::identity::Caller;
use lockgate_server::{App, Config};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::support::{Fixture, Oracle, Run, brief, eventually, merged, typed};

const ALLOWED: &str = "allow judge judged_safe";
const ASKED: &str = "require_approval policy indeterminate";
const DENIED: &str = "deny judge high_risk";
const INTERRUPTED: &str = "deny run interrupted";

async fn with_tool_permissions(adjust: impl FnOnce(&mut Config)) -> Fixture {
    let bundle = lockgate_engine::builtin::bundle("builtin:tool-permissions").unwrap();
    Fixture::configured(bundle, adjust).await
}

async fn judged_by(oracle: &Oracle) -> Fixture {
    with_tool_permissions(|config| config.judge = oracle.advisor()).await
}

fn tool(name: &str, extra: Value) -> Value {
    merged(
        json!({"name": name, "description": "Does it.", "inputSchema": {"type": "object"}}),
        extra,
    )
}

/// One thread of a run whose tool `act` is for the judge.
#[derive(Clone)]
struct Thread {
    run: Run,
    name: &'static str,
}

impl Thread {
    /// The main thread, to which nothing has been said.
    async fn silent(fixture: &Fixture, options: Value) -> Self {
        let tools =
            [tool("act", json!({"permission_policy": {"type": "auto"}})), tool("look", json!({}))];
        Self { run: fixture.run(merged(json!({"tools": tools}), options)).await, name: "main" }
    }

    /// `main` or a child of it, at work on the user's first message.
    async fn working(fixture: &Fixture, name: &'static str, options: Value) -> Self {
        let main = Self::silent(fixture, options).await;
        let turn = main.tell("message", "the task").await.turn.unwrap();
        if name != "main" {
            main.send("delegation", Some(turn.id), name).await.unwrap();
        }
        main.to(name)
    }

    fn to(&self, name: &'static str) -> Self {
        Self { name, run: self.run.clone() }
    }

    fn on(&self, gate: &App) -> Self {
        Self { name: self.name, run: self.run.on(gate) }
    }

    async fn agent(&self) -> Caller {
        self.run.gate.runtime.authenticator.authenticate(&self.run.created.token).await.unwrap()
    }

    async fn post(&self, intent: Value) -> Result<Posted, Error> {
        let intent = merged(json!({"id": CallRequest::new_id()}), intent);
        self.run
            .gate
            .runtime
            .core
            .messages
            .post_intent(&Caller::admin(), &self.run.id, typed(intent))
            .await
    }

    async fn tell(&self, r#type: &str, text: &str) -> Posted {
        self.post(json!({"type": r#type, "text": text, "thread": self.name})).await.unwrap()
    }

    async fn send(&self, r#type: &str, origin: Option<u64>, to: &str) -> Result<Posted, Error> {
        let text = format!("the agent's {}", r#type);
        let message = json!({"id": CallRequest::new_id(), "type": r#type, "origin": origin, "thread": to, "text": text});
        self.run
            .gate
            .runtime
            .core
            .messages
            .send_message(&self.agent().await, &self.run.id, typed(message))
            .await
    }

    async fn take_up(&self, trigger: u64, attempt: u32) -> Result<Turn, Error> {
        let turn = json!({"trigger": trigger, "attempt": attempt});
        self.run
            .gate
            .runtime
            .core
            .messages
            .start_turn(&self.agent().await, &self.run.id, typed(turn))
            .await
    }

    fn request(&self, id: &str, arguments: Value) -> Value {
        json!({"tool_call_id": id, "tool": "act", "arguments": arguments, "thread": self.name})
    }

    async fn decide(&self, request: Value, wait: Duration) -> Result<Decision, Error> {
        let request = typed::<CallRequest>(request).waiting(wait);
        loop {
            match self
                .run
                .gate
                .runtime
                .decider
                .decide(&self.agent().await, &self.run.id, request.clone())
                .await
            {
                Err(Error::Unavailable(why))
                    if why.kind() == lockgate_api::UnavailableKind::Compiling => {}
                decided => return decided,
            }
        }
    }

    async fn try_act(&self, id: &str, arguments: Value) -> Result<Decision, Error> {
        self.decide(self.request(id, arguments), Duration::ZERO).await
    }

    /// The brief of a call on which the oracle would rule so.
    async fn act(&self, id: &str, rule: &str) -> String {
        brief(&self.try_act(id, json!({"rule": rule})).await.unwrap())
    }

    /// On a task of its own, which waits out a pause.
    fn begin(&self, id: &str, arguments: Value) -> JoinHandle<Result<Decision, Error>> {
        let (thread, request) = (self.clone(), self.request(id, arguments));
        tokio::spawn(async move { thread.decide(request, Duration::from_secs(120)).await })
    }

    async fn claim(&self, id: &str, arguments: Value) -> Result<Executed, Error> {
        let request = merged(self.request(id, arguments), json!({"claim": true}));
        self.run.try_execute(&request.to_string()).await
    }

    async fn receipt(&self, id: &str) -> Result<Receipt, Error> {
        self.run.gate.judge.judgment(&Caller::admin(), &self.run.id, &id.parse().unwrap()).await
    }

    async fn stop_reason(&self, id: &str) -> String {
        self.receipt(id).await.unwrap().inference.stop_reason.to_string()
    }

    async fn interrupt(&self) {
        let wanted = typed(json!({"thread": self.name}));
        self.run
            .gate
            .runtime
            .core
            .messages
            .interrupt(&Caller::admin(), &self.run.id, wanted)
            .await
            .unwrap();
    }

    async fn raise_budget(&self) {
        let wanted = typed(json!({"max_tokens": 1_000_000}));
        self.run
            .gate
            .runtime
            .budgets
            .raise_budget(&Caller::admin(), &self.run.id, wanted)
            .await
            .unwrap();
    }

    async fn until_it_is(&self, status: ThreadStatus) {
        let is_so = async || {
            let threads = self.run.view().await.threads;
            threads.iter().any(|each| each.name.as_str() == self.name && each.status == status)
        };
        eventually("the thread's status", is_so).await;
    }

    async fn tokens_used(&self) -> u64 {
        self.run.view().await.used.tokens
    }
}
