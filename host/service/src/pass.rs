//! One pass through the gate: judge outside any transaction, commit if nothing that was read has
//! moved, and otherwise judge again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use lockgate_engine::RunPolicies;
use lockgate_gate::{
    ApprovalId, Ask, Call, CallProgress, Decision, Digest, Evaluation, Name, RunState, Verdict,
    permissions::Answerer,
};
use lockgate_ledger::Redacted;
use lockgate_store::{CallRecord, CounterKey, EvidenceChange, ExecutionRecord, JudgmentRecord};

use serde_json::value::RawValue;

use crate::{
    Error, Lockgate, Result,
    access::EXTERNAL,
    agents::{Known, observe_indexes, watched_indexes},
    broker::{observe, transitions::Plan, watched_keys},
    cards,
    counters::{CounterView, Turn},
    decide::Parsed,
    evidence::{ContentKey, EvaluationRecord, Evidence},
    judge::{
        Conversation,
        waiting::{Content, Patience, Standpoint, Wait, of_another_turn},
    },
    lanes::Case,
    new_id,
    record::{self, Approving, Commit, Opening, Proposal},
    runs::LiveRun,
    threads::Placement,
    watched::Seen,
};

/// Each attempt learns at least one counter's total, and a policy may read 64 one after another.
const ATTEMPTS_MAX: usize = 100;
/// A call that waited longer than this for its counters is judged again, at the present time.
const COUNTER_WAIT_MAX: Duration = Duration::from_millis(100);

pub struct Pass<'a> {
    pub run: &'a Arc<LiveRun>,
    pub call: Arc<Call>,
    pub content: &'a ContentKey,
    /// The call's evidence so far.
    pub evidence: Evidence,
    pub placement: Placement,
    pub conversation: Option<Arc<Conversation>>,
    /// Absent where the call cannot be made to wait.
    pub patience: Option<Patience<'a>>,
    pub hand_over: bool,
    /// Present when a card's approval is what sends the call through again.
    pub approving: Option<Approving>,
    /// What the caller says has changed in the tool's sandbox server.
    pub drift: Option<&'a str>,
    /// Present when an allow is to start the call's execution.
    pub plan: Option<&'a Plan>,
}

impl<'a> Pass<'a> {
    pub fn new(run: &'a Arc<LiveRun>, parsed: Parsed, content: &'a ContentKey) -> Self {
        let Parsed { call, evidence, placement, conversation } = parsed;
        Self {
            run,
            call,
            content,
            evidence,
            placement,
            conversation,
            patience: None,
            hand_over: false,
            approving: None,
            drift: None,
            plan: None,
        }
    }

    /// An approved call goes by the ruling that it had.
    fn progress(&self, standpoint: &Standpoint) -> CallProgress {
        match self.evidence.evaluations.last() {
            Some(earlier) => CallProgress {
                ruling: earlier.observed.progress.ruling,
                passed_budget: false,
                ..standpoint.progress()
            },
            None => standpoint.progress(),
        }
    }
}

/// What an evaluation read that could have moved since.
struct Assumed {
    state: RunState,
    totals: Vec<(CounterKey, u64)>,
    objects: Seen,
    holdings: Option<Known>,
    standpoint: Standpoint,
}

pub enum Passed {
    Decided(Decision),
    /// The call's id was taken already, and nothing was written.
    Known(CallRecord),
    /// It is taken for a retry of this identical call, and nothing was written.
    Joined(ExecutionRecord),
    /// The run has ended, and nothing was written. The denial's record is the run's end.
    Ended(Decision),
}

impl Lockgate {
    pub(crate) async fn pass_through_gate(&self, mut pass: Pass<'_>) -> Result<Passed> {
        let mut judgment = None;
        loop {
            match self.pass_once(&mut pass, judgment).await? {
                Ok(passed) => return Ok(passed),
                Err(wait) => Box::pin(self.sit_out(&pass, wait)).await?,
            }
            judgment = Box::pin(self.0.store.judgment(&pass.run.frozen.id, &pass.call.id)).await?;
        }
    }

