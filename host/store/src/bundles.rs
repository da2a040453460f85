//! The bundles that were pushed, the moves of their names, and the runs that hold them.

use lockgate_gate::{BundleRef, Digest, Name, RunId};

use crate::{
    AdminTx, Result, Store,
    sql::{Param, Row, Statement, params, sql},
};

#[derive(Clone, Debug)]
pub struct BundleRecord {
    pub bundle: BundleRef,
    /// When the bundle was first pushed. `pushed_by` is also of that push.
    pub pushed_at_ms: u64,
    pub pushed_by: Name,
    /// How often its name had moved when it was last pushed.
    pub pushed_over: u64,
    /// A JSON array of signatures, each checked when it was pushed.
    pub signatures: String,
    /// The blob that holds its test cases.
    pub tests: Option<Digest>,
    /// The blob that holds the tools that its policies are written for.
    pub contract: Option<Digest>,
    pub is_revoked: bool,
}

#[derive(Clone, Debug)]
pub struct MoveRecord {
    pub number: u64,
    pub digest: Digest,
    pub at_ms: u64,
    pub body: String,
}

/// A run's id and its row number. Newer runs have higher numbers.
#[derive(Clone, Debug)]
pub struct HeldRun {
    pub number: u64,
    pub id: RunId,
}

const COLUMNS: &str =
    "name, digest, pushed_at_ms, pushed_by, pushed_over, signatures, tests, contract, revoked";

fn select_bundle(tenant: &Name, digest: Digest) -> Statement {
    let text = format!("SELECT {COLUMNS} FROM bundles WHERE tenant = ? AND digest = ?");
    sql(text, params![tenant, digest.to_string()])
}

fn read_bundle(row: &mut Row) -> Result<BundleRecord> {
    Ok(BundleRecord {
        bundle: BundleRef { name: row.parsed()?, digest: row.parsed()? },
        pushed_at_ms: row.count()?,
        pushed_by: row.parsed()?,
        pushed_over: row.count()?,
        signatures: row.next()?,
        tests: row.optional_parsed()?,
        contract: row.optional_parsed()?,
        is_revoked: row.count()? != 0,
    })
}

fn read_held_run(row: &mut Row) -> Result<HeldRun> {
    Ok(HeldRun { number: row.count()?, id: row.parsed()? })
}

impl Store {
    pub async fn bundle(&self, tenant: &Name, digest: Digest) -> Result<Option<BundleRecord>> {
        self.database.fetch_one(select_bundle(tenant, digest), read_bundle).await
    }

    /// The latest pushes under a name, newest first.
    pub async fn bundles_named(
        &self,
        tenant: &Name,
        name: &Name,
        limit: u64,
    ) -> Result<Vec<BundleRecord>> {
        let text = format!(
            "SELECT {COLUMNS} FROM bundles WHERE tenant = ? AND name = ? ORDER BY pushed_at_ms DESC LIMIT ?"
        );
        self.database.fetch_all(sql(text, params![tenant, name, limit]), read_bundle).await
    }

    /// The manifest of every bundle that the tenant has pushed, as it is stored.
    pub async fn bundle_manifests(&self, tenant: &Name) -> Result<Vec<Vec<u8>>> {
        let select = sql(
            "SELECT bytes FROM bundles JOIN blobs USING (tenant, digest) WHERE tenant = ?",
            params![tenant],
        );
        self.database.fetch_all(select, Row::next::<Vec<u8>>).await
    }

    /// Every name that something was pushed under.
    pub async fn bundle_names(&self, tenant: &Name) -> Result<Vec<Name>> {
        let select = sql(
            "SELECT DISTINCT name FROM bundles WHERE tenant = ? ORDER BY name",
            params![tenant],
        );
        self.database.fetch_all(select, Row::parsed).await
    }

