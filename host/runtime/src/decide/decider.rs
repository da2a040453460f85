//! The one way in for a tool call.

use std::{sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, join_all};
use lockgate_api::{CallRequest, ConflictKind, Error, Result, WAIT_MAX};
use lockgate_gate::{CallId, Decision, RunId, TurnRef, Verdict, refuse_if_late};
use lockgate_store::Store;
use tokio::time::Instant;

use super::{
    extensions::{Broker, Judge},
    inputs::{Counters, InputSources},
    lanes::Lanes,
    pass::{Pass, PassCause, PassOutcome},
    retry::id_in_use,
    waiting::WaitLimit,
};
use crate::{
    calls::{ContentKey, executions, stored},
    clock::Clock,
    identity::{Action, BodyReservation, Caller, Load},
    metrics::{Metrics, Tallies},
    policies::{Catalog, Shadows},
    runs::{LiveRun, Runs},
    secrets::Keys,
    tasks::Tasks,
};

const CALLS_IN_A_BATCH_MAX: usize = 64;

/// Decides tool calls: evaluates each, and commits the result before it answers.
pub struct Decider {
    pub(super) store: Arc<Store>,
    pub(super) keys: Arc<Keys>,
    pub(super) clock: Clock,
    pub(super) tasks: Tasks,
    pub(super) metrics: Arc<Metrics>,
    pub(super) broker: Arc<dyn Broker>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) counters: Arc<Counters>,
    pub(super) inputs: Arc<InputSources>,
    pub(super) judge: Arc<dyn Judge>,
    pub(super) lanes: Arc<Lanes>,
    pub(super) load: Arc<Load>,
    pub(super) runs: Arc<Runs>,
    pub(super) shadows: Arc<Shadows>,
    pub(super) tallies: Arc<Tallies>,
}

