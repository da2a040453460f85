//! Rules that an approver has had remembered. They answer asks, and nothing else.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Answer, Ask, ModuleVerdict, Name, Reviewer};

/// How far a remembered rule reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RuleScope {
    /// The rest of one run.
    Run,
    /// Every run that the same member creates with the same workspace.
    Project,
}

/// A rule that was in force for a call's run and tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleInForce {
    pub id: Name,
    pub bundle: Name,
    pub policy: Name,
    /// It may quote arguments, so it never enters the ledger.
    pub text: String,
    pub scope: RuleScope,
    pub by: Name,
    pub at_ms: u64,
}

impl RuleScope {
    /// The name that it has in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Project => "project",
        }
    }
}

/// Whether every policy that asks offers rules, and asks for just any one person. Otherwise the call
/// would come back all the same, or one approver would stand in for the judge or for several people.
pub(crate) fn can_be_remembered(answers: &[Answer], is_cleared_by_judge: bool) -> bool {
    answers.iter().all(|answer| match &answer.verdict {
        ModuleVerdict::RequireApproval { reviewer: Reviewer::Auto, .. } => is_cleared_by_judge,
        ModuleVerdict::RequireApproval { reviewer, remember, .. } => {
            !reviewer.is_restricted() && !remember.is_empty()
        }
        _ => true,
    })
}

/// The rules that answer `ask`, if it offers any and every one of them is in force.
pub(crate) fn answering<'a>(ask: &Ask, rules: &'a [RuleInForce]) -> Option<Vec<&'a RuleInForce>> {
    let in_force = |text: &String| {
        let wanted = (&ask.bundle, &ask.policy, text);
        rules.iter().find(|rule| (&rule.bundle, &rule.policy, &rule.text) == wanted)
    };
    let found: Option<Vec<_>> = ask.remember.iter().map(in_force).collect();
    found.filter(|found| !found.is_empty())
}
