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
    /// The agent's name.
    pub name: Name,
    /// The role that bounds the agent's permissions.
    pub role: Name,
    /// Whom the agent works for in this run.
    pub kind: RunKind,
    /// The version of the loop that the agent belongs to, if it belongs to one.
    pub published: Option<LoopRef>,
    /// The system instruction for the model.
    pub instructions: Option<String>,
    /// The tools to show the model: those that the run can use or ask for.
    #[schema(value_type = Vec<Object>)]
    pub tools: Vec<Box<RawValue>>,
    /// The files that the loop is given, and whether each is trusted.
    pub sources: Vec<SourceMark>,
    /// The permissions that the run holds and has used, as policies see them.
    pub permissions: Standing,
    /// What the run has been granted and has done, from which `permissions` follows.
    pub holdings: Holdings,
}

impl AgentView {
    #[doc(hidden)]
    pub fn new(agent: &RunAgent, permissions: Standing, holdings: Holdings) -> Self {
        let sources = agent.bounds.terms.iter().flat_map(|terms| &terms.sources);
        let mark = |(path, trusted): (&String, &bool)| SourceMark {
            path: path.clone(),
            trusted: *trusted && !holdings.has_touched_sources,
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

/// A file that a loop is given.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SourceMark {
    /// The file's path, as the loop's definition gives it.
    pub path: String,
    /// Whether the file is trusted. None is once the run has touched the loop's sources.
    pub trusted: bool,
}

/// Lets the user of a console run skip the cards that warn of three marks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Yolo {
    /// Whether those cards are skipped.
    pub on: bool,
}

/// How to store a file of definitions.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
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

/// What storing a file of definitions did, or would do.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    /// The version of the loop that was published. Null for a dry run, or a file with no loop.
    pub published: Option<LoopRef>,
    /// The review of the file's agents, and then of `other_agents`. Its warnings say what is replaced.
    pub review: Review,
    /// The tenant's agents that are not in the file, but whose role it changes.
    #[serde(default)]
    pub other_agents: Vec<Name>,
    /// Stands for the review and for all that the file replaces. See `expect`.
    pub review_digest: Option<Digest>,
}

/// A published loop.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Loop {
    /// The digest of each version, from the first.
    pub versions: Versions,
}

/// One published version of a loop.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LoopVersion {
    /// The file that was published.
    pub definitions: Definitions,
    /// Each agent's bounds, with each role and index as it was at publishing.
    pub agents: BTreeMap<Name, Bounds>,
    /// What each agent could ever hold.
    pub review: Review,
    /// The run whose agent wrote the file, if one did.
    pub proposed_by: Option<RunId>,
}

/// An agent for console runs. Each new run gets the agent's role as it is at that time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StoredAgent {
    /// The agent's definition.
    pub agent: AgentDefinition,
    /// The tools that the agent's file defined for it, as in a tool set.
    #[schema(value_type = Vec<Object>)]
    pub own_tools: Vec<Value>,
}
