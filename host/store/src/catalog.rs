//! Stores blobs and notes about keys, and deletes expired counters.

use lockgate_gate::{Digest, Name};

use crate::{
    Result, Store, StoreError,
    sql::{Row, params, sql},
};

impl Store {
    /// `digest` must be that of `bytes`.
    pub async fn put_blob(&self, tenant: &Name, digest: Digest, bytes: &[u8]) -> Result<()> {
        // Reading first keeps a module that is here already from holding up the commits.
        if self.has_blob(tenant, digest).await? {
            return Ok(());
        }
        let insert = sql(
            "INSERT INTO blobs (tenant, digest, bytes) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            params![tenant, digest.to_string(), bytes],
        );
        self.database.execute(insert).await.map(drop)
    }

    pub async fn has_blob(&self, tenant: &Name, digest: Digest) -> Result<bool> {
        let key = params![tenant, digest.to_string()];
        let select = sql("SELECT digest FROM blobs WHERE tenant = ? AND digest = ?", key);
        Ok(!self.database.fetch(select).await?.is_empty())
    }

    /// The bytes that `digest` names, checked against it.
    pub async fn blob(&self, tenant: &Name, digest: Digest) -> Result<Vec<u8>> {
        let select = sql(
            "SELECT bytes FROM blobs WHERE tenant = ? AND digest = ?",
            params![tenant, digest.to_string()],
        );
        let damaged = |how| StoreError::Damaged(format!("the blob {digest} {how}"));
        let bytes = self.database.fetch_one(select, Row::next::<Vec<u8>>).await?;
        let bytes = bytes.ok_or_else(|| damaged("is missing"))?;
        let checked =
            tokio::task::spawn_blocking(move || (Digest::of(&bytes) == digest).then_some(bytes));
        checked.await?.ok_or_else(|| damaged("has been altered"))
    }

    /// Does nothing if the name is taken.
    pub async fn put_key_note(&self, name: &str, note: &[u8]) -> Result<()> {
        let insert = sql(
            "INSERT INTO key_notes (name, note) VALUES (?, ?) ON CONFLICT DO NOTHING",
            params![name, note],
        );
        self.database.execute(insert).await.map(drop)
    }

    pub async fn key_notes(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let select = sql("SELECT name, note FROM key_notes", []);
        self.database.fetch_all(select, |row| Ok((row.next()?, row.next()?))).await
    }

    /// Deletes up to `limit` counters that have expired.
    pub async fn forget_counters(&self, expired_before_ms: u64, limit: u64) -> Result<u64> {
        let due = || params![expired_before_ms, limit];
        let select = "SELECT key FROM counters WHERE expires_at_ms < ? LIMIT ?";
        // Reading first keeps an idle server from taking the write lock.
        if self.database.fetch(sql(select, due())).await?.is_empty() {
            return Ok(0);
        }
        let mut transaction = self.database.begin().await?;
        let unlocked = transaction.locking("FOR UPDATE SKIP LOCKED");
        let forgotten = transaction
            .execute(sql(format!("DELETE FROM counters WHERE key IN ({select} {unlocked})"), due()))
            .await?;
        transaction.commit().await.map(|()| forgotten)
    }
}
