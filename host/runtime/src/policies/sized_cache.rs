//! A cache that is bounded by the total size of its entries.

use std::sync::Arc;

use lockgate_api::{Error, Result};
use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};

/// Allows for what an entry takes beyond its stated size.
const ENTRY_BYTES_MIN: u64 = 4 << 10;

/// Each value is stored with its size in bytes.
pub type SizedCache<K, V> = Cache<K, (Arc<V>, u64), BySize>;

/// No entry counts for more than a quarter of the capacity, so that any entry fits.
#[derive(Clone)]
pub struct BySize(u64);

pub fn sized_cache<K: Eq + std::hash::Hash, V>(bytes: u64) -> Result<SizedCache<K, V>> {
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(256)
        .weight_capacity(bytes)
        .build();
    let options = options.map_err(|error| Error::Unavailable(error.to_string().into()))?;
    Ok(Cache::with_options(
        options,
        BySize(bytes),
        DefaultHashBuilder::default(),
        DefaultLifecycle::default(),
    ))
}

impl<K, V> Weighter<K, (V, u64)> for BySize {
    fn weight(&self, _: &K, (_, bytes): &(V, u64)) -> u64 {
        (*bytes).max(ENTRY_BYTES_MIN).min(self.0 / 4)
    }
}
