//! Webhook deliveries that are owed. Each is written in the transaction of its event.

use std::collections::BTreeSet;

use lockgate_gate::Name;
use serde::Deserialize;

use crate::{
    AdminTx, Result, Store,
    sql::{Transaction, params, sql},
};

pub const WEBHOOK_KIND: &str = "webhook";
pub(crate) const APPROVALS_TOPIC: &str = "approvals";
const CHECKPOINTS_TOPIC: &str = "checkpoints";

/// An event to deliver to each of its tenant's webhooks that has its topic.
pub(crate) struct Notification {
    pub tenant: Name,
    pub id: String,
    pub body: String,
    pub at_ms: u64,
}

/// The part of a stored webhook that says which events it gets.
#[derive(Deserialize)]
struct Subscription {
    topic: String,
}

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
    /// How often it has been tried, including this time.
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

    /// `results` has each id with the time of its next try, or with `None` to delete the delivery.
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
        let notification =
            Notification { tenant: self.tenant.clone(), id: id.into(), body: body.into(), at_ms };
        enqueue(&mut self.transaction, CHECKPOINTS_TOPIC, &[notification]).await
    }

    pub async fn drop_deliveries(&mut self, webhook: &Name) -> Result<()> {
        let delete = sql(
            "DELETE FROM outbox WHERE tenant = ? AND webhook = ?",
            params![&self.tenant, webhook],
        );
        self.transaction.execute(delete).await.map(drop)
    }
}

/// Adds one delivery of each notification for each webhook that subscribes to `topic`.
pub(crate) async fn enqueue(
    transaction: &mut Transaction,
    topic: &str,
    notifications: &[Notification],
) -> Result<()> {
    let tenants: BTreeSet<_> = notifications.iter().map(|each| &each.tenant).collect();
    let wanted = tenants.into_iter().map(|tenant| params![tenant, WEBHOOK_KIND]).collect();
    let select = "SELECT tenant, name, value FROM ({rows}) AS wanted CROSS JOIN objects \
        WHERE tenant = column1 AND kind = column2";
    let mut deliveries = Vec::new();
    for mut row in transaction.with_rows(select, wanted).await? {
        let (tenant, webhook): (Name, Name) = (row.parsed()?, row.parsed()?);
        if row.json::<Subscription>()?.topic != topic {
            continue;
        }
        let own = notifications.iter().filter(|each| each.tenant == tenant);
        deliveries.extend(own.map(|each| {
            params![&tenant, &webhook, each.id.as_str(), each.body.as_str(), 0_u64, each.at_ms]
        }));
    }
    let insert = "INSERT INTO outbox (tenant, webhook, id, body, attempts, due_at_ms) {rows}";
    transaction.with_rows(insert, deliveries).await.map(drop)
}
