//! The two APIs that models are reached through.

use lockgate_gate::ConnectionKind;

/// The protocol that a model's server speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelApi {
    /// The Anthropic Messages API.
    AnthropicMessages,
    /// The OpenAI Chat Completions API, which many other servers also speak.
    OpenaiChatCompletions,
}

impl ModelApi {
    /// The kind of connection that speaks this API.
    pub fn kind(self) -> ConnectionKind {
        match self {
            Self::AnthropicMessages => ConnectionKind::Anthropic,
            Self::OpenaiChatCompletions => ConnectionKind::Openai,
        }
    }

    /// The endpoint's path segments, relative to the base URL that the provider's SDK takes.
    pub fn path(self) -> &'static [&'static str] {
        match self {
            Self::AnthropicMessages => &["v1", "messages"],
            Self::OpenaiChatCompletions => &["chat", "completions"],
        }
    }
}
