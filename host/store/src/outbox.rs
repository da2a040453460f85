//! Webhook deliveries that are owed. Each is written in the transaction of its event.

use lockgate_gate::Name;

use crate::{
    AdminTx, Result, Store,
    sql::{params, sql},
};

pub const WEBHOOK_KIND: &str = "webhook";

/// One row for each of the tenant's webhooks for approvals. The columns given are tenant, id, body and time.
pub(crate) const ENQUEUE: &str = "INSERT INTO outbox (tenant, webhook, id, body, attempts, due_at_ms) \
    SELECT tenant, name, column2, column3, 0, column4 FROM ({rows}) AS given CROSS JOIN objects \
    WHERE tenant = column1 AND kind = 'webhook' AND value LIKE '%\"topic\":\"approvals\"%'";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub tenant: Name,
    pub webhook: Name,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: String,
    /// The event, as the ledger serves it.
    pub body: String,
    /// This one included.
    pub attempts: u64,
}

impl Store {
    pub async fn endpoints_owed(&self, now_ms: u64) -> Result<Vec<Endpoint>> {
        let select = sql(
            "SELECT DISTINCT tenant, webhook FROM outbox WHERE due_at_ms <= ?",
            params![now_ms],
        );
        self.database
            .fetch_all(select, |row| Ok(Endpoint { tenant: row.parsed()?, webhook: row.parsed()? }))
            .await
    }

    /// Takes due deliveries until `lease_end_ms`. If this replica dies, they then fall due again.
    pub async fn lease_deliveries(
        &self,
        to: &Endpoint,
        now_ms: u64,
        lease_end_ms: u64,
        limit: u64,
    ) -> Result<Vec<Delivery>> {
        let mut transaction = self.database.begin().await?;
        let text = format!(
            "WITH due AS MATERIALIZED (SELECT id FROM outbox WHERE tenant = ? AND webhook = ? AND due_at_ms <= ? \
             ORDER BY due_at_ms LIMIT ? {}) \
             UPDATE outbox SET due_at_ms = ?, attempts = attempts + 1 \
             WHERE tenant = ? AND webhook = ? AND id IN (SELECT id FROM due) RETURNING id, body, attempts",
            transaction.locking("FOR UPDATE SKIP LOCKED")
        );
        let values =
            params![&to.tenant, &to.webhook, now_ms, limit, lease_end_ms, &to.tenant, &to.webhook];
        let rows = transaction.fetch(sql(text, values)).await?;
        transaction.commit().await?;
        rows.into_iter()
            .map(|mut row| {
                Ok(Delivery { id: row.next()?, body: row.next()?, attempts: row.count()? })
            })
            .collect()
    }

    /// Each id with the time of its next try, or with `None` if it is done with.
    pub async fn finish_deliveries(
        &self,
        to: &Endpoint,
        results: Vec<(String, Option<u64>)>,
    ) -> Result<()> {
        let mut transaction = self.database.begin().await?;
        for (id, retry_at_ms) in results {
            let statement = match retry_at_ms {
                Some(at_ms) => sql(
                    "UPDATE outbox SET due_at_ms = ? WHERE tenant = ? AND webhook = ? AND id = ?",
                    params![at_ms, &to.tenant, &to.webhook, id],
                ),
                None => sql(
                    "DELETE FROM outbox WHERE tenant = ? AND webhook = ? AND id = ?",
                    params![&to.tenant, &to.webhook, id],
                ),
            };
            transaction.execute(statement).await?;
        }
        transaction.commit().await
    }
}

impl AdminTx {
    pub async fn enqueue_checkpoint(&mut self, id: &str, body: &str, at_ms: u64) -> Result<()> {
        let insert = ENQUEUE.replace("approvals", "checkpoints");
        self.transaction
            .with_rows(&insert, vec![params![&self.tenant, id, body, at_ms]])
            .await
            .map(drop)
    }

    pub async fn drop_deliveries(&mut self, webhook: &Name) -> Result<()> {
        let delete = sql(
            "DELETE FROM outbox WHERE tenant = ? AND webhook = ?",
            params![&self.tenant, webhook],
        );
        self.transaction.execute(delete).await.map(drop)
    }
}
