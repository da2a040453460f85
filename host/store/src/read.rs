//! Reads runs, and their events, calls, cards and reservations. The caller checks whose run it is.

use lockgate_gate::{ApprovalId, CallId, Digest, Name, ReservationKey, RunId};
use lockgate_ledger::{ApprovalStatus, Entry};

use crate::{
    ApprovalRecord, CallRecord, HoldingsRecord, ReservationRecord, Result, RunProgress, RunRecord,
    Store,
    sealed::{self, EVIDENCE_COLUMNS, HOLDINGS_COLUMNS},
    sql::{Row, params, sql},
};

pub(crate) const OF_RUN: &str = "run = (SELECT number FROM runs WHERE runs.id = ?)";
const END_SEARCH_ROWS: u64 = 16;

#[derive(Clone, Debug)]
pub struct ApprovalFilter {
    pub tenant: Name,
    pub status: Option<ApprovalStatus>,
    pub run: Option<RunId>,
    /// The id of the member whom the cards are reserved for.
    pub reserved_for: Option<Name>,
    /// Ids begin with their time, so this pages from the oldest.
    pub after: Option<ApprovalId>,
    pub limit: u64,
}

impl Store {
    /// Fails if the database does not answer.
    pub async fn ping(&self) -> Result<()> {
        self.database.fetch(sql("SELECT name FROM key_notes LIMIT 1", [])).await.map(drop)
    }

    pub async fn run(&self, id: &RunId) -> Result<Option<(RunRecord, RunProgress)>> {
        let text = format!(
            "SELECT tenant, token_hash, frozen, created_at_ms, {} \
             FROM runs JOIN run_state ON run = number WHERE id = ?",
            RunProgress::COLUMNS
        );
        let read = |row: &mut Row| {
            let record = RunRecord {
                tenant: row.parsed()?,
                token_hash: Digest::from_bytes(row.hash()?),
                frozen: row.next()?,
                created_at_ms: row.count()?,
            };
            Ok((record, RunProgress::read(row)?))
        };
        self.database.fetch_one(sql(text, params![id]).of_run(id), read).await
    }

    pub async fn events(&self, run: &RunId, after: u64, limit: u64) -> Result<Vec<Entry>> {
        let select = sql(
            format!(
                "SELECT seq, body, hash FROM events WHERE {OF_RUN} AND seq > ? ORDER BY seq LIMIT ?"
            ),
            params![run, after, limit],
        );
        self.database.fetch_all(select.of_run(run), read_entry).await
    }

    pub async fn call(&self, run: &RunId, id: &CallId) -> Result<Option<CallRecord>> {
        let text = format!("SELECT {} FROM calls WHERE {OF_RUN} AND id = ?", CallRecord::COLUMNS);
        self.database.fetch_one(sql(text, params![run, id]).of_run(run), CallRecord::read).await
    }

