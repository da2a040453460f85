//! Takes each call to the gate, and executes those of the sandbox servers that it allows.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use futures_util::future::join_all;
use lockgate_api::{ExecutionReport, ExecutionRequest, ResultForAgent, Run, ToolResult};
use lockgate_client::{Client, PrivateServer, retry_while_busy};
use lockgate_facts::{Place, Site};
use lockgate_files::links;
use lockgate_gate::{Arguments, CallId, Decision, Executed, Tool, ToolName, ToolSet};
use lockgate_mcp::{Delivery, Fault, Gateway, ToolCall, Upstream};
use serde::Serialize;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::sandbox::Sandbox;
use crate::terminal;

/// A brokered tool, or an identical call ahead of this one, may take minutes.
const EXECUTION_TIMEOUT: Duration = Duration::from_secs(3600);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(1);
const RESULTS_KEPT: usize = 16;

pub enum Gate {
    Shared(String),
    /// It stops when it is idle, and comes back on another port.
    Private(PrivateServer),
}

pub struct RunGateway(Arc<Shared>);

struct Shared {
    gate: Gate,
    token: String,
    client: Mutex<Option<(String, Arc<Client>)>>,
    run: Run,
    tools: ToolSet,
    offered: Vec<ToolName>,
    sandboxes: Vec<Sandbox>,
    tools_age: Duration,
    tool_timeout: Duration,
    /// For the retry of a call whose agent had stopped waiting.
    results: Mutex<VecDeque<(CallId, Box<RawValue>)>>,
    calls: TaskTracker,
}

#[derive(Serialize)]
struct Followed<'a> {
    tool_call_id: &'a Option<CallId>,
    tool: &'a str,
    arguments: &'a RawValue,
    site: Option<Site>,
}

impl Gate {
    fn url(&self) -> Result<String> {
        match self {
            Self::Shared(url) => Ok(url.clone()),
            Self::Private(local) => Ok(tokio::task::block_in_place(|| local.url())?),
        }
    }

    pub fn client(&self, token: &str) -> Result<Client> {
        Ok(Client::new(&self.url()?, token)?)
    }
}

impl RunGateway {
    pub fn new(
        gate: Gate,
        token: String,
        run: Run,
        tools: ToolSet,
        offered: Vec<ToolName>,
        sandboxes: Vec<Sandbox>,
        (tools_age, tool_timeout): (Duration, Duration),
    ) -> Self {
        let (client, results, calls) = Default::default();
        Self(Arc::new(Shared {
            gate,
            token,
            client,
            run,
            tools,
            offered,
            sandboxes,
            tools_age,
            tool_timeout,
            results,
            calls,
        }))
    }

    /// Stops the servers, and ends the run if it was created here.
    pub async fn close(&self, creator: Option<Client>) {
        let Shared { calls, sandboxes, run, gate, .. } = &*self.0;
        calls.close();
        drop(tokio::time::timeout(CLOSING_TIMEOUT, calls.wait()).await);
        let end = async {
            let creator = match (creator?, gate) {
                (_, Gate::Private(local)) => local.admin().ok()?,
                (creator, Gate::Shared(_)) => creator,
            };
            creator
                .post_within::<Value>(&["runs", run.id.as_str(), "end"], &[], &(), CLOSING_TIMEOUT)
                .await
                .ok()
        };
        tokio::join!(end, join_all(sandboxes.iter().map(Sandbox::stop)));
    }
}

impl Gateway for RunGateway {
    fn tools(&self) -> &ToolSet {
        &self.0.tools
    }

    async fn offered(&self) -> Result<Vec<&Tool>, String> {
        let runs_here = |tool: &&Tool| {
            tool.declaration.connection.is_some() || self.0.sandbox_of(tool.name.as_str()).is_some()
        };
        Ok(self
            .0
            .offered
            .iter()
            .filter_map(|name| self.0.tools.get(name.as_str()))
            .filter(runs_here)
            .collect())
    }

    /// On a task of its own: once the gate has started a call, it must be told how that ended.
    async fn execute(&self, call: &ToolCall) -> Result<Executed, String> {
        let mut request = ExecutionRequest::new(&call.tool, call.arguments.clone());
        (request.tool_call_id, request.site) = (call.id.clone(), self.0.site(call));
        let (shared, gone) = (Arc::clone(&self.0), CancellationToken::new());
        let _leaving = gone.clone().drop_guard();
        let task = self.0.calls.spawn(async move { shared.execute(request, &gone).await });
        task.await.map_err(|error| error.to_string())?.map_err(|error| format!("{error:#}"))
    }

    async fn follow(&self, call: &ToolCall, wait: Duration) -> Result<Decision, String> {
        let body = Followed {
            tool_call_id: &call.id,
            tool: &call.tool,
            arguments: &call.arguments,
            site: self.0.site(call),
        };
        let path = ["runs", self.0.run.id.as_str(), "calls"];
        let followed =
            async { anyhow::Ok(self.0.client()?.post_while_busy(&path, &body, wait).await?) };
        followed.await.map_err(|error| format!("{error:#}"))
    }
}

