//! Sends what the outbox owes, signed as Standard Webhooks. Each endpoint has a task of its own,
//! so that a slow one delays no other.

use std::sync::{Arc, PoisonError};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use futures_util::future::join_all;
use hmac::{Hmac, KeyInit, Mac};
use lockgate_api::{Result, Webhook};
use lockgate_gate::Name;
use lockgate_store::{Delivery, Endpoint};
use reqwest::{Client, StatusCode};
use sha2::Sha256;

use super::webhooks::Webhooks;
use crate::{
    identity::ITSELF,
    objects::Object,
    outbound::{REQUEST_TIMEOUT, cause_of},
};

const ENDPOINTS_AT_ONCE: usize = 128;
const DELIVERIES_AT_ONCE: u64 = 16;
const LEASE_MS: u64 = 4 * REQUEST_TIMEOUT.as_millis() as u64;
/// After the last of these, about three days in all, a delivery is given up.
const RETRY_SECONDS: [u64; 10] = [1, 5, 30, 300, 1_800, 7_200, 18_000, 36_000, 86_400, 86_400];

pub fn signer(key: &[u8], id: &str, seconds: u64, body: &str) -> Result<Hmac<Sha256>, String> {
    let mac = Hmac::<Sha256>::new_from_slice(key).map_err(|error| error.to_string())?;
    Ok(mac.chain_update(format!("{id}.{seconds}.{body}")))
}

impl Webhooks {
    async fn deliver_all(&self, client: &Client, to: &Endpoint) -> Result<()> {
        let store = &self.store;
        while !self.tasks.stopping().is_cancelled() {
            let owed = store
                .lease_deliveries(
                    to,
                    self.clock.now_ms(),
                    self.clock.now_ms() + LEASE_MS,
                    DELIVERIES_AT_ONCE,
                )
                .await?;
            if owed.is_empty() {
                break;
            }
            let Some(stored) = store.object(&to.tenant, Webhook::KIND, to.webhook.as_str()).await?
            else {
                store
                    .finish_deliveries(
                        to,
                        owed.into_iter().map(|delivery| (delivery.id, None)).collect(),
                    )
                    .await?;
                continue;
            };
            let (secret, url) = self.webhook_secret(&to.tenant, &to.webhook, stored)?;
            let answers =
                join_all(owed.iter().map(|delivery| self.send(client, &url, &secret, delivery)))
                    .await;
            if answers.contains(&Ok(StatusCode::GONE)) {
                // The standard's way for a receiver to say "never again".
                return self
                    .remove_webhook_as(&to.tenant, &to.webhook, &Name::constant(ITSELF))
                    .await
                    .map(drop);
            }
            let results = owed
                .into_iter()
                .zip(answers)
                .map(|(delivery, answer)| self.after(to, delivery, answer));
            store.finish_deliveries(to, results.collect()).await?;
        }
        Ok(())
    }

    async fn send(
        &self,
        client: &Client,
        url: &str,
        secret: &[u8],
        delivery: &Delivery,
    ) -> Result<StatusCode, String> {
        let url = self.addresses.checked_url(url)?;
        let seconds = self.clock.now_ms() / 1000;
        let signature = signer(secret, &delivery.id, seconds, &delivery.body)?.finalize();
        let request = client
            .post(url)
            .timeout(REQUEST_TIMEOUT)
            .header("content-type", "application/json")
            .header("webhook-id", &delivery.id)
            .header("webhook-timestamp", seconds)
            .header(
                "webhook-signature",
                format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes())),
            )
            .body(delivery.body.clone());
        request.send().await.map(|response| response.status()).map_err(|error| cause_of(&error))
    }

    /// The delivery's id, and when to try it again.
    fn after(
        &self,
        to: &Endpoint,
        delivery: Delivery,
        answer: Result<StatusCode, String>,
    ) -> (String, Option<u64>) {
        let cause = match answer {
            Ok(status) if status.is_success() => return (delivery.id, None),
            Ok(status) => status.to_string(),
            Err(cause) => cause,
        };
        self.metrics.webhook_failures.inc();
        let wait = RETRY_SECONDS.get(delivery.attempts.saturating_sub(1) as usize);
        tracing::warn!(tenant = %to.tenant, webhook = %to.webhook, id = delivery.id, given_up = wait.is_none(), "a delivery failed: {cause}");
        (delivery.id, wait.map(|seconds| self.clock.now_ms() + seconds * 1000))
    }

    /// Starts delivering to each endpoint that is owed something.
    pub(crate) async fn dispatch(self: &Arc<Self>) -> Result<()> {
        let owed = self.store.endpoints_owed(self.clock.now_ms()).await?;
        let mut busy = self.busy.lock().unwrap_or_else(PoisonError::into_inner);
        busy.retain(|_, task| !task.is_finished());
        for endpoint in owed {
            if busy.len() == ENDPOINTS_AT_ONCE || busy.contains_key(&endpoint) {
                continue;
            }
            let (this, client, to) = (
                Arc::clone(self),
                self.addresses.client_in(&self.client)?.clone(),
                endpoint.clone(),
            );
            let task = tokio::spawn(async move {
                if let Err(error) = this.deliver_all(&client, &to).await {
                    tracing::warn!(tenant = %to.tenant, webhook = %to.webhook, "deliveries must wait: {error}");
                }
            });
            busy.insert(endpoint, task);
        }
        Ok(())
    }
}
