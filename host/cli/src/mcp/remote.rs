//! The run that `lockgate mcp` serves, reached over HTTP.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use lockgate_api::{CallRequest, ExecutionReport, ExecutionRequest, ResultForAgent, ToolResult};
use lockgate_broker::sandbox::RemoteRun;
use lockgate_client::{Client, PrivateServer, retry_while_busy};
use lockgate_gate::{CallId, Decision, Executed, ExecutionStatus, RunId};
use serde_json::Value;

use crate::terminal;

/// A brokered tool, or an identical call ahead of this one, may take minutes.
const EXECUTION_TIMEOUT: Duration = Duration::from_secs(3600);
/// The time limit for each step of shutting down.
pub const CLOSING_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Gate {
    Shared(String),
    /// It stops when it is idle, and comes back on another port.
    Private(PrivateServer),
}

pub struct HttpRun {
    gate: Gate,
    id: RunId,
    token: String,
    /// With the URL that it was made for.
    client: Mutex<Option<(String, Arc<Client>)>>,
    /// The client that created the run, if that was done here.
    creator: Option<Arc<Client>>,
}

impl HttpRun {
    pub fn new(gate: Gate, id: RunId, token: String, creator: Option<Client>) -> Self {
        Self { gate, id, token, client: Mutex::default(), creator: creator.map(Arc::new) }
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    pub fn client(&self) -> Result<Arc<Client>> {
        let url = match &self.gate {
            Gate::Shared(url) => url.clone(),
            Gate::Private(server) => tokio::task::block_in_place(|| server.url())?,
        };
        let mut known = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let client = match known.take_if(|(known, _)| *known == url) {
            Some((_, client)) => client,
            None => Arc::new(Client::new(&url, &self.token)?),
        };
        Ok(Arc::clone(&known.insert((url, client)).1))
    }

    fn creator(&self) -> Result<Option<Arc<Client>>> {
        Ok(match (&self.creator, &self.gate) {
            (Some(_), Gate::Private(server)) => {
                Some(Arc::new(tokio::task::block_in_place(|| server.admin())?))
            }
            (creator, _) => creator.clone(),
        })
    }

    /// With the creator's token if there is one, since what a run's own token reports is not proof.
    fn vouching_client(&self) -> Result<Arc<Client>> {
        self.creator()?.map_or_else(|| self.client(), Ok)
    }

    /// Ends the run, if it was created here.
    pub async fn end(&self) -> Result<()> {
        let Some(creator) = self.creator()? else { return Ok(()) };
        creator
            .post_within::<Value>(&["runs", self.id.as_str(), "end"], &[], &(), CLOSING_TIMEOUT)
            .await?;
        Ok(())
    }
}

#[async_trait]
impl RemoteRun for HttpRun {
    async fn execute(&self, request: &ExecutionRequest) -> Result<Executed, String> {
        let (client, path) =
            (self.client().map_err(sentence)?, ["runs", self.id.as_str(), "executions"]);
        let post = || client.post_within(&path, &[], request, EXECUTION_TIMEOUT);
        // A call is only safe to retry under the same id, which the agent does not know.
        let is_repeatable = request.tool_call_id.is_some();
        if is_repeatable { retry_while_busy(post).await } else { post().await }.map_err(sentence)
    }

    async fn follow(&self, call: CallRequest, wait: Duration) -> Result<Decision, String> {
        let path = ["runs", self.id.as_str(), "calls"];
        self.client().map_err(sentence)?.post_while_busy(&path, &call, wait).await.map_err(sentence)
    }

    async fn screen_result(
        &self,
        call: &CallId,
        result: ToolResult,
    ) -> Result<ResultForAgent, String> {
        let path = ["runs", self.id.as_str(), "calls", call.as_str(), "result"];
        let screened = async {
            let client = self.vouching_client()?;
            let post = || client.post_within(&path, &[], &result, EXECUTION_TIMEOUT);
            anyhow::Ok(retry_while_busy(post).await?)
        };
        screened.await.map_err(|error| format!("its result is withheld: {error:#}"))
    }

    /// If this fails, the ledger will call the execution ambiguous.
    async fn report_end(&self, call: &CallId, report: ExecutionReport) {
        let path = ["runs", self.id.as_str(), "executions", call.as_str(), "end"];
        let reported = async {
            // Only a failure needs to be vouched for, so that its counters are given back.
            let has_succeeded = report.execution == ExecutionStatus::Succeeded;
            let client = if has_succeeded { self.client()? } else { self.vouching_client()? };
            anyhow::Ok(client.post_while_busy::<Value>(&path, &report, Duration::ZERO).await?)
        };
        if let Err(error) = reported.await {
            terminal::report(
                "warning",
                format_args!("the end of {call} was not recorded: {error:#}"),
            );
        }
    }
}

/// The error with its causes, for the agent.
fn sentence(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}
