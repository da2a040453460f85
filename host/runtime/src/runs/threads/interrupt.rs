//! An interrupt fences a thread's turn: no call of that turn is allowed or started afterwards.

use std::sync::Arc;

use lockgate_api::{Error, Interrupt, Interrupted, Result};
use lockgate_gate::{Reason, RunId, Threads};
use lockgate_ledger::Redacted;
use lockgate_store::Need;

use super::Messages;
use crate::{
    calls::cards,
    identity::{Action, Caller},
};

impl Messages {
    /// Cancels the threads' judgments, pauses and cards. Their next turns go on as usual.
    pub async fn interrupt(
        &self,
        caller: &Caller,
        run: &RunId,
        wanted: Interrupt,
    ) -> Result<Interrupted> {
        let by = caller.may(Action::Interrupt)?.clone();
        let run = self.runs.run_for(caller, Action::Interrupt, run).await?;
        let (frozen, thread) =
            (Arc::clone(&run.frozen), wanted.thread.unwrap_or_else(Threads::main));
        let needs = vec![Need::Threads, Need::PendingCards];
        let interrupted = self.runs.change(&run, needs, move |tx, now_ms| {
            if tx.state().ended {
                return Err(Error::RunEnded);
            }
            if !tx.threads().has(&thread) {
                return Err(Error::NotFound("thread"));
            }
            let seq = tx.append(now_ms, Redacted::thread_interrupted(&thread, &by));
            let threads = tx.threads_mut().interrupt(&thread, seq);
            for card in tx.pending_cards() {
                if tx
                    .call(&card.call_id)
                    .is_some_and(|call| tx.threads().is_interrupted(&call.decision.turn))
                {
                    let reason = Reason::new(
                        "interrupted",
                        "the turn was interrupted before this call was approved",
                    );
                    cards::close(tx, &frozen, card, reason, now_ms);
                }
            }
            Ok(Interrupted::new(threads))
        });
        interrupted.await?
    }
}
