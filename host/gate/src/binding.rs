//! The second half of stage 2: whether the server behind a tool is still the one that the run froze.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, Name, Outcome, Reason, Source};

/// A run's hold on a connection, as it was when the run was created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Binding {
    /// The name of the connection.
    pub connection: Name,
    /// Tells it from a later connection of the same name.
    pub id: Name,
    /// What kind of server the connection leads to.
    pub kind: ConnectionKind,
    /// The connection's generation at the time. Calls are denied once it has another.
    pub generation: u64,
    /// Which snapshot of the server's tools the run has.
    pub snapshot: u64,
    /// What its tools' names have in front of the server's own.
    pub prefix: String,
    /// For a personal connection.
    pub owner: Option<Person>,
}

/// What kind of server a connection leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConnectionKind {
    /// A remote MCP server.
    #[default]
    Mcp,
    /// A server of the Anthropic Messages API.
    Anthropic,
    /// A server of the OpenAI Chat Completions API.
    Openai,
    /// One repository, over smart HTTP.
    Git,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConnectionStatus {
    Active,
    Disabled,
    /// It uses OAuth, and has no tokens that work.
    NeedsAuthorization,
}

/// A member. A later member of the same name has another id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Person {
    /// The member's name, which may be reused after they are removed.
    pub name: Name,
    /// Tells this member from any other of the same name.
    pub id: Name,
}

/// The version of a capability bundle that a run froze.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CapabilityRef {
    /// The name that all versions of the capability bundle share.
    pub name: Name,
    /// The version's number under that name.
    pub version: u64,
    /// Identifies the version by its content.
    pub digest: Digest,
}

/// A connection as it stands now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConnectionState {
    pub id: Name,
    pub status: ConnectionStatus,
    pub generation: u64,
    pub owner_is_active: bool,
    pub snapshot: u64,
    /// Whether the server has been seen to differ from that snapshot.
    pub drifted: bool,
    /// The latest change seen in its tools.
    pub change: Option<String>,
}

impl Binding {
    /// `now` is `None` if the connection is gone.
    #[doc(hidden)]
    pub fn verify(&self, now: Option<&ConnectionState>) -> Result<(), Outcome> {
        let name = &self.connection;
        let refuse = |code, why: &str| {
            let message = format!("the connection `{name}` {why}");
            Err(Outcome::deny(Source::Binding, Reason::new(code, message)))
        };
        let Some(now) = now.filter(|now| now.id == self.id) else {
            return refuse("connection_removed", "has been removed");
        };
        match now.status {
            ConnectionStatus::Disabled => refuse("connection_disabled", "is disabled"),
            _ if now.generation != self.generation => {
                refuse("reconnected", "has been reconnected since this run was created")
            }
            ConnectionStatus::NeedsAuthorization => {
                refuse("needs_authorization", "must be authorized again")
            }
            _ if !now.owner_is_active => {
                refuse("owner_inactive", "belongs to someone who is no longer a member")
            }
            _ if now.drifted || now.snapshot != self.snapshot => {
                Err(drift(&format!("`{name}` {}", now.change.as_deref().unwrap_or("has changed"))))
            }
            ConnectionStatus::Active => Ok(()),
        }
    }
}

pub(crate) fn drift(change: &str) -> Outcome {
    let message = format!(
        "the server's tools are not the ones that this run froze: {change}. \
         Its tools must be refreshed, and a new run started"
    );
    Outcome::deny(Source::Capability, Reason::new("tools_changed", message))
}
