//! Erases a run's evidence, texts, receipts and history, and the keyed hashes that would confirm a guess at them.
//!
//! It goes in batches, each a transaction of its own, so that decisions commit in between.

use lockgate_gate::{Name, RunId};
use serde_json::{Map, Value};

use crate::{
    AdminTx, CallRecord, Result, Store,
    read::OF_RUN,
    sealed,
    sql::{Json, Param, Row, params, sql},
};

const BATCH_ROWS: u64 = 128;
const BATCH_BYTES: u64 = 2 << 20;

const ERASE_HEADS: &str = "UPDATE events SET seal_head = column3 FROM ({rows}) AS wanted \
    WHERE run = column1 AND seq = column2 AND seal_head IS NOT NULL";
const ERASE_HISTORY_HEADS: &str = "UPDATE events SET history_head = column3 FROM ({rows}) AS wanted \
    WHERE run = column1 AND seq = column2";
const ERASE_CALLS: &str = "UPDATE calls \
    SET fingerprint = column3, sealed_message = NULL, sealed_rules = NULL, \
    sealed_additions = NULL, sealed_screening = NULL, sealed_evidence = NULL, head_seq = NULL \
    FROM ({rows}) AS wanted WHERE run = column1 AND id = column2";
const ERASE_EXECUTIONS: &str = "UPDATE executions SET content = column3, joinable_until_ms = 0 \
    FROM ({rows}) AS wanted WHERE run = column1 AND call_id = column2";
const ERASE_MESSAGES: &str = "UPDATE messages SET header = column3, sealed_text = NULL \
    FROM ({rows}) AS wanted WHERE run = column1 AND seq = column2";

/// What to erase of one run.
pub(crate) struct Erasure {
    pub tenant: Name,
    pub run: u64,
    pub id: RunId,
    /// Only what is older than this is erased.
    pub cutoff_ms: u64,
    /// A hold stops an expiry, but not an erasure that is on the record already.
    pub yields_to_holds: bool,
}

impl Store {
    /// Carries out what [`RunTx::erase_data`](crate::RunTx::erase_data) has committed to.
    pub async fn finish_erasure(&self, run: &RunId) -> Result<()> {
        self.finish_erasures_where(OF_RUN, params![run].into()).await
    }

    /// Finishes every erasure that a crash or a fault cut short.
    pub async fn finish_erasures(&self) -> Result<()> {
        self.finish_erasures_where("TRUE", Vec::new()).await
    }

    /// Drops the old versions of rows that have been erased. It holds up commits for a moment.
    pub async fn discard_erased(&self) -> Result<()> {
        self.database.discard_old_versions().await
    }

    /// As [`Store::discard_erased`], but does nothing if nothing was erased since the last time.
    pub async fn discard_erased_if_any(&self) -> Result<()> {
        self.database.discard_old_versions_if_erased().await
    }

    async fn finish_erasures_where(&self, condition: &str, values: Vec<Param>) -> Result<()> {
        let select = format!(
            "SELECT tenant, number, id FROM erasures JOIN runs ON number = run WHERE {condition}"
        );
        let read = |row: &mut Row| {
            let (tenant, run, id) = (row.parsed()?, row.count()?, row.parsed()?);
            Ok(Erasure { tenant, run, id, cutoff_ms: u64::MAX, yields_to_holds: false })
        };
        for erasure in self.database.fetch_all(sql(select, values), read).await? {
            self.erase(&erasure).await?;
            let done = sql("DELETE FROM erasures WHERE run = ?", params![erasure.run]);
            self.database.execute(done).await?;
        }
        Ok(())
    }

    /// Returns false if a new hold stopped the erasure before its end.
    pub(crate) async fn erase(&self, erasure: &Erasure) -> Result<bool> {
        Ok(self.erase_calls(erasure).await?
            && self.erase_messages(erasure).await?
            && self.erase_judgments(erasure).await?
            && self.erase_history(erasure).await?
            && self.erase_holdings(erasure).await?)
    }

    /// A call is not erased while its card is pending.
    async fn erase_calls(&self, erasure: &Erasure) -> Result<bool> {
        let (run, erased) = (erasure.run, &CallRecord::ERASED);
        let mut after = String::new();
        loop {
            let select = sql(
                "SELECT id, head_seq, CAST(length(sealed_evidence) AS BIGINT) FROM calls \
                 WHERE run = ? AND id > ? AND created_at_ms < ? AND fingerprint <> ? AND id NOT IN \
                 (SELECT call_id FROM approvals WHERE run_id = ? AND status = 'pending') \
                 ORDER BY id LIMIT ?",
                params![run, after.as_str(), erasure.cutoff_ms, erased, &erasure.id, BATCH_ROWS],
            );
            let (mut calls, mut heads, mut bytes) = (Vec::new(), Vec::new(), 0);
            for mut row in self.database.fetch(select).await? {
                after = row.next()?;
                calls.push(params![run, after.as_str(), erased]);
                heads.extend(row.optional_count()?.map(|seq| head_row(run, seq)));
                bytes += row.optional_count()?.unwrap_or(0);
                if bytes > BATCH_BYTES {
                    break;
                }
            }
            if calls.is_empty() {
                return Ok(true);
            }
            let Some(mut batch) = self.begin_batch(erasure).await? else { return Ok(false) };
            batch.transaction.with_rows(ERASE_CALLS, calls.clone()).await?;
            batch.transaction.with_rows(ERASE_EXECUTIONS, calls).await?;
            batch.transaction.with_rows(ERASE_HEADS, heads).await?;
            self.commit_batch(batch).await?;
        }
    }

