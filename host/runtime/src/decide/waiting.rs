//! A call that cannot be answered yet: it needs the judge, or its thread is paused.
//!
//! Its first wait writes a claim, which ties its id to its turn and its content. So no retry can
//! carry it past an interrupt into a later turn.

use std::{sync::Arc, time::Duration};

use lockgate_api::{Error, Result};
use lockgate_gate::{
    Call, CallId, CallProgress, Evaluation, FrozenRun, Pause, Reason, TurnRef, Verdict,
};
use lockgate_store::{Claim, JudgmentRecord, Need, RunTx};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    decider::Decider,
    extensions::JudgmentRequest,
    pass::{Pass, PassCause},
    retry::Fingerprints,
};
use crate::{
    calls::stored::ruling_of,
    identity::{Caller, QUICK_ARGUMENT_BYTES},
    runs::{KnownThreads, LiveRun, pause},
};

/// The clock can jump, so a wait for the end of a run's time looks at it again this often.
const CLOCK_CHECK_MS: u64 = 30_000;

/// How long a request waits in a paused thread.
#[derive(Clone, Copy)]
pub struct WaitLimit<'a> {
    caller: &'a Caller,
    until: Instant,
    /// Cancelled when the caller disconnects. Only work that outlives its request needs it.
    gone: Option<&'a CancellationToken>,
}

/// The turn that a call belongs to, and the run's threads, as an evaluation saw them.
pub struct ThreadPosition {
    pub threads: KnownThreads,
    pub at: TurnRef,
    pub judgment: Option<JudgmentRecord>,
}

/// What a call waits for.
pub enum Wait {
    ForJudge(Claim),
    InPause(TurnRef, Reason),
}

impl<'a> WaitLimit<'a> {
    /// A large call does not wait, because its permit would hold up the run's other large calls.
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

    /// Says whether the call must wait, and if so claims its id. The commit must have checked the
    /// evaluation's assumptions first.
    pub fn wait(
        &self,
        tx: &mut RunTx<'_>,
        run: &FrozenRun,
        call: &CallId,
        fingerprints: Fingerprints,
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
                    // This raises the threads' version, so that the run's later commits read their claims.
                    tx.threads_mut();
                }
                let Fingerprints { call: fingerprint, conversation } = fingerprints;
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

impl Decider {
    /// Returns once the call should pass through the gate again.
    pub(super) async fn wait_until_ready(&self, pass: &Pass<'_>, wait: Wait) -> Result<()> {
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
                    stopped = self.watch_turn(pass.run, &owner, false) => stopped,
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
                    lifted = self.watch_turn(pass.run, &owner, true) => lifted,
                    () = tokio::time::sleep_until(limit.until) => Err(paused),
                    () = self.tasks.stopping().cancelled() => Err(paused),
                    () = gone.cancelled() => Err(paused),
                }
            }
        }
    }

    /// Waits until the run ends or the turn is interrupted. With `in_pause`, it also returns once the
    /// budget has room or the run is out of time.
    async fn watch_turn(&self, run: &LiveRun, at: &TurnRef, in_pause: bool) -> Result<()> {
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
            match state.budget.max_wall_seconds.filter(|_| in_pause) {
                Some(seconds) => tokio::select! {
                    () = changed => {}
                    () = self.wait_until_age(&run.frozen, seconds) => {}
                },
                None => changed.await,
            }
        }
    }

    async fn wait_until_age(&self, run: &FrozenRun, seconds: u64) {
        let end_ms = run.created_at_ms.saturating_add(seconds.saturating_mul(1000));
        while let left_ms @ 1.. = end_ms.saturating_sub(self.clock.now_ms()) {
            tokio::time::sleep(Duration::from_millis(left_ms.min(CLOCK_CHECK_MS))).await;
        }
    }
}
