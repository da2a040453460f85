//! Gives back what a call added to counters, once it has provably failed.

use std::sync::Arc;

use lockgate_api::{Error, Result};
use lockgate_gate::{Addition, CallId, ExecutionStatus, Name, ToolSet};
use lockgate_ledger::Redacted;
use lockgate_store::{CallRecord, CounterKey, Need, RunTx};

use super::{decider::Decider, inputs::Counters};
use crate::{
    calls::{Ending, executions, unseal_additions},
    identity::{Action, Caller},
    runs::LiveRun,
};

/// Who says what came of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reporter {
    /// Lockgate called the tool itself.
    Broker,
    Member(Name),
    /// A run's own token, or one that is bound to a profile. The agent may hold either, so what it
    /// says proves nothing.
    RunToken,
}

/// A call's additions that may be given back.
struct Refund {
    counters: Arc<Counters>,
    tenant: Name,
    call: CallId,
    by: Option<Name>,
    additions: Vec<(CounterKey, Addition)>,
}

impl Reporter {
    pub fn of(caller: &Caller) -> Result<Self> {
        if caller.own_run().is_some() {
            return Ok(Self::RunToken);
        }
        let name = caller.may(Action::Call)?;
        Ok(caller.person().map_or(Self::RunToken, |_| Self::Member(name.clone())))
    }

    /// A run has brokered tools because its agent is not trusted with more than the run's token. In any
    /// other run, whoever holds that token could call the tools without asking.
    pub(super) fn vouches_in(&self, tools: &ToolSet) -> bool {
        *self != Self::RunToken || tools.iter().all(|tool| tool.declaration.connection.is_none())
    }
}

impl Decider {
    /// Ends a started execution, and gives back its call's additions if that end is proof of failure.
    /// With no `reporter` nothing is given back, as when the end is no proof.
    pub async fn end_execution(
        &self,
        run: &LiveRun,
        id: &CallId,
        ending: Ending,
        reporter: Option<&Reporter>,
    ) -> Result<ExecutionStatus> {
        let status = ending.status;
        let has_failed = matches!(status, ExecutionStatus::Failed | ExecutionStatus::NotSent);
        let refund = match reporter.filter(|_| has_failed) {
            Some(reporter) => {
                let known = self.store.call(&run.frozen.id, id).await?;
                self.refund(run, id, &known.ok_or(Error::NotFound("call"))?, reporter)?
            }
            None => None,
        };
        let Some(refund) = refund else { return self.runs.end_execution(run, id, ending).await };
        let ended = self.runs.change(run, refund.needs(), move |tx, now_ms| {
            let ended = executions::end(tx, &refund.call, ending, now_ms);
            // An earlier report, or the execution's deadline, may have ended it otherwise.
            if ended == Some(status) {
                refund.write(tx, status, now_ms);
            }
            ended
        });
        ended.await?.ok_or(Error::NotFound("execution"))
    }

    /// Gives back the additions of an allowed call that `reporter` says has failed, if that is proof.
    /// A call that has an execution goes by how that ends.
    pub async fn give_back(
        &self,
        run: &LiveRun,
        (id, known): (&CallId, &CallRecord),
        reporter: &Reporter,
    ) -> Result<()> {
        let Some(refund) = self.refund(run, id, known, reporter)? else { return Ok(()) };
        let written = self.runs.change(run, refund.needs(), move |tx, now_ms| {
            if tx.execution(&refund.call).is_none() {
                refund.write(tx, ExecutionStatus::Failed, now_ms);
            }
        });
        written.await
    }

    fn refund(
        &self,
        run: &LiveRun,
        id: &CallId,
        known: &CallRecord,
        reporter: &Reporter,
    ) -> Result<Option<Refund>> {
        let by = match reporter {
            Reporter::Broker => None,
            Reporter::Member(name) => Some(name.clone()),
            Reporter::RunToken => return Ok(None),
        };
        let Some(sealed) = &known.sealed_additions else { return Ok(None) };
        let view = self.counters.view(run, self.clock.now_ms());
        let additions = unseal_additions(&self.keys, &run.frozen.id, id, sealed)?;
        let additions = additions.into_iter().map(|each| (view.key(&each.counter), each)).collect();
        let (counters, tenant) = (Arc::clone(&self.counters), run.tenant.clone());
        Ok(Some(Refund { counters, tenant, call: id.clone(), by, additions }))
    }
}

impl Refund {
    fn needs(&self) -> Vec<Need> {
        let counters = self.additions.iter().map(|(key, _)| Need::Counter(*key));
        counters
            .chain([Need::Call(self.call.clone()), Need::Execution(self.call.clone())])
            .collect()
    }

    fn write(self, tx: &mut RunTx<'_>, outcome: ExecutionStatus, now_ms: u64) {
        let unreturned = tx.call(&self.call).filter(|call| call.sealed_additions.is_some());
        let Some(added_at_ms) = unreturned.and_then(|call| call.decision.added_at_ms) else {
            return;
        };
        let reduced = self.additions.iter().filter_map(|(key, addition)| {
            Some((*key, tx.counter(key).minus(addition, added_at_ms, now_ms)?))
        });
        let counters: Vec<_> = reduced.collect();
        if counters.is_empty() {
            return;
        }
        for (key, counter) in counters {
            self.counters.chains.put(tx, &self.tenant, key, counter);
        }
        tx.mark_given_back(&self.call);
        // The next identical call must pass the gate, and so be counted again.
        executions::release(tx, &self.call, ExecutionStatus::NotSent);
        tx.append(now_ms, Redacted::counters_given_back(&self.call, outcome, self.by.as_ref()));
    }
}
