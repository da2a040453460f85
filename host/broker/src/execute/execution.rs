//! One request to decide and execute, from the gate to the result.

use std::sync::Arc;

use lockgate_api::{CallRequest, ConflictKind, Error, ExecutionRequest, Result, UnavailableKind};
use lockgate_gate::{
    Binding, CallId, Decision, Digest, Executed, ExecutionStatus, Observed, Outcome, Reason,
    Source, ToolSet, Verdict,
};
use lockgate_ledger::{ApprovalStatus, Salt};
use lockgate_mcp::{Delivery, Fault};
use lockgate_runtime::{
    calls::{ContentKey, Ending, Plan, UNCOLLECTED_MS, content_without_id, executions},
    decide::{
        ParsedCall, Pass, PassCause, Passed, WaitLimit, conflict, connection_keys,
        observe_connection,
    },
    identity::Caller,
    objects::ObjectValues,
    runs::{LiveRun, POLL},
};
use lockgate_store::{ExecutionRecord, Need};
use serde_json::value::to_raw_value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Executor;
use crate::{connections::may_use, sessions::Session};

const DRIFT_CHARACTERS_MAX: usize = 2_000;
/// Past a tool's own time limit, for its end to be recorded.
const GRACE_MS: u64 = 30_000;

/// The session to send a brokered call on, or why there is none.
type Route = Option<Result<Arc<Session>, Fault>>;

pub(super) struct Execution<'a> {
    executor: &'a Executor,
    caller: &'a Caller,
    run: &'a Arc<LiveRun>,
    tools: Arc<ToolSet>,
    request: ParsedCall,
    binding: Option<&'a Binding>,
    plan: Plan,
    /// When to stop waiting for a card.
    until: Instant,
    /// Cancelled once the caller has left.
    gone: CancellationToken,
}

enum Start {
    Started,
    Withheld(Outcome, u64),
    /// Someone else got there first.
    Taken,
}

impl<'a> Execution<'a> {
    pub async fn run(
        executor: &'a Executor,
        caller: &'a Caller,
        run: &'a Arc<LiveRun>,
        request: ExecutionRequest,
        gone: CancellationToken,
    ) -> Result<Executed> {
        let ExecutionRequest {
            tool_call_id,
            tool,
            arguments,
            site,
            claim,
            drift,
            explanation,
            claim_key,
            thread,
            turn,
            conversation,
            wait,
        } = request;
        let tools = executor.runs.tools_of(run).await?;
        let known = tools.resolve(&tool);
        let binding = known.and_then(|tool| run.frozen.binding_of(tool));
        binding.map_or(Ok(()), |binding| may_use(caller, run, binding))?;
        if known.is_some() && binding.is_none() && !claim {
            let problem = format!(
                "`{tool}` is not brokered: it runs beside the agent, which must `claim` it"
            );
            return Err(Error::invalid("tool", problem));
        }
        let (joins, is_repeatable) =
            (tool_call_id.is_none(), known.is_some_and(|tool| tool.declaration.read_only));
        let id = match tool_call_id {
            Some(id) => id,
            None => CallRequest::new_id().parse().map_err(Error::damaged)?,
        };
        let mut request = CallRequest::of(id, tool, arguments, site);
        (request.explanation, request.conversation) = (explanation, conversation);
        (request.thread, request.turn) = (thread, turn);
        let (request, large_permit) =
            executor.lanes.parse_call(run, request, Default::default()).await?;
        let plan = Plan {
            content: content_without_id(&request.evidence, &executor.keys, &run.frozen.id)?,
            joins,
            is_repeatable,
            broker: binding
                .map(|binding| (binding.connection.clone(), executor.replicas.presence().0.into())),
            timeout_ms: u64::from(executor.broker_limits.tool_seconds) * 1000 + GRACE_MS,
            claim_key: claim_key.filter(|_| binding.is_none()),
            drift: drift.map(|change| change.chars().take(DRIFT_CHARACTERS_MAX).collect()),
        };
        let until = Instant::now() + wait;
        let execution = Self { executor, caller, run, tools, request, binding, plan, until, gone };
        execution.decide_and_execute(large_permit).await
    }

