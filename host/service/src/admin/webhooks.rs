//! Where a tenant wants to hear of its cards, or keep its checkpoints.

use base64::{Engine, prelude::BASE64_STANDARD};
use lockgate_gate::Name;
use lockgate_store::{ObjectRecord, WEBHOOK_KIND};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Named, Object};
use crate::{Caller, Error, Lockgate, Result, access::Action, outbound::Leave};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewWebhook {
    pub url: String,
    #[serde(default)]
    pub topic: Topic,
}

/// A field that is absent stays as it is.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WebhookChange {
    /// A new webhook needs one.
    pub url: Option<String>,
    pub topic: Option<Topic>,
    /// Gives it a new secret. The old one stops working at once.
    pub rotate_secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topic {
    /// Each card that is opened or decided.
    #[default]
    Approvals,
    /// Each signed checkpoint of the log.
    Checkpoints,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Webhook {
    /// The scheme, host and port. The rest of a URL is often a secret, so it is sealed with the key.
    pub origin: String,
    pub topic: Topic,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct WebhookCreated {
    pub name: Name,
    pub url: String,
    /// `whsec_` and base64, as Standard Webhooks libraries take it. Shown only here.
    pub secret: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct WebhookChanged {
    pub name: Name,
    /// Null unless it was given.
    pub url: Option<String>,
    pub topic: Topic,
    /// Null unless it is new. Shown only here.
    pub secret: Option<String>,
}

impl Object for Webhook {
    const KIND: &str = WEBHOOK_KIND;
}

impl Webhook {
    /// What is sealed is the signing key, and then the URL.
    pub(crate) const KEY_BYTES: usize = 32;

    /// Ties a sealed secret to its row.
    pub(crate) fn place(tenant: &Name, name: &Name) -> Vec<u8> {
        format!("webhook/{tenant}/{name}").into_bytes()
    }
}

impl Lockgate {
    pub(crate) fn leave_for_webhooks(&self) -> Leave {
        Leave {
            is_given: self.0.config.webhooks_to_private_addresses,
            setting: "webhooks_to_private_addresses",
        }
    }

    /// Its signing key, and its URL.
    pub(crate) fn webhook_secret(
        &self,
        tenant: &Name,
        name: &Name,
        row: ObjectRecord,
    ) -> Result<(Vec<u8>, String)> {
        let plain =
            self.0.keys.unseal(&Webhook::place(tenant, name), &row.secret.unwrap_or_default())?;
        let (key, url) = plain
            .split_at_checked(Webhook::KEY_BYTES)
            .ok_or_else(|| Error::damaged("a webhook has no key"))?;
        Ok((key.into(), String::from_utf8_lossy(url).into()))
    }

    /// Adds or replaces a webhook. Either way it gets a new secret.
    pub async fn put_webhook(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewWebhook,
    ) -> Result<WebhookCreated> {
        let whole = WebhookChange {
            url: Some(new.url.clone()),
            topic: Some(new.topic),
            rotate_secret: true,
        };
        let secret = self.change_webhook(caller, name, whole).await?.secret;
        let secret = secret.ok_or_else(|| Error::damaged("a new webhook has no secret"))?;
        Ok(WebhookCreated { name: name.clone(), url: new.url, secret })
    }

    /// Adds a webhook, or changes what is given and keeps the rest, its secret included.
    pub async fn change_webhook(
        &self,
        caller: &Caller,
        name: &Name,
        change: WebhookChange,
    ) -> Result<WebhookChanged> {
        let (tenant, mut edit) = (&caller.tenant, self.edit(caller).await?);
        let row = edit.tx.object(Webhook::KIND, name.as_str()).await?;
        let current = row.as_ref().map(|row| Webhook::read(&row.value)).transpose()?;
        let (key, url) = row.map(|row| self.webhook_secret(tenant, name, row)).transpose()?.unzip();
        let url = change.url.clone().or(url).ok_or_else(|| {
            Error::invalid("url", format!("there is no webhook `{name}` yet, so give its URL"))
        })?;
        let checked = self
            .leave_for_webhooks()
            .checked_url(&url)
            .map_err(|why| Error::invalid("url", why))?;
        let topic = change.topic.or(current.map(|current| current.topic)).unwrap_or_default();
        let (key, secret) = match key.filter(|_| !change.rotate_secret) {
            Some(kept) => (kept, None),
            None => {
                let key: [u8; Webhook::KEY_BYTES] = rand::random();
                (key.to_vec(), Some(format!("whsec_{}", BASE64_STANDARD.encode(key))))
            }
        };
        let sealed = self
            .0
            .keys
            .seal(&Webhook::place(tenant, name), &[&key[..], url.as_bytes()].concat())?;
        let origin = checked.origin().ascii_serialization();
        edit.put(name, Webhook { origin, topic }, Some(sealed)).await?;
        Ok(WebhookChanged { name: name.clone(), url: change.url, topic, secret })
    }

    /// What it was still owed is dropped.
    pub async fn remove_webhook(&self, caller: &Caller, name: &Name) -> Result<Named<Webhook>> {
        self.remove_webhook_as(&caller.tenant, name, caller.may(Action::Administer)?).await
    }

    pub(crate) async fn remove_webhook_as(
        &self,
        tenant: &Name,
        name: &Name,
        by: &Name,
    ) -> Result<Named<Webhook>> {
        let mut edit = self.edit_as(tenant, by).await?;
        edit.tx.drop_deliveries(name).await?;
        edit.remove(name).await
    }
}
