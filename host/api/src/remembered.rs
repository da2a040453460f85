//! Remembered rules, and suggestions for more.

use std::collections::BTreeSet;

use lockgate_gate::{FrozenRun, Name, RuleScope, RunId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::approvals::Vote;

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UserAnswer {
    pub decision: Vote,
}

/// The runs that one member creates with one workspace. Two machines can have the same path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Project {
    pub workspace: String,
    pub created_by: Name,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RememberedRule {
    pub id: Name,
    /// As the policy offered it.
    pub text: String,
    pub tool: String,
    pub bundle: Name,
    pub policy: Name,
    pub scope: RuleScope,
    /// The run whose ask it was taken from. With the scope `run`, it holds there alone.
    pub run_id: RunId,
    /// Null with the scope `run`.
    pub project: Option<Project>,
    pub by: Name,
    pub at_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RulePage {
    /// In order of id.
    pub items: Vec<RememberedRule>,
    /// Null on the last page.
    pub next: Option<Name>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct SuggestionQuery {
    /// Only from the nearest workspace that holds this absolute path and has answers.
    pub directory: Option<String>,
    /// Only from this run's answers.
    pub run: Option<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suggestions {
    /// The most approved first.
    pub suggestions: Vec<Suggestion>,
    /// How many answers were looked at, from the newest.
    pub answers: u64,
    /// False if older answers, or rarer suggestions, were left out.
    pub complete: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suggestion {
    /// It stays the same for this rule in this project.
    pub id: Name,
    pub text: String,
    pub tool: String,
    pub bundle: Name,
    pub policy: Name,
    /// Null if its run has no workspace. It can then be accepted only for the run.
    pub project: Option<Project>,
    pub approvals: u64,
    /// The run of the latest approval, which is the one that the scope `run` means.
    pub run_id: RunId,
    pub last_approved_at_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// Their ids.
    pub suggestions: BTreeSet<Name>,
    pub scope: RuleScope,
    /// As when they were listed.
    pub directory: Option<String>,
    /// As when they were listed.
    pub run: Option<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    pub remembered: Vec<RememberedRule>,
}

impl From<Vote> for UserAnswer {
    fn from(decision: Vote) -> Self {
        Self { decision }
    }
}

impl Project {
    pub fn of(run: &FrozenRun) -> Option<Self> {
        Some(Self { workspace: run.workspace.clone()?, created_by: run.created_by.clone() })
    }
}

impl Acceptance {
    /// Of suggestions that were listed with `query`.
    pub fn new(suggestions: BTreeSet<Name>, scope: RuleScope, query: SuggestionQuery) -> Self {
        Self { suggestions, scope, directory: query.directory, run: query.run }
    }
}

impl RememberedRule {
    #[doc(hidden)]
    #[expect(clippy::too_many_arguments, reason = "one for each field")]
    pub fn new(
        id: Name,
        text: String,
        tool: String,
        bundle: Name,
        policy: Name,
        scope: RuleScope,
        run_id: RunId,
        project: Option<Project>,
        by: Name,
        at_ms: u64,
    ) -> Self {
        Self { id, text, tool, bundle, policy, scope, run_id, project, by, at_ms }
    }
}
