//! One request to decide and execute, from the gate to the result.

mod collect;
mod deliver;

use std::sync::Arc;

use lockgate_api::{CallRequest, ConflictKind, Error, ExecutionRequest, Result, UnavailableKind};
use lockgate_gate::{
    Binding, CallId, Decision, Executed, ExecutionStatus, Outcome, Source, ToolSet, Verdict,
};
use lockgate_runtime::{
    calls::{ContentKey, Plan, content_without_id, executions},
    decide::{ParsedCall, Pass, PassCause, PassOutcome, WaitLimit, id_in_use},
    identity::Caller,
    runs::LiveRun,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::deliver::Start;
use super::Executor;
use crate::connections::may_use;

const DRIFT_CHARACTERS_MAX: usize = 2_000;
/// The time allowed beyond a tool's own timeout, for recording the execution's end.
const GRACE_MS: u64 = 30_000;

pub(super) struct Execution<'a> {
    executor: &'a Executor,
    caller: &'a Caller,
    run: &'a Arc<LiveRun>,
    tools: Arc<ToolSet>,
    request: ParsedCall,
    binding: Option<&'a Binding>,
    plan: Plan,
    /// When to stop waiting for a card.
    deadline: Instant,
    /// Cancelled once the caller has disconnected.
    disconnected: CancellationToken,
}

impl<'a> Execution<'a> {
    pub async fn run(
        executor: &'a Executor,
        caller: &'a Caller,
        run: &'a Arc<LiveRun>,
        request: ExecutionRequest,
        disconnected: CancellationToken,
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
                .map(|binding| (binding.connection.clone(), executor.replicas.id().into())),
            timeout_ms: u64::from(executor.broker_limits.tool_seconds) * 1000 + GRACE_MS,
            claim_key: claim_key.filter(|_| binding.is_none()),
            drift: drift.map(|change| change.chars().take(DRIFT_CHARACTERS_MAX).collect()),
        };
        let deadline = Instant::now() + wait;
        let execution =
            Self { executor, caller, run, tools, request, binding, plan, deadline, disconnected };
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
            let wait_limit = WaitLimit::new(
                self.caller,
                self.deadline,
                &self.request.call,
                Some(&self.disconnected),
            );
            let cause = PassCause::Request { wait_limit, plan: Some(&self.plan) };
            let pass =
                Pass { run: self.run, request: self.request.clone(), content: &content, cause };
            let passed = self.executor.decider.pass_through_gate(pass).await?;
            drop(large_permit.take());
            let may_send_again = !matches!(&passed, PassOutcome::Decided(decision) if decision.verdict == Verdict::Allow);
            let is_retry =
                matches!(passed, PassOutcome::AlreadyRecorded(_) | PassOutcome::Joined(_));
            let id = match passed {
                // The commit that allowed it has started it too.
                PassOutcome::Decided(decision) if decision.verdict == Verdict::Allow => {
                    match self.deliver(decision, self.request.evidence.salt, route, true).await? {
                        Some(executed) => return Ok(executed),
                        None => self.request.call.id.clone(),
                    }
                }
                PassOutcome::Decided(decision)
                    if decision.verdict == Verdict::Deny || Instant::now() >= self.deadline =>
                {
                    return Ok(self.unexecuted(decision, ExecutionStatus::Prepared));
                }
                PassOutcome::Ended(denial) => {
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
                PassOutcome::AlreadyRecorded(known)
                    if known.fingerprint != content.fingerprint() =>
                {
                    return Err(id_in_use(&self.request.call.id));
                }
                PassOutcome::Decided(_) | PassOutcome::AlreadyRecorded(_) => {
                    self.request.call.id.clone()
                }
                PassOutcome::Joined(earlier) if self.has_lapsed(&earlier).await? => {
                    self.release(&earlier).await?;
                    continue;
                }
                PassOutcome::Joined(earlier) => earlier.call_id,
            };
            if let Some(mut executed) = Box::pin(self.resume(&id, may_send_again)).await? {
                executed.decision.repeat = is_retry;
                return Ok(executed);
            }
        }
    }

    /// Continues a recorded call from its current status. Returns `None` if that was another,
    /// identical call, whose own caller has already collected its outcome.
    async fn resume(&self, id: &CallId, mut may_send_again: bool) -> Result<Option<Executed>> {
        let (executor, run_id) = (self.executor, &self.run.frozen.id);
        let content = ContentKey::of(&self.request.evidence, &executor.keys, run_id, id)?;
        let decision = self
            .unless_disconnected(executor.decider.follow(
                self.caller,
                self.run,
                id,
                &content,
                self.deadline,
            ))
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
                    self.require_still_allowed(id).await?;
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
                    let waiting = executor.tasks.stopping().run_until_cancelled(changed);
                    self.unless_disconnected(waiting).await?;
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
                                self.deliver(decision.clone(), salt, route, again).await?
                            {
                                return Ok(Some(executed));
                            }
                        }
                    }
                }
            }
        }
    }

    /// Checks a repeated claim, whose first answer was lost. Its turn may have been interrupted
    /// since.
    async fn require_still_allowed(&self, id: &CallId) -> Result<()> {
        let (needs, id, fingerprint) =
            (executions::needs_of_still_allowed(id), id.clone(), self.fingerprint_as(id)?);
        let frozen = Arc::clone(&self.run.frozen);
        let standing = self.executor.runs.change(self.run, needs, move |tx, now_ms| {
            executions::check_still_allowed(tx, &frozen, &id, fingerprint, now_ms)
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

    async fn unless_disconnected<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.disconnected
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