    async fn decide_and_execute(&self, large_permit: impl Sized) -> Result<Executed> {
        let mut large_permit = Some(large_permit);
        let content = ContentKey::of(
            &self.request.evidence,
            &self.executor.keys,
            &self.run.frozen.id,
            &self.request.call.id,
        )?;
        loop {
            let route = self.route().await;
            let wait_limit =
                WaitLimit::new(self.caller, self.until, &self.request.call, Some(&self.gone));
            let cause = PassCause::Request { wait_limit, plan: Some(&self.plan) };
            let pass =
                Pass { run: self.run, request: self.request.clone(), content: &content, cause };
            let passed = self.executor.decider.pass_through_gate(pass).await?;
            drop(large_permit.take());
            let may_send_again =
                !matches!(&passed, Passed::Decided(decision) if decision.verdict == Verdict::Allow);
            let is_retry = matches!(passed, Passed::Known(_) | Passed::Joined(_));
            let id = match passed {
                // The commit that allowed it has started it too.
                Passed::Decided(decision) if decision.verdict == Verdict::Allow => {
                    match self.carry_out(decision, self.request.evidence.salt, route, true).await? {
                        Some(executed) => return Ok(executed),
                        None => self.request.call.id.clone(),
                    }
                }
                Passed::Decided(decision)
                    if decision.verdict == Verdict::Deny || Instant::now() >= self.until =>
                {
                    return Ok(self.unexecuted(decision, ExecutionStatus::Prepared));
                }
                Passed::Ended(denial) => {
                    let (store, id) = (&self.executor.store, &self.request.call.id);
                    let status = match store.execution(&self.run.frozen.id, id).await? {
                        Some(known) if !known.status.can_start() => known.status,
                        _ if denial.original_verdict == Some(Verdict::Allow) => {
                            ExecutionStatus::Withheld
                        }
                        _ => ExecutionStatus::Prepared,
                    };
                    return Ok(self.unexecuted(denial, status));
                }
                Passed::Known(known) if known.fingerprint != content.fingerprint() => {
                    return Err(conflict(&self.request.call.id));
                }
                Passed::Decided(_) | Passed::Known(_) => self.request.call.id.clone(),
                Passed::Joined(earlier) if self.has_lapsed(&earlier).await? => {
                    self.release(&earlier).await?;
                    continue;
                }
                Passed::Joined(earlier) => earlier.call_id,
            };
            if let Some(mut executed) = Box::pin(self.resume(&id, may_send_again)).await? {
                executed.decision.repeat = is_retry;
                return Ok(executed);
            }
        }
    }

    /// Takes a recorded call on from wherever it stands. `None` if it was another, identical call,
    /// whose own caller has had its outcome.
    async fn resume(&self, id: &CallId, mut may_send_again: bool) -> Result<Option<Executed>> {
        let (executor, run_id) = (self.executor, &self.run.frozen.id);
        let content = ContentKey::of(&self.request.evidence, &executor.keys, run_id, id)?;
        let decision = self
            .unless_gone(executor.decider.follow(self.caller, self.run, id, &content, self.until))
            .await??;

        loop {
            let changed = executor.store.next_change(run_id);
            let known = executor.store.execution(run_id, id).await?;
            match known {
                _ if decision.verdict != Verdict::Allow => {
                    if let Some(known) = known.filter(|_| decision.verdict == Verdict::Deny) {
                        self.release(&known).await?;
                    }
                    return Ok(Some(self.unexecuted(decision, ExecutionStatus::Prepared)));
                }
                Some(known)
                    if known.status == ExecutionStatus::Started
                        && known.claim_key.is_some()
                        && known.claim_key == self.plan.claim_key =>
                {
                    self.require_standing(id).await?;
                    return Ok(Some(self.unexecuted(decision, known.status).into_claimed()));
                }
                Some(known) if known.status == ExecutionStatus::Started => {
                    if executor.tasks.is_stopping() {
                        return Err(Error::unavailable(
                            UnavailableKind::Stopping,
                            "the server is stopping while this call runs",
                        ));
                    }
                    executor.load.start_waiting(self.caller)?;
                    drop(self.unless_gone(tokio::time::timeout(POLL, changed)).await?);
                }
                Some(known) if !known.status.can_start() => {
                    return self.collect(decision, known).await;
                }
                _ => {
                    let (route, salt) = (self.route().await, executor.salt_of(self.run, id).await?);
                    match self.start(id).await? {
                        Start::Taken => {}
                        Start::Withheld(denial, seq) => {
                            return Ok(Some(self.withheld(decision, denial, seq)));
                        }
                        Start::Started => {
                            let again = std::mem::take(&mut may_send_again);
                            if let Some(executed) =
                                self.carry_out(decision.clone(), salt, route, again).await?
                            {
                                return Ok(Some(executed));
                            }
                        }
                    }
                }
            }
        }
    }

