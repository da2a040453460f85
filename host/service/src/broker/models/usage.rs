//! What a provider reports of its usage, and what that costs.

use lockgate_gate::{AMOUNT_MAX, Usage};
use lockgate_ledger::Tokens;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::ModelApi;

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

/// The usage in an answer, or in a stream's events so far.
#[derive(Default)]
pub struct Meter {
    usage: serde_json::Map<String, Value>,
    /// A stream's first event has usage too, from before the output.
    is_final: bool,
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

impl Meter {
    /// Takes a whole answer, or one event. Each count is a running total.
    pub fn read(&mut self, message: &Value) {
        let is_start = message["type"] == "message_start";
        let usage = if is_start { &message["message"]["usage"] } else { &message["usage"] };
        if let Some(counts) = usage.as_object() {
            let given = counts.iter().filter(|(_, count)| !count.is_null());
            self.usage.extend(given.map(|(name, count)| (name.clone(), count.clone())));
            self.is_final |= !is_start;
        }
    }

    pub fn tokens(&self, api: ModelApi) -> Option<Tokens> {
        let usage = Value::Object(self.usage.clone());
        let or_zero = |count: &Value| count.as_u64().unwrap_or(0);
        let tokens = match api {
            ModelApi::AnthropicMessages => {
                let (input, output) = (&usage["input_tokens"], &usage["output_tokens"]);
                let mut tokens = Tokens::new(input.as_u64()?, output.as_u64()?);
                tokens.cache_read = or_zero(&usage["cache_read_input_tokens"]);
                tokens.cache_write_1h =
                    or_zero(&usage["cache_creation"]["ephemeral_1h_input_tokens"]);
                tokens.cache_write = or_zero(&usage["cache_creation_input_tokens"])
                    .saturating_sub(tokens.cache_write_1h);
                tokens
            }
            // Here the cached tokens are a part of the prompt's.
            ModelApi::OpenaiChatCompletions => {
                let details = &usage["prompt_tokens_details"];
                let [read, written] =
                    ["cached_tokens", "cache_write_tokens"].map(|name| or_zero(&details[name]));
                let input =
                    usage["prompt_tokens"].as_u64()?.saturating_sub(read).saturating_sub(written);
                let mut tokens = Tokens::new(input, usage["completion_tokens"].as_u64()?);
                (tokens.cache_read, tokens.cache_write) = (read, written);
                tokens
            }
        };
        self.is_final.then_some(tokens)
    }
}
