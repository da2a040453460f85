//! Candidates that run in shadow, and where they disagreed.

use lockgate_gate::{BundleRef, Name};

use crate::{
    AdminTx, Result, Store,
    sql::{Row, params, sql},
};

/// Disagreements past this many are counted, but not stored.
const DISAGREEMENTS_KEPT: u64 = 10_000;
const COLUMNS: &str = "tenant, name, digest, trial, started_at_ms, running, compared, skipped, \
    disagreed, results_compared, not_known";

#[derive(Clone, Debug)]
pub struct ShadowRecord {
    pub tenant: Name,
    pub candidate: BundleRef,
    pub trial: u64,
    pub started_at_ms: u64,
    pub is_running: bool,
    pub totals: ShadowTotals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShadowTotals {
    pub compared: u64,
    pub skipped: u64,
    pub disagreed: u64,
    pub results_compared: u64,
    pub not_known: u64,
}

impl ShadowTotals {
    /// Applies `with` to each count and its like in `other`.
    pub fn combined(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            compared: with(self.compared, other.compared),
            skipped: with(self.skipped, other.skipped),
            disagreed: with(self.disagreed, other.disagreed),
            results_compared: with(self.results_compared, other.results_compared),
            not_known: with(self.not_known, other.not_known),
        }
    }
}

fn read_shadow(row: &mut Row) -> Result<ShadowRecord> {
    Ok(ShadowRecord {
        tenant: row.parsed()?,
        candidate: BundleRef { name: row.parsed()?, digest: row.parsed()? },
        trial: row.count()?,
        started_at_ms: row.count()?,
        is_running: row.count()? != 0,
        totals: ShadowTotals {
            compared: row.count()?,
            skipped: row.count()?,
            disagreed: row.count()?,
            results_compared: row.count()?,
            not_known: row.count()?,
        },
    })
}

impl Store {
    pub async fn shadow(&self, tenant: &Name, name: &Name) -> Result<Option<ShadowRecord>> {
        let text = format!("SELECT {COLUMNS} FROM shadows WHERE tenant = ? AND name = ?");
        self.database.fetch_one(sql(text, params![tenant, name]), read_shadow).await
    }

    /// Returns the running shadows of every tenant.
    pub async fn running_shadows(&self) -> Result<Vec<ShadowRecord>> {
        let text = format!("SELECT {COLUMNS} FROM shadows WHERE running = 1");
        self.database.fetch_all(sql(text, []), read_shadow).await
    }

    /// Adds to a trial's record, unless a later trial has replaced it.
    pub async fn add_to_shadow(
        &self,
        shadow: &ShadowRecord,
        more: ShadowTotals,
        disagreements: Vec<String>,
    ) -> Result<()> {
        let (tenant, name) = (&shadow.tenant, &shadow.candidate.name);
        let mut transaction = self.database.begin().await?;
        let update = sql(
            "UPDATE shadows SET compared = compared + ?, skipped = skipped + ?, disagreed = disagreed + ?, \
             results_compared = results_compared + ?, not_known = not_known + ? \
             WHERE tenant = ? AND name = ? AND trial = ? RETURNING disagreed",
            params![
                more.compared,
                more.skipped,
                more.disagreed,
                more.results_compared,
                more.not_known,
                tenant,
                name,
                shadow.trial
            ],
        );
        let Some(mut row) = transaction.fetch(update).await?.pop() else { return Ok(()) };
        let numbers = row.count()? - more.disagreed + 1..=DISAGREEMENTS_KEPT;
        let rows =
            numbers.zip(disagreements).map(|(number, body)| params![tenant, name, number, body]);
        transaction
            .with_rows(
                "INSERT INTO disagreements (tenant, name, number, body) {rows}",
                rows.collect(),
            )
            .await?;
        transaction.commit().await
    }

    pub async fn disagreements(
        &self,
        tenant: &Name,
        name: &Name,
        after: u64,
        limit: u64,
    ) -> Result<Vec<(u64, String)>> {
        let select = sql(
            "SELECT number, body FROM disagreements WHERE tenant = ? AND name = ? AND number > ? ORDER BY number LIMIT ?",
            params![tenant, name, after, limit],
        );
        self.database.fetch_all(select, |row| Ok((row.count()?, row.next()?))).await
    }
}

impl AdminTx {
    /// Forgets the name's earlier trial.
    pub async fn start_shadow(
        &mut self,
        candidate: &BundleRef,
        trial: u64,
        now_ms: u64,
    ) -> Result<()> {
        let (tenant, name) = (&self.tenant, &candidate.name);
        for table in ["shadows", "disagreements"] {
            let delete = format!("DELETE FROM {table} WHERE tenant = ? AND name = ?");
            self.transaction.execute(sql(delete, params![tenant, name])).await?;
        }
        let insert = sql(
            format!("INSERT INTO shadows ({COLUMNS}) VALUES (?, ?, ?, ?, ?, 1, 0, 0, 0, 0, 0)"),
            params![tenant, name, candidate.digest.to_string(), trial, now_ms],
        );
        self.transaction.execute(insert).await.map(drop)
    }

    pub async fn stop_shadow(&mut self, name: &Name) -> Result<()> {
        let update = sql(
            "UPDATE shadows SET running = 0 WHERE tenant = ? AND name = ?",
            params![&self.tenant, name],
        );
        self.transaction.execute(update).await.map(drop)
    }
}