    /// For a claim whose first answer was lost: its turn may have been stopped since.
    async fn require_standing(&self, id: &CallId) -> Result<()> {
        let (needs, id, fingerprint) =
            (executions::needs_for_standing(id), id.clone(), self.fingerprint_as(id)?);
        let frozen = Arc::clone(&self.run.frozen);
        let standing = self.executor.runs.change(self.run, needs, move |tx, now_ms| {
            executions::check_standing(tx, &frozen, &id, fingerprint, now_ms)
        });
        standing.await?.map_err(|denial| {
            Error::conflict(
                ConflictKind::MustNotRun,
                format!("do not run this call: {}", denial.reason.message),
            )
        })
    }

    fn fingerprint_as(&self, id: &CallId) -> Result<[u8; 32]> {
        Ok(ContentKey::of(&self.request.evidence, &self.executor.keys, &self.run.frozen.id, id)?
            .fingerprint())
    }

    async fn route(&self) -> Route {
        let binding = self.binding.filter(|_| !self.run.state().ended)?;
        Some(self.executor.sessions.checked_session(self.run, binding).await)
    }

    /// From prepared to started, if the call still stands and the server is still the one it froze.
    async fn start(&self, id: &CallId) -> Result<Start> {
        self.unless_gone(async {}).await?;
        let keys = connection_keys(&self.run.tenant, self.binding);
        let mut needs = executions::needs_for_standing(id);
        needs.push(Need::Execution(id.clone()));
        needs.extend(keys.iter().cloned().map(Need::Object));
        let fingerprint = self.fingerprint_as(id)?;
        let (frozen, tools, call) =
            (Arc::clone(&self.run.frozen), Arc::clone(&self.tools), Arc::clone(&self.request.call));
        let (id, plan) = (id.clone(), self.plan.clone());
        self.executor
            .runs
            .change(self.run, needs, move |tx, now_ms| {
                let can_start = tx.execution(&id).is_none_or(|known| known.status.can_start());
                let tool = tools
                    .resolve(&call.tool)
                    .ok_or_else(|| Error::damaged("an allowed call has no tool"))?;
                let (seen, mut observed) = (ObjectValues::within(tx, keys), Observed::default());
                observed.connection =
                    frozen.binding_of(tool).and_then(|binding| observe_connection(&seen, binding));
                observed.drift.clone_from(&plan.drift);
                Ok(
                    match executions::check_standing(tx, &frozen, &id, fingerprint, now_ms)
                        .and_then(|()| observed.verify_server(&frozen, tool))
                    {
                        _ if !can_start => Start::Taken,
                        Ok(()) => {
                            plan.start(tx, &id, now_ms);
                            Start::Started
                        }
                        Err(denial) => {
                            let seq = plan.withhold(tx, &id, &denial, now_ms);
                            Start::Withheld(denial, seq)
                        }
                    },
                )
            })
            .await?
    }

    /// Sends a call that has just been started, and records its end. With `may_send_again`, `None`
    /// if its session turned it away, which a new session may not.
    async fn carry_out(
        &self,
        decision: Decision,
        salt: Salt,
        route: Route,
        may_send_again: bool,
    ) -> Result<Option<Executed>> {
        let mut executed = self.unexecuted(decision, ExecutionStatus::Started);
        let had_session = matches!(route, Some(Ok(_)));
        let delivery = match (self.binding, route) {
            // A retry with the same key may have been told to run it already.
            _ if self.gone.is_cancelled() && self.plan.claim_key.is_none() => {
                Delivery(Err(Fault::new("the caller left").unsent()))
            }
            (None, _) => return Ok(Some(executed.into_claimed())),
            (Some(binding), Some(Ok(session))) => {
                let tool = self
                    .request
                    .call
                    .tool
                    .strip_prefix(&binding.prefix)
                    .unwrap_or(&self.request.call.tool);
                self.executor
                    .sessions
                    .send_call(self.run, &session, tool, self.request.call.arguments.value())
                    .await
            }
            (_, Some(Err(fault))) => Delivery(Err(fault)),
            (_, None) => Delivery(Err(Fault::new("the run has ended").unsent())),
        };
        let (id, status) = (executed.decision.tool_call_id.clone(), delivery.status());
        let wants_new_session =
            had_session && delivery.0.as_ref().is_err_and(|fault| fault.wants_new_session);
        let digest = match delivery.0 {
            Ok(result) => Some(Digest::of(
                executed.result.insert(to_raw_value(&result).map_err(Error::damaged)?).get(),
            )),
            Err(fault) => {
                executed.problem = Some(fault.cause);
                None
            }
        };
        if executed.decision.quarantined {
            let mut extract = None;
            if let Some(result) = &executed.result {
                let read = Box::pin(self.executor.reader.extract(
                    self.run,
                    &id,
                    &self.request.call,
                    result.get(),
                ))
                .await;
                extract = Some(read.map_err(|error| error.to_string()));
            }
            lockgate_mcp::quarantine(&mut executed, extract, status);
        }
        if let Some(result) = &executed.result {
            self.executor
                .results
                .0
                .insert((self.run.frozen.id.clone(), id.clone()), result.clone().into());
        }
        let result = digest.zip(Some(salt));
        let ending = Ending { status, result, is_collected: !self.gone.is_cancelled() };
        executed.execution =
            self.executor.runs.end_execution(self.run, &id, ending).await.map_err(|error| {
                Error::Unavailable(
                    format!("the call was started, but its end could not be recorded: {error}")
                        .into(),
                )
            })?;
        let sends_again =
            may_send_again && wants_new_session && executed.execution == ExecutionStatus::NotSent;
        Ok((!sends_again).then_some(executed))
    }