    /// Newest first.
    pub async fn moves(
        &self,
        tenant: &Name,
        name: &Name,
        before: u64,
        limit: u64,
    ) -> Result<Vec<String>> {
        let select = sql(
            "SELECT body FROM bundle_moves WHERE tenant = ? AND name = ? AND number < ? ORDER BY number DESC LIMIT ?",
            params![tenant, name, before, limit],
        );
        self.database.fetch_all(select, Row::next).await
    }

    /// Returns the name's last move at or before `at_ms`.
    pub async fn last_move(
        &self,
        tenant: &Name,
        name: &Name,
        at_ms: u64,
    ) -> Result<Option<String>> {
        let select = sql(
            "SELECT body FROM bundle_moves WHERE tenant = ? AND name = ? AND at_ms <= ? ORDER BY number DESC LIMIT 1",
            params![tenant, name, at_ms],
        );
        self.database.fetch_one(select, Row::next).await
    }

    pub async fn runs_holding_digest(
        &self,
        tenant: &Name,
        bundle: &BundleRef,
        after: u64,
        limit: u64,
    ) -> Result<Vec<HeldRun>> {
        let select = sql(
            "SELECT number, id FROM run_bundles AS held CROSS JOIN runs \
             WHERE held.tenant = ? AND name = ? AND run > ? AND digest = ? AND number = run ORDER BY run LIMIT ?",
            params![tenant, &bundle.name, after, bundle.digest.to_string(), limit],
        );
        self.database.fetch_all(select, read_held_run).await
    }

    pub async fn was_ever_active(&self, tenant: &Name, bundle: &BundleRef) -> Result<bool> {
        let select = sql(
            "SELECT number FROM bundle_moves WHERE tenant = ? AND name = ? AND digest = ? LIMIT 1",
            params![tenant, &bundle.name, bundle.digest.to_string()],
        );
        Ok(!self.database.fetch(select).await?.is_empty())
    }

    /// How many runs that have not ended hold each digest of a name.
    pub async fn count_live_runs(&self, tenant: &Name, name: &Name) -> Result<Vec<(Digest, u64)>> {
        let select = sql(
            "SELECT digest, count(*) FROM run_bundles AS held CROSS JOIN run_state \
             WHERE tenant = ? AND name = ? AND run_state.run = held.run AND ended = 0 GROUP BY digest",
            params![tenant, name],
        );
        self.database.fetch_all(select, |row| Ok((row.parsed()?, row.count()?))).await
    }

    pub async fn live_runs_holding(
        &self,
        tenant: &Name,
        bundle: &BundleRef,
        after: u64,
        limit: u64,
    ) -> Result<Vec<HeldRun>> {
        let select = sql(
            "SELECT number, id FROM run_bundles AS held CROSS JOIN run_state CROSS JOIN runs \
             WHERE held.tenant = ? AND name = ? AND held.run > ? AND digest = ? \
             AND run_state.run = held.run AND ended = 0 AND number = held.run ORDER BY held.run LIMIT ?",
            params![tenant, &bundle.name, after, bundle.digest.to_string(), limit],
        );
        self.database.fetch_all(select, read_held_run).await
    }

    /// The runs from number `from` on that hold any version of a name, and have an event at `since_ms` or later.
    pub async fn runs_holding(
        &self,
        tenant: &Name,
        name: &Name,
        mut from: u64,
        since_ms: u64,
        limit: u64,
    ) -> Result<Vec<HeldRun>> {
        #[derive(serde::Deserialize)]
        struct Timed {
            at_ms: u64,
        }
        let mut runs = Vec::new();
        while (runs.len() as u64) < limit {
            // Only an event's body has its time.
            let select = sql(
                "SELECT number, id, (SELECT body FROM events WHERE events.run = number \
                 AND events.seq = (SELECT seq FROM run_state WHERE run_state.run = number)) \
                 FROM run_bundles AS held CROSS JOIN runs \
                 WHERE held.tenant = ? AND name = ? AND held.run >= ? AND number = held.run ORDER BY held.run LIMIT ?",
                params![tenant, name, from, limit],
            );
            let read = |row: &mut Row| Ok((read_held_run(row)?, row.json::<Timed>()?.at_ms));
            let batch = self.database.fetch_all(select, read).await?;
            let Some((last, _)) = batch.last() else { break };
            from = last.number + 1;
            runs.extend(
                batch.into_iter().filter(|(_, at_ms)| *at_ms >= since_ms).map(|(run, _)| run),
            );
        }
        runs.dedup_by_key(|run| run.number);
        Ok(runs)
    }

