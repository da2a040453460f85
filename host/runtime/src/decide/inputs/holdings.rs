//! What an agent's run has been granted, and what it has read.

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_api::Result;
use lockgate_gate::{Evaluation, Observed};
use lockgate_store::{HoldingsRecord, Need, RunTx};

use super::{Assumed, Assumption, Input};
use crate::{
    decide::case::Case,
    runs::{CachedHoldings, HoldingsChange, LiveRun},
    secrets::Keys,
};

pub struct HoldingsInput<'a> {
    keys: &'a Arc<Keys>,
    run: &'a Arc<LiveRun>,
    seen: CachedHoldings,
}

struct UnchangedHoldings {
    keys: Arc<Keys>,
    run: Arc<LiveRun>,
    change: HoldingsChange,
    row: Option<HoldingsRecord>,
}

impl<'a> HoldingsInput<'a> {
    pub fn new(keys: &'a Arc<Keys>, run: &'a Arc<LiveRun>) -> Self {
        Self { keys, run, seen: CachedHoldings::default() }
    }
}

#[async_trait]
impl Input for HoldingsInput<'_> {
    async fn observe(&mut self, observed: &mut Observed) -> Result<()> {
        self.seen = self.run.known_holdings().unwrap_or_default();
        observed.holdings = Some(Arc::clone(&self.seen.holdings));
        Ok(())
    }

    async fn assume(&mut self, _: &Case, evaluation: &Evaluation) -> Result<Assumed> {
        let change =
            self.run.holdings_change(self.keys, &self.seen, evaluation.holdings.as_ref())?;
        let (keys, run) = (Arc::clone(self.keys), Arc::clone(self.run));
        Ok(Assumed::Rows(Box::new(UnchangedHoldings { keys, run, change, row: None })))
    }
}

impl Assumption for UnchangedHoldings {
    fn add_needs(&self, needs: &mut Vec<Need>) {
        needs.push(Need::Holdings);
    }

    fn holds(&self, tx: &RunTx<'_>) -> bool {
        self.change.is_current(tx)
    }

    fn write(&mut self, tx: &mut RunTx<'_>) {
        self.change.write(tx);
    }

    fn reread(&mut self, tx: &RunTx<'_>) {
        self.row = tx.holdings().cloned();
    }

    fn update_cache(self: Box<Self>) -> Result<()> {
        self.run.saw_holdings(&self.keys, self.row)
    }
}
