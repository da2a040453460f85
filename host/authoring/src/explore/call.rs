//! What passes between the search and whatever evaluates its calls.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Call {
    /// Which of the search's tool sets its run has.
    #[serde(skip)]
    pub tool_set: usize,
    pub tool: String,
    pub arguments: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub now_ms: Option<u64>,
    #[serde(flatten)]
    pub run: Run,
}

/// Calls with equal runs are in the same run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Run {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub autonomous: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// Tells apart two runs that are otherwise alike.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub second_run: bool,
}

/// Two answers are alike if their `verdict`, `code` and `finding` are.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// The verdict, as a table shows it.
    pub verdict: String,
    pub code: String,
    /// The kind of thing that is wrong with this answer, if anything is.
    pub finding: Option<String>,
    pub message: String,
    /// About how much the call added to counters, if it went ahead and added to any.
    pub added: Option<f64>,
    /// Whether it went ahead only because its ask is taken as approved.
    pub was_approved: bool,
    pub reads_counters: bool,
    pub fuel: u64,
}

pub trait Evaluator {
    /// The default has every total at zero.
    type Counters: Clone + Default;
    type Error;

    /// The same call and counters must get the same answer. The call matches its tool's schema.
    fn evaluate(
        &mut self,
        call: &Call,
        counters: &mut Self::Counters,
    ) -> Result<Answer, Self::Error>;
}
