//! An interrupt fences a thread's turn: no call of that turn is allowed or started afterwards.

use std::sync::Arc;

use lockgate_gate::{Name, Reason, RunId, Threads};
use lockgate_ledger::Redacted;
use lockgate_store::Needs;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Caller, Error, Lockgate, Result, access::Action, cards};

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Interrupt {
    /// `main` by default, which stops every thread.
    pub thread: Option<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Interrupted {
    /// That thread, and all that work for it.
    pub threads: Vec<Name>,
}

impl Lockgate {
    /// Cancels the threads' judgments, pauses and cards. Their next turns go on as usual.
    pub async fn interrupt(
        &self,
        caller: &Caller,
        run: &RunId,
        wanted: Interrupt,
    ) -> Result<Interrupted> {
        let by = caller.may(Action::Interrupt)?.clone();
        let run = self.run_for(caller, Action::Interrupt, run).await?;
        let (frozen, thread) =
            (Arc::clone(&run.frozen), wanted.thread.unwrap_or_else(Threads::main));
        let needs = Needs { threads: true, pending_cards: true, ..Needs::default() };
        let interrupted = self.change_run(&run, needs, move |tx, now_ms| {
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
            Ok(Interrupted { threads })
        });
        interrupted.await?
    }
}
