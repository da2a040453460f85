//! A run's threads: the turn that each is in, and whether it is interrupted or paused.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Ancestry, CallId, Name, Usage};

static MAIN: LazyLock<Name> = LazyLock::new(|| Name::constant("main"));

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Threads {
    pub by_name: BTreeMap<Name, Thread>,
    /// The `seq` of the latest message, and how many messages and turns there are.
    pub last_seq: u64,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub parent: Option<Name>,
    pub turn: Option<Turn>,
    /// Of that turn.
    pub ancestry: Ancestry,
    /// The latest of the client's messages that a turn has answered.
    pub taken_up: u64,
    /// The fence: each turn that started before this `seq` is interrupted.
    pub interrupted_at: u64,
    pub pause: Option<Pause>,
}

/// One try at answering one message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Turn {
    /// The `seq` of its `turn.started`.
    pub id: u64,
    /// The thread whose message it answers.
    pub thread: Name,
    /// The `seq` of the message that it answers.
    pub trigger: u64,
    /// Tells this try from other tries at the same message.
    pub attempt: u32,
}

/// Where a call was made. Before a thread's first turn, `turn` is 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TurnRef {
    pub thread: Name,
    pub turn: u64,
}

/// A judgment that the budget had no room for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub call: CallId,
    pub wanted: Usage,
}

/// What kind of input a user sends to a run's agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IntentType {
    /// The agent's system instruction.
    System,
    /// An ordinary message, which is queued for a turn.
    Message,
    /// A description of the wanted outcome. It is queued like a message.
    Outcome,
    /// It accompanies the approval or the result of a call.
    Instruction,
}

/// Why one thread sends a message to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ThreadMessageType {
    /// It hands work to another thread.
    Delegation,
    /// It reports back on work that it was handed.
    Report,
}

/// What a turn answers.
#[derive(Clone, Debug)]
pub enum Cause {
    Client,
    Delegation(Ancestry),
    Report(Ancestry),
}

impl IntentType {
    /// Whether it counts only once a turn has taken it up.
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Message | Self::Outcome)
    }
}

impl Default for TurnRef {
    fn default() -> Self {
        Self { thread: Threads::main(), turn: 0 }
    }
}

impl TurnRef {
    pub fn is_default(&self) -> bool {
        self.turn == 0 && self.thread == *MAIN
    }
}

impl Thread {
    pub fn turn_id(&self) -> u64 {
        self.turn.as_ref().map_or(0, |turn| turn.id)
    }

    pub fn is_interrupted(&self) -> bool {
        self.turn_id() < self.interrupted_at
    }
}

impl Threads {
    pub fn main() -> Name {
        MAIN.clone()
    }

    /// Adds the thread if it is new. It inherits the main thread's latest interruption.
    pub fn entry(&mut self, name: &Name) -> &mut Thread {
        let interrupted_at = self.by_name.get(&*MAIN).map_or(0, |main| main.interrupted_at);
        self.by_name
            .entry(name.clone())
            .or_insert_with(|| Thread { interrupted_at, ..Thread::default() })
    }

    pub fn has(&self, name: &Name) -> bool {
        *name == *MAIN || self.by_name.contains_key(name)
    }

    /// A thread that nobody delegated to follows the main one, so that using a new name evades nothing.
    pub fn governing(&self, name: &Name) -> Option<&Thread> {
        self.by_name.get(name).or_else(|| self.by_name.get(&*MAIN))
    }

    pub fn current(&self, name: &Name) -> TurnRef {
        TurnRef { thread: name.clone(), turn: self.governing(name).map_or(0, Thread::turn_id) }
    }

    pub fn is_interrupted(&self, at: &TurnRef) -> bool {
        self.governing(&at.thread).is_some_and(|thread| at.turn < thread.interrupted_at)
    }

    pub fn has_live_turn(&self, name: &Name) -> bool {
        self.by_name
            .get(name)
            .is_some_and(|thread| thread.turn.is_some() && !thread.is_interrupted())
    }

    pub(crate) fn taken_up(&self, name: &Name) -> u64 {
        self.by_name.get(name).map_or(0, |thread| thread.taken_up)
    }

    /// Makes it its thread's current turn, and returns its ancestry.
    pub fn start(&mut self, turn: Turn, cause: Cause) -> Ancestry {
        let taken_up = self.taken_up(&turn.thread);
        let (ancestry, taken_up) = match cause {
            Cause::Client if turn.thread == *MAIN => (Ancestry::of_main_thread(), turn.trigger),
            Cause::Client => (self.entry(&turn.thread).ancestry.clone(), turn.trigger),
            Cause::Delegation(ancestry) => (ancestry, taken_up),
            Cause::Report(ancestry) => (ancestry.caught_up(self, turn.id), taken_up),
        };
        let thread = self.entry(&turn.thread);
        (thread.ancestry, thread.taken_up) = (ancestry.having_taken_up(taken_up), taken_up);
        thread.turn = Some(turn);
        thread.ancestry.clone()
    }

    /// Interrupts the thread and those that it delegated to. For the main thread, that is every thread.
    pub fn interrupt(&mut self, name: &Name, seq: u64) -> Vec<Name> {
        self.entry(name);
        let works_for_it = |own: &Name| {
            let line =
                std::iter::successors(Some(own), |each| self.by_name.get(*each)?.parent.as_ref());
            *name == *MAIN || line.take(self.by_name.len()).any(|each| each == name)
        };
        let fenced: Vec<_> = self.by_name.keys().filter(|own| works_for_it(own)).cloned().collect();
        for name in &fenced {
            let thread = self.entry(name);
            (thread.interrupted_at, thread.pause) = (seq, None);
        }
        fenced
    }
}
