//! Lends connections, first come first served. Each is opened when it is first needed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::Connection;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::timeout,
};

use crate::{Result, StoreError, sql::WAIT_TIMEOUT};

pub struct Pool {
    connect: Box<dyn Fn() -> Result<Connection> + Send + Sync>,
    idle: Mutex<Vec<Connection>>,
    permits: Arc<Semaphore>,
    size: u32,
}

pub struct Lease {
    connection: Option<Connection>,
    pool: Arc<Pool>,
    _permit: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(
        size: u32,
        connect: impl Fn() -> Result<Connection> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(size as usize));
        Arc::new(Self { connect: Box::new(connect), idle: Mutex::default(), permits, size })
    }

    pub async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let permit = timeout(WAIT_TIMEOUT, Arc::clone(&self.permits).acquire_owned())
            .await
            .map_err(|_| StoreError::Failed("no connection came free in time".into()))?
            .map_err(|_| StoreError::Failed("it is closed".into()))?;
        Ok(Lease { connection: self.idle().pop(), pool: Arc::clone(self), _permit: permit })
    }

    /// `None` if every connection is lent.
    pub fn try_lease(self: &Arc<Self>) -> Option<Lease> {
        let permit = Arc::clone(&self.permits).try_acquire_owned().ok()?;
        Some(Lease { connection: self.idle().pop(), pool: Arc::clone(self), _permit: permit })
    }

    /// Waits for each lease to end, and closes the connections.
    pub async fn close(&self) {
        let _all = self.permits.acquire_many(self.size).await;
        self.permits.close();
        let idle = std::mem::take(&mut *self.idle());
        drop(spawn_blocking(|| drop(idle)).await);
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease {
    /// Runs `work` on this thread, which it blocks.
    pub fn run<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let connection = self.connection.take().map_or_else(&self.pool.connect, Ok)?;
        work(self.connection.insert(connection))
    }

    /// Runs `work` on a blocking thread, and gives the connection back.
    pub async fn run_and_release<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        spawn_blocking(move || self.run(work)).await?
    }
}

impl Drop for Lease {
    /// A connection that cannot roll back is closed, and closing it rolls back too.
    fn drop(&mut self) {
        let is_clean = |sqlite: &Connection| {
            sqlite.is_autocommit() || sqlite.execute_batch("ROLLBACK").is_ok()
        };
        let clean = self.connection.take().filter(is_clean);
        self.pool.idle().extend(clean);
    }
}
