//! Opens connections to the primary, and tells a slow statement from a connection that went silent.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use sqlx::{ConnectOptions, Connection, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use super::no_answer;
use crate::{Result, StoreError, sql::WAIT_TIMEOUT};

/// Whatever the server's defaults, a commit is synced, a statement sees the latest commit, and a
/// replica that freezes loses its locks. Every statement is written for an index, so plans are
/// made once, and not from the statistics of a table that was still empty.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '5s';
    SET statement_timeout = '30s';
    SET idle_in_transaction_session_timeout = '15s';
    SET tcp_keepalives_idle = 60;
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET jit = off";

/// The start time tells this process from a later one, or another server's, with the same pid.
const IDENTIFY: &str = "
    SELECT pg_backend_pid(),
        (SELECT extract(epoch FROM backend_start)::text FROM pg_stat_activity WHERE pid = pg_backend_pid()),
        current_setting('transaction_read_only') = 'on'";
const IS_WORKING: &str = "
    SELECT 1 FROM pg_stat_activity
    WHERE pid = $1 AND extract(epoch FROM backend_start)::text IS NOT DISTINCT FROM $2
        AND wait_event IS DISTINCT FROM 'ClientRead'";
const TERMINATE: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = $1 AND extract(epoch FROM backend_start)::text = $2 AND xact_start IS NOT NULL";

/// How often to ask about a statement that has no answer yet, and how long that may take.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A statement is given up after this long with no sign that the server is working on it.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);
/// Well past the statement timeout, which does not cover a server that is stuck sending.
const WORK_TIMEOUT: Duration = Duration::from_secs(60);
/// The server looks idle while parameters are on their way, so large ones get more time.
const UPLOAD_BYTES_PER_SECOND: usize = 2 << 20;
/// Even a healthy connection is replaced, so that a change of address is followed in the end.
const AGE_MAX: Duration = Duration::from_secs(30 * 60);

pub struct Server {
    options: PgConnectOptions,
    /// Rises whenever a connection is lost. Older connections are then probably lost too.
    generation: AtomicU64,
    /// Held while checking on a connection, so that all checks together open only one more.
    asking: Mutex<()>,
}

/// The server's process at the other end of a connection.
pub struct Backend {
    pid: i32,
    started: Option<String>,
    generation: u64,
    connected_at: Instant,
}

impl Server {
    pub fn new(options: PgConnectOptions) -> Self {
        Self { options, generation: AtomicU64::new(0), asking: Mutex::new(()) }
    }

    /// Refuses a standby. It could commit nothing, and might still honour a revoked token.
    pub async fn connect(&self) -> Result<(PgConnection, Backend)> {
        let generation = self.generation.load(Relaxed);
        let connect = async {
            let mut connection = self.options.connect().await?;
            connection.execute(SESSION).await?;
            let (pid, started, is_read_only): (i32, Option<String>, bool) =
                sqlx::query_as(IDENTIFY).fetch_one(&mut connection).await?;
            if is_read_only {
                drop(connection.close().await);
                return Err(StoreError::Failed("PostgreSQL is a standby, or read-only".into()));
            }
            Ok((connection, Backend { pid, started, generation, connected_at: Instant::now() }))
        };
        timeout(WAIT_TIMEOUT, connect).await.map_err(|_| no_answer())?
    }

    pub fn is_reusable(&self, backend: &Backend) -> bool {
        self.is_current(backend) && backend.connected_at.elapsed() < AGE_MAX
    }

    /// Retires every connection that was open when this one was lost.
    pub fn note_lost(&self, backend: &Backend) {
        self.generation.fetch_max(backend.generation + 1, Relaxed);
    }

    /// Resolves if a statement of `bytes` that was just sent is never going to be answered.
    pub async fn wait_until_silent(&self, backend: &Backend, bytes: usize) {
        let sent = Instant::now() + Duration::from_secs((bytes / UPLOAD_BYTES_PER_SECOND) as u64);
        let mut last_working = sent;
        while sent.elapsed() < WORK_TIMEOUT {
            sleep(CHECK_INTERVAL).await;
            if self.finds_backend(IS_WORKING, backend).await {
                last_working = Instant::now();
                continue;
            }
            // Once one connection is lost, the others of its generation get a shorter timeout.
            let limit = if self.is_current(backend) { SILENCE_TIMEOUT } else { CHECK_INTERVAL };
            if last_working.elapsed() >= limit {
                return;
            }
        }
    }

    /// Ends a lost connection's transaction, whose locks would hold up the connections that work.
    pub async fn terminate(&self, backend: &Backend) {
        self.finds_backend(TERMINATE, backend).await;
    }

    fn is_current(&self, backend: &Backend) -> bool {
        backend.generation == self.generation.load(Relaxed)
    }

    /// Whether `query` finds the backend, on a new connection. No answer counts as no.
    async fn finds_backend(&self, query: &'static str, backend: &Backend) -> bool {
        let ask = async {
            let _asking = self.asking.lock().await;
            let mut connection = self.options.connect().await.ok()?;
            let query = sqlx::query(query).bind(backend.pid).bind(&backend.started);
            let found = query.fetch_optional(&mut connection).await;
            drop(connection.close().await);
            found.ok()?
        };
        matches!(timeout(CHECK_INTERVAL, Box::pin(ask)).await, Ok(Some(_)))
    }
}
