//! The one way to change a run.

use lockgate_gate::RunId;

use crate::{Need, NewRunRows, Result, RunTx, Store};

impl Store {
    /// Applies `change` to a run under its lock, and returns its output once that is on disk.
    ///
    /// `change` runs inside the transaction, so it must be quick, and it cannot do I/O. All that
    /// it writes is kept, whatever it returns. An error means that none of it may be relied on.
    pub async fn transact<T, F>(&self, run: &RunId, needs: Vec<Need>, change: F) -> Result<T>
    where
        T: Send + Sync + 'static,
        F: FnOnce(&mut RunTx<'_>) -> T + Send + Sync + 'static,
    {
        self.committer.submit(run, None, needs, change).await
    }

    /// Creates a run, and applies `change` to it in the same transaction.
    pub async fn create_run<T, F>(&self, run: &RunId, rows: NewRunRows, change: F) -> Result<T>
    where
        T: Send + Sync + 'static,
        F: FnOnce(&mut RunTx<'_>) -> T + Send + Sync + 'static,
    {
        self.committer.submit(run, Some(rows), Vec::new(), change).await
    }
}
