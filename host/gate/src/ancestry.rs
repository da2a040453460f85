//! Which of the client's words a turn may rely on: those of its own thread, and of each thread
//! that led to it, as far as they had got at the time.

use serde::{Deserialize, Serialize};

use crate::{Name, Threads};

/// Delegations from the main thread to the furthest child.
const DEPTH_MAX: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ancestry {
    /// From the main thread to the turn's own.
    Sound(Vec<Horizon>),
    #[default]
    Missing,
    Invalid,
    Cyclic,
    Overlong,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    pub thread: Name,
    /// The `seq` of the last message that it had taken up.
    pub messages: u64,
    /// Instructions are not queued, so they count up to this `seq`.
    pub instructions: u64,
}

impl Ancestry {
    pub fn of_main_thread() -> Self {
        Self::Sound(vec![Horizon { thread: Threads::main(), messages: 0, instructions: 0 }])
    }

    /// With the own thread's instructions up to `seq`.
    pub fn as_of(self, seq: u64) -> Self {
        self.with_own(|own| own.instructions = seq)
    }

    pub(crate) fn having_taken_up(self, message: u64) -> Self {
        self.with_own(|own| own.messages = message)
    }

    /// A snapshot for the child: nothing that its ancestors hear later reaches it.
    pub fn delegated_to(self, child: &Name, seq: u64) -> Self {
        match self.as_of(seq) {
            Self::Sound(line) if line.iter().any(|each| each.thread == *child) => Self::Cyclic,
            Self::Sound(line) if line.len() > DEPTH_MAX => Self::Overlong,
            Self::Sound(mut line) => {
                line.push(Horizon { thread: child.clone(), messages: 0, instructions: 0 });
                Self::Sound(line)
            }
            broken => broken,
        }
    }

    /// The ancestry of the turn that caused this one's work.
    pub fn reported_to(self, parent: &Name) -> Self {
        let Self::Sound(mut line) = self else { return self };
        line.pop();
        if line.last().is_some_and(|last| last.thread == *parent) {
            Self::Sound(line)
        } else {
            Self::Invalid
        }
    }

    /// With all that each of its threads has taken up by now.
    pub(crate) fn caught_up(mut self, threads: &Threads, seq: u64) -> Self {
        if let Self::Sound(line) = &mut self {
            for horizon in line {
                horizon.messages = horizon.messages.max(threads.taken_up(&horizon.thread));
                horizon.instructions = seq;
            }
        }
        self
    }

    /// The horizons, or the code for why there are none.
    pub fn horizons(&self) -> Result<&[Horizon], &'static str> {
        match self {
            Self::Sound(line) => Ok(line),
            Self::Missing => Err("ancestry_missing"),
            Self::Invalid => Err("ancestry_invalid"),
            Self::Cyclic => Err("ancestry_cyclic"),
            Self::Overlong => Err("ancestry_overlong"),
        }
    }

    fn with_own(mut self, change: impl FnOnce(&mut Horizon)) -> Self {
        if let Self::Sound(line) = &mut self
            && let Some(own) = line.last_mut()
        {
            change(own);
        }
        self
    }
}
