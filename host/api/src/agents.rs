//! Storing definitions, and a run's agent.

use std::collections::BTreeMap;

use lockgate_gate::{
    Digest, Name, RunId,
    permissions::{Bounds, Holdings, LoopRef, RunAgent, RunKind, Standing},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use utoipa::{IntoParams, ToSchema};

use crate::{
    definitions::{AgentDefinition, Definitions},
    objects::Versions,
    review::Review,
};

/// What a harness needs to instruct the model, and where the run stands.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AgentView {
    pub name: Name,
    pub role: Name,
    pub kind: RunKind,
    pub published: Option<LoopRef>,
    pub instructions: Option<String>,
    /// The tools to show the model: those that the run can use or ask for.
    #[schema(value_type = Vec<Object>)]
    pub tools: Vec<Box<RawValue>>,
    pub sources: Vec<SourceMark>,
    pub permissions: Standing,
    pub holdings: Holdings,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SourceMark {
    pub path: String,
    pub trusted: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Yolo {
    pub on: bool,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct ApplyOptions {
    /// Only reviews. Its problems are then in the answer, and are no error.
    pub dry_run: bool,
    /// The run whose agent wrote the file. Such a file cannot make any output trusted.
    pub proposed_by: Option<RunId>,
    /// The `review_digest` of a dry run. If the review would now differ, nothing is stored.
    pub expect: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// Null for a dry run, or a file with no loop.
    pub published: Option<LoopRef>,
    /// Of the file's agents, and then of `other_agents`. Its warnings say what is replaced.
    pub review: Review,
    /// The tenant's agents that are not in the file, but whose role it changes.
    #[serde(default)]
    pub other_agents: Vec<Name>,
    /// Stands for the review and for all that the file replaces. See `expect`.
    pub review_digest: Option<Digest>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Loop {
    pub versions: Versions,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LoopVersion {
    pub definitions: Definitions,
    /// With each role and index as it was at publishing.
    pub agents: BTreeMap<Name, Bounds>,
    pub review: Review,
    pub proposed_by: Option<RunId>,
}

/// An agent for console runs. Each run takes its role as that is then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StoredAgent {
    pub agent: AgentDefinition,
    #[schema(value_type = Vec<Object>)]
    pub own_tools: Vec<Value>,
}

impl AgentView {
    #[doc(hidden)]
    pub fn new(agent: &RunAgent, permissions: Standing, holdings: Holdings) -> Self {
        let sources = agent.bounds.terms.iter().flat_map(|terms| &terms.sources);
        let mark = |(path, trusted): (&String, &bool)| {
            SourceMark::new(path.clone(), *trusted && !holdings.has_touched_sources)
        };
        Self {
            name: agent.bounds.agent.clone(),
            role: agent.bounds.role.clone(),
            kind: agent.kind,
            published: agent.published.clone(),
            instructions: None,
            tools: Vec::new(),
            sources: sources.map(mark).collect(),
            permissions,
            holdings,
        }
    }
}

impl SourceMark {
    #[doc(hidden)]
    pub fn new(path: String, trusted: bool) -> Self {
        Self { path, trusted }
    }
}
