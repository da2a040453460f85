//! One judgment: book the budget, ask the judge, and commit the receipt with its usage.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use lockgate_gate::{Call, CallId, Digest, Pause, ReservationKey, Ruling, RunId, Usage};
use lockgate_ledger::{Receipt, Redacted};
use lockgate_store::{Claim, JudgmentRecord, Needs, ReservationStatus, RunTx};

use super::{
    Advisor, Conversation, Prompt,
    gather::Gathered,
    model::{Advice, BOOKING_MS, settle},
    question::{Question, ruling_in},
};
use crate::{Caller, Error, Lockgate, Result, budget, runs::LiveRun, threads::pause};

/// A call that waits for the judge.
pub(crate) struct Suit {
    pub run: Arc<LiveRun>,
    pub call: Arc<Call>,
    pub conversation: Option<Arc<Conversation>>,
    pub claim: Claim,
}

type Flight = Shared<BoxFuture<'static, Result<()>>>;

/// The judgments under way here. A retry joins its call's, and starts no second one.
#[derive(Default)]
pub(crate) struct Flights(Mutex<HashMap<(RunId, CallId), Flight>>);

/// Takes a flight off the list, however it ends.
struct Landing(Lockgate, (RunId, CallId));

impl Drop for Landing {
    fn drop(&mut self) {
        self.0.0.flights.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.1);
    }
}

impl Suit {
    fn needs(&self, booking: &ReservationKey) -> Needs {
        Needs {
            threads: true,
            judgment: Some(self.call.id.clone()),
            reservation: Some(booking.clone()),
            ..Needs::default()
        }
    }
}

impl Lockgate {
    /// A call's receipt, until its run's data is erased.
    #[doc(hidden)]
    pub async fn judgment(&self, caller: &Caller, run: &RunId, call: &CallId) -> Result<Receipt> {
        self.run_to_read(caller, run).await?;
        let found = self.0.store.judgment(run, call).await?;
        found.and_then(|found| found.receipt).ok_or(Error::NotFound("judgment"))
    }

    /// Resolves once the call has a receipt, or its thread is paused or stopped. The work has a
    /// task of its own, so that its usage is recorded whoever still waits.
    pub(super) fn consult(&self, suit: Suit) -> Flight {
        let key = (suit.run.frozen.id.clone(), suit.call.id.clone());
        let mut flights = self.0.flights.0.lock().unwrap_or_else(PoisonError::into_inner);
        let flight = flights.entry(key.clone()).or_insert_with(|| {
            let gate = self.clone();
            let task = self.0.broker.tasks.spawn(async move {
                let landing = Landing(gate, key);
                landing.0.pass_judgment(suit).await
            });
            async move { task.await? }.boxed().shared()
        });
        flight.clone()
    }

    async fn pass_judgment(&self, suit: Suit) -> Result<()> {
        let (run, call) = (&suit.run, &suit.call);
        let (turn, ancestry) = self.turn_of(&run.frozen, &suit.claim).await?;
        let gathered = self.gather(run, &suit.claim, turn.as_ref(), ancestry).await?;
        let tools = self.tools_of(run).await?;
        let description = tools.resolve(&call.tool).and_then(|tool| tools.description(tool));
        let prompt = gathered.and_then(|Gathered { intent, thread_message }| {
            let (conversation, description) =
                (suit.conversation.as_deref(), description.as_deref());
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
        let input_digest = self.input_digest(&suit.claim, prompt.as_ref().ok());

        // One key for the call, so that racing servers share one booking.
        let booking = format!("judge:{}", hex::encode(&suit.claim.call.as_bytes()[..16]));
        let booking: ReservationKey = booking.parse().map_err(Error::damaged)?;
        let advice = match self.prepare(run, prompt) {
            Err(why) => Advice::unasked(why),
            Ok((judge, prompt, most)) => {
                if !self.book_judgment(&suit, &booking, most).await? {
                    return Ok(());
                }
                judge.ask(&prompt, most, ruling_in).await
            }
        };
        let (trigger, attempt) = turn.map_or((0, 0), |turn| (turn.trigger, turn.attempt));
        let receipt = Receipt {
            tool_call_id: call.id.clone(),
            thread: suit.claim.owner.thread.clone(),
            trigger,
            attempt,
            input_digest,
            decision: advice.answer.unwrap_or(Ruling::Ask),
            inference: advice.inference,
            late: false,
        };
        self.change_run(run, suit.needs(&booking), move |tx, now_ms| {
            record(tx, receipt, &booking, now_ms)
        })
        .await
    }

    fn prepare(
        &self,
        run: &LiveRun,
        prompt: Result<Prompt, &'static str>,
    ) -> Result<(&Advisor, Prompt, Usage), &'static str> {
        let judge = self.0.config.judge.as_ref().ok_or("not_configured")?;
        let prompt = prompt?;
        // A cap can be raised but never added, so what was last seen says which apply.
        let most = judge.most_usage(&prompt, &run.state().budget)?;
        Ok((judge, prompt, most))
    }

    fn input_digest(&self, claim: &Claim, prompt: Option<&Prompt>) -> Digest {
        let parts =
            prompt.map_or([""; 3], |prompt| [prompt.system, &prompt.trusted, &prompt.untrusted]);
        let [system, trusted, untrusted] = parts.map(str::as_bytes);
        Digest::from_bytes(self.0.keys.hash(&[
            b"judge",
            claim.call.as_bytes(),
            system,
            trusted,
            untrusted,
        ]))
    }

    /// Whether the judge is still to be asked.
    async fn book_judgment(
        &self,
        suit: &Suit,
        key: &ReservationKey,
        wanted: Usage,
    ) -> Result<bool> {
        let (frozen, call, owner) =
            (Arc::clone(&suit.run.frozen), suit.call.id.clone(), suit.claim.owner.clone());
        let (needs, key) = (suit.needs(key), key.clone());
        let booked = self.change_run(&suit.run, needs, move |tx, now_ms| {
            let is_open = tx.judgment(&call).is_some_and(|judgment| judgment.receipt.is_none());
            if !is_open || tx.state().ended || tx.threads().is_interrupted(&owner) {
                return Ok(false);
            }
            if tx.reservation(&key).is_some() {
                return Ok(true);
            }
            match budget::book(tx, &frozen, key, wanted, now_ms + BOOKING_MS, now_ms) {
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

/// The first to commit wins, and is the one charged.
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
