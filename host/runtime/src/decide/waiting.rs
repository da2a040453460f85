//! A call that cannot be answered yet: it needs the judge, or its thread is paused.
//!
//! Its first wait writes a claim, which ties its id to its turn and its content. So no retry can
//! carry it past an interrupt into a later turn.

use std::sync::Arc;

use lockgate_api::{ConflictKind, Error, Result};
use lockgate_gate::{
    Call, CallId, CallProgress, Digest, Evaluation, FrozenRun, Pause, Reason, TurnRef, Verdict,
};
use lockgate_store::{Claim, JudgmentRecord, Need, RunTx};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    conversation::Conversation,
    decider::{Decider, conflict},
    extensions::JudgmentRequest,
    pass::{Pass, PassCause},
};
use crate::{
    calls::{ContentKey, ruling_of},
    identity::{Caller, QUICK_ARGUMENT_BYTES},
    runs::{KnownThreads, LiveRun, POLL, RequestedTurn, pause},
    secrets::Keys,
};

/// How long a request waits in a paused thread.
#[derive(Clone, Copy)]
pub struct WaitLimit<'a> {
    caller: &'a Caller,
    until: Instant,
    /// Cancelled once the caller has left, for work that is not dropped then.
    gone: Option<&'a CancellationToken>,
}

/// The turn that a call belongs to, and the run's threads, as an evaluation saw them.
pub struct ThreadPosition {
    pub threads: KnownThreads,
    pub at: TurnRef,
    pub judgment: Option<JudgmentRecord>,
}

pub enum Wait {
    ForJudge(Claim),
    InPause(TurnRef, Reason),
}

/// Keyed hashes of what a request brings.
#[derive(Clone, Copy)]
pub struct Content {
    pub call: Digest,
    pub conversation: Option<Digest>,
}

impl<'a> WaitLimit<'a> {
    /// A large call does not wait: it would hold up the run's others.
    pub fn new(
        caller: &'a Caller,
        until: Instant,
        call: &Call,
        gone: Option<&'a CancellationToken>,
    ) -> Self {
        let is_large = call.arguments.text().len() > QUICK_ARGUMENT_BYTES;
        Self { caller, until: if is_large { Instant::now() } else { until }, gone }
    }
}

impl ThreadPosition {
    pub fn progress(&self) -> CallProgress {
        CallProgress {
            is_interrupted: self.threads.threads.is_interrupted(&self.at),
            passed_budget: self.judgment.is_some(),
            ruling: self.judgment.as_ref().and_then(ruling_of),
        }
    }

    /// A run whose threads have never changed has no claims, so its commits read none.
    pub fn needs(&self, call: &CallId) -> impl Iterator<Item = Need> {
        let judgment = (self.threads.version > 0).then(|| Need::Judgment(call.clone()));
        judgment.into_iter().chain(self.pause().map(|_| Need::Threads))
    }

    /// The call's judgment, if [`ThreadPosition::needs`] asked for it.
    pub fn stored_judgment<'a>(
        &self,
        tx: &'a RunTx<'_>,
        call: &CallId,
    ) -> Option<&'a JudgmentRecord> {
        if self.threads.version > 0 { tx.judgment(call) } else { None }
    }

    /// Says whether the call must wait, and if so claims its id. All that this assumed is current.
    pub fn wait(
        &self,
        tx: &mut RunTx<'_>,
        run: &FrozenRun,
        call: &CallId,
        content: Content,
        evaluation: &Evaluation,
        now_ms: u64,
    ) -> Option<Wait> {
        let obstacle =
            self.pause().and_then(|pause| pause::obstacle(pause, run, tx.state(), now_ms));
        if self.pause().is_some() && obstacle.is_none() {
            pause::lift(tx, run, now_ms);
        }
        let has_receipt = self.judgment.as_ref().is_some_and(|judgment| judgment.receipt.is_some());
        let is_held = obstacle.is_some() && evaluation.outcome.verdict != Verdict::Deny;
        if has_receipt || !(evaluation.awaits_judge || is_held) {
            return None;
        }
        let claim =
            self.judgment.as_ref().map(|judgment| judgment.claim.clone()).unwrap_or_else(|| {
                if tx.threads_version() == 0 {
                    // From now on this run's calls look for their claims.
                    tx.threads_mut();
                }
                let Content { call: fingerprint, conversation } = content;
                let claim = Claim {
                    owner: self.at.clone(),
                    call: fingerprint,
                    conversation,
                    as_of: self.threads.threads.last_seq,
                };
                tx.put_judgment(JudgmentRecord {
                    call_id: call.clone(),
                    created_at_ms: now_ms,
                    claim: claim.clone(),
                    receipt: None,
                });
                claim
            });
        Some(match obstacle {
            Some(why) => Wait::InPause(claim.owner, why),
            None => Wait::ForJudge(claim),
        })
    }

    fn pause(&self) -> Option<&Pause> {
        self.threads.threads.governing(&self.at.thread)?.pause.as_ref()
    }
}

