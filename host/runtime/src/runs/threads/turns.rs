//! What a harness reports: that a turn starts, and that one thread writes to another.

use lockgate_api::{Error, NewTurn, Posted, Result, ThreadMessage};
use lockgate_gate::{Ancestry, Cause, RunId, ThreadMessageType, Threads, Turn, TurnRef};
use lockgate_ledger::Redacted;
use lockgate_store::Need;

use super::{
    Messages,
    message::{Body, Message, require_room, start_turn, turn_id},
};
use crate::identity::{Action, Caller};

const THREADS_MAX: usize = 256;

impl Messages {
    /// Starts work on a queued message, or another attempt at one.
    pub async fn start_turn(&self, caller: &Caller, run: &RunId, new: NewTurn) -> Result<Turn> {
        let (live, may_restart) = match self.runs.run_for(caller, Action::PostIntent, run).await {
            Ok(live) => (live, true),
            Err(_) => (self.runs.run_for(caller, Action::Call, run).await?, false),
        };
        let (trigger, attempt) = (new.trigger, new.attempt.unwrap_or(1));
        let found = self.message_at(run, trigger).await?;
        let (cause, thread) = found
            .and_then(|(_, message)| Some((message.cause()?, message.thread)))
            .ok_or_else(|| Error::invalid("trigger", "expected the `seq` of a message"))?;
        if attempt == 0 {
            return Err(Error::invalid("attempt", "attempts count from 1"));
        }
        let id = turn_id(trigger, attempt);
        let needs = vec![Need::Threads, Need::Message(id.clone())];
        let started = self.runs.change(&live, needs, move |tx, now_ms| {
            if let Some(earlier) = tx.message(&id) {
                return Message::read(earlier)?
                    .turn
                    .ok_or_else(|| Error::damaged("a turn is missing"));
            }
            require_room(tx)?;
            let known = tx.threads().governing(&thread).cloned().unwrap_or_default();
            let is_clients = matches!(cause, Cause::Client);
            if is_clients && trigger < known.taken_up {
                return Err(Error::Conflict("a later message has been taken up".into()));
            }
            let is_unanswered = is_clients && trigger > known.taken_up;
            if trigger < known.interrupted_at && !is_unanswered && !may_restart {
                return Err(Error::Conflict(
                    "the work on this message was interrupted: only a requester can start it again"
                        .into(),
                ));
            }
            Ok(start_turn(tx, &thread, (trigger, attempt), cause, now_ms))
        });
        started.await?
    }

    /// Delegates to a child thread, or reports back to its parent.
    pub async fn send_message(
        &self,
        caller: &Caller,
        run: &RunId,
        message: ThreadMessage,
    ) -> Result<Posted> {
        let live = self.runs.run_for(caller, Action::Call, run).await?;
        let ThreadMessage { id, r#type, origin, thread, text, .. } = message;
        let (draft, salt) = self.draft(run, &id, (r#type, origin, &thread), &text)?;
        let (sender, ancestry) = match origin {
            None => (None, Ancestry::Missing),
            Some(origin) => match self.turn(run, origin).await? {
                Some((turn, ancestry)) => {
                    (Some(TurnRef { thread: turn.thread, turn: turn.id }), ancestry)
                }
                None => (None, Ancestry::Invalid),
            },
        };
        let origin = sender.as_ref().map_or(0, |sender| sender.turn);
        let event = Redacted::thread_messaged(&id, r#type, origin, &thread, (&text, salt));
        let posted = self.runs.change(&live, draft.needs(), move |tx, now_ms| {
            if let Some(posted) = draft.earlier(tx)? {
                return Ok(posted);
            }
            let (threads, is_report) = (tx.threads(), r#type == ThreadMessageType::Report);
            // With no origin of its own, it must not get past the fence of where it goes.
            let sender = sender.unwrap_or_else(|| threads.current(&thread));
            if threads.is_interrupted(&sender) {
                return Err(Error::Conflict("the turn that sends this was interrupted".into()));
            }
            // An interrupt follows each thread's one parent, and would miss work for another.
            let parent = threads.by_name.get(&thread).and_then(|known| known.parent.as_ref());
            let is_sound = ancestry.clone().delegated_to(&thread, 0).horizons().is_ok();
            if let Some(parent) =
                parent.filter(|parent| !is_report && is_sound && **parent != sender.thread)
            {
                return Err(Error::Conflict(
                    format!("the thread `{thread}` works for `{parent}`: name a new one").into(),
                ));
            }
            if !threads.has(&thread) {
                if is_report {
                    return Err(Error::invalid("thread", format!("the run has no `{thread}`")));
                }
                if threads.by_name.len() >= THREADS_MAX {
                    return Err(Error::Conflict(
                        format!("the run is at its limit of {THREADS_MAX} threads").into(),
                    ));
                }
                let parent = Some(sender.thread).filter(|sender| *sender != thread);
                tx.threads_mut().entry(&thread).parent = Some(parent.unwrap_or_else(Threads::main));
            }
            let seq = tx.append(now_ms, event);
            let ancestry = if is_report {
                ancestry.reported_to(&thread)
            } else {
                ancestry.delegated_to(&thread, seq)
            };
            Ok(draft.write(tx, seq, thread, Body::FromThread { r#type, ancestry }, now_ms))
        });
        posted.await?
    }
}
