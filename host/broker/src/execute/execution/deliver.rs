//! Starts an allowed call, sends it to its server, and records how it ended.

use std::sync::Arc;

use lockgate_api::{Error, Result};
use lockgate_gate::{CallId, Decision, Executed, ExecutionStatus, Observed, Outcome};
use lockgate_ledger::Salt;
use lockgate_mcp::{Delivery, Fault};
use lockgate_runtime::{
    calls::{Ending, executions},
    decide::{Reporter, connection_keys, observe_connection},
    objects::ObjectValues,
};
use lockgate_store::Need;

use super::Execution;
use crate::{delivery::accept_delivery, sessions::Session};

/// The session to send a brokered call on, or why there is none.
type Route = Option<Result<Arc<Session>, Fault>>;

pub(super) enum Start {
    Started,
    Withheld(Outcome, u64),
    /// Another request started the call first.
    Taken,
}

impl Execution<'_> {
    pub(super) async fn route(&self) -> Route {
        let binding = self.binding.filter(|_| !self.run.state().ended)?;
        Some(self.executor.sessions.checked_session(self.run, binding).await)
    }

    /// Marks a prepared call as started, if it is still allowed and its server is still the one
    /// that the run froze.
    pub(super) async fn start(&self, id: &CallId) -> Result<Start> {
        self.unless_disconnected(async {}).await?;
        let keys = connection_keys(&self.run.tenant, self.binding);
        let mut needs = executions::needs_of_still_allowed(id);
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
                    match executions::check_still_allowed(tx, &frozen, &id, fingerprint, now_ms)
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

    /// Sends a call that has just been started, and records its end. With `may_send_again`, returns
    /// `None` if the server rejected the session, so that the call can be sent on a new one.
    pub(super) async fn deliver(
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
            _ if self.disconnected.is_cancelled() && self.plan.claim_key.is_none() => {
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
        let id = executed.decision.tool_call_id.clone();
        let wants_new_session =
            had_session && delivery.0.as_ref().is_err_and(|fault| fault.wants_new_session);
        let (decision, call) = (executed.decision.clone(), &self.request.call);
        let screen = async |result: String, failed| {
            let shown = self.executor.reader.for_agent(
                self.run,
                &decision,
                call,
                &result,
                failed,
                Reporter::Broker,
            );
            shown.await.map_err(|error| error.to_string())
        };
        let report = accept_delivery(&mut executed, delivery, screen).await?;
        if let Some(result) = &executed.result {
            self.executor.results.insert(&self.run.frozen.id, &id, result);
        }
        let (status, result) = (report.execution, report.result_digest.zip(Some(salt)));
        let ending = Ending { status, result, is_collected: !self.disconnected.is_cancelled() };
        // A call that is sent again at once keeps what it added to counters.
        let is_final = !(may_send_again && wants_new_session && status == ExecutionStatus::NotSent);
        let is_proof = is_final && !report.may_have_run && self.binding.is_some();
        let reporter = is_proof.then_some(&Reporter::Broker);
        executed.execution =
            self.executor.decider.end_execution(self.run, &id, ending, reporter).await.map_err(
                |error| {
                    Error::Unavailable(
                        format!("the call was started, but its end could not be recorded: {error}")
                            .into(),
                    )
                },
            )?;
        let sends_again =
            may_send_again && wants_new_session && executed.execution == ExecutionStatus::NotSent;
        Ok((!sends_again).then_some(executed))
    }
}
