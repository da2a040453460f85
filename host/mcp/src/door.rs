//! The MCP server that an agent talks to. It offers tools and nothing else: resources, prompts and
//! completions would be a way past the gate.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_gate::{
    CallId, Decision, Executed, ExecutionStatus, Source, ToolName, ToolSet, Verdict,
    permission_denied,
};
use rmcp::{
    ErrorData, Peer, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProgressToken,
        ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use serde_json::{Value, json, value::RawValue};

use crate::message::protected_arguments;

/// Most clients give up on a call after a minute, so the default is shorter.
pub const HOLD_SECONDS_DEFAULT: u64 = 45;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);
const RUNNING: &str = "running";

pub struct ToolCall {
    pub tool: String,
    /// The arguments, exactly as the agent wrote them.
    pub arguments: Box<RawValue>,
    /// The call's id, which is known once the gate has answered.
    pub id: Option<CallId>,
}

/// The run behind a [`Door`]. Each error is a sentence for the agent to read.
pub trait Gateway: Send + Sync + 'static {
    fn tools(&self) -> &ToolSet;

    /// The tools that the model may see, and that this gateway can execute.
    fn offered(&self) -> impl Future<Output = Result<Vec<&lockgate_gate::Tool>, String>> + Send;

    /// The tools whose results may be redacted, or replaced by the reader's extract.
    fn screened(&self) -> impl Future<Output = Result<Vec<ToolName>, String>> + Send;

    /// Decides the call and, if it is allowed, executes it. It does not wait for a card.
    fn execute(&self, call: &ToolCall) -> impl Future<Output = Result<Executed, String>> + Send;

    /// Waits for a pending call's decision, and executes nothing. It may return sooner than `wait`.
    fn follow(
        &self,
        call: &ToolCall,
        wait: Duration,
    ) -> impl Future<Output = Result<Decision, String>> + Send;
}

pub struct Door<G> {
    pub gateway: Arc<G>,
    /// How long a card holds a call before the agent is told to come back.
    pub hold: Duration,
}

/// Keeps a client's timeout from running out, if it asked for progress.
pub(crate) struct Progress<S> {
    token: Option<ProgressToken>,
    sink: S,
    count: u32,
}

/// Where notices of progress go. Nothing can fail, since a client that has gone cancels the call.
pub(crate) trait ProgressSink: Send + Sync {
    fn notify(&self, notice: ProgressNotificationParam) -> impl Future<Output = ()> + Send;
}

impl<G: Gateway> ServerHandler for Door<G> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(crate::identity())
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if request.is_some_and(|request| request.cursor.is_some()) {
            return Err(ErrorData::invalid_params("the list has only one page", None));
        }
        let set = self.gateway.tools();
        let failed = |why| ErrorData::internal_error(why, None);
        let offered = self.gateway.offered().await.map_err(failed)?;
        let screened = BTreeSet::from_iter(self.gateway.screened().await.map_err(failed)?);
        let offered = offered.into_iter().filter(|tool| tool.schema.problem().is_none());
        let tools =
            offered.filter_map(|tool| as_listed(set.entry(tool), screened.contains(&tool.name)));
        let mut list = ListToolsResult::with_all_items(tools.collect());
        list.cache_scope = Some(CacheScope::Private);
        Ok(list)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = protected_arguments(request.arguments.as_ref())
            .ok_or_else(|| ErrorData::invalid_params("the arguments cannot be read", None))?;
        let call = ToolCall { tool: request.name.to_string(), arguments, id: None };
        let progress = Progress::new(context.meta.get_progress_token(), context.peer.clone());
        let result = context.ct.run_until_cancelled(self.result_of(call, progress)).await;
        Ok(result.unwrap_or_else(|| error("Lockgate: the call was cancelled.".into())).into())
    }
}

impl<G: Gateway> Door<G> {
    pub(crate) async fn result_of(
        &self,
        mut call: ToolCall,
        progress: Progress<impl ProgressSink>,
    ) -> CallToolResult {
        match self.answer(&mut call, progress).await {
            Ok(executed) => as_result(&call.tool, executed),
            Err(why) => error(format!("Lockgate: {why}")),
        }
    }

