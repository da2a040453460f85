//! The user's answer to an ask that was handed over to the agent's own prompt.

use std::sync::Arc;

use lockgate_api::{ConflictKind, Error, Result, UserAnswer, Vote};
use lockgate_gate::{Addition, CallId, RunId, Verdict};
use lockgate_ledger::Redacted;
use lockgate_store::{CallRecord, Need, Store};

use crate::{
    calls::{note_answer, unseal_additions},
    clock::Clock,
    decide::Counters,
    identity::{Action, Caller},
    runs::Runs,
    secrets::Keys,
};

/// Records what a user answered at the agent's own prompt.
pub struct UserAnswers {
    store: Arc<Store>,
    keys: Arc<Keys>,
    clock: Clock,
    counters: Arc<Counters>,
    runs: Arc<Runs>,
}

impl UserAnswers {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        clock: &Clock,
        counters: &Arc<Counters>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            clock: clock.clone(),
            counters: Arc::clone(counters),
            runs: Arc::clone(runs),
        })
    }

    /// Records what the user said to a call that was handed over. An approval books the call's
    /// additions to counters, even past a limit, since the call has run. The same answer again
    /// changes nothing, and another is a conflict.
    pub async fn answer_call(
        &self,
        caller: &Caller,
        run: &RunId,
        call: &CallId,
        answer: UserAnswer,
    ) -> Result<UserAnswer> {
        let run = self.runs.run_for(caller, Action::Call, run).await?;
        let is_approved = answer.decision == Vote::Approve;
        let known = self.store.call(&run.frozen.id, call).await?;
        let sealed = known.ok_or(Error::NotFound("call"))?.sealed_additions;
        let additions: Vec<Addition> = match sealed.filter(|_| is_approved) {
            Some(sealed) => unseal_additions(&self.keys, &run.frozen.id, call, &sealed)?,
            None => Vec::new(),
        };
        let view = self.counters.view(&run, self.clock.now_ms());
        let keys: Vec<_> = additions.iter().map(|each| view.key(&each.counter)).collect();
        let needs =
            keys.iter().copied().map(Need::Counter).chain([Need::Call(call.clone())]).collect();
        let (tenant, frozen, call) = (run.tenant.clone(), Arc::clone(&run.frozen), call.clone());
        let counters = Arc::clone(&self.counters);
        let booked = self.runs.change(&run, needs, move |tx, now_ms| {
            if is_repeat(tx.call(&call).ok_or(Error::NotFound("call"))?, is_approved)? {
                return Ok(());
            }
            if tx.state().ended {
                return Err(Error::RunEnded);
            }
            tx.answer_call(&call, is_approved);
            let seq = tx.append(now_ms, Redacted::approval_answered(&call, is_approved));
            note_answer(tx, (&tenant, &frozen), (call, None), is_approved, (seq, now_ms));
            for (key, addition) in keys.into_iter().zip(additions) {
                let counter = tx.counter(&key).plus(addition.amount, addition.keep_seconds, now_ms);
                counters.chains.put(tx, &tenant, key, counter);
            }
            Ok(())
        });
        booked.await??;
        Ok(answer)
    }
}

/// Whether the call has this answer already. It fails if the call cannot take the answer.
fn is_repeat(call: &CallRecord, is_approved: bool) -> Result<bool> {
    let decision = &call.decision;
    let problem = match decision.user_approved {
        Some(earlier) if earlier == is_approved => return Ok(true),
        Some(true) => "the user has already approved this call",
        Some(false) => "the user has already denied this call",
        None if decision.verdict != Verdict::RequireApproval || decision.approval_id.is_some() => {
            "this call was not handed over, and so takes no answer"
        }
        None if call.is_erased() => "this call's evidence is gone, and so it takes no answer",
        None => return Ok(false),
    };
    Err(Error::conflict(ConflictKind::TakesNoAnswer, problem))
}
