//! The progress of each call that Lockgate was asked to execute.

use lockgate_gate::{CallId, Code, ExecutionStatus, Name, RunId, Source};
use serde::{Deserialize, Serialize};

use crate::{
    Result, Store,
    read::OF_RUN,
    sql::{Json, Param, Row, params, sql},
};

#[derive(Clone, Debug)]
pub struct ExecutionRecord {
    pub call_id: CallId,
    /// A keyed hash of the call without its id.
    pub content: [u8; 32],
    pub status: ExecutionStatus,
    /// Until when an identical call that has no id is taken for a retry of this one.
    pub joinable_until_ms: u64,
    /// Whether running it twice would do no harm.
    pub is_repeatable: bool,
    /// The server that executes it, unless the caller does.
    pub replica: Option<String>,
    pub started_at_ms: u64,
    /// If it has not ended by then, it is ambiguous.
    pub deadline_ms: u64,
    pub refusal: Option<Refusal>,
    /// Chosen by whoever claimed the call, so that their retry can be told from another caller's claim.
    pub claim_key: Option<Name>,
}

/// Why an allowed call was not executed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub seq: u64,
    pub source: Source,
    pub code: Code,
}

impl ExecutionRecord {
    pub(crate) const COLUMNS: &str = "call_id, content, status, joinable_until_ms, repeatable, replica, started_at_ms, deadline_ms, refusal, claim_key";

    pub(crate) const UPSERT: &str = "INSERT INTO executions \
        (run, call_id, content, status, joinable_until_ms, repeatable, replica, started_at_ms, deadline_ms, refusal, claim_key) {rows} \
        ON CONFLICT (run, call_id) DO UPDATE SET status = excluded.status, replica = excluded.replica, \
        joinable_until_ms = excluded.joinable_until_ms, started_at_ms = excluded.started_at_ms, \
        deadline_ms = excluded.deadline_ms, refusal = excluded.refusal, claim_key = excluded.claim_key";

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            call_id: row.parsed()?,
            content: row.hash()?,
            status: row.parsed()?,
            joinable_until_ms: row.count()?,
            is_repeatable: row.count()? != 0,
            replica: row.next()?,
            started_at_ms: row.count()?,
            deadline_ms: row.count()?,
            refusal: row.json()?,
            claim_key: row.optional_parsed()?,
        })
    }

    pub(crate) fn into_row(self, run: u64) -> [Param; 11] {
        params![
            run,
            &self.call_id,
            &self.content,
            self.status.to_string(),
            self.joinable_until_ms,
            u64::from(self.is_repeatable),
            Param::Text(self.replica),
            self.started_at_ms,
            self.deadline_ms,
            Json(&self.refusal),
            self.claim_key.as_ref(),
        ]
    }
}

impl Store {
    pub async fn execution(&self, run: &RunId, call: &CallId) -> Result<Option<ExecutionRecord>> {
        let text = format!(
            "SELECT {} FROM executions WHERE {OF_RUN} AND call_id = ?",
            ExecutionRecord::COLUMNS
        );
        self.database.fetch_one(sql(text, params![run, call]), ExecutionRecord::read).await
    }

    /// Started executions that are past their deadline, or whose server, not being `own`, has been silent since `silent_ms`.
    pub async fn abandoned_executions(
        &self,
        now_ms: u64,
        own: &str,
        silent_ms: u64,
        limit: u64,
    ) -> Result<Vec<(RunId, CallId)>> {
        let select = sql(
            "SELECT id, call_id FROM executions CROSS JOIN runs WHERE status = 'started' AND number = run \
             AND (deadline_ms <= ? OR (replica <> ? AND replica NOT IN \
             (SELECT replicas.id FROM replicas WHERE seen_at_ms >= ?))) LIMIT ?",
            params![now_ms, own, silent_ms, limit],
        );
        self.database.fetch_all(select, |row| Ok((row.parsed()?, row.parsed()?))).await
    }
}
