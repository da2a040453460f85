//! A run's brokered tools as an MCP server, for the server's own endpoint.

use std::{sync::Arc, time::Duration};

use lockgate_api::{CallRequest, Error, ExecutionRequest};
use lockgate_gate::{Decision, Executed, RunId, Tool, ToolName, ToolSet};
use lockgate_mcp::{Gateway, ToolCall};
use lockgate_runtime::identity::Caller;
use tokio_util::sync::CancellationToken;

use super::Executor;

/// Serves one MCP request.
pub struct BrokeredGateway {
    executor: Arc<Executor>,
    caller: Caller,
    id: RunId,
    tools: Arc<ToolSet>,
    cancelled: Arc<CancellationToken>,
}

impl BrokeredGateway {
    pub fn new(
        executor: &Arc<Executor>,
        caller: Caller,
        id: RunId,
        tools: Arc<ToolSet>,
        cancelled: Arc<CancellationToken>,
    ) -> Self {
        Self { executor: Arc::clone(executor), caller, id, tools, cancelled }
    }

    async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = lockgate_api::Result<T>>,
    ) -> Result<T, String> {
        let done =
            self.cancelled.run_until_cancelled(work).await.ok_or("the call was cancelled.")?;
        done.map_err(|error| error.to_string())
    }
}

impl Gateway for BrokeredGateway {
    fn tools(&self) -> &ToolSet {
        &self.tools
    }

    async fn offered(&self) -> Result<Vec<&Tool>, String> {
        let names = self
            .executor
            .runs
            .offered_tools(&self.caller, &self.id)
            .await
            .map_err(|error| error.to_string())?;
        let offered = names.iter().filter_map(|name| self.tools.get(name.as_str()));
        Ok(offered.filter(|tool| tool.declaration.connection.is_some()).collect())
    }

    async fn screened(&self) -> Result<Vec<ToolName>, String> {
        let names = self.executor.runs.screened_tools(&self.caller, &self.id).await;
        names.map_err(|error| error.to_string())
    }

    async fn execute(&self, call: &ToolCall) -> Result<Executed, String> {
        let mut request = ExecutionRequest::new(&call.tool, call.arguments.clone());
        request.tool_call_id.clone_from(&call.id);
        self.unless_cancelled(self.executor.execute(&self.caller, &self.id, request)).await
    }

    async fn follow(&self, call: &ToolCall, wait: Duration) -> Result<Decision, String> {
        let id = call.id.as_ref().map_or("", |id| id.as_str());
        let decide = |wait| async move {
            let request = CallRequest::new(id, &call.tool, call.arguments.get())?;
            // This future is large, and each layer above would copy it on the stack.
            let (decider, request) = (&self.executor.decider, request.waiting(wait));
            Box::pin(decider.decide(&self.caller, &self.id, request)).await
        };
        self.unless_cancelled(async {
            match decide(wait).await {
                // With no room to wait, the agent must still hear of its card.
                Err(Error::TooMany(_) | Error::Unavailable(_)) => decide(Duration::ZERO).await,
                decided => decided,
            }
        })
        .await
    }
}
