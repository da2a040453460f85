//! What a verdict reads besides its call, and what can change before the commit.
//!
//! The gate is shown each value as it was last seen here, so a decision waits for no read. The commit
//! then checks that value against its row. To add an input, write a file that implements [`Input`],
//! and add it to the list in [`InputSources::for_call`]. What it puts in `Observed` reaches the gate,
//! and is kept as evidence for replay.

mod connection;
mod counters;
mod history;
mod holdings;
mod indexes;
mod object_cache;
mod remembered;
mod tables;

use std::{future::poll_fn, sync::Arc};

use async_trait::async_trait;
use futures_util::FutureExt;
use lockgate_api::Result;
use lockgate_gate::{Evaluation, Observed};
use lockgate_store::{Need, RunTx, Store};

use self::{
    connection::ConnectionInput, counters::CountersInput, history::HistoryInput,
    holdings::HoldingsInput, indexes::IndexesInput, object_cache::ObjectCache,
    remembered::RememberedInput, tables::TablesInput,
};
use super::case::Case;
use crate::{
    runs::{Histories, LiveRun},
    secrets::Keys,
    tables::TableReader,
};

pub use connection::{connection_keys, connection_state, observe_connection};
pub(crate) use counters::Counters;

/// One source of values, for one call.
#[async_trait]
pub trait Input: Send {
    /// Shows the gate the value that was last seen here.
    async fn observe(&mut self, observed: &mut Observed) -> Result<()>;

    /// Says what the evaluation relied on.
    async fn assume(&mut self, case: &Case, evaluation: &Evaluation) -> Result<Assumed>;
}

pub enum Assumed {
    /// The evaluation did not use this input.
    Nothing,
    /// The commit must check these rows.
    Rows(Box<dyn Assumption>),
    /// The gate was shown something that is known to be out of date, and must run again.
    Outdated,
}

/// Rows that an evaluation read, and any change that it makes to them.
pub trait Assumption: Send + Sync {
    /// Declares the rows. A commit that reads any other fails.
    fn add_needs(&self, needs: &mut Vec<Need>);

    /// Whether the rows are still as the gate saw them.
    fn holds(&self, tx: &RunTx<'_>) -> bool;

    /// Writes the evaluation's changes. It is called only if every assumption holds.
    fn write(&mut self, _: &mut RunTx<'_>) {}

    /// Copies the rows as they are at the end of the commit.
    fn reread(&mut self, tx: &RunTx<'_>);

    /// Caches that copy, now that it is committed.
    fn update_cache(self: Box<Self>) -> Result<()>;
}

/// The caches that inputs read from.
pub struct InputSources {
    keys: Arc<Keys>,
    objects: Arc<ObjectCache>,
    pub(super) tables: Arc<TableReader>,
    counters: Arc<Counters>,
    pub(super) histories: Arc<Histories>,
}

/// The inputs of one call. The two that every call has are not boxed, so a call that uses neither pays nothing.
pub struct CallInputs<'a> {
    listed: Vec<Box<dyn Input + 'a>>,
    remembered: RememberedInput<'a>,
    /// They come last, because they stay locked from then until the change is queued.
    counters: CountersInput<'a>,
}

/// All that one evaluation relied on.
pub struct Assumptions(Vec<Box<dyn Assumption>>);

impl InputSources {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        tables: &Arc<TableReader>,
        counters: &Arc<Counters>,
        histories: &Arc<Histories>,
    ) -> Self {
        Self {
            keys: Arc::clone(keys),
            objects: Arc::new(ObjectCache::new(store)),
            tables: Arc::clone(tables),
            counters: Arc::clone(counters),
            histories: Arc::clone(histories),
        }
    }

    /// The one list of a verdict's inputs.
    pub(super) fn for_call<'a>(&'a self, run: &'a Arc<LiveRun>, case: &Case) -> CallInputs<'a> {
        let mut inputs: Vec<Box<dyn Input>> = Vec::new();
        if let Some(binding) = case.binding() {
            inputs.push(Box::new(ConnectionInput::new(&self.objects, run, binding)));
        }
        if run.frozen.agent.is_some() {
            inputs.push(Box::new(IndexesInput::new(&self.objects, run)));
            inputs.push(Box::new(HoldingsInput::new(&self.keys, run)));
        }
        if let Some(view) = &case.history {
            inputs.push(Box::new(HistoryInput::new(&self.histories, run, view)));
        }
        if case.policies.bundles.iter().any(|bundle| !bundle.tables().is_empty()) {
            inputs.push(Box::new(TablesInput));
        }
        CallInputs {
            listed: inputs,
            remembered: RememberedInput::new(&self.keys, &self.objects, run),
            counters: CountersInput::new(&self.counters, run),
        }
    }
}

impl CallInputs<'_> {
    pub async fn observe(&mut self, observed: &mut Observed) -> Result<()> {
        for input in &mut self.listed {
            input.observe(observed).await?;
        }
        self.remembered.observe(observed);
        self.counters.observe().await;
        Ok(())
    }

    /// `None` if the call must be evaluated again.
    pub async fn assumptions(
        &mut self,
        case: &Case,
        evaluation: &Evaluation,
    ) -> Result<Option<Assumptions>> {
        let mut all = Assumptions(Vec::new());
        for input in &mut self.listed {
            if !all.add(input.assume(case, evaluation).await?) {
                return Ok(None);
            }
        }
        let is_current = all.add(self.remembered.assume(case, evaluation).await?)
            && all.add(self.counters.assume(evaluation, case.now_ms).await);
        Ok(is_current.then_some(all))
    }

    /// Awaits a change's commit. Its first poll queues the change, and the next call may then have this
    /// one's counters, so that both can be in one commit.
    pub fn commit<F: Future + Unpin>(&mut self, mut change: F) -> impl Future<Output = F::Output> {
        poll_fn(move |context| {
            let polled = change.poll_unpin(context);
            self.counters.locks.release();
            polled
        })
    }
}

impl Assumptions {
    /// False if the evaluation is out of date.
    fn add(&mut self, assumed: Assumed) -> bool {
        match assumed {
            Assumed::Nothing => {}
            Assumed::Rows(assumption) => self.0.push(assumption),
            Assumed::Outdated => return false,
        }
        true
    }

    pub fn add_needs(&self, needs: &mut Vec<Need>) {
        self.0.iter().for_each(|each| each.add_needs(needs));
    }

    pub fn hold(&self, tx: &RunTx<'_>) -> bool {
        self.0.iter().all(|each| each.holds(tx))
    }

    pub fn write(&mut self, tx: &mut RunTx<'_>) {
        self.0.iter_mut().for_each(|each| each.write(tx));
    }

    pub fn reread(&mut self, tx: &RunTx<'_>) {
        self.0.iter_mut().for_each(|each| each.reread(tx));
    }

    pub fn update_caches(self) -> Result<()> {
        self.0.into_iter().try_for_each(Assumption::update_cache)
    }
}
