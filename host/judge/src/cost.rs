//! What a model's usage costs.

use lockgate_api::ModelPrices;
use lockgate_gate::{AMOUNT_MAX, Usage};
use lockgate_ledger::Tokens;

/// The charge for token counts that are only upper bounds, where any input may have had the highest
/// price.
pub fn max_charge(input: u64, output: u64, prices: Option<&ModelPrices>) -> Usage {
    let cost = prices.map_or(0, |prices| max_cost(prices, input, output));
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

/// Prices all of the input at the highest input price.
pub(crate) fn max_cost(prices: &ModelPrices, input: u64, output: u64) -> u64 {
    cost([
        (input, input_prices(prices).into_iter().max().unwrap_or(prices.input)),
        (output, prices.output),
    ])
}

fn input_prices(prices: &ModelPrices) -> [u64; 4] {
    let cache_write = prices.cache_write.unwrap_or(prices.input);
    [
        prices.input,
        prices.cache_read.unwrap_or(prices.input),
        cache_write,
        prices.cache_write_1h.unwrap_or(cache_write),
    ]
}

fn cost(parts: impl IntoIterator<Item = (u64, u64)>) -> u64 {
    let products = parts.into_iter().map(|(tokens, price)| u128::from(tokens) * u128::from(price));
    let millionths = products.fold(0, u128::saturating_add);
    u64::try_from(millionths.div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cost_rounds_up_once_and_is_capped() {
        let prices = ModelPrices::new(1, 1);
        for (input, output, expected) in
            [(0, 0, 0), (1, 0, 1), (500_000, 500_000, 1), (500_000, 500_001, 2)]
        {
            assert_eq!(
                charge(Tokens::new(input, output), Some(&prices)).cost,
                expected,
                "{input} + {output}"
            );
        }
        let huge =
            charge(Tokens::new(u64::MAX, u64::MAX), Some(&ModelPrices::new(u64::MAX, u64::MAX)));
        assert_eq!((huge.tokens, huge.cost), (AMOUNT_MAX, AMOUNT_MAX));
    }

    #[test]
    fn a_missing_cache_price_falls_back_and_a_bound_takes_the_highest() {
        let mut tokens = Tokens::new(0, 0);
        (tokens.cache_read, tokens.cache_write_1h) = (1_000_000, 1_000_000);
        for (cache, exact, bound) in [
            ([None, None, None], 20, 20),
            ([Some(1), Some(12), None], 13, 24),
            ([Some(1), Some(12), Some(20)], 21, 40),
        ] {
            let mut prices = ModelPrices::new(10, 50);
            [prices.cache_read, prices.cache_write, prices.cache_write_1h] = cache;
            assert_eq!(charge(tokens, Some(&prices)).cost, exact, "{cache:?}");
            assert_eq!(max_charge(2_000_000, 0, Some(&prices)).cost, bound, "{cache:?}");
        }
    }
}
