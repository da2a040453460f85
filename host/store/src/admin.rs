//! Tenants, and the things that their administrators set. Each change commits with its audit entry.

use lockgate_gate::{Digest, Name};
use lockgate_ledger::{AuditEvent, Chain, Entry};

use crate::{
    Result, Store, StoreError,
    read::read_entry,
    sql::{Row, Transaction, params, sql},
};

/// A member, token, profile, webhook, hold, bundle name, or a tenant's settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectRecord {
    /// The object as JSON, which is copied into the audit log.
    pub value: String,
    /// A hash or a sealed secret. It is left out of the audit log.
    pub secret: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub tenant: Name,
    pub kind: Name,
    pub name: Name,
}

/// A transaction that holds one tenant's lock. Dropping it changes nothing.
pub struct AdminTx {
    pub(crate) transaction: Transaction,
    pub(crate) tenant: Name,
    pub(crate) audit: Chain,
}

const SELECT_OBJECT: &str =
    "SELECT value, secret FROM objects WHERE tenant = ? AND kind = ? AND name = ?";

impl Store {
    pub async fn administer(&self, tenant: &Name) -> Result<AdminTx> {
        AdminTx::lock(self.database.begin_beside_reads().await?, tenant).await
    }

    /// `None` if the tenant exists already.
    pub async fn create_tenant(&self, tenant: &Name) -> Result<Option<AdminTx>> {
        let mut transaction = self.database.begin_beside_reads().await?;
        let insert = sql(
            "INSERT INTO tenants (name, audit_seq, audit_head) VALUES (?, 0, ?) ON CONFLICT DO NOTHING",
            params![tenant, Chain::default().head.as_bytes()],
        );
        match transaction.execute(insert).await? {
            0 => Ok(None),
            _ => AdminTx::lock(transaction, tenant).await.map(Some),
        }
    }

    pub async fn tenants(&self) -> Result<Vec<Name>> {
        self.database
            .fetch_all(sql("SELECT name FROM tenants ORDER BY name", []), Row::parsed)
            .await
    }

    pub async fn object(
        &self,
        tenant: &Name,
        kind: &str,
        name: &str,
    ) -> Result<Option<ObjectRecord>> {
        self.database.fetch_one(sql(SELECT_OBJECT, params![tenant, kind, name]), read_object).await
    }

    /// Names and values, in order of name.
    pub async fn objects(
        &self,
        tenant: &Name,
        kind: &str,
        after: &str,
        limit: u64,
    ) -> Result<Vec<(Name, String)>> {
        let select = sql(
            "SELECT name, value FROM objects WHERE tenant = ? AND kind = ? AND name > ? ORDER BY name LIMIT ?",
            params![tenant, kind, after, limit],
        );
        self.database.fetch_all(select, |row| Ok((row.parsed()?, row.next()?))).await
    }

    /// As [`Store::objects`], but with each object's secret.
    pub async fn object_records(
        &self,
        tenant: &Name,
        kind: &str,
        after: &str,
        limit: u64,
    ) -> Result<Vec<(Name, ObjectRecord)>> {
        let select = sql(
            "SELECT name, value, secret FROM objects WHERE tenant = ? AND kind = ? AND name > ? ORDER BY name LIMIT ?",
            params![tenant, kind, after, limit],
        );
        self.database.fetch_all(select, |row| Ok((row.parsed()?, read_object(row)?))).await
    }

    pub async fn audit_log(&self, tenant: &Name, after: u64, limit: u64) -> Result<Vec<Entry>> {
        let select = sql(
            "SELECT seq, body, hash FROM audit WHERE tenant = ? AND seq > ? ORDER BY seq LIMIT ?",
            params![tenant, after, limit],
        );
        self.database.fetch_all(select, read_entry).await
    }

    /// Newest first.
    pub async fn audit_log_before(
        &self,
        tenant: &Name,
        before: u64,
        limit: u64,
    ) -> Result<Vec<Entry>> {
        let select = sql(
            "SELECT seq, body, hash FROM audit WHERE tenant = ? AND seq < ? ORDER BY seq DESC LIMIT ?",
            params![tenant, before, limit],
        );
        self.database.fetch_all(select, read_entry).await
    }
}

