//! Remembered rules, and suggestions for more.

use std::collections::BTreeSet;

use lockgate_gate::{FrozenRun, Name, RuleScope, RunId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::approvals::Vote;

/// What the agent's own user said to a call that was handed over to them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UserAnswer {
    /// Whether the user let the call run.
    pub decision: Vote,
}

impl From<Vote> for UserAnswer {
    fn from(decision: Vote) -> Self {
        Self { decision }
    }
}

/// The runs that one member creates with one workspace. Two machines can have the same path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Project {
    /// The runs' workspace.
    pub workspace: String,
    /// The member who creates the runs.
    pub created_by: Name,
}

impl Project {
    /// The project of a run, if the run has a workspace.
    #[doc(hidden)]
    pub fn of(run: &FrozenRun) -> Option<Self> {
        Some(Self { workspace: run.workspace.clone()?, created_by: run.created_by.clone() })
    }
}

/// A stored approval, which answers a policy's later asks of the same kind.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RememberedRule {
    /// The id by which the rule is listed and removed.
    pub id: Name,
    /// The rule, as the policy offered it.
    pub text: String,
    /// The tool whose calls the rule covers.
    pub tool: String,
    /// The bundle of the policy that offered the rule.
    pub bundle: Name,
    /// The policy whose asks the rule answers.
    pub policy: Name,
    /// Whether the rule holds in one run, or in a whole project.
    pub scope: RuleScope,
    /// The run whose ask it was taken from. With the scope `run`, it holds there alone.
    pub run_id: RunId,
    /// The project in which the rule holds. Null with the scope `run`.
    pub project: Option<Project>,
    /// Who had the rule remembered.
    pub by: Name,
    /// When the rule was stored, in Unix milliseconds.
    pub at_ms: u64,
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

/// One page of remembered rules.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RulePage {
    /// The rules, in order of id.
    pub items: Vec<RememberedRule>,
    /// The `after` of the next page. Null on the last page.
    pub next: Option<Name>,
}

/// Which answers to draw suggestions from.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct SuggestionQuery {
    /// Only from the nearest workspace that holds this absolute path and has answers.
    pub directory: Option<String>,
    /// Only from this run's answers.
    pub run: Option<RunId>,
}

/// Rules that would have answered asks which people approved.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suggestions {
    /// The suggestions, with the most approved first.
    pub suggestions: Vec<Suggestion>,
    /// How many answers were looked at, from the newest.
    pub answers: u64,
    /// False if older answers, or rarer suggestions, were left out.
    pub complete: bool,
}

/// A rule that could be remembered.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suggestion {
    /// The suggestion's id, which stays the same for this rule in this project.
    pub id: Name,
    /// The rule, as the policy offered it.
    pub text: String,
    /// The tool whose calls the rule would cover.
    pub tool: String,
    /// The bundle of the policy that offered the rule.
    pub bundle: Name,
    /// The policy whose asks the rule would answer.
    pub policy: Name,
    /// The project of the approvals. Null if their run has no workspace; it can then be accepted only for the run.
    pub project: Option<Project>,
    /// How many approvals offered the rule.
    pub approvals: u64,
    /// The run of the latest approval, which is the one that the scope `run` means.
    pub run_id: RunId,
    /// When the latest approval was given, in Unix milliseconds.
    pub last_approved_at_ms: u64,
}

/// A request to remember some suggestions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// The suggestions' ids.
    pub suggestions: BTreeSet<Name>,
    /// Whether the rules hold in one run, or in a whole project.
    pub scope: RuleScope,
    /// The `directory` with which the suggestions were listed.
    pub directory: Option<String>,
    /// The `run` with which the suggestions were listed.
    pub run: Option<RunId>,
}

impl Acceptance {
    /// Accepts suggestions that were listed with `query`.
    pub fn new(suggestions: BTreeSet<Name>, scope: RuleScope, query: SuggestionQuery) -> Self {
        Self { suggestions, scope, directory: query.directory, run: query.run }
    }
}

/// What accepting suggestions stored.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    /// The rules that are now remembered.
    pub remembered: Vec<RememberedRule>,
}
