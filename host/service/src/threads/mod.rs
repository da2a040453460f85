//! A run's threads: what its client asked for, the turns that answer that, and interrupts.

mod intent;
mod interrupt;
mod message;
pub(crate) mod pause;
mod turns;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use intent::{Intent, IntentPage, NewIntent};
pub use interrupt::{Interrupt, Interrupted};
use lockgate_gate::{Name, Threads, Turn, TurnRef};
pub use message::Posted;
pub(crate) use message::{Body, Message};
use serde::{Deserialize, Serialize};
pub use turns::{NewTurn, ThreadMessage};
use utoipa::ToSchema;

use crate::{Error, Lockgate, Result, runs::LiveRun};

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

/// Where a request says that its call was made.
#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    pub thread: Option<Name>,
    pub turn: Option<u64>,
}

/// The threads as last read here. Each commit checks their version against the run's row.
#[derive(Default)]
pub(crate) struct ThreadCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    known: KnownThreads,
    newest_version: u64,
}

#[derive(Clone, Default)]
pub(crate) struct KnownThreads {
    pub version: u64,
    pub threads: Arc<Threads>,
}

impl Placement {
    pub fn agrees_with(&self, owner: &TurnRef) -> bool {
        self.thread() == owner.thread && self.turn.is_none_or(|turn| turn == owner.turn)
    }

    /// `None` if it names a turn that has not started.
    pub fn among(&self, threads: &Threads) -> Option<TurnRef> {
        let current = threads.current(&self.thread());
        let turn = self.turn.unwrap_or(current.turn);
        (turn <= current.turn).then_some(TurnRef { turn, ..current })
    }

    fn thread(&self) -> Name {
        self.thread.clone().unwrap_or_else(Threads::main)
    }
}

impl From<TurnRef> for Placement {
    fn from(TurnRef { thread, turn }: TurnRef) -> Self {
        Self { thread: Some(thread), turn: Some(turn) }
    }
}

impl ThreadCache {
    pub fn saw_version(&self, version: u64) {
        if version > 0 {
            let mut cached = self.lock();
            cached.newest_version = cached.newest_version.max(version);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Cached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ThreadView {
    pub(crate) fn all(threads: &Threads) -> Vec<Self> {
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

impl Lockgate {
    pub(crate) async fn threads_of(&self, run: &LiveRun) -> Result<KnownThreads> {
        {
            let cached = run.threads.lock();
            if cached.known.version >= cached.newest_version {
                return Ok(cached.known.clone());
            }
        }
        let (version, threads) = Box::pin(self.0.store.threads(&run.frozen.id)).await?;
        let known = KnownThreads { version, threads: Arc::new(threads) };
        let mut cached = run.threads.lock();
        if cached.known.version < version {
            cached.known = known.clone();
        }
        Ok(known)
    }

    /// The threads, and the turn among them that `placement` means.
    pub(crate) async fn place(
        &self,
        run: &LiveRun,
        placement: &Placement,
    ) -> Result<(KnownThreads, TurnRef)> {
        let mut known = self.threads_of(run).await?;
        if placement.among(&known.threads).is_none() {
            // Another server may have started it.
            Box::pin(self.refresh(run)).await?;
            known = self.threads_of(run).await?;
        }
        let at = placement.among(&known.threads);
        Ok((known, at.ok_or_else(|| Error::invalid("turn", "this thread has no such turn"))?))
    }
}
