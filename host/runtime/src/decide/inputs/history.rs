//! The run's history. A verdict that asked about it commits only if no entry has been added since.

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_api::Result;
use lockgate_gate::{Evaluation, Observed};
use lockgate_store::{Need, RunTx};
use tokio::sync::{RwLockReadGuard, RwLockWriteGuard};

use super::{Assumed, Assumption, Input};
use crate::{
    decide::case::Case,
    runs::{Histories, HistoryView, LiveRun},
};

pub struct HistoryInput<'a> {
    histories: &'a Histories,
    run: &'a LiveRun,
    view: Arc<HistoryView>,
    /// Every call adds an entry, so one that asks about history would never commit in a busy run
    /// unless the others waited for it. Those that do not ask need not wait for each other.
    shared: Option<RwLockReadGuard<'a, ()>>,
    exclusive: Option<RwLockWriteGuard<'a, ()>>,
}

struct UnchangedLength(u64);

impl<'a> HistoryInput<'a> {
    pub fn new(histories: &'a Histories, run: &'a LiveRun, view: &Arc<HistoryView>) -> Self {
        Self { histories, run, view: Arc::clone(view), shared: None, exclusive: None }
    }
}

#[async_trait]
impl Input for HistoryInput<'_> {
    async fn observe(&mut self, _: &mut Observed) -> Result<()> {
        if self.run.state().ended {
            return Ok(());
        }
        self.histories.update(self.run, &self.view).await
    }

    async fn assume(&mut self, _: &Case, evaluation: &Evaluation) -> Result<Assumed> {
        let asked = evaluation.reads_history();
        // The lock is taken only once, before any counter's, so that no two calls deadlock.
        match (&self.shared, &self.exclusive) {
            (None, None) if asked => self.exclusive = Some(self.run.history_lock.write().await),
            (None, None) => self.shared = Some(self.run.history_lock.read().await),
            _ => {}
        }
        Ok(match self.view.length() {
            _ if !asked => Assumed::Nothing,
            length if length != self.run.history_length() => Assumed::Outdated,
            length => Assumed::Rows(Box::new(UnchangedLength(length))),
        })
    }
}

/// The length is in the run's own row, which every commit reads and caches.
impl Assumption for UnchangedLength {
    fn add_needs(&self, _: &mut Vec<Need>) {}

    fn holds(&self, tx: &RunTx<'_>) -> bool {
        tx.history_length() == self.0
    }

    fn reread(&mut self, _: &RunTx<'_>) {}

    fn update_cache(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
