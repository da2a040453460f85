//! What is particular to PostgreSQL.

mod backend;
mod listener;
mod options;
mod pool;

use std::{collections::BTreeSet, sync::Arc};

use lockgate_gate::{Digest, Name};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Postgres, postgres::PgArguments};
use tokio::{task::AbortHandle, time::timeout};

use self::{backend::Server, listener::CHANNEL, pool::Pool};
pub use self::{options::parse_url, pool::Lease};
use super::{LockMode, Param, Row, Statement, WAIT_TIMEOUT, migrate, params, sql};
use crate::{Result, StoreError, wakeups::Wakeups};

type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

const CONNECTIONS: u32 = 8;
/// Commits use one connection. The second takes over if the first hangs.
const COMMIT_CONNECTIONS: u32 = 2;

/// A notification holds under 8,000 bytes, and a topic up to 64.
const TOPICS_PER_NOTIFICATION: usize = 120;

/// Keeps our advisory locks apart from another program's.
const LOCK_CLASS: i32 = 0x4c47_4154;
const TABLE_LOCK_CLASS: i32 = LOCK_CLASS + 1;
/// Hashes share this many locks, so that a group cannot fill the server's lock table.
const LOCKS: u16 = 1024;

#[derive(Clone)]
pub struct Pools {
    pub(super) general: Arc<Pool>,
    pub(super) commits: Arc<Pool>,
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
            commits: Pool::new(COMMIT_CONNECTIONS, server),
            listener: listening.abort_handle(),
        })
    }

    pub async fn close(&self) {
        self.listener.abort();
        tokio::join!(self.commits.close(), self.general.close());
    }
}

fn no_answer() -> StoreError {
    StoreError::Failed("PostgreSQL does not answer".into())
}

pub async fn announce(lease: &mut Lease, topics: &[&str]) -> Result<()> {
    for topics in topics.chunks(TOPICS_PER_NOTIFICATION) {
        fetch(lease, sql("SELECT pg_notify(?, ?)", params![CHANNEL, topics.join(" ")])).await?;
    }
    Ok(())
}

/// Takes the locks in ascending order, so that no two transactions deadlock.
pub async fn lock_hashes(lease: &mut Lease, hashes: &[[u8; 32]]) -> Result<()> {
    let locks: BTreeSet<_> = hashes
        .iter()
        .map(|hash| i32::from(u16::from_be_bytes([hash[0], hash[1]]) % LOCKS))
        .collect();
    let lock = sqlx::query("SELECT pg_advisory_xact_lock($1, lock) FROM unnest($2) AS lock");
    lease.execute(lock.bind(LOCK_CLASS).bind(Vec::from_iter(locks)), 0).await.map(drop)
}

/// A shared lock on a row could keep a writer waiting for ever, and these locks are granted in turn.
pub async fn lock_tables(
    lease: &mut Lease,
    tables: &[(&Name, &Name)],
    mode: LockMode,
) -> Result<()> {
    let lock_of = |(tenant, table): &(&Name, &Name)| {
        let [a, b, c, d, ..] = *Digest::of(format!("{tenant}/{table}")).as_bytes();
        i32::from_be_bytes([a, b, c, d])
    };
    let locks: BTreeSet<_> = tables.iter().map(lock_of).collect();
    let lock = sqlx::query(match mode {
        LockMode::Shared => "SELECT pg_advisory_xact_lock_shared($1, lock) FROM unnest($2) AS lock",
        LockMode::Exclusive => "SELECT pg_advisory_xact_lock($1, lock) FROM unnest($2) AS lock",
    });
    lease.execute(lock.bind(TABLE_LOCK_CLASS).bind(Vec::from_iter(locks)), 0).await.map(drop)
}

/// Sends one array for each column, so that any count of rows is the same prepared statement.
pub async fn with_rows<const N: usize>(
    lease: &mut Lease,
    template: &str,
    rows: Vec<[Param; N]>,
) -> Result<Vec<Row>> {
    let list = |prefix| (1..=N).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(", ");
    let table = format!("SELECT * FROM unnest({}) AS given ({})", list("$"), list("column"));
    let bytes = rows.iter().map(|row| bytes_in(row)).sum();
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
