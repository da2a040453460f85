//! An external system's answer to a card, signed as Standard Webhooks are, with its webhook's secret.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use hmac::Mac;
use lockgate_api::{CardDecided, CardDecision, Error, ExternalAnswer, Result, Webhook};
use lockgate_gate::{ApprovalId, Name, permissions::Answerer};

use super::{cards::Approvals, deliver::signer};
use crate::objects::Object;

const SKEW_SECONDS_MAX: u64 = 300;

/// The headers `webhook-id`, `webhook-timestamp` and `webhook-signature`, and the body.
pub struct Signed<'a> {
    pub id: &'a str,
    pub timestamp: &'a str,
    pub signature: &'a str,
    pub body: &'a str,
}

impl Approvals {
    /// Any failure to prove who sent it looks the same.
    pub async fn answer_externally(
        &self,
        id: &ApprovalId,
        signed: Signed<'_>,
    ) -> Result<CardDecided> {
        let card = self.store.approval(id).await?.ok_or(Error::Unauthenticated)?;
        let evidence = self.evidence.stored_evidence(&card.run_id, &card.call_id).await?;
        let asks = evidence.and_then(|evidence| evidence.asks_of(id)).unwrap_or_default();
        let Some(Answerer::External(webhook)) = asks.first().and_then(|ask| ask.answerer()) else {
            return Err(Error::Unauthenticated);
        };
        let row = self.store.object(&card.tenant, Webhook::KIND, webhook.as_str()).await?;
        let (key, _) = self.webhooks.webhook_secret(
            &card.tenant,
            webhook,
            row.ok_or(Error::Unauthenticated)?,
        )?;
        let seconds = signed.timestamp.parse::<u64>().ok();
        let seconds = seconds
            .filter(|seconds| seconds.abs_diff(self.clock.now_ms() / 1000) <= SKEW_SECONDS_MAX);
        let mac = signer(&key, signed.id, seconds.ok_or(Error::Unauthenticated)?, signed.body)
            .map_err(Error::damaged)?;
        let mut given = signed
            .signature
            .split(' ')
            .filter_map(|each| BASE64_STANDARD.decode(each.strip_prefix("v1,")?).ok());
        if !given.any(|signature| mac.clone().verify_slice(&signature).is_ok()) {
            return Err(Error::Unauthenticated);
        }
        let ExternalAnswer { approval_id, decision, message } =
            serde_json::from_str(signed.body).map_err(|error| Error::invalid("the body", error))?;
        if approval_id != *id {
            return Err(Error::invalid("approval_id", "it is not this card's"));
        }
        let mut answer = CardDecision::from(decision);
        answer.message = message;
        let by: Name =
            format!("{:.55}@external", webhook.as_str()).parse().map_err(Error::damaged)?;
        self.decide_card(id, by, |_| false, answer).await
    }
}
