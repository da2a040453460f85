//! The review of what each agent could ever hold.

use lockgate_gate::{
    Name, ToolName,
    permissions::{Answerer, Limit, Mark, Permission},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub agents: Vec<AgentReview>,
    pub indexes: Vec<IndexReview>,
    /// With any, nothing is published.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentReview {
    pub name: Name,
    pub role: Name,
    /// What it holds, and what it may ask for.
    pub permissions: Vec<PermissionReview>,
    pub marks: Vec<MarkReview>,
    /// The tools that it lists, and can neither use nor ask for.
    pub unusable_tools: Vec<ToolName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PermissionReview {
    pub permission: Permission,
    /// Completes "it may …".
    pub words: String,
    pub limit: Limit,
    /// Who must say yes first, unless it is held.
    pub asks: Option<Answerer>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MarkReview {
    pub mark: Mark,
    /// Where it comes from, in words.
    pub from: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IndexReview {
    pub name: Name,
    pub trusted: bool,
    pub public: bool,
    /// What searching it adds.
    pub marks: Vec<Mark>,
}

impl Review {
    pub fn refusing(problems: Vec<String>) -> Self {
        Self { problems, ..Self::default() }
    }
}
