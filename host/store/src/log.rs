//! Each tenant's Merkle log. It is appended to under the tenant's lock, apart from any decision.

use std::collections::HashSet;

use lockgate_gate::{Digest, Name, RunId};
use lockgate_ledger::Chain;

use crate::{
    AdminTx, HeldRun, Result, Store,
    sql::{Row, Statement, params, sql},
};

#[derive(Clone, Debug)]
pub struct LogRecord {
    pub sealed_key: Vec<u8>,
    /// JSON: its tree, its keys and its latest checkpoint.
    pub state: String,
    /// The last entry of the audit log that it covers.
    pub audit_seq: u64,
}

/// A run with events that the log does not cover yet.
#[derive(Clone, Debug)]
pub struct UnloggedRun {
    pub run: HeldRun,
    pub created_at_ms: u64,
    pub first_hash: Digest,
    pub head: Chain,
    pub logged: Option<LoggedRun>,
    /// The bodies of the first and the last of those events, not counting `run.created`.
    pub edges: Option<[String; 2]>,
}

/// The numbers of a run's first and latest entries in the log, and the event that the latest covers.
#[derive(Clone, Copy, Debug)]
pub struct LoggedRun {
    pub first_entry: u64,
    pub last_entry: u64,
    pub seq: u64,
}

#[derive(Clone, Debug)]
pub struct LogRow {
    pub number: u64,
    /// The entry as JSON, which is a leaf of the tree.
    pub body: String,
    /// The last event of its chain that an earlier entry covers.
    pub after_seq: u64,
}

fn select_log(tenant: &Name) -> Statement {
    sql("SELECT sealed_key, state, audit_seq FROM logs WHERE tenant = ?", params![tenant])
}

fn read_log(row: &mut Row) -> Result<LogRecord> {
    Ok(LogRecord { sealed_key: row.next()?, state: row.next()?, audit_seq: row.count()? })
}

fn read_logged(row: &mut Row) -> Result<Option<LoggedRun>> {
    let found = row.optional_count()?.zip(row.optional_count()?).zip(row.optional_count()?);
    Ok(found.map(|((first_entry, last_entry), seq)| LoggedRun { first_entry, last_entry, seq }))
}

impl Store {
    /// The runs whose ledgers this process has added to since the last time.
    pub fn take_grown_runs(&self) -> HashSet<RunId> {
        self.wakeups.take_grown()
    }

    /// Puts back runs that could not be logged.
    pub fn note_grown_runs(&self, runs: impl IntoIterator<Item = RunId>) {
        self.wakeups.note_grown(runs);
    }

    /// Looks at every tenant's runs from number `from` on, for those that another process added to.
    pub async fn find_unlogged_runs(&self, from: u64, limit: u64) -> Result<Vec<(Name, HeldRun)>> {
        let select = sql(
            "SELECT tenant, number, id FROM run_state LEFT JOIN logged_runs ON logged_runs.run = run_state.run CROSS JOIN runs \
             WHERE run_state.run >= ? AND run_state.seq > coalesce(logged_runs.seq, 0) AND number = run_state.run \
             ORDER BY run_state.run LIMIT ?",
            params![from, limit],
        );
        self.database
            .fetch_all(select, |row| {
                Ok((row.parsed()?, HeldRun { number: row.count()?, id: row.parsed()? }))
            })
            .await
    }

    pub async fn tenants_with_unlogged_audit(&self) -> Result<Vec<Name>> {
        let text = "SELECT name FROM tenants LEFT JOIN logs ON tenant = name WHERE tenants.audit_seq > coalesce(logs.audit_seq, 0)";
        self.database.fetch_all(sql(text, []), Row::parsed).await
    }

    pub async fn log(&self, tenant: &Name) -> Result<Option<LogRecord>> {
        self.database.fetch_one(select_log(tenant), read_log).await
    }

    /// Returns the run's number, and the positions of its entries in the log.
    pub async fn logged_run(&self, id: &RunId) -> Result<Option<(u64, LoggedRun)>> {
        let text = "SELECT number, first_entry, last_entry, seq FROM runs CROSS JOIN logged_runs WHERE id = ? AND run = number";
        let read = |row: &mut Row| Ok(Some(row.count()?).zip(read_logged(row)?));
        Ok(self.database.fetch_one(sql(text, params![id]), read).await?.flatten())
    }

    pub async fn log_entries(&self, tenant: &Name, from: u64, limit: u64) -> Result<Vec<LogRow>> {
        let select = sql(
            "SELECT number, body, after_seq FROM log_entries WHERE tenant = ? AND number >= ? ORDER BY number LIMIT ?",
            params![tenant, from, limit],
        );
        self.database
            .fetch_all(select, |row| {
                Ok(LogRow { number: row.count()?, body: row.next()?, after_seq: row.count()? })
            })
            .await
    }

