//! Webhooks.

use lockgate_gate::Name;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    pub url: String,
    #[serde(default)]
    pub topic: Topic,
}

/// A field that is absent stays as it is.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WebhookChange {
    /// A new webhook needs one.
    pub url: Option<String>,
    pub topic: Option<Topic>,
    /// Gives it a new secret. The old one stops working at once.
    pub rotate_secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// Each card that is opened or decided.
    #[default]
    Approvals,
    /// Each signed checkpoint of the log.
    Checkpoints,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Webhook {
    /// The scheme, host and port. The rest of a URL is often a secret, so it is sealed with the key.
    pub origin: String,
    pub topic: Topic,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct WebhookCreated {
    pub name: Name,
    pub url: String,
    /// `whsec_` and base64, as Standard Webhooks libraries take it. Shown only here.
    pub secret: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct WebhookChanged {
    pub name: Name,
    /// Null unless it was given.
    pub url: Option<String>,
    pub topic: Topic,
    /// Null unless it is new. Shown only here.
    pub secret: Option<String>,
}
