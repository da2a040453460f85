//! A run's threads as last read here, and which turn a call belongs to.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lockgate_api::{Error, Result};
use lockgate_gate::{Name, Threads, TurnRef};

use super::live::{LiveRun, Runs};

/// Where a request says that its call was made.
#[derive(Clone, Debug, Default)]
pub struct RequestedTurn {
    pub thread: Option<Name>,
    pub turn: Option<u64>,
}

/// The threads as last read here. Each commit checks their version against the run's row.
#[derive(Default)]
pub struct ThreadCache(Mutex<Cached>);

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

impl RequestedTurn {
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

impl From<TurnRef> for RequestedTurn {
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

impl Runs {
    pub(crate) async fn threads_of(&self, run: &LiveRun) -> Result<KnownThreads> {
        {
            let cached = run.threads.lock();
            if cached.known.version >= cached.newest_version {
                return Ok(cached.known.clone());
            }
        }
        let (version, threads) = Box::pin(self.store.threads(&run.frozen.id)).await?;
        let known = KnownThreads { version, threads: Arc::new(threads) };
        let mut cached = run.threads.lock();
        if cached.known.version < version {
            cached.known = known.clone();
        }
        Ok(known)
    }

    /// The threads, and the turn among them that `requested_turn` means.
    pub(crate) async fn resolve_turn(
        &self,
        run: &LiveRun,
        requested_turn: &RequestedTurn,
    ) -> Result<(KnownThreads, TurnRef)> {
        let mut known = self.threads_of(run).await?;
        if requested_turn.among(&known.threads).is_none() {
            // Another server may have started it.
            Box::pin(self.refresh(run)).await?;
            known = self.threads_of(run).await?;
        }
        let at = requested_turn.among(&known.threads);
        Ok((known, at.ok_or_else(|| Error::invalid("turn", "this thread has no such turn"))?))
    }
}
