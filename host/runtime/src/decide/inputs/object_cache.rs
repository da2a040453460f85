//! A tenant's objects as last seen here, for the inputs that read them. An edit counts at once,
//! because the commit checks each value against its row.

use std::sync::Arc;

use lockgate_api::Result;
use lockgate_store::{Need, ObjectKey, RunTx, Store};
use quick_cache::sync::Cache;

use super::{Assumed, Assumption};
use crate::objects::ObjectValues;

const OBJECTS_CACHED: usize = 4096;

pub struct ObjectCache {
    store: Arc<Store>,
    values: Cache<ObjectKey, Option<Arc<str>>>,
}

struct UnchangedObjects {
    cache: Arc<ObjectCache>,
    values: ObjectValues,
}

impl ObjectCache {
    pub fn new(store: &Arc<Store>) -> Self {
        Self { store: Arc::clone(store), values: Cache::new(OBJECTS_CACHED) }
    }

    /// Reads the store only if one of them is not cached.
    pub async fn last_seen(&self, keys: &[ObjectKey]) -> Result<ObjectValues> {
        let cached = keys.iter().map(|key| Some((key.clone(), self.values.get(key)?)));
        match cached.collect() {
            Some(all) => Ok(ObjectValues(all)),
            None => Box::pin(ObjectValues::read(&self.store, keys)).await,
        }
    }

    /// The assumption that these objects still have these values.
    pub fn unchanged(self: &Arc<Self>, values: ObjectValues) -> Assumed {
        Assumed::Rows(Box::new(UnchangedObjects { cache: Arc::clone(self), values }))
    }
}

impl Assumption for UnchangedObjects {
    fn add_needs(&self, needs: &mut Vec<Need>) {
        needs.extend(self.values.keys().into_iter().map(Need::Object));
    }

    fn holds(&self, tx: &RunTx<'_>) -> bool {
        self.values.0.iter().all(|(key, value)| tx.object(key) == *value)
    }

    fn reread(&mut self, tx: &RunTx<'_>) {
        self.values.0.iter_mut().for_each(|(key, value)| *value = tx.object(key));
    }

    fn update_cache(self: Box<Self>) -> Result<()> {
        self.values.0.into_iter().for_each(|(key, value)| self.cache.values.insert(key, value));
        Ok(())
    }
}
