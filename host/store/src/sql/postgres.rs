//! What is particular to PostgreSQL.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool, Postgres,
    postgres::{PgArguments, PgConnectOptions, PgListener, PgPoolOptions},
    query::Query,
};

use super::{PATIENCE, Param, Row, Statement, migrate::migrator, params, sql};
use crate::{Result, StoreError, wakeups::Wakeups};

const RESPELLINGS: [(&str, &str); 4] = [
    (" BLOB", " BYTEA"),
    (" TEXT", " TEXT COLLATE \"C\""),
    (" WITHOUT ROWID", " WITH (fillfactor = 50)"),
    (" INTEGER PRIMARY KEY", " BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"),
];

/// Whatever the server's defaults, a commit is synced, a statement sees the latest commit, and a
/// replica that freezes loses its locks. Every statement is written for an index, so plans are
/// made once, and not from the statistics of a table that was still empty.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '5s';
    SET statement_timeout = '30s';
    SET idle_in_transaction_session_timeout = '15s';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET jit = off";

const CONNECTIONS: u32 = 8;
/// One is used. The other takes over if that one hangs.
const COMMIT_CONNECTIONS: u32 = 2;

const CHANNEL: &str = "lockgate";
/// A notification holds under 8,000 bytes, and a topic up to 64.
const TOPICS_IN_A_NOTIFICATION: usize = 120;
const RELISTEN_DELAY: Duration = Duration::from_secs(1);

/// Keeps our advisory locks apart from another program's.
const LOCK_CLASS: i32 = 0x4c47_4154;
/// Hashes share this many locks, so that a group cannot fill the server's lock table.
const LOCKS: u16 = 1024;

#[derive(Clone)]
pub struct Pools {
    pub(super) general: PgPool,
    pub(super) commits: PgPool,
    listening: PgPool,
}

pub fn check_url(url: &str) -> Result<(), &'static str> {
    url.parse::<PgConnectOptions>().map(drop).map_err(|_| "not a valid PostgreSQL URL")
}

impl Pools {
    pub async fn open(url: &str, wakeups: &Arc<Wakeups>) -> Result<Self> {
        let options = url.parse::<PgConnectOptions>()?.disable_statement_logging();
        // On a connection without timeouts: it may wait on sqlx's lock while another replica migrates.
        let mut first = tokio::time::timeout(2 * PATIENCE, options.connect())
            .await
            .map_err(|_| StoreError::Failed("PostgreSQL does not answer".into()))??;
        migrator(&RESPELLINGS).run(&mut first).await?;
        first.close().await?;

        let pool = |connections| {
            PgPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(PATIENCE)
                .test_before_acquire(false)
                .after_connect(|connection, _| {
                    Box::pin(async { sqlx::Executor::execute(connection, SESSION).await.map(drop) })
                })
                .connect_lazy_with(options.clone())
        };
        let pools = Self {
            general: pool(CONNECTIONS),
            commits: pool(COMMIT_CONNECTIONS),
            listening: pool(1),
        };
        tokio::spawn(keep_listening(pools.listening.clone(), Arc::clone(wakeups)));
        Ok(pools)
    }

    pub async fn close(&self) {
        for pool in [&self.commits, &self.general, &self.listening] {
            pool.close().await;
        }
    }
}

/// What is missed while the connection is down, waiters find by polling.
async fn keep_listening(pool: PgPool, wakeups: Arc<Wakeups>) {
    while !pool.is_closed() && Arc::strong_count(&wakeups) > 1 {
        if let Err(error) = listen(&pool, &wakeups).await
            && !pool.is_closed()
        {
            tracing::warn!("polling until notifications are back: {error}");
            tokio::time::sleep(RELISTEN_DELAY).await;
        }
    }
}

async fn listen(pool: &PgPool, wakeups: &Arc<Wakeups>) -> Result<()> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.listen(CHANNEL).await?;
    while Arc::strong_count(wakeups) > 1 {
        listener.recv().await?.payload().split(' ').for_each(|topic| wakeups.wake(topic));
    }
    Ok(())
}

pub async fn announce(connection: &mut PgConnection, topics: &[&str]) -> Result<()> {
    for topics in topics.chunks(TOPICS_IN_A_NOTIFICATION) {
        fetch(connection, sql("SELECT pg_notify(?, ?)", params![CHANNEL, topics.join(" ")]))
            .await?;
    }
    Ok(())
}

/// In order, so that no two transactions deadlock.
pub async fn lock_hashes(connection: &mut PgConnection, hashes: &[[u8; 32]]) -> Result<()> {
    let locks: BTreeSet<_> = hashes
        .iter()
        .map(|hash| i32::from(u16::from_be_bytes([hash[0], hash[1]]) % LOCKS))
        .collect();
    let lock = sqlx::query("SELECT pg_advisory_xact_lock($1, lock) FROM unnest($2) AS lock");
    lock.bind(LOCK_CLASS).bind(Vec::from_iter(locks)).execute(connection).await?;
    Ok(())
}

/// Sends one array for each column, so that any count of rows is the same prepared statement.
pub async fn with_rows<const N: usize>(
    connection: &mut PgConnection,
    template: &str,
    rows: Vec<[Param; N]>,
) -> Result<Vec<Row>> {
    let list = |prefix| (1..=N).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(", ");
    let table = format!("SELECT * FROM unnest({}) AS given ({})", list("$"), list("column"));
    let mut columns = [const { (Vec::new(), Vec::new(), Vec::new()) }; N];
    for row in rows {
        for (param, (ints, texts, blobs)) in row.into_iter().zip(&mut columns) {
            match param {
                Param::Int(value) => ints.push(value),
                Param::Text(value) => texts.push(value),
                Param::Bytes(value) => blobs.push(value),
            }
        }
    }
    let query = sqlx::query(AssertSqlSafe(template.replace("{rows}", &table)));
    let query = columns.into_iter().fold(query, |query, column| match column {
        (ints, ..) if !ints.is_empty() => query.bind(ints),
        (_, texts, _) if !texts.is_empty() => query.bind(texts),
        (.., blobs) => query.bind(blobs),
    });
    Ok(query.fetch_all(connection).await?.into_iter().map(Row::from).collect())
}

pub async fn fetch(connection: &mut PgConnection, statement: Statement) -> Result<Vec<Row>> {
    Ok(query(statement).fetch_all(connection).await?.into_iter().map(Row::from).collect())
}

pub fn query(statement: Statement) -> Query<'static, Postgres, PgArguments> {
    let numbered = statement.text.split('?').enumerate().map(|(n, text)| match n {
        0 => text.to_owned(),
        _ => format!("${n}{text}"),
    });
    let query = sqlx::query(AssertSqlSafe(numbered.collect::<String>()));
    statement.params.into_iter().fold(query, |query, param| match param {
        Param::Int(value) => query.bind(value),
        Param::Text(value) => query.bind(value),
        Param::Bytes(value) => query.bind(value),
    })
}
