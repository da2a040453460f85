//! Intent, turns, messages between threads, and interrupts.

use lockgate_gate::{CallId, IntentType, Name, ThreadMessageType, Threads, Turn};
use lockgate_ledger::Salt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ThreadView {
    pub name: Name,
    pub parent: Option<Name>,
    pub turn: Option<Turn>,
    pub status: ThreadStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ThreadStatus {
    Active,
    /// Until the budget has room for a judgment.
    Paused,
    /// Until its next turn.
    Interrupted,
}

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
pub struct IntentPage {
    pub intent: Vec<Intent>,
    /// The `after` of the next page. Null on the last.
    pub next: Option<u64>,
}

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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Posted {
    /// Of its event. A turn names it as its `trigger`.
    pub seq: u64,
    /// The turn that it started. A message to a thread that is in a turn is queued, and starts none.
    pub turn: Option<Turn>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewTurn {
    /// The `seq` of the message that it answers, in that message's thread.
    pub trigger: u64,
    /// 1 by default. The same trigger and attempt again is a retry.
    pub attempt: Option<u32>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ThreadMessage {
    /// Names the message within its run. Sending it again is a retry.
    pub id: CallId,
    pub r#type: ThreadMessageType,
    /// The id of the turn that sends it. Without one, the judge clears nothing that it leads to.
    pub origin: Option<u64>,
    /// Where it goes. A delegation can name a new thread.
    pub thread: Name,
    /// The agent's words. The judge takes them as data.
    pub text: String,
}

impl ThreadView {
    pub fn all(threads: &Threads) -> Vec<Self> {
        let views = threads.by_name.iter().map(|(name, thread)| Self {
            name: name.clone(),
            parent: thread.parent.clone(),
            turn: thread.turn.clone(),
            status: match (thread.is_interrupted(), &thread.pause) {
                (true, _) => ThreadStatus::Interrupted,
                (false, Some(_)) => ThreadStatus::Paused,
                (false, None) => ThreadStatus::Active,
            },
        });
        views.collect()
    }
}

impl NewIntent {
    pub fn new(id: CallId, r#type: IntentType, text: &str) -> Self {
        Self { id, r#type, text: text.into(), thread: None, tool_call_id: None }
    }
}

impl NewTurn {
    pub fn new(trigger: u64) -> Self {
        Self { trigger, attempt: None }
    }
}

impl ThreadMessage {
    pub fn new(
        id: CallId,
        r#type: ThreadMessageType,
        origin: u64,
        thread: Name,
        text: &str,
    ) -> Self {
        Self { id, r#type, origin: Some(origin), thread, text: text.into() }
    }
}

impl Interrupted {
    #[doc(hidden)]
    pub fn new(threads: Vec<Name>) -> Self {
        Self { threads }
    }
}

impl Posted {
    #[doc(hidden)]
    pub fn new(seq: u64, turn: Option<Turn>) -> Self {
        Self { seq, turn }
    }
}
