//! A model's prices.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// For a million tokens, in the unit of `max_cost`. In millionths of a dollar, $3 is 3000000.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelPrices {
    pub input: u64,
    pub output: u64,
    /// As `input` by default.
    pub cache_read: Option<u64>,
    /// As `input` by default.
    pub cache_write: Option<u64>,
    /// As `cache_write` by default.
    pub cache_write_1h: Option<u64>,
    /// The most input that it takes. Only this bounds a request with images, audio or files in it.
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