    async fn answer(
        &self,
        call: &mut ToolCall,
        mut progress: Progress<impl ProgressSink>,
    ) -> Result<Executed, String> {
        let until = Instant::now() + self.hold;
        let mut executed = progress.during(RUNNING, self.gateway.execute(call)).await?;
        call.id = Some(executed.decision.tool_call_id.clone());
        while let (Verdict::RequireApproval, Some(card)) =
            (executed.decision.verdict, &executed.decision.approval_id)
        {
            let left = until.saturating_duration_since(Instant::now());
            let waiting = format!("waiting for a person to decide {card}");
            progress.report(&waiting).await;
            let asked = Instant::now();
            executed.decision = progress.during(&waiting, self.gateway.follow(call, left)).await?;
            if executed.decision.verdict != Verdict::RequireApproval {
                let is_allowed = executed.decision.verdict == Verdict::Allow;
                let outcome = progress.during(RUNNING, self.gateway.execute(call)).await;
                return outcome.map_err(|why| match is_allowed {
                    // Another call that shared the card may have run the tool.
                    true => format!("{why}. The call may have run: find out before repeating it."),
                    false => why,
                });
            }
            // A gate that is stopping answers at once.
            if Instant::now() >= until || asked.elapsed() < PROGRESS_INTERVAL / 2 {
                break;
            }
        }
        Ok(executed)
    }
}

impl ProgressSink for Peer<RoleServer> {
    async fn notify(&self, notice: ProgressNotificationParam) {
        drop(self.notify_progress(notice).await);
    }
}

impl<S: ProgressSink> Progress<S> {
    pub fn new(token: Option<ProgressToken>, sink: S) -> Self {
        Self { token, sink, count: 0 }
    }

    async fn report(&mut self, message: &str) {
        let Some(token) = self.token.clone() else { return };
        self.count += 1;
        let notice = ProgressNotificationParam::new(token, self.count.into()).with_message(message);
        self.sink.notify(notice).await;
    }

    async fn during<T>(&mut self, message: &str, work: impl Future<Output = T>) -> T {
        let ticking = async {
            while self.token.is_some() {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                self.report(message).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            output = work => output,
            never = ticking => never,
        }
    }
}

/// Clients refuse a whole list if one schema in it is not plainly an object's.
fn as_listed(entry: &str, is_screened: bool) -> Option<Tool> {
    let mut tool: Value = serde_json::from_str(entry).ok()?;
    let describes_an_object = |schema: &mut Value| {
        schema
            .as_object_mut()
            .is_some_and(|schema| schema.entry("type").or_insert(json!("object")) == "object")
    };
    describes_an_object(tool.get_mut("inputSchema")?).then_some(())?;
    if is_screened {
        // A marker in place of a number, or an extract, would fail a client's check against this schema.
        tool.as_object_mut()?.remove("outputSchema");
    }
    serde_json::from_str(&tool.to_string()).ok()
}

fn as_result(tool: &str, executed: Executed) -> CallToolResult {
    let Executed { decision, execution, result, problem, .. } = executed;
    let (code, message) = (&decision.reason.code, &decision.reason.message);
    let problem = problem.map(|problem| format!(" ({problem})")).unwrap_or_default();
    if let Some(result) = result {
        let unreadable =
            |_| error("Lockgate: the tool ran, but its result is not valid MCP.".into());
        let mut result: CallToolResult =
            serde_json::from_str(result.get()).unwrap_or_else(unreadable);
        if let Some(trusted) = decision.trusted {
            result.meta.get_or_insert_default().insert("lockgate/trusted".into(), trusted.into());
        }
        return result;
    }
    let mut result = error(match (decision.verdict, execution) {
        (Verdict::Deny, _) if decision.source == Source::Judge => permission_denied(tool),
        (Verdict::Deny, _) => {
            format!("{} Lockgate: {message} [{}: {code}]", permission_denied(tool), decision.source)
        }
        (Verdict::RequireApproval, _) => {
            let card = decision.approval_id.as_ref().map_or("", |card| card.as_str());
            format!(
                "Lockgate: this call has not run, because it waits for a person: {message} [{code}]. \
                 Ask the user to decide it, as with `lockgate approvals approve {card}`. Then make \
                 the same call again, with exactly the same arguments."
            )
        }
        (_, ExecutionStatus::NotSent) => {
            format!(
                "Lockgate: this call did not reach its server{problem}. It is safe to try again."
            )
        }
        (_, ExecutionStatus::Succeeded | ExecutionStatus::Failed) => format!(
            "Lockgate: this call has run already, and {execution}. Its result is not \
             available{problem}. Making it again could run it a second time."
        ),
        _ => format!(
            "Lockgate: this call is ambiguous. It was sent, but no result came back{problem}, so it \
             may or may not have taken effect. Find out which before going on."
        ),
    });
    let meta = result.meta.get_or_insert_default();
    meta.insert("lockgate/decision".into(), json!(decision));
    meta.insert("lockgate/execution".into(), json!(execution));
    result
}

fn error(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}