    /// The `seq` of the run's `run.ended`. Few events come after it, so the search starts at the end.
    pub async fn end_seq(&self, run: &RunId) -> Result<Option<u64>> {
        #[derive(serde::Deserialize)]
        struct Event {
            r#type: String,
        }
        let mut before = u64::MAX;
        loop {
            let text = format!(
                "SELECT seq, body FROM events WHERE {OF_RUN} AND seq < ? ORDER BY seq DESC LIMIT ?"
            );
            let select = sql(text, params![run, before, END_SEARCH_ROWS]).of_run(run);
            let rows = self.database.fetch(select).await?;
            if rows.is_empty() {
                return Ok(None);
            }
            for mut row in rows {
                before = row.count()?;
                if row.json::<Event>()?.r#type == "run.ended" {
                    return Ok(Some(before));
                }
            }
        }
    }

    pub async fn holdings(&self, run: &RunId) -> Result<Option<HoldingsRecord>> {
        let text = format!("SELECT version, {HOLDINGS_COLUMNS} FROM holdings WHERE {OF_RUN}");
        self.database.fetch_one(sql(text, params![run]).of_run(run), HoldingsRecord::read).await
    }

    pub async fn sealed_evidence(&self, run: &RunId, id: &CallId) -> Result<Option<Vec<u8>>> {
        let select = sql(
            format!("SELECT {EVIDENCE_COLUMNS} FROM calls WHERE {OF_RUN} AND id = ?"),
            params![run, id],
        );
        Ok(self.database.fetch_one(select.of_run(run), sealed::read).await?.flatten())
    }

    /// The sealed evidence of each of these calls that has any.
    pub async fn sealed_evidence_of(
        &self,
        run: u64,
        calls: &[CallId],
    ) -> Result<Vec<(CallId, Vec<u8>)>> {
        if calls.is_empty() {
            return Ok(Vec::new());
        }
        let placeholders = vec!["?"; calls.len()].join(",");
        let text = format!(
            "SELECT id, {EVIDENCE_COLUMNS} FROM calls WHERE run = ? AND id IN ({placeholders}) AND sealed_evidence IS NOT NULL"
        );
        let values: Vec<_> = params![run].into_iter().chain(calls.iter().map(Into::into)).collect();
        let read = |row: &mut Row| Ok((row.parsed()?, sealed::read_required(row)?));
        self.database.fetch_all(sql(text, values), read).await
    }

    pub async fn approval(&self, id: &ApprovalId) -> Result<Option<ApprovalRecord>> {
        let text = format!("SELECT {} FROM approvals WHERE id = ?", ApprovalRecord::COLUMNS);
        self.database.fetch_one(sql(text, params![id]), ApprovalRecord::read).await
    }

    pub async fn approvals(&self, filter: &ApprovalFilter) -> Result<Vec<ApprovalRecord>> {
        let mut text = format!(
            "SELECT {} FROM approvals WHERE tenant = ? AND id > ?",
            ApprovalRecord::COLUMNS
        );
        let mut params =
            Vec::from(params![&filter.tenant, filter.after.as_ref().map_or("", |id| id.as_str())]);
        if let Some(status) = filter.status {
            // A constant, so that the planner can match the partial index.
            text += &format!(" AND status = '{}'", status.as_str());
        }
        if let Some(run) = &filter.run {
            text += " AND run_id = ?";
            params.push(run.into());
        }
        if let Some(member) = &filter.reserved_for {
            text += " AND reserved_for = ?";
            params.push(member.into());
        }
        params.push(filter.limit.into());
        self.database
            .fetch_all(sql(text + " ORDER BY id LIMIT ?", params), ApprovalRecord::read)
            .await
    }

    /// Each run's oldest pending cards, and how many are pending in all.
    pub async fn oldest_pending(
        &self,
        tenant: &Name,
        reserved_for: Option<&Name>,
        per_run: u64,
        limit: u64,
    ) -> Result<(Vec<ApprovalRecord>, u64)> {
        let text = format!(
            "SELECT {}, total FROM (\
               SELECT *, count(*) OVER () AS total, row_number() OVER (PARTITION BY run_id ORDER BY id) AS run_position \
               FROM approvals WHERE tenant = ? AND status = 'pending' {}\
             ) AS pending WHERE run_position <= ? ORDER BY id LIMIT ?",
            ApprovalRecord::COLUMNS,
            if reserved_for.is_some() { "AND reserved_for = ?" } else { "" }
        );
        let names = [tenant].into_iter().chain(reserved_for).map(Into::into);
        let select = sql(text, names.chain(params![per_run, limit]).collect::<Vec<_>>());
        let rows = self
            .database
            .fetch_all(select, |row| Ok((ApprovalRecord::read(row)?, row.count()?)))
            .await?;
        let total = rows.first().map_or(0, |(_, total)| *total);
        Ok((rows.into_iter().map(|(card, _)| card).collect(), total))
    }

    pub async fn pending_approvals(&self) -> Result<u64> {
        let select = sql("SELECT count(*) FROM approvals WHERE status = 'pending'", []);
        Ok(self.database.fetch_one(select, Row::count).await?.unwrap_or(0))
    }

    /// Pending cards whose time is up, in every tenant.
    pub async fn overdue_approvals(&self, now_ms: u64, limit: u64) -> Result<Vec<ApprovalRecord>> {
        let text = format!(
            "SELECT {} FROM approvals WHERE status = 'pending' AND expires_at_ms <= ? LIMIT ?",
            ApprovalRecord::COLUMNS
        );
        self.database.fetch_all(sql(text, params![now_ms, limit]), ApprovalRecord::read).await
    }

    pub async fn reservation(
        &self,
        run: &RunId,
        key: &ReservationKey,
    ) -> Result<Option<ReservationRecord>> {
        let text = format!(
            "SELECT {} FROM reservations WHERE run_id = ? AND key = ?",
            ReservationRecord::COLUMNS
        );
        self.database.fetch_one(sql(text, params![run, key]), ReservationRecord::read).await
    }

    /// Open reservations whose time is up, in every tenant.
    pub async fn overdue_reservations(
        &self,
        now_ms: u64,
        limit: u64,
    ) -> Result<Vec<(RunId, ReservationKey)>> {
        let select = sql(
            "SELECT run_id, key FROM reservations WHERE status = 'open' AND expires_at_ms <= ? LIMIT ?",
            params![now_ms, limit],
        );
        self.database.fetch_all(select, |row| Ok((row.parsed()?, row.parsed()?))).await
    }
}

pub(crate) fn read_entry(row: &mut Row) -> Result<Entry> {
    Ok(Entry { seq: row.count()?, body: row.next()?, hash: Digest::from_bytes(row.hash()?) })
}