    pub async fn latest_run_holding(&self, tenant: &Name, name: &Name) -> Result<Option<RunId>> {
        let select = sql(
            "SELECT id FROM run_bundles AS held CROSS JOIN runs \
             WHERE held.tenant = ? AND name = ? AND number = run ORDER BY run DESC LIMIT 1",
            params![tenant, name],
        );
        self.database.fetch_one(select, Row::parsed).await
    }

    /// Revoked bundles whose runs may not all have ended, with their tenants.
    pub async fn unfinished_revocations(&self) -> Result<Vec<(Name, BundleRef)>> {
        let select = sql("SELECT tenant, name, digest FROM bundles WHERE revoked = 1", []);
        let read = |row: &mut Row| {
            Ok((row.parsed()?, BundleRef { name: row.parsed()?, digest: row.parsed()? }))
        };
        self.database.fetch_all(select, read).await
    }

    pub async fn finish_revocation(&self, tenant: &Name, digest: Digest) -> Result<()> {
        self.database.execute(set_revoked(tenant, digest, Revocation::Finished)).await.map(drop)
    }
}

/// The values of the column `revoked`, which is 0 for a bundle that is not revoked.
enum Revocation {
    /// Some runs that hold the bundle may not have ended yet.
    Started = 1,
    Finished = 2,
}

fn set_revoked(tenant: &Name, digest: Digest, stage: Revocation) -> Statement {
    sql(
        "UPDATE bundles SET revoked = ? WHERE tenant = ? AND digest = ?",
        params![stage as u64, tenant, digest.to_string()],
    )
}

impl AdminTx {
    pub async fn bundle(&mut self, digest: Digest) -> Result<Option<BundleRecord>> {
        let mut rows = self.transaction.fetch(select_bundle(&self.tenant, digest)).await?;
        rows.first_mut().map(read_bundle).transpose()
    }

    /// It never lifts a revocation, or changes who pushed the bundle first and when.
    pub async fn put_bundle(&mut self, record: &BundleRecord) -> Result<()> {
        let upsert = sql(
            "INSERT INTO bundles (tenant, name, digest, pushed_at_ms, pushed_by, pushed_over, signatures, tests, contract) \
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, digest) DO UPDATE SET \
             pushed_over = excluded.pushed_over, signatures = excluded.signatures, tests = excluded.tests, \
             contract = excluded.contract",
            params![
                &self.tenant,
                &record.bundle.name,
                record.bundle.digest.to_string(),
                record.pushed_at_ms,
                &record.pushed_by,
                record.pushed_over,
                record.signatures.as_str(),
                Param::Text(record.tests.map(|digest| digest.to_string())),
                Param::Text(record.contract.map(|digest| digest.to_string())),
            ],
        );
        self.transaction.execute(upsert).await.map(drop)
    }

    pub async fn add_move(&mut self, name: &Name, record: MoveRecord) -> Result<()> {
        let insert = sql(
            "INSERT INTO bundle_moves (tenant, name, number, digest, at_ms, body) VALUES (?, ?, ?, ?, ?, ?)",
            params![
                &self.tenant,
                name,
                record.number,
                record.digest.to_string(),
                record.at_ms,
                record.body
            ],
        );
        self.transaction.execute(insert).await.map(drop)
    }

    pub async fn start_revocation(&mut self, digest: Digest) -> Result<()> {
        self.transaction
            .execute(set_revoked(&self.tenant, digest, Revocation::Started))
            .await
            .map(drop)
    }
}
