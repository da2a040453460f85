//! What a model's usage costs.

use lockgate_api::ModelPrices;
use lockgate_gate::{AMOUNT_MAX, Usage};
use lockgate_ledger::Tokens;

fn input_prices(prices: &ModelPrices) -> [u64; 4] {
    let cache_write = prices.cache_write.unwrap_or(prices.input);
    [
        prices.input,
        prices.cache_read.unwrap_or(prices.input),
        cache_write,
        prices.cache_write_1h.unwrap_or(cache_write),
    ]
}

/// As if all the input had the highest price.
pub(crate) fn most_cost(prices: &ModelPrices, input: u64, output: u64) -> u64 {
    cost([
        (input, input_prices(prices).into_iter().max().unwrap_or(prices.input)),
        (output, prices.output),
    ])
}

fn cost(parts: impl IntoIterator<Item = (u64, u64)>) -> u64 {
    let products = parts.into_iter().map(|(tokens, price)| u128::from(tokens) * u128::from(price));
    let millionths = products.fold(0, u128::saturating_add);
    u64::try_from(millionths.div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// For counts that are only bounds, so that any of the input may have had the highest price.
pub fn most_charge(input: u64, output: u64, prices: Option<&ModelPrices>) -> Usage {
    let cost = prices.map_or(0, |prices| most_cost(prices, input, output));
    Usage { calls: 0, tokens: input.saturating_add(output), cost }
}

pub fn charge(tokens: Tokens, prices: Option<&ModelPrices>) -> Usage {
    let Tokens { input, cache_read, cache_write, cache_write_1h, output, .. } = tokens;
    let inputs = [input, cache_read, cache_write, cache_write_1h];
    let priced = |prices: &ModelPrices| {
        cost(inputs.into_iter().zip(input_prices(prices)).chain([(output, prices.output)]))
    };
    let tokens = inputs.into_iter().fold(output, u64::saturating_add);
    Usage {
        calls: 0,
        tokens: tokens.min(AMOUNT_MAX),
        cost: prices.map_or(0, priced).min(AMOUNT_MAX),
    }
}
