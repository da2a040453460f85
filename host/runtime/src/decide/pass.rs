//! One pass through the gate. It evaluates outside any transaction, and commits if nothing that it
//! read has changed. Otherwise it evaluates again.

use std::{
    ops::ControlFlow,
    pin::pin,
    sync::{Arc, LazyLock},
    time::Instant,
};

use lockgate_api::{Error, Result, UnavailableKind};
use lockgate_engine::RunPolicies;
use lockgate_gate::{Call, Decision, Evaluation, Observed};
use lockgate_store::{CallRecord, ExecutionRecord, JudgmentRecord};

use super::{
    case::Case,
    commit::{Approving, Commit, Proposal},
    decider::Decider,
    inputs::{Assumptions, CallInputs},
    request::ParsedCall,
    retry::{Fingerprints, as_retried},
    waiting::{ThreadPosition, Wait, WaitLimit},
};
use crate::{
    calls::{ContentKey, Plan, cards},
    policies::RealAnswer,
    runs::{HistoryView, LiveRun},
};

/// Each attempt learns at least one counter's total, and a policy may read 64 one after another.
pub(super) const ATTEMPTS_MAX: usize = 100;

/// Shared by the calls of all runs that keep no history. Nothing ever fills it.
static NO_HISTORY: LazyLock<Arc<HistoryView>> = LazyLock::new(Arc::default);

/// A call on its way through the gate.
pub struct Pass<'a> {
    pub run: &'a Arc<LiveRun>,
    pub request: ParsedCall,
    pub content: &'a ContentKey,
    pub cause: PassCause<'a>,
}

/// What sends a call through the gate.
pub enum PassCause<'a> {
    /// A caller asks. With a `plan`, an allow also starts the call's execution.
    Request { wait_limit: WaitLimit<'a>, plan: Option<&'a Plan> },
    /// The call's card has had its last vote.
    Approval(Approving),
}

/// How a pass ended.
pub enum PassOutcome {
    Decided(Decision),
    /// The call's id was taken already, and nothing was written.
    AlreadyRecorded(CallRecord),
    /// The call counts as a retry of this identical one, and nothing was written.
    Joined(ExecutionRecord),
    /// The run has ended, and nothing was written. The denial's record is the run's end.
    Ended(Decision),
}

impl Pass<'_> {
    pub(super) fn plan(&self) -> Option<&Plan> {
        match self.cause {
            PassCause::Request { plan, .. } => plan,
            PassCause::Approval(_) => None,
        }
    }

    fn is_request(&self) -> bool {
        matches!(self.cause, PassCause::Request { .. })
    }

    /// What the gate is told of the request itself, before any input is added.
    fn observed(&self, position: &ThreadPosition) -> Observed {
        let mut observed = Observed::default();
        observed.drift = self.plan().and_then(|plan| plan.drift.clone());
        observed.lacks_reader = self.request.lacks_reader;
        observed.progress = position.progress();
        // An approved call goes by the judge's ruling from its earlier pass.
        if let Some(earlier) = self.request.evidence.evaluations.last() {
            observed.progress.ruling = earlier.observed.progress.ruling;
            observed.progress.passed_budget = false;
        }
        observed
    }
}

impl Decider {
    /// Evaluates and commits a call. If it needs the judge, this waits for the ruling and goes on.
    pub async fn pass_through_gate(&self, mut pass: Pass<'_>) -> Result<PassOutcome> {
        let mut judgment = None;
        loop {
            match self.evaluate_and_commit(&mut pass, judgment).await? {
                ControlFlow::Break(passed) => return Ok(passed),
                ControlFlow::Continue(wait) => Box::pin(self.wait_until_ready(&pass, wait)).await?,
            }
            judgment =
                Box::pin(self.store.judgment(&pass.run.frozen.id, &pass.request.call.id)).await?;
        }
    }

