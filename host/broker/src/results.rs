//! Keeps recent results in memory only, so that a retry that reaches this process gets its result.

use std::sync::Arc;

use lockgate_gate::{CallId, RunId};
use quick_cache::{Weighter, sync::Cache};
use serde_json::value::RawValue;

const CACHE_BYTES: u64 = 64 << 20;

pub(crate) struct ResultCache(Cache<(RunId, CallId), Arc<RawValue>, ByLength>);

#[derive(Clone)]
struct ByLength;

impl ResultCache {
    pub fn insert(&self, run: &RunId, call: &CallId, result: &RawValue) {
        self.0.insert((run.clone(), call.clone()), result.to_owned().into());
    }

    pub fn get(&self, run: &RunId, call: &CallId) -> Option<Arc<RawValue>> {
        self.0.get(&(run.clone(), call.clone()))
    }
}

impl Default for ResultCache {
    fn default() -> Self {
        // So small an estimate gives one shard, which has room for a large result.
        Self(Cache::with_weighter(32, CACHE_BYTES, ByLength))
    }
}

impl<K> Weighter<K, Arc<RawValue>> for ByLength {
    fn weight(&self, _: &K, result: &Arc<RawValue>) -> u64 {
        256 + result.get().len() as u64
    }
}