    /// The hash of the subtree of 2^`level` entries that ends at `last`.
    pub async fn log_subtree(
        &self,
        tenant: &Name,
        level: u32,
        last: u64,
    ) -> Result<Option<Digest>> {
        let select = sql(
            "SELECT hashes FROM log_entries WHERE tenant = ? AND number = ?",
            params![tenant, last],
        );
        let hashes =
            self.database.fetch_one(select, Row::next::<Vec<u8>>).await?.unwrap_or_default();
        Ok(hashes.as_chunks().0.get(level as usize).copied().map(Digest::from_bytes))
    }
}

impl AdminTx {
    pub fn audit_head(&self) -> Chain {
        self.audit
    }

    pub async fn log(&mut self) -> Result<Option<LogRecord>> {
        self.transaction
            .fetch(select_log(&self.tenant))
            .await?
            .first_mut()
            .map(read_log)
            .transpose()
    }

    /// Those of these runs that are this tenant's, and have grown. Oldest first.
    pub async fn unlogged_runs(&mut self, ids: &[RunId]) -> Result<Vec<UnloggedRun>> {
        // The tenant is compared as an expression, so that no planner takes its index.
        let select = "SELECT number, id, created_at_ms, events.hash, run_state.seq, head, first_entry, last_entry, logged_runs.seq, \
             (SELECT body FROM events AS oldest WHERE oldest.run = number AND oldest.seq = coalesce(logged_runs.seq, 1) + 1), \
             (SELECT body FROM events AS newest WHERE newest.run = number AND newest.seq = run_state.seq) \
             FROM ({rows}) AS wanted CROSS JOIN runs CROSS JOIN run_state CROSS JOIN events \
             LEFT JOIN logged_runs ON logged_runs.run = number \
             WHERE id = column1 AND tenant || '' = column2 AND run_state.run = number AND events.run = number AND events.seq = 1 \
             AND run_state.seq > coalesce(logged_runs.seq, 0)";

        let rows = self
            .transaction
            .with_rows(select, ids.iter().map(|id| params![id, &self.tenant]).collect())
            .await?;
        let read = |mut row: Row| {
            Ok(UnloggedRun {
                run: HeldRun { number: row.count()?, id: row.parsed()? },
                created_at_ms: row.count()?,
                first_hash: Digest::from_bytes(row.hash()?),
                head: Chain { seq: row.count()?, head: Digest::from_bytes(row.hash()?) },
                logged: read_logged(&mut row)?,
                edges: row
                    .next::<Option<String>>()?
                    .zip(row.next::<Option<String>>()?)
                    .map(Into::into),
            })
        };
        let mut runs = rows.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        runs.sort_by_key(|unlogged| unlogged.run.number);
        Ok(runs)
    }

    /// Each entry comes with the hashes that it completes, and each run with its number.
    pub async fn extend_log(
        &mut self,
        log: LogRecord,
        entries: Vec<(LogRow, Vec<Digest>)>,
        runs: Vec<(u64, LoggedRun)>,
    ) -> Result<()> {
        let tenant = &self.tenant;
        let entries = entries.into_iter().map(|(row, hashes)| {
            let hashes: Vec<u8> = hashes.iter().flat_map(|hash| *hash.as_bytes()).collect();
            params![tenant, row.number, row.body, row.after_seq, Some(hashes)]
        });
        self.transaction
            .with_rows(
                "INSERT INTO log_entries (tenant, number, body, after_seq, hashes) {rows}",
                entries.collect(),
            )
            .await?;
        let runs = runs
            .into_iter()
            .map(|(run, logged)| params![run, logged.first_entry, logged.last_entry, logged.seq]);
        let upsert = "INSERT INTO logged_runs (run, first_entry, last_entry, seq) {rows} \
             ON CONFLICT (run) DO UPDATE SET last_entry = excluded.last_entry, seq = excluded.seq";
        self.transaction.with_rows(upsert, runs.collect()).await?;
        let upsert = sql(
            "INSERT INTO logs (tenant, sealed_key, state, audit_seq) VALUES (?, ?, ?, ?) ON CONFLICT (tenant) \
             DO UPDATE SET sealed_key = excluded.sealed_key, state = excluded.state, audit_seq = excluded.audit_seq",
            params![tenant, Some(log.sealed_key), log.state, log.audit_seq],
        );
        self.transaction.execute(upsert).await.map(drop)
    }
}
