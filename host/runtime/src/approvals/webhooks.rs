//! Where a tenant wants to hear of its cards, or keep its checkpoints.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use lockgate_api::{
    Error, Named, NewWebhook, Result, Webhook, WebhookChange, WebhookChanged, WebhookCreated,
};
use lockgate_gate::Name;
use lockgate_store::{Endpoint, ObjectRecord, Store};
use reqwest::Client;
use tokio::task::JoinHandle;

use crate::{
    clock::Clock,
    identity::{Action, Caller},
    metrics::Metrics,
    objects::{Object, Objects},
    outbound::PrivateAddresses,
    secrets::Keys,
    tasks::Tasks,
};

/// What is sealed is the signing key, and then the URL.
const KEY_BYTES: usize = 32;

/// Stores a tenant's webhooks, and delivers to them.
pub struct Webhooks {
    pub(super) store: Arc<Store>,
    pub(super) keys: Arc<Keys>,
    pub(super) clock: Clock,
    pub(super) tasks: Tasks,
    pub(super) metrics: Arc<Metrics>,
    pub(super) objects: Arc<Objects>,
    pub(super) addresses: PrivateAddresses,
    pub(super) client: OnceLock<Client>,
    /// The task of each endpoint that is being delivered to.
    pub(super) busy: Mutex<HashMap<Endpoint, JoinHandle<()>>>,
}

impl Webhooks {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        clock: &Clock,
        tasks: &Tasks,
        metrics: &Arc<Metrics>,
        objects: &Arc<Objects>,
        addresses: PrivateAddresses,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            clock: clock.clone(),
            tasks: tasks.clone(),
            metrics: Arc::clone(metrics),
            objects: Arc::clone(objects),
            addresses,
            client: OnceLock::new(),
            busy: Mutex::default(),
        })
    }

    /// Its signing key, and its URL.
    pub(crate) fn webhook_secret(
        &self,
        tenant: &Name,
        name: &Name,
        row: ObjectRecord,
    ) -> Result<(Vec<u8>, String)> {
        let plain =
            self.keys.unseal(&seal_context(tenant, name), &row.secret.unwrap_or_default())?;
        let (key, url) = plain
            .split_at_checked(KEY_BYTES)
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
        let (tenant, mut edit) = (&caller.tenant, caller.administer(&self.objects).await?);
        let row = edit.tx.object(Webhook::KIND, name.as_str()).await?;
        let current = row.as_ref().map(|row| Webhook::read(&row.value)).transpose()?;
        let (key, url) = row.map(|row| self.webhook_secret(tenant, name, row)).transpose()?.unzip();
        let url = change.url.clone().or(url).ok_or_else(|| {
            Error::invalid("url", format!("there is no webhook `{name}` yet, so give its URL"))
        })?;
        let checked = self.addresses.checked_url(&url).map_err(|why| Error::invalid("url", why))?;
        let topic = change.topic.or(current.map(|current| current.topic)).unwrap_or_default();
        let (key, secret) = match key.filter(|_| !change.rotate_secret) {
            Some(kept) => (kept, None),
            None => {
                let key: [u8; KEY_BYTES] = rand::random();
                (key.to_vec(), Some(format!("whsec_{}", BASE64_STANDARD.encode(key))))
            }
        };
        let sealed =
            self.keys.seal(&seal_context(tenant, name), &[&key[..], url.as_bytes()].concat())?;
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
        let mut edit = self.objects.edit(tenant, by).await?;
        edit.tx.drop_deliveries(name).await?;
        edit.remove(name).await
    }
}

/// Ties a sealed secret to its row.
fn seal_context(tenant: &Name, name: &Name) -> Vec<u8> {
    format!("webhook/{tenant}/{name}").into_bytes()
}