impl AdminTx {
    async fn lock(mut transaction: Transaction, tenant: &Name) -> Result<Self> {
        let text = format!(
            "SELECT audit_seq, audit_head FROM tenants WHERE name = ? {}",
            transaction.locking("FOR UPDATE")
        );
        let row = transaction.fetch(sql(text, params![tenant])).await?.pop();
        let mut row =
            row.ok_or_else(|| StoreError::Damaged(format!("the tenant `{tenant}` is missing")))?;
        let audit = Chain { seq: row.count()?, head: Digest::from_bytes(row.hash()?) };
        Ok(Self { transaction, tenant: tenant.clone(), audit })
    }

    pub async fn object(&mut self, kind: &str, name: &str) -> Result<Option<ObjectRecord>> {
        let mut rows =
            self.transaction.fetch(sql(SELECT_OBJECT, params![&self.tenant, kind, name])).await?;
        rows.first_mut().map(read_object).transpose()
    }

    /// Each name and value of a kind.
    pub async fn objects(&mut self, kind: &str) -> Result<Vec<(Name, String)>> {
        let select = sql(
            "SELECT name, value FROM objects WHERE tenant = ? AND kind = ?",
            params![&self.tenant, kind],
        );
        let mut rows = self.transaction.fetch(select).await?;
        rows.iter_mut().map(|row| Ok((row.parsed()?, row.next()?))).collect()
    }

    /// Sets or removes an object, and logs who did, with the old value and the new. Setting what
    /// is there already logs nothing.
    pub async fn set(
        &mut self,
        kind: &str,
        name: &str,
        new: Option<ObjectRecord>,
        by: &Name,
        at_ms: u64,
    ) -> Result<()> {
        let old = self.object(kind, name).await?;
        if old == new {
            return Ok(());
        }
        let values = [&old, &new].map(|record| record.as_ref().map(|record| record.value.as_str()));
        self.add_audit_entry(kind, name, values, by, at_ms).await?;
        let tenant = &self.tenant;
        let change = match new {
            Some(new) => sql(
                "INSERT INTO objects (tenant, kind, name, value, secret) VALUES (?, ?, ?, ?, ?) \
                 ON CONFLICT (tenant, kind, name) DO UPDATE SET value = excluded.value, secret = excluded.secret",
                params![tenant, kind, name, new.value, new.secret],
            ),
            None => sql(
                "DELETE FROM objects WHERE tenant = ? AND kind = ? AND name = ?",
                params![tenant, kind, name],
            ),
        };
        self.transaction.execute(change).await.map(drop)
    }

    /// Logs a change, with the old value and the new as JSON. [`AdminTx::set`] does this for an object.
    pub async fn add_audit_entry(
        &mut self,
        kind: &str,
        name: &str,
        [old, new]: [Option<&str>; 2],
        by: &Name,
        at_ms: u64,
    ) -> Result<()> {
        let tenant = &self.tenant;
        let entry = self
            .audit
            .append_audit(&AuditEvent { tenant, at_ms, by, kind, name, old, new })
            .map_err(|error| StoreError::Damaged(error.to_string()))?;
        let (seq, hash) = (entry.seq, entry.hash.as_bytes());
        let log = sql(
            "INSERT INTO audit (tenant, seq, hash, body) VALUES (?, ?, ?, ?)",
            params![tenant, seq, hash, entry.body],
        );
        let advance = sql(
            "UPDATE tenants SET audit_seq = ?, audit_head = ? WHERE name = ?",
            params![seq, hash, tenant],
        );
        for statement in [log, advance] {
            self.transaction.execute(statement).await?;
        }
        Ok(())
    }

    /// Replaces an object's secret alone, which the audit log would not show anyway.
    pub async fn reseal(&mut self, kind: &str, name: &str, secret: Vec<u8>) -> Result<()> {
        let update = sql(
            "UPDATE objects SET secret = ? WHERE tenant = ? AND kind = ? AND name = ?",
            params![Some(secret), &self.tenant, kind, name],
        );
        self.transaction.execute(update).await.map(drop)
    }

    pub async fn commit(self) -> Result<()> {
        self.transaction.commit().await
    }
}

fn read_object(row: &mut Row) -> Result<ObjectRecord> {
    Ok(ObjectRecord { value: row.next()?, secret: row.next()? })
}