    async fn pass_once(
        &self,
        pass: &mut Pass<'_>,
        mut judgment: Option<JudgmentRecord>,
    ) -> Result<Result<Passed, Wait>> {
        let (run, now_ms, began) = (pass.run, self.now_ms(), Instant::now());
        let counters = &self.0.counters;
        let mut case = Case {
            tools: self.tools_of(run).await?,
            policies: RunPolicies {
                engine: Arc::clone(&self.0.catalog.engine),
                run: Arc::clone(&run.frozen),
                bundles: self.policies_of(run).await?,
                totals: Arc::new(counters.view(run, now_ms)),
                observer: Some(self.0.metrics.clone()),
            },
            call: Arc::clone(&pass.call),
            metrics: Arc::clone(&self.0.metrics),
            observed: Default::default(),
            approved: pass.evidence.cards().flat_map(|(_, asks)| asks.iter().cloned()).collect(),
            now_ms,
        };

        let shadows = if pass.approving.is_none() { self.0.shadows.of(run) } else { Vec::new() };
        let (binding, mut turn) = (case.binding().cloned(), Turn::default());
        let watched = [
            watched_keys(&run.tenant, binding.as_ref()),
            watched_indexes(&run.tenant, &run.frozen),
        ]
        .concat();
        let (content, mut rules) = (self.content_of(pass), Vec::new());
        for _ in 0..ATTEMPTS_MAX {
            if let Some(known) = &judgment {
                pass.placement = known.claim.owner.clone().into();
            }
            let (threads, at) = self.place(run, &pass.placement).await?;
            let standpoint = Standpoint { threads, at, judgment: judgment.clone() };
            let (state, mut objects) = (run.state(), self.last_seen(&watched).await?);
            let holdings = run.known_holdings();
            case.observed = observe(&objects, binding.as_ref(), pass.drift);
            case.observed.progress = pass.progress(&standpoint);
            case.observed.indexes = observe_indexes(&objects, &run.frozen);
            case.observed.holdings = holdings.as_ref().map(|known| Arc::clone(&known.holdings));
            case.observed.remembered.clone_from(&rules);
            let mut view = self.read_clock(run, &mut case);
            let evaluation = match case.judge_quickly(&state)? {
                Some(evaluation) => evaluation,
                None => {
                    let slow_turn = self.0.lanes.slow_turn(&self.0.load, run).await;
                    view = self.read_clock(run, &mut case);
                    case.judge_slowly(state, slow_turn).await?
                }
            };
            // Only the policies' answers say which rules to look for.
            let seen;
            (rules, seen) = self.recall(run, &pass.call.tool, &evaluation).await?;
            if rules != case.observed.remembered {
                continue;
            }
            objects.extend(seen);
            let reads: Vec<_> =
                evaluation.reads().map(|read| (view.key(&read.counter), read.total)).collect();
            let waiting = Instant::now();
            counters.take_turn(&mut turn, reads.iter().map(|(key, _)| *key).collect()).await;
            if (!reads.is_empty() && waiting.elapsed() > COUNTER_WAIT_MAX)
                || reads.iter().any(|(key, total)| view.last_seen(key) != *total)
            {
                continue;
            }

            let shadowed = (!shadows.is_empty()).then(|| evaluation.clone());
            let proposal = self.propose(
                pass,
                &case,
                &view,
                evaluation,
                Assumed { state, totals: reads, objects, holdings, standpoint },
            )?;
            let (needs, proposed) = (proposal.needs(), Instant::now());
            let (commit, latest) =
                self.change_run(run, needs, |tx, now_ms| proposal.commit(tx, now_ms)).await?;
            self.0.metrics.commit.observe(proposed.elapsed().as_secs_f64());
            self.0.watched.saw(latest.objects);
            self.saw_holdings(run, latest.holdings)?;
            for (key, counter) in latest.counters {
                counters.saw(key, counter);
            }
            judgment = latest.judgment.filter(|_| pass.approving.is_none());
            if let Some(known) = &judgment {
                content.check(&pass.placement, known)?;
            }
            match commit {
                Commit::Stale => {}
                Commit::Done(decision) => {
                    if pass.approving.is_none() {
                        let tool = case.tools.resolve(&case.call.tool).map(|tool| &tool.name);
                        self.0.tallies.count(
                            &run.tenant,
                            case.now_ms,
                            tool,
                            &decision,
                            began.elapsed(),
                        );
                    }
                    if let Some(evaluation) = shadowed {
                        self.0.shadows.offer(shadows, &case, state, evaluation);
                    }
                    return Ok(Ok(Passed::Decided(decision)));
                }
                Commit::Ended(denial) => {
                    let seq = Box::pin(self.end_seq(run)).await?;
                    let denial = denial.recorded(&run.frozen, &pass.call.id, seq, None);
                    return Ok(Ok(Passed::Ended(denial)));
                }
                Commit::Known(known) if known.is_erased() => {
                    return Err(Error::Conflict(format!(
                        "tool_call_id `{}` already names a call, whose evidence has expired",
                        pass.call.id
                    )));
                }
                Commit::Known(known) if !pass.placement.agrees_with(&known.decision.turn) => {
                    return Err(of_another_turn(&pass.call.id));
                }
                Commit::Known(known) => return Ok(Ok(Passed::Known(known))),
                Commit::Joined(earlier) => return Ok(Ok(Passed::Joined(earlier))),
                Commit::Waits(wait) => return Ok(Err(wait)),
                Commit::CardTaken(status) => return Err(cards::already(status)),
            }
        }
        Err(Error::Unavailable("what this call reads kept changing".into()))
    }

    /// Sets the time that the call is judged at, which must be read after any wait.
    fn read_clock(&self, run: &LiveRun, case: &mut Case) -> Arc<CounterView> {
        case.now_ms = self.now_ms();
        let view = Arc::new(self.0.counters.view(run, case.now_ms));
        case.policies.totals = view.clone();
        view
    }

