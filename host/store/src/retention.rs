//! Erases evidence that is past its tenant's retention, unless a hold covers it.

use lockgate_gate::Name;

use crate::{
    AdminTx, Result, Store, conversation,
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
        let due = || {
            let text = "SELECT number, id, held_ms FROM runs \
                WHERE tenant = ? AND evidence_since_ms < ? AND evidence_since_ms + held_ms < ? AND NOT EXISTS \
                (SELECT 1 FROM objects WHERE objects.tenant = runs.tenant AND kind = ? AND name IN (runs.id, ?)) LIMIT ?";
            sql(text, params![tenant, cutoff_ms, cutoff_ms, HOLD_KIND, HOLD_ON_ALL, limit])
        };
        if self.database.fetch(due()).await?.is_empty() {
            return Ok(0);
        }
        // Again under the tenant's lock, so that a hold placed meanwhile counts.
        let mut admin = self.administer(tenant).await?;
        let mut runs = admin.transaction.fetch(due()).await?;
        for run in &mut runs {
            admin.erase_run(run, cutoff_ms, now_ms).await?;
        }
        admin.commit().await.map(|()| runs.len() as u64)
    }
}

impl AdminTx {
    /// Makes the time since `placed_at_ms` not count against the evidence of what `hold` names.
    pub async fn credit_hold(&mut self, hold: &str, placed_at_ms: u64, now_ms: u64) -> Result<()> {
        let runs = if hold == HOLD_ON_ALL { "id <> ?" } else { "id = ?" };
        let text = format!(
            "UPDATE runs SET held_ms = held_ms + ? - CASE WHEN created_at_ms > ? THEN created_at_ms ELSE ? END \
             WHERE tenant = ? AND created_at_ms < ? AND {runs}"
        );
        let now_ms = now_ms.max(placed_at_ms);
        let values = params![now_ms, placed_at_ms, placed_at_ms, &self.tenant, now_ms, hold];
        self.transaction.execute(sql(text, values)).await.map(drop)
    }

    async fn erase_run(&mut self, run: &mut Row, cutoff_ms: u64, now_ms: u64) -> Result<()> {
        let (number, id) = (run.count()?, run.next::<String>()?);
        let cutoff_ms = cutoff_ms.saturating_sub(run.count()?);
        let erase = sql(
            "UPDATE calls SET sealed_evidence = NULL WHERE run = ? AND created_at_ms < ? AND sealed_evidence IS NOT NULL \
             AND id NOT IN (SELECT call_id FROM approvals WHERE run_id = ? AND status = 'pending')",
            params![number, cutoff_ms, id],
        );
        self.transaction.execute(erase).await?;
        for erasure in conversation::erasures(number, cutoff_ms) {
            self.transaction.execute(erasure).await?;
        }
        let oldest = sql(
            "SELECT min(created_at_ms) FROM (SELECT created_at_ms FROM calls WHERE run = ? AND sealed_evidence IS NOT NULL \
             UNION ALL SELECT created_at_ms FROM messages WHERE run = ? AND sealed_text IS NOT NULL \
             UNION ALL SELECT created_at_ms FROM judgments WHERE run = ?) AS kept",
            params![number, number, number],
        );
        let oldest = self
            .transaction
            .fetch(oldest)
            .await?
            .first_mut()
            .map(Row::optional_count)
            .transpose()?;
        let since_ms = oldest.flatten().unwrap_or(now_ms).max(cutoff_ms + REVISIT_MS);
        let note = sql(
            "UPDATE runs SET evidence_since_ms = ? WHERE number = ?",
            params![since_ms, number],
        );
        self.transaction.execute(note).await.map(drop)
    }
}