impl Decider {
    #[expect(clippy::too_many_arguments, reason = "they are all that it can reach")]
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        clock: &Clock,
        tasks: &Tasks,
        metrics: &Arc<Metrics>,
        broker: &Arc<dyn Broker>,
        catalog: &Arc<Catalog>,
        counters: &Arc<Counters>,
        inputs: &Arc<InputSources>,
        judge: &Arc<dyn Judge>,
        lanes: &Arc<Lanes>,
        load: &Arc<Load>,
        runs: &Arc<Runs>,
        shadows: &Arc<Shadows>,
        tallies: &Arc<Tallies>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            clock: clock.clone(),
            tasks: tasks.clone(),
            metrics: Arc::clone(metrics),
            broker: Arc::clone(broker),
            catalog: Arc::clone(catalog),
            counters: Arc::clone(counters),
            inputs: Arc::clone(inputs),
            judge: Arc::clone(judge),
            lanes: Arc::clone(lanes),
            load: Arc::clone(load),
            runs: Arc::clone(runs),
            shadows: Arc::clone(shadows),
            tallies: Arc::clone(tallies),
        })
    }

    /// Answers a tool call. The decision is on disk before it is returned.
    ///
    /// A retry gets the same card while the call is pending, and the same decision afterwards,
    /// marked as a `repeat`. It is never allowed once the run has ended or is out of time.
    /// On any error the call must not run, and may be sent again.
    pub async fn decide(
        &self,
        caller: &Caller,
        run: &RunId,
        request: CallRequest,
    ) -> Result<Decision> {
        self.decide_with_body(caller, run, request, BodyReservation::default()).await
    }

    /// Like [`Decider::decide`], and releases the `body`'s memory reservation once the call is parsed.
    ///
    /// The future is boxed, and this is not inlined, so that it is compiled only in this crate.
    #[inline(never)]
    pub fn decide_with_body<'a>(
        &'a self,
        caller: &'a Caller,
        run: &'a RunId,
        request: CallRequest,
        body: BodyReservation,
    ) -> BoxFuture<'a, Result<Decision>> {
        Box::pin(self.decide_call(caller, run, request, body))
    }

    async fn decide_call(
        &self,
        caller: &Caller,
        run: &RunId,
        request: CallRequest,
        body: BodyReservation,
    ) -> Result<Decision> {
        let run = self.runs.run_for(caller, Action::Call, run).await?;
        let (wait, lacks_reader) = (request.wait.min(WAIT_MAX), request.lacks_reader);
        if !run.frozen.bindings.is_empty() {
            Box::pin(self.check_server(&run, &request.tool)).await?;
        }
        let (request, large_permit) = self.lanes.parse_call(&run, request, body).await?;
        let (id, deadline) = (request.call.id.clone(), Instant::now() + wait);
        let content = ContentKey::of(&request.evidence, &self.keys, &run.frozen.id, &id)?;
        let wait_limit = WaitLimit::new(caller, deadline, &request.call, None);
        let cause = PassCause::Request { wait_limit, plan: None };
        let pass = Pass { run: &run, request, content: &content, cause };

        // Only a retry has a `first_turn`: the turn in which the call was first made.
        let (mut decision, first_turn) = match self.pass_through_gate(pass).await? {
            PassOutcome::Decided(decision) | PassOutcome::Ended(decision) => (decision, None),
            PassOutcome::AlreadyRecorded(known) if known.fingerprint == content.fingerprint() => {
                if known.decision.given_back {
                    let why = format!("do not run this call: {}", executions::GIVEN_BACK);
                    return Err(Error::conflict(ConflictKind::MustNotRun, why));
                }
                let turn = known.decision.turn.clone();
                (stored::decision(&run.frozen, &id, known, &content)?, Some(turn))
            }
            PassOutcome::AlreadyRecorded(_) | PassOutcome::Joined(_) => return Err(id_in_use(&id)),
        };
        drop(large_permit);

        let is_retry = first_turn.is_some();
        if decision.verdict == Verdict::RequireApproval && (is_retry || !wait.is_zero()) {
            if !wait.is_zero() {
                self.load.start_waiting(caller)?;
            }
            decision = Box::pin(self.follow(caller, &run, &id, &content, deadline)).await?;
        }
        // A handed-over ask has no card. The caller settles it, so it could still run, like an allow.
        let is_pending =
            decision.verdict == Verdict::RequireApproval && decision.approval_id.is_some();
        if let Some(turn) = first_turn.filter(|_| decision.verdict != Verdict::Deny && !is_pending)
        {
            Box::pin(self.refuse_late_retry(&run, &turn)).await?;
        }
        // The gate denies such a call, but a retry gets the decision that another caller was given.
        if decision.quarantined && lacks_reader {
            let why = "do not run this call: it was allowed for a caller that passes its result through the reader";
            return Err(Error::conflict(ConflictKind::MustNotRun, why));
        }
        decision.repeat = is_retry;
        Ok(decision)
    }

    /// Decides the calls concurrently, each as if it had come alone. The results are in the calls' order.
    pub async fn decide_batch(
        &self,
        caller: &Caller,
        run: &RunId,
        calls: Vec<CallRequest>,
        body: BodyReservation,
    ) -> Result<Vec<Result<Decision>>> {
        self.runs.run_for(caller, Action::Call, run).await?;
        if calls.len() > CALLS_IN_A_BATCH_MAX {
            return Err(Error::invalid(
                "calls",
                format!("past the limit of {CALLS_IN_A_BATCH_MAX}"),
            ));
        }
        let decisions = join_all(
            calls.into_iter().map(|call| self.decide_with_body(caller, run, call, body.clone())),
        );
        drop(body);
        Ok(decisions.await)
    }

    /// Waits until a pending call's card is decided or `until` has passed, and returns its decision then.
    pub async fn follow(
        &self,
        caller: &Caller,
        run: &LiveRun,
        id: &CallId,
        content: &ContentKey,
        until: Instant,
    ) -> Result<Decision> {
        let store = &self.store;
        loop {
            let changed = store.next_change(&run.frozen.id);
            let known = store.call(&run.frozen.id, id).await?.ok_or(Error::NotFound("call"))?;
            let decision = stored::decision(&run.frozen, id, known, content)?;
            let (Verdict::RequireApproval, Some(card)) = (decision.verdict, &decision.approval_id)
            else {
                return Ok(decision);
            };
            let card = store.approval(card).await?.ok_or(Error::NotFound("approval"))?;
            let until_expiry =
                Duration::from_millis(card.expires_at_ms.saturating_sub(self.clock.now_ms()));
            if until_expiry.is_zero() {
                self.runs.expire_card(run, &card.id).await?;
                continue;
            }
            if Instant::now() >= until || self.tasks.stopping().is_cancelled() {
                return Ok(decision);
            }
            self.load.start_long_wait(caller)?;
            tokio::select! {
                () = changed => {}
                () = self.tasks.stopping().cancelled() => {}
                () = tokio::time::sleep_until(until.min(Instant::now() + until_expiry.min(WAIT_MAX))) => {}
            }
        }
    }

    /// Has the broker look at the tool's server, if it has one, so that any drift is recorded first.
    async fn check_server(&self, run: &LiveRun, tool: &str) -> Result<()> {
        let tools = self.runs.tools_of(run).await?;
        let binding = tools.get(tool).and_then(|tool| run.frozen.binding_of(tool));
        if let Some(binding) = binding.filter(|_| !run.state().ended) {
            self.broker.look_for_drift(run, binding).await?;
        }
        Ok(())
    }

    /// Fails if the run or the turn has stopped since the call was allowed. That is an error and not
    /// a denial, since the ledger already has the call's one decision.
    async fn refuse_late_retry(&self, run: &LiveRun, turn: &TurnRef) -> Result<()> {
        let is_interrupted = self.runs.threads_of(run).await?.threads.is_interrupted(turn);
        refuse_if_late(&run.frozen, &run.state(), is_interrupted, self.clock.now_ms()).map_err(
            |denial| {
                Error::conflict(
                    ConflictKind::MustNotRun,
                    format!("do not run this call: {}", denial.reason.message),
                )
            },
        )
    }
}
