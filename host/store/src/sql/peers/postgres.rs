//! On PostgreSQL, each replica holds an advisory lock in a session of its own. The server ends that
//! session if the replica falls silent.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use lockgate_gate::Digest;
use sqlx::{ConnectOptions, Executor, PgConnection, postgres::PgConnectOptions};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::Liveness;
use crate::{
    Result, StoreError,
    sql::{Database, Row, WAIT_TIMEOUT, params, postgres::parse_url, sql},
};

const SESSION: &str = "SET idle_session_timeout = '3s'";
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// How long a replica has to take its lock again. With the session's timeout, that makes five seconds.
const RECONNECTION_TIME: Duration = Duration::from_secs(2);
/// After this long unobserved, a replica may have taken its lock again and lost it anew.
/// Whoever waits for a replica to count as dead must ask more often.
const OBSERVATION_LASTS: Duration = Duration::from_secs(2);

pub struct Peers {
    options: PgConnectOptions,
    /// Dropping this ends the task that keeps the lock.
    keeper: Mutex<JoinSet<()>>,
    unlocked: Mutex<Unlocked>,
}

/// When each replica was first found without its lock, and when last.
#[derive(Default)]
struct Unlocked(HashMap<String, (Instant, Instant)>);

impl Unlocked {
    fn observe(&mut self, replicas: &[&str], locked: &[String], now: Instant) -> Vec<Liveness> {
        self.0.retain(|id, (_, last)| !locked.contains(id) && now - *last < OBSERVATION_LASTS);
        let liveness = replicas.iter().map(|replica| {
            if locked.iter().any(|id| id == replica) {
                return Liveness::Alive;
            }
            let (first, last) = self.0.entry((*replica).into()).or_insert((now, now));
            *last = now;
            if now - *first < RECONNECTION_TIME { Liveness::Unsure } else { Liveness::Dead }
        });
        liveness.collect()
    }
}

impl Peers {
    pub fn of(url: &str) -> Result<Self> {
        let options = parse_url(url).map_err(|problem| StoreError::Failed(problem.into()))?;
        Ok(Self { options, keeper: Mutex::default(), unlocked: Mutex::default() })
    }

    pub async fn hold_lock(&self, replica: &str) -> Result<()> {
        let (options, key) = (self.options.clone(), key_of(replica));
        let session = lock(&options, key).await?;
        let mut keeper = self.keeper.lock().unwrap_or_else(PoisonError::into_inner);
        keeper.spawn(keep_lock(options, key, session));
        Ok(())
    }

    pub async fn liveness(&self, database: &Database, replicas: &[&str]) -> Result<Vec<Liveness>> {
        // These shared locks last only as long as the statement.
        let select = "SELECT column1 FROM ({rows}) AS wanted \
            WHERE NOT pg_try_advisory_xact_lock_shared(column2)";
        let wanted = replicas.iter().map(|replica| params![*replica, key_of(replica)]);
        let mut rows = database.fetch_with_rows(select, wanted.collect()).await?;
        let locked: Vec<String> = rows.iter_mut().map(Row::next).collect::<Result<_>>()?;

        let mut unlocked = self.unlocked.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(unlocked.observe(replicas, &locked, Instant::now()))
    }

    pub fn close(&self) {
        self.keeper.lock().unwrap_or_else(PoisonError::into_inner).abort_all();
    }
}

/// A snapshot lists the transactions that have ended, in any of the server's databases.
pub async fn data_version(database: &Database) -> Result<String> {
    let select = sql("SELECT pg_current_snapshot()::text", []);
    Ok(database.fetch_one(select, Row::next::<String>).await?.unwrap_or_default())
}

/// Failures are not logged, because every other chore reports the same outage.
async fn keep_lock(options: PgConnectOptions, key: i64, mut session: PgConnection) {
    loop {
        sleep(PING_INTERVAL).await;
        if matches!(timeout(PING_TIMEOUT, require_primary(&mut session)).await, Ok(Ok(()))) {
            continue;
        }
        drop(session);
        session = loop {
            match lock(&options, key).await {
                Ok(session) => break session,
                Err(_) => sleep(RETRY_DELAY).await,
            }
        };
    }
}

/// If an earlier session still has the lock, this waits for the server to end it.
async fn lock(options: &PgConnectOptions, key: i64) -> Result<PgConnection> {
    let locked = async {
        let mut session = options.connect().await?;
        session.execute(SESSION).await?;
        require_primary(&mut session).await?;
        session.execute(sqlx::query("SELECT pg_advisory_lock($1)").bind(key)).await?;
        Ok(session)
    };
    let late = |_| StoreError::Failed("PostgreSQL does not answer".into());
    timeout(WAIT_TIMEOUT, Box::pin(locked)).await.map_err(late)?
}

/// Nobody would see a lock on a standby.
async fn require_primary(session: &mut PgConnection) -> Result<()> {
    let select = "SELECT current_setting('transaction_read_only') = 'on'";
    let is_read_only: bool = sqlx::query_scalar(select).fetch_one(session).await?;
    if is_read_only {
        return Err(StoreError::Failed("PostgreSQL is a standby, or read-only".into()));
    }
    Ok(())
}

fn key_of(replica: &str) -> i64 {
    let [a, b, c, d, e, f, g, h, ..] = *Digest::of(replica).as_bytes();
    i64::from_be_bytes([a, b, c, d, e, f, g, h])
}

#[cfg(test)]
mod tests {
    use super::{Liveness::*, *};

    #[test]
    fn a_replica_is_dead_only_if_it_was_watched_for_all_its_time_to_reconnect() {
        let (mut unlocked, start) = (Unlocked::default(), Instant::now());
        let mut at = |second, locked: &[String]| {
            unlocked.observe(&["a"], locked, start + Duration::from_secs(second))[0]
        };
        let found = [0, 60, 61, 62, 63].map(|second| at(second, &[]));
        assert_eq!(found, [Unsure, Unsure, Unsure, Dead, Dead]);
        assert_eq!([at(64, &["a".into()]), at(64, &[])], [Alive, Unsure]);
    }
}
