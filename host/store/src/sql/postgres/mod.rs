//! What is particular to PostgreSQL.

mod backend;
mod inserts;
mod listener;
mod options;
mod pool;

use std::{collections::BTreeSet, sync::Arc};

use lockgate_gate::{Digest, Name};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Postgres, postgres::PgArguments};
use tokio::{task::AbortHandle, time::timeout};

use self::{backend::Server, inserts::Inserts, listener::CHANNEL, pool::Pool};
pub use self::{options::parse_url, pool::Lease};
use super::{LockMode, Param, Row, Statement, WAIT_TIMEOUT, migrate, params};
use crate::{Result, StoreError, wakeups::Wakeups};

type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

const CONNECTIONS: u32 = 8;
/// Commits use one connection. The second takes over if the first hangs.
const COMMIT_CONNECTIONS: u32 = 2;
/// So many tenants can have priority on counters, or wait for it, at once.
const PRIORITY_CONNECTIONS: u32 = 4;

/// A notification holds under 8,000 bytes, and a topic up to 64.
const TOPICS_PER_NOTIFICATION: usize = 120;

/// Keeps our advisory locks apart from another program's.
const LOCK_CLASS: i32 = 0x4c47_4154;
const TABLE_LOCK_CLASS: i32 = LOCK_CLASS + 1;
const PRIORITY_LOCK_CLASS: i32 = LOCK_CLASS + 2;
/// Hashes share this many locks, so that a group cannot fill the server's lock table.
const LOCKS: u16 = 1024;

#[derive(Clone)]
pub struct Pools {
    pub(super) general: Arc<Pool>,
    pub(super) commits: Arc<Pool>,
    priorities: Arc<Pool>,
    listener: AbortHandle,
}

impl Pools {
    pub async fn open(url: &str, wakeups: &Arc<Wakeups>) -> Result<Self> {
        let options = parse_url(url).map_err(|problem| StoreError::Failed(problem.into()))?;
        // On a connection without timeouts: it may wait on sqlx's lock while another replica migrates.
        let mut first = timeout(2 * WAIT_TIMEOUT, options.connect())
            .await
            .map_err(|_| no_answer())?
            .map_err(options::explain_tls)?;
        migrate::postgres(&mut first).await?;
        first.close().await?;

        let listening = tokio::spawn(listener::run(options.clone(), Arc::downgrade(wakeups)));
        let server = Arc::new(Server::new(options));
        Ok(Self {
            general: Pool::new(CONNECTIONS, Arc::clone(&server)),
            priorities: Pool::new(PRIORITY_CONNECTIONS, Arc::clone(&server)),
            commits: Pool::new(COMMIT_CONNECTIONS, server),
            listener: listening.abort_handle(),
        })
    }

    pub async fn close(&self) {
        self.listener.abort();
        tokio::join!(self.commits.close(), self.general.close(), self.priorities.close());
    }
}

fn no_answer() -> StoreError {
    StoreError::Failed("PostgreSQL does not answer".into())
}

/// Goes in one statement with the inserts that are still to be sent.
pub async fn announce(lease: &mut Lease, topics: &[&str]) -> Result<()> {
    if topics.is_empty() {
        return Ok(());
    }
    let notes = topics.chunks(TOPICS_PER_NOTIFICATION).map(|some| params![CHANNEL, some.join(" ")]);
    let mut inserts = std::mem::take(&mut lease.inserts);
    let notify = "SELECT pg_notify(column1, column2) FROM ({rows}) AS notes";
    let notify = inserts.bind_rows(notify, notes.collect())?;
    let (query, bytes) = inserts.ending_with(&notify);
    lease.execute(query, bytes).await.map(drop)
}

