//! Lends connections, first come first served, and drops those that have failed or gone silent.
//!
//! sqlx's own pool will not do. It keeps a connection to a standby, and waits without limit for a
//! silent one, both to take it back and to close.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    Query,
    backend::{Backend, Server},
    inserts::Inserts,
    no_answer,
};
use crate::{
    Result, StoreError,
    sql::{Boxed, Row, WAIT_TIMEOUT},
};

pub struct Pool {
    server: Arc<Server>,
    idle: Mutex<Vec<Session>>,
    permits: Arc<Semaphore>,
    size: u32,
}

/// Rolls back its transaction, if it has one, when dropped.
pub struct Lease {
    /// Absent once the connection is lost.
    held: Option<(Box<Session>, OwnedSemaphorePermit)>,
    pool: Arc<Pool>,
    /// They are sent before the next statement, or the commit.
    pub(in crate::sql) inserts: Inserts,
    /// Whether `BEGIN` has still to be sent.
    must_begin: bool,
}

struct Session {
    connection: PgConnection,
    backend: Backend,
    in_transaction: bool,
    /// Whether a statement has failed, or whoever awaited one gave up.
    is_interrupted: bool,
}

impl Pool {
    pub fn new(size: u32, server: Arc<Server>) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(size as usize));
        Arc::new(Self { server, idle: Mutex::default(), permits, size })
    }

    #[inline(never)]
    pub fn lease(self: &Arc<Self>) -> Boxed<'_, Lease> {
        Box::pin(async move {
            let permit = timeout(WAIT_TIMEOUT, Arc::clone(&self.permits).acquire_owned())
                .await
                .map_err(|_| StoreError::Failed("no connection came free in time".into()))?
                .map_err(|_| StoreError::Failed("it is closed".into()))?;
            let session = match self.take_idle() {
                Some(session) => session,
                None => {
                    let (connection, backend) = self.server.connect().await?;
                    Session { connection, backend, in_transaction: false, is_interrupted: false }
                }
            };
            Ok(Lease::new((Box::new(session), permit), Arc::clone(self)))
        })
    }

    pub async fn begin(self: &Arc<Self>) -> Result<Lease> {
        let mut lease = self.begin_later().await?;
        lease.catch_up().await.map(|()| lease)
    }

    /// The transaction begins with its first statement. If that is a [script](Lease::script), the two
    /// take one round trip.
    pub async fn begin_later(self: &Arc<Self>) -> Result<Lease> {
        let mut lease = self.lease().await?;
        lease.session()?.in_transaction = true;
        lease.must_begin = true;
        Ok(lease)
    }

    /// Waits a while for each lease to end.
    pub async fn close(&self) {
        let _all = timeout(WAIT_TIMEOUT, self.permits.acquire_many(self.size)).await;
        self.permits.close();
        let idle = std::mem::take(&mut *self.idle());
        let close_all = async {
            for session in idle {
                drop(session.connection.close().await);
            }
        };
        let _ = timeout(WAIT_TIMEOUT, close_all).await;
    }

    fn take_idle(&self) -> Option<Session> {
        let mut idle = self.idle();
        idle.retain(|session| self.server.is_reusable(&session.backend));
        idle.pop()
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease {
    fn new(held: (Box<Session>, OwnedSemaphorePermit), pool: Arc<Pool>) -> Self {
        Self { held: Some(held), pool, inserts: Inserts::default(), must_begin: false }
    }

    /// `bytes` is about the size of the query's parameters.
    #[inline(never)]
    pub fn fetch(&mut self, query: Query, bytes: usize) -> Boxed<'_, Vec<Row>> {
        Box::pin(async move {
            self.catch_up().await?;
            let rows = self.run(bytes, |connection| connection.fetch_all(query)).await?;
            Ok(rows.into_iter().map(Row::from).collect())
        })
    }

    pub async fn execute(&mut self, query: Query, bytes: usize) -> Result<u64> {
        self.catch_up().await?;
        Ok(self.run(bytes, |connection| connection.execute(query)).await?.rows_affected())
    }

    /// Runs statements that have no parameters, in one round trip.
    pub async fn script(&mut self, text: &str) -> Result<()> {
        if !self.inserts.is_empty() {
            self.catch_up().await?;
        }
        let begin = if std::mem::take(&mut self.must_begin) { "BEGIN; " } else { "" };
        let script = sqlx::raw_sql(AssertSqlSafe(format!("{begin}{text}")));
        self.run(0, |connection| connection.execute(script)).await.map(drop)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.catch_up().await?;
        self.end_transaction("COMMIT").await
    }

    /// Sends what has been put off.
    async fn catch_up(&mut self) -> Result<()> {
        if std::mem::take(&mut self.must_begin) {
            self.command("BEGIN").await?;
        }
        if self.inserts.is_empty() {
            return Ok(());
        }
        let (query, bytes) = std::mem::take(&mut self.inserts).ending_with("SELECT");
        self.run(bytes, |connection| connection.execute(query)).await.map(drop)
    }

    async fn end_transaction(&mut self, command: &'static str) -> Result<()> {
        self.command(command).await?;
        self.session().map(|session| session.in_transaction = false)
    }

    async fn command(&mut self, text: &'static str) -> Result<()> {
        self.run(0, |connection| connection.execute(text)).await.map(drop)
    }

    async fn run<T>(
        &mut self,
        bytes: usize,
        statement: impl FnOnce(&mut PgConnection) -> StatementFuture<'_, T>,
    ) -> Result<T> {
        let server = &self.pool.server;
        // After an error, PostgreSQL would answer a COMMIT by rolling back, as if all were well.
        let held = self.held.as_mut().filter(|(session, _)| !session.is_interrupted);
        let (session, _) = held.ok_or_else(ended)?;
        session.is_interrupted = true;
        let answer = tokio::select! {
            biased;
            answer = statement(&mut session.connection) => Some(answer),
            () = server.wait_until_silent(&session.backend, bytes) => None,
        };
        let error = match answer {
            Some(Ok(output)) => {
                session.is_interrupted = false;
                return Ok(output);
            }
            Some(Err(error)) if !needs_new_connection(&error) => return Err(error.into()),
            Some(Err(error)) => error.into(),
            None => no_answer(),
        };
        self.discard();
        Err(error)
    }

    fn discard(&mut self) {
        let Some((session, _)) = self.held.take() else { return };
        let server = Arc::clone(&self.pool.server);
        server.note_lost(&session.backend);
        // The socket stays open until then, so that a pooler cannot lend the backend to another.
        tokio::spawn(async move {
            server.terminate(&session.backend).await;
            drop(session);
        });
    }

    /// Reads what is left of an interrupted statement, and rolls back. If that fails, the
    /// connection is closed, which rolls back too.
    async fn reset(mut self) {
        let reset = async {
            self.session()?.is_interrupted = false;
            self.run(0, |connection| Box::pin(connection.ping())).await?;
            if self.session()?.in_transaction {
                self.end_transaction("ROLLBACK").await?;
            }
            Ok::<_, StoreError>(())
        };
        if reset.await.is_err() {
            self.held = None;
        }
    }

    fn session(&mut self) -> Result<&mut Session> {
        self.held.as_mut().map(|(session, _)| &mut **session).ok_or_else(ended)
    }
}

type StatementFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = sqlx::Result<T>> + Send + 'a>>;

impl Drop for Lease {
    fn drop(&mut self) {
        let Some((session, permit)) = self.held.take() else { return };
        if !session.in_transaction && !session.is_interrupted {
            return self.pool.idle().push(*session);
        }
        let (pool, held) = (Arc::clone(&self.pool), (session, permit));
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            // The lease is made inside the task, since a runtime that is stopping drops it unrun.
            runtime.spawn(async move { Lease::new(held, pool).reset().await });
        }
    }
}

/// Whether the fault is the connection's or the server's, and not one statement's.
fn needs_new_connection(error: &sqlx::Error) -> bool {
    const READ_ONLY: &str = "25006";
    const CONNECTION_CLASS: &str = "08";
    const SHUTDOWN_CLASS: &str = "57P";
    let Some(code) = error.as_database_error().and_then(|error| error.code()) else { return true };
    [READ_ONLY, CONNECTION_CLASS, SHUTDOWN_CLASS].iter().any(|prefix| code.starts_with(prefix))
}

fn ended() -> StoreError {
    StoreError::Failed("the transaction was rolled back".into())
}
