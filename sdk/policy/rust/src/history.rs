//! Questions about the run's earlier calls, and about where a value came from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Context, Result, context::Host};

/// Which of the run's earlier calls to find. Each field that is set narrows the search.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HistoryQuery {
    /// Any of these tools. A final `*` stands for any ending.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// Any of these outcomes. With none, every call that may have run is found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<Outcome>,
    /// How long before this call it may have been made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within_seconds: Option<u64>,
    /// Paths in its arguments, such as `order.id`, and the values that they must equal.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, Value>,
    /// Paths in its result, and the values that they must equal.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub result: BTreeMap<String, Value>,
    /// How many calls to list: 10 by default, and at most 1,000. All are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    /// Whether to list each call's result, as is done by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with_results: Option<bool>,
    /// Whether a result that is only text, or was not kept, passes `result`. Set it for a denial.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub or_without_fields: bool,
}

/// What became of an earlier call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It did not run.
    Denied,
    /// It needed an approval, and has not had it.
    Asked,
    /// It may have run, and has no result yet.
    Allowed,
    /// It has a result that is no error.
    Succeeded,
    /// It has a result that is an error.
    Failed,
}

/// The answer to a [`HistoryQuery`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierCalls {
    /// How many calls match, including those past the query's limit.
    pub count: u64,
    /// The latest of them, latest first.
    pub calls: Vec<EarlierCall>,
}

/// One of the run's earlier calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierCall {
    /// The call's id within its run.
    pub id: String,
    /// The tool that it called.
    pub tool: String,
    /// When it was made, in milliseconds since the Unix epoch.
    pub at_ms: u64,
    /// What became of it.
    pub outcome: Outcome,
    /// Its arguments, as an object.
    pub arguments: Value,
    /// What the agent was shown, if it has a result and the query lists results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
}

/// Where a whole value came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// The value that was asked about.
    pub value: String,
    /// The most trustworthy of the kinds of text that it appears in.
    pub origin: Origin,
    /// The results of that kind that it appears in.
    pub sources: Vec<ResultField>,
    /// The rest of a sentence about the value, such as `appears only in the text of bill.txt`.
    pub summary: String,
}

/// The kinds of text that a value can come from, from the most trustworthy to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The user's own words.
    Intent,
    /// A field of a result that the operator declared trustworthy.
    Trusted,
    /// Any other part of a result.
    Untrusted,
    /// Nothing that the run has seen.
    Nowhere,
}

/// A field of an earlier call's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResultField {
    /// The tool that returned it.
    pub tool: String,
    /// The id of the call that returned it.
    pub call: String,
    /// Its path, without list indexes. Empty for the result as a whole.
    pub field: String,
}

impl HistoryQuery {
    /// The calls to one tool. A final `*` stands for any ending.
    pub fn tool(name: impl Into<String>) -> Self {
        Self { tools: vec![name.into()], ..Self::default() }
    }

    /// Adds to the outcomes that a call may have.
    pub fn outcome(mut self, outcome: Outcome) -> Self {
        self.outcomes.push(outcome);
        self
    }

    /// Finds only calls made at most this long before this one.
    pub fn within_seconds(self, seconds: u64) -> Self {
        Self { within_seconds: Some(seconds), ..self }
    }

    /// Finds only calls whose arguments have `value` at `path`.
    pub fn argument(mut self, path: impl Into<String>, value: impl Into<Value>) -> Self {
        self.arguments.insert(path.into(), value.into());
        self
    }

    /// Finds only calls whose result has `value` at `path`.
    pub fn result(mut self, path: impl Into<String>, value: impl Into<Value>) -> Self {
        self.result.insert(path.into(), value.into());
        self
    }

    /// Lists at most this many calls.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Leaves the results out of the answer, which keeps its evidence small.
    pub fn without_results(self) -> Self {
        Self { with_results: Some(false), ..self }
    }
}

impl Origin {
    /// Whether the user or a trusted field named the value.
    pub fn is_trustworthy(self) -> bool {
        matches!(self, Self::Intent | Self::Trusted)
    }
}

/// These are for a policy whose [`Needs`](crate::Needs) has `history`, and fail any other. The
/// verdict stands only if the run's history does not change first.
impl Context<'_> {
    /// The run's earlier calls that match.
    pub fn history(&self, query: &HistoryQuery) -> Result<EarlierCalls> {
        Ok(serde_json::from_str(&self.history_json(&serde_json::to_string(query)?))?)
    }

    /// Where a whole value came from. A card shows the answer.
    pub fn origin(&self, value: &str) -> Result<Provenance> {
        Ok(serde_json::from_str(&self.origin_json(value))?)
    }

    /// The origin of each email address, link and account number in a text.
    pub fn origins_in(&self, text: &str) -> Result<Vec<Provenance>> {
        Ok(serde_json::from_str(&self.origins_in_json(text))?)
    }

    /// The fields declared private whose values a text or JSON carries.
    pub fn private_values(&self, text: &str) -> Result<Vec<ResultField>> {
        Ok(serde_json::from_str(&self.private_values_json(text))?)
    }

    /// As [`history`](Self::history), with the query and the answer as JSON. Numbers stay exact.
    pub fn history_json(&self, query: &str) -> String {
        self.0.history(query)
    }

    /// As [`origin`](Self::origin), with the answer as JSON.
    pub fn origin_json(&self, value: &str) -> String {
        self.0.origin(value)
    }

    /// As [`origins_in`](Self::origins_in), with the answer as JSON.
    pub fn origins_in_json(&self, text: &str) -> String {
        self.0.origins_in(text)
    }

    /// As [`private_values`](Self::private_values), with the answer as JSON.
    pub fn private_values_json(&self, text: &str) -> String {
        self.0.private_values(text)
    }
}
