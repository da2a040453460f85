//! What this process knows of the [journal](super::journal)'s unindexed rows. It lets a commit go on
//! appending, and a reader of some other run go ahead. Losing it costs one early indexing.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use lockgate_gate::{CallId, RunId};

use super::journal::Position;
use crate::RunProgress;

#[derive(Clone, Default)]
pub struct Tail(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    /// The rest holds only while the database is at this position.
    position: Option<Position>,
    /// Each run's number and latest progress.
    runs: HashMap<RunId, (u64, RunProgress)>,
    /// By their runs' numbers.
    calls: HashSet<(u64, CallId)>,
}

/// What one commit appends.
#[derive(Default)]
pub struct Appended {
    pub runs: Vec<(RunId, (u64, RunProgress))>,
    pub calls: Vec<(u64, CallId)>,
}

impl Tail {
    /// The run's number and progress, if they are newer than its row in `run_state`.
    pub fn run(&self, id: &RunId) -> Option<(u64, RunProgress)> {
        self.known().runs.get(id).copied()
    }

    pub fn has_any_call(&self, mut calls: impl Iterator<Item = (u64, CallId)>) -> bool {
        let known = self.known();
        calls.any(|call| known.calls.contains(&call))
    }

    pub(super) fn is_at(&self, position: Position) -> bool {
        self.known().position == Some(position)
    }

    /// Whether all of the run's rows are known to be indexed, for a reader who sees `position`.
    pub(super) fn lacks(&self, run: &RunId, position: Position) -> bool {
        let known = self.known();
        let covers = |own: Position| {
            own.indexed == position.indexed
                && own.appended.iter().zip(position.appended).all(|(own, seen)| *own >= seen)
        };
        known.position.is_some_and(covers) && !known.runs.contains_key(run)
    }

    /// Adds a commit's rows. This comes before the commit, so that no reader sees rows that are not here.
    pub(super) fn extend(&self, appended: Appended, position: Position) {
        let mut known = self.known();
        if known.position.is_none_or(|earlier| earlier.indexed != position.indexed) {
            known.clear();
        }
        known.position = Some(position);
        if !position.is_indexed() {
            known.runs.extend(appended.runs);
            known.calls.extend(appended.calls);
        }
    }

    pub(super) fn forget(&self) {
        self.known().clear();
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn clear(&mut self) {
        self.position = None;
        self.runs.clear();
        self.calls.clear();
    }
}
