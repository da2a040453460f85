//! What each stage of the gate answered.

use std::fmt;

use lockgate_gate::{Answer, Reason, Source, Stage, Verdict};
use serde::Serialize;
use utoipa::ToSchema;

/// One stage's answer, or one policy's within stage 5.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Step {
    pub stage: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// A verdict, `error`, `passed` or `not reached`.
    pub answer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

impl Step {
    /// The steps that led to an outcome.
    pub fn all<'a>(
        (verdict, source, reason): (Verdict, Source, &Reason),
        answers: impl IntoIterator<Item = &'a Answer>,
    ) -> Vec<Self> {
        let last = match source {
            Source::Run | Source::Budget => Stage::Budget,
            Source::Capability | Source::Binding => Stage::FrozenSet,
            Source::Schema => Stage::Schema,
            Source::TrustTier => Stage::TrustTier,
            Source::Permission if verdict == Verdict::Deny => Stage::TrustTier,
            _ => Stage::Review,
        };
        let (mut steps, mut policies) = (Vec::new(), answers.into_iter().map(Self::of_policy));
        for stage in Stage::ALL {
            let step = |answer: &str, reason| Self {
                stage: stage.name(),
                policy: None,
                answer: answer.into(),
                reason,
            };
            match stage {
                _ if stage == last => steps.push(step(&verdict.to_string(), Some(reason.clone()))),
                _ if stage as usize > last as usize => steps.push(step("not reached", None)),
                Stage::Policy => steps.extend(&mut policies),
                _ => steps.push(step("passed", None)),
            }
        }
        steps
    }

    pub fn of_policy(answer: &Answer) -> Self {
        let (word, reason) = answer.verdict.parts();
        Self {
            stage: Stage::Policy.name(),
            policy: Some(answer.policy.to_string()),
            answer: word.into(),
            reason: reason.cloned(),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name =
            self.policy.as_ref().map_or(self.stage.into(), |policy| format!("policy `{policy}`"));
        write!(f, "{name}: {}", self.answer)?;
        self.reason
            .as_ref()
            .map_or(Ok(()), |reason| write!(f, " [{}] {}", reason.code, reason.message))
    }
}
