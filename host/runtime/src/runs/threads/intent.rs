//! Intent: what the run's client asked for, in its own words. No token that an agent holds can post it.

use lockgate_api::{Error, Intent, IntentPage, NewIntent, Posted, Result};
use lockgate_gate::{AMOUNT_MAX, IntentType, RunId, Threads};
use lockgate_history::Entry;
use lockgate_ledger::Redacted;

use super::{
    Messages,
    message::{Body, Message},
};
use crate::identity::{Action, Caller};

const INTENT_IN_A_PAGE: u64 = 32;

impl Messages {
    pub async fn post_intent(
        &self,
        caller: &Caller,
        run: &RunId,
        new: NewIntent,
    ) -> Result<Posted> {
        let by = caller.may(Action::PostIntent)?.clone();
        let live = self.runs.run_for(caller, Action::PostIntent, run).await?;
        let NewIntent { id, r#type, text, thread, tool_call_id, .. } = new;
        let (thread, accompanies) = match (r#type, tool_call_id) {
            (IntentType::Instruction, Some(call)) => {
                let known = self.store.call(run, &call).await?;
                let at = known
                    .ok_or_else(|| Error::invalid("tool_call_id", "the run has no such call"))?
                    .decision
                    .turn;
                if thread.is_some_and(|thread| thread != at.thread) {
                    return Err(Error::invalid(
                        "thread",
                        format!("that call was made in `{}`", at.thread),
                    ));
                }
                (at.thread, Some((call, at.turn)))
            }
            (IntentType::Instruction, None) => {
                return Err(Error::invalid("tool_call_id", "an instruction needs one"));
            }
            (_, Some(_)) => {
                return Err(Error::invalid("tool_call_id", "only an instruction has one"));
            }
            (_, None) => (thread.unwrap_or_else(Threads::main), None),
        };
        let call = accompanies.as_ref().map(|(call, _)| call);
        let (draft, salt) = self.draft(run, &id, (r#type, &thread, call), &text)?;
        let event = Redacted::intent_posted(&id, r#type, &by, &thread, call, (&text, salt));
        let keeps_history = !live.state().ended && self.runs.keeps_history(&live).await?;
        let entry = keeps_history.then(|| self.histories.seal(&live, &Entry::Intent { text }));
        let entry = entry.transpose()?;
        let posted = self.runs.change(&live, draft.needs(), move |tx, now_ms| {
            if let Some(posted) = draft.earlier(tx)? {
                return Ok(posted);
            }
            if r#type.is_queued() && !tx.threads().has(&thread) {
                return Err(Error::invalid(
                    "thread",
                    format!("nothing has been delegated to `{thread}`"),
                ));
            }
            let seq = tx.append(now_ms, event);
            entry.into_iter().for_each(|entry| entry.write(tx, seq, now_ms));
            Ok(draft.write(tx, seq, thread, Body::Intent { r#type, by, accompanies }, now_ms))
        });
        posted.await?
    }

    /// A page of the run's intent, in order of `seq`.
    pub async fn intent(&self, caller: &Caller, run: &RunId, after: u64) -> Result<IntentPage> {
        self.runs.run_for(caller, Action::Audit, run).await?;
        let mut records =
            self.store.intent(run, after.min(AMOUNT_MAX), INTENT_IN_A_PAGE + 1).await?;
        let has_more = records.len() as u64 > INTENT_IN_A_PAGE;
        records.truncate(INTENT_IN_A_PAGE as usize);
        let mut intent = Vec::new();
        for record in records {
            if let Message { thread, body: Body::Intent { r#type, by, accompanies }, .. } =
                Message::read(&record)?
            {
                let (text, salt) = self.text_of(run, &record).await?.unzip();
                let tool_call_id = accompanies.map(|(call, _)| call);
                intent.push(Intent {
                    seq: record.seq,
                    id: record.id,
                    r#type,
                    thread,
                    by,
                    tool_call_id,
                    text,
                    salt,
                });
            }
        }
        Ok(IntentPage { next: intent.last().filter(|_| has_more).map(|last| last.seq), intent })
    }
}
