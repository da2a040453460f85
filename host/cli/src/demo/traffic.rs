//! The living demo's agents: scripts of calls, which go through the real gate.

use anyhow::{Context, Result};
use lockgate_api::{CallRequest, Vote};
use lockgate_gate::{Decision, RunId, Verdict};
use lockgate_runtime::identity::Caller;
use lockgate_server::App;
use rand::seq::IndexedRandom;
use serde::Deserialize;
use serde_json::{Value, json};

const SCRIPTS: &str = include_str!("scripts.json");
const AIRLINE_TOOLS: &str = include_str!("../../../../examples/airline-rules/tools.json");
/// Once this many cards are pending, the on-call approver answers the new ones.
const CARDS_MAX: u64 = 6;

#[derive(Deserialize)]
struct Script {
    run: Value,
    calls: Vec<Scripted>,
}

#[derive(Deserialize)]
struct Scripted {
    tool: String,
    arguments: Value,
    explanation: Option<String>,
    /// How often it is picked, against the script's others.
    weight: u32,
    /// Whether its card is waiting when the console opens.
    #[serde(default)]
    waits: bool,
}

pub struct Traffic {
    gate: App,
    approver: Caller,
    scripts: Vec<Script>,
    runs: Vec<Option<RunId>>,
}

impl Traffic {
    pub async fn new(gate: &App) -> Result<Self> {
        let scripts: Vec<Script> = serde_json::from_str(SCRIPTS)?;
        let token = gate
            .runtime
            .members
            .create_token(&Caller::admin(), serde_json::from_value(json!({"member": "on-call"}))?)
            .await?;
        let approver = gate.runtime.authenticator.authenticate(&token.token).await?;
        Ok(Self { gate: gate.clone(), approver, runs: vec![None; scripts.len()], scripts })
    }

    pub async fn make_history(&mut self) -> Result<()> {
        let decision = self.call_at_random().await?;
        self.settle(decision).await
    }

    pub async fn make_call(&mut self) -> Result<()> {
        let decision = self.call_at_random().await?;
        if self.gate.views.inbox(&Caller::admin()).await?.pending > CARDS_MAX {
            self.settle(decision).await?;
        }
        Ok(())
    }

    /// In new runs, since an earlier approval may have granted what they ask for.
    pub async fn open_cards(&mut self) -> Result<()> {
        for script in 0..self.scripts.len() {
            self.end_run(script).await?;
            for call in 0..self.scripts[script].calls.len() {
                let Scripted { waits, weight, .. } = self.scripts[script].calls[call];
                if waits || weight >= 10 {
                    self.call(script, call).await?;
                }
            }
        }
        Ok(())
    }

    async fn call_at_random(&mut self) -> Result<Decision> {
        let all: Vec<_> = (self.scripts.iter().enumerate())
            .flat_map(|(script, each)| {
                each.calls.iter().enumerate().map(move |(call, each)| (script, call, each.weight))
            })
            .collect();
        let (script, call, _) = *all.choose_weighted(&mut rand::rng(), |(.., weight)| *weight)?;
        if rand::random_ratio(1, 25) {
            self.end_run(script).await?;
        }
        self.call(script, call).await
    }

    /// A run whose card waits is only left behind.
    async fn end_run(&mut self, script: usize) -> Result<()> {
        let admin = Caller::admin();
        if let Some(run) = self.runs[script].take()
            && self.gate.runtime.core.runs.run(&admin, &run).await?.status
                == lockgate_api::RunStatus::Active
        {
            self.gate.runtime.run_ender.end_run(&admin, &run).await?;
        }
        Ok(())
    }

    async fn call(&mut self, script: usize, call: usize) -> Result<Decision> {
        let (admin, Script { run: wanted, calls }) = (Caller::admin(), &self.scripts[script]);
        if self.runs[script].is_none() {
            let mut wanted = wanted.clone();
            if wanted["bundle"] == "airline" {
                wanted["tools"] = serde_json::from_str::<Value>(AIRLINE_TOOLS)?["tools"].take();
            }
            wanted["approval_timeout_seconds"] = 1_800.into();
            let created = self
                .gate
                .runtime
                .run_creator
                .create_run(&admin, serde_json::from_str(&wanted.to_string())?)
                .await?;
            self.runs[script] = Some(created.id);
        }
        let Scripted { tool, arguments, explanation, .. } = &calls[call];
        let mut request = CallRequest::new(&CallRequest::new_id(), tool, &arguments.to_string())?;
        request.explanation.clone_from(explanation);
        Ok(self
            .gate
            .runtime
            .decider
            .decide(&admin, self.runs[script].as_ref().context("no run")?, request)
            .await?)
    }

    async fn settle(&self, decision: Decision) -> Result<()> {
        let Some(card) =
            decision.approval_id.filter(|_| decision.verdict == Verdict::RequireApproval)
        else {
            return Ok(());
        };
        let admin = Caller::admin();
        let is_reserved =
            self.gate.runtime.approvals.approval(&admin, &card).await?.reserved_for.is_some();
        let vote = if rand::random_ratio(3, 4) { Vote::Approve } else { Vote::Deny };
        self.gate
            .runtime
            .approvals
            .decide_approval(if is_reserved { &admin } else { &self.approver }, &card, vote.into())
            .await?;
        Ok(())
    }
}
