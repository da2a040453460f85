//! The two APIs that models are reached through.

use lockgate_gate::ConnectionKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelApi {
    AnthropicMessages,
    OpenaiChatCompletions,
}

impl ModelApi {
    pub fn kind(self) -> ConnectionKind {
        match self {
            Self::AnthropicMessages => ConnectionKind::Anthropic,
            Self::OpenaiChatCompletions => ConnectionKind::Openai,
        }
    }

    /// Beneath the base URL that its SDK takes.
    pub fn path(self) -> &'static [&'static str] {
        match self {
            Self::AnthropicMessages => &["v1", "messages"],
            Self::OpenaiChatCompletions => &["chat", "completions"],
        }
    }
}