    async fn erase_messages(&self, erasure: &Erasure) -> Result<bool> {
        let (run, mut after) = (erasure.run, 0);
        loop {
            let select = sql(
                "SELECT seq, header, CAST(length(sealed_text) AS BIGINT) FROM messages \
                 WHERE run = ? AND seq > ? AND created_at_ms < ? ORDER BY seq LIMIT ?",
                params![run, after, erasure.cutoff_ms, BATCH_ROWS],
            );
            let rows = self.database.fetch(select).await?;
            if rows.is_empty() {
                return Ok(true);
            }
            let (mut messages, mut heads, mut bytes) = (Vec::new(), Vec::new(), 0);
            for mut row in rows {
                after = row.count()?;
                let mut header: Map<String, Value> = row.json()?;
                // `content` is the keyed hash of the text. Turns and erased messages have neither.
                if header.remove("content").is_none_or(|hash| hash.is_null()) {
                    continue;
                }
                messages.push(params![run, after, Json(&header)]);
                heads.push(head_row(run, after));
                bytes += row.optional_count()?.unwrap_or(0);
                if bytes > BATCH_BYTES {
                    break;
                }
            }
            if messages.is_empty() {
                continue;
            }
            let Some(mut batch) = self.begin_batch(erasure).await? else { return Ok(false) };
            batch.transaction.with_rows(ERASE_MESSAGES, messages).await?;
            batch.transaction.with_rows(ERASE_HEADS, heads).await?;
            self.commit_batch(batch).await?;
        }
    }

    async fn erase_judgments(&self, erasure: &Erasure) -> Result<bool> {
        let mut after = String::new();
        loop {
            let due = "FROM judgments WHERE run = ? AND created_at_ms < ? AND call_id > ?";
            let select = sql(
                format!("SELECT call_id {due} ORDER BY call_id LIMIT ?"),
                params![erasure.run, erasure.cutoff_ms, after.as_str(), BATCH_ROWS],
            );
            let Some(last) = self.database.fetch_all(select, Row::next::<String>).await?.pop()
            else {
                return Ok(true);
            };
            let delete = sql(
                format!("DELETE {due} AND call_id <= ?"),
                params![erasure.run, erasure.cutoff_ms, after, last.as_str()],
            );
            let Some(mut batch) = self.begin_batch(erasure).await? else { return Ok(false) };
            batch.transaction.execute(delete).await?;
            self.commit_batch(batch).await?;
            after = last;
        }
    }

    /// A live run that loses entries can no longer be asked about its history.
    async fn erase_history(&self, erasure: &Erasure) -> Result<bool> {
        let due = "FROM history WHERE run = ? AND created_at_ms < ?";
        loop {
            let select = sql(
                format!(
                    "SELECT number, seq, CAST(length(sealed) AS BIGINT) {due} ORDER BY number LIMIT ?"
                ),
                params![erasure.run, erasure.cutoff_ms, BATCH_ROWS],
            );
            let (mut last, mut heads, mut bytes) = (0, Vec::new(), 0);
            for mut row in self.database.fetch(select).await? {
                last = row.count()?;
                heads.push(head_row(erasure.run, row.count()?));
                bytes += row.count()?;
                if bytes > BATCH_BYTES {
                    break;
                }
            }
            if heads.is_empty() {
                return Ok(true);
            }
            let delete = sql(
                format!("DELETE {due} AND number <= ?"),
                params![erasure.run, erasure.cutoff_ms, last],
            );
            let Some(mut batch) = self.begin_batch(erasure).await? else { return Ok(false) };
            batch.transaction.execute(delete).await?;
            batch.transaction.with_rows(ERASE_HISTORY_HEADS, heads).await?;
            self.commit_batch(batch).await?;
        }
    }

    /// Grants can name a host that came from a call's arguments. A live run still needs them, so they
    /// are erased once the run has ended and all of its calls are erased.
    async fn erase_holdings(&self, erasure: &Erasure) -> Result<bool> {
        let due = "SELECT 1 FROM holdings WHERE run = ? \
            AND EXISTS (SELECT 1 FROM run_state WHERE run_state.run = holdings.run AND ended = 1) \
            AND NOT EXISTS (SELECT 1 FROM calls WHERE calls.run = holdings.run AND fingerprint <> ?)";
        let select = sql(due, params![erasure.run, &CallRecord::ERASED]);
        if self.database.fetch(select).await?.is_empty() {
            return Ok(true);
        }
        let Some(mut batch) = self.begin_batch(erasure).await? else { return Ok(false) };
        let heads = vec![params![erasure.run, sealed::erased_head()]];
        batch.transaction.with_rows(sealed::ERASE_HOLDINGS_HEADS, heads).await?;
        batch
            .transaction
            .execute(sql("DELETE FROM holdings WHERE run = ?", params![erasure.run]))
            .await?;
        self.commit_batch(batch).await.map(|()| true)
    }

    /// Takes the tenant's lock, so that a hold counts at once. Returns `None` if a hold applies.
    async fn begin_batch(&self, erasure: &Erasure) -> Result<Option<AdminTx>> {
        let mut batch = self.administer(&erasure.tenant).await?;
        let is_held = erasure.yields_to_holds && batch.is_held(&erasure.id).await?;
        Ok((!is_held).then_some(batch))
    }

    async fn commit_batch(&self, batch: AdminTx) -> Result<()> {
        let committed = batch.commit().await;
        self.database.note_erasure();
        committed
    }
}

fn head_row(run: u64, seq: u64) -> [Param; 3] {
    params![run, seq, sealed::erased_head()]
}
