//! How a run's messages and turns are stored. A text is sealed, apart from what describes it.

use lockgate_api::{ConflictKind, Error, Posted, Result};
use lockgate_gate::{
    Ancestry, CallId, Cause, Digest, IntentType, Name, RunId, ThreadMessageType, Turn,
};
use lockgate_ledger::{Redacted, Salt};
use lockgate_store::{MessageRecord, Need, NewMessage, RunTx};
use serde::{Deserialize, Serialize};

use super::Messages;

const TEXT_BYTES_MAX: usize = 1 << 20;
/// Of messages and turns together.
const MESSAGES_MAX: u64 = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub thread: Name,
    pub body: Body,
    pub turn: Option<Turn>,
    /// A keyed hash of the request, to tell its retry from another under the same id.
    pub content: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// An instruction has the call that it accompanies, and that call's turn.
    Intent {
        r#type: IntentType,
        by: Name,
        accompanies: Option<(CallId, u64)>,
    },
    FromThread {
        r#type: ThreadMessageType,
        ancestry: Ancestry,
    },
    Turn {
        ancestry: Ancestry,
    },
}

/// A message that is ready for its transaction.
pub(super) struct Draft {
    pub id: CallId,
    content: Digest,
    sealed_text: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Text {
    salt: Salt,
    text: String,
}

impl Message {
    pub fn read(record: &MessageRecord) -> Result<Self> {
        serde_json::from_str(&record.header).map_err(Error::damaged)
    }

    /// `None` unless a turn can answer it.
    pub(super) fn cause(&self) -> Option<Cause> {
        match self.body.clone() {
            Body::Intent { r#type, .. } => r#type.is_queued().then_some(Cause::Client),
            Body::FromThread { r#type: ThreadMessageType::Report, ancestry } => {
                Some(Cause::Report(ancestry))
            }
            Body::FromThread { ancestry, .. } => Some(Cause::Delegation(ancestry)),
            Body::Turn { .. } => None,
        }
    }

    fn put(
        &self,
        tx: &mut RunTx<'_>,
        seq: u64,
        id: String,
        sealed_text: Option<Vec<u8>>,
        now_ms: u64,
    ) {
        let header = tx.json(self);
        let record = MessageRecord { seq, id, created_at_ms: now_ms, header };
        let is_intent = matches!(self.body, Body::Intent { .. });
        tx.put_message(NewMessage { record, is_intent, sealed_text });
        let threads = tx.threads_mut();
        (threads.last_seq, threads.count) = (threads.last_seq.max(seq), threads.count + 1);
    }
}

impl Draft {
    pub fn needs(&self) -> Vec<Need> {
        vec![Need::Threads, Need::Message(self.id.to_string())]
    }

    /// The first answer, if this is a retry. Fails unless it is one, or can be written.
    pub fn earlier(&self, tx: &mut RunTx<'_>) -> Result<Option<Posted>> {
        let Some(record) = tx.message(self.id.as_str()) else {
            return require_room(tx).map(|()| None);
        };
        let Message { turn, content, .. } = Message::read(record)?;
        if content != Some(self.content) {
            return Err(Error::conflict(
                ConflictKind::IdInUse,
                format!("the id `{}` already names another message", self.id),
            ));
        }
        Ok(Some(Posted::new(record.seq, turn)))
    }

    /// Stores it under its event's `seq`. It starts a turn if it can, and its thread is in none.
    pub fn write(
        self,
        tx: &mut RunTx<'_>,
        seq: u64,
        thread: Name,
        body: Body,
        now_ms: u64,
    ) -> Posted {
        let mut message = Message { thread, body, turn: None, content: Some(self.content) };
        let cause = message.cause().filter(|_| !tx.threads().has_live_turn(&message.thread));
        message.turn = cause.map(|cause| start_turn(tx, &message.thread, (seq, 1), cause, now_ms));
        message.put(tx, seq, self.id.to_string(), Some(self.sealed_text), now_ms);
        Posted::new(seq, message.turn)
    }
}

pub(super) fn require_room(tx: &mut RunTx<'_>) -> Result<()> {
    if tx.state().ended {
        return Err(Error::RunEnded);
    }
    if tx.threads().count >= MESSAGES_MAX {
        return Err(Error::Conflict(
            format!("the run is at its limit of {MESSAGES_MAX} messages and turns").into(),
        ));
    }
    Ok(())
}

/// No client's id has a slash.
pub(super) fn turn_id(trigger: u64, attempt: u32) -> String {
    format!("turn/{trigger}/{attempt}")
}

pub(super) fn start_turn(
    tx: &mut RunTx<'_>,
    thread: &Name,
    (trigger, attempt): (u64, u32),
    cause: Cause,
    now_ms: u64,
) -> Turn {
    let id = tx.append(now_ms, Redacted::turn_started(thread, trigger, attempt));
    let turn = Turn { id, thread: thread.clone(), trigger, attempt };
    let ancestry = tx.threads_mut().start(turn.clone(), cause);
    let message = Message {
        thread: thread.clone(),
        body: Body::Turn { ancestry },
        turn: Some(turn.clone()),
        content: None,
    };
    message.put(tx, id, turn_id(trigger, attempt), None, now_ms);
    turn
}

impl Messages {
    /// `described` is all that the request says besides its text. The salt is for its event.
    pub(super) fn draft(
        &self,
        run: &RunId,
        id: &CallId,
        described: impl Serialize,
        text: &str,
    ) -> Result<(Draft, Salt)> {
        if text.len() > TEXT_BYTES_MAX {
            return Err(Error::too_large(
                "text",
                format!("past the limit of {TEXT_BYTES_MAX} bytes"),
            ));
        }
        let (context, salt) = (seal_context(run, id.as_str()), Salt::from_random(rand::random()));
        let described = serde_json::to_vec(&described).map_err(Error::damaged)?;
        let content = Digest::from_bytes(self.keys.hash(&[
            b"message",
            &context,
            &described,
            text.as_bytes(),
        ]));
        let plain =
            serde_json::to_vec(&Text { salt, text: text.into() }).map_err(Error::damaged)?;
        Ok((
            Draft { id: id.clone(), content, sealed_text: self.keys.seal(&context, &plain)? },
            salt,
        ))
    }

    /// With its salt. `None` once it is erased.
    pub async fn text_of(
        &self,
        run: &RunId,
        record: &MessageRecord,
    ) -> Result<Option<(String, Salt)>> {
        let Some(sealed) = self.store.sealed_text(run, record.seq).await? else {
            return Ok(None);
        };
        let plain = self.keys.unseal(&seal_context(run, &record.id), &sealed)?;
        let Text { salt, text } = serde_json::from_slice(&plain)
            .map_err(|_| Error::damaged("a message cannot be read"))?;
        Ok(Some((text, salt)))
    }

    /// The turn with this id, and its ancestry.
    pub async fn turn(&self, run: &RunId, id: u64) -> Result<Option<(Turn, Ancestry)>> {
        Ok(match self.message_at(run, id).await? {
            Some((_, Message { body: Body::Turn { ancestry }, turn: Some(turn), .. })) => {
                Some((turn, ancestry))
            }
            _ => None,
        })
    }

    pub async fn message_at(
        &self,
        run: &RunId,
        seq: u64,
    ) -> Result<Option<(MessageRecord, Message)>> {
        let record = self.store.message(run, seq.min(lockgate_gate::AMOUNT_MAX)).await?;
        record.map(|record| Message::read(&record).map(|message| (record, message))).transpose()
    }
}

fn seal_context(run: &RunId, id: &str) -> Vec<u8> {
    format!("{run}/message/{id}").into_bytes()
}
