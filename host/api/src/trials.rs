//! What a version of a bundle would do: the playground, diffs and backtests.

use std::{collections::BTreeSet, fmt};

use lockgate_gate::{
    Answer, BundleRef, CallId, Digest, Name, Provenance, Reason, Source, Stage, TrustTier, Verdict,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    objects::given,
    result_changes::{ResultChange, ScreenedResult},
    standing::Standing,
};

/// One stage's answer, or one policy's within stage 5.
#[derive(Clone, Debug, Serialize, ToSchema)]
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

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBacktest {
    /// The candidate.
    pub digest: Digest,
    /// Only the calls made at this time or later.
    pub from_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct BacktestReport {
    pub candidate: BundleRef,
    pub runs: u64,
    /// How many calls were evaluated again.
    pub calls: u64,
    /// How many results were screened again.
    pub results: u64,
    pub without_evidence: u64,
    /// What could not be compared. It is in none of the other counts.
    pub not_known: NotKnown,
    /// How many calls' verdicts and results would change.
    pub changed: u64,
    pub more_permissive: u64,
    /// False if the server's time limit for a backtest ran out. The report then covers the oldest calls.
    pub complete: bool,
    /// The more permissive first, and then the largest.
    pub groups: Vec<ChangeGroup>,
    /// The changes to what agents would be shown of results, in the same order.
    pub result_groups: Vec<ResultChangeGroup>,
    /// Totals that the candidate does not go on with, so that their limits would start over. The
    /// verdicts above do not show this, since they are as if the candidate had always been active.
    pub counters_dropped: Vec<DroppedCounters>,
}

/// How often a backtest could not tell what a bundle would have answered.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct NotKnown {
    /// Calls and results that need a row which was not recorded, of a table that is missing or too old.
    pub table: u64,
    /// Those tables.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tables: BTreeSet<Name>,
    /// Calls and results that need a part of their run's history which was not kept.
    pub history: u64,
    /// Allowed calls whose result a policy would screen, and was not kept.
    pub result: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ResultChangeGroup {
    pub tool: String,
    pub change: ResultChange,
    pub count: u64,
    pub examples: Vec<ChangeExample>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DroppedCounters {
    /// The policy that keeps them now.
    pub policy: Name,
    /// How many of the calls used one.
    pub calls: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ChangeGroup {
    pub tool: String,
    pub from: Standing,
    pub to: Standing,
    pub more_permissive: bool,
    pub count: u64,
    pub examples: Vec<ChangeExample>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ChangeExample {
    pub run: String,
    pub tool_call_id: CallId,
    /// The start of the call's arguments, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    /// The message of the candidate's reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct BundleDifference {
    pub old: BundleRef,
    pub new: BundleRef,
    pub policies: Vec<PolicyChange>,
    /// The tables that only the new version declares.
    pub tables_added: Vec<Name>,
    /// The tables that only the old version declares.
    pub tables_removed: Vec<Name>,
    /// The change to the tests, as a unified diff. A bundle's digest does not cover them.
    pub tests: Vec<String>,
    /// The policies that are removed or renamed, so that any totals which they keep stop counting.
    pub counters_dropped: Vec<Name>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct PolicyChange {
    pub name: Name,
    /// `added`, `removed` or `changed`.
    pub change: &'static str,
    pub old_module: Option<Digest>,
    pub new_module: Option<Digest>,
    /// The name that it keeps its counters under from now on, if that is not its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counters: Option<Name>,
    /// The change to the policy's settings, as a unified diff.
    pub settings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TrialCall {
    pub tool: String,
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// As for a new run. By default, the bundle's sample tools.
    #[schema(value_type = Option<Vec<Object>>)]
    pub tools: Option<Box<RawValue>>,
    pub trust_tier: Option<TrustTier>,
    #[serde(default)]
    pub autonomous: bool,
    #[serde(default)]
    pub confined: bool,
    pub workspace: Option<String>,
    pub home: Option<String>,
    /// The user's own words, said before any call.
    pub intent: Option<String>,
    /// Up to 100 calls that the run makes first. Each is evaluated, and counts as it is decided.
    #[serde(default)]
    pub earlier: Vec<EarlierCall>,
    /// What the tool returns, to be screened unless the call is denied. A string is text.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub result: Option<Box<RawValue>>,
    /// Whether that result is an error.
    #[serde(default)]
    pub failed: bool,
}

/// A call that comes before the one being tried, as in a line for `lockgate check`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EarlierCall {
    pub tool: String,
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// Whether its card is approved, if it asks.
    #[serde(default)]
    pub approved: bool,
    /// What the tool returned, which counts only if the call ran. A string is text.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub result: Option<Box<RawValue>>,
    /// Whether that result is an error.
    #[serde(default)]
    pub failed: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Tried {
    pub bundle: BundleRef,
    pub verdict: Verdict,
    pub source: Source,
    pub reason: Reason,
    pub original_verdict: Option<Verdict>,
    pub steps: Vec<Step>,
    /// Where each value that a policy asked about came from.
    pub origins: Vec<Provenance>,
    /// The last verdict of each earlier call.
    pub earlier: Vec<Verdict>,
    /// Null if no result was given, or the call could not run even when approved.
    pub result: Option<ScreenedResult>,
    /// The answer of each policy that screened the result.
    pub result_steps: Vec<Step>,
}
