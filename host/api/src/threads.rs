//! Intent, turns, messages between threads, and interrupts.

use lockgate_gate::{CallId, IntentType, Name, ThreadMessageType, Threads, Turn};
use lockgate_ledger::Salt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One line of work within a run. Threads share the run's budget and policies.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ThreadView {
    /// The thread's name. The first thread is `main`.
    pub name: Name,
    /// The thread that delegated to this one.
    pub parent: Option<Name>,
    /// The thread's latest turn, if it has had one.
    pub turn: Option<Turn>,
    /// Whether the thread's calls are being decided.
    pub status: ThreadStatus,
}

impl ThreadView {
    /// A view of each of a run's threads, in order of name.
    #[doc(hidden)]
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

/// Whether a thread's calls are being decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ThreadStatus {
    /// The thread's calls are decided as usual.
    Active,
    /// The thread's calls wait until the budget has room for a judgment.
    Paused,
    /// The thread's calls are denied until its next turn.
    Interrupted,
}

/// What the run's user asked for, which the judge holds calls against.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewIntent {
    /// Names the message within its run. Sending it again is a retry.
    pub id: CallId,
    /// What kind of words these are, which sets the calls that they count for.
    pub r#type: IntentType,
    /// The client's own words, up to 1 MiB. Never a summary, or anything that a model wrote.
    pub text: String,
    /// The thread that the words are for: `main` by default. An instruction goes to the thread of its call.
    pub thread: Option<Name>,
    /// For an instruction: the call whose approval or result it accompanies.
    pub tool_call_id: Option<CallId>,
}

impl NewIntent {
    /// Words for the thread `main`.
    pub fn new(id: CallId, r#type: IntentType, text: &str) -> Self {
        Self { id, r#type, text: text.into(), thread: None, tool_call_id: None }
    }
}

/// Something that the run's user asked for, as it was recorded.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Intent {
    /// The `seq` of its `intent.posted` event.
    pub seq: u64,
    /// The id that it was posted with.
    pub id: String,
    /// What kind of words these are.
    pub r#type: IntentType,
    /// The thread that the words are for.
    pub thread: Name,
    /// Who posted it.
    pub by: Name,
    /// For an instruction: the call that it accompanies.
    pub tool_call_id: Option<CallId>,
    /// The words. Null, like `salt`, once they are erased.
    pub text: Option<String>,
    /// With the text, this gives the digest in `intent.posted`.
    #[schema(value_type = Option<String>)]
    pub salt: Option<Salt>,
}

/// One page of a run's intent.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IntentPage {
    /// The messages, oldest first.
    pub intent: Vec<Intent>,
    /// The `after` of the next page. Null on the last.
    pub next: Option<u64>,
}

/// A request to stop a thread's turn, and the turns of the threads that work for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Interrupt {
    /// The thread to stop: `main` by default, which stops every thread.
    pub thread: Option<Name>,
}

/// What an interrupt stopped.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Interrupted {
    /// The thread that was named, and all that work for it.
    pub threads: Vec<Name>,
}

impl Interrupted {
    #[doc(hidden)]
    pub fn new(threads: Vec<Name>) -> Self {
        Self { threads }
    }
}

/// A message that was recorded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Posted {
    /// The `seq` of the message's event. A turn names it as its `trigger`.
    pub seq: u64,
    /// The turn that it started. A message to a thread that is in a turn is queued, and starts none.
    pub turn: Option<Turn>,
}

impl Posted {
    #[doc(hidden)]
    pub fn new(seq: u64, turn: Option<Turn>) -> Self {
        Self { seq, turn }
    }
}

/// A request to start work on a queued message, or to try one again.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewTurn {
    /// The `seq` of the message that it answers, in that message's thread.
    pub trigger: u64,
    /// Which try at the message this is: 1 by default. The same trigger and attempt again is a retry.
    pub attempt: Option<u32>,
}

impl NewTurn {
    /// The first attempt at the message whose `seq` is `trigger`.
    pub fn new(trigger: u64) -> Self {
        Self { trigger, attempt: None }
    }
}

/// The agent's words from one thread to another.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ThreadMessage {
    /// Names the message within its run. Sending it again is a retry.
    pub id: CallId,
    /// Whether the message delegates work, or reports back on it.
    pub r#type: ThreadMessageType,
    /// The id of the turn that sends it. Without one, the judge allows no call that it leads to.
    pub origin: Option<u64>,
    /// The thread that receives it. A delegation can name a new thread.
    pub thread: Name,
    /// The agent's words. The judge takes them as data.
    pub text: String,
}

impl ThreadMessage {
    /// A message from the turn `origin` to `thread`.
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
