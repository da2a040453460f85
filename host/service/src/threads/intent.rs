//! Intent: what the run's client asked for, in its own words. No token that an agent holds can post it.

use lockgate_gate::{AMOUNT_MAX, CallId, IntentType, Name, RunId, Threads};
use lockgate_ledger::{Redacted, Salt};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Body, Message, Posted};
use crate::{Caller, Error, Lockgate, Result, access::Action};

const INTENT_IN_A_PAGE: u64 = 32;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewIntent {
    /// Names the message within its run. Sending it again is a retry.
    pub id: CallId,
    pub r#type: IntentType,
    /// The client's own words, up to 1 MiB. Never a summary, or anything that a model wrote.
    pub text: String,
    /// `main` by default. An instruction's is that of its call.
    pub thread: Option<Name>,
    /// For an instruction: the call whose approval or result it accompanies.
    pub tool_call_id: Option<CallId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Intent {
    pub seq: u64,
    pub id: String,
    pub r#type: IntentType,
    pub thread: Name,
    pub by: Name,
    pub tool_call_id: Option<CallId>,
    /// Null, like `salt`, once it is erased.
    pub text: Option<String>,
    /// With the text, this gives the digest in `intent.posted`.
    #[schema(value_type = Option<String>)]
    pub salt: Option<Salt>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct IntentPage {
    pub intent: Vec<Intent>,
    /// The `after` of the next page. Null on the last.
    pub next: Option<u64>,
}

impl NewIntent {
    pub fn new(id: CallId, r#type: IntentType, text: &str) -> Self {
        Self { id, r#type, text: text.into(), thread: None, tool_call_id: None }
    }
}

impl Lockgate {
    pub async fn post_intent(
        &self,
        caller: &Caller,
        run: &RunId,
        new: NewIntent,
    ) -> Result<Posted> {
        let by = caller.may(Action::PostIntent)?.clone();
        let live = self.run_for(caller, Action::PostIntent, run).await?;
        let NewIntent { id, r#type, text, thread, tool_call_id } = new;
        let (thread, accompanies) = match (r#type, tool_call_id) {
            (IntentType::Instruction, Some(call)) => {
                let known = self.0.store.call(run, &call).await?;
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
        let posted = self.change_run(&live, draft.needs(), move |tx, now_ms| {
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
            Ok(draft.write(tx, seq, thread, Body::Intent { r#type, by, accompanies }, now_ms))
        });
        posted.await?
    }

    /// In order of `seq`.
    pub async fn intent(&self, caller: &Caller, run: &RunId, after: u64) -> Result<IntentPage> {
        self.run_for(caller, Action::Audit, run).await?;
        let mut records =
            self.0.store.intent(run, after.min(AMOUNT_MAX), INTENT_IN_A_PAGE + 1).await?;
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
