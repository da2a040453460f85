//! Erases evidence that is past its tenant's retention, unless a hold covers it.

use lockgate_gate::{Name, RunId};

use crate::{
    AdminTx, CallRecord, Result, Store,
    erasure::Erasure,
    sql::{Row, params, sql},
};

/// The kind of object whose name is a run's id, or [`HOLD_ON_ALL`].
pub const HOLD_KIND: &str = "hold";
pub const HOLD_ON_ALL: &str = "all";

/// A run that still has evidence is not looked at again sooner than this.
const REVISIT_MS: u64 = 3_600_000;

impl Store {
    /// Erases evidence made before `cutoff_ms` in up to `limit` runs, and says how many runs that was.
    pub async fn erase_evidence(
        &self,
        tenant: &Name,
        cutoff_ms: u64,
        now_ms: u64,
        limit: u64,
    ) -> Result<u64> {
        let due = sql(
            "SELECT number, id, held_ms FROM runs \
             WHERE tenant = ? AND evidence_since_ms < ? AND evidence_since_ms + held_ms < ? AND NOT EXISTS \
             (SELECT 1 FROM objects WHERE objects.tenant = runs.tenant AND kind = ? AND name IN (runs.id, ?)) LIMIT ?",
            params![tenant, cutoff_ms, cutoff_ms, HOLD_KIND, HOLD_ON_ALL, limit],
        );
        let runs = self.database.fetch(due).await?;
        let (count, mut next_visits) = (runs.len() as u64, Vec::new());
        for mut row in runs {
            let (run, id) = (row.count()?, row.parsed()?);
            let cutoff_ms = cutoff_ms.saturating_sub(row.count()?);
            let erasure =
                Erasure { tenant: tenant.clone(), run, id, cutoff_ms, yields_to_holds: true };
            if self.erase(&erasure).await? {
                let oldest_ms = self.oldest_kept_ms(run).await?.unwrap_or(now_ms);
                next_visits.push(params![run, oldest_ms.max(cutoff_ms + REVISIT_MS)]);
            }
        }
        if !next_visits.is_empty() {
            let note = "UPDATE runs SET evidence_since_ms = column2 FROM ({rows}) AS wanted \
                WHERE number = column1";
            let mut admin = self.administer(tenant).await?;
            admin.transaction.with_rows(note, next_visits).await?;
            admin.commit().await?;
        }
        Ok(count)
    }

    async fn oldest_kept_ms(&self, run: u64) -> Result<Option<u64>> {
        let oldest = sql(
            "SELECT min(created_at_ms) FROM (SELECT created_at_ms FROM calls WHERE run = ? AND fingerprint <> ? \
             UNION ALL SELECT created_at_ms FROM messages WHERE run = ? AND sealed_text IS NOT NULL \
             UNION ALL SELECT created_at_ms FROM history WHERE run = ? \
             UNION ALL SELECT created_at_ms FROM judgments WHERE run = ?) AS kept",
            params![run, &CallRecord::ERASED, run, run, run],
        );
        Ok(self.database.fetch_one(oldest, Row::optional_count).await?.flatten())
    }
}

impl AdminTx {
    /// Makes the time since `held_since_ms` not count against the evidence of what `hold` names.
    pub async fn credit_hold(&mut self, hold: &str, held_since_ms: u64, now_ms: u64) -> Result<()> {
        let runs = if hold == HOLD_ON_ALL { "id <> ?" } else { "id = ?" };
        let text = format!(
            "UPDATE runs SET held_ms = held_ms + ? - CASE WHEN created_at_ms > ? THEN created_at_ms ELSE ? END \
             WHERE tenant = ? AND created_at_ms < ? AND {runs}"
        );
        let now_ms = now_ms.max(held_since_ms);
        let values = params![now_ms, held_since_ms, held_since_ms, &self.tenant, now_ms, hold];
        self.transaction.execute(sql(text, values)).await.map(drop)
    }

    pub(crate) async fn is_held(&mut self, run: &RunId) -> Result<bool> {
        let holds = sql(
            "SELECT 1 FROM objects WHERE tenant = ? AND kind = ? AND name IN (?, ?)",
            params![&self.tenant, HOLD_KIND, run, HOLD_ON_ALL],
        );
        Ok(!self.transaction.fetch(holds).await?.is_empty())
    }
}
