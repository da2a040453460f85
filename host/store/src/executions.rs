//! The progress of each call that Lockgate was asked to execute.

use lockgate_gate::{CallId, Code, ExecutionStatus, Name, RunId, Source};
use serde::{Deserialize, Serialize};

use crate::{
    Liveness, Result, Store,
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

    /// Started executions that are past their deadline, or whose server, not being `own`, is dead.
    /// It gives up to `limit` of the former, and as many for each such server.
    pub async fn abandoned_executions(
        &self,
        now_ms: u64,
        own: &str,
        limit: u64,
    ) -> Result<Vec<(RunId, CallId)>> {
        let select = sql(
            "SELECT replica, min(deadline_ms) FROM executions WHERE status = 'started' GROUP BY replica",
            [],
        );
        let read = |row: &mut Row| Ok((row.next::<Option<String>>()?, row.count()?));
        let busy = self.database.fetch_all(select, read).await?;
        let replicas = busy.iter().filter_map(|(replica, _)| replica.as_deref());
        let others: Vec<_> = replicas.filter(|replica| *replica != own).collect();
        let liveness = self.peers.liveness(&self.database, &others).await?;

        let mut abandoned = Vec::new();
        if busy.iter().any(|(_, deadline_ms)| *deadline_ms <= now_ms) {
            abandoned = self.started_where("deadline_ms <= ?", params![now_ms, limit]).await?;
        }
        for (replica, liveness) in others.into_iter().zip(liveness) {
            if liveness == Liveness::Dead {
                abandoned.extend(self.started_where("replica = ?", params![replica, limit]).await?);
            }
        }
        Ok(abandoned)
    }

    /// `values` are the condition's one parameter, and a limit.
    async fn started_where(
        &self,
        condition: &str,
        values: [Param; 2],
    ) -> Result<Vec<(RunId, CallId)>> {
        let text = format!(
            "SELECT id, call_id FROM executions CROSS JOIN runs \
             WHERE status = 'started' AND number = run AND {condition} LIMIT ?"
        );
        self.database.fetch_all(sql(text, values), |row| Ok((row.parsed()?, row.parsed()?))).await
    }
}