/// Takes the locks in ascending order, so that no two transactions deadlock. Returns the hashes whose
/// priority lock is not free, which it finds by taking that lock and letting it go at once.
pub async fn lock_hashes(lease: &mut Lease, mut hashes: Vec<[u8; 32]>) -> Result<Vec<[u8; 32]>> {
    const LOCK: &str = "SELECT CASE WHEN pg_try_advisory_lock_shared($3, priority) \
        THEN NOT pg_advisory_unlock_shared($3, priority) ELSE true END, \
        pg_advisory_xact_lock($1, lock) FROM unnest($2, $4) AS given (lock, priority)";
    let lock_of = |hash: &[u8; 32]| i32::from(u16::from_be_bytes([hash[0], hash[1]]) % LOCKS);
    hashes.sort_by_key(lock_of);
    let (locks, priorities): (Vec<_>, Vec<_>) =
        hashes.iter().map(|hash| (lock_of(hash), own_lock(hash))).unzip();
    let lock =
        sqlx::query(LOCK).bind(LOCK_CLASS).bind(locks).bind(PRIORITY_LOCK_CLASS).bind(priorities);
    let mut wanted = Vec::new();
    for (hash, mut row) in hashes.into_iter().zip(lease.fetch(lock, 0).await?) {
        wanted.extend(row.next::<bool>()?.then_some(hash));
    }
    Ok(wanted)
}

/// A holder that freezes loses its connection, and so its locks, well before a waiter gives up.
pub async fn lock_priority(pools: &Pools, hashes: &[[u8; 32]]) -> Result<Lease> {
    const LIMIT_FREEZING: &str = "SET LOCAL idle_in_transaction_session_timeout = '3s'";
    let mut lease = pools.priorities.begin_later().await?;
    let locks = hashes.iter().map(own_lock).collect();
    let lock = lock_script(PRIORITY_LOCK_CLASS, &locks, LockMode::Exclusive);
    lease.script(&format!("{LIMIT_FREEZING}; {lock}")).await?;
    Ok(lease)
}

/// A lock that hardly any other hash shares.
fn own_lock(&[a, b, c, d, ..]: &[u8; 32]) -> i32 {
    i32::from_be_bytes([a, b, c, d])
}

/// A shared lock on a row could keep a writer waiting for ever, and these locks are granted in turn.
pub async fn lock_tables(
    lease: &mut Lease,
    tables: &[(&Name, &Name)],
    mode: LockMode,
) -> Result<()> {
    let lock_of = |(tenant, table): &(&Name, &Name)| {
        own_lock(Digest::of(format!("{tenant}/{table}")).as_bytes())
    };
    lease.script(&lock_script(TABLE_LOCK_CLASS, &tables.iter().map(lock_of).collect(), mode)).await
}

/// Takes the locks in ascending order. Only numbers enter the text.
fn lock_script(class: i32, locks: &BTreeSet<i32>, mode: LockMode) -> String {
    let function = match mode {
        LockMode::Shared => "pg_advisory_xact_lock_shared",
        LockMode::Exclusive => "pg_advisory_xact_lock",
    };
    locks.iter().map(|lock| format!("SELECT {function}({class}, '{lock}'::int);")).collect()
}

pub async fn with_rows<const N: usize>(
    lease: &mut Lease,
    template: &str,
    rows: Vec<[Param; N]>,
) -> Result<Vec<Row>> {
    let mut alone = Inserts::default();
    let text = alone.bind_rows(template, rows)?;
    let (query, bytes) = alone.ending_with(&text);
    lease.fetch(query, bytes).await
}

pub async fn fetch(lease: &mut Lease, statement: Statement) -> Result<Vec<Row>> {
    let bytes = bytes_in(&statement.params);
    lease.fetch(query(statement), bytes).await
}

pub async fn execute(lease: &mut Lease, statement: Statement) -> Result<u64> {
    let bytes = bytes_in(&statement.params);
    lease.execute(query(statement), bytes).await
}

fn bytes_in(params: &[Param]) -> usize {
    let bytes = |param: &Param| match param {
        Param::Text(Some(text)) => text.len(),
        Param::Bytes(Some(bytes)) => bytes.len(),
        _ => 0,
    };
    params.iter().map(bytes).sum()
}

fn query(statement: Statement) -> Query {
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
