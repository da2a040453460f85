//! Connections to servers, and their credentials.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{
    ConnectionKind, ConnectionStatus, Declaration, Digest, Name, PermissionPolicy, Person, ToolName,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{new_run::Uncallable, prices::ModelPrices};

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewConnection {
    #[serde(default)]
    pub kind: ConnectionKind,
    /// An MCP endpoint, a model API's base URL as its SDK takes it, or a repository.
    pub url: String,
    #[serde(default)]
    pub auth: Auth,
    /// Makes it this member's personal connection. Members may set their own, without the fields
    /// from `prefix` on.
    pub owner: Option<Name>,
    /// The members who may create runs with it on its owner's behalf.
    #[serde(default)]
    pub delegates: BTreeSet<Name>,
    /// What a run puts before its tools' names: its own name and `__` by default.
    pub prefix: Option<String>,
    /// By the server's own names for its tools.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Object>)]
    pub declarations: lockgate_gate::json::UniqueMap<Declaration>,
    /// Takes a tool with no declaration to only read if its `readOnlyHint` says so.
    #[serde(default)]
    pub trust_read_only_hints: bool,
    /// For each tool that has none of its own.
    pub permission_policy: Option<PermissionPolicy>,
    #[serde(default)]
    pub models: BTreeMap<ToolName, ModelPrices>,
    /// Lets a run with no cap on tokens or cost use tools that run inside the provider, past the gate.
    #[serde(default)]
    pub provider_tools: bool,
    /// For a Chat Completions server that ignores `max_completion_tokens`: sends `max_tokens` too.
    #[serde(default)]
    pub needs_max_tokens: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Connection {
    /// A later connection of the same name gets another.
    pub id: Name,
    pub kind: ConnectionKind,
    /// The scheme, host and port. The rest of a URL can be a secret, so it is sealed.
    pub origin: String,
    pub auth: AuthKind,
    /// The optional keys of `auth` that are set, without their values. Only reading one
    /// connection gives these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub auth_settings: Vec<String>,
    pub status: ConnectionStatus,
    /// Reconnecting raises it, and runs that are bound to a lower one are then refused.
    pub generation: u64,
    pub owner: Option<Person>,
    pub delegates: Vec<Person>,
    pub prefix: String,
    #[schema(value_type = BTreeMap<String, Object>)]
    pub declarations: BTreeMap<String, Declaration>,
    pub trust_read_only_hints: bool,
    /// For each tool that has none of its own.
    pub permission_policy: Option<PermissionPolicy>,
    pub models: BTreeMap<ToolName, ModelPrices>,
    pub provider_tools: bool,
    pub needs_max_tokens: bool,
    /// Counts the snapshots of its tools. Zero before the first.
    pub snapshot: u64,
    pub snapshot_digest: Option<Digest>,
    /// Whether the server has been seen to differ from its snapshot. Only a refresh clears this.
    pub drifted: bool,
    /// The latest change seen in its tools.
    pub change: Option<String>,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    #[default]
    None,
    /// Sent as its kind of server expects: a bearer token, `x-api-key`, or a git password.
    Static {
        credential: String,
        /// Sends it as this header's whole value instead.
        header: Option<String>,
        /// Sends it as this user's password instead.
        username: Option<String>,
    },
    Oauth(OAuthClient),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuthKind {
    None,
    Static,
    Oauth,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reconnection {
    /// Replaces the static credential.
    pub credential: String,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthClient {
    pub authorization_url: String,
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Sends the secret in the form, for a provider that takes no `Authorization` header.
    #[serde(default)]
    pub client_secret_in_body: bool,
    #[serde(default)]
    pub scopes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Authorization {
    /// To open in a browser. It works once.
    pub authorization_url: String,
    pub expires_at_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub snapshot: u64,
    /// The latest change seen in the server's tools.
    pub change: Option<String>,
    /// As a new run would freeze them.
    #[schema(value_type = Vec<Object>)]
    pub tools: Box<RawValue>,
    pub uncallable: Vec<Uncallable>,
}

impl Auth {
    pub fn kind(&self) -> AuthKind {
        match self {
            Self::None => AuthKind::None,
            Self::Static { .. } => AuthKind::Static,
            Self::Oauth(_) => AuthKind::Oauth,
        }
    }

    /// The names of the optional keys that are set.
    pub fn settings(&self) -> Vec<String> {
        let keys = match self {
            Self::None => vec![],
            Self::Static { header, username, .. } => {
                vec![("header", header.is_some()), ("username", username.is_some())]
            }
            Self::Oauth(client) => vec![
                ("client_secret", client.client_secret.is_some()),
                ("client_secret_in_body", client.client_secret_in_body),
                ("scopes", !client.scopes.is_empty()),
            ],
        };
        keys.into_iter().filter(|(_, is_set)| *is_set).map(|(key, _)| key.into()).collect()
    }
}
