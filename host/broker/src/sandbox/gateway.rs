//! A run's tools as an MCP server beside the agent, for `lockgate mcp`. The gate is in another
//! process. It executes the brokered tools itself, and lets this one claim the sandbox servers' calls.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::join_all;
use lockgate_api::{
    CallRequest, ExecutionReport, ExecutionRequest, ResultForAgent, Run, ToolResult,
};
use lockgate_facts::{Place, Site};
use lockgate_files::links;
use lockgate_gate::{Arguments, CallId, Decision, Executed, Tool, ToolName, ToolSet};
use lockgate_mcp::{Delivery, Fault, Gateway, ToolCall, Upstream};
use serde_json::value::RawValue;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::Sandbox;
use crate::{BrokerLimits, delivery::accept_delivery, results::ResultCache};

/// Each request has its token checked, and is short enough for any proxy on the way.
const FOLLOW_MAX: Duration = Duration::from_secs(3);

/// One run, in a gate that is reached over the network. Each error is a sentence for the agent.
#[async_trait]
pub trait RemoteRun: Send + Sync + 'static {
    async fn execute(&self, request: &ExecutionRequest) -> Result<Executed, String>;

    /// Waits for a pending call's decision.
    async fn follow(&self, call: CallRequest, wait: Duration) -> Result<Decision, String>;

    /// Returns what the agent may see of a result.
    async fn screen_result(
        &self,
        call: &CallId,
        result: ToolResult,
    ) -> Result<ResultForAgent, String>;

    /// It cannot fail: the tool has run, and the agent must hear so even if the gate does not.
    async fn report_end(&self, call: &CallId, report: ExecutionReport);
}

pub struct SandboxGateway(Arc<Shared>);

struct Shared {
    remote: Arc<dyn RemoteRun>,
    run: Run,
    tools: ToolSet,
    offered: Vec<ToolName>,
    screened: Vec<ToolName>,
    sandboxes: Vec<Sandbox>,
    limits: BrokerLimits,
    /// For the retry of a call whose agent had stopped waiting.
    results: ResultCache,
    calls: TaskTracker,
}

impl SandboxGateway {
    pub fn new(
        remote: Arc<dyn RemoteRun>,
        run: Run,
        tools: ToolSet,
        offered: Vec<ToolName>,
        screened: Vec<ToolName>,
        sandboxes: Vec<Sandbox>,
        limits: BrokerLimits,
    ) -> Self {
        let (results, calls) = Default::default();
        Self(Arc::new(Shared {
            remote,
            run,
            tools,
            offered,
            screened,
            sandboxes,
            limits,
            results,
            calls,
        }))
    }

    /// Returns once every call that has started has been reported.
    pub async fn drain(&self) {
        self.0.calls.close();
        self.0.calls.wait().await;
    }

    pub async fn stop_servers(&self) {
        join_all(self.0.sandboxes.iter().map(Sandbox::stop)).await;
    }
}

impl Gateway for SandboxGateway {
    fn tools(&self) -> &ToolSet {
        &self.0.tools
    }

    async fn offered(&self) -> Result<Vec<&Tool>, String> {
        let can_execute = |tool: &&Tool| {
            tool.declaration.connection.is_some() || self.0.sandbox_of(tool.name.as_str()).is_some()
        };
        let offered = self.0.offered.iter().filter_map(|name| self.0.tools.get(name.as_str()));
        Ok(offered.filter(can_execute).collect())
    }

    async fn screened(&self) -> Result<Vec<ToolName>, String> {
        Ok(self.0.screened.clone())
    }

    /// Runs on a task of its own: once the gate has started a call, it must be told how that ended.
    async fn execute(&self, call: &ToolCall) -> Result<Executed, String> {
        let mut request = ExecutionRequest::new(&call.tool, call.arguments.clone());
        (request.tool_call_id, request.site) = (call.id.clone(), self.0.site(call));
        let (shared, disconnected) = (Arc::clone(&self.0), CancellationToken::new());
        let _guard = disconnected.clone().drop_guard();
        let task = self.0.calls.spawn(async move { shared.execute(request, &disconnected).await });
        task.await.map_err(|error| error.to_string())?
    }

    async fn follow(&self, call: &ToolCall, wait: Duration) -> Result<Decision, String> {
        let id = call.id.clone().ok_or("the call has no id yet")?;
        let request =
            CallRequest::of(id, call.tool.clone(), Some(call.arguments.clone()), self.0.site(call));
        self.0.remote.follow(request, wait.min(FOLLOW_MAX)).await
    }
}

impl Shared {
    async fn execute(
        &self,
        mut request: ExecutionRequest,
        disconnected: &CancellationToken,
    ) -> Result<Executed, String> {
        let Some((sandbox, own_name)) = self.sandbox_of(&request.tool) else {
            // The gate must see the agent leave, to keep a brokered result for its retry.
            return disconnected
                .run_until_cancelled(self.remote.execute(&request))
                .await
                .ok_or("cancelled")?;
        };
        let upstream =
            sandbox.checked(Duration::from_secs(self.limits.tools_age_seconds.into())).await;
        (request.claim, request.drift) = (true, sandbox.drift().cloned());
        let mut executed = self.remote.execute(&request).await?;
        let id = executed.decision.tool_call_id.clone();
        if !executed.claimed {
            executed.result = self.results.get(&self.run.id, &id).map(|kept| (*kept).to_owned());
            return Ok(executed);
        }

        let upstream = if disconnected.is_cancelled() {
            Err(Fault::new("the agent left").unsent())
        } else {
            upstream
        };
        let delivery = self.send(upstream, own_name, request.arguments.as_deref()).await;
        let screen = async |result: String, failed| {
            let mut given = ToolResult::new(&request.tool, request.arguments.clone(), &result);
            given.site.clone_from(&request.site);
            given.failed = failed;
            self.remote.screen_result(&id, given).await
        };
        let mut report = accept_delivery(&mut executed, delivery, screen)
            .await
            .map_err(|error| error.to_string())?;
        report.uncollected = disconnected.is_cancelled();
        let may_be_retried = report.uncollected || executed.decision.approval_id.is_some();
        if let Some(result) = executed.result.as_ref().filter(|_| may_be_retried) {
            self.results.insert(&self.run.id, &id, result);
        }
        self.remote.report_end(&id, report).await;
        Ok(executed)
    }

    /// Sends the value that the gate saw, which is what the same parser makes of the same text.
    async fn send(
        &self,
        upstream: Result<Arc<Upstream>, Fault>,
        tool: &str,
        arguments: Option<&RawValue>,
    ) -> Delivery {
        let timeout = Duration::from_secs(self.limits.tool_seconds.into());
        match (upstream, Arguments::parse(arguments.map(RawValue::get), &self.run.limits)) {
            (Ok(upstream), Ok(arguments)) => upstream.call(tool, arguments.value(), timeout).await,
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
}
