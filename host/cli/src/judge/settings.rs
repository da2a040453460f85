//! The `[judge]` and `[reader]` tables of the config file.

use anyhow::{Context, Result, bail, ensure};
use lockgate_api::ModelPrices;
use lockgate_judge::{Advisor, HttpModel, ModelApi};
use serde::{Deserialize, Serialize};

/// The API key is only ever in the environment.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// `anthropic` or `openai`.
    api: String,
    /// As the provider's SDK takes it.
    url: String,
    model: String,
    needs_max_tokens: bool,
    prices: Option<ModelPrices>,
}

impl ModelSettings {
    /// `None` if nothing is set for this `part`.
    pub fn advisor(&self, part: &str) -> Result<Option<Advisor>> {
        let given = [("api", &self.api), ("url", &self.url), ("model", &self.model)];
        if given.iter().all(|(_, value)| value.is_empty()) {
            return Ok(None);
        }
        for (key, value) in given {
            ensure!(!value.is_empty(), "{part}.{key}: is missing");
        }
        let api = match self.api.as_str() {
            "anthropic" => ModelApi::AnthropicMessages,
            "openai" => ModelApi::OpenaiChatCompletions,
            _ => bail!("{part}.api: expected `anthropic` or `openai`"),
        };
        let key = lockgate_files::variable(&format!("LOCKGATE_{}_API_KEY", part.to_uppercase()))?;
        let model = HttpModel::new(api, &self.url, &self.model, key.as_deref())
            .map_err(|error| anyhow::anyhow!("{part}.{error}"))?;
        let name = self.model.parse().with_context(|| format!("{part}.model"))?;
        let mut advisor = Advisor::new(name, model.needing_max_tokens(self.needs_max_tokens));
        advisor.prices = self.prices;
        Ok(Some(advisor))
    }
}
