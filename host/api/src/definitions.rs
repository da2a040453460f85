//! A file of definitions, as its author writes it.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{
    Name, ToolName,
    permissions::{Answerer, LoopTerms, Permission},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    document::{DocumentError, read_document},
    indexes::NewIndex,
    roles::{AgentRole, path_problem},
};

/// Each agent's bounds are frozen into each of its runs.
const FILE_BYTES_MAX: usize = 1 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Definitions {
    /// With a loop, the rest belongs to its version. Without one, the roles and agents are the tenant's.
    #[serde(
        rename = "loop",
        deserialize_with = "not_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub workflow: Option<LoopDefinition>,
    pub agents: BTreeMap<Name, AgentDefinition>,
    pub roles: BTreeMap<Name, AgentRole>,
    /// The definition's own tools, as in a tool set.
    #[schema(value_type = Vec<Object>)]
    pub tools: Vec<Value>,
    /// What `lint` takes the indexes' marks to be. A server goes by its own.
    pub indexes: BTreeMap<Name, NewIndex>,
}

impl Definitions {
    /// Reads YAML or JSON.
    pub fn parse(text: &str) -> Result<Self, DocumentError> {
        if text.len() > FILE_BYTES_MAX {
            return Err(DocumentError::TooLarge { bytes_max: FILE_BYTES_MAX });
        }
        read_document(text)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoopDefinition {
    pub name: Name,
    pub description: Option<String>,
    /// The ways in which outsiders reach the loop. With any, the loop is public.
    #[serde(default)]
    pub delivery: BTreeSet<Delivery>,
    #[serde(default)]
    pub capabilities: BTreeSet<Permission>,
    #[serde(default)]
    pub grantable: BTreeMap<Permission, Answerer>,
    pub widen: Option<Answerer>,
    /// The URLs that `call_endpoint` may reach, and those beneath them.
    #[serde(default)]
    pub endpoints: BTreeSet<String>,
    #[serde(default)]
    pub sources: Vec<SourceDefinition>,
}

impl LoopDefinition {
    pub fn terms(&self) -> LoopTerms {
        LoopTerms {
            name: self.name.clone(),
            is_public: !self.delivery.is_empty(),
            capabilities: self.capabilities.clone(),
            grantable: self.grantable.clone(),
            widen: self.widen.clone(),
            endpoints: self.endpoints.iter().filter_map(|endpoint| usual_url(endpoint)).collect(),
            sources: self
                .sources
                .iter()
                .map(|source| (source.path.clone(), source.trusted))
                .collect(),
        }
    }

    pub fn problems(&self) -> Vec<String> {
        let odd = self.endpoints.iter().filter(|endpoint| usual_url(endpoint).is_none());
        let mut problems: Vec<_> = odd
            .map(|odd| format!("loop.endpoints: {odd:.200?} is not an http(s) URL without a query"))
            .collect();
        let mut seen = BTreeSet::new();
        for SourceDefinition { path, .. } in &self.sources {
            let problem = path_problem(path)
                .or_else(|| (!seen.insert(path)).then(|| format!("{path:.80?} is given twice")));
            problems.extend(problem.map(|problem| format!("loop.sources: {problem}")));
        }
        if self.endpoints.is_empty()
            && (self.capabilities.contains(&Permission::CallEndpoint)
                || self.grantable.contains_key(&Permission::CallEndpoint))
        {
            problems.push("loop.endpoints: `call_endpoint` needs at least one".into());
        }
        problems
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Embed,
    Sdk,
    Api,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceDefinition {
    pub path: String,
    #[serde(default)]
    pub trusted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentDefinition {
    pub role: Name,
    /// A name with `__` in it is of a tool that a run attaches, and may end in `*`.
    pub tools: BTreeSet<ToolName>,
    pub description: Option<String>,
    pub instructions: Option<String>,
    /// For the role `web_reader`.
    #[serde(default)]
    pub hosts: BTreeSet<String>,
    /// The only indexes that it may search. With none, it may search any.
    #[serde(default)]
    pub indexes: BTreeSet<Name>,
}

/// Taken for no loop, a `loop:` with nothing under it would skip the Rule of Two.
fn not_empty<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<LoopDefinition>, D::Error> {
    LoopDefinition::deserialize(deserializer).map(Some)
}

fn usual_url(text: &str) -> Option<String> {
    let url = url::Url::parse(text).ok()?;
    (matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none())
        .then(|| url.into())
}