    /// The outcome of an execution that has ended.
    async fn collect(
        &self,
        decision: Decision,
        known: ExecutionRecord,
    ) -> Result<Option<Executed>> {
        let is_collected = known.joinable_until_ms <= self.executor.clock.now_ms();
        let is_anothers = known.call_id != self.request.call.id && is_collected;
        // Whoever joined a card shares what it paid for.
        if is_anothers && decision.approval_id.is_none() {
            return Ok(None);
        }
        if let Some(refusal) = known.refusal {
            let message =
                "the call was allowed, but was withheld when it was about to start".into();
            let denial = Outcome::deny(refusal.source, Reason::coded(refusal.code, message));
            return Ok(Some(self.withheld(decision, denial, refusal.seq)));
        }
        let results = &self.executor.results.0;
        let kept = results.get(&(self.run.frozen.id.clone(), known.call_id.clone()));
        let bytes = kept.as_ref().map_or(0, |result| result.get().len());
        // An MCP door repeats a call that had a card under its id, which the agent does not have.
        let retry_may_run_it = decision.approval_id.is_some() || (self.plan.joins && is_collected);
        let mut executed = self.unexecuted(decision, known.status);
        match self.executor.load.reserve_kept_result(self.caller, bytes) {
            // A refusal would invite that retry.
            Err(refusal) if retry_may_run_it => {
                executed.problem = Some(refusal.to_string());
                return Ok(Some(executed));
            }
            reserved => reserved?,
        }
        if known.status == ExecutionStatus::Ambiguous {
            executed.problem = Some("it is never sent again".into());
        } else {
            self.release(&known).await?;
        }
        Ok(Some(executed.with_result(kept.map(|result| (*result).to_owned()))))
    }

    /// Whether its card ended too long ago for this call to be the one that it was about.
    async fn has_lapsed(&self, earlier: &ExecutionRecord) -> Result<bool> {
        let (store, now_ms) = (&self.executor.store, self.executor.clock.now_ms());
        if earlier.status != ExecutionStatus::Prepared {
            return Ok(false);
        }
        let call = store.call(&self.run.frozen.id, &earlier.call_id).await?;
        let Some(id) = call.and_then(|call| call.decision.approval_id) else { return Ok(false) };
        Ok(store.approval(&id).await?.is_none_or(|card| match card.status {
            ApprovalStatus::Pending => now_ms >= card.expires_at_ms,
            ApprovalStatus::Approved | ApprovalStatus::Denied => {
                card.decided_at_ms.is_none_or(|at_ms| now_ms >= at_ms + UNCOLLECTED_MS)
            }
            _ => true,
        }))
    }

    async fn release(&self, known: &ExecutionRecord) -> Result<()> {
        if known.joinable_until_ms == 0 {
            return Ok(());
        }
        let (id, status) = (known.call_id.clone(), known.status);
        let needs = vec![Need::Execution(id.clone())];
        self.executor
            .runs
            .change(self.run, needs, move |tx, _| executions::release(tx, &id, status))
            .await
    }

    async fn unless_gone<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.gone
            .run_until_cancelled(work)
            .await
            .ok_or_else(|| Error::Unavailable("the caller left".into()))
    }

    fn withheld(&self, allowed: Decision, mut denial: Outcome, seq: u64) -> Executed {
        denial.original_verdict = Some(Verdict::Allow);
        denial.evaluated.take_if(|_| allowed.evaluated_permission.is_none());
        let decision =
            denial.recorded(&self.run.frozen, &allowed.tool_call_id, seq, allowed.approval_id);
        self.unexecuted(decision, ExecutionStatus::Withheld)
    }

    fn unexecuted(&self, decision: Decision, execution: ExecutionStatus) -> Executed {
        if let Some(binding) = self.binding.filter(|_| decision.source == Source::Binding) {
            // The session holds a credential that is no longer this run's.
            self.executor.sessions.close(&self.run.frozen.id, &binding.connection);
        }
        Executed::new(decision, execution)
    }
}
