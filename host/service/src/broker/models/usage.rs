//! What a model's usage costs.

use lockgate_gate::{AMOUNT_MAX, Usage};
use lockgate_ledger::Tokens;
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
    fn of_input(&self) -> [u64; 4] {
        let cache_write = self.cache_write.unwrap_or(self.input);
        [
            self.input,
            self.cache_read.unwrap_or(self.input),
            cache_write,
            self.cache_write_1h.unwrap_or(cache_write),
        ]
    }

    /// As if all the input had the highest price.
    pub(crate) fn most_cost(&self, input: u64, output: u64) -> u64 {
        cost([
            (input, self.of_input().into_iter().max().unwrap_or(self.input)),
            (output, self.output),
        ])
    }
}

fn cost(parts: impl IntoIterator<Item = (u64, u64)>) -> u64 {
    let products = parts.into_iter().map(|(tokens, price)| u128::from(tokens) * u128::from(price));
    let millionths = products.fold(0, u128::saturating_add);
    u64::try_from(millionths.div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// For counts that are only bounds, so that any of the input may have had the highest price.
pub(super) fn most_charge(input: u64, output: u64, prices: Option<&ModelPrices>) -> Usage {
    let cost = prices.map_or(0, |prices| prices.most_cost(input, output));
    Usage { calls: 0, tokens: input.saturating_add(output), cost }
}

pub fn charge(tokens: Tokens, prices: Option<&ModelPrices>) -> Usage {
    let Tokens { input, cache_read, cache_write, cache_write_1h, output, .. } = tokens;
    let inputs = [input, cache_read, cache_write, cache_write_1h];
    let priced = |prices: &ModelPrices| {
        cost(inputs.into_iter().zip(prices.of_input()).chain([(output, prices.output)]))
    };
    let tokens = inputs.into_iter().fold(output, u64::saturating_add);
    Usage {
        calls: 0,
        tokens: tokens.min(AMOUNT_MAX),
        cost: prices.map_or(0, priced).min(AMOUNT_MAX),
    }
}
