//! The console's sessions and one-time links.

use lockgate_gate::Digest;

use crate::{
    Result, Store,
    sql::{Row, params, sql},
};

impl Store {
    /// Returns false if the digest is taken.
    pub async fn add_session(
        &self,
        digest: Digest,
        expires_at_ms: u64,
        sealed: &[u8],
    ) -> Result<bool> {
        let insert = sql(
            "INSERT INTO sessions (digest, expires_at_ms, sealed) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            params![digest.as_bytes(), expires_at_ms, sealed],
        );
        Ok(self.database.execute(insert).await? == 1)
    }

    pub async fn session(&self, digest: Digest, now_ms: u64) -> Result<Option<Vec<u8>>> {
        let select = sql(
            "SELECT sealed FROM sessions WHERE digest = ? AND expires_at_ms > ?",
            params![digest.as_bytes(), now_ms],
        );
        self.database.fetch_one(select, Row::next).await
    }

    /// If several callers remove a session at once, only one of them gets true.
    pub async fn remove_session(&self, digest: Digest) -> Result<bool> {
        let delete = sql("DELETE FROM sessions WHERE digest = ?", params![digest.as_bytes()]);
        Ok(self.database.execute(delete).await? == 1)
    }

    pub async fn forget_sessions(&self, now_ms: u64) -> Result<()> {
        self.database
            .delete_if_any("sessions WHERE expires_at_ms <= ?", params![now_ms].into())
            .await
    }
}