    fn content_of(&self, pass: &Pass<'_>) -> Content {
        let call = Digest::from_bytes(pass.content.fingerprint());
        let keyed = |given: &Arc<Conversation>| {
            Digest::from_bytes(self.0.keys.hash(&[
                b"conversation",
                call.as_bytes(),
                given.digest.as_bytes(),
            ]))
        };
        Content { call, conversation: pass.conversation.as_ref().map(keyed) }
    }

    /// Does all the sealing and digesting, so that none of it happens under the run's lock.
    fn propose(
        &self,
        pass: &mut Pass<'_>,
        case: &Case,
        view: &CounterView,
        mut evaluation: Evaluation,
        Assumed { state, totals, objects, holdings, standpoint }: Assumed,
    ) -> Result<Proposal> {
        let frozen = &pass.run.frozen;
        let reserved_for = reserved_for(case, &evaluation.asks);
        pass.evidence.turn = standpoint.at.clone();
        let holdings = holdings
            .map(|read| self.holdings_change(&frozen.id, &read, evaluation.holdings.as_ref()));
        // The ledger would not know the user's answer, and so not what an agent's run has done.
        // Nor would the agent's own prompt keep a quarantined result from it.
        let is_handed_over = pass.hand_over
            && frozen.agent.is_none()
            && reserved_for.is_none()
            && !case.tools.resolve(&case.call.tool).is_some_and(|tool| frozen.quarantines(tool))
            && evaluation.asks.iter().all(Ask::can_be_handed_over);
        let asks = evaluation.outcome.verdict == Verdict::RequireApproval && !is_handed_over;
        let card = asks.then(|| ApprovalId::from_bytes(new_id(case.now_ms)));
        let (mut handed_over, mut sealed_additions) = (Vec::new(), None);
        if evaluation.outcome.verdict == Verdict::RequireApproval && is_handed_over {
            let offering = evaluation.asks.iter().filter(|ask| !ask.remember.is_empty());
            handed_over.extend(offering.cloned());
            sealed_additions =
                self.seal_additions(&frozen.id, &pass.call.id, &evaluation.additions_if_run())?;
        }

        let (mut sealed_evidence, mut inputs_digest) = (None, None);
        if frozen.evidence || asks {
            let record = EvaluationRecord {
                now_ms: case.now_ms,
                state,
                observed: case.observed.clone(),
                answers: evaluation.answers.clone(),
                facts: evaluation.facts.take().and_then(|json| RawValue::from_string(json).ok()),
                reading: evaluation.reading.take(),
                reach: evaluation.reach.take(),
                verdict: evaluation.outcome.verdict,
                source: evaluation.outcome.source,
                reason: evaluation.outcome.reason.clone(),
                card: card.clone().map(|id| (id, evaluation.asks.clone())),
                handed_over,
            };
            inputs_digest = Some(
                pass.evidence.salt.digest(&serde_json::to_string(&record).map_err(Error::damaged)?),
            );
            pass.evidence.evaluations.push(record);
            sealed_evidence = Some(pass.evidence.seal(&self.0.keys, &frozen.id, &pass.call.id)?);
            // This attempt may yet turn out stale.
            pass.evidence.evaluations.pop();
        }
        Ok(Proposal {
            run: Arc::clone(pass.run),
            call: pass.call.id.clone(),
            content: self.content_of(pass),
            opening: match &pass.approving {
                Some(approving) => Opening::Approval(approving.clone()),
                None => Opening::Request(
                    Redacted::tool_requested(&pass.call, &case.tools, &pass.evidence.salt)
                        .in_turn(&standpoint.at),
                ),
            },
            standpoint,
            progress: case.observed.progress,
            judged_at_ms: case.now_ms,
            judged_state: state,
            inputs_digest,
            reads: totals,
            objects,
            holdings: holdings.transpose()?,
            plan: pass.plan.cloned(),
            reserved_for,
            additions: evaluation
                .additions()
                .into_iter()
                .map(|addition| (view.key(&addition.counter), addition))
                .collect(),
            sealed_message: record::seal_message(&evaluation.outcome, pass.content)?,
            sealed_rules: record::seal_rules(&evaluation.outcome, pass.content)?,
            sealed_additions,
            evidence: EvidenceChange::Set(sealed_evidence),
            card,
            evaluation,
        })
    }
}

/// Who alone may decide a card with these asks, unless it is for the approvers.
fn reserved_for(case: &Case, asks: &[Ask]) -> Option<Name> {
    let owner = case.binding().and_then(|binding| binding.owner.as_ref());
    match (owner, asks.first()?.answerer()) {
        (Some(owner), _) => Some(owner.id.clone()),
        (_, Some(Answerer::User)) => Some(case.policies.run.agent.as_ref()?.user.id.clone()),
        (_, Some(Answerer::External(_))) => Some(Name::constant(EXTERNAL)),
        _ => None,
    }
}
