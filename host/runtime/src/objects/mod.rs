//! What a tenant keeps by name. Every change goes into the tenant's audit log.

mod edit;
mod kinds;
mod values;

use std::sync::Arc;

use lockgate_api::{Error, Member, Named, Page, Result, Settings, Versions, new_id};
use lockgate_gate::{Digest, Name, Person};
use lockgate_store::Store;

use crate::clock::Clock;

pub use edit::Edit;
pub use kinds::Object;
pub use values::ObjectValues;
pub(crate) use values::object_key;

pub const OBJECTS_IN_A_PAGE: u64 = 500;

/// Reads and edits what a tenant keeps by name: members, settings, connections and the like.
pub struct Objects {
    store: Arc<Store>,
    clock: Clock,
}

impl Objects {
    pub(crate) fn new(store: &Arc<Store>, clock: &Clock) -> Arc<Self> {
        Arc::new(Self { store: Arc::clone(store), clock: clock.clone() })
    }

    /// `wanted` is a name for its latest version, or `NAME:VERSION`.
    pub async fn find_version<T: Object>(
        &self,
        tenant: &Name,
        wanted: &str,
        versions: fn(T) -> Versions,
    ) -> Result<(Name, u64, Digest)> {
        let missing = || Error::NotFound(T::KIND);
        let (name, number) =
            wanted.split_once(':').map_or((wanted, None), |(name, number)| (name, Some(number)));
        let name = name.parse().map_err(|_| missing())?;
        let Versions(all) = versions(self.object(tenant, &name).await?.ok_or_else(missing)?);
        let number = number.map_or(Ok(all.len()), str::parse).map_err(|_| missing())?;
        Ok((name, number as u64, *all.get(number.wrapping_sub(1)).ok_or_else(missing)?))
    }

    pub async fn person(&self, tenant: &Name, field: &str, name: &Name) -> Result<Person> {
        let member = self.object::<Member>(tenant, name).await?;
        let member =
            member.ok_or_else(|| Error::invalid(field, format!("there is no member `{name}`")))?;
        Ok(Person { name: name.clone(), id: member.id })
    }

    pub async fn page<T: Object>(
        &self,
        tenant: &Name,
        after: Option<&Name>,
        limit: u64,
    ) -> Result<Page<T>> {
        let rows =
            self.store.objects(tenant, T::KIND, after.map_or("", Name::as_str), limit).await?;
        let next = rows.last().filter(|_| rows.len() as u64 == limit).map(|(name, _)| name.clone());
        let items = rows.into_iter().map(|(name, value)| Ok(Named::new(name, T::read(&value)?)));
        Ok(Page { items: items.collect::<Result<_>>()?, next })
    }

    pub async fn object<T: Object>(&self, tenant: &Name, name: &Name) -> Result<Option<T>> {
        self.store
            .object(tenant, T::KIND, name.as_str())
            .await?
            .map(|stored| T::read(&stored.value))
            .transpose()
    }

    pub async fn edit(&self, tenant: &Name, by: &Name) -> Result<Edit> {
        Ok(Edit {
            tx: self.store.administer(tenant).await?,
            by: by.clone(),
            now_ms: self.clock.now_ms(),
        })
    }

    pub async fn settings_of(&self, tenant: &Name) -> Result<Settings> {
        self.object(tenant, tenant).await?.ok_or_else(no_settings)
    }
}

pub fn new_name(now_ms: u64) -> Result<Name> {
    hex::encode(new_id(now_ms)).parse().map_err(Error::damaged)
}

pub(crate) fn no_settings() -> Error {
    Error::damaged("a tenant has no settings")
}
