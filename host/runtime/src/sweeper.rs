//! Expires what is overdue. No verdict depends on this, since each commit checks the time itself.

use std::sync::Arc;

use lockgate_api::{Error, Result};
use lockgate_gate::ExecutionStatus;
use lockgate_store::Store;
use tokio::task::JoinSet;

use crate::{
    calls::Ending,
    clock::Clock,
    policies::Replicas,
    runs::{Budgets, Runs},
};

const BATCH: u64 = 256;
/// A call that is still being evaluated may have read a counter just before it expired.
const COUNTER_GRACE_MS: u64 = 600_000;

/// Expires cards, reservations, counters and executions.
pub struct Sweeper {
    store: Arc<Store>,
    clock: Clock,
    budgets: Arc<Budgets>,
    replicas: Arc<Replicas>,
    runs: Arc<Runs>,
}

impl Sweeper {
    pub(crate) fn new(
        store: &Arc<Store>,
        clock: &Clock,
        budgets: &Arc<Budgets>,
        replicas: &Arc<Replicas>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            budgets: Arc::clone(budgets),
            replicas: Arc::clone(replicas),
            runs: Arc::clone(runs),
        })
    }

    /// Expires every overdue card, reservation, counter and execution. The gate does this twice a second.
    pub async fn sweep(self: &Arc<Self>) -> Result<()> {
        while self.sweep_batch().await? {}
        self.abandon_executions().await
    }

    /// Expires one batch, and says whether there may be more.
    async fn sweep_batch(self: &Arc<Self>) -> Result<bool> {
        let (store, now_ms) = (&self.store, self.clock.now_ms());
        // The expiries run concurrently, so that they share commits.
        let mut expiries = JoinSet::new();
        for card in store.overdue_approvals(now_ms, BATCH).await? {
            let this = Arc::clone(self);
            expiries.spawn(async move {
                this.runs.expire_card(&*this.runs.run_of(&card).await?, &card.id).await
            });
        }
        for (run, key) in store.overdue_reservations(now_ms, BATCH).await? {
            let this = Arc::clone(self);
            expiries.spawn(async move {
                let run = this
                    .runs
                    .find(&run)
                    .await?
                    .ok_or_else(|| Error::damaged("a reservation has no run"))?;
                this.budgets.expire_reservation(&run, &key).await
            });
        }
        let expired = expiries.len() as u64;
        expiries.join_all().await.into_iter().collect::<Result<()>>()?;
        let forgotten =
            store.forget_counters(now_ms.saturating_sub(COUNTER_GRACE_MS), BATCH).await?;
        Ok(expired >= BATCH || forgotten >= BATCH)
    }

    /// Marks as ambiguous each execution that is overdue, or whose server has gone.
    async fn abandon_executions(&self) -> Result<()> {
        let abandoned =
            self.store.abandoned_executions(self.clock.now_ms(), self.replicas.id(), BATCH);
        for (run, call) in abandoned.await? {
            let run = self
                .runs
                .find(&run)
                .await?
                .ok_or_else(|| Error::damaged("an execution has no run"))?;
            let ending =
                Ending { status: ExecutionStatus::Ambiguous, result: None, is_collected: false };
            self.runs.end_execution(&run, &call, ending).await?;
        }
        Ok(())
    }
}
