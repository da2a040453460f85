//! A tenant's objects, as the gate reads them. It takes the value last seen here, and the commit
//! checks that against the row, so an edit counts at once and costs a decision no read of its own.

use std::sync::Arc;

use lockgate_gate::Name;
use lockgate_store::{ObjectKey, RunTx};
use quick_cache::sync::Cache;

use crate::{Lockgate, Object, Result};

const OBJECTS_CACHED: usize = 4096;

pub(crate) struct Watched(Cache<ObjectKey, Option<Arc<str>>>);

/// Some objects of one tenant, each with its JSON unless it does not exist.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Seen(Vec<(ObjectKey, Option<Arc<str>>)>);

pub(crate) fn key<T: Object>(tenant: &Name, name: &Name) -> ObjectKey {
    ObjectKey { tenant: tenant.clone(), kind: Name::constant(T::KIND), name: name.clone() }
}

impl Default for Watched {
    fn default() -> Self {
        Self(Cache::new(OBJECTS_CACHED))
    }
}

impl Watched {
    pub fn saw(&self, seen: Seen) {
        seen.0.into_iter().for_each(|(key, value)| self.0.insert(key, value));
    }
}

impl Seen {
    /// `keys` must be among the transaction's needs.
    pub fn within(tx: &RunTx<'_>, keys: Vec<ObjectKey>) -> Self {
        Self(keys.into_iter().map(|key| (key.clone(), tx.object(&key))).collect())
    }

    /// As they are in the store now.
    pub async fn read(gate: &Lockgate, keys: &[ObjectKey]) -> Result<Self> {
        let mut seen = Self::default();
        for key in keys {
            let row =
                gate.0.store.object(&key.tenant, key.kind.as_str(), key.name.as_str()).await?;
            seen.0.push((key.clone(), row.map(|row| row.value.into())));
        }
        Ok(seen)
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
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

impl Lockgate {
    pub(crate) async fn last_seen(&self, keys: &[ObjectKey]) -> Result<Seen> {
        let cached = keys.iter().map(|key| Some((key.clone(), self.0.watched.0.get(key)?)));
        match cached.collect() {
            Some(all) => Ok(Seen(all)),
            None => Box::pin(Seen::read(self, keys)).await,
        }
    }
}
