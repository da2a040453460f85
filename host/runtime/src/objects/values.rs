//! Objects as they were read at one moment, so that a commit can check that they are unchanged.

use std::sync::Arc;

use lockgate_api::Result;
use lockgate_gate::Name;
use lockgate_store::{ObjectKey, RunTx, Store};

use super::kinds::Object;

/// Some objects of one tenant, each with its JSON unless it does not exist.
#[derive(Clone, Default, PartialEq)]
pub struct ObjectValues(pub(crate) Vec<(ObjectKey, Option<Arc<str>>)>);

pub(crate) fn object_key<T: Object>(tenant: &Name, name: &Name) -> ObjectKey {
    ObjectKey { tenant: tenant.clone(), kind: Name::constant(T::KIND), name: name.clone() }
}

impl ObjectValues {
    /// As they are inside a transaction, which must have declared `keys`.
    pub fn within(tx: &RunTx<'_>, keys: Vec<ObjectKey>) -> Self {
        Self(keys.into_iter().map(|key| (key.clone(), tx.object(&key))).collect())
    }

    /// As they are in the store now.
    pub async fn read(store: &Store, keys: &[ObjectKey]) -> Result<Self> {
        let mut seen = Self::default();
        for key in keys {
            let row = store.object(&key.tenant, key.kind.as_str(), key.name.as_str()).await?;
            seen.0.push((key.clone(), row.map(|row| row.value.into())));
        }
        Ok(seen)
    }

    pub fn keys(&self) -> Vec<ObjectKey> {
        self.0.iter().map(|(key, _)| key.clone()).collect()
    }

    /// One that cannot be read counts as gone.
    pub fn get<T: Object>(&self, name: &Name) -> Option<T> {
        let is_it = |key: &ObjectKey| key.kind.as_str() == T::KIND && key.name == *name;
        T::read(self.0.iter().find(|(key, _)| is_it(key))?.1.as_ref()?).ok()
    }
}
