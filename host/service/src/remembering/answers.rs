//! The user's answer to an ask that was handed over to the agent's own prompt.

use std::sync::Arc;

use lockgate_gate::{Addition, ApprovalId, CallId, FrozenRun, Name, RunId, Verdict};
use lockgate_ledger::Redacted;
use lockgate_store::{AnswerRecord, CallRecord, Needs, RunTx};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::key::workspace_digest;
use crate::{Caller, Error, Lockgate, Result, Vote, access::Action, evidence};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UserAnswer {
    pub decision: Vote,
}

impl From<Vote> for UserAnswer {
    fn from(decision: Vote) -> Self {
        Self { decision }
    }
}

impl Lockgate {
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
        let run = self.run_for(caller, Action::Call, run).await?;
        let is_approved = answer.decision == Vote::Approve;
        let known = self.0.store.call(&run.frozen.id, call).await?;
        let sealed = known.ok_or(Error::NotFound("call"))?.sealed_additions;
        let additions: Vec<Addition> = match sealed.filter(|_| is_approved) {
            Some(sealed) => {
                let plain = self.0.keys.unseal(&additions_place(&run.frozen.id, call), &sealed)?;
                serde_json::from_slice(&plain).map_err(Error::damaged)?
            }
            None => Vec::new(),
        };
        let view = self.0.counters.view(&run, self.now_ms());
        let counters: Vec<_> = additions.iter().map(|each| view.key(&each.counter)).collect();
        let needs =
            Needs { call: Some(call.clone()), counters: counters.clone(), ..Needs::default() };
        let (tenant, frozen, call) = (run.tenant.clone(), Arc::clone(&run.frozen), call.clone());
        let booked = self.change_run(&run, needs, move |tx, now_ms| {
            if is_repeat(tx.call(&call).ok_or(Error::NotFound("call"))?, is_approved)? {
                return Ok(Vec::new());
            }
            if tx.state().ended {
                return Err(Error::RunEnded);
            }
            tx.answer_call(&call, is_approved);
            let seq = tx.append(now_ms, Redacted::approval_answered(&call, is_approved));
            note_answer(tx, (&tenant, &frozen), (call, None), is_approved, (seq, now_ms));
            let book = |(key, addition): (_, Addition)| {
                let counter = tx.counter(&key).plus(addition.amount, addition.keep_seconds, now_ms);
                tx.put_counter(&tenant, key, counter);
                (key, counter)
            };
            Ok(counters.into_iter().zip(additions).map(book).collect())
        });
        for (key, counter) in booked.await?? {
            self.0.counters.saw(key, counter);
        }
        Ok(answer)
    }

    /// Kept apart from the call's evidence, which its run need not keep.
    pub(crate) fn seal_additions(
        &self,
        run: &RunId,
        call: &CallId,
        additions: &[Addition],
    ) -> Result<Option<Vec<u8>>> {
        if additions.is_empty() {
            return Ok(None);
        }
        let plain = serde_json::to_vec(additions).map_err(Error::damaged)?;
        self.0.keys.seal(&additions_place(run, call), &plain).map(Some)
    }
}

/// Lets suggestions find a person's answer, unless the run keeps no evidence of what was asked.
pub(crate) fn note_answer(
    tx: &mut RunTx<'_>,
    (tenant, run): (&Name, &FrozenRun),
    (call_id, approval_id): (CallId, Option<ApprovalId>),
    is_approved: bool,
    (seq, at_ms): (u64, u64),
) {
    if run.evidence {
        let (tenant, workspace) = (tenant.clone(), workspace_digest(run.workspace.as_deref()));
        tx.put_answer(AnswerRecord {
            seq,
            tenant,
            workspace,
            at_ms,
            call_id,
            approval_id,
            is_approved,
        });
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
    Err(Error::Conflict(problem.into()))
}

fn additions_place(run: &RunId, call: &CallId) -> Vec<u8> {
    [evidence::place(run, call).as_slice(), b"/additions"].concat()
}
