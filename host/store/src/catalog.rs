//! What runs are made from: blobs, bundles and keys.

use lockgate_gate::{BundleRef, Digest, Name};

use crate::{
    AdminTx, Result, Store, StoreError,
    sql::{Row, Statement, params, sql},
};

impl Store {
    pub async fn put_blob(&self, tenant: &Name, bytes: &[u8]) -> Result<()> {
        self.database.execute(insert_blob(tenant, bytes)).await.map(drop)
    }

    /// The bytes that `digest` names, checked against it.
    pub async fn blob(&self, tenant: &Name, digest: Digest) -> Result<Vec<u8>> {
        let select = sql(
            "SELECT bytes FROM blobs WHERE tenant = ? AND digest = ?",
            params![tenant, digest.to_string()],
        );
        match self.database.fetch_one(select, Row::next::<Vec<u8>>).await? {
            Some(bytes) if Digest::of(&bytes) == digest => Ok(bytes),
            Some(_) => Err(StoreError::Damaged(format!("the blob {digest} has been altered"))),
            None => Err(StoreError::Damaged(format!("the blob {digest} is missing"))),
        }
    }

    /// The name of a bundle that was once published with this digest.
    pub async fn bundle_name(&self, tenant: &Name, digest: Digest) -> Result<Option<Name>> {
        let select = sql(
            "SELECT name FROM bundles WHERE tenant = ? AND digest = ?",
            params![tenant, digest.to_string()],
        );
        self.database.fetch_one(select, Row::parsed).await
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

impl AdminTx {
    pub async fn put_bundle(
        &mut self,
        bundle: &BundleRef,
        blobs: &[&[u8]],
        now_ms: u64,
    ) -> Result<()> {
        for bytes in blobs {
            self.transaction.execute(insert_blob(&self.tenant, bytes)).await?;
        }
        let insert = sql(
            "INSERT INTO bundles (tenant, digest, name, created_at_ms) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            params![&self.tenant, bundle.digest.to_string(), &bundle.name, now_ms],
        );
        self.transaction.execute(insert).await.map(drop)
    }
}

fn insert_blob(tenant: &Name, bytes: &[u8]) -> Statement {
    sql(
        "INSERT INTO blobs (tenant, digest, bytes) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        params![tenant, Digest::of(bytes).to_string(), bytes],
    )
}
