//! One judgment: book the budget, ask the judge, and commit the receipt with its usage.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use async_trait::async_trait;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use lockgate_api::{Error, Result};
use lockgate_gate::{CallId, Digest, Pause, ReservationKey, Ruling, RunId, Usage};
use lockgate_ledger::{Receipt, Redacted, ReservationStatus};
use lockgate_runtime::{
    Core,
    decide::{Judge, JudgmentRequest},
    identity::Caller,
    runs::{LiveRun, Runs, budget, pause},
    secrets::Keys,
    tasks::Tasks,
};
use lockgate_store::{Claim, JudgmentRecord, Need, RunTx, Store};

use crate::{
    gather::{GatheredIntent, IntentSource},
    model::{Advice, Advisor, BOOKING_TIMEOUT_MS, Prompt, settle},
    question::{Question, parse_ruling},
};

type InFlightJudgment = Shared<BoxFuture<'static, Result<()>>>;

/// Asks a model about the calls that policies refer to the judge.
pub struct ModelJudge {
    store: Arc<Store>,
    keys: Arc<Keys>,
    tasks: Tasks,
    intent: IntentSource,
    runs: Arc<Runs>,
    advisor: Option<Advisor>,
    /// A retry joins the judgment of its call, and starts no second one.
    in_flight: Mutex<HashMap<(RunId, CallId), InFlightJudgment>>,
}

/// Takes a judgment off the list of those in flight, however it ends.
struct InFlightGuard {
    judge: Arc<ModelJudge>,
    key: (RunId, CallId),
}

impl ModelJudge {
    pub fn new(core: &Core, advisor: Option<Advisor>) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&core.store),
            keys: Arc::clone(&core.keys),
            tasks: core.tasks.clone(),
            intent: IntentSource::new(core),
            runs: Arc::clone(&core.runs),
            advisor,
            in_flight: Mutex::default(),
        })
    }

    /// Returns a call's receipt, which exists until its run's data is erased.
    pub async fn judgment(&self, caller: &Caller, run: &RunId, call: &CallId) -> Result<Receipt> {
        self.runs.run_to_read(caller, run).await?;
        let found = self.store.judgment(run, call).await?;
        found.and_then(|found| found.receipt).ok_or(Error::NotFound("judgment"))
    }

    async fn judge_call(&self, request: JudgmentRequest) -> Result<()> {
        let (run, call) = (&request.run, &request.call);
        let (turn, ancestry) = self.intent.turn_of(&run.frozen, &request.claim).await?;
        let gathered = self.intent.gather(run, &request.claim, turn.as_ref(), ancestry).await?;
        let tools = self.runs.tools_of(run).await?;
        let description = tools.resolve(&call.tool).and_then(|tool| tools.description(tool));
        let prompt = gathered.and_then(|GatheredIntent { intent, thread_message }| {
            let (conversation, description) =
                (request.conversation.as_deref(), description.as_deref());
            Question {
                intent,
                thread_message,
                conversation,
                tool: &call.tool,
                description,
                arguments: call.arguments.value(),
            }
            .prompt()
        });
        let input_digest = self.input_digest(&request.claim, prompt.as_ref().ok());

        // The key depends only on the call, so that racing servers share one booking.
        let booking = format!("judge:{}", hex::encode(&request.claim.call.as_bytes()[..16]));
        let booking: ReservationKey = booking.parse().map_err(Error::damaged)?;
        let advice = match self.prepare(run, prompt) {
            Err(why) => Advice::unasked(why),
            Ok((judge, prompt, max_usage)) => {
                if !self.book_judgment(&request, &booking, max_usage).await? {
                    return Ok(());
                }
                judge.ask(&prompt, max_usage, parse_ruling).await
            }
        };
        let (trigger, attempt) = turn.map_or((0, 0), |turn| (turn.trigger, turn.attempt));
        let receipt = Receipt {
            tool_call_id: call.id.clone(),
            thread: request.claim.owner.thread.clone(),
            trigger,
            attempt,
            input_digest,
            decision: advice.answer.unwrap_or(Ruling::Ask),
            inference: advice.inference,
            late: false,
        };
        self.runs
            .change(run, needs_of(&request, &booking), move |tx, now_ms| {
                record(tx, receipt, &booking, now_ms)
            })
            .await
    }

    fn prepare(
        &self,
        run: &LiveRun,
        prompt: Result<Prompt, &'static str>,
    ) -> Result<(&Advisor, Prompt, Usage), &'static str> {
        let judge = self.advisor.as_ref().ok_or("not_configured")?;
        let prompt = prompt?;
        // A cap can be raised but never added, so the cached budget shows which caps apply.
        let max_usage = judge.max_usage(&prompt, &run.state().budget)?;
        Ok((judge, prompt, max_usage))
    }

    fn input_digest(&self, claim: &Claim, prompt: Option<&Prompt>) -> Digest {
        let parts =
            prompt.map_or([""; 3], |prompt| [prompt.system, &prompt.trusted, &prompt.untrusted]);
        let [system, trusted, untrusted] = parts.map(str::as_bytes);
        Digest::from_bytes(self.keys.hash(&[
            b"judge",
            claim.call.as_bytes(),
            system,
            trusted,
            untrusted,
        ]))
    }

    /// Books the judge's usage, and returns whether the judge must still be asked. If the budget
    /// has no room, the call's thread is paused.
    async fn book_judgment(
        &self,
        request: &JudgmentRequest,
        key: &ReservationKey,
        wanted: Usage,
    ) -> Result<bool> {
        let (frozen, call, owner) =
            (Arc::clone(&request.run.frozen), request.call.id.clone(), request.claim.owner.clone());
        let (needs, key) = (needs_of(request, key), key.clone());
        let booked = self.runs.change(&request.run, needs, move |tx, now_ms| {
            let is_open = tx.judgment(&call).is_some_and(|judgment| judgment.receipt.is_none());
            if !is_open || tx.state().ended || tx.threads().is_interrupted(&owner) {
                return Ok(false);
            }
            if tx.reservation(&key).is_some() {
                return Ok(true);
            }
            match budget::book(tx, &frozen, key, wanted, now_ms + BOOKING_TIMEOUT_MS, now_ms) {
                Err(Error::OverBudget(why)) => {
                    pause::begin(tx, &owner.thread, Pause { call, wanted }, &why, now_ms);
                    Ok(false)
                }
                booked => booked.map(|_| true),
            }
        });
        booked.await?
    }
}

