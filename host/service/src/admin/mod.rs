//! What a tenant's owners set. Every change goes into the tenant's audit log.

mod holds;
mod members;
mod profiles;
mod tenants;
mod webhooks;

pub use holds::{Hold, NewHold};
use lockgate_gate::Name;
use lockgate_ledger::Entry;
use lockgate_store::{AdminTx, ObjectRecord};
pub(crate) use members::new_name;
pub use members::{Member, MemberChange, NewMember, NewToken, Role, Token, TokenCreated};
pub use profiles::{NewProfile, Profile};
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
pub use tenants::{Settings, SettingsChange};
use utoipa::ToSchema;
pub use webhooks::{NewWebhook, Topic, Webhook, WebhookChange, WebhookChanged, WebhookCreated};

use crate::{Caller, EVENTS_IN_A_PAGE_MAX, Error, Lockgate, Result, access::Action};

pub(crate) const OBJECTS_IN_A_PAGE: u64 = 500;

/// Something that a tenant keeps under a name.
pub trait Object: Serialize + DeserializeOwned {
    #[doc(hidden)]
    const KIND: &str;

    #[doc(hidden)]
    fn read(value: &str) -> Result<Self> {
        serde_json::from_str(value).map_err(Error::damaged)
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Named<T> {
    pub name: Name,
    #[serde(flatten)]
    pub value: T,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Page<T> {
    /// In order of name.
    #[schema(inline)]
    pub items: Vec<Named<T>>,
    /// Null on the last page.
    pub next: Option<Name>,
}

/// Reads a field that is there, so that one which is absent can be told from one which is null.
pub(crate) fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// One owner's change to their tenant, in progress.
pub(crate) struct Edit {
    pub tx: AdminTx,
    by: Name,
    pub now_ms: u64,
}

impl Edit {
    pub async fn get<T: Object>(&mut self, name: &Name) -> Result<Option<T>> {
        self.tx
            .object(T::KIND, name.as_str())
            .await?
            .map(|stored| T::read(&stored.value))
            .transpose()
    }

    /// Commits nothing yet.
    pub async fn set<T: Object>(
        &mut self,
        name: &Name,
        value: Option<&T>,
        secret: Option<Vec<u8>>,
    ) -> Result<()> {
        let value = value.map(serde_json::to_string).transpose().map_err(Error::damaged)?;
        let record = value.map(|value| ObjectRecord { value, secret });
        Ok(self.tx.set(T::KIND, name.as_str(), record, &self.by, self.now_ms).await?)
    }

    pub async fn put<T: Object>(
        mut self,
        name: &Name,
        value: T,
        secret: Option<Vec<u8>>,
    ) -> Result<Named<T>> {
        self.set(name, Some(&value), secret).await?;
        self.tx.commit().await?;
        Ok(Named { name: name.clone(), value })
    }

    pub async fn remove<T: Object>(mut self, name: &Name) -> Result<Named<T>> {
        let value = self.get::<T>(name).await?.ok_or(Error::NotFound(T::KIND))?;
        self.set::<T>(name, None, None).await?;
        self.tx.commit().await?;
        Ok(Named { name: name.clone(), value })
    }
}

impl Lockgate {
    /// A page of the tenant's members, tokens, profiles, webhooks or holds.
    pub async fn list<T: Object>(&self, caller: &Caller, after: Option<&Name>) -> Result<Page<T>> {
        caller.may(Action::Audit)?;
        self.page(&caller.tenant, after, OBJECTS_IN_A_PAGE).await
    }

    pub async fn audit_log(&self, caller: &Caller, after: u64, limit: u64) -> Result<Vec<Entry>> {
        caller.may(Action::Audit)?;
        Ok(self.0.store.audit_log(&caller.tenant, after, limit.min(EVENTS_IN_A_PAGE_MAX)).await?)
    }

    /// Newest first.
    pub async fn audit_log_before(
        &self,
        caller: &Caller,
        before: u64,
        limit: u64,
    ) -> Result<Vec<Entry>> {
        caller.may(Action::Audit)?;
        Ok(self
            .0
            .store
            .audit_log_before(&caller.tenant, before, limit.min(EVENTS_IN_A_PAGE_MAX))
            .await?)
    }

    pub(crate) async fn page<T: Object>(
        &self,
        tenant: &Name,
        after: Option<&Name>,
        limit: u64,
    ) -> Result<Page<T>> {
        let rows =
            self.0.store.objects(tenant, T::KIND, after.map_or("", Name::as_str), limit).await?;
        let next = rows.last().filter(|_| rows.len() as u64 == limit).map(|(name, _)| name.clone());
        let items =
            rows.into_iter().map(|(name, value)| Ok(Named { name, value: T::read(&value)? }));
        Ok(Page { items: items.collect::<Result<_>>()?, next })
    }

    pub(crate) async fn object<T: Object>(&self, tenant: &Name, name: &Name) -> Result<Option<T>> {
        self.0
            .store
            .object(tenant, T::KIND, name.as_str())
            .await?
            .map(|stored| T::read(&stored.value))
            .transpose()
    }

    pub(crate) async fn edit_as(&self, tenant: &Name, by: &Name) -> Result<Edit> {
        Ok(Edit {
            tx: self.0.store.administer(tenant).await?,
            by: by.clone(),
            now_ms: self.now_ms(),
        })
    }

    pub(crate) async fn edit(&self, caller: &Caller) -> Result<Edit> {
        self.edit_as(&caller.tenant, caller.may(Action::Administer)?).await
    }
}
