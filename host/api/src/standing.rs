//! What a backtest and shadow mode compare.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use lockgate_gate::{
    Answer, Code, Evaluation, Fallback, ModuleVerdict, Outcome, Reviewer, Source, Verdict,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// An answer, as far as two can be compared. It holds no payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    pub verdict: Verdict,
    pub source: Source,
    pub code: Code,
    /// Who must approve: `auto`, `person` or `group:NAME`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub reviewers: BTreeSet<String>,
    /// Those of the reviewers that must give several people, and how many.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub approvers: BTreeMap<String, u32>,
    /// Whether an autonomous run would allow what is asked here.
    #[serde(default)]
    pub falls_back_to_allow: bool,
}

impl Standing {
    pub fn new(verdict: Verdict, source: Source, code: &Code, answers: &[Answer]) -> Self {
        let (mut reviewers, mut falls_back_to_allow) =
            (BTreeSet::new(), verdict == Verdict::RequireApproval);
        let mut approvers = BTreeMap::<String, u32>::new();
        for answer in answers.iter().filter(|_| verdict == Verdict::RequireApproval) {
            let ModuleVerdict::RequireApproval { reviewer, fallback, .. } = &answer.verdict else {
                continue;
            };
            falls_back_to_allow &= *fallback == Fallback::Allow;
            let (who, count) = match reviewer {
                Reviewer::Auto => ("auto".into(), 1),
                Reviewer::Human { group: None, approvers } => ("person".into(), *approvers),
                Reviewer::Human { group: Some(group), approvers } => {
                    (format!("group:{group}"), *approvers)
                }
            };
            if count > approvers.get(&who).copied().unwrap_or(1) {
                approvers.insert(who.clone(), count);
            }
            reviewers.insert(who);
        }
        if source == Source::Judge {
            reviewers.insert("auto".into());
        }
        Self { verdict, source, code: code.clone(), reviewers, approvers, falls_back_to_allow }
    }

    pub fn of(evaluation: &Evaluation) -> Self {
        let Outcome { verdict, source, reason, .. } = &evaluation.outcome;
        Self::new(*verdict, *source, &reason.code, &evaluation.answers)
    }

    /// Another verdict, reviewer or fallback. A new reason for the same answer is no change.
    pub fn differs_from(&self, other: &Self) -> bool {
        (self.verdict, &self.reviewers, &self.approvers, self.falls_back_to_allow)
            != (other.verdict, &other.reviewers, &other.approvers, other.falls_back_to_allow)
    }

    /// A milder verdict, or an ask that drops a group, needs fewer people or none, or now falls
    /// back to allow.
    pub fn is_looser_than(&self, other: &Self) -> bool {
        let strictness = |standing: &Self| match standing.verdict {
            Verdict::Allow if standing.reviewers.is_empty() => 0,
            Verdict::Allow => 1,
            Verdict::RequireApproval if standing.reviewers.iter().all(|who| who == "auto") => 1,
            Verdict::RequireApproval => 2,
            Verdict::Deny => 3,
        };
        let drops_a_group =
            other.reviewers.difference(&self.reviewers).any(|who| who.starts_with("group:"));
        let needs_fewer = other
            .approvers
            .iter()
            .any(|(who, count)| self.approvers.get(who).is_none_or(|own| own < count));
        strictness(self) < strictness(other)
            || (self.verdict == other.verdict
                && (drops_a_group
                    || needs_fewer
                    || (self.falls_back_to_allow && !other.falls_back_to_allow)))
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verdict, source, code, reviewers, approvers, falls_back_to_allow } = self;
        let listed = |who| match approvers.get(who) {
            Some(count) => format!(", {count} x {who}"),
            None => format!(", {who}"),
        };
        let reviewers: String = reviewers.iter().map(listed).collect();
        let fallback = if *falls_back_to_allow { ", or allow if autonomous" } else { "" };
        match (verdict, code.as_str()) {
            (Verdict::Allow, "allowed") => write!(f, "{verdict}"),
            _ => write!(f, "{verdict} [{source}: {code}{reviewers}{fallback}]"),
        }
    }
}
