//! A run's threads, its messages and turns, and the judge's receipts.

use lockgate_gate::{CallId, Digest, RunId, Threads, TurnRef};
use lockgate_ledger::Receipt;
use serde::{Deserialize, Serialize};

use crate::{
    Result, Store,
    read::OF_RUN,
    sealed::{self, Heads},
    sql::{Json, Param, Row, params, sql},
};

#[derive(Clone, Debug)]
pub struct MessageRecord {
    pub seq: u64,
    pub id: String,
    pub created_at_ms: u64,
    /// The message without its text, as JSON.
    pub header: String,
}

pub struct NewMessage {
    pub record: MessageRecord,
    pub is_intent: bool,
    pub sealed_text: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JudgmentRecord {
    pub call_id: CallId,
    pub created_at_ms: u64,
    pub claim: Claim,
    pub receipt: Option<Receipt>,
}

/// Ties a waiting call's id to its turn and its content. It is written when the call first waits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub owner: TurnRef,
    /// A keyed hash of the call.
    pub call: Digest,
    /// A keyed hash of the conversation that came with the call.
    pub conversation: Option<Digest>,
    /// The `seq` of the latest message when the call first waited. The judge sees no later one.
    pub as_of: u64,
}

impl MessageRecord {
    pub(crate) const COLUMNS: &str = "seq, id, created_at_ms, header";

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            seq: row.count()?,
            id: row.next()?,
            created_at_ms: row.count()?,
            header: row.next()?,
        })
    }
}

impl NewMessage {
    pub(crate) const INSERT: &str =
        "INSERT INTO messages (run, seq, id, created_at_ms, header, is_intent, sealed_text) {rows}";

    pub(crate) fn into_row(self, run: u64, heads: &mut Heads) -> [Param; 7] {
        let MessageRecord { seq, id, created_at_ms, header } = self.record;
        let text = self.sealed_text.map(|text| sealed::split(text, seq, heads));
        params![run, seq, id, created_at_ms, header, u64::from(self.is_intent), text]
    }
}

impl JudgmentRecord {
    pub(crate) const COLUMNS: &str = "call_id, created_at_ms, claim, receipt";

    pub(crate) const UPSERT: &str = "INSERT INTO judgments (run, call_id, created_at_ms, claim, receipt) {rows} \
        ON CONFLICT (run, call_id) DO UPDATE SET receipt = excluded.receipt";

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            call_id: row.parsed()?,
            created_at_ms: row.count()?,
            claim: row.json()?,
            receipt: row.json()?,
        })
    }

    pub(crate) fn into_row(self, run: u64) -> [Param; 5] {
        params![run, &self.call_id, self.created_at_ms, Json(&self.claim), Json(&self.receipt)]
    }
}

impl Store {
    /// Returns the version of the run's threads, and the threads. A run with no row has the defaults.
    pub async fn threads(&self, run: &RunId) -> Result<(u64, Threads)> {
        let text = format!(
            "SELECT threads_version, state FROM run_state JOIN threads USING (run) WHERE {OF_RUN}"
        );
        let select = sql(text, params![run]).of_run(run);
        let found = self.database.fetch_one(select, |row| Ok((row.count()?, row.json()?)));
        Ok(found.await?.unwrap_or_default())
    }

    pub async fn message(&self, run: &RunId, seq: u64) -> Result<Option<MessageRecord>> {
        let text =
            format!("SELECT {} FROM messages WHERE {OF_RUN} AND seq = ?", MessageRecord::COLUMNS);
        self.database.fetch_one(sql(text, params![run, seq]), MessageRecord::read).await
    }

    /// In order of `seq`.
    pub async fn intent(&self, run: &RunId, after: u64, limit: u64) -> Result<Vec<MessageRecord>> {
        let text = format!(
            "SELECT {} FROM messages WHERE {OF_RUN} AND seq > ? AND is_intent = 1 ORDER BY seq LIMIT ?",
            MessageRecord::COLUMNS
        );
        self.database.fetch_all(sql(text, params![run, after, limit]), MessageRecord::read).await
    }

    pub async fn sealed_text(&self, run: &RunId, seq: u64) -> Result<Option<Vec<u8>>> {
        let select = sql(
            format!("SELECT {} FROM messages WHERE {OF_RUN} AND seq = ?", sealed::TEXT_COLUMNS),
            params![run, seq],
        );
        Ok(self.database.fetch_one(select.of_run(run), sealed::read).await?.flatten())
    }

    pub async fn judgment(&self, run: &RunId, call: &CallId) -> Result<Option<JudgmentRecord>> {
        let text = format!(
            "SELECT {} FROM judgments WHERE {OF_RUN} AND call_id = ?",
            JudgmentRecord::COLUMNS
        );
        self.database.fetch_one(sql(text, params![run, call]), JudgmentRecord::read).await
    }
}