#[async_trait]
impl Judge for ModelJudge {
    /// The work has a task of its own, so that its usage is recorded even if nobody still waits.
    async fn consult(self: Arc<Self>, request: JudgmentRequest) -> Result<()> {
        let key = (request.run.frozen.id.clone(), request.call.id.clone());
        let start = || {
            let (judge, key) = (Arc::clone(&self), key.clone());
            let task = self.tasks.spawn(async move {
                let guard = InFlightGuard { judge, key };
                guard.judge.judge_call(request).await
            });
            async move { task.await? }.boxed().shared()
        };
        let judgment = self
            .in_flight
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key.clone())
            .or_insert_with(start)
            .clone();
        judgment.await
    }
}

/// Commits a receipt. If several servers raced, the first to commit wins and only its usage is
/// charged.
fn record(tx: &mut RunTx<'_>, mut receipt: Receipt, booking: &ReservationKey, now_ms: u64) {
    let (judgment, booking) =
        (tx.judgment(&receipt.tool_call_id).cloned(), tx.reservation(booking).cloned());
    // If the run's data has been erased meanwhile, only the usage is left to record.
    let is_first = match &judgment {
        Some(judgment) => judgment.receipt.is_none(),
        None => {
            booking.as_ref().is_some_and(|booking| booking.status != ReservationStatus::Settled)
        }
    };
    if !is_first {
        return;
    }
    receipt.late = tx.state().ended
        || judgment
            .as_ref()
            .is_none_or(|judgment| tx.threads().is_interrupted(&judgment.claim.owner));
    if let Some(booking) = booking {
        settle(tx, booking, receipt.inference.charged, now_ms);
    }
    tx.append(now_ms, Redacted::judge_ruled(receipt.clone()));
    if let Some(judgment) = judgment {
        tx.put_judgment(JudgmentRecord { receipt: Some(receipt), ..judgment });
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.judge.in_flight.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.key);
    }
}

fn needs_of(request: &JudgmentRequest, booking: &ReservationKey) -> Vec<Need> {
    vec![Need::Threads, Need::Judgment(request.call.id.clone()), Need::Reservation(booking.clone())]
}
