//! Writes tenants' tables. A replacement is stored as a new generation, a batch at a time so that
//! decisions go on committing, and one short transaction then makes it current.

use lockgate_gate::Name;

use crate::{
    AdminTx, Result, RowKey, Store, StoreError, TableHead,
    sql::{LockMode, Param, Row, params, sql},
};

const PRUNED_AT_ONCE: u64 = 2_000;
/// Rows in the order of their keys share pages, so this many write about as much as one decision.
const ROWS_IN_A_CHANGE: usize = 4;

const UPSERT: &str = "INSERT INTO table_rows (generation, key, sealed) {rows} \
    ON CONFLICT (generation, key) DO UPDATE SET sealed = excluded.sealed";

/// One load of a table, with the patches made to it since.
#[derive(Clone, Copy, Debug)]
pub struct Generation(u64);

/// A row's key, and its sealed value.
pub type SealedRow = (RowKey, Vec<u8>);

impl Store {
    pub async fn start_generation(
        &self,
        tenant: &Name,
        table: &Name,
        rows_expected: u64,
        now_ms: u64,
    ) -> Result<Generation> {
        let insert = sql(
            "INSERT INTO table_generations (tenant, name, state, rows_expected, rows_stored, stored_at_ms) \
             VALUES (?, ?, 'loading', ?, 0, ?) RETURNING id",
            params![tenant, table, rows_expected, now_ms],
        );
        let mut transaction = self.database.begin().await?;
        let generation = generation_in(transaction.fetch(insert).await?)?;
        transaction.commit().await.map(|()| generation)
    }

    /// Adds a batch to a generation that is loading. Batches in the order of their keys write least.
    pub async fn add_table_rows(
        &self,
        Generation(id): Generation,
        rows: Vec<SealedRow>,
        now_ms: u64,
    ) -> Result<()> {
        let count = rows.len();
        let advance = sql(
            "UPDATE table_generations SET rows_stored = rows_stored + ?, stored_at_ms = ? \
             WHERE id = ? AND state = 'loading'",
            params![count as u64, now_ms, id],
        );
        let mut transaction = self.database.begin().await?;
        if transaction.execute(advance).await? == 0 {
            return Err(given_up());
        }
        transaction.with_rows(UPSERT, upserted(id, rows)).await?;
        transaction.commit().await?;
        self.database.note_commit(count.div_ceil(ROWS_IN_A_CHANGE));
        Ok(())
    }

    /// How many rows the table's latest unfinished load has stored, and how many it has in all.
    pub async fn load_progress(&self, tenant: &Name, table: &Name) -> Result<Option<(u64, u64)>> {
        let select = sql(
            "SELECT rows_stored, rows_expected FROM table_generations \
             WHERE state = 'loading' AND tenant = ? AND name = ? ORDER BY stored_at_ms DESC LIMIT 1",
            params![tenant, table],
        );
        self.database.fetch_one(select, |row| Ok((row.count()?, row.count()?))).await
    }

    /// Removes the generations that were replaced, and the loads that have stored nothing since `idle_since_ms`.
    pub async fn prune_tables(&self, idle_since_ms: u64) -> Result<()> {
        let unused = "state = 'retired' OR (state = 'loading' AND stored_at_ms < ?)";
        let select = format!("SELECT id FROM table_generations WHERE {unused}");
        let retire =
            format!("UPDATE table_generations SET state = 'retired' WHERE id = ? AND ({unused})");
        for id in self.database.fetch_all(sql(select, params![idle_since_ms]), Row::count).await? {
            if self.database.execute(sql(retire.clone(), params![id, idle_since_ms])).await? > 0 {
                self.remove_generation(id).await?;
            }
        }
        Ok(())
    }

