//! What runs are made from: blobs, bundles and keys.

use lockgate_gate::{BundleRef, Digest, Name};

use crate::{
    Result, Store, StoreError,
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

    /// Stores a bundle whole, and points its name at it.
    pub async fn put_bundle(
        &self,
        tenant: &Name,
        bundle: &BundleRef,
        blobs: &[&[u8]],
        now_ms: u64,
    ) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        for bytes in blobs {
            transaction.execute(insert_blob(tenant, bytes)).await?;
        }
        let digest = bundle.digest.to_string();
        let insert = sql(
            "INSERT INTO bundles (tenant, digest, name, created_at_ms) VALUES (?, ?, ?, ?) \
             ON CONFLICT DO NOTHING",
            params![tenant, digest.as_str(), &bundle.name, now_ms],
        );
        transaction.execute(insert).await?;
        let point = sql(
            "INSERT INTO bundle_names (tenant, name, digest) VALUES (?, ?, ?) \
             ON CONFLICT (tenant, name) DO UPDATE SET digest = excluded.digest",
            params![tenant, &bundle.name, digest],
        );
        transaction.execute(point).await?;
        transaction.commit().await
    }

    pub async fn find_bundle(
        &self,
        tenant: &Name,
        name_or_digest: &str,
    ) -> Result<Option<BundleRef>> {
        let text = match name_or_digest.parse::<Digest>() {
            Ok(_) => "SELECT name, digest FROM bundles WHERE tenant = ? AND digest = ?",
            Err(_) => "SELECT name, digest FROM bundle_names WHERE tenant = ? AND name = ?",
        };
        self.database.fetch_one(sql(text, params![tenant, name_or_digest]), read_bundle).await
    }

    /// What each name points to now.
    pub async fn named_bundles(&self, tenant: &Name) -> Result<Vec<BundleRef>> {
        let select = sql(
            "SELECT name, digest FROM bundle_names WHERE tenant = ? ORDER BY name",
            params![tenant],
        );
        self.database.fetch_all(select, read_bundle).await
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
        self.database
            .execute(sql(format!("DELETE FROM counters WHERE key IN ({select})"), due()))
            .await
    }
}

fn insert_blob(tenant: &Name, bytes: &[u8]) -> Statement {
    sql(
        "INSERT INTO blobs (tenant, digest, bytes) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        params![tenant, Digest::of(bytes).to_string(), bytes],
    )
}

fn read_bundle(row: &mut Row) -> Result<BundleRef> {
    Ok(BundleRef { name: row.parsed()?, digest: row.parsed()? })
}
