//! Counts by period, for charts.

use lockgate_gate::Name;

use crate::{
    Result, Store,
    sql::{params, sql},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TallyKey {
    pub tenant: Name,
    pub period_ms: u64,
    pub start_ms: u64,
    pub kind: &'static str,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct Tally {
    /// How many whole steps after `from_ms` this total begins.
    pub step: u64,
    pub name: String,
    pub total: u64,
}

impl Store {
    /// Adds the tallies in the order of their keys, so that two replicas cannot deadlock.
    pub async fn add_tallies(
        &self,
        tallies: &std::collections::BTreeMap<TallyKey, u64>,
    ) -> Result<()> {
        let upsert = "INSERT INTO tallies (tenant, period_ms, start_ms, kind, name, total) {rows} \
            ON CONFLICT (tenant, period_ms, start_ms, kind, name) DO UPDATE SET total = tallies.total + excluded.total";
        let rows = tallies.iter().map(|(key, total)| {
            params![&key.tenant, key.period_ms, key.start_ms, key.kind, key.name.as_str(), *total]
        });
        let mut transaction = self.database.begin().await?;
        transaction.with_rows(upsert, rows.collect()).await?;
        transaction.commit().await
    }

    /// Each name's total in each step of `step_ms` since `from_ms`, the largest first.
    pub async fn tallies(
        &self,
        tenant: &Name,
        kind: &str,
        [period_ms, from_ms, step_ms]: [u64; 3],
        limit: u64,
    ) -> Result<Vec<Tally>> {
        let select = sql(
            "SELECT (start_ms - ?) / ?, name, CAST(sum(total) AS BIGINT) FROM tallies \
             WHERE tenant = ? AND period_ms = ? AND start_ms >= ? AND kind = ? GROUP BY 1, 2 ORDER BY 3 DESC, 2 LIMIT ?",
            params![from_ms, step_ms, tenant, period_ms, from_ms, kind, limit],
        );
        self.database
            .fetch_all(select, |row| {
                Ok(Tally { step: row.count()?, name: row.next()?, total: row.count()? })
            })
            .await
    }

    pub async fn forget_tallies(&self, period_ms: u64, before_ms: u64) -> Result<()> {
        let old = "tallies WHERE period_ms = ? AND start_ms < ?";
        self.database.delete_if_any(old, params![period_ms, before_ms].into()).await
    }
}