    async fn remove_generation(&self, id: u64) -> Result<()> {
        let mut after = Vec::new();
        loop {
            let select = sql(
                "SELECT key FROM table_rows WHERE generation = ? AND key > ? ORDER BY key LIMIT 1 OFFSET ?",
                params![id, &after[..], PRUNED_AT_ONCE],
            );
            let Some(last) = self.database.fetch_one(select, Row::next::<Vec<u8>>).await? else {
                break;
            };
            let delete = "DELETE FROM table_rows WHERE generation = ? AND key > ? AND key <= ?";
            self.database.execute(sql(delete, params![id, &after[..], &last[..]])).await?;
            self.database.note_commit(PRUNED_AT_ONCE as usize / ROWS_IN_A_CHANGE);
            after = last;
        }
        let mut transaction = self.database.begin().await?;
        let rest = "DELETE FROM table_rows WHERE generation = ? AND key > ?";
        transaction.execute(sql(rest, params![id, &after[..]])).await?;
        transaction.execute(sql("DELETE FROM table_generations WHERE id = ?", params![id])).await?;
        transaction.commit().await
    }
}

impl AdminTx {
    pub async fn current_generation(&mut self, table: &Name) -> Result<Generation> {
        let select = sql(
            "SELECT id FROM table_generations WHERE tenant = ? AND name = ? AND state = 'current'",
            params![&self.tenant, table],
        );
        generation_in(self.transaction.fetch(select).await?)
    }

    /// Sets and deletes rows, and returns how many of those keys had one before.
    ///
    /// No statement joins the keys to the rows, since a join that was planned while there were few
    /// rows would scan them all. So a row is deleted by emptying it first.
    pub async fn change_table_rows(
        &mut self,
        Generation(id): Generation,
        set: Vec<SealedRow>,
        delete: &[RowKey],
    ) -> Result<u64> {
        let emptied = delete.iter().map(|key| (*key, Vec::new()));
        let rows: Vec<_> = set.into_iter().chain(emptied).collect();
        let select = "SELECT column1 FROM ({rows}) AS wanted WHERE \
            (SELECT 1 FROM table_rows WHERE generation = column1 AND key = column2) = 1";
        let keys = rows.iter().map(|(key, _)| params![id, &key.0[..]]).collect();
        let existing = self.transaction.with_rows(select, keys).await?.len();
        self.transaction.with_rows(UPSERT, upserted(id, rows)).await?;
        if !delete.is_empty() {
            self.transaction
                .execute(sql("DELETE FROM table_rows WHERE length(sealed) = 0", []))
                .await?;
        }
        Ok(existing as u64)
    }

    /// Makes a generation the table's current one, or leaves the table with none, and commits.
    ///
    /// It first waits for the commits that have checked the table's rows, so that none of them
    /// can come after this change.
    pub async fn commit_table(
        mut self,
        table: &Name,
        current: Option<(Generation, TableHead)>,
    ) -> Result<()> {
        self.transaction.lock_tables(&[(&self.tenant, table)], LockMode::Exclusive).await?;
        let retire = sql(
            "UPDATE table_generations SET state = 'retired' \
             WHERE tenant = ? AND name = ? AND state = 'current' AND id <> ?",
            params![&self.tenant, table, current.map_or(0, |(Generation(id), _)| id)],
        );
        self.transaction.execute(retire).await?;
        if let Some((Generation(id), head)) = current {
            let promote = sql(
                "UPDATE table_generations SET state = 'current', digest = ?, fresh_until_ms = ? \
                 WHERE id = ? AND state <> 'retired'",
                params![head.digest.as_bytes(), head.fresh_until_ms, id],
            );
            if self.transaction.execute(promote).await? == 0 {
                return Err(given_up());
            }
        }
        self.commit().await
    }
}

fn upserted(generation: u64, rows: Vec<SealedRow>) -> Vec<[Param; 3]> {
    rows.into_iter().map(|(key, sealed)| params![generation, &key.0[..], Some(sealed)]).collect()
}

fn generation_in(mut rows: Vec<Row>) -> Result<Generation> {
    let row = rows.first_mut().ok_or_else(|| StoreError::Damaged("a table has no rows".into()))?;
    row.count().map(Generation)
}

fn given_up() -> StoreError {
    StoreError::Failed("the load stood still for so long that it was given up".into())
}