impl Content {
    pub fn of(keys: &Keys, key: &ContentKey, conversation: Option<&Conversation>) -> Self {
        let call = Digest::from_bytes(key.fingerprint());
        let keyed = |given: &Conversation| {
            Digest::from_bytes(keys.hash(&[
                b"conversation",
                call.as_bytes(),
                given.digest.as_bytes(),
            ]))
        };
        Self { call, conversation: conversation.map(keyed) }
    }

    /// Fails unless this request is a retry of the call that `known` is about. Once the judge has
    /// ruled, a retry may leave the conversation out.
    pub fn check(self, requested_turn: &RequestedTurn, known: &JudgmentRecord) -> Result<()> {
        let (claim, id) = (&known.claim, &known.call_id);
        let is_left_out = self.conversation.is_none() && known.receipt.is_some();
        if claim.call != self.call {
            Err(conflict(id))
        } else if !requested_turn.agrees_with(&claim.owner) {
            Err(of_another_turn(id))
        } else if claim.conversation != self.conversation && !is_left_out {
            Err(Error::conflict(
                ConflictKind::IdInUse,
                format!("tool_call_id `{id}` already names a call with another conversation"),
            ))
        } else {
            Ok(())
        }
    }
}

pub fn of_another_turn(id: &CallId) -> Error {
    Error::conflict(
        ConflictKind::IdInUse,
        format!("tool_call_id `{id}` already names a call of another thread or turn"),
    )
}

impl Decider {
    /// Returns once the call should pass through the gate again.
    pub(crate) async fn wait_out(&self, pass: &Pass<'_>, wait: Wait) -> Result<()> {
        let PassCause::Request { wait_limit: limit, .. } = pass.cause else {
            return Err(Error::damaged("an approved call was told to wait"));
        };
        let gone = limit.gone.cloned().unwrap_or_default();
        match wait {
            Wait::ForJudge(claim) => {
                self.load.start_waiting(limit.caller)?;
                let owner = claim.owner.clone();
                let request = JudgmentRequest {
                    run: Arc::clone(pass.run),
                    call: Arc::clone(&pass.request.call),
                    conversation: pass.request.conversation.clone(),
                    claim,
                };
                tokio::select! {
                    consulted = Arc::clone(&self.judge).consult(request) => consulted,
                    stopped = self.watch(pass.run, &owner, false) => stopped,
                    () = gone.cancelled() => Err(Error::Unavailable("the caller left".into())),
                }
            }
            Wait::InPause(owner, why) => {
                let paused = Error::Paused(format!(
                    "the thread `{}` is paused until the budget is raised: {}",
                    owner.thread, why.message
                ));
                if Instant::now() >= limit.until {
                    return Err(paused);
                }
                self.load.start_long_wait(limit.caller)?;
                tokio::select! {
                    lifted = self.watch(pass.run, &owner, true) => lifted,
                    () = tokio::time::sleep_until(limit.until) => Err(paused),
                    () = self.tasks.stopping().cancelled() => Err(paused),
                    () = gone.cancelled() => Err(paused),
                }
            }
        }
    }

    /// Until the turn is stopped or, `in_pause`, until it can go on or has run out of time.
    async fn watch(&self, run: &LiveRun, at: &TurnRef, in_pause: bool) -> Result<()> {
        loop {
            let changed = self.store.next_change(&run.frozen.id);
            let state = self.runs.refresh(run).await?.state;
            let threads = self.runs.threads_of(run).await?.threads;
            let pause = threads.governing(&at.thread).and_then(|thread| thread.pause.as_ref());
            let obstacle = pause
                .and_then(|pause| pause::obstacle(pause, &run.frozen, &state, self.clock.now_ms()));
            let is_held = obstacle.is_some_and(|why| why.code.as_str() != "max_wall_seconds");
            if state.ended || threads.is_interrupted(at) || (in_pause && !is_held) {
                return Ok(());
            }
            drop(tokio::time::timeout(POLL, changed).await);
        }
    }
}