impl Shared {
    async fn execute(
        &self,
        mut request: ExecutionRequest,
        gone: &CancellationToken,
    ) -> Result<Executed> {
        let mut route = None;
        if let Some((sandbox, own_name)) = self.sandbox_of(&request.tool) {
            route = Some((sandbox.checked(self.tools_age).await, own_name));
            (request.claim, request.drift) = (true, sandbox.drift().cloned());
        }
        let (client, path) = (self.client()?, ["runs", self.run.id.as_str(), "executions"]);
        let post = || client.post_within::<Executed>(&path, &[], &request, EXECUTION_TIMEOUT);
        // Only its id makes a call safe to repeat, and the agent does not have that.
        let asking = async {
            if request.tool_call_id.is_some() { retry_while_busy(post).await } else { post().await }
        };
        let Some((upstream, own_name)) = route else {
            // The gate must see the agent leave, to keep a brokered result for its retry.
            let answer = gone.run_until_cancelled(asking).await;
            return Ok(answer.ok_or_else(|| anyhow::anyhow!("cancelled"))??);
        };
        let mut executed = asking.await?;
        let id = executed.decision.tool_call_id.clone();
        if !executed.claimed {
            let results = self.results.lock().unwrap_or_else(PoisonError::into_inner);
            executed.result =
                results.iter().find(|(kept, _)| *kept == id).map(|(_, result)| result.clone());
            return Ok(executed);
        }
        let upstream =
            if gone.is_cancelled() { Err(Fault::new("the agent left").unsent()) } else { upstream };
        let delivery = self.send(upstream, own_name, request.arguments.as_deref()).await;
        executed.execution = delivery.status();
        match delivery.0 {
            Ok(result) => executed.result = Some(to_raw_value(&result)?),
            Err(fault) => executed.problem = Some(fault.cause),
        }
        let mut report =
            ExecutionReport::new(executed.execution, executed.result.as_deref().map(RawValue::get));
        if executed.decision.quarantined {
            let mut reading = None;
            if let Some(result) = &executed.result {
                reading = Some(
                    self.extract(&id, &request, result.get())
                        .await
                        .map_err(|error| format!("{error:#}")),
                );
            }
            lockgate_mcp::quarantine(&mut executed, reading, report.execution);
        }
        if let Some(result) = executed
            .result
            .as_ref()
            .filter(|_| gone.is_cancelled() || executed.decision.approval_id.is_some())
        {
            let mut results = self.results.lock().unwrap_or_else(PoisonError::into_inner);
            results.truncate(RESULTS_KEPT - 1);
            results.push_front((id.clone(), result.clone()));
        }
        report.uncollected = gone.is_cancelled();
        let path = ["runs", self.run.id.as_str(), "executions", id.as_str(), "end"];
        let reported = async {
            anyhow::Ok(
                self.client()?.post_while_busy::<Value>(&path, &report, Duration::ZERO).await?,
            )
        };
        // The tool has run, and the agent had better know. The ledger will call it ambiguous.
        if let Err(error) = reported.await {
            terminal::report(
                "warning",
                format_args!("the end of {id} was not recorded: {error:#}"),
            );
        }
        Ok(executed)
    }

    async fn extract(&self, id: &CallId, call: &ExecutionRequest, result: &str) -> Result<String> {
        let mut given = ToolResult::new(&call.tool, call.arguments.clone(), result);
        given.site.clone_from(&call.site);
        let path = ["runs", self.run.id.as_str(), "calls", id.as_str(), "result"];
        Ok(self
            .client()?
            .post_within::<ResultForAgent>(&path, &[], &given, EXECUTION_TIMEOUT)
            .await?
            .text)
    }

    /// Forwards the value that the gate saw, which is what the same parser makes of the same text.
    async fn send(
        &self,
        upstream: Result<Arc<Upstream>, Fault>,
        tool: &str,
        arguments: Option<&RawValue>,
    ) -> Delivery {
        match (upstream, Arguments::parse(arguments.map(RawValue::get), &self.run.limits)) {
            (Ok(upstream), Ok(arguments)) => {
                upstream.call(tool, arguments.value(), self.tool_timeout).await
            }
            (Err(fault), _) => Delivery(Err(fault)),
            (_, Err(error)) => Delivery(Err(Fault::new(error).unsent())),
        }
    }

    fn sandbox_of<'a>(&self, tool: &'a str) -> Option<(&Sandbox, &'a str)> {
        self.sandboxes.iter().find_map(|sandbox| Some((sandbox, sandbox.own_name(tool)?)))
    }

    /// Only a sandbox server's paths are on this machine.
    fn site(&self, call: &ToolCall) -> Option<Site> {
        let (sandbox, _) = self.sandbox_of(&call.tool)?;
        let touches = self.tools.get(&call.tool)?.declaration.touches.as_ref()?;
        let arguments = Arguments::parse(Some(call.arguments.get()), &self.run.limits).ok()?;
        let place = Place {
            workspace: self.run.workspace.clone(),
            home: self.run.home.clone(),
            ..Place::default()
        };
        Some(links::look(sandbox.directory().as_deref(), Some(touches), arguments.value(), place))
    }

    fn client(&self) -> Result<Arc<Client>> {
        let url = self.gate.url()?;
        let mut known = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let client = match known.take_if(|(known, _)| *known == url) {
            Some((_, client)) => client,
            None => Arc::new(Client::new(&url, &self.token)?),
        };
        Ok(Arc::clone(&known.insert((url, client)).1))
    }
}
