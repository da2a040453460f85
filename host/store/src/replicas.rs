//! Which servers share this database, and what they ask each other to compile.

use lockgate_gate::{Digest, Name};

use crate::{
    Liveness, Result, Store,
    sql::{Row, params, sql},
};

#[derive(Clone, Debug)]
pub struct ReplicaRecord {
    pub id: String,
    /// When it last wrote this record, which it does every second while it compiles for another.
    pub seen_at_ms: u64,
    /// A JSON array of the directories and tags that the replica watches.
    pub watchers: String,
}

#[derive(Clone, Debug)]
pub struct Warmup {
    pub id: String,
    pub tenant: Name,
    pub digest: Digest,
}

impl Store {
    /// Shows the replica as alive until the store is closed. Do this before it is named in any row.
    pub async fn hold_replica_lock(&self, id: &str) -> Result<()> {
        self.peers.hold_lock(id).await
    }

    pub async fn put_replica(&self, replica: ReplicaRecord) -> Result<()> {
        let upsert = sql(
            "INSERT INTO replicas (id, seen_at_ms, watchers) VALUES (?, ?, ?) \
             ON CONFLICT (id) DO UPDATE SET seen_at_ms = excluded.seen_at_ms, watchers = excluded.watchers",
            params![replica.id, replica.seen_at_ms, replica.watchers],
        );
        self.database.execute(upsert).await.map(drop)
    }

    /// Removes a replica's record, and what it was asked.
    pub async fn remove_replica(&self, id: &str) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        transaction.execute(sql("DELETE FROM replicas WHERE id = ?", params![id])).await?;
        transaction
            .execute(sql("DELETE FROM warmups WHERE replica NOT IN (SELECT id FROM replicas)", []))
            .await?;
        transaction.commit().await
    }

    pub async fn watchers_of_replica(&self, id: &str) -> Result<Option<String>> {
        let select = sql("SELECT watchers FROM replicas WHERE id = ?", params![id]);
        self.database.fetch_one(select, Row::next).await
    }

    pub async fn replicas_besides(&self, own: &str) -> Result<Vec<(ReplicaRecord, Liveness)>> {
        let select = sql(
            "SELECT id, seen_at_ms, watchers FROM replicas WHERE id <> ? ORDER BY id",
            params![own],
        );
        let read = |row: &mut Row| {
            Ok(ReplicaRecord { id: row.next()?, seen_at_ms: row.count()?, watchers: row.next()? })
        };
        let records = self.database.fetch_all(select, read).await?;
        let ids: Vec<_> = records.iter().map(|record| record.id.as_str()).collect();
        let liveness = self.peers.liveness(&self.database, &ids).await?;
        Ok(records.into_iter().zip(liveness).collect())
    }

    pub async fn ask_warmup(&self, replica: &str, warmup: &Warmup) -> Result<()> {
        let insert = sql(
            "INSERT INTO warmups (replica, id, tenant, digest) VALUES (?, ?, ?, ?)",
            params![replica, warmup.id.as_str(), &warmup.tenant, warmup.digest.to_string()],
        );
        self.database.execute(insert).await.map(drop)
    }

    pub async fn warmups_owed(&self, replica: &str) -> Result<Vec<Warmup>> {
        let select = sql(
            "SELECT id, tenant, digest FROM warmups WHERE replica = ? AND answer IS NULL",
            params![replica],
        );
        let read = |row: &mut Row| {
            Ok(Warmup { id: row.next()?, tenant: row.parsed()?, digest: row.parsed()? })
        };
        self.database.fetch_all(select, read).await
    }

    /// `problem` is empty if the bundle loaded.
    pub async fn answer_warmup(&self, replica: &str, id: &str, problem: &str) -> Result<()> {
        let update = sql(
            "UPDATE warmups SET answer = ? WHERE replica = ? AND id = ?",
            params![problem, replica, id],
        );
        self.database.execute(update).await.map(drop)
    }

    /// The replica's answer, which can be taken once.
    pub async fn take_warmup_answer(&self, replica: &str, id: &str) -> Result<Option<String>> {
        let select =
            sql("SELECT answer FROM warmups WHERE replica = ? AND id = ?", params![replica, id]);
        let answer = self.database.fetch_one(select, Row::next::<Option<String>>).await?.flatten();
        if answer.is_some() {
            let delete =
                sql("DELETE FROM warmups WHERE replica = ? AND id = ?", params![replica, id]);
            self.database.execute(delete).await?;
        }
        Ok(answer)
    }
}
