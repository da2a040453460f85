//! A model's prices.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A model's prices for a million tokens, in the unit of `max_cost`. In millionths of a dollar, $3 is 3000000.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelPrices {
    /// The price of input that is not cached.
    pub input: u64,
    /// The price of output.
    pub output: u64,
    /// The price of input that is read from the cache: `input` by default.
    pub cache_read: Option<u64>,
    /// The price of input that is written to the cache: `input` by default.
    pub cache_write: Option<u64>,
    /// The price of input that is cached for an hour: `cache_write` by default.
    pub cache_write_1h: Option<u64>,
    /// The most input that the model takes. Only this bounds a request with images, audio or files in it.
    pub context_tokens: Option<u64>,
}

impl ModelPrices {
    /// Prices for a million tokens, with cached input at the price of any other.
    pub fn new(input: u64, output: u64) -> Self {
        Self {
            input,
            output,
            cache_read: None,
            cache_write: None,
            cache_write_1h: None,
            context_tokens: None,
        }
    }
}
