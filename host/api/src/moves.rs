//! Moving a bundle's name.

use std::fmt;

use lockgate_gate::{Digest, Name};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Writer {
    Api,
    /// A server that watches a directory, or follows a tag.
    Watcher {
        host: String,
        source: String,
    },
    /// Released: the next to write it becomes its writer.
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MoveKind {
    Activate,
    Rollback,
    Watch,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Move {
    /// From 1, for each name.
    pub number: u64,
    pub kind: MoveKind,
    pub digest: Digest,
    pub by: Name,
    pub at_ms: u64,
    /// The move that a rollback from here returns to.
    pub back_to: Option<u64>,
}

/// Where the caller believes that the name points: a digest, or `none`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Expected(pub Option<Digest>);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Activation {
    pub digest: Digest,
    /// Without it, the name must not have been moved by anyone else since this digest was pushed,
    /// nor rolled back from it.
    pub expect: Option<Expected>,
    /// Takes the name from a watcher.
    #[serde(default)]
    pub take_over: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Moved {
    pub name: Name,
    pub digest: Digest,
    pub previous: Option<Digest>,
    pub previous_writer: Option<Writer>,
    /// The policies that the move removed or renamed, so that any totals which they kept stop counting.
    #[serde(default)]
    pub counters_dropped: Vec<Name>,
}

impl Activation {
    pub fn new(digest: Digest) -> Self {
        Self { digest, expect: None, take_over: false }
    }
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api => f.write_str("the API"),
            Self::Watcher { host, source } => write!(f, "the watcher of {source} on {host}"),
            Self::Nobody => f.write_str("whoever comes next"),
        }
    }
}

impl fmt::Display for MoveKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(digest) => digest.fmt(f),
            None => f.write_str("none"),
        }
    }
}

impl TryFrom<String> for Expected {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        let digest = (text != "none").then(|| text.parse()).transpose();
        digest.map(Self).map_err(|_| "expected `none`, or `sha256:` and 64 hex digits")
    }
}

impl From<Expected> for String {
    fn from(expected: Expected) -> Self {
        expected.to_string()
    }
}