    async fn evaluate_and_commit(
        &self,
        pass: &mut Pass<'_>,
        mut judgment: Option<JudgmentRecord>,
    ) -> Result<ControlFlow<PassOutcome, Wait>> {
        let (run, began) = (pass.run, Instant::now());
        let mut case = self.case_of(pass).await?;
        let mut inputs = self.inputs.for_call(run, &case);
        let fingerprints =
            Fingerprints::of(&self.keys, pass.content, pass.request.conversation.as_deref());
        let shadows = if pass.is_request() {
            self.shadows.for_run(&run.tenant, &run.frozen)
        } else {
            Vec::new()
        };
        for _ in 0..ATTEMPTS_MAX {
            if let Some(known) = &judgment {
                pass.request.requested_turn = known.claim.owner.clone().into();
            }
            let (threads, at) = self.runs.resolve_turn(run, &pass.request.requested_turn).await?;
            let position = ThreadPosition { threads, at, judgment: judgment.clone() };
            (case.state, case.observed) = (run.state(), pass.observed(&position));
            inputs.observe(&mut case.observed).await?;

            let evaluation = self.evaluate(run, &mut case).await?;
            let Some(assumptions) = inputs.assumptions(&case, &evaluation).await? else { continue };
            let shadowed = (!shadows.is_empty()).then(|| Box::new(evaluation.clone()));
            let proposal = self.propose(pass, &case, evaluation, position, fingerprints)?;

            let (commit, latest_judgment) =
                self.commit(run, proposal, &mut inputs, assumptions).await?;
            judgment = latest_judgment.filter(|_| pass.is_request());
            if let Some(known) = &judgment {
                fingerprints.check(&pass.request.requested_turn, known)?;
            }
            let passed = match commit {
                Commit::Stale => continue,
                Commit::Waits(wait) => return Ok(ControlFlow::Continue(wait)),
                Commit::CardClosed(status) => return Err(cards::already(status)),
                Commit::Joined(earlier) => PassOutcome::Joined(earlier),
                Commit::AlreadyRecorded(known) => {
                    PassOutcome::AlreadyRecorded(as_retried(&pass.request, known)?)
                }
                Commit::Ended(denial) => {
                    let seq = Box::pin(self.runs.end_seq(run)).await?;
                    PassOutcome::Ended(denial.recorded(&run.frozen, &case.call.id, seq, None))
                }
                Commit::Done(decision) => {
                    if pass.is_request() {
                        let tool = case.tools.resolve(&case.call.tool).map(|tool| &tool.name);
                        self.tallies.count(
                            &run.tenant,
                            case.now_ms,
                            tool,
                            &decision,
                            began.elapsed(),
                        );
                    }
                    if let Some(evaluation) = shadowed {
                        self.shadows.offer(shadows, &case.into(), RealAnswer::Call(evaluation));
                    }
                    PassOutcome::Decided(decision)
                }
            };
            return Ok(ControlFlow::Break(passed));
        }
        Err(Error::unavailable(UnavailableKind::Busy, "what this call reads kept changing"))
    }

    /// Gathers the gate's inputs that stay the same from one attempt to the next.
    async fn case_of(&self, pass: &Pass<'_>) -> Result<Case> {
        let mut case = self.case_for(pass.run, &pass.request.call).await?;
        case.approved.extend(pass.request.evidence.cards().flat_map(|(_, asks)| asks).cloned());
        Ok(case)
    }

    pub(super) async fn case_for(&self, run: &LiveRun, call: &Arc<Call>) -> Result<Case> {
        let now_ms = self.clock.now_ms();
        let bundles = self.catalog.policies_of(&run.tenant, &run.frozen).await?;
        let history = bundles.iter().any(|own| own.keeps_history()).then(Arc::default);
        let view = Arc::clone(history.as_ref().unwrap_or_else(|| &NO_HISTORY));
        let tables = self.inputs.tables.view(&run.tenant);
        Ok(Case {
            history,
            tools: self.runs.tools_of(run).await?,
            policies: RunPolicies {
                engine: Arc::clone(&self.catalog.engine),
                run: Arc::clone(&run.frozen),
                bundles,
                totals: Arc::new(self.counters.view(run, now_ms)),
                tables: tables.clone(),
                history: view,
                observer: Some(self.metrics.clone()),
            },
            tables,
            call: Arc::clone(call),
            result: None,
            metrics: Arc::clone(&self.metrics),
            state: run.state(),
            observed: Observed::default(),
            approved: Vec::new(),
            now_ms,
        })
    }

    pub(super) async fn evaluate(&self, run: &LiveRun, case: &mut Case) -> Result<Evaluation> {
        self.read_clock(run, case);
        if let Some(evaluation) = case.evaluate_inline()? {
            return Ok(evaluation);
        }
        Box::pin(async {
            let permit = self.lanes.slow_permit(run).await;
            self.read_clock(run, case);
            case.evaluate_on_thread(permit).await
        })
        .await
    }

    /// Sets the time that the call is evaluated at, which must be read after any wait.
    fn read_clock(&self, run: &LiveRun, case: &mut Case) {
        let now_ms = self.clock.now_ms();
        if now_ms != case.now_ms {
            case.now_ms = now_ms;
            case.policies.totals = Arc::new(self.counters.view(run, now_ms));
        }
    }

    /// Commits the proposal, and updates the inputs' caches. Also returns the call's stored judgment.
    async fn commit(
        &self,
        run: &LiveRun,
        proposal: Box<Proposal>,
        inputs: &mut CallInputs<'_>,
        mut assumptions: Assumptions,
    ) -> Result<(Commit, Option<JudgmentRecord>)> {
        let (mut needs, began) = (proposal.needs(), Instant::now());
        assumptions.add_needs(&mut needs);
        let committed = pin!(self.runs.change(run, needs, move |tx, now_ms| {
            let outcome = proposal.commit(tx, &mut assumptions, now_ms);
            assumptions.reread(tx);
            (outcome, assumptions)
        }));
        let (outcome, assumptions) = inputs.commit(committed).await?;
        self.metrics.commit.observe(began.elapsed().as_secs_f64());
        assumptions.update_caches()?;
        Ok(outcome)
    }
}
